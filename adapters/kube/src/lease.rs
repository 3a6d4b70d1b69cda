//! Reading and writing one Lease.

use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use warmlog_engine::lease::LeaseRecord;

use crate::{ApiError, Cluster};

/// The annotation that holds the leader's mark.
const MARK: &str = "warmlog/mark";

pub struct LeaseClient {
    cluster: Cluster,
    collection: String,
    name: String,
    deadline: Duration,
    /// As the server last gave it. A write holds its resourceVersion, and so loses to any other since.
    current: Option<Lease>,
}

impl LeaseClient {
    /// Both names must be safe in a URL.
    pub fn new(cluster: Cluster, namespace: &str, name: &str, deadline: Duration) -> Self {
        let collection = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        Self { cluster, collection, name: name.into(), deadline, current: None }
    }

    pub async fn read(&mut self) -> Result<Option<LeaseRecord>, ApiError> {
        self.current = match self.cluster.exchange(Method::GET, &self.url(), None, self.deadline).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => None,
            other => Some(other?),
        };
        Ok(self.current.as_ref().map(record_of))
    }

    /// Returns `None` if the Lease is no longer as it was last seen.
    pub async fn write(&mut self, record: LeaseRecord) -> Result<Option<LeaseRecord>, ApiError> {
        let mut lease = self.current.clone().unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        if let Some(mark) = record.mark.and_then(|mark| serde_json::to_string(&mark).ok()) {
            lease.metadata.annotations.get_or_insert_default().insert(MARK.into(), mark);
        }
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(record.holder),
            lease_duration_seconds: record.duration.as_secs().try_into().ok(),
            lease_transitions: Some(record.transitions),
            acquire_time: record.acquired.map(MicroTime),
            renew_time: record.renewed.map(MicroTime),
            ..LeaseSpec::default()
        });
        let exists = self.current.is_some();
        let (method, url) = if exists { (Method::PUT, self.url()) } else { (Method::POST, self.collection.clone()) };
        match self.cluster.exchange(method, &url, Some(&lease), self.deadline).await {
            Ok(written) => Ok(Some(record_of(self.current.insert(written)))),
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => Ok(None),
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) && exists => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn url(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }
}

fn record_of(lease: &Lease) -> LeaseRecord {
    let spec = lease.spec.clone().unwrap_or_default();
    LeaseRecord {
        uid: lease.metadata.uid.clone().unwrap_or_default(),
        holder: spec.holder_identity.unwrap_or_default(),
        duration: Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0)),
        transitions: spec.lease_transitions.unwrap_or(0),
        acquired: spec.acquire_time.map(|time| time.0),
        renewed: spec.renew_time.map(|time| time.0),
        mark: lease.metadata.annotations.as_ref().and_then(|all| serde_json::from_str(all.get(MARK)?).ok()),
    }
}
