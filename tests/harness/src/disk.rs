//! A disk that stalls or is full on request, which a real one cannot be made to do without root.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{Run, Warmlog};

pub struct Disk {
    library: PathBuf,
    flag: PathBuf,
    full: PathBuf,
}

impl Disk {
    pub fn under(warmlog: &Warmlog) -> Self {
        let (source, library) = (warmlog.path("disk.c"), warmlog.path("disk.so"));
        fs::write(&source, include_str!("disk.c")).unwrap();
        assert!(
            Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status().unwrap().success()
        );
        Self { library, flag: warmlog.path("disk.stalled"), full: warmlog.path("disk.full") }
    }

    /// Starts `warmlog run` on it.
    pub fn spawn(&self, warmlog: &Warmlog, args: &str) -> Run {
        let mut command = warmlog.command(&format!("run {args}"));
        command.env("LD_PRELOAD", &self.library).env("STALL_WHILE", &self.flag).env("FULL_WHILE", &self.full);
        Run::spawn(command)
    }

    pub fn stall(&self) {
        fs::write(&self.flag, "").unwrap();
    }

    pub fn fill(&self) {
        fs::write(&self.full, "").unwrap();
    }

    pub fn make_room(&self) {
        fs::remove_file(&self.full).unwrap();
    }

    pub fn recover(&self) {
        fs::remove_file(&self.flag).unwrap();
    }
}
