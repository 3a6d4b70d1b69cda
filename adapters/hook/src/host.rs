//! The run that hooks belong to. It starts a feed when a hook first names a related resource, and ends it when no key
//! has read it for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use tracing::warn;
use warmlog_apimachinery::{Namespace, ResourceName, Selector};
use warmlog_engine::controller::{Attempt, Failure};
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::{State, View};
use warmlog_kube::served;
use warmlog_runtime::{Binding, Part, Source, Wiring};
use warmlog_store::Text;

use crate::caches::Halt;

/// The name of a part is this, and then its resource.
const PART: &str = "related ";
const UNREAD_FEEDS_STAY: Duration = Duration::from_mins(10);
const LOOK_EVERY: Duration = Duration::from_secs(10);

pub struct Host {
    namespaces: BTreeSet<Namespace>,
    namespace_selector: Option<Selector>,
    /// The resources that the run has a cache of from its start.
    declared: parking_lot::Mutex<Vec<ResourceName>>,
    /// The wiring holds the hooks, which hold this.
    run: OnceLock<(Handle, Weak<Wiring>)>,
    /// Many attempts may name one resource at once.
    adding: tokio::sync::Mutex<()>,
}

impl Host {
    /// Its caches cover these namespaces.
    pub fn new(namespaces: BTreeSet<Namespace>, namespace_selector: Option<Selector>) -> Arc<Self> {
        Arc::new(Self {
            namespaces,
            namespace_selector,
            declared: Default::default(),
            run: OnceLock::new(),
            adding: Default::default(),
        })
    }

    /// It comes before the run's controllers join, so that read sets go on with the feeds that they had.
    pub fn attach(self: &Arc<Self>, handle: &Handle, wiring: &Arc<Wiring>) {
        self.run.get_or_init(|| (handle.clone(), Arc::downgrade(wiring)));
        wiring.resume(|name| Some(self.part(resource_of(name)?)));
        let (host, running) = (self.clone(), handle.clone());
        handle.spawn(async move { running.while_running(host.tend()).await });
    }

    pub(crate) fn source(&self, resource: ResourceName) -> Source {
        let Self { namespaces, namespace_selector, .. } = self;
        Source {
            namespaces: namespaces.clone(),
            namespace_selector: namespace_selector.clone(),
            ..Source::new(resource)
        }
    }

    pub fn cache(&self, resource: ResourceName) -> (Source, Binding) {
        self.declared.lock().push(resource.clone());
        (self.source(resource), Binding::default())
    }

    pub(crate) fn run(&self) -> Result<(&Handle, Arc<Wiring>), Failure> {
        let run = self.run.get().and_then(|(handle, wiring)| Some((handle, wiring.upgrade()?)));
        run.ok_or_else(|| Failure::new(Stopped.to_string()))
    }

    /// What the attempt ends with. One that lacks a cache has not failed, and runs again once that has caught up.
    pub(crate) async fn settle(&self, halt: Halt, attempt: &Attempt) -> Failure {
        let failure = match halt {
            Halt::Failed(failure) => failure,
            Halt::NoBody(object) => Failure::new(format!("the body of {object} is not held")),
            Halt::NoCache(resource) => {
                let started = self.start(&resource).await;
                started.iter().for_each(|()| attempt.ticket.reads.note_unserved(&resource.to_string()));
                Failure::new(cannot_watch(&resource) + &started.err().unwrap_or_default())
            }
        };
        failure.with_masked_summary(&attempt.ticket.secrets)
    }

    fn part(&self, resource: ResourceName) -> Part {
        Part { caches: vec![(self.source(resource), Binding::default())], ..Part::default() }
    }

    async fn start(&self, resource: &ResourceName) -> Result<(), String> {
        let (handle, wiring) = self.run().map_err(|failure| failure.text(false))?;
        let name = format!("{PART}{resource}");
        let _turn = self.adding.lock().await;
        if self.declared.lock().contains(resource) || own_parts(&handle.view().state).contains(name.as_str()) {
            return Ok(());
        }
        let (group, version) = (resource.group().unwrap_or_default(), resource.version().unwrap_or_default());
        let found =
            served(wiring.cluster(), group, version, resource.noun()).await.map_err(|error| error.to_string())?;
        found.ok_or("the server has no such resource that can be watched")?;
        wiring.add(name, self.part(resource.clone()), |_| ()).await.map_err(|error| error.to_string())
    }

    /// A standby has the feeds of its leader, so that it can take over with no sweep.
    async fn tend(&self) -> Option<()> {
        let (handle, wiring) = self.run.get()?;
        let mut unread_since = BTreeMap::new();
        let mut refused = BTreeSet::new();
        let mut heard = None;
        loop {
            let is_news = |view: &View| view.is_declared() && view.leaders_parts != heard;
            let _ = tokio::time::timeout(LOOK_EVERY, handle.wait_for(is_news)).await;
            let view = handle.view();
            heard.clone_from(&view.leaders_parts);
            let own = own_parts(&view.state);
            let wanted = match &view.leaders_parts {
                Some(leaders) => BTreeSet::clone(leaders),
                None if view.is_leading() => still_read(&view.state, &mut unread_since),
                None => continue,
            };
            for name in own.difference(&wanted) {
                wiring.upgrade()?.remove(name.to_string(), || ()).await.ok()?;
            }
            for resource in wanted.difference(&own).filter_map(|name| resource_of(name)) {
                if let Err(problem) = self.start(&resource).await
                    && refused.insert(resource.to_string())
                {
                    warn!("cannot watch {resource} as the leader does, so a takeover will sweep: {problem}");
                }
            }
        }
    }
}

/// How the error begins.
pub(crate) fn cannot_watch(resource: &ResourceName) -> String {
    format!("relatedResources: cannot watch {}: ", resource.to_string().trim_end_matches('.'))
}

fn resource_of(part: &str) -> Option<ResourceName> {
    part.strip_prefix(PART)?.parse().ok()
}

fn own_parts(state: &State) -> BTreeSet<Text> {
    state.parts.keys().filter(|name| name.starts_with(PART)).cloned().collect()
}

/// The parts that some key reads, or did until lately.
fn still_read(state: &State, unread_since: &mut BTreeMap<Text, Instant>) -> BTreeSet<Text> {
    let is_read = |name: &Text| {
        let mut reads = state.controllers.values().flat_map(|it| it.read_sets.values()).flat_map(|set| set.iter());
        reads.any(|read| state.parts[name].caches.contains(&read.cache))
    };
    let mut parts = own_parts(state);
    let unread = BTreeSet::from_iter(parts.iter().filter(|name| !is_read(name)).cloned());
    unread_since.retain(|name, _| unread.contains(name));
    for name in unread {
        if unread_since.entry(name.clone()).or_insert_with(Instant::now).elapsed() > UNREAD_FEEDS_STAY {
            parts.remove(&name);
        }
    }
    parts
}
