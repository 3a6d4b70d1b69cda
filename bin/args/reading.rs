//! The flags of the commands that read a store.

use std::path::PathBuf;

use anyhow::{Result, bail};
use warmlog_apimachinery::{Namespace, Selector};
use warmlog_inspect::history::{ObjectQuery, TimelineQuery};
use warmlog_inspect::recording::When;

use super::{ClusterArgs, Format};
use crate::values::Address;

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
        let (resource, Some(name)) = split(&self.resource, self.name.as_deref())? else { bail!(NAME_ONE) };
        Ok((resource, Some(self.cluster.namespace_or_default(self.namespace.as_ref()).await?), name))
    }
}

const NAME_ONE: &str = "name one object, as RESOURCE NAME or RESOURCE/NAME";

/// A resource, and perhaps a name.
pub fn split(resource: &str, name: Option<&str>) -> Result<(String, Option<String>)> {
    match (resource.split_once('/'), name) {
        (Some((resource, name)), None) => Ok((resource.into(), Some(name.into()))),
        (None, name) => Ok((resource.into(), name.map(Into::into))),
        (Some(_), Some(_)) => bail!(NAME_ONE),
    }
}

#[derive(clap::Args)]
pub struct Period {
    /// Its start: a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042 [default: the oldest]
    #[arg(long, value_name = "WHEN")]
    pub since: Option<When>,
    /// Its end [default: the newest]
    #[arg(long, value_name = "WHEN")]
    pub until: Option<When>,
}

#[derive(clap::Args)]
pub struct QueueArgs {
    /// A moment in the past: a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN")]
    pub at: Option<When>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct WhyArgs {
    #[command(flatten)]
    pub object: ObjectArgs,
    #[command(flatten)]
    pub shown: ShownArgs,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// RESOURCE/NAME, or resources and categories between commas [default: all]
    pub resource: Option<String>,
    /// The object's name [default: one timeline of them all]
    pub name: Option<String>,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    pub namespace: Option<Namespace>,
    /// A timeline of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// A timeline of the objects that match a label selector
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// A timeline of the object and all that it owns, at any depth
    #[arg(long)]
    pub tree: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub shown: ShownArgs,
}

// What `history` and `why` show.
#[derive(clap::Args)]
pub struct ShownArgs {
    /// How many of the newest entries to show [default: 100 versions, 200 in a timeline, or 20 attempts]
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<usize>,
    /// A path to leave out, such as status or annotations[example.com/key]
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Show changes to metadata.managedFields too
    #[arg(long)]
    pub show_managed_fields: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "Period")]
    pub period: Period,
}

impl ShownArgs {
    pub fn of_object(&self, (resource, namespace, name): (String, Option<String>, String)) -> ObjectQuery {
        let TimelineQuery { since, until, limit, managed_fields, ignore, .. } = self.of_timeline();
        ObjectQuery { resource, namespace, name, since, until, limit, managed_fields, ignore, ..ObjectQuery::default() }
    }

    pub fn of_timeline(&self) -> TimelineQuery {
        TimelineQuery {
            since: self.period.since,
            until: self.period.until,
            limit: self.limit,
            managed_fields: self.show_managed_fields,
            ignore: self.ignore.join(","),
            ..TimelineQuery::default()
        }
    }
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// RESOURCE/NAME, or resources and categories between commas [default: all]
    pub resource: Option<String>,
    /// An object's name [default: all]
    pub name: Option<String>,
    /// The earlier moment: a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042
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
    /// A moment in the past: a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042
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
    /// A moment in the past: a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042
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
