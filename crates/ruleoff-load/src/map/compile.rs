//! The ways to make a mapping.

use std::sync::Arc;

use ruleoff_column::{Heading, Rows};
use ruleoff_expr::{Compiler, Expression, SqlError, Syntax, Wanted};
use ruleoff_schema::{
    Duplicates, Feed, Kind, Layout, Located, Mode, PROCEDURE_MODE, Project, ProjectError, Publish, SECURITY_ID, Table,
    Type, Unresolved,
};

use super::block::{Input, Place};
use super::{Mapping, Output, Value, required};
use crate::format::header::{Header, squashed};
use crate::options::LoadOptions;
use crate::report::{Refusal, Reject, unreadable};
use crate::rows::identifiers::identifier_column;
use crate::rows::{GROUP, KEEPS_DATE, KEEPS_ENTITY, LACKING_FACTOR, SUB_BATCH};
use crate::spelling::Evidence;
use crate::spelling::cells::Cells;

type Result<T> = std::result::Result<T, ProjectError>;

impl<'a> Output<'a> {
    fn new(table: &'a Table, options: &LoadOptions, layout: &Layout) -> Result<Output<'a>> {
        let (given, filters) = (Mapping::constants(table, options, layout)?, Vec::new());
        let columns =
            given.iter().map(|(heading, value)| (heading.name.clone(), Value::Constant(value.clone()))).collect();
        Ok(Output {
            table,
            mode: options.mode,
            duplicates: Duplicates::Error,
            unresolved: Unresolved::Reject,
            requires: None,
            once: false,
            negated: None,
            covers: Vec::new(),
            numbered: None,
            mode_from: None,
            meant_to_be_filled: Vec::new(),
            filters,
            columns,
        })
    }
}

struct MappingBuilder<'a, 'c> {
    mapping: Mapping<'a>,
    compiler: &'c Compiler,
    definitions: Vec<(String, Syntax)>,
}

impl<'a> Mapping<'a> {
    fn new(layout: Layout, is_lenient: bool) -> Mapping<'a> {
        Mapping {
            inputs: Vec::new(),
            layout,
            is_lenient,
            takes_by_name: Vec::new(),
            has_cover_pages: false,
            outputs: Vec::new(),
            filters: Vec::new(),
            checks: Vec::new(),
        }
    }

    fn slot(&mut self, place: Place, name: &str, ty: Type) -> usize {
        let input = Input { place, name: name.into(), ty };
        let slot = self.inputs.iter().position(|known| *known == input).unwrap_or(self.inputs.len());
        self.inputs.extend((slot == self.inputs.len()).then_some(input));
        slot
    }

    /// What `--set` gives to a table's columns, as one row.
    pub fn constants(table: &Table, options: &LoadOptions, layout: &Layout) -> Result<Rows> {
        let mut constants = Rows::new(1);
        for (name, ty) in table.loadable() {
            let Some((_, text)) = options.set.iter().rfind(|(column, _)| column == name) else { continue };
            let (mut cells, mut evidence) = (Cells::new(name, ty, &[]), Evidence::default());
            cells.extend(&[text]);
            cells.add_evidence(&mut evidence, &|_| 0);
            let wrong = |reject: &Reject| {
                ProjectError::new(format!("--set {name}: `{text}` {}", reject.message)).hint(&reject.hint)
            };
            // The command line is not spelled as a provider's file is.
            let layout = Layout { date_format: layout.date_format.clone(), ..Layout::default() };
            let typed = cells.read(&evidence.settle(&layout, true).map_err(|refusal| wrong(&refusal))?);
            if let Some(fault) = typed.faults.first() {
                return Err(wrong(fault));
            }
            constants.set(Heading::new(name, ty), typed.column);
        }
        Ok(constants)
    }

