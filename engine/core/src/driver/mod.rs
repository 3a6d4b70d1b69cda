//! The one thread that runs the engine and writes the log.
//!
//! It takes the calls that are waiting, commits what they led to, and only then lets anything out:
//! replies, readiness and attempts. That order is what "logged before seen" rests on.

mod handle;
mod observer;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::runtime;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use warmlog_store::record::EpochCause;
use warmlog_store::{Epoch, Log, OpenTails, Position, Record, Stamp, Store, Time};

use crate::controller::Launch;
use crate::lease::Tenure;
use crate::{Engine, State, View};

pub use handle::{Handle, Stopped};
pub use observer::{AttemptTrace, Observer, log_span};

/// Also the most calls in one commit. Each feed and each attempt has at most one waiting.
const WAITING_CALLS: usize = 256;
/// Bounds how late retention, a periodic sweep or a change of the clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A follower that is further behind is cut off.
const UNREAD_COMMITS: usize = 4096;

type AfterCommit = Box<dyn FnOnce() + Send>;
type Call = Box<dyn FnOnce(&mut Engine) -> AfterCommit + Send>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] warmlog_store::Error),
    #[error("cannot start the engine's thread: {0}")]
    Thread(#[from] io::Error),
    #[error("the engine panicked, which is a bug in warmlog")]
    Panicked,
}

struct Published {
    at: Instant,
    epoch: Epoch,
    ready: bool,
    durable: bool,
    view: View,
    tails: OpenTails,
}

pub struct Commit {
    pub time: Time,
    first: Position,
    pub records: Vec<Record>,
}

impl Commit {
    pub fn records(&self) -> impl Iterator<Item = (Stamp, &Record)> {
        let positions = std::iter::successors(Some(self.first), |position| Some(position.next()));
        positions.map(|position| Stamp { time: self.time, position }).zip(&self.records)
    }

    pub fn record(&self, position: Position) -> Option<&Record> {
        self.records.get(usize::try_from(position.get().checked_sub(self.first.get())?).ok()?)
    }
}

/// Owns the engine's thread. Dropping it stops the engine with no grace.
pub struct Driver {
    grace: watch::Sender<Duration>,
    ended: oneshot::Receiver<Result<(), Error>>,
}

/// Starts the engine on a restored state. Attempts run on the caller's tokio runtime.
pub fn spawn<O: Observer>(
    store: Store,
    log: Log,
    state: State,
    observe: impl FnOnce(&State, Handle) -> O,
) -> Result<(Driver, Handle), Error> {
    let (calls, inbox) = mpsc::channel(WAITING_CALLS);
    let (publisher, published) = watch::channel(Published {
        at: Instant::now(),
        epoch: log.epoch(),
        ready: false,
        durable: log.is_durable(),
        view: View::default(),
        tails: log.open_tails(),
    });
    let (grace, stop) = watch::channel(Duration::ZERO);
    let (end, ended) = oneshot::channel();
    let (interrupter, interrupts) = watch::channel(());
    let commits = broadcast::Sender::new(UNREAD_COMMITS);
    let handle = Handle {
        calls,
        published,
        interrupts,
        commits: commits.downgrade(),
        store,
        runtime: runtime::Handle::current(),
    };
    let observer = observe(&state, handle.clone());
    let mut engine = Engine::new(state, log.next_position(), Time::now(), fastrand::Rng::new());
    engine.set_encrypts(log.encrypts());

    let worker = Worker { engine, log, inbox, stop, publisher, interrupter, commits, observer, handle: handle.clone() };
    // Its own runtime, because it blocks on the disk.
    let timers = runtime::Builder::new_current_thread().enable_time().build()?;
    thread::Builder::new().name("warmlog-engine".into()).spawn(move || end.send(timers.block_on(worker.run())))?;
    Ok((Driver { grace, ended }, handle))
}

impl Driver {
    /// Asks the engine to stop, giving running attempts this long. A second call can shorten it.
    pub fn stop(&self, grace: Duration) {
        self.grace.send_replace(grace);
    }

