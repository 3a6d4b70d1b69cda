//! A stand-in for the kubelet. It runs the sidecar of a real Pod object in the image's own files, read-only, with
//! the Pod's volumes, variables and service account, in a user and a mount namespace of its own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use warmlog_harness::{Admin, Protocol, Raw, Run, free_port, until};

use super::{DEPLOY, Release, items, succeed, text};

pub const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The probes', the peers' and the gateway's. Each pod gets free ones in their place.
const PORTS: [&str; 3] = ["9470", "9471", "9472"];
/// Takes the root, pairs of a folder and its place, `--`, and the command.
pub const ENTER: &str = r#"
    root=$1; shift
    mount -n --bind "$root" "$root"
    while [ "$1" != -- ]; do mkdir -p "$root$2"; mount -n --rbind "$1" "$root$2"; shift 2; done; shift
    mount -n -o remount,bind,ro "$root"
    exec unshare --map-user=65532 --map-group=65532 --root="$root" "$@"
"#;

pub struct Pod {
    pub object: Value,
    image: PathBuf,
    volumes: TempDir,
    env: BTreeMap<String, String>,
    ports: BTreeMap<&'static str, String>,
    /// The peers' port of the pod that the Service leads to.
    peer: String,
}

async fn build_image(folder: &Path) {
    succeed(Command::new(format!("{DEPLOY}/image-root.sh")).arg(env!("CARGO_BIN_EXE_warmlog")).arg(folder)).await;
}

impl Pod {
    /// Has the server admit a pod of the release's template, and fills its volumes.
    pub async fn create(release: &Release, peer: Option<&Pod>) -> Self {
        if !release.image().exists() {
            build_image(&release.image()).await;
        }
        let scene = &release.scene;
        let workload = release.workload();
        let mut object = workload["spec"]["template"].clone();
        object["metadata"]["generateName"] = "operator-".into();
        for claim in items(&workload["spec"]["volumeClaimTemplates"]) {
            let name = &claim["metadata"]["name"];
            let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
            object["spec"]["volumes"].as_array_mut().unwrap().push(volume);
        }
        let mut pod = Self {
            object: scene.api.create(&scene.url("pods"), object).await,
            image: release.image(),
            volumes: TempDir::new().unwrap(),
            env: BTreeMap::new(),
            ports: PORTS.map(|port| (port, free_port().to_string())).into(),
            peer: peer.map_or_else(|| free_port().to_string(), |peer| peer.ports["9471"].clone()),
        };
        for volume in items(&pod.object["spec"]["volumes"]) {
            pod.fill(volume, release).await;
        }
        pod.env = pod.variables().into_iter().chain(pod.sign_in(release).await).collect();
        pod
    }

    pub fn sidecar(&self) -> &Value {
        &self.object["spec"]["initContainers"][0]
    }

