//! What the packed lists of batches and cells share: each file, source or layout stands once, and is named by number.

use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::{Result, StoreError};

pub(crate) struct Numbering<T: ?Sized> {
    pub items: Vec<Arc<T>>,
    numbers: HashMap<Arc<T>, u32>,
    last: u32,
}

impl<T: Eq + Hash + ?Sized> Numbering<T> {
    pub fn new() -> Self {
        Numbering { items: Vec::new(), numbers: HashMap::new(), last: 0 }
    }

    pub fn number(&mut self, item: &Arc<T>) -> u32 {
        if !self.items.get(self.last as usize).is_some_and(|last| Arc::ptr_eq(last, item)) {
            self.last = *self.numbers.entry(item.clone()).or_insert_with(|| {
                self.items.push(item.clone());
                self.items.len() as u32 - 1
            });
        }
        self.last
    }
}

pub(crate) fn numbered<T: ?Sized>(items: &[Arc<T>], number: u32) -> Result<Arc<T>> {
    items.get(number as usize).cloned().ok_or_else(|| StoreError::Damaged(format!("it has no item {number}")))
}
