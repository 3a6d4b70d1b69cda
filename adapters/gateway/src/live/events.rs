//! Large watch events, encoded once for all the watchers that have yet to read them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use warmlog_engine::cache::{Cached, DecodeError, EventType};

use crate::protocol::encode::Encoder;

/// Those of one feed. An event lasts for as long as some connection holds it.
#[derive(Default)]
pub(super) struct SharedEvents(Mutex<HashMap<(u8, usize), Weak<Event>>>);

struct Event {
    bytes: Vec<u8>,
    /// Its address is the key, which must not become another object's.
    _object: Cached,
}

struct Share(Arc<Event>);

impl AsRef<[u8]> for Share {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl SharedEvents {
    pub(super) fn get(&self, kind: EventType, object: &Cached, encoder: &Encoder) -> Result<Bytes, DecodeError> {
        let key = (kind as u8, Arc::as_ptr(&object.object).addr());
        if let Some(event) = self.0.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(Bytes::from_owner(Share(event)));
        }
        let mut bytes = Vec::new();
        encoder.change(kind, &object.recorded()?, &mut bytes);
        bytes.shrink_to_fit();
        let event = Arc::new(Event { bytes, _object: object.clone() });
        let mut events = self.0.lock();
        events.retain(|_, event| event.strong_count() > 0);
        events.insert(key, Arc::downgrade(&event));
        Ok(Bytes::from_owner(Share(event)))
    }
}
