//! Lines up the fields of records that name their own, as XML's and JSON's do, under the names that a mapping reads.

use hashbrown::HashMap;

use super::builder::BlockBuilder;
use crate::format::header::{Header, snake_case, squashed};
use crate::format::records::{Element, Records};
use crate::map::Mapping;
use crate::map::block::Place;
use crate::report::{Refusal, Reject};
use crate::spelling::cells::TRUE_NUMBER;

const BLOCK_ROWS: usize = 2048;
/// Of the names that no input reads, this many are remembered and reported.
const MOST_UNUSED: usize = 1000;

pub(super) struct Fields {
    /// The inputs' names, squashed, and whether any record has had each.
    names: Vec<(String, bool)>,
    /// For each name that a record has had, its place among those.
    places: HashMap<String, Option<usize>>,
    /// By place: whether a record may have the field several times. Beside them, what counts as no value.
    may_repeat: Vec<bool>,
    null_values: Vec<String>,
    block: Records,
    blanks: Vec<String>,
}

impl Fields {
    /// Gives `header` a column for each name that the mapping reads.
    pub fn new(mapping: &Mapping, header: &mut Header) -> Fields {
        header.names.clear();
        for input in mapping.inputs.iter().filter(|input| input.place == Place::Column) {
            if !header.names.iter().any(|known| squashed(known) == squashed(&input.name)) {
                header.names.push(input.name.clone());
            }
        }
        let names = header.names.iter().map(|name| (squashed(name), false)).collect();
        let repeats = |name: &String| mapping.layout.repeated.iter().any(|known| squashed(known) == squashed(name));
        let (may_repeat, null_values) =
            (header.names.iter().map(repeats).collect(), mapping.layout.null_values.clone());
        Fields { names, may_repeat, null_values, places: HashMap::new(), block: Records::default(), blanks: Vec::new() }
    }

    pub fn add(&mut self, element: &Element, mut fault: Option<Reject>, builder: &mut BlockBuilder) {
        let mut values: Vec<Option<&str>> = vec![None; self.names.len()];
        for (name, value) in element.fields() {
            let place = self.places.get(name).copied().unwrap_or_else(|| {
                let squashed = squashed(name);
                let place = self.names.iter().position(|(known, _)| *known == squashed);
                place.inspect(|&place| builder.rename(place, name));
                self.places
                    .extend((place.is_some() || self.places.len() < MOST_UNUSED).then(|| (name.to_string(), place)));
                place
            });
            let Some(place) = place else { continue };
            self.names[place].1 = true;
            if self.may_repeat[place] {
                let is_value = |text: &&str| !text.is_empty() && !self.null_values.iter().any(|null| null == text);
                values[place] = values[place].filter(is_value).or(Some(value));
            } else if values[place].replace(value).is_some_and(|earlier| earlier != value) {
                fault.get_or_insert(
                    Reject::new(
                        "is a second value of its field in one record",
                        "if the first is meant, list the field under `repeated` in a feed",
                    )
                    .in_cell(name, Some(value.trim_start_matches(TRUE_NUMBER))),
                );
            }
        }
        let row = (builder.lines.len() + self.block.records.len()) as u32;
        builder.bad_rows.extend(fault.map(|fault| (row, fault, false)));
        if element.byte > 0 {
            builder.bytes.resize(row as usize, 0);
            builder.bytes.push(element.byte);
        }
        let is_blank =
            |place: Option<usize>| if place.is_some_and(|place| values[place] == Some("")) { '1' } else { '0' };
        self.blanks.push(if values.contains(&Some("")) {
            builder.fields().map(is_blank).collect()
        } else {
            String::new()
        });
        self.block.push(element.line, values.iter().map(|value| value.unwrap_or_default()));
        if self.block.records.len() >= BLOCK_ROWS {
            self.flush(builder);
        }
    }

    pub fn flush(&mut self, builder: &mut BlockBuilder) {
        builder.take(&self.block, &self.block.records, self.names.len());
        builder
            .blanks
            .iter_mut()
            .for_each(|blanks| blanks.extend(&Vec::from_iter(self.blanks.iter().map(String::as_str))));
        self.block.clear();
        self.blanks.clear();
    }

    /// Whether any record has had the field.
    pub fn has(&self, name: &str) -> bool {
        self.names.contains(&(squashed(name), true))
    }

    /// The fields that nothing read. A name that a feed reads and no record has is a misspelling, and would load as nulls.
    pub fn unused(&self, mapping: &Mapping, header: &Header, rows: usize) -> Result<Vec<String>, Refusal> {
        // With the wrong name for its records, a full file would pass for an empty one, and clear its batch.
        let mut needed = header.names.iter().filter(|name| !mapping.is_optional(name)).peekable();
        if let Some(records) = mapping.layout.records.as_ref().filter(|_| rows == 0 && needed.peek().is_some())
            && needed.all(|name| header.title(name).is_some())
        {
            let message = format!("it has the feed's columns, but no element <{records}>");
            return Err(Reject::new(message, "correct `records` in the feed").into());
        }
        let mut unused: Vec<String> =
            self.places.iter().filter(|(_, place)| place.is_none()).map(|(name, _)| name.clone()).collect();
        unused.sort();
        let is_lacking = |name: &&String| !mapping.is_optional(name) && !self.has(name);
        match mapping
            .inputs
            .iter()
            .filter(|input| rows > 0 && input.place == Place::Column)
            .map(|input| &input.name)
            .find(is_lacking)
        {
            Some(name) => {
                let header = Header {
                    names: unused.iter().map(|name| snake_case(name)).collect(),
                    line: 1,
                    ..Header::default()
                };
                Err(header.lacks(name, "; if a file may lack it, list it under `optional` in the feed"))
            }
            None => Ok(unused),
        }
    }
}
