//! From a plan to a running process. **Internal to `warmlog`**: nothing here is a stable interface.

mod binding;
mod check;
mod declare;
mod elect;
mod endpoints;
mod error;
mod keys;
mod part;
mod plan;
mod process;
mod replicas;
mod resolve;
mod seed;
#[cfg(feature = "gateway")]
mod serve;
mod start;
mod wire;

pub use binding::{Binding, Bound, BoundFeeds};
pub use error::StartError;
pub use part::{ControllerPlan, ListenerPlan, Part, Source, namespace_selector};
pub use plan::Plan;
pub use process::{signalled, until_signal};
pub use replicas::{LeaseName, LeasePlan, SeedPlan};
#[cfg(feature = "gateway")]
pub use serve::{ServeError, ServePlan, serve};
pub use start::{Started, connect_and_start, start};
pub use wire::Wiring;
