//! Turns the identifiers that rows came with into securities, as of each row's date.
//!
//! ```text
//! identifiers   TICKER ABC is S1 until June, and S2 from July
//! rows          TICKER ABC on 28 June ─► S1        TICKER ABC on 1 July ─► S2
//! ```

use std::collections::BTreeMap;

use arrow::buffer::NullBuffer;
use ruleoff_column::{Column, Heading, Interner, NO_ROW, Rows, SortKeys};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, Project, SECURITY_ID, SOURCE, Table, Type};
use ruleoff_store::{FILE, STATED, Timeline, TimelineSpec};

use crate::error::Result;
use crate::report::Reject;
use crate::rows::identifiers::{Identifier, identifier_column};

pub(crate) const IDENTIFIERS: &str = "identifiers";
pub(crate) const SECURITIES: &str = "securities";
/// An identifier of this kind may simply be a `security_id`.
const INTERNAL: &str = "INTERNAL";

/// An identifier's kind, in capitals, and the identifier.
type Name = (String, String);

/// By kind, in capitals: its identifiers, and the timeline's keys for each. There are several where the table spells one
/// kind in several cases.
#[derive(Default)]
struct Keys(BTreeMap<String, (Interner, Vec<Vec<u32>>)>);

impl Keys {
    fn add(&mut self, kind: String, id: &str, key: u32) {
        let (ids, keys) = self.0.entry(kind).or_default();
        let code = ids.intern(id);
        keys.resize(ids.size(), Vec::new());
        keys[code as usize].push(key);
    }

    fn of(&self, Identifier { kind, id, .. }: Identifier) -> &[u32] {
        let of_kind = self.0.get(kind).or_else(|| self.0.get(&kind.to_uppercase()));
        of_kind.and_then(|(ids, keys)| keys.get(ids.find(id)? as usize)).map_or(&[], Vec::as_slice)
    }
}

pub(crate) struct Resolver {
    timeline: Timeline,
    keys: Keys,
    securities: Interner,
    /// What this load has created, by start: a security, a source and a file.
    created: BTreeMap<Name, BTreeMap<Date, [String; 3]>>,
    created_securities: Vec<[String; 3]>,
}

fn name_of(identifier: Identifier) -> Name {
    (identifier.kind.to_uppercase(), identifier.id.into())
}

fn texts<const N: usize>(len: usize, columns: [(&str, Vec<&str>); N]) -> Rows {
    columns.into_iter().fold(Rows::new(len), |rows, (name, texts)| {
        rows.with(Heading::new(name, Type::Text), Column::from_texts(texts.into_iter().map(Some)))
    })
}

impl Resolver {
    /// `identifiers` is that whole table, and `securities` the keys of the other.
    pub fn new(project: &Project, identifiers: &Rows, securities: Interner) -> Result<Resolver> {
        let table = &project.tables[IDENTIFIERS];
        let spec = TimelineSpec::new(
            table,
            project.source_rule(IDENTIFIERS, None),
            ["id_type", "id", SECURITY_ID].map(String::from).into(),
            DateRange::ALL,
        );
        let timeline =
            Timeline::of_rows(table, &spec, identifiers.take(&identifiers.sort_keys(table.identity()).order()))?;
        let mut keys = Keys::default();
        for (key, span) in
            (0..timeline.key_count() as u32).filter_map(|key| Some((key, timeline.spans_of(key).next()? as usize)))
        {
            keys.add(timeline.rows().shown(span, "id_type").to_uppercase(), &timeline.rows().shown(span, "id"), key);
        }
        Ok(Resolver { timeline, keys, securities, created: BTreeMap::new(), created_securities: Vec::new() })
    }

    /// A row without a date takes what an identifier means in the end.
    fn security(&self, identifier: Identifier, date: Date) -> std::result::Result<Option<&str>, &str> {
        let (name, days) = (name_of(identifier), [if date == Date::ALWAYS { Date::FOREVER } else { date }, date]);
        if let Some((_, [security, ..])) =
            self.created.get(&name).and_then(|starts| starts.range(..=days[0]).next_back())
        {
            return Ok(Some(security));
        }
        let spans =
            days.iter().flat_map(|&day| self.keys.of(identifier).iter().map(move |&key| self.timeline.find(key, day)));
        match spans.into_iter().find(|&span| span != NO_ROW) {
            Some(span) => self
                .timeline
                .dispute(SECURITY_ID, span)
                .map_or_else(|| Ok(self.timeline.rows().get(SECURITY_ID).and_then(|ids| ids.text(span as usize))), Err),
            None => Ok(self
                .securities
                .find(identifier.id)
                .filter(|_| name.0 == INTERNAL)
                .map(|code| self.securities.get(code))),
        }
    }

