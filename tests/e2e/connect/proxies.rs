//! `proxy-url`, and the variables that name a proxy.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use warmlog_harness::free_port;

use super::{Trial, pass_on, serve, with_tls};
use crate::gateway::Gate;

/// It speaks HTTP and SOCKS5, and leads to the API server whatever it is asked for.
struct Tunnel {
    port: u16,
    /// Each as `<protocol> <user:password> <host:port>`.
    asked: Arc<Mutex<BTreeSet<String>>>,
}

impl Tunnel {
    async fn to(server: u16) -> Self {
        let asked = Arc::<Mutex<BTreeSet<_>>>::default();
        let log = asked.clone();
        let port = serve(move |mut client| {
            let log = log.clone();
            async move {
                let is_socks = client.read_u8().await? == 5;
                let request = if is_socks { socks(&mut client).await? } else { connect(&mut client).await? };
                log.lock().unwrap().insert(request);
                pass_on(client, server).await
            }
        });
        Self { port: port.await, asked }
    }

    fn take(&self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *self.asked.lock().unwrap()))
    }

    /// Both programs reach the server, and ask this of the proxy.
    async fn expect(&self, trial: &Trial, asked: Option<String>) {
        let case = format!("{asked:?} under {:?}", trial.environment);
        assert_eq!(trial.kubectl().await, Ok(()), "{case}");
        assert_eq!(self.take(), asked.as_slice(), "kubectl: {case}");
        assert_eq!(trial.warmlog().await, Ok(()), "{case}");
        assert_eq!(self.take(), asked.as_slice(), "warmlog: {case}");
    }
}

async fn connect(client: &mut TcpStream) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let login = head.lines().find_map(|line| line.strip_prefix("Proxy-Authorization: Basic ")).unwrap_or_default();
    let login = String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap();
    Ok(format!("http {login} {}", head.split(' ').nth(1).unwrap()))
}

async fn socks(client: &mut TcpStream) -> io::Result<String> {
    async fn counted(client: &mut TcpStream) -> io::Result<String> {
        let mut bytes = vec![0; client.read_u8().await?.into()];
        client.read_exact(&mut bytes).await?;
        Ok(String::from_utf8(bytes).unwrap())
    }
    let has_login = counted(client).await?.contains('\u{2}');
    client.write_all(&[5, if has_login { 2 } else { 0 }]).await?;
    let mut login = String::new();
    if has_login {
        client.read_u8().await?;
        login = format!("{}:{}", counted(client).await?, counted(client).await?);
        client.write_all(&[1, 0]).await?;
    }
    let host = match client.read_u32().await?.to_be_bytes() {
        [.., 1] => std::net::Ipv4Addr::from(client.read_u32().await?).to_string(),
        _ => counted(client).await?,
    };
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(format!("socks5 {login} {host}:{port}"))
}

#[tokio::test]
async fn proxy_url_may_be_socks5_http_or_https_whatever_no_proxy_says() {
    let mut trial = Trial::new("connect-proxy-url").await;
    let port = trial.site.plane.port();
    let tunnel = Tunnel::to(port).await;
    trial.environment = vec![("NO_PROXY", "*".into())];

    let (secure, certificate) = with_tls(tunnel.port).await;
    let authority = trial.kubeconfig(json!({}), json!({}))["clusters"][0]["cluster"]["certificate-authority"].take();
    trial.write("both.crt", certificate + &trial.read(authority.as_str().unwrap()));
    for (proxy, host, asked) in [
        (format!("socks5://127.0.0.1:{}", tunnel.port), "127.0.0.1", "socks5 "),
        (format!("socks5://me:p%40ss@127.0.0.1:{}", tunnel.port), "localhost", "socks5 me:p@ss"),
        (format!("http://me:p%40ss@127.0.0.1:{}", tunnel.port), "localhost", "http me:p@ss"),
        (format!("https://127.0.0.1:{secure}"), "127.0.0.1", "http "),
    ] {
        let server = format!("https://{host}:{port}");
        let cluster = json!({"server": server, "tls-server-name": "127.0.0.1", "proxy-url": proxy, "certificate-authority": "both.crt"});
        trial.configure(cluster, json!({}));
        tunnel.expect(&trial, Some(format!("{asked} {host}:{port}"))).await;
    }
    for (scheme, cause) in [("http", "Connection refused"), ("socks5", "failed to create underlying connection")] {
        trial.configure(json!({"proxy-url": format!("{scheme}://me:hush@127.0.0.1:{}", free_port())}), json!({}));
        trial.both_refuse("a proxy that is down", &["the proxy failed", cause]).await;
    }
}

#[tokio::test]
async fn the_variables_follow_the_rules_of_go() {
    let mut trial = Trial::new("connect-proxy-variables").await;
    let port = trial.site.plane.port();
    let tunnel = Tunnel::to(port).await;
    let proxy = format!("127.0.0.1:{}", tunnel.port);
    let https = ("HTTPS_PROXY", format!("http://{proxy}"));
    let except = |entries: &str| vec![https.clone(), ("NO_PROXY", entries.into())];
    // `0.0.0.0` and `LOCALHOST` lead to this machine, and Go does not take them for loopback.
    for (host, environment, protocol) in [
        ("127.0.0.1", except(""), None),
        ("localhost", except(""), None),
        ("0.0.0.0", except(""), Some("http")),
        ("0.0.0.0", vec![("HTTPS_PROXY", String::new()), ("https_proxy", proxy.clone())], Some("http")),
        ("0.0.0.0", vec![("HTTPS_PROXY", format!("socks5://{proxy}"))], Some("socks5")),
        ("0.0.0.0", vec![("HTTP_PROXY", proxy.clone()), ("ALL_PROXY", proxy.clone())], None),
        ("0.0.0.0", except("a b,, 0.0.0.1/8"), None),
        ("0.0.0.0", except(&format!("0.0.0.0:{port}")), None),
        ("0.0.0.0", except("0.0.0.0:1,10.0.0.0/8"), Some("http")),
        ("0.0.0.0", vec![https.clone(), ("no_proxy", "other,*".into())], None),
        ("LOCALHOST", except("LocalHost"), None),
        ("LOCALHOST", except(".localhost,host"), Some("http")),
    ] {
        trial.configure(json!({"server": format!("https://{host}:{port}"), "tls-server-name": "127.0.0.1"}), json!({}));
        trial.environment = environment;
        tunnel.expect(&trial, protocol.map(|protocol| format!("{protocol}  {host}:{port}"))).await;
    }
}

#[tokio::test]
async fn the_gateway_and_the_lease_use_a_socks5_proxy_too() {
    let plane = &super::site().await.plane;
    let mut gate = Gate::on(plane, "connect-socks").await;
    let tunnel = Tunnel::to(plane.port()).await;
    // Nothing listens there, so only the proxy leads to the server.
    let mut config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(plane.kubeconfig_at(free_port())).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] = format!("socks5://127.0.0.1:{}", tunnel.port).into();
    gate.scene.warmlog.kubeconfig = gate.warmlog.path("config");
    std::fs::write(&gate.warmlog.kubeconfig, config.to_string()).unwrap();

    let _run = gate.warmlog.run(&gate.flags(&gate.controller("--lease connect-socks/leader"))).await;
    let mut client = gate.client(warmlog_harness::Protocol::Http2).await;
    let lease = "/apis/coordination.k8s.io/v1/namespaces/connect-socks/leases/leader";
    warmlog_harness::until("the lease", async || client.get(lease, "*/*").await.status == 200).await;
    client.token = Some("wrong".into());
    assert_eq!(client.get(lease, "*/*").await.status, 401);
}
