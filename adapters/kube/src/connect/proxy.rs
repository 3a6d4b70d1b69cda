//! Which proxy leads to a URL. The variables are read by Go's rules, which differ from those of curl, kube and hyper.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::url;

pub(super) const SCHEMES: [&str; 4] = ["http", "https", "socks5", "socks5h"];

/// `setting` is the name under which the user gave it.
pub(super) fn parse(setting: &str, text: &str) -> Result<Uri, String> {
    let proxy = text.parse().ok().filter(|proxy| url::is_valid(proxy, &SCHEMES));
    proxy.ok_or_else(|| format!("{setting} {} is not an http, https or socks5 URL", url::quoted(text)))
}

pub(super) fn from_environment(target: &Uri) -> Result<Option<Uri>, String> {
    let variable = |name: &str| {
        [name, &name.to_lowercase()].iter().find_map(|name| std::env::var(name).ok().filter(|text| !text.is_empty()))
    };
    let name = if url::has_scheme(target, "https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let Some(proxy) = variable(name) else { return Ok(None) };
    if is_exempt(target, &variable("NO_PROXY").unwrap_or_default()) {
        return Ok(None);
    }
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    parse(name, &format!("{scheme}{proxy}")).map(Some)
}

fn is_exempt(target: &Uri, no_proxy: &str) -> bool {
    let host = target.host().unwrap_or_default();
    let port = target.port_u16().unwrap_or(if url::has_scheme(target, "https") { 443 } else { 80 });
    let is_loopback = host == "localhost" || address(host).is_some_and(|address| address.is_loopback());
    let host = host.to_lowercase();
    is_loopback || no_proxy.to_lowercase().split(',').any(|entry| covers(entry.trim(), &host, port))
}

/// Whether one entry of `NO_PROXY` does. A malformed entry covers nothing.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        // The colons of a bare IPv6 address bring no port.
        Some((name, only)) if address(entry).is_none() => {
            if !only.is_empty() && only != port.to_string() {
                return false;
            }
            name
        }
        _ => entry,
    };
    if let Some(listed) = address(name) {
        return address(host) == Some(listed);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_entries_of_no_proxy_are_exempt() {
        for (target, no_proxy, expected) in [
            ("https://localhost:6443", "", true),
            ("https://127.8.9.1", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.test", "", false),
            ("https://api.test.", ",", false),
            ("https://api.test", "other, *", true),
            ("https://API.test", " Api.Test ,,", true),
            ("https://api.test", "test", true),
            ("https://api.test", "pi.test", false),
            ("https://api.test", ".api.test", false),
            ("https://api.test", "*.test", true),
            ("https://api.test", "*api.test", false),
            ("https://api.test", "api.test:443", true),
            ("http://api.test", "api.test:443", false),
            ("https://api.test", ":443,a b,10.0.0.0/99", false),
            ("https://192.0.2.7", "192.0.2.1/24", true),
            ("https://192.0.2.7", "192.0.3.0/24", false),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://192.0.2.7:6443", "192.0.2.7:443", false),
            ("https://[2001:db8::1]", "2001:db8:0::1", true),
            ("https://[2001:db8::1]", "[2001:db8::1]:443", true),
            ("https://[2001:db8::1]", "[2001:db8::1]:80", false),
            ("https://[2001:db8::1]", "2001:db8::/32", true),
        ] {
            assert_eq!(is_exempt(&Uri::from_static(target), no_proxy), expected, "{target} under {no_proxy:?}");
        }
    }
}
