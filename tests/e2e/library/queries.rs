//! Queries, through the library and through `warmlog get`.

use std::fs;
use std::ops::ControlFlow;
use std::process::Stdio;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use warmlog::{Found, Query, QueryError, Reader, WatchEvent};

use super::embedded::Notes;
use crate::scene::{Scene, assert_has};

fn names(found: &[Found]) -> Vec<&str> {
    found.iter().map(Found::name).collect()
}

#[tokio::test]
async fn a_query_visits_collects_and_gathers_its_errors_wherever_the_store_is() {
    let (scene, _) = Scene::shared("query").await;
    scene.create_sets(&["a", "b"]).await;
    let mut manager = scene.manager().await;
    manager.cache(scene.feed::<Pod>());
    manager.cache(scene.feed::<ReplicaSet>());
    let running = scene.start(manager).await;

    let check = async |reader: Reader| {
        let both = Query::new().resource("rs").resource("po").namespace("query");
        assert_eq!(names(&reader.collect(&both.clone().labels("app=b")).await.unwrap()), ["b", "b-0"]);
        assert_eq!(
            names(&reader.collect(&both.clone().fields("metadata.name!=a,status.phase!=Pending")).await.unwrap()),
            ["b"]
        );
        let mut visited = 0;
        reader
            .visit(&both, |_| {
                let _: () = visited += 1;
                ControlFlow::Break(())
            })
            .await
            .unwrap();
        assert_eq!(visited, 1);

        let named = both.clone().resource("svc").name("a").name("b-0");
        assert_eq!(
            reader.collect(&named).await.unwrap_err().to_string(),
            "replicasets.apps \"b-0\" is not in the store in namespace query"
        );
        let mut found = Vec::new();
        let errors = reader
            .visit(&named.clone().continue_on_error(), |object| {
                let _: () = found.push(object);
                ControlFlow::Continue(())
            })
            .await;
        let Err(QueryError::Several(errors)) = errors else { panic!("{errors:?}") };
        assert!(
            names(&found) == ["a", "b-0"]
                && matches!(
                    errors[..],
                    [QueryError::NotFound { .. }, QueryError::NotFound { .. }, QueryError::NotRecorded(_)]
                )
        );
        assert!(matches!(
            reader.collect(&named.ignore_errors(QueryError::is_not_found)).await,
            Err(QueryError::NotRecorded(_))
        ));
        assert_eq!(found[1].decode::<Pod>().unwrap().spec.unwrap().containers[0].name, "app");

        assert_eq!(
            reader.resource(&Query::new().resource("rs").resource("ReplicaSet.apps")).await.unwrap().api_version,
            "apps/v1"
        );
        assert_has(
            &reader.resource(&both).await.unwrap_err().to_string(),
            &["one resource type, but the query has pods (v1), replicasets.apps (v1)"],
        );
        assert_has(
            &reader.collect(&Query::new().object("po", "a-0")).await.unwrap_err().to_string(),
            &["across all namespaces"],
        );
    };
    check(running.reader()).await;
    check(Reader::open(scene.warmlog.store()).await.unwrap()).await;
    running.shutdown().await.unwrap();
    check(Reader::open(scene.warmlog.store()).await.unwrap()).await;
}

#[tokio::test]
async fn a_version_that_was_recorded_is_given_and_otherwise_another_with_a_notice() {
    let (scene, _) = Scene::shared("query-versions").await;
    let spec =
        json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "d"}});
    scene
        .api
        .create(
            "/apis/autoscaling/v2/namespaces/query-versions/horizontalpodautoscalers",
            json!({"metadata": {"name": "h"}, "spec": spec}),
        )
        .await;
    let _run = scene.warmlog.run(&scene.watch("hpa,hpa.v1.autoscaling")).await;
    let reader = Reader::open(scene.warmlog.store()).await.unwrap();
    for (asked, given, notices) in [("v1", "v1", 0), ("v2", "v2", 0), ("v2beta1", "v2", 1)] {
        let notes = Notes::new();
        let query = Query::new().resource(&format!("hpa.{asked}.autoscaling")).namespace("query-versions");
        let noted = notes.clone();
        let found = reader.collect(&query.on_notice(move |notice| noted.push(notice.to_owned()))).await.unwrap();
        assert_eq!(found[0].decode::<serde_json::Value>().unwrap()["apiVersion"], format!("autoscaling/{given}"));
        assert_eq!(notes.take(), ["horizontalpodautoscalers.autoscaling is recorded in v2, not v2beta1"][..notices]);
    }
}

