//! The `Accept` header.

use http::HeaderMap;
use http::header::ACCEPT;

pub(crate) const ANY: &str = "*/*";

pub(crate) struct MediaRange<'a> {
    pub(crate) media_type: &'a str,
    /// Each is `name=value`. They are sorted, because their order means nothing.
    pub(crate) parameters: Vec<&'a str>,
}

/// In the client's order. `None` if the header is not text.
pub(crate) fn ranges(headers: &HeaderMap) -> Option<Vec<MediaRange<'_>>> {
    let accept = headers.get(ACCEPT).filter(|accept| !accept.is_empty()).map_or(Ok(ANY), |it| it.to_str()).ok()?;
    let ranges = accept.split(',').map(|entry| {
        let mut parameters = Vec::from_iter(entry.split(';').map(str::trim));
        let media_type = parameters.remove(0);
        parameters.sort_unstable();
        MediaRange { media_type, parameters }
    });
    Some(ranges.collect())
}