    /// Just reads columns, for a reader that makes its own rows of them.
    pub fn of_inputs(inputs: Vec<Input>, layout: Layout) -> Mapping<'a> {
        Mapping { inputs, ..Mapping::new(layout, false) }
    }

    /// Takes each of a table's columns from the file's column of that name.
    pub(crate) fn by_name(
        table: &'a Table,
        header: &Header,
        options: &LoadOptions,
    ) -> std::result::Result<Mapping<'a>, Refusal> {
        let (mut mapping, mut output) = (
            Mapping::new(options.layout.clone(), true),
            Output::new(table, options, &options.layout).map_err(unreadable)?,
        );
        let names = table.loadable().into_iter().map(|(name, _)| name);
        mapping.takes_by_name = names.filter(|name| output.value(name).is_none()).collect();
        // On its own, `id` could be anything.
        let is_offered = |name: &str| {
            header.has(name)
                && (name != "id"
                    || table.column(name).is_some()
                    || header.has("id_type")
                    || output.value("id_type").is_some())
        };
        let offered: Vec<_> = table
            .loadable()
            .into_iter()
            .filter(|&(name, _)| output.value(name).is_none() && is_offered(name))
            .collect();
        output.columns.extend(
            offered.into_iter().map(|(name, ty)| (name.into(), Value::Input(mapping.slot(Place::Column, name, ty)))),
        );
        if let Some(name) = output.lacking() {
            let advice = format!(
                "; `{}` needs it, so give `--set {name}=...`, or start a feed with `ruleoff feed draft`",
                table.name
            );
            return Err(header.lacks(name, &advice));
        }
        mapping.outputs.push(output);
        Ok(mapping)
    }

    pub fn of_feed(
        project: &'a Project,
        compiler: &Compiler,
        feed: &Feed,
        options: &LoadOptions,
    ) -> Result<Mapping<'a>> {
        let folder = &options.project_folder;
        let copybook = feed.layout.copybook.as_ref().map(|named| folder.join(Project::copybook_in(folder, named)));
        let layout = options.layout.or(&Layout { copybook, ..feed.layout.clone() });
        let mut builder = MappingBuilder::new(Mapping::new(layout, false), compiler, &feed.definitions)?;
        let tables = || feed.publish.iter().map(|publish| &project.tables[&publish.table.value]);
        // A mode is meant for the file's main table. As a batch, a holdings file would wipe its securities' history.
        let main = [Kind::Snapshot, Kind::Event, Kind::Reference]
            .into_iter()
            .find(|&kind| tables().any(|table| table.kind == kind));
        let shared = builder.conditions(feed.filter.as_ref())?;
        for (publish, table) in feed.publish.iter().zip(tables()) {
            let (mut output, is_main) =
                (builder.output(table, publish, &publish.columns, options)?, Some(table.kind) == main);
            output.filters.splice(0..0, shared.iter().filter(|_| !publish.once).cloned());
            output.mode = options.mode.filter(|_| is_main).or(publish.mode).or(feed.mode.filter(|_| is_main));
            if let Some(text) = feed.mode_from.as_ref().filter(|_| is_main && options.mode.or(publish.mode).is_none()) {
                let expression = builder.expression(&builder.parse(text)?, Wanted::Exactly(Type::Text));
                output.mode_from = Some(expression.map_err(|error| error.at(text))?);
            }
            for (name, text) in &publish.columns {
                // An empty key is a bad row, and an empty cell of a column with a default is not left so.
                let column = table.column(name).filter(|column| column.default.is_none() && !table.is_key(name));
                if let Some(column) = column.filter(|_| required(table).all(|needed| needed != name))
                    && !builder.parse(text)?.allows_for_null(column.ty)
                {
                    output.meant_to_be_filled.push(name.clone());
                }
            }
            output.duplicates = publish.duplicates.unwrap_or(if table.kind == Kind::Reference && !is_main {
                Duplicates::Error
            } else {
                feed.duplicates
            });
            output.unresolved = publish.unresolved.unwrap_or(feed.unresolved);
            if let ([key], Kind::Event) = (&table.key[..], table.kind) {
                let is_left_out = !output.gives(key)
                    && required(table).any(|name| name == key)
                    && table.column(key).is_some_and(|column| column.ty == Type::Text);
                output.numbered = is_left_out.then_some(key);
            }
            if let Some(mode) = output.mode.filter(|&mode| mode == Mode::Full && table.kind != Kind::Reference) {
                return Err(publish.table.place.error(format!("the mode `{mode}` is for reference tables")));
            }
            builder.mapping.outputs.push(output);
        }
        for check in &feed.checks {
            let expression = builder
                .expression(&builder.parse(&check.expr)?, Wanted::Exactly(Type::Boolean))
                .map_err(|error| error.at(&check.expr))?;
            builder.mapping.checks.push((format!("`{}`, {}", check.name.value, check.expr.trim()), expression));
        }
        Ok(Mapping { filters: shared, has_cover_pages: feed.has_cover_pages, ..builder.mapping })
    }

    /// For one type of EagleML record. In a batch, its key says where the record goes. A delimited file's `header` may also have the table's own columns.
    pub(crate) fn of_record(
        project: &'a Project,
        compiler: &Compiler,
        publish: &[Publish],
        mode: Option<Mode>,
        header: Option<&Header>,
        options: &LoadOptions,
    ) -> Result<Mapping<'a>> {
        let decimal = options.layout.decimal.or(header.is_none().then_some(ruleoff_schema::DecimalMark::Point));
        let mut builder = MappingBuilder::new(
            Mapping::new(Layout { decimal, ..options.layout.clone() }, true),
            compiler,
            &project.eagleml.definitions,
        )?;
        for publish in publish {
            let table = &project.tables[&publish.table.value];
            let mut columns = [&publish.columns[..], &project.eagleml.common];
            if mode == Some(Mode::Batch) && table.kind != Kind::Reference {
                columns.reverse();
            }
            let mut output = builder.output(table, publish, &columns.concat(), options)?;
            let mapping = &mut builder.mapping;
            for (name, ty) in table
                .loadable()
                .into_iter()
                .filter(|&(name, _)| name == PROCEDURE_MODE || header.is_some_and(|header| header.has(name)))
            {
                let stands = match output.value(name) {
                    Some(Value::Computed(expression)) => {
                        expression.slots.iter().any(|&slot| squashed(&mapping.inputs[slot].name) == squashed(name))
                    }
                    Some(Value::Constant(_)) => true,
                    Some(Value::Input(_)) | None => false,
                };
                if !stands {
                    output.columns.insert(0, (name.into(), Value::Input(mapping.slot(Place::Column, name, ty))));
                }
            }
            let has_security = table.security_columns().iter().any(|&(name, _)| name == SECURITY_ID);
            let remarks: &[&str] = match table.kind {
                Kind::Reference if table.exclusive => &[GROUP],
                Kind::Reference if table.name == "securities" => &[LACKING_FACTOR],
                Kind::Reference => &[],
                _ if mode == Some(Mode::Batch) => &[SUB_BATCH],
                Kind::Snapshot => &[],
                Kind::Event => &[KEEPS_DATE, KEEPS_ENTITY],
            };
            let remarks = remarks.iter().map(|name| name.to_string());
            for name in has_security.then(|| identifier_column(SECURITY_ID)).into_iter().chain(remarks) {
                output.columns.push((
                    name.clone(),
                    Value::Input(mapping.slot(Place::Column, &format!("ruleoff{name}"), Type::Text)),
                ));
            }
            output.mode = publish
                .mode
                .or(mode)
                .filter(|&mode| table.kind != Kind::Reference || mode == Mode::Upsert || options.mode == Some(mode));
            mapping.outputs.push(output);
        }
        Ok(builder.mapping)
    }
}

