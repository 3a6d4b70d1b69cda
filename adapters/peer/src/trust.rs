//! From shared tokens to TLS. A token stands for one Ed25519 key, whose certificate is its own and only authority.
//!
//! So both ends prove that they have a token, and neither sends it. Each tells the other the labels of those it has.

use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ED25519};
use ring::hkdf::{HKDF_SHA256, Salt};
use rustls::client::ResolvesClientCert;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use warmlog_http::tls_provider;
use warmlog_http::token::read_tokens;

use crate::{PeerError, SetupError};

/// Whoever sees a handshake can try guesses at the token at leisure.
const MIN_TOKEN_CHARS: usize = 32;
/// Every handshake names them all.
const MAX_TOKENS: usize = 8;
const PROTOCOL: &[u8] = b"warmlog-peer/1";
const SERVER_NAME: &str = "peer.warmlog.invalid";
/// RFC 8410's encoding of an Ed25519 key, up to its 32 bytes.
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The tokens of one reading of the file.
pub struct Trust {
    tokens: Vec<String>,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

#[derive(Debug)]
struct Identity {
    /// A hash of the token, and the certificate's subject.
    label: String,
    key: Arc<CertifiedKey>,
}

/// It shows a peer the first that both have.
#[derive(Debug)]
struct Identities(Vec<Identity>);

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
        let identities =
            Arc::new(Identities(tokens.iter().map(|token| Identity::of(token)).collect::<Result<_, _>>()?));
        let mut roots = RootCertStore::empty();
        identities.0.iter().try_for_each(|identity| roots.add(identity.key.end_entity_cert()?.clone()))?;
        let roots = Arc::new(roots);

        let client = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13])?;
        let mut client = client.with_root_certificates(roots.clone()).with_client_cert_resolver(identities.clone());
        let labels = identities.0.iter().map(|identity| identity.label.as_bytes());
        client.alpn_protocols = [PROTOCOL].into_iter().chain(labels).map(Into::into).collect();

        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build()?;
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
        let mut server = server.with_client_cert_verifier(verifier).with_cert_resolver(identities);
        server.alpn_protocols = vec![PROTOCOL.into()];
        Ok(Self { tokens, connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }

    pub async fn connect(&self, address: SocketAddr) -> Result<TlsStream<TcpStream>, PeerError> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(SERVER_NAME).expect("it is a host's name");
        Ok(self.connector.connect(name, socket).await?.into())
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
    /// Every release must derive the same key and the same label.
    fn of(token: &str) -> Result<Self, Box<dyn Error>> {
        let secret = Salt::new(HKDF_SHA256, b"warmlog peer").extract(token.as_bytes());
        let derive = |purpose: &[u8]| {
            let mut bytes = [0; 32];
            let derived = secret.expand(&[purpose], HKDF_SHA256).and_then(|material| material.fill(&mut bytes));
            derived.map(|()| bytes).map_err(|error| error.to_string())
        };
        let label = String::from_iter(derive(b"label")?[..8].iter().map(|byte| format!("{byte:02x}")));
        let key = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, &derive(b"key")?].concat());
        let mut params = CertificateParams::new([SERVER_NAME.into()])?;
        params.distinguished_name.push(DnType::CommonName, &label);
        let certificate = params.self_signed(&KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?)?;
        let key = CertifiedKey::from_der(vec![certificate.into()], key.into(), &tls_provider())?;
        Ok(Self { label, key: key.into() })
    }
}

impl Identities {
    fn named_in(&self, names: &[&[u8]]) -> Option<Arc<CertifiedKey>> {
        let holds = |name: &[u8], label: &[u8]| name.windows(label.len()).any(|part| part == label);
        let shared = self.0.iter().find(|identity| names.iter().any(|name| holds(name, identity.label.as_bytes())));
        shared.map(|identity| identity.key.clone())
    }
}

impl ResolvesServerCert for Identities {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.named_in(&Vec::from_iter(hello.alpn()?))
    }
}

impl ResolvesClientCert for Identities {
    fn resolve(&self, subjects: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.named_in(subjects)
    }

    fn has_certs(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gives_the_identity_that_other_releases_derive() {
        let Identity { label, key } = Identity::of("0123456789abcdef0123456789abcdef").unwrap();
        let public = key.key.public_key().unwrap();
        let public = String::from_iter(public[public.len() - 32..].iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(
            [label, public],
            ["d82a88a1d93a1695", "b784d35221deed55ffcf8f4646ba467993a997146f4a275ce81a138802235c7b"]
        );
    }
}
