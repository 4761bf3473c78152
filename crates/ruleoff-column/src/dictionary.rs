//! The distinct strings of a text column.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, LargeStringArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use hashbrown::HashMap;

use crate::index::{Head, Index};
use crate::{Column, NO_ROW};

/// Strings, each once, numbered by their codes. Code 0 always exists, so that a null row can carry it.
#[derive(Debug)]
pub struct Dictionary {
    strings: LargeStringArray,
    is_sorted: OnceLock<bool>,
    ranks: OnceLock<Vec<u32>>,
    views: OnceLock<StringViewArray>,
    index: OnceLock<Index>,
}

impl Dictionary {
    /// The caller vouches that no string stands twice.
    pub fn of_distinct(strings: LargeStringArray) -> Arc<Dictionary> {
        let strings = if strings.is_empty() { LargeStringArray::from(vec![""]) } else { strings };
        let (is_sorted, ranks, views, index) = Default::default();
        Arc::new(Dictionary { strings, is_sorted, ranks, views, index })
    }

    pub(crate) fn is_sorted(&self) -> bool {
        *self.is_sorted.get_or_init(|| self.iter().is_sorted())
    }

    /// Whether the other has the same strings under the same codes, as the files of one build often do.
    pub(crate) fn is_copy_of(&self, other: &Dictionary) -> bool {
        std::ptr::eq(self, other)
            || self.strings.value_offsets() == other.strings.value_offsets()
                && self.strings.value_data() == other.strings.value_data()
    }

    /// Of two: all their strings in order, and where the codes of each went. No string is hashed.
    pub(crate) fn merged(sides: [&Dictionary; 2]) -> (Arc<Dictionary>, [Vec<u32>; 2]) {
        let [left, right] = sides;
        let bytes = left.strings.value_data().len() + right.strings.value_data().len();
        let mut strings = arrow::array::LargeStringBuilder::with_capacity(left.size() + right.size(), bytes);
        let [lefts, rights] = sides.map(Dictionary::codes_in_order);
        let ([mut of_left, mut of_right], mut i, mut j) = (sides.map(|side| vec![0; side.size()]), 0, 0);
        for code in 0.. {
            let (a, b) = (lefts.get(i).map(|&a| left.get(a)), rights.get(j).map(|&b| right.get(b)));
            let order = a.zip(b).map_or(b.is_some().cmp(&a.is_some()), |(a, b)| a.cmp(b));
            let Some(text) = (if order.is_le() { a } else { b }) else { break };
            strings.append_value(text);
            if order.is_le() {
                (of_left[lefts[i] as usize], i) = (code, i + 1);
            }
            if order.is_ge() {
                (of_right[rights[j] as usize], j) = (code, j + 1);
            }
        }
        let merged = Dictionary::of_distinct(strings.finish());
        merged.is_sorted.get_or_init(|| true);
        (merged, [of_left, of_right])
    }

    fn codes_in_order(&self) -> Vec<u32> {
        let mut codes = vec![0; self.size()];
        (0..).zip(self.ranks()).for_each(|(code, &rank)| codes[rank as usize] = code);
        codes
    }

    /// Whether its order is known without sorting.
    pub(crate) fn is_ranked(&self) -> bool {
        self.known_ranks().is_some() || self.is_sorted()
    }

    pub fn size(&self) -> usize {
        self.strings.len()
    }

    #[inline]
    pub fn get(&self, code: u32) -> &str {
        self.strings.value(code as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.size() as u32).map(|code| self.get(code))
    }

    /// Texts are often asked for in order, so the codes from `likely` on are tried first.
    #[inline]
    pub fn find(&self, text: &str, likely: u32) -> Option<u32> {
        let index = self.index.get_or_init(|| {
            let mut index = Index::with_capacity(self.size());
            for text in self.iter() {
                index.add(index.head(text.as_bytes()));
            }
            index
        });
        let (head, is_it) = (index.head(text.as_bytes()), |code| self.get(code) == text);
        (likely..likely + 3).find(|&code| index.has(code, head, is_it)).or_else(|| index.find(head, is_it))
    }

    /// Each code's place in byte order.
    pub fn ranks(&self) -> &[u32] {
        self.ranks.get_or_init(|| {
            // The keys of a stored table are in order already.
            if self.is_sorted() {
                return (0..self.size() as u32).collect();
            }
            let mut order: Vec<(u128, u32)> = self.iter().map(leading_bytes).zip(0..).collect();
            order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.get(a.1).cmp(self.get(b.1))));
            let mut ranks = vec![0; order.len()];
            for (rank, (_, code)) in (0..).zip(order) {
                ranks[code as usize] = rank;
            }
            ranks
        })
    }

    /// Whether any string may have a byte in it.
    pub fn may_have(&self, byte: u8) -> bool {
        self.strings.value_data().contains(&byte)
    }

    /// If they have been worked out.
    pub fn known_ranks(&self) -> Option<&[u32]> {
        self.ranks.get().map(Vec::as_slice)
    }

    pub(crate) fn views(&self) -> &StringViewArray {
        self.views.get_or_init(|| StringViewArray::from(&self.strings))
    }
}

