use std::ops::ControlFlow;

use super::*;

/// The state after the last record that is not past `at`.
fn state_at(history: &History, at: Moment) -> Map {
    let mut state = Map::default();
    let visit = |entry| {
        match entry {
            Entry::Reset(_, stamp) | Entry::Logged(stamp, _) if at.is_before(stamp) => return ControlFlow::Break(()),
            Entry::Reset(..) => state = Map::default(),
            Entry::Saved(stamp, record) | Entry::Logged(stamp, record) => state.apply(stamp, record),
        }
        ControlFlow::Continue(())
    };
    history.read(Some(at), None, visit).unwrap();
    state
}

fn logged(history: &History, topics: Option<&Topics>) -> Result<Vec<(Stamp, Record)>, Error> {
    let mut records = Vec::new();
    let visit = |entry| {
        if let Entry::Logged(stamp, record) = entry {
            records.push((stamp, record));
        }
        ControlFlow::Continue(())
    };
    history.read(None, topics, visit).map(|()| records)
}

/// Several generations and restarts. The log is still open.
fn written(rig: &mut Rig) -> (Log, Vec<(Stamp, Map)>) {
    let mut log = rig.resume();
    let mut states = Vec::new();
    for round in 1..=120 {
        rig.write(&mut log, 1);
        states.push((Stamp { time: rig.now, position: log.next_position().previous() }, rig.model.clone()));
        if round % 25 == 0 {
            rig.next_day(&mut log);
        }
        if round % 35 == 0 {
            drop(log);
            log = rig.resume();
        }
    }
    (log, states)
}

fn archive(history: &History, path: &Path) {
    let mut writer = PackWriter::new(fs::File::create(path).unwrap()).unwrap();
    writer.begin(Epoch::random(), history.start(), std::iter::empty()).unwrap();
    logged(history, None).unwrap().iter().for_each(|(stamp, record)| writer.log(*stamp, record).unwrap());
    writer.finish(About { end: history.end, notes: Vec::new() }).unwrap();
}

#[test]
fn every_commit_reads_back_from_a_live_store_a_stopped_one_and_an_archive() {
    let mut rig = Rig::new(1);
    let (log, states) = written(&mut rig);
    let live = History::of_live(&rig.store(), &log.open_tails(), states[119].0).unwrap();
    let check = |history: &History| {
        for (stamp, state) in &states {
            assert!(state_at(history, Moment::Position(stamp.position)) == *state, "{stamp:?}");
            assert!(state_at(history, Moment::Time(stamp.time)) == *state, "{stamp:?}");
        }
        let verified = history.verify().unwrap();
        assert_eq!((verified.records, verified.damage), (states[119].0.position.get(), Vec::new()));
    };
    check(&live);
    let file = tempfile::NamedTempFile::new().unwrap();
    archive(&live, file.path());
    check(&History::of_archive(file.path()).unwrap());
    drop((live, log));
    assert!(rig.generation(4).join("commits").exists() && !rig.generation(4).join("tail").exists());
    check(&History::of_stopped(&rig.store()).unwrap());
}

#[test]
fn the_index_gives_what_a_scan_gives() {
    let mut rig = Rig::new(2);
    drop(written(&mut rig));
    let history = History::of_stopped(&rig.store()).unwrap();
    let all = logged(&history, None).unwrap();
    for name in ["o-1", "o-39", "absent"] {
        let topics = Topics { positions: [all[3].0.position, all[200].0.position].into(), ..Topics::named(name) };
        let is_about = |(stamp, record): &&(Stamp, Record)| match record {
            Record::Put { object, .. } | Record::Removed { object, .. } => {
                object.envelope.key.name() == name || topics.positions.contains(&stamp.position)
            }
            _ => true,
        };
        assert!(logged(&history, Some(&topics)).unwrap().iter().eq(all.iter().filter(is_about)), "{name}");
    }
    // Every object here has this owner.
    assert!(logged(&history, Some(&Topics::named("n"))).unwrap() == all);
}

