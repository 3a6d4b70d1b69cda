//! Objects as rows, in the server's columns or in the user's.

use std::io::{self, Write};

use anyhow::{Error, Result};
use jiff::Timestamp;
use kube::api::ApiResource;
use serde_json::Value;
use warmlog::Found;
use warmlog_apimachinery::jsonpath::text;
use warmlog_apimachinery::table::{Layout, labels};
use warmlog_engine::cache::decode_shallow;
use warmlog_engine::text::printable;
use warmlog_inspect::objects::RecordedResource;

use crate::args::{GetArgs, ObjectOutput};
use crate::output::table;

pub struct Rows<'a> {
    args: &'a GetArgs,
    recorded: &'a [RecordedResource],
    with_kind: bool,
    /// Each resource has a table of its own.
    current: Option<(ApiResource, Layout)>,
    titles: Vec<String>,
    rows: Vec<Vec<String>>,
    /// A watch cannot measure its columns first, so they grow.
    widths: Vec<usize>,
}

impl<'a> Rows<'a> {
    pub fn new(args: &'a GetArgs, recorded: &'a [RecordedResource], with_kind: bool) -> Self {
        Self { args, recorded, with_kind, current: None, titles: Vec::new(), rows: Vec::new(), widths: Vec::new() }
    }

    pub fn add(&mut self, found: &Found) -> Result<()> {
        let is_custom = matches!(self.args.output, ObjectOutput::CustomColumns(_));
        if !is_custom && self.current.as_ref().is_some_and(|(resource, _)| resource != found.resource()) {
            self.finish()?;
            if !self.args.no_headers {
                writeln!(io::stdout())?;
            }
        }
        let row = self.row(found)?;
        self.rows.push(row);
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let titles = Vec::from_iter(self.titles.iter().map(String::as_str).filter(|_| !self.args.no_headers));
        self.current = None;
        table(&titles, self.rows.drain(..))
    }

    /// Prints one row of a watch at once.
    pub fn stream(&mut self, event: &str, found: &Found) -> Result<()> {
        let row = [vec![format!("{event:8}")], self.row(found)?].concat();
        let titles =
            (self.widths.is_empty() && !self.args.no_headers).then(|| [&["EVENT".into()], &self.titles[..]].concat());
        let lines = Vec::from_iter(titles.into_iter().chain([row]));
        for cells in &lines {
            self.widths.resize(cells.len(), 0);
            self.widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.len().min(80).max(*width));
        }
        for cells in &lines {
            let cells = cells.iter().zip(&self.widths).map(|(cell, width)| format!("{:width$}", printable(cell)));
            writeln!(io::stdout(), "{}", Vec::from_iter(cells).join("   ").trim_end())?;
        }
        Ok(())
    }

    fn row(&mut self, found: &Found) -> Result<Vec<String>> {
        let object = decode_shallow(found.json().as_bytes()).unwrap_or_default();
        let mut cells = Vec::new();
        if let ObjectOutput::CustomColumns(columns) = &self.args.output {
            for (title, path) in columns {
                let values = path.find(&object).map_err(Error::msg)?;
                let cell = if values.is_empty() {
                    "<none>".into()
                } else {
                    Vec::from_iter(values.into_iter().map(text)).join(",")
                };
                cells.push((title.clone(), cell));
            }
        } else {
            cells = self.usual_cells(found, &object);
        }
        let row;
        (self.titles, row) = cells.into_iter().unzip();
        Ok(row)
    }

    /// Each with its title.
    fn usual_cells(&mut self, found: &Found, object: &Value) -> Vec<(String, String)> {
        let GetArgs { output, all_namespaces, filenames, label_columns, show_labels, .. } = self.args;
        let (_, layout) = self.current.get_or_insert_with(|| {
            let ApiResource { group, version, plural, .. } = found.resource();
            let recorded =
                self.recorded.iter().find(|it| (&it.group, &it.version, &it.plural) == (group, version, plural));
            (found.resource().clone(), recorded.map_or_else(Layout::of_metadata, RecordedResource::layout))
        });
        let mut own = layout.texts(object, found.as_of().unwrap_or_else(Timestamp::now));
        if self.with_kind {
            own[layout.name_column()] = typed_name(found);
        }
        let is_wide = matches!(output, ObjectOutput::Table { is_wide: true });
        let own = layout.columns.iter().zip(own).filter(|(column, _)| is_wide || column.priority == 0);
        let namespace = found.namespace().filter(|_| *all_namespaces || !filenames.is_empty());
        let all_labels = &object["metadata"]["labels"];
        let chosen = label_columns.iter().map(|name| {
            (name.rsplit('/').next().unwrap_or(name), all_labels[name].as_str().unwrap_or_default().to_owned())
        });
        let cells = (namespace.map(|namespace| ("Namespace", namespace.into())).into_iter())
            .chain(own.map(|(column, cell)| (column.name.as_str(), cell)))
            .chain(chosen)
            .chain(show_labels.then(|| ("Labels", labels(all_labels))));
        cells.map(|(title, cell)| (title.to_uppercase(), cell)).collect()
    }
}

/// As `kubectl get -o name` has it.
pub fn typed_name(found: &Found) -> String {
    let resource = found.resource();
    format!("{}/{}", format!("{}.{}", resource.kind.to_lowercase(), resource.group).trim_end_matches('.'), found.name())
}
