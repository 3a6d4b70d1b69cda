//! A store to run queries against.

use std::path::Path;

use warmlog_admin::StoreClient;

use super::QueryError;

/// Runs [`Query`](super::Query)s against a store or an archive. It never changes either. Cloning is cheap.
#[derive(Clone)]
pub struct Reader(#[doc(hidden)] pub StoreClient);

impl Reader {
    /// Opens an archive or a store's folder. If a process holds the store, that process is asked.
    /// Otherwise the store is read as it is now.
    pub async fn open(store: impl AsRef<Path>) -> Result<Self, QueryError> {
        StoreClient::open(store).await.map(Self).map_err(QueryError::from_engine)
    }

    /// Asks the admin endpoint at `url`, such as `http://127.0.0.1:8081`, with the token of its store's `admin.token`.
    pub fn connect(url: &str, token: &str) -> Result<Self, QueryError> {
        StoreClient::connect(url, token, None).map(Self).map_err(QueryError::from_engine)
    }

    /// The same for an `https` URL whose certificate comes from an authority in `pem`, and not from one of the system's.
    pub fn connect_trusting(url: &str, token: &str, pem: &[u8]) -> Result<Self, QueryError> {
        StoreClient::connect(url, token, Some(pem)).map(Self).map_err(QueryError::from_engine)
    }
}
