//! A copy of an open store has what the OS has, and so is what kill -9 would leave.

use super::*;
use crate::record::EpochCause;

impl Rig {
    fn killed(&self) -> Self {
        let copy = Self { model: self.model.clone(), now: self.now, ..Self::new(self.rng.get_seed()) };
        files::copy_folder(self.folder.path(), copy.folder.path()).unwrap();
        copy
    }

    fn unflushed(&self) -> PathBuf {
        self.generation(1).join("tail/unflushed")
    }

    /// Writes commits, and then gives sled's file the bytes that it had before them.
    fn write_unflushed(&mut self, mut log: Log, commits: usize) {
        let db = self.generation(1).join("tail/db");
        log.parts().0.sync().unwrap();
        let before = fs::read(&db).unwrap();
        self.write(&mut log, commits);
        drop(log);
        fs::write(db, before).unwrap();
    }
}

#[test]
fn every_commit_survives_kill_after_kill() {
    let mut rig = Rig::new(1);
    for _ in 0..12 {
        let mut log = rig.resume();
        // Some rounds fill the file of unflushed commits, which is then written over.
        let commits = rig.rng.usize(1..120);
        rig.write(&mut log, commits);
        rig = rig.killed();
        assert!(rig.read().unwrap() == rig.model);
    }
}

#[test]
fn commits_that_sled_had_not_flushed_are_given_back_to_it() {
    let mut rig = Rig::new(2);
    rig.write_unflushed(rig.resume(), 5);
    assert!(rig.read().unwrap() == rig.model);
    drop(rig.resume());
    fs::remove_file(rig.unflushed()).unwrap();
    rig.resume();
}

#[test]
fn damage_to_an_unflushed_commit_is_noticed_and_those_before_it_are_kept() {
    let mut rig = Rig::new(3);
    rig.write_unflushed(rig.resume(), 5);
    let mut bytes = fs::read(rig.unflushed()).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(rig.unflushed(), bytes).unwrap();

    let opened = rig.open();
    assert!(matches!(opened.new_epoch, Some(EpochCause::Damage(_))));
    assert!(opened.state == rig.history[4]);
}

#[test]
fn after_a_power_loss_unflushed_commits_past_a_gap_are_no_damage() {
    let mut rig = Rig::new(4);
    let mut log = rig.resume();
    let last = Position(1000);
    log.parts().1.mark(last, *b"old boot").unwrap();
    rig.write_unflushed(log, 5);
    let bytes = fs::read(rig.unflushed()).unwrap();
    let first_entry = 8 + crate::block::size(&bytes[8..]).unwrap() as usize;
    fs::write(rig.unflushed(), &bytes[first_entry..]).unwrap();

    let opened = rig.open();
    assert_eq!((opened.new_epoch, opened.state), (Some(EpochCause::PowerLoss), Map::default()));
    assert_eq!(rig.store().usage().unwrap().set_aside, 0);
}
