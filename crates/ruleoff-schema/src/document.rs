//! Walks a TOML document, so that every complaint points at its line and names the nearest valid key.

use std::str::FromStr;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Date, Located, Place, ProjectError, ProjectFile, Type, suggestion};

pub(crate) type Result<T> = std::result::Result<T, ProjectError>;

pub(crate) fn read<T>(file: &Arc<ProjectFile>, walk: impl FnOnce(Node) -> Result<T>) -> Result<T> {
    let table = DeTable::parse(&file.text).map_err(|error| {
        let (place, why) =
            (Place { file: file.clone(), span: error.span().unwrap_or(0..0) }, error.message().trim_end());
        let hint = if why.contains("duplicate key") {
            "this name stands earlier in the file too: keep one of the two, or put their lines together"
        } else {
            "a line is a [section] or `name = value`, and text stands in straight quotes, as in `name = \"text\"`"
        };
        place.error(format!("this is not valid TOML: {why}")).hint(hint)
    })?;
    walk(Node { file, value: &Spanned::new(0..0, DeValue::Table(table.into_inner())) })
}

/// Names appear in SQL, where unquoted words are lower case.
pub fn check_name(name: &Located<String>) -> Result<()> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(plain) {
        return Ok(());
    }
    let error = name.place.error(format!("`{}` cannot be used as a name", name.value));
    Err(error.hint("use lower-case letters, digits and underscores, and begin with a letter"))
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    file: &'a Arc<ProjectFile>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn place(self) -> Place {
        Place { file: self.file.clone(), span: self.value.span() }
    }

    fn expected(self, what: &str) -> ProjectError {
        self.place().error(format!("expected {what}, found {}", self.value.get_ref().type_str()))
    }

    fn located(self, value: impl ToString) -> Located<String> {
        Located { value: value.to_string(), place: self.place() }
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn text(self) -> Result<Located<String>> {
        self.value.get_ref().as_str().map(|text| self.located(text)).ok_or_else(|| self.expected("text in quotes"))
    }

    /// Text, or a bare number, boolean or date as it was written.
    pub fn scalar(self) -> Result<Located<String>> {
        match self.value.get_ref() {
            DeValue::String(_) | DeValue::Array(_) | DeValue::Table(_) => self.text(),
            _ => Ok(self.located(self.file.text[self.value.span()].replace('_', ""))),
        }
    }

    /// A SQL expression. A bare TOML number, boolean or date is that constant.
    pub fn expression(self) -> Result<Located<String>> {
        match self.value.get_ref() {
            DeValue::Datetime(date) => Ok(self.located(format!("date '{date}'"))),
            _ => self.scalar(),
        }
    }

    /// A list, where one item may stand for a list of one.
    pub fn items(self) -> Vec<Node<'a>> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Node { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// A list of names, none of them twice.
    pub fn names(self) -> Result<Vec<Located<String>>> {
        let mut names: Vec<Located<String>> = Vec::new();
        for item in self.items() {
            let name = item.text()?;
            if names.iter().any(|earlier| earlier.value == name.value) {
                return Err(name.place.error(format!("`{}` is listed twice", name.value)));
            }
            names.push(name);
        }
        Ok(names)
    }

    pub fn boolean(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn date(self) -> Result<Date> {
        self.scalar()?.parse().map_err(|message: String| self.place().error(message))
    }

    pub fn days(self) -> Result<u32> {
        self.number_of("days")
    }

    pub fn number_of(self, unit: &str) -> Result<u32> {
        let number = self.value.get_ref().as_integer().ok_or_else(|| self.expected(&format!("a number of {unit}")))?;
        u32::from_str_radix(number.as_str(), number.radix())
            .map_err(|_| self.place().error(format!("a number of {unit} cannot be negative or that large")))
    }

    pub fn parsed<T: FromStr<Err = String>>(self) -> Result<T> {
        self.text()?.parse().map_err(|message| self.place().error(message))
    }

    pub fn column_type(self) -> Result<Type> {
        let text = self.text()?;
        self.parsed().map_err(|error| error.hint(suggestion(&text, Type::NAMES)))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| *name == text.value).map(|(_, choice)| *choice).ok_or_else(|| {
            let error = self.place().error(format!("unknown value `{}`", text.value));
            error.hint(suggestion(&text, choices.iter().map(|(name, _)| *name)))
        })
    }

    /// A table's keys and values, in the order written.
    pub fn entries(self) -> Result<Vec<(Located<String>, Node<'a>)>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let entry = |(key, value): (&Spanned<std::borrow::Cow<str>>, _)| {
            let place = Place { file: self.file.clone(), span: key.span() };
            (Located { value: key.get_ref().to_string(), place }, Node { value, ..self })
        };
        Ok(table.iter().map(entry).collect())
    }

    /// A table that may only have the `valid` keys.
    pub fn keys(self, valid: &[&str]) -> Result<Keys<'a>> {
        let entries = self.entries()?;
        match entries.iter().find(|(key, _)| !valid.contains(&key.as_str())) {
            Some((key, _)) => Err(unknown_key(key, valid.iter().copied())),
            None => Ok(Keys { table: self, entries }),
        }
    }
}

pub(crate) fn unknown_key<'a>(key: &Located<String>, valid: impl IntoIterator<Item = &'a str>) -> ProjectError {
    key.place.error(format!("unknown key `{}`", key.value)).hint(suggestion(key, valid))
}

pub(crate) struct Keys<'a> {
    table: Node<'a>,
    entries: Vec<(Located<String>, Node<'a>)>,
}

impl<'a> Keys<'a> {
    pub fn node(&self, key: &str) -> Option<Node<'a>> {
        self.entries.iter().find(|(name, _)| name.value == key).map(|(_, node)| *node)
    }

    pub fn get<T>(&self, key: &str, read: impl FnOnce(Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.node(key).map(read).transpose()
    }

    pub fn or_default<T: Default>(&self, key: &str, read: impl FnOnce(Node<'a>) -> Result<T>) -> Result<T> {
        Ok(self.get(key, read)?.unwrap_or_default())
    }

    pub fn require<T>(&self, key: &str, read: impl FnOnce(Node<'a>) -> Result<T>) -> Result<T> {
        self.get(key, read)?.ok_or_else(|| {
            let place = self.table.place();
            let hint = if place.span == (0..0) {
                format!("add `{key}` to the file. A line such as `{key} = ...` goes above the first [section]")
            } else {
                format!("add `{key} = ...` here")
            };
            place.error(format!("the key `{key}` is missing")).hint(hint)
        })
    }
}
