//! The command line.

mod actions;
mod get;
mod reading;
mod replay;
mod run;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use warmlog_apimachinery::Namespace;
use warmlog_kube::Connection;

pub use actions::*;
pub use get::*;
pub use reading::*;
pub use replay::*;
pub use run::*;

/// A memory for Kubernetes controllers: restart without a relist, and keep the queue and its backoff
#[derive(Parser)]
#[command(name = "warmlog", version, max_term_width = 110)]
#[command(after_help = "Examples:
  warmlog run --store ./store --gateway 16443 --gateway-kubeconfig ./gateway.kubeconfig
  warmlog status --store ./store
  warmlog why rs web -n shop --store ./store

Each command's --help has more.")]
pub struct Args {
    #[command(flatten)]
    pub source: SourceArgs,
    /// How the log on standard error is written
    #[arg(long, global = true, value_name = "FORMAT", env = "WARMLOG_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct SourceArgs {
    /// The store's folder, or to read, an archive or an admin URL [default: the config file's `store`, or WARMLOG_STORE]
    #[arg(long, global = true, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// A file with the token for an admin URL [default: WARMLOG_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// A PEM file with the authority that an https admin URL's certificate comes from [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a cluster, for a controller behind the gateway or a hook
    #[command(after_help = "Examples:
  warmlog run --store ./store --watch pods,deployments.apps -n shop
  warmlog run --store ./store --gateway 16443 --gateway-kubeconfig ./gateway.kubeconfig
  warmlog run --store ./store --for rs --owns pods --hook http://127.0.0.1:8080/ --revision v1
  warmlog run --store ./store --controller controller.yaml --revision v1
  warmlog run --config warmlog.yaml

Set WARMLOG_LOG=warmlog=debug to log every attempt, and where the gateway sends each request.")]
    Run(Box<RunArgs>),
    /// Show the store, its feeds and its controllers
    #[command(after_help = "Examples:
  warmlog status --store ./store
  warmlog status --store http://127.0.0.1:8080 --token-file admin.token -o json")]
    Status(Format),
    /// Show the keys that are running, failing, due or on a timer
    #[command(after_help = "Example:\n  warmlog queue --store ./store -o json")]
    Queue(QueueArgs),
    /// Show recorded objects
    #[command(after_help = "Examples:
  warmlog get pods -A -l app=web
  warmlog get all -n shop -o wide
  warmlog get pod/web-0 -n shop -o yaml
  warmlog get pods --at 10:32 --sort-by .status.startTime
  warmlog get deploy -o custom-columns=NAME:.metadata.name,IMAGE:..image
  warmlog get -f deploy/ --ignore-not-found
  warmlog get pods -w --field-selector status.phase=Failed")]
    Get(Box<GetArgs>),
    /// Show what happened in a namespace, a selection or an owner's tree, or every version of one object
    #[command(after_help = "Examples:
  warmlog history -n shop --since 15m --ignore status
  warmlog history deploy/web --tree
  warmlog history deploy web -n shop
  warmlog history pod/web-0 --since 1h -o json")]
    History(HistoryArgs),
    /// Show how the objects at one moment differ from those at another
    #[command(after_help = "Examples:
  warmlog diff --since 15m
  warmlog diff deploy/web --since 10:32
  warmlog diff pods -n shop --since 2026-03-01T03:10:00Z --until 2026-03-01T03:15:00Z")]
    Diff(DiffArgs),
    /// Show each attempt for an object: what triggered it, what it wrote, and how it ended
    #[command(after_help = "Examples:
  warmlog why rs web -n shop
  warmlog why website/blog --until 2026-03-01T03:13:00Z --limit 3")]
    Why(WhyArgs),
    /// Show an object's owners and dependents, and what holds up its deletion
    #[command(after_help = "Examples:
  warmlog tree deploy web -n shop --at 15m
  warmlog tree namespace shop")]
    Tree(TreeArgs),
    /// Show the busiest keys, and any that go round in circles
    #[command(after_help = "Examples:
  warmlog top --since 10m
  warmlog top pods -n shop")]
    Top(TopArgs),
    /// Send the recorded calls of a declarative hook to it again, and show what it now answers otherwise
    #[command(after_help = "Examples:
  warmlog replay --store incident.warmlog --hook http://127.0.0.1:8080
  warmlog replay --hook http://127.0.0.1:8080 --key shop/web --since 1h --stand-in secret.yaml

It exits with 1 if an answer differs, or a call cannot be replayed.")]
    Replay(ReplayArgs),
    /// Write the history, or part of it, to one portable file
    #[command(after_help = "Examples:
  warmlog export incident.warmlog --since 1h -n shop --redact env.value
  kubectl exec my-pod -c warmlog -- warmlog export - >incident.warmlog")]
    Export(ExportArgs),
    /// Check that all of a store or an archive can be read
    #[command(after_help = "Example:\n  warmlog verify --store incident.warmlog")]
    Verify(Format),
    /// Serve the recorded cluster as a read-only Kubernetes API, and print the writes that it refuses
    #[command(after_help = "Example:
  warmlog serve --store incident.warmlog --at 2026-03-01T03:12:00Z --gateway 16443 --gateway-kubeconfig then
  KUBECONFIG=then kubectl get pods -A")]
    Serve(ServeArgs),
    /// Open the web page for a live store, a stopped one or an archive
    #[command(after_help = "Examples:
  warmlog ui --store incident.warmlog
  warmlog ui --store ./store --listen 8088 --no-open")]
    Ui(UiArgs),
    #[command(flatten)]
    Action(ActionCommand),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Examples:
  source <(warmlog completion bash)
  warmlog completion zsh >~/.zfunc/_warmlog
  warmlog completion fish >~/.config/fish/completions/warmlog.fish")]
    Completion {
        /// The shell
        shell: Shell,
    },
}

#[derive(Clone, clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: as for kubectl, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterArgs {
    pub async fn namespace_or_default(&self, given: Option<&Namespace>) -> anyhow::Result<String> {
        match given {
            Some(namespace) => Ok(namespace.as_str().into()),
            None => self.default_namespace().await,
        }
    }

    /// A store can be read with no kubeconfig at all.
    pub async fn default_namespace(&self) -> anyhow::Result<String> {
        match (Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }).load().await {
            Err(_) if self.kubeconfig.is_none() && self.context.is_none() => Ok("default".into()),
            other => Ok(other?.default_namespace),
        }
    }
}

#[derive(clap::Args)]
pub struct Format {
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Table,
    Json,
    Yaml,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        let root = Args::command();
        for command in root.get_subcommands().chain([&root]) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let lines = help.lines().filter_map(|line| line.strip_prefix("  ")?.rsplit_once("warmlog ").map(|_| line));
            let examples = Vec::from_iter(lines.map(|line| line.rsplit(" -- ").next().unwrap_or(line)));
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = example.trim().trim_start_matches("source <(").split(['>', ')']).next().unwrap();
                assert_eq!(Args::try_parse_from(words.split_whitespace()).err().map(|error| error.to_string()), None);
            }
        }
    }
}
