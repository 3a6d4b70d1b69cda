//! The log against a plain map, on real files.

mod damage;
mod encryption;
mod erasure;
mod format;
mod fuzz;
mod history;
mod kills;
mod lifecycle;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tempfile::TempDir;

use crate::record::FeedId;
use crate::*;

const FEED: FeedId = FeedId(1);

#[derive(Clone, Debug, Default, PartialEq)]
struct Map(BTreeMap<Key, Arc<Object>>);

impl Fold for Map {
    fn apply(&mut self, _: Stamp, record: Record) {
        match record {
            Record::Put { object, .. } => self.0.insert(object.envelope.key.clone(), object),
            Record::Removed { object, .. } => self.0.remove(&object.envelope.key),
            _ => None,
        };
    }

    fn snapshot(&self) -> impl Iterator<Item = Record> {
        self.0.values().map(|object| Record::Put { feed: FEED, object: object.clone() })
    }
}

fn object(name: &str, body: Body) -> Arc<Object> {
    let envelope = Envelope {
        key: Key::new(Some("shop"), name),
        uid: "u-1".into(),
        version: "7".into(),
        generation: Some(2),
        labels: [("app".into(), "web".into())].into(),
        owners: [Owner {
            api_version: "v1".into(),
            kind: "Node".into(),
            name: "n".into(),
            uid: "u-0".into(),
            controller: true,
            blocks_deletion: false,
        }]
        .into(),
        finalizers: ["f".into()].into(),
        created: Some(Time(5)),
        deleted: None,
    };
    Arc::new(Object::new(envelope, body))
}

fn random_record(rng: &mut Rng) -> Record {
    // Some bodies span several sled values.
    let size = if rng.u8(..20) == 0 { rng.usize(..20_000) } else { rng.usize(..600) };
    let mut bytes = vec![0; size];
    rng.fill(&mut bytes);
    let object =
        object(&format!("o-{}", rng.u8(..40)), Packer::default().pack(&Dictionaries::default(), &bytes).unwrap());
    if rng.u8(..5) == 0 { Record::Removed { feed: FEED, object } } else { Record::Put { feed: FEED, object } }
}

/// A store, the state that it should hold, and a clock.
struct Rig {
    folder: TempDir,
    retention: Retention,
    keys: Keyring,
    model: Map,
    /// The model after each commit.
    history: Vec<Map>,
    now: Time,
    rng: Rng,
}

impl Rig {
    fn new(seed: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let now = Time(1_800_000_000_000_000);
        Self {
            folder,
            retention: Retention::default(),
            keys: Keyring::default(),
            model: Map::default(),
            history: vec![Map::default()],
            now,
            rng: Rng::with_seed(seed),
        }
    }

    fn store(&self) -> Store {
        Store::at(self.folder.path()).unwrap()
    }

    fn open(&self) -> Opened<Map> {
        let preloaded = Preloaded::read(self.store().lock().unwrap(), self.keys.clone()).unwrap();
        Log::open_preloaded(preloaded, self.retention, self.now).unwrap()
    }

    /// What a reader finds at the end of the stopped store.
    fn read(&self) -> Result<Map, Error> {
        Ok(History::of_stopped(&self.store())?.fold()?.0)
    }

    /// Opens the log, and checks that nothing was lost.
    fn resume(&self) -> Log {
        let opened = self.open();
        assert_eq!(opened.new_epoch, None);
        assert!(opened.state == self.model, "the restored state differs from the model");
        opened.log
    }

    fn write(&mut self, log: &mut Log, commits: usize) {
        for _ in 0..commits {
            let records: Vec<_> = (0..self.rng.usize(1..8)).map(|_| random_record(&mut self.rng)).collect();
            self.now = self.now + Duration::from_millis(10);
            log.commit(self.now, &records);
            records.into_iter().for_each(|record| self.model.apply(Stamp::default(), record));
            self.history.push(self.model.clone());
            self.maintain(log);
        }
    }

    fn maintain(&self, log: &mut Log) {
        log.maintain(self.now, &self.model);
        log.finish_upkeep();
    }

    /// Lets a day pass, which starts a generation.
    fn next_day(&mut self, log: &mut Log) {
        self.now = self.now + Duration::from_hours(24);
        self.maintain(log);
    }

    fn generation(&self, number: u64) -> PathBuf {
        self.folder.path().join(format!("log-1.v1/{number:010}"))
    }
}

/// Every file under `path`, with its bytes.
fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    if path.is_dir() {
        files::entries(path).unwrap().iter().flat_map(|entry| contents(entry)).collect()
    } else {
        [(path.into(), fs::read(path).unwrap())].into()
    }
}
