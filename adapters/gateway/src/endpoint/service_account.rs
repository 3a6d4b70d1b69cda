//! A service-account folder that leads an in-cluster client to the gateway.
//!
//! It has warmlog's own token, which so works everywhere else too, and a `ca.crt` that trusts both the gateway and the
//! API server. One file cannot be mounted over the kubelet's folder instead, because each rotation would undo that mount.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use kube::Config;
use parking_lot::RwLock;
use serde::Deserialize;
use warmlog_http::token::is_same_token;

use super::publish::{MARK, replace};
use super::{Credentials, GatewayError};

const FILES: [&str; 3] = ["token", "ca.crt", "namespace"];
/// OpenShift puts it beside the token.
const SERVICE_CA: &str = "service-ca.crt";
/// A month of the kubelet's rotations, for a client that never reads its token again.
const MAX_TOKENS: usize = 1024;

pub struct ServiceAccount {
    folder: PathBuf,
    mode: u32,
    token_file: PathBuf,
    config: Config,
    /// Those that warmlog itself has had, the newest first, each with its expiry.
    tokens: RwLock<VecDeque<(String, Option<Timestamp>)>>,
}

#[derive(Deserialize)]
struct Claims {
    exp: i64,
}

impl ServiceAccount {
    /// It writes nothing yet, and already knows the token of a client that has outlived the last process.
    pub(crate) fn new(folder: &Path, mode: u32, config: &Config) -> Result<Self, GatewayError> {
        let user = &config.auth_info;
        // The token must stand for all of warmlog's rights, since it is answered with them.
        let is_more =
            user.client_certificate.is_some() || user.client_certificate_data.is_some() || user.impersonate.is_some();
        let token_file = user.token_file.as_ref().filter(|_| !is_more).ok_or(GatewayError::NoServiceAccount)?.into();
        if !folder.join(MARK).exists() && FILES.iter().any(|name| folder.join(name).symlink_metadata().is_ok()) {
            return Err(GatewayError::ForeignFolder(folder.into()));
        }
        let account =
            Self { folder: folder.into(), mode, token_file, config: config.clone(), tokens: RwLock::default() };
        account.read_token().map_err(|cause| GatewayError::Publish(folder.into(), cause))?;
        Ok(account)
    }

    /// Whether it is warmlog's own token, or an earlier one that has not expired.
    pub(crate) fn has_token(&self, token: &str, now: Timestamp) -> bool {
        let tokens = self.tokens.read();
        let found = tokens.iter().enumerate().find(|(_, (own, _))| is_same_token(own, token));
        found.is_some_and(|(age, (_, expiry))| age == 0 || Some(now) < *expiry)
    }

    /// Writes the files that are not as they should be.
    pub(crate) fn publish(&self, credentials: &Credentials) -> Result<(), GatewayError> {
        let write = |name: &str, content: &[u8]| match fs::read(self.folder.join(name)) {
            Ok(old) if old == content => Ok(()),
            _ => replace(&self.folder.join(name), content, self.mode),
        };
        let write_all = || {
            write(MARK, b"")?;
            write("token", self.read_token()?.as_bytes())?;
            write("ca.crt", &[credentials.authority.as_bytes(), &self.authorities()?].concat())?;
            write("namespace", self.config.default_namespace.as_bytes())?;
            fs::read(self.token_file.with_file_name(SERVICE_CA)).map_or(Ok(()), |content| write(SERVICE_CA, &content))
        };
        write_all().map_err(|cause| GatewayError::Publish(self.folder.clone(), cause))
    }

    fn read_token(&self) -> io::Result<String> {
        let token = fs::read_to_string(&self.token_file)?.trim().to_owned();
        if token.is_empty() {
            return Err(io::Error::other(format!("{} is empty", self.token_file.display())));
        }
        let mut tokens = self.tokens.write();
        if tokens.front().is_none_or(|(newest, _)| *newest != token) {
            tokens.push_front((token.clone(), expiry_of(&token)));
            tokens.truncate(MAX_TOKENS);
        }
        Ok(token)
    }

    /// The API server's, in PEM. In a pod they rotate too.
    fn authorities(&self) -> io::Result<Vec<u8>> {
        let pem = |certificate: &Vec<u8>| {
            let lines = String::from_iter(certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
            format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n").into_bytes()
        };
        match &self.config.root_cert_file {
            Some(path) => fs::read(path),
            None => Ok(self.config.root_cert.iter().flatten().flat_map(pem).collect()),
        }
    }
}

fn expiry_of(token: &str) -> Option<Timestamp> {
    let Claims { exp } = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    Timestamp::from_second(exp).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_token_counts_until_it_expires() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("own");
        let jwt = |exp: i64| format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"exp":{exp}}}"#)));
        let mut config = Config::new("https://127.0.0.1".parse().unwrap());
        config.auth_info.token_file = Some(file.display().to_string());
        fs::write(&file, "static\n").unwrap();
        let account = ServiceAccount::new(folder.path(), 0o600, &config).unwrap();
        for token in [jwt(100), jwt(200)] {
            fs::write(&file, token).unwrap();
            account.read_token().unwrap();
        }
        let tokens = ["static".into(), jwt(100), jwt(200), jwt(300)];
        let known = |now| tokens.clone().map(|token| account.has_token(&token, Timestamp::from_second(now).unwrap()));
        assert_eq!([known(99), known(100)], [[false, true, true, false], [false, false, true, false]]);
    }
}
