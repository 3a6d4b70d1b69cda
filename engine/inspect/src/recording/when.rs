//! A point in history, as people write it and as warmlog prints it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_store::{Moment, Position, Time};

const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(
    inline,
    description = "A time such as `2026-03-01T10:32:00Z`, `2026-03-01 10:32` or `10:32`, which is in UTC unless it says; an age such as `15m`; or a position such as `@1042`."
)]
pub struct When {
    form: Form,
    /// That is how the times of records are printed, cut short.
    is_to_the_millisecond: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Exact(Moment),
    WithoutZone(civil::DateTime),
    /// The last time that the clock showed this.
    Clock(civil::Time),
    Age(Duration),
}

impl When {
    /// Its first moment, in a history whose present is `now`.
    pub(crate) fn first(self, now: Time) -> Moment {
        let in_utc = |time| Time::from(Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX));
        Moment::Time(match self.form {
            Form::Exact(moment) => return moment,
            Form::WithoutZone(time) => in_utc(time),
            Form::Clock(clock) => match in_utc(Offset::UTC.to_datetime(now.into()).date().to_datetime(clock)) {
                today if today > now => today - DAY,
                today => today,
            },
            Form::Age(age) => now - age,
        })
    }

    /// How far its last moment is from its first.
    pub(crate) fn width(self) -> Duration {
        Duration::from_micros(if self.is_to_the_millisecond { 999 } else { 0 })
    }

    /// What to tell someone who may have meant another moment.
    pub(crate) fn reading(self, now: Time, is_live: bool) -> Option<String> {
        let Moment::Time(time) = self.first(now) else { return None };
        let time = Timestamp::from(time);
        match self.form {
            Form::Age(_) if !is_live => {
                Some(format!("{self} counts from the end of the recording, and so is {time:.3}"))
            }
            Form::WithoutZone(_) | Form::Clock(_) => Some(format!("{self} is taken in UTC, as {time}")),
            _ => None,
        }
    }
}

impl From<Moment> for When {
    fn from(moment: Moment) -> Self {
        Self { form: Form::Exact(moment), is_to_the_millisecond: false }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let form = position(text).or_else(|| time(text)).or_else(|| age(text)).ok_or_else(|| {
            format!(
                "{text:?} is not a time such as 10:32, 2026-03-01 10:32 or 2026-03-01T10:32:00+01:00, an age such as 15m, \
                 or a position such as @1042"
            )
        })?;
        let digits = text.split_once('.').map(|(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count());
        let is_time = !matches!(form, Form::Age(_) | Form::Exact(Moment::Position(_)));
        Ok(Self { form, is_to_the_millisecond: is_time && digits == Some(3) })
    }
}

/// `@1042`, or after its time as `history` prints it.
fn position(text: &str) -> Option<Form> {
    let (before, number) = text.trim_end_matches(')').split_once('@')?;
    let before = before.trim_end_matches([' ', '(']);
    (before.is_empty() || time(before).is_some()).then_some(())?;
    Some(Form::Exact(Moment::Position(Position::new(number.parse().ok()?))))
}

fn time(text: &str) -> Option<Form> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(Form::Exact(Moment::Time(time.into())));
    }
    let text = text.trim_end_matches("UTC").trim_end_matches([' ', ',', 'Z']);
    // The parsers would pass over an offset, and read 1042 as a time of day.
    let (date, clock) =
        text.split_once([' ', 'T']).unwrap_or(if text.contains(':') { ("", text) } else { (text, "0:00") });
    (clock.contains(':') && !clock.contains(['+', '-', '['])).then_some(())?;
    let clock = format!("{}{clock}", if clock.find(':') == Some(1) { "0" } else { "" }).parse().ok()?;
    match date {
        "" if !text.is_empty() => Some(Form::Clock(clock)),
        _ => {
            Some(Form::WithoutZone(date.parse::<civil::Date>().ok().filter(|_| date.contains('-'))?.to_datetime(clock)))
        }
    }
}

fn age(text: &str) -> Option<Form> {
    let age = if text == "now" { "0s" } else { text.trim_end_matches(" ago") };
    humantime::parse_duration(age).ok().map(Form::Age)
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = |nanoseconds| match nanoseconds {
            _ if self.is_to_the_millisecond => 3,
            0 => 0,
            _ => 6,
        };
        match self.form {
            Form::Exact(Moment::Position(position)) => write!(f, "@{position}"),
            Form::Exact(Moment::Time(time)) => {
                let time = Timestamp::from(time);
                write!(f, "{time:.*}", digits(time.subsec_nanosecond()))
            }
            Form::WithoutZone(time) => {
                write!(f, "{} {:.*}", time.date(), digits(time.subsec_nanosecond()), time.time())
            }
            Form::Clock(time) => write!(f, "{time:.*}", digits(time.subsec_nanosecond())),
            Form::Age(age) => humantime::format_duration(age).fmt(f),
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

    fn read(text: &str) -> Option<String> {
        let now = "2026-03-01T09:00:00Z".parse::<Timestamp>().unwrap().into();
        let when: When = text.parse().ok()?;
        assert_eq!(when.to_string().parse(), Ok(when));
        Some(When::from(when.first(now)).to_string())
    }

    #[test]
    fn whatever_is_printed_or_typed_names_a_moment() {
        let cases = [
            ("2026-03-01T04:12:00+01:00", "2026-03-01T03:12:00Z"),
            ("2026-03-01 04:12+01:00", "2026-03-01T03:12:00Z"),
            ("2026-03-01 03:12", "2026-03-01T03:12:00Z"),
            ("2026-03-01 03:12:05 UTC", "2026-03-01T03:12:05Z"),
            ("2026-02-27", "2026-02-27T00:00:00Z"),
            ("8:30", "2026-03-01T08:30:00Z"),
            ("10:32:01.250", "2026-02-28T10:32:01.250000Z"),
            ("1h 30m ago", "2026-03-01T07:30:00Z"),
            ("now", "2026-03-01T09:00:00Z"),
            (" @1042", "@1042"),
            ("2026-03-01T03:12:00.123Z @7", "@7"),
            ("2026-03-01T03:12:00Z (@7)", "@7"),
        ];
        cases.iter().for_each(|(text, moment)| assert_eq!(read(text).as_deref(), Some(*moment), "{text}"));
        assert_eq!(["1042", "@-1", "-5m", "", "10:32+01:00", "25:00", "a@1", "Z"].map(read), [const { None }; 8]);
    }
}
