//! Sensitive bodies under AES-256-GCM. They travel beside their record, and only a restore has the keys to put them back.
//!
//! The record's own bytes are the associated data, so a body cannot be moved to another object or version.

use std::str::FromStr;
use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use serde_bytes::{ByteBuf, Bytes};
use tracing::warn;

use crate::{Body, Object, Record, codec};

const KEY_BYTES: usize = 32;

/// The first key encrypts, and any of them decrypts. With none, sensitive bodies are not stored.
#[derive(Clone, Default)]
pub struct Keyring(Arc<[LessSafeKey]>);

/// The message quotes nothing of the file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MalformedKeys {
    #[error("it holds no key")]
    Empty,
    #[error("line {0} is not a key of 64 hex digits")]
    Line(usize),
}

/// Puts the bodies back during a restore, and notes how that went.
#[derive(Default)]
pub(crate) struct Decryptor {
    keys: Keyring,
    has_failed: bool,
    has_used_old_key: bool,
}

/// What a store holds that the first key did not encrypt.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OldCiphertext {
    Rotated,
    Unreadable,
}

impl FromStr for Keyring {
    type Err = MalformedKeys;

    fn from_str(text: &str) -> Result<Self, MalformedKeys> {
        let lines =
            (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let keys = lines.map(|(number, line)| parse_key(line).ok_or(MalformedKeys::Line(number)));
        let keys = Self(keys.collect::<Result<_, _>>()?);
        if keys.is_empty() { Err(MalformedKeys::Empty) } else { Ok(keys) }
    }
}

fn parse_key(line: &str) -> Option<LessSafeKey> {
    let digits: Vec<u32> = line.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else { return None };
    let bytes: [u8; KEY_BYTES] =
        Vec::from_iter(pairs.iter().map(|[high, low]| (high << 4 | low) as u8)).try_into().ok()?;
    Some(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).ok()?))
}

impl Keyring {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ciphertext of the record's sensitive bodies, and its nonce. `None` if there is no key, or no such object.
    pub(crate) fn encrypt(&self, record: &Record) -> Option<Vec<u8>> {
        let key = self.0.first()?;
        let mut record = record.clone();
        let bodies = Vec::from_iter(sensitive_objects(&mut record).map(|object| match &object.body {
            Body::Sensitive(Some(bytes)) => Some(Bytes::new(bytes)),
            _ => None,
        }));
        if bodies.is_empty() {
            return None;
        }
        let mut sealed = Vec::new();
        let mut nonce = [0; NONCE_LEN];
        codec::encode(&bodies, &mut sealed);
        SystemRandom::new().fill(&mut nonce).ok()?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), associated(&record), &mut sealed).ok()?;
        sealed.extend(nonce);
        Some(sealed)
    }
}

impl Decryptor {
    pub(crate) fn new(keys: Keyring) -> Self {
        Self { keys, ..Self::default() }
    }

    /// A record whose bodies do not decrypt stays without them.
    pub(crate) fn fill_in(&mut self, record: &mut Record, sealed: &[u8]) {
        let mut keys = self.keys.0.iter().enumerate();
        let Some((index, bodies)) = keys.find_map(|(index, key)| Some((index, decrypt(key, record, sealed)?))) else {
            self.has_failed = true;
            return;
        };
        self.has_used_old_key |= index > 0;
        for (object, bytes) in sensitive_objects(record).zip(bodies) {
            Arc::make_mut(object).body = Body::Sensitive(bytes.map(ByteBuf::into_boxed_slice));
        }
    }

    /// Warns of what was lost.
    pub(crate) fn finish(self) -> Option<OldCiphertext> {
        match (self.has_failed, self.keys.is_empty()) {
            (true, true) => {
                warn!("the store has encrypted bodies, and there is no encryption key; their feeds will list")
            }
            (true, false) => {
                warn!("no encryption key fits some of the store's encrypted bodies; their feeds will list")
            }
            (false, _) => {}
        }
        if self.has_failed {
            Some(OldCiphertext::Unreadable)
        } else {
            self.has_used_old_key.then_some(OldCiphertext::Rotated)
        }
    }
}

fn decrypt(key: &LessSafeKey, record: &Record, sealed: &[u8]) -> Option<Vec<Option<ByteBuf>>> {
    let (ciphertext, nonce) = sealed.split_last_chunk()?;
    let mut buffer = ciphertext.to_vec();
    let plain = key.open_in_place(Nonce::assume_unique_for_key(*nonce), associated(record), &mut buffer).ok()?;
    codec::decode(plain).ok()
}

fn associated(record: &Record) -> Aad<Vec<u8>> {
    let mut bytes = Vec::new();
    let tag = record.encode(&mut bytes);
    bytes.extend(tag.to_le_bytes());
    Aad::from(bytes)
}

pub(crate) fn sensitive_objects(record: &mut Record) -> impl Iterator<Item = &mut Arc<Object>> {
    record.objects_mut().into_iter().filter(|object| matches!(object.body, Body::Sensitive(_)))
}