#[tokio::test]
async fn get_reads_manifests_however_they_were_saved() {
    let (scene, _) = Scene::shared("manifests").await;
    scene.create_sets(&["a", "b"]).await;
    let _run = scene.warmlog.run(&scene.watch("pods,rs")).await;
    let warmlog = &scene.warmlog;
    let write = |name: &str, bytes: &[u8]| fs::write(scene.warmlog.path(name), bytes).unwrap();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a-0", "namespace": "manifests"}});
    let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "b"}});
    let yaml = format!(
        "# two\n---\n---\napiVersion: v1 # core\nkind: Pod\nmetadata:\n  name: a-0\n---\n# nothing\n---\n{set}\n---\n"
    );
    let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::create_dir(warmlog.path("folder")).unwrap();
    for (name, bytes) in [
        ("clean.yaml", yaml.clone().into_bytes()),
        ("windows.yaml", format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into_bytes()),
        ("powershell.yaml", utf16),
        (
            "list.json",
            format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [pod, set]}))
                .replace("  ", "\t")
                .into_bytes(),
        ),
        ("stream.json", format!("{pod:#}\n{set:#}\n").into_bytes()),
        (
            "folder/1.json",
            json!({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a-0"}}]})
                .to_string()
                .into_bytes(),
        ),
        ("folder/2.yml", set.to_string().into_bytes()),
        ("folder/empty.yaml", Vec::new()),
        ("folder/README.md", b"not a manifest".to_vec()),
    ] {
        write(name, &bytes);
    }
    for path in ["clean.yaml", "windows.yaml", "powershell.yaml", "list.json", "stream.json", "folder"] {
        assert_eq!(
            warmlog.text(&format!("get -n manifests -o name -f {path}")).await,
            "pod/a-0\nreplicaset.apps/b\n",
            "{path}"
        );
    }
    let piped = warmlog
        .command("get -n manifests -o name -f -")
        .stdin(fs::File::open(warmlog.path("clean.yaml")).unwrap())
        .output()
        .await;
    assert_eq!(piped.unwrap().stdout, b"pod/a-0\nreplicaset.apps/b\n");

    let mut through_pipe = warmlog
        .command("get -n manifests -o name -f /dev/stdin")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    through_pipe
        .stdin
        .take()
        .unwrap()
        .write_all(format!("{}items: [x, 1]\n", "apiVersion: v1\nkind: Pod\nmetadata: {name: a-0}\n").as_bytes())
        .await
        .unwrap();
    assert_eq!(through_pipe.wait_with_output().await.unwrap().stdout, b"pod/a-0\n");
    write("many.yaml", format!("---\n{pod}\n").repeat(1100).as_bytes());
    assert_eq!(warmlog.text("get -o name -f many.yaml").await.lines().count(), 1100);

    write("one.json", pod.to_string().as_bytes());
    assert_eq!(warmlog.json("get -f one.json").await["kind"], "Pod");
    write(
        "faulty.yaml",
        format!(
            "{set}\n---\n\napiVersion: v1\nkind: Pod\nmetadata: {{}}\n---\n{}",
            pod.to_string().replace("a-0", "gone")
        )
        .as_bytes(),
    );
    write("broken.yaml", b"apiVersion: v1\nkind: Pod\nmetadata:\n  name: [a]\n");
    let output = warmlog.output("get -n manifests -o name -f faulty.yaml -f broken.yaml -f none.yaml").await;
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.as_slice()), (Some(1), b"replicaset.apps/b\n".as_slice()));
    assert_has(
        &errors,
        &[
            "error: faulty.yaml:4: the object has no metadata.name\nerror: pods \"gone\" is not",
            "\nerror: broken.yaml:4: ",
            "\nerror: none.yaml: No such file",
        ],
    );
    assert_has(
        &warmlog.refusal("get -n other -f one.json").await,
        &["one.json:1: the object is in namespace manifests, but other was asked for"],
    );
}

