//! Makes vectors of the rows that were spilled to some partitions.

use std::ops::Range;

use hashbrown::HashSet;
use ruleoff_column::{Column, Heading, Interner, NO_ROW, Rows, SortKeys, Values};
use ruleoff_load::{Reject, RowName};
use ruleoff_schema::{Date, Table, Type, listed};
use ruleoff_store::FILE;

use super::describe::Descriptions;
use super::field_sets::FieldSet;
use super::gather::GatheredFile;
use super::kinds::{OF_VECTOR, PV_APPLIED, axes_and_values};
use super::points::{Places, Point};
use super::spill::{SensitivityRow, SpillFile};
use super::{MEASURE, RISK_CLASS, RISK_FACTOR, TRADE_ID};
use crate::classes::Measure;

/// For one date and measure.
pub(crate) struct Assembler<'f> {
    files: &'f [GatheredFile],
    descriptions: &'f Descriptions<'f>,
    spill: &'f SpillFile,
    table: &'f Table,
    measure: Measure,
    date: Date,
    places: Places,
    /// Whether one vector may stand in several files.
    pub joins_files: bool,
}

#[derive(Default)]
pub(crate) struct Assembled {
    /// In key order, and without the columns of the batch.
    pub rows: Rows,
    /// The files and field sets that those are made of.
    pub field_sets: Vec<(u32, u32)>,
    pub rejects: Vec<Reject>,
    /// For each vector that a contradiction among the descriptions rejects, which one does.
    pub contradicted: Vec<usize>,
    /// The trade, class and risk factor of all rejected vectors. A trade alone stands for all of its own.
    rejected: HashSet<Vec<String>>,
}

impl Assembled {
    /// Whether a stored vector's new version was rejected.
    pub fn has_rejected(&self, stored: &Rows, row: usize) -> bool {
        let key = || [TRADE_ID, RISK_CLASS, RISK_FACTOR].map(|name| stored.shown(row, name));
        !self.rejected.is_empty() && [1, 3].iter().any(|&parts| self.rejected.contains(&key()[..parts]))
    }
}

/// Rows that have been read back, in the order of their files and lines.
struct SpilledRows {
    entries: Vec<Entry>,
    points: Vec<Point>,
    /// By entry.
    trades: Column,
    factors: Vec<u32>,
}

#[derive(Clone)]
struct Entry {
    file: u32,
    line: u32,
    field_set: u32,
    points: Range<u32>,
}

type Attributes<'f> = [Option<&'f str>; OF_VECTOR.len()];

