//! One watch, from its socket to batches of events.

use std::time::Duration;
use std::{future, io};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Request;
use http::header::{ACCEPT, ACCEPT_ENCODING};
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::Instant;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec, LinesCodec};
use tokio_util::io::StreamReader;
use warmlog_engine::feed::Event;
use warmlog_store::ResourceVersion;
use warmlog_store::record::{Encoding, FeedSpec};

use super::client::SHORT_DEADLINE;
use super::{ApiError, Cluster, Form, event, read};

/// Events that have already arrived share a commit, up to this many.
const BATCH: usize = 128;
const MAX_EVENT_BYTES: usize = 128 << 20;
/// How long after its timeout a watch that has not ended counts as dead.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Watch {
    batches: BoxStream<'static, Vec<Result<Event, ApiError>>>,
    deadline: Instant,
    /// An error that came behind events, which go first.
    held_error: Option<ApiError>,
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
            .header(ACCEPT, Form::of(spec).accept(false))
            .header(ACCEPT_ENCODING, "identity");
        let body = cluster.within(SHORT_DEADLINE, cluster.open(request)).await?.into_body();
        let batches = events(body, cluster.clone(), spec.clone()).ready_chunks(BATCH).boxed();
        Ok(Self { batches, deadline: Instant::now() + timeout + GRACE, held_error: None })
    }

    /// Waits for events. `None` is a clean end.
    pub(super) async fn read(&mut self, cluster: &Cluster) -> Result<Option<Vec<Event>>, ApiError> {
        if let Some(error) = self.held_error.take() {
            return Err(error);
        }
        let patience = self.deadline.duration_since(Instant::now()).max(GRACE);
        let batch = cluster.within(patience, async { Ok(self.batches.next().await) }).await?;
        let hold = |event: Result<_, _>| event.map_err(|error| self.held_error = Some(error)).ok();
        Ok(batch.map(|batch| batch.into_iter().map_while(hold).collect()))
    }
}

fn events(body: Body, cluster: Cluster, spec: FeedSpec) -> BoxStream<'static, Result<Event, ApiError>> {
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    match spec.encoding {
        Encoding::Json => FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_EVENT_BYTES))
            .try_filter(|line| future::ready(!line.trim().is_empty()))
            .map(move |line| event::from_json(&line.map_err(|error| cluster.unreachable(&error))?, &spec))
            .boxed(),
        Encoding::Protobuf => LengthDelimitedCodec::builder()
            .max_frame_length(MAX_EVENT_BYTES)
            .new_read(bytes)
            .map(move |frame| event::from_protobuf(frame.map_err(|error| cluster.unreachable(&error))?.freeze()))
            .boxed(),
    }
}
