//! Cuts one file's rows of sensitivities down to a few bytes each, and keeps what they have in common once.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use ruleoff_column::{Column, Interner, NO_ROW, Rows};
use ruleoff_load::Reject;
use ruleoff_load::extension::{
    CellBlock, Cells, Evidence, Header, MOST_BAD_ROWS, Mapping, Refusal, mangled_keys, squashed, too_many, unreadable,
};
use ruleoff_schema::{Date, EFFECTIVE_DATE, Table, Type, counted, listed};

use super::RISK_CLASS;
use super::field_sets::{FieldSet, fields};
use super::kinds::{AS_OF_DATE, CURRENCY, OF_VECTOR, PV_APPLIED, axes_and_values};
use super::spill::{PARTITIONS, Run, SensitivityRow, SpillFile, partition_of, write_point};
use crate::classes::{Measure, RiskClass};
use crate::tenor::Tenor;

const MOST_HELD_BYTES: usize = 8 << 20;
const TRADE_ID: &str = "TradeId";
/// A larger tenor without a unit may well be days: in a file whose such tenors are all whole, and in any file.
const MOST_BARE_YEARS: [f64; 2] = [50.0, 100.0];

pub(crate) struct GatheredFile {
    pub measure: Measure,
    pub(super) file: String,
    pub(super) texts: Interner,
    pub(super) field_sets: Vec<FieldSet>,
    /// Where points lie on each axis, as codes of `labels`. The first has none.
    pub(super) places: Vec<[u32; 2]>,
    /// Tenors, or risk weights.
    pub(super) labels: Vec<String>,
    /// By line.
    pub(super) faults: BTreeMap<u32, Reject>,
    pub(super) days: BTreeMap<Date, Day>,
}

#[derive(Default)]
pub(super) struct Day {
    pub runs: Vec<Run>,
    pub points: usize,
    held: Vec<Vec<u8>>,
}

pub(super) struct Gatherer<'g> {
    pub gathered: GatheredFile,
    mapping: &'g Mapping<'g>,
    constants: &'g Rows,
    spill: &'g SpillFile,
    pub field_sets: HashMap<(Date, Vec<u32>), u32>,
    places: HashMap<[u32; 2], u32>,
    labels: Interner,
    /// Where each first stands.
    label_lines: Vec<u32>,
    /// The labels of the vertices, which an empty axis of GIRR vega stands for.
    prescribed: Vec<u32>,
    evidence: Evidence,
    presumes_point: bool,
    held_bytes: usize,
}

/// With the trade unknown, any vector of the file may lack this row.
fn of_no_trade(fault: Reject, line: u32) -> Refusal {
    Reject { hint: format!("{}; as it is, the row may belong to any vector", fault.hint), ..fault.on_line(line) }.into()
}

impl<'g> Gatherer<'g> {
    pub fn inputs(
        measure: Measure,
        table: &Table,
        header: &Header,
        constants: &Rows,
    ) -> Vec<(&'static str, Type, bool)> {
        let mut inputs = vec![(TRADE_ID, Type::Text, true)];
        inputs.extend(constants.get(EFFECTIVE_DATE).is_none().then_some((AS_OF_DATE, Type::Date, true)));
        for (stored, names) in fields().filter(|(stored, _)| constants.get(stored).is_none()) {
            let (names, is_required) = match stored {
                CURRENCY => (&names[measure as usize..][..1], true),
                _ if table.column(stored).is_none() && OF_VECTOR.iter().any(|field| field.0 == stored) => continue,
                _ => (names, stored == RISK_CLASS),
            };
            let ty = if stored == PV_APPLIED { Type::Boolean } else { Type::Text };
            inputs.extend(names.iter().map(|&name| (name, ty, is_required)));
        }
        // Tenors under another name must not be passed over, and their values taken to lie on the vertices.
        let [axes, values] = axes_and_values(measure);
        let hints_at_tenors =
            |name: &String| ["tenor", "sensitivitydate", "vertex"].iter().any(|part| squashed(name).contains(part));
        let has_tenors = measure != Measure::Curvature && header.names.iter().any(hints_at_tenors);
        for (index, &(stored, name)) in axes.iter().chain(values).enumerate() {
            inputs.extend(
                table.column(stored).map(|column| (name, column.ty, index >= axes.len() || index == 0 && has_tenors)),
            );
        }
        inputs.retain(|&(name, _, is_required)| is_required || header.has(name));
        inputs
    }

