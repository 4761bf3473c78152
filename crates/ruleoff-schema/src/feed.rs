//! Feeds, which map a provider's layout to tables, as `feeds/*.toml` declares them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};

use crate::document::{Node, Result, check_name, unknown_key};
use crate::{Layout, Located, ProjectFile, Table, suggestion};

/// How a load treats the rows that are already stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Replaces all stored rows of each batch in the file.
    Batch,
    /// Clears each batch that has a good row, then loads row by row.
    Grouped,
    /// The file is a reference table's complete list for one source and date.
    Full,
    /// Inserts or updates each row.
    Upsert,
    /// Adds each batch in the file to the stored one, once.
    Add,
}

const MODES: [(&str, Mode); 5] = [
    ("batch", Mode::Batch),
    ("upsert", Mode::Upsert),
    ("grouped", Mode::Grouped),
    ("full", Mode::Full),
    ("add", Mode::Add),
];

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Mode, String> {
        let known = MODES.iter().find(|(name, _)| *name == text).map(|&(_, mode)| mode);
        known.ok_or_else(|| format!("unknown mode `{text}`: {}", suggestion(text, MODES.map(|(name, _)| name))))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        MODES.iter().filter(|(_, mode)| mode == self).try_for_each(|(name, _)| f.write_str(name))
    }
}

/// What one key on several lines of a file means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duplicates {
    #[default]
    Error,
    Sum,
    /// They add up if all their other columns agree.
    SumAlike,
}

/// What becomes of a row whose identifiers name no security.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unresolved {
    #[default]
    Reject,
    /// It creates one. A row of `securities` also adds all its identifiers to the security that it names.
    Create,
}

/// A `[publish.<table>]` section: the rows that each line gives to one table.
#[derive(Clone, Debug)]
pub struct Publish {
    pub table: Located<String>,
    pub filter: Option<Located<String>>,
    pub mode: Option<Mode>,
    pub duplicates: Option<Duplicates>,
    pub unresolved: Option<Unresolved>,
    /// Where this holds, the additive columns change their sign.
    pub negated: Option<Located<String>>,
    /// The lines that name a batch, which is then delivered even if no line gives it a row.
    pub covers: Option<Located<String>>,
    /// One row for the file, made of its name and titles.
    pub once: bool,
    /// In EagleML, a row for each of these elements in the record.
    pub each: Option<String>,
    /// An event table that must have the entity and key that a row names.
    pub requires: Option<String>,
    /// The table's columns, each with its expression.
    pub columns: Vec<(String, Located<String>)>,
}

#[derive(Clone, Debug)]
pub struct Feed {
    pub name: String,
    pub is_built_in: bool,
    pub file: Arc<ProjectFile>,
    pub(crate) patterns: Vec<GlobMatcher>,
    pub mode: Option<Mode>,
    /// Gives the mode that a file asks for, over that.
    pub mode_from: Option<Located<String>>,
    /// Whether a file without records is a cover page, and not an empty batch.
    pub has_cover_pages: bool,
    pub duplicates: Duplicates,
    pub unresolved: Unresolved,
    pub layout: Layout,
    pub filter: Option<Located<String>>,
    /// Names for expressions, which later ones may use.
    pub definitions: Vec<(String, Located<String>)>,
    /// A line that fails one rejects the file.
    pub checks: Vec<crate::Check>,
    pub publish: Vec<Publish>,
}

const DUPLICATES: [(&str, Duplicates); 3] =
    [("error", Duplicates::Error), ("sum", Duplicates::Sum), ("sum_alike", Duplicates::SumAlike)];
const UNRESOLVED: [(&str, Unresolved); 2] = [("reject", Unresolved::Reject), ("create", Unresolved::Create)];

impl Feed {
    /// Whether the feed's `files` pattern claims a file of this name, gzipped or not.
    pub fn claims(&self, file_name: &str) -> bool {
        self.patterns
            .iter()
            .any(|pattern| pattern.is_match(file_name) || pattern.is_match(file_name.trim_end_matches(".gz")))
    }

    /// The comment on its file's first line.
    pub fn summary(&self) -> &str {
        self.file.text.lines().next().and_then(|line| line.strip_prefix('#')).unwrap_or_default().trim()
    }

