//! What can happen next.

use std::time::{Duration, Instant};

use serde_json::json;
use warmlog_engine::Intervention;
use warmlog_engine::cache::Cached;
use warmlog_engine::controller::{Action, Answer, Completed, Failure, Sent};
use warmlog_engine::feed::{Fault, FaultKind, Reply, Request};
use warmlog_engine::lease::Tenure;
use warmlog_engine::listener::{Content, Delivery};
use warmlog_store::Time;
use warmlog_store::record::{EpochCause, ListReason};

use super::cluster::{CONFIGS, Name, Object, SECRET, key, name_of};
use super::connection::Scope;
use super::model::Call;
use super::process::{CONTROLLER, POD_METADATA, Simulation};
use super::schedule::Ending;
use crate::secs;
use crate::server::fault;
use crate::world::{LISTENER, PODS, SETS, led_by_another, own_term};

const NAMES: [Name; 3] = [4, 6, 3];

impl Simulation {
    pub fn take_a_chance(&mut self) {
        let kind = self.rng.usize(..2);
        let wire = self.rng.usize(..self.specs.len());
        let [may_change, may_fail] = self.calm.map(|calm| self.rng.u8(..4) >= calm);
        match self.rng.u16(..1000) {
            0..30 if may_change && self.model.setup.has_reader => self.change_an_object(CONFIGS),
            0..130 if may_change => self.change_an_object(kind),
            130..190 => self.move_the_watch_cache(),
            190..198 if may_fail => self.upset_the_cluster(),
            198..260 => self.move_the_clock(),
            260..278 if may_fail => self.die(),
            278..284 => self.apply_retention(),
            284..304 => self.sync(),
            304..354 if self.model.setup.has_lease => self.contest_the_lease(),
            354..357 if may_fail => self.stop(),
            357 if !self.run.is_stopping => {
                self.commit();
                self.begin_epoch(EpochCause::Outage);
            }
            _ if self.run.wires.is_empty() => {
                let has_controller = self.model.ids.is_none() || self.rng.u8(..10) > 0;
                self.declare(has_controller);
            }
            358..370 if may_fail => self.break_the_connection(wire),
            370..385 => self.intervene(kind),
            385..410 => _ = self.listen(),
            410..445 => self.write(),
            445..545 => self.end_an_attempt(),
            545..620 if self.end_a_reader(true) => {}
            _ => self.exchange(wire),
        }
        // Otherwise the next call shares this one's commit, or a crash comes first.
        if self.rng.u8(..3) > 0 {
            self.commit();
        }
    }

    /// Ends the faults, with no restart unless one is needed for a controller, and lets every attempt succeed.
    pub fn settle(&mut self) {
        self.commit();
        if self.run.is_stopping || !self.model.is_attached {
            self.restart();
            self.declare(true);
        }
        if self.model.setup.has_lease && !self.run.is_leading {
            self.win_the_lease();
        }
        self.ask(Call::Pause(false), Intervention::Resume { controller: CONTROLLER.into() });
        self.cluster.cached = self.cluster.version();
        self.cluster.is_upgrading = false;
        // Enough failures that even a list in pages gives up its connection.
        for wire in Vec::from_iter(0..self.specs.len()).repeat(4) {
            self.commit();
            self.deliver(wire, fault(FaultKind::Other));
            self.run.wires[wire].reply = None;
        }
        for _ in 0..5 {
            self.set_time(self.now + secs(301));
            for wire in Vec::from_iter(0..self.specs.len()).repeat(30) {
                self.exchange(wire);
                self.commit();
            }
            while !self.run.attempts.is_empty() {
                self.end_attempt(0, Ending::Success);
                self.commit();
            }
            while self.end_a_reader(false) {
                self.commit();
            }
            while self.listen() {}
        }
        self.commit();
        self.check_settled();
    }

    fn change_an_object(&mut self, kind: usize) {
        let name = self.rng.u8(..NAMES[kind]);
        let owner = (kind == PODS).then(|| self.rng.u8(..NAMES[SETS]));
        match self.rng.u8(..10) {
            0..3 => self.cluster.delete(kind, name),
            // With no old body to compare, a sensitive feed cannot always tell that nothing changed.
            3 if !self.specs[kind].sensitive => self.cluster.rewrite(kind, name),
            _ => _ = self.cluster.put(kind, name, owner),
        }
        if self.rng.bool() {
            self.move_the_watch_cache();
        }
    }

