//! Bodies are compressed one by one against a dictionary per feed, so that the same bytes serve
//! in memory and on disk, and a restore decompresses nothing.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use zstd::dict::{DecoderDictionary, EncoderDictionary};
use zstd::zstd_safe::{self, CCtx, DCtx};

use crate::Damage;

const LEVEL: i32 = 3;
const DICTIONARY_BYTES: usize = 32 << 10;
/// Far above etcd's limit on an object, even once protobuf is spelled out as JSON.
const MAX_BODY_BYTES: u64 = 256 << 20;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Packed {
        /// An index into the feed's [`Dictionaries`].
        dictionary: Option<u32>,
        #[serde(with = "serde_bytes")]
        frame: Box<[u8]>,
    },
    /// A body that is no part of its record's bytes. After a restore with no key, it is `None` until the feed has listed.
    Sensitive(#[serde(skip)] Option<Box<[u8]>>),
}

impl Body {
    /// The bytes that it takes in memory.
    pub fn stored_size(&self) -> usize {
        match self {
            Self::Packed { frame, .. } => frame.len(),
            Self::Sensitive(bytes) => bytes.as_deref().map_or(0, <[u8]>::len),
        }
    }

    /// The length of the server's bytes, where they are known. It decompresses nothing.
    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Packed { frame, .. } => unpacked_size(frame),
            Self::Sensitive(bytes) => bytes.as_deref().map(<[u8]>::len),
        }
    }
}

fn unpacked_size(frame: &[u8]) -> Option<usize> {
    zstd_safe::get_frame_content_size(frame).ok()?.filter(|size| *size <= MAX_BODY_BYTES)?.try_into().ok()
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Packed { frame, .. } => write!(f, "Packed({} bytes)", frame.len()),
            Self::Sensitive(_) => f.write_str("Sensitive"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Dictionary {
    #[serde(with = "serde_bytes")]
    bytes: Box<[u8]>,
    #[serde(skip)]
    encoder: OnceLock<Option<EncoderDictionary<'static>>>,
    #[serde(skip)]
    decoder: OnceLock<Option<DecoderDictionary<'static>>>,
}

impl Dictionary {
    /// Trains a dictionary, unless the samples are too few or too small to learn from.
    pub fn train(samples: &[impl AsRef<[u8]>]) -> Option<Self> {
        let bytes = zstd::dict::from_samples(samples, DICTIONARY_BYTES).ok()?.into();
        Some(Self { bytes, encoder: OnceLock::new(), decoder: OnceLock::new() })
    }

    fn encoder(&self) -> Option<&EncoderDictionary<'static>> {
        self.encoder.get_or_init(|| EncoderDictionary::try_copy(&self.bytes, LEVEL).ok()).as_ref()
    }

    fn decoder(&self) -> Option<&DecoderDictionary<'static>> {
        self.decoder.get_or_init(|| DecoderDictionary::try_copy(&self.bytes).ok()).as_ref()
    }
}

impl PartialEq for Dictionary {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dictionary({} bytes)", self.bytes.len())
    }
}

/// A feed's dictionaries, oldest first. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dictionaries(Arc<Vec<Arc<Dictionary>>>);

impl Dictionaries {
    /// Adds the dictionary that bodies are packed with from now on.
    pub fn push(&mut self, dictionary: Arc<Dictionary>) {
        Arc::make_mut(&mut self.0).push(dictionary);
    }

    pub fn as_slice(&self) -> &[Arc<Dictionary>] {
        &self.0
    }

    /// The server's bytes, or `None` for a sensitive body that is not in memory.
    pub fn unpack(&self, body: &Body) -> Result<Option<Vec<u8>>, Damage> {
        match body {
            Body::Sensitive(bytes) => Ok(bytes.as_deref().map(Vec::from)),
            Body::Packed { dictionary, frame } => match self.decompress(*dictionary, frame) {
                Some(bytes) => Ok(Some(bytes)),
                None => Err(Damage::new("an object's body does not decompress")),
            },
        }
    }

    fn decompress(&self, dictionary: Option<u32>, frame: &[u8]) -> Option<Vec<u8>> {
        thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));

        let mut bytes = Vec::with_capacity(unpacked_size(frame)?);
        let decoder = match dictionary {
            Some(index) => Some(self.0.get(index as usize)?.decoder()?),
            None => None,
        };
        CONTEXT
            .with_borrow_mut(|context| match decoder {
                Some(decoder) => context.decompress_using_ddict(&mut bytes, frame, decoder.as_ddict()),
                None => context.decompress(&mut bytes, frame),
            })
            .ok()?;
        Some(bytes)
    }
}

/// Compresses bodies, reusing its buffers.
#[derive(Default)]
pub struct Packer {
    context: CCtx<'static>,
    buffer: Vec<u8>,
}

impl Packer {
    /// Compresses `bytes` with the newest of `dictionaries`, or with none if there is none.
    pub fn pack(&mut self, dictionaries: &Dictionaries, bytes: &[u8]) -> io::Result<Body> {
        let newest = (0..).zip(dictionaries.as_slice()).last();
        let newest = newest.and_then(|(index, dictionary)| Some((index, dictionary.encoder()?)));
        self.buffer.clear();
        self.buffer.reserve(zstd_safe::compress_bound(bytes.len()));
        match newest {
            Some((_, encoder)) => self.context.compress_using_cdict(&mut self.buffer, bytes, encoder.as_cdict()),
            None => self.context.compress(&mut self.buffer, bytes, LEVEL),
        }
        .map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
        Ok(Body::Packed { dictionary: newest.map(|(index, _)| index), frame: self.buffer.as_slice().into() })
    }
}
