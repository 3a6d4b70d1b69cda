//! Everything with a socket. **Internal to `warmlog`**: nothing here is a stable interface.

mod address;
#[cfg(feature = "admin")]
pub mod admin;
pub mod cluster;
mod documents;
#[cfg(feature = "gateway")]
pub mod gateway;
#[cfg(feature = "hook")]
pub mod hook;
pub mod library;
#[cfg(feature = "admin")]
mod listener;
pub mod ops;
pub mod query;
pub mod replay;
pub mod run;
#[cfg(feature = "gateway")]
pub mod serve;
pub mod telemetry;

#[allow(deprecated, reason = "kube uses ring, and a second provider would be a second C library")]
fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// No lock here guards anything that a panic could leave half changed.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