    pub(crate) fn read(name: &str, document: Node, tables: &BTreeMap<String, Table>) -> Result<Feed> {
        let own = [
            "files",
            "mode",
            "mode_from",
            "cover_pages",
            "where",
            "duplicates",
            "unresolved",
            "define",
            "checks",
            "publish",
        ];
        let keys = document.keys(&[&own[..], &Layout::KEYS].concat())?;
        let sections = keys.or_default("publish", Node::entries)?;
        if sections.is_empty() && name != crate::FRTB {
            return Err(document.place().error("the feed publishes nothing").hint("add a [publish.<table>] section"));
        }
        Ok(Feed {
            name: name.into(),
            is_built_in: false,
            file: document.place().file,
            patterns: keys.or_default("files", Node::names)?.iter().map(read_pattern).collect::<Result<_>>()?,
            mode: keys.get("mode", Node::parsed)?,
            mode_from: keys.get("mode_from", Node::expression)?,
            has_cover_pages: keys.or_default("cover_pages", Node::boolean)?,
            duplicates: keys.or_default("duplicates", |node| node.choice(&DUPLICATES))?,
            unresolved: keys.or_default("unresolved", |node| node.choice(&UNRESOLVED))?,
            layout: Layout::read(&keys)?,
            filter: keys.get("where", Node::expression)?,
            definitions: keys.or_default("define", read_definitions)?,
            checks: keys.or_default("checks", |section| {
                section.entries()?.into_iter().map(crate::model::plain_check).collect()
            })?,
            publish: sections
                .into_iter()
                .map(|(name, node)| Publish::read(name, node, tables, "once"))
                .collect::<Result<_>>()?,
        })
    }
}

fn read_pattern(pattern: &Located<String>) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).case_insensitive(true).build();
    Ok(glob.map_err(|error| pattern.place.error(error.to_string()))?.compile_matcher())
}

pub(crate) fn read_definitions(section: Node) -> Result<Vec<(String, Located<String>)>> {
    let definition =
        |(name, node): (Located<String>, Node)| check_name(&name).and(Ok((name.value, node.expression()?)));
    section.entries()?.into_iter().map(definition).collect()
}

impl Publish {
    /// `extra` is the one of `once` and `each` that is allowed here.
    pub(crate) fn read(
        name: Located<String>,
        section: Node,
        tables: &BTreeMap<String, Table>,
        extra: &str,
    ) -> Result<Publish> {
        let open = || tables.values().filter(|table| table.is_open_to_files());
        let table = open()
            .find(|table| table.name == name.value)
            .ok_or_else(|| unknown_key(&name, open().map(|table| table.name.as_str())))?;
        let loadable: Vec<&str> = table.loadable().into_iter().map(|(name, _)| name).collect();
        let covers: &[&str] = if extra == "once" && table.kind != crate::Kind::Reference { &["covers"] } else { &[] };
        let keys = section.keys(
            &[&loadable[..], &["where", "mode", "duplicates", "unresolved", "requires", "negated", extra], covers]
                .concat(),
        )?;
        let mut columns = Vec::new();
        for column in loadable {
            columns.extend(keys.get(column, Node::expression)?.map(|expression| (column.to_string(), expression)));
        }
        let requires = keys.get("requires", Node::text)?;
        let names_events = |name: &&Located<String>| {
            let required = tables
                .get(&name.value)
                .filter(|required| required.kind == crate::Kind::Event && table.kind != crate::Kind::Reference);
            required.is_some_and(|required| {
                required.key.iter().all(|key| table.column(key).map(|c| c.ty) == required.column(key).map(|c| c.ty))
            })
        };
        if let Some(name) = requires.as_ref().filter(|name| !names_events(name)) {
            return Err(name
                .place
                .error(format!("`requires` must name an event table whose key `{}` has too", table.name)));
        }
        Ok(Publish {
            table: name,
            filter: keys.get("where", Node::expression)?,
            negated: keys.get("negated", Node::expression)?,
            covers: keys.get("covers", Node::expression)?,
            mode: keys.get("mode", Node::parsed)?,
            duplicates: keys.get("duplicates", |node| node.choice(&DUPLICATES))?,
            unresolved: keys.get("unresolved", |node| node.choice(&UNRESOLVED))?,
            once: keys.or_default("once", Node::boolean)?,
            each: keys.get("each", Node::text)?.map(|each| each.value),
            requires: requires.map(|name| name.value),
            columns,
        })
    }
}