    fn first_security(&self, identifiers: &str, date: Date) -> std::result::Result<Option<String>, String> {
        let found = Identifier::split(identifiers).find_map(|identifier| self.security(identifier, date).transpose());
        found.transpose().map(|security| security.map(String::from)).map_err(String::from)
    }

    /// The row of the timeline that gives the identifiers' security on all of `dates`, if that is plain to see.
    fn steady_span(&self, identifiers: &str, dates: DateRange) -> Option<u32> {
        let is_known = |identifier: &Identifier| {
            identifier.kind.eq_ignore_ascii_case(INTERNAL) || !self.keys.of(*identifier).is_empty()
        };
        let &[key] = self.keys.of(Identifier::split(identifiers).find(is_known)?) else { return None };
        let span = Some(self.timeline.find(key, dates.first)).filter(|&span| span != NO_ROW)?;
        let is_steady =
            self.timeline.span(span).contains(dates.last) && self.timeline.dispute(SECURITY_ID, span).is_none();
        is_steady.then_some(span)
    }

    /// The securities of the rows whose identifiers mean the same on all the rows' dates, as nearly all do.
    fn steady(&self, identifiers: &Column, dates: &Column) -> Option<Column> {
        let days = dates.as_wholes().filter(|_| dates.null_count() == 0 && self.created.is_empty())?;
        let [first, last] = [days.iter().min()?, days.iter().max()?].map(|&day| Date::from_days(day));
        let (codes, texts) = identifiers.as_text().filter(|(codes, texts)| texts.size() <= 4 * codes.len())?;
        let span = |text| self.steady_span(text, DateRange { first, last }).filter(|_| first != Date::ALWAYS);
        let spans: Vec<u32> = texts.iter().map(|text| span(text).unwrap_or(NO_ROW)).collect();
        Some(self.timeline.rows().get(SECURITY_ID)?.take(&spans).take(codes).with_nulls(identifiers.nulls()))
    }

    /// Calls `resolve` once for each distinct identifiers and date that are not `known`, with a row that has them, and sets
    /// the answers.
    fn set_each(
        table: &Table,
        rows: &mut Rows,
        known: impl Fn(&Column, &Column) -> Option<Column>,
        mut resolve: impl FnMut(&Rows, usize, &str, Date) -> Option<String>,
    ) -> Result<Vec<(usize, String)>> {
        let mut unanswered = Vec::new();
        for (name, _) in table.security_columns() {
            let Some(mut kept) =
                rows.get(&identifier_column(name)).filter(|kept| kept.null_count() < kept.len()).cloned()
            else {
                continue;
            };
            let (dates, heading) = (rows.column(EFFECTIVE_DATE)?.clone(), Heading::new(name, Type::Text));

            if let Some(known) = known(&kept, &dates) {
                rows.set(heading.clone(), known.or(Type::Text, &rows.column_or_nulls(&heading)));
                let Some(unknown) = known.nulls().filter(|_| known.null_count() > kept.null_count()) else { continue };
                kept = kept.with_nulls(Some(&NullBuffer::new(!unknown.inner())));
            }
            let distinct = SortKeys::of(rows.len(), [&kept, &dates]).groups();
            // In the order of the file, since a row may create what a later one names.
            let mut firsts: Vec<(u32, usize)> = distinct.first_rows.iter().copied().zip(0..).collect();
            firsts.sort_unstable();
            let mut answers = vec![None; firsts.len()];
            for (row, group) in firsts.into_iter().map(|(row, group)| (row as usize, group)) {
                answers[group] =
                    kept.text(row).and_then(|text| resolve(rows, row, text, dates.date(row).unwrap_or(Date::ALWAYS)));
            }
            let answers = Column::from_texts(answers).take(&distinct.ids);
            unanswered.extend(answers.null_rows().filter_map(|row| Some((row, kept.text(row)?.to_string()))));
            rows.set(heading.clone(), answers.or(Type::Text, &rows.column_or_nulls(&heading)));
        }
        Ok(unanswered)
    }

    /// Fills in the securities, and gives the rows that name none. Those keep the one that they have.
    pub fn resolve(&self, table: &Table, rows: &mut Rows) -> Result<Vec<(usize, Reject)>> {
        let unresolved = Resolver::set_each(
            table,
            rows,
            |kept, dates| self.steady(kept, dates),
            |_, _, identifiers, date| self.first_security(identifiers, date).ok()?,
        )?;
        self.rejects(rows, unresolved)
    }

