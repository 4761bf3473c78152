//! Gives a field another name in all models' files, and tells the store what that does to their cells.
//!
//! Each model's text is changed in turn and compiled again. It is taken only if every name then stands for what it did.

use std::collections::BTreeMap;
use std::ops::Range;

use ruleoff_column::Heading;
use ruleoff_expr::Compiler;
use ruleoff_schema::{Fingerprint, Located, Model, Project, ProjectError, ProjectFiles, check_name, suggestion};
use ruleoff_store::{RenamedIn, Renaming, Snapshot};

use super::rewording::{Name, names};
use crate::error::{MartError, Result};
use crate::model::{CompiledModel, Mart, Method, Slot};

/// From old names to new.
type Columns = BTreeMap<String, String>;

/// One model's file, as it is being changed.
struct Rewriter<'a> {
    project: &'a Project,
    model: &'a Model,
    compiled: &'a CompiledModel,
    compiler: &'a Compiler,
    /// By model, for those that come before it.
    above: &'a BTreeMap<String, Columns>,
    /// Of its own fields, and of the columns of its `from` or its query.
    own: &'a Columns,
    inputs: &'a Columns,
    edits: Vec<(Range<usize>, String)>,
}

impl Rewriter<'_> {
    fn names(&self, text: &Located<String>) -> Vec<Name> {
        names(&text.place.file.text, text.place.span.clone(), |function| self.compiler.is_aggregate(function))
    }

    fn in_model(&self, model: &str, column: &str) -> Option<&String> {
        self.above.get(model).filter(|_| !self.project.tables.contains_key(model))?.get(column)
    }

    /// The first `fields` fields stand above it. A name is one of those, unless it is qualified or in an aggregate.
    fn expression(&mut self, text: &Located<String>, fields: usize) {
        let is_field = |name: &str| {
            let is_twin = |field: &str| {
                self.compiled.currencies.iter().any(|currency| name == format!("{field}_{}", currency.to_lowercase()))
            };
            self.model.fields[..fields].iter().any(|field| field.name.value == name || is_twin(&field.name))
        };
        let mut edits = Vec::new();
        for Name { name, span, qualifier, in_aggregate, .. } in self.names(text) {
            let new = match qualifier
                .map(|qualifier| self.model.lookups.iter().find(|lookup| lookup.name.value == qualifier))
            {
                Some(Some(lookup)) => self.in_model(&lookup.table, &name),
                None if !in_aggregate && is_field(&name) => self.own.get(&name),
                _ => self.inputs.get(&name),
            };
            edits.extend(new.cloned().map(|new| (span, new)));
        }
        self.edits.extend(edits);
    }

    /// With `takes_bare`, a name without a qualifier is taken for an input's column too.
    fn query(&mut self, query: &ruleoff_schema::Query, takes_bare: bool) {
        let of_input = |input: &str, column: &str| {
            let mut named =
                query.inputs.iter().filter(|known| known.name.value == input || input.is_empty() && takes_bare);
            named.find_map(|input| self.in_model(&input.from, column)).cloned()
        };
        let ruleoff_schema::Body::Sql(sql) = &query.body else { return };
        let mut edits = Vec::new();
        for Name { name, span, qualifier, is_alias, is_item, is_in_result, .. } in self.names(sql) {
            // A table may have an alias of its own.
            let input = qualifier.as_deref().filter(|name| query.inputs.iter().any(|input| input.name.value == *name));
            let read = of_input(input.unwrap_or_default(), &name).filter(|_| !is_alias);
            let given = self.inputs.get(&name).filter(|_| is_in_result && (is_alias || is_item)).cloned();
            edits.extend(match (read, given) {
                (None, None) => None,
                (_, Some(given)) if is_alias => Some((span, given)),
                (read, given) if is_item => {
                    Some((span, format!("{} as {}", read.unwrap_or(name.clone()), given.unwrap_or(name))))
                }
                (read, _) => read.map(|read| (span, read)),
            });
        }
        for entity in query.inputs.iter().flat_map(|input| &input.entity).flat_map(|entity| self.names(entity)) {
            edits.extend(
                entity.qualifier.and_then(|input| of_input(&input, &entity.name)).map(|new| (entity.span, new)),
            );
        }
        self.edits.extend(edits);
    }

    fn rewritten(mut self, takes_bare: bool) -> String {
        let (model, all) = (self.model, self.model.fields.len());
        model.query.iter().for_each(|query| self.query(query, takes_bare));
        let of_lookups = model.lookups.iter().flat_map(|lookup| lookup.on.iter().chain(&lookup.at));
        let (reclass, key) = (
            model.reclass.iter(),
            model
                .query
                .iter()
                .filter(|query| matches!(query.body, ruleoff_schema::Body::Sql(_)))
                .flat_map(|query| &query.key),
        );
        let of_rows = reclass.clone().flat_map(|reclass| reclass.key.iter().chain(&reclass.amounts));
        of_lookups
            .chain(&model.filter)
            .chain(&model.also)
            .chain(of_rows)
            .chain(key)
            .for_each(|text| self.expression(text, 0));
        for (place, field) in model.fields.iter().enumerate() {
            self.expression(&field.expr, place);
            self.edits.extend(self.own.get(&field.name.value).map(|new| (field.name.place.span.clone(), new.clone())));
        }
        let of_fields = model.group_by.iter().flatten().chain(reclass.flat_map(|reclass| &reclass.attributes));
        of_fields.chain(model.checks.iter().map(|check| &check.expr)).for_each(|text| self.expression(text, all));
        let mut text = self.project.files[&Model::path_of(&model.name)].clone();
        // From the end, so that the earlier places stay where they are.
        self.edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
        self.edits.dedup();
        self.edits.into_iter().for_each(|(span, new)| text.replace_range(span, &new));
        text
    }
}

