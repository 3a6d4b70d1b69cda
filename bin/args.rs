//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, Subcommand, ValueEnum};
use warmlog_adapters::cluster::Connection;
use warmlog_adapters::run::Namespace;
use warmlog_engine::{FieldSelector, ResourceName, Selector};

use crate::values::{Address, BackoffRange, HookUrl, Mode, Size, Span};

/// A memory for Kubernetes controllers: restart without a relist, and keep the queue and its backoff
#[derive(Parser)]
#[command(version, max_term_width = 110)]
pub struct Args {
    /// The store's folder [default: the config file's `store`, or WARMLOG_STORE]
    #[arg(long, global = true, value_name = "DIR")]
    pub store: Option<PathBuf>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a cluster, for a controller behind the gateway or a hook
    #[command(after_help = "Examples:
  warmlog run --store ./store --watch pods,deployments.apps -n shop
  warmlog run --store ./store --gateway 16443 --gateway-kubeconfig ./gateway.kubeconfig
  warmlog run --store ./store --for rs --owns pods --hook http://127.0.0.1:8080/ --revision v1
  warmlog run --config warmlog.yaml

Set WARMLOG_LOG=warmlog=debug to log every attempt, and where the gateway sends each request.")]
    Run(Box<RunArgs>),
    /// Show the store, its feeds and its controllers
    Status(Format),
    /// Show the keys that are running, failing, due or on a timer
    Queue(Format),
    /// Show recorded objects
    #[command(after_help = "Examples:
  warmlog get pods -A -l app=web
  warmlog get deploy,rs -n shop
  warmlog get pod/web-0 -n shop -o yaml
  warmlog get -f deploy/ --ignore-not-found
  warmlog get pods -w --field-selector status.phase=Failed")]
    Get(Box<GetArgs>),
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// A YAML file of settings. Flags add to its lists, and replace its other values
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A resource to record, named as in kubectl
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',')]
    pub watch: Vec<ResourceName>,
    /// A namespace to cover [default: all]
    #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    pub namespaces: Vec<Namespace>,
    /// Cover all namespaces, whatever the config file's `namespaces` says
    #[arg(short = 'A', long, conflicts_with = "namespaces")]
    pub all_namespaces: bool,
    /// A label selector, for every resource
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// A resource whose bodies stay off the disk, as those of Secrets always do
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',')]
    pub sensitive: Vec<ResourceName>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Where the admin endpoint listens [default: a free port on loopback]
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<Address>,
    /// A second address, for /livez and /readyz alone
    #[arg(long, value_name = "ADDR")]
    pub probes: Option<Address>,
    /// The disk budget [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<Size>,
    /// How long history is kept [default: 7d]
    #[arg(long, value_name = "DURATION")]
    pub max_age: Option<Span>,
    /// How long running attempts get on SIGTERM [default: 20s]
    #[arg(long, value_name = "DURATION")]
    pub shutdown_grace: Option<Span>,
    #[command(flatten, next_help_heading = "Gateway")]
    pub gateway: GatewayArgs,
    #[command(flatten, next_help_heading = "Controller")]
    pub controller: ControllerArgs,
}

#[derive(clap::Args)]
pub struct GatewayArgs {
    /// Serve the Kubernetes API on this loopback address, with lists and watches from the store
    #[arg(long, value_name = "ADDR")]
    pub gateway: Option<Address>,
    /// Where to write the kubeconfig that leads a controller to the gateway
    #[arg(long, value_name = "FILE")]
    pub gateway_kubeconfig: Option<PathBuf>,
    /// That file's permissions, for a controller that runs as another user [default: 0600]
    #[arg(long, value_name = "MODE")]
    pub gateway_kubeconfig_mode: Option<Mode>,
    /// The most feeds that clients may start. Requests for any more go upstream [default: 256]
    #[arg(long, value_name = "COUNT")]
    pub gateway_max_feeds: Option<usize>,
    /// Send every request upstream
    #[arg(long)]
    pub gateway_bypass: bool,
}

#[derive(clap::Args)]
pub struct ControllerArgs {
    /// The resource that the hook is called for
    #[arg(id = "for", long = "for", value_name = "RESOURCE", requires = "hook")]
    pub primary: Option<ResourceName>,
    /// A resource whose changes run their owners
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',', requires = "for")]
    pub owns: Vec<ResourceName>,
    /// The URL that each attempt is POSTed to
    #[arg(long, value_name = "URL", requires = "for")]
    pub hook: Option<HookUrl>,
    /// The version of the hook's logic. While it stays the same, a restart runs only what is due
    #[arg(long, value_name = "TEXT", requires = "for", value_parser = NonEmptyStringValueParser::new())]
    pub revision: Option<String>,
    /// The first and the longest wait after a failure [default: 5s..5m]
    #[arg(long, value_name = "RANGE", requires = "for")]
    pub backoff: Option<BackoffRange>,
    /// Call the hook for objects that have gone, too
    #[arg(long, requires = "for")]
    pub notify_removed: bool,
    /// The name that the queue is kept under [default: the kind, in lowercase]
    #[arg(long, requires = "for", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// The most calls at once [default: 4]
    #[arg(long, value_name = "COUNT", requires = "for")]
    pub workers: Option<NonZeroUsize>,
    /// How long a call may take [default: 1m]
    #[arg(long, value_name = "DURATION", requires = "for")]
    pub timeout: Option<Span>,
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

impl From<ClusterArgs> for Connection {
    fn from(ClusterArgs { kubeconfig, context }: ClusterArgs) -> Self {
        Self { kubeconfig, context }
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

#[derive(clap::Args)]
pub struct GetArgs {
    /// RESOURCE[,RESOURCE] [NAME]..., or RESOURCE/NAME...
    #[arg(value_name = "RESOURCE")]
    pub words: Vec<String>,
    /// Show the objects that manifests name: a YAML or JSON file, a folder, or - for standard input
    #[arg(short, long = "filename", value_name = "PATH", conflicts_with = "words")]
    pub filenames: Vec<PathBuf>,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    pub namespace: Option<Namespace>,
    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// A label selector
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// A field selector, on any dotted path
    #[arg(long, value_name = "SELECTOR")]
    pub field_selector: Option<FieldSelector>,
    /// Say nothing about named objects that are not there
    #[arg(long)]
    pub ignore_not_found: bool,
    /// Go on to show each change, for one resource type
    #[arg(short, long)]
    pub watch: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: ObjectOutput,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ObjectOutput {
    Table,
    Json,
    Yaml,
    Name,
}
