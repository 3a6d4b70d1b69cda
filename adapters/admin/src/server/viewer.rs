//! The page and its questions for any store, on a port of their own.

use std::net::SocketAddr;

use warmlog_http::token::random_token;

use super::{AdminError, Reports, Server};
use crate::{AdminPlan, StoreClient};

pub struct Viewer {
    url: String,
    _server: Server,
}

impl Viewer {
    pub async fn start(reader: StoreClient, address: Option<SocketAddr>) -> Result<Self, AdminError> {
        let mut plan = AdminPlan::default();
        plan.address = address.unwrap_or(plan.address);
        let server = Server::bind(&plan, Reports::default()).await?;
        let token = random_token().map_err(AdminError::Token)?;
        server.show(reader, &token);
        Ok(Self { url: format!("{}/#token={token}", server.url), _server: server })
    }

    /// The page, with a token that lasts as long as this does.
    pub fn url(&self) -> &str {
        &self.url
    }
}
