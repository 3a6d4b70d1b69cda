//! The kubeconfig that leads a client to the gateway.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Credentials, GatewayError, Settings};

/// It marks the file as warmlog's. An extension, because kubectl drops comments when it edits a file.
const MARK: &str = "written-by-warmlog";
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
        Err(error) => return Err(GatewayError::Kubeconfig(path.into(), error)),
    };
    if is_free { Ok(()) } else { Err(GatewayError::Foreign(path.into())) }
}

/// The file appears whole, with its mode.
pub(super) fn write(settings: &Settings, credentials: &Credentials, namespace: &str) -> Result<(), GatewayError> {
    let text = text(&settings.url(), credentials, namespace);
    let write = || {
        let folder = settings.kubeconfig.with_file_name(".");
        fs::create_dir_all(settings.kubeconfig.parent().unwrap_or(&folder))?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(settings.kubeconfig_mode))?;
        file.persist(&settings.kubeconfig).map(drop).map_err(|refused| refused.error)
    };
    write().map_err(|cause| GatewayError::Kubeconfig(settings.kubeconfig.clone(), cause))
}

fn text(url: &str, Credentials { token, authority, .. }: &Credentials, namespace: &str) -> String {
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
