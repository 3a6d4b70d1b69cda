//! What to write into the Lease, given what has been seen of it.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Mark, Term, Timings};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaseRecord {
    /// Empty for one that is yet to be created.
    pub uid: String,
    /// Empty once it is released.
    pub holder: String,
    pub duration: Duration,
    pub transitions: i32,
    /// When the holder took it, by the holder's clock.
    pub acquired: Option<Timestamp>,
    /// When the holder last wrote it, by the same clock.
    pub renewed: Option<Timestamp>,
    pub mark: Option<Mark>,
}

impl LeaseRecord {
    pub fn term(&self) -> Term {
        Term { holder: self.holder.clone(), lease: self.uid.clone(), number: self.transitions }
    }
}

/// One process's side of a leader election.
pub struct Candidate {
    identity: String,
    timings: Timings,
    seen: Option<LeaseRecord>,
    /// Until then someone else may be leading.
    wait_until: Option<Instant>,
}

impl Candidate {
    /// No two live processes may have one identity.
    pub fn new(identity: String, timings: Timings) -> Self {
        Self { identity, timings, seen: None, wait_until: None }
    }

    /// Takes in the server's answer, which has come by `now`. Says whether someone else has renewed since the last.
    pub fn observe(&mut self, record: Option<LeaseRecord>, now: Instant) -> bool {
        if record == self.seen {
            return false;
        }
        let before = std::mem::replace(&mut self.seen, record);
        // The holder of a Lease that was deleted does not know yet.
        let latest = self.seen.as_ref().or(before.as_ref());
        self.wait_until = latest.filter(|record| self.is_of_another(record)).map(|record| now + record.duration);
        before.is_some() && self.seen.is_some() && self.wait_until.is_some()
    }

    pub fn seen(&self) -> Option<&LeaseRecord> {
        self.seen.as_ref()
    }

    fn holder(&self) -> Option<&str> {
        self.seen.as_ref().map(|record| record.holder.as_str()).filter(|holder| !holder.is_empty())
    }

    pub fn is_holder(&self) -> bool {
        self.holder() == Some(&self.identity)
    }

    /// Names the last stretch of leading, if it may have been this process's. It changes whenever anyone else leads.
    pub fn term(&self) -> Option<Term> {
        let record = self.seen.as_ref().filter(|record| !self.is_of_another(record))?;
        Some(Term { holder: self.identity.clone(), ..record.term() })
    }

    /// What to write to take or renew it, unless someone else may be leading.
    pub fn claim(&self, now: Instant, clock: Timestamp) -> Option<LeaseRecord> {
        let (acquired, transitions) = match &self.seen {
            _ if self.wait_until.is_some_and(|until| now < until) => return None,
            Some(seen) if self.is_holder() => (seen.acquired, seen.transitions),
            Some(seen) => (Some(clock), seen.transitions.checked_add(1).unwrap_or(0)),
            None => (Some(clock), 0),
        };
        let uid = self.seen.as_ref().map(|seen| seen.uid.clone()).unwrap_or_default();
        let holder = self.identity.clone();
        let (duration, mark) = (self.timings.duration, self.seen.as_ref().and_then(|seen| seen.mark.clone()));
        Some(LeaseRecord { uid, holder, duration, transitions, acquired, renewed: Some(clock), mark })
    }

    /// The record that releases the lease, so that another process can take it at once.
    pub fn release(&self, clock: Timestamp) -> Option<LeaseRecord> {
        let seen = self.seen.clone().filter(|_| self.is_holder())?;
        let clock = Some(clock);
        Some(LeaseRecord {
            holder: String::new(),
            duration: Duration::from_secs(1),
            acquired: clock,
            renewed: clock,
            ..seen
        })
    }

    fn is_of_another(&self, record: &LeaseRecord) -> bool {
        !record.holder.is_empty() && record.holder != self.identity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A request that is on its way to the server, or an answer on its way back.
    enum Flight {
        Read,
        Write { record: Box<LeaseRecord>, over: Option<LeaseRecord>, sent: Instant },
        Answer { record: Option<LeaseRecord>, won: Option<Instant> },
    }

    #[test]
    fn no_two_tenures_overlap_whatever_is_lost_or_late_and_however_wrong_the_clocks() {
        let timings = Timings::default();
        let mut takeovers = 0;
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut now = Instant::now();
            let mut stored = None::<LeaseRecord>;
            let mut all = ["a", "b", "c"].map(|name| (Candidate::new(name.into(), timings), Flight::Read, now));
            for step in 0..2000 {
                let longest = if rng.u8(..30) == 0 { 12_000 } else { 400 };
                now += Duration::from_millis(rng.u64(..longest));
                let number = rng.usize(..all.len());
                let (candidate, flight, leads_until) = &mut all[number];
                let clock = Timestamp::from_second(step + 1_000_000 * number as i64).unwrap();
                *flight = match std::mem::replace(flight, Flight::Read) {
                    _ if rng.u8(..10) == 0 => Flight::Read,
                    Flight::Read => Flight::Answer { record: stored.clone(), won: None },
                    Flight::Write { record, over, sent } if over == stored => {
                        takeovers += usize::from(over.is_some_and(|over| over.transitions != record.transitions));
                        let won = (!record.holder.is_empty()).then_some(sent);
                        Flight::Answer { record: Some(stored.insert(*record).clone()), won }
                    }
                    Flight::Write { .. } => Flight::Read,
                    Flight::Answer { record: over, won } => {
                        candidate.observe(over.clone(), now);
                        *leads_until = won.map_or(*leads_until, |sent| sent + timings.renew_deadline);
                        let release =
                            candidate.release(clock).filter(|_| rng.u8(..40) == 0).inspect(|_| *leads_until = now);
                        let write = release.or_else(|| candidate.claim(now, clock));
                        write.map_or(Flight::Read, |record| Flight::Write { record: record.into(), over, sent: now })
                    }
                };
                assert!(all.iter().filter(|(.., until)| *until > now).count() <= 1, "seed {seed}, step {step}");
            }
        }
        assert!(takeovers > 1000, "{takeovers}");
    }

    #[test]
    fn a_lease_is_waited_out_for_its_own_duration_even_once_it_is_deleted() {
        let mut candidate = Candidate::new("a".into(), Timings::default());
        let start = Instant::now();
        let theirs =
            LeaseRecord { holder: "b".into(), duration: Duration::from_secs(60), transitions: 4, ..Default::default() };
        let claim = |candidate: &Candidate, seconds| {
            candidate.claim(start + Duration::from_secs(seconds), Timestamp::UNIX_EPOCH).map(|claim| claim.transitions)
        };
        assert!(!candidate.observe(Some(theirs.clone()), start));
        assert!(!candidate.observe(Some(theirs), start + Duration::from_secs(30)));
        assert_eq!([claim(&candidate, 59), claim(&candidate, 60)], [None, Some(5)]);
        candidate.observe(None, start + Duration::from_secs(40));
        assert_eq!([claim(&candidate, 99), claim(&candidate, 100)], [None, Some(0)]);
    }
}
