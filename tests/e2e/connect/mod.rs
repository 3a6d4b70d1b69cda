//! Kubeconfigs, beside kubectl.

mod certificates;
mod kubeconfigs;
mod oidc;
mod pki;
mod plugins;
mod proxies;

use std::fs;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::OnceCell;
use warmlog_harness::{ControlPlane, Run, eventually};

use self::pki::Pki;
use crate::scene::{Scene, assert_has};

/// A control plane that takes client certificates, and has a certificate of its own for each `tls-server-name`.
struct Site {
    plane: ControlPlane,
    pki: Pki,
}

async fn site() -> &'static Site {
    static SITE: OnceCell<Site> = OnceCell::const_new();
    let start = async || {
        let pki = Pki::new();
        Site { plane: ControlPlane::start_with(pki.server_flags()).await, pki }
    };
    SITE.get_or_init(start).await
}

/// Gives one kubeconfig after another to kubectl and to warmlog.
struct Trial {
    scene: Scene,
    site: &'static Site,
    /// `KUBECONFIG` is the file `config` unless this says otherwise.
    environment: Vec<(&'static str, String)>,
}

impl Trial {
    async fn new(namespace: &'static str) -> Self {
        let site = site().await;
        let mut scene = Scene::on(&site.plane, namespace).await;
        scene.warmlog.kubeconfig = scene.warmlog.path("config");
        Self { scene, site, environment: Vec::new() }
    }

    /// The administrator's kubeconfig, with merge patches to its cluster and its user.
    fn kubeconfig(&self, cluster: Value, user: Value) -> Value {
        let mut config: Value = serde_json::from_slice(&fs::read(self.site.plane.kubeconfig()).unwrap()).unwrap();
        for (place, patch) in [("/clusters/0/cluster", cluster), ("/users/0/user", user)] {
            let fields = config.pointer_mut(place).unwrap().as_object_mut().unwrap();
            fields.extend(patch.as_object().unwrap().clone());
            fields.retain(|_, value| !value.is_null());
        }
        config
    }

    fn configure(&self, cluster: Value, user: Value) {
        self.write("config", self.kubeconfig(cluster, user).to_string());
    }

    fn token(&self) -> String {
        self.kubeconfig(json!({}), json!({}))["users"][0]["user"]["token"].as_str().unwrap().into()
    }

    /// It replaces the file in one step, since a process may be reading it.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.scene.warmlog.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path.with_extension("new"), content).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.scene.warmlog.path(name)).unwrap_or_default()
    }

    fn prepare(&self, mut command: Command) -> Command {
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "KUBERNETES_SERVICE_HOST"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        let folder = self.scene.warmlog.path("");
        command.env("HOME", &folder).env("KUBECONFIG", &self.scene.warmlog.kubeconfig).envs(self.environment.clone());
        command.current_dir(folder).stdin(Stdio::null());
        command
    }

    /// An error is what it printed.
    async fn kubectl(&self) -> Result<(), String> {
        let mut kubectl = self.prepare(Command::new("kubectl"));
        let output = kubectl.args(["get", "--raw", &self.scene.url("configmaps")]).output().await.unwrap();
        let has_listed = String::from_utf8_lossy(&output.stdout).contains("ConfigMapList");
        if has_listed { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }

    /// A first start. An error is what it logged.
    async fn warmlog(&self) -> Result<(), String> {
        let _ = fs::remove_dir_all(self.scene.warmlog.store());
        let command = self.scene.warmlog.command(&format!("run {}", self.scene.watch("cm")));
        let mut run = Run::spawn(self.prepare(command));
        let outcome = async || run.log().contains("ready after").then_some(true).or(run.has_ended().then_some(false));
        if eventually("warmlog to be ready or to end", outcome).await {
            run.kill().await;
            return Ok(());
        }
        let message = run.wait_for("error: ").await;
        let log = run.log();
        assert_eq!(run.exit().await.code(), Some(1), "{log}");
        assert!(!log.contains(&self.token()) && !log.contains("hush"), "a credential is in: {log}");
        Err(message)
    }

    async fn both_accept(&self, case: &str) {
        assert_eq!(self.kubectl().await, Ok(()), "kubectl: {case}");
        assert_eq!(self.warmlog().await, Ok(()), "warmlog: {case}");
    }

    async fn both_refuse(&self, case: &str, message: &[&str]) {
        assert!(self.kubectl().await.is_err(), "kubectl accepts {case}");
        assert_has(&self.warmlog().await.expect_err(case), message);
    }
}

/// Puts TLS before a port on loopback. Returns its own port, and its certificate in PEM.
async fn with_tls(plain: u16) -> (u16, String) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let pem = issued.cert.pem();
    let config = rustls::ServerConfig::builder_with_provider(warmlog_http::tls_provider());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![issued.cert.into()], issued.signing_key.into()).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let port = serve(move |client| {
        let accepted = acceptor.accept(client);
        async move { pass_on(accepted.await?, plain).await }
    });
    (port.await, pem)
}

/// Serves each connection to a new port on loopback, until the test ends.
async fn serve<F>(answer: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = std::io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(answer(client));
        }
    });
    port
}

async fn pass_on(
    mut client: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
    port: u16,
) -> std::io::Result<()> {
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?).await.map(drop)
}
