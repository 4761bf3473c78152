//! From a file's columns to tables' rows, by name or through a feed.

mod deliver;
mod scope;
mod totals;

use std::sync::Arc;

use ruleoff_column::Column;
use ruleoff_expr::{Compiler, Expression, SqlError, Syntax, Wanted};
use ruleoff_schema::{
    Duplicates, EFFECTIVE_DATE, ENTITY_ID, Feed, Kind, Layout, Located, Mode, Project, ProjectError, Table, Type,
};

pub(crate) use deliver::{BadRow, Delivery, LINE, PROCEDURE, deliver};

use crate::LoadOptions;
use crate::read::{Header, Input};
use crate::report::Refusal;
use crate::spelling::{Cells, Evidence};

pub(crate) struct Mapping<'a> {
    pub inputs: Vec<Input>,
    pub layout: Layout,
    outputs: Vec<Output<'a>>,
}

/// The rows that a file gives to one table.
struct Output<'a> {
    table: &'a Table,
    /// `None` where no one asked for one.
    mode: Option<Mode>,
    duplicates: Duplicates,
    /// The conditions of `where`, in the order that they are applied.
    filters: Vec<Arc<Expression>>,
    columns: Vec<(String, Value)>,
}

enum Value {
    Input(usize),
    Computed(Expression),
    /// One row.
    Constant(Column),
}

/// The columns that a file may give, with their types.
fn loadable(table: &Table) -> impl Iterator<Item = (&str, Type)> {
    table.columns.iter().map(|column| (column.name.as_str(), column.ty)).chain([(PROCEDURE, Type::Text)])
}

/// The columns that no row can do without.
fn required(table: &Table) -> impl Iterator<Item = &str> {
    let is_required = |name: &str| match name {
        EFFECTIVE_DATE => table.kind != Kind::Reference || table.max_age_days.is_some(),
        _ => table.is_key(name) || name == ENTITY_ID && table.kind != Kind::Reference,
    };
    table
        .columns
        .iter()
        .filter(move |column| column.default.is_none() && is_required(&column.name))
        .map(|column| column.name.as_str())
}

/// What `--set` gives to a table's columns.
fn constants(table: &Table, options: &LoadOptions, layout: &Layout) -> Result<Vec<(String, Value)>, ProjectError> {
    let mut constants = Vec::new();
    for (name, ty) in loadable(table) {
        let Some((_, text)) = options.set.iter().rfind(|(column, _)| column == name) else { continue };
        let (mut cells, mut evidence) = (Cells::new(name, ty, &[]), Evidence::default());
        cells.extend([text.as_str()].into_iter());
        cells.testify(&mut evidence, &[0]);
        let wrong = |reject: &crate::Reject| {
            ProjectError::new(format!("--set {name}: `{text}` {}", reject.message)).hint(&reject.hint)
        };
        // The command line is not spelled as a provider's file is.
        let layout = Layout { date_format: layout.date_format.clone(), ..Layout::default() };
        let typed = cells.read(&evidence.settle(&layout, true).map_err(|refusal| wrong(&refusal))?);
        if let Some(fault) = typed.faults.first() {
            return Err(wrong(fault));
        }
        constants.push((name.to_string(), Value::Constant(typed.column)));
    }
    Ok(constants)
}

impl<'a> Mapping<'a> {
    pub fn names_for(table: &Table) -> Vec<&str> {
        loadable(table).map(|(name, _)| name).collect()
    }

    /// Checks `--set` against a table, before any file is read.
    pub fn check_constants(table: &Table, options: &LoadOptions) -> Result<(), ProjectError> {
        constants(table, options, &options.layout).map(drop)
    }

