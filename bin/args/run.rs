//! The flags of `warmlog run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use warmlog_apimachinery::{Namespace, ResourceName, Selector};
use warmlog_hook::HookUrl;
use warmlog_peer::PeerName;
use warmlog_runtime::LeaseName;

use super::ClusterArgs;
use crate::values::{Address, BackoffRange, Mode, NamespaceSelector, Size, Span};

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
    /// Cover the namespaces whose labels match too, as they come and go
    #[arg(long, value_name = "SELECTOR")]
    pub namespace_selector: Option<NamespaceSelector>,
    /// Cover all namespaces, whatever the config file's `namespaces` and `namespaceSelector` say
    #[arg(short = 'A', long, conflicts_with_all = ["namespaces", "namespace_selector"])]
    pub all_namespaces: bool,
    /// A label selector, for every resource but related ones and a declarative hook's children
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// A resource whose bodies stay off the disk, as those of Secrets always do
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',')]
    pub sensitive: Vec<ResourceName>,
    /// Keys of 64 hex digits, one on each line. The first encrypts sensitive bodies, so that their feeds resume
    #[arg(long, value_name = "FILE")]
    pub encryption_key_file: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// The disk budget [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<Size>,
    /// How long history is kept [default: 7d]
    #[arg(long, value_name = "DURATION")]
    pub max_age: Option<Span>,
    /// How long running attempts get on SIGTERM [default: 20s]
    #[arg(long, value_name = "DURATION")]
    pub shutdown_grace: Option<Span>,
    #[command(flatten, next_help_heading = "Admin endpoint")]
    pub admin: AdminArgs,
    #[command(flatten, next_help_heading = "Replicas")]
    pub replicas: ReplicaArgs,
    #[command(flatten, next_help_heading = "Gateway")]
    pub gateway: GatewayArgs,
    #[command(flatten, next_help_heading = "Controller")]
    pub controller: ControllerArgs,
}

#[derive(clap::Args)]
pub struct AdminArgs {
    /// Where the admin endpoint listens [default: a free port on loopback]
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<Address>,
    /// A second address, for /livez, /readyz and /metrics alone
    #[arg(long, value_name = "ADDR")]
    pub probes: Option<Address>,
    /// A PEM certificate, with which the admin endpoint speaks TLS
    #[arg(long, value_name = "FILE")]
    pub admin_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    pub admin_key_file: Option<PathBuf>,
    /// Tokens that may ask and act, one on each line, besides the store's admin.token
    #[arg(long, value_name = "FILE")]
    pub admin_token_file: Option<PathBuf>,
    /// Tokens that may only ask
    #[arg(long, value_name = "FILE")]
    pub admin_read_token_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ReplicaArgs {
    /// Call hooks only while holding this Lease, which is NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME")]
    pub lease: Option<LeaseName>,
    /// How long a standby waits for a lease that is not renewed [default: 15s]
    #[arg(long, value_name = "DURATION")]
    pub lease_duration: Option<Span>,
    /// How long the leader goes on without a renewal [default: 10s]
    #[arg(long, value_name = "DURATION")]
    pub lease_renew_deadline: Option<Span>,
    /// The time between tries at the lease [default: 2s]
    #[arg(long, value_name = "DURATION")]
    pub lease_retry_period: Option<Span>,
    /// Where to serve peers, over TLS
    #[arg(long, value_name = "ADDR")]
    pub peer_listen: Option<Address>,
    /// A peer to seed from and to follow. A name may stand for many, and for this process too
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    pub peers: Vec<PeerName>,
    /// The tokens that peers share, one on each line, of at least 32 characters
    #[arg(long, value_name = "FILE")]
    pub peer_token_file: Option<PathBuf>,
    /// An admin URL or an archive, from which an empty store copies its state if no peer gives one
    #[arg(long, value_name = "URL_OR_ARCHIVE")]
    pub seed_from: Vec<String>,
    /// The token for that URL [default: the first in --admin-read-token-file]
    #[arg(long, value_name = "FILE")]
    pub seed_token_file: Option<PathBuf>,
    /// The authority for that URL's certificate [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub seed_ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct GatewayArgs {
    /// Serve the Kubernetes API on this loopback address, with lists and watches from the store
    #[arg(long, value_name = "ADDR")]
    pub gateway: Option<Address>,
    /// Where to write the kubeconfig that leads a controller to the gateway
    #[arg(long, value_name = "FILE")]
    pub gateway_kubeconfig: Option<PathBuf>,
    /// A folder to fill with a token, ca.crt and namespace that lead a controller's in-cluster configuration there
    #[arg(long, value_name = "DIR")]
    pub gateway_service_account: Option<PathBuf>,
    /// Those files' permissions, for a controller that runs as another user [default: 0600]
    #[arg(long, value_name = "MODE")]
    pub gateway_kubeconfig_mode: Option<Mode>,
    /// The most feeds that clients may start. Requests for any more go upstream [default: 256]
    #[arg(long, value_name = "COUNT")]
    pub gateway_max_feeds: Option<usize>,
    /// Leave managedFields out of what feeds serve, which saves the controller memory
    #[arg(long)]
    pub gateway_drop_managed_fields: bool,
    /// Send every request upstream
    #[arg(long)]
    pub gateway_bypass: bool,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("controllers").args(["for", "controller"]).multiple(true))]
pub struct ControllerArgs {
    /// A file with CompositeController or DecoratorController manifests, whose writes warmlog makes
    #[arg(id = "controller", long = "controller", value_name = "FILE")]
    pub files: Vec<PathBuf>,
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
    #[arg(long, value_name = "TEXT", requires = "controllers", value_parser = NonEmptyStringValueParser::new())]
    pub revision: Option<String>,
    /// The first and the longest wait after a failure [default: 5s..5m]
    #[arg(long, value_name = "RANGE", requires = "controllers")]
    pub backoff: Option<BackoffRange>,
    /// Call the hook for objects that have gone, too
    #[arg(long, requires = "for")]
    pub notify_removed: bool,
    /// Pass over updates that leave the generation as it is, such as those of the status
    #[arg(long, requires = "for")]
    pub on_generation_change: bool,
    /// The name that the queue is kept under [default: the kind, in lowercase]
    #[arg(long, requires = "for", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// The most calls at once [default: 4]
    #[arg(long, value_name = "COUNT", requires = "controllers")]
    pub workers: Option<NonZeroUsize>,
    /// How long an attempt may take [default: 1m, and the timeouts in a manifest]
    #[arg(long, value_name = "DURATION", requires = "controllers")]
    pub timeout: Option<Span>,
}
