//! Files of vertices. The lines of one parameter set, class, measure and date become one row with a vector.

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_load::Reject;
use ruleoff_load::extension::{CellBlock, Delivery, Driver, Header, LINE, Mapping, Refusal, Terms, unreadable};
use ruleoff_schema::{DEFAULT_SOURCE, Date, DayCount, EFFECTIVE_DATE, SOURCE, Type};
use ruleoff_store::{FILE, STATED};

use super::field_sets::risk_class;
use super::kinds::AS_OF_DATE;
use super::{MEASURE, RISK_CLASS};
use crate::classes::{BCBS, Measure, RiskClass};
use crate::tenor::Tenor;

pub(crate) const TABLE: &str = "frtb.vertices";
pub(crate) const PARAMETER_SET: &str = "parameter_set";
const VERTICES: &str = "vertices";

/// The set, class, measure and date; and the first line and the vertices.
type Sets<'s> = BTreeMap<(&'s str, &'static str, Measure, Date), (u32, Vec<f64>)>;

pub(super) fn inputs(header: &Header) -> Vec<(&'static str, Type, bool)> {
    let class = if header.is_open || header.has("FRTB Risk Class") { "FRTB Risk Class" } else { "RiskClass" };
    let date = if header.has("Date") { "Date" } else { AS_OF_DATE };
    vec![
        ("Vertex", Type::Text, true),
        (class, Type::Text, true),
        ("Risk Measure", Type::Text, true),
        ("ParameterSet", Type::Text, false),
        (date, Type::Date, false),
        ("Index", Type::Integer, false),
    ]
}

/// Any fault refuses the file, since a set that lacks a vertex would move amounts to the others.
pub(super) fn delivery<'a>(
    driver: &Driver<'a>,
    file: &str,
    mapping: &Mapping,
    blocks: &[CellBlock],
) -> Result<Delivery<'a>, Refusal> {
    let mut sets = Sets::new();
    for block in blocks {
        if let Some((row, fault)) = block.faults().pop_first() {
            return Err(fault.on_line(block.lines[row]).into());
        }
        for (row, &line) in block.lines.iter().enumerate() {
            let text = |input: usize| block.columns[input].column.text(row);
            let wrong =
                |input: usize, fault: Reject| fault.in_cell(&mapping.inputs[input].name, text(input)).on_line(line);
            let years = match text(0).and_then(Tenor::parse) {
                Some(tenor @ Tenor::After { .. }) => tenor.years(Date::ALWAYS, DayCount::Actual365),
                _ => {
                    return Err(
                        wrong(0, Reject::new("is no vertex", "write years as 0.5, or a label such as 6M")).into()
                    );
                }
            };
            let class = risk_class(text(1)).map_err(|fault| wrong(1, *fault))?;
            let measure = text(2).and_then(Measure::named).filter(|&measure| measure != Measure::Curvature);
            let measure =
                measure.ok_or_else(|| wrong(2, Reject::new("is no measure with vertices", "write Delta or Vega")))?;
            let date = block.columns[4].column.date(row).unwrap_or(Date::ALWAYS);
            let (_, vertices) =
                sets.entry((text(3).unwrap_or(BCBS), class.name(), measure, date)).or_insert((line, Vec::new()));
            match vertices.binary_search_by(|known| known.total_cmp(&years)) {
                Ok(_) => return Err(wrong(0, Reject::new("stands twice in its set", "remove one of the lines")).into()),
                Err(place) => vertices.insert(place, years),
            }
        }
    }
    for (&(_, class, measure, _), (line, vertices)) in
        sets.iter().filter(|((set, ..), _)| set.eq_ignore_ascii_case(BCBS))
    {
        let built_in = RiskClass::named(class).map_or(&[][..], |class| class.vertices(measure));
        if vertices != built_in && !built_in.is_empty() {
            let message =
                format!("the {BCBS} vertices of {class} {} are {built_in:?}, and cannot be changed", measure.name());
            return Err(Reject::new(message, "give these another ParameterSet").on_line(*line).into());
        }
    }
    sets.retain(|(set, ..), _| !set.eq_ignore_ascii_case(BCBS));
    let mut delivery = Delivery::new(&driver.project.tables[TABLE], file, Terms::upsert());
    delivery.rows.add(driver.store, rows(&sets, file)).map_err(unreadable)?;
    Ok(delivery)
}

/// The built-in set, which every FRTB load stores unless it is there.
pub(crate) fn built_in() -> Rows {
    let all = RiskClass::ALL.into_iter().flat_map(|class| Measure::ALL.map(|measure| (class, measure)));
    let all = all
        .map(|(class, measure)| ((BCBS, class.name(), measure, Date::ALWAYS), (0, class.vertices(measure).to_vec())));
    rows(&all.filter(|(_, (_, vertices))| !vertices.is_empty()).collect(), BCBS)
}

fn rows(sets: &Sets, file: &str) -> Rows {
    let len = sets.len();
    let columns = [
        (PARAMETER_SET, Type::Text, Column::from_texts(sets.keys().map(|key| Some(key.0)))),
        (RISK_CLASS, Type::Text, Column::from_texts(sets.keys().map(|key| Some(key.1)))),
        (MEASURE, Type::Text, Column::from_texts(sets.keys().map(|key| Some(key.2.name())))),
        (EFFECTIVE_DATE, Type::Date, Column::whole(sets.keys().map(|key| key.3.days()).collect())),
        (VERTICES, Type::Vector, Column::from_vectors(sets.values().map(|(_, vertices)| Some(vertices)))),
        (LINE, Type::Integer, Column::whole(sets.values().map(|&(line, _)| line.into()).collect())),
        (SOURCE, Type::Text, Column::of_text(DEFAULT_SOURCE, len)),
        (STATED, Type::Text, Column::of_text(VERTICES, len)),
        (FILE, Type::Text, Column::of_text(file, len)),
    ];
    columns.into_iter().fold(Rows::new(len), |rows, (name, ty, column)| rows.with(Heading::new(name, ty), column))
}