/// A number that sorts as the start of the string does.
fn leading_bytes(text: &str) -> u128 {
    let mut bytes = [0; 16];
    let length = text.len().min(16);
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    u128::from_be_bytes(bytes)
}

/// Gives each distinct string a code, in order of first sight.
#[derive(Debug)]
pub struct Interner {
    text: String,
    offsets: Vec<i64>,
    index: Index,
    /// The code that was last given. Files repeat an entity, date or source for many rows on end.
    last: u32,
}

impl Default for Interner {
    fn default() -> Interner {
        Interner { text: String::new(), offsets: vec![0], index: Index::default(), last: 0 }
    }
}

impl Interner {
    pub fn with_capacity(size: usize) -> Interner {
        Interner { index: Index::with_capacity(size), ..Interner::default() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn get(&self, code: u32) -> &str {
        &self.text[self.offsets[code as usize] as usize..self.offsets[code as usize + 1] as usize]
    }

    #[inline]
    pub fn find(&self, value: &str) -> Option<u32> {
        self.index.find(self.index.head(value.as_bytes()), |code| self.get(code) == value)
    }

    #[inline(always)]
    pub fn intern(&mut self, value: &str) -> u32 {
        let (head, is_it) = (self.index.head(value.as_bytes()), |code| self.get(code) == value);
        if !self.index.has(self.last, head, is_it) {
            self.last = self.index.find(head, is_it).unwrap_or_else(|| self.add(value, head));
        }
        self.last
    }

    /// Appends the code of each text, or [`NO_ROW`] for an empty one, and tells `added` the place of each new one.
    ///
    /// Each step has a short loop of its own, so that the processor can wait for many table entries at once.
    pub fn intern_all(&mut self, texts: &[&str], codes: &mut Vec<u32>, mut added: impl FnMut(usize)) {
        let (start, heads): (_, Vec<Head>) =
            (codes.len(), texts.iter().map(|text| self.index.head(text.as_bytes())).collect());
        let mut last = (self.index.head(b""), NO_ROW);
        codes.extend(heads.iter().map(|&head| {
            if head != last.0 {
                last = (head, self.index.find(head, |_| true).unwrap_or(NO_ROW));
            }
            last.1
        }));
        for (place, (code, text)) in codes[start..].iter_mut().zip(texts).enumerate() {
            let is_unknown =
                if *code == NO_ROW { !text.is_empty() } else { heads[place].is_long() && self.get(*code) != *text };
            if is_unknown {
                let size = self.size();
                *code = self.intern(text);
                (self.size() > size).then(|| added(place));
            }
        }
    }

    #[inline(never)]
    fn add(&mut self, value: &str, head: Head) -> u32 {
        self.text.push_str(value);
        self.offsets.push(self.text.len() as i64);
        self.index.add(head)
    }

    pub fn finish(self) -> Arc<Dictionary> {
        let offsets = OffsetBuffer::new(self.offsets.into());
        Dictionary::of_distinct(LargeStringArray::new(offsets, self.text.into_bytes().into(), None))
    }
}

/// Moves codes from any number of dictionaries into one that holds only the strings in use. Each string is hashed
/// once per dictionary, however many rows have it.
#[derive(Default)]
pub struct Recoder {
    pub interner: Interner,
    /// By a dictionary's address. Holding the dictionary keeps its address from being used again.
    maps: HashMap<usize, (Arc<Dictionary>, Vec<u32>)>,
}

impl Recoder {
    /// Lets go of the dictionaries that no column has any longer.
    pub(crate) fn forget_unused(&mut self) {
        self.maps.retain(|_, (dictionary, _)| Arc::strong_count(dictionary) > 1);
    }

    /// Just takes in a column's strings.
    pub fn note(&mut self, column: &Column) {
        self.recode(column, &mut Vec::new());
        self.forget_unused();
    }

    /// Appends the new code of each row of a text column. A null row gets 0.
    pub fn recode(&mut self, column: &Column, out: &mut Vec<u32>) {
        let Some((codes, dictionary)) = column.as_text() else {
            return out.resize(out.len() + column.len(), 0);
        };
        let entry = self.maps.entry(Arc::as_ptr(dictionary) as usize);
        let (_, map) = entry.or_insert_with(|| (dictionary.clone(), vec![NO_ROW; dictionary.size()]));
        let mut recode = |code: u32| match map[code as usize] {
            NO_ROW => {
                map[code as usize] = self.interner.intern(dictionary.get(code));
                map[code as usize]
            }
            known => known,
        };
        match column.nulls() {
            None => out.extend(codes.iter().map(|&code| recode(code))),
            Some(nulls) => {
                out.extend(codes.iter().zip(nulls).map(|(&code, valid)| if valid { recode(code) } else { 0 }))
            }
        }
    }
}
