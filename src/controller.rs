//! A typed controller, and how it becomes a reconciler that the engine can run.

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use warmlog_engine::Backoff;
use warmlog_engine::cache::{Cache, Cached, DecodeError};
use warmlog_engine::controller::{Action, Attempt, Departure, Failure, Reads, Reconciler, Relation, Ticket, Tuning};
use warmlog_runtime::{ControllerPlan, Source};
use warmlog_store::Key;

use crate::cache::key_of;
use crate::decoded::Decoded;
use crate::error::BoxError;
use crate::feed::{Feed, Object};
use crate::scope::Link;
use crate::trigger::{DynamicType, Trigger};

type Reconcile<K, Ctx, E> = Box<dyn Fn(Arc<K>, Arc<Ctx>) -> BoxFuture<'static, Result<Action, E>> + Send + Sync>;
type OnRemoved<K, Ctx, E> = Box<dyn Fn(Arc<K>, Departure, Arc<Ctx>) -> BoxFuture<'static, Result<(), E>> + Send + Sync>;
type ErrorPolicy<K, Ctx, E> = Box<dyn Fn(Arc<K>, &E, Arc<Ctx>) -> Action + Send + Sync>;
/// `None` stands for every key.
pub(crate) type Triggers = BoxStream<'static, Option<Key>>;
type Map = Box<dyn Fn(&Cached) -> Result<Vec<Key>, DecodeError> + Send + Sync>;

/// A reconciler, and what makes it run. Give it to [`Manager::add`](crate::manager::Manager::add).
#[must_use = "a controller runs only once it is added to a manager"]
pub struct Controller<K, Ctx, E> {
    name: String,
    primary: Result<Source, String>,
    dyntype: DynamicType,
    /// An owned resource has no mapping function.
    related: Vec<(Result<Source, String>, Option<Map>)>,
    follows_reads: bool,
    /// The lock keeps a controller `Sync`.
    triggers: Mutex<Vec<Triggers>>,
    revision: Option<String>,
    tuning: Tuning,
    /// The first setting that cannot be used.
    problem: Option<String>,
    logic: Logic<K, Ctx, E>,
}

struct Logic<K, Ctx, E> {
    context: Arc<Ctx>,
    reconcile: Reconcile<K, Ctx, E>,
    on_removed: Option<OnRemoved<K, Ctx, E>>,
    error_policy: ErrorPolicy<K, Ctx, E>,
    is_terminal: Box<dyn Fn(&E) -> bool + Send + Sync>,
}

impl<K: Object, Ctx: Send + Sync + 'static, E: Into<BoxError> + 'static> Controller<K, Ctx, E> {
    /// A controller for the objects of `feed`. Its queue is stored under `name`.
    ///
    /// `reconcile` has the signature that kube-runtime asks for. It never runs for an object that is
    /// gone, or twice at once for one key. An error, a panic, a timeout and an object that does not
    /// decode are each a failure of that key alone.
    pub fn new<Reconciling>(
        name: &str,
        feed: Feed<K>,
        reconcile: impl Fn(Arc<K>, Arc<Ctx>) -> Reconciling + Send + Sync + 'static,
        context: Arc<Ctx>,
    ) -> Self
    where
        Reconciling: Future<Output = Result<Action, E>> + Send + 'static,
    {
        let logic = Logic {
            context,
            reconcile: Box::new(move |object, context| reconcile(object, context).boxed()),
            on_removed: None,
            error_policy: Box::new(|_, _, _| Action::backoff()),
            is_terminal: Box::new(|_| false),
        };
        Self {
            name: name.into(),
            dyntype: Arc::new(feed.dyntype),
            primary: feed.source,
            related: Vec::new(),
            follows_reads: false,
            triggers: Mutex::default(),
            revision: None,
            tuning: Tuning::default(),
            problem: None,
            logic,
        }
    }

    /// Runs an object when one of its children in `feed` changes.
    pub fn owns<Child: Object>(mut self, feed: Feed<Child>) -> Self {
        self.related.push((feed.source, None));
        self
    }