    pub fn new(measure: Measure, file: &str, mapping: &'g Mapping, constants: &'g Rows, spill: &'g SpillFile) -> Self {
        let (texts, field_sets, labels, faults, days) = Default::default();
        let mut known = Interner::default();
        let vertices = RiskClass::Girr.vertices(measure).iter().filter(|_| RiskClass::Girr.has_two_axes(measure));
        let prescribed: Vec<u32> = vertices.map(|vertex| known.intern(&format!("{vertex}Y"))).collect();
        Gatherer {
            gathered: GatheredFile {
                measure,
                file: file.into(),
                texts,
                field_sets,
                places: vec![[NO_ROW; 2]],
                labels,
                faults,
                days,
            },
            mapping,
            constants,
            spill,
            field_sets: HashMap::new(),
            places: HashMap::from([([NO_ROW; 2], 0)]),
            labels: known,
            label_lines: vec![0; prescribed.len()],
            prescribed,
            evidence: Evidence::default(),
            presumes_point: true,
            held_bytes: 0,
        }
    }

    /// What `--set` gives, or else the first of `names` that has a value.
    pub fn column(&self, block: &CellBlock, (stored, names): (&str, &[&str]), ty: Type) -> Option<Column> {
        let constant = self.constants.get(stored).map(|constant| constant.repeated(0, block.lines.len()));
        let given = names.iter().filter_map(|name| block.named(self.mapping, name).cloned());
        constant.or_else(|| given.reduce(|first, second| first.or(ty, &second)))
    }

    pub fn add(&mut self, block: CellBlock) -> Result<(), Refusal> {
        let (len, mut faults) = (block.lines.len(), block.faults());
        if let Some((row, fault, _)) = block.bad_rows.iter().find(|(.., is_ragged)| *is_ragged) {
            return Err(of_no_trade(fault.clone(), block.lines[*row as usize]));
        }
        let mut needed = |stored, name, ty| {
            let column = self.column(&block, (stored, &[name]), ty).unwrap_or(Column::all_null(ty, len));
            let empty = column.null_rows().next().map(|row| {
                let unread = faults.remove(&row).filter(|_| ty == Type::Date);
                (row, unread.unwrap_or(Reject::new("it is empty", "fill it in").in_cell(name, None)))
            });
            match empty.or_else(|| mangled_keys(name, &column).into_iter().next()) {
                Some((row, fault)) => Err(of_no_trade(fault, block.lines[row])),
                None => Ok(column),
            }
        };
        let (dates, trades) = (needed(EFFECTIVE_DATE, AS_OF_DATE, Type::Date)?, needed("", TRADE_ID, Type::Text)?);
        let field_sets = self.field_sets_of(&block, &dates);
        let [axes, values] = axes_and_values(self.gathered.measure)
            .map(|columns| columns.iter().map(|&(_, name)| block.named(self.mapping, name)).collect::<Vec<_>>());
        let axes = [0, 1].map(|axis| axes.get(axis).copied().flatten().and_then(|column| self.axis(column, &block)));
        let values: Vec<&Column> = values.into_iter().flatten().collect();
        let (Some((trade_codes, trades)), Some(days)) = (trades.as_text(), dates.as_wholes()) else { return Ok(()) };
        let partitions: Vec<u8> = trades.iter().map(|trade| partition_of(trade) as u8).collect();

        let (mut points, mut start) = (Vec::new(), 0);
        for of_date in days.chunk_by(|a, b| a == b) {
            let date = Date::from_days(of_date[0]);
            let mut day = self.gathered.days.remove(&date).unwrap_or_default();
            day.held.resize(PARTITIONS, Vec::new());
            for row in start..start + of_date.len() {
                let (line, field_set, trade) = (block.lines[row], field_sets[row], trades.get(trade_codes[row]));
                points.clear();
                let labels = axes.each_ref().map(|axis| axis.as_ref().map_or(&[][..], |axis| axis.of(row)));
                let fault = faults.remove(&row).map(Box::new);
                match fault.map_or_else(|| self.place(field_set, labels, &values, row, &mut points), Err) {
                    Ok(count) => day.points += count,
                    Err(fault) => self.note(*fault, line)?,
                }
                let partition = &mut day.held[usize::from(partitions[trade_codes[row] as usize])];
                SensitivityRow { line, field_set, trade: trade.as_bytes(), points: &points }.write(partition);
                self.held_bytes += 16 + trade.len() + points.len();
            }
            start += of_date.len();
            self.gathered.days.insert(date, day);
        }
        (self.evidence, self.presumes_point) = (block.evidence, block.presumes_point);
        if self.held_bytes >= MOST_HELD_BYTES { self.set_aside() } else { Ok(()) }
    }

