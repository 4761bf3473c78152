//! Finds the cells that read a reference value which has changed, by evaluating what read it again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::NO_ROW;
use ruleoff_expr::Failure;
use ruleoff_schema::{CommitId, Date, SourceRule};

use super::cause::{Cause, Reason};
use super::comparison::Comparison;
use super::definitions::{parts_of, unedited};
use super::examine::{Examination, Subject};
use super::upgrade::{Trial, Verdict};
use crate::error::Result;
use crate::evaluate::{self, ByCode, Extent, Found, Level, Lookups, Observer};
use crate::frame::{Entity, Pool};
use crate::model::{FX, Parts};
use crate::read_set::ReadSet;
use crate::references::{Quote, RateBoard};

/// A column of a lookup or, as `None`, whether its key is found.
type Aspect = Option<String>;

/// Which parts of a cell read each aspect that has changed for some key.
type Readers = BTreeMap<Aspect, BTreeSet<Option<usize>>>;

/// One lookup as of one commit and rule, and the cells that read it so.
struct Question {
    lookup: usize,
    read_at: CommitId,
    sources: SourceRule,
    comparison: Arc<Comparison>,
    cells: Vec<(usize, Arc<Readers>)>,
}

type Asked = (usize, CommitId, SourceRule);

impl Examination<'_> {
    pub(super) fn probe_references(&mut self, subjects: &mut [Subject]) -> Result<()> {
        let mut questions: Vec<(Asked, Option<Question>)> = Vec::new();
        let mut known = HashMap::new();
        for (index, subject) in subjects.iter().enumerate() {
            let key = (Arc::as_ptr(&subject.built.layout), subject.since);
            if !known.contains_key(&key) {
                known.insert(key, self.readers(subject, &mut questions)?);
            }
            for (question, readers) in &known[&key] {
                questions[*question].1.iter_mut().for_each(|question| question.cells.push((index, readers.clone())));
            }
        }
        let mut questions = questions.into_iter().filter_map(|(_, question)| question);
        questions
            .try_for_each(|question| if question.cells.is_empty() { Ok(()) } else { self.ask(&question, subjects) })
    }

    /// The questions that a cell must be asked, each with the parts of the cell that it concerns.
    fn readers(
        &mut self,
        subject: &Subject,
        questions: &mut Vec<(Asked, Option<Question>)>,
    ) -> Result<Vec<(usize, Arc<Readers>)>> {
        let (model, rows_needs) = (self.model, self.model.rows_and_keys_needs());
        let mut readers: BTreeMap<usize, Readers> = BTreeMap::new();
        for (part, stamp) in unedited(model, &subject.built.layout) {
            let needs = part.map_or(&rows_needs, |field| &model.fields[field].needs);
            let looked = needs.looked.iter().map(|(&index, columns)| (index, &model.lookups[index], columns));
            let reads = looked.flat_map(|(index, lookup, columns)| {
                stamp.looked_up(&lookup.name, lookup.definition).map(move |read| (index, lookup, columns, read))
            });
            for (index, lookup, columns, read) in reads {
                let asked = match subject.since >= read.at {
                    true => (index, subject.since, lookup.sources.clone()),
                    false => (index, read.at, read.sources.clone()),
                };
                let place = questions.iter().position(|(known, _)| *known == asked).unwrap_or(questions.len());
                if place == questions.len() {
                    let comparison = self.survey.compare(lookup, asked.1, &asked.2, self.date, self.window)?;
                    self.took_work |= comparison.is_some();
                    let (lookup, read_at, sources) = asked.clone();
                    let question = |comparison| Question { lookup, read_at, sources, comparison, cells: Vec::new() };
                    questions.push((asked, comparison.map(question)));
                }
                if questions[place].1.is_some() {
                    let aspects = read.columns.iter().filter(|column| columns.contains(*column)).cloned().map(Some);
                    for aspect in aspects.chain((!lookup.optional).then_some(None)) {
                        readers.entry(place).or_default().entry(aspect).or_default().insert(part);
                    }
                }
            }
        }
        for (&place, readers) in &mut readers {
            if let Some(Question { lookup, comparison, .. }) = &questions[place].1 {
                let date = (!model.lookups[*lookup].any_date).then_some(self.date);
                readers.retain(|aspect, _| comparison.any_differs(date, aspect.as_deref()));
            }
        }
        Ok(readers
            .into_iter()
            .filter(|(_, readers)| !readers.is_empty())
            .map(|(place, readers)| (place, Arc::new(readers)))
            .collect())
    }

    fn ask(&self, question: &Question, subjects: &mut [Subject]) -> Result<()> {
        let (model, warehouse) = (self.model, &self.survey.warehouse);
        let all_readers = || question.cells.iter().flat_map(|(_, readers)| readers.iter());
        let readers: BTreeSet<Option<usize>> = all_readers().flat_map(|(_, parts)| parts).copied().collect();
        let parts = Parts { rows: readers.contains(&None), fields: readers.iter().flatten().copied().collect() };
        let needs = model.needs_of(&Parts { rows: parts.rows, fields: model.with_dependencies(parts.fields.clone()) });
        let upgrade = self.survey.upgrade_after(question.read_at);
        let wanted = upgrade.map_or_else(|| needs.clone(), |_| model.needs_of(&model.all_parts()));
        let (headings, asked) =
            (model.input_headings(&wanted), question.cells.iter().map(|&(index, _)| &subjects[index]));
        let cells = asked.map(|cell| (cell.entity, cell.base_rows, cell.parent));
        let input = self.input().read_from(cells, &headings)?;
        let watch = Watch {
            question,
            aspects: all_readers().map(|(aspect, _)| aspect.as_deref()).collect(),
            old_rates: RateBoard::new(question.comparison.old.clone(), warehouse.mart.project.fx_via.clone()),
            memo: ByCode::default(),
            hits: RefCell::default(),
        };
        let lookups = Lookups::new(warehouse, model, &needs, &ReadSet::default(), Extent::of(self.date, self.window))?
            .observed_by(&watch);
        let (entities, input) = (input.entities.clone(), Pool::of(input));
        let computed = evaluate::each_cell(&lookups, (&input, &headings), &entities, &parts, None, drop);
        let (hits, failures): (_, HashMap<Entity, Failure>) = (watch.hits.take(), computed.into_iter().collect());
        let suspects = entities.iter().filter(|entity| hits.contains_key(*entity) || failures.contains_key(*entity));
        let trial = Trial {
            examination: self,
            input: (&input, &headings),
            parts: &parts,
            suspects: suspects.cloned().collect(),
        };
        let read_as = (question.lookup, question.read_at, &question.sources);
        let verdicts = upgrade.map(|upgrade| trial.verdicts(read_as, upgrade)).transpose()?.unwrap_or_default();
        let mut concerned = HashMap::new();
        for (index, readers) in &question.cells {
            let subject = &mut subjects[*index];
            let cause = |parts, reason, commits: Vec<CommitId>| match verdicts.get(subject.entity) {
                Some(Verdict::Same) => None,
                Some(&Verdict::NewRule(upgrade)) => Some(Cause::of_upgrade(parts, reason, upgrade)),
                None => Some(Cause::new(parts, reason, commits)),
            };
            for (aspect, hit) in hits.get(subject.entity).into_iter().flatten() {
                let parts = concerned.entry((Arc::as_ptr(readers), aspect)).or_insert_with(|| {
                    // Every column of a rate is read together.
                    let read = readers.iter().filter(|(read, _)| *read == aspect || question.lookup == FX);
                    let mut parts = read.flat_map(|(_, parts)| parts).copied().peekable();
                    parts.peek().is_some().then(|| parts_of(model, parts))
                });
                if let Some(parts) = parts {
                    let reason = Reason::LookedUp { first: hit.first.clone(), keys: hit.keys.len() };
                    subject.causes.extend(cause(parts.clone(), reason, hit.commits.iter().copied().collect()));
                }
            }
            // It was built, so a failure shows a change, and may have kept the rest from being read.
            if let Some(failure) = failures.get(subject.entity) {
                subject.causes.extend(cause(
                    model.with_dependents(parts.clone()),
                    Reason::WouldFail(failure.clone()),
                    Vec::new(),
                ));
            }
        }
        Ok(())
    }
}

