//! Reconcilers in another process, reached by HTTP. `docs/hooks.md` and `docs/declarative.md` are the contracts.
//! **Internal to `warmlog`**: nothing here is a stable interface.

mod caches;
pub mod declarative;
mod host;
mod plain;
mod related;
mod reply;
mod webhook;

pub use host::Host;
pub use plain::Hook;
pub use related::Rule;
pub use webhook::HookUrl;
