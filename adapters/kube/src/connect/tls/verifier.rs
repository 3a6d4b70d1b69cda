//! Whether a server's certificate is trusted. Nothing passes here that Go would refuse.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use kube::Config;
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tracing::warn;

use super::certificates;
use super::constraints::Constraints;
use super::p521::ALGORITHMS;

static SYSTEM: LazyLock<Arc<[Authority]>> =
    LazyLock::new(|| Authority::all(&rustls_native_certs::load_native_certs().certs));

#[derive(Debug)]
pub(crate) enum Verifier {
    Insecure,
    System,
    Fixed(Arc<[Authority]>),
    /// In a pod the authorities rotate, so each handshake reads them. The last good ones are kept.
    File(PathBuf, Mutex<Arc<[Authority]>>),
}

#[derive(Debug)]
pub(crate) struct Authority {
    der: Vec<u8>,
    anchor: RootCertStore,
    constraints: Constraints,
}

impl Verifier {
    pub(crate) fn of(config: &Config) -> Result<Self, String> {
        Ok(match &config.root_cert_file {
            _ if config.accept_invalid_certs => Self::Insecure,
            Some(path) => Self::File(path.clone(), Authority::read(path)?.into()),
            None => Self::trusting(config.root_cert.as_deref()),
        })
    }

    /// With none, it trusts the system's.
    pub(crate) fn trusting(authorities: Option<&[Vec<u8>]>) -> Self {
        authorities.map_or(Self::System, |authorities| Self::Fixed(Authority::all(authorities)))
    }

    /// `None` if every server is trusted.
    fn authorities(&self) -> Option<Arc<[Authority]>> {
        match self {
            Self::Insecure => None,
            Self::System => Some(SYSTEM.clone()),
            Self::Fixed(authorities) => Some(authorities.clone()),
            Self::File(path, last) => {
                match Authority::read(path) {
                    Ok(authorities) => *last.lock() = authorities,
                    Err(problem) => warn!("keeping the old certificate authorities: {problem}"),
                }
                Some(last.lock().clone())
            }
        }
    }
}

impl Authority {
    fn all(certificates: &[impl AsRef<[u8]>]) -> Arc<[Self]> {
        let parse = |der: &[u8]| {
            let mut anchor = RootCertStore::empty();
            anchor.add(der.into()).ok()?;
            Some(Self { der: der.into(), anchor, constraints: Constraints::of(der)? })
        };
        certificates.iter().filter_map(|der| parse(der.as_ref())).collect()
    }

    fn read(path: &Path) -> Result<Arc<[Self]>, String> {
        let name = format!("certificate authority in {}", path.display());
        let pem = fs::read(path).map_err(|error| format!("cannot read the {name}: {error}"))?;
        Ok(Self::all(&certificates(&name, &pem)?))
    }

    fn vouch(&self, leaf: &ParsedCertificate, intermediates: &[CertificateDer], now: UnixTime) -> Result<(), Error> {
        // A server sends its chain in order, so this keeps to the authority's limit on the length.
        let allowed = &intermediates[..intermediates.len().min(self.constraints.max_intermediates)];
        verify_server_cert_signed_by_trust_anchor(leaf, &self.anchor, allowed, now, ALGORITHMS.all)?;
        self.constraints.check_as_issuer(now).map_err(|problem| refusal("the certificate authority", problem))
    }
}

fn verify_chain(
    authorities: &[Authority],
    leaf: &ParsedCertificate,
    intermediates: &[CertificateDer],
    now: UnixTime,
) -> Result<(), Error> {
    let may_issue = |der: &&CertificateDer| Constraints::of(der).is_some_and(|it| it.check_as_issuer(now).is_ok());
    let intermediates = Vec::from_iter(intermediates.iter().filter(may_issue).cloned());
    let mut reason = CertificateError::UnknownIssuer.into();
    for authority in authorities {
        match authority.vouch(leaf, &intermediates, now) {
            Ok(()) => return Ok(()),
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
            Err(error) => reason = error,
        }
    }
    Err(reason)
}

fn refusal(subject: &str, problem: &str) -> Error {
    Error::General(format!("invalid peer certificate: {subject} {problem}"))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(authorities) = self.authorities() else { return Ok(ServerCertVerified::assertion()) };
        let leaf = ParsedCertificate::try_from(der)?;
        let constraints = Constraints::of(der).ok_or(CertificateError::BadEncoding)?;
        constraints.check(now).map_err(|problem| refusal("it", problem))?;
        // One that is trusted itself needs no issuer.
        if authorities.iter().all(|authority| authority.der != **der) {
            verify_chain(&authorities, &leaf, intermediates, now)?;
        }
        verify_server_name(&leaf, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Insecure => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls12_signature(message, certificate, signature, &ALGORITHMS),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Insecure => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls13_signature(message, certificate, signature, &ALGORITHMS),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
