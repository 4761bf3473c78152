//! A number for each row that goes by its values alone, so that rows can be compared without being in memory together.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use ruleoff_schema::Type;

use crate::{Column, Rows};

fn hashes(column: &Column, ty: Type) -> Vec<u64> {
    let (hasher, rows) = (FixedState::default(), 0..column.len());
    let mut hashes: Vec<u64> = match (column.as_text(), column.as_wholes()) {
        (Some((codes, texts)), _) if texts.size() < codes.len() => {
            let by_code: Vec<u64> = texts.iter().map(|text| hasher.hash_one(text)).collect();
            codes.iter().map(|&code| by_code[code as usize]).collect()
        }
        (Some((codes, texts)), _) => codes.iter().map(|&code| hasher.hash_one(texts.get(code))).collect(),
        (_, Some(wholes)) if !matches!(ty, Type::Decimal { .. }) => {
            wholes.iter().map(|whole| hasher.hash_one(whole)).collect()
        }
        // A decimal's units depend on the scale that it is held at, and its nearest double does not.
        _ if ty.is_number() => {
            column.doubles().iter().map(|number| hasher.hash_one((number + 0.0).to_bits())).collect()
        }
        _ => rows.map(|row| hasher.hash_one(column.spelled(row, ty))).collect(),
    };
    column.null_rows().for_each(|row| hashes[row] = 0);
    hashes
}

impl Rows {
    /// Rows that agree in the named columns have one hash. An absent column counts as null.
    pub fn hashes(&self, names: &[&str]) -> Vec<u64> {
        let mut all = vec![0u64; self.len()];
        for (place, name) in (0..).zip(names) {
            let Some((heading, column)) = self.entry(name) else { continue };
            let add = |(all, hash): (&mut u64, u64)| *all = all.wrapping_add(hash.rotate_left(7 * place));
            all.iter_mut().zip(hashes(column, heading.ty)).for_each(add);
        }
        all
    }
}
