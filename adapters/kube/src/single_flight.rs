//! Work that is done once for all who ask while it is under way.

use std::collections::HashMap;
use std::hash::Hash;

use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use parking_lot::Mutex;

pub(crate) struct SingleFlight<K, T>(Mutex<HashMap<K, WeakShared<BoxFuture<'static, T>>>>);

impl<K, T> Default for SingleFlight<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, T: Clone> SingleFlight<K, T> {
    pub(crate) fn run<W>(&self, key: K, work: W) -> impl Future<Output = T> + use<K, T, W>
    where
        W: Future<Output = T> + Send + 'static,
    {
        let mut running = self.0.lock();
        running.retain(|_, flight| flight.upgrade().is_some_and(|flight| flight.peek().is_none()));
        running.get(&key).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let flight = work.boxed().shared();
            running.extend(flight.downgrade().map(|weak| (key, weak)));
            flight
        })
    }
}
