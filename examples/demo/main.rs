//! What warmlog does for controllers that are killed, measured on a real control plane.
//!
//! `./dev demo` runs it, with the folder of the built programs as its argument.

mod hook;
mod operator;

use std::path::PathBuf;

use warmlog_harness::{ControlPlane, Run, Warmlog};

#[tokio::main]
async fn main() {
    let built = PathBuf::from(std::env::args_os().nth(1).expect("the argument is the folder of the built programs"));
    step("Starting etcd, kube-apiserver and kube-controller-manager");
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    let new_store = || Warmlog::new(built.join("warmlog"), plane.kubeconfig());

    println!("\n\n#### Part 1: an operator in Rust, examples/website");
    let operator = operator::demonstrate(&plane, &new_store(), &built.join("examples/website")).await;
    println!("\n\n#### Part 2: `warmlog run` with a hook");
    let hook = hook::demonstrate(&plane, &new_store()).await;

    for (title, figures) in [("Measured for the operator", operator), ("Measured for the hook", hook)] {
        step(title);
        figures.iter().for_each(|(name, value)| println!("{name:<40}{value}"));
    }
}

type Figures = Vec<(&'static str, String)>;

fn step(title: &str) {
    println!("\n== {title}");
}

/// What every restart is judged by. `lists` are those of the first start and of the restart.
fn restart_figures(run: &Run, lists: [usize; 2], ran: &[String], of: usize) -> Figures {
    let count = |line: &str| line.split_once(" missed event")?.0.rsplit(' ').next()?.parse::<usize>().ok();
    vec![
        (
            "Lists in the API server's audit log",
            format!("{} at the first start, {} at the restart", lists[0], lists[1]),
        ),
        ("Missed events replayed", run.log().lines().filter_map(count).sum::<usize>().to_string()),
        ("Owners that ran for them", format!("{} ({} of {of})", ran.join(", "), ran.len())),
    ]
}
