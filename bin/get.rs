//! `warmlog get`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use warmlog_adapters::admin::Reader;
use warmlog_adapters::cluster::Connection;
use warmlog_engine::query::{ObjectPage, PageQuery};
use warmlog_engine::text::printable;

use crate::args::{GetArgs, ObjectOutput};
use crate::output::{self, distance, notice, or_dash, table};

pub async fn show(store: Option<PathBuf>, args: GetArgs) -> Result<()> {
    let targets = targets(&args.words)?;
    let named = targets.iter().any(|(_, name)| name.is_some());
    ensure!(!named || args.selector.is_none(), "give names or a selector, not both");
    ensure!(!named || !args.all_namespaces, "a name needs its namespace; use -n instead of -A");
    let namespace = match args.namespace {
        _ if args.all_namespaces => None,
        Some(namespace) => Some(namespace.as_str().into()),
        None => Some(default_namespace(args.cluster.into()).await?),
    };
    let base = PageQuery {
        namespace,
        label_selector: args.selector.unwrap_or_default().to_string(),
        envelopes: matches!(args.output, ObjectOutput::Table | ObjectOutput::Name),
        ..PageQuery::default()
    };

    let reader = output::open(store).await?;
    let mut printer = Printer {
        output: args.output,
        alone: named && targets.len() == 1,
        with_kind: targets.iter().any(|(resource, _)| *resource != targets[0].0),
        with_namespace: args.all_namespaces,
        count: 0,
        rows: Vec::new(),
        notices: BTreeSet::new(),
    };
    let mut missing = Vec::new();
    for (resource, name) in targets {
        let before = printer.count;
        let last = print_pages(
            &reader,
            PageQuery { resource: resource.into(), name: name.map(Into::into), ..base.clone() },
            &mut printer,
        )
        .await?;
        let place =
            base.namespace.as_ref().filter(|_| last.namespaced).map(|namespace| format!(" in namespace {namespace}"));
        match name {
            _ if printer.count > before => {}
            Some(name) => {
                missing.push(format!("{} {name:?} is not in the store{}", last.resource, place.unwrap_or_default()))
            }
            None if base.envelopes => notice(&format!("No {} found{}.", last.resource, place.unwrap_or_default())),
            None => {}
        }
    }
    printer.finish()?;
    ensure!(missing.is_empty(), "{}", missing.join("; "));
    Ok(())
}

/// Each resource, with each name if there are any.
fn targets(words: &[String]) -> Result<Vec<(&str, Option<&str>)>> {
    if words.iter().any(|word| word.contains('/')) {
        let pairs = words.iter().map(|word| word.split_once('/').map(|(resource, name)| (resource, Some(name))));
        return pairs.collect::<Option<_>>().map_or_else(|| bail!("give every argument as RESOURCE/NAME, or none"), Ok);
    }
    let Some((resources, names)) = words.split_first() else { return Ok(Vec::new()) };
    let names: Vec<_> =
        if names.is_empty() { vec![None] } else { names.iter().map(|name| Some(name.as_str())).collect() };
    Ok(resources.split(',').flat_map(|resource| names.iter().map(move |name| (resource, *name))).collect())
}

/// A store can be read with no kubeconfig at all.
async fn default_namespace(connection: Connection) -> Result<String> {
    match connection.default_namespace().await {
        Err(_) if connection.kubeconfig.is_none() && connection.context.is_none() => Ok("default".into()),
        other => Ok(other?),
    }
}

/// Returns the last page.
async fn print_pages(reader: &Reader, mut query: PageQuery, printer: &mut Printer) -> Result<ObjectPage> {
    loop {
        let page = reader.page(&query).await?;
        printer.page(&page)?;
        query.token.clone_from(&page.token);
        if query.token.is_none() {
            return Ok(page);
        }
    }
}

/// Prints as it goes, so that a List never stands whole in memory.
struct Printer {
    output: ObjectOutput,
    /// One named object prints as itself, and anything else as a List.
    alone: bool,
    with_kind: bool,
    with_namespace: bool,
    count: usize,
    rows: Vec<[String; 5]>,
    notices: BTreeSet<String>,
}

impl Printer {
    fn page(&mut self, page: &ObjectPage) -> Result<()> {
        page.notices
            .iter()
            .filter(|text| self.notices.insert((*text).clone()))
            .for_each(|text| notice(&format!("note: {text}")));
        for item in &page.items {
            self.object(&page.kind, &serde_json::from_str(item.get())?)?;
            self.count += 1;
        }
        Ok(())
    }

    fn object(&mut self, kind: &str, object: &Value) -> Result<()> {
        let (metadata, first) = (&object["metadata"], self.count == 0);
        let name = metadata["name"].as_str().unwrap_or_default();
        let text = match self.output {
            ObjectOutput::Table => {
                self.rows.push(row(if self.with_kind { format!("{kind}/{name}") } else { name.into() }, metadata));
                return Ok(());
            }
            ObjectOutput::Name => printable(&format!("{kind}/{name}")) + "\n",
            ObjectOutput::Json if self.alone => output::json(object)? + "\n",
            ObjectOutput::Yaml if self.alone => output::yaml(object)?,
            ObjectOutput::Json => {
                let lead = if first { "{\n  \"apiVersion\": \"v1\",\n  \"items\": [" } else { "," };
                format!("{lead}\n    {}", output::json(object)?.replace('\n', "\n    "))
            }
            ObjectOutput::Yaml => {
                format!("{}{}", if first { "apiVersion: v1\nitems:\n" } else { "" }, output::yaml(&[object])?)
            }
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn finish(self) -> Result<()> {
        let empty = json!({"apiVersion": "v1", "items": [], "kind": "List", "metadata": {}});
        let text = match (self.output, self.count) {
            (ObjectOutput::Table, 1..) => {
                let first = usize::from(!self.with_namespace);
                let header = ["NAMESPACE", "NAME", "OWNER", "VERSION", "AGE"];
                return Ok(table(&header[first..], self.rows.iter().map(|row| &row[first..]))?);
            }
            (ObjectOutput::Table | ObjectOutput::Name, _) => return Ok(()),
            _ if self.alone => return Ok(()),
            (ObjectOutput::Json, 0) => output::json(&empty)? + "\n",
            (ObjectOutput::Yaml, 0) => output::yaml(&empty)?,
            (ObjectOutput::Json, _) => "\n  ],\n  \"kind\": \"List\",\n  \"metadata\": {}\n}\n".into(),
            (ObjectOutput::Yaml, _) => "kind: List\nmetadata: {}\n".into(),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

fn row(name: String, metadata: &Value) -> [String; 5] {
    let owners = metadata["ownerReferences"].as_array().map(Vec::as_slice).unwrap_or_default();
    let owner = owners.iter().find(|owner| owner["controller"] == true).or(owners.first());
    let owner = owner.and_then(|owner| Some(format!("{}/{}", owner["kind"].as_str()?, owner["name"].as_str()?)));
    let age = metadata["creationTimestamp"].as_str().and_then(|time| time.parse().ok()).map(distance);
    [
        or_dash(metadata["namespace"].as_str()),
        name,
        or_dash(owner.as_deref()),
        or_dash(metadata["resourceVersion"].as_str()),
        or_dash(age.as_deref()),
    ]
}
