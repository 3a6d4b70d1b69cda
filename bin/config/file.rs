//! The config file's keys, and reading it.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Result, anyhow, bail};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use warmlog_apimachinery::{FieldSelector, Namespace, ResourceName, Selector};
use warmlog_engine::text::{clipped, decode_text};
use warmlog_hook::{HookUrl, Rule};
use warmlog_peer::PeerName;
use warmlog_runtime::LeaseName;

use crate::values::{Address, BackoffRange, Mode, NamespaceSelector, Parsed, Size, Span};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    pub store: Option<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespaces: Vec<Parsed<Namespace>>,
    pub namespace_selector: Option<Parsed<NamespaceSelector>>,
    pub selector: Option<Parsed<Selector>>,
    pub watch: Vec<SourceEntry>,
    pub sensitive: Vec<Parsed<ResourceName>>,
    pub encryption_key_file: Option<PathBuf>,
    pub admin: Option<Parsed<Address>>,
    pub probes: Option<Parsed<Address>>,
    pub admin_cert_file: Option<PathBuf>,
    pub admin_key_file: Option<PathBuf>,
    pub admin_token_file: Option<PathBuf>,
    pub admin_read_token_file: Option<PathBuf>,
    pub lease: Option<Parsed<LeaseName>>,
    pub lease_duration: Option<Parsed<Span>>,
    pub lease_renew_deadline: Option<Parsed<Span>>,
    pub lease_retry_period: Option<Parsed<Span>>,
    pub peer_listen: Option<Parsed<Address>>,
    pub peers: Vec<Parsed<PeerName>>,
    pub peer_token_file: Option<PathBuf>,
    pub seed_from: Vec<String>,
    pub seed_token_file: Option<PathBuf>,
    pub seed_ca_file: Option<PathBuf>,
    pub max_size: Option<Parsed<Size>>,
    pub max_age: Option<Parsed<Span>>,
    pub shutdown_grace: Option<Parsed<Span>>,
    pub watch_timeout: Option<Parsed<Span>>,
    pub gateway: GatewayEntry,
    pub controllers: Vec<ControllerEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GatewayEntry {
    pub address: Option<Parsed<Address>>,
    pub kubeconfig: Option<PathBuf>,
    pub service_account: Option<PathBuf>,
    pub kubeconfig_mode: Option<Parsed<Mode>>,
    pub drop_managed_fields: bool,
    pub bypass: bool,
    pub max_feeds: Option<usize>,
    pub tiny_feed: Option<usize>,
    pub feed_expiry: Option<Parsed<Span>>,
    pub patience: Option<Parsed<Span>>,
}

/// It has `file`, or else `for` and `hook`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ControllerEntry {
    pub file: Option<PathBuf>,
    pub name: Option<String>,
    #[serde(rename = "for")]
    pub primary: Option<SourceEntry>,
    pub owns: Vec<SourceEntry>,
    pub related: Vec<Rule>,
    #[serde(default, deserialize_with = "given")]
    pub hook: Option<Parsed<HookUrl>>,
    pub revision: Option<String>,
    pub notify_removed: bool,
    pub on_generation_change: bool,
    pub backoff: Option<Parsed<BackoffRange>>,
    pub workers: Option<NonZeroUsize>,
    pub timeout: Option<Parsed<Span>>,
    pub debounce: Option<Parsed<Span>>,
    pub retry_rate: Option<NonZeroU32>,
    pub retry_burst: Option<NonZeroU32>,
    pub key_rate: Option<NonZeroU32>,
    pub sweep_every: Option<Parsed<Span>>,
}

/// A resource's name alone, or a mapping that narrows it.
pub struct SourceEntry(pub SourceFields);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SourceFields {
    pub resource: Parsed<ResourceName>,
    pub namespaces: Option<Vec<Parsed<Namespace>>>,
    pub namespace_selector: Option<Parsed<NamespaceSelector>>,
    pub selector: Option<Parsed<Selector>>,
    pub field_selector: Option<Parsed<FieldSelector>>,
    #[serde(default)]
    pub metadata_only: bool,
    #[serde(default)]
    pub drop_managed_fields: bool,
    pub protobuf: Option<bool>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let text = fs::read(path)
            .and_then(|bytes| decode_text(&bytes))
            .map_err(|error| anyhow!("cannot read the config file {name}: {error}"))?;
        let documents: Vec<Option<Self>> = serde_saphyr::from_str_multiple(&text).map_err(|error| {
            let line = error
                .location()
                .and_then(|location| text.lines().nth(usize::try_from(location.line()).ok()?.checked_sub(1)?));
            let quote = line.map(|line| format!(": `{}`", clipped(line, 80))).unwrap_or_default();
            anyhow!("{name}: {}{quote}", error.without_snippet())
        })?;
        let mut documents = documents.into_iter().flatten();
        let mut file = documents.next().unwrap_or_default();
        if documents.next().is_some() {
            bail!("{name} has more than one YAML document; merge them into one");
        }
        // As in a kubeconfig, paths start from the file's own folder.
        let admin = [
            &mut file.admin_cert_file,
            &mut file.admin_key_file,
            &mut file.admin_token_file,
            &mut file.admin_read_token_file,
        ];
        for relative in
            [&mut file.store, &mut file.kubeconfig, &mut file.gateway.kubeconfig, &mut file.gateway.service_account]
                .into_iter()
                .chain(admin)
                .chain([
                    &mut file.peer_token_file,
                    &mut file.seed_token_file,
                    &mut file.seed_ca_file,
                    &mut file.encryption_key_file,
                ])
                .chain(file.controllers.iter_mut().map(|controller| &mut controller.file))
                .flatten()
                .filter(|path| !path.as_os_str().is_empty())
        {
            *relative = path.with_file_name("").join(&*relative);
        }
        for archive in file.seed_from.iter_mut().filter(|source| !source.is_empty() && !source.contains("://")) {
            *archive = path.with_file_name("").join(&*archive).to_string_lossy().into();
        }
        Ok(file)
    }
}

impl From<ResourceName> for SourceEntry {
    fn from(resource: ResourceName) -> Self {
        Self(SourceFields {
            resource: Parsed(resource),
            namespaces: None,
            namespace_selector: None,
            selector: None,
            field_selector: None,
            metadata_only: false,
            drop_managed_fields: false,
            protobuf: None,
        })
    }
}

/// By hand, because an untagged enum would hide which key or value is wrong.
impl<'de> Deserialize<'de> for SourceEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrMapping)
    }
}

struct NameOrMapping;

impl<'de> Visitor<'de> for NameOrMapping {
    type Value = SourceEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a resource name, or a mapping with `resource`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<SourceEntry, E> {
        name.parse::<ResourceName>().map(Into::into).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<SourceEntry, A::Error> {
        SourceFields::deserialize(MapAccessDeserializer::new(map)).map(SourceEntry)
    }
}

/// A key that is there must have a value.
fn given<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