/// The columns that have another name, if nothing else differs.
fn same_but_for_names(old: &CompiledModel, new: &CompiledModel) -> Option<Columns> {
    let place = |headings: &[Heading], name: &str| headings.iter().position(|heading| heading.name == name);
    let meaning = |model: &CompiledModel| {
        let slot = |slot: &Slot| match slot {
            Slot::Input(name) => (0, place(&model.inputs, name)),
            &Slot::Field(field) => (1, Some(field)),
            Slot::Entity | Slot::Date => (2, None),
            Slot::Looked(lookup, name) => (3 + lookup, place(&model.lookups[*lookup].columns, name)),
        };
        let of_fields: Vec<_> = model.fields.iter().map(|field| field.expression.slots.clone()).collect();
        let inputs = model.plan().into_iter().flat_map(|plan| &plan.inputs);
        let read: Vec<Vec<_>> = inputs
            .map(|input| input.read.iter().map(|column| place(&input.headings, &column.name)).collect())
            .collect();
        let [slots, grouping] = [Some(&model.slots), model.grouping.as_ref()]
            .map(|slots| Vec::from_iter(slots.into_iter().flatten().map(slot)));
        (slots, grouping, of_fields, read, Vec::from_iter(model.columns().iter().map(|column| column.ty)))
    };
    let renamed = old.columns().into_iter().zip(new.columns()).filter(|(old, new)| old != new);
    (meaning(old) == meaning(new)).then(|| renamed.map(|(old, new)| (old.name, new.name)).collect())
}

/// Just the models that one reads, since those after it may still use old names.
fn compiled_through(
    files: &ProjectFiles,
    mart: &Mart,
    last: usize,
) -> std::result::Result<CompiledModel, ProjectError> {
    let (mut project, wanted) = (Project::from_files(files.clone())?, mart.with_ancestors([last]));
    project.models.retain(|name, _| wanted.iter().any(|&model| mart.models[model].name == *name));
    let mut compiled = Mart::compile(project)?;
    let place = compiled.model_index(&mart.models[last].name)?;
    Ok(compiled.models.swap_remove(place))
}

fn refuse_wrong_names(mart: &Mart, [model, old, new]: [&str; 3]) -> Result<()> {
    let (compiled, declared) = (&mart.models[mart.model_index(model)?], &mart.project.models[model]);
    let is_calculated = compiled.plan().is_some_and(|plan| matches!(plan.method, Method::Calculation(_)));
    if is_calculated && compiled.inputs.iter().any(|column| column.name == old) {
        let error = ProjectError::new(format!("`{old}` is a column of a built-in calculation, and keeps its name"));
        return Err(error.hint(format!("under [fields] in {}, add `{new} = \"{old}\"`", Model::path_of(model))).into());
    }
    let of_query = compiled.inputs.iter().filter(|_| declared.query.is_some()).map(|column| column.name.as_str());
    let fields: Vec<&str> = declared.fields.iter().map(|field| field.name.as_str()).chain(of_query).collect();
    let has = |name: &str| compiled.columns().iter().any(|column| column.name == name);
    if !fields.contains(&old) {
        let hint = if has(old) {
            "it takes its name from another column, so rename that".into()
        } else {
            suggestion(old, fields)
        };
        return Err(ProjectError::new(format!("`{old}` is no field of {model}'s own")).hint(hint).into());
    }
    check_name(&Located { value: new.into(), place: declared.from.place.clone() })
        .map_err(|error| ProjectError { place: None, ..error })?;
    if has(new) {
        Err(ProjectError::new(format!("{model} has a column `{new}` already")).hint("choose another name").into())
    } else {
        Ok(())
    }
}

