//! Telling of a client whose lists keep going upstream. It works, and gains nothing from the gateway.

use std::collections::{BTreeMap, BTreeSet};

use http::{Method, Request};
use parking_lot::Mutex;
use tracing::warn;
use warmlog_apimachinery::ApiPath;
use warmlog_engine::text::{clipped, printable, variant_name};
use warmlog_inspect::report::Upstream;

use super::agent::user_agent;

/// The first list of a scope often goes upstream, and starts what serves the next.
const MISSES_IN_A_ROW: u32 = 3;
const MAX_TRACKED: usize = 1024;
const MAX_WARNINGS: usize = 64;
const MAX_PATH_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Misses(Mutex<Tracked>);

#[derive(Default)]
struct Tracked {
    in_a_row: BTreeMap<List, u32>,
    /// By user agent.
    warned: BTreeSet<(String, Upstream)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct List {
    agent: String,
    path: String,
}

impl Misses {
    /// A feed has answered it.
    pub(super) fn forget(&self, list: &List) {
        self.0.lock().in_a_row.remove(list);
    }

    pub(super) fn note(&self, list: List, reason: Upstream) {
        let Some(advice) = advice(reason) else { return };
        let mut tracked = self.0.lock();
        if tracked.in_a_row.len() >= MAX_TRACKED {
            tracked.in_a_row.clear();
        }
        let misses = tracked.in_a_row.entry(list.clone()).or_default();
        *misses = misses.saturating_add(1);
        let List { agent, path } = list;
        if *misses >= MISSES_IN_A_ROW
            && tracked.warned.len() < MAX_WARNINGS
            && tracked.warned.insert((agent.clone(), reason))
        {
            let [agent, path] = [agent, path].map(|text| printable(&text).to_string());
            warn!(
                "the lists of {path} by \"{agent}\" keep going to the API server, as {}: {advice}",
                variant_name(reason)
            );
        }
    }
}

impl List {
    /// A further page is no list of its own, and a streaming list is one.
    pub(super) fn of<B>(request: &Request<B>) -> Option<Self> {
        let path = request.uri().path();
        ApiPath::parse(path).filter(|path| request.method() == Method::GET && path.name.is_none())?;
        let parameters = request.uri().query().unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
        let given =
            BTreeSet::from_iter(parameters.filter(|(_, value)| !["", "0", "false"].contains(value)).map(|it| it.0));
        (given.contains("sendInitialEvents") || !(given.contains("watch") || given.contains("continue")))
            .then_some(())?;
        Some(Self { agent: user_agent(request.headers()), path: clipped(path, MAX_PATH_BYTES) })
    }
}

fn advice(reason: Upstream) -> Option<&'static str> {
    Some(match reason {
        Upstream::OtherIdentity => "they bear another token than the one that the gateway gives out",
        Upstream::Impersonation => "they impersonate someone",
        Upstream::Form => "their Accept header prefers a form that no feed holds, such as a Table",
        Upstream::Parameters => "they have a parameter that the gateway does not know",
        Upstream::NoFeed => "nothing watches that scope, so it has no feed; an entry of `watch` pins one",
        Upstream::TinyFeed => "the server answers a consistent list of so little sooner; `tinyFeed` sets that size",
        Upstream::FeedLimit => "there is no room for their feed; see --gateway-max-feeds",
        Upstream::Refused => "the server refuses a feed of that scope and form, as it does without the right to watch",
        Upstream::NotCaughtUp => "their feed does not reach the server's version in time; see `warmlog status`",
        Upstream::VersionNotHeld => "they ask for exactly a version that their feed is not at",
        Upstream::Write | Upstream::Get | Upstream::Discovery | Upstream::Upgrade | Upstream::Bypass => return None,
    })
}
