//! A program that prints credentials.

use std::io::{self, ErrorKind, IsTerminal};
use std::process::Stdio;

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use warmlog_engine::text::printable;

use super::grant::{Grant, bearer};
use crate::connect::kubeconfig::file::{parse_document, typed};
use crate::connect::tls::Identity;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(super) struct Plugin {
    program: String,
    config: Box<ExecConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: Option<String>,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    pub(super) fn new(config: &ExecConfig) -> Result<Self, String> {
        let program = config.command.clone().ok_or("the user's exec has no command")?;
        Ok(Self { program, config: config.clone().into() })
    }

    /// An error names only the program, since its arguments and its output may be secret.
    pub(super) async fn run(&self) -> Result<Grant, String> {
        let grant = self.output().await.and_then(|output| self.parse(&output));
        grant.map_err(|problem| format!("the exec plugin {} failed: {problem}", self.program))
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let mut child = self.command()?.spawn().map_err(|error| match &self.config.install_hint {
            Some(hint) if error.kind() == ErrorKind::NotFound => {
                format!("{error}: {}", printable(&Vec::from_iter(hint.split_whitespace()).join(" ")))
            }
            _ => error.to_string(),
        })?;
        let mut output = Vec::new();
        if let Some(pipe) = child.stdout.take() {
            pipe.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut output).await.map_err(|error| error.to_string())?;
        }
        if output.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(format!("it printed more than {} MiB", MAX_OUTPUT_BYTES >> 20));
        }
        let status = child.wait().await.map_err(|error| error.to_string())?;
        if status.success() { Ok(output) } else { Err(status.to_string()) }
    }

    fn command(&self) -> Result<Command, String> {
        let config = &self.config;
        let is_interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
        if config.interactive_mode == Some(ExecInteractiveMode::Always) && !is_interactive {
            return Err("its interactiveMode is Always, and standard input is not a terminal".into());
        }
        let mut spec = json!({"interactive": is_interactive});
        if config.provide_cluster_info {
            spec["cluster"] = json!(config.cluster);
        }
        let request = json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});

        let mut command = Command::new(&self.program);
        command.args(config.args.iter().flatten());
        for variable in config.env.iter().flatten() {
            let name = variable.get("name").ok_or("one of its env has no name")?;
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
        command.env("KUBERNETES_EXEC_INFO", request.to_string());
        for name in config.drop_env.iter().flatten() {
            command.env_remove(name);
        }
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        command.stdout(Stdio::piped()).kill_on_drop(true);
        Ok(command)
    }

    fn parse(&self, output: &[u8]) -> Result<Grant, String> {
        let printed = parse_document(output).and_then(|document| typed(&document));
        let ExecCredential { api_version, status } = printed.map_err(|problem| format!("in its output, {problem}"))?;
        if let (Some(wanted), Some(printed)) = (&self.config.api_version, &api_version)
            && wanted != printed
        {
            return Err(format!("its output's apiVersion is not {wanted}"));
        }
        let identity = match (status.client_certificate_data, status.client_key_data) {
            (Some(certificate), Some(key)) => Some(Identity::from_pem(certificate.as_bytes(), key.as_bytes())?),
            (None, None) if status.token.is_some() => None,
            _ => return Err("it printed neither a token nor a certificate with its key".into()),
        };
        let authorization = status.token.as_deref().map(bearer).transpose()?;
        Ok(Grant { authorization, identity, expiry: status.expiration_timestamp })
    }
}
