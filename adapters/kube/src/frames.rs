//! The bytes of a watch, cut into events: lines of JSON, or protobuf behind its length.

use std::{future, io};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec, LengthDelimitedCodecError, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use warmlog_engine::feed::Event;
use warmlog_store::record::{Encoding, FeedSpec};

use crate::{ApiError, event};

pub(crate) fn events(
    chunks: impl Stream<Item = Result<Bytes, ApiError>> + Send + 'static,
    encoding: Encoding,
    spec: FeedSpec,
    max_bytes: usize,
) -> BoxStream<'static, Result<Event, ApiError>> {
    let bytes = StreamReader::new(chunks.map_err(io::Error::other));
    let too_large = move || ApiError::too_large("a watch event", max_bytes);
    let explain = move |error: io::Error| match error.downcast::<ApiError>() {
        Ok(error) => error,
        Err(error) if error.get_ref().is_some_and(|cause| cause.is::<LengthDelimitedCodecError>()) => too_large(),
        Err(_) => ApiError::Malformed("a watch event is cut short, or is not UTF-8".into()),
    };
    match encoding {
        Encoding::Json => FramedRead::new(bytes, LinesCodec::new_with_max_length(max_bytes))
            .try_filter(|line| future::ready(!line.trim().is_empty()))
            .map(move |line| match line {
                Ok(line) => event::from_json(&line, &spec),
                Err(LinesCodecError::MaxLineLengthExceeded) => Err(too_large()),
                Err(LinesCodecError::Io(error)) => Err(explain(error)),
            })
            .boxed(),
        _ => LengthDelimitedCodec::builder()
            .max_frame_length(max_bytes)
            .new_read(bytes)
            .map(move |frame| event::from_protobuf(frame.map_err(explain)?.freeze(), &spec))
            .boxed(),
    }
}
