//! What can go wrong with a store.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no store at {0}; give --store the folder that `warmlog run` writes to")]
    Missing(PathBuf),
    #[error("{path:?} is not a warmlog store: {reason}; give --store a store, or a new or empty folder for `run`")]
    NotAStore { path: PathBuf, reason: String },
    #[error("the store {0} is in use by another warmlog process; stop that one, or give this one its own --store")]
    Locked(PathBuf),
    #[error("{0} was written by a newer warmlog; read it with that release")]
    Newer(PathBuf),
    #[error("the store cannot be read, and the next `warmlog run` will rebuild it: {0}")]
    Damaged(Damage),
    #[error("the store's history is damaged: {0}; `warmlog verify` shows where, and a later --since or --at avoids it")]
    DamagedHistory(Damage),
    #[error("the archive is damaged: {0}; copy or export it again")]
    DamagedArchive(Damage),
    #[error(
        "{0:?} is not a warmlog archive; give --store a store's folder, a file from `warmlog export`, or an admin URL"
    )]
    NotAnArchive(PathBuf),
    /// Retention was faster than a reader.
    #[error("the oldest history was deleted while it was being read; try again")]
    Expired,
    /// The run began without the disk, and has not had it since.
    #[error("the store has had no room since this run began, so it has no history to read yet; make room on its disk")]
    InMemory,
    #[error("the store {0} cannot be written: {1}; mount it writable for this user, or give --store another folder")]
    ReadOnly(PathBuf, io::Error),
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl Error {
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if is_full(cause))
    }

    pub(crate) fn is_stall(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::TimedOut && cause.raw_os_error().is_none())
    }

    /// Whether writing is not allowed.
    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if is_read_only(cause)) || matches!(self, Self::ReadOnly(..))
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub(crate) fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied)
}

/// Stored bytes are not the ones that were written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Damage(String);

impl Damage {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self(what.into())
    }
}

/// Why reading stopped early. Each calls for a different remedy.
#[derive(Debug)]
pub(crate) enum Unreadable {
    Damaged(Damage),
    Newer,
    Failed(Error),
}

impl Unreadable {
    pub(crate) fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged(Damage::new(what))
    }

    pub(crate) fn into_error(self, path: &Path, damaged: fn(Damage) -> Error) -> Error {
        match self {
            Self::Damaged(damage) => damaged(damage),
            Self::Newer => Error::Newer(path.into()),
            Self::Failed(error) => error,
        }
    }

    /// A file that is missing or short is damage. Any other refusal may pass, so nothing is given up for it.
    pub(crate) fn reading(path: &Path, cause: io::Error) -> Self {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, UnexpectedEof};
        match cause.kind() {
            NotFound | UnexpectedEof | IsADirectory | NotADirectory => {
                Self::damaged(format!("{} is missing or cut short", path.display()))
            }
            _ => Self::Failed(Error::Io { action: "read", path: path.into(), cause }),
        }
    }
}

impl From<Error> for Unreadable {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) trait IoContext<T> {
    fn while_trying(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn while_trying(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action, path: path.into(), cause })
    }
}
