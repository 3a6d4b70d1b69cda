//! Giving an empty store the state of a peer or an archive. Whatever goes wrong, the feeds simply list.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::{info, warn};
use warmlog_admin::StoreClient;
use warmlog_engine::text::{counted, human_duration, printable};
use warmlog_engine::{NoAnswer, Sensitivity, State};
use warmlog_store::Retention;

use crate::SeedPlan;

/// Waiting longer than this for a seed would be slower than most lists.
const PATIENCE: Duration = Duration::from_secs(30);
/// The download goes in the store, which may be the only writable folder.
const DOWNLOAD: &str = "seed.partial";

pub(crate) async fn fetch(
    plan: &SeedPlan,
    store: &Path,
    retention: Retention,
    sensitivity: &Sensitivity,
) -> Option<State> {
    let download = store.join(DOWNLOAD);
    for source in &plan.sources {
        let began = Instant::now();
        let copy = async {
            let local = open(source, plan).await?.newest_state(&download, retention.max_bytes).await?;
            let state = local.work(|recording| recording.seed()).await?;
            state.into_seed(|spec| sensitivity.covers(&spec.resource)).map_err(NoAnswer::Invalid)
        };
        let late = || Err(NoAnswer::Unavailable(format!("it took over {}", human_duration(PATIENCE))));
        let copied = tokio::time::timeout(PATIENCE, copy).await.unwrap_or_else(|_| late());
        let _ = fs::remove_file(&download);
        match copied {
            Ok(state) => {
                let objects = counted(state.cache().tables().map(|(_, table)| table.count()).sum(), "object");
                info!("seeded with {objects} from {} in {}", printable(source), human_duration(began.elapsed()));
                return Some(state);
            }
            Err(error) => {
                warn!("the store is not seeded from {}: {}", printable(source), printable(&error.to_string()))
            }
        }
    }
    None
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