    fn note(&mut self, fault: Reject, line: u32) -> Result<(), Refusal> {
        let faults = &mut self.gathered.faults;
        faults.entry(line).or_insert(Reject { file: self.gathered.file.clone(), ..fault.on_line(line) });
        match faults.first_key_value() {
            Some((_, first)) if faults.len() > MOST_BAD_ROWS => Err(too_many(first.clone())),
            _ => Ok(()),
        }
    }

    fn set_aside(&mut self) -> Result<(), Refusal> {
        let keeps_room = self.gathered.days.len() == 1;
        for day in self.gathered.days.values_mut().filter(|day| day.held.iter().any(|partition| !partition.is_empty()))
        {
            day.runs.push(self.spill.set_aside(&mut day.held).map_err(unreadable)?);
            day.held.retain(|_| keeps_room);
        }
        self.held_bytes = 0;
        Ok(())
    }

    fn axis<'c>(&mut self, column: &'c Column, block: &CellBlock) -> Option<Axis<'c>> {
        let lists = column.as_lists()?;
        let distinct = ruleoff_column::SortKeys::new(lists.items.len()).groups_by([&*lists.items]);
        let label = |&item: &u32| {
            let code = self.labels.intern(&lists.items.shown(item as usize, Type::Text));
            self.label_lines.resize_with(self.labels.size(), || block.lines[lists.row_of(item as usize)]);
            code
        };
        let codes: Vec<u32> = distinct.first_rows.iter().map(label).collect();

        Some(Axis { lists, labels: distinct.ids.iter().map(|&group| codes[group as usize]).collect() })
    }

    /// Writes a row's points, and gives their number.
    #[inline]
    fn place(
        &mut self,
        field_set: u32,
        [first, second]: [&[u32]; 2],
        values: &[&Column],
        row: usize,
        points: &mut Vec<u8>,
    ) -> Result<usize, Box<Reject>> {
        let (measure, field_set) = (self.gathered.measure, &self.gathered.field_sets[field_set as usize]);
        let has_two_axes = field_set.factor.as_ref().map_err(Clone::clone)?.0.has_two_axes(measure);
        let second = if has_two_axes { second } else { &[] };
        let vectors = [0, 1].map(|index| values.get(index).and_then(|values| values.vector(row)).unwrap_or_default());
        let (vectors, count) = (&vectors[..values.len()], vectors[0].len());
        let [first, second] = match (first.len(), second.len()) {
            (0, tenors @ 1..) if count == tenors * self.prescribed.len() => [&self.prescribed[..], second],
            (tenors @ 1.., 0) if has_two_axes && count == tenors * self.prescribed.len() => {
                [first, &self.prescribed[..]]
            }
            _ => [first, second],
        };
        let is_grid = !second.is_empty() && count == first.len() * second.len();
        let fits = match (first.len(), second.len()) {
            (0, 0) => true,
            (tenors, others) => is_grid || tenors == count && (others == count || others == 0),
        };
        if !fits || count == 0 || vectors.iter().any(|vector| vector.len() != count) {
            return Err(miscount(measure, [first.len(), second.len()], has_two_axes, vectors));
        }
        let currency = self.gathered.text(field_set.of_vector[0]);
        if currency.is_none_or(|code| code.len() < 3) {
            let message = if currency.is_some() { "is no currency" } else { "it is empty" };
            let fault = Reject::new(message, "write a code such as EUR, or give --set currency=...");
            return Err(fault.in_cell(OF_VECTOR[0].1[measure as usize], currency).into());
        }
        for point in 0..count {
            let at = if is_grid { [point / second.len(), point % second.len()] } else { [point; 2] };
            let labels = [first.get(at[0]), second.get(at[1])].map(|label| label.copied().unwrap_or(NO_ROW));
            let place = *self.places.entry(labels).or_insert_with(|| {
                self.gathered.places.push(labels);
                self.gathered.places.len() as u32 - 1
            });
            write_point(points, place, vectors.iter().map(|vector| vector[point]));
        }
        Ok(count)
    }

    /// Tenors that are dates or numbers are read as the file's others are, and kept as `2024-01-31` and `0.5`.
    pub fn finish(mut self) -> Result<GatheredFile, Refusal> {
        self.set_aside()?;
        self.gathered.days.values_mut().for_each(|day| day.held = Vec::new());
        let mut labels: Vec<String> = (0..self.labels.size() as u32).map(|code| self.labels.get(code).into()).collect();
        for ty in [Type::Date, Type::Double].into_iter().filter(|_| self.gathered.measure != Measure::Curvature) {
            let is_open = |label: &str| {
                let is_figures = label.chars().all(|c| c.is_ascii_digit() || ".,eE+-".contains(c));
                Tenor::parse(label).is_none() && (ty == Type::Date || is_figures)
            };
            let mut cells = Cells::new(axes_and_values(self.gathered.measure)[0][0].1, ty, &[]);
            cells.extend(&Vec::from_iter(labels.iter().map(|label| if is_open(label) { label.as_str() } else { "" })));
            cells.add_evidence(&mut self.evidence, &|label| self.label_lines[label]);
            let read = cells.read(&self.evidence.settle(&self.mapping.layout, self.presumes_point)?).column;
            for (code, label) in labels.iter_mut().enumerate() {
                read.spelled(code, ty).into_iter().for_each(|spelled| *label = spelled);
            }
        }
        if let Some(code) = likely_days(&labels).filter(|_| self.gathered.measure != Measure::Curvature) {
            let label = &labels[code];
            let hint = format!("write {label}D or {label}Y; if it is days, give every tenor of the file its unit");
            let fault = Reject::new(format!("the tenor `{label}` may be days or years"), hint);
            return Err(fault.on_line(self.label_lines[code]).into());
        }
        Ok(GatheredFile { labels, ..self.gathered })
    }
}

