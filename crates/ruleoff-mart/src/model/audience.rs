//! A model's `entities`: the condition on an entity's row under which it has cells.

use ruleoff_column::Heading;
use ruleoff_expr::{Compiler, Expression, SqlError, Wanted};
use ruleoff_schema::{Fingerprint, Located, Project, ProjectError, Type, suggestion};

use super::compile::parse;
use super::relation::ENTITIES;

pub(crate) struct Audience {
    pub condition: Expression,
    /// Of `entities`, by slot.
    pub columns: Vec<Heading>,
    pub definition: Fingerprint,
}

impl Audience {
    pub fn compile(project: &Project, compiler: &Compiler, text: &Located<String>) -> Result<Audience, ProjectError> {
        let (syntax, columns) = (parse(text)?, Heading::of_table(&project.tables[ENTITIES]));
        let condition = compiler.compile(&syntax, Wanted::Exactly(Type::Boolean), &mut |mention| {
            let is_own = mention.qualifier.as_deref().is_none_or(|table| ["entity", ENTITIES].contains(&table));
            let slot = columns.iter().position(|column| is_own && column.name == mention.name).ok_or_else(|| {
                let known = columns.iter().map(|column| column.name.as_str());
                SqlError::new(format!("`{}` is no column of `{ENTITIES}`", mention.name))
                    .hint(suggestion(&mention.name, known))
            })?;
            Ok((slot, columns[slot].ty))
        });
        let condition = condition.map_err(|error| error.at(text))?;
        if condition.uses.aggregate || condition.uses.window || condition.uses.fx {
            return Err(text
                .place
                .error("`entities` is a condition on one entity's row")
                .hint("leave out aggregates, windows and fx()"));
        }
        Ok(Audience { condition, columns, definition: Fingerprint::of(&syntax) })
    }
}
