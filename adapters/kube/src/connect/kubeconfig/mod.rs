//! Finding the kubeconfigs, or else the pod's service account.

mod context;
pub(super) mod file;

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::Config;
use warmlog_engine::text::with_causes;

pub(super) use self::context::ORIGIN;
use self::file::KubeconfigFile;
use super::{ConnectError, proxy};

/// Where to find the cluster. The default looks where kubectl does, and then in the pod.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Connection {
    /// It runs no plugin, and connects to nothing.
    pub async fn load(&self) -> Result<Config, ConnectError> {
        self.find().map_err(ConnectError)
    }

    fn find(&self) -> Result<Config, String> {
        let listed = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let files = match (&self.kubeconfig, &listed) {
            (Some(path), _) => vec![KubeconfigFile::read(path).map_err(|error| unreadable(path, &error))?],
            (None, Some(paths)) => read_existing(env::split_paths(paths))?,
            (None, None) => read_existing(env::home_dir().map(|home| home.join(".kube/config")))?,
        };
        let current = files.iter().filter_map(|file| file.content["current-context"].as_str());
        match (self.context.as_deref().into_iter().chain(current).find(|name| !name.is_empty()), listed) {
            (_, Some(paths)) if files.is_empty() => Err(format!("no file of KUBECONFIG exists: {}", paths.display())),
            (Some(name), _) => context::config(&files, name),
            (None, None) if self.kubeconfig.is_none() => in_cluster(),
            // A kubeconfig that was asked for must not fall back to the pod's cluster.
            (None, _) => Err("the kubeconfig has no current-context".into()),
        }
    }
}

fn read_existing(paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<KubeconfigFile>, String> {
    let read = |path: PathBuf| match KubeconfigFile::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        file => Some(file.map_err(|error| unreadable(&path, &error))),
    };
    paths.into_iter().filter_map(read).collect()
}

fn unreadable(path: &Path, error: &std::io::Error) -> String {
    format!("cannot read the kubeconfig {}: {error}", path.display())
}

fn in_cluster() -> Result<Config, String> {
    let mut config = Config::incluster().map_err(|error| {
        format!("no kubeconfig has a current-context, and this is not a pod with a token: {}", with_causes(&error))
    })?;
    config.proxy_url = proxy::from_environment(&config.cluster_url)?;
    Ok(config)
}
