//! The flags of `warmlog get`.

use std::fs;
use std::path::PathBuf;
use std::str::FromStr;

use warmlog_apimachinery::jsonpath::{Path, Template};
use warmlog_apimachinery::{FieldSelector, Namespace, Selector};
use warmlog_engine::text::decode_text;
use warmlog_inspect::recording::When;

use super::ClusterArgs;

#[derive(clap::Args)]
pub struct GetArgs {
    /// RESOURCE[,RESOURCE] [NAME]..., RESOURCE/NAME..., or a category such as all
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
    /// A moment in the past: a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN", conflicts_with = "watch")]
    pub at: Option<When>,
    /// Go on to show each change, for one resource type
    #[arg(short, long)]
    pub watch: bool,
    /// table, wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=TITLE:PATH,...
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: ObjectOutput,
    /// A JSONPath to sort each resource's objects by, such as .status.startTime
    #[arg(long, value_name = "PATH", conflicts_with = "watch")]
    pub sort_by: Option<Path>,
    /// Add a column with all labels
    #[arg(long)]
    pub show_labels: bool,
    /// Add a column for each of these labels
    #[arg(short = 'L', long, value_name = "LABEL", value_delimiter = ',')]
    pub label_columns: Vec<String>,
    /// Leave out the titles of the columns
    #[arg(long)]
    pub no_headers: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Clone)]
pub enum ObjectOutput {
    Table { is_wide: bool },
    Json,
    Yaml,
    Name,
    JsonPath(Template),
    CustomColumns(Vec<(String, Path)>),
}

impl FromStr for ObjectOutput {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let column = |column: &str| {
            let (title, path) = column.split_once(':').ok_or_else(|| format!("{column:?} is not TITLE:PATH"))?;
            Ok::<_, String>((title.into(), path.parse()?))
        };
        match text.split_once('=').unwrap_or((text, "")) {
            (format @ ("table" | "wide"), "") => Ok(Self::Table { is_wide: format == "wide" }),
            ("json", "") => Ok(Self::Json),
            ("yaml", "") => Ok(Self::Yaml),
            ("name", "") => Ok(Self::Name),
            ("jsonpath", template) if !template.is_empty() => template.parse().map(Self::JsonPath),
            ("jsonpath-file", file) => {
                let template = fs::read(file).and_then(|bytes| decode_text(&bytes));
                template.map_err(|error| format!("cannot read {file}: {error}"))?.parse().map(Self::JsonPath)
            }
            ("custom-columns", columns) => {
                columns.split(',').map(column).collect::<Result<_, _>>().map(Self::CustomColumns)
            }
            _ => Err("use table, wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=TITLE:PATH,...".into()),
        }
    }
}
