//! Copying a peer's state, for a store that has none.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::SocketAddr;

use futures::future::join_all;
use tracing::{info, warn};
use warmlog_engine::State;
use warmlog_engine::text::printable;
use warmlog_store::Fold;

use crate::protocol::{Ask, Seed};
use crate::{Hello, PeerError, PeerName, Station};

/// A peer that has a state to give.
pub struct Offer {
    pub address: SocketAddr,
    station: Station,
    own: Hello,
}

/// The leader's comes first, because it has the queue. Then come those of peers that are ready.
pub(crate) async fn offers(names: &[PeerName], station: &Station, own: &Hello) -> Vec<Offer> {
    let addresses =
        BTreeSet::from_iter(join_all(names.iter().map(PeerName::resolve)).await.into_iter().flatten().flatten());
    let greet = async |address| {
        let greeted = station.dial(address, own).await.and_then(|(_, peer)| own.may_believe(&peer).map(|()| peer));
        if let Some(error) = greeted.as_ref().err().filter(|error| error.is_refusal()) {
            warn!("the store is not seeded from peer {address}: {}", printable(&error.to_string()));
        }
        Some((address, greeted.ok().filter(|peer| peer.has_feeds)?))
    };
    let mut peers = Vec::from_iter(join_all(addresses.into_iter().map(greet)).await.into_iter().flatten());
    peers.sort_by_key(|(_, peer)| Reverse((peer.is_leading, peer.is_ready)));
    if peers.is_empty() && !names.is_empty() {
        info!("no peer has a state to seed the store with");
    }
    peers.into_iter().map(|(address, _)| Offer { address, station: station.clone(), own: own.clone() }).collect()
}

impl Offer {
    /// It dials anew, because other offers may have been tried first.
    pub async fn take(&self) -> Result<State, PeerError> {
        let (mut link, peer) = self.station.dial(self.address, &self.own).await?;
        self.own.may_believe(&peer)?;
        link.send(&Ask::Seed, []).await?;
        let mut state = State::default();
        link.receive(|Seed { last }, record| state.apply(*last, record)).await?;
        Ok(state)
    }
}
