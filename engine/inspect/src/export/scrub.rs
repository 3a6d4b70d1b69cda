//! What an archive leaves out of bodies and errors: the paths that were named, and credentials.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::Value;
use warmlog_apimachinery::Incoming;
use warmlog_apimachinery::protobuf::Node;
use warmlog_engine::cache::Cached;
use warmlog_store::record::{Encoding, FeedId, FeedSpec, Members, Outcome, Read, ReadSet, without_index_values};
use warmlog_store::{Dictionaries, Entry, Envelope, History, IndexValues, Moment, Object, Record};

use super::credentials::Credentials;
use super::redact::Redaction;

const WITHHELD: &str = "(the error is withheld, as it may quote a blanked value)";

pub(super) struct Scrub {
    redaction: Redaction,
    /// `None` if they are kept.
    credentials: Option<Credentials>,
    keeps_errors: bool,
    /// The protobuf feeds that have something to mask. That is done in JSON, and a feed has one encoding.
    converted: HashSet<FeedId>,
    has_dropped_unnamed: bool,
    has_dropped_bodies: bool,
}

impl Scrub {
    pub(super) fn new(paths: &[String], masks_credentials: bool, keeps_errors: bool) -> Result<Self, String> {
        Ok(Self {
            redaction: Redaction::new(paths)?,
            credentials: masks_credentials.then(Credentials::new).transpose()?,
            keeps_errors: keeps_errors || paths.is_empty(),
            converted: HashSet::new(),
            has_dropped_unnamed: false,
            has_dropped_bodies: false,
        })
    }

    pub(super) fn is_active(&self) -> bool {
        self.blanks_paths() || self.credentials.is_some()
    }

    pub(super) fn blanks_paths(&self) -> bool {
        !self.redaction.is_empty()
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let unnamed = self.has_dropped_unnamed.then_some("lacks the protobuf fields that this release has no name for");
        let bodies = self.has_dropped_bodies.then_some("lacks the bodies that could not be searched for credentials");
        let masked = self.credentials.iter().flat_map(Credentials::note);
        self.redaction.notes().chain(masked).chain(unnamed.into_iter().chain(bodies).map(Into::into))
    }

    /// Reads the history before it is written. That finds each credential before any copy of it is met, and the
    /// protobuf feeds that cannot stay as they are. One that can will still seed a store.
    pub(super) fn survey(&mut self, history: &History, since: Option<Moment>) -> Result<(), warmlog_store::Error> {
        if self.credentials.is_none() {
            return Ok(());
        }
        let mut has_protobuf = false;
        each_record(history, since, |record, object| {
            has_protobuf |= object.as_ref().is_some_and(|(_, object)| object.feed.encoding == Encoding::Protobuf);
            self.learn(record, object.map(|(_, object)| object));
        })?;
        self.credentials.iter_mut().for_each(Credentials::start_over);
        if has_protobuf && !self.blanks_paths() {
            each_record(history, since, |_, object| {
                let Some((feed, object)) = object.filter(|(feed, _)| !self.converted.contains(feed)) else { return };
                if self.would_change(&object) {
                    self.converted.insert(feed);
                }
            })?;
            self.credentials.iter_mut().for_each(Credentials::start_over);
        }
        Ok(())
    }