impl<'a, 'c> MappingBuilder<'a, 'c> {
    fn new(
        mapping: Mapping<'a>,
        compiler: &'c Compiler,
        definitions: &[(String, Located<String>)],
    ) -> Result<MappingBuilder<'a, 'c>> {
        let mut builder = MappingBuilder { mapping, compiler, definitions: Vec::new() };
        for (name, text) in definitions {
            builder.definitions.push((name.clone(), builder.parse(text)?));
        }
        Ok(builder)
    }

    fn parse(&self, text: &Located<String>) -> Result<Syntax> {
        Syntax::parse(text).and_then(|syntax| syntax.substituted(&self.definitions)).map_err(|error| error.at(text))
    }

    /// Of several expressions for one column, the first counts, and `--set` before any.
    fn output(
        &mut self,
        table: &'a Table,
        publish: &Publish,
        columns: &[(String, Located<String>)],
        options: &LoadOptions,
    ) -> Result<Output<'a>> {
        let mut output = Output::new(table, options, &self.mapping.layout)?;
        for (name, ty) in table.loadable() {
            if let Some((_, text)) =
                columns.iter().find(|(column, _)| column == name).filter(|_| output.value(name).is_none())
            {
                let expression =
                    self.expression(&self.parse(text)?, Wanted::OrText(ty)).map_err(|error| error.at(text))?;
                let input = expression.as_slot().filter(|&slot| self.mapping.inputs[slot].ty == ty);
                output.columns.push((name.into(), input.map_or(Value::Computed(expression), Value::Input)));
            }
        }
        if let Some(text) = &publish.negated {
            output.negated = Some(
                self.expression(&self.parse(text)?, Wanted::Exactly(Type::Boolean)).map_err(|error| error.at(text))?,
            );
        }
        Ok(Output {
            filters: self.conditions(publish.filter.as_ref())?,
            covers: self.conditions(publish.covers.as_ref())?,
            duplicates: publish.duplicates.unwrap_or_default(),
            unresolved: publish.unresolved.unwrap_or_default(),
            requires: publish.requires.clone(),
            once: publish.once,
            ..output
        })
    }

    /// Conditions on text go first, so that a line which they drop need not have readable numbers.
    fn conditions(&mut self, filter: Option<&Located<String>>) -> Result<Vec<Arc<Expression>>> {
        let Some(text) = filter else { return Ok(Vec::new()) };
        let parts = self.parse(text)?.conjuncts();
        let conditions = parts.iter().map(|part| self.expression(part, Wanted::Exactly(Type::Boolean)).map(Arc::new));
        let mut conditions = conditions.collect::<std::result::Result<Vec<_>, _>>().map_err(|error| error.at(text))?;
        // A window function must see the lines that other conditions drop.
        if conditions.iter().any(|condition| condition.uses.window) {
            let whole = self.expression(&self.parse(text)?, Wanted::Exactly(Type::Boolean));
            return Ok(vec![whole.map_err(|error| error.at(text))?.into()]);
        }
        conditions
            .sort_by_key(|condition| condition.slots.iter().any(|&slot| self.mapping.inputs[slot].ty != Type::Text));
        Ok(conditions)
    }

    fn expression(&mut self, syntax: &Syntax, wanted: Wanted) -> std::result::Result<Expression, SqlError> {
        let expression = self.compiler.compile(syntax, wanted, &mut |mention| {
            let place = match (mention.qualifier.as_deref(), mention.name.as_str()) {
                (None, _) => Place::Column,
                (Some("title"), _) => Place::Title,
                (Some("note"), _) => Place::Note,
                (Some("set"), _) => Place::Set,
                (Some("file"), "name") => Place::FileName,
(Some("sheet"), "name") => Place::SheetName,
                (Some(qualifier), name) => {
                    let error = SqlError::new(format!("a feed has no `{qualifier}.{name}`"));
                    return Err(error.hint("it has the file's columns in snake case, `file.name`, `sheet.name`, `title.<label>`, `note.<label>` and `set.<column>`"));
                }
            };
            let ty = mention.used_as.unwrap_or(Type::Text);
            Ok((self.mapping.slot(place, &mention.name, ty), ty))
        })?;
        if expression.uses.aggregate || expression.uses.fx {
            let error = SqlError::new("a feed can use neither aggregates nor fx()");
            return Err(error
                .hint("`duplicates = \"sum\"` adds up the lines of one key, and `over ()` gives a total of the file"));
        }
        Ok(expression)
    }
}
