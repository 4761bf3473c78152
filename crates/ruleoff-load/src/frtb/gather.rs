//! Cuts one file's rows of sensitivities down to slips, and keeps what they have in common once.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use ruleoff_column::{Column, Groups, Interner, NO_ROW, Rows};
use ruleoff_frtb::{Measure, RiskClass, Tenor};
use ruleoff_schema::{Date, EFFECTIVE_DATE, Table, Type, counted, listed};

use super::kinds::{AS_OF_DATE, CURRENCY, Field, OF_FACTOR, OF_UNDERLYING, OF_VECTOR, PV_APPLIED, axes_and_values};
use super::piles::{PILES, Piles, Run, Slip, pile_of, write_point};
use crate::intake::Sheet;
use crate::map::{MOST_BAD_ROWS, Mapping, mangled_keys, too_many};
use crate::read::{Header, squashed};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::{Cells, Evidence};

const MOST_HELD_BYTES: usize = 8 << 20;
const TRADE_ID: &str = "TradeId";
const OF_KEY: [Field; 2] = [(super::RISK_CLASS, &["RiskClass"]), (super::RISK_FACTOR, &["RiskFactor"])];

/// All that some rows say but their trade and their values. Texts are codes, and [`NO_ROW`] is blank.
pub(super) struct Profile {
    pub date: Date,
    /// Where it first stands.
    pub line: u32,
    /// The class and the risk factor, or why they are not known.
    pub factor: Result<(RiskClass, u32), Box<Reject>>,
    pub of_factor: [u32; OF_FACTOR.len()],
    pub of_underlying: [u32; OF_UNDERLYING.len()],
    pub of_vector: [u32; OF_VECTOR.len()],
}

pub(crate) struct Gathered {
    pub measure: Measure,
    pub(super) file: String,
    pub(super) texts: Interner,
    pub(super) profiles: Vec<Profile>,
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
    gathered: Gathered,
    mapping: &'g Mapping<'g>,
    constants: &'g Rows,
    piles: &'g Piles,
    profiles: HashMap<(Date, Vec<u32>), u32>,
    places: HashMap<[u32; 2], u32>,
    labels: Interner,
    /// Where each first stands.
    label_lines: Vec<u32>,
    evidence: Evidence,
    presumes_point: bool,
    held_bytes: usize,
}

