//! Connecting to a URL that a user gave: a hook, an admin endpoint or a collector.

use std::time::Duration;

use http::Uri;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

pub type Connector = HttpsConnector<HttpConnector>;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("the certificate authority's file holds no PEM certificate")]
    NoCertificate,
    #[error("cannot load certificate authorities: {0}")]
    SystemAuthorities(#[from] std::io::Error),
    #[error("the client certificate and its key are not a pair in PEM")]
    BadIdentity,
}

/// An `http` or `https` URL that has a host and no user.
pub fn parse_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    let authority = url.authority().filter(|it| !it.host().is_empty() && !it.as_str().contains('@'))?;
    // A port that is out of range would be taken for none.
    let has_valid_port = authority.port_u16().is_some() || authority.as_str() == authority.host();
    (has_valid_port && matches!(url.scheme_str(), Some("http" | "https"))).then_some(url)
}

pub fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// An `https` URL is verified against the `authorities` in PEM, or else against the system's.
pub fn connector(url: &Uri, authorities: Option<&[u8]>, connect_timeout: Duration) -> Result<Connector, TlsError> {
    connector_as(None, url, authorities, connect_timeout)
}

/// The same with a client certificate and its key, in PEM.
pub fn connector_as(
    identity: Option<(&[u8], &[u8])>,
    url: &Uri,
    authorities: Option<&[u8]>,
    connect_timeout: Duration,
) -> Result<Connector, TlsError> {
    let tls = ClientConfig::builder_with_provider(crate::tls_provider());
    let tls = tls.with_safe_default_protocol_versions().expect("ring has the default versions");
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.unwrap_or_default()).flatten());
    let tls = match authorities {
        Some(_) if roots.is_empty() => return Err(TlsError::NoCertificate),
        // An image with no certificate authorities can still use plain HTTP.
        None if is_https(url) => tls.with_native_roots()?,
        _ => tls.with_root_certificates(roots),
    };
    let tls = match identity {
        Some((certificate, key)) => {
            let chain = CertificateDer::pem_slice_iter(certificate).flatten().collect();
            let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| TlsError::BadIdentity)?;
            tls.with_client_auth_cert(chain, key).map_err(|_| TlsError::BadIdentity)?
        }
        None => tls.with_no_client_auth(),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(connect_timeout));
    Ok((tcp, tls).into())
}
