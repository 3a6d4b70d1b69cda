//! The flags of the commands that read a store.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;
use warmlog_apimachinery::{FieldSelector, Namespace, Selector};
use warmlog_inspect::history::ObjectQuery;
use warmlog_inspect::recording::When;

use super::{ClusterArgs, Format};
use crate::values::Address;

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
    /// A moment in the past: an RFC 3339 time, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN", conflicts_with = "watch")]
    pub at: Option<When>,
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

#[derive(clap::Args)]
pub struct ObjectArgs {
    /// A resource, named as in kubectl, or RESOURCE/NAME
    pub resource: String,
    /// The object's name
    pub name: Option<String>,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    pub namespace: Option<Namespace>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl ObjectArgs {
    /// The resource, the namespace and the name.
    pub async fn resolve(&self) -> Result<(String, Option<String>, String)> {
        let (resource, name) = match (self.resource.split_once('/'), &self.name) {
            (Some(both), None) => both,
            (None, Some(name)) => (self.resource.as_str(), name.as_str()),
            _ => bail!("name one object, as RESOURCE NAME or RESOURCE/NAME"),
        };
        let namespace = match &self.namespace {
            Some(namespace) => namespace.as_str().into(),
            None => self.cluster.default_namespace().await?,
        };
        Ok((resource.into(), Some(namespace), name.into()))
    }
}

#[derive(clap::Args)]
pub struct Period {
    /// Its start: an RFC 3339 time, an age such as 15m, or a position such as @1042 [default: the oldest]
    #[arg(long, value_name = "WHEN")]
    pub since: Option<When>,
    /// Its end [default: the newest]
    #[arg(long, value_name = "WHEN")]
    pub until: Option<When>,
}

#[derive(clap::Args)]
pub struct QueueArgs {
    /// A moment in the past: an RFC 3339 time, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN")]
    pub at: Option<When>,
    #[command(flatten)]
    pub format: Format,
}

// For `history` and `why`.
#[derive(clap::Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    pub object: ObjectArgs,
    /// How many of the newest entries to show [default: 100 for history, 20 for why]
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<usize>,
    /// Show changes to metadata.managedFields too
    #[arg(long)]
    pub show_managed_fields: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "Period")]
    pub period: Period,
}

impl HistoryArgs {
    pub async fn query(&self) -> Result<ObjectQuery> {
        let (resource, namespace, name) = self.object.resolve().await?;
        let Period { since, until } = self.period;
        Ok(ObjectQuery {
            resource,
            namespace,
            name,
            since,
            until,
            limit: self.limit,
            managed_fields: self.show_managed_fields,
        })
    }
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A resource, named as in kubectl [default: all]
    pub resource: Option<String>,
    /// The earlier moment: an RFC 3339 time, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN")]
    pub since: When,
    /// The later moment [default: the newest]
    #[arg(long, value_name = "WHEN")]
    pub until: Option<When>,
    /// A namespace [default: all]
    #[arg(short, long)]
    pub namespace: Option<Namespace>,
    /// A label selector, which an object must match at either moment
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// The most objects to show [default: 1000]
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<usize>,
    /// Show changes to metadata.managedFields too
    #[arg(long)]
    pub show_managed_fields: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct TreeArgs {
    #[command(flatten)]
    pub object: ObjectArgs,
    /// A moment in the past: an RFC 3339 time, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN")]
    pub at: Option<When>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct TopArgs {
    /// A resource, named as in kubectl [default: all]
    pub resource: Option<String>,
    /// A namespace [default: all]
    #[arg(short, long)]
    pub namespace: Option<Namespace>,
    /// How many of the busiest keys to show [default: 20]
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "Period")]
    pub period: Period,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A file that does not exist yet, or - for standard output
    pub file: PathBuf,
    /// A resource to keep [default: all]
    #[arg(long = "resource", value_name = "RESOURCE", value_delimiter = ',')]
    pub resources: Vec<String>,
    /// A namespace to keep, beside objects that have none [default: all]
    #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    pub namespaces: Vec<Namespace>,
    /// A path to blank wherever it stands, such as env.value or annotations[example.com/key]
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    pub redact: Vec<String>,
    /// Keep passwords, tokens and private keys, as a backup or a seed needs
    #[arg(long)]
    pub no_redact: bool,
    /// Keep the text of errors, which may quote what is blanked
    #[arg(long, requires = "redact")]
    pub keep_errors: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "Period")]
    pub period: Period,
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The loopback address to serve on
    #[arg(long, value_name = "ADDR")]
    pub gateway: Address,
    /// Where to write the kubeconfig that leads to it
    #[arg(long, value_name = "FILE")]
    pub gateway_kubeconfig: PathBuf,
    /// A moment in the past: an RFC 3339 time, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN")]
    pub at: Option<When>,
    /// The kubeconfig's default namespace
    #[arg(short, long, default_value = "default")]
    pub namespace: Namespace,
    /// Serve the admin endpoint too, for the token in the kubeconfig
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<Address>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct UiArgs {
    /// Where the page is served [default: a free port on loopback]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<Address>,
    /// Only print the page's URL, and open no browser
    #[arg(long)]
    pub no_open: bool,
}
