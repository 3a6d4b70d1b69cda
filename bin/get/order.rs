//! `--sort-by`.

use std::cmp::Ordering;

use anyhow::{Error, Result, ensure};
use serde_json::Value;
use warmlog::Found;
use warmlog_apimachinery::jsonpath::Path;
use warmlog_engine::cache::decode_shallow;

const SUFFIXES: [(&str, f64); 15] = [
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1.099_511_627_776e12),
    ("Pi", 1.125_899_906_842_624e15),
    ("", 1.0),
];

/// Those that lack the field come first. With `keeps_kinds`, each resource is sorted apart.
pub fn sorted(objects: Vec<Found>, path: &Path, keeps_kinds: bool) -> Result<Vec<Found>> {
    let mut keyed = Vec::new();
    for found in objects {
        let object = decode_shallow(found.json().as_bytes()).unwrap_or_default();
        let key = path.find(&object).map_err(Error::msg)?.first().map(|value| (*value).clone());
        keyed.push((key.unwrap_or_default(), found));
    }
    ensure!(keyed.is_empty() || keyed.iter().any(|(key, _)| !key.is_null()), "no object has the field of --sort-by");
    // One way for all, so that the order is total.
    let are_amounts = keyed.iter().all(|(key, _)| key.is_null() || amount(key).is_some());
    for run in keyed.chunk_by_mut(|(_, a), (_, b)| !keeps_kinds || a.resource() == b.resource()) {
        run.sort_by(|(a, _), (b, _)| match are_amounts {
            true => amount(a).partial_cmp(&amount(b)).unwrap_or(Ordering::Equal),
            false => a.as_str().cmp(&b.as_str()).then(a.as_bool().cmp(&b.as_bool())),
        });
    }
    Ok(keyed.into_iter().map(|(_, found)| found).collect())
}

/// A number, or a quantity such as `500Mi`.
fn amount(value: &Value) -> Option<f64> {
    let with_suffix =
        |(suffix, factor): &(&str, f64)| Some(value.as_str()?.strip_suffix(suffix)?.parse::<f64>().ok()? * factor);
    value.as_f64().or_else(|| SUFFIXES.iter().find_map(with_suffix)).filter(|amount| amount.is_finite())
}
