//! Keeps one source or entity from becoming two by the case of its letters.
//!
//! A source is a label, so `Accounting` simply loads as the `ACCOUNTING` that is stored. An entity is a key that other
//! systems rely on, so `f2` beside `F2` is a bad row. Among new spellings of an entity the one in `entities` wins, and
//! else that of the first file. If the winner comes after a loser was let in, the load starts again knowing it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{ENTITY_ID, Naming, PROCEDURE_MODE, Project, SOURCE, Table, Type};
use ruleoff_store::{BatchKey, Names, Snapshot, Store};

use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::report::row_name::RowName;

/// By name in capitals, the spelling of an entity that is new to the store, and how good its claim is.
pub(crate) type Claims = BTreeMap<String, (String, Naming)>;

/// From the spellings that are to go to those that take their place.
type Respelling = BTreeMap<String, String>;

/// By default it knows of no name, which suits an undo.
#[derive(Default)]
pub(crate) struct KnownNames {
    sources: BTreeSet<(String, String)>,
    /// By name in capitals. Until they are checked, they include entities whose rows were rejected or undone.
    entities: BTreeMap<String, BTreeSet<String>>,
    are_checked: bool,
    claims: Claims,
    is_overruled: bool,
    /// To be noted with the commit.
    pub new: Names,
}

fn by_capitals(entities: &BTreeSet<String>) -> BTreeMap<String, BTreeSet<String>> {
    let mut spellings: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for entity in entities {
        spellings.entry(entity.to_uppercase()).or_default().insert(entity.clone());
    }
    spellings
}

impl KnownNames {
    pub fn new(project: &Project, snapshot: &Snapshot, claims: Claims) -> Result<KnownNames> {
        let noted = snapshot.noted_names()?;
        let are_checked = noted.is_none();
        let new = if are_checked { snapshot.names_in_use(project)? } else { Names::default() };
        let known = noted.as_ref().unwrap_or(&new);
        let (sources, entities) = (known.sources.clone(), by_capitals(&known.entities));
        Ok(KnownNames { sources, entities, are_checked, claims, is_overruled: false, new })
    }

    /// What to start again with, if an entity was let in under a spelling that has lost since.
    pub fn overruled(&self) -> Option<Claims> {
        self.is_overruled.then(|| self.claims.clone())
    }

    /// Gives a delivery's sources their known spellings, and makes bad rows of those that misspell an entity.
    pub fn settle(&mut self, project: &Project, snapshot: &Snapshot, delivery: &mut Delivery) -> Result<()> {
        let (table, store) = (delivery.table, snapshot.store());
        let sources = spellings(delivery, SOURCE).into_iter();
        let sources = sources.map(|(sent, _)| (self.source(table, &sent), sent));
        let respelling: Respelling =
            sources.filter(|(known, sent)| known != sent).map(|(known, sent)| (sent, known)).collect();
        if !respelling.is_empty() {
            respell_batches(delivery, SOURCE, &respelling);
            delivery.revise(store, |rows| {
                respell(rows, SOURCE, &respelling);
                Ok(Vec::new())
            })?;
        }
        for (column, naming) in table.column_names().filter_map(|name| Some((name, table.naming(name)?))) {
            let mut respelling = Respelling::new();
            for (sent, rows) in spellings(delivery, column) {
                let naming = if rows > 0 { naming } else { Naming::Mention };
                respelling.extend(self.entity(project, snapshot, &sent, naming)?.map(|known| (sent, known)));
            }
            if !respelling.is_empty() {
                reject_misspelt(store, delivery, column, &respelling)?;
            }
        }
        Ok(())
    }

    /// The table's own spelling comes first, since that is what its rows are replaced by.
    pub fn source(&mut self, table: &Table, sent: &str) -> String {
        let capitals = sent.to_uppercase();
        let alike = self.sources.iter().filter(|(_, known)| known.to_uppercase() == capitals);
        let best = alike.min_by_key(|(of, known)| (*of != table.name, *of == table.name && known != sent));
        let source = (table.name.clone(), best.map_or(sent, |(_, known)| known).to_string());
        if self.sources.insert(source.clone()) {
            self.new.sources.insert(source.clone());
        }
        source.1
    }

    /// The spelling that `sent` should have had, if that is another.
    pub fn entity(
        &mut self,
        project: &Project,
        snapshot: &Snapshot,
        sent: &str,
        naming: Naming,
    ) -> Result<Option<String>> {
        let capitals = sent.to_uppercase();
        let has_rival = self.entities.get(&capitals).is_some_and(|known| known.iter().any(|other| other != sent));
        let is_rivalled = has_rival || self.claims.get(&capitals).is_some_and(|(other, _)| other != sent);
        if is_rivalled && !self.are_checked {
            (self.entities, self.are_checked) = (by_capitals(&snapshot.entities_in_use(project)?), true);
        }
        let stored = self.entities.get(&capitals);
        if let Some(stored) = stored.filter(|_| is_rivalled) {
            return Ok(stored.first().filter(|_| !stored.contains(sent)).cloned());
        }
        let (claimed, claim) = self.claims.entry(capitals).or_insert_with(|| (sent.into(), naming));
        if naming > *claim {
            self.is_overruled |= claimed != sent;
            (*claimed, *claim) = (sent.into(), naming);
        }
        if claimed != sent && *claim > Naming::Mention {
            return Ok(Some(claimed.clone()));
        }
        if stored.is_none() && naming > Naming::Mention {
            self.new.entities.insert(sent.into());
        }
        Ok(None)
    }
}

