use super::*;
use crate::record::EpochCause;

/// Two generations, closed cleanly. Returns the last position.
fn written(rig: &mut Rig) -> Position {
    let mut log = rig.resume();
    rig.write(&mut log, 15);
    rig.next_day(&mut log);
    rig.write(&mut log, 15);
    let last = log.next_position().previous();
    log.close().unwrap();
    last
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 4;
    fs::write(path, bytes).unwrap();
}

#[test]
fn damage_gives_a_reported_prefix_and_never_a_wrong_state() {
    let mut noticed = 0;
    for seed in 0..48 {
        let mut rig = Rig::new(seed);
        let last = written(&mut rig);
        // It holds the whole of so short a tail, and so mends any damage to sled.
        if seed % 4 > 0 {
            fs::remove_file(rig.generation(2).join("tail/unflushed")).unwrap();
        }
        let files = contents(&rig.generation(2));
        let (path, bytes) =
            rig.rng.choice(files.iter().filter(|(_, bytes)| !bytes.is_empty()).collect::<Vec<_>>()).unwrap();
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
        let at = rig.rng.usize(..=used);
        match seed % 3 {
            0 => flip(path, at),
            1 => fs::write(path, &bytes[..at]).unwrap(),
            _ => fs::remove_file(path).unwrap(),
        }

        if let Ok(history) = History::of_stopped(&rig.store())
            && let Ok((state, _)) = history.fold::<Map>()
        {
            assert!(
                state == rig.model || (!history.damage.is_empty() && rig.history.contains(&state)),
                "seed {seed}: a reader was misled"
            );
        }
        let mut opened = rig.open();
        if opened.new_epoch.is_some() {
            noticed += 1;
            assert!(rig.history.contains(&opened.state), "seed {seed}: not a prefix");
            assert!(rig.store().usage().unwrap().set_aside > 0, "seed {seed}");
        } else {
            assert!(opened.state == rig.model, "seed {seed}: silently wrong");
        }
        assert!(opened.log.next_position() > last, "seed {seed}: a position is used twice");

        rig.model = opened.state;
        rig.write(&mut opened.log, 2);
        drop(opened.log);
        rig.resume();
    }
    assert!(noticed > 24, "only {noticed} of the faults were felt");
}

#[test]
fn a_damaged_snapshot_costs_nothing_while_the_generation_before_is_kept() {
    let mut rig = Rig::new(1);
    written(&mut rig);
    flip(&rig.generation(2).join("snapshot"), 100);

    assert!(rig.read().unwrap() == rig.model);
    let opened = rig.open();
    assert!(matches!(opened.new_epoch, Some(EpochCause::Damage(_))));
    assert!(opened.state == rig.model);
}

#[test]
fn a_missing_generation_is_noticed() {
    let mut rig = Rig::new(2);
    written(&mut rig);
    fs::remove_dir_all(rig.generation(2)).unwrap();

    let opened = rig.open();
    assert!(matches!(opened.new_epoch, Some(EpochCause::Damage(what)) if what.contains("had reached")));
    assert!(opened.state == rig.history[15]);
}

#[test]
fn with_nothing_readable_the_log_starts_empty() {
    let mut rig = Rig::new(3);
    written(&mut rig);
    (1..=2).for_each(|number| flip(&rig.generation(number).join("header"), 10));

    assert!(matches!(rig.read(), Err(Error::Damaged(_))));
    assert!(rig.open().state == Map::default());
    assert_eq!(rig.store().usage().unwrap().set_aside, 2);
}

#[test]
fn a_tail_that_keeps_killing_the_process_is_given_up() {
    let mut rig = Rig::new(4);
    written(&mut rig);
    let mut log = rig.resume();
    log.parts().1.set_unfinished_restores(crate::recovery::MAX_UNFINISHED_RESTORES).unwrap();
    drop(log);

    let opened = rig.open();
    assert!(matches!(opened.new_epoch, Some(EpochCause::Damage(what)) if what.contains("kept dying")));
    assert!(opened.state == rig.history[15]);
}

#[test]
fn what_was_set_aside_ages_out() {
    let mut rig = Rig::new(5);
    written(&mut rig);
    flip(&rig.generation(2).join("snapshot"), 100);
    let mut log = rig.open().log;
    let set_aside_each_day = [(); 8].map(|()| {
        rig.next_day(&mut log);
        rig.store().usage().unwrap().set_aside
    });
    assert_eq!(set_aside_each_day, [1, 1, 1, 1, 1, 1, 1, 0]);
}

#[test]
fn what_was_set_aside_counts_toward_the_budget() {
    let mut rig = Rig::new(6);
    written(&mut rig);
    let snapshot = rig.generation(2).join("snapshot");
    fs::write(snapshot, vec![1; 8 << 20]).unwrap();
    let mut log = rig.open().log;
    rig.maintain(&mut log);
    let kept = rig.store().usage().unwrap();
    assert!(kept.set_aside == 1 && kept.bytes > 8 << 20);
    drop(log);

    rig.retention.max_bytes = 8 << 20;
    rig.maintain(&mut rig.resume());
    let pruned = rig.store().usage().unwrap();
    assert!(pruned.set_aside == 0 && pruned.bytes < rig.retention.max_bytes);
}

#[test]
fn a_stall_that_a_copy_does_not_repeat_loses_nothing() {
    let mut rig = Rig::new(7);
    written(&mut rig);
    // Opening a pipe that nobody writes to never ends.
    let settings = rig.generation(2).join("tail/conf");
    fs::remove_file(&settings).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(settings).status().unwrap().success());
    crate::watchdog::TEST_PATIENCE.set(Duration::from_secs(2));

    let opened = rig.open();
    assert_eq!((opened.new_epoch, rig.store().usage().unwrap().set_aside), (Some(EpochCause::Outage), 0));
    assert!(Some(&opened.state) == rig.history.last());
}
