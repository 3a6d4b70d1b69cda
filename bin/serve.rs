//! `warmlog serve`.

use std::io::{self, Write};

use anyhow::Result;
use warmlog_admin::StoreClient;
use warmlog_gateway::endpoint;
use warmlog_gateway::frozen::RefusedWrite;
use warmlog_runtime::ServePlan;

use crate::args::{Output, ServeArgs};
use crate::changes::line;
use crate::output;

pub async fn serve(store: &StoreClient, args: ServeArgs) -> Result<()> {
    let settings = ServePlan {
        endpoint: endpoint::Settings::new(args.gateway.0, Some(args.gateway_kubeconfig)),
        at: args.at,
        namespace: args.namespace.as_str().into(),
        admin: args.admin.map(|address| address.0),
    };
    let format = args.format.output;
    tokio::select! {
        // Serving goes on with nobody to read.
        served = warmlog_runtime::serve(store, settings, move |write| drop(print(&write, format))) => Ok(served?),
        signalled = warmlog_runtime::signalled() => Ok(signalled?),
    }
}

fn print(write: &RefusedWrite, format: Output) -> Result<()> {
    let mut out = io::stdout().lock();
    match format {
        Output::Json => writeln!(out, "{}", output::json(write)?)?,
        Output::Yaml => write!(out, "---\n{}", output::yaml(write)?)?,
        Output::Table => {
            line(&mut out, 0, &format!("refused {} {} from {}", write.method, write.url, write.agent))?;
            write.body.iter().try_for_each(|body| line(&mut out, 1, &body.to_string()))?;
        }
    }
    Ok(())
}
