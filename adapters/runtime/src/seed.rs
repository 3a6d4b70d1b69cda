//! Giving an empty store the state of a peer or an archive. Whatever goes wrong, the feeds simply list.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use tracing::{info, warn};
use warmlog_admin::StoreClient;
use warmlog_engine::text::{counted, human_duration, printable};
use warmlog_engine::{NoAnswer, Sensitivity, State};
use warmlog_peer::Offer;

use crate::{Plan, SeedPlan};

/// Waiting longer than this for a seed would be slower than most lists.
const PATIENCE: Duration = Duration::from_secs(30);
/// The download goes in the store, which may be the only writable folder.
const DOWNLOAD: &str = "seed.partial";

enum Source<'a> {
    Peer(Offer),
    /// An admin URL, an archive or a store.
    Named(&'a str),
}

/// Tries the peers' offers, and then the plan's own sources.
pub(crate) async fn fetch(offers: Vec<Offer>, plan: &Plan, store: &Path, sensitivity: &Sensitivity) -> Option<State> {
    let download = store.join(DOWNLOAD);
    let named = plan.seed.sources.iter().map(|source| Source::Named(source));
    for source in Vec::from_iter(offers.into_iter().map(Source::Peer).chain(named)) {
        let began = Instant::now();
        let late = |_| Err(format!("it took over {}", human_duration(PATIENCE)));
        let copied = tokio::time::timeout(PATIENCE, source.copy(plan, &download)).await.unwrap_or_else(late);
        let _ = fs::remove_file(&download);
        match copied.and_then(|state| state.into_seed(|spec| sensitivity.covers(&spec.resource))) {
            Ok(state) => {
                let objects = counted(state.cache().tables().map(|(_, table)| table.count()).sum(), "object");
                info!("seeded with {objects} from {source} in {}", human_duration(began.elapsed()));
                return Some(state);
            }
            Err(problem) => warn!("the store is not seeded from {source}: {}", printable(&problem)),
        }
    }
    None
}

impl Source<'_> {
    async fn copy(&self, plan: &Plan, download: &Path) -> Result<State, String> {
        match self {
            Self::Peer(offer) => offer.take().await.map_err(|error| error.to_string()),
            Self::Named(source) => read(source, plan, download).await.map_err(|error| error.to_string()),
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Peer(offer) => write!(f, "peer {}", offer.address),
            Self::Named(source) => f.write_str(&printable(source)),
        }
    }
}

async fn read(source: &str, plan: &Plan, download: &Path) -> Result<State, NoAnswer> {
    let local = open(source, &plan.seed).await?.newest_state(download, plan.retention.max_bytes).await?;
    local.work(|recording| recording.seed()).await
}

async fn open(source: &str, plan: &SeedPlan) -> Result<StoreClient, NoAnswer> {
    if !source.contains("://") {
        return StoreClient::open(source).await;
    }
    let read = |path: &Path| fs::read(path).map_err(|error| NoAnswer::Invalid(format!("{}: {error}", path.display())));
    let tokens = read(plan.token_file.as_deref().unwrap_or(Path::new("")))?;
    let token = String::from_utf8_lossy(&tokens);
    let authorities = plan.ca_file.as_deref().map(read).transpose()?;
    StoreClient::connect(source, &token, authorities.as_deref())
}
