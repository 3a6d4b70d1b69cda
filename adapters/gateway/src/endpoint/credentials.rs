//! The gateway's certificate and token. They are kept in the store, so that a controller which
//! outlives the sidecar can go on with the kubeconfig that it has read.

use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::{RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio_rustls::TlsAcceptor;
use tracing::warn;
use warmlog_http::full_disk::{self, Retrying};
use warmlog_http::token::random_token;
use warmlog_store::{Store, is_full};

use super::GatewayError;

const FILE: &str = "gateway.credentials";

pub struct Credentials {
    pub token: String,
    pub authority: String,
    pub tls: TlsAcceptor,
    _saving: Option<Retrying>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    token: String,
    authority: String,
    certificate: String,
    key: String,
}

impl Credentials {
    /// Reads them, or makes them. It needs no lock, so it never waits for a reader of the store.
    pub fn of(store: &Store) -> Result<Self, GatewayError> {
        if let Some(error) = store.create().err().filter(|error| !error.is_full()) {
            return Err(error.into());
        }
        let path = store.path().join(FILE);
        Self::at(store, &path).map_err(|cause| GatewayError::Credentials(path, cause))
    }

    /// New ones, which are kept nowhere.
    pub fn fresh() -> Result<Self, GatewayError> {
        let fresh = || Self::parse(&generate()?);
        fresh().map_err(|cause| GatewayError::Credentials("memory".into(), io::Error::other(cause)))
    }

    fn at(store: &Store, path: &Path) -> io::Result<Self> {
        match fs::read(path).map(|bytes| Self::parse(&bytes)) {
            Ok(Ok(credentials)) => return Ok(credentials),
            Ok(Err(_)) => {
                warn!("{} is damaged, so it is replaced; restart the gateway's clients", path.display());
                fs::remove_file(path)?;
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let bytes = generate()?;
        match save(store, &bytes) {
            Err(error) if is_full(&error) => {
                warn!("{} will be written once there is room: {error}", path.display());
                let credentials = Self::parse(&bytes).map_err(io::Error::other)?;
                let store = store.clone();
                Ok(Self { _saving: Some(full_disk::keep_trying(move || save(&store, &bytes).is_ok())), ..credentials })
            }
            // If two processes start at once, both use the token that the first one wrote.
            saved => saved.and_then(|()| Self::parse(&fs::read(path)?).map_err(io::Error::other)),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let Stored { token, authority, certificate, key } = serde_json::from_slice(bytes)?;
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the token is not one word".into());
        }
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
        let provider = warmlog_http::tls_provider();
        // A flipped bit can leave both certificates well formed, and every client refusing them.
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
        let client = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        client.verify_server_cert(&chain[0], &[], &"localhost".try_into()?, &[], UnixTime::now())?;
        let mut tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self { token, authority, tls: Arc::new(tls).into(), _saving: None })
    }
}

fn generate() -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored::generate(random_token()?).map_err(io::Error::other)?)?)
}

/// Keeps a file that already exists.
fn save(store: &Store, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(store.marked_path()?)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(store.path().join(FILE)) {
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}

impl Stored {
    /// Some clients refuse a certificate that is its own authority. The authority's key is thrown away.
    fn generate(token: String) -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "warmlog gateway authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = CertificateParams::new(["127.0.0.1", "::1", "localhost"].map(String::from))?;
        server.distinguished_name.push(DnType::CommonName, "warmlog gateway");
        server.use_authority_key_identifier_extension = true;
        server.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = server.signed_by(&key, &authority)?.pem();
        Ok(Self { token, authority: authority.pem(), certificate, key: key.serialize_pem() })
    }
}
