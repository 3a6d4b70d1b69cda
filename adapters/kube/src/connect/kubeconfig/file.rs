//! One kubeconfig file. It stays untyped, so that an entry which is not in use cannot be at fault.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 64 << 20;

pub(crate) struct KubeconfigFile {
    /// It is absolute.
    pub(crate) path: PathBuf,
    pub(crate) content: Value,
}

impl KubeconfigFile {
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        DecodeReaderBytes::new(File::open(path)?).take(MAX_BYTES).read_to_end(&mut bytes)?;
        let content = parse_document(&bytes).map_err(io::Error::other)?;
        if !content.is_object() && !content.is_null() {
            return Err(io::Error::other("it is not a mapping of keys to values"));
        }
        Ok(Self { path: path::absolute(path)?, content })
    }

    /// `kind` is `cluster`, `context` or `user`.
    pub(crate) fn entry(&self, kind: &str, name: &str) -> Option<&Value> {
        Some(&self.content[format!("{kind}s")].as_array()?.iter().find(|entry| entry["name"] == name)?[kind])
    }

    /// Changes a user in the file, under the lock that kubectl takes. As with kubectl, comments are lost.
    pub(crate) fn edit_user(path: &Path, name: &str, edit: impl FnOnce(&mut Value)) -> io::Result<()> {
        let lock = path.with_added_extension("lock");
        let unlocked = |error| io::Error::other(format!("cannot create {}: {error}", lock.display()));
        File::create_new(&lock).map_err(unlocked)?;
        let _lock = Lock(&lock);
        let mut content = Self::read(path)?.content;
        let mut users = content.get_mut("users").and_then(Value::as_array_mut).into_iter().flatten();
        let user = users.find(|entry| entry["name"] == name).and_then(|entry| entry.get_mut("user"));
        edit(user.ok_or_else(|| io::Error::other(format!("it no longer has the user {name:?}")))?);

        let path = fs::canonicalize(path)?;
        let permissions = fs::metadata(&path)?.permissions();
        if permissions.readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let new = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        fs::write(&new, serde_saphyr::to_string(&content).map_err(io::Error::other)?)?;
        new.as_file().set_permissions(permissions)?;
        new.as_file().sync_all()?;
        new.persist(path)?;
        Ok(())
    }
}

struct Lock<'a>(&'a Path);

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.0);
    }
}

/// JSON, or the first document of YAML. An error gives only the place, because the parser's words quote credentials.
pub(crate) fn parse_document(bytes: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(bytes).or_else(|_| {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let first = serde_saphyr::read_with_options(&mut &*bytes, options).next();
        first.unwrap_or(Ok(Value::Null)).map_err(|error| match error.location() {
            Some(place) => format!("it is not valid YAML at line {}, column {}", place.line(), place.column()),
            None => "it is not valid YAML".into(),
        })
    })
}

/// Reads it as Go does, to which a null or an empty string is the same as no field. An error quotes no value.
pub(crate) fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    let mut value = if value.is_null() { Value::Object(Default::default()) } else { value.clone() };
    drop_empty_fields(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("`{}` is incomplete, or has the wrong type or value", error.path()),
        None => "it is not a mapping".into(),
    })
}

fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field != "");
            fields.values_mut().for_each(drop_empty_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        _ => {}
    }
}

/// The bytes that `<field>-data` holds in base64, which may be in lines, or else those of the file that `<field>` names.
pub(crate) fn data_or_file(field: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    let decode = |data: &str| {
        let joined = String::from_iter(data.split_whitespace());
        BASE64_STANDARD.decode(joined).map_err(|_| format!("{field}-data is not base64"))
    };
    let read = |path| fs::read(path).map_err(|error| format!("cannot read the {field} in {path}: {error}"));
    data.map(decode).or_else(|| file.map(read)).transpose()
}
