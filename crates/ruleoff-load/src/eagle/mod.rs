//! EagleML, and the same records in delimited files.
//!
//! Records come in transactions, and the transaction chooses the load mode:
//!
//! ```text
//! ENTITY^DATE^SOURCE        batch         ENTITY^DATE^SOURCE^212   sub-batch: all of one parent in the file are one batch
//! no key, one record        upsert        no key, several records  grouped
//! ```
//!
//! Each record type and mode gets an intake of its own, whose mapping comes from the project's EagleML map.

pub(crate) mod accounts;
pub(crate) mod flat;
mod record;
pub(crate) mod response;
pub(crate) mod section;
pub(crate) mod stream;

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_expr::Compiler;
use ruleoff_schema::{Date, DateRange, ENTITY_ID, Kind, Mode, Project, Publish, Table, suggestion};
use ruleoff_store::BatchKey;

use crate::delivery::{Delivered, Delivery};
use crate::format::header::Header;
use crate::format::records::Element;
use crate::intake::{Intake, Pass};
use crate::map::Mapping;
use crate::map::deliver::FileContext;
use crate::report::{FileReport, Refusal, Reject, unreadable};
use crate::rows::CLEAR;
use accounts::{ACCOUNTS, AccountSource, Accounts, Named};
use section::{Roles, Section};

/// What a transaction's header says.
#[derive(Clone, Debug, Default)]
struct Transaction {
    /// For messages. No two of a file have the same.
    name: String,
    line: u32,
    /// Several may start on one line.
    serial: usize,
    batch_key: Option<String>,
    /// In place of a fourth part in the batch key.
    sub_batch_key: Option<String>,
    object_type: Option<String>,
    deletes: bool,
    options: String,
    /// Without a batch key. `None` leaves it to the table.
    mode: Option<Mode>,
}

pub(crate) struct Router<'m, 'a> {
    project: &'a Project,
    compiler: &'m Compiler,
    context: FileContext<'m>,
    /// Of a delimited file.
    header: Option<Header>,
    sections: BTreeMap<(&'a str, Option<Mode>), Section<'m, 'a>>,
    accounts: Accounts<'m>,
    /// By transaction with a batch key, the entity of its records. Where they give accounts, the key's may be any word.
    entities: BTreeMap<usize, String>,
    batches: BTreeMap<(&'a str, BatchKey), SentBatch>,
    /// The transactions of exclusive tables whose key has been cleared.
    cleared: BTreeSet<String>,
    rejects: Vec<Reject>,
    unknown_records: usize,
    /// The transaction of the last record of a known type, and that of the last of another, with its name and line.
    last_routed: usize,
    stray: Option<(usize, String, u32)>,
    /// The batches that had such records, by name.
    incomplete: BTreeMap<String, Reject>,
    transactions: usize,
    correlation_id: Option<String>,
}

/// How one record type's batch was sent.
#[derive(Default)]
struct SentBatch {
    /// The transactions that sent it whole, each with its line.
    wholes: BTreeMap<usize, u32>,
    parts: BTreeSet<String>,
    has_records: bool,
}

fn tables<'a>(project: &'a Project, publish: &[Publish]) -> Vec<&'a Table> {
    publish.iter().map(|publish| &project.tables[&publish.table.value]).collect()
}

fn wrong_key(transaction: &Transaction, key: &str, form: &str) -> Refusal {
    Reject::new("is not a batch key", format!("write {form}"))
        .on_line(transaction.line)
        .in_cell("batchKey", Some(key))
        .into()
}

impl<'m, 'a> Router<'m, 'a> {
    pub fn new(
        project: &'a Project,
        compiler: &'m Compiler,
        context: FileContext<'m>,
        accounts: AccountSource<'m>,
    ) -> Router<'m, 'a> {
        let (header, sections, batches, cleared, rejects, unknown_records, transactions, correlation_id) =
            Default::default();
        Router {
            project,
            compiler,
            context,
            header,
            sections,
            accounts: Accounts::new(accounts),
            entities: BTreeMap::new(),
            batches,
            cleared,
            rejects,
            unknown_records,
            last_routed: 0,
            stray: None,
            incomplete: BTreeMap::new(),
            transactions,
            correlation_id,
        }
    }

