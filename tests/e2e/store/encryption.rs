//! With a key, Secrets resume like anything else, and are still shown to no one but the hook.

use std::fs;

use serde_json::json;
use warmlog_harness::{Answer, ControlPlane, Run, until};

use super::secrets::{SECRET, raw_text, recorded_text};
use crate::scene::{Scene, assert_has};

const OLD_KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const NEW_KEY: &str = "ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100";

impl Scene {
    async fn create_secrets(&self) {
        for name in ["a", "b", "c", "failing"] {
            self.api
                .create(&self.url("secrets"), json!({"metadata": {"name": name}, "data": {"key": SECRET[1]}}))
                .await;
        }
        self.hook.answer("failing", Answer::With(500, String::new()));
    }

    async fn run_with_keys(&self, keys: Option<&str>) -> Run {
        let _ = fs::remove_file(self.warmlog.path("keys"));
        keys.inspect(|keys| fs::write(self.warmlog.path("keys"), keys).unwrap());
        let Self { namespace, hook, .. } = self;
        let controller = format!("-n {namespace} --for secrets --hook {} --revision 1 --backoff 1h..1h", hook.url);
        let run = self.warmlog.run(&format!("{controller} --notify-removed --encryption-key-file keys")).await;
        self.warmlog.settle().await;
        run
    }
}

#[tokio::test]
async fn secrets_resume_and_are_repaired_and_stay_out_of_files_archives_and_answers() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "encrypted").await;
    scene.create_secrets().await;
    scene.run_with_keys(Some(OLD_KEY)).await.kill().await;
    scene.hook.take();

    scene.touch("secrets/a").await;
    let run = scene.run_with_keys(Some(OLD_KEY)).await;
    assert_has(&run.log(), &["resumed 4 objects"]);
    assert_eq!(scene.hook.take_names(), ["a"]);
    run.kill().await;

    scene.api.delete(&scene.url("secrets/b")).await;
    plane.halt();
    plane.resume().await;
    let run = scene.run_with_keys(Some(OLD_KEY)).await;
    assert_eq!(scene.hook.next("b").await["object"]["data"]["key"], SECRET[1]);
    scene.warmlog.text("trigger secret encrypted/c").await;
    assert_eq!(scene.hook.next("c").await["object"]["data"]["key"], SECRET[1]);
    assert_eq!(scene.recoveries("secrets").await, json!({"lists": {"firstUse": 1}, "repairs": {"gap": 1}}));

    let mut shown = run.log();
    for command in ["export store/archive --no-redact", "get secrets -A -o yaml", "history secret a -n encrypted"] {
        shown += &scene.warmlog.text(command).await;
    }
    run.kill().await;
    for text in [shown, recorded_text(&scene), raw_text(&scene)] {
        assert!(text.contains("failing") && !SECRET.iter().any(|secret| text.contains(secret)));
    }
}

#[tokio::test]
async fn keys_rotate_and_a_missing_or_wrong_one_costs_only_a_list() {
    let (scene, plane) = Scene::shared("rekeyed").await;
    scene.create_secrets().await;
    let both = format!("\u{feff}{}\r\n\r\n{OLD_KEY}\r\n", NEW_KEY.to_uppercase());
    let starts = [
        (None, "does not exist", 1),
        (Some(OLD_KEY), "because its objects are sensitive", 2),
        (Some(&both), "the store now needs only the first encryption key", 2),
        (Some(NEW_KEY), "secrets in rekeyed: ", 2),
        (Some(OLD_KEY), "WARN no encryption key fits", 3),
        (Some(OLD_KEY), "secrets in rekeyed: ", 3),
        (None, "WARN the store has encrypted bodies, and there is no encryption key", 4),
    ];
    for (round, (keys, line, lists)) in starts.into_iter().enumerate() {
        let mut run = scene.run_with_keys(keys).await;
        run.wait_for(line).await;
        assert_eq!(plane.full_lists("/rekeyed/"), lists, "{line}");
        assert_eq!(scene.hook.take().len(), if round == 0 { 4 } else { 0 }, "{line}");
        assert_eq!(scene.warmlog.items("queue").await[0]["failures"], 1, "{line}");
        // An event of its own spares the next start the wait for a bookmark.
        scene.touch("secrets/a").await;
        until("the call", async || scene.hook.take_names() == ["a"]).await;
        scene.warmlog.settle().await;
        run.stop().await;
    }
}

#[tokio::test]
async fn a_malformed_key_file_is_refused_without_quoting_it() {
    let (scene, _) = Scene::shared("bad-keys").await;
    fs::create_dir(scene.warmlog.path("config")).unwrap();
    fs::write(scene.warmlog.path("config/c.yaml"), "watch: [secrets]\nencryptionKeyFile: keys").unwrap();
    let files = [
        (format!("{OLD_KEY}\n{}", &NEW_KEY[1..]), "line 2 is not a key of 64 hex digits"),
        (String::new(), "it holds no key"),
        (format!("{OLD_KEY}\n").repeat(2000), "it is over 64 KiB"),
    ];
    for (content, problem) in files {
        fs::write(scene.warmlog.path("config/keys"), content).unwrap();
        let message = scene.warmlog.refusal("run --config config/c.yaml").await;
        assert_has(&message, &["config/keys", problem]);
        assert!(!message.contains("ddcc") && !scene.warmlog.store().exists(), "{message}");
    }
    let message = scene.warmlog.refusal(&format!("run --watch secrets --encryption-key-file {NEW_KEY}")).await;
    assert!(message.contains("itself a key") && !message.contains("ddcc"), "{message}");
}
