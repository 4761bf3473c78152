//! Finds the open omissions that a load makes good: it supplies their row or batch, or their file loads without error.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hashbrown::HashMap;
use ruleoff_column::Rows;
use ruleoff_schema::{Date, EFFECTIVE_DATE, ENTITY_ID, Kind, Mode, PROCEDURE_MODE, SECURITY_ID, SOURCE, Table, Type};
use ruleoff_store::{BatchKey, Extent, Omission, OmissionId, OpenOmission, Snapshot};

use super::omissions::{set_for_all, states};
use crate::driver::Driver;
use crate::error::Result;
use crate::report::LoadReport;
use crate::report::row_name::RowName;
use crate::rows::identifiers::identifier_column;

/// An entity, a date, and a source in capitals.
type Place = (Option<String>, Option<Date>, Option<String>);

/// Where nothing is open, it does nothing.
#[derive(Default)]
pub(crate) struct Mending {
    open: Vec<OpenOmission>,
    /// What `--set` gives.
    set: Omission,
    /// For some of `open`, the file that has sent it again. That may yet be rejected too.
    supplied: BTreeMap<usize, String>,
    /// By file.
    sent: BTreeMap<String, BTreeSet<Place>>,
}

fn place_of(omission: &Omission) -> Place {
    (omission.entity.clone(), omission.date, omission.source.as_deref().map(str::to_uppercase))
}

/// Whether two places agree in all that both can tell.
fn may_be_same(a: &Place, b: &Place) -> bool {
    fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
        a.is_none() || b.is_none() || a == b
    }
    agree(&a.0, &b.0) && agree(&a.1, &b.1) && agree(&a.2, &b.2)
}

fn is_namesake(a: &str, b: &str) -> bool {
    Path::new(a).file_name() == Path::new(b).file_name()
}

/// Whether `sent`, which is one row, is the row that was left out.
fn is_same_row(table: &Table, omitted: &Omission, sent: &Omission) -> bool {
    let is_same_date = match table.kind {
        Kind::Event => true,
        // Where rows need no date, one that was unreadable cannot be told from one that was left empty.
        Kind::Reference if omitted.date.is_none() => table.max_age_days.is_none() || omitted.extent == Extent::Batch,
        _ => omitted.date == sent.date,
    };
    let shares_identifier = omitted.identifiers.iter().any(|identifier| sent.identifiers.contains(identifier));
    let is_same_part = |(name, (ours, theirs)): (&String, (&Option<String>, &Option<String>))| {
        ours == theirs || name == SECURITY_ID && shares_identifier
    };
    let [ours, theirs] = [omitted, sent].map(place_of);
    is_same_date
        && (ours.0, ours.2) == (theirs.0, theirs.2)
        && table.key.iter().zip(omitted.key.iter().zip(&sent.key)).all(is_same_part)
}

impl Mending {
    pub fn new(driver: &Driver, snapshot: &Snapshot) -> Result<Mending> {
        let mut open = snapshot.open_omissions()?;
        if open.is_empty() {
            return Ok(Mending::default());
        }
        snapshot.name_securities(driver.project, &mut open)?;
        Ok(Mending { open, set: set_for_all(driver), ..Mending::default() })
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty()
    }

    /// Takes note of rows and empty batches that a file sends, and that have passed so far.
    pub fn note(&mut self, table: &Table, file: &str, mode: Mode, rows: &Rows, empty: &[BatchKey]) {
        let of_table = |&place: &usize| self.open[place].omission.table.as_ref() == Some(&table.name);
        let of_table: Vec<usize> = (0..self.open.len()).filter(of_table).collect();
        if of_table.is_empty() && !self.open.iter().any(|open| is_namesake(&open.error.file, file)) {
            return;
        }
        let firsts = rows.sort_keys([ENTITY_ID, EFFECTIVE_DATE, SOURCE]).groups().first_rows;
        let named = firsts.iter().map(|&row| RowName::of(rows, row as usize));
        let named = named.chain(empty.iter().map(|key| RowName::default().in_batch(key)));
        let places: BTreeSet<Place> = named.map(|name| place_of(&name.omission(table, Extent::Row))).collect();
        let mut supplied = self.supplied_by_key(table, mode, rows, &of_table);
        if mode == Mode::Full || table.kind != Kind::Reference && mode != Mode::Upsert {
            supplied.extend(of_table.iter().filter(|&&place| places.contains(&place_of(&self.open[place].omission))));
        }
        let covered: BTreeSet<Place> = empty
            .iter()
            .map(|key| place_of(&RowName::default().in_batch(key).omission(table, Extent::Batch)))
            .collect();
        let is_covered =
            |omission: &Omission| omission.extent == Extent::Batch && covered.contains(&place_of(omission));
        supplied.extend(of_table.iter().filter(|&&place| is_covered(&self.open[place].omission)));
        self.supplied.extend(supplied.into_iter().map(|place| (place, file.into())));
        self.sent.entry(file.into()).or_default().extend(places);
    }

