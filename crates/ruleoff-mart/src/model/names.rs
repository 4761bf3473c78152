//! What a name in a model's expression means.

use ruleoff_expr::{Mention, SqlError};
use ruleoff_schema::{EFFECTIVE_DATE, ENTITY_ID, Model, Project, Type, suggestion};

use super::compiled::CompiledModel;
use super::lookups::FX;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Entity,
    Date,
    /// A column of `from`.
    Input(String),
    Field(usize),
    /// A column of a lookup.
    Looked(usize, String),
}

const DATE_NAMES: [&str; 3] = [EFFECTIVE_DATE, "run_date", "event_date"];

/// Resolves a name against the lookups and fields that are compiled so far, which are those above it.
pub(super) fn resolve(
    project: &Project,
    model: &Model,
    so_far: &CompiledModel,
    mention: &Mention,
) -> Result<(Slot, Type), SqlError> {
    let name = mention.name.as_str();
    let lookups = || so_far.lookups.iter().enumerate().filter(|&(index, _)| index != FX);
    let looked = |index: usize| {
        let lookup = &so_far.lookups[index];
        let is_unit = || project.tables[&lookup.table].column(name).is_some_and(|column| column.is_unit);
        Slot::Looked(lookup.units_from.filter(|_| is_unit()).unwrap_or(index), name.into())
    };
    if let Some(qualifier) = &mention.qualifier {
        if let Some((index, lookup)) = lookups().find(|(_, lookup)| lookup.name == *qualifier) {
            let unknown = || {
                SqlError::new(format!("`{}` has no column `{name}`", lookup.table))
                    .hint(suggestion(name, lookup.columns.iter().map(|heading| heading.name.as_str())))
            };
            return Ok((looked(index), lookup.type_of(name).ok_or_else(unknown)?));
        }
        // A model that has been renamed still answers to its first name, so that no expression has to change.
        if *qualifier != model.from.value && qualifier != project.stored_name(&model.from) {
            let hint = match model.lookups.iter().any(|lookup| lookup.name.value == *qualifier) {
                true => "a lookup can use only those above it".into(),
                false if lookups().next().is_none() => {
                    format!(
                        "declare it under [lookups], as in `{qualifier} = {{ table = \"TABLE\", on = \"COLUMN\" }}`"
                    )
                }
                false => suggestion(qualifier, lookups().map(|(_, lookup)| lookup.name.as_str())),
            };
            return Err(SqlError::new(format!("there is no lookup `{qualifier}` here")).hint(hint));
        }
    }
    let field = so_far.fields.iter().position(|field| field.heading.name == name);
    if let Some(index) = field.filter(|_| !mention.in_aggregate && mention.qualifier.is_none()) {
        return Ok((Slot::Field(index), so_far.fields[index].heading.ty));
    }
    let own = project.tables[&so_far.base].column(name).filter(|_| so_far.is_of_keys() && name != EFFECTIVE_DATE);
    match so_far.inputs.iter().find(|input| input.name == name) {
        Some(input) => Ok((Slot::Input(name.into()), input.ty)),
        None if own.is_some() => Ok((looked(super::SELF), own.map_or(Type::Text, |column| column.ty))),
        None if name == ENTITY_ID => Ok((Slot::Entity, Type::Text)),
        None if DATE_NAMES.contains(&name) => Ok((Slot::Date, Type::Date)),
        None => {
            let hint = if field.is_some() {
                format!(
                    "inside an aggregate a name is a column of `{}`, so write the field's expression out",
                    model.from.value
                )
            } else if model.fields.iter().any(|field| field.name.value == name) {
                "a field can be used only by the fields below it".into()
            } else {
                let fields = so_far.fields.iter().map(|field| &field.heading);
                suggestion(
                    name,
                    so_far
                        .inputs
                        .iter()
                        .chain(fields)
                        .map(|heading| heading.name.as_str())
                        .chain([ENTITY_ID, EFFECTIVE_DATE]),
                )
            };
            Err(SqlError::new(format!(
                "`{name}` is neither a column of `{}` nor a field that can be used here",
                model.from.value
            ))
            .hint(hint))
        }
    }
}
