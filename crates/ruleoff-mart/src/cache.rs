//! Values that several threads share, and that are dear to make.

use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;

/// Keeps the values that were last asked for. Threads that want the same one wait for the first to make it.
pub(crate) struct Cache<K, V>(Mutex<Vec<(K, Slot<V>)>>);

pub(crate) type Slot<V> = Arc<Mutex<Option<Arc<V>>>>;

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    /// At most `keep` values whose keys are `alike` stay.
    pub fn slot(&self, key: K, keep: usize, alike: impl Fn(&K) -> bool) -> Slot<V> {
        let mut entries = self.0.lock();
        let entry = entries.iter().position(|(known, _)| *known == key).map(|index| entries.remove(index));
        let entry = entry.unwrap_or((key, Slot::default()));
        if entries.iter().filter(|(known, _)| alike(known)).count() >= keep
            && let Some(oldest) = entries.iter().position(|(known, _)| alike(known))
        {
            entries.remove(oldest);
        }
        let slot = entry.1.clone();
        entries.push(entry);
        slot
    }

    pub fn retain(&self, keeps: impl Fn(&K) -> bool) {
        self.0.lock().retain(|(key, _)| keeps(key));
    }

    pub fn get(
        &self,
        key: K,
        keep: usize,
        alike: impl Fn(&K) -> bool,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        filled(&mut self.slot(key, keep, alike).lock(), make)
    }
}

pub(crate) fn filled<V>(value: &mut Option<Arc<V>>, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
    match value {
        Some(value) => Ok(value.clone()),
        None => Ok(value.insert(Arc::new(make()?)).clone()),
    }
}

/// Keeps every value. Making one may ask for others, so no thread waits, and two may make the same.
pub(crate) struct Memo<K, V>(Mutex<hashbrown::HashMap<K, Arc<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn retain(&self, keeps: impl Fn(&K) -> bool) {
        self.0.lock().retain(|key, _| keeps(key));
    }

    /// Starts afresh if it has more values than this.
    pub fn forget_past(&self, most: usize) {
        let mut values = self.0.lock();
        if values.len() > most {
            values.clear();
        }
    }

    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some(value) = self.0.lock().get(&key) {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        Ok(self.0.lock().entry(key).or_insert(value).clone())
    }
}