    /// Waits until the log is closed. It can be cancelled, but not awaited to its end twice.
    pub async fn ended(&mut self) -> Result<(), Error> {
        (&mut self.ended).await.unwrap_or(Err(Error::Panicked))
    }
}

struct Worker<O> {
    engine: Engine,
    log: Log,
    inbox: mpsc::Receiver<Call>,
    stop: watch::Receiver<Duration>,
    publisher: watch::Sender<Published>,
    interrupter: watch::Sender<()>,
    commits: broadcast::Sender<Arc<Commit>>,
    observer: O,
    handle: Handle,
}

impl<O: Observer> Worker<O> {
    async fn run(mut self) -> Result<(), Error> {
        let mut replies: Vec<AfterCommit> = Vec::new();
        loop {
            if self.engine.tenure().is_some_and(Tenure::has_lapsed) {
                self.engine.step_down();
            }
            let now = self.engine.now();
            let first = self.log.next_position();
            let effects = self.engine.step();
            let commit = Commit { time: now, first, records: effects.records };
            let began = Instant::now();
            effects.erasure.into_iter().for_each(|erasure| self.log.erase(erasure));
            self.log.commit(now, &commit.records);
            let took = began.elapsed();
            if let Some(cause) = effects.new_epoch.or(self.log.may_recover(now).then_some(EpochCause::Outage)) {
                self.engine.begin_epoch(|state| {
                    self.log.begin_epoch(now, state, cause);
                    self.log.next_position()
                });
            }

            let view = self.engine.view();
            self.observer.committed(&commit, took, &view);
            self.publisher.send_replace(Published {
                at: Instant::now(),
                epoch: self.log.epoch(),
                ready: self.engine.is_ready(),
                durable: self.log.is_durable(),
                view,
                tails: self.log.open_tails(),
            });
            if !commit.records.is_empty() {
                // Sending fails when there is no subscriber.
                let _ = self.commits.send(Arc::new(commit));
            }
            if effects.interrupt {
                self.interrupter.send_replace(());
            }
            for launch in effects.launches {
                let trace = self.observer.launched(&launch.attempt);
                self.handle.spawn(run_attempt(launch, trace, self.engine.tenure().cloned(), self.handle.clone()));
            }
            replies.drain(..).for_each(|reply| reply());
            if effects.stopped {
                self.inbox.close();
                return Ok(self.log.close()?);
            }

            self.log.set_listing(self.engine.is_listing());
            self.log.maintain(now, self.engine.state());
            self.log.note_cursors(now, self.engine.cursors());
            self.take_calls(effects.wake_at, &mut replies).await;
        }
    }

    async fn take_calls(&mut self, wake_at: Option<Time>, replies: &mut Vec<AfterCommit>) {
        let sleep = wake_at.map_or(LONGEST_SLEEP, |at| at.since(Time::now()).min(LONGEST_SLEEP));
        let mut calls = Vec::new();
        let grace = tokio::select! {
            changed = self.stop.changed() => Some(changed.map_or(Duration::ZERO, |()| *self.stop.borrow())),
            _ = self.inbox.recv_many(&mut calls, WAITING_CALLS) => None,
            () = tokio::time::sleep(sleep) => None,
        };
        self.engine.set_time(Time::now());
        if let Some(grace) = grace {
            self.engine.stop(grace);
        }
        replies.extend(calls.into_iter().map(|call| call(&mut self.engine)));
    }
}

async fn run_attempt(launch: Launch, trace: impl AttemptTrace, tenure: Option<Tenure>, handle: Handle) {
    let ticket = launch.attempt.ticket.clone();
    let attempt = async {
        let result = match tenure {
            Some(tenure) => tenure.limit(trace.around(launch.run())).await,
            None => Some(trace.around(launch.run()).await),
        };
        let end = move |engine: &mut Engine| match result {
            Some(result) => trace.during(|| engine.finish(&ticket, result)),
            None => engine.abandon(&ticket),
        };
        handle.call(end).await
    };
    handle.while_running(attempt).await;
}
