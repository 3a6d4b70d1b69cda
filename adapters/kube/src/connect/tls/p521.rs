//! ECDSA on the curve P-521 for rustls, since ring does not have it.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use ring::digest;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
    alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{SignatureAlgorithm, SignatureScheme};

use super::PROVIDER;

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;
/// The hash of the handshake comes first. An authority may sign with the others too.
static VERIFICATIONS: Algorithms = &[
    &Verification(alg_id::ECDSA_SHA512, &digest::SHA512),
    &Verification(alg_id::ECDSA_SHA384, &digest::SHA384),
    &Verification(alg_id::ECDSA_SHA256, &digest::SHA256),
];

/// The provider's, and this curve.
pub(super) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let own = PROVIDER.signature_verification_algorithms;
    if own.supported_schemes().contains(&SCHEME) {
        return own;
    }
    WebPkiSupportedAlgorithms {
        all: [own.all, VERIFICATIONS].concat().leak(),
        mapping: [own.mapping, &[(SCHEME, &VERIFICATIONS[..1])]].concat().leak(),
    }
});

#[derive(Debug)]
struct Verification(AlgorithmIdentifier, &'static digest::Algorithm);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = digest::digest(self.1, message);
        let verify =
            || VerifyingKey::from_sec1_bytes(key)?.verify_prehash(hash.as_ref(), &Signature::from_der(signature)?);
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}

/// `None` for a key of any other kind.
pub(super) fn signing_key(der: &PrivateKeyDer) -> Option<Arc<dyn SigningKey>> {
    Some(Arc::new(Key(p521::SecretKey::from_der(der.secret_der()).ok()?.into())))
}

#[derive(Clone, Debug)]
struct Key(p521::ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
