//! The short form of the soak. `./dev campaign soak` is the long one.

use warmlog_harness::soak;

use crate::scene::Scene;

#[tokio::test]
async fn memory_and_disk_stay_flat_under_a_stream_of_changes() {
    const BUDGET: u64 = 4 << 20;
    let (scene, _) = Scene::shared("soaked").await;
    scene.create_sets(&["a", "b", "c", "d", "e"]).await;
    let soaked = soak(scene.warmlog, &scene.api, Some(scene.namespace), 40_000, BUDGET).await;
    soaked.assert_flat(BUDGET);
    assert!(soaked.attempts > 5);
}