    /// Runs the objects that `mapper` names when an object in `feed` changes. It is called for the
    /// old and the new version, on the thread that writes the log, so it must be quick and must not
    /// block. It can read a [`Cache`](crate::cache::Cache) or an [`Index`](crate::cache::Index). If it panics, every key runs.
    pub fn watches<Other: Object, Keys>(
        mut self,
        feed: Feed<Other>,
        mapper: impl Fn(Other) -> Keys + Send + Sync + 'static,
    ) -> Self
    where
        Keys: IntoIterator<Item = ObjectRef<K>>,
    {
        let map = move |cached: &Cached| {
            Ok(mapper(cached.decode()?).into_iter().map(|reference| key_of(&reference)).collect())
        };
        self.related.push((feed.source, Some(Box::new(map))));
        self
    }

    /// Runs a key again when something changes that its last attempt read from a [`Cache`](crate::cache::Cache) or an
    /// [`Index`](crate::cache::Index): an object, an object that was absent, or the members of a selection.
    ///
    /// What each key has read is stored, so this holds across restarts and takeovers. Past 256 reads in one attempt,
    /// the key follows their whole namespace or cache instead. Requests to the API server are not followed, and nor
    /// are the reads of a task that the attempt spawns.
    pub fn follow_reads(mut self) -> Self {
        self.follows_reads = true;
        self
    }

    /// Runs each object that `stream` names, as [`Trigger::reconcile`] does. It is polled while the manager runs.
    pub fn reconcile_on(mut self, stream: impl Stream<Item = ObjectRef<K>> + Send + 'static) -> Self {
        self.triggers.get_mut().push(stream.map(|object| Some(key_of(&object))).boxed());
        self
    }

    /// Runs every object whenever `stream` yields, as [`Trigger::reconcile_all`] does.
    pub fn reconcile_all_on(mut self, stream: impl Stream<Item = ()> + Send + 'static) -> Self {
        self.triggers.get_mut().push(stream.map(|()| None).boxed());
        self
    }

    /// Declares the version of the controller's logic, its closures included. While it stays the same,
    /// a restart runs only the keys that are due. With none, every start runs every key.
    pub fn revision(mut self, revision: &str) -> Self {
        self.revision = Some(revision.into());
        self
    }

    /// Decides what follows an error, in place of the backoff. It can return [`Action::backoff`] to keep that.
    pub fn error_policy(mut self, policy: impl Fn(Arc<K>, &E, Arc<Ctx>) -> Action + Send + Sync + 'static) -> Self {
        self.logic.error_policy = Box::new(policy);
        self
    }

    /// Names the errors that no retry can mend. The key shows as failed, and runs again on a change or in a sweep.
    pub fn terminal_if(mut self, is_terminal: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.logic.is_terminal = Box::new(is_terminal);
        self
    }

    /// Calls `handler` with the last known state of each object that goes, even while the process is down.
    ///
    /// It is retried like an attempt, and runs before a successor of the same name. If it fails with
    /// an error that is not to be retried, the removal is given up. An object that comes and goes inside
    /// a gap is never seen, so cleanup that must not be missed needs a finalizer.
    pub fn on_removed<Handling>(
        mut self,
        handler: impl Fn(Arc<K>, Departure, Arc<Ctx>) -> Handling + Send + Sync + 'static,
    ) -> Self
    where
        Handling: Future<Output = Result<(), E>> + Send + 'static,
    {
        self.logic.on_removed =
            Some(Box::new(move |object, departure, context| handler(object, departure, context).boxed()));
        self
    }

    /// The most attempts at once. The default is 4.
    pub fn concurrency(mut self, workers: usize) -> Self {
        self.tuning.workers =
            self.valid(NonZeroUsize::new(workers), "its concurrency must be at least 1").unwrap_or(self.tuning.workers);
        self
    }

    /// Makes a change wait this long for more, so that a burst is one attempt. Later changes do not extend the wait.
    pub fn debounce(mut self, wait: Duration) -> Self {
        self.tuning.debounce = wait;
        self
    }

