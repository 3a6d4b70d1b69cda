//! The objects that manifests name. JSON is YAML too, so one parser reads both.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{Query, QueryError, Target};

#[derive(Clone)]
pub(super) enum Manifests {
    Path(PathBuf),
    Bytes(String, Vec<u8>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Metadata>,
    items: Option<Vec<Spanned<Document>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Option<String>,
    name: Option<String>,
}

type Targets = Vec<Result<Target, QueryError>>;

impl Manifests {
    pub(super) fn targets(&self, query: &Query) -> Targets {
        let read = |path: &Path, from_list| {
            File { name: path.display().to_string(), query }.targets(fs::read(path), from_list)
        };
        match self {
            Self::Bytes(origin, bytes) => File { name: origin.clone(), query }.targets(Ok(bytes.clone()), false),
            Self::Path(path) if !path.is_dir() => read(path, false),
            Self::Path(path) => match files_in(path) {
                Ok(files) => files.iter().flat_map(|file| read(file, true)).collect(),
                Err(error) => vec![Err(File { name: path.display().to_string(), query }.error(None, error))],
            },
        }
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        !file.is_dir()
            && file
                .extension()
                .is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end.eq_ignore_ascii_case(known)))
    });
    files.sort();
    if files.is_empty() { Err(io::Error::other("the folder has no .yaml, .yml or .json file")) } else { Ok(files) }
}

/// Text as editors and shells save it: UTF-8, or UTF-16 with its byte order mark.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    let mut text = String::new();
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes).read_to_string(&mut text)?;
    Ok(text)
}

struct File<'a> {
    name: String,
    query: &'a Query,
}

impl File<'_> {
    fn targets(&self, bytes: io::Result<Vec<u8>>, from_list: bool) -> Targets {
        let documents = bytes
            .and_then(|bytes| decode_text(&bytes))
            .map_err(|error| self.error(None, error))
            .and_then(|text| self.documents(&text));
        match documents {
            Err(error) => vec![Err(error)],
            Ok(documents) if documents.is_empty() && !from_list => vec![Err(self.error(None, "it names no object"))],
            Ok(documents) => {
                documents.into_iter().flat_map(|(line, document)| self.flatten(line, document, from_list)).collect()
            }
        }
    }

    /// Each document that is not empty, with the line before its text.
    fn documents(&self, text: &str) -> Result<Vec<(u64, Spanned<Document>)>, QueryError> {
        let mut documents = Vec::new();
        for (lines_before, text) in json_values(text).unwrap_or_else(|| vec![(0, text)]) {
            let parsed: Vec<Option<Spanned<Document>>> = serde_saphyr::from_str_multiple(text).map_err(|error| {
                let message = error.without_snippet().to_string();
                let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
                self.error(error.location().map(|location| lines_before + location.line()), problem)
            })?;
            documents.extend(parsed.into_iter().flatten().map(|document| (lines_before, document)));
        }
        Ok(documents)
    }

    fn flatten(&self, lines_before: u64, document: Spanned<Document>, from_list: bool) -> Targets {
        let (line, mut document) = (lines_before + document.referenced.line(), document.value);
        let Some(item_kind) = document
            .kind
            .as_deref()
            .and_then(|kind| kind.strip_suffix("List"))
            .filter(|_| document.is_list())
            .map(String::from)
        else {
            return vec![self.target(document, from_list).map_err(|problem| self.error(Some(line), problem))];
        };
        let items = document.items.take().unwrap_or_default().into_iter();
        let typed = items.map(|mut item| {
            // A PodList leaves its items' type out.
            if item.value.kind.is_none() && !item_kind.is_empty() {
                (item.value.kind, item.value.api_version) = (Some(item_kind.clone()), document.api_version.clone());
            }
            item
        });
        typed.flat_map(|item| self.flatten(lines_before, item, true)).collect()
    }

    fn target(
        &self,
        Document { api_version, kind, metadata, .. }: Document,
        from_list: bool,
    ) -> Result<Target, String> {
        let required = |value: Option<String>, field| {
            value.filter(|text| !text.is_empty()).ok_or_else(|| format!("the object has no {field}"))
        };
        let Metadata { namespace, name } = metadata.unwrap_or_default();
        let (api_version, kind, name) =
            (required(api_version, "apiVersion")?, required(kind, "kind")?, required(name, "metadata.name")?);
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let resource = format!("{kind}.{version}.{group}");
        if resource.parse::<warmlog_engine::ResourceName>().is_err() {
            return Err(format!("{kind:?} of {api_version:?} is not a kind and an apiVersion"));
        }
        let (namespace, asked) = (namespace.filter(|namespace| !namespace.is_empty()), &self.query.namespace);
        if let Some((own, asked)) = namespace.as_ref().zip(asked.as_ref()).filter(|(own, asked)| own != asked) {
            return Err(format!("the object is in namespace {own}, but {asked} was asked for"));
        }
        let namespace = namespace.or_else(|| asked.clone()).or_else(|| self.query.default_namespace.clone());
        Ok(Target { resource, namespace, name: Some(name), from_list })
    }

    fn error(&self, line: Option<u64>, problem: impl ToString) -> QueryError {
        QueryError::Manifest { file: self.name.clone(), line, problem: problem.to_string() }
    }
}

impl Document {
    /// A kind such as AccessList is an object like any other.
    fn is_list(&self) -> bool {
        self.metadata.as_ref().is_none_or(|metadata| metadata.name.is_none())
    }
}

/// Splits JSON values that follow one another, as `jq` prints them. That alone is not YAML.
fn json_values(text: &str) -> Option<Vec<(u64, &str)>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>();
    let (mut counted_to, mut lines) = (0, 0);
    let placed = values.map(|value| {
        let value = value.ok()?.get();
        let start = value.as_ptr().addr() - text.as_ptr().addr();
        lines += text[std::mem::replace(&mut counted_to, start)..start].matches('\n').count() as u64;
        Some((lines, value))
    });
    placed.collect()
}
