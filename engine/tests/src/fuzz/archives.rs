//! Archives whose checksums are good and whose content is not, put to every question, exported, and used as a seed.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, mem};

use fastrand::Rng;
use memchr::memmem;
use serde_json::{Value, json};
use warmlog_engine::State;
use warmlog_inspect::export::ExportQuery;
use warmlog_inspect::history::*;
use warmlog_inspect::objects::PageQuery;
use warmlog_inspect::recording::{Question, Recording, When};
use warmlog_inspect::records::{RecordCursor, RecordsQuery};
use warmlog_inspect::report::{QueueQuery, StatusQuery};
use warmlog_store::record::{Encoding, FeedProgress, FeedSpec, ListReason};
use warmlog_store::{About, Body, Dictionaries, Fold, History, PackWriter, Packer, Position, Record, Stamp, Time};
use xxhash_rust::xxh3::xxh3_64;

use super::objects::any_object;
use super::{fuzz, mutated_text, one_of};
use crate::simulation::trace_of;
use crate::world::World;

type Log = Vec<(Stamp, Record)>;

/// Each write apart: the head, the blocks, the directory and the foot.
#[derive(Default)]
struct Parts(Vec<Vec<u8>>);

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes.into());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn packed(bytes: &[u8]) -> Body {
    Packer::default().pack(&Dictionaries::default(), bytes).unwrap()
}

fn any_body(rng: &mut Rng) -> Body {
    let json = any_object(rng).to_string();
    packed(if rng.u8(..8) == 0 { mutated_text(&json, rng) } else { json }.as_bytes())
}

/// Records that decode, and that no engine would have written.
fn mutate_records(log: &mut Log, rng: &mut Rng) {
    let at = rng.usize(..log.len());
    let other = rng.usize(..log.len());
    let far = [Time::default() - Duration::MAX, Time::default(), Time::default() + Duration::MAX];
    match rng.u8(..12) {
        0 => log[at].1 = Record::Stopped {},
        1 | 2 => log[at].1 = log[other].1.clone(),
        3 => log.swap(at, other),
        4 => log[at].0.time = rng.choice(far).unwrap(),
        5 => log[at..].iter_mut().for_each(|(stamp, _)| stamp.position = Position::new(u64::MAX - rng.u64(..2))),
        _ => log[at..].iter_mut().take(20).for_each(|(_, record)| mutate_fields(record, rng)),
    }
}

fn mutate_fields(record: &mut Record, rng: &mut Rng) {
    match record {
        Record::Put { object, .. } | Record::Removed { object, .. } => {
            let object = Arc::make_mut(object);
            object.body = any_body(rng);
            // An owner of its own UID and kind makes a cycle.
            for owner in Arc::make_mut(&mut object.envelope.owners) {
                owner.uid = object.envelope.uid.clone();
                owner.kind = one_of("Set|Pod", rng).into();
            }
        }
        Record::Requested { exchange, .. } => {
            (exchange.request, exchange.reply) = (Some(any_body(rng)), Some(any_body(rng)))
        }
        Record::FeedDefined { spec, .. } if rng.u8(..4) == 0 => {
            *spec = Arc::new(FeedSpec { encoding: Encoding::Protobuf, ..FeedSpec::clone(spec) })
        }
        Record::ClockSetBack { by } => *by = Duration::MAX,
        Record::Bookmark { feed, cursor } => {
            let lists = [ListReason::Gap, ListReason::Sensitive].map(|reason| (reason, u64::MAX)).into();
            let cursor = Some(cursor.clone());
            let schema = Some(Default::default());
            let progress = FeedProgress { cursor, schema, lists, resumes: u64::MAX, ..FeedProgress::default() };
            *record = Record::FeedSaved { feed: *feed, progress };
        }
        _ => {}
    }
}

/// A snapshot of all but the last records, and then those.
fn write_archive(log: &[(Stamp, Record)]) -> Parts {
    let (early, late) = log.split_at(log.len().saturating_sub(60));
    let mut state = State::default();
    early.iter().for_each(|(stamp, record)| state.apply(*stamp, record.clone()));
    let mut pack = PackWriter::new(Parts::default()).unwrap();
    pack.begin(serde_json::from_str("1").unwrap(), state.last, state.snapshot()).unwrap();
    late.iter().for_each(|(stamp, record)| pack.log(*stamp, record).unwrap());
    pack.finish(About { end: log[log.len() - 1].0, notes: Vec::new() }).unwrap()
}

/// Changes a few bytes of one block, which then goes at the end, with a directory that leads to it.
fn mutate_a_block(Parts(mut parts): Parts, rng: &mut Rng) -> Vec<u8> {
    let content = |frame: &[u8]| {
        Dictionaries::default().unpack(&Body::Packed { dictionary: None, frame: frame.into() }).unwrap().unwrap()
    };
    let append = |file: &mut Vec<u8>, bytes: &[u8]| {
        let Body::Packed { frame, .. } = packed(bytes) else { panic!("a packed body is not sensitive") };
        file.extend(&frame);
        [(file.len() - frame.len()) as u64, frame.len() as u64, xxh3_64(&frame)]
    };
    let in_bincode = |numbers: [u64; 3]| {
        let encode = |number: u64| match number {
            0..251 => vec![number as u8],
            251..0x1_0000 => [&[251], &number.to_le_bytes()[..2]].concat(),
            0x1_0000..0x1_0000_0000 => [&[252], &number.to_le_bytes()[..4]].concat(),
            _ => [&[253], &number.to_le_bytes()[..]].concat(),
        };
        numbers.map(encode).concat()
    };
    let mut directory = content(&parts.split_off(parts.len() - 2)[0]);
    let mut file = parts.concat();
    let chosen = rng.usize(1..parts.len());
    let old = in_bincode([parts[..chosen].concat().len() as u64, parts[chosen].len() as u64, xxh3_64(&parts[chosen])]);
    let mut block = content(&parts[chosen]);
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..block.len());
        block[at] = if rng.bool() { block[at] ^ 1 << rng.u8(..8) } else { rng.u8(..4) };
    }
    let at = memmem::find(&directory, &old).unwrap();
    directory.splice(at..at + old.len(), in_bincode(append(&mut file, &block)));
    let foot = append(&mut file, &directory);
    [file, foot.map(u64::to_le_bytes).concat()].concat()
}

