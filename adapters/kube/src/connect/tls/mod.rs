//! TLS that takes the certificates and keys that Go takes.

mod constraints;
mod identity;
mod p521;
mod verifier;

use std::sync::{Arc, LazyLock};

use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::SingleCertAndKey;

pub(super) use self::identity::Identity;
pub(super) use self::verifier::Verifier;

/// The one that the program has installed, if it has.
#[allow(deprecated, reason = "kube uses ring, and a second provider would be a second C library")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| rustls::crypto::ring::default_provider().into())
});

/// Each has its own store of sessions, because a resumed session has the identity of the one that it resumes.
pub(super) fn client_config(verifier: Arc<Verifier>, identity: Option<&Identity>) -> Result<ClientConfig, String> {
    let versions = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
    let builder = versions.map_err(|error| error.to_string())?.dangerous().with_custom_certificate_verifier(verifier);
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.0.clone()))),
        None => builder.with_no_client_auth(),
    })
}

/// The DER of each certificate. Other blocks, and broken ones, are skipped.
pub(super) fn certificates(field: &str, pem: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let blocks = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec());
    let found = Vec::from_iter(blocks.filter(|der| x509_parser::parse_x509_certificate(der).is_ok()));
    if found.is_empty() { Err(format!("the {field} holds no PEM certificate")) } else { Ok(found) }
}
