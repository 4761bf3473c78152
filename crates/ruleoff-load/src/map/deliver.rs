//! Makes each table's rows from a file's blocks, and sets the bad ones apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{EFFECTIVE_DATE, ENTITY_ID, Kind, Mode, PROCEDURE_MODE, SOURCE, Type};
use ruleoff_store::{BatchKey, FILE, Store};
use ruleoff_store::{Extent, Omission};

use super::block::{CellBlock, Place};
use super::emptiness::Emptiness;
use super::numbering::Numbering;
use super::scope::Lines;
use super::totals::Totals;
use super::{Mapping, Output, Value, check, rows};
use crate::delivery::{BadRow, Delivery, MOST_BAD_ROWS, Terms, too_many};
use crate::options::LoadOptions;
use crate::report::row_name::RowName;
use crate::report::{Refusal, Reject, unreadable};
use crate::rows::identifiers::has_identifiers;

/// What all stages that read one file share.
#[derive(Clone, Copy)]
pub(crate) struct FileContext<'m> {
    pub store: &'m Store,
    pub options: &'m LoadOptions,
    pub file: &'m str,
    /// It is so much of its load that its stages are worth a thread each.
    pub is_large: bool,
}

pub(crate) struct Deliverer<'m, 'a> {
    context: FileContext<'m>,
    mapping: Arc<Mapping<'a>>,
    /// By output: its delivery once its mode is known, what its rows add up to, which columns have no value, and its keys so far.
    made: Vec<(Option<Delivery<'a>>, Totals, Emptiness, Numbering)>,
}

impl<'m, 'a> Deliverer<'m, 'a> {
    pub fn new(context: FileContext<'m>, mapping: Arc<Mapping<'a>>) -> Deliverer<'m, 'a> {
        Deliverer { context, made: mapping.outputs.iter().map(|_| Default::default()).collect(), mapping }
    }

    /// Adds to `unused_lines` those that no table takes.
    #[tracing::instrument(level = "debug", skip_all, name = "map", fields(rows = block.lines.len()))]
    pub fn add(&mut self, block: CellBlock, is_last: bool, unused_lines: &mut Vec<u32>) -> Result<(), Refusal> {
        let mapping = self.mapping.clone();
        let mut evaluated = Vec::new();
        for (index, output) in mapping.outputs.iter().enumerate().filter(|(_, output)| !output.once) {
            let (lines, ragged) = rows::select(&output.filters, &block)?;
            evaluated.push((index, rows::evaluate(&mapping, output, &lines)?, lines, ragged));
        }
        // A total line is found in any table and left out of all, so every table is evaluated before any is delivered.
        let (mut totals, mut faults) = (BTreeSet::new(), BTreeMap::new());
        for (index, rows, lines, _) in evaluated.iter().filter(|_| block.blanks.is_none()) {
            let output = &mapping.outputs[*index];
            if output.table.kind != Kind::Reference {
                let as_sent = |name: &str| rows::as_sent(&mapping, output, name, lines);
                let found = self.made[*index].1.find(output.table, rows, &as_sent, is_last);
                totals.extend(found.totals.into_iter().map(|row| lines.block_row(row as usize)));
                faults.insert(*index, found.faults);
            }
        }
        rows::pass_checks(&mapping, &block, &totals)?;
        let mut used = vec![false; block.lines.len()];
        for (index, mut rows, mut lines, mut ragged) in evaluated {
            lines.faults.borrow_mut().extend(faults.remove(&index).into_iter().flatten());
            if !totals.is_empty() {
                let kept: Vec<u32> =
                    (0..rows.len() as u32).filter(|&row| !totals.contains(&lines.block_row(row as usize))).collect();
                ragged = ragged.iter().filter_map(|row| Some(kept.binary_search(row).ok()? as u32)).collect();
                (rows, lines) = (rows.take(&kept), lines.only(&kept));
            }
            match &lines.rows {
                Some(rows) => rows.iter().for_each(|&row| used[row as usize] = true),
                None => used.fill(true),
            }
            self.made[index].2.note(&mapping, &mapping.outputs[index], &rows, &lines)?;
            self.check(index, &lines, rows, &ragged)?;
            let output = &mapping.outputs[index];
            if let Some(delivery) = self.made[index].0.as_mut().filter(|_| !output.covers.is_empty()) {
                let (lines, _) = rows::select(&output.covers, &block)?;
                let named = rows::evaluate(&mapping, output, &lines)?;
                (0..named.len()).for_each(|row| used[lines.block_row(row) as usize] = true);
                delivery.covered.extend((0..named.len()).filter_map(|row| batch_of(&named, row)));
            }
        }
        // An unpivoted line is used if any of its cells is.
        let mut start = 0;
        for line in block.lines.chunk_by(|a, b| a == b).take(if used.contains(&false) { usize::MAX } else { 0 }) {
            unused_lines.extend((!used[start..start + line.len()].contains(&true)).then_some(line[0]));
            start += line.len();
        }
        Ok(())
    }

