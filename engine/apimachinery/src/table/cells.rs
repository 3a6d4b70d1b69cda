//! What the cells of several kinds are made of.

use jiff::Timestamp;
use serde_json::Value;

/// Two or three digits of precision, in the steps that kubectl's users know.
pub(super) fn age(time: &Value, now: Timestamp) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    const STEPS: [(i64, &[(i64, char)]); 9] = [
        (2 * MINUTE, &[(1, 's')]),
        (10 * MINUTE, &[(MINUTE, 'm'), (1, 's')]),
        (3 * HOUR, &[(MINUTE, 'm')]),
        (8 * HOUR, &[(HOUR, 'h'), (MINUTE, 'm')]),
        (2 * DAY, &[(HOUR, 'h')]),
        (8 * DAY, &[(DAY, 'd'), (HOUR, 'h')]),
        (2 * YEAR, &[(DAY, 'd')]),
        (8 * YEAR, &[(YEAR, 'y'), (DAY, 'd')]),
        (i64::MAX, &[(YEAR, 'y')]),
    ];
    let Some(time) = time.as_str().and_then(|time| time.parse::<Timestamp>().ok()) else { return "<unknown>".into() };
    let mut seconds = now.duration_since(time).as_secs().max(0);
    let mut text = String::new();
    for (size, unit) in STEPS.iter().find(|(below, _)| seconds < *below).map_or(&[][..], |(_, units)| units) {
        if text.is_empty() || seconds >= *size {
            text += &format!("{}{unit}", seconds / size);
        }
        seconds %= size;
    }
    text
}

pub(super) fn age_of(object: &Value, now: Timestamp) -> String {
    age(&object["metadata"]["creationTimestamp"], now)
}

pub(super) fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub(super) fn or<'a>(value: &'a Value, absent: &'a str) -> &'a str {
    text(value).unwrap_or(absent)
}

pub(super) fn or_none(value: &Value) -> String {
    or(value, "<none>").into()
}

pub(super) fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

pub(super) fn joined(parts: impl IntoIterator<Item = impl Into<String>>, absent: &str) -> String {
    let parts = Vec::from_iter(parts.into_iter().map(Into::into));
    if parts.is_empty() { absent.into() } else { parts.join(",") }
}

/// `a=b,c=d`.
pub fn labels(map: &Value) -> String {
    joined(map.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={}", or(value, ""))), "<none>")
}

pub(super) fn has_condition(object: &Value, kind: &str) -> bool {
    elements(&object["status"]["conditions"]).iter().any(|it| it["type"] == kind && it["status"] == "True")
}

pub(super) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$(Value::from($cell)),*] };
}
pub(super) use cells;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_lose_precision_as_they_grow() {
        let after = |seconds| age(&"1970-01-01T00:00:00Z".into(), Timestamp::from_second(seconds).unwrap());
        assert_eq!(
            [-5, 119, 120, 130, 10_799, 11_000, 200_000, 70_000_000].map(after),
            ["0s", "119s", "2m", "2m10s", "179m", "3h3m", "2d7h", "2y80d"]
        );
    }
}
