//! From one context of the kubeconfigs to a client's configuration. The first file that has a name defines it.

use std::path::Path;

use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::file::{KubeconfigFile, data_or_file, typed};
use crate::connect::{proxy, tls, url};

/// Under this key, an auth provider's extra fields hold the file and the user that new tokens are saved to.
pub(crate) const ORIGIN: &str = "warmlog-origin";
/// The extension of a cluster that is meant for exec plugins.
const FOR_PLUGINS: &str = "client.authentication.k8s.io/exec";

#[derive(Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

struct Entry<'a, T> {
    fields: T,
    extensions: Value,
    file: &'a Path,
}

pub(super) fn config(files: &[KubeconfigFile], name: &str) -> Result<Config, String> {
    let context: Context = find(files, "context", name)?.ok_or_else(|| format!("there is no context {name:?}"))?.fields;
    let cluster_name = context.cluster.ok_or_else(|| format!("the context {name:?} names no cluster"))?;
    let Entry::<Cluster> { fields: mut cluster, extensions, file } =
        find(files, "cluster", &cluster_name)?.ok_or_else(|| format!("there is no cluster {cluster_name:?}"))?;
    resolve(&mut cluster.certificate_authority, file);

    let server = cluster.server.as_deref().ok_or_else(|| format!("the cluster {cluster_name:?} has no server"))?;
    let (server, login) = parse_server(server, &cluster)?;
    let mut config = Config::new(server);
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.proxy_url = match &cluster.proxy_url {
        Some(proxy) => Some(proxy::parse("proxy-url", proxy)?),
        None => proxy::from_environment(&config.cluster_url)?,
    };

    let user = context.user.map(|name| user(files, &name)).transpose()?.unwrap_or_default();
    if url::has_scheme(&config.cluster_url, "https") {
        config.auth_info = user;
        secure(&mut config, cluster, &extensions)?;
    } else {
        // As in kubectl, the user's credentials are never sent in the clear.
        config.auth_info.impersonate = user.impersonate;
        config.auth_info.impersonate_uid = user.impersonate_uid;
        config.auth_info.impersonate_groups = user.impersonate_groups;
        config.auth_info.impersonate_user_extra = user.impersonate_user_extra;
    }
    if let Some((name, password)) = login {
        config.auth_info.username = Some(name);
        config.auth_info.password = Some(password.into());
    }
    Ok(config)
}

fn find<'a, T: DeserializeOwned>(
    files: &'a [KubeconfigFile],
    kind: &str,
    name: &str,
) -> Result<Option<Entry<'a, T>>, String> {
    let found = files.iter().find_map(|file| Some((file.entry(kind, name)?.clone(), &file.path)));
    let Some((mut entry, file)) = found else { return Ok(None) };
    let extensions = entry.get_mut("extensions").map(Value::take).unwrap_or_default();
    let fields = typed(&entry).map_err(|problem| format!("the {kind} {name:?} in {}: {problem}", file.display()))?;
    Ok(Some(Entry { fields, extensions, file }))
}

/// A user that is not defined is anonymous.
fn user(files: &[KubeconfigFile], name: &str) -> Result<AuthInfo, String> {
    let Some(Entry::<AuthInfo> { fields: mut user, file, .. }) = find(files, "user", name)? else {
        return Ok(AuthInfo::default());
    };
    for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
        resolve(path, file);
    }
    // A bare name is looked up in PATH.
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.command.as_ref().is_some_and(|name| name.contains('/'))) {
        resolve(&mut exec.command, file);
    }
    if let Some(provider) = &mut user.auth_provider {
        provider.other.insert(ORIGIN.into(), json!({"file": file.to_string_lossy(), "user": name}));
    }
    Ok(user)
}

/// A path starts from the folder of the kubeconfig that has it.
fn resolve(path: &mut Option<String>, kubeconfig: &Path) {
    if let (Some(path), Some(folder)) = (path, kubeconfig.parent()) {
        *path = folder.join(&path).to_string_lossy().into();
    }
}

/// Returns the user and password apart, so that the URL can be shown.
fn parse_server(server: &str, cluster: &Cluster) -> Result<(Uri, Option<(String, String)>), String> {
    let quoted = url::quoted(server);
    let has_scheme = server.contains("://");
    let is_meant_for_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);
    // kubectl speaks plain HTTP to a server with no scheme, even then.
    if !has_scheme && is_meant_for_tls {
        return Err(format!("the server {quoted} has no scheme, so put https:// before it"));
    }
    let parsed = format!("{}{server}", if has_scheme { "" } else { "http://" }).parse().ok();
    let split = |full: Uri| {
        let bare = Uri::builder().scheme(full.scheme()?.clone()).authority(url::host_and_port(&full));
        Some((bare.path_and_query(full.path()).build().ok()?, url::user_and_password(&full)))
    };
    let parts = parsed.filter(|full| url::is_valid(full, &["http", "https"])).and_then(split);
    parts.ok_or_else(|| format!("the server {quoted} is not an http or https URL"))
}

/// Adds what only a server with TLS needs.
fn secure(config: &mut Config, cluster: Cluster, extensions: &Value) -> Result<(), String> {
    let field = "certificate-authority";
    let pem =
        data_or_file(field, cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref())?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    if config.accept_invalid_certs && pem.is_some() {
        return Err(format!("the cluster has both a {field} and insecure-skip-tls-verify"));
    }
    // An empty file leaves it to the system's authorities.
    let pem = pem.filter(|pem| !pem.is_empty());
    config.root_cert = pem.as_ref().map(|pem| tls::certificates(field, pem)).transpose()?;
    config.tls_server_name.clone_from(&cluster.tls_server_name);

    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        let extension = extensions.as_array().into_iter().flatten().find(|entry| entry["name"] == FOR_PLUGINS);
        exec.cluster = Some(ExecAuthCluster {
            server: cluster.server,
            insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
            certificate_authority_data: pem,
            proxy_url: cluster.proxy_url,
            tls_server_name: cluster.tls_server_name,
            config: extension.map(|entry| entry["extension"].clone()),
        });
    }
    Ok(())
}
