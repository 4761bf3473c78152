//! Takes the records of one type and mode. It sees which elements each has and lacks, which a table's columns cannot show.

use hashbrown::HashMap;
use ruleoff_schema::{EFFECTIVE_DATE, Kind, Publish, Table};

use super::record::is_read_directly;
use crate::format::header::squashed;
use crate::format::records::Element;
use crate::intake::Intake;
use crate::map::Mapping;
use crate::report::{Refusal, Reject};
use crate::rows::{KEEPS_DATE, KEEPS_ENTITY, LACKING_FACTOR};
use crate::spelling::cells::TRUE_NUMBER;

pub(crate) const QUANTITY_SCALE: &str = "quantityScale";
const PRICE_MULTIPLIER: &str = "priceMultiplier";

/// How the names end of elements whose figures are no amount.
const NO_AMOUNTS: [&str; 20] = [
    "id",
    "alias",
    "instance",
    "number",
    "nbr",
    "num",
    "sequence",
    "code",
    "type",
    "level",
    "flag",
    "indicator",
    "name",
    "description",
    "source",
    "date",
    "dt",
    "time",
    "timestamp",
    "classes",
];
const MOST_NAMES: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Amount,
    /// Nothing reads it, and its name may be an amount's.
    Unmapped,
    /// When an event happened, as opposed to when its record was sent.
    OwnDate,
    Multiplier,
    Scale,
    Exchange,
    Other,
}

pub(super) struct Roles {
    /// By squashed name.
    mapped: HashMap<String, Role>,
    /// By the names that records have had.
    met: HashMap<String, Role>,
    has_amounts: bool,
    may_keep_date: bool,
    may_keep_entity: bool,
}

/// A security master's numbers, such as a coupon, are not what its records are sent for.
fn is_amount(table: &Table, name: &str) -> bool {
    let is_number = table.column(name).is_some_and(|column| column.ty.is_number());
    is_number && !table.is_key(name) && (table.kind != Kind::Reference || table.max_age_days.is_some())
}

impl Roles {
    pub fn new(mapping: &Mapping, publish: &[Publish], tables: &[&Table]) -> Roles {
        let of = |role, names: Vec<&str>| names.into_iter().map(|name| (squashed(name), role)).collect::<Vec<_>>();
        let mut dates = mapping.wanted_for(|table, name| table.kind == Kind::Event && name == EFFECTIVE_DATE);
        if dates.iter().any(|&name| name != EFFECTIVE_DATE) {
            dates.retain(|&name| name != EFFECTIVE_DATE);
        }
        let has_remark = |remark: &str| !mapping.wanted_for(|_, name| name == remark).is_empty();
        let of_securities = |names| if has_remark(LACKING_FACTOR) { names } else { Vec::new() };
        Roles {
            may_keep_date: has_remark(KEEPS_DATE) && !dates.is_empty(),
            may_keep_entity: has_remark(KEEPS_ENTITY) && publish.iter().all(|publish| publish.requires.is_some()),
            has_amounts: tables.iter().any(|table| table.column_names().any(|name| is_amount(table, name))),
            met: HashMap::new(),
            mapped: [
                of(Role::Other, mapping.wanted()),
                of(Role::Amount, mapping.wanted_for(is_amount)),
                of(Role::OwnDate, dates),
                of(Role::Multiplier, of_securities(vec![PRICE_MULTIPLIER])),
                of(Role::Scale, of_securities(vec![QUANTITY_SCALE, "contractSize"])),
                of(Role::Exchange, mapping.wanted_for(|table, name| table.name == "prices" && name == "exchange")),
            ]
            .concat()
            .into_iter()
            .collect(),
        }
    }

    fn of(&mut self, name: &str) -> Role {
        if let Some(&role) = self.met.get(name) {
            return role;
        }
        let letters = squashed(name);
        let is_no_amount = is_read_directly(name) || NO_AMOUNTS.iter().any(|end| letters.ends_with(end));
        let role =
            self.mapped.get(&letters).copied().unwrap_or(if is_no_amount { Role::Other } else { Role::Unmapped });
        if self.met.len() < MOST_NAMES {
            self.met.insert(name.into(), role);
        }
        role
    }
}

pub(super) struct Section<'m, 'a> {
    pub intake: Intake<'m, 'a>,
    pub roles: Roles,
    /// Whether a record's meaning depends on stored rows.
    pub needs_completing: bool,
}

fn is_number(text: &str) -> bool {
    text.trim_start_matches(TRUE_NUMBER).replace(',', "").parse::<f64>().is_ok_and(f64::is_finite)
}

impl Section<'_, '_> {
    /// `fault` makes it a bad row.
    pub fn add(&mut self, mut element: Element, mut fault: Option<Reject>) -> Result<(), Refusal> {
        let (mut is_there, mut has_value) = ([false; Role::Other as usize + 1], [false; Role::Other as usize + 1]);
        for (name, value) in element.fields() {
            let role = self.roles.of(name) as usize;
            is_there[role] = true;
            has_value[role] |= !value.is_empty();
        }
        let deletes = element.get("procedureMode").is_some_and(|procedure| procedure.starts_with(['D', 'd']));
        if self.roles.has_amounts && !has_value[Role::Amount as usize] && !deletes && fault.is_none() {
            let amount =
                element.fields().find(|&(name, value)| self.roles.of(name) == Role::Unmapped && is_number(value));
            fault = amount.map(|(name, value)| {
                let hint = "give its column in eagleml.toml, as docs/eagleml.md shows";
                Reject::new("goes to no column, and nor does any other amount of the record", hint)
                    .in_cell(name, Some(value.trim_start_matches(TRUE_NUMBER)))
            });
        }
        let remarks = [
            (KEEPS_DATE, (self.roles.may_keep_date && !has_value[Role::OwnDate as usize]).then_some("kept")),
            (KEEPS_ENTITY, (self.roles.may_keep_entity && element.get("entityId").is_none()).then_some("kept")),
            (
                LACKING_FACTOR,
                match [Role::Multiplier, Role::Scale].map(|role| is_there[role as usize]) {
                    [true, false] => Some(QUANTITY_SCALE),
                    [false, true] => Some(PRICE_MULTIPLIER),
                    _ => None,
                },
            ),
        ];
        for (remark, value) in remarks.into_iter().filter_map(|(remark, value)| Some((remark, value?))) {
            element.push(&format!("ruleoff{remark}"), value);
            self.needs_completing = true;
        }
        self.needs_completing |= has_value[Role::Exchange as usize];
        self.intake.add_element(&element, fault)
    }
}
