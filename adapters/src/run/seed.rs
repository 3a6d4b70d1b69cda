//! Giving an empty store the state of a peer or an archive. Whatever goes wrong, the feeds simply list.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::{info, warn};
use warmlog_engine::State;
use warmlog_engine::text::{counted, printable, span};
use warmlog_store::{Position, Retention};

use super::{SeedPlan, Sensitivity};
use crate::query::{QueryError, Reader};

/// By then most lists would have ended.
const PATIENCE: Duration = Duration::from_secs(30);
/// In the store, which may be the only folder that can be written.
const DOWNLOAD: &str = "seed.partial";

/// The state of the first source that gives one, and its position.
pub(super) async fn fetch(
    plan: &SeedPlan,
    store: &Path,
    retention: Retention,
    sensitivity: &Sensitivity,
) -> Option<(State, Position)> {
    let download = store.join(DOWNLOAD);
    for source in &plan.sources {
        let (began, sensitivity) = (Instant::now(), sensitivity.clone());
        let copy = async {
            let local = open(source, plan).await?.newest_state(&download, retention.max_bytes).await?;
            local.work(move |recording| recording.seed(|spec| sensitivity.covers(&spec.resource))).await
        };
        let late = || Err(QueryError::Unavailable(format!("it took over {}", span(PATIENCE))));
        let copied = tokio::time::timeout(PATIENCE, copy).await.unwrap_or_else(|_| late());
        let _ = fs::remove_file(&download);
        match copied {
            Ok((state, position)) => {
                let objects = counted(state.cache().tables().map(|(_, table)| table.count()).sum(), "object");
                info!("seeded with {objects} from {} in {}", printable(source), span(began.elapsed()));
                return Some((state, position));
            }
            Err(error) => {
                warn!("the store is not seeded from {}: {}", printable(source), printable(&error.to_string()))
            }
        }
    }
    None
}

async fn open(source: &str, plan: &SeedPlan) -> Result<Reader, QueryError> {
    if !source.contains("://") {
        return Reader::open(source).await;
    }
    let read =
        |path: &Path| fs::read(path).map_err(|error| QueryError::Invalid(format!("{}: {error}", path.display())));
    let tokens = read(plan.token_file.as_deref().unwrap_or(Path::new("")))?;
    let token = String::from_utf8_lossy(&tokens);
    match &plan.ca_file {
        Some(path) => Reader::connect_trusting(source, &token, &read(path)?),
        None => Reader::connect(source, &token),
    }
}
