//! A recorded write, whether an attempt or a client of the gateway made it.

use warmlog_apimachinery::ApiPath;
use warmlog_engine::State;
use warmlog_store::record::Resource;
use warmlog_store::{Key, Record, ResourceVersion, Time};

pub(super) struct Write<'a> {
    /// `controller NAME`, or a client's user agent up to its first space.
    pub(super) writer: String,
    pub(super) group: &'a str,
    pub(super) plural: &'a str,
    pub(super) object: Key,
    pub(super) began: Time,
    pub(super) is_update: bool,
    /// The version that it left the object at.
    pub(super) version: Option<&'a ResourceVersion>,
}

impl<'a> Write<'a> {
    /// `None` also for a write that names no object.
    pub(super) fn of(record: &'a Record, state: &State) -> Option<Self> {
        let is_success = |status: Option<u16>| status == Some(200);
        match record {
            Record::Requested { controller, exchange, .. } => {
                let path = ApiPath::parse(exchange.url.split('?').next()?)?;
                Some(Self {
                    writer: format!("controller {}", state.controllers.get(controller)?.spec.name),
                    group: path.group,
                    plural: path.plural,
                    object: exchange.object.clone()?,
                    began: exchange.began,
                    is_update: ["PUT", "PATCH"].contains(&exchange.method.as_str()) && is_success(exchange.status),
                    version: exchange.version.as_ref(),
                })
            }
            Record::ClientWrote { write } => Some(Self {
                writer: client_name(&write.agent),
                group: &write.group,
                plural: &write.plural,
                object: Key::new(write.namespace.as_deref(), write.name.as_deref()?),
                began: write.began,
                is_update: ["update", "patch"].contains(&write.verb.as_str()) && is_success(write.status),
                version: write.version.as_ref(),
            }),
            _ => None,
        }
    }

    pub(super) fn is_to(&self, resource: &Resource) -> bool {
        self.group == resource.group && self.plural == resource.plural
    }

    pub(super) fn resource(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').into()
    }
}

/// client-go's agent is `program/version (os) kubernetes/commit`, and then perhaps `/controller`.
fn client_name(agent: &str) -> String {
    let mut words = agent.split(' ');
    let program =
        words.next().and_then(|word| word.split('/').next()).filter(|program| !program.is_empty()).unwrap_or("unnamed");
    let part =
        words.find_map(|word| word.strip_prefix("kubernetes/")?.split_once('/')).map(|(_, part)| format!("/{part}"));
    format!("client {program}{}", part.unwrap_or_default())
}
