//! A crate outside the checkout that depends on warmlog by git URL, with no default features.
//!
//! It is a test program of its own, so that its build does not starve the other tests' servers.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use warmlog_harness::{ControlPlane, Run};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The first block of this language in the README.
fn readme_block(language: &str) -> &'static str {
    let (_, rest) = include_str!("../README.md").split_once(&format!("```{language}")).unwrap();
    rest.split_once('\n').unwrap().1.split_once("```").unwrap().0
}

/// A repository of the files as they are now, committed or not.
fn publish(repository: &Path) {
    let copy = r#"mkdir "$0" && cp -R Cargo.* LICENSE README.md adapters benches bin docs engine examples src store tests "$0""#;
    run(Command::new("sh").args(["-c", copy]).arg(repository).current_dir(CHECKOUT));
    let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm all";
    run(Command::new("sh").args(["-c", commit]).current_dir(repository));
}

#[tokio::test]
async fn the_readmes_controller_builds_from_a_git_url_and_runs() {
    let folder = tempfile::tempdir().unwrap();
    let repository = folder.path().join("warmlog");
    let project = folder.path().join("counter");
    publish(&repository);
    fs::create_dir_all(project.join("src")).unwrap();
    let dependencies = readme_block("toml").replace("URL", &format!("file://{}", repository.display()));
    let package = "[package]\nname = \"counter\"\nedition = \"2024\"\n[profile.dev]\ndebug = false\n";
    fs::write(project.join("Cargo.toml"), format!("{package}{dependencies}")).unwrap();
    fs::write(project.join("src/main.rs"), readme_block("rust")).unwrap();
    // The versions that the other tests ran with, whatever has been released since.
    fs::copy(Path::new(CHECKOUT).join("Cargo.lock"), project.join("Cargo.lock")).unwrap();

    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let cargo = |args: &[&str]| {
        run(Command::new(env!("CARGO"))
            .args(args)
            .current_dir(&project)
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_INCREMENTAL", "0"))
    };
    cargo(&["build"]);
    let built = cargo(&["tree", "--edges=normal", "--prefix=none"]);
    assert!(!built.contains("\nwarmlog-gateway v") && !built.contains("\nwarmlog-hook v"), "{built}");
    assert!(built.contains("\nsled v") && !built.contains("\nclap v") && !built.contains("\naxum v"), "{built}");

    let plane = ControlPlane::start().await;
    let template = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let set = json!({"metadata": {"name": "front"}, "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": template}});
    plane.api().await.create("/apis/apps/v1/namespaces/default/replicasets", set).await;
    let mut counter = tokio::process::Command::new(target.join("debug/counter"));
    counter.current_dir(&project).env("KUBECONFIG", plane.kubeconfig());
    let mut counter = Run::spawn(counter);
    counter.wait_for("front has 0 pods").await;
    counter.stop().await;
    // Each run's repository is a new source, whose build would otherwise pile up.
    let ours = built.lines().filter_map(|line| line.split(' ').next()).filter(|name| name.starts_with("warmlog"));
    cargo(&Vec::from_iter(["clean"].into_iter().chain(ours.flat_map(|name| ["-p", name]))));
}
