//! A disk that is full at the start, is or turns read-only, or loses what it took.

use std::fs;

use serde_json::{Value, json};
use warmlog_harness::{Admin, Answer, Disk, Protocol, Raw, Run, free_port, until};

use crate::scene::{Scene, assert_has};

/// A run whose admin endpoint can be found and asked with no file in the store.
struct Rig {
    scene: Scene,
    disk: Disk,
    admin: Admin,
    flags: String,
}

impl Rig {
    async fn new(namespace: &'static str) -> Self {
        let (scene, _) = Scene::shared(namespace).await;
        let port = free_port();
        scene.create_sets(&["a", "b"]).await;
        fs::write(scene.warmlog.path("tokens"), "mine").unwrap();
        let flags = scene.controller(&format!(
            "--revision 1 --backoff 1h..1h --admin {port} --admin-token-file tokens \
             --gateway {} --gateway-kubeconfig gateway.kubeconfig",
            free_port()
        ));
        let admin = Admin { url: format!("http://127.0.0.1:{port}"), token: "mine".into() };
        Self { disk: Disk::under(&scene.warmlog), scene, admin, flags }
    }

    async fn start(&self) -> Run {
        self.until_ready(self.disk.spawn(&self.scene.warmlog, &self.flags)).await
    }

    /// An attempt whose end does not reach the disk counts as a crash, and its key then waits out the hour.
    async fn until_idle(&self) {
        for resource in ["replicasets", "pods"] {
            self.scene.until_in_step(resource).await;
        }
        self.scene.warmlog.settle().await;
    }

    /// An event of its own spares a feed the wait for a bookmark.
    async fn until_ready(&self, mut run: Run) -> Run {
        until("the process to be ready", async || {
            assert!(!run.has_ended());
            self.scene.touch("replicasets/b").await;
            self.scene.touch("pods/b-0").await;
            run.log().contains("ready after")
        })
        .await;
        run
    }

    async fn until_durable(&self, durable: u8) {
        until(&format!("warmlog_store_durable to be {durable}"), async || {
            let (_, metrics) = self.admin.send("GET", "/metrics", "").await;
            let gauge = metrics.lines().find(|line| line.starts_with("warmlog_store_durable"));
            gauge.is_some_and(|gauge| gauge.ends_with(&format!(" {durable}")))
        })
        .await;
    }

    async fn assert_works_from_memory(&self) {
        self.until_durable(0).await;
        assert_eq!(self.admin.send("GET", "/readyz", "").await.0, 200);
        assert_eq!(self.admin.get("/v1/status").await["store"]["durable"], false);
        let label = json!({"fresh": fastrand::u32(..).to_string()});
        let pod = self.scene.api.patch(&self.scene.url("pods/b-0"), json!({"metadata": {"annotations": label}})).await;
        while self.scene.hook.next("b").await["owned"]["Pod.v1"][0] != pod {}
        assert_eq!(self.admin.get("/v1/objects?resource=pods&name=b-0").await["items"], json!([pod]));
    }

    async fn assert_gateway_serves(&self) {
        let gateway = Raw::new(&self.scene.warmlog.path("gateway.kubeconfig"), Protocol::Http1).await;
        let pods = gateway.get(&self.scene.url("pods?resourceVersion=0"), "application/json").await.json();
        assert_eq!(pods["items"].as_array().unwrap().len(), 2);
    }

    async fn failing_key(&self) -> Option<Value> {
        let queue = self.admin.get("/v1/queue").await;
        queue["items"].as_array().unwrap().iter().find(|key| key["name"] == "a" && key["failures"] == 1).cloned()
    }

    /// The next process goes on in the epoch that this one has recovered into.
    async fn assert_recovers(&self, run: Run) -> Run {
        self.disk.recover();
        self.until_durable(1).await;
        let epoch = self.admin.get("/v1/status").await["store"]["epoch"].take();
        run.kill().await;
        let run = self.start().await;
        let store = self.scene.warmlog.json("status").await["store"].take();
        assert_eq!(json!([store["epoch"], store["setAside"]]), json!([epoch, 0]));
        run
    }
}