/// The changed values of one aspect that one cell read.
struct Hit {
    first: String,
    keys: BTreeSet<u32>,
    commits: BTreeSet<CommitId>,
}

struct Watch<'a> {
    question: &'a Question,
    aspects: BTreeSet<Option<&'a str>>,
    old_rates: RateBoard,
    memo: ByCode,
    hits: RefCell<HashMap<Entity, BTreeMap<Aspect, Hit>>>,
}

impl Watch<'_> {
    /// Takes rows of one cell, each with the key that it read and the commits that changed that. `name` words a row's read.
    fn note<'c>(
        &self,
        level: &Level,
        aspect: Option<&str>,
        reads: impl Iterator<Item = (usize, u32, &'c [CommitId])>,
        name: impl Fn(usize) -> String,
    ) {
        let (mut hits, mut reads) = (self.hits.borrow_mut(), reads.peekable());
        let Some(&(row, ..)) = reads.peek() else { return };
        let cell = hits.entry(level.frame.entities[level.frame.cell_of(row)].clone()).or_default();
        let blank = || Hit { first: name(row), keys: BTreeSet::new(), commits: BTreeSet::new() };
        let hit = cell.entry(aspect.map(String::from)).or_insert_with(blank);
        for (_, key, commits) in reads {
            hit.keys.insert(key);
            hit.commits.extend(commits);
        }
    }
}

