//! The script that fetches the control plane, against a folder laid out like the release sites.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const MIRROR: &str = r#"
set -e
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
version() { sed -n "s/^$1=//p" "$SCRIPT"; }
programs=k8s/v$(version KUBERNETES)/bin/linux/$arch release=etcd/v$(version ETCD) etcd=etcd-v$(version ETCD)-linux-$arch
mkdir -p "$programs" "$release/$etcd" path
for name in kube-apiserver kube-controller-manager kubectl; do
  echo "echo $name" >"$programs/$name"
  sha256sum "$programs/$name" | cut -d' ' -f1 | tr -d '\n' >"$programs/$name.sha256"
done
echo "echo etcd" >"$release/$etcd/etcd"
chmod +x "$release/$etcd/etcd"
(cd "$release" && tar czf "$etcd.tar.gz" "$etcd" && sha256sum "$etcd.tar.gz" >SHA256SUMS)
for tool in bash curl tar gzip sha256sum cut grep uname mkdir rm mv ln chmod; do ln -s "$(command -v $tool)" path/; done
"#;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/control-plane-tools.sh");

fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-c", script]).env("SCRIPT", SCRIPT).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the script with no conda and no Kubernetes on PATH.
fn fetch(folder: &Path, assets: &str) -> Output {
    let site = |name| format!("file://{}/{name}", folder.display());
    let mut script = Command::new(SCRIPT);
    script
        .arg("tools")
        .current_dir(folder)
        .env_clear()
        .env("PATH", folder.join("path"))
        .env("KUBEBUILDER_ASSETS", assets);
    script.env("KUBERNETES_RELEASES", site("k8s")).env("ETCD_RELEASES", site("etcd")).output().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn downloads_are_checked_and_fill_in_what_kubebuilder_assets_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    shell(folder, MIRROR);
    shell(folder, "mkdir assets && echo 'echo from assets' >assets/kubectl && chmod +x assets/kubectl");
    assert!(fetch(folder, "assets").status.success());
    assert_eq!(
        shell(folder, "for name in tools/bin/*; do $name; done"),
        "etcd\nkube-apiserver\nkube-controller-manager\nfrom assets\n"
    );

    fs::remove_dir_all(folder.join("tools")).unwrap();
    shell(folder, "for file in k8s/*/bin/linux/*/kubectl; do echo tampered >>$file; done");
    let refused = fetch(folder, "");
    assert!(
        !refused.status.success()
            && String::from_utf8_lossy(&refused.stderr).contains("kubectl does not match its published checksum")
    );
    assert!(!folder.join("tools/downloads/kubectl").exists());
}
