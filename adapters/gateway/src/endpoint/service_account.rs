//! A service-account folder that leads an in-cluster client to the gateway.
//!
//! It has warmlog's own token, which so works everywhere else too, and a `ca.crt` that trusts both the gateway and the
//! API server. One file cannot be mounted over the kubelet's folder instead, because each rotation would undo that mount.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kube::Config;
use parking_lot::RwLock;

use super::publish::{MARK, replace};
use super::tokens::Tokens;
use super::{Credentials, GatewayError};

const FILES: [&str; 3] = ["token", "ca.crt", "namespace"];
/// OpenShift puts it beside the token.
const SERVICE_CA: &str = "service-ca.crt";

pub struct ServiceAccount {
    folder: PathBuf,
    mode: u32,
    token_file: PathBuf,
    config: Config,
    /// They are saved in the mark, which lasts exactly as long as the pod.
    tokens: RwLock<Tokens>,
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
        let saved = fs::read(folder.join(MARK)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let tokens = RwLock::new(saved.unwrap_or_default());
        let account = Self { folder: folder.into(), mode, token_file, config: config.clone(), tokens };
        account.read_token().map_err(|cause| GatewayError::Publish(folder.into(), cause))?;
        Ok(account)
    }

    pub(crate) fn has_token(&self, token: &str) -> bool {
        self.tokens.read().has(token, Timestamp::now())
    }

    /// Writes the files that are not as they should be.
    pub(crate) fn publish(&self, credentials: &Credentials) -> Result<(), GatewayError> {
        let write = |name: &str, content: &[u8]| {
            let path = self.folder.join(name);
            let has_mode = fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o777 == self.mode);
            if has_mode && fs::read(&path).is_ok_and(|old| old == content) {
                Ok(())
            } else {
                replace(&path, content, self.mode)
            }
        };
        let write_all = || {
            let token = self.read_token()?;
            let tokens = serde_json::to_vec(&*self.tokens.read())?;
            write(MARK, &tokens)?;
            write("token", token.as_bytes())?;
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
        self.tokens.write().add(&token);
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
