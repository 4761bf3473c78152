//! The system tables of the record: `closings`, `restatements`, `waivers`, `breaks`, `proposals` and `packs`.

use std::sync::Arc;

use datafusion::error::Result;
use ruleoff_column::{Column, Heading, Rows};
use ruleoff_mart::{Accepted, Audit, Break, Change, ClosingOf, FieldDiff, Restated, RowDiff, Selection, Signature};
use ruleoff_schema::{CommitId, Date, ENTITY_ID, Type, listed};
use ruleoff_store::Proposal;

use super::filters::Filters;
use super::listing::{Listing, Part};
use super::scan::Scanned;
use super::{Reader, external};

/// A table in the making, with a row for each item.
struct Sheet<'a, T>(&'a [T], Rows);

impl<'a, T> Sheet<'a, T> {
    fn of(items: &'a [T]) -> Self {
        Sheet(items, Rows::new(items.len()))
    }

    fn with(self, name: &str, ty: Type, column: Column) -> Self {
        Sheet(self.0, self.1.with(Heading::new(name, ty), column))
    }

    fn text<S: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> Option<S>) -> Self {
        let column = Column::from_texts(self.0.iter().map(value));
        self.with(name, Type::Text, column)
    }

    fn whole(self, name: &str, ty: Type, value: impl Fn(&'a T) -> Option<i64>) -> Self {
        let column = Column::from_wholes(self.0.iter().map(value));
        self.with(name, ty, column)
    }

    fn date(self, name: &str, value: impl Fn(&T) -> Option<Date>) -> Self {
        self.whole(name, Type::Date, |item| value(item).map(Date::days))
    }

    fn truth(self, name: &str, value: impl Fn(&T) -> bool) -> Self {
        self.whole(name, Type::Boolean, |item| Some(value(item).into()))
    }

    fn commit(self, name: &str, value: impl Fn(&T) -> Option<CommitId>) -> Self {
        self.whole(name, Type::Integer, |item| value(item).map(|commit| commit.0))
    }

    /// Adds who made each item's commit, and why.
    fn signed(self, audit: &Audit, commit: impl Fn(&T) -> CommitId) -> ruleoff_mart::Result<Rows> {
        let signatures =
            self.0.iter().map(|item| audit.signature(commit(item))).collect::<ruleoff_mart::Result<Vec<_>>>()?;
        Ok(Sheet(&signatures, self.1).signatures(|signature| signature).1)
    }

    fn signatures(self, of: impl Fn(&'a T) -> &'a Signature) -> Self {
        self.whole("commit_id", Type::Integer, |item| Some(of(item).commit_id.0))
            .whole("committed_at", Type::Timestamp, |item| Some(of(item).committed_at.timestamp_micros()))
            .text("author", |item| of(item).author.as_ref())
            .text("approver", |item| of(item).approver.as_ref())
            .text("reason", |item| of(item).reason.as_ref())
    }
}

fn closing_rows(audit: &Audit, closings: &[ClosingOf]) -> ruleoff_mart::Result<Rows> {
    Sheet::of(closings)
        .text(ENTITY_ID, |closing| Some(&closing.entity))
        .date("closed_through", |closing| Some(closing.through))
        .text("action", |closing| Some(if closing.reopens { "reopen" } else { "close" }))
        .truth("all_entities", |closing| closing.is_of_all)
        .signed(audit, |closing| closing.commit)
}

fn waiver_rows(audit: &Audit, waivers: &[Accepted]) -> ruleoff_mart::Result<Rows> {
    Sheet::of(waivers)
        .text("kind", |waiver| Some(waiver.kind))
        .text("model", |waiver| waiver.model.as_ref())
        .text(ENTITY_ID, |waiver| waiver.entity.as_ref())
        .date("effective_date", |waiver| waiver.date)
        .text("check_name", |waiver| waiver.check.as_ref())
        .text("key", |waiver| waiver.key.as_ref())
        .text("reject_id", |waiver| waiver.reject.as_ref())
        .truth("holds", |waiver| waiver.holds)
        .signed(audit, |waiver| waiver.commit)
}

fn break_rows(breaks: &[Break]) -> Rows {
    let sheet = Sheet::of(breaks)
        .text("model", |row| Some(row.model))
        .text("check_name", |row| Some(row.check))
        .text(ENTITY_ID, |row| Some(&row.entity))
        .date("effective_date", |row| Some(row.date))
        .text("key", |row| Some(&row.key))
        .text("values_read", |row| row.values.as_ref())
        .truth("blocks_close", |row| row.blocks_close);
    sheet.truth("waived", |row| row.waived).1
}

fn proposal_rows(audit: &Audit, proposals: &[Proposal]) -> ruleoff_mart::Result<Rows> {
    let mut signed = Vec::new();
    for proposal in proposals {
        let decision = proposal
            .decision
            .map(|(is_approved, commit)| audit.signature(commit).map(|signature| (is_approved, signature)));
        signed.push((proposal, audit.signature(proposal.commit)?, decision.transpose()?));
    }
    let sheet = Sheet::of(&signed)
        .whole("proposal_id", Type::Integer, |(proposal, ..)| Some(proposal.id.into()))
        .text("command", |(proposal, ..)| Some(&proposal.proposed.command))
        .text("summary", |(proposal, ..)| Some(&proposal.proposed.summary))
        .text("state", |(proposal, ..)| Some(proposal.state()))
        .signatures(|(_, made, _)| made)
        .text("approver", |(.., decision)| decision.as_ref()?.1.approver.as_ref())
        .text("rejected_by", |(.., decision)| {
            decision.as_ref().filter(|(is_approved, _)| !is_approved)?.1.author.as_ref()
        })
        .text("rejected_for", |(.., decision)| {
            decision.as_ref().filter(|(is_approved, _)| !is_approved)?.1.reason.as_ref()
        })
        .commit("decided_in", |(proposal, ..)| Some(proposal.decision?.1));
    Ok(sheet.1)
}

fn pack_rows(packs: &[ruleoff_store::MadePack], reader: &Reader) -> Rows {
    let files = packs.iter().flat_map(|pack| pack.files.iter().map(move |file| (pack, file)));
    let files: Vec<_> = files.filter(|(_, file)| reader.visibility.shows_entity(&file.entity)).collect();
    let sheet = Sheet::of(&files)
        .text("pack", |(pack, _)| Some(&pack.name))
        .text(ENTITY_ID, |(_, file)| Some(&file.entity))
        .date("effective_date", |(pack, _)| Some(pack.date))
        .text("format", |(pack, _)| Some(&pack.format))
        .commit("commit_id", |(pack, _)| Some(pack.commit))
        .text("author", |(pack, _)| Some(&pack.author))
        .whole("made_at", Type::Timestamp, |(pack, _)| Some(pack.made_at.timestamp_micros()))
        .truth("closed", |(_, file)| file.is_closed)
        .truth("draft", |(pack, _)| pack.is_draft);
    sheet.text("checksum", |(_, file)| Some(&file.checksum)).1
}

/// A row that has nothing but its key has one line, without a field.
fn restatement_rows(audit: &Audit, cells: &[&Restated]) -> ruleoff_mart::Result<Rows> {
    let (diffs, mut signatures) = (audit.restated_rows(cells)?, Vec::new());
    for cell in cells {
        let (made, reopening) =
            (audit.signature(cell.commit)?, cell.reopening.map(|commit| audit.signature(commit)).transpose()?);
        let why = reopening.unwrap_or_else(|| made.clone());
        signatures.push(Signature {
            commit_id: made.commit_id,
            committed_at: made.committed_at,
            ..Signature::clone(&why)
        });
    }
    let mut lines: Vec<(usize, &RowDiff, Option<&FieldDiff>)> = Vec::new();
    for (cell, row) in diffs.iter().enumerate().flat_map(|(cell, rows)| rows.iter().map(move |row| (cell, row))) {
        lines.extend(
            row.fields.iter().map(Some).chain(row.fields.is_empty().then_some(None)).map(|field| (cell, row, field)),
        );
    }
    let causes = |&(cell, _, field): &(usize, &RowDiff, Option<&FieldDiff>)| {
        cells[cell].causes(field.map_or("", |field| &field.field))
    };
    let sheet = Sheet::of(&lines)
        .text("model", |&(cell, ..)| Some(&cells[cell].model))
        .text(ENTITY_ID, |&(cell, ..)| Some(&cells[cell].entity))
        .date("effective_date", |&(cell, ..)| Some(cells[cell].date))
        .text("key", |(_, row, _)| Some(&row.key))
        .text("field", |&(.., field)| Some(&field?.field))
        .text("old_value", |&(.., field)| field?.old.as_ref())
        .text("new_value", |&(.., field)| field?.new.as_ref())
        .text("change", |(_, row, _)| {
            Some(match row.change {
                Change::Added => "added",
                Change::Removed => "removed",
                Change::Changed => "changed",
            })
        })
        .text("command", |&(cell, ..)| Some(&signatures[cell].command))
        .signatures(|&(cell, ..)| &signatures[cell])
        .commit("caused_by", |line| causes(line).pop())
        .text("all_causes", |line| Some(causes(line)).filter(|all| !all.is_empty()).map(listed));
    Ok(sheet.1)
}

impl Reader {
    fn audit(&self) -> Audit {
        Audit::new(self.mart.clone(), self.snapshot.clone(), self.visibility.clone())
    }
}

/// No fewer cells than a query wants.
fn selection(filters: &Filters) -> Result<Selection> {
    Ok(Selection {
        models: filters.confined("model")?.into_iter().collect(),
        entities: filters.confined(ENTITY_ID)?,
        ..Selection::all()
    })
}

pub(super) const NAMES: [&str; 6] = ["breaks", "closings", "packs", "proposals", "restatements", "waivers"];

pub(super) fn table(reader: &Arc<Reader>, name: &str) -> Result<Scanned> {
    let (reader, audit) = (reader.clone(), Arc::new(reader.audit()));
    let headings = |blank: ruleoff_mart::Result<Rows>| blank.map(|blank| blank.headings()).map_err(external);
    Ok(match name {
        "closings" => Scanned::new(headings(closing_rows(&audit, &[]))?, move |_, filters| {
            let closings = audit.closings(&filters.confined(ENTITY_ID)?);
            Ok(vec![closings.and_then(|closings| closing_rows(&audit, &closings)).map_err(external)?])
        }),
        "packs" => Scanned::new(pack_rows(&[], &reader).headings(), move |_, _| {
            Ok(vec![pack_rows(&reader.snapshot.packs(Date::ALWAYS).map_err(external)?, &reader)])
        }),
        "proposals" => Scanned::new(headings(proposal_rows(&audit, &[]))?, move |_, _| {
            Ok(vec![audit.proposals().and_then(|proposals| proposal_rows(&audit, &proposals)).map_err(external)?])
        }),
        "waivers" => Scanned::new(headings(waiver_rows(&audit, &[]))?, move |_, filters| {
            let waivers = audit.waivers(&selection(filters)?);
            Ok(vec![waivers.and_then(|waivers| waiver_rows(&audit, &waivers)).map_err(external)?])
        }),
        "restatements" => Scanned::in_parts(headings(restatement_rows(&audit, &[]))?, move |filters| {
            let mut cells = audit.restatements(&selection(filters)?).map_err(external)?;
            filters.retain(&mut cells, |cell| (&cell.entity, cell.date))?;
            cells.sort_by_key(|cell| cell.date);
            let part =
                |cell: Restated| (Part { date: cell.date, entity: cell.entity.clone(), rows: cell.row_count() }, cell);
            let audit = audit.clone();
            Ok(Listing::new(cells.into_iter().map(part).collect(), move |parts, wanted| {
                let cells: Vec<&Restated> = parts.iter().map(|&(_, cell)| cell).collect();
                Ok(restatement_rows(&audit, &cells).map_err(external)?.only(wanted))
            }))
        }),
        _ => Scanned::new(break_rows(&[]).headings(), move |_, filters| {
            let mut failing = Vec::new();
            reader.survey(
                &reader.models_named(filters, |model| !model.checks.is_empty())?,
                filters,
                |model, date, cells| {
                    let model = &reader.mart.models[model];
                    failing.extend(
                        cells
                            .into_iter()
                            .filter(|cell| cell.failed_checks(model).next().is_some())
                            .map(|cell| (model, date, cell)),
                    );
                },
            )?;
            Ok(vec![break_rows(&audit.breaks(&failing).map_err(external)?)])
        }),
    })
}
