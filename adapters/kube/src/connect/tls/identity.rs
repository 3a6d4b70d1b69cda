//! A client certificate and its key.

use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate};

use super::{PROVIDER, certificates, p521};

#[derive(Clone)]
pub(crate) struct Identity(pub(super) Arc<CertifiedKey>);

impl Identity {
    pub(crate) fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = certificates("client certificate", certificate)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the client key holds no unencrypted PEM key")?;
        let key = p521::signing_key(&key).or_else(|| PROVIDER.key_provider.load_private_key(key).ok());
        let key = key.ok_or("the client key is not RSA of 2048 to 4096 bits, P-256, P-384, P-521 or Ed25519")?;

        // rustls would compare them too, but it cannot read a certificate of version 1.
        if let Some(public) = key.public_key()
            && let Ok((_, public)) = SubjectPublicKeyInfo::from_der(&public)
            && let Some(Ok((_, leaf))) = chain.first().map(|der| X509Certificate::from_der(der))
            && leaf.public_key().subject_public_key.data != public.subject_public_key.data
        {
            return Err("the client key does not belong to the client certificate".into());
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain.into_iter().map(Into::into).collect(), key))))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}
