//! Sockets to a server, directly or through a proxy.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::{proxy, url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With the three probes that follow, a peer that has vanished is noticed within a minute.
const KEEPALIVE: Duration = Duration::from_secs(15);
const SOCKS_PORT: u16 = 1080;

/// Its sockets have TLS of their own if they lead to an `https` proxy.
type Sockets = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
pub(crate) type Connector = HttpsConnector<Sockets>;

#[derive(Clone)]
pub(super) struct Dialer {
    route: Route,
    server_name: Option<ServerName<'static>>,
}

#[derive(Clone)]
enum Route {
    Direct,
    Tunnel { proxy: Uri, authorization: Option<HeaderValue> },
    Socks { proxy: Uri, login: Option<(String, String)> },
}

impl Dialer {
    pub(super) fn new(proxy: Option<&Uri>, server_name: Option<&str>) -> Result<Self, String> {
        let parse = |name: &str| {
            ServerName::try_from(name.to_owned()).map_err(|_| format!("tls-server-name {name:?} is not a host's name"))
        };
        let route = proxy.map_or(Ok(Route::Direct), Route::through)?;
        Ok(Self { route, server_name: server_name.map(parse).transpose()? })
    }

    pub(super) fn http1(&self, tls: &ClientConfig) -> Connector {
        self.https(tls).enable_http1().wrap_connector(self.sockets(tls))
    }

    pub(super) fn http2_or_http1(&self, tls: &ClientConfig) -> Connector {
        self.https(tls).enable_all_versions().wrap_connector(self.sockets(tls))
    }

    fn https(&self, tls: &ClientConfig) -> HttpsConnectorBuilder<hyper_rustls::builderstates::WantsProtocols1> {
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        match self.server_name.clone() {
            Some(name) => https.with_server_name_resolver(FixedServerNameResolver::new(name)),
            None => https,
        }
    }

    fn sockets(&self, tls: &ClientConfig) -> Sockets {
        match self.route.clone() {
            Route::Direct => Sockets::new(tcp().map_response(MaybeHttpsStream::Http).map_err(BoxError::from)),
            Route::Tunnel { proxy, authorization } => {
                // As in Go, a proxy is verified with the server's settings.
                let tunnel = Tunnel::new(proxy, self.https(tls).enable_http1().wrap_connector(tcp()));
                let tunnel = authorization.into_iter().fold(tunnel, Tunnel::with_auth);
                Sockets::new(tunnel.map_err(|error| of_proxy(&error)))
            }
            Route::Socks { proxy, login } => {
                let mut socks = SocksV5::new(proxy, tcp());
                if let Some((user, password)) = login {
                    socks = socks.with_auth(user, password);
                }
                Sockets::new(socks.map_response(MaybeHttpsStream::Http).map_err(|error| of_proxy(&error)))
            }
        }
    }
}

impl Route {
    fn through(proxy: &Uri) -> Result<Self, String> {
        let proxy = proxy::parse("the proxy", &proxy.to_string())?;
        let login = url::user_and_password(&proxy);
        if url::has_scheme(&proxy, "http") || url::has_scheme(&proxy, "https") {
            return Ok(Self::Tunnel { proxy, authorization: login.map(|(user, password)| basic(&user, &password)) });
        }
        let address =
            format!("socks5://{}:{}", proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(SOCKS_PORT));
        Ok(Self::Socks { proxy: proxy::parse("the proxy", &address)?, login })
    }
}

pub(super) fn basic(user: &str, password: &str) -> HeaderValue {
    let text = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    let mut header = HeaderValue::try_from(text).expect("base64 fits in a header");
    header.set_sensitive(true);
    header
}

/// A message shows only the first cause, which would seem to be about the server.
fn of_proxy(error: &(dyn std::error::Error + 'static)) -> BoxError {
    format!("the proxy failed: {}", crate::error::first_cause(error)).into()
}

/// With keepalive, and without Nagle's algorithm, which holds the first request on each resumed
/// TLS session back for 40 ms.
fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    tcp
}