fn fields() -> impl Iterator<Item = Field> {
    OF_KEY.into_iter().chain(OF_FACTOR).chain(OF_UNDERLYING).chain(OF_VECTOR)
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
                _ => (names, stored == super::RISK_CLASS),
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

    pub fn new(measure: Measure, file: &str, mapping: &'g Mapping, constants: &'g Rows, piles: &'g Piles) -> Self {
        let (texts, profiles, labels, faults, days) = Default::default();
        Gatherer {
            gathered: Gathered {
                measure,
                file: file.into(),
                texts,
                profiles,
                places: vec![[NO_ROW; 2]],
                labels,
                faults,
                days,
            },
            mapping,
            constants,
            piles,
            profiles: HashMap::new(),
            places: HashMap::from([([NO_ROW; 2], 0)]),
            labels: Interner::default(),
            label_lines: Vec::new(),
            evidence: Evidence::default(),
            presumes_point: true,
            held_bytes: 0,
        }
    }

    /// What `--set` gives, or else the first of `names` that has a value.
    fn column(&self, sheet: &Sheet, (stored, names): (&str, &[&str]), ty: Type) -> Option<Column> {
        let constant = self.constants.get(stored).map(|constant| constant.repeated(0, sheet.lines.len()));
        let given = names.iter().filter_map(|name| sheet.named(self.mapping, name).cloned());
        constant.or_else(|| given.reduce(|first, second| first.or(ty, &second)))
    }

    pub fn add(&mut self, sheet: Sheet) -> Result<(), Refusal> {
        let (len, mut faults) = (sheet.lines.len(), sheet.faults());
        if let Some((row, fault, _)) = sheet.spoilt.iter().find(|(.., is_ragged)| *is_ragged) {
            return Err(of_no_trade(fault.clone(), sheet.lines[*row as usize]));
        }
        let mut needed = |stored, name, ty| {
            let column = self.column(&sheet, (stored, &[name]), ty).unwrap_or(Column::all_null(ty, len));
            let empty = column.null_rows().next().map(|row| {
                let unread = faults.remove(&row).filter(|_| ty == Type::Date);
                (row, unread.unwrap_or(Reject::new("it is empty", "fill it in").in_cell(name, None)))
            });
            match empty.or_else(|| mangled_keys(name, &column).into_iter().next()) {
                Some((row, fault)) => Err(of_no_trade(fault, sheet.lines[row])),
                None => Ok(column),
            }
        };
        let (dates, trades) = (needed(EFFECTIVE_DATE, AS_OF_DATE, Type::Date)?, needed("", TRADE_ID, Type::Text)?);
        let profiles = self.profiles_of(&sheet, &dates);
        let [axes, values] = axes_and_values(self.gathered.measure)
            .map(|columns| columns.iter().map(|&(_, name)| sheet.named(self.mapping, name)).collect::<Vec<_>>());
        let axes = [0, 1].map(|axis| axes.get(axis).copied().flatten().and_then(|column| self.axis(column, &sheet)));
        let values: Vec<&Column> = values.into_iter().flatten().collect();
        let (Some((trade_codes, trades)), Some(days)) = (trades.as_text(), dates.as_wholes()) else { return Ok(()) };
        let piles: Vec<u8> = trades.iter().map(|trade| pile_of(trade) as u8).collect();

        let (mut points, mut start) = (Vec::new(), 0);
        for of_date in days.chunk_by(|a, b| a == b) {
            let date = Date::from_days(of_date[0]);
            let mut day = self.gathered.days.remove(&date).unwrap_or_default();
            day.held.resize(PILES, Vec::new());
            for row in start..start + of_date.len() {
                let (line, profile, trade) = (sheet.lines[row], profiles[row], trades.get(trade_codes[row]));
                points.clear();
                let labels = axes.each_ref().map(|axis| axis.as_ref().map_or(&[][..], |axis| axis.of(row)));
                let fault = faults.remove(&row).map(Box::new);
                match fault.map_or_else(|| self.place(profile, labels, &values, row, &mut points), Err) {
                    Ok(count) => day.points += count,
                    Err(fault) => self.note(*fault, line)?,
                }
                let pile = &mut day.held[usize::from(piles[trade_codes[row] as usize])];
                Slip { line, profile, trade: trade.as_bytes(), points: &points }.write(pile);
                self.held_bytes += 16 + trade.len() + points.len();
            }
            start += of_date.len();
            self.gathered.days.insert(date, day);
        }
        (self.evidence, self.presumes_point) = (sheet.evidence, sheet.presumes_point);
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
        for day in self.gathered.days.values_mut().filter(|day| day.held.iter().any(|pile| !pile.is_empty())) {
            day.runs.push(self.piles.set_aside(&mut day.held).map_err(unreadable)?);
            day.held.retain(|_| keeps_room);
        }
        self.held_bytes = 0;
        Ok(())
    }

    /// Each row's profile.
    fn profiles_of(&mut self, sheet: &Sheet, dates: &Column) -> Vec<u32> {
        let (len, is_curvature) = (sheet.lines.len(), self.gathered.measure == Measure::Curvature);
        let column = |field: Field| match (field.0, self.column(sheet, field, Type::Text)) {
            (PV_APPLIED, applied) if is_curvature => {
                let is_applied = |row| applied.as_ref().is_some_and(|applied| applied.is_true(row));
                Some(Column::from_texts((0..len).map(|row| Some(if is_applied(row) { "Y" } else { "N" }))))
            }
            (_, column) => column.filter(|column| column.null_count() < len),
        };
        let columns: Vec<Option<Column>> = fields().map(column).collect();
        let groups = Groups::by(len, columns.iter().flatten().chain([dates]));
        let mut recoded = |((stored, _), column): (Field, &Option<Column>)| {
            let texts = column.iter().filter_map(Column::as_text).flat_map(|(_, texts)| texts.iter());
            let intern = |text: &str| match stored.ends_with(CURRENCY) {
                true => self.gathered.texts.intern(&text.to_uppercase()),
                false => self.gathered.texts.intern(text),
            };
            texts.map(intern).collect::<Vec<u32>>()
        };
        let recoded: Vec<Vec<u32>> = fields().zip(&columns).map(&mut recoded).collect();
        let (mut numbers, mut key) = (Vec::with_capacity(groups.count()), (Date::ALWAYS, Vec::new()));
        for row in groups.first_rows.iter().map(|&row| row as usize) {
            let code = |(column, recoded): (&Option<Column>, &Vec<u32>)| {
                let texts = column.as_ref().filter(|column| !column.is_null(row)).and_then(Column::as_text);
                texts.map_or(NO_ROW, |(codes, _)| recoded[codes[row] as usize])
            };
            key.0 = dates.date(row).unwrap_or(Date::ALWAYS);
            key.1.splice(.., columns.iter().zip(&recoded).map(code));
            numbers.push(self.profiles.get(&key).copied().unwrap_or_else(|| {
                let profile = self.profile(key.0, sheet.lines[row], &key.1);
                self.gathered.profiles.push(profile);
                *self.profiles.entry(key.clone()).or_insert(self.gathered.profiles.len() as u32 - 1)
            }));
        }
        groups.ids.iter().map(|&group| numbers[group as usize]).collect()
    }

    fn profile(&mut self, date: Date, line: u32, codes: &[u32]) -> Profile {
        let mut rest = codes[OF_KEY.len()..].iter().copied();
        let mut next = |_| rest.next().unwrap_or(NO_ROW);
        let of_factor = std::array::from_fn(&mut next);
        let (of_underlying, of_vector) = (std::array::from_fn(&mut next), std::array::from_fn(&mut next));
        Profile { date, line, factor: self.factor(codes[0], codes[1], of_factor), of_factor, of_underlying, of_vector }
    }

    fn factor(&mut self, class: u32, name: u32, of_factor: [u32; 4]) -> Result<(RiskClass, u32), Box<Reject>> {
        let (gathered, [underlying, ty, location, counter]) = (&mut self.gathered, of_factor);
        let class =
            risk_class(gathered.text(class)).map_err(|fault| fault.in_cell("RiskClass", gathered.text(class)))?;
        let qualifier = match class {
            RiskClass::Commodity => location,
            RiskClass::Fx => counter,
            RiskClass::Equity if gathered.measure != Measure::Delta => NO_ROW,
            _ => ty,
        };
        let parts = if name == NO_ROW { [underlying, qualifier] } else { [name, NO_ROW] };
        let name = parts.iter().map_while(|&part| gathered.text(part)).collect::<Vec<_>>().join(" ");
        let empty = Reject::new("it is empty, and there is no Underlying to make it of", "fill one of them in");
        let fault = name.is_empty().then(|| empty.in_cell("RiskFactor", None));
        match fault.or_else(|| Some(mangled_keys("RiskFactor", &Column::of_text(&name, 1)).pop()?.1)) {
            Some(fault) => Err(fault.into()),
            None => Ok((class, gathered.texts.intern(&name))),
        }
    }

    fn axis<'c>(&mut self, column: &'c Column, sheet: &Sheet) -> Option<Axis<'c>> {
        let lists = column.as_lists()?;
        let distinct = Groups::by(lists.items.len(), [&*lists.items]);
        let label = |&item: &u32| {
            let code = self.labels.intern(&lists.items.shown(item as usize, Type::Text));
            self.label_lines.resize_with(self.labels.size(), || sheet.lines[lists.row_of(item as usize)]);
            code
        };
        let codes: Vec<u32> = distinct.first_rows.iter().map(label).collect();

        Some(Axis { lists, labels: distinct.ids.iter().map(|&group| codes[group as usize]).collect() })
    }

    /// Writes a row's points, and gives their number.
    #[inline]
    fn place(
        &mut self,
        profile: u32,
        [first, second]: [&[u32]; 2],
        values: &[&Column],
        row: usize,
        points: &mut Vec<u8>,
    ) -> Result<usize, Box<Reject>> {
        let (measure, profile) = (self.gathered.measure, &self.gathered.profiles[profile as usize]);
        let has_two_axes = profile.factor.as_ref().map_err(Clone::clone)?.0.has_two_axes(measure);
        let second = if has_two_axes { second } else { &[] };
        let vectors = [0, 1].map(|index| values.get(index).and_then(|values| values.vector(row)).unwrap_or_default());
        let (vectors, count) = (&vectors[..values.len()], vectors[0].len());
        let is_grid = !second.is_empty() && count == first.len() * second.len();
        let fits = match (first.len(), second.len()) {
            (0, 0) => true,
            (tenors, others) => is_grid || tenors == count && (others == count || !has_two_axes),
        };
        if !fits || count == 0 || vectors.iter().any(|vector| vector.len() != count) {
            return Err(miscount(measure, [first.len(), second.len()], has_two_axes, vectors));
        }
        let currency = self.gathered.text(profile.of_vector[0]);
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
    pub fn finish(mut self) -> Result<Gathered, Refusal> {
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
            cells.testify(&mut self.evidence, &|label| self.label_lines[label]);
            let read = cells.read(&self.evidence.settle(&self.mapping.layout, self.presumes_point)?).column;
            for (code, label) in labels.iter_mut().enumerate() {
                read.spelled(code, ty).into_iter().for_each(|spelled| *label = spelled);
            }
        }
        Ok(Gathered { labels, ..self.gathered })
    }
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

pub(super) fn risk_class(name: Option<&str>) -> Result<RiskClass, Box<Reject>> {
    name.and_then(RiskClass::named).ok_or_else(|| {
        let message = if name.is_some() { "is no risk class" } else { "it is empty" };
        Reject::new(message, format!("write one of {}", RiskClass::ALL.map(RiskClass::name).join(", "))).into()
    })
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

impl Gathered {
    pub(super) fn text(&self, code: u32) -> Option<&str> {
        (code != NO_ROW).then(|| self.texts.get(code))
    }

    /// Each date, with the number of its points.
    pub fn dates(&self) -> impl Iterator<Item = (Date, usize)> {
        self.days.iter().map(|(&date, day)| (date, day.points))
    }
}
