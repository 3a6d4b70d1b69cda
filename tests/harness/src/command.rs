//! Running the `warmlog` command as a user would.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::child::Folder;
use crate::{patience, until};

/// The binary, a kubeconfig and a store in a folder of its own.
pub struct Warmlog {
    binary: PathBuf,
    pub kubeconfig: PathBuf,
    folder: Folder,
}

/// A running process. Dropping it kills it.
pub struct Run {
    child: Child,
    started: Instant,
    log: watch::Receiver<String>,
}

impl Warmlog {
    pub fn new(binary: impl Into<PathBuf>, kubeconfig: PathBuf) -> Self {
        Self { binary: binary.into(), kubeconfig, folder: Folder::new("warmlog-") }
    }

    /// A place for a file beside the store.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.path("store")
    }

    /// The command, in the folder beside the store. `args` are split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args.split_whitespace()).current_dir(&*self.folder).kill_on_drop(true);
        command.env("WARMLOG_STORE", self.store()).env("KUBECONFIG", &self.kubeconfig).env_remove("WARMLOG_LOG");
        command
    }

    pub fn spawn(&self, args: &str) -> Run {
        Run::spawn(self.command(&format!("run {args}")))
    }

    /// Starts `warmlog run`, and waits until it is ready.
    pub async fn run(&self, args: &str) -> Run {
        let mut run = self.spawn(args);
        run.wait_for("ready after").await;
        run
    }

    pub async fn output(&self, args: &str) -> Output {
        tokio::time::timeout(patience(), self.command(args).output())
            .await
            .unwrap_or_else(|_| panic!("warmlog {args} did not end"))
            .unwrap()
    }

    /// The standard output of a command that must succeed.
    pub async fn text(&self, args: &str) -> String {
        let output = self.output(args).await;
        assert!(output.status.success(), "warmlog {args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The standard output of kubectl, which must succeed, in the same folder and with the same kubeconfig.
    pub async fn kubectl(&self, args: &[&str]) -> String {
        let mut command = Command::new("kubectl");
        command.args(args).current_dir(&*self.folder).env("KUBECONFIG", &self.kubeconfig).env("HOME", &*self.folder);
        let output = command.output().await.unwrap();
        assert!(output.status.success(), "kubectl {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs the `sh` blocks of a page as one script that must succeed, and gives all that it printed.
    pub async fn follow(&self, page: &str) -> String {
        let blocks = String::from_iter(page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()));
        let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; exec 2>&1\n{blocks}");
        let path = format!("{}:{}", self.binary.parent().unwrap().display(), env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-ec", &script]).current_dir(&*self.folder).env("KUBECONFIG", &self.kubeconfig).env("PATH", path);
        let output = shell.output().await.unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "{printed}");
        printed
    }

    /// The standard error of a command that must fail.
    pub async fn refusal(&self, args: &str) -> String {
        let output = self.output(args).await;
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "warmlog {args}: {}: {message}", output.status);
        message
    }

    pub async fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{args} -o json")).await).unwrap()
    }

    /// The `items` of a command's JSON.
    pub async fn items(&self, args: &str) -> Vec<Value> {
        self.json(args).await["items"].as_array().unwrap().clone()
    }

    /// The status of the first feed of a resource.
    pub async fn feed(&self, resource: &str) -> Value {
        let status = self.json("status").await;
        status["feeds"]
            .as_array()
            .unwrap()
            .iter()
            .find(|feed| feed["resource"] == resource)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until no controller waits for its feeds, and no key is running or due.
    pub async fn settle(&self) {
        let is_settled = |controller: &Value| {
            controller["state"] != "waiting" && controller["running"] == 0 && controller["due"] == 0
        };
        until("the queues to settle", async || {
            self.json("status").await["controllers"].as_array().unwrap().iter().all(is_settled)
        })
        .await;
    }

    /// Every file of the store, with its bytes.
    pub fn stored_files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        fn walk(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
                Err(_) => fs::read(path).map(|bytes| (path.into(), bytes)).into_iter().collect(),
            }
        }
        let mut files = walk(&self.store());
        files.sort();
        files
    }
}

impl Run {
    pub fn spawn(mut command: Command) -> Self {
        let started = Instant::now();
        let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (writer, log) = watch::channel(String::new());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                writer.send_modify(|log| log.extend([&line, "\n"]));
            }
        });
        Self { child, started, log }
    }

    /// What it has written to standard error.
    pub fn log(&self) -> String {
        self.log.borrow().clone()
    }

    /// Waits for a line of the log that holds `text`, and returns it.
    pub async fn wait_for(&mut self, text: &str) -> String {
        // The log grows by whole lines, so no part is searched twice.
        let mut searched = 0;
        let has_text = |log: &String| log[std::mem::replace(&mut searched, log.len())..].contains(text);
        let _ = tokio::time::timeout(patience(), self.log.wait_for(has_text)).await;
        let log = self.log();
        log.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("no line has {text:?}:\n{log}")).into()
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    /// The most memory that it has had resident, in bytes. Only Linux tells.
    pub fn peak_rss(&self) -> Option<u64> {
        self.memory("VmHWM:")
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        self.memory("VmRSS:")
    }

    /// The processor time that it has used, to 10 ms. Only Linux tells.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id().unwrap())).unwrap();
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        Duration::from_millis(user_and_system.map(|ticks| 10 * ticks.parse::<u64>().unwrap()).sum())
    }

    /// What it has sent to the disk, in bytes. Only Linux tells.
    pub fn written_bytes(&self) -> u64 {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.child.id().unwrap())).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap().parse().unwrap()
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id().unwrap())).unwrap().count()
    }

    fn memory(&self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()?)).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? << 10)
    }

    /// Waits for a command to succeed. Returns its time, and its peak memory when it was last looked at.
    pub async fn measure(mut self) -> (Duration, u64) {
        let mut peak = 0;
        while self.child.try_wait().unwrap().inspect(|status| assert!(status.success(), "{}", self.log())).is_none() {
            peak = self.peak_rss().unwrap_or(peak);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        (self.started.elapsed(), peak)
    }

    /// kill -9.
    pub async fn kill(mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "the process had ended by itself:\n{}", self.log());
        self.child.kill().await.unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// kill -9, unless it has had that. Returns all that it logged.
    pub async fn kill_if_running(mut self) -> String {
        let _ = self.child.start_kill();
        assert_eq!(self.child.wait().await.unwrap().signal(), Some(9), "the process had ended by itself");
        while self.log.changed().await.is_ok() {}
        self.log()
    }

    pub async fn send_sigterm(&self) {
        self.signal("TERM").await;
    }

    pub async fn signal(&self, name: &str) {
        let id = self.child.id().unwrap().to_string();
        assert!(Command::new("sh").args(["-c", r#"kill -"$0" "$1""#, name, &id]).status().await.unwrap().success());
    }

    pub async fn exit(mut self) -> ExitStatus {
        tokio::time::timeout(patience(), self.child.wait()).await.expect("the process did not end").unwrap()
    }

    /// SIGTERM, and a clean exit.
    pub async fn stop(self) {
        self.send_sigterm().await;
        let log = self.log.clone();
        assert!(self.exit().await.success(), "{}", log.borrow().as_str());
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the process logged:\n{}", self.log());
        }
    }
}
