//! The gauges of a running engine. They cost nothing until they are collected.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry::KeyValue;
use warmlog_store::{Store, Time};

use super::attempts::Attempts;
use super::feeds::Open;
use super::queues::Series;
use super::{Meters, Tracked};
use crate::Standing;
use crate::controller::{next_job, places};
use crate::driver::Handle;
use crate::state::ControllerState;

const STANDINGS: [(Standing, &str); 4] = [
    (Standing::Current, "current"),
    (Standing::Disconnected, "disconnected"),
    (Standing::Behind, "behind"),
    (Standing::Failing, "failing"),
];

pub(super) struct Gauged {
    pub(super) handle: Handle,
    pub(super) store: Store,
    /// The engine's thread waits for this, so nothing that grows with a queue is done under it.
    pub(super) tracked: Mutex<Tracked>,
}

type Labels = fn(&Series) -> &[KeyValue];

pub(super) fn register(meters: &Meters, gauged: &Arc<Gauged>) {
    of_queues(meters, gauged);
    of_attempts(meters, gauged);
    of_feeds(meters, gauged);
    of_store(meters, gauged);
}

fn of_queues(meters: &Meters, gauged: &Arc<Gauged>) {
    let gauge = |name, help, labels: Labels, read: fn(&ControllerState) -> f64| {
        meters.gauge(name, help, gauged, move |gauged, observe| {
            let view = gauged.handle.view();
            for (id, stored) in view.state.controllers.iter().filter(|(_, stored)| stored.progress.left.is_none()) {
                let labels = gauged.tracked().controllers.get(id).map(|attempts| labels(&attempts.series).to_vec());
                // A standby's queue is no backlog, and must not set off the alerts for one.
                labels.inspect(|labels| observe(if view.is_standing_by { 0.0 } else { read(stored) }, labels));
            }
        });
    };
    gauge("workqueue_depth", "Keys that are due and not running.", Series::of_queue, |stored| {
        waits(stored).count() as f64
    });
    gauge("warmlog_queue_lag_seconds", "The longest wait of a key that is due.", Series::of_controller, |stored| {
        waits(stored).max().unwrap_or_default().as_secs_f64()
    });
    gauge("warmlog_failing_keys", "Keys whose last attempt failed.", Series::of_controller, |stored| {
        stored.queue.iter().filter(|(_, work)| next_job(work).1.failures > 0).count() as f64
    });
    meters.gauge("warmlog_controller_paused", "Whether the controller is paused.", gauged, |gauged, observe| {
        for stored in gauged.handle.view().state.controllers.values().filter(|stored| stored.progress.left.is_none()) {
            observe(stored.paused.into(), &[KeyValue::new("controller", stored.spec.name.to_string())]);
        }
    });
    let help = "Keys that are due and wait for a feed, a resource or the hook.";
    meters.gauge("warmlog_waiting_keys", help, gauged, |gauged, observe| {
        let view = gauged.handle.view();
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
    meters.gauge("warmlog_listener_backlog", help, gauged, |gauged, observe| {
        for (name, listener) in &gauged.handle.view().state.listeners {
            observe(listener.backlog.len() as f64, &[KeyValue::new("listener", name.to_string())]);
        }
    });
}

/// How long each key that is due has waited. A timer that has not fired makes no key due.
fn waits(stored: &ControllerState) -> impl Iterator<Item = Duration> {
    let now = Time::now();
    let due = stored.queue.iter().filter_map(|(_, work)| places(work).map(|(_, stamp)| stamp.time).min());
    due.filter(move |since| *since <= now).map(move |since| now.since(since))
}

fn of_attempts(meters: &Meters, gauged: &Arc<Gauged>) {
    let gauge = |name, help, labels: Labels, read: fn(&mut Attempts, Time) -> f64| {
        meters.gauge(name, help, gauged, move |gauged, observe| {
            let view = gauged.handle.view();
            for (id, attempts) in &mut gauged.tracked().controllers {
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
    gauge("warmlog_hot_keys", help, Series::of_controller, |attempts, now| attempts.hot.heat(now).hot_keys as f64);
    let help = "The most attempts for one key in this minute or the last.";
    gauge("warmlog_hottest_key_attempts", help, Series::of_controller, |attempts, now| {
        attempts.hot.heat(now).most_attempts.into()
    });
}

fn of_feeds(meters: &Meters, gauged: &Arc<Gauged>) {
    let longest = |name, help, since: fn(&Open) -> Option<Time>| {
        meters.gauge(name, help, gauged, move |gauged, observe| {
            let (now, mut longest) = (Time::now(), BTreeMap::<_, Duration>::new());
            for open in gauged.tracked().feeds.open.values() {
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
    meters.gauge("warmlog_feed_objects", "Objects in the cache.", gauged, |gauged, observe| {
        for (resource, feeds) in by_resource(gauged) {
            let objects: usize = feeds.iter().map(|(objects, _)| objects).sum();
            observe(objects as f64, &[KeyValue::new("resource", resource)]);
        }
    });
    meters.gauge("warmlog_feeds", "Open feeds, by state.", gauged, |gauged, observe| {
        for (resource, feeds) in by_resource(gauged) {
            for (wanted, state) in STANDINGS {
                let count = feeds.iter().filter(|(_, standing)| *standing == wanted).count();
                observe(count as f64, &[KeyValue::new("resource", resource.clone()), KeyValue::new("state", state)]);
            }
        }
    });
}

/// The object count and the standing of each open feed.
fn by_resource(gauged: &Gauged) -> BTreeMap<String, Vec<(usize, Standing)>> {
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for (_, table, standing) in gauged.handle.view().feeds() {
        resources.entry(table.spec.resource.to_string()).or_default().push((table.count(), standing));
    }
    resources
}

fn of_store(meters: &Meters, gauged: &Arc<Gauged>) {
    let gauge = |name, help, read: fn(&Gauged) -> Option<f64>| {
        meters.gauge(name, help, gauged, move |gauged, observe| _ = read(gauged).inspect(|value| observe(*value, &[])));
    };
    gauge("warmlog_store_durable", "Whether the log is being written and synced.", |gauged| {
        Some(gauged.handle.is_durable().into())
    });
    gauge("warmlog_store_position", "The position of the last record.", |gauged| {
        Some(gauged.handle.view().position().get() as f64)
    });
    gauge("warmlog_store_bytes", "The size of the store's folder.", |gauged| {
        Some(gauged.store.usage().ok()?.bytes as f64)
    });
    gauge("warmlog_store_history_seconds", "The age of the oldest record that is kept.", |gauged| {
        Some(Time::now().since(gauged.store.usage().ok()?.oldest?.time).as_secs_f64())
    });
}