#[tokio::test]
async fn a_list_has_a_version_only_if_its_items_share_it() {
    let (scene, _) = Scene::shared("lists").await;
    scene.create_sets(&["a", "b"]).await;
    scene.api.create(&scene.url("secrets"), json!({"metadata": {"name": "s"}, "stringData": {"k": "v"}})).await;
    let _run = scene.warmlog.run(&scene.watch("pods,secrets")).await;
    let warmlog = &scene.warmlog;
    let one = warmlog.json("get po a-0 gone -n lists --ignore-not-found").await;
    assert_eq!(
        (&one["kind"], &one["metadata"]),
        (&json!("List"), &json!({"resourceVersion": one["items"][0]["metadata"]["resourceVersion"]}))
    );
    assert_eq!(warmlog.json("get po -n lists").await["metadata"], json!({}));
    assert_eq!(warmlog.text("get po gone -n lists --ignore-not-found -o json").await, "");

    assert_eq!(
        warmlog.items("get po -n lists --field-selector spec.hostNetwork=false,status.phase=Pending").await.len(),
        2
    );
    let misspelt = warmlog.output("get po -n lists --field-selector status.phaze=Pending").await;
    assert_has(&String::from_utf8_lossy(&misspelt.stderr), &["none of the recorded pods has the field status.phaze"]);
    assert_has(&warmlog.refusal("get secrets -n lists --field-selector data.k=guess").await, &["secrets is sensitive"]);
}

#[tokio::test]
async fn a_watch_follows_one_resource_through_its_selector_until_the_process_stops() {
    let (scene, _) = Scene::shared("following").await;
    scene.create_sets(&["a", "b"]).await;
    let run = scene.warmlog.run(&scene.watch("pods,rs")).await;
    assert_has(&scene.warmlog.refusal("get po,rs -n following -w").await, &["needs one resource type"]);

    let mut command = scene
        .warmlog
        .command("get po -n following -l app=a -w")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(command.stdout.take().unwrap()).lines();
    let mut line =
        async || Vec::from_iter(lines.next_line().await.unwrap().unwrap().split_whitespace().take(2)).join(" ");
    assert_eq!([line().await, line().await], ["EVENT NAME", "ADDED a-0"]);
    let reader = Reader::open(scene.warmlog.store()).await.unwrap();
    let events =
        reader.watch(&Query::new().resource("po").name("b-0").name("later").namespace("following")).await.unwrap();

    scene.touch("pods/a-0").await;
    for app in ["a", "b"] {
        scene.api.patch(&scene.url("pods/b-0"), json!({"metadata": {"labels": {"app": app}}})).await;
    }
    scene.create_pod("later", &scene.api.get(&scene.url("replicasets/b")).await).await;
    assert_eq!([line().await, line().await, line().await], ["MODIFIED a-0", "ADDED b-0", "DELETED b-0"]);
    let events: Vec<_> = events.take(4).try_collect().await.unwrap();
    assert!(
        matches!(&events[..], [WatchEvent::Added(_), WatchEvent::Modified(_), WatchEvent::Modified(_), WatchEvent::Added(last)] if last.name() == "later")
    );

    run.stop().await;
    let ended = command.wait_with_output().await.unwrap();
    assert!(ended.status.code() == Some(1) && String::from_utf8_lossy(&ended.stderr).contains("has stopped"));
    assert_eq!(scene.warmlog.text("get po -n following -w -o name").await, "pod/a-0\npod/b-0\npod/later\n");
}
