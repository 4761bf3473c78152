//! Compiles one model's file.

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_expr::{Compiler, Expression, SqlError, Syntax, Wanted};
use ruleoff_schema::{
    EFFECTIVE_DATE, ENTITY_ID, Field, Fingerprint, Kind, Located, Model, Project, ProjectError, Table, TableColumn,
    Type, suggestion,
};

use super::Audience;
use super::compiled::{CHECK, CompiledCheck, CompiledField, CompiledModel, Reclass};
use super::definition::of_dates;
use super::lookups::FX;
use super::needs::Needs;
use super::origin::{ATTRIBUTE_DATE, EVENT_DATE, Origin, Start, column};
use super::reads::base_reads;
use super::relation::Relation;
use super::{Slot, names};

type Result<T> = std::result::Result<T, ProjectError>;

/// `models` are those that are compiled already.
pub(super) fn model(
    project: &Project,
    compiler: &Compiler,
    model: &Model,
    start: Start,
    models: &[CompiledModel],
) -> Result<CompiledModel> {
    let Start { origin, base, parent, inputs, key: input_key, definition } = start;
    if matches!(origin, Origin::Relation(Relation::Cells(_))) && model.sources.contains_key(&base) {
        let error =
            model.from.place.error(format!("a source rule for `{base}` has no effect on a model built from another"));
        return Err(error.hint(format!("give it to the model that is built from `{base}`")));
    }
    if parent.is_some() && !model.composites {
        return Err(model
            .from
            .place
            .error("`composites` has no effect here")
            .hint(format!("give it to `{}`", model.from.value)));
    }
    let definition = model.ignore_sources.iter().fold(definition, Fingerprint::and);
    let compiled = CompiledModel {
        name: model.name.clone(),
        stored_as: model.stored_as.clone(),
        base_reads: base_reads(project, model, &origin),
        from: model.from.value.clone(),
        base_sources: project.source_rule(&base, Some(model)),
        base,
        parent,
        origin,
        is_parent: false,
        stage: 0,
        dates: model.dates,
        since: model.since,
        audience: model.entities.as_ref().map(|text| Audience::compile(project, compiler, text)).transpose()?,
        has_composites: model.composites,
        period: model.period,
        reclass: None,
        is_for_whole_table: false,
        checks: model
            .checks
            .iter()
            .map(|check| CompiledCheck {
                name: check.name.value.clone(),
                field: format!("{CHECK}{}", check.name.value),
                blocks_close: check.blocks_close,
            })
            .collect(),
        money: model.fields.iter().filter(|field| field.money).map(|field| field.name.value.clone()).collect(),
        currencies: model.currencies.clone(),
        inputs,
        key: input_key.clone(),
        input_key,
        grouping: None,
        shared_grouping: None,
        slots: Vec::new(),
        operands: BTreeSet::new(),
        filters: Vec::new(),
        lookups: Vec::new(),
        fields: Vec::new(),
        rows_needs: Needs::default(),
        rows_definition: definition,
        filter_definition: definition,
        definition: Fingerprint::default(),
    };
    let mut draft = Draft { project, compiler, model, models, compiled, outside_aggregates: Vec::new() };
    draft.add_fx();
    model.lookups.iter().try_for_each(|lookup| draft.add_lookup(lookup))?;
    model.filter.iter().try_for_each(|filter| draft.add_filter(filter))?;
    model.fields.iter().try_for_each(|field| draft.add_field(field))?;
    model.reclass.iter().try_for_each(|reclass| draft.add_reclass(reclass))?;
    draft.compiled.filter_definition = draft.compiled.rows_definition;
    model.group_by.iter().try_for_each(|names| draft.group_by(names))?;
    draft.spare_unread_units();
    Ok(draft.finish())
}

pub(super) struct Draft<'a> {
    pub project: &'a Project,
    compiler: &'a Compiler,
    pub model: &'a Model,
    pub models: &'a [CompiledModel],
    pub compiled: CompiledModel,
    /// For each field, its text and the slots that it names outside any aggregate.
    outside_aggregates: Vec<(&'a Located<String>, Vec<usize>)>,
}

pub(super) struct Compiled {
    pub expression: Expression,
    pub needs: Needs,
    pub definition: Fingerprint,
    outside_aggregates: Vec<usize>,
}

