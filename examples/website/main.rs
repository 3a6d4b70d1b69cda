//! An operator that serves static sites. `examples/website/README.md` shows how to run it.

mod children;
mod crd;
mod reconcile;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::runtime::events::Recorder;
use kube::{CustomResourceExt, ResourceExt};
use warmlog::{Controller, Feed, Manager, Object, Ops};

use crate::children::MANAGED;
use crate::crd::Website;
use crate::reconcile::{Context, is_invalid, reconcile};

const NAME: &str = "website-operator";

#[derive(Parser)]
enum Command {
    /// Print the CustomResourceDefinition
    Crd,
    /// Run the operator
    Run {
        /// warmlog's folder
        #[arg(long)]
        store: PathBuf,
        /// The one namespace to serve [default: all]
        #[arg(short, long)]
        namespace: Option<String>,
        /// Where /livez and /readyz listen
        #[arg(long, default_value = "127.0.0.1:0")]
        probes: SocketAddr,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Command::Run { store, namespace, probes } = Command::parse() else {
        print!("{}", serde_saphyr::to_string(&Website::crd())?);
        return Ok(());
    };
    tracing_subscriber::fmt().with_target(false).with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();
    let namespace = namespace.as_deref();

    let mut manager = Manager::builder(store).probes(probes).build().await?;
    let client = manager.client();
    let context = Context {
        ops: Ops::new(client.clone(), NAME),
        recorder: Recorder::new(client.clone(), NAME.into()),
        contents: manager.cache(feed(namespace)),
        client,
    };
    let sites_by_content =
        manager.index(feed(namespace), "content", 1, |site: &Website| [qualified(site, &site.spec.content)]);

    manager.add(
        Controller::new("website", feed(namespace).on_generation_change(), reconcile, Arc::new(context))
            .owns(feed::<Deployment>(namespace).labels(MANAGED))
            .owns(feed::<Service>(namespace).labels(MANAGED))
            .watches(feed::<ConfigMap>(namespace), move |map| sites_by_content.refs(&qualified(&map, &map.name_any())))
            .terminal_if(is_invalid)
            .revision("1"),
    );
    Ok(manager.run().await?)
}

fn feed<K: Object<DynamicType = ()>>(namespace: Option<&str>) -> Feed<K> {
    namespace.into_iter().fold(Feed::all().drop_managed_fields(), Feed::namespace)
}

/// A name in the namespace of `object`.
fn qualified(object: &impl ResourceExt, name: &str) -> String {
    format!("{}/{name}", object.namespace().unwrap_or_default())
}
