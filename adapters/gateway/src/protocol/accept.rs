//! The `Accept` header, as the API server reads it.

use std::collections::BTreeMap;

use http::HeaderMap;
use http::header::ACCEPT;

/// Past this many, Go sorts by another algorithm, and the server's order of them cannot be told.
const MAX_RANGES: usize = 12;

pub(crate) struct MediaRange<'a> {
    pub(crate) spelling: &'a str,
    kind: &'a str,
    subtype: &'a str,
    quality: f32,
    /// All but `q`.
    pub(crate) parameters: BTreeMap<&'a str, &'a str>,
}

/// In the order that the server tries them. `None` if the header is not text, or is too long.
pub(crate) fn ranges(headers: &HeaderMap) -> Option<Vec<MediaRange<'_>>> {
    let accept = headers.get(ACCEPT).filter(|accept| !accept.is_empty()).map_or(Ok("*/*"), |it| it.to_str()).ok()?;
    let mut ranges = Vec::<MediaRange<'_>>::new();
    for range in accept.split(',').filter_map(MediaRange::parse) {
        (ranges.len() < MAX_RANGES).then_some(())?;
        // The server's rule is no total order, so only its own insertion sort gives its result.
        let place = ranges.iter().rposition(|earlier| !range.goes_before(earlier)).map_or(0, |index| index + 1);
        ranges.insert(place, range);
    }
    Some(ranges)
}

impl<'a> MediaRange<'a> {
    pub(crate) fn covers(&self, media_type: &str) -> bool {
        let (kind, subtype) = media_type.split_once('/').unwrap_or_default();
        [(kind, subtype), (kind, "*"), ("*", "*")].contains(&(self.kind, self.subtype))
    }

    fn parse(entry: &'a str) -> Option<Self> {
        let mut parts = entry.trim_matches(' ').split(';');
        let media_type = parts.next()?;
        let (kind, subtype) = pair(media_type, '/').or((media_type.trim_matches(' ') == "*").then_some(("*", "*")))?;
        let mut parameters = BTreeMap::from_iter(parts.filter_map(|parameter| pair(parameter, '=')));
        // Zero only puts a range last. The server does not take it for a refusal.
        let quality = parameters.remove("q").map_or(1.0, |quality| quality.parse().unwrap_or(0.0));
        Some(Self { spelling: media_type.trim_matches(' '), kind, subtype, quality, parameters })
    }

    fn goes_before(&self, other: &Self) -> bool {
        self.quality > other.quality
            || (self.kind != "*" && other.kind == "*")
            || (self.subtype != "*" && other.subtype == "*")
    }
}

fn pair(text: &str, separator: char) -> Option<(&str, &str)> {
    let (name, value) =
        text.split_once(separator).filter(|(_, value)| !value.is_empty() && !value.contains(separator))?;
    Some((name.trim_matches(' '), value.trim_matches(' ')))
}
