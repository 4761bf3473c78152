//! Reads a copybook, and works out where each field lies in a record.
//!
//! ```text
//! 01 TRAN.
//!    05 TRAN-ID   PIC X(6).                   tran_id     bytes 0 to 5
//!    05 LEG       OCCURS 2.
//!       10 AMT    PIC S9(5)V99 COMP-3.        amt_1       6 to 9, and amt_2, 10 to 13
//!    05 NOTE      REDEFINES LEG PIC X(8).     note        6 to 13
//! ```

use super::picture::{Kind, Sign, Usage};
use crate::format::header::squashed;
use crate::format::limits::{MOST_COLUMNS, MOST_FIELD_BYTES};

/// A line of the copybook, and what is wrong there.
pub(super) type Fault = (usize, String);

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    /// Of the group that it is in, to tell it from another of its name.
    group: String,
    pub start: usize,
    pub len: usize,
    pub kind: Kind,
    /// The varying table that it is in, and its place there.
    pub within: Option<(usize, usize)>,
    /// The varying tables before it, whose unused places may be left out.
    pub after: Vec<usize>,
    /// It is in the table that gives a row for each of its places, and `start` is that of the first.
    pub repeats: bool,
}

/// An `OCCURS`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Table {
    pub start: usize,
    pub item_len: usize,
    pub most: usize,
    /// The field that says how many places are in use.
    pub counter: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Copybook {
    pub fields: Vec<Field>,
    pub len: usize,
    /// Those that vary, and the one that gives the rows.
    pub tables: Vec<Table>,
    pub rows_from: Option<usize>,
    /// It has several layouts, so its records may differ in length.
    pub has_choices: bool,
}

#[derive(Default)]
struct Item {
    line: usize,
    level: u8,
    name: String,
    picture: Option<String>,
    usage: Option<Usage>,
    sign: Option<Sign>,
    redefines: Option<String>,
    occurs: Option<usize>,
    depends_on: Option<String>,
    is_aligned: bool,
}

/// A line without the numbers that a card had at its start and end.
fn code(line: &str) -> &str {
    let is_numbered = line.get(..6).is_some_and(|start| {
        start.bytes().all(|byte| byte.is_ascii_alphanumeric()) && start.ends_with(|c: char| c.is_ascii_digit())
    });
    let is_tagged = |(start, tag): &(&str, &str)| {
        line.trim_end().len() <= 80
            && start.ends_with([' ', '.'])
            && !tag.contains(['.', '('])
            && (is_numbered || line.starts_with("      "))
    };
    let line = line.split_at_checked(72).filter(is_tagged).map_or(line, |(start, _)| start);
    let line = if is_numbered { &line[6..] } else { line }.trim_start_matches('-').trim();
    if line.starts_with(['*', '/']) { "" } else { line.split("*>").next().unwrap_or_default() }
}

/// Each up to its full stop, with its line, as words in capitals. A text in quotes is left out.
fn sentences(text: &str) -> Vec<(usize, Vec<String>)> {
    let (mut sentences, mut is_open) = (Vec::<(usize, Vec<String>)>::new(), false);
    for (number, line) in text.lines().enumerate() {
        let mut quote = None;
        let is_code = |&c: &char| match quote {
            Some(open) => {
                quote = (c != open).then_some(open);
                false
            }
            None => {
                quote = ['"', '\''].contains(&c).then_some(c);
                quote.is_none()
            }
        };
        let line: String = code(line).chars().filter(is_code).collect();
        for word in line
            .to_uppercase()
            .split_whitespace()
            .filter(|word| !["EJECT", "SKIP1", "SKIP2", "SKIP3", "\u{1a}"].contains(word))
        {
            sentences.extend((!is_open).then(|| (number + 1, Vec::new())));
            is_open = !word.ends_with('.');
            let word = word.strip_suffix(['.', ',', ';']).unwrap_or(word);
            sentences
                .last_mut()
                .into_iter()
                .filter(|_| !word.is_empty())
                .for_each(|(_, words)| words.push(word.into()));
        }
    }
    sentences
}

