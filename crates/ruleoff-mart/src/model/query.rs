//! A model that names its inputs and gives one query, or names a calculation.

use ruleoff_column::Heading;
use ruleoff_expr::Query;
use ruleoff_schema::{
    Body, Calculation, EFFECTIVE_DATE, ENTITY_ID, Fingerprint, Input, Kind, Located, Model, Project, ProjectError,
    SourceRule, Type,
};
use ruleoff_store::ReadsColumn;

use super::definition::{of_input, rules, with_settings};
use super::origin::{EVENT_DATE, From, Origin, Start, WHOLE_TABLE, column};
use super::origin::{MEMBER_RATE, MEMBER_SHARE, RATE, ignored};
use super::relation::Relation;
use crate::frame::{MEMBER_ID, MEMBER_PATH};

type Result<T> = std::result::Result<T, ProjectError>;

pub(crate) struct Plan {
    pub method: Method,
    pub columns: Vec<Heading>,
    pub inputs: Vec<CompiledInput>,
}

pub(crate) enum Method {
    /// With its text.
    Sql(Box<Query>, String),
    Calculation(String),
}

impl Plan {
    /// The inputs that give the model its cells, each with its place.
    pub fn leading(&self) -> impl Iterator<Item = (usize, &CompiledInput)> {
        self.inputs.iter().enumerate().filter(|(place, input)| *place == 0 || input.declared.leads)
    }
}

pub(crate) struct CompiledInput {
    pub declared: Input,
    /// `None` is a reference table.
    pub relation: Option<Relation>,
    /// By which a reference table is read.
    pub sources: SourceRule,
    /// Each table with the sources that do not count.
    pub unless_sent: Vec<(String, Vec<String>)>,
    pub whose: Whose,
    pub headings: Vec<Heading>,
    /// Those of them that bear on the result.
    pub read: Vec<Heading>,
    pub key: Vec<Heading>,
}

pub(crate) enum Whose {
    Own,
    Constant(crate::frame::Entity),
    /// A column of the cell's own row in `entities`.
    Attribute(String),
    /// Every entity that a column of an earlier input names.
    Named(usize, String),
}

impl Start {
    /// `froms` are those of the inputs.
    pub fn of_query(
        project: &Project,
        model: &Model,
        declared: &ruleoff_schema::Query,
        froms: &[From],
        reads_column: Option<ReadsColumn>,
    ) -> Result<Start> {
        let mut inputs = Vec::<CompiledInput>::new();
        for (input, &from) in declared.inputs.iter().zip(froms) {
            inputs.push(compile_input(project, model, input, from, &inputs)?);
        }
        let (method, columns, mut read, mut definition, text) = match &declared.body {
            Body::Sql(sql) => {
                let tables =
                    inputs.iter().map(|input| (input.declared.name.value.clone(), input.headings.clone())).collect();
                let query = Query::compile(sql, tables).map_err(|error| error.at(sql))?;
                let (columns, read) = (query.columns.clone(), query.columns_read.clone());
                (
                    Method::Sql(query.into(), sql.trim().into()),
                    columns,
                    read,
                    Fingerprint::of("query").and_all(Query::words(sql)),
                    sql,
                )
            }
            Body::Calculation(Calculation { name, reads, numbers, definition }) => {
                let key = declared.key.iter().map(|name| Heading::new(&name.value, Type::Text));
                let columns = key.chain(numbers.iter().map(|name| Heading::new(name, Type::Double))).collect();
                let read = reads.iter().map(|columns| columns.iter().cloned().collect()).collect();
                (
                    Method::Calculation(name.value.clone()),
                    columns,
                    read,
                    Fingerprint::of("calculation").and(&name.value).and(definition),
                    name,
                )
            }
        };
        for input in &inputs {
            // A column that names another input's entities is read whether or not the query shows it.
            if let Whose::Named(earlier, column) = &input.whose {
                read[*earlier].insert(column.clone());
            }
        }

        for ((input, &from), read) in inputs.iter_mut().zip(froms).zip(read) {
            input.read = input.headings.iter().filter(|heading| read.contains(&heading.name)).cloned().collect();
            definition = with_settings(definition, project, &input.declared.from)
                .and(of_input(project, &input.declared))
                .and(rules(project, model, &[&from.base()]));
            definition = input.unless_sent.iter().flat_map(|(_, without)| without).fold(definition, Fingerprint::and);
            if let From::Table(table) = from {
                let is_read = |column: &str| reads_column.map_or(read.contains(column), |reads| reads(text, column));
                definition = definition.and(table.meaning(is_read));
            }
        }
        for (nth, heading) in columns.iter().enumerate() {
            let is_plain = heading.name.starts_with(char::is_alphabetic)
                && heading.name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
            let is_taken = [ENTITY_ID, EFFECTIVE_DATE].contains(&heading.name.as_str())
                || columns[..nth].iter().any(|other| other.name == heading.name);
            if !is_plain || is_taken {
                let error = text.place.error(format!("a field cannot be called `{}`", heading.name));
                return Err(
                    error.hint("name each column once, with `as`; every row has entity_id and effective_date already")
                );
            }
        }
        let the_query = Located { value: "the query".into(), place: text.place.clone() };
        let key = declared.key.iter().map(|name| column(&columns, name, &the_query)).collect::<Result<_>>()?;
        let plan = Plan { method, columns: columns.clone(), inputs };
        Ok(Start {
            origin: Origin::Query(plan.into()),
            base: froms[0].base(),
            parent: None,
            inputs: columns,
            key,
            definition,
        })
    }
}

