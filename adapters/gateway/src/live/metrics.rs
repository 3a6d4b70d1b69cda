//! The gateway's counters, as metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry::KeyValue;
use serde::Serialize;
use strum::VariantArray;
use warmlog_engine::text::variant_name;
use warmlog_inspect::report::GatewayStatus;
use warmlog_otel::Meters;

use super::Counters;

pub fn count_gateway(meters: &Meters, counters: &Arc<Counters>) {
    let help = "Requests that a feed answered, by kind.";
    meters.total("warmlog_gateway_local_requests_total", help, counters, |counters, observe| {
        observe_each("kind", counters.report().local, observe);
    });
    let help = "Requests that went to the API server, by reason.";
    meters.total("warmlog_gateway_upstream_requests_total", help, counters, |counters, observe| {
        observe_each("reason", counters.report().upstream, observe);
    });
    let total = |name, help, read: fn(GatewayStatus) -> u64| {
        meters.total(name, help, counters, move |counters, observe| observe(read(counters.report()), &[]));
    };
    total("warmlog_gateway_unauthorized_total", "Requests without the token.", |status| status.unauthorized);
    total("warmlog_gateway_cut_off_total", "Watches that were ended for reading too slowly.", |status| status.cut_off);
    total("warmlog_gateway_writes_logged_total", "Writes of clients that were logged.", |status| status.writes_logged);
    total("warmlog_gateway_writes_dropped_total", "Writes that passed and were not logged.", |status| {
        status.writes_dropped
    });
}

/// Those that have not happened yet show as zero.
fn observe_each<V: Copy + Ord + Serialize + VariantArray>(
    label: &'static str,
    mut counts: BTreeMap<V, u64>,
    observe: &dyn Fn(u64, &[KeyValue]),
) {
    V::VARIANTS.iter().for_each(|variant| _ = counts.entry(*variant).or_default());
    counts.into_iter().for_each(|(variant, count)| observe(count, &[KeyValue::new(label, variant_name(variant))]));
}
