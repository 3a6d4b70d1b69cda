//! Answering the peers that dial this process. Answers come from published views, so none makes the engine wait.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::FutureExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};
use warmlog_engine::State;
use warmlog_engine::driver::Handle;
use warmlog_engine::replica::Update;
use warmlog_engine::text::printable;
use warmlog_store::{Fold, Position, Time};

use crate::protocol::{Ask, News, Seed, state_of};
use crate::{Hello, Link, PeerError, Station};

const MAX_LINKS: usize = 256;
const MAX_REFUSALS_LOGGED: usize = 256;
/// The longest between two answers, so that silence means something.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A busy leader's commits are told together. What it does in this time before a crash is done again.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);
/// How long a process that has stopped gives its standbys to take its last word.
const FAREWELL: Duration = Duration::from_secs(1);

/// It ends once the engine has stopped, and the standbys know how it left its queues.
pub(crate) async fn answer_all(listener: TcpListener, station: Station, own: Hello, handle: Handle) {
    let mut links = JoinSet::new();
    let mut refusals = BTreeSet::new();
    let accept = async {
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((socket, from)) if links.len() < MAX_LINKS => {
                        let answered = answer(socket, station.clone(), own.clone(), handle.clone());
                        links.spawn(answered.map(move |ended| (from, ended)));
                    }
                    Ok((_, from)) => log_refusal(from, format!("there are {MAX_LINKS} links already"), &mut refusals),
                    // Most likely there is no file descriptor left, which takes time to change.
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
                Some(ended) = links.join_next() => match ended {
                    Ok((from, Err(error))) if error.is_refusal() => log_refusal(from, error.to_string(), &mut refusals),
                    Ok((from, Err(error))) => debug!("the peer that called from {from}: {error}"),
                    _ => {}
                },
            }
        }
    };
    handle.while_running(accept).await;
    drop(listener);
    let _ = timeout(FAREWELL, async { while links.join_next().await.is_some() {} }).await;
}

/// A peer that is refused keeps trying, so each is named once.
fn log_refusal(from: SocketAddr, reason: String, logged: &mut BTreeSet<(IpAddr, String)>) {
    let line = format!("the peer that calls from {} is refused: {}", from.ip(), printable(&reason));
    if logged.len() < MAX_REFUSALS_LOGGED && logged.insert((from.ip(), reason)) {
        warn!("{line}");
    } else {
        debug!("{line}");
    }
}

async fn answer(socket: TcpStream, station: Station, own: Hello, handle: Handle) -> Result<(), PeerError> {
    let own = own.as_of(&handle.view(), handle.is_ready());
    let (mut link, peer) = station.answer(socket, &own).await?;
    own.may_tell(&peer)?;
    let mut teller = Teller { handle: handle.clone(), told: State::default(), position: None, has_told_all: false };
    loop {
        let mut records = Vec::new();
        match link.receive(|_, record| records.push(record)).await? {
            // This ask shows that the last answer has been taken in.
            _ if teller.has_told_all => return Ok(()),
            Ask::Seed => {
                let state = handle.view().state;
                link.send(&Seed { last: state.last }, state.snapshot()).await?;
            }
            Ask::News(None) => teller.tell(false, &mut link).await?,
            Ask::News(Some(request)) => {
                let malformed = || PeerError::Rubbish("its removals do not add up".into());
                let mut wishes = request.wishes(records).ok_or_else(malformed)?;
                // A newer release keeps its removals until it leads.
                let is_whole = own.may_believe(&peer).is_ok();
                wishes.removals.retain(|_| is_whole);
                let granted = handle.call(move |engine| engine.grant(&request.term, &wishes)).await;
                teller.tell(is_whole && granted.unwrap_or(false), &mut link).await?;
            }
        }
    }
}

/// What one peer has been told.
struct Teller {
    handle: Handle,
    told: State,
    /// That of the view which it was last told of.
    position: Option<Position>,
    has_told_all: bool,
}

impl Teller {
    async fn tell(&mut self, is_granted: bool, link: &mut Link) -> Result<(), PeerError> {
        let asked = Instant::now();
        if let Some(position) = self.position {
            sleep(SHORTEST_WAIT).await;
            let has_news = self.handle.wait_for(|view| view.position() != position && view.is_leading());
            let _ = timeout(HEARTBEAT - SHORTEST_WAIT, has_news).await;
        }
        let waited = asked.elapsed();
        self.has_told_all = self.handle.has_stopped();
        let view = self.handle.view();
        let mut update = view.summary(Time::now()).map(|summary| Update::between(&self.told, &view.state, summary));
        self.told = update.as_ref().map(|update| update.told(&view.state)).unwrap_or_default();
        self.position = Some(view.position());
        let records = update.as_mut().map(|update| std::mem::take(&mut update.records)).unwrap_or_default();
        let following = view.lease.as_ref().and_then(|lease| lease.following.clone());
        let news = News { state: state_of(&view), following, waited, is_granted, update };
        drop(view);
        link.send(&news, records).await
    }
}