    fn move_the_watch_cache(&mut self) {
        if self.rng.u8(..self.lag) == 0 {
            self.cluster.cached = self.cluster.version();
        }
    }

    fn upset_the_cluster(&mut self) {
        match self.rng.u8(..8) {
            0 if self.cluster.is_upgrading => self.cluster.is_upgrading = false,
            0 | 2 => {
                self.cluster.release += 1;
                self.cluster.is_upgrading = self.rng.bool();
            }
            1 => self.cluster.restore(self.rng.u64(..=self.cluster.version())),
            _ => self.cluster.forget_events(),
        }
    }

    fn another_time(&mut self) -> Time {
        match self.rng.u8(..40) {
            0 => self.now - Duration::from_millis(self.rng.u64(..1500)),
            1..4 => self.now - secs(self.rng.u64(..5000)),
            4..8 => self.now + secs(self.rng.u64(..1500)),
            8 if self.rng.u8(..4) == 0 => self.now + Duration::from_hours(10),
            _ => self.now + Duration::from_millis(self.rng.u64(..8000)),
        }
    }

    fn move_the_clock(&mut self) {
        let now = self.another_time();
        self.set_time(now);
    }

    /// The process dies, and the world goes on without it.
    fn die(&mut self) {
        self.now = self.another_time();
        for _ in 0..self.rng.u8(..4) {
            let kind = self.rng.usize(..2);
            self.change_an_object(kind);
        }
        if self.model.setup.has_reader {
            self.relink_while_down();
        }
        match self.rng.u8(..40) {
            0 => self.cluster.replace(),
            1 => self.revision = None,
            2..5 => self.revision = Some(self.rng.u8(..3)),
            5..9 => self.upset_the_cluster(),
            _ => {}
        }
        if self.rng.u8(..5) == 0 { self.lose_power() } else { self.restart() }
    }

    fn stop(&mut self) {
        self.run.is_stopping = true;
        self.run.engine.stop(secs(self.rng.u64(..2) * 5));
    }

    fn contest_the_lease(&mut self) {
        if self.run.is_leading {
            if self.rng.u8(..5) == 0 {
                self.run.is_leading = false;
                self.run.attempts.iter_mut().for_each(|running| running.is_cut_off = true);
                self.run.engine.step_down();
            }
        } else if self.rng.bool() {
            self.win_the_lease();
        } else {
            // Another leads, and this process may not be there to see it.
            self.lease.1 = false;
            if self.rng.u8(..4) > 0 {
                self.note(Call::SeeLeader);
                self.run.engine.observe_lease(led_by_another());
            }
        }
    }

    fn win_the_lease(&mut self) {
        let after = self.lease.1.then_some(self.lease.0);
        if after.is_none() {
            self.lease = (self.lease.0 + 1, true);
            self.run.floors = [self.cluster.version(); 2];
        }
        let term = self.lease.0;
        let tenure = Tenure::until(Instant::now() + Duration::from_hours(24));
        self.note(Call::Lead { after, term });
        self.run.engine.lead(after.map(own_term).as_ref(), own_term(term), None, tenure);
        self.run.is_leading = true;
    }

    /// Takes a feed's request to the server, or the reply back, or both.
    fn exchange(&mut self, kind: usize) {
        let wire = &mut self.run.wires[kind];
        if wire.reply.is_none() && wire.is_committed {
            let scope = Scope {
                cluster: &self.cluster,
                kind: if kind == POD_METADATA { PODS } else { kind },
                spec: &self.specs[kind],
            };
            wire.reply = wire.connection.answer(&scope, &wire.request, &mut self.rng);
            if self.rng.u8(..5) == 0 {
                return;
            }
        }
        if matches!(wire.reply, Some(Reply::Ended)) {
            self.set_time(self.now + secs(3));
        }
        // That commit may have ended the run.
        if let Some(reply) = self.run.wires.get_mut(kind).and_then(|wire| wire.reply.take()) {
            self.deliver(kind, reply);
        }
    }

