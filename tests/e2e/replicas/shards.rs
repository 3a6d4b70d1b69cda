//! Two runs that split the objects by a label.

use serde_json::json;

use crate::scene::Scene;

#[tokio::test]
async fn an_object_that_moves_leaves_one_shard_and_joins_the_other_even_while_both_are_down() {
    let (left, _) = Scene::shared("sharded").await;
    let right = left.replica().await;
    left.create_sets(&["a", "b"]).await;
    let assign = async |set: &str, shard: &str| {
        for path in [format!("pods/{set}-0"), format!("replicasets/{set}")] {
            left.api.patch(&left.url(&path), json!({"metadata": {"labels": {"shard": shard}}})).await;
        }
    };
    let start = async |scene: &Scene, shard| {
        let run = scene.warmlog.run(&scene.candidate(shard, &format!("-l shard={shard} --notify-removed"))).await;
        scene.until_leading().await;
        run
    };
    assign("a", "left").await;
    assign("b", "right").await;
    let runs = [start(&left, "left").await, start(&right, "right").await];
    assert_eq!([left.hook.take_names(), right.hook.take_names()], [["a"], ["b"]]);

    let until_moved = async |from: &Scene, to: &Scene| {
        let removal = loop {
            if let Some(removed) = from.hook.next("a").await.get("removed") {
                break removed.clone();
            }
        };
        assert_eq!(removal, "leftScope");
        while to.hook.next("a").await["owned"]["Pod.v1"][0]["metadata"]["name"] != "a-0" {}
        for scene in [from, to] {
            scene.warmlog.settle().await;
            assert!(scene.hook.take_names().iter().all(|name| name == "a"));
        }
    };
    assign("a", "right").await;
    until_moved(&left, &right).await;

    for run in runs {
        run.kill().await;
    }
    assign("a", "left").await;
    let _runs = [start(&left, "left").await, start(&right, "right").await];
    until_moved(&right, &left).await;
    let held = async |scene: &Scene| scene.warmlog.text("get rs -n sharded -o name").await;
    assert_eq!([held(&left).await, held(&right).await], ["replicaset.apps/a\n", "replicaset.apps/b\n"]);
}
