//! Looking back in a long log, beside a warm restore of it.

use std::process::Stdio;
use std::time::Instant;

use warmlog_harness::Run;
use warmlog_store::{Position, Store};

use crate::cluster::Cluster;
use crate::runs;
use crate::samples::{Samples, mebibytes};
use crate::writer::{Writer, open};

const PODS: usize = 50_000;
const LENGTHS: [u64; 2] = [250_000, 1_000_000];

/// Returns the bytes that the store keeps for each change.
pub async fn run(cluster: &Cluster) -> f64 {
    let pods = cluster.api.items("/api/v1/pods").await;
    let name = pods[0]["metadata"]["name"].as_str().expect("a name");
    let namespace = &pods[0]["metadata"]["namespace"];
    let one = format!("pod {name}-0 -n {}", namespace.as_str().expect("a namespace"));
    let mut sizes = Vec::new();
    for length in LENGTHS {
        eprintln!("writing {length} records");
        let warmlog = cluster.warmlog();
        let store = Store::at(warmlog.store()).expect("the folder is new");
        Writer::new(&store, &pods).write(PODS, length);

        let mut restore = Samples::default();
        for _ in 0..runs() {
            let start = Instant::now();
            let opened = open(&store);
            restore.add(start.elapsed().as_secs_f64());
            assert_eq!(opened.state.cache().tables().map(|(_, table)| table.count()).sum::<usize>(), PODS);
        }
        let usage = store.usage().expect("the store can be measured");
        sizes.push(usage.bytes as f64);
        let size = mebibytes(usage.bytes);
        println!("\n{length} changes to {PODS} pods, in {size:.0} MiB; median (range) of {} runs\n", runs());
        println!("| | Seconds | Peak RSS, MiB | Warm restores |\n|---|---|---|---|");
        println!("| A warm restore | {restore:.2} | | 1 |");
        let middle = Position::new(length / 2);
        for (name, args) in [
            ("`get` one pod `--at`", format!("get {one} --at @{middle} -o json")),
            ("`get` all pods `--at`, as names", format!("get pods -A --at @{middle} -o name")),
            ("`history` of one pod", format!("history {one}")),
        ] {
            let (mut seconds, mut memory) = <(Samples, Samples)>::default();
            for _ in 0..runs() {
                let mut command = warmlog.command(&args);
                command.stdout(Stdio::null());
                let (elapsed, peak) = Run::spawn(command).measure().await;
                seconds.add(elapsed.as_secs_f64());
                memory.add(mebibytes(peak));
            }
            println!("| {name} | {seconds:.2} | {memory} | {:.1} |", seconds.median() / restore.median());
        }
    }
    (sizes[1] - sizes[0]) / (LENGTHS[1] - LENGTHS[0]) as f64
}