    /// As [`Resolver::resolve`], where a row that names no security creates one.
    pub fn resolve_or_create(&mut self, table: &Table, rows: &mut Rows) -> Result<Vec<(usize, Reject)>> {
        let unresolved = Resolver::set_each(
            table,
            rows,
            |_, _| None,
            |rows, row, identifiers, date| {
                let found = self.first_security(identifiers, date).ok()?;
                self.create(table, [SOURCE, FILE].map(|name| rows.shown(row, name)), identifiers, date, found)
            },
        )?;
        // A master row says what a security is. It does not follow an identifier to another.
        if table.name == SECURITIES {
            rows.retain(|heading| heading.name != identifier_column(SECURITY_ID));
        }
        self.rejects(rows, unresolved)
    }

    fn rejects(&self, rows: &Rows, unresolved: Vec<(usize, String)>) -> Result<Vec<(usize, Reject)>> {
        if unresolved.is_empty() {
            return Ok(Vec::new());
        }
        let dates = rows.column(EFFECTIVE_DATE)?;
        let reject = |(row, identifiers): (usize, String)| {
            let date = dates.date(row).unwrap_or(Date::ALWAYS);
            let (named, on) = (
                Identifier::describe(&identifiers),
                if date == Date::ALWAYS { String::new() } else { format!(" on {date}") },
            );
            let reject = match self.first_security(&identifiers, date) {
                Err(dispute) => Reject::new(dispute, "rank the sources of `identifiers` in ruleoff.toml"),
                Ok(_) => Reject::new(
                    format!("no security has {named}{on}"),
                    "load it into `identifiers`, or say `unresolved = \"create\"` in a feed",
                ),
            };
            (row, reject)
        };
        let mut rejects: Vec<_> = unresolved.into_iter().map(reject).collect();
        rejects.sort_by_key(|&(row, _)| row);
        rejects.dedup_by_key(|(row, _)| *row);
        Ok(rejects)
    }

    fn create(
        &mut self,
        table: &Table,
        [source, file]: [String; 2],
        identifiers: &str,
        date: Date,
        found: Option<String>,
    ) -> Option<String> {
        let is_master = table.name == SECURITIES;
        if found.is_some() && !is_master {
            return found;
        }
        let primary = Identifier::split(identifiers)
            .find(|identifier| identifier.is_primary)
            .or(Identifier::split(identifiers).next())?;
        let security = found.unwrap_or_else(|| primary.id.into());
        if !is_master && self.securities.find(&security).is_none() {
            self.created_securities.push([security.clone(), source.clone(), file.clone()]);
        }
        self.securities.intern(&security);
        for identifier in Identifier::split(identifiers).filter(|identifier| !identifier.kind.is_empty()) {
            let name = name_of(identifier);
            let is_known = !self.keys.of(identifier).is_empty() || self.created.contains_key(&name);
            if !is_known || self.security(identifier, date) != Ok(Some(&security)) {
                let start = if is_master || is_known { date } else { Date::ALWAYS };
                self.created.entry(name).or_default().insert(start, [security.clone(), source.clone(), file.clone()]);
            }
        }
        Some(security)
    }

    /// The rows of `identifiers` and of `securities` that were created.
    pub fn created(&self) -> [(&'static str, Rows); 2] {
        let identifiers: Vec<_> = self
            .created
            .iter()
            .flat_map(|(name, starts)| starts.iter().map(move |(start, made)| (name, start, made)))
            .collect();
        let of = |part: usize| identifiers.iter().map(|(.., made)| made[part].as_str()).collect();
        let (kinds, ids) = identifiers.iter().map(|((kind, id), ..)| (kind.as_str(), id.as_str())).unzip();
        let stated = vec![SECURITY_ID; identifiers.len()];
        let rows = texts(
            identifiers.len(),
            [("id_type", kinds), ("id", ids), (SECURITY_ID, of(0)), (SOURCE, of(1)), (FILE, of(2)), (STATED, stated)],
        );
        let (start, starts) =
            (Heading::new(EFFECTIVE_DATE, Type::Date), identifiers.iter().map(|(_, start, _)| start.days()).collect());
        let (len, of) = (self.created_securities.len(), |part: usize| {
            self.created_securities.iter().map(|made| made[part].as_str()).collect()
        });
        let securities = texts(len, [(SECURITY_ID, of(0)), (SOURCE, of(1)), (FILE, of(2)), (STATED, vec![""; len])]);
        [
            (IDENTIFIERS, rows.with(start.clone(), Column::whole(starts))),
            (SECURITIES, securities.with(start, Column::of_date(Date::ALWAYS, len))),
        ]
    }
}