    /// The mode that the command, the file or the feed asks for.
    fn asked_mode(output: &Output, lines: &Lines) -> Result<Option<Mode>, Refusal> {
        let modes = output.mode_from.as_ref().map(|modes| lines.evaluate(modes, "`mode_from`")).transpose()?;
        let mode = modes.filter(|modes| !modes.is_empty()).and_then(|modes| modes.text(0).map(str::parse::<Mode>));
        Ok(mode.transpose().map_err(|message| Reject::new(message, "correct `mode_from` in the feed"))?.or(output.mode))
    }

    fn terms(output: &Output, rows: &Rows, lines: &Lines) -> Result<Terms, Refusal> {
        let asked = Deliverer::asked_mode(output, lines)?;
        // A file that says what to do with each row is no batch.
        let is_batch = rows.get(PROCEDURE_MODE).is_none_or(|demands| demands.null_count() == rows.len());
        let mode = match (asked, output.table.kind) {
            // Unless it says otherwise, a file has all of its days' events. `lacking_line` sees to it that none is lost by that.
            (None, Kind::Event) if output.numbered.is_some() => Mode::Batch,
            (Some(Mode::Add), Kind::Event) if output.numbered.is_some() => Mode::Upsert,
            (Some(Mode::Add), Kind::Event | Kind::Reference) => {
                let message = format!("the mode `add` is for snapshot tables, and {} is none", output.table.name);
                return Err(Reject::new(message, "use --mode upsert").into());
            }
            // What is added is screened and stored as a batch is.
            (Some(Mode::Add), Kind::Snapshot) => Mode::Batch,
            (Some(Mode::Full), Kind::Snapshot | Kind::Event) => {
                return Err(Reject::new(
                    format!("the mode `full` is for reference tables, and {} is none", output.table.name),
                    "use --mode batch",
                )
                .into());
            }
            (None, Kind::Snapshot) if is_batch => Mode::Batch,
            (None, _) | (Some(Mode::Grouped), Kind::Event | Kind::Reference) => Mode::Upsert,
            (Some(mode), _) => mode,
        };
        let (duplicates, unresolved, requires) = (output.duplicates, output.unresolved, output.requires.clone());
        Ok(Terms {
            mode,
            mode_was_asked: asked.is_some(),
            adds: asked == Some(Mode::Add) && mode == Mode::Batch,
            duplicates,
            unresolved,
            requires,
            clears_details: false,
            is_of_statements: false,
            is_unkeyed: output.numbered.is_some(),
        })
    }

    fn check(&mut self, index: usize, lines: &Lines, mut rows: Rows, ragged: &[u32]) -> Result<(), Refusal> {
        let (output, FileContext { store, options, file, .. }) = (&self.mapping.outputs[index], self.context);
        let (table, len, terms) = (output.table, rows.len(), Deliverer::terms(output, &rows, lines)?);
        output.numbered.into_iter().for_each(|key| self.made[index].3.number(table, key, &mut rows));
        let terms = Terms { is_of_statements: self.mapping.layout.format.is_some(), ..terms };
        let delivery = self.made[index].0.get_or_insert_with(|| Delivery::new(table, file, terms));
        let mode = delivery.terms.mode;
        let unread = lines.faults.take().into_iter().map(|(row, fault)| (row as usize, fault));
        let mut faults: BTreeMap<usize, Vec<Reject>> = BTreeMap::new();
        for (row, fault) in unread.chain(check::faults_of(table, mode, &mut rows)) {
            // A cell that could not be read is null, and must not be reported as empty too.
            let known = faults.entry(row).or_default();
            let is_new = fault.value.is_some() && !known.iter().any(|known| known.column == fault.column);
            if known.is_empty() || options.all_errors && is_new {
                known.push(Reject { file: file.into(), ..fault.on_line(lines.line(row)).at_byte(lines.byte(row)) });
            }
        }
        if !faults.is_empty() {
            let good: Vec<u32> = (0..len as u32).filter(|&row| !faults.contains_key(&(row as usize))).collect();
            for (row, rejects) in faults {
                let mut bad = BadRow { rejects, ..BadRow::new(table, &rows, row, Reject::default()) };
                if ragged.binary_search(&(row as u32)).is_ok() {
                    bad.batch_parts.fill(None);
                } else {
                    bad.rejects.iter_mut().for_each(|reject| reject.row = RowName::of(&rows, row));
                }
                delivery.bad.push(bad);
                if delivery.bad.len() > MOST_BAD_ROWS {
                    return Err(too_many(delivery.bad.swap_remove(0).rejects.swap_remove(0)));
                }
            }
            rows = rows.take(&good);
        }
        delivery.rounded += lines.rounded.take();
        delivery.has_identifiers |= has_identifiers(table, &rows);
        delivery.needs_resolving = delivery.has_identifiers;
        rows.set(Heading::new(FILE, Type::Text), Column::of_text(file, rows.len()));
        delivery.rows.add(store, rows).map_err(unreadable)
    }

