//! How the flags and the config file make one set of settings.

mod controllers;
mod file;
mod scope;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use warmlog_admin::{AdminPlan, TlsFiles};
use warmlog_engine::lease::Timings;
use warmlog_gateway::endpoint;
use warmlog_hook::Host;
use warmlog_kube::Connection;
use warmlog_peer::PeerPlan;
use warmlog_runtime::{LeasePlan, Plan, SeedPlan, Source};
use warmlog_store::record::Encoding;

use crate::args::{AdminArgs, GatewayArgs, ReplicaArgs, RunArgs};
use crate::values::Parsed;
use file::{ControllerEntry, File, GatewayEntry};
use scope::Scope;

pub fn settings(store: Option<PathBuf>, args: RunArgs) -> Result<(Plan, Connection, Arc<Host>)> {
    let mut file = args.config.as_deref().map(File::read).transpose()?.unwrap_or_default();
    let admin = file.take_admin(args.admin)?;
    let (lease, peers, seed) = file.take_replicas(args.replicas)?;
    let store = store_path(store.or(file.store))?;
    ensure!(!store.to_string_lossy().contains("://"), "`run` writes to a folder, and an admin URL can only be read");
    let namespaces = file.namespaces.into_iter().map(|parsed| parsed.0).chain(args.namespaces);
    let scope = Scope {
        namespaces: namespaces.filter(|_| !args.all_namespaces).collect(),
        namespace_selector: either(args.namespace_selector, file.namespace_selector)
            .filter(|_| !args.all_namespaces)
            .map(|selector| selector.0),
        labels: either(args.selector, file.selector).unwrap_or_default(),
    };

    let mut plan = Plan { admin, lease, peers, seed, ..Plan::new(store) };
    let connection = Connection {
        kubeconfig: args.cluster.kubeconfig.or(file.kubeconfig),
        context: args.cluster.context.or(file.context),
    };
    plan.main.watch =
        file.watch.into_iter().chain(args.watch.into_iter().map(Into::into)).map(|entry| scope.source(entry)).collect();
    plan.sensitive = file.sensitive.into_iter().map(|parsed| parsed.0).chain(args.sensitive).collect();
    plan.encryption_key_file = args.encryption_key_file.or(file.encryption_key_file);
    let host = Host::new(scope.namespaces.clone(), scope.namespace_selector.clone());
    for entry in file.controllers.into_iter().chain(ControllerEntry::from_flags(args.controller)) {
        entry.add_to(&mut plan.main, &scope, &host)?;
    }
    plan.retention.max_bytes = either(args.max_size, file.max_size).map_or(plan.retention.max_bytes, |size| size.0);
    plan.retention.max_age = either(args.max_age, file.max_age).map_or(plan.retention.max_age, |age| age.0);
    plan.watch_timeout = file.watch_timeout.map_or(plan.watch_timeout, |parsed| parsed.0.0);
    plan.gateway = file.gateway.settings(args.gateway)?;
    // Otherwise no entry would pin the feed that clients get.
    if plan.gateway.as_ref().is_some_and(|gateway| gateway.drops_managed_fields) {
        plan.main.watch.iter_mut().for_each(|source| source.drops_managed_fields = true);
    }
    ensure!(
        !plan.main.watch.is_empty() || !plan.main.controllers.is_empty() || plan.gateway.is_some(),
        "there is nothing to record; add --watch RESOURCE, --gateway ADDR, --controller FILE, or --for and --hook"
    );
    ensure!(
        plan.lease.is_none() || !plan.main.controllers.is_empty(),
        "a lease holds back hooks, and this run has none; a controller behind the gateway takes its own lease"
    );
    check_protobuf(&plan)?;
    plan.shutdown_grace = either(args.shutdown_grace, file.shutdown_grace).map_or(plan.shutdown_grace, |grace| grace.0);
    Ok((plan, connection, host))
}

fn check_protobuf(plan: &Plan) -> Result<()> {
    let is_protobuf = |source: &&Source| source.encoding == Some(Encoding::Protobuf);
    ensure!(
        plan.main.sources().filter(is_protobuf).count() == plan.main.watch.iter().filter(is_protobuf).count(),
        "a hook is sent JSON, so `protobuf: true` is only for the entries of `watch`"
    );
    Ok(())
}

/// The environment comes last, so that a variable set for `status` cannot redirect a config file.
pub fn store_path(given: Option<PathBuf>) -> Result<PathBuf> {
    let from_environment = || std::env::var_os("WARMLOG_STORE").filter(|path| !path.is_empty()).map(PathBuf::from);
    given.or_else(from_environment).ok_or_else(|| anyhow!("no store was given; add --store DIR, or set WARMLOG_STORE"))
}