impl Observer for Watch<'_> {
    fn looked_up(&self, level: &Level, lookup: usize, found: &Found, column: Option<&str>, rows: Option<&[u32]>) {
        if lookup != self.question.lookup || !self.aspects.contains(&column) {
            return;
        }
        let (comparison, table) = (&self.question.comparison, &level.lookups.model.lookups[lookup].table);
        let keys = self.memo.map(&found.key, |key| comparison.touched_key(key));
        let differs = |&row: &usize| {
            keys[row] != NO_ROW && found.date(row).is_some_and(|date| comparison.differs(keys[row], date, column))
        };
        let changed: Vec<usize> = match rows {
            Some(rows) => rows.iter().map(|&row| row as usize).filter(differs).collect(),
            None => (0..keys.len()).filter(differs).collect(),
        };
        for rows in changed.chunk_by(|&a, &b| level.frame.cell_of(a) == level.frame.cell_of(b)) {
            self.note(level, column, rows.iter().map(|&row| (row, keys[row], comparison.commits(keys[row]))), |row| {
                let what = column.map_or_else(|| format!("the row of {table}"), |column| format!("{table}.{column}"));
                format!("{what} for {}", level.lookups.describe_key(lookup, found, row))
            });
        }
    }

    fn converted(
        &self,
        level: &Level,
        (from, to, date): (&str, &str, Date),
        quote: &std::result::Result<Quote, Failure>,
        rows: &dyn Fn() -> Vec<u32>,
    ) {
        let is_same = || match (quote, self.old_rates.quote(from, to, date)) {
            (Ok(new), Ok(old)) => new.converts_as(&old),
            // As `try_fx` found no rate then, it finds none now.
            (new, old) => new.is_err() && old.is_err(),
        };
        if self.question.lookup != FX || is_same() {
            return;
        }
        let comparison = &self.question.comparison;
        let commits: BTreeSet<CommitId> = comparison
            .commits_on(date, "rate")
            .chain(comparison.commits_on(date, ruleoff_schema::EFFECTIVE_DATE))
            .collect();
        let commits: Vec<CommitId> = commits.into_iter().collect();
        let mut rows = rows();
        rows.dedup_by_key(|row| level.frame.cell_of(*row as usize));
        for row in rows {
            self.note(level, Some("rate"), [(row as usize, 0, &commits[..])].into_iter(), |_| {
                format!("the rate from {from} to {to}")
            });
        }
    }
}
