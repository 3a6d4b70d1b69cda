//! Generated records and files, mutated and then given good checksums, so that the damage reaches the decoders.

use std::ops::ControlFlow;

use warmlog_rounds::fuzz;
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::block::Chain;
use crate::generation::Header;
use crate::head::Head;
use crate::record::*;

/// A pack's directory as `docs/store.md` gives it, and not by the types that read it.
type Block = (u64, u64, u64);
type Section = (Epoch, Stamp, Position, Vec<Block>, Vec<(Position, Block)>, Block);
type Directory = (Vec<Section>, About, Option<Chain>);

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    // bincode's marks of a longer number, each with the largest that it can hold, and a length of 200 MiB.
    const NUMBERS: [&[u8]; 5] =
        [b"\0", b"\xfb\xff\xff", b"\xfc\xff\xff\xff\xff", b"\xfd\xff\xff\xff\xff\xff\xff\xff\xff", b"\xfc\0\0\x80\x0c"];
    for _ in 0..rng.u8(1..4) {
        let Some(at) = rng.choice(0..bytes.len()) else { return };
        let end = (at + rng.usize(1..16)).min(bytes.len());
        match rng.u8(..12) {
            0..4 => bytes[at] ^= 1 << rng.u8(..8),
            4..6 => bytes[at] = rng.u8(..),
            6..9 => drop(bytes.splice(at..=at, rng.choice(NUMBERS).unwrap().iter().copied())),
            9 => drop(bytes.drain(at..end)),
            10 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            _ => bytes.truncate(at),
        }
    }
}