    fn section(&mut self, record: &'a str, mode: Option<Mode>) -> Result<&mut Section<'m, 'a>, Refusal> {
        Ok(match self.sections.entry((record, mode)) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::btree_map::Entry::Vacant(place) => {
                let (publish, header) = (&self.project.eagleml.records[record], self.header.as_ref());
                let mapping =
                    Mapping::of_record(self.project, self.compiler, publish, mode, header, self.context.options)
                        .map_err(unreadable)?;
                let header = Header {
                    is_open: true,
                    presumes_point: header.is_none_or(|header| header.presumes_point),
                    ..Header::default()
                };
                let roles = Roles::new(&mapping, publish, &tables(self.project, publish));
                let intake = Intake::new(self.context, mapping.into(), header, None)?;
                place.insert(Section { intake, roles, needs_completing: false })
            }
        })
    }

    /// Takes a record or, given none, the word that a transaction of this type has no records.
    fn route(&mut self, transaction: &Transaction, name: &str, element: Option<&Element>) -> Result<(), Refusal> {
        let project = self.project;
        let Some((name, publish)) = project.eagleml.record(name) else {
            let line = element.map_or(transaction.line, |element| element.line);
            self.refuse_type(name, line, element.map_or(0, |element| element.byte));
            self.stray = Some((transaction.serial, name.into(), line));
            return self.refuse_with_stray(transaction);
        };
        self.last_routed = transaction.serial;
        let tables = tables(project, publish);
        let (entity, unnamed) = match element.map(|element| self.entity(transaction, &tables, element)).transpose()? {
            Some(Named::ByAccount(entity)) => (Some(entity), None),
            Some(Named::Badly(fault)) => (None, Some(*fault)),
            Some(Named::Directly) | None => (None, None),
        };
        self.refuse_with_stray(transaction)?;
        let mut fixed = record::Fixed { entity: entity.as_deref(), ..record::Fixed::default() };
        let mut mode = self
            .context
            .options
            .mode
            .or(transaction.mode.filter(|_| !transaction.deletes))
            .or(transaction.deletes.then_some(Mode::Upsert));
        let parts = transaction.batch_key.as_ref().map(|key| (key, key.split('^').map(str::trim).collect::<Vec<_>>()));
        match parts.as_ref().map(|(key, parts)| (key, &parts[..])) {
            parts if tables.iter().any(|table| table.exclusive) => {
                (mode, fixed.group) = (Some(Mode::Upsert), Some(transaction.name.as_str()));
                if let Some((key, parts)) = parts {
                    let &[id, kind, underlying_type] = parts else {
                        return Err(wrong_key(transaction, key, "ID^ID_TYPE^UNDERLYING_TYPE"));
                    };
                    (fixed.security, fixed.fields) = (Some((kind, id)), vec![("underlyingType", underlying_type)]);
                    if !transaction.options.contains("UNDERLYING_UPSERT_MODE")
                        && self.cleared.insert(transaction.name.clone())
                    {
                        let mut clearing = Element::default();
                        clearing.begin(transaction.line);
                        clearing.push("procedureMode", CLEAR);
                        self.section(name, mode)?.add(record::completed(&clearing, &fixed).0, None)?;
                    }
                }
            }
            // A broker's quotes come under their trade's ticket.
            Some((_, &[ticket])) if element.is_some() && tables.iter().any(|table| table.name == "trade_quotes") => {
                (mode, fixed.fields) = (Some(Mode::Upsert), vec![("masterTicketNumber", ticket)]);
            }
            Some((key, parts)) if tables.iter().any(|table| table.kind != Kind::Reference) => {
                let wrong =
                    || wrong_key(transaction, key, "ENTITY^DATE^SOURCE, perhaps with a fourth part for a sub-batch");
                let batch = self.batch_of(transaction).ok_or_else(wrong)?;
                let said = [fixed.entity.unwrap_or(parts[0]), parts[1], parts[2]];
                fixed.fields = ["entityId", "effectiveDate", "sourceName"].into_iter().zip(said).collect();
                if !transaction.deletes || element.is_none() {
                    fixed.sub_batch = parts.get(3).copied().or(transaction.sub_batch_key.as_deref());
                    let sent = self.batches.entry((name, batch)).or_default();
                    sent.wholes.extend(fixed.sub_batch.is_none().then_some((transaction.serial, transaction.line)));
                    sent.parts.extend(fixed.sub_batch.map(String::from));
                    sent.has_records |= element.is_some();
                    mode = Some(Mode::Batch);
                }
            }
            _ => {}
        }
        fixed.deletes = transaction.deletes;
        let section = self.section(name, mode)?;
        for element in element
            .into_iter()
            .flat_map(|element| record::each(element, publish.iter().find_map(|publish| publish.each.as_deref())))
        {
            let (element, fault) = record::completed(&element, &fixed);
            let lacks_income = || record::lacks_income(&element).filter(|_| mode == Some(Mode::Upsert));
            let fault = unnamed.clone().or(fault).or_else(lacks_income);
            section.add(element, fault)?;
        }
        Ok(())
    }

    /// Refuses the file where a record's batch cannot be told, since any batch would be short without it.
    fn entity(&mut self, transaction: &Transaction, tables: &[&Table], element: &Element) -> Result<Named, Refusal> {
        let defines_accounts = tables.iter().any(|table| table.name == ACCOUNTS) && element.get("entityId").is_some();
        let is_given = self.context.options.set.iter().any(|(column, _)| column == ENTITY_ID);
        if defines_accounts || is_given || tables.iter().all(|table| table.column(ENTITY_ID).is_none()) {
            return Ok(Named::Directly);
        }
        let is_dated = tables.iter().any(|table| table.kind != Kind::Reference);
        let batch = transaction.batch_key.as_deref().filter(|_| is_dated).and_then(batch_of);
        let date = || batch.as_ref().map(|batch| batch.date).or_else(|| parse_date(element.get("effectiveDate")?));
        let named = self.accounts.entity(element, || date().unwrap_or(DateRange::ALL.last))?;
        let entity = match (&named, &batch) {
            (_, None) => return Ok(named),
            (Named::Badly(fault), _) => return Err(fault.clone().on_line(element.line).into()),
            (Named::ByAccount(entity), _) => entity.as_str(),
            (Named::Directly, Some(batch)) => &batch.entity,
        };
        let first = self.entities.entry(transaction.serial).or_insert_with(|| entity.into());
        if first != entity {
            let message = format!("one batch key has records of {first} and of {entity}");
            let hint = "give each entity a transaction of its own, and each of its records the account";
            return Err(Reject::new(message, hint).on_line(element.line).into());
        }
        Ok(named)
    }

    fn batch_of(&self, transaction: &Transaction) -> Option<BatchKey> {
        let batch = batch_of(transaction.batch_key.as_deref()?)?;
        Some(match self.entities.get(&transaction.serial) {
            Some(entity) => BatchKey { entity: entity.as_str().into(), ..batch },
            None => batch,
        })
    }

    /// A record of no known type may be a misspelt one, without which its transaction would clear a stored row.
    fn refuse_with_stray(&mut self, transaction: &Transaction) -> Result<(), Refusal> {
        let Some((_, name, line)) = self.stray.as_ref().filter(|(serial, ..)| *serial == transaction.serial) else {
            return Ok(());
        };
        let reject = Reject::new(
            format!("without its `{name}`, the transaction is not whole"),
            "correct the record's name, or map it in eagleml.toml",
        );
        let reject = Reject { file: self.context.file.into(), ..reject.on_line(*line) };
        match self.batch_of(transaction) {
            Some(batch) => drop(self.incomplete.entry(Delivery::name_of(&batch)).or_insert(reject)),
            None if self.last_routed == transaction.serial => return Err(reject.into()),
            None => {}
        }
        Ok(())
    }

    fn refuse_type(&mut self, name: &str, line: u32, byte: u32) {
        self.unknown_records += 1;
        let message = format!("a record of type `{name}` goes to no table");
        match self.rejects.iter_mut().find(|known| known.message == message && !self.context.options.all_errors) {
            Some(known) => known.rows += 1,
            None => {
                let known = suggestion(name, self.project.eagleml.records.keys().map(String::as_str));
                let hint = format!("map it with a [{name}.<table>] section in eagleml.toml, or {known}");
                let reject = Reject {
                    file: self.context.file.into(),
                    rejected: "the records of that type".into(),
                    ..Reject::new(message, hint)
                };
                self.rejects.push(reject.on_line(line).at_byte(if self.context.options.all_errors { byte } else { 0 }));
            }
        }
    }

    fn finish(self) -> Result<Delivered<'a>, Refusal> {
        let file = self.context.file;
        let mut report = FileReport {
            file: file.into(),
            feed: Some("EagleML".into()),
            rows: self.unknown_records,
            correlation_id: self.correlation_id,
            ..FileReport::default()
        };
        let mut deliveries = Vec::new();
        // One parent's positions and lots may stand in different sub-batches.
        let parts_of = |key: &BatchKey| -> BTreeSet<String> {
            let sent =
                self.project.eagleml.records.keys().filter_map(|of| self.batches.get(&(of.as_str(), key.clone())));
            sent.flat_map(|sent| sent.parts.iter().cloned()).collect()
        };
        for ((record, mode), Section { intake, needs_completing, .. }) in self.sections {
            let Pass::Done(delivered) = intake.finish(true)? else {
                return Err(Reject::new(
                    "its first rows do not settle how it spells numbers and dates",
                    "say so with --decimal and --date-format",
                )
                .into());
            };
            let Delivered { report: part, deliveries: mut made, .. } = *delivered;
            // A record's further tables are for those that have an exchange or an account.
            let own = &self.project.eagleml.records[record][0].table.value;
            made.retain(|delivery| {
                let is_empty = delivery.rows.is_empty() && delivery.bad.is_empty();
                !is_empty || delivery.table.kind != Kind::Reference || delivery.table.name == *own
            });
            made.iter_mut().for_each(|delivery| delivery.needs_completing = needs_completing);
            report.rows += part.rows;
            report.unused_lines.extend(part.unused_lines);
            let unused = part.unused_columns.into_iter().filter(|name| !record::is_read_directly(name));
            report
                .unused_columns
                .extend(unused.map(|name| if self.header.is_some() { name } else { format!("{record}/{name}") }));
            for delivery in
                made.iter_mut().filter(|delivery| mode == Some(Mode::Batch) && delivery.table.kind != Kind::Reference)
            {
                delivery.empty_batches.clear();
                delivery.refused_batches.extend(self.incomplete.clone());
                for ((_, key), sent) in self.batches.iter().filter(|((of, _), _)| *of == record) {
                    delivery.terms.clears_details = true;
                    delivery.empty_batches.extend((!sent.has_records).then(|| key.clone()));
                    delivery.sub_batches.extend((!sent.parts.is_empty()).then(|| (key.clone(), parts_of(key))));
                    if let Some(&line) = sent.wholes.values().nth(usize::from(sent.parts.is_empty())) {
                        let reject = Reject::new(
                            format!("the batch of {key} is sent twice in this file"),
                            "send it once, or as sub-batches with a fourth part in their keys",
                        );
                        delivery
                            .refused_batches
                            .insert(Delivery::name_of(key), Reject { file: file.into(), ..reject.on_line(line) });
                    }
                }
            }
            deliveries.extend(made);
        }
        report.rows -= self.cleared.len();
        report.unused_columns.sort();
        report.unused_columns.dedup();
        Ok(Delivered { report, deliveries, rejects: self.rejects })
    }
}

fn batch_of(key: &str) -> Option<BatchKey> {
    let parts: Vec<&str> = key.split('^').map(str::trim).collect();
    let ([entity, day, source] | [entity, day, source, _]) = parts[..] else { return None };
    let date = parse_date(day).filter(|_| !entity.is_empty() && !source.is_empty())?;
    Some(BatchKey { date, entity: entity.into(), source: source.into() })
}

/// `YYYYMMDD` or `YYYY-MM-DD`.
fn parse_date(text: &str) -> Option<Date> {
    let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 8 && digits.is_ascii())?;
    format!("{}-{}-{}", &digits[..4], &digits[4..6], &digits[6..]).parse().ok()
}
