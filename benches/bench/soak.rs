//! Memory and disk over millions of events.

use std::env;

use warmlog_harness::soak;

use crate::cluster::Cluster;
use crate::samples::mebibytes;

const BUDGET: u64 = 32 << 20;

pub async fn run(cluster: &Cluster) {
    let events = env::var("WARMLOG_ROUNDS").map_or(5_000_000, |count| count.parse().expect("a number of events"));
    let soaked = soak(cluster.warmlog(), &cluster.api, None, events, BUDGET).await;

    let pods = cluster.pods;
    let seconds = soaked.elapsed.as_secs();
    let attempts = soaked.attempts;
    println!("\n{events} events on copies of {pods} pods, and {attempts} attempts, in {seconds} s");
    println!("The budget is {} MiB. Peaks in each tenth of the events:\n", mebibytes(BUDGET));
    println!("{:>10}{:>12}{:>12}", "RSS, MiB", "disk, MiB", "open files");
    for peak in soaked.peaks {
        println!("{:10.1}{:12.1}{:12}", mebibytes(peak.resident_bytes), mebibytes(peak.disk_bytes), peak.open_files);
    }
    soaked.assert_flat(BUDGET);
}
