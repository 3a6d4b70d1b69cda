//! From a plan to a running process. **Internal to `warmlog`**: nothing here is a stable interface.

mod check;
mod declare;
mod elect;
mod endpoints;
mod error;
mod keys;
mod plan;
mod process;
mod replicas;
mod resolve;
mod seed;
#[cfg(feature = "gateway")]
mod serve;
mod start;
mod wire;

pub use error::StartError;
pub use plan::{Binding, ControllerPlan, ListenerPlan, Plan, Source};
pub use process::{signalled, until_signal};
pub use replicas::{LeaseName, LeasePlan, SeedPlan};
#[cfg(feature = "gateway")]
pub use serve::{ServeError, ServePlan, serve};
pub use start::{Started, connect_and_start, start};
