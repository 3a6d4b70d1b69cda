//! The Website operator is killed, and a ConfigMap changes and a Service goes while it is down.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use warmlog_harness::{ControlPlane, Operator, Warmlog, until};

use crate::{Figures, restart_figures, step};

const SITES: [&str; 6] = ["blog", "docs", "jobs", "news", "shop", "wiki"];

pub async fn demonstrate(plane: &ControlPlane, warmlog: &Warmlog, binary: &Path) -> Figures {
    step(&format!("Creating {} Websites, each with a ConfigMap", SITES.len()));
    let api = plane.api().await;
    let operator = Operator { binary, warmlog, namespace: "sites" };
    api.create_namespace("sites").await;
    operator.install(&api).await;
    for name in SITES {
        operator.create_content(&api, name).await;
        operator.create_site(&api, name, name).await;
    }

    step("website run -n sites");
    let run = operator.run().await;
    until("kube-controller-manager to make the pods", async || {
        api.items("/apis/example.com/v1/namespaces/sites/websites")
            .await
            .iter()
            .all(|site| site["status"]["replicas"] == 1)
    })
    .await;
    warmlog.settle().await;
    run.log().lines().filter(|line| !line.contains("reconciling")).for_each(|line| println!("{line}"));

    step("kill -9, and meanwhile: edit the content of docs, and delete the Service of news");
    run.kill().await;
    api.patch("/api/v1/namespaces/sites/configmaps/docs", json!({"data": {"index.html": "new"}})).await;
    api.delete("/api/v1/namespaces/sites/services/news").await;
    let first_lists = plane.full_lists("/sites/");

    step("The same command again");
    let run = operator.run().await;
    warmlog.settle().await;
    let log = run.log();
    print!("{log}");
    let ran: BTreeSet<_> =
        log.lines().filter_map(|line| Some(line.split_once("reconciling sites/")?.1.to_owned())).collect();
    let figures = restart_figures(
        &run,
        [first_lists, plane.full_lists("/sites/") - first_lists],
        &Vec::from_iter(ran),
        SITES.len(),
    );
    run.stop().await;
    figures
}
