//! Carrying out a feed's orders. What to ask, and what an answer means, is the engine's business.

use std::time::Duration;

use futures::future::try_join_all;
use warmlog_engine::Opening;
use warmlog_engine::driver::Handle;
use warmlog_engine::feed::{Fault, Order, Reply, Request};
use warmlog_store::record::{Encoding, FeedId, FeedSpec};

use super::read::Pages;
use super::sample::sample;
use super::watch::Watch;
use super::{ApiError, Cluster, Form, identity, read};
use crate::documents::definition_path;

/// Runs until the feed is closed. Until the last reply is committed, it reads at most one page more.
pub(crate) async fn drive(cluster: Cluster, handle: Handle, feed: FeedId, spec: FeedSpec, opening: Opening) {
    let Opening { mut order, closed } = opening;
    let mut errand = Errand { cluster, handle: handle.clone(), spec, pages: Pages::default(), watch: None };
    let work = async {
        loop {
            let reply = errand.carry_out(order).await;
            match handle.call(move |engine| engine.advance(feed, reply)).await {
                Ok(Some(next)) => order = next,
                _ => return,
            }
        }
    };
    tokio::select! {
        () = handle.while_running(work) => {}
        _ = closed => {}
    }
}

/// Tries the two verbs that a feed needs, at next to no cost. An error comes with its verb.
pub(crate) async fn check_access(cluster: &Cluster, spec: &FeedSpec) -> Result<(), (&'static str, ApiError)> {
    let version = read::reached(cluster, spec, false).await.map_err(|error| ("list", error))?;
    // A watch opens in a form that the server cannot send, and fails only at its first event.
    if spec.encoding == Encoding::Protobuf {
        sample(cluster, spec, &[Form::of(spec)]).await.map_err(|error| ("list", error))?;
    }
    Watch::open(cluster, spec, &version, Duration::from_secs(1)).await.map(drop).map_err(|error| ("watch", error))
}

struct Errand {
    cluster: Cluster,
    handle: Handle,
    spec: FeedSpec,
    pages: Pages,
    watch: Option<Watch>,
}

impl Errand {
    async fn carry_out(&mut self, Order { after, request }: Order) -> Reply {
        if request != Request::Read {
            self.watch = None;
        }
        if !matches!(request, Request::List { .. }) {
            self.pages = Pages::default();
        }
        if !after.is_zero() {
            tokio::time::sleep(after).await;
        }
        let verb = match request {
            Request::Identify => "connect",
            Request::Probe { .. } | Request::List { .. } => "list",
            Request::Watch { .. } | Request::Read => "watch",
        };
        self.ask(request).await.unwrap_or_else(|error| {
            let kind = error.fault_kind();
            let error = if self.spec.sensitive { error.without_quotes() } else { error };
            Reply::Failed(Fault { kind, message: format!("cannot {verb}: {error}") })
        })
    }

    async fn ask(&mut self, request: Request) -> Result<Reply, ApiError> {
        let Self { cluster, handle, spec, pages, watch } = self;
        Ok(match request {
            Request::Identify => {
                let identity = identity::identify(cluster, &spec.resource).await?;
                spec.resource.clone_from(&identity.resource);
                Reply::Identified(identity)
            }
            Request::Probe { consistent, witnesses } => {
                let sightings = try_join_all(witnesses.iter().map(|key| read::look_up(cluster, spec, key, consistent)));
                let (target, sightings) = tokio::try_join!(read::reached(cluster, spec, consistent), sightings)?;
                Reply::Probed { target, sightings }
            }
            Request::List { token } => {
                // A change to the definition always leads to a list.
                if token.is_none()
                    && let Some(presentation) = identity::presentation(cluster, &spec.resource).await
                {
                    let path = definition_path(&spec.resource);
                    let _ = handle
                        .call(move |engine| engine.note_document(&path, presentation.to_string().as_bytes()))
                        .await;
                }
                Reply::Page(pages.read(cluster, spec, token.as_deref()).await?)
            }
            Request::Watch { from, timeout, nudge } => {
                if nudge {
                    // It can take 100 ms, which a feed that needs no bookmark should not wait for.
                    let (cluster, spec) = (cluster.clone(), spec.clone());
                    tokio::spawn(async move { read::reached(&cluster, &spec, true).await });
                }
                *watch = Some(Watch::open(cluster, spec, &from, timeout).await?);
                Reply::Opened
            }
            Request::Read => match watch {
                Some(watch) => tokio::select! {
                    biased;
                    events = watch.read(cluster) => events?.map_or(Reply::Ended, Reply::Events),
                    () = handle.interrupted() => Reply::Events(Vec::new()),
                },
                None => Reply::Ended,
            },
        })
    }
}