    fn supplied_by_key(&self, table: &Table, mode: Mode, rows: &Rows, of_table: &[usize]) -> Vec<usize> {
        // Most rows are passed over by the first part of their key, and without spelling it.
        let mut by_first: HashMap<Option<&str>, Vec<usize>> = HashMap::new();
        let mut by_identifier: HashMap<&(String, String), Vec<usize>> = HashMap::new();
        for &place in of_table {
            let omission = &self.open[place].omission;
            if omission.extent == Extent::Row || !omission.key.is_empty() && mode == Mode::Batch {
                by_first.entry(omission.key.first().and_then(Option::as_deref)).or_default().push(place);
                omission.identifiers.iter().for_each(|sent| by_identifier.entry(sent).or_default().push(place));
            }
        }
        let firsts = table.key.first().and_then(|name| rows.get(name));
        let identifiers = rows.get(&identifier_column(SECURITY_ID)).filter(|_| !by_identifier.is_empty());
        let mut supplied = Vec::new();
        for row in (0..rows.len()).take_while(|_| !by_first.is_empty()) {
            let number = firsts.filter(|firsts| firsts.as_text().is_none());
            let number = number.and_then(|firsts| firsts.spelled(row, Type::DECIMAL));
            let first = firsts.and_then(|firsts| firsts.text(row)).or(number.as_deref());
            let mut candidates = by_first.get(&first).cloned().unwrap_or_default();
            if candidates.is_empty() && identifiers.is_none_or(|identifiers| identifiers.is_null(row)) {
                continue;
            }
            let name = RowName::of(rows, row);
            let sent = name.omission(table, Extent::Row);
            candidates.extend(sent.identifiers.iter().filter_map(|sent| by_identifier.get(sent)).flatten());
            let is_whole = mode != Mode::Upsert || name.get(PROCEDURE_MODE) == Some("DELETE");
            supplied.extend(candidates.into_iter().filter(|&place| {
                let OpenOmission { omission, error, .. } = &self.open[place];
                is_same_row(table, omission, &sent) && (is_whole || states(table, rows, row, error.column.as_deref()))
            }));
        }
        supplied
    }

    /// `report` has all of the load's files and errors.
    pub fn finish(self, report: &LoadReport) -> Vec<OmissionId> {
        let (mut rows, mut batches, mut faulty) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for reject in report.rejects.iter().filter(|_| !self.open.is_empty()) {
            faulty.insert(&reject.file);
            for omission in &reject.omissions {
                let of = if omission.key.is_empty() { &mut batches } else { &mut rows };
                of.insert((&reject.file, &omission.table, &omission.key, &omission.entity, place_of(omission)));
            }
        }
        let is_rejected_again = |file: &String, omission: &Omission| {
            let (place, Omission { table, key, entity, .. }) = (place_of(omission), omission);
            let first = (file, table, key, entity, Place::default());
            let of_key = rows
                .range(first..)
                .take_while(|other| (other.0, other.1, other.2, other.3) == (file, table, key, entity));
            let of_table = batches.iter().filter(|other| (other.0, other.1) == (file, table));
            of_key.chain(of_table).any(|other| may_be_same(&other.4, &place))
        };
        let clean: Vec<&String> =
            report.files.iter().map(|file| &file.file).filter(|file| !faulty.contains(file)).collect();
        let is_mended = |(place, OpenOmission { error, omission, .. }): &(usize, &OpenOmission)| {
            self.supplied.get(place).is_some_and(|file| !is_rejected_again(file, omission))
                || clean.iter().any(|file| self.takes_the_place_of(file, &error.file, omission))
        };
        self.open.iter().enumerate().filter(is_mended).map(|(_, open)| open.id).collect()
    }

    /// `custody/positions.csv` is no correction of `accounting/positions.csv`, and nor is a file with another `--set`.
    /// Nor is tomorrow's `trades.csv`, whose rows are all of later days, a correction of today's.
    fn takes_the_place_of(&self, file: &str, rejected: &str, omission: &Omission) -> bool {
        let is_meant = |other: &Place| may_be_same(other, &place_of(omission));
        let sent = || self.sent.get(file).into_iter().flatten();
        let is_later = omission.date.is_some() && sent().map(|place| place.1).min().flatten() > omission.date;
        is_namesake(file, rejected)
            && is_meant(&place_of(&self.set))
            && (file == rejected && !is_later || sent().any(is_meant))
    }
}