impl<'f> Assembler<'f> {
    pub fn new(
        (files, descriptions, spill): (&'f [GatheredFile], &'f Descriptions<'f>, &'f SpillFile),
        table: &'f Table,
        measure: Measure,
        date: Date,
    ) -> Assembler<'f> {
        let places = Places::new(files, measure, date);
        Assembler { files, descriptions, spill, table, measure, date, places, joins_files: false }
    }

    fn read(&self, partitions: Range<usize>) -> std::io::Result<SpilledRows> {
        let (mut entries, mut points, mut factors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut trades, mut codes, mut bytes) = (Interner::default(), Vec::new(), Vec::new());
        let values = axes_and_values(self.measure)[1].len();
        for (index, file) in self.files.iter().enumerate().filter(|(_, file)| file.measure == self.measure) {
            let (places, factor_of) = (&self.places.numbers[index], &self.descriptions.factor_of[index]);
            for run in file.days.get(&self.date).into_iter().flat_map(|day| &day.runs) {
                self.spill.read(run, partitions.clone(), &mut bytes)?;
                for row in SensitivityRow::all(&bytes) {
                    let (start, SensitivityRow { line, field_set, .. }) = (points.len() as u32, row);
                    points.extend(row.points(values).map(|(place, values)| (places[place as usize], values)));
                    entries.push(Entry { file: index as u32, line, field_set, points: start..points.len() as u32 });
                    codes.push(trades.intern(str::from_utf8(row.trade).map_err(std::io::Error::other)?));
                    factors.push(factor_of[field_set as usize]);
                }
            }
        }
        Ok(SpilledRows {
            entries,
            points,
            trades: Column::new(Values::Text(codes.into(), trades.finish()), None),
            factors,
        })
    }

    pub fn assemble(&self, partitions: Range<usize>) -> std::io::Result<Assembled> {
        let SpilledRows { entries, points: sent, trades, factors } = self.read(partitions)?;
        // A row whose risk factor is not known comes first among its trade's.
        let after_unknown = Column::whole(factors.iter().map(|factor| factor.wrapping_add(1).into()).collect());
        let keys = SortKeys::of(entries.len(), [&trades, &after_unknown]);
        let (mut assembled, mut firsts, mut attributes) = (Assembled::default(), Vec::new(), Vec::new());
        let (mut offsets, mut points) = (vec![0], Vec::with_capacity(sent.len()));
        // In loops of their own, these scattered reads do not wait for each other.
        let order = keys.order();
        let in_order: Vec<Entry> = order.iter().map(|&entry| entries[entry as usize].clone()).collect();
        let mut sorted = Vec::with_capacity(sent.len());
        for entry in &in_order {
            sorted.extend(entry.points.clone().map(|point| sent[point as usize]));
        }
        drop(sent);
        let (mut later_rows, mut later_points, mut vector, mut rejected_trade) =
            (&in_order[..], &sorted[..], Vec::new(), None);
        for run in keys.runs(&order) {
            let (trade, factor) = (trades.text(run[0] as usize).unwrap_or_default(), factors[run[0] as usize]);
            let rows = later_rows.split_off(..run.len()).unwrap_or_default();
            let sent = later_points.split_off(..rows.iter().map(|row| row.points.len()).sum()).unwrap_or_default();
            if factor == NO_ROW {
                let rejected = format!("all vectors of trade {trade} on {}", self.date);
                assembled.rejects.extend(self.bad_row(rows).map(|fault| Reject { rejected, ..fault.clone() }));
                assembled.rejected.insert(vec![trade.into()]);
                rejected_trade = Some(trade);
                continue;
            }
            if let Some(reject) = assembled.rejects.last_mut().filter(|_| rejected_trade == Some(trade)) {
                reject.rows += 1;
                continue;
            }
            let described = &self.descriptions.factors[factor as usize];
            vector.clear();
            vector.extend_from_slice(sent);
            let made = self
                .attributes(rows)
                .and_then(|attributes| self.places.settle(&mut vector, rows.len(), described).map(|()| attributes));
            match (described.contradiction, made) {
                (None, Ok(made)) => {
                    points.extend_from_slice(&vector);
                    offsets.push(points.len() as i32);
                    firsts.push(run[0]);
                    for field_set in rows.iter().map(|row| (row.file, row.field_set)) {
                        assembled
                            .field_sets
                            .extend(Some(field_set).filter(|field_set| assembled.field_sets.last() != Some(field_set)));
                    }
                    attributes.push(made);
                    continue;
                }
                (Some(contradiction), _) => assembled.contradicted.push(contradiction),
                (None, Err(fault)) => assembled.rejects.push(self.of_vector(*fault, trade, factor, rows)),
            }
            assembled.rejected.insert([trade, described.key.class, described.key.name].map(String::from).into());
        }

        let factors: Vec<u32> = firsts.iter().map(|&entry| factors[entry as usize]).collect();
        let of_factors = [RISK_CLASS, RISK_FACTOR, MEASURE].map(|name| Heading::new(name, Type::Text));
        assembled.rows = self.descriptions.factor_rows.only(&of_factors).take(&factors);
        let files = Column::from_texts(self.files.iter().map(|file| Some(&file.file)));
        let files = files.take(&firsts.iter().map(|&entry| entries[entry as usize].file).collect::<Vec<_>>());
        let mut columns = vec![(TRADE_ID, trades.take(&firsts))];
        columns.extend(self.places.columns(&offsets, &points));
        for (index, (name, _)) in
            OF_VECTOR.into_iter().enumerate().filter(|(_, field)| self.table.column(field.0).is_some())
        {
            let texts = attributes.iter().map(|attributes: &Attributes| attributes[index]);
            columns.push(match name {
                PV_APPLIED => (name, Column::whole(texts.map(|text| (text == Some("Y")).into()).collect())),
                _ => (name, Column::from_texts(texts)),
            });
        }
        for (name, column) in columns.into_iter().chain([(FILE, files)]) {
            assembled
                .rows
                .set(Heading::new(name, self.table.column(name).map_or(Type::Text, |column| column.ty)), column);
        }
        Ok(assembled)
    }

    fn field_set(&self, row: &Entry) -> (&'f GatheredFile, &'f FieldSet) {
        let file = &self.files[row.file as usize];
        (file, &file.field_sets[row.field_set as usize])
    }

    fn bad_row(&self, rows: &[Entry]) -> Option<&'f Reject> {
        let bad = rows.iter().find(|row| row.points.is_empty())?;
        self.files[bad.file as usize].faults.get(&bad.line)
    }

    fn place(&self, row: &Entry) -> String {
        format!("line {} of {}", row.line, self.files[row.file as usize].file)
    }

    /// What a vector's rows say of it beside their points, unless one is bad or they do not belong together.
    fn attributes(&self, rows: &[Entry]) -> Result<Attributes<'f>, Box<Reject>> {
        if let Some(fault) = self.bad_row(rows) {
            return Err(fault.clone().into());
        }
        if let Some(other) = rows.iter().find(|row| row.file != rows[0].file).filter(|_| !self.joins_files) {
            let message = format!("one vector stands on {} and on {}", self.place(&rows[0]), self.place(other));
            let hint = "if the files are parts of one delivery, give --parts; if one is a resend, load it on its own";
            return Err(Reject::new(message, hint).into());
        }
        let mut said: [Option<(&str, &Entry)>; OF_VECTOR.len()] = Default::default();
        for row in rows.chunk_by(|a, b| (a.file, a.field_set) == (b.file, b.field_set)).map(|alike| &alike[0]) {
            let (file, field_set) = self.field_set(row);
            for (index, text) in
                field_set.of_vector.iter().enumerate().filter_map(|(at, &code)| Some((at, file.text(code)?)))
            {
                let (first, first_row) = *said[index].get_or_insert((text, row));
                if first != text {
                    let (name, places) = (OF_VECTOR[index].0, [first_row, row].map(|row| self.place(row)));
                    let message =
                        format!("one vector has the {name} {first} on {}, and {text} on {}", places[0], places[1]);
                    return Err(
                        Reject::new(message, format!("a vector has one {name}; correct one of the lines")).into()
                    );
                }
            }
        }
        Ok(said.map(|said| said.map(|(text, _)| text)))
    }

    #[cold]
    fn of_vector(&self, fault: Reject, trade: &str, factor: u32, rows: &[Entry]) -> Reject {
        let (key, first) = (self.descriptions.factors[factor as usize].key, &rows[0]);
        let lines = match rows {
            [only] => format!("line {}", only.line),
            _ if rows.iter().all(|row| row.file == first.file) => {
                format!("lines {}", listed(rows.iter().map(|row| row.line)))
            }
            _ => listed(rows.iter().map(|row| self.place(row))),
        };
        let rejected =
            format!("the vector of trade {trade}, {} {} on {}, from {lines}", key.class, key.name, self.date);
        let row = RowName::default().with(TRADE_ID, trade).with(RISK_CLASS, key.class).with(RISK_FACTOR, key.name);
        match fault.line {
            Some(_) => Reject { rejected, row, ..fault },
            None => Reject { file: self.field_set(first).0.file.clone(), rejected, row, ..fault.on_line(first.line) },
        }
    }
}
