//! Sensitive values reach the hook, and nothing else.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde_json::json;
use warmlog_harness::{Answer, until};
use warmlog_store::{Dictionaries, Entry, History, Record, Store};

use crate::scene::{Scene, assert_has, reference};

/// The value, and its base64.
pub const SECRET: [&str; 2] = ["swordfish-4f9a7c21", "c3dvcmRmaXNoLTRmOWE3YzIx"];
/// In an ordinary object, to show that the search finds what is there.
const PUBLIC: &str = "lighthouse-77e1b0d3";

/// Every record, every body decompressed, and every dictionary.
pub fn everything_in(history: &History) -> String {
    let mut dictionaries = HashMap::<_, Dictionaries>::new();
    let mut seen = Vec::new();
    let visit = |entry| {
        let (Entry::Saved(_, record) | Entry::Logged(_, record)) = entry else { return ControlFlow::Continue(()) };
        seen.extend(format!("{record:?}").bytes());
        let plain = |body| Dictionaries::default().unpack(body).unwrap().unwrap_or_default();
        match &record {
            Record::DictionaryTrained { feed, dictionary } => {
                seen.extend(serde_json::from_value::<Vec<u8>>(json!(dictionary)["bytes"].take()).unwrap());
                dictionaries.entry(*feed).or_default().push(dictionary.clone());
            }
            Record::Put { feed, object } | Record::Removed { feed, object } => {
                seen.extend(dictionaries.entry(*feed).or_default().unpack(&object.body).unwrap().unwrap_or_default())
            }
            Record::Requested { exchange, .. } => {
                seen.extend(exchange.request.iter().chain(&exchange.reply).flat_map(plain))
            }
            Record::RemovalQueued { removal, .. } => seen.extend(plain(&removal.object.body)),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    history.read(None, None, visit).unwrap();
    String::from_utf8_lossy(&seen).into()
}

pub fn recorded_text(scene: &Scene) -> String {
    everything_in(&History::of_stopped(&Store::at(scene.warmlog.store()).unwrap()).unwrap())
}

/// The files as they are, and whatever in them looks like a zstd frame, decompressed.
pub fn raw_text(scene: &Scene) -> String {
    let mut text = String::new();
    for (_, bytes) in scene.warmlog.stored_files() {
        text += &String::from_utf8_lossy(&bytes);
        for start in (0..bytes.len()).filter(|start| bytes[*start..].starts_with(&[0x28, 0xB5, 0x2F, 0xFD])) {
            let mut frame = Vec::new();
            let _ = std::io::Read::read_to_end(
                &mut zstd::Decoder::new(&bytes[start..]).unwrap().single_frame(),
                &mut frame,
            );
            text += &String::from_utf8_lossy(&frame);
        }
    }
    text
}

#[tokio::test]
async fn no_secret_value_can_be_found_in_the_store_even_after_decompression() {
    let (scene, _) = Scene::shared("secrets").await;
    let owner = scene.create_set("owner").await;
    scene.api.patch(&scene.url("replicasets/owner"), json!({"metadata": {"annotations": {"note": PUBLIC}}})).await;
    let metadata = |name: &str| json!({"name": name, "annotations": {"applied": SECRET[0]}, "ownerReferences": [reference(&owner)]});
    // Enough of them that a dictionary would be trained.
    for n in 0..110 {
        scene
            .api
            .create(&scene.url("secrets"), json!({"metadata": metadata(&format!("s{n}")), "data": {"key": SECRET[1]}}))
            .await;
    }
    scene
        .api
        .create(&scene.url("configmaps"), json!({"metadata": metadata("settings"), "data": {"key": SECRET[0]}}))
        .await;
    let config = format!(
        "namespaces: [secrets]\nsensitive: [cm]\ncontrollers:\n\
         - {{for: rs, owns: [secrets, cm], hook: '{0}', revision: a, backoff: 1h..1h}}\n\
         - {{for: secrets, hook: '{0}', revision: a, backoff: 1h..1h, notifyRemoved: true}}",
        scene.hook.url
    );
    std::fs::write(scene.warmlog.path("c.yaml"), config).unwrap();
    // A hook's error can quote what it was sent.
    ["owner", "s0"]
        .iter()
        .for_each(|name| scene.hook.answer(name, Answer::With(500, format!("cannot use {}", SECRET[0]))));

    let mut command = scene.warmlog.command("run --config c.yaml");
    command.env("WARMLOG_LOG", "warmlog=trace");
    let run = warmlog_harness::Run::spawn(command);
    let owned = &scene.hook.next("owner").await["owned"];
    assert_eq!(
        [&owned["Secret.v1"][0]["data"]["key"], &owned["ConfigMap.v1"][0]["data"]["key"]],
        [SECRET[1], SECRET[0]]
    );
    scene.touch("secrets/s1").await;
    scene.api.delete(&scene.url("secrets/s0")).await;
    until("the removal to fail", async || {
        scene.warmlog.items("queue").await.iter().any(|key| key["removal"] == true && key["failures"] == 1)
    })
    .await;
    scene.warmlog.settle().await;

    let mut shown = run.log();
    for command in ["get secrets,cm -A -o json", "queue -o json", "status -o json"] {
        shown += &scene.warmlog.text(command).await;
    }
    assert_has(&shown, &["\"s109\"", "withheld"]);
    run.kill().await;
    let decoded = recorded_text(&scene);
    let raw = raw_text(&scene);
    assert!(decoded.contains(PUBLIC) && raw.contains(PUBLIC) && decoded.contains("s109"));
    for (place, text) in [("the output", &shown), ("the records", &decoded), ("the files", &raw)] {
        assert!(!SECRET.iter().any(|secret| text.contains(secret)), "a secret is in {place}");
    }

    // The bodies come back by a list, which still triggers only what changed.
    scene.hook.take();
    scene.touch("secrets/s2").await;
    scene.api.delete(&scene.url("secrets/s3")).await;
    let run = scene.warmlog.run("--config c.yaml").await;
    assert_has(
        &run.log(),
        &["secrets in secrets: listed 108 objects and found 2 differences, because its objects are sensitive"],
    );
    assert_eq!(scene.hook.next("owner").await["owned"]["Secret.v1"][50]["data"]["key"], SECRET[1]);
    let removal = scene.hook.next("s3").await;
    assert_eq!(
        json!([removal["removed"], removal["object"]["kind"], removal["object"]["data"]]),
        json!(["deleted", "Secret", null])
    );
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), ["s2"]);
}
