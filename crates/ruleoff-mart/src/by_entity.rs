//! A map for cells, which are nearly always asked for in the order that they were put in.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use hashbrown::HashMap;

pub(crate) type Entity = Arc<str>;

pub(crate) struct ByEntity<T> {
    items: Vec<(Entity, T)>,
    /// The place after the one that was last asked for.
    next: Cell<usize>,
    /// Made once a guess has failed.
    places: OnceCell<HashMap<Entity, usize>>,
}

impl<T> Default for ByEntity<T> {
    fn default() -> Self {
        ByEntity { items: Vec::new(), next: Cell::new(0), places: OnceCell::new() }
    }
}

impl<T> ByEntity<T> {
    /// No entity comes twice.
    pub fn add(&mut self, entity: Entity, item: T) {
        self.places.get_mut().map(|places| places.insert(entity.clone(), self.items.len()));
        self.items.push((entity, item));
    }

    #[inline]
    pub fn get(&self, entity: &Entity) -> Option<&T> {
        let is_at = |&place: &usize| self.items.get(place).is_some_and(|(known, _)| Arc::ptr_eq(known, entity));
        let guesses = [self.next.get(), self.next.get().wrapping_sub(1), 0];
        let place = guesses.into_iter().find(is_at).or_else(|| self.search(entity))?;
        self.next.set(place + 1);
        Some(&self.items[place].1)
    }

    fn search(&self, entity: &Entity) -> Option<usize> {
        let places = || self.items.iter().map(|(entity, _)| entity.clone()).zip(0..).collect();
        self.places.get_or_init(places).get(entity).copied()
    }
}