    /// Takes each of a table's columns from the file's column of that name.
    pub fn by_name(table: &'a Table, header: &Header, options: &LoadOptions) -> Result<Mapping<'a>, Refusal> {
        let (mut columns, mut inputs) =
            (constants(table, options, &options.layout).map_err(crate::report::unreadable)?, Vec::new());
        for (name, ty) in loadable(table) {
            if columns.iter().any(|(set, _)| set == name) {
                continue;
            }
            if header.has(name) {
                columns.push((name.into(), Value::Input(inputs.len())));
                inputs.push(Input { name: name.into(), ty });
            } else if required(table).any(|required| required == name) {
                return Err(header.lacks(
                    name,
                    &format!("; `{}` needs it, so give `--set {name}=...` or map the file with a feed", table.name),
                ));
            }
        }
        let output = Output { table, mode: options.mode, duplicates: Duplicates::Error, filters: Vec::new(), columns };
        Ok(Mapping { inputs, layout: options.layout.clone(), outputs: vec![output] })
    }

    pub fn of_feed(
        project: &'a Project,
        compiler: &Compiler,
        feed: &Feed,
        options: &LoadOptions,
    ) -> Result<Mapping<'a>, ProjectError> {
        let mut mapping = Mapping { inputs: Vec::new(), layout: options.layout.or(&feed.layout), outputs: Vec::new() };
        let tables = || feed.publish.iter().map(|publish| &project.tables[&publish.table.value]);
        // A mode is meant for the file's main table. As a batch, a holdings file would wipe its securities' history.
        let main = [Kind::Snapshot, Kind::Event, Kind::Reference]
            .into_iter()
            .find(|&kind| tables().any(|table| table.kind == kind));
        let shared = mapping.conditions(compiler, feed.filter.as_ref())?;
        for (publish, table) in feed.publish.iter().zip(tables()) {
            let mut columns = constants(table, options, &mapping.layout)?;
            for (name, ty) in loadable(table) {
                let text = publish
                    .columns
                    .iter()
                    .find(|(column, _)| column == name)
                    .filter(|_| !columns.iter().any(|(set, _)| set == name));
                if let Some((_, text)) = text {
                    let syntax = Syntax::parse(text).map_err(|error| error.at(text))?;
                    let expression =
                        mapping.expression(compiler, &syntax, Wanted::OrText(ty)).map_err(|error| error.at(text))?;
                    let input = expression.as_slot().filter(|&slot| mapping.inputs[slot].ty == ty);
                    columns.push((name.into(), input.map_or(Value::Computed(expression), Value::Input)));
                }
            }
            let is_main = Some(table.kind) == main;
            let filters = [shared.clone(), mapping.conditions(compiler, publish.filter.as_ref())?].concat();
            mapping.outputs.push(Output {
                table,
                mode: options.mode.filter(|_| is_main).or(publish.mode).or(feed.mode.filter(|_| is_main)),
                duplicates: publish.duplicates.unwrap_or(if table.kind == Kind::Reference {
                    Duplicates::Error
                } else {
                    feed.duplicates
                }),
                filters,
                columns,
            });
        }
        Ok(mapping)
    }

    /// A column that a table needs, and that neither the feed nor `--set` gives.
    pub fn lacking(&self) -> Option<(&str, &str)> {
        let lacking = |output: &Output<'a>| {
            required(output.table).find(|name| !output.columns.iter().any(|(given, _)| given == name))
        };
        self.outputs.iter().find_map(|output| Some((output.table.name.as_str(), lacking(output)?)))
    }

    /// Conditions on text go first, so that a line which they drop need not have readable numbers.
    fn conditions(
        &mut self,
        compiler: &Compiler,
        filter: Option<&Located<String>>,
    ) -> Result<Vec<Arc<Expression>>, ProjectError> {
        let Some(text) = filter else { return Ok(Vec::new()) };
        let parts = Syntax::parse(text).map_err(|error| error.at(text))?.conjuncts();
        let conditions =
            parts.iter().map(|part| self.expression(compiler, part, Wanted::Exactly(Type::Boolean)).map(Arc::new));
        let mut conditions = conditions.collect::<Result<Vec<_>, _>>().map_err(|error| error.at(text))?;
        conditions.sort_by_key(|condition| condition.slots.iter().any(|&slot| self.inputs[slot].ty != Type::Text));
        Ok(conditions)
    }

    fn expression(&mut self, compiler: &Compiler, syntax: &Syntax, wanted: Wanted) -> Result<Expression, SqlError> {
        let expression = compiler.compile(syntax, wanted, &mut |mention| {
            if let Some(qualifier) = &mention.qualifier {
                return Err(SqlError::new(format!("a feed has no `{qualifier}`"))
                    .hint("name a column of the file, in snake case"));
            }
            let input = Input { name: mention.name.clone(), ty: mention.used_as.unwrap_or(Type::Text) };
            let slot = self.inputs.iter().position(|known| *known == input).unwrap_or(self.inputs.len());
            self.inputs.extend((slot == self.inputs.len()).then_some(input));
            Ok((slot, self.inputs[slot].ty))
        })?;
        if expression.uses.aggregate || expression.uses.fx {
            let error = SqlError::new("a feed can use neither aggregates nor fx()");
            return Err(error
                .hint("`duplicates = \"sum\"` adds up the lines of one key, and `over ()` gives a total of the file"));
        }
        Ok(expression)
    }
}
