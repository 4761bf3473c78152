//! Makes text columns of strings and of other columns, hashing as few strings as it can.

use std::sync::Arc;

use arrow::array::{Array, LargeStringArray};

use crate::{Column, Dictionary, Interner, Recoder, Values};

/// Smaller dictionaries are hashed faster than they are examined.
const LARGE: usize = 1024;

fn dictionaries(parts: &[Column]) -> impl Iterator<Item = &Arc<Dictionary>> {
    parts.iter().filter_map(valued_text).map(|(_, dictionary)| dictionary)
}

fn valued_text(part: &Column) -> Option<(&[u32], &Arc<Dictionary>)> {
    part.as_text().filter(|_| part.null_count() < part.len())
}

/// The one dictionary that all text columns which have any value share, if they do.
pub fn shared_dictionary(parts: &[Column]) -> Option<&Arc<Dictionary>> {
    let mut all = dictionaries(parts);
    all.next().filter(|first| all.all(|other| Arc::ptr_eq(first, other)))
}

pub(crate) fn joined(parts: Vec<Column>, len: usize) -> Values {
    if let Some(values) = without_hashing(&parts, len) {
        return values;
    }
    let (mut recoder, mut codes) = (Recoder::default(), Vec::with_capacity(len));
    for part in parts {
        recoder.recode(&part, &mut codes);
        if part.len() > 1 << 16 {
            drop(part);
            recoder.forget_unused();
        }
    }
    Values::Text(codes.into(), recoder.interner.finish())
}

/// Where the parts have just one dictionary among them, or two of which the larger is ranked.
fn without_hashing(parts: &[Column], len: usize) -> Option<Values> {
    // Each dictionary by its address, with the place of its original.
    let (mut originals, mut places) = (Vec::<&Arc<Dictionary>>::new(), hashbrown::HashMap::new());
    let is_worthwhile = |size: usize| (LARGE..=4 * len).contains(&size);
    for dictionary in dictionaries(parts) {
        if places.contains_key(&Arc::as_ptr(dictionary)) {
            continue;
        }
        if !originals.iter().all(|original| is_worthwhile(original.size().max(dictionary.size()))) {
            return None;
        }
        let place = originals.iter().position(|original| original.is_copy_of(dictionary)).unwrap_or(originals.len());
        originals.extend((place == originals.len()).then_some(dictionary));
        places.insert(Arc::as_ptr(dictionary), Some(place).filter(|&place| place < 2)?);
    }
    let (dictionary, maps) = match originals[..] {
        [only] => (only.clone(), None),
        [left, right] if [[left, right], [right, left]].iter().any(|[a, b]| a.size() >= b.size() && a.is_ranked()) => {
            let (merged, maps) = Dictionary::merged([left, right]);
            (merged, Some(maps))
        }
        _ => return None,
    };
    let mut codes = Vec::with_capacity(len);
    for part in parts {
        match (valued_text(part), &maps) {
            (None, _) => codes.resize(codes.len() + part.len(), 0),
            (Some((own, _)), None) => codes.extend_from_slice(own),
            (Some((own, theirs)), Some(maps)) => {
                let map = &maps[places[&Arc::as_ptr(theirs)]];
                codes.extend(own.iter().map(|&code| map.get(code as usize).copied().unwrap_or(0)));
            }
        }
    }
    Some(Values::Text(codes.into(), dictionary))
}

/// Of strings that are mostly distinct. Those that are in strict order, as keys often are, are their own dictionary.
pub(crate) fn of_strings(strings: &LargeStringArray) -> Column {
    let all = || (0..strings.len()).map(|row| strings.value(row));
    let values = if all().is_sorted_by(|a, b| a < b) {
        Values::Text((0..strings.len() as u32).collect(), Dictionary::of_distinct(strings.clone()))
    } else {
        let mut interner = Interner::with_capacity(strings.len());
        let codes = all().map(|text| interner.intern(text)).collect();
        Values::Text(codes, interner.finish())
    };
    Column::new(values, strings.nulls().cloned())
}