pub(super) fn misspelt(column: &str, sent: &str, known: &str) -> Reject {
    let hint = format!("write {known} or, if it is another entity, give it a name that differs in more than case");
    Reject::new(format!("differs only in case from the entity `{known}`"), hint).in_cell(column, Some(sent))
}

fn respell(rows: &mut Rows, column: &str, respelling: &Respelling) {
    let heading = Heading::new(column, Type::Text);
    let texts =
        rows.column_or_nulls(&heading).map_texts(|text| respelling.get(text).map_or(text, String::as_str).into());
    rows.set(heading, texts);
}

/// The values of a column, the commonest first. Those that only bad rows have come last, and count no rows.
fn spellings(delivery: &Delivery, column: &str) -> Vec<(String, usize)> {
    let mut counts = delivery.rows.distinct_texts(column);
    for key in &delivery.empty_batches {
        if let Some(value) = RowName::default().in_batch(key).get(column) {
            *counts.entry(value.into()).or_default() += 1;
        }
    }
    for value in delivery.bad.iter().filter_map(|bad| bad.rejects.first()?.row.get(column)) {
        counts.entry(value.into()).or_default();
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

/// Respells all that names a batch, apart from the good rows.
fn respell_batches(delivery: &mut Delivery, column: &str, respelling: &Respelling) {
    for (old, new) in respelling {
        let renamed = |name: &String| {
            let mut name = format!("{name},").replace(&format!("{column} {old},"), &format!("{column} {new},"));
            name.pop();
            name
        };
        for bad in
            delivery.bad.iter_mut().filter(|bad| bad.rejects.iter().any(|error| error.row.get(column) == Some(old)))
        {
            bad.batch = renamed(&bad.batch);
            bad.batch_parts.iter_mut().flatten().filter(|part| *part == old).for_each(|part| part.clone_from(new));
            bad.rejects.iter_mut().for_each(|error| error.row = std::mem::take(&mut error.row).with(column, new));
        }
        let rekeyed = |mut key: BatchKey| {
            let parts = [(ENTITY_ID, &mut key.entity), (SOURCE, &mut key.source)].into_iter();
            parts
                .filter(|(name, part)| *name == column && ***part == **old)
                .for_each(|(_, part)| *part = new.as_str().into());
            key
        };
        delivery.empty_batches = delivery.empty_batches.drain(..).map(rekeyed).collect();
        for (key, names) in std::mem::take(&mut delivery.sub_batches) {
            delivery.sub_batches.entry(rekeyed(key)).or_default().extend(names);
        }
        let refused = std::mem::take(&mut delivery.refused_batches).into_iter();
        delivery.refused_batches = refused.map(|(name, error)| (renamed(&name), error)).collect();
    }
}

/// The bad rows take the known spelling, so that it is that entity's batch which is rejected and waited for.
fn reject_misspelt(store: &Store, delivery: &mut Delivery, column: &str, respelling: &Respelling) -> Result<()> {
    for key in delivery.empty_batches.iter().filter(|_| column == ENTITY_ID) {
        if let Some(known) = respelling.get(&*key.entity) {
            let row = RowName::default().in_batch(key).with(column, known);
            let error = Reject { file: delivery.file.clone(), row, ..misspelt(column, &key.entity, known) };
            delivery.refused_batches.insert(Delivery::name_of(key), error);
        }
    }
    respell_batches(delivery, column, respelling);
    delivery.revise(store, |rows| {
        let [sent, procedures] =
            [column, PROCEDURE_MODE].map(|name| rows.column_or_nulls(&Heading::new(name, Type::Text)));
        // A row that was stored misspelt can still be deleted.
        let fault = |row: usize| {
            let sent = sent.text(row).filter(|_| procedures.text(row) != Some("DELETE"))?;
            Some((row, misspelt(column, sent, respelling.get(sent)?)))
        };
        let faults: Vec<_> = (0..rows.len()).filter_map(fault).collect();
        let mut picks: Vec<u32> = (0..rows.len() as u32).collect();
        faults.iter().for_each(|&(row, _)| picks[row] += rows.len() as u32);
        let mut respelt = rows.only(&[Heading::new(column, Type::Text)]);
        respell(&mut respelt, column, respelling);
        let both = Rows::concat(&[rows.only(&respelt.headings()), respelt]).take(&picks);
        both.iter().for_each(|(heading, values)| rows.set(heading.clone(), values.clone()));
        Ok(faults)
    })
}
