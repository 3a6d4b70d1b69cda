//! Erasing from history the bodies of resources that have become sensitive. All else stays, at the same positions.
//!
//! A file in the log names the resources that it is known to hold no body of. It is written last, so an erasure
//! that a crash cuts short is done again.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, iter};

use tracing::{info, warn};

use crate::error::{IoContext, Unreadable};
use crate::generation::{Generation, Header};
use crate::pack::{About, PackWriter};
use crate::record::{CacheId, FeedId, FeedSpec, Removal, Resource, without_index_values};
use crate::segment::{Commits, Segment};
use crate::{Error, Object, Record, Store, files};

/// The resources that a log must hold no body of.
#[derive(Clone)]
pub struct Erasure {
    /// Those that are sensitive besides Secrets.
    pub resources: Vec<Resource>,
    /// Whether a request's URL names a resource.
    pub names: fn(&str, &Resource) -> bool,
}

struct Eraser<'a> {
    erasure: &'a Erasure,
    /// A generation may have no snapshot to say what its feeds are, so this is kept from the ones before it.
    feeds: HashSet<FeedId>,
    /// The followed caches of those feeds.
    caches: HashSet<CacheId>,
    has_erased: bool,
}

impl Erasure {
    /// Whether the log may hold a body. From now on it is taken to hold those of any other resource.
    pub(crate) fn is_owed_by(&self, log: &Path) -> bool {
        let marked = fs::read_to_string(marker(log)).unwrap_or_default();
        let marked = BTreeSet::from_iter(marked.lines().map(String::from));
        let wanted = self.lines();
        if marked.is_subset(&wanted) {
            return marked != wanted;
        }
        // Unlike a write, this works on a full disk.
        let _ = fs::remove_file(marker(log));
        !wanted.is_empty()
    }

    pub(crate) fn mark_done(&self, log: &Path) -> Result<(), Error> {
        files::write_whole(&marker(log), |file| self.lines().iter().try_for_each(|line| writeln!(file, "{line}")))
    }

    /// The newest generation must have begun, with its snapshot, after the resources became sensitive.
    pub(crate) fn carry_out(&self, store: &Store, log: &Path) -> Result<(), Error> {
        let mut eraser = Eraser { erasure: self, feeds: HashSet::new(), caches: HashSet::new(), has_erased: false };
        let mut generations = Generation::list(log)?;
        generations.pop();
        for generation in generations {
            match eraser.clean(&generation) {
                Err(Unreadable::Damaged(damage)) => {
                    warn!("deleting a damaged generation, which may hold sensitive bodies: {damage}");
                    fs::remove_dir_all(&generation.path).while_trying("delete", &generation.path)?;
                }
                other => other.map_err(|error| error.into_error(&generation.path, Error::DamagedHistory))?,
            }
        }
        if eraser.has_erased {
            for damaged in files::entries(&store.set_aside_path())? {
                fs::remove_dir_all(&damaged).while_trying("delete", &damaged)?;
            }
            info!("erased the bodies of {} from the store", Vec::from_iter(self.lines()).join(", "));
        }
        self.mark_done(log)
    }

    fn lines(&self) -> BTreeSet<String> {
        self.resources.iter().map(ToString::to_string).collect()
    }

    fn covers(&self, spec: &FeedSpec) -> bool {
        self.resources.iter().any(|resource| resource.is_same_as(&spec.resource))
    }
}

fn marker(log: &Path) -> PathBuf {
    log.join("erased")
}