#[tokio::test]
async fn a_start_on_a_full_disk_keeps_the_queue() {
    let rig = Rig::new("full-at-start").await;
    rig.scene.hook.answer("a", Answer::With(500, "no".into()));
    let mut run = rig.start().await;
    let failing = warmlog_harness::eventually("a failure", async || rig.failing_key().await).await;
    rig.until_idle().await;
    rig.disk.fill();

    // The second start finds what the first has left.
    for _ in 0..2 {
        let reached = rig.admin.get("/v1/status").await["store"]["position"].as_u64();
        run.kill().await;
        run = rig.start().await;
        assert_has(&run.log(), &["No space left", "Going on from memory"]);
        rig.assert_works_from_memory().await;
        rig.assert_gateway_serves().await;
        assert_eq!(rig.failing_key().await.unwrap()["at"], failing["at"]);
        let status = rig.admin.get("/v1/status").await;
        assert!(status["store"]["position"].as_u64() > reached.map(|reached| reached + 1_000_000));
        assert!(status["feeds"][0]["resumes"] != 0 && status["store"]["setAside"] == 0, "{status}");
    }
    assert_has(&rig.admin.refusal("/v1/verify").await.1, &["no room"]);
    let _run = rig.assert_recovers(run).await;
    assert_eq!(rig.failing_key().await.unwrap()["at"], failing["at"]);
}

#[tokio::test]
async fn with_no_room_anywhere_for_a_copy_of_the_tail_a_start_goes_on_from_the_snapshot() {
    let rig = Rig::new("full-everywhere").await;
    rig.start().await.kill().await;
    rig.disk.fill();
    rig.scene.hook.take();
    let mut command = rig.disk.command(&rig.scene.warmlog, &rig.flags);
    command.env("DISK_FOLDER", "/");
    let run = rig.until_ready(Run::spawn(command)).await;
    assert_has(&run.log(), &["the newest commits cannot be read without room for a copy"]);
    rig.scene.hook.next("a").await;
    rig.assert_works_from_memory().await;
    rig.assert_recovers(run).await;
}

#[tokio::test]
async fn a_first_start_on_a_full_disk_makes_the_store_once_there_is_room() {
    for (namespace, has_folder) in [("full-no-folder", false), ("full-empty-folder", true)] {
        let rig = Rig::new(namespace).await;
        let warmlog = &rig.scene.warmlog;
        if has_folder {
            fs::create_dir(warmlog.store()).unwrap();
        }
        rig.disk.fill();
        let run = rig.start().await;
        rig.scene.hook.next("a").await;
        rig.assert_works_from_memory().await;

        rig.disk.make_room();
        let files = ["gateway.kubeconfig", "store/gateway.credentials", "store/admin.address"];
        until("the files that had no room", async || {
            files.iter().all(|file| fs::read(warmlog.path(file)).is_ok_and(|bytes| !bytes.is_empty()))
        })
        .await;
        rig.assert_gateway_serves().await;
        assert_eq!(warmlog.json("status").await["live"], true);
        let kubeconfig = fs::read(warmlog.path(files[0])).unwrap();
        let _run = rig.assert_recovers(run).await;
        assert!(fs::read(warmlog.path(files[0])).unwrap() == kubeconfig, "the gateway's credentials changed");
    }
}

#[tokio::test]
async fn a_read_only_folder_is_refused_at_the_start_and_outlasted_while_running() {
    let rig = Rig::new("read-only").await;
    let assert_refused = async || {
        let before = rig.scene.warmlog.stored_files();
        let output = rig.disk.command(&rig.scene.warmlog, &rig.flags).output().await.unwrap();
        assert_has(&String::from_utf8_lossy(&output.stderr), &["cannot be written: Read-only", "mount it writable"]);
        assert!(output.status.code() == Some(1) && rig.scene.warmlog.stored_files() == before);
    };
    rig.disk.turn_read_only();
    assert_refused().await;
    rig.disk.recover();

    let run = rig.start().await;
    rig.disk.turn_read_only();
    rig.scene.touch("pods/a-0").await;
    rig.assert_works_from_memory().await;
    rig.assert_recovers(run).await.stop().await;
    rig.disk.turn_read_only();
    assert_refused().await;
}

#[tokio::test]
async fn a_failed_fsync_ends_durability_until_one_succeeds() {
    let rig = Rig::new("failed-fsync").await;
    let mut run = rig.start().await;
    rig.until_durable(1).await;
    rig.disk.turn_lossy();
    rig.scene.touch("pods/a-0").await;
    assert_has(&run.wait_for("Going on from memory").await, &["cannot sync", "Input/output error"]);
    rig.assert_works_from_memory().await;
    rig.assert_recovers(run).await;
}
