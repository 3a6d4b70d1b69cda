//! Lists: of a whole feed, of some keys, and of one name.

mod answer;
mod compare;
#[cfg(test)]
mod fuzz;
mod lookup;
mod reader;
mod scan;
mod split;
mod url;

pub(crate) use answer::{Answer, Reading};
pub use compare::unchanged_at;
pub use lookup::reached;
pub(crate) use lookup::{At, look_up};
pub(crate) use reader::List;
pub(crate) use url::{probe_key, url};
