//! What a program can do to a controller from outside, and hear from it.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::mpsc::{self, error::TrySendError};
use tracing::warn;
use warmlog_engine::Engine;
use warmlog_engine::controller::Action;
use warmlog_engine::driver::{Commit, Handle};
use warmlog_store::record::Outcome;
use warmlog_store::{Key, Record, Time};

use crate::cache::{key_of, reference_to};
use crate::error::{Error, ErrorKind};
use crate::feed::Object;
use crate::scope::Link;

const MAX_UNREAD_RESULTS: usize = 65_536;
const MAX_TRIGGERS_IN_A_COMMIT: usize = 256;

/// A `K::DynamicType`. Naming that would put a bound on the structs that hold it.
pub(crate) type DynamicType = Arc<dyn Any + Send + Sync>;
type AttemptResult = (Key, Result<Action, Error>);

/// Runs a controller's keys for reasons that the cluster does not show, and tells how its attempts end. Cloning is cheap.
pub struct Trigger<K> {
    link: Link,
    controller: Arc<str>,
    dyntype: DynamicType,
    kind: PhantomData<fn(K)>,
}

impl<K: Resource> Trigger<K> {
    pub(crate) fn new(link: Link, controller: &str, dyntype: DynamicType) -> Self {
        Self { link, controller: controller.into(), dyntype, kind: PhantomData }
    }

    /// Makes one object due, if it is in the cache. It waits for the manager to start, and on return the trigger is logged.
    pub async fn reconcile(&self, object: &ObjectRef<K>) -> Result<(), Error> {
        self.send(vec![Some(key_of(object))]).await
    }

    /// Makes every object due, behind real changes.
    pub async fn reconcile_all(&self) -> Result<(), Error> {
        self.send(vec![None]).await
    }

    /// The result of each attempt that ends from now on, once it is logged. The stream ends with the manager.
    ///
    /// A panic and a timeout are errors too. An attempt that waited for a cache, or was cut off, has no result. The
    /// controller never waits for the stream: past 65,536 unread results it drops new ones, with a warning.
    pub fn results(&self) -> impl Stream<Item = (ObjectRef<K>, Result<Action, Error>)> + Send + Unpin + use<K>
    where
        K: Object,
    {
        let (sender, mut results) = mpsc::channel(MAX_UNREAD_RESULTS);
        let controller = self.controller.clone();
        self.link.on_start(move |handle| {
            if let Ok(commits) = handle.commits() {
                handle.spawn(tell(controller, handle.clone(), commits, sender));
            }
        });
        let dyntype = self.dyntype.downcast_ref::<K::DynamicType>().expect("it is the feed's own").clone();
        let results = stream::poll_fn(move |context| results.poll_recv(context));
        results.map(move |(key, result)| (reference_to(&key, dyntype.clone()), result))
    }

    pub(crate) async fn send_all(self, keys: impl Stream<Item = Option<Key>> + Unpin) {
        let mut batches = keys.ready_chunks(MAX_TRIGGERS_IN_A_COMMIT);
        while let Some(keys) = batches.next().await
            && self.send(keys).await.is_ok()
        {}
    }

    /// `None` stands for every key.
    async fn send(&self, keys: Vec<Option<Key>>) -> Result<(), Error> {
        let controller = self.controller.clone();
        let trigger = move |engine: &mut Engine| keys.into_iter().for_each(|key| engine.trigger(&controller, key));
        let sent = async { self.link.started().await?.call(trigger).await };
        sent.await.map_err(Error::from_cause)
    }
}

async fn tell(
    name: Arc<str>,
    handle: Handle,
    mut commits: broadcast::Receiver<Arc<Commit>>,
    results: mpsc::Sender<AttemptResult>,
) {
    let find = || handle.view().state.controllers.iter().find(|(_, it)| it.spec.name == *name).map(|(id, _)| *id);
    let mut own = find();
    let mut is_dropping = false;
    while !results.is_closed() {
        let commit = match commits.recv().await {
            Ok(commit) => commit,
            Err(RecvError::Closed) => return,
            Err(RecvError::Lagged(_)) => {
                warn!("controller {name}: its stream of results has skipped some, because the runtime is busy");
                own = find();
                continue;
            }
        };
        for record in &commit.records {
            match record {
                Record::ControllerAttached { controller, spec } if spec.name == *name => own = Some(*controller),
                Record::AttemptEnded { controller, key, outcome } if own == Some(*controller) => {
                    let Some(result) = result_of(outcome, commit.time) else { continue };
                    let is_full = matches!(results.try_send((key.clone(), result)), Err(TrySendError::Full(_)));
                    if is_full && !is_dropping {
                        warn!("controller {name}: its stream of results is not read, so new ones are dropped");
                    }
                    is_dropping = is_full;
                }
                _ => {}
            }
        }
    }
}

fn result_of(outcome: &Outcome, ended: Time) -> Option<Result<Action, Error>> {
    let failed = |error: &str| Some(Err(Error::new(ErrorKind::Reconcile, error)));
    match outcome {
        Outcome::Succeeded { requeue_at: Some(at) } => Some(Ok(Action::requeue(at.since(ended)))),
        Outcome::Succeeded { requeue_at: None } => Some(Ok(Action::await_change())),
        Outcome::Failed { error, .. } => failed(error),
        Outcome::Crashed { .. } => failed("the process died during the attempt"),
        Outcome::Abandoned => None,
    }
}

impl<K> Clone for Trigger<K> {
    fn clone(&self) -> Self {
        Self {
            link: self.link.clone(),
            controller: self.controller.clone(),
            dyntype: self.dyntype.clone(),
            kind: PhantomData,
        }
    }
}

impl<K> fmt::Debug for Trigger<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trigger({})", self.controller)
    }
}
