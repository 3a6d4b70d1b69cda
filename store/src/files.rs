//! File operations that a crash cannot leave half done.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::error::IoContext;

pub(crate) const PARTIAL: &str = "partial";

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).while_trying("create", path)?;
    sync_parent(path)
}

pub(crate) fn write_whole(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let partial = path.with_added_extension(PARTIAL);
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial);
    let written = file.and_then(|mut file| fill(&mut file).and_then(|()| file.sync_all()));
    if written.is_err() {
        let _ = fs::remove_file(&partial);
    }
    written.while_trying("write", path)?;
    rename(&partial, path)
}

pub(crate) fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).while_trying("create", to)?;
    sync_parent(to)
}

pub(crate) fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).while_trying("sync", path)
}

fn sync_parent(path: &Path) -> Result<(), Error> {
    sync(&path.with_file_name("."))
}

/// A folder's entries, sorted. A folder that does not exist has none.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let found = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    let mut paths: Vec<_> = found.while_trying("list", folder)?;
    paths.sort();
    Ok(paths)
}

pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The bytes under `path`. What vanishes during the count counts as nothing.
pub(crate) fn size(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => entries(path).unwrap_or_default().iter().map(|entry| size(entry)).sum(),
        Ok(found) => found.len(),
        Err(_) => 0,
    }
}

/// The same with folders and the unused ends of blocks, as a volume's quota counts.
pub(crate) fn footprint(path: &Path) -> u64 {
    let Ok(found) = fs::symlink_metadata(path) else { return 0 };
    let inside = if found.is_dir() { entries(path).unwrap_or_default() } else { Vec::new() };
    found.len().max(found.blocks() * 512) + inside.iter().map(|entry| footprint(entry)).sum::<u64>()
}

pub(crate) fn copy_folder(from: &Path, to: &Path) -> Result<(), Error> {
    fs::create_dir_all(to).while_trying("create", to)?;
    for entry in entries(from)? {
        let copy = to.join(name(&entry));
        if entry.is_dir() {
            copy_folder(&entry, &copy)?;
        } else if entry.is_file() {
            // Not `fs::copy`, which would carry over a read-only mode.
            let mut original = File::open(&entry).while_trying("read", &entry)?;
            File::create(&copy).and_then(|mut file| io::copy(&mut original, &mut file)).while_trying("write", &copy)?;
        }
    }
    Ok(())
}