    fn break_the_connection(&mut self, kind: usize) {
        let faults = [FaultKind::Other, FaultKind::Other, FaultKind::Throttled(secs(1)), FaultKind::Forbidden];
        let wire = &mut self.run.wires[kind];
        let ends_cleanly = wire.request == Request::Read && self.rng.bool();
        if wire.is_committed {
            wire.reply = Some(if ends_cleanly { Reply::Ended } else { fault(self.rng.choice(faults).unwrap()) });
        }
    }

    /// What an audit or a repair may rightly conclude from this reply.
    fn note_findings(&mut self, kind: usize, reply: &Reply) {
        let Some(feed) = self.model.feeds.get(kind) else { return };
        let is_restored = feed.last_cursor < self.cluster.restored;
        // The clock may jump before the watch has brought a removal.
        let awaits_removal = matches!(reply, Reply::Audited(_))
            && feed.objects.iter().any(|(name, ours)| self.cluster.newest(kind).get(name) != Some(ours));
        for (holds, reason) in [(is_restored, ListReason::Rewound), (awaits_removal, ListReason::Unproven)] {
            holds.then(|| self.note(Call::Excuse(kind, reason)));
        }
    }

    fn deliver(&mut self, kind: usize, reply: Reply) {
        self.note_findings(kind, &reply);
        let wire = &mut self.run.wires[kind];
        let mut unchecked = 0;
        let floor = self.run.floors.get_mut(kind).unwrap_or(&mut unchecked);
        let call = match (&reply, &wire.request) {
            (Reply::Identified(identity), _) => Some(Call::Identify {
                kind,
                cluster: identity.cluster.system_uid.as_ref().unwrap().as_str().parse().unwrap(),
                release: identity.schema.server.parse().unwrap(),
            }),
            (Reply::Failed(Fault { kind: FaultKind::Expired, .. }), Request::Read | Request::Audit(_)) => {
                *floor = (*floor).max(self.cluster.compacted);
                Some(Call::Excuse(kind, ListReason::Gap))
            }
            (Reply::Failed(Fault { kind: FaultKind::Forbidden, .. }), _) => {
                *floor = (*floor).max(self.cluster.cached);
                None
            }
            (Reply::Probed { lookups, .. }, request) => {
                wire.ended_watches = 0;
                // An object that was deleted while the watch cache lagged looks like one that a restore undid.
                let is_doubtful = matches!(request, Request::Probe { consistent: true, .. })
                    && lookups.iter().any(|sighting| sighting.found.is_none());
                is_doubtful.then_some(Call::Excuse(kind, ListReason::Rewound))
            }
            (Reply::Ended, _) => {
                wire.ended_watches = wire.ended_watches.saturating_add(1);
                (wire.ended_watches >= 2).then_some(Call::Excuse(kind, ListReason::Unproven))
            }
            _ => None,
        };
        call.into_iter().for_each(|call| self.note(call));
        let wire = &mut self.run.wires[kind];
        wire.connection.take_reply(&reply);
        wire.request = self.run.engine.advance(wire.id, reply).unwrap().request;
        wire.connection.take_request(&wire.request);
        wire.is_committed = false;
    }

    fn end_an_attempt(&mut self) {
        let Some(index) = self.rng.choice(0..self.run.attempts.len()) else { return };
        let ending = match self.rng.u8(..16) {
            // One that was cut off may have ended just before.
            _ if self.run.attempts[index].is_cut_off && self.rng.u8(..4) > 0 => Ending::CutOff,
            0..4 => Ending::Failure,
            4 => Ending::FailureUntil(secs(self.rng.u64(..60))),
            5 => Ending::TerminalFailure,
            6 | 7 => Ending::Requeue(secs(self.rng.u64(..60))),
            _ => Ending::Success,
        };
        self.end_attempt(index, ending);
    }

    fn end_attempt(&mut self, index: usize, ending: Ending) {
        let attempt = self.run.attempts.remove(index).attempt;
        self.note(Call::End(name_of(attempt.key()), ending));
        let failure = Failure::new("no").with_detail(SECRET);
        let result = match ending {
            Ending::Success => Ok(Action::await_change()),
            Ending::Requeue(delay) => Ok(Action::requeue(delay)),
            Ending::Failure => Err(failure),
            Ending::FailureUntil(delay) => Err(failure.then(Action::requeue(delay))),
            Ending::TerminalFailure => Err(failure.then(Action::await_change())),
            Ending::Crash | Ending::CutOff => return self.run.engine.abandon(&attempt.ticket),
        };
        self.run.engine.finish(&attempt.ticket, result);
    }