#[test]
fn a_damaged_or_cut_archive_is_always_refused() {
    let mut rig = Rig::new(3);
    drop(written(&mut rig));
    let file = tempfile::NamedTempFile::new().unwrap();
    archive(&History::of_stopped(&rig.store()).unwrap(), file.path());
    let whole = fs::read(file.path()).unwrap();
    let edges = (0..40).chain(whole.len() - 200..whole.len());
    for at in edges.chain(Vec::from_iter((0..100).map(|_| rig.rng.usize(..whole.len())))) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << rig.rng.u8(..8);
        for bytes in [&whole[..at], &flipped] {
            fs::write(file.path(), bytes).unwrap();
            let refusal = History::of_archive(file.path()).err().unwrap_or_else(|| panic!("byte {at} was not missed"));
            assert!(
                matches!(refusal, Error::DamagedArchive(_) | Error::NotAnArchive(_) | Error::Newer(_)),
                "{refusal}"
            );
        }
    }
    fs::write(file.path(), [b"warmlog\0\x02\0\0\0", &whole[12..]].concat()).unwrap();
    assert!(matches!(History::of_archive(file.path()), Err(Error::Newer(_))));
}

#[test]
fn damage_to_old_history_is_found_and_spares_the_rest() {
    for file in ["snapshot", "commits", "header", ""] {
        let mut rig = Rig::new(4);
        let (log, states) = written(&mut rig);
        drop(log);
        let path = rig.generation(2).join(file);
        match fs::read(&path) {
            Ok(bytes) => fs::write(&path, &bytes[..bytes.len() - 1]).unwrap(),
            Err(_) => fs::remove_dir_all(&path).unwrap(),
        }
        let history = History::of_stopped(&rig.store()).unwrap();
        assert!(!history.verify().unwrap().damage.is_empty(), "{file}");
        assert!(state_at(&history, Moment::Time(states[60].0.time)) == states[60].1, "{file}");
        assert_eq!(logged(&history, None).is_err(), file == "commits");
        rig.resume();
    }
}

#[test]
fn older_snapshots_are_thinned_out_and_every_commit_still_reads_back() {
    let mut rig = Rig::new(20);
    // A generation begins every day, and by its age each snapshot is kept.
    rig.retention.max_age = Duration::from_hours(7 * 24 + 12);
    let mut log = rig.resume();
    let mut states = Vec::new();
    rig.write(&mut log, 100);
    for day in 1..=7 {
        rig.next_day(&mut log);
        if day == 3 {
            log.begin_epoch(rig.now, &mut rig.model, record::EpochCause::PowerLoss);
        }
        rig.write(&mut log, 1);
        states.push((log.next_position().previous(), rig.model.clone()));
    }
    drop(log);
    let kept = |rig: &Rig| Vec::from_iter((1..=9).filter(|number| rig.generation(*number).join("snapshot").exists()));
    assert_eq!(kept(&rig).len(), 9);

    rig.retention.max_age = Duration::from_hours(1000 * 24);
    let mut log = rig.resume();
    rig.maintain(&mut log);
    drop(log);
    // The first, one behind many commits, the start of an epoch, and the two that a restore may need.
    assert_eq!(kept(&rig), [1, 2, 5, 8, 9]);
    let history = History::of_stopped(&rig.store()).unwrap();
    for (position, state) in states {
        assert!(state_at(&history, Moment::Position(position)) == state, "{position}");
    }
    assert_eq!(history.verify().unwrap().damage, []);
}

#[test]
fn a_reader_goes_around_a_snapshot_that_is_thinned_out_under_it() {
    let mut rig = Rig::new(21);
    let (log, states) = written(&mut rig);
    let live = History::of_live(&rig.store(), &log.open_tails(), states[119].0).unwrap();
    fs::remove_file(rig.generation(2).join("snapshot")).unwrap();
    assert!(state_at(&live, Moment::Position(states[30].0.position)) == states[30].1);
    assert_eq!(live.verify().unwrap().damage, []);
}
