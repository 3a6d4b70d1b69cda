//! The admin endpoint: probes for the kubelet, and the queries that the command line asks of a live store.

mod address;
mod reader;
mod server;

pub use reader::{ReadError, Reader};
pub use server::{AdminError, Server};
