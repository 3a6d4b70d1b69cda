//! The kubeconfig that leads a client to the gateway.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::publish::MARK;
use super::{Credentials, GatewayError};

const MAX_BYTES: u64 = 1 << 20;

/// Fails for a file that holds something else, such as the only copy of someone's credentials.
pub(super) fn check(path: &Path) -> Result<(), GatewayError> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    let is_free = match fs::metadata(path).and_then(|found| found.is_file().then(read).transpose()) {
        // A file with a second cluster belongs to the user too.
        Ok(text) => {
            text.is_some_and(|text| text.is_empty() || text.contains(MARK) && text.matches("server:").count() == 1)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => true,
        Err(error) => return Err(GatewayError::Publish(path.into(), error)),
    };
    if is_free { Ok(()) } else { Err(GatewayError::Foreign(path.into())) }
}

/// The mark is an extension, because kubectl drops comments when it edits a file.
pub(super) fn text(url: &str, Credentials { token, authority, .. }: &Credentials, namespace: &str) -> String {
    // A JSON string is a YAML string, whatever it holds.
    let [url, token, namespace] = [url, token, namespace].map(Value::from);
    let authority = BASE64_STANDARD.encode(authority);
    format!(
        "apiVersion: v1
kind: Config
current-context: warmlog
clusters:
- name: warmlog
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: warmlog
  user:
    token: {token}
contexts:
- name: warmlog
  context:
    cluster: warmlog
    user: warmlog
    namespace: {namespace}
extensions:
- name: {MARK}
  extension: {{}}
"
    )
}
