//! etcd, kube-apiserver and, on request, kube-controller-manager. There is no kubelet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rcgen::KeyPair;
use serde_json::{Value, json};

use crate::child::{Folder, Tether};
use crate::{Api, free_port, patience};

/// An audit log has no `Accept`, so warmlog's lists of metadata are told by the size of their pages.
pub const METADATA_PAGE: &str = "limit=2000";

pub struct ControlPlane {
    manager: Option<Tether>,
    server: Option<Tether>,
    etcd: Option<Tether>,
    folder: Folder,
    /// etcd's client and peer ports, and the API server's.
    ports: [u16; 3],
    token: String,
    /// More flags for its API servers.
    server_flags: String,
}

impl ControlPlane {
    pub async fn start() -> Self {
        let mut plane = Self::halted();
        plane.resume().await;
        plane
    }

    /// One whose API server has more flags, such as `--client-ca-file`.
    pub async fn start_with(server_flags: String) -> Self {
        let mut plane = Self { server_flags, ..Self::halted() };
        plane.resume().await;
        plane
    }

    /// One that has not run yet.
    pub fn halted() -> Self {
        let folder = Folder::new("warmlog-plane-");
        let token = format!("{:032x}", fastrand::u128(..));
        let ports = [(); 3].map(|()| free_port());
        let plane = Self { manager: None, server: None, etcd: None, folder, ports, token, server_flags: String::new() };

        plane.replace_authority();
        let accounts = KeyPair::generate().unwrap();
        let lists = json!({"level": "Metadata", "verbs": ["get", "list", "watch"], "users": ["admin"], "omitStages": ["ResponseStarted", "ResponseComplete"]});
        for (name, content) in [
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("tokens.csv", format!("{},admin,1,system:masters\n", plane.token)),
            ("audit.json", json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [lists]}).to_string()),
        ] {
            fs::write(plane.folder.join(name), content).unwrap();
        }
        plane.write_kubeconfig(&plane.kubeconfig(), json!({"token": plane.token}));
        plane
    }

    /// Gives the API server a certificate that no earlier authority vouches for. The plane must be halted.
    pub fn replace_authority(&self) {
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        fs::write(self.folder.join("tls.crt"), serving.cert.pem()).unwrap();
        fs::write(self.folder.join("tls.key"), serving.signing_key.serialize_pem()).unwrap();
    }

    /// Whether etcd can tell the API server how far it has come. etcd 3.4.16 cannot, and before 1.31 it is not asked.
    pub fn has_progress_requests(&self) -> bool {
        let version =
            |program| String::from_utf8(Command::new(program).arg("--version").output().unwrap().stdout).unwrap();
        !version("etcd").contains("Version: 3.4.") && version("kube-apiserver").as_str() >= "Kubernetes v1.31"
    }

    /// An administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    pub fn write_kubeconfig(&self, path: &Path, user: Value) {
        write_kubeconfig(path, self.cluster_at(self.port()), user);
    }

    pub async fn api(&self) -> Api {
        Api::new(&self.kubeconfig()).await
    }

    pub fn start_controller_manager(&mut self) {
        self.manager = Some(self.controller_manager(&self.kubeconfig(), "--leader-elect=false"));
    }

    /// It is killed when the result is dropped.
    pub fn controller_manager(&self, kubeconfig: &Path, flags: &str) -> Tether {
        let controllers = "deployment,replicaset,garbagecollector,namespace";
        let flags =
            format!("--kubeconfig={} --secure-port=0 --controllers={controllers} {flags}", kubeconfig.display());
        self.spawn("kube-controller-manager", &flags)
    }

    /// One whose only controller is for nodes, of which there are none.
    pub fn idle_controller_manager(&self, flags: &str) -> Tether {
        let flags = format!("--kubeconfig={} --secure-port=0 --controllers=ttl {flags}", self.kubeconfig().display());
        self.spawn("kube-controller-manager", &flags)
    }

    /// The processor time that the API server and etcd have used.
    pub fn cpu_time(&self) -> Duration {
        self.server.iter().chain(&self.etcd).map(Tether::cpu_time).sum()
    }

    /// Kills etcd and the API server. Their data stays.
    pub fn halt(&mut self) {
        self.server = None;
        self.etcd = None;
    }

    /// Starts them again. The API server comes back with no history to replay.
    pub async fn resume(&mut self) {
        let [client, peer, api] = self.ports;
        let client = format!("http://127.0.0.1:{client}");
        let peer = format!("http://127.0.0.1:{peer}");
        let folder = self.folder.display();
        let etcd = format!(
            "--data-dir={folder}/etcd --quota-backend-bytes=8589934592 --logger=zap --log-level=error \
             --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        self.etcd = Some(self.spawn("etcd", &etcd));
        self.server = Some(self.start_server("kube-apiserver", api).await);
    }

    /// The port of its own API server.
    pub fn port(&self) -> u16 {
        self.ports[2]
    }

    /// Starts a further API server on the same etcd, and waits until it is ready. It is killed when the result is dropped.
    pub async fn start_server(&self, program: &str, port: u16) -> Tether {
        let folder = self.folder.display();
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:{} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --tls-cert-file={folder}/tls.crt --tls-private-key-file={folder}/tls.key --cert-dir={folder} \
             --token-auth-file={folder}/tokens.csv --authorization-mode=RBAC \
             --service-account-key-file={folder}/accounts.pub --service-account-signing-key-file={folder}/accounts.key \
             --service-account-issuer=https://127.0.0.1:{} --service-cluster-ip-range=10.0.0.0/16 \
             --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount \
             --audit-policy-file={folder}/audit.json --audit-log-path={folder}/audit-{port}.log --audit-log-maxsize=100000",
            self.ports[0],
            self.port()
        );
        let server = self.spawn(program, format!("{flags} {}", self.server_flags).trim_end());
        let api = Api::new(&self.kubeconfig_at(port)).await;
        let start = Instant::now();
        while api.try_text("/readyz").await.is_none() || api.try_text("/api/v1/namespaces/kube-system").await.is_none()
        {
            assert!(
                start.elapsed() < patience(),
                "the API server is not ready:\n{}\n{}",
                self.log("etcd"),
                self.log(program)
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        server
    }

    /// Kills its own API server, and leaves etcd running.
    pub fn stop_server(&mut self) {
        self.server = None;
    }

    /// An administrator's, for another port on loopback.
    pub fn kubeconfig_at(&self, port: u16) -> PathBuf {
        let path = self.folder.join(format!("kubeconfig-{port}"));
        write_kubeconfig(&path, self.cluster_at(port), json!({"token": self.token}));
        path
    }

    fn cluster_at(&self, port: u16) -> Value {
        json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.folder.join("tls.crt")})
    }

    /// Copies etcd's data to a new folder. The plane must be halted.
    pub fn back_up(&self, to: &Path) {
        copy(&self.folder.join("etcd"), to);
    }

    /// Puts such a copy in its place. The plane must be halted.
    pub fn restore(&self, from: &Path) {
        let _ = fs::remove_dir_all(self.folder.join("etcd"));
        copy(from, &self.folder.join("etcd"));
    }

    /// The lists of bodies that the audit logs show from warmlog, but for lookups of one name.
    /// Each page is one entry. `path` is matched anywhere in the URL.
    pub fn full_lists(&self, path: &str) -> usize {
        self.whole_reads(path).filter(is_from_warmlog).count()
    }

    /// The same, whoever asked.
    pub fn lists_by_anyone(&self, path: &str) -> usize {
        self.whole_reads(path).count()
    }

    /// The same for those that kube-controller-manager made, or that the gateway passed on for it.
    pub fn lists_by_the_manager(&self, path: &str) -> usize {
        self.whole_reads(path).filter(|entry| entry["userAgent"].to_string().contains("controller-manager")).count()
    }

    /// The URL of every read that warmlog has made as the administrator.
    pub fn reads(&self) -> Vec<String> {
        self.audited().filter(is_from_warmlog).map(|entry| entry["requestURI"].as_str().unwrap().into()).collect()
    }

    fn whole_reads(&self, path: &str) -> impl Iterator<Item = Value> {
        // Without progress requests, the server refuses a streaming list.
        let streams = self.has_progress_requests();
        self.audited().filter(move |entry| {
            let url = entry["requestURI"].as_str().unwrap_or_default();
            let is_list = entry["verb"] == "list" || (streams && url.contains("sendInitialEvents=true"));
            is_list && url.contains(path) && entry["objectRef"]["name"].is_null() && !url.contains(METADATA_PAGE)
        })
    }

    fn audited(&self) -> impl Iterator<Item = Value> + use<> {
        let files = fs::read_dir(&*self.folder).unwrap().map(|entry| entry.unwrap());
        let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("audit-"));
        let log = String::from_iter(logs.map(|file| fs::read_to_string(file.path()).unwrap() + "\n"));
        // The last line may be half written.
        Vec::from_iter(log.lines().filter_map(|line| serde_json::from_str(line).ok())).into_iter()
    }

    fn spawn(&self, program: &str, flags: &str) -> Tether {
        // Not at every space, which a path may hold.
        let flags = format!(" {flags}");
        let flags: Vec<_> = flags.split(" --").skip(1).map(|flag| format!("--{flag}")).collect();
        Tether::process(program, &flags, &self.folder.join(format!("{program}.log")))
    }

    /// The last lines that a program wrote.
    pub fn log(&self, program: &str) -> String {
        let log = fs::read_to_string(self.folder.join(format!("{program}.log"))).unwrap_or_default();
        log.lines().skip(log.lines().count().saturating_sub(10)).collect::<Vec<_>>().join("\n")
    }
}

fn is_from_warmlog(entry: &Value) -> bool {
    entry["userAgent"].as_str().is_some_and(|agent| agent.starts_with("warmlog/"))
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

pub(crate) fn write_kubeconfig(path: &Path, cluster: Value, user: Value) {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "local", "user": user}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
    });
    fs::write(path, config.to_string()).unwrap();
}
