//! The distinct strings of a text column.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, LargeStringArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use crate::{Column, NO_ROW};

/// Strings, each once, numbered by their codes. Code 0 always exists, so that a null row can carry it.
#[derive(Debug)]
pub struct Dictionary {
    strings: LargeStringArray,
    ranks: OnceLock<Vec<u32>>,
    views: OnceLock<StringViewArray>,
}

impl Dictionary {
    /// The caller vouches that no string stands twice.
    pub fn of_distinct(strings: LargeStringArray) -> Arc<Dictionary> {
        let strings = if strings.is_empty() { LargeStringArray::from(vec![""]) } else { strings };
        Arc::new(Dictionary { strings, ranks: OnceLock::new(), views: OnceLock::new() })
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

    /// Each code's place in byte order.
    pub fn ranks(&self) -> &[u32] {
        self.ranks.get_or_init(|| {
            // The keys of a stored table are in order already.
            if self.iter().is_sorted() {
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
    codes: HashTable<u32>,
    hasher: RandomState,
}

impl Default for Interner {
    fn default() -> Interner {
        Interner { text: String::new(), offsets: vec![0], codes: HashTable::new(), hasher: RandomState::default() }
    }
}

#[inline]
fn entry<'a>(text: &'a str, offsets: &[i64], code: u32) -> &'a [u8] {
    &text.as_bytes()[offsets[code as usize] as usize..offsets[code as usize + 1] as usize]
}

impl Interner {
    pub fn size(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn get(&self, code: u32) -> &str {
        &self.text[self.offsets[code as usize] as usize..self.offsets[code as usize + 1] as usize]
    }

    #[inline]
    fn bytes(&self, code: u32) -> &[u8] {
        entry(&self.text, &self.offsets, code)
    }

    #[inline]
    pub fn find(&self, value: &str) -> Option<u32> {
        let value = value.as_bytes();
        self.codes.find(self.hasher.hash_one(value), |&code| self.bytes(code) == value).copied()
    }

    #[inline]
    pub fn intern(&mut self, value: &str) -> u32 {
        self.find(value).unwrap_or_else(|| self.add(value))
    }

    fn add(&mut self, value: &str) -> u32 {
        let code = self.size() as u32;
        let Interner { text, offsets, codes, hasher } = self;
        text.push_str(value);
        offsets.push(text.len() as i64);
        codes.insert_unique(hasher.hash_one(value.as_bytes()), code, |&code| {
            hasher.hash_one(entry(text, offsets, code))
        });
        code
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
