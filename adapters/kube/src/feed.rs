//! Sends a feed's requests. The engine decides what to ask, and what an answer means.

use std::time::Duration;

use futures::future::try_join_all;
use warmlog_apimachinery::Form;
use warmlog_apimachinery::documents::definition_path;
use warmlog_engine::Opening;
use warmlog_engine::driver::Handle;
use warmlog_engine::feed::{Fault, NextRequest, Reply, Request};
use warmlog_store::record::{Encoding, FeedId, FeedSpec};

use crate::read::{self, Pages};
use crate::sample::sample;
use crate::watch::Watch;
use crate::{ApiError, Cluster, identity};

/// Runs until the feed is closed. Until the last reply is committed, it reads at most one page more.
pub async fn drive(cluster: Cluster, handle: Handle, feed: FeedId, spec: FeedSpec, opening: Opening) {
    let Opening { mut next, closed } = opening;
    let mut client = FeedClient { cluster, handle: handle.clone(), spec, pages: Pages::default(), watch: None };
    let work = async {
        loop {
            let reply = client.carry_out(next).await;
            match handle.call(move |engine| engine.advance(feed, reply)).await {
                Ok(Some(following)) => next = following,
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
pub async fn check_access(cluster: &Cluster, spec: &FeedSpec) -> Result<(), (&'static str, ApiError)> {
    let version = read::reached(cluster, spec, false).await.map_err(|error| ("list", error))?;
    // A watch opens in a form that the server cannot send, and fails only at its first event.
    if spec.encoding == Encoding::Protobuf {
        sample(cluster, spec, &[Form::of(spec)]).await.map_err(|error| ("list", error))?;
    }
    Watch::open(cluster, spec, &version, Duration::from_secs(1)).await.map(drop).map_err(|error| ("watch", error))
}

struct FeedClient {
    cluster: Cluster,
    handle: Handle,
    spec: FeedSpec,
    pages: Pages,
    watch: Option<Watch>,
}

impl FeedClient {
    async fn carry_out(&mut self, NextRequest { after, request }: NextRequest) -> Reply {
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
                let lookups = try_join_all(witnesses.iter().map(|key| read::look_up(cluster, spec, key, consistent)));
                let (target, lookups) = tokio::try_join!(read::reached(cluster, spec, consistent), lookups)?;
                Reply::Probed { target, lookups }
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
                    // The read can take 100 ms, so it runs beside the watch.
                    let cluster = cluster.clone();
                    let spec = spec.clone();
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
