//! The last answer of `state()`, which many reconcilers ask for in every attempt.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use warmlog_engine::cache::Table;

/// It keeps nothing alive. The objects are there for as long as the budget for decoded ones keeps them.
pub(super) struct LastState<K>(RwLock<Answer<K>>);

struct Answer<K> {
    /// A table that changes moves to a new address while one of these points to it.
    tables: Vec<Weak<Table>>,
    objects: Vec<Weak<K>>,
}

impl<K> Default for LastState<K> {
    fn default() -> Self {
        Self(RwLock::new(Answer { tables: Vec::new(), objects: Vec::new() }))
    }
}

impl<K> LastState<K> {
    pub(super) fn of(&self, tables: &[Arc<Table>]) -> Option<Vec<Arc<K>>> {
        let last = self.0.read();
        last.tables.iter().map(Weak::as_ptr).eq(tables.iter().map(Arc::as_ptr)).then_some(())?;
        let mut objects = Vec::with_capacity(last.objects.len());
        objects.extend(last.objects.iter().map_while(Weak::upgrade));
        (objects.len() == last.objects.len()).then_some(objects)
    }

    pub(super) fn set(&self, tables: &[Arc<Table>], objects: &[Arc<K>]) {
        let tables = tables.iter().map(Arc::downgrade).collect();
        *self.0.write() = Answer { tables, objects: objects.iter().map(Arc::downgrade).collect() };
    }
}
