//! Warehouse tables: their kinds, keys and columns.

mod read;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::edition::{former_default, is_built_in_quote, is_later_column};
use crate::{Case, Edition, Fingerprint, Follows, Located, Sign, Type};

pub const ENTITY_ID: &str = "entity_id";
pub const EFFECTIVE_DATE: &str = "effective_date";
pub const END_DATE: &str = "end_date";
pub const SOURCE: &str = "source";
pub const SECURITY_ID: &str = "security_id";
/// `INSERT`, `UPDATE` or `DELETE`, where a loaded row demands one.
pub const PROCEDURE_MODE: &str = "procedure_mode";
pub const DEFAULT_SOURCE: &str = "DEFAULT";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// What an entity held on a date. A row is identified by entity, date, source and key.
    Snapshot,
    /// What happened to an entity. A row is identified by entity, source and key, whatever its date.
    Event,
    /// What was true of a key over a stretch of time. A row is identified by key, source and start.
    Reference,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Kind::Snapshot => "snapshot",
            Kind::Event => "event",
            Kind::Reference => "reference",
        })
    }
}

/// How the sources of a reference table combine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Merge {
    /// Each column comes from the best source that has a value for it.
    #[default]
    Field,
    /// The best source that has a row supplies all columns.
    Row,
}

#[derive(Clone, Debug)]
pub struct TableColumn {
    pub name: String,
    pub ty: Type,
    /// The value where none is given, spelled as in a clean CSV file.
    pub default: Option<String>,
    pub additive: bool,
    pub money: bool,
    /// A key column that may be empty.
    pub optional: bool,
    /// What a load brings its letters to.
    pub case: Option<Case>,
    /// Its values name entities, as those of `entity_id` always do.
    pub is_entity: bool,
    /// It is not stored, but worked out from other columns when it is read.
    pub is_derived: bool,
    /// The only values that a load admits, unless it is empty.
    pub one_of: Vec<String>,
    /// Other ways to write some values, each with the value that it loads as.
    pub spellings: BTreeMap<String, String>,
    /// It goes before the default.
    pub follows: Option<Follows>,
    /// How to supply it. A model that computes with it fails where a row has none, and says this.
    pub needed: Option<String>,
    /// It says what quantities or amounts are counted in, so a report at another day keeps the run date's.
    pub is_unit: bool,
}

/// How much a column's spelling of an entity counts, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    /// It refers to an entity, as `benchmark_id` does.
    Mention,
    /// The row is the entity's own.
    Owner,
    /// The row is in `entities`.
    Listing,
}

impl TableColumn {
    pub fn new(name: &str, ty: Type) -> TableColumn {
        TableColumn {
            name: name.into(),
            ty,
            default: None,
            additive: false,
            money: false,
            optional: false,
            case: None,
            is_entity: false,
            is_derived: false,
            one_of: Vec::new(),
            spellings: BTreeMap::new(),
            follows: None,
            needed: None,
            is_unit: false,
        }
    }

    pub fn admits(&self, value: &str) -> bool {
        self.one_of.is_empty() || self.one_of.iter().any(|known| known == value)
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub kind: Kind,
    pub key: Vec<String>,
    /// All columns, with those that every table of the kind has.
    pub columns: Vec<TableColumn>,
    pub merge: Merge,
    pub max_age_days: Option<u32>,
    /// A row in which all of these are null is no quote, and lookups pass over it.
    pub quote: Vec<String>,
    /// A snapshot's row with this key is the total of the others.
    pub total_row: Option<String>,
    /// A batch tells what happened since the one before, so it cannot stand for a later day.
    pub has_flows: bool,
    pub sign: Option<Sign>,
    /// A reference table in which a key has at most one row on any day, whatever the source.
    pub exclusive: bool,
    /// A key column that a load fills in to tell apart rows whose keys repeat, then the columns that it orders them by.
    pub sequence: Vec<String>,
    /// The snapshot table that this one's rows merge into where no source sent that.
    pub rolls_up_into: Option<Located<String>>,
    /// In the table of entities, the column with the currency that each one's money columns are in.
    pub money_in: Option<String>,
    /// The one feed that makes its rows, where files cannot send them as they are.
    pub made_by_feed: Option<String>,
    /// Each load works it out again as a whole, so the journal has no lines for it.
    pub is_calculated: bool,
    /// With `--parts`, one key may stand in several files.
    pub comes_in_parts: bool,
}

impl Table {
    /// Of all in its file that decides what some of its stored columns read as.
    pub fn meaning(&self, is_read: impl Fn(&str) -> bool) -> Fingerprint {
        let columns = self.columns.iter().filter(|column| is_read(&column.name));
        let is_marked = |column: &&TableColumn| {
            (column.additive || column.money) && !is_later_column(&self.name, &column.name)
                || !self.defaults_of(column).is_empty()
        };
        let whole = self.with_quote(Fingerprint::of(self.merge == Merge::Row).and_all(self.max_age_days));
        columns.filter(is_marked).fold(whole, |all, column| {
            let defaults = self.defaults_of(column).into_iter().filter(|_| self.kind == Kind::Reference);
            all.and(&column.name).and(column.additive).and(column.money).and_all(defaults)
        })
    }