fn open(path: &Path, bytes: &[u8]) -> Option<Recording> {
    fs::write(path, bytes).unwrap();
    History::of_archive(path).ok().map(Recording::of)
}

/// An answer must reach a client as it was given.
fn ask<Q: Question>(recording: &Recording, query: Value) -> Option<Q::Answer> {
    let answer = serde_json::from_value::<Q>(query).unwrap().answer(recording).ok()?;
    serde_json::from_str::<Q::Answer>(&serde_json::to_string(&answer).unwrap()).unwrap();
    Some(answer)
}

fn ask_everything(recording: &Recording, log: &Log, rng: &mut Rng) {
    let (stamp, _) = log[log.len().saturating_sub(rng.usize(1..70))];
    let at = When::from(if rng.bool() {
        warmlog_store::Moment::Position(stamp.position)
    } else {
        warmlog_store::Moment::Time(stamp.time)
    });
    let resource = one_of("sets|pods", rng);
    let name = one_of("0|1|2", rng);
    let object = json!({"resource": resource, "namespace": "ns", "name": name});
    ask::<WhyQuery>(recording, object.clone());
    ask::<HistoryQuery>(recording, object.clone());
    ask::<TreeQuery>(recording, object);
    ask::<DiffQuery>(recording, json!({"since": at, "managedFields": true}));
    ask::<TopQuery>(recording, json!({"buckets": 7, "until": rng.bool().then_some(at)}));
    ask::<QueueQuery>(recording, json!({"at": at}));
    ask::<StatusQuery>(recording, json!({}));
    ask::<VerifyQuery>(recording, json!({}));
    ask::<PageQuery>(recording, json!({"resource": resource, "at": at, "fieldSelector": "spec.name!=a"}));
    if let Some(token) =
        ask::<PageQuery>(recording, json!({"resource": resource, "limit": 1})).and_then(|page| page.token)
    {
        ask::<PageQuery>(recording, json!({"resource": resource, "continue": mutated_text(&token, rng)}));
    }
    let records = RecordsQuery { after: Some(stamp.position), epoch: None };
    let _ = RecordCursor::new(&records, recording).and_then(|mut cursor| cursor.read_on(recording));
    let _ = Attempts::default().read(recording, |_| std::ops::ControlFlow::Continue(()));
}

/// What is exported opens, and with nothing left out it has the same objects.
fn export(recording: &Recording, path: &Path, rng: &mut Rng) {
    let redact = one_of("||name|*|spec,finalizers", rng).into();
    let namespaces = one_of("||ns", rng).into();
    let query = ExportQuery { redact, namespaces, no_redact: rng.bool(), ..ExportQuery::default() };
    let mut bytes = Vec::new();
    if query.prepare(recording).is_ok_and(|export| export.write_to(&mut bytes).is_ok()) {
        let objects = |recording: &Recording| {
            let state = recording.overview(None).unwrap().state.clone();
            Vec::from_iter(state.snapshot().filter(|record| matches!(record, Record::Put { .. })))
        };
        let exported = objects(&open(path, &bytes).unwrap());
        assert!(query != ExportQuery { no_redact: true, ..ExportQuery::default() } || exported == objects(recording));
    }
}

fn run_from(state: State) {
    let mut world = World::new();
    state.snapshot().for_each(|record| _ = world.append(record));
    world.touch("0");
    world.restart();
    world.server.compact();
    world.sync();
    mem::take(&mut world.running).iter().for_each(|launch| _ = launch.attempt.object.shown());
}

#[test]
fn an_archive_is_refused_or_answers_every_question() {
    let folder = tempfile::tempdir().unwrap();
    let logs = Vec::from_iter((0..16).map(trace_of));
    fuzz(200, |rng| {
        let whole = rng.choice(&logs).unwrap();
        let mut log = whole[..rng.usize(1..whole.len())].to_vec();
        let recent = log.len().saturating_sub(80);
        let mut late = log.split_off(recent);
        (0..rng.u8(..6)).for_each(|_| mutate_records(&mut late, rng));
        log.extend(late);
        let parts = write_archive(&log);
        let bytes = if rng.bool() { mutate_a_block(parts, rng) } else { parts.0.concat() };

        let recording = open(&folder.path().join("archive"), &bytes).expect("its checksums are good");
        ask_everything(&recording, &log, rng);
        export(&recording, &folder.path().join("export"), rng);
        recording.seed().ok().and_then(|state| state.into_seed(|_| false).ok()).map(run_from).is_some()
    });
}
