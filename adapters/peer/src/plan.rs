//! What a run is told of its peers.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use rustls::pki_types::DnsName;

const LOOKUP_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct PeerPlan {
    pub listen: Option<SocketAddr>,
    pub names: Vec<PeerName>,
    pub token_file: Option<PathBuf>,
}

/// `HOST:PORT`, which may stand for any number of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerName(String);

impl PeerName {
    pub(crate) async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::time::timeout(LOOKUP_DEADLINE, tokio::net::lookup_host(&self.0)).await??.collect())
    }
}

impl FromStr for PeerName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let named = || {
            let (host, port) = text.rsplit_once(':')?;
            DnsName::try_from(host).ok().and(port.parse().ok())
        };
        match text.parse::<SocketAddr>().ok().map(|address| address.port()).or_else(named) {
            Some(1..) => Ok(Self(text.into())),
            _ => Err(format!("{text:?} is not a host and a port, such as my-operator-peers:9471")),
        }
    }
}

impl fmt::Display for PeerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_a_host_and_a_port() {
        for good in ["peers:9471", " a.b.svc.cluster.local.:1 ", "10.0.0.1:9471", "[::1]:9471"] {
            assert_eq!(good.parse::<PeerName>().unwrap().to_string(), good.trim());
        }
        for bad in ["", "peers", "peers:", ":9471", "peers:0", "peers:65536", "https://peers:9471", "a b:1", "::1:9471"]
        {
            assert!(bad.parse::<PeerName>().is_err(), "{bad}");
        }
    }
}