impl<'a> Draft<'a> {
    fn expression(&mut self, syntax: &Syntax, text: &Located<String>, wanted: Wanted) -> Result<Compiled> {
        let (mut slots, mut outside_aggregates) = (std::mem::take(&mut self.compiled.slots), Vec::new());
        let mut operands = std::mem::take(&mut self.compiled.operands);
        let expression = self.compiler.compile(syntax, wanted, &mut |mention| {
            let (slot, ty) = names::resolve(self.project, self.model, &self.compiled, mention)?;
            let is_operand =
                mention.is_operand && self.looked_column(&slot).is_some_and(|(_, column)| column.needed.is_some());
            let is_known = |&index: &usize| slots[index] == slot && operands.contains(&index) == is_operand;
            let index = (0..slots.len()).find(is_known).unwrap_or(slots.len());
            operands.extend(is_operand.then_some(index));
            slots.extend((index == slots.len()).then_some(slot));
            outside_aggregates.extend((!mention.in_aggregate).then_some(index));
            Ok((index, ty))
        });
        (self.compiled.slots, self.compiled.operands) = (slots, operands);
        let expression = expression.map_err(|error| error.at(text))?;
        let (mut needs, mut definition) = (Needs::default(), Fingerprint::of(syntax).and(expression.ty));
        let rates =
            ["from_currency", "to_currency", "rate", EFFECTIVE_DATE].map(|column| Slot::Looked(FX, column.into()));
        let rates = rates.iter().filter(|_| expression.uses.fx);
        let mut named: Vec<&Slot> = Vec::new();
        for slot in expression.slots.iter().map(|&slot| &self.compiled.slots[slot]) {
            named.extend((!named.contains(&slot)).then_some(slot));
        }
        for slot in named.into_iter().chain(rates) {
            definition = match slot {
                Slot::Entity | Slot::Date => definition.and("cell"),
                Slot::Input(name) => {
                    needs.inputs.insert(name.clone());
                    // How a composite scales it.
                    let table = self.project.tables.get(&self.compiled.from);
                    definition.and("column").and_all(table.map(|table| table.meaning(|column| column == name)))
                }
                Slot::Field(index) => {
                    needs.fields.insert(*index);
                    definition.and("field")
                }
                Slot::Looked(index, column) => {
                    let lookup = &self.compiled.lookups[*index];
                    needs.add(&lookup.needs);
                    needs.looked.entry(*index).or_default().insert(column.clone());
                    let defaults = self.looked_column(slot).map(|(table, column)| table.defaults_of(column));
                    definition.and(lookup.definition).and_all(defaults.unwrap_or_default())
                }
            };
        }
        self.compiled.lookups[FX].any_date |= expression.uses.dated_fx;
        Ok(Compiled { expression, needs, definition, outside_aggregates })
    }

    fn looked_column(&self, slot: &Slot) -> Option<(&'a Table, &'a TableColumn)> {
        let Slot::Looked(lookup, column) = slot else { return None };
        let table = self.project.tables.get(&self.compiled.lookups[*lookup].table)?;
        Some((table, table.column(column)?))
    }

    /// An expression that has a value for each row of `from`.
    pub fn per_row(&mut self, syntax: &Syntax, text: &Located<String>, ty: Type) -> Result<Compiled> {
        let compiled = self.expression(syntax, text, Wanted::Exactly(ty))?;
        if compiled.expression.uses.aggregate {
            let error = text.place.error("an aggregate cannot be used here");
            return Err(error.hint("group in this model, and filter or look up in one that is built from it"));
        }
        Ok(compiled)
    }

    /// Conditions on the row's own columns go first, so that a row which they drop need not be found by any lookup.
    fn add_filter(&mut self, text: &Located<String>) -> Result<()> {
        let syntax = parse(text)?;
        let whole = self.per_row(&syntax, text, Type::Boolean)?;
        self.compiled.rows_needs.add(&whole.needs);
        self.compiled.rows_definition = self.compiled.rows_definition.and(whole.definition);
        // A window function must see the rows that other conditions drop.
        let mut conditions = match whole.expression.uses.window {
            true => vec![whole],
            false => {
                syntax.conjuncts().iter().map(|part| self.per_row(part, text, Type::Boolean)).collect::<Result<_>>()?
            }
        };
        conditions.sort_by_key(|condition| !condition.needs.looked.is_empty());
        self.compiled.filters = conditions.into_iter().map(|condition| condition.expression).collect();
        Ok(())
    }

