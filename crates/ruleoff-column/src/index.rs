//! Finds a string's code. Most keys are short, and those are compared as two numbers, without a look at their text.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// A string of up to 15 bytes, whole, with its length. For a longer one, its hash and [`LONG`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head(u64, u64);

const LONG: u64 = u64::MAX;

impl Head {
    #[inline]
    pub fn is_long(self) -> bool {
        self.1 == LONG
    }
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// By code.
    heads: Vec<Head>,
    codes: HashTable<u32>,
    hasher: RandomState,
}

#[inline(always)]
fn hash(hasher: &RandomState, head: Head) -> u64 {
    hasher.hash_one(u128::from(head.0) << 64 | u128::from(head.1))
}

impl Index {
    pub fn with_capacity(size: usize) -> Index {
        Index { heads: Vec::with_capacity(size), codes: HashTable::with_capacity(size), ..Index::default() }
    }

    #[inline(always)]
    pub fn head(&self, text: &[u8]) -> Head {
        let length = (text.len() as u64) << 56;
        if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
            return match text.len() {
                ..16 => Head(u64::from_le_bytes(*first), u64::from_le_bytes(*last) >> 8 | length),
                _ => Head(self.hasher.hash_one(text), LONG),
            };
        }
        let bytes = match (text.first_chunk(), text.last_chunk(), text) {
            (Some(first), Some(last), _) => {
                u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
            }
            (.., []) => 0,
            _ => u32::from_le_bytes([text[0], text[text.len() / 2], text[text.len() - 1], 0]).into(),
        };
        Head(bytes, length)
    }

    /// `is_it` compares a code's whole text.
    #[inline(always)]
    pub fn has(&self, code: u32, head: Head, is_it: impl Fn(u32) -> bool) -> bool {
        self.heads.get(code as usize) == Some(&head) && (!head.is_long() || is_it(code))
    }

    #[inline(always)]
    pub fn find(&self, head: Head, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        self.codes.find(hash(&self.hasher, head), |&code| self.has(code, head, &is_it)).copied()
    }

    /// Gives a new string the next code.
    pub fn add(&mut self, head: Head) -> u32 {
        let (code, Index { heads, codes, hasher }) = (self.heads.len() as u32, self);
        heads.push(head);
        codes.insert_unique(hash(hasher, head), code, |&code| hash(hasher, heads[code as usize]));
        code
    }
}
