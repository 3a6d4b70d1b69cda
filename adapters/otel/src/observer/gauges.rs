//! The gauges of a running engine. They cost nothing until they are collected.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use parking_lot::Mutex;
use warmlog_engine::driver::Handle;
use warmlog_engine::health::{Condition, FollowingStatus};
use warmlog_engine::state::{next_job, places};
use warmlog_engine::text::variant_name;
use warmlog_store::Time;
use warmlog_store::record::{Lane, Work};

use super::Tracked;
use super::attempts::Attempts;
use super::feeds::Open;
use super::queues::Series;
use crate::Meters;

const CONDITIONS: [(Condition, &str); 4] = [
    (Condition::Current, "current"),
    (Condition::Disconnected, "disconnected"),
    (Condition::Behind, "behind"),
    (Condition::Failing, "failing"),
];

/// controller-runtime's two priorities. It gives the low one to a first list and a resync, which are sweeps here.
const DEFAULT_PRIORITY: &str = "0";
const LOW_PRIORITY: &str = "-100";

pub(super) struct GaugeSource {
    pub(super) handle: Handle,
    /// The engine's thread waits for this, so nothing that grows with a queue is done under it.
    pub(super) tracked: Mutex<Tracked>,
}

type Labels = fn(&Series) -> &[KeyValue];
type Backlog<'a, 'w> = &'a mut dyn Iterator<Item = &'w Work>;

pub(super) fn register(meters: &Meters, source: &Arc<GaugeSource>) {
    of_queues(meters, source);
    of_attempts(meters, source);
    of_feeds(meters, source);
    of_store(meters, source);
    of_replicas(meters, source);
}

fn of_queues(meters: &Meters, source: &Arc<GaugeSource>) {
    meters.gauge("workqueue_depth", "Keys that are due and not running, by priority.", source, |source, observe| {
        each_backlog(source, Series::of_queue, |backlog, labels| {
            let now = Time::now();
            let (mut sweeps, mut others) = (0.0, 0.0);
            for lane in backlog.filter_map(|work| due_places(work, now).map(|(lane, _)| lane).min()) {
                *(if lane == Lane::Sweep { &mut sweeps } else { &mut others }) += 1.0;
            }
            for (priority, depth) in [(DEFAULT_PRIORITY, others), (LOW_PRIORITY, sweeps)] {
                observe(depth, &[labels, &[KeyValue::new("priority", priority)]].concat());
            }
        });
    });
    let gauge = |name, help, read: fn(Backlog<'_, '_>) -> f64| {
        meters.gauge(name, help, source, move |source, observe| {
            each_backlog(source, Series::of_controller, |backlog, labels| observe(read(backlog), labels));
        });
    };
    gauge("warmlog_queue_lag_seconds", "The longest wait of a key that is due.", |backlog| {
        let now = Time::now();
        let waits = backlog.flat_map(|work| due_places(work, now)).map(|(_, since)| now.since(since));
        waits.max().unwrap_or_default().as_secs_f64()
    });
    gauge("warmlog_failing_keys", "Keys whose last attempt failed.", |backlog| {
        backlog.filter(|work| next_job(work).1.failures > 0).count() as f64
    });
    meters.gauge("warmlog_controller_paused", "Whether the controller is paused.", source, |source, observe| {
        for stored in source.handle.view().state.controllers.values().filter(|stored| stored.progress.left.is_none()) {
            observe(stored.paused.into(), &[KeyValue::new("controller", stored.spec.name.to_string())]);
        }
    });
    let help = "Keys that are due and wait for a feed, a resource or the hook.";
    meters.gauge("warmlog_waiting_keys", help, source, |source, observe| {
        let view = source.handle.view();
        for (stored, holds) in
            view.holds.iter().filter_map(|(id, holds)| Some((view.state.controllers.get(id)?, holds)))
        {
            for wait in holds.waits(stored, &view.state.cache, Time::now(), |_| None) {
                let labels =
                    [KeyValue::new("controller", stored.spec.name.to_string()), KeyValue::new("for", wait.what)];
                observe(wait.keys as f64, &labels);
            }
        }
    });
    let help = "Changes that the listener has not had yet.";
    meters.gauge("warmlog_listener_backlog", help, source, |source, observe| {
        for (name, listener) in &source.handle.view().state.listeners {
            observe(listener.backlog.len() as f64, &[KeyValue::new("listener", name.to_string())]);
        }
    });
}

fn each_backlog(source: &GaugeSource, labels: Labels, read: impl Fn(Backlog<'_, '_>, &[KeyValue])) {
    let view = source.handle.view();
    for (id, stored) in view.state.controllers.iter().filter(|(_, stored)| stored.progress.left.is_none()) {
        let labels = source.tracked.lock().controllers.get(id).map(|attempts| labels(&attempts.series).to_vec());
        // A standby's queue is no backlog, and must not set off the alerts for one.
        let mut backlog = stored.queue.iter().take_while(|_| !view.is_standing_by).map(|(_, work)| work);
        labels.inspect(|labels| read(&mut backlog, labels));
    }
}

/// The lanes that a key is due in, and since when. A timer that has not fired makes no key due.
fn due_places(work: &Work, now: Time) -> impl Iterator<Item = (Lane, Time)> {
    places(work).map(|(lane, stamp)| (lane, stamp.time)).filter(move |(_, since)| *since <= now)
}