    /// An attempt changes or deletes a Pod. The answer may be lost, or never come.
    fn write(&mut self) {
        let running = self.rng.choice(&self.run.attempts).filter(|running| !running.is_cut_off);
        let Some(attempt) = running.map(|running| running.attempt.clone()).filter(|_| !self.run.is_stopping) else {
            return;
        };
        let owner = name_of(attempt.key());
        let name = self.rng.u8(..NAMES[PODS]);
        let pods = attempt.view.table(self.run.wires[PODS].id).unwrap();
        // A reconciler deletes what it has seen, with a precondition.
        let seen = pods.get(&key(name)).map(|pod| Object::of(pod.envelope()));
        let is_unchanged = seen.as_ref() == self.cluster.newest(PODS).get(&name);
        let doomed = seen.filter(|_| is_unchanged && pods.version() >= Some(self.cluster.restored) && self.rng.bool());
        let method = if doomed.is_some() { "DELETE" } else { "PATCH" }.into();
        let sent = Sent { method, url: format!("/api/v1/namespaces/ns/pods/{name}"), body: SECRET.into() };
        self.run.writers.insert(owner);
        self.run.engine.begin_write(&attempt.ticket, &sent);
        self.commit();

        let body = match doomed {
            Some(Object { uid, .. }) => {
                self.cluster.delete(PODS, name);
                json!({"kind": "Status", "details": {"name": name.to_string(), "uid": uid.to_string()}}).to_string()
            }
            None => self.cluster.put(PODS, name, Some(owner)).json(PODS, name, 0),
        };
        self.last_write = self.cluster.version();
        self.run.written.insert(owner, self.last_write);
        let answer = match self.rng.u8(..8) {
            0 => return,
            1 => None,
            2 => Some(Answer::new(&sent, 504, "".into())),
            _ => Some(Answer::new(&sent, 200, body.into())),
        };
        let now =
            self.cluster.newest(PODS).get(&name).map(|pod| serde_json::from_str(&pod.json(PODS, name, 0)).unwrap());
        let found = (sent.is_unclear(answer.as_ref()) && self.rng.bool()).then(|| Vec::from_iter(now));
        self.run.engine.end_request(&attempt.ticket, &Completed { sent, began: self.now, answer, found });
    }

    fn intervene(&mut self, kind: usize) {
        let controller = CONTROLLER.into();
        let name = self.rng.u8(..NAMES[SETS]);
        let key = key(name).to_string();
        let resource = self.specs[kind].resource.plural.to_string();
        match self.rng.u8(..12) {
            0 => self.ask(Call::Pause(true), Intervention::Pause { controller }),
            1..5 => self.ask(Call::Pause(false), Intervention::Resume { controller }),
            5 => self.ask(Call::RetryAll, Intervention::Retry { controller, key: None }),
            6..8 => self.ask(Call::Retry(name), Intervention::Retry { controller, key: Some(key) }),
            8 | 9 => self.ask(Call::Trigger(name), Intervention::Trigger { controller, key: Some(key) }),
            10 => self.ask(Call::Sweep, Intervention::Trigger { controller, key: None }),
            _ => self.ask(Call::Relist(kind), Intervention::Relist { resource, namespace: None }),
        }
    }

    /// One that is refused must change nothing.
    fn ask(&mut self, call: Call, intervention: Intervention) {
        if self.run.engine.intervene(intervention).is_ok() {
            self.note(call);
        }
    }

    /// Takes one delivery and confirms it. Returns false if there is none.
    fn listen(&mut self) -> bool {
        let Some(Delivery { position, content }) = self.run.engine.deliver(&LISTENER.into(), None) else {
            return false;
        };
        let entry = |pod: &Cached| (name_of(&pod.envelope().key), Object::of(pod.envelope()));
        self.note(match content {
            Content::Reset(pods) => Call::HearAll(pods.iter().map(entry).collect()),
            Content::Put { old, new } => Call::Hear(entry(&new).0, old.map(|old| entry(&old).1), Some(entry(&new).1)),
            Content::Removed(last) => Call::Hear(entry(&last).0, Some(entry(&last).1), None),
        });
        self.run.engine.deliver(&LISTENER.into(), Some(position));
        true
    }
}