    /// An in-cluster client, which has only the controller's two variables and its service account's folder.
    pub async fn controller(&self) -> Raw {
        let containers = items(&self.object["spec"]["containers"]);
        let controller = containers.iter().find(|container| container["name"] == "manager").unwrap();
        let variable = |name: &str| {
            text(&items(&controller["env"]).iter().find(|variable| variable["name"] == name).unwrap()["value"])
        };
        let [token, authority, namespace] = ["token", "ca.crt", "namespace"].map(|name| {
            let path = self.file(controller, &format!("{ACCOUNT}/{name}"));
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o644);
            path
        });
        assert_eq!(fs::read_to_string(namespace).unwrap(), self.object["metadata"]["namespace"]);
        let port = &self.ports[variable("KUBERNETES_SERVICE_PORT")];
        let server = format!("https://{}:{port}", variable("KUBERNETES_SERVICE_HOST"));
        let config = json!({
            "current-context": "pod",
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
            "clusters": [{"name": "pod", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": "pod", "user": {"token": fs::read_to_string(token).unwrap()}}],
        });
        let kubeconfig = self.volumes.path().join("kubeconfig");
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Raw::new(&kubeconfig, Protocol::Http2).await
    }

    /// Where a container's path is on this machine.
    fn file(&self, container: &Value, path: &str) -> PathBuf {
        let within = |mount: &Value| {
            let rest = Path::new(path).strip_prefix(text(&mount["mountPath"])).ok()?;
            Some(self.volumes.path().join(text(&mount["name"])).join(rest))
        };
        items(&container["volumeMounts"]).iter().find_map(within).unwrap()
    }

    pub fn spawn(&self) -> Run {
        let expand = |argument: &Value| {
            let argument = text(argument).replace("$(PEERS):9471", &format!("127.0.0.1:{}", self.peer));
            let argument = match self.ports.iter().find(|(port, _)| argument.ends_with(*port)) {
                Some((port, free)) => argument.replace(port, free),
                None => argument,
            };
            self.env.iter().fold(argument, |argument, (name, value)| argument.replace(&format!("$({name})"), value))
        };
        Run::spawn(self.command(items(&self.sidecar()["args"]).iter().map(expand)))
    }

    /// Returns when the kubelet would start the controller.
    pub async fn start(&self) -> Run {
        let run = self.spawn();
        let address = format!("127.0.0.1:{}", self.ports["9470"]);
        until("the probes' port", async || std::net::TcpStream::connect(&address).is_ok()).await;
        until("the startup probe", async || self.passes("startupProbe").await).await;
        run
    }

    pub async fn passes(&self, probe: &str) -> bool {
        let get = &self.sidecar()[probe]["httpGet"];
        self.get(&get["port"].to_string(), text(&get["path"])).await == 200
    }

    /// The status of a request with no token.
    pub async fn get(&self, port: &str, path: &str) -> u16 {
        let endpoint = Admin { url: format!("http://127.0.0.1:{}", self.ports[port]), token: String::new() };
        endpoint.send("GET", path, "").await.0
    }

    /// As `kubectl exec … warmlog` does.
    pub async fn exec(&self, arguments: &str) -> Vec<u8> {
        succeed(&mut self.command(arguments.split(' ').map(Into::into))).await
    }

    pub async fn status(&self) -> Value {
        serde_json::from_slice(&self.exec("status -o json").await).unwrap()
    }

    fn command(&self, arguments: impl Iterator<Item = String>) -> Command {
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", "/usr/bin:/bin").envs(&self.env);
        command.args(["--map-root-user", "--mount", "sh", "-ec", ENTER, "enter"]).arg(&self.image);
        for mount in items(&self.sidecar()["volumeMounts"]) {
            command.arg(self.volumes.path().join(text(&mount["name"]))).arg(text(&mount["mountPath"]));
        }
        command.arg(self.volumes.path().join("account")).args([ACCOUNT, "/proc", "/proc", "--", "warmlog"]);
        command.args(arguments);
        command
    }

    fn variables(&self) -> BTreeMap<String, String> {
        let variable = |entry: &Value| {
            let value = match entry["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some(path) => text(path.split('.').fold(&self.object, |value, name| &value[name])),
                None => text(&entry["value"]),
            };
            // There is no network of the pod's own.
            (text(&entry["name"]).into(), value.replace("0.0.0.0", "127.0.0.1"))
        };
        items(&self.sidecar()["env"]).iter().map(variable).collect()
    }

    async fn fill(&self, volume: &Value, Release { scene, .. }: &Release) {
        let folder = self.volumes.path().join(text(&volume["name"]));
        fs::create_dir(&folder).unwrap();
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let map = scene.api.get(&scene.url(&format!("configmaps/{name}"))).await;
            for (file, content) in map["data"].as_object().unwrap() {
                fs::write(folder.join(file), text(content).replace("http://127.0.0.1:8080", &scene.hook.url)).unwrap();
            }
        } else if let Some(name) = volume["secret"]["secretName"].as_str() {
            let secret = scene.api.get(&scene.url(&format!("secrets/{name}"))).await;
            let secret: k8s_openapi::api::core::v1::Secret = serde_json::from_value(secret).unwrap();
            for (file, content) in secret.data.unwrap() {
                fs::write(folder.join(file), content.0).unwrap();
            }
        } else if volume["persistentVolumeClaim"].is_object() {
            fs::create_dir(folder.join("lost+found")).unwrap();
        }
    }

    /// Writes the service account's files, and returns the variables that say where the server is.
    async fn sign_in(&self, Release { scene, .. }: &Release) -> [(String, String); 2] {
        let url = scene.url(&format!("serviceaccounts/{}/token", text(&self.object["spec"]["serviceAccountName"])));
        let request = scene.api.create(&url, json!({"spec": {}})).await;
        let kubeconfig: Value = serde_json::from_slice(&fs::read(&scene.warmlog.kubeconfig).unwrap()).unwrap();
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let folder = self.volumes.path().join("account");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("token"), text(&request["status"]["token"])).unwrap();
        fs::write(folder.join("namespace"), scene.namespace).unwrap();
        fs::copy(text(&cluster["certificate-authority"]), folder.join("ca.crt")).unwrap();
        let (host, port) = text(&cluster["server"]).trim_start_matches("https://").split_once(':').unwrap();
        [("KUBERNETES_SERVICE_HOST".into(), host.into()), ("KUBERNETES_SERVICE_PORT".into(), port.into())]
    }
}
