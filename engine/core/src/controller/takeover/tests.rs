//! The bound on a standby's removals, which is tested here because its log line is part of it.

use std::fmt::Debug;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::future::BoxFuture;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Metadata, Subscriber};
use warmlog_apimachinery::Incoming;
use warmlog_store::record::{ControllerId, ControllerSpec, FeedId, FeedSpec, Removal};
use warmlog_store::{Envelope, Fold, Key, Object, Position, Record, Stamp, Time};

use super::MAX_KEPT_REMOVALS;
use crate::controller::{Action, Attempt, Definition, Failure, Reconciler, Tuning};
use crate::lease::LeaseRecord;
use crate::{Engine, LeaseObservation, State};

struct Never;

impl Reconciler for Never {
    fn reconcile(&self, _: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        Box::pin(std::future::pending())
    }
}

struct Errors(mpsc::Sender<String>);

impl Subscriber for Errors {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::ERROR
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn Debug| self.0.send(format!("{value:?}")).unwrap());
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &tracing::span::Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Each is named after its version.
fn standby_with_removals(count: usize) -> Engine {
    let feed = Arc::new(FeedSpec::default());
    let controller = ControllerId(2);
    let spec = ControllerSpec { name: "sets".into(), primary: vec![FeedId(1)], removals: true, ..Default::default() };
    let mut state = State::default();
    state.apply(Stamp::default(), Record::FeedDefined { feed: FeedId(1), spec: feed.clone() });
    state.apply(Stamp::default(), Record::ControllerAttached { controller, spec: Arc::new(spec.clone()) });
    let model = Incoming::parse(r#"{"metadata":{"name":"a","uid":"a","resourceVersion":"1"}}"#, &feed).unwrap();
    for version in (1..=count).map(|version| version.to_string()) {
        let version = version.as_str();
        let key = Key::new(None, version);
        let envelope = Envelope { key, uid: version.into(), version: version.into(), ..model.envelope.clone() };
        let removal = Removal { feed: feed.clone(), object: Arc::new(Object::bare(envelope)) };
        state.apply(Stamp::default(), Record::RemovalQueued { controller, removal });
    }
    let mut engine = Engine::new(state, Position::new(3), Time::default(), fastrand::Rng::with_seed(0));
    engine.require_lease("ns/lease".into(), "this".into());
    let reconciler = Arc::new(Never);
    let tuning = Tuning::default();
    engine.attach(Definition {
        spec,
        routes: Vec::new(),
        reads: Vec::new(),
        follows: None,
        tuning,
        reconciler,
        unserved: Vec::new(),
    });
    engine
}

#[test]
fn past_the_bound_a_standby_drops_its_oldest_removals_and_says_so() {
    let mut engine = standby_with_removals(MAX_KEPT_REMOVALS + 3);
    engine.set_time(Time::default() + Duration::from_mins(1));
    let record = Some(LeaseRecord { holder: "other".into(), ..LeaseRecord::default() });
    let (sender, errors) = mpsc::channel();
    tracing::subscriber::with_default(Errors(sender), || {
        engine.observe_lease(LeaseObservation { record, is_led_by_another: true, error: None });
    });

    let errors = Vec::from_iter(errors.try_iter());
    assert!(matches!(&errors[..], [only] if only.ends_with("drops the oldest 3, starting with 1, 2, 3")), "{errors:?}");
    assert_eq!(engine.health().lease.unwrap().dropped_removals, 3);
    let queue = &engine.state().controllers[&ControllerId(2)].queue;
    assert_eq!(queue.iter().count(), MAX_KEPT_REMOVALS);
    assert!(queue.get(&Key::new(None, "3")).is_none() && queue.get(&Key::new(None, "4")).is_some());
}
