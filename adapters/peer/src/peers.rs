//! All that a run does with its peers, from before its store is opened until it has stopped.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::{info, warn};
use warmlog_engine::driver::Handle;
use warmlog_store::Keyring;

use crate::answer::answer_all;
use crate::dial::Dialer;
use crate::{Hello, Offer, PeerName, PeerPlan, SetupError, Station, Trust, seed};

const READ_TOKENS_EVERY: Duration = Duration::from_secs(1);
const BACKLOG: u32 = 128;

pub struct Peers {
    names: Vec<PeerName>,
    /// It does not listen before there is an engine, so that replicas which start together wait for no seed.
    socket: Option<(SocketAddr, TcpSocket)>,
    token_file: PathBuf,
    trust: watch::Sender<Option<Arc<Trust>>>,
    station: Station,
}

impl Peers {
    /// Finds whatever is wrong with the plan. `None` for a run that has no peers.
    pub fn prepare(plan: &PeerPlan, keys: Keyring, max_bytes: u64) -> Result<Option<Self>, SetupError> {
        let token_file = match (plan.token_file.clone(), plan.listen.is_some() || !plan.names.is_empty()) {
            (None, false) => return Ok(None),
            (None, true) => return Err(SetupError::NoToken),
            (Some(_), false) => return Err(SetupError::NoPeers),
            (Some(path), true) => path,
        };
        let trust = watch::Sender::new(Some(Arc::new(Trust::read(&token_file)?)));
        let bound = |address| bind(address).map_err(|cause| SetupError::Bind(address, cause));
        let socket = plan.listen.map(bound).transpose()?;
        let station = Station { trust: trust.subscribe(), keys, max_bytes };
        Ok(Some(Self { names: plan.names.clone(), socket, token_file, trust, station }))
    }

    /// The peers that could seed the store, the best first.
    pub async fn offers(&self, own: &Hello) -> Vec<Offer> {
        seed::offers(&self.names, &self.station, own).await
    }

    /// What it returns keeps the links, and ends once the engine has stopped and its standbys have been told.
    pub fn link(self, own: Hello, handle: Handle) -> Result<impl Future<Output = ()> + use<>, SetupError> {
        let Self { names, socket, token_file, trust, station } = self;
        let listen = |(address, socket): (_, TcpSocket)| {
            let listener = socket.listen(BACKLOG).map_err(|cause| SetupError::Bind(address, cause))?;
            info!("peers are served at {address}");
            Ok(answer_all(listener, station.clone(), own.clone(), handle.clone()))
        };
        let answers = OptionFuture::from(socket.map(listen).transpose()?);
        Ok(async move {
            let dial = handle.while_running(Dialer::run(names, station, own, handle.clone()));
            tokio::join!(answers, dial, handle.while_running(follow_tokens(token_file, &trust)));
        })
    }
}

fn bind(address: SocketAddr) -> io::Result<(SocketAddr, TcpSocket)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok((socket.local_addr()?, socket))
}

/// A file that has gone or is spoilt admits nobody, since that is how a token is revoked.
async fn follow_tokens(path: PathBuf, trust: &watch::Sender<Option<Arc<Trust>>>) {
    loop {
        tokio::time::sleep(READ_TOKENS_EVERY).await;
        let file = path.clone();
        let Ok(read) = spawn_blocking(move || Trust::read(&file)).await else { return };
        if trust.borrow().as_deref() != read.as_ref().ok() {
            match &read {
                Ok(_) => info!("the peer tokens in {} have changed", path.display()),
                Err(error) => warn!("{error}; this process has no peers until that is mended"),
            }
            trust.send_replace(read.ok().map(Arc::new));
        }
    }
}
