//! Finds a key that tells a file's holdings or prices apart. Lines are never added up, since they may be different things.

use hashbrown::HashSet;

use super::sample::Sample;
use crate::spelling::cells::TRUE_NUMBER;

/// Columns that tell the listings of one symbol apart.
const QUALIFIERS: [&str; 9] =
    ["series", "exchange", "mic", "market", "location", "country", "areageografica", "currency", "class"];

pub(super) struct Key {
    pub expression: String,
    /// The file's columns that it reads.
    pub places: Vec<usize>,
    /// Some lines still share it, and have to be numbered.
    pub repeats: bool,
}

/// `candidates` may name a security, best first. Lines that differ in a column of `within` may share a key.
pub(super) fn find(sample: &Sample, rows: &[usize], candidates: &[usize], within: &[usize]) -> Option<Key> {
    let first_of = |row: usize, places: &[usize]| {
        places
            .iter()
            .map(|&place| sample.value(row, place))
            .find(|cell| !cell.is_empty())
            .map(|cell| cell.trim_start_matches(TRUE_NUMBER))
    };
    // Each further column serves some line that those before it leave without a key.
    let (mut places, mut lacking) = (Vec::new(), rows.to_vec());
    for &place in candidates {
        let before = lacking.len();
        lacking.retain(|&row| sample.value(row, place).is_empty());
        places.extend((lacking.len() < before || rows.is_empty() && places.is_empty()).then_some(place));
    }
    let mut expression = match Vec::from_iter(places.iter().map(|&place| sample.expression(place)))[..] {
        [] => return None,
        [ref only] => only.clone(),
        ref all => format!("coalesce({})", all.join(", ")),
    };
    let repeats = |qualifier: Option<usize>| {
        let key = |&row: &usize| {
            (
                first_of(row, &places),
                Vec::from_iter(within.iter().chain(&qualifier).map(|&place| sample.cell(row, place))),
            )
        };
        rows.iter().map(key).collect::<HashSet<_>>().len() < rows.len()
    };
    let mut qualifiers = QUALIFIERS.iter().filter_map(|name| sample.squashed.iter().position(|known| known == name));
    let (repeats, qualifier) = if repeats(None) {
        qualifiers.find(|&place| !repeats(Some(place))).map_or((true, None), |place| (false, Some(place)))
    } else {
        (false, None)
    };
    if let Some(place) = qualifier {
        expression = format!("{expression} || coalesce(' ' || {}, '')", sample.expression(place));
        places.push(place);
    }
    Some(Key { expression, places, repeats })
}
