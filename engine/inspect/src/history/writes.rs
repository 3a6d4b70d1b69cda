//! A recorded write, whether an attempt or a client of the gateway made it.

use std::collections::VecDeque;

use warmlog_apimachinery::ApiPath;
use warmlog_engine::State;
use warmlog_store::record::Resource;
use warmlog_store::{Key, Record, ResourceVersion, Time};

use super::ChangeReport;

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

/// A write's record comes just before or after the change that it made.
pub(super) const NEARBY: usize = 64;

/// The last writes that made a version.
#[derive(Default)]
pub(super) struct RecentWrites(VecDeque<(ResourceVersion, Time, String)>);

impl RecentWrites {
    pub(super) fn add(&mut self, write: &Write<'_>) {
        self.0.drain(..self.0.len().saturating_sub(NEARBY));
        self.0.extend(write.version.map(|version| (version.clone(), write.began, write.writer.clone())));
    }

    /// A write that changes nothing answers with the version of an earlier change, so it must have begun by when that was
    /// `logged`.
    pub(super) fn writer_of(&self, version: &str, logged: Option<Time>) -> Option<String> {
        let made =
            self.0.iter().find(|(own, began, _)| own.as_str() == version && logged.is_none_or(|it| *began <= it));
        made.map(|(.., writer)| writer.clone())
    }

    pub(super) fn claim(&self, change: &mut ChangeReport) {
        if change.writer.is_none() && change.report.is_none() {
            change.writer = self.writer_of(&change.resource_version, Some(change.time.into()));
        }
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