/// Every type that a record can hold is in one of these.
fn any_record(rng: &mut Rng) -> Record {
    let json = format!(r#"{{"data":"{}"}}"#, "ab".repeat(rng.usize(..100)));
    let body = Packer::default().pack(&Dictionaries::default(), json.as_bytes()).unwrap();
    let object = object(&format!("o-{}", rng.u8(..4)), body.clone());
    let controller = ControllerId(rng.u64(..));
    let key = object.envelope.key.clone();
    let time = Time(rng.i64(..));
    let position = Position(rng.u64(..));
    let spec = Arc::new(FeedSpec { labels: "a=b".into(), ..FeedSpec::default() });
    let stamp = Stamp { time, position };
    let removal = Removal { feed: spec.clone(), object: object.clone() };
    match rng.u8(..14) {
        0 => Record::Put { feed: FEED, object },
        1 => Record::FeedDefined { feed: FEED, spec },
        2 => Record::EpochBegan { cause: EpochCause::Damage("é".into()) },
        3 => Record::ClusterSeen { cluster: ClusterIdentity { system_uid: Some("u".into()), authorities: vec![7] } },
        4 => {
            let lists = [(ListReason::Gap, rng.u64(..))].into();
            let schema = Some(Schema::default());
            Record::FeedSaved { feed: FEED, progress: FeedProgress { lists, schema, ..FeedProgress::default() } }
        }
        5 => Record::Indexed { feed: FEED, key, values: IndexValues::Stored([(IndexId(1), "v".into())].into()) },
        6 => {
            let timer = Some(Timer { at: time, kind: TimerKind::Retry });
            let job = Job { due: Some((Lane::Sweep, stamp)), timer, failures: 3, last_error: Some("no".into()) };
            let running = Some(Running { since: stamp, lane: Lane::Retry, subject: Subject::Removal });
            Record::KeySaved {
                controller,
                key,
                work: Work { removals: vec![(removal, job.clone())], live: job, running },
            }
        }
        7 => Record::AttemptEnded { controller, key, outcome: Outcome::Failed { error: json, retry_at: Some(time) } },
        8 => Record::ClockSetBack { by: Duration::new(rng.u64(..), rng.u32(..1_000_000_000)) },
        9 => {
            let method = "PUT".into();
            let url = "/api".into();
            let request = Some(body);
            let object = Some(key.clone());
            let status = Some(200);
            let version = None;
            let reply = None;
            let exchange = Exchange { began: time, method, url, object, status, version, request, reply };
            Record::Requested { controller, key, exchange: Box::new(exchange) }
        }
        10 => Record::PairSaved {
            listener: "l".into(),
            pair: Pair { position, feed: FEED, old: None, new: Some(object) },
        },
        11 => Record::ControllerAttached { controller, spec: Arc::default() },
        12 => Record::RoleChanged { role: Role::Led { term: "t".into() }, took_over: rng.bool() },
        _ => Record::ClientWrote { write: Box::new(ClientWrite { after: position, ..ClientWrite::default() }) },
    }
}

fn any_records(rng: &mut Rng) -> Vec<Record> {
    (0..rng.usize(1..6)).map(|_| any_record(rng)).collect()
}

fn frames_of(records: &[Record]) -> Vec<u8> {
    let mut frames = Vec::new();
    records.iter().for_each(|record| crate::frames::write_frame(record, &mut frames));
    frames
}

#[test]
fn a_frame_is_refused_or_gives_a_record_that_survives_encoding() {
    fuzz(20_000, |rng| {
        let record = any_record(rng);
        let mut frame = frames_of(std::slice::from_ref(&record));
        assert_eq!(crate::frames::read_frames(&frame).unwrap(), [Some(record)]);

        let mut fields = frame.split_off(8);
        mutate(&mut fields, rng);
        // Under another tag, the same bytes reach the decoders of the other records.
        frame[0] = if rng.u8(..4) == 0 { rng.u8(..64) } else { frame[0] };
        frame[4..].copy_from_slice(&(fields.len() as u32).to_le_bytes());
        frame.extend(fields);
        if rng.u8(..10) == 0 {
            mutate(&mut frame, rng);
        }
        let Ok(read) = crate::frames::read_frames(&frame) else { return false };
        let records = Vec::from_iter(read.into_iter().flatten());
        assert!(crate::frames::read_frames(&frames_of(&records)).unwrap().into_iter().flatten().eq(records));
        true
    });
}

#[test]
fn a_body_is_refused_or_has_the_size_that_it_claims() {
    let pod = |number: u32| format!(r#"{{"metadata":{{"name":"web-{number}"}},"spec":{{"restartPolicy":"Always"}}}}"#);
    let mut trained = Vec::new();
    codec::encode(&Dictionary::train(&Vec::from_iter((0..200).map(pod))).unwrap(), &mut trained);
    let mut packer = Packer::default();
    fuzz(5000, |rng| {
        let mut dictionaries = Dictionaries::default();
        let mut dictionary = trained.clone();
        let json = pod(rng.u32(..)).repeat(rng.usize(1..4));
        let is_dictionary_whole = rng.bool();
        if !is_dictionary_whole {
            // Its tables are at the front.
            dictionary[rng.usize(3..200)] = rng.u8(..);
        }
        rng.bool().then(|| dictionaries.push(Arc::new(codec::decode(&dictionary).unwrap())));
        let body = packer.pack(&dictionaries, json.as_bytes()).unwrap();
        assert!(dictionaries.unpack(&body).is_ok_and(|bytes| bytes == Some(json.into())) || !is_dictionary_whole);

        let Body::Packed { dictionary, frame } = body else { panic!("a packed body is not sensitive") };
        let mut frame = frame.into_vec();
        mutate(&mut frame, rng);
        let body = Body::Packed { dictionary, frame: frame.into() };
        dictionaries.unpack(&body).map(|bytes| assert_eq!(bytes.map(|bytes| bytes.len()), body.size())).is_ok()
    });
}

#[test]
fn a_snapshot_and_the_small_files_are_read_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snapshot");
    fuzz(2000, |rng| {
        let header = Header { epoch: epoch(rng), first: Position(rng.u64(..)), chain: Chain(7), created: Time(0) };
        let mut fields = codec::seal(&header).split_off(8);
        mutate(&mut fields, rng);
        let sealed = [xxh3_64(&fields).to_le_bytes().as_slice(), &fields].concat();
        codec::unseal::<Header>(&sealed).into_iter().for_each(|header| _ = header.snapshot_stamp());
        let _ = Head::check(codec::unseal(&sealed).ok(), header.first);

        let records = any_records(rng);
        let mut chain = header.chain;
        let mut frames = frames_of(&records);
        let is_repaired = rng.u8(..4) > 0;
        is_repaired.then(|| mutate(&mut frames, rng));
        let mut file = [chain.seal(&frames), chain.seal(&[])].concat();
        (!is_repaired).then(|| mutate(&mut file, rng));
        fs::write(&path, file).unwrap();
        let mut read = Vec::new();
        let is_taken = snapshot::read(&path, header.chain, |record| read.push(record)).is_ok();
        assert!(!is_taken || is_repaired || read == records, "damage passed the checksums");
        is_taken
    });
}

fn epoch(rng: &mut Rng) -> Epoch {
    codec::decode(&[rng.u8(..2)]).unwrap()
}

/// An archive, and the records after its first snapshot.
fn any_archive(rng: &mut Rng) -> (Vec<u8>, Vec<Record>) {
    let mut pack = PackWriter::new(Vec::new()).unwrap();
    let mut stamp = Stamp::default();
    let mut logged = Vec::new();
    for _ in 0..rng.u8(1..4) {
        pack.begin(epoch(rng), stamp, any_records(rng).into_iter()).unwrap();
        for record in any_records(rng) {
            stamp = Stamp { time: stamp.time + Duration::from_secs(1), position: stamp.position.next() };
            pack.log(stamp, &record).unwrap();
            logged.push(record);
        }
    }
    (pack.finish(About { end: stamp, notes: vec!["is made up".into()] }).unwrap(), logged)
}

/// Mutates the directory or one block, before or after compression, and puts it at the end with a good checksum.
fn mutate_a_part(archive: &mut Vec<u8>, rng: &mut Rng) {
    let content = |archive: &[u8], (offset, length, _): Block| {
        zstd::decode_all(&archive[offset as usize..][..length as usize]).unwrap()
    };
    let append = |archive: &mut Vec<u8>, mut bytes: Vec<u8>, mutator: Option<&mut Rng>| {
        let (before, after) =
            mutator.map(|rng| if rng.u8(..5) > 0 { (Some(rng), None) } else { (None, Some(rng)) }).unwrap_or_default();
        before.into_iter().for_each(|rng| mutate(&mut bytes, rng));
        let mut packed = zstd::bulk::compress(&bytes, 1).unwrap();
        after.into_iter().for_each(|rng| mutate(&mut packed, rng));
        archive.extend(&packed);
        ((archive.len() - packed.len()) as u64, packed.len() as u64, xxh3_64(&packed))
    };
    let foot = archive.split_off(archive.len() - 24);
    let [offset, length] = [0, 1].map(|at| u64::from_le_bytes(foot.as_chunks().0[at]));
    let mut directory: Directory = codec::decode(&content(archive, (offset, length, 0))).unwrap();
    let is_in_directory = rng.u8(..3) == 0;
    if !is_in_directory {
        let (.., snapshot, records, index) = rng.choice(&mut directory.0).unwrap();
        let block = rng.choice([&mut snapshot[0], &mut records[0].1, index]).unwrap();
        let bytes = content(archive, *block);
        *block = append(archive, bytes, Some(rng));
    }
    let mut bytes = Vec::new();
    codec::encode(&directory, &mut bytes);
    let (offset, length, checksum) = append(archive, bytes, is_in_directory.then_some(rng));
    archive.extend([offset, length, checksum].map(u64::to_le_bytes).concat());
}

fn logged_in(history: &History, from: Option<Moment>, topics: Option<&Topics>) -> Result<Vec<Record>, Error> {
    let mut logged = Vec::new();
    history.read(from, topics, |entry| {
        if let Entry::Logged(_, record) = entry {
            logged.push(record);
        }
        ControlFlow::Continue(())
    })?;
    Ok(logged)
}

#[test]
fn an_archive_is_read_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let open = |bytes: &[u8]| {
        fs::write(folder.path().join("archive"), bytes).unwrap();
        History::of_archive(&folder.path().join("archive"))
    };
    fuzz(1000, |rng| {
        let (mut archive, logged) = any_archive(rng);
        assert_eq!(logged_in(&open(&archive).unwrap(), None, None).unwrap(), logged);

        let is_repaired = rng.u8(..5) > 0;
        if is_repaired {
            mutate_a_part(&mut archive, rng)
        } else {
            mutate(&mut archive, rng)
        }
        let Ok(history) = open(&archive) else { return false };
        let whole = logged_in(&history, None, None).ok();
        assert!(is_repaired || whole == Some(logged), "damage passed the checksums");
        let topics = Topics { positions: [Position(rng.u64(..20))].into(), ..Topics::named("o-1") };
        let _ = logged_in(&history, Some(Moment::Position(Position(rng.u64(..20)))), Some(&topics));
        let _ = history.fold::<Map>();
        let is_sound = history.verify().is_ok_and(|verified| verified.damage.is_empty());
        assert!(whole.is_some() || !is_sound, "`verify` passed an archive that cannot be read");
        whole.is_some()
    });
}