/// The project's files as they are to be, and by model the columns that then have another name.
fn rewritten(mart: &Mart, [model, old, new]: [&str; 3]) -> Result<(ProjectFiles, BTreeMap<String, Columns>)> {
    let (project, compiler) = (&mart.project, &Compiler::default());
    let (mut files, mut above) = (project.files.clone(), BTreeMap::<String, Columns>::new());
    for index in mart.with_descendants(&[mart.model_index(model)?].into()) {
        let (compiled, mut own) = (&mart.models[index], Columns::new());
        let declared = &project.models[&compiled.name];
        if compiled.name == model {
            let twins = compiled.currencies.iter().filter(|_| compiled.money.iter().any(|money| money == old));
            let endings = twins.map(|currency| format!("_{}", currency.to_lowercase())).chain([String::new()]);
            own = endings.map(|ending| (format!("{old}{ending}"), format!("{new}{ending}"))).collect();
        }
        let mut inputs = if declared.query.is_some() {
            own.clone()
        } else {
            above.get(&declared.from.value).cloned().unwrap_or_default()
        };
        inputs.retain(|name, _| compiled.inputs.iter().any(|input| input.name == *name));
        let (path, mut why) =
            (Model::path_of(&compiled.name), "a name in it would then mean another column".to_string());
        let columns = [false, true].into_iter().find_map(|takes_bare| {
            let rewriter = Rewriter {
                project,
                model: declared,
                compiled,
                compiler,
                above: &above,
                own: &own,
                inputs: &inputs,
                edits: Vec::new(),
            };
            files.insert(path.clone(), rewriter.rewritten(takes_bare));
            let edited =
                compiled_through(&files, mart, index).inspect_err(|error| why.clone_from(&error.message)).ok()?;
            same_but_for_names(compiled, &edited).filter(|columns| own.keys().all(|name| columns.contains_key(name)))
        });
        let hint = format!(
            "choose another name or, in a query, write each `{old}` with its input's name before it; nothing was changed"
        );
        above.insert(
            compiled.name.clone(),
            columns.ok_or_else(|| MartError::refused(format!("{path} cannot follow the renaming: {why}"), hint))?,
        );
    }
    Ok((files, above))
}

/// The project as it is to be, and the record that makes its stored cells fit that.
pub fn with_field_renamed(mart: &Mart, head: &Snapshot, request: [&str; 3]) -> Result<(Project, Renaming)> {
    refuse_wrong_names(mart, request)?;
    let (files, mut renamed) = rewritten(mart, request)?;
    let edited = mart
        .project
        .files
        .iter()
        .filter(|(path, text)| files[*path] != **text)
        .map(|(path, text)| (path.clone(), Fingerprint::of(text)));
    let mut renaming = Renaming { request: request.map(String::from), edited: edited.collect(), ..Renaming::default() };
    let after = Mart::compile(Project::from_files(files)?)?;
    for (old, new) in mart.models.iter().zip(&after.models) {
        let definitions = |model: &CompiledModel| -> Vec<Fingerprint> {
            let parts = model
                .fields
                .iter()
                .map(|field| field.definition)
                .chain(model.lookups.iter().map(|lookup| lookup.definition));
            parts.chain([model.rows_definition, model.definition]).collect()
        };
        let definitions: Vec<_> =
            definitions(old).into_iter().zip(definitions(new)).filter(|(old, new)| old != new).collect();
        let (follows, columns) = (renamed.contains_key(&old.name), renamed.remove(&old.name).unwrap_or_default());
        if let Some((name, _)) =
            head.other_columns(&old.stored_as, |name, _| columns.values().all(|new| new != name))?.first()
        {
            let hint = format!("choose another name, or first run `ruleoff drop-field {} {name}`", old.name);
            return Err(MartError::refused(format!("cells of {} have a retired field `{name}`", old.name), hint));
        }
        renaming.models.extend(
            (follows || !definitions.is_empty()).then(|| (old.stored_as.clone(), RenamedIn { columns, definitions })),
        );
    }
    Ok((after.project, renaming))
}

/// The store learns of a renaming first, and then the files are written. Until all are, nothing may be built.
pub(super) fn refuse_half_renamed(project: &Project, head: &Snapshot) -> Result<()> {
    let renamings = head.renamings()?;
    let Some(renaming @ Renaming { request: [model, old, new], commit, .. }) = renamings.last() else { return Ok(()) };
    let Some(path) = renaming.unwritten(&project.files).next() else { return Ok(()) };
    let message = format!("{path} is as it was before commit {commit}, which renamed `{old}` of {model} to `{new}`");
    Err(MartError::refused(
        message,
        format!("run `ruleoff rename-field {model} {old} {new}` again, which finishes that"),
    ))
}
