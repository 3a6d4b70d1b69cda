//! A client that is built again to take up new credentials, or to drop connections that went silent.

use std::time::{Duration, Instant};

use kube::Config;
use parking_lot::Mutex;
use tracing::warn;

use crate::ConnectError;

const REREAD_TOKEN_EVERY: Duration = Duration::from_mins(1);

pub(crate) struct Renewed<C> {
    pub(crate) config: Config,
    build: Box<dyn Fn(Config) -> Result<C, ConnectError> + Send + Sync>,
    client: Mutex<(C, Instant)>,
}

impl<C: Clone> Renewed<C> {
    pub(crate) fn new(
        config: Config,
        build: impl Fn(Config) -> Result<C, ConnectError> + Send + Sync + 'static,
    ) -> Result<Self, ConnectError> {
        Ok(Self { client: Mutex::new((build(config.clone())?, Instant::now())), config, build: Box::new(build) })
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
