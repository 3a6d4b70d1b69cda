//! What the gateway has done, for `status`.

use parking_lot::Mutex;
use warmlog_inspect::report::GatewayStatus;

use crate::endpoint::Settings;

pub struct Counters(Mutex<GatewayStatus>);

impl Counters {
    pub(super) fn new(settings: &Settings) -> Self {
        Self(Mutex::new(GatewayStatus { url: settings.url(), bypass: settings.bypass, ..GatewayStatus::default() }))
    }

    pub(super) fn count(&self, counter: impl FnOnce(&mut GatewayStatus) -> &mut u64) -> u64 {
        let mut status = self.0.lock();
        let counter = counter(&mut status);
        *counter += 1;
        *counter
    }

    pub(super) fn note_request(&self) {
        self.0.lock().last_request = Some(jiff::Timestamp::now());
    }

    pub fn report(&self) -> GatewayStatus {
        self.0.lock().clone()
    }
}
