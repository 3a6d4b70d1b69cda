//! The two files by which a reading command finds the running process, and proves that it may ask.
#![cfg_attr(not(feature = "admin"), expect(dead_code, reason = "only a server writes them"))]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const TOKEN: &str = "admin.token";
const ADDRESS: &str = "admin.address";

/// The body of every error.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Problem {
    pub(crate) error: String,
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub(crate) fn read_token(store: &Path) -> io::Result<String> {
    Ok(fs::read_to_string(store.join(TOKEN))?.split_whitespace().next().unwrap_or_default().into())
}

/// The file of the store's own token, which is made once and then stays the same.
pub(crate) fn ensure_token(store: &Path) -> io::Result<PathBuf> {
    let path = store.join(TOKEN);
    match read_token(store) {
        Ok(token) if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => return Ok(path),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        _ => {}
    }
    writeln!(create_private(&path)?, "{}", random_token()?)?;
    Ok(path)
}

pub(crate) fn random_token() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// The address counts for as long as the returned file is held.
pub(crate) fn publish(store: &Path, mut address: SocketAddr) -> io::Result<File> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let mut file = create_private(&store.join(ADDRESS))?;
    writeln!(file, "{address}")?;
    file.lock()?;
    Ok(file)
}

/// Returns `None` for what a dead process left, whose port may be someone else's by now.
pub(crate) fn find(store: &Path) -> io::Result<Option<SocketAddr>> {
    let mut file = match File::open(store.join(ADDRESS)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    if file.try_lock_shared().is_ok() {
        return Ok(None);
    }
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    Ok(text.trim().parse().ok())
}