    fn learn(&mut self, record: Record, object: Option<Cached>) {
        let Some(credentials) = &mut self.credentials else { return };
        let json = match (record, object) {
            (_, Some(object)) if object.feed.resource.kind == "Secret" => {
                return credentials.note_secret(object.envelope().key.name());
            }
            (_, Some(object)) => object.decode().ok(),
            (Record::Requested { exchange, .. }, _) => {
                let written = if exchange.is_to_hook() { exchange.reply } else { exchange.request };
                let bytes = written.and_then(|body| Dictionaries::default().unpack(&body).ok()?);
                bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok())
            }
            (Record::AttemptEnded { outcome: Outcome::Failed { error, .. }, .. }, _) => Some(Value::String(error)),
            _ => None,
        };
        credentials.mask_json(&mut json.unwrap_or_default());
    }

    /// Whether a protobuf object has anything that must go.
    pub(super) fn would_change(&mut self, object: &Cached) -> bool {
        object.feed.encoding == Encoding::Protobuf
            && object.has_body()
            && (self.blanks_paths()
                || named_json(object).is_none_or(|(mut json, is_whole)| !is_whole || self.mask_json(&mut json)))
    }

    pub(super) fn encoding_of(&self, feed: FeedId, spec: &FeedSpec) -> Encoding {
        if self.blanks_paths() || self.converted.contains(&feed) { Encoding::Json } else { spec.encoding }
    }

    /// The object with no body, and the bytes of its body in `encoding` if it has one.
    pub(super) fn object(&mut self, cached: &Cached, encoding: Encoding) -> io::Result<(Object, Option<Vec<u8>>)> {
        let mut object = Object::bare(cached.envelope().clone());
        let recorded = cached.has_body().then(|| cached.recorded()).transpose().map_err(io::Error::other)?;
        if !self.is_active() || (!self.blanks_paths() && (encoding == Encoding::Protobuf || recorded.is_none())) {
            return Ok((Object { indexed: cached.object.indexed.clone(), ..object }, recorded));
        }
        let named = named_json(cached);
        let is_unreadable = named.is_none();
        let (mut json, is_whole) = named.unwrap_or_else(|| (cached.envelope_json(), true));
        self.has_dropped_bodies |= is_unreadable;
        self.has_dropped_unnamed |= !is_whole;
        self.redaction.apply(&mut json);
        let is_masked = self.mask_json(&mut json);
        if self.blanks_paths() {
            let blanked = Incoming::parse(&json.to_string(), &cached.feed).map_err(io::Error::other)?;
            let Envelope { labels, owners, finalizers, .. } = blanked.envelope().clone();
            object.envelope = Envelope { labels, owners, finalizers, ..object.envelope };
        } else {
            object.indexed = self.index_values(&cached.object.indexed);
        }
        let is_as_recorded = !(is_masked || is_unreadable || self.blanks_paths()) && encoding == cached.feed.encoding;
        Ok((object, recorded.map(|recorded| if is_as_recorded { recorded } else { json.to_string().into() })))
    }

    pub(super) fn index_values(&mut self, values: &IndexValues) -> IndexValues {
        let masked = values.as_slice().iter().map(|(index, value)| {
            let mut value = value.to_string();
            self.text(&mut value);
            (*index, value.into())
        });
        IndexValues::Stored(masked.collect())
    }

    /// Index values are read from bodies, so they are treated as the indexes' own.
    pub(super) fn reads(&mut self, reads: &[Read]) -> ReadSet {
        let mut reads = without_index_values(reads, |_| self.blanks_paths()).to_vec();
        for read in &mut reads {
            if let Members::Indexed(_, value) = &mut read.members {
                let mut text = value.to_string();
                self.text(&mut text);
                *value = text.into();
            }
        }
        reads.into()
    }

    /// The body of a request or a reply. `None` for one that cannot be searched.
    pub(super) fn body(&mut self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let Ok(mut json) = serde_json::from_slice::<Value>(&bytes) else {
            let mut text = String::from_utf8(bytes).ok().filter(|_| !self.blanks_paths())?;
            self.text(&mut text);
            return Some(text.into());
        };
        let withholds = !self.keeps_errors && json["status"] == "Failure";
        self.redaction.apply(&mut json);
        if let Some(status) = json.as_object_mut().filter(|_| withholds) {
            status.remove("details");
            status.insert("message".into(), WITHHELD.into());
        }
        Some(if self.mask_json(&mut json) || self.blanks_paths() { json.to_string().into() } else { bytes })
    }

    pub(super) fn error(&mut self, error: &str) -> String {
        let mut error = if self.keeps_errors { error } else { WITHHELD }.to_owned();
        self.text(&mut error);
        error
    }

    pub(super) fn text(&mut self, text: &mut String) {
        self.credentials.as_mut().map(|credentials| credentials.mask_text(text));
    }

    fn mask_json(&mut self, json: &mut Value) -> bool {
        self.credentials.as_mut().is_some_and(|credentials| credentials.mask_json(json))
    }
}

/// The fields of an object that have names, and whether that is all of them.
fn named_json(object: &Cached) -> Option<(Value, bool)> {
    let whole: Value = object.decode().ok()?;
    if object.feed.encoding != Encoding::Protobuf || !object.has_body() {
        return Some((whole, true));
    }
    let resource = &object.feed.resource;
    let api_version = resource.api_version();
    let message = object.recorded().ok()?;
    let named = Node::of_named(&api_version, &resource.kind, &message)?;
    let named = serde_json::to_value(if object.feed.metadata_only { named.only_metadata() } else { named }).ok()?;
    let is_whole = named == whole;
    Some((named, is_whole))
}

/// `visit` is also given the feed and the object of a change.
fn each_record(
    history: &History,
    since: Option<Moment>,
    mut visit: impl FnMut(Record, Option<(FeedId, Cached)>),
) -> Result<(), warmlog_store::Error> {
    let mut feeds = HashMap::<FeedId, (Arc<FeedSpec>, Dictionaries)>::new();
    history.read(since, None, |entry| {
        let (Entry::Saved(_, record) | Entry::Logged(_, record)) = entry else {
            feeds.clear();
            return ControlFlow::Continue(());
        };
        let mut change = None;
        match &record {
            Record::FeedDefined { feed, spec } => feeds.entry(*feed).or_default().0 = spec.clone(),
            Record::DictionaryTrained { feed, dictionary } => {
                feeds.entry(*feed).or_default().1.push(dictionary.clone())
            }
            Record::Put { feed, object } | Record::Removed { feed, object } => {
                let (spec, dictionaries) = feeds.get(feed).cloned().unwrap_or_default();
                change = Some((*feed, Cached { object: object.clone(), feed: spec, dictionaries }));
            }
            _ => {}
        }
        visit(record, change);
        ControlFlow::Continue(())
    })
}