impl Item {
    fn read(line: usize, words: &[String]) -> Result<Option<Item>, String> {
        let mut words = words
            .iter()
            .map(String::as_str)
            .filter(|word| !["IS", "ARE", "USAGE", "TIMES", "ON", "CHARACTER", "SIGN"].contains(word))
            .peekable();
        let Some(first) = words.next() else { return Ok(None) };
        let mut item = match first.parse() {
            Ok(66 | 88) => return Ok(None),
            Ok(level @ (1..=49 | 77)) => Item { line, level: if level == 77 { 1 } else { level }, ..Item::default() },
            _ => {
                return Err(format!(
                    "`{first}` is no level number{}",
                    if first == "COPY" { ": put the other copybook's text in its place" } else { "" }
                ));
            }
        };
        let is_name = |word: &&str| {
            !["PIC", "PICTURE", "REDEFINES", "OCCURS", "VALUE"].contains(word) && Usage::named(word).is_none()
        };
        item.name = words.next_if(is_name).unwrap_or("FILLER").into();
        while let Some(word) = words.next() {
            let mut next = || words.next().ok_or(format!("{word} has nothing after it"));
            match word {
                "PIC" | "PICTURE" => item.picture = Some(next()?.into()),
                "REDEFINES" => item.redefines = Some(next()?.into()),
                "DEPENDING" => item.depends_on = Some(next()?.into()),
                "OCCURS" | "TO" => item.occurs = Some(next()?.parse().map_err(|_| format!("{word} needs a number"))?),
                "LEADING" | "TRAILING" => {
                    item.sign = Some(Sign { is_separate: words.next_if_eq(&"SEPARATE").is_some() })
                }
                "SYNC" | "SYNCHRONIZED" => item.is_aligned = true,
                "NATIONAL" | "DISPLAY-1" | "POINTER" | "INDEX" | "COMP-6" | "COMP-X" => {
                    return Err(format!("the usage {word} is not read"));
                }
                // Such as a value, or the names of keys and indexes.
                _ => item.usage = Usage::named(word).or(item.usage),
            }
        }
        Ok(Some(item))
    }
}

/// What an item has from those around it.
#[derive(Clone, Default)]
struct Around {
    group: String,
    suffix: String,
    usage: Option<Usage>,
    sign: Option<Sign>,
    within: Option<(usize, usize)>,
    after: Vec<usize>,
    repeats: bool,
}

