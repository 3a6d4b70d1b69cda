//! What the operator watches, and what it runs. A run and a replay share it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use kube::runtime::events::Recorder;
use warmlog::{Controller, Feed, Manager, Object, Ops};

use super::children::MANAGED;
use super::reconcile::{Context, is_invalid, reconcile};

const NAME: &str = "website-operator";

pub fn set_up(manager: &mut Manager, namespace: Option<&str>) {
    let context = context(manager, namespace);
    manager.add(
        Controller::new("website", feed(namespace).on_generation_change(), reconcile, context)
            .owns(feed::<Deployment>(namespace).labels(MANAGED))
            .owns(feed::<Service>(namespace).labels(MANAGED))
            .follow_reads()
            .terminal_if(is_invalid)
            .revision("1"),
    );
}

pub fn context(manager: &mut Manager, namespace: Option<&str>) -> Arc<Context> {
    let client = manager.client();
    Arc::new(Context {
        ops: Ops::new(client.clone(), NAME),
        recorder: Recorder::new(client.clone(), NAME.into()),
        contents: manager.cache(feed(namespace)),
        client,
    })
}

fn feed<K: Object<DynamicType = ()>>(namespace: Option<&str>) -> Feed<K> {
    namespace.into_iter().fold(Feed::all().drop_managed_fields(), Feed::namespace)
}