fn either<T>(flag: Option<T>, file: Option<Parsed<T>>) -> Option<T> {
    flag.or(file.map(|parsed| parsed.0))
}

impl File {
    fn take_admin(&mut self, args: AdminArgs) -> Result<AdminPlan> {
        let certificate = args.admin_cert_file.or(self.admin_cert_file.take());
        let key = args.admin_key_file.or(self.admin_key_file.take());
        ensure!(certificate.is_some() == key.is_some(), "TLS needs both --admin-cert-file and --admin-key-file");
        Ok(AdminPlan {
            address: either(args.admin, self.admin.take()).map_or(AdminPlan::default().address, |address| address.0),
            probes: either(args.probes, self.probes.take()).map(|address| address.0),
            tls: certificate.zip(key).map(|(certificate, key)| TlsFiles { certificate, key }),
            token_file: args.admin_token_file.or(self.admin_token_file.take()),
            read_token_file: args.admin_read_token_file.or(self.admin_read_token_file.take()),
        })
    }

    fn take_replicas(&mut self, args: ReplicaArgs) -> Result<(Option<LeasePlan>, PeerPlan, SeedPlan)> {
        let name = either(args.lease, self.lease.take());
        let usual = Timings::default();
        let given = [
            either(args.lease_duration, self.lease_duration.take()),
            either(args.lease_renew_deadline, self.lease_renew_deadline.take()),
            either(args.lease_retry_period, self.lease_retry_period.take()),
        ];
        ensure!(name.is_some() || given.iter().all(Option::is_none), "a lease's timings need --lease NAME");
        let [duration, renew_deadline, retry_period] = given.map(|span| span.map(|span| span.0));
        let timings = Timings {
            duration: duration.unwrap_or(usual.duration),
            renew_deadline: renew_deadline.unwrap_or(usual.renew_deadline),
            retry_period: retry_period.unwrap_or(usual.retry_period),
        };
        let peers = PeerPlan {
            listen: either(args.peer_listen, self.peer_listen.take()).map(|address| address.0),
            names: self.peers.drain(..).map(|parsed| parsed.0).chain(args.peers).collect(),
            token_file: args.peer_token_file.or(self.peer_token_file.take()),
        };
        let seed = SeedPlan {
            sources: self.seed_from.drain(..).chain(args.seed_from).collect(),
            token_file: args.seed_token_file.or(self.seed_token_file.take()),
            ca_file: args.seed_ca_file.or(self.seed_ca_file.take()),
        };
        Ok((name.map(|name| LeasePlan { name, timings }), peers, seed))
    }
}

impl GatewayEntry {
    fn settings(self, flags: GatewayArgs) -> Result<Option<endpoint::Settings>> {
        let mode = either(flags.gateway_kubeconfig_mode, self.kubeconfig_mode);
        let max_feeds = flags.gateway_max_feeds.or(self.max_feeds);
        let bypass = flags.gateway_bypass || self.bypass;
        let drops_managed_fields = flags.gateway_drop_managed_fields || self.drop_managed_fields;
        let is_tuned = bypass
            || drops_managed_fields
            || mode.is_some()
            || max_feeds.or(self.tiny_feed).is_some()
            || self.feed_expiry.is_some()
            || self.patience.is_some();
        let given = |path: Option<PathBuf>| path.filter(|path| !path.as_os_str().is_empty());
        let kubeconfig = given(flags.gateway_kubeconfig.or(self.kubeconfig));
        let service_account = given(flags.gateway_service_account.or(self.service_account));
        let defaults = match (either(flags.gateway, self.address), kubeconfig.is_some() || service_account.is_some()) {
            (Some(address), true) => endpoint::Settings::new(address.0, kubeconfig),
            (None, false) if !is_tuned => return Ok(None),
            (None, _) => bail!("the gateway has no address; add --gateway ADDR, or `address` under `gateway`"),
            (_, false) => bail!(
                "the gateway needs a file to tell its clients where it is; add --gateway-kubeconfig FILE, or in a pod --gateway-service-account DIR"
            ),
        };
        Ok(Some(endpoint::Settings {
            kubeconfig_mode: mode.map_or(defaults.kubeconfig_mode, |mode| mode.0),
            service_account,
            bypass,
            drops_managed_fields,
            max_feeds: max_feeds.unwrap_or(defaults.max_feeds),
            tiny_feed: self.tiny_feed.unwrap_or(defaults.tiny_feed),
            feed_expiry: self.feed_expiry.map_or(defaults.feed_expiry, |parsed| parsed.0.0),
            patience: self.patience.map_or(defaults.patience, |parsed| parsed.0.0),
            ..defaults
        }))
    }
}
