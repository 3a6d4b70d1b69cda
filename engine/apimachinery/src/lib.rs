//! Kubernetes' own grammar, with no state. **Internal to `warmlog`**: nothing here is a stable interface.

pub mod documents;
mod event;
pub mod fields;
pub mod form;
mod grace;
mod incoming;
pub mod jsonpath;
mod names;
pub mod patch;
mod path;
pub mod protobuf;
mod selector;
pub mod table;

pub use event::Event;
pub use fields::FieldSelector;
pub use form::Form;
pub use grace::grace_left;
pub use incoming::{Incoming, Malformed};
pub use names::{InvalidName, Namespace, ResourceName, preference};
pub use path::ApiPath;
pub use selector::{InvalidSelector, Selector};
