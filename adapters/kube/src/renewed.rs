//! A client that is built again to take up new credentials, or to drop connections that went silent.

use std::time::{Duration, Instant};

use kube::Config;
use parking_lot::Mutex;
use tracing::warn;

use crate::ConnectError;

const REREAD_TOKEN_EVERY: Duration = Duration::from_mins(1);

pub(crate) struct Renewed<C> {
    pub(crate) config: Config,
    build: fn(Config) -> Result<C, ConnectError>,
    client: Mutex<(C, Instant)>,
}

impl<C: Clone> Renewed<C> {
    pub(crate) fn new(config: Config, build: fn(Config) -> Result<C, ConnectError>) -> Result<Self, ConnectError> {
        Ok(Self::starting_with(build(config.clone())?, config, build))
    }

    pub(crate) fn starting_with(client: C, config: Config, build: fn(Config) -> Result<C, ConnectError>) -> Self {
        Self { client: Mutex::new((client, Instant::now())), config, build }
    }

    pub(crate) fn get(&self) -> C {
        let current = || self.client.lock().clone();
        if self.config.auth_info.token_file.is_some() && current().1.elapsed() > REREAD_TOKEN_EVERY {
            self.renew();
        }
        current().0
    }

    pub(crate) fn renew(&self) {
        let built = (self.build)(self.config.clone());
        let (client, renewed) = &mut *self.client.lock();
        *renewed = Instant::now();
        match built {
            Ok(built) => *client = built,
            Err(error) => warn!("keeping the old credentials: {error}"),
        }
    }
}