fn of_attempts(meters: &Meters, source: &Arc<GaugeSource>) {
    let gauge = |name, help, labels: Labels, read: fn(&mut Attempts, Time) -> f64| {
        meters.gauge(name, help, source, move |source, observe| {
            let view = source.handle.view();
            for (id, attempts) in &mut source.tracked.lock().controllers {
                if view.state.controllers.get(id).is_some_and(|stored| stored.progress.left.is_none()) {
                    observe(read(attempts, Time::now()), labels(&attempts.series));
                }
            }
        });
    };
    gauge("controller_runtime_active_workers", "Attempts that are running.", Series::of_controller, |attempts, now| {
        attempts.ages(now).count() as f64
    });
    let help = "The time that running attempts have taken so far, summed.";
    gauge("workqueue_unfinished_work_seconds", help, Series::of_queue, |attempts, now| {
        attempts.ages(now).sum::<Duration>().as_secs_f64()
    });
    let help = "The time that the oldest running attempt has taken so far.";
    gauge("workqueue_longest_running_processor_seconds", help, Series::of_queue, |attempts, now| {
        attempts.ages(now).max().unwrap_or_default().as_secs_f64()
    });
    let help = "Keys that ran at least 30 times in this minute or the last.";
    gauge("warmlog_hot_keys", help, Series::of_controller, |attempts, now| attempts.hot.counts(now).hot_keys as f64);
    let help = "The most attempts for one key in this minute or the last.";
    gauge("warmlog_hottest_key_attempts", help, Series::of_controller, |attempts, now| {
        attempts.hot.counts(now).most_attempts.into()
    });
}

fn of_feeds(meters: &Meters, source: &Arc<GaugeSource>) {
    let longest = |name, help, since: fn(&Open) -> Option<Time>| {
        meters.gauge(name, help, source, move |source, observe| {
            let now = Time::now();
            let mut longest = BTreeMap::<_, Duration>::new();
            for open in source.tracked.lock().feeds.open.values() {
                let time = longest.entry(open.resource.clone()).or_default();
                *time = now.since(since(open).unwrap_or(now)).max(*time);
            }
            for (resource, time) in longest {
                observe(time.as_secs_f64(), &[KeyValue::new("resource", resource)]);
            }
        });
    };
    longest("warmlog_feed_lag_seconds", "How long a feed has been behind or cut off.", |open| open.behind_since);
    longest("warmlog_feed_silence_seconds", "The time since a feed logged a change or a cursor.", |open| {
        Some(open.heard)
    });
    meters.gauge("warmlog_feed_objects", "Objects in the cache.", source, |source, observe| {
        for (resource, feeds) in by_resource(source) {
            let objects: usize = feeds.iter().map(|(objects, _)| objects).sum();
            observe(objects as f64, &[KeyValue::new("resource", resource)]);
        }
    });
    meters.gauge("warmlog_feeds", "Open feeds, by state.", source, |source, observe| {
        for (resource, feeds) in by_resource(source) {
            for (wanted, state) in CONDITIONS {
                let count = feeds.iter().filter(|(_, condition)| *condition == wanted).count();
                observe(count as f64, &[KeyValue::new("resource", resource.clone()), KeyValue::new("state", state)]);
            }
        }
    });
}

fn by_resource(source: &GaugeSource) -> BTreeMap<String, Vec<(usize, Condition)>> {
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for (_, table, condition) in source.handle.view().feeds() {
        resources.entry(table.spec.resource.to_string()).or_default().push((table.count(), condition));
    }
    resources
}

fn of_store(meters: &Meters, source: &Arc<GaugeSource>) {
    let gauge = |name, help, read: fn(&GaugeSource) -> Option<f64>| {
        meters.gauge(name, help, source, move |source, observe| _ = read(source).inspect(|value| observe(*value, &[])));
    };
    gauge("warmlog_store_durable", "Whether the log is being written and synced.", |source| {
        Some(source.handle.is_durable().into())
    });
    gauge("warmlog_store_position", "The position of the last record.", |source| {
        Some(source.handle.view().position().get() as f64)
    });
    gauge("warmlog_store_bytes", "The size of the store's folder.", |source| {
        Some(source.handle.store().usage().ok()?.bytes as f64)
    });
    gauge("warmlog_store_history_seconds", "The age of the oldest record that is kept.", |source| {
        Some(Time::now().since(source.handle.store().usage().ok()?.oldest?.time).as_secs_f64())
    });
}

fn of_replicas(meters: &Meters, source: &Arc<GaugeSource>) {
    meters.gauge("warmlog_peer", "Always 1. The labels have each peer and its state.", source, |source, observe| {
        for peer in source.handle.view().peers.iter() {
            observe(
                1.0,
                &[KeyValue::new("peer", peer.address.clone()), KeyValue::new("state", variant_name(peer.state))],
            );
        }
    });
    let gauge = |name, help, read: fn(Option<FollowingStatus>) -> Option<f64>| {
        meters.gauge(name, help, source, move |source, observe| {
            let standby = source.handle.view().lease.filter(|lease| !lease.leading);
            standby.and_then(|lease| read(lease.following)).inspect(|value| observe(*value, &[]));
        });
    };
    gauge("warmlog_standby_lag_seconds", "The age of this standby's copy of the leader's queues.", |following| {
        Some(following?.behind_seconds)
    });
    gauge("warmlog_standby_would_sweep", "Whether this standby would run every key at a takeover.", |following| {
        Some(following.is_none_or(|following| following.would_sweep).into())
    });
    let help = "Removals that this process had no room to keep as a standby.";
    meters.total("warmlog_standby_dropped_removals_total", help, source, |source, observe| {
        source.handle.view().lease.inspect(|lease| observe(lease.dropped_removals, &[]));
    });
}
