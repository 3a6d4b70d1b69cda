//! The page and its questions for any store, on a port of their own.

use std::net::SocketAddr;

use super::{AdminError, Reports, Server};
use crate::address::random_token;
use crate::query::Reader;
use crate::run::AdminPlan;

/// It only reads, and stops when dropped.
pub struct Viewer {
    url: String,
    _server: Server,
}

impl Viewer {
    /// Listens on `address`, or on a free port of loopback.
    pub async fn start(reader: Reader, address: Option<SocketAddr>) -> Result<Self, AdminError> {
        let mut plan = AdminPlan::default();
        plan.address = address.unwrap_or(plan.address);
        let (server, token) =
            (Server::bind(&plan, Reports::default()).await?, random_token().map_err(AdminError::Token)?);
        server.show(reader, &token);
        Ok(Self { url: format!("{}/#token={token}", server.url), _server: server })
    }

    /// The page, with a token that lasts as long as this does.
    pub fn url(&self) -> &str {
        &self.url
    }
}