    fn add_field(&mut self, field: &'a Field) -> Result<()> {
        let name = field.name.as_str();
        let wanted = field.ty.map_or(Wanted::Any, Wanted::Exactly);
        let mut compiled = self.expression(&parse(&field.expr)?, &field.expr, wanted)?;
        if let Some(text) = &field.known_as {
            compiled.definition = self.expression(&parse(text)?, text, wanted)?.definition;
        }
        let is_grouped = self.model.group_by.is_some();
        if compiled.expression.uses.aggregate && !is_grouped {
            let error = field.expr.place.error("an aggregate needs `group_by`");
            return Err(error.hint("add `group_by = []` for one row per cell, or `over ()` to keep the rows"));
        }
        let given = match name {
            ENTITY_ID => Some(Slot::Entity),
            EFFECTIVE_DATE => Some(Slot::Date),
            _ => {
                (!is_grouped && self.compiled.key.iter().any(|key| key.name == name)).then(|| Slot::Input(name.into()))
            }
        };
        if let Some(given) = given {
            if compiled.expression.as_slot().is_some_and(|slot| self.compiled.slots[slot] == given) {
                return Ok(());
            }
            return Err(field
                .name
                .place
                .error(format!("every row already has `{name}`"))
                .hint("give the field another name"));
        }
        self.outside_aggregates.push((&field.expr, compiled.outside_aggregates));
        self.compiled.fields.push(CompiledField {
            heading: Heading::new(name, compiled.expression.ty),
            text: field.known_as.as_ref().unwrap_or(&field.expr).value.clone(),
            expression: compiled.expression,
            required: field.required,
            is_key: false,
            needs: compiled.needs,
            definition: compiled.definition.and(field.required),
        });
        Ok(())
    }

    /// The attributes decide which rows there are, as a `where` does.
    fn add_reclass(&mut self, reclass: &ruleoff_schema::Reclass) -> Result<()> {
        let (model, from) = (&mut self.compiled, &self.model.from);
        let columns = |names: &[Located<String>]| {
            names.iter().map(|name| column(&model.inputs, name, from)).collect::<Result<Vec<_>>>()
        };
        let (key, amounts) = (columns(&reclass.key)?, columns(&reclass.amounts)?);
        if let Some((name, _)) = reclass.amounts.iter().zip(&amounts).find(|(_, amount)| !amount.ty.is_number()) {
            return Err(name.place.error(format!("`{}` is not a number", name.value)));
        }
        let given: Vec<&str> = key.iter().map(|key| key.name.as_str()).chain([EVENT_DATE, ATTRIBUTE_DATE]).collect();
        let (mut attributes, filtered) = (Vec::new(), model.rows_needs.looked.clone());
        for name in &reclass.attributes {
            let fields: Vec<Heading> = model.fields.iter().map(|field| field.heading.clone()).collect();
            let heading = column(&fields, name, &Located { value: "this model's fields".into(), ..name.clone() })?;
            attributes.extend(fields.iter().position(|field| *field == heading));
            for field in model
                .with_dependencies(attributes.iter().copied().collect())
                .into_iter()
                .map(|index| &model.fields[index])
            {
                let uses = &field.expression.uses;
                if uses.aggregate
                    || uses.window
                    || field.needs.inputs.iter().any(|input| !given.contains(&input.as_str()))
                {
                    let error = name
                        .place
                        .error(format!("`{}` must follow from the reclass key and the date alone", name.value));
                    return Err(error.hint("add the columns that it reads to `key`"));
                }
                let is_filtered = |(lookup, columns): (&usize, &BTreeSet<String>)| {
                    filtered.get(lookup).is_some_and(|theirs| !theirs.is_disjoint(columns))
                };
                if field.needs.looked.iter().any(is_filtered) {
                    let error =
                        name.place.error(format!("`where` reads `{}`, whose changes would escape it", name.value));
                    return Err(error.hint("filter in a model that is built from this one"));
                }
                model.rows_needs.add(&field.needs);
                model.rows_definition = model.rows_definition.and(field.definition);
            }
        }
        let read: Vec<String> =
            given.into_iter().map(String::from).chain(amounts.iter().map(|amount| amount.name.clone())).collect();
        model.rows_definition = model.rows_definition.and("reclass").and_all(&read);
        model.rows_needs.inputs.extend(read);
        model.rows_needs.fields.clear();
        model.reclass = Some(Reclass { key, attributes, amounts });
        Ok(())
    }

