//! A list in each row: a vector of doubles, or labels. All rows' items lie end to end in one column.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ListArray;
use arrow::buffer::OffsetBuffer;
use ruleoff_schema::Type;

use crate::{Column, NO_ROW, Values};

#[derive(Clone, Debug)]
pub struct Lists {
    pub(crate) offsets: OffsetBuffer<i32>,
    /// None is null.
    pub items: Arc<Column>,
}

impl Lists {
    /// `offsets` has where each row's items start, and then where the last one's end.
    pub fn new(offsets: Vec<i32>, items: Column) -> Lists {
        Lists { offsets: OffsetBuffer::new(offsets.into()), items: items.into() }
    }

    pub(crate) fn empty(item: Type, len: usize) -> Lists {
        Lists { offsets: OffsetBuffer::new_zeroed(len), items: Column::all_null(item, 0).into() }
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The lists of an Arrow array, with items that are read already.
    pub fn of_arrow(array: &ListArray, items: Column) -> Lists {
        Lists { offsets: array.offsets().clone(), items: items.into() }
    }

    /// A row's places in `items`.
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn row_of(&self, item: usize) -> usize {
        self.offsets.partition_point(|&start| start as usize <= item) - 1
    }

    /// The same lists with other items in their places.
    pub fn with_items(&self, items: Column) -> Lists {
        Lists { offsets: self.offsets.clone(), items: items.into() }
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Lists {
        let offsets = &self.offsets[rows.start..=rows.end];
        let items = self.items.slice(offsets[0] as usize..offsets[rows.len()] as usize);
        Lists::new(offsets.iter().map(|offset| offset - offsets[0]).collect(), items)
    }

    pub(crate) fn take(&self, rows: &[u32]) -> Lists {
        let (mut offsets, mut items) = (vec![0], Vec::new());
        for &row in rows {
            items.extend((if row == NO_ROW { 0..0 } else { self.range(row as usize) }).map(|item| item as u32));
            offsets.push(items.len() as i32);
        }
        Lists::new(offsets, self.items.take(&items))
    }

    pub(crate) fn concat(parts: &[&Lists]) -> Lists {
        let (mut offsets, mut items) = (vec![0], Vec::new());
        for part in parts {
            let (first, start) = (part.offsets[0], offsets[offsets.len() - 1]);
            offsets.extend(part.offsets[1..].iter().map(|offset| offset - first + start));
            items.push(part.items.slice(first as usize..part.offsets[part.len()] as usize));
        }
        let is_text = items.iter().any(|items| items.as_text().is_some());
        Lists::new(offsets, Column::joined(if is_text { Type::Text } else { Type::Double }, items))
    }

    pub(crate) fn order(&self, a: usize, b: usize) -> Ordering {
        let (a, b) = (self.range(a), self.range(b));
        let mut orders = a.clone().zip(b.clone()).map(|(a, b)| self.items.order(a, b));
        orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
    }
}

/// Makes a column of vectors, row by row.
pub struct Vectors {
    offsets: Vec<i32>,
    values: Vec<f64>,
    valid: Vec<bool>,
}

impl Default for Vectors {
    fn default() -> Vectors {
        Vectors { offsets: vec![0], values: Vec::new(), valid: Vec::new() }
    }
}

impl Vectors {
    pub fn push(&mut self, values: Option<&[f64]>) {
        self.values.extend_from_slice(values.unwrap_or_default());
        self.offsets.push(self.values.len() as i32);
        self.valid.push(values.is_some());
    }

    pub fn finish(self) -> Column {
        let items = Column::new(Values::Double(self.values.into()), None);
        Column::new(Values::List(Lists::new(self.offsets, items)), Some(self.valid.into()))
    }
}

impl Column {
    pub fn from_vectors<V: AsRef<[f64]>>(vectors: impl IntoIterator<Item = Option<V>>) -> Column {
        let mut all = Vectors::default();
        vectors.into_iter().for_each(|vector| all.push(vector.as_ref().map(V::as_ref)));
        all.finish()
    }

    pub fn as_lists(&self) -> Option<&Lists> {
        if let Values::List(lists) = self.values() { Some(lists) } else { None }
    }

    #[inline]
    pub fn vector(&self, row: usize) -> Option<&[f64]> {
        let lists = self.as_lists().filter(|_| !self.is_null(row))?;
        if let Values::Double(values) = lists.items.values() { Some(&values[lists.range(row)]) } else { None }
    }

    /// Of a column of vectors: `change` of each value and its row.
    pub fn map_vectors(&self, change: impl Fn(f64, usize) -> f64) -> Column {
        let Some(lists) = self.as_lists() else { return self.clone() };
        let mut values = lists.items.doubles().to_vec();
        for row in 0..self.len() {
            values[lists.range(row)].iter_mut().for_each(|value| *value = change(*value, row));
        }
        let items = Column::new(Values::Double(values.into()), None);
        Column::new(Values::List(lists.with_items(items)), self.nulls().cloned())
    }
}