fn column_name(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

impl Copybook {
    /// `rows_from` names the table that gives a row for each of its places.
    pub fn read(text: &str, rows_from: Option<&str>) -> Result<Copybook, Fault> {
        let items = sentences(text)
            .into_iter()
            .filter_map(|(line, words)| Item::read(line, &words).map_err(|why| (line, why)).transpose());
        let (items, mut copybook) = (items.collect::<Result<Vec<_>, _>>()?, Copybook::default());
        copybook.len = copybook.place_all(&items, 0, &mut Around::default(), &rows_from.map(squashed))?;
        let mut counts = hashbrown::HashMap::<String, usize>::new();
        copybook.fields.iter().for_each(|field| *counts.entry_ref(&squashed(&field.name)).or_default() += 1);
        for field in copybook.fields.iter_mut().filter(|field| counts[&squashed(&field.name)] > 1) {
            field.name = format!("{}_{}", field.group, field.name);
        }
        match rows_from.filter(|_| copybook.rows_from.is_none()) {
            _ if copybook.fields.is_empty() || copybook.len == 0 => Err((1, "it describes no field".into())),
            Some(name) => Err((1, format!("it has no table `{name}` outside any other, as `records` says"))),
            None => Ok(copybook),
        }
    }

    /// Items that stand beside each other, each with those in it. Gives where they end.
    fn place_all(
        &mut self,
        mut items: &[Item],
        mut end: usize,
        around: &mut Around,
        rows_from: &Option<String>,
    ) -> Result<usize, Fault> {
        let (mut start, mut before, mut names) = (end, around.after.clone(), Vec::new());
        while let [item, rest @ ..] = items {
            let inner;
            (inner, items) =
                rest.split_at(rest.iter().position(|other| other.level <= item.level).unwrap_or(rest.len()));
            if item.redefines.is_some() || item.level == 1 && !names.is_empty() {
                if let Some(other) = item.redefines.as_ref().filter(|other| item.level > 1 && !names.contains(other)) {
                    return Err((
                        item.line,
                        format!("{} redefines {other}, which does not stand just before it", item.name),
                    ));
                }
                self.has_choices = true;
                end = end.max(self.place(
                    item,
                    inner,
                    start,
                    &mut Around { after: before.clone(), ..around.clone() },
                    rows_from,
                )?);
            } else {
                (start, before, names) = (end, around.after.clone(), Vec::new());
                end = self.place(item, inner, start, around, rows_from)?;
            }
            names.push(&item.name);
        }
        Ok(end)
    }

    fn place(
        &mut self,
        item: &Item,
        inner: &[Item],
        start: usize,
        around: &mut Around,
        rows_from: &Option<String>,
    ) -> Result<usize, Fault> {
        let fault = |why: &str| (item.line, format!("{} {why}", item.name));
        let gives_rows =
            item.occurs.is_some() && rows_from.as_ref() == Some(&squashed(&item.name)) && around.suffix.is_empty();
        let table = (item.depends_on.is_some() || gives_rows).then_some(self.tables.len());
        if table.is_some() {
            let counter = item.depends_on.as_ref().map(|name| {
                let found =
                    self.fields.iter().rposition(|field| field.name == column_name(name) && field.within.is_none());
                found
                    .filter(|_| around.suffix.is_empty() && !around.repeats)
                    .ok_or(fault("must depend on a field before it, and stand in no other table"))
            });
            self.tables.push(Table {
                start,
                item_len: 0,
                most: item.occurs.unwrap_or(1),
                counter: counter.transpose()?,
            });
            self.rows_from = table.filter(|_| gives_rows).or(self.rows_from);
        }
        let (mut end, count) = (start, item.occurs.unwrap_or(1));
        for nth in 0..if gives_rows { 1 } else { count.max(1) } {
            let suffix = if item.occurs.is_some() && !gives_rows {
                format!("{}_{}", around.suffix, nth + 1)
            } else {
                around.suffix.clone()
            };
            let (usage, sign) = (item.usage.or(around.usage), item.sign.or(around.sign));
            let mut own = Around {
                suffix,
                usage,
                sign,
                within: table.map(|table| (table, nth)).or(around.within),
                repeats: around.repeats || gives_rows,
                ..around.clone()
            };
            if inner.is_empty() {
                let (kind, len) = Kind::of(item.picture.as_deref(), usage.unwrap_or(Usage::Display), sign)
                    .map_err(|why| fault(&why))?;
                if item.is_aligned && kind.alignment(len).is_some_and(|unit| !end.is_multiple_of(unit)) {
                    return Err(fault("is synchronized: write the slack bytes before it as a FILLER"));
                }
                let Around { group, suffix, within, after, repeats, .. } = own;
                self.fields.extend((item.name != "FILLER").then(|| Field {
                    name: column_name(&item.name) + &suffix,
                    group,
                    start: end,
                    len,
                    kind,
                    within,
                    after,
                    repeats,
                }));
                end += len;
            } else if item.picture.is_some() {
                return Err(fault("has both a picture and fields in it"));
            } else {
                own.group = column_name(&item.name);
                end = self.place_all(inner, end, &mut own, rows_from)?;
                around.after = own.after;
            }
            if self.fields.len() > MOST_COLUMNS
                || end > MOST_FIELD_BYTES
                || (end - start).saturating_mul(count) / (nth + 1) > MOST_FIELD_BYTES
            {
                return Err(fault(
                    "makes more than 16,384 columns, or a record of more than 1 MB; `records` gives a row for each place of a table",
                ));
            }
        }
        if let Some(table) = table {
            self.tables[table].item_len = (end - start) / if gives_rows { 1 } else { count.max(1) };
            end = start + self.tables[table].item_len * count;
            around.after.push(table);
        }
        Ok(end)
    }
}
