use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::block::Chain;
use crate::record::EpochCause;

#[test]
fn a_reopened_log_equals_the_model_across_generations() {
    for seed in 0..6 {
        let mut rig = Rig::new(seed);
        let mut next = Position(1);
        for _ in 0..5 {
            let mut log = rig.resume();
            assert_eq!(log.next_position(), next, "seed {seed}");
            for _ in 0..rig.rng.usize(..3) {
                let commits = rig.rng.usize(..20);
                rig.write(&mut log, commits);
                if rig.rng.bool() {
                    rig.next_day(&mut log);
                }
            }
            next = log.next_position();
            if rig.rng.bool() {
                log.close().unwrap();
            }
        }
        assert!(rig.read().unwrap() == rig.model, "seed {seed}");
    }
}

#[test]
fn a_commit_that_a_crash_cut_short_is_dropped_whole() {
    let mut rig = Rig::new(1);
    let mut log = rig.resume();
    rig.write(&mut log, 3);
    let commit = Chain(0).seal(&[7; 30_000]);
    log.parts().0.write_parts(&commit[..20_000]).unwrap();
    drop(log);

    // The next commit is shorter, and must not run into what is left of the old one.
    let mut log = rig.resume();
    log.commit(rig.now, &[Record::Stopped {}]);
    drop(log);
    rig.resume();
}

#[test]
fn files_that_a_kill_left_half_written_in_sled_are_no_damage() {
    let mut rig = Rig::new(8);
    let mut log = rig.resume();
    rig.write(&mut log, 3);
    drop(log);
    fs::write(rig.generation(1).join("tail/snap.0000000000001000.generating"), "").unwrap();
    assert!(rig.read().unwrap() == rig.model);
    let mut log = rig.resume();

    rig.next_day(&mut log);
    drop(log);
    let tail = rig.generation(2).join("tail");
    let settings = fs::read(tail.join("conf")).unwrap();
    fs::remove_file(tail.join("db")).unwrap();
    fs::write(tail.join("conf"), &settings[..settings.len() - 4]).unwrap();
    assert!(rig.read().unwrap() == rig.model);
    rig.resume();
}

#[test]
fn a_few_kills_in_a_row_during_the_restore_are_no_damage() {
    let mut rig = Rig::new(9);
    let mut log = rig.resume();
    rig.write(&mut log, 3);
    log.parts().1.set_unfinished_restores(9).unwrap();
    drop(log);
    rig.resume();
}

#[test]
fn a_generation_without_its_snapshot_is_read_through_the_one_before() {
    let mut rig = Rig::new(2);
    let mut log = rig.resume();
    rig.write(&mut log, 5);
    rig.next_day(&mut log);
    rig.write(&mut log, 5);
    drop(log);
    fs::remove_file(rig.generation(2).join("snapshot")).unwrap();

    let mut log = rig.resume();
    rig.maintain(&mut log);
    assert!(rig.generation(3).join("snapshot").exists(), "the snapshot is made up for at once");
}

#[test]
fn the_store_stays_inside_its_byte_budget() {
    let mut rig = Rig::new(3);
    rig.retention.max_bytes = 4 << 20;
    let mut log = rig.resume();
    for _ in 0..200 {
        rig.write(&mut log, 10);
        rig.history.clear();
        let bytes = rig.store().usage().unwrap().bytes;
        assert!(bytes <= rig.retention.max_bytes, "{bytes} bytes");
    }
    assert!(!rig.generation(1).exists());
    assert!(rig.store().usage().unwrap().generations > 1, "history is kept while it fits");
    drop(log);
    rig.resume();
}

#[test]
fn history_past_the_age_limit_goes_and_the_live_state_stays() {
    let mut rig = Rig::new(4);
    let mut log = rig.resume();
    for _ in 0..10 {
        rig.write(&mut log, 2);
        rig.next_day(&mut log);
    }
    let age = rig.now.since(rig.store().usage().unwrap().oldest.unwrap().time);
    assert_eq!(age.as_secs() / 86_400, 6);

    for _ in 0..30 {
        rig.next_day(&mut log);
    }
    assert_eq!(rig.store().usage().unwrap().generations, 1);
    drop(log);
    rig.resume();
}

#[test]
fn a_power_loss_starts_an_epoch_past_every_old_position() {
    let mut rig = Rig::new(5);
    let mut log = rig.resume();
    rig.write(&mut log, 3);
    let epoch = log.epoch();
    let lost = Position(log.next_position().0 + 40);
    log.parts().1.mark(lost, *b"old boot").unwrap();
    drop(log);

    let opened = rig.open();
    assert_eq!(opened.new_epoch, Some(EpochCause::PowerLoss));
    assert_ne!(opened.log.epoch(), epoch);
    assert!(opened.log.next_position() > lost);
    assert!(opened.state == rig.model);
    assert_eq!(rig.store().usage().unwrap().set_aside, 0);
}

#[test]
fn reading_changes_no_byte() {
    let mut rig = Rig::new(6);
    let mut log = rig.resume();
    rig.write(&mut log, 10);
    log.close().unwrap();
    let before = contents(rig.folder.path());
    assert!(rig.read().unwrap() == rig.model);
    assert!(contents(rig.folder.path()) == before);
}

#[test]
fn a_store_has_one_writer() {
    let rig = Rig::new(7);
    let _log = rig.resume();
    assert!(matches!(rig.store().lock(), Err(Error::Locked(_))));
    assert!(matches!(rig.read(), Err(Error::Locked(_))));
}

#[test]
fn only_a_store_or_an_empty_folder_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("lost+found")).unwrap();
    assert!(matches!(History::of_stopped(&Store::at(folder.path()).unwrap()), Err(Error::Missing(_))));

    let notes = folder.path().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    assert!(Store::at(folder.path()).unwrap_err().to_string().contains("it holds \"notes.txt\""));
    assert!(Store::at(&notes).unwrap_err().to_string().contains("it is a file"));

    let nested = folder.path().join("a/b");
    Store::at(&nested).unwrap().lock().unwrap();
    assert_eq!(fs::metadata(nested).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_child_that_inherited_the_lock_does_not_keep_it() {
    let rig = Rig::new(1);
    let lock = rig.store().lock().unwrap();
    let _inherited = lock.marker.as_ref().unwrap().try_clone().unwrap();
    drop(lock);
    assert!(rig.store().lock_for_reading().is_ok());
}

#[test]
fn preloading_changes_no_byte() {
    let mut rig = Rig::new(9);
    rig.write(&mut rig.resume(), 10);
    let before = contents(rig.folder.path());
    drop(Preloaded::<Map>::read(rig.store().lock().unwrap(), Keyring::default()).unwrap());
    assert!(contents(rig.folder.path()) == before);
}
