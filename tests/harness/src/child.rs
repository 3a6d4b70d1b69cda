//! Processes and folders that go away with this process, however it ends.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// A shell that waits for its standard input to close, and then cleans up.
pub struct Tether(Child);

impl Tether {
    pub fn process(program: &str, args: &[String], log: &Path) -> Self {
        let found = Command::new("sh").args(["-c", r#"command -v "$0""#, program]).output().unwrap().status.success();
        assert!(found, "{program} is not on PATH; use ./dev, which fetches it");
        let log = File::options().append(true).create(true).open(log).unwrap();
        let mut shell = Self::shell(r#""$0" "$@" & read -r _; kill -9 $!; wait"#);
        Self(shell.arg(program).args(args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// The processor time that the process has used. Only Linux tells.
    pub fn cpu_time(&self) -> Duration {
        let id = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id())).unwrap();
        let threads = fs::read_dir(format!("/proc/{}/task", id.trim())).unwrap();
        let times = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        Duration::from_nanos(times.map(|times| times.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
    }

    fn shell(script: &str) -> Command {
        let mut shell = Command::new("sh");
        // Its own group, so that Ctrl-C does not end the shell before it has cleaned up.
        shell.args(["-c", script]).stdin(Stdio::piped()).process_group(0);
        shell
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // Waiting closes standard input first.
        let _ = self.0.wait();
    }
}

/// A temporary folder.
pub struct Folder {
    path: PathBuf,
    _cleanup: Tether,
}

impl Folder {
    pub fn new(prefix: &str) -> Self {
        let path = tempfile::Builder::new().prefix(prefix).tempdir().unwrap().keep();
        // Processes may still be dying, and writing.
        let mut shell = Tether::shell(r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#);
        Self { _cleanup: Tether(shell.arg(&path).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()), path }
    }
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}
