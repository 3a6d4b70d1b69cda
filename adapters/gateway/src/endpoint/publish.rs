//! Files that another container reads while they are written.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// It marks what is warmlog's to overwrite.
pub(super) const MARK: &str = "written-by-warmlog";

/// The file appears whole, with its mode.
pub(super) fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.with_file_name(".");
    fs::create_dir_all(path.parent().unwrap_or(&folder))?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(path).map(drop).map_err(|refused| refused.error)
}
