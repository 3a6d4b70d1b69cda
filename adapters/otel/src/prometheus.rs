//! The provider behind `/metrics`. It is private, so the program's own providers are left alone.

use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};

#[derive(Clone)]
pub struct Prometheus {
    registry: Registry,
    provider: SdkMeterProvider,
}

impl Prometheus {
    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        // Instruments have their whole names already, and dashboards expect no other labels.
        let reader = opentelemetry_prometheus::exporter().without_units().without_counter_suffixes();
        let reader = reader.without_target_info().scope_info_enabled(false).with_registry(registry.clone());
        let provider = SdkMeterProvider::builder()
            .with_reader(reader.build().expect("a new registry takes its first collector"))
            .with_resource(Resource::builder_empty().build());
        Self { registry, provider: provider.build() }
    }

    pub(crate) fn provider(&self) -> &dyn MeterProvider {
        &self.provider
    }

    pub fn text(&self) -> String {
        // It refuses only a family with no name or no series, and `gather` gives none such.
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
