//! The objects that manifests name. JSON is YAML too, so one parser reads both.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, fs, io};

use serde::de::value::SeqAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;
use warmlog_engine::text::decode_text;

use super::{Query, QueryError, Target};

/// A path, or bytes that stand for a file. A path is read once, because it may be a pipe.
#[derive(Clone)]
pub(super) struct Manifests {
    path: PathBuf,
    contents: Arc<OnceLock<Contents>>,
}

struct Contents {
    is_folder: bool,
    /// Each file's name, and its text or why there is none.
    files: Vec<(String, io::Result<String>)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Metadata>,
    /// An object that is no List may have this field too, with anything in it.
    items: Items,
}

#[derive(Default)]
struct Items(Vec<Spanned<Value>>);

impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Items {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Self)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Option<String>,
    name: Option<String>,
}

type Targets = Vec<Result<Target, QueryError>>;

impl Manifests {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, contents: Arc::default() }
    }

    pub(super) fn of(origin: &str, bytes: &[u8]) -> Self {
        let contents = Contents { is_folder: false, files: vec![(origin.into(), decode_text(bytes))] };
        Self { path: PathBuf::new(), contents: Arc::new(contents.into()) }
    }

    pub(super) fn targets(&self, query: &Query) -> Targets {
        let Contents { is_folder, files } = self.contents.get_or_init(|| self.read());
        files.iter().flat_map(|(name, text)| File { name, query }.targets(text, *is_folder)).collect()
    }

    fn read(&self) -> Contents {
        let read = |path: &Path| (path.display().to_string(), fs::read(path).and_then(|bytes| decode_text(&bytes)));
        let is_folder = self.path.is_dir();
        let files = match is_folder.then(|| files_in(&self.path)) {
            None => vec![read(&self.path)],
            Some(Ok(files)) => files.iter().map(|file| read(file)).collect(),
            Some(Err(error)) => vec![(self.path.display().to_string(), Err(error))],
        };
        Contents { is_folder, files }
    }
}

/// Any number of objects is fine. The limits on depth and on aliases stay.
fn parser_options() -> serde_saphyr::Options {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    if let Some(budget) = &mut options.budget {
        budget.max_documents = usize::MAX;
        budget.max_nodes = usize::MAX;
        budget.max_events = usize::MAX;
        budget.max_total_scalar_bytes = usize::MAX;
        budget.max_total_comment_bytes = usize::MAX;
    }
    options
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

struct File<'a> {
    name: &'a str,
    query: &'a Query,
}

impl File<'_> {
    fn targets(&self, text: &io::Result<String>, from_list: bool) -> Targets {
        let documents = text.as_ref().map_err(|error| self.error(None, error)).and_then(|text| self.documents(text));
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
            let parsed: Vec<Option<Spanned<Document>>> =
                serde_saphyr::from_str_multiple_with_options(text, parser_options()).map_err(|error| {
                    let message = error.without_snippet().to_string();
                    let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
                    self.error(error.location().map(|location| lines_before + location.line()), problem)
                })?;
            documents.extend(parsed.into_iter().flatten().map(|document| (lines_before, document)));
        }
        Ok(documents)
    }

    fn flatten(
        &self,
        lines_before: u64,
        Spanned { value: document, referenced, .. }: Spanned<Document>,
        from_list: bool,
    ) -> Targets {
        let target = |line, document, from_list| {
            self.target(document, lines_before + line, from_list)
                .map_err(|problem| self.error(Some(lines_before + line), problem))
        };
        let Some(item_kind) = document.item_kind() else { return vec![target(referenced.line(), document, from_list)] };
        let item = |Spanned { value, referenced, .. }: &Spanned<Value>| {
            let text = |value: &Value| value.as_str().map(String::from);
            let metadata =
                Metadata { namespace: text(&value["metadata"]["namespace"]), name: text(&value["metadata"]["name"]) };
            // A PodList leaves its items' type out.
            let (api_version, kind) = match text(&value["kind"]) {
                None => (document.api_version.clone(), Some(item_kind.into())),
                kind => (text(&value["apiVersion"]), kind),
            };
            target(
                referenced.line(),
                Document { api_version, kind, metadata: Some(metadata), items: Items::default() },
                true,
            )
        };
        document.items.0.iter().map(item).collect()
    }

    fn target(
        &self,
        Document { api_version, kind, metadata, .. }: Document,
        line: u64,
        from_list: bool,
    ) -> Result<Target, String> {
        let required = |value: Option<String>, field| {
            value.filter(|text| !text.is_empty()).ok_or_else(|| format!("the object has no {field}"))
        };
        let Metadata { namespace, name } = metadata.unwrap_or_default();
        let api_version = required(api_version, "apiVersion")?;
        let kind = required(kind, "kind")?;
        let name = required(name, "metadata.name")?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let resource = format!("{kind}.{version}.{group}");
        if resource.parse::<warmlog_apimachinery::ResourceName>().is_err() {
            return Err(format!("{kind:?} of {api_version:?} is not a kind and an apiVersion"));
        }
        let namespace = namespace.filter(|namespace| !namespace.is_empty());
        let asked = &self.query.namespace;
        let conflict =
            namespace.as_ref().zip(asked.as_ref()).filter(|(own, asked)| own != asked).map(|(own, asked)| {
                (self.name.into(), line, format!("the object is in namespace {own}, but {asked} was asked for"))
            });
        let namespace = asked.clone().or(namespace).or_else(|| self.query.default_namespace.clone());
        Ok(Target { resource, namespace, name: Some(name), from_list, conflict })
    }

    fn error(&self, line: Option<u64>, problem: impl ToString) -> QueryError {
        QueryError::Manifest { file: self.name.into(), line, problem: problem.to_string() }
    }
}

impl Document {
    /// `Pod` for a PodList, and nothing for a List. A named object of a kind such as AccessList is none.
    fn item_kind(&self) -> Option<&str> {
        let is_named = self.metadata.as_ref().is_some_and(|metadata| metadata.name.is_some());
        self.kind.as_deref()?.strip_suffix("List").filter(|item_kind| !is_named || item_kind.is_empty())
    }
}

/// Splits JSON values that follow one another, as `jq` prints them. That alone is not YAML.
fn json_values(text: &str) -> Option<Vec<(u64, &str)>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>();
    let mut counted_to = 0;
    let mut lines = 0;
    let placed = values.map(|value| {
        let value = value.ok()?.get();
        let start = value.as_ptr().addr() - text.as_ptr().addr();
        lines += text[std::mem::replace(&mut counted_to, start)..start].matches('\n').count() as u64;
        Some((lines, value))
    });
    placed.collect()
}
