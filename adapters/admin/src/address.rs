//! The two files by which a reading command finds the running process, and proves that it may ask.
#![cfg_attr(not(feature = "server"), expect(dead_code, reason = "only a server writes them"))]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tracing::warn;
use warmlog_http::token::random_token;

const TOKEN: &str = "admin.token";
const ADDRESS: &str = "admin.address";
/// A token that damage has cut shorter could be guessed.
const MIN_TOKEN_BYTES: usize = 32;

/// In place, since a full disk may not give back the block that truncating frees.
fn write_private(path: &Path, line: &str) -> io::Result<File> {
    let mut file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let text = format!("{line}\n");
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)?;
    Ok(file)
}

pub(crate) fn read_token(store: &Path) -> io::Result<String> {
    Ok(fs::read_to_string(store.join(TOKEN))?.split_whitespace().next().unwrap_or_default().into())
}

/// The file of the store's own token, which is made once and then stays the same.
pub(crate) fn ensure_token(store: &Path) -> io::Result<PathBuf> {
    let path = store.join(TOKEN);
    let is_sound = |token: &str| {
        token.len() >= MIN_TOKEN_BYTES && !token.starts_with('#') && token.bytes().all(|byte| byte.is_ascii_graphic())
    };
    match fs::read_to_string(&path) {
        Ok(text) if text.is_empty() => {}
        Ok(text) if !text.trim().is_empty() && text.trim().lines().all(is_sound) => return Ok(path),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        _ => warn!("{} is damaged, so it is replaced", path.display()),
    }
    write_private(&path, &random_token()?)?;
    Ok(path)
}

/// The address counts for as long as the returned file is held.
pub fn publish(store: &Path, mut address: SocketAddr) -> io::Result<File> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let file = write_private(&store.join(ADDRESS), &address.to_string())?;
    file.lock()?;
    Ok(file)
}

/// Returns `None` for what a dead process left, whose port may be someone else's by now.
pub fn find(store: &Path) -> io::Result<Option<SocketAddr>> {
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

/// It differs for each process that has held the store, and again once that one has gone.
pub(crate) fn holder(store: &Path) -> (Option<SocketAddr>, Option<SystemTime>) {
    (find(store).ok().flatten(), fs::metadata(store.join(ADDRESS)).and_then(|file| file.modified()).ok())
}