impl Eraser<'_> {
    fn clean(&mut self, generation: &Generation) -> Result<(), Unreadable> {
        let header = generation.header()?;
        let segment = Segment::Generation { generation: generation.clone(), header, commits: Commits::OnDisk };
        if generation.has_snapshot() {
            let mut records = Vec::new();
            let mut has_changed = false;
            segment.snapshot(|record| records.extend(self.pass(record, &mut has_changed)))?;
            if has_changed {
                generation.write_snapshot(&header, records.into_iter())?;
            }
        }
        let mut has_changed = false;
        let _ = segment.records(None, |_, record| {
            self.pass(record, &mut has_changed);
            ControlFlow::Continue(())
        })?;
        if has_changed {
            self.rewrite_commits(generation, &header, &segment)?;
        }
        generation.delete_leftovers()
    }

    fn rewrite_commits(
        &mut self,
        generation: &Generation,
        header: &Header,
        segment: &Segment,
    ) -> Result<(), Unreadable> {
        let chain = generation.last_chain(header)?;
        Ok(files::write_whole(&generation.sealed_path(), |file| {
            let mut pack = PackWriter::new(file)?;
            let mut written = Ok(());
            pack.begin(header.epoch, header.snapshot_stamp(), iter::empty())?;
            let read = segment.records(None, |stamp, record| {
                written = self.pass(record, &mut false).map_or(Ok(()), |record| pack.log(stamp, &record));
                if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            let last =
                read.map_err(|error| io::Error::other(error.into_error(&generation.path, Error::DamagedHistory)))?;
            last.continue_value().into_iter().for_each(|last| pack.reach(last));
            written.and_then(|()| pack.finish_with(About::default(), Some(chain))).map(drop)
        })?)
    }

    fn pass(&mut self, record: Record, has_changed: &mut bool) -> Option<Record> {
        let erased = self.erased(record.clone());
        *has_changed |= erased.as_ref() != Some(&record);
        self.has_erased |= *has_changed;
        erased
    }

    fn erased(&mut self, mut record: Record) -> Option<Record> {
        match &mut record {
            Record::FeedDefined { feed, spec } if self.erasure.covers(spec) => {
                self.feeds.insert(*feed);
                Arc::make_mut(spec).sensitive = true;
            }
            // Dictionaries and index values are made of pieces of bodies.
            Record::DictionaryTrained { feed, .. } | Record::Indexed { feed, .. } if self.feeds.contains(feed) => {
                return None;
            }
            Record::Put { feed, object } | Record::Removed { feed, object } if self.feeds.contains(feed) => {
                strip(object)
            }
            Record::PairSaved { pair, .. } if self.feeds.contains(&pair.feed) => {
                pair.old.iter_mut().chain(&mut pair.new).for_each(strip)
            }
            Record::ReadsFollowed { caches: Some(caches), .. } => {
                let erased = caches.iter().filter(|cache| cache.feeds.iter().any(|feed| self.feeds.contains(feed)));
                self.caches.extend(erased.map(|cache| cache.id));
            }
            Record::ReadSetSaved { reads, .. } => {
                *reads = without_index_values(reads, |cache| self.caches.contains(&cache))
            }
            Record::RemovalQueued { removal, .. } => self.erase_removal(removal),
            Record::KeySaved { work, .. } => {
                work.removals.iter_mut().for_each(|(removal, _)| self.erase_removal(removal))
            }
            Record::Requested { exchange, .. } => {
                let path = exchange.url.split('?').next().unwrap_or_default().to_owned();
                let is_about =
                    |resource| (self.erasure.names)(&path, resource) || exchange.is_hooks_answer_on(resource);
                if self.erasure.resources.iter().any(is_about) {
                    exchange.url = path;
                    exchange.request = None;
                    exchange.reply = None;
                }
            }
            _ => {}
        }
        Some(record)
    }

    fn erase_removal(&self, removal: &mut Removal) {
        if self.erasure.covers(&removal.feed) {
            Arc::make_mut(&mut removal.feed).sensitive = true;
            strip(&mut removal.object);
        }
    }
}

fn strip(object: &mut Arc<Object>) {
    if !matches!(object.body, crate::Body::Sensitive(_)) {
        *object = Arc::new(Object::bare(object.envelope.clone()));
    }
}
