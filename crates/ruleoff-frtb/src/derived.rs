//! The columns of `frtb.delta` and `frtb.vega` that are worked out when they are read.

use ruleoff_column::{Column, Heading, Rows, Vectors};
use ruleoff_expr::Points;
use ruleoff_schema::{EFFECTIVE_DATE, Frtb, Table, Type};

use crate::classes::{Measure, RiskClass};
use crate::tenor::Tenor;

/// Null where the amounts lie on the built-in vertices already, or are one amount that has no vertex.
pub const TENORS: &str = "tenors";
pub const UNDERLYING_TENORS: &str = "underlying_tenors";
pub const AMOUNTS: &str = "amounts";

/// `wanted` of a table's rows, given a way to read its stored columns.
pub fn with_derived<E>(
    table: &Table,
    settings: Frtb,
    wanted: &[Heading],
    read: impl FnOnce(&[Heading]) -> Result<Rows, E>,
) -> Result<Rows, E> {
    let is_derived = |heading: &Heading| table.column(&heading.name).is_some_and(|column| column.is_derived);
    if !wanted.iter().any(is_derived) {
        return read(wanted);
    }
    let mut stored = Heading::of_table(table);
    let sources = [EFFECTIVE_DATE, "risk_class", TENORS, UNDERLYING_TENORS, AMOUNTS];
    stored.retain(|heading| !is_derived(heading) && (wanted.contains(heading) || sources.contains(&&*heading.name)));
    let mut rows = read(&stored)?;
    let measure = if table.name == Measure::Vega.table() { Measure::Vega } else { Measure::Delta };
    let vectors = Stored::new(&rows, measure, settings);
    for heading in wanted.iter().filter(|heading| is_derived(heading)) {
        let column = match heading.name.as_str() {
            "years" => vectors.axis(0, true),
            "underlying_years" => vectors.axis(1, true),
            "vertices" => vectors.axis(0, false),
            "underlying_vertices" => vectors.axis(1, false),
            _ => vectors.sensitivities(),
        };
        rows.set(heading.clone(), column);
    }
    Ok(rows.only(wanted))
}

struct Stored {
    settings: Frtb,
    classes: Column,
    /// By the code of a class: its vertices, and on each axis the vertex of each value.
    grids: Vec<(&'static [f64], [Vec<f64>; 2])>,
    /// On each axis, the years of the tenors that were sent.
    years: [Column; 2],
    amounts: Column,
}

/// Labels as vectors of years.
fn in_years(tenors: Column, dates: &Column, settings: Frtb) -> Column {
    let Some((lists, (codes, labels))) = tenors.as_lists().and_then(|lists| Some((lists, lists.items.as_text()?)))
    else {
        return tenors;
    };
    let parsed: Vec<Option<Tenor>> = labels.iter().map(Tenor::parse).collect();
    let mut years = vec![f64::NAN; codes.len()];
    for (row, date) in (0..tenors.len()).filter_map(|row| Some((row, dates.date(row)?))) {
        for item in lists.range(row) {
            years[item] = parsed[codes[item] as usize].map_or(f64::NAN, |tenor| tenor.years(date, settings.day_count));
        }
    }
    let items = Column::new(ruleoff_column::Values::Double(years.into()), None);
    Column::new(ruleoff_column::Values::List(lists.with_items(items)), tenors.nulls().cloned())
}

impl Stored {
    fn new(rows: &Rows, measure: Measure, settings: Frtb) -> Stored {
        let column = |name, ty| rows.column_or_nulls(&Heading::new(name, ty));
        let (classes, dates) = (column("risk_class", Type::Text), column(EFFECTIVE_DATE, Type::Date));
        let grid = |name: &str| match RiskClass::named(name)
            .map(|class| (class.vertices(measure), class.has_two_axes(measure)))
        {
            Some((vertices, true)) => {
                let firsts = vertices.iter().flat_map(|&vertex| vec![vertex; vertices.len()]);
                (vertices, [firsts.collect(), vertices.repeat(vertices.len())])
            }
            Some((vertices, false)) => (vertices, [vertices.to_vec(), Vec::new()]),
            None => Default::default(),
        };
        let grids = classes.as_text().into_iter().flat_map(|(_, names)| names.iter().map(grid)).collect();
        let years = [TENORS, UNDERLYING_TENORS].map(|name| in_years(column(name, Type::Labels), &dates, settings));
        Stored { settings, classes, grids, years, amounts: column(AMOUNTS, Type::Vector) }
    }

    fn grid(&self, row: usize) -> &(&'static [f64], [Vec<f64>; 2]) {
        &self.grids[self.classes.as_text().map_or(0, |(codes, _)| codes[row] as usize)]
    }

    /// Where on an axis each of the amounts is or, without `as_sent`, each of the sensitivities.
    fn axis(&self, axis: usize, as_sent: bool) -> Column {
        Column::from_vectors((0..self.amounts.len()).map(|row| {
            let ((vertices, axes), count) = (self.grid(row), self.amounts.vector(row)?.len());
            let has_tenors = !self.years[0].is_null(row);
            // Even in a class with two axes, the vega of inflation and of basis may have one.
            let has_one_axis = if has_tenors { self.years[1].is_null(row) } else { count == vertices.len() };
            match has_tenors {
                true if as_sent => self.years[axis].vector(row),
                false if count == 1 => None,
                _ if has_one_axis => (axis == 0).then_some(*vertices),
                _ => Some(&axes[axis][..]),
            }
            .filter(|vertices| !vertices.is_empty())
        }))
    }

    fn sensitivities(&self) -> Column {
        let (mut vectors, mut out) = (Vectors::default(), Vec::new());
        for row in 0..self.amounts.len() {
            let (amounts, underlying_years) = (self.amounts.vector(row), self.years[1].vector(row));
            let Some((years, amounts)) = self.years[0].vector(row).zip(amounts) else {
                vectors.push(amounts);
                continue;
            };
            let placed = Points { years, underlying_years, amounts }.onto(
                self.grid(row).0,
                self.settings.interpolation,
                &mut out,
            );
            vectors.push(placed.ok().map(|()| &out[..]));
        }
        vectors.finish()
    }
}