fn compile_input(
    project: &Project,
    model: &Model,
    input: &Input,
    from: From,
    earlier: &[CompiledInput],
) -> Result<CompiledInput> {
    let declared = input.clone();
    if let From::Table(table) = from
        && table.kind == Kind::Reference
    {
        if earlier.is_empty()
            || !input.is_of_the_cell()
            || input.period.is_some()
            || input.source.is_some()
            || input.leads
            || !input.unless_sent.is_empty()
        {
            return Err(input
                .name
                .place
                .error("a reference table comes whole, as of the cell's date")
                .hint("give just `from`, and not as the first input"));
        }
        return Ok(CompiledInput {
            declared,
            relation: None,
            sources: project.source_rule(&table.name, Some(model)),
            unless_sent: Vec::new(),
            whose: Whose::Own,
            headings: Heading::of_table(table),
            read: Vec::new(),
            key: Heading::key_of(table),
        });
    }
    let (mut relation, mut headings, mut key) = from.rows(project, model);
    match (&input.source, &mut relation) {
        (Some(source), Relation::Table { rule, only, .. }) => (*rule, *only) = (SourceRule::of([source]), true),
        (Some(_), Relation::Cells(_)) => {
            return Err(input.name.place.error("`source` is for an input that is a table"));
        }
        (None, _) => {}
    }
    if input.members {
        if matches!(from, From::Table(_)) || key.iter().any(|key| key.name == MEMBER_PATH) {
            return Err(input
                .name
                .place
                .error("a composite has its members' rows of this already")
                .hint("`members` is for a model that has no cells of composites"));
        }
        key.insert(0, Heading::new(MEMBER_PATH, Type::Text));
        let texts = [MEMBER_ID, MEMBER_PATH].map(|name| Heading::new(name, Type::Text));
        headings.extend(texts.into_iter().chain([MEMBER_SHARE, MEMBER_RATE].map(|name| Heading::new(name, RATE))));
    }
    let sent =
        |name: &Located<String>| match project.tables.get(&name.value).filter(|table| table.kind != Kind::Reference) {
            Some(table) => Ok((table.name.clone(), ignored(project, model, &table.name))),
            None => Err(name.place.error(format!("there is no snapshot or event table `{}`", name.value))),
        };
    let unless_sent = input.unless_sent.iter().map(sent).collect::<Result<_>>()?;
    let place = [Heading::new(ENTITY_ID, Type::Text), Heading::new(EFFECTIVE_DATE, Type::Date)];
    key.splice(0..0, place.clone());
    headings.splice(0..0, place);
    headings.extend(
        (!headings.iter().any(|heading| heading.name == EVENT_DATE)).then(|| Heading::new(EVENT_DATE, Type::Date)),
    );
    let whose = match &input.entity {
        None if matches!(from, From::Model(_, other) if other.is_for_whole_table) => {
            Whose::Constant(WHOLE_TABLE.into())
        }
        None => Whose::Own,
        Some(text) => whose(project, text, earlier)?,
    };
    Ok(CompiledInput {
        declared,
        relation: Some(relation),
        sources: SourceRule::default(),
        unless_sent,
        whose,
        headings,
        read: Vec::new(),
        key,
    })
}

fn whose(project: &Project, text: &Located<String>, earlier: &[CompiledInput]) -> Result<Whose> {
    if let Some(constant) = text.trim().strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return Ok(Whose::Constant(constant.replace("''", "'").into()));
    }
    let Some((owner, name)) = text.trim().split_once('.') else { return Ok(Whose::Constant(text.trim().into())) };
    let [owner, name] = [owner, name].map(|value| Located { value: value.to_string(), place: text.place.clone() });
    let index = earlier.iter().position(|input| input.declared.name.value == owner.value && input.relation.is_some());
    let headings = match index {
        Some(index) => earlier[index].headings.clone(),
        None if owner.value == "entity" => Heading::of_table(&project.tables["entities"]),
        None => {
            return Err(text
                .place
                .error(format!("there is no earlier input `{}`", owner.value))
                .hint("write entity.<column>, <input>.<column>, or a constant in single quotes"));
        }
    };
    if column(&headings, &name, &owner)?.ty != Type::Text {
        return Err(text.place.error(format!("`{}` is not text, so it names no entity", text.value)));
    }
    Ok(index.map_or(Whose::Attribute(name.value.clone()), |index| Whose::Named(index, name.value)))
}
