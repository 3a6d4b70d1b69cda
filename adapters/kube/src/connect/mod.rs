//! From a kubeconfig to connections, by the rules of client-go.
//!
//! kube's own loader and TLS setup refuse much that kubectl takes, and run a plugin once for each client.

mod credentials;
mod dial;
mod error;
mod kubeconfig;
mod proxy;
mod tls;
mod transport;
mod url;

pub(crate) use credentials::{Credential, Credentials, SignInError};
pub use error::ConnectError;
pub use kubeconfig::Connection;
pub(crate) use transport::{Pool, Transport};
