//! Writes out what a model's file leaves implied, as the lookups and fields that one could have written by hand.

use ruleoff_schema::{Field, Located, Lookup, Model, ProjectError, Type};

use super::compiled::{CHECK, CompiledModel};
use super::origin::{ATTRIBUTE_DATE, EARLIER_CURRENCY, EARLIER_RATE, EVENT_DATE, IS_HELD, Origin, Start};

/// The lookup that gives an entity's base currency.
const OWNER: &str = "_entity";

/// `above` is the model that it is built from.
pub(super) fn written_out(model: &Model, start: &Start, above: Option<&CompiledModel>) -> Result<Model, ProjectError> {
    let (mut full, place) = (model.clone(), &model.from.place);
    let text = |value: String| Located { value, place: place.clone() };
    let lookup = |name: &str, table: &str, on| Lookup::new(text(name.into()), table, on);
    match &start.origin {
        Origin::Keys(_) => {
            let own = lookup(
                &start.base,
                &start.base,
                start.key.iter().map(|key| text(format!("\"{}\"", key.name))).collect(),
            );
            full.lookups.insert(0, Lookup { recast_at: model.own_rows_at, ..own });
            let is_own = |name: &&Located<String>| {
                !start.inputs.iter().any(|input| input.name == name.value)
                    && !model.fields.iter().any(|field| field.name.value == name.value)
            };
            let grouped =
                model.group_by.iter().flatten().filter(is_own).map(|name| Field::new(name.clone(), name.clone()));
            full.fields.splice(0..0, grouped);
            if let Some(also) = &model.also {
                let rest = model.filter.as_ref().map(|filter| format!(" and ({})", filter.value)).unwrap_or_default();
                full.filter = Some(Located {
                    value: format!("({IS_HELD} or ({})){rest}", also.value),
                    place: also.place.clone(),
                });
            }
        }
        Origin::Query(_) => {
            let is_free = |name: &str| {
                !start.key.iter().any(|key| key.name == name)
                    && !model.fields.iter().any(|field| field.name.value == name)
            };
            let column = |heading: &ruleoff_column::Heading| {
                let ty = Some(heading.ty).filter(|ty| matches!(ty, Type::Decimal { scale: ..12, .. }));
                Field { ty, ..Field::new(text(heading.name.clone()), text(format!("\"{}\"", heading.name))) }
            };
            full.fields.splice(0..0, start.inputs.iter().filter(|heading| is_free(&heading.name)).map(column));
        }
        Origin::Relation(_) => {}
    }
    for at in full
        .lookups
        .iter_mut()
        .filter_map(|lookup| lookup.at.as_mut())
        .filter(|at| model.reclass.is_some() && at.trim() == EVENT_DATE)
    {
        at.value = ATTRIBUTE_DATE.into();
    }
    add_twins(&mut full, above)?;
    if full.fields.iter().any(|field| field.expr.contains(OWNER)) {
        full.lookups.push(lookup(OWNER, "entities", vec![text("entity_id".into())]));
    }
    for check in &model.checks {
        let name = Located { value: format!("{CHECK}{}", check.name.value), place: check.name.place.clone() };
        full.fields.push(Field { ty: Some(Type::Boolean), ..Field::new(name, check.expr.clone()) });
    }
    Ok(full)
}

type Total = fn(&str) -> String;

/// A sum that fails over nulls and values, and one that is null then.
const TOTALS: [Total; 2] =
    [|term| format!("sum({term})"), |term| format!("case when count({term}) = count(*) then sum({term}) end")];

/// What an expression is just a total of, and in which way. It is given without spaces.
fn summed_in(plain: &str) -> Option<(&str, Total)> {
    let term = plain.split_once("sum(")?.1.rsplit_once(')')?.0;
    TOTALS.into_iter().find(|total| total(term).replace(' ', "") == plain).map(|total| (term, total))
}

/// Converts a row's amount at the row's own date; and the same in short. An amount from before a change of base currency
/// goes back into the currency that it was sent in, so that its twin is the same in the cells before and after the change.
fn at_own_date(model: &Model, amount: &str, currency: &str) -> [String; 2] {
    let plain = format!("fx({amount}, {OWNER}.base_currency, '{currency}', event_date)");
    let earlier = format!("fx({amount} / \"{EARLIER_RATE}\", \"{EARLIER_CURRENCY}\", '{currency}', event_date)");
    let full = format!("case when \"{EARLIER_CURRENCY}\" is null then {plain} else {earlier} end");
    [if model.query.is_some() { plain.clone() } else { full }, plain]
}

/// Each money field gets a twin for each reporting currency. One that takes or sums a column with twins does the same
/// with those, so that a total ties to its details.
fn add_twins(model: &mut Model, above: Option<&CompiledModel>) -> Result<(), ProjectError> {
    if model.currencies.is_empty() {
        model.currencies = above.map(|above| above.currencies.clone()).unwrap_or_default();
    }
    for mut field in std::mem::take(&mut model.fields) {
        let plain: String = field.expr.to_lowercase().split_whitespace().collect();
        let (summed, total) = summed_in(&plain).filter(|_| model.group_by.is_some()).unzip();
        let total = total.unwrap_or(TOTALS[0]);
        let is_sum_of_column = summed.is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        let taken =
            summed.or(Some(plain.as_str()).filter(|name| !model.fields.iter().any(|field| field.name.value == *name)));
        let taken = above.zip(taken).filter(|(above, name)| above.money.iter().any(|money| money == name));
        field.money |= taken.is_some();
        let twins: Vec<Field> = model
            .currencies
            .iter()
            .filter(|_| field.money)
            .map(|currency| {
                let suffix = currency.to_lowercase();
                let own = format!("\"{}\"", field.name.value);
                let (expr, known_as) = match taken.filter(|(above, _)| above.currencies.contains(currency)) {
                    Some((_, name)) if summed.is_some() => (total(&format!("{name}_{suffix}")), None),
                    Some((_, name)) => (format!("{name}_{suffix}"), None),
                    None if model.period.is_some() && is_sum_of_column => {
                        let [full, plain] = at_own_date(model, summed.unwrap_or_default(), currency);
                        (total(&full), Some(total(&plain)))
                    }
                    None if model.period.is_some() && model.group_by.is_none() => {
                        let [full, plain] = at_own_date(model, &own, currency);
                        (full, Some(plain))
                    }
                    None => (format!("fx({own}, {OWNER}.base_currency, '{currency}')"), None),
                };
                let text = |value| Located { value, place: field.expr.place.clone() };
                let name = Located { value: format!("{}_{suffix}", field.name.value), place: field.name.place.clone() };
                Field { name, expr: text(expr), known_as: known_as.map(text), money: false, ..field.clone() }
            })
            .collect();
        for added in [field].into_iter().chain(twins) {
            if model.fields.iter().any(|field| field.name.value == added.name.value) {
                return Err(added
                    .name
                    .place
                    .error(format!("`{}` is both a field and a currency's twin of another", added.name.value))
                    .hint("give the field another name"));
            }
            model.fields.push(added);
        }
    }
    Ok(())
}
