//! Keeping a link to each address that the peers' names stand for, and telling the engine how each is.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;
use tracing::{info, warn};
use warmlog_engine::driver::{Handle, Stopped};
use warmlog_engine::health::{PeerState, PeerStatus};
use warmlog_engine::text::{clipped, printable};

use crate::ask::keep_asking;
use crate::protocol::MAX_NAME_BYTES;
use crate::{Hello, PeerError, PeerName, Station};

const RESOLVE_EVERY: Duration = Duration::from_secs(2);
const PUBLISH_EVERY: Duration = Duration::from_millis(250);
const REDIAL_AFTER: Duration = Duration::from_millis(500);
/// For an address that leads to this process, or to a peer that has a link already.
const REDIAL_SPARE_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Dialer {
    station: Station,
    own: Hello,
    handle: Handle,
    /// By address, or by a name that does not resolve.
    statuses: Mutex<BTreeMap<String, PeerStatus>>,
}

impl Dialer {
    pub(crate) async fn run(names: Vec<PeerName>, station: Station, own: Hello, handle: Handle) {
        let dialer = Arc::new(Self { station, own, handle, statuses: Mutex::default() });
        tokio::select! {
            () = dialer.follow_names(&names) => {}
            _ = dialer.publish() => {}
        }
    }

    async fn publish(&self) -> Result<(), Stopped> {
        let mut published = Vec::new();
        loop {
            sleep(PUBLISH_EVERY).await;
            let statuses = Vec::from_iter(self.statuses.lock().values().cloned());
            if statuses != published {
                published.clone_from(&statuses);
                self.handle.call(|engine| engine.observe_peers(statuses)).await?;
            }
        }
    }

    async fn follow_names(self: &Arc<Self>, names: &[PeerName]) {
        let mut tasks = JoinSet::new();
        let mut dialled = BTreeMap::<SocketAddr, AbortHandle>::new();
        loop {
            let mut addresses = BTreeSet::new();
            let mut unresolved = Vec::new();
            for (name, found) in names.iter().zip(join_all(names.iter().map(PeerName::resolve)).await) {
                match found {
                    Ok(found) => addresses.extend(found),
                    Err(error) => {
                        unresolved.push(name.to_string());
                        self.note_failure(name.to_string(), &PeerError::Unreachable(error));
                    }
                }
            }
            // A link that works outlasts a fault of DNS, and the last moments of a pod.
            let has_link = |address: &SocketAddr| self.statuses.lock().get(&address.to_string()).is_some_and(is_linked);
            let gone = dialled.extract_if(.., |address, _| !addresses.contains(address) && !has_link(address));
            gone.for_each(|(_, task)| task.abort());
            for address in addresses {
                dialled.entry(address).or_insert_with(|| tasks.spawn(self.clone().keep_dialling(address)));
            }
            while tasks.try_join_next().is_some() {}
            let shown = BTreeSet::from_iter(dialled.keys().map(ToString::to_string).chain(unresolved));
            self.statuses.lock().retain(|address, _| shown.contains(address));
            sleep(RESOLVE_EVERY).await;
        }
    }

    async fn keep_dialling(self: Arc<Self>, address: SocketAddr) {
        loop {
            match self.dial(address).await {
                Ok(()) => sleep(REDIAL_SPARE_AFTER).await,
                Err(PeerError::Rotated) => {}
                Err(error) => {
                    self.note_failure(address.to_string(), &error);
                    sleep(REDIAL_AFTER).await;
                }
            }
        }
    }

    /// It succeeds only for an address that is spare.
    async fn dial(&self, address: SocketAddr) -> Result<(), PeerError> {
        let own = self.own.as_of(&self.handle.view(), self.handle.is_ready());
        let (link, peer) = self.station.dial(address, &own).await?;
        own.may_believe(&peer)?;
        let address = address.to_string();
        if !self.admit(&address, &peer) {
            return Ok(());
        }
        let show = |state, following| {
            if let Some(status) = self.statuses.lock().get_mut(&address) {
                if status.error.take().is_some() {
                    info!("peer {address}: linked again");
                }
                status.state = state;
                status.following = following;
            }
        };
        keep_asking(link, &self.handle, show).await.map(drop)
    }

    /// Over two links to one leader, an older report could come after a newer.
    fn admit(&self, address: &str, peer: &Hello) -> bool {
        let identity = clipped(&peer.identity, MAX_NAME_BYTES);
        let mut statuses = self.statuses.lock();
        let before = statuses.remove(address).filter(|before| before.identity.as_ref() == Some(&identity));
        let is_known = |other: &PeerStatus| is_linked(other) && other.identity.as_ref() == Some(&identity);
        if peer.identity == self.own.identity || statuses.values().any(is_known) {
            return false;
        }
        if before.is_none() {
            info!("peer {address}: linked with {}", printable(&identity));
        }
        let status = PeerStatus {
            address: address.into(),
            identity: Some(identity),
            release: Some(clipped(&peer.release.to_string(), MAX_NAME_BYTES)),
            state: PeerState::Linked,
            ..before.unwrap_or_default()
        };
        statuses.insert(address.into(), status);
        true
    }

    fn note_failure(&self, address: String, error: &PeerError) {
        let state = if error.is_refusal() { PeerState::Refused } else { PeerState::Unreachable };
        let reason = error.to_string();
        let mut statuses = self.statuses.lock();
        let status = statuses.entry(address.clone()).or_default();
        match state {
            _ if status.error.as_ref() == Some(&reason) => {}
            PeerState::Refused => warn!("peer {address} is refused: {}", printable(&reason)),
            _ => info!("peer {address} is unreachable: {}", printable(&reason)),
        }
        *status = PeerStatus { address, state, following: None, error: Some(reason), ..status.clone() };
    }
}

fn is_linked(status: &PeerStatus) -> bool {
    !matches!(status.state, PeerState::Refused | PeerState::Unreachable)
}
