//! What peers say to each other. A later release may add fields to a message, and takes none away.

use std::collections::BTreeMap;
use std::time::Duration;

use semver::Version;
use serde::{Deserialize, Serialize};
use warmlog_engine::health::{FollowingStatus, PeerState};
use warmlog_engine::lease::Term;
use warmlog_engine::replica::Update;
use warmlog_engine::text::clipped;
use warmlog_engine::{View, Wishes};
use warmlog_store::record::{ClusterIdentity, ControllerId};
use warmlog_store::{Record, Stamp, Text};

use crate::PeerError;

/// The most of a peer's own words that a message repeats.
pub(crate) const MAX_NAME_BYTES: usize = 320;

/// Each end's first message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub release: Version,
    /// As in the Lease.
    pub identity: String,
    pub cluster: ClusterIdentity,
    /// `namespace/name`.
    pub lease: Option<String>,
    pub has_feeds: bool,
    pub is_ready: bool,
    pub is_leading: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ask {
    /// The answer is a [`Seed`].
    Seed,
    /// The answer is [`News`], as soon as there is any.
    News(Option<Request>),
}

/// A standby's [`Wishes`]. The removals follow as records.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) term: Term,
    versions: BTreeMap<String, u64>,
    /// The controller of each removal.
    controllers: Vec<Text>,
}

/// The records of a snapshot follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Seed {
    pub(crate) last: Stamp,
}

/// The update's records follow.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct News {
    pub(crate) state: PeerState,
    pub(crate) following: Option<FollowingStatus>,
    /// How long the peer waited for something to tell.
    pub(crate) waited: Duration,
    pub(crate) is_granted: bool,
    /// Without one, the next starts from nothing.
    pub(crate) update: Option<Update>,
}

impl Hello {
    /// That of a process whose store is empty.
    pub fn new(identity: String, cluster: ClusterIdentity, lease: Option<String>) -> Self {
        let release = env!("CARGO_PKG_VERSION").parse().expect("Cargo has checked the version");
        Self { release, identity, cluster, lease, has_feeds: false, is_ready: false, is_leading: false }
    }

    pub(crate) fn as_of(&self, view: &View, is_ready: bool) -> Self {
        let stored = Some(&view.state.cluster).filter(|stored| **stored != ClusterIdentity::default());
        Self {
            cluster: stored.unwrap_or(&self.cluster).clone(),
            has_feeds: view.state.cache().tables().next().is_some(),
            is_ready,
            is_leading: state_of(view) == PeerState::Leading,
            ..self.clone()
        }
    }

    /// Whether `peer` may be told what this process knows. A newer release may, or no upgrade could hand over.
    pub(crate) fn may_tell(&self, peer: &Self) -> Result<(), PeerError> {
        if self.cluster.differs_from(&peer.cluster) {
            return Err(PeerError::OtherCluster);
        }
        match self.lease.as_ref().zip(peer.lease.as_ref()) {
            Some((own, theirs)) if own != theirs => Err(PeerError::OtherLease(clipped(theirs, MAX_NAME_BYTES))),
            _ => Ok(()),
        }
    }

    /// Whether what `peer` says may change this process.
    pub(crate) fn may_believe(&self, peer: &Self) -> Result<(), PeerError> {
        if peer.release.cmp_precedence(&self.release).is_gt() {
            return Err(PeerError::NewerRelease(clipped(&peer.release.to_string(), MAX_NAME_BYTES)));
        }
        self.may_tell(peer)
    }
}

impl Request {
    pub(crate) fn of(term: Term, wishes: &Wishes) -> (Self, Vec<Record>) {
        let records = wishes.removals.iter().map(|(_, removal)| removal.clone());
        let records = records.map(|removal| Record::RemovalQueued { controller: ControllerId(0), removal });
        let controllers = wishes.removals.iter().map(|(controller, _)| controller.clone()).collect();
        (Self { term, versions: wishes.versions.clone(), controllers }, records.collect())
    }

    pub(crate) fn wishes(&self, records: Vec<Record>) -> Option<Wishes> {
        let removal = |record| match record {
            Record::RemovalQueued { removal, .. } => Some(removal),
            _ => None,
        };
        let removals = records.into_iter().map(removal).collect::<Option<Vec<_>>>()?;
        (removals.len() == self.controllers.len()).then_some(())?;
        Some(Wishes {
            versions: self.versions.clone(),
            removals: self.controllers.iter().cloned().zip(removals).collect(),
        })
    }
}

pub(crate) fn state_of(view: &View) -> PeerState {
    match view.lease {
        None => PeerState::Linked,
        Some(_) if view.is_leading() => PeerState::Leading,
        Some(_) => PeerState::Standby,
    }
}
