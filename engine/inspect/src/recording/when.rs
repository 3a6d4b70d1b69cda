//! A point in history, as people write it.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_store::{Moment, Position, Time};

/// A time or a position. An age becomes a time as it is parsed, so that it means one moment from then on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, description = "An RFC 3339 time, an age such as `15m`, or a position such as `@1042`.")]
pub struct When(pub Moment);

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let position = text.strip_prefix('@').and_then(|number| number.parse().ok()).map(Position::new);
        let age = || humantime::parse_duration(text).ok().map(|age| Time::now() - age);
        let time = || text.parse::<Timestamp>().ok().map(Time::from).or_else(age);
        position.map(Moment::Position).or_else(|| time().map(Moment::Time)).map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a time such as 2026-03-01T03:12:00Z, an age such as 15m, or a position such as @1042"
            )
        })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Moment::Time(time) => Timestamp::from(time).fmt(f),
            Moment::Position(position) => write!(f, "@{position}"),
        }
    }
}

impl TryFrom<String> for When {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<When> for String {
    fn from(when: When) -> Self {
        when.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_need_an_offset_and_positions_an_at_sign() {
        let shown = |text: &str| text.parse::<When>().map(|when| when.to_string()).ok();
        assert_eq!(shown("2026-03-01T04:12:00.5+01:00").unwrap(), "2026-03-01T03:12:00.5Z");
        assert_eq!(shown(" @1042").unwrap(), "@1042");
        assert!(shown("1h 30m").is_some() && shown("500000years").is_some());
        assert_eq!(["2026-03-01T03:12:00", "1042", "@-1", "-5m", ""].map(shown), [const { None }; 5]);
    }
}