    /// Whether its rows are quotes of a day, among which the latest wins.
    pub fn expires(&self, edition: Edition) -> bool {
        self.max_age_days.is_some() && edition == Edition::Current
    }

    /// With `quote`, where that is the project's own.
    pub fn with_quote(&self, definition: Fingerprint) -> Fingerprint {
        if is_built_in_quote(&self.name, &self.quote) { definition } else { definition.and_all(&self.quote) }
    }

    /// For a fingerprint: all that decides a column's value where no source gives one.
    pub fn defaults_of(&self, column: &TableColumn) -> Vec<String> {
        let former = former_default(&self.name, &column.name);
        let mut parts: Vec<String> = former.map(String::from).into_iter().chain(column.default.clone()).collect();
        if let Some(follows) = &column.follows {
            if former.is_none() && !is_later_column(&self.name, &column.name) {
                parts.push(follows.column.clone());
                parts.extend(follows.values.iter().flat_map(|(value, texts)| [value.clone(), texts.join("\n")]));
            }
            parts.extend(self.column(&follows.column).map(|followed| self.defaults_of(followed)).unwrap_or_default());
        }
        parts
    }

    /// What a column reads as where no source gives it, and nothing else decides.
    pub fn default_of<'c>(&self, column: &'c TableColumn, edition: Edition) -> Option<&'c str> {
        former_default(&self.name, &column.name).filter(|_| edition == Edition::First).or(column.default.as_deref())
    }

    /// A column, and those that its value may follow from.
    pub fn with_followed<'t>(&'t self, name: &str) -> impl Iterator<Item = &'t TableColumn> + use<'t> {
        std::iter::successors(self.column(name), |column| self.column(&column.follows.as_ref()?.column))
    }

    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    pub fn is_key(&self, name: &str) -> bool {
        self.key.iter().any(|key| key == name)
    }

    /// The columns that tell stored rows apart, in the order that they are sorted by.
    pub fn identity(&self) -> Vec<&str> {
        let key = self.key.iter().map(String::as_str);
        match self.kind {
            Kind::Snapshot => [EFFECTIVE_DATE, ENTITY_ID, SOURCE].into_iter().chain(key).collect(),
            Kind::Event => [ENTITY_ID, SOURCE].into_iter().chain(key).collect(),
            Kind::Reference => key.chain([SOURCE, EFFECTIVE_DATE]).collect(),
        }
    }

    /// Whether a column is neither in the key nor one that every table of the kind has.
    pub fn is_attribute(&self, name: &str) -> bool {
        !self.is_key(name) && !standard_columns(self.kind).iter().any(|column| column.name == name)
    }

    /// `None` for a column that names no entity.
    pub fn naming(&self, name: &str) -> Option<Naming> {
        let column = self.column(name).filter(|column| column.ty == Type::Text)?;
        match name {
            ENTITY_ID if self.name == "entities" => Some(Naming::Listing),
            ENTITY_ID if self.kind != Kind::Reference || self.name == "composite_members" => Some(Naming::Owner),
            _ => (name == ENTITY_ID || column.is_entity).then_some(Naming::Mention),
        }
    }

    /// The columns that hold a `security_id`, each with the columns in which a file may give identifiers instead.
    pub fn security_columns(&self) -> Vec<(&'static str, &'static [&'static str])> {
        let all: [(_, &[&str]); 2] = [
            (SECURITY_ID, &["cusip", "isin", "sedol", "ticker", "id", "id_type"]),
            (
                "underlying_id",
                &[
                    "underlying_cusip",
                    "underlying_isin",
                    "underlying_sedol",
                    "underlying_ticker",
                    "underlying_asset_id",
                    "underlying_asset_type",
                ],
            ),
        ];
        let is_there = |&(name, _): &(&str, _)| {
            self.name != "identifiers" && self.column(name).is_some_and(|column| column.ty == Type::Text)
        };
        all.into_iter().filter(is_there).collect()
    }

    /// Whether files and feeds may send it rows as they are.
    pub fn is_open_to_files(&self) -> bool {
        self.made_by_feed.is_none()
    }

    /// What a file may give for the table: its columns, identifiers, and a procedure.
    pub fn loadable(&self) -> Vec<(&str, Type)> {
        let others =
            self.security_columns().into_iter().flat_map(|(_, identifiers)| identifiers).chain(&[PROCEDURE_MODE]);
        let others = others.filter(|name| self.column(name).is_none()).map(|&name| (name, Type::Text));
        self.columns.iter().map(|column| (column.name.as_str(), column.ty)).chain(others).collect()
    }
}

fn standard_columns(kind: Kind) -> Vec<TableColumn> {
    let date = TableColumn::new(EFFECTIVE_DATE, Type::Date);
    let source = TableColumn { default: Some(DEFAULT_SOURCE.into()), ..TableColumn::new(SOURCE, Type::Text) };
    match kind {
        Kind::Reference => vec![date, TableColumn::new(END_DATE, Type::Date), source],
        Kind::Snapshot | Kind::Event => vec![TableColumn::new(ENTITY_ID, Type::Text), date, source],
    }
}
