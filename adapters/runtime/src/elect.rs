//! Takes part in leader election for as long as the engine runs, and then releases the lease.

use std::time::Instant;
use std::{env, fs};

use http::StatusCode;
use jiff::Timestamp;
use tracing::{info, warn};
use warmlog_apimachinery::Namespace;
use warmlog_engine::LeaseObservation;
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::lease::{Candidate, LeaseRecord, Mark, Tenure, Term, Timings};
use warmlog_kube::{ApiError, Cluster, LeaseClient};
use warmlog_store::Log;

use crate::{LeasePlan, StartError};

pub(crate) struct LeaseLock {
    client: LeaseClient,
    /// `namespace/name`.
    pub(crate) name: String,
    timings: Timings,
}

pub(crate) struct Elector {
    lock: LeaseLock,
    handle: Handle,
    candidate: Candidate,
    /// The term that it is for, and the tenure.
    leading: Option<(Term, Tenure)>,
}

/// A claim that the server has taken.
struct Won {
    /// The term that it was written over, if that may have been this process's.
    after: Option<Term>,
    /// The mark that it was written over.
    mark: Option<Mark>,
    sent: Instant,
}

impl LeaseLock {
    pub(crate) fn new(plan: &LeasePlan, cluster: &Cluster) -> Result<Self, StartError> {
        plan.timings.check().map_err(|problem| StartError::Invalid(problem.into()))?;
        let own = || cluster.config().default_namespace.parse::<Namespace>().map_err(StartError::Invalid);
        let namespace = plan.name.namespace.clone().map_or_else(own, Ok)?;
        let name = &plan.name.name;
        // A request that hangs must leave time for another.
        let client = LeaseClient::new(cluster.apart(), namespace.as_str(), name, plan.timings.renew_deadline / 2);
        let name = format!("{}/{name}", namespace.as_str());
        Ok(Self { client, name, timings: plan.timings })
    }

    pub(crate) async fn check_access(&mut self) -> Result<(), StartError> {
        match self.client.read().await {
            Err(cause) if cause.status() == Some(StatusCode::FORBIDDEN) => {
                Err(StartError::Lease { name: self.name.clone(), cause })
            }
            _ => Ok(()),
        }
    }

    /// Holds the engine's controllers back, until the elector wins for them.
    pub(crate) async fn stand(self, identity: String, handle: Handle) -> Elector {
        let name = self.name.clone();
        let own = identity.clone();
        // An engine that has stopped tells why through its driver.
        let _ = handle.call(|engine| engine.require_lease(name, own)).await;
        Elector { candidate: Candidate::new(identity, self.timings), lock: self, handle, leading: None }
    }
}

/// It is the same after a restart on the same store, which so need not wait for its own lease to run out.
pub(crate) fn identity(log: &Log) -> String {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").ok().or_else(|| env::var("HOSTNAME").ok());
    format!("{}_{:016x}", host.as_deref().unwrap_or("warmlog").trim(), log.writer_id())
}

impl Elector {
    /// Campaigns until the engine stops. The lease is released only after `farewell`, in which standbys hear the last news.
    pub(crate) async fn run(mut self, farewell: impl Future) {
        self.handle.clone().while_running(self.campaign()).await;
        self.leading.iter().for_each(|(_, tenure)| tenure.end());
        farewell.await;
        self.release().await;
    }

    /// Each round waits for the engine, so one that is stuck on its disk loses the lease.
    async fn campaign(&mut self) -> Result<(), Stopped> {
        let mut last_error = None;
        loop {
            let mut observed = LeaseObservation::default();
            let won = self.try_to_win(&mut observed).await;
            observed.error = won.as_ref().err().map(ToString::to_string);
            if let Some(error) = observed.error.as_ref().filter(|_| observed.error != last_error) {
                warn!("lease {}: {error}", self.lock.name);
            }
            last_error.clone_from(&observed.error);
            observed.record = self.candidate.seen().cloned();
            self.settle(won.ok().flatten()).await?;
            self.handle.call(|engine| engine.observe_lease(observed)).await?;

            let timings = self.lock.timings;
            let is_leading = self.leading.is_some();
            tokio::time::sleep(timings.jittered_retry(if is_leading { 0.0 } else { fastrand::f64() })).await;
        }
    }

    async fn try_to_win(&mut self, observed: &mut LeaseObservation) -> Result<Option<Won>, ApiError> {
        // The holder's copy is most likely current, which saves a read.
        if self.candidate.is_holder()
            && let Ok(Some(won)) = self.write_claim().await
        {
            return Ok(Some(won));
        }
        let record = self.lock.client.read().await?;
        observed.is_led_by_another = self.candidate.observe(record, Instant::now());
        self.write_claim().await
    }

    async fn write_claim(&mut self) -> Result<Option<Won>, ApiError> {
        let after = self.candidate.term();
        let sent = Instant::now();
        let Some(claim) = self.candidate.claim(sent, Timestamp::now()) else { return Ok(None) };
        let mark = claim.mark.clone();
        let Some(written) = self.write(claim.term(), claim).await? else { return Ok(None) };
        self.candidate.observe(Some(written), Instant::now());
        Ok(self.candidate.is_holder().then_some(Won { after, mark, sent }))
    }

    async fn write(&mut self, term: Term, record: LeaseRecord) -> Result<Option<LeaseRecord>, ApiError> {
        let mark = self.handle.view().mark(term, record.mark.clone());
        self.lock.client.write(LeaseRecord { mark: Some(mark), ..record }).await
    }

    /// Extends the tenure, ends it, or begins one.
    async fn settle(&mut self, won: Option<Won>) -> Result<(), Stopped> {
        let term = self.candidate.term();
        let end = won.as_ref().map(|won| won.sent + self.lock.timings.renew_deadline);
        if let Some((held, tenure)) = &self.leading {
            let is_same_term = self.candidate.is_holder() && Some(held) == term.as_ref();
            if is_same_term && end.map_or_else(|| !tenure.has_lapsed(), |end| tenure.extend(end)) {
                return Ok(());
            }
            tenure.end();
            self.leading = None;
        }
        let (Some(term), Some(end), Some(won)) = (term, end, won) else { return Ok(()) };
        let (term, tenure) = self.leading.insert((term, Tenure::until(end))).clone();
        self.handle
            .call(move |engine| {
                engine.step_down();
                engine.lead(won.after.as_ref(), term, won.mark, tenure);
            })
            .await
    }

    async fn release(mut self) {
        if !self.handle.view().has_wound_down() {
            let problem = "left to run out, because what an attempt had begun may still be under way";
            return self.leading.iter().for_each(|_| warn!("lease {}: {problem}", self.lock.name));
        }
        match self.try_to_release().await {
            Ok(true) => info!("lease {}: released", self.lock.name),
            Ok(false) => {}
            Err(error) => warn!("lease {}: not released, so it is left to run out: {error}", self.lock.name),
        }
    }

    /// It reads first, because the stop may have cut off a renewal that the server went on to make.
    async fn try_to_release(&mut self) -> Result<bool, ApiError> {
        let tries = if self.candidate.is_holder() { 2 } else { 0 };
        for _ in 0..tries {
            self.candidate.observe(self.lock.client.read().await?, Instant::now());
            let Some((term, release)) = self.candidate.term().zip(self.candidate.release(Timestamp::now())) else {
                break;
            };
            if self.write(term, release).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
