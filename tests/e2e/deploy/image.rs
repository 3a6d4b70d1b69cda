//! The archive that `./dev image` makes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::pod::ENTER;
use super::{DEPLOY, items, refusal, succeed, text};
use crate::scene::assert_has;

fn dev_image(folder: &Path, binary: &str) -> Command {
    let mut dev = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/dev"));
    dev.args(["image", "--binary", binary, "image.tar"]).current_dir(folder);
    dev
}

#[tokio::test]
async fn the_archive_unpacks_to_the_dockerfiles_files_and_its_entrypoint_runs() {
    let folder = TempDir::new().unwrap();
    let run = async |line: &[&str]| succeed(Command::new(line[0]).args(&line[1..]).current_dir(&folder)).await;
    let binary = env!("CARGO_BIN_EXE_warmlog");
    succeed(&mut dev_image(folder.path(), binary)).await;
    run(&["tar", "--extract", "--file", "image.tar", "--one-top-level=layout"]).await;
    run(&["umoci", "unpack", "--rootless", "--image", concat!("layout:", env!("CARGO_PKG_VERSION")), "bundle"]).await;
    run(&[&format!("{DEPLOY}/image-root.sh"), binary, "expected"]).await;
    run(&["diff", "--recursive", "expected", "bundle/rootfs"]).await;
    // Root owns the files, and another user runs them.
    assert_eq!(
        run(&["find", "bundle/rootfs", "!", "-perm", "-o=r", "-o", "-type", "d", "!", "-perm", "-o=x"]).await,
        b""
    );
    let root = folder.path().join("bundle/rootfs");
    assert_eq!(fs::metadata(root.join("usr/bin/warmlog")).unwrap().permissions().mode() & 0o777, 0o755);

    let read = |path: &str| serde_json::from_slice::<Value>(&fs::read(folder.path().join(path)).unwrap()).unwrap();
    let blob = |descriptor: &Value| read(&format!("layout/blobs/{}", text(&descriptor["digest"]).replace(':', "/")));
    let config = blob(&blob(&read("layout/index.json")["manifests"][0])["config"])["config"].take();
    assert_eq!(config, json!({"User": "65532:65532", "Env": ["PATH=/usr/bin"], "Entrypoint": ["/usr/bin/warmlog"]}));

    let mut enter = Command::new("unshare");
    enter.args(["--map-root-user", "--mount", "sh", "-ec", ENTER, "enter"]).arg(root).arg("--");
    let version = succeed(enter.args(items(&config["Entrypoint"]).iter().map(text)).arg("--version")).await;
    assert_eq!(String::from_utf8(version).unwrap(), concat!("warmlog ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[tokio::test]
async fn a_binary_that_is_missing_or_is_not_warmlog_gives_no_archive() {
    let folder = TempDir::new().unwrap();
    assert_has(&refusal(&mut dev_image(folder.path(), "absent")).await, &["absent does not run on this machine"]);
    assert_has(&refusal(&mut dev_image(folder.path(), "/bin/true")).await, &["is not warmlog"]);
    assert!(!folder.path().join("image.tar").exists());
}
