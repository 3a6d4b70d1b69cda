//! The parts of a server's or a proxy's URL.

use http::Uri;
use percent_encoding::percent_decode_str;

/// Whether it has one of the schemes, a host, and no port or a valid one.
pub(super) fn is_valid(url: &Uri, schemes: &[&str]) -> bool {
    let host = url.host().unwrap_or_default();
    // A port that is out of range would be taken for none.
    let has_valid_port = url.port_u16().is_some() || host_and_port(url).trim_end_matches(':') == host;
    !host.is_empty() && has_valid_port && schemes.iter().any(|scheme| has_scheme(url, scheme))
}

pub(super) fn has_scheme(url: &Uri, scheme: &str) -> bool {
    url.scheme_str().is_some_and(|own| own.eq_ignore_ascii_case(scheme))
}

pub(super) fn host_and_port(url: &Uri) -> &str {
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

pub(super) fn user_and_password(url: &Uri) -> Option<(String, String)> {
    let (both, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = both.split_once(':').unwrap_or((both, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}

/// For a message: without a password or a query, even if the URL is malformed.
pub(super) fn quoted(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |end| end + 3));
    let rest = rest.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
    format!("{:?}", format!("{scheme}{rest}"))
}
