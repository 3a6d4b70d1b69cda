//! `warmlog retry`, `trigger`, `pause`, `resume` and `relist`.

use std::io;

use anyhow::Result;
use warmlog_admin::StoreClient;
use warmlog_engine::{Intervention, Receipt};

use crate::args::{ActionCommand, Target};
use crate::changes::line;
use crate::output;

pub async fn take(store: &StoreClient, command: ActionCommand) -> Result<()> {
    let (intervention, format) = match command {
        ActionCommand::Retry { target: Target { controller, format }, key } => {
            (Intervention::Retry { controller, key }, format)
        }
        ActionCommand::Trigger { target: Target { controller, format }, key } => {
            (Intervention::Trigger { controller, key }, format)
        }
        ActionCommand::Pause(Target { controller, format }) => (Intervention::Pause { controller }, format),
        ActionCommand::Resume(Target { controller, format }) => (Intervention::Resume { controller }, format),
        ActionCommand::Relist { resource, namespace, format } => {
            (Intervention::Relist { resource, namespace: namespace.map(|namespace| namespace.as_str().into()) }, format)
        }
    };
    output::report(&store.intervene(intervention).await?, format.output, |Receipt { position, message }| {
        line(&mut io::stdout(), 0, &format!("@{position}  {message}"))
    })
}
