//! The grace period of a deletion.

use std::time::Duration;

use jiff::Timestamp;

pub fn grace_left(grace: Duration, deleted: Timestamp, now: Timestamp) -> Option<Duration> {
    // The server's clock may be ahead of this one.
    let passed = Duration::try_from(now.duration_since(deleted)).unwrap_or_default();
    grace.checked_sub(passed).filter(|left| !left.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_runs_down_from_the_deletion() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let left = |now| grace_left(Duration::from_secs(30), at(100), at(now)).map(|left| left.as_secs());
        assert_eq!([90, 100, 112, 130, 500].map(left), [Some(30), Some(30), Some(18), None, None]);
    }
}
