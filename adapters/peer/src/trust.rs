//! From shared tokens to TLS. A token stands for one Ed25519 key, whose certificate is its own and only authority.
//!
//! So both ends prove that they have a token, and neither sends it. The dialer says which it has by the server name.

use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ED25519};
use ring::hkdf::{HKDF_SHA256, Salt};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ResolvesServerCertUsingSni, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use warmlog_http::tls_provider;
use warmlog_http::token::read_tokens;

use crate::{PeerError, SetupError};

/// Whoever sees a handshake can try guesses at the token at leisure.
const MIN_TOKEN_CHARS: usize = 32;
/// A dialer may try each in turn.
const MAX_TOKENS: usize = 8;
const PROTOCOL: &[u8] = b"warmlog-peer/1";
/// RFC 8410's encoding of an Ed25519 key, up to its 32 bytes.
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The tokens of one reading of the file.
pub struct Trust {
    tokens: Vec<String>,
    connectors: Vec<(ServerName<'static>, TlsConnector)>,
    acceptor: TlsAcceptor,
}

struct Identity {
    name: String,
    certificate: CertificateDer<'static>,
    key: PrivatePkcs8KeyDer<'static>,
}

impl Trust {
    pub fn read(path: &Path) -> Result<Self, SetupError> {
        let unusable = |problem: String| SetupError::Tokens { path: path.into(), problem };
        let tokens = read_tokens(path).map_err(|error| unusable(error.to_string()))?;
        if tokens.iter().any(|token| token.len() < MIN_TOKEN_CHARS) {
            let problem = format!("a token must have at least {MIN_TOKEN_CHARS} characters");
            return Err(unusable(format!("{problem}; `openssl rand -hex 32` makes one")));
        }
        if tokens.len() > MAX_TOKENS {
            return Err(unusable(format!("it has more than {MAX_TOKENS} tokens")));
        }
        Self::of(tokens).map_err(|error| unusable(error.to_string()))
    }

    fn of(tokens: Vec<String>) -> Result<Self, Box<dyn Error>> {
        let provider = tls_provider();
        let mut connectors = Vec::new();
        let mut certificates = ResolvesServerCertUsingSni::new();
        let mut all_roots = RootCertStore::empty();
        for token in &tokens {
            let Identity { name, certificate, key } = Identity::of(token)?;
            let mut root = RootCertStore::empty();
            root.add(certificate.clone())?;
            all_roots.add(certificate.clone())?;
            certificates
                .add(&name, CertifiedKey::from_der(vec![certificate.clone()], key.clone_key().into(), &provider)?)?;
            let client = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13])?;
            let mut client =
                client.with_root_certificates(root).with_client_auth_cert(vec![certificate], key.into())?;
            client.alpn_protocols = vec![PROTOCOL.into()];
            connectors.push((name.try_into()?, Arc::new(client).into()));
        }
        let verifier = WebPkiClientVerifier::builder_with_provider(all_roots.into(), provider.clone()).build()?;
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
        let mut server = server.with_client_cert_verifier(verifier).with_cert_resolver(Arc::new(certificates));
        server.alpn_protocols = vec![PROTOCOL.into()];
        Ok(Self { tokens, connectors, acceptor: Arc::new(server).into() })
    }

    pub async fn connect(&self, address: SocketAddr) -> Result<TlsStream<TcpStream>, PeerError> {
        for (name, connector) in &self.connectors {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            match connector.connect(name.clone(), socket).await.map_err(PeerError::from) {
                Err(PeerError::Token) => {}
                other => return other.map(Into::into),
            }
        }
        Err(PeerError::Token)
    }

    pub async fn accept(&self, socket: TcpStream) -> Result<TlsStream<TcpStream>, PeerError> {
        socket.set_nodelay(true)?;
        Ok(self.acceptor.accept(socket).await?.into())
    }
}

impl PartialEq for Trust {
    fn eq(&self, other: &Self) -> bool {
        self.tokens == other.tokens
    }
}

impl Identity {
    /// Every release must derive the same key and the same name.
    fn of(token: &str) -> Result<Self, Box<dyn Error>> {
        let secret = Salt::new(HKDF_SHA256, b"warmlog peer").extract(token.as_bytes());
        let derive = |purpose: &[u8]| {
            let mut bytes = [0; 32];
            let derived = secret.expand(&[purpose], HKDF_SHA256).and_then(|material| material.fill(&mut bytes));
            derived.map(|()| bytes).map_err(|error| error.to_string())
        };
        let label = String::from_iter(derive(b"name")?[..8].iter().map(|byte| format!("{byte:02x}")));
        let name = format!("{label}.peer.warmlog.invalid");
        let key = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, &derive(b"key")?].concat());
        let mut params = CertificateParams::new([name.clone()])?;
        params.distinguished_name.push(DnType::CommonName, &name);
        let certificate = params.self_signed(&KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?)?;
        Ok(Self { name, certificate: certificate.into(), key })
    }
}
