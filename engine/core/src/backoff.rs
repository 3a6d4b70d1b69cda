//! Exponential backoff.

use std::time::Duration;

/// A delay that doubles with each failure in a row, up to a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

/// The delays given to [`Backoff::new`] do not make a range.
#[derive(Debug, thiserror::Error)]
#[error("the first delay must be above zero, and no longer than the last")]
#[non_exhaustive]
pub struct InvalidBackoff;

impl Backoff {
    /// For what is retried as a whole, such as a feed.
    pub const RECONNECT: Self = Self { first: Duration::from_millis(400), cap: Duration::from_secs(30) };

    /// Waits `first` after one failure, and never longer than `cap`.
    pub fn new(first: Duration, cap: Duration) -> Result<Self, InvalidBackoff> {
        if first.is_zero() || first > cap { Err(InvalidBackoff) } else { Ok(Self { first, cap }) }
    }

    /// The wait after this many failures in a row.
    pub fn delay(self, failures: u32) -> Duration {
        // Even a nanosecond, doubled this often, is longer than any cap.
        let doublings = failures.saturating_sub(1).min(96);
        (0..doublings).fold(self.first, |delay, _| delay.saturating_mul(2)).min(self.cap)
    }
}

impl Default for Backoff {
    /// From 5 seconds to 5 minutes.
    fn default() -> Self {
        Self { first: Duration::from_secs(5), cap: Duration::from_mins(5) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_to_the_cap_and_stays_there() {
        let delays = [1, 2, 3, 6, 7, 1000, u32::MAX].map(|failures| Backoff::default().delay(failures).as_secs());
        assert_eq!(delays, [5, 10, 20, 160, 300, 300, 300]);
        assert_eq!(Backoff::new(Duration::from_nanos(1), Duration::MAX).unwrap().delay(u32::MAX), Duration::MAX);
    }
}