/// Where one tenor without a unit is days, so are the file's others: beside 90, 30 cannot be taken for years.
fn likely_days(labels: &[String]) -> Option<usize> {
    let bare = |label: &String| label.parse::<f64>().ok().filter(|number| number.is_finite());
    let has_fraction = labels.iter().filter_map(bare).any(|years| years.fract() != 0.0);
    labels.iter().position(|label| bare(label).is_some_and(|years| years > MOST_BARE_YEARS[usize::from(has_fraction)]))
}

/// A column of lists, with each item's label.
struct Axis<'c> {
    lists: &'c ruleoff_column::Lists,
    labels: Vec<u32>,
}

impl Axis<'_> {
    #[inline]
    fn of(&self, row: usize) -> &[u32] {
        &self.labels[self.lists.range(row)]
    }
}

#[cold]
fn miscount(measure: Measure, labels: [usize; 2], has_two_axes: bool, vectors: &[&[f64]]) -> Box<Reject> {
    let [axes, values] = axes_and_values(measure);
    let axes = axes.iter().zip(labels).take(1 + usize::from(has_two_axes));
    let counts = axes.chain(values.iter().zip(vectors.iter().map(|vector| vector.len())));
    let counts = listed(counts.map(|((_, name), count)| format!("{} in {name}", counted(count, "value"))));
    let hint = match measure {
        _ if has_two_axes => "give a value for each pair of maturities, with the underlying's varying fastest",
        Measure::Curvature => "give an up and a down value for each risk weight",
        _ => "give one value for each tenor, with `;` between them",
    };
    Reject::new(format!("there are {counts}"), hint).into()
}

impl GatheredFile {
    pub(super) fn text(&self, code: u32) -> Option<&str> {
        (code != NO_ROW).then(|| self.texts.get(code))
    }

    /// Each date, with the number of its points.
    pub fn dates(&self) -> impl Iterator<Item = (Date, usize)> {
        self.days.iter().map(|(&date, day)| (date, day.points))
    }
}
