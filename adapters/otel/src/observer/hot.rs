//! Finding the keys that run most, in bounded memory.

use std::collections::HashMap;
use std::time::Duration;

use warmlog_store::{Key, Time};

const WINDOW: Duration = Duration::from_mins(1);
const HOT: u32 = 30;
const MAX_KEYS: usize = 4096;

#[derive(Default)]
pub(super) struct HotKeys {
    began: Time,
    counts: HashMap<Key, u32>,
    /// Of the window that ended at `began`.
    before: HotCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct HotCounts {
    pub(super) hot_keys: usize,
    pub(super) most_attempts: u32,
}

impl HotKeys {
    pub(super) fn count(&mut self, key: &Key, now: Time) {
        self.rotate(now);
        if self.counts.len() < MAX_KEYS || self.counts.contains_key(key) {
            *self.counts.entry(key.clone()).or_default() += 1;
        } else {
            // Misra-Gries: a count falls short by at most one for each `MAX_KEYS` attempts.
            self.counts.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }

    /// The greater of this window and the last, so that it does not fall to zero when a window ends.
    pub(super) fn counts(&mut self, now: Time) -> HotCounts {
        self.rotate(now);
        let current = self.current();
        let before = self.before;
        HotCounts {
            hot_keys: current.hot_keys.max(before.hot_keys),
            most_attempts: current.most_attempts.max(before.most_attempts),
        }
    }

    fn current(&self) -> HotCounts {
        HotCounts {
            hot_keys: self.counts.values().filter(|count| **count >= HOT).count(),
            most_attempts: self.counts.values().copied().max().unwrap_or(0),
        }
    }

    fn rotate(&mut self, now: Time) {
        let age = now.since(self.began);
        if age >= 2 * WINDOW || self.began.since(now) >= WINDOW {
            *self = Self { began: now, ..Self::default() };
        } else if age >= WINDOW {
            *self = Self { began: self.began + WINDOW, counts: HashMap::new(), before: self.current() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_shows_through_a_crowd_and_cools_in_two_windows() {
        let mut keys = HotKeys::default();
        let start = Time::now();
        let hot = Key::new(None, "hot");
        for n in 0..50_000 {
            keys.count(&Key::new(None, &n.to_string()), start);
            if n % 500 == 0 {
                keys.count(&hot, start);
            }
            assert!(keys.counts.len() <= MAX_KEYS);
        }
        let counts = keys.counts(start);
        assert!(counts.hot_keys == 1 && (87..=100).contains(&counts.most_attempts), "{counts:?}");
        assert_eq!(keys.counts(start + WINDOW), counts);
        assert_eq!(keys.counts(start + 2 * WINDOW), HotCounts::default());
    }
}
