//! One watch, from its socket to batches of events.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use http::Request;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use tokio::time::Instant;
use warmlog_apimachinery::Form;
use warmlog_apimachinery::form::PROTOBUF;
use warmlog_engine::feed::Event;
use warmlog_store::ResourceVersion;
use warmlog_store::record::{Encoding, FeedSpec};

use crate::limits::MAX_FRAME_BYTES;
use crate::{ApiError, Cluster, frames, list};

/// Events that have already arrived share a commit, up to this many.
const BATCH: usize = 128;
/// Some proxies hold the headers back until the first event. After this long, the watch counts as open without them.
const WAIT_FOR_HEADERS: Duration = Duration::from_secs(5);
/// How long after its timeout a watch that has not ended counts as dead.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Watch {
    batches: BoxStream<'static, Vec<Result<Event, ApiError>>>,
    deadline: Instant,
    /// An error that came behind events, which go first.
    held_error: Option<ApiError>,
}

impl Watch {
    pub(crate) async fn open(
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
        let request = Request::get(list::url(spec, &parameters))
            .header(ACCEPT, Form::of(spec).accept(false))
            .header(ACCEPT_ENCODING, "identity");
        let cluster = cluster.clone();
        let spec = spec.clone();
        let mut answer = async move {
            let (head, body) = cluster.open(request).await?.into_parts();
            let is_protobuf =
                head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(PROTOBUF.as_bytes()));
            let encoding =
                if is_protobuf || spec.encoding == Encoding::Protobuf { Encoding::Protobuf } else { Encoding::Json };
            let chunks = body.into_data_stream().map_err(move |error| cluster.unreachable(&error));
            Ok(frames::events(chunks, encoding, spec, MAX_FRAME_BYTES))
        }
        .boxed();
        let events = match tokio::time::timeout(WAIT_FOR_HEADERS, &mut answer).await {
            Ok(answered) => answered?,
            Err(_) => answer.try_flatten_stream().boxed(),
        };
        let batches = events.ready_chunks(BATCH).boxed();
        Ok(Self { batches, deadline: Instant::now() + timeout + GRACE, held_error: None })
    }

    /// Waits for events. `None` is a clean end.
    pub(crate) async fn read(&mut self, cluster: &Cluster) -> Result<Option<Vec<Event>>, ApiError> {
        if let Some(error) = self.held_error.take() {
            return Err(error);
        }
        let patience = self.deadline.duration_since(Instant::now()).max(GRACE);
        let batch = cluster.within(patience, async { Ok(self.batches.next().await) }).await?;
        let hold = |event: Result<_, _>| event.map_err(|error| self.held_error = Some(error)).ok();
        Ok(batch.map(|batch| batch.into_iter().map_while(hold).collect()))
    }
}