    /// How long an attempt may take before it is dropped and fails. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.tuning.timeout = timeout;
        self
    }

    /// The wait after a key's first failure, and the most that it doubles to. The default is 5 seconds and 5 minutes.
    pub fn backoff(mut self, first: Duration, cap: Duration) -> Self {
        let backoff = self
            .valid(Backoff::new(first, cap).ok(), "its first backoff must be above zero, and no longer than the cap");
        self.tuning.backoff = backoff.unwrap_or_default();
        self
    }

    /// Limits retries over all keys. The default is 10 a second, with a burst of 100.
    pub fn retry_rate(mut self, per_second: u32, burst: u32) -> Self {
        if let Some(limits) = self.valid(
            NonZeroU32::new(per_second).zip(NonZeroU32::new(burst)),
            "its retry rate and burst must be at least 1",
        ) {
            (self.tuning.retry_rate, self.tuning.retry_burst) = limits;
        }
        self
    }

    /// Limits the attempts for one key, which holds back a key that triggers itself. The default is 10 a second.
    pub fn key_rate(mut self, per_second: u32) -> Self {
        self.tuning.key_rate =
            self.valid(NonZeroU32::new(per_second), "its key rate must be at least 1").unwrap_or(self.tuning.key_rate);
        self
    }

    /// How often every key runs, changed or not. The default is 10 hours.
    pub fn sweep_every(mut self, interval: Duration) -> Self {
        self.valid((!interval.is_zero()).then_some(()), "its sweep interval must be above zero");
        self.tuning.sweep_every = interval;
        self
    }

    fn valid<T>(&mut self, value: Option<T>, problem: &str) -> Option<T> {
        if value.is_none() {
            self.problem.get_or_insert_with(|| format!("the controller {}: {problem}", self.name));
        }
        value
    }

    pub(crate) fn into_plan(self, link: &Link) -> (Result<ControllerPlan, String>, Trigger<K>, Vec<Triggers>) {
        let trigger = Trigger::new(link.clone(), &self.name, self.dyntype);
        let relate = |(source, map): (Result<Source, String>, Option<Map>)| {
            let watched = |map: Map| {
                let link = link.clone();
                let mapper =
                    move |object: &Cached, view: &Cache, reads: &Reads| link.in_mapping(view, reads, || map(object));
                Relation::Watched(Arc::new(mapper))
            };
            Ok((source?, map.map_or(Relation::Owned, watched)))
        };
        let plan = || {
            self.problem.map_or(Ok(()), Err)?;
            Ok(ControllerPlan {
                name: Some(self.name),
                primary: self.primary?,
                related: self.related.into_iter().map(relate).collect::<Result<_, String>>()?,
                follows_reads: self.follows_reads,
                revision: self.revision,
                removals: self.logic.on_removed.is_some(),
                tuning: self.tuning,
                reconciler: Arc::new(Typed { link: link.clone(), logic: self.logic }),
            })
        };
        (plan(), trigger, self.triggers.into_inner())
    }
}

struct Typed<K, Ctx, E> {
    link: Link,
    logic: Logic<K, Ctx, E>,
}

impl<K: Object, Ctx: Send + Sync + 'static, E: Into<BoxError> + 'static> Reconciler for Typed<K, Ctx, E> {
    fn reconcile(&self, attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        self.link.in_attempt(&attempt, self.logic.run(attempt.clone(), self.link.decoded())).boxed()
    }

    fn reports_requests(&self) -> bool {
        true
    }
}

impl<K: Object, Ctx, E: Into<BoxError>> Logic<K, Ctx, E> {
    async fn run(&self, attempt: Attempt, decoded: &Decoded) -> Result<Action, Failure> {
        let Attempt { object: cached, departure, ticket: Ticket { reads, due: (lane, _), .. }, .. } = &attempt;
        // A later revision may be able to decode a removal, but a successor must not wait for that.
        let undecodable = |error: DecodeError| {
            if attempt.has_successor() { Failure::from(error).then(Action::await_change()) } else { error.into() }
        };
        let object: Arc<K> = decoded.reading(Some(*lane)).get(cached).map_err(undecodable)?;
        let result = match departure.zip(self.on_removed.as_ref()) {
            Some((departure, handler)) => {
                handler(object.clone(), departure, self.context.clone()).await.map(|()| Action::await_change())
            }
            None => (self.reconcile)(object.clone(), self.context.clone()).await,
        };
        result.map_err(|error| {
            // An attempt that waits has not failed, so the error policy is not told.
            let next = if reads.must_wait() || (self.is_terminal)(&error) {
                Action::await_change()
            } else {
                (self.error_policy)(object, &error, self.context.clone())
            };
            Failure::from_error(crate::error::describe(&*error.into())).then(next)
        })
    }
}

impl<K, Ctx, E> fmt::Debug for Controller<K, Ctx, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Controller({})", self.name)
    }
}
