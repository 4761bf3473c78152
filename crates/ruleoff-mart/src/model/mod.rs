//! Models, compiled: their expressions, and for each field what it reads.

mod compile;
mod names;
mod needs;

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_expr::{Compiler, Expression};
use ruleoff_schema::{Fingerprint, Kind, Project, ProjectError, SourceRule, Table, listed, suggestion};

pub(crate) use names::Slot;
pub(crate) use needs::Needs;
pub use needs::Parts;

/// A project with its models compiled. Each model stands after the one that it is built from.
pub struct Mart {
    pub project: Project,
    pub models: Vec<CompiledModel>,
}

pub struct CompiledModel {
    pub name: String,
    pub from: String,
    /// The table at the head of its chain of models.
    pub base: String,
    pub(crate) parent: Option<usize>,
    pub(crate) base_sources: SourceRule,
    /// The columns of `from`, and those of them that are its key.
    pub(crate) inputs: Vec<Heading>,
    pub(crate) input_key: Vec<Heading>,
    /// What tells a cell's rows apart.
    pub key: Vec<Heading>,
    /// For a grouped model, what each key column is made from.
    pub(crate) grouping: Option<Vec<Slot>>,
    pub(crate) slots: Vec<Slot>,
    /// The conditions of `where`, in the order that they are applied.
    pub(crate) filters: Vec<Expression>,
    pub(crate) lookups: Vec<CompiledLookup>,
    pub(crate) fields: Vec<CompiledField>,
    /// What decides which rows a cell has.
    pub(crate) rows_needs: Needs,
    pub(crate) rows_definition: Fingerprint,
    /// Of the whole model, with its source rules.
    pub(crate) definition: Fingerprint,
}

/// The place among a model's lookups of the one that `fx` makes.
pub(crate) const FX: usize = 0;
pub(crate) const FX_NAME: &str = "fx()";

pub(crate) struct CompiledLookup {
    pub name: String,
    pub table: String,
    pub on: Vec<Expression>,
    pub at: Option<Expression>,
    /// Whether it may look at other days than the cell's.
    pub any_date: bool,
    pub optional: bool,
    pub sources: SourceRule,
    pub only_source: Option<String>,
    pub max_age_days: Option<u32>,
    /// Of finding its row.
    pub needs: Needs,
    pub definition: Fingerprint,
}

pub(crate) struct CompiledField {
    pub heading: Heading,
    pub text: String,
    pub expression: Expression,
    pub required: bool,
    /// A field that `group_by` names is stored as part of the key.
    pub is_key: bool,
    pub needs: Needs,
    pub definition: Fingerprint,
}

impl CompiledModel {
    /// The fields outside the key, each with its place.
    pub(crate) fn stored_fields(&self) -> impl Iterator<Item = (usize, &CompiledField)> {
        self.fields.iter().enumerate().filter(|(_, field)| !field.is_key)
    }

    pub(crate) fn field(&self, name: &str) -> Option<(usize, &CompiledField)> {
        self.stored_fields().find(|(_, field)| field.heading.name == name)
    }

    /// The key and the fields.
    pub fn columns(&self) -> Vec<Heading> {
        self.key.iter().chain(self.stored_fields().map(|(_, field)| &field.heading)).cloned().collect()
    }

    pub fn is_grouped(&self) -> bool {
        self.grouping.is_some()
    }

    /// The columns of `from` that `needs` names, with its key, which names rows in messages.
    pub(crate) fn input_headings(&self, needs: &Needs) -> Vec<Heading> {
        let needed = |heading: &&Heading| needs.inputs.contains(&heading.name) || self.input_key.contains(heading);
        self.inputs.iter().filter(needed).cloned().collect()
    }
}

impl Mart {
    pub fn compile(project: Project) -> Result<Mart, ProjectError> {
        let mut models = Vec::new();
        if !project.models.is_empty() {
            let compiler = Compiler::default();
            for name in project.models.keys() {
                add_model(&project, &compiler, name, &mut Vec::new(), &mut models)?;
            }
        }
        Ok(Mart { project, models })
    }

    pub fn model_index(&self, name: &str) -> Result<usize, ProjectError> {
        self.models.iter().position(|model| model.name == name).ok_or_else(|| {
            let names = self.models.iter().map(|model| model.name.as_str());
            ProjectError::new(format!("there is no model `{name}`")).hint(suggestion(name, names))
        })
    }

    /// Models and lookups name only tables that the project has.
    pub(crate) fn table(&self, name: &str) -> &Table {
        &self.project.tables[name]
    }

    /// `models`, and those that they are built from.
    pub(crate) fn with_ancestors(&self, models: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        models
            .into_iter()
            .flat_map(|model| std::iter::successors(Some(model), |&model| self.models[model].parent))
            .collect()
    }

    /// `models`, and those that are built from them.
    pub(crate) fn with_descendants(&self, models: &BTreeSet<usize>) -> BTreeSet<usize> {
        (0..self.models.len()).filter(|&model| !self.with_ancestors([model]).is_disjoint(models)).collect()
    }
}

/// Compiles a model after the one that it is built from, and gives its place.
fn add_model(
    project: &Project,
    compiler: &Compiler,
    name: &str,
    waiting: &mut Vec<String>,
    models: &mut Vec<CompiledModel>,
) -> Result<usize, ProjectError> {
    if let Some(index) = models.iter().position(|model| model.name == name) {
        return Ok(index);
    }
    let model = &project.models[name];
    let from = &model.from;
    if let Some(start) = waiting.iter().position(|waiting| waiting == name) {
        return Err(from
            .place
            .error(format!("models are built from each other in a circle: {}", listed(&waiting[start..]))));
    }
    waiting.push(name.into());
    // A model may bear the name of the table that it is built from.
    let is_model = project.models.contains_key(&from.value) && from.value != name;
    let compiled = match project.tables.get(&from.value) {
        Some(_) if is_model => {
            let error = from.place.error(format!("`{}` is both a table and a model", from.value));
            return Err(error.hint("give the model another name"));
        }
        Some(table) if table.kind == Kind::Reference => {
            let error = from.place.error(format!("`{}` is a reference table, which has no entities", table.name));
            return Err(error.hint("build from a snapshot or event table, and look this one up"));
        }
        Some(table) => compile::model(project, compiler, model, compile::From::Table(table))?,
        None if project.models.contains_key(&from.value) => {
            let parent = add_model(project, compiler, from, waiting, models)?;
            compile::model(project, compiler, model, compile::From::Model(parent, &models[parent]))?
        }
        None => {
            let names = project.tables.keys().chain(project.models.keys()).map(String::as_str);
            return Err(from
                .place
                .error(format!("there is no table or model `{}`", from.value))
                .hint(suggestion(from, names)));
        }
    };
    models.push(compiled);
    Ok(models.len() - 1)
}
