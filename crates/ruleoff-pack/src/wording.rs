//! Titles and notes, with `{entity.name}` and the like filled in.

use std::collections::BTreeMap;

use ruleoff_schema::{Date, ENTITY_ID, Located, ProjectError, suggestion};

/// What may stand in braces, for one entity.
pub(crate) struct Words(BTreeMap<String, String>);

impl Words {
    /// `columns` are its row in `entities`.
    pub fn new(entity: &str, date: Date, columns: impl Iterator<Item = (String, Option<String>)>) -> Words {
        let known = |(name, value): (String, Option<String>)| {
            let value = value.or_else(|| ["name", ENTITY_ID].contains(&name.as_str()).then(|| entity.into()));
            (format!("entity.{name}"), value.unwrap_or_default())
        };
        let own = [
            ("entity", entity.into()),
            ("date", date.to_string()),
            ("date_in_words", date.naive().format("%-d %B %Y").to_string()),
        ];
        Words(columns.map(known).chain(own.map(|(name, value)| (name.into(), value))).collect())
    }

    pub fn fill(&self, text: &Located<String>) -> Result<String, ProjectError> {
        let (mut filled, mut rest) = (String::new(), text.as_str());
        while let Some((before, (name, after))) =
            rest.split_once('{').and_then(|(before, inside)| Some((before, inside.split_once('}')?)))
        {
            let unknown = || {
                text.place
                    .error(format!("there is no `{{{name}}}`"))
                    .hint(suggestion(name, self.0.keys().map(String::as_str)))
            };
            filled.extend([before, self.0.get(name.trim()).ok_or_else(unknown)?]);
            rest = after;
        }
        Ok(filled + rest)
    }
}
