//! One answer to a list request, read a few objects at a time.

use std::time::Duration;

use bytes::BytesMut;
use http::header::ACCEPT;
use http::{HeaderMap, Request};
use kube::client::Body;
use warmlog_apimachinery::protobuf::MAGIC;
use warmlog_apimachinery::{Incoming, Malformed};
use warmlog_store::record::{Encoding, FeedSpec};

use super::split::{Outline, Splitter};
use crate::client::SHORT_DEADLINE;
use crate::limits::MAX_FRAME_BYTES;
use crate::{ApiError, Cluster};

/// A batch ends at either of these. It is one commit.
const BATCH_OBJECTS: usize = 500;
const BATCH_BYTES: u64 = 2 << 20;
/// An object of this size ends its batch too, as a commit is copied several times on its way to the disk.
const LARGE_OBJECT_BYTES: usize = 256 << 10;
/// The server gives up on a request after a minute.
pub(super) const BATCH_DEADLINE: Duration = Duration::from_secs(75);

/// What to take from each item.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Body,
    /// The key, the UID and the version, from protobuf.
    Version,
    Nothing,
}

pub(crate) struct Answer {
    cluster: Cluster,
    spec: FeedSpec,
    reading: Reading,
    body: Body,
    buffer: BytesMut,
    splitter: Splitter,
    pub(crate) encoding: Encoding,
    pub(crate) headers: HeaderMap,
}

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) objects: Vec<Incoming>,
    pub(crate) bytes: u64,
    /// Set in the last one.
    pub(crate) outline: Option<Outline>,
}

impl Answer {
    /// `spec` says in which encoding the answer may be.
    pub(crate) async fn open(
        cluster: &Cluster,
        url: &str,
        accept: &str,
        spec: FeedSpec,
        reading: Reading,
    ) -> Result<Self, ApiError> {
        let (head, mut body) = cluster.open(Request::get(url).header(ACCEPT, accept)).await?.into_parts();
        let mut buffer = BytesMut::new();
        while buffer.is_empty() && cluster.read_more(&mut body, &mut buffer).await? {}
        let encoding = match spec.encoding {
            Encoding::Either if buffer.first() == MAGIC.first() => Encoding::Protobuf,
            Encoding::Either => Encoding::Json,
            asked => asked,
        };
        let splitter = Splitter::new(encoding);
        Ok(Self { cluster: cluster.clone(), spec, reading, body, buffer, splitter, encoding, headers: head.headers })
    }

    pub(super) async fn read_batch(&mut self) -> Result<Batch, ApiError> {
        let mut batch = Batch::default();
        while batch.objects.len() < BATCH_OBJECTS && batch.bytes < BATCH_BYTES {
            let before = self.buffer.len();
            let item = self.splitter.next(&mut self.buffer)?;
            batch.bytes += (before - self.buffer.len()) as u64;
            if let Some(item) = item {
                batch.objects.extend(self.parse(&item)?);
                if item.len() >= LARGE_OBJECT_BYTES {
                    break;
                }
            } else if self.buffer.len() > MAX_FRAME_BYTES {
                return Err(ApiError::too_large("an item of the list", MAX_FRAME_BYTES));
            } else if !self.cluster.read_more(&mut self.body, &mut self.buffer).await? {
                batch.bytes += self.buffer.len() as u64;
                batch.outline = Some(self.splitter.finish(&self.buffer)?);
                break;
            }
        }
        Ok(batch)
    }

    /// For an answer about one name. An aggregated server may ignore the selector, so only objects that pass `keep` stay.
    pub(crate) async fn read_all(&mut self, keep: impl Fn(&Incoming) -> bool) -> Result<(Batch, Outline), ApiError> {
        let mut all = Batch::default();
        let cluster = self.cluster.clone();
        let read = async {
            loop {
                let Batch { objects, bytes, outline } = self.read_batch().await?;
                all.objects.extend(objects.into_iter().filter(&keep).take(1));
                all.bytes += bytes;
                if let Some(outline) = outline {
                    return Ok(outline);
                }
            }
        };
        let outline = cluster.within(SHORT_DEADLINE, read).await?;
        Ok((all, outline))
    }

    fn parse(&self, item: &[u8]) -> Result<Option<Incoming>, Malformed> {
        match (self.reading, self.encoding) {
            (Reading::Nothing, _) => Ok(None),
            (Reading::Version, _) => Incoming::version_in(item).map(Some),
            (Reading::Body, Encoding::Json) => {
                let json = str::from_utf8(item).map_err(|error| Malformed::Near(error.valid_up_to()))?;
                Incoming::parse(json, &self.spec).map(Some)
            }
            (Reading::Body, _) => Incoming::from_protobuf(item, &self.spec).map(Some),
        }
    }
}
