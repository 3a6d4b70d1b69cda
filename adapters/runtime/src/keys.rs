//! Reading the file of encryption keys.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tracing::warn;
use warmlog_engine::text::decode_text;
use warmlog_store::Keyring;

use crate::StartError;

const MAX_FILE_BYTES: u64 = 64 << 10;

/// A file that is absent, as an optional Secret's may be, means no key.
pub(crate) fn read(path: &Path) -> Result<Keyring, StartError> {
    // No message may repeat it.
    if !path.exists() && path.to_string_lossy().parse::<Keyring>().is_ok() {
        return Err(StartError::Invalid(
            "the encryption key file's name is itself a key; give the path of a file".into(),
        ));
    }
    let problem = |problem: String| StartError::Keys { path: path.into(), problem };
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            warn!("the encryption key file {} does not exist, so no sensitive body is stored", path.display());
            Ok(Keyring::default())
        }
        Err(error) => Err(problem(error.to_string())),
        Ok(read) if read as u64 > MAX_FILE_BYTES => Err(problem(format!("it is over {} KiB", MAX_FILE_BYTES >> 10))),
        Ok(_) => {
            let text = decode_text(&bytes).map_err(|_| problem("it is not text".into()))?;
            text.parse::<Keyring>().map_err(|error| problem(error.to_string()))
        }
    }
}
