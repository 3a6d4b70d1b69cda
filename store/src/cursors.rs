//! A small file that says about where the feeds were, so that a start can watch from there while it restores.
//!
//! It is only a hint. One that is stale, damaged or missing costs nothing but that head start.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::record::{FeedId, FeedSpec};
use crate::{ResourceVersion, Store, Time, codec};

const NAME: &str = "cursors";
const WRITE_EVERY: Duration = Duration::from_secs(1);
/// Each takes one of the streams that a connection keeps for short requests.
const MAX_FEEDS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub feed: FeedId,
    pub spec: Arc<FeedSpec>,
    pub version: ResourceVersion,
}

pub(crate) struct CursorFile {
    path: PathBuf,
    written: Vec<Cursor>,
    last_write: Time,
}

impl Store {
    pub fn cursors(&self) -> Vec<Cursor> {
        self.newest_log().ok().flatten().map(|log| CursorFile::of(&log.path).written).unwrap_or_default()
    }
}

impl CursorFile {
    pub(crate) fn of(log: &Path) -> Self {
        let path = log.join(NAME);
        let written = fs::read(&path).ok().and_then(|bytes| codec::unseal(&bytes).ok()).unwrap_or_default();
        Self { path, written, last_write: Time::default() }
    }

    pub(crate) fn update(&mut self, now: Time, cursors: impl Iterator<Item = Cursor>) {
        if self.last_write <= now && now.since(self.last_write) < WRITE_EVERY {
            return;
        }
        self.last_write = now;
        let cursors = Vec::from_iter(cursors.take(MAX_FEEDS));
        if cursors != self.written {
            let bytes = codec::seal(&cursors);
            // Emptying it first would make some file systems write it out at once.
            let file = File::options().write(true).create(true).truncate(false).open(&self.path);
            let _ = file.and_then(|mut file| file.write_all(&bytes).and_then(|()| file.set_len(bytes.len() as u64)));
            self.written = cursors;
        }
    }
}