    fn group_by(&mut self, names: &[Located<String>]) -> Result<()> {
        let model = &mut self.compiled;
        let (mut grouping, mut key) = (Vec::new(), Vec::new());
        model.rows_definition = model.rows_definition.and("grouped");
        for name in names.iter().filter(|name| name.value != ENTITY_ID && name.value != EFFECTIVE_DATE) {
            let input = model.inputs.iter().find(|input| input.name == name.value);
            match (model.fields.iter().position(|field| field.heading.name == name.value), input) {
                (Some(index), _) => {
                    for field in model.with_dependencies([index].into()).into_iter().map(|index| &model.fields[index]) {
                        if field.expression.uses.aggregate {
                            return Err(name
                                .place
                                .error(format!("`{}` holds an aggregate, and cannot be grouped by", name.value)));
                        }
                        model.rows_needs.add(&field.needs);
                        model.rows_definition = model.rows_definition.and(field.definition);
                    }
                    model.fields[index].is_key = true;
                    grouping.push(Slot::Field(index));
                    key.push(model.fields[index].heading.clone());
                }
                (None, Some(input)) => {
                    model.rows_needs.inputs.insert(input.name.clone());
                    grouping.push(Slot::Input(input.name.clone()));
                    key.push(input.clone());
                }
                (None, None) => {
                    let known = model.inputs.iter().chain(model.fields.iter().map(|field| &field.heading));
                    let error = name
                        .place
                        .error(format!("`{}` is neither a column of `{}` nor a field", name.value, model.from));
                    return Err(error.hint(suggestion(name, known.map(|heading| heading.name.as_str()))));
                }
            }
        }
        model.rows_needs.fields.clear();
        (model.grouping, model.key) = (Some(grouping), key);
        for (index, _) in model.stored_fields() {
            let (text, slots) = &self.outside_aggregates[index];
            if let Some(name) = slots.iter().find_map(|&slot| model.varying_within_groups(slot)) {
                let error = SqlError::new(format!("`{name}` can differ among the rows of a group"));
                return Err(error
                    .hint("name this field in `group_by`, or put an aggregate such as sum() or max() around it")
                    .at(text));
            }
        }
        Ok(())
    }

    fn finish(self) -> CompiledModel {
        let mut model = self.compiled;
        let key = model.key.iter().map(|key| &key.name);
        model.rows_definition = model.rows_definition.and_all(key);
        // Which of an event's sources counts it depends on the rule. For snapshots the cell records the batch itself.
        if model.table_relation().is_some() && self.project.tables[&model.base].kind == Kind::Event {
            model.rows_definition = model.rows_definition.and_all(&model.base_sources.0);
        }
        let fields = model.fields.iter().map(|field| field.definition.and(&field.heading.name));
        let lookups = model.lookups.iter().map(|lookup| lookup.definition.and_all(&lookup.sources.0));
        model.definition = model
            .rows_definition
            .and_all(&model.base_sources.0)
            .and(of_dates(model.dates, model.since))
            .and_all(fields)
            .and_all(lookups);
        model.definition = model.with_audience(model.definition);
        model
    }
}

impl CompiledModel {
    /// A model for all entities leaves a fingerprint as it is.
    pub(super) fn with_audience(&self, definition: Fingerprint) -> Fingerprint {
        self.audience.iter().fold(definition, |all, audience| all.and(audience.definition))
    }

    /// In a grouped model, the key column that has the same values as `slot`.
    pub(crate) fn key_for(&self, slot: &Slot) -> Option<&Heading> {
        let just_names = |index: usize| {
            let expression = &self.fields[index].expression;
            expression.as_slot().is_some_and(|named| self.slots[named] == *slot) && expression.is_lossless()
        };
        let gives = |key: &Slot| key == slot || matches!(key, &Slot::Field(index) if just_names(index));
        Some(&self.key[self.grouping.as_ref()?.iter().position(gives)?])
    }

    /// What keeps `slot` from having one value per group, if anything does.
    pub(crate) fn varying_within_groups(&self, slot: usize) -> Option<String> {
        match &self.slots[slot] {
            slot if self.key_for(slot).is_some() => None,
            Slot::Entity | Slot::Date | Slot::Field(_) => None,
            Slot::Input(name) => Some(name.clone()),
            Slot::Looked(index, column) => {
                let lookup = &self.lookups[*index];
                let varies = |part: &Expression| {
                    part.uses.window || part.slots.iter().any(|&slot| self.varying_within_groups(slot).is_some())
                };
                lookup.on.iter().chain(&lookup.at).any(varies).then(|| format!("{}.{column}", lookup.name))
            }
        }
    }
}

pub(super) fn parse(text: &Located<String>) -> Result<Syntax> {
    Syntax::parse(text).map_err(|error| error.at(text))
}
