//! What the gateway has done, for `status`.

use std::sync::Mutex;

use warmlog_engine::report::GatewayStatus;

use super::{Settings, locked};

pub(crate) struct Counters(Mutex<GatewayStatus>);

impl Counters {
    pub(super) fn new(settings: &Settings) -> Self {
        Self(Mutex::new(GatewayStatus { url: settings.url(), bypass: settings.bypass, ..GatewayStatus::default() }))
    }

    /// Adds one to a counter, and returns its new value.
    pub(super) fn count(&self, counter: impl FnOnce(&mut GatewayStatus) -> &mut u64) -> u64 {
        let mut status = locked(&self.0);
        let counter = counter(&mut status);
        *counter += 1;
        *counter
    }

    pub(super) fn note_request(&self) {
        locked(&self.0).last_request = Some(jiff::Timestamp::now());
    }

    pub(crate) fn report(&self) -> GatewayStatus {
        locked(&self.0).clone()
    }
}