    /// `titles` is one row with just the file's name and titles.
    pub fn finish(mut self, titles: &CellBlock) -> Result<Vec<Delivery<'a>>, Refusal> {
        let mapping = self.mapping.clone();
        for (index, output) in mapping.outputs.iter().enumerate() {
            let is_empty_batch = |delivery: &Delivery| {
                let is_whole =
                    delivery.terms.mode == Mode::Batch && !delivery.terms.adds || output.table.kind == Kind::Event;
                is_whole && !mapping.has_cover_pages && delivery.rows.is_empty() && delivery.bad.is_empty()
            };
            std::mem::take(&mut self.made[index].2).finish()?;
            if output.once {
                let (lines, _) = rows::select(&output.filters, titles)?;
                self.check(index, &lines, rows::evaluate(&mapping, output, &lines)?, &[])?;
            } else if let Some(delivery) = self.made[index].0.as_mut().filter(|delivery| is_empty_batch(delivery)) {
                delivery.empty_batches.extend(named_batch(&mapping, output, titles));
            }
        }
        Ok(self.made.into_iter().filter_map(|(delivery, ..)| delivery).collect())
    }
}

/// The batch that constants and titles name, with no row's help.
fn named_batch(mapping: &Mapping, output: &Output, titles: &CellBlock) -> Option<BatchKey> {
    let reads_rows = |name: &&str| {
        let slots = match output.value(name) {
            Some(Value::Input(slot)) => vec![*slot],
            Some(Value::Computed(expression)) => expression.slots.clone(),
            _ => Vec::new(),
        };
        slots.iter().any(|&slot| mapping.inputs[slot].place == Place::Column)
    };
    if output.table.kind == Kind::Reference || [ENTITY_ID, EFFECTIVE_DATE, SOURCE].iter().any(reads_rows) {
        return None;
    }
    let row = rows::evaluate(mapping, output, &Lines::new(titles, None)).ok()?;
    batch_of(&row, 0)
}

fn batch_of(rows: &Rows, row: usize) -> Option<BatchKey> {
    let text = |name| rows.get(name)?.text(row).map(Into::into);
    Some(BatchKey { date: rows.get(EFFECTIVE_DATE)?.date(row)?, entity: text(ENTITY_ID)?, source: text(SOURCE)? })
}

/// For each of a block's rows, which stand for rejected statements, the batches that it would have brought.
pub(crate) fn omissions(mapping: &Mapping, block: &CellBlock) -> Vec<Vec<Omission>> {
    let mut omissions = vec![Vec::new(); block.lines.len()];
    // A table without `covers` could never be told that the statement has come after all.
    let has_covers = mapping.outputs.iter().any(|output| !output.covers.is_empty());
    for output in mapping
        .outputs
        .iter()
        .filter(|output| output.table.kind != Kind::Reference && (!has_covers || !output.covers.is_empty()))
    {
        let named = rows::evaluate(mapping, output, &Lines::new(block, None)).unwrap_or_default();
        omissions
            .iter_mut()
            .enumerate()
            .for_each(|(row, own)| own.push(RowName::of(&named, row).omission(output.table, Extent::Batch)));
    }
    omissions
}
