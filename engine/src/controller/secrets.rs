//! The sensitive objects that an attempt has read, so that their values can be masked in all that it leaves behind.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::cache::Cached;

/// Clones share what they have been shown.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Vec<String>>>);

impl Secrets {
    /// Notes that `object` was read. One that is not sensitive is passed over.
    pub fn note(&self, object: &Cached) {
        let Some(body) = object.feed().sensitive.then(|| object.decode::<Value>().ok()).flatten() else { return };
        let values = body["data"].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        let values = values.filter(|value| !value.is_empty()).map(String::from);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(values);
    }

    /// `text`, with a mask in place of each value.
    pub fn mask(&self, text: &str) -> String {
        let values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values.iter().fold(text.into(), |text, value| text.replace(value, "[masked]"))
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
