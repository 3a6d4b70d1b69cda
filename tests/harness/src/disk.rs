//! A disk that stalls, fills, turns read-only or fails on request, which a real one cannot be made to do without root.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{Run, Warmlog};

const FAULTS: [&str; 4] = ["STALL_WHILE", "FULL_WHILE", "READ_ONLY_WHILE", "LOSSY_WHILE"];

/// It holds the store, the files beside it, and the process's temporary files.
pub struct Disk {
    folder: PathBuf,
}

impl Disk {
    pub fn under(warmlog: &Warmlog) -> Self {
        let source = warmlog.path("disk.c");
        let library = warmlog.path("disk.so");
        fs::write(&source, include_str!("disk.c")).unwrap();
        assert!(
            Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status().unwrap().success()
        );
        Self { folder: warmlog.path("") }
    }

    /// `warmlog run` on it.
    pub fn command(&self, warmlog: &Warmlog, args: &str) -> tokio::process::Command {
        let mut command = warmlog.command(&format!("run {args}"));
        command.env("LD_PRELOAD", self.folder.join("disk.so")).env("DISK_FOLDER", &self.folder);
        command.env("TMPDIR", &self.folder).envs(FAULTS.map(|fault| (fault, self.folder.join(fault))));
        command
    }

    pub fn spawn(&self, warmlog: &Warmlog, args: &str) -> Run {
        Run::spawn(self.command(warmlog, args))
    }

    /// The process gets kill -9 just before its `nth` change to the disk, counting from the first to a path with `text`.
    pub fn spawn_doomed(&self, warmlog: &Warmlog, args: &str, text: &str, nth: usize) -> Run {
        let mut command = self.command(warmlog, args);
        command.env("KILL_FROM", text).env("KILL_AT", nth.to_string());
        Run::spawn(command)
    }

    pub fn stall(&self) {
        self.begin("STALL_WHILE");
    }

    pub fn fill(&self) {
        self.begin("FULL_WHILE");
    }

    pub fn turn_read_only(&self) {
        self.begin("READ_ONLY_WHILE");
    }

    /// It takes writes, and fails every fsync.
    pub fn turn_lossy(&self) {
        self.begin("LOSSY_WHILE");
    }

    pub fn make_room(&self) {
        fs::remove_file(self.folder.join("FULL_WHILE")).unwrap();
    }

    /// Ends every fault.
    pub fn recover(&self) {
        let faults = FAULTS.map(|fault| self.folder.join(fault));
        faults.iter().filter(|fault| fault.exists()).for_each(|fault| fs::remove_file(fault).unwrap());
    }

    fn begin(&self, fault: &str) {
        fs::write(self.folder.join(fault), "").unwrap();
    }
}
