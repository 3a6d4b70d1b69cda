//! What warmlog's clients and servers share. **Internal to `warmlog`**: nothing here is a stable interface.

pub mod client;
pub mod full_disk;
#[cfg(feature = "server")]
pub mod server;
pub mod token;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[allow(deprecated, reason = "kube uses ring, and a second provider would be a second C library")]
pub fn tls_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
