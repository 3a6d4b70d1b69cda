//! Leader election by a Lease, with client-go's fields and rules, so that the two can stand for the same one.
//!
//! - No clocks are compared. A lease has run out when this process has seen it unchanged for its duration.
//! - A tenure is counted from before the write that won it was sent, and is shorter than the lease.
//!   So it is over before anyone else can have seen the lease run out.

mod candidate;
mod mark;
mod tenure;

use std::time::Duration;

pub use candidate::{Candidate, LeaseRecord};
pub use mark::{Dealt, Mark, Term};
pub use tenure::Tenure;

/// A standby waits up to this many retry periods more, so that replicas do not move in step.
const JITTER: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timings {
    /// How long a standby waits for a lease that is not renewed.
    pub duration: Duration,
    /// How long a leader goes on without a renewal.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Default for Timings {
    fn default() -> Self {
        let [duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self { duration, renew_deadline, retry_period }
    }
}

impl Timings {
    /// Fails for timings under which two could lead at once, or none for long.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.duration.subsec_nanos() != 0 || self.duration > Duration::from_hours(24) {
            Err("a lease's duration must be whole seconds, up to a day")
        } else if self.renew_deadline >= self.duration {
            Err("a lease's renew deadline must be shorter than its duration")
        } else if self.retry_period.is_zero() || self.retry_period >= self.renew_deadline.div_f64(JITTER) {
            Err("a lease's renew deadline must be over 1.2 times its retry period, and that above zero")
        } else {
            Ok(())
        }
    }

    /// A standby's wait between tries, for a `chance` from 0 to 1.
    pub fn jittered_retry(&self, chance: f64) -> Duration {
        self.retry_period.mul_f64(1.0 + JITTER * chance)
    }
}
