//! The columns that the API server gives kubectl: those of the common kinds, a CRD's own, and otherwise a name and an age.

mod cells;
mod cluster;
mod networking;
mod pods;
mod storage;
mod workloads;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use warmlog_store::record::Resource;

use crate::jsonpath::{self, Path};
use cells::{age, age_of, elements, or};

pub use cells::labels;

/// All of a row but its name.
type Cells = fn(&Value, Timestamp) -> Vec<Value>;

/// As in Kubernetes 1.34. `+` marks a column of `-o wide`, and `#` one of integers.
const BUILT_IN: [(&str, &str, Cells); 19] = [
    ("pods.v1", "Name,Ready,Status,Restarts,Age,+IP,+Node,+Nominated Node,+Readiness Gates", pods::pod),
    (
        "deployments.apps.v1",
        "Name,Ready,#Up-to-date,#Available,Age,+Containers,+Images,+Selector",
        workloads::deployment,
    ),
    ("replicasets.apps.v1", REPLICAS, workloads::replica_set),
    ("replicationcontrollers.v1", REPLICAS, workloads::replication_controller),
    ("statefulsets.apps.v1", "Name,Ready,Age,+Containers,+Images", workloads::stateful_set),
    (
        "daemonsets.apps.v1",
        "Name,#Desired,#Current,#Ready,#Up-to-date,#Available,Node Selector,Age,+Containers,+Images,+Selector",
        workloads::daemon_set,
    ),
    ("jobs.batch.v1", "Name,Status,Completions,Duration,Age,+Containers,+Images,+Selector", workloads::job),
    (
        "cronjobs.batch.v1",
        "Name,Schedule,Timezone,Suspend,#Active,Last Schedule,Age,+Containers,+Images,+Selector",
        workloads::cron_job,
    ),
    (
        "horizontalpodautoscalers.autoscaling.v2",
        "Name,Reference,Targets,MinPods,#MaxPods,#Replicas,Age",
        workloads::autoscaler,
    ),
    ("services.v1", "Name,Type,Cluster-IP,External-IP,Port(s),Age,+Selector", networking::service),
    ("ingresses.networking.k8s.io.v1", "Name,Class,Hosts,Address,Ports,Age", networking::ingress),
    (
        "persistentvolumes.v1",
        "Name,Capacity,Access Modes,Reclaim Policy,Status,Claim,StorageClass,VolumeAttributesClass,Reason,Age,+VolumeMode",
        storage::volume,
    ),
    (
        "persistentvolumeclaims.v1",
        "Name,Status,Volume,Capacity,Access Modes,StorageClass,VolumeAttributesClass,Age,+VolumeMode",
        storage::claim,
    ),
    ("configmaps.v1", "Name,#Data,Age", storage::config_map),
    (
        "nodes.v1",
        "Name,Status,Roles,Age,Version,+Internal-IP,+External-IP,+OS-Image,+Kernel-Version,+Container-Runtime",
        cluster::node,
    ),
    ("namespaces.v1", "Name,Status,Age", cluster::namespace),
    ("leases.coordination.k8s.io.v1", "Name,Holder,Age", cluster::lease),
    ("events.v1", EVENTS, cluster::event),
    ("events.events.k8s.io.v1", EVENTS, cluster::event),
];
const REPLICAS: &str = "Name,#Desired,#Current,#Ready,Age,+Containers,+Images,+Selector";
const EVENTS: &str = "Last Seen,Type,Reason,Object,+Subobject,+Source,Message,+First Seen,+#Count,+Name";

/// One of a Table's `columnDefinitions`.
#[derive(Serialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    kind: String,
    format: String,
    description: String,
    /// Above 0, it is shown only by `-o wide`.
    pub priority: i64,
}

pub struct Layout {
    pub columns: Vec<Column>,
    source: Source,
}

enum Source {
    BuiltIn(Cells),
    /// `None` for a path that does not parse.
    Paths(Vec<Option<Path>>),
}

impl Layout {
    /// `printer_columns` are those of the resource's CustomResourceDefinition, or null.
    pub fn new(resource: &Resource, printer_columns: &Value) -> Self {
        let name = format!("{resource}.{}", resource.version);
        match (BUILT_IN.iter().find(|(own, ..)| *own == name), elements(printer_columns)) {
            (Some((_, columns, cells)), _) => Self::built_in(columns, *cells),
            (None, []) => Self::of_metadata(),
            (None, custom) => Self {
                columns: [Column::built_in("Name")].into_iter().chain(custom.iter().map(Column::custom)).collect(),
                source: Source::Paths(custom.iter().map(|column| or(&column["jsonPath"], "").parse().ok()).collect()),
            },
        }
    }

    /// For objects whose bodies are not at hand.
    pub fn of_metadata() -> Self {
        Self::built_in("Name,Age", |object, now| vec![age_of(object, now).into()])
    }

    fn built_in(columns: &str, cells: Cells) -> Self {
        Self { columns: columns.split(',').map(Column::built_in).collect(), source: Source::BuiltIn(cells) }
    }

    pub fn name_column(&self) -> usize {
        self.columns.iter().position(|column| column.format == "name").unwrap_or_default()
    }

    /// Ages are counted up to `now`.
    pub fn cells(&self, object: &Value, now: Timestamp) -> Vec<Value> {
        let mut cells = match &self.source {
            Source::BuiltIn(cells) => cells(object, now),
            Source::Paths(paths) => {
                let cell = |(path, column): (&Option<Path>, &Column)| {
                    column.cell(path.as_ref()?.find(object).ok()?.first()?, now)
                };
                paths.iter().zip(&self.columns[1..]).map(|pair| cell(pair).unwrap_or_default()).collect()
            }
        };
        cells.insert(self.name_column(), object["metadata"]["name"].clone());
        cells
    }

    /// The same, as kubectl prints them.
    pub fn texts(&self, object: &Value, now: Timestamp) -> Vec<String> {
        let text = |cell: &Value| if cell.is_null() { String::new() } else { jsonpath::text(cell) };
        self.cells(object, now).iter().map(text).collect()
    }
}

impl Column {
    fn built_in(marked: &str) -> Self {
        let name = marked.trim_start_matches(['+', '#']);
        Self {
            name: name.into(),
            kind: if marked.contains('#') { "integer" } else { "string" }.into(),
            format: if name == "Name" { "name" } else { "" }.into(),
            description: String::new(),
            priority: marked.starts_with('+').into(),
        }
    }

    fn custom(column: &Value) -> Self {
        let [name, kind, format, description] =
            ["name", "type", "format", "description"].map(|it| or(&column[it], "").into());
        Self { name, kind, format, description, priority: column["priority"].as_i64().unwrap_or_default() }
    }

    /// `None` for a value of another type than the column's.
    fn cell(&self, value: &Value, now: Timestamp) -> Option<Value> {
        match (self.kind.as_str(), value) {
            ("string", Value::Null) => Some("<no value>".into()),
            ("string", _) => Some(jsonpath::text(value).into()),
            ("integer", _) => value.as_i64().or(value.as_f64().map(|float| float as i64)).map(Value::from),
            ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => Some(value.clone()),
            ("date", Value::String(text)) => Some(match text.parse::<Timestamp>() {
                _ if text.is_empty() => "<unknown>".into(),
                Ok(time) if time.duration_since(now).as_secs() < 2 => age(value, now).into(),
                _ => "<invalid>".into(),
            }),
            _ => None,
        }
    }
}
