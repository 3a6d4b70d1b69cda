//! One watch, from its socket to batches of events.

use std::io;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Request;
use http::header::{ACCEPT, ACCEPT_ENCODING};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use warmlog_engine::feed::{Event, Incoming};
use warmlog_store::ResourceVersion;
use warmlog_store::record::FeedSpec;

use super::client::{JSON, METADATA, SHORT_DEADLINE};
use super::{ApiError, Cluster, read};

/// Events that have already arrived share a commit, up to this many.
const BATCH: usize = 128;
const MAX_EVENT_BYTES: usize = 128 << 20;
/// How long after its timeout a watch that has not ended counts as dead.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Watch {
    lines: BoxStream<'static, Vec<Result<String, LinesCodecError>>>,
    deadline: Instant,
    /// An error that came behind events, which go first.
    held_error: Option<ApiError>,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: BookmarkMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BookmarkMetadata {
    resource_version: ResourceVersion,
}

impl Watch {
    pub(super) async fn open(
        cluster: &Cluster,
        spec: &FeedSpec,
        from: &ResourceVersion,
        timeout: Duration,
    ) -> Result<Self, ApiError> {
        let seconds = timeout.as_secs().to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", from.as_str()),
            ("timeoutSeconds", &seconds),
        ];
        // A proxy that compresses would also hold events back.
        let request = Request::get(read::url(spec, &parameters))
            .header(ACCEPT, if spec.metadata_only { METADATA } else { JSON })
            .header(ACCEPT_ENCODING, "identity");
        let body = cluster.within(SHORT_DEADLINE, cluster.open(request)).await?;
        let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let lines =
            FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_EVENT_BYTES)).ready_chunks(BATCH).boxed();
        Ok(Self { lines, deadline: Instant::now() + timeout + GRACE, held_error: None })
    }

    /// Waits for events. `None` is a clean end.
    pub(super) async fn read(&mut self, cluster: &Cluster, spec: &FeedSpec) -> Result<Option<Vec<Event>>, ApiError> {
        if let Some(error) = self.held_error.take() {
            return Err(error);
        }
        let patience = self.deadline.duration_since(Instant::now()).max(GRACE);
        let Some(lines) = cluster.within(patience, async { Ok(self.lines.next().await) }).await? else {
            return Ok(None);
        };
        let mut events = Vec::with_capacity(lines.len());
        for line in lines.into_iter().filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty())) {
            match line.map_err(|error| cluster.unreachable(&error)).and_then(|line| parse(&line, spec)) {
                Ok(event) => events.push(event),
                Err(error) => {
                    self.held_error = Some(error);
                    break;
                }
            }
        }
        Ok(Some(events))
    }
}

fn parse(line: &str, spec: &FeedSpec) -> Result<Event, ApiError> {
    let malformed = |error| ApiError::malformed("a watch event", &error);
    let Line { kind, object } = serde_json::from_str(line).map_err(malformed)?;
    let incoming = || Incoming::parse(object.get(), spec).map_err(|error| ApiError::Malformed(error.to_string()));
    let event = match kind {
        Kind::Added | Kind::Modified => Event::Put(incoming()?),
        Kind::Deleted => Event::Removed(incoming()?),
        Kind::Bookmark => Event::Bookmark(
            serde_json::from_str::<Bookmark>(object.get()).map_err(malformed)?.metadata.resource_version,
        ),
        Kind::Error => return Err(ApiError::refusal(None, None, object.get().as_bytes())),
    };
    let version = match &event {
        Event::Put(object) | Event::Removed(object) => &object.envelope().version,
        Event::Bookmark(version) => version,
    };
    // As a cursor, it would mean "from now", and skip whatever came between.
    if version.as_str().is_empty() {
        Err(ApiError::Malformed("a watch event has no resourceVersion".into()))
    } else {
        Ok(event)
    }
}
