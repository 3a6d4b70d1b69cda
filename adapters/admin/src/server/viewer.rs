//! The page and its questions for any store, on a port of their own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use warmlog_http::token::random_token;

use super::{AdminError, Reports, Server};
use crate::{AdminPlan, StoreClient, address};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Viewer {
    url: String,
    server: Server,
}

impl Viewer {
    pub async fn start(reader: StoreClient, address: Option<SocketAddr>) -> Result<Self, AdminError> {
        let mut plan = AdminPlan::default();
        plan.address = address.unwrap_or(plan.address);
        let server = Server::bind(&plan, Reports::default()).await?;
        let token = random_token().map_err(AdminError::Token)?;
        server.show(reader, &token);
        Ok(Self { url: format!("{}/#token={token}", server.url), server })
    }

    /// Opens the store anew whenever a process has come to hold it, or has gone.
    pub fn follow(&mut self, store: PathBuf) {
        let shared = self.server.shared.clone();
        self.server.tasks.spawn(async move {
            let mut shown = None;
            loop {
                let holder = Some(address::holder(&store));
                if holder != shown
                    && let (Some(subject), Ok(reader)) = (shared.subject.get(), StoreClient::open(&store).await)
                {
                    *subject.reader.lock() = reader;
                    shown = holder;
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        });
    }

    /// The page, with a token that lasts as long as this does.
    pub fn url(&self) -> &str {
        &self.url
    }
}
