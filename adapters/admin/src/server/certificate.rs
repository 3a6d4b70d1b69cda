//! The certificate that the endpoint shows, from files that may be replaced while it runs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use super::AdminError;
use crate::TlsFiles;

#[derive(Debug)]
pub(super) struct Certificate {
    files: TlsFiles,
    current: Mutex<Arc<CertifiedKey>>,
    has_warned: AtomicBool,
}

impl Certificate {
    pub(super) fn load(files: &TlsFiles) -> Result<Arc<Self>, AdminError> {
        Ok(Arc::new(Self { files: files.clone(), current: Mutex::new(read(files)?), has_warned: false.into() }))
    }

    pub(super) fn acceptor(self: &Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(warmlog_http::tls_provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }

    /// The two files may not change at the same instant, so a pair that does not match keeps the last good one.
    pub(super) fn read_again(&self) {
        let read = read(&self.files);
        match (self.has_warned.swap(read.is_err(), Ordering::Relaxed), read) {
            (_, Ok(new)) => {
                if std::mem::replace(&mut *self.current.lock(), new.clone()).cert != new.cert {
                    info!("the admin endpoint has a new certificate");
                }
            }
            (false, Err(error)) => warn!("{error}; the admin endpoint keeps the certificate that it had"),
            (true, Err(_)) => {}
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.lock().clone())
    }
}

fn read(TlsFiles { certificate, key }: &TlsFiles) -> Result<Arc<CertifiedKey>, AdminError> {
    let unusable = |path: &Path, why: String| AdminError::File(path.into(), why);
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|error| unusable(certificate, error.to_string()))?;
    if chain.is_empty() {
        return Err(unusable(certificate, "it holds no PEM certificate".into()));
    }
    let private =
        PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, format!("no PEM key was read: {error}")))?;
    let mismatch = |error| unusable(key, format!("it does not go with {}: {error}", certificate.display()));
    CertifiedKey::from_der(chain, private, &warmlog_http::tls_provider()).map(Arc::new).map_err(mismatch)
}
