//! Ruleoff's vocabulary, and the project files that declare it: tables, feeds, models and source rules.

mod calendar;
mod case;
mod charset;
mod commit_id;
mod currency;
mod date;
mod document;
mod eagleml;
mod edition;
mod error;
mod feed;
mod fingerprint;
mod follows;
mod frtb;
mod layout;
mod location;
mod model;
mod model_test;
mod pack;
mod project;
mod returns;
mod sign;
mod sources;
mod table;
mod team;
mod types;
mod wording;

pub use calendar::{At, Dates, Period};
pub use case::Case;
pub use charset::{Charset, CodePage};
pub use commit_id::CommitId;
pub use currency::{currency_code, whole_currency};
pub use date::{Date, DateRange};
pub use document::check_name;
pub use eagleml::EagleMap;
pub use edition::Edition;
pub use error::{Located, Place, ProjectError, ProjectFile};
pub use feed::{Duplicates, Feed, Mode, Publish, Unresolved};
pub use fingerprint::Fingerprint;
pub use follows::Follows;
pub use frtb::{Capital, DayCount, FRTB, Frtb, Interpolation, Parameter};
pub use layout::{DecimalMark, FixedColumn, Floats, Layout, StatementFormat, Unpivot};
pub use location::{Address, StoreLocation};
pub use model::{Body, Calculation, Check, Field, Input, Lookup, Model, Query, Reclass, Scope, with_model_renamed};
pub use model_test::ModelTest;
pub use pack::{Chart, Pack, RowsAs, Section};
pub use project::{Derivation, JSON_SCHEMAS, Project, ProjectFiles, SETTINGS};
pub use sign::{QuantityOnly, Sign};
pub use sources::{SourceEntry, SourceRule, SourceRules, is_same_source};
pub use table::{
    DEFAULT_SOURCE, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Kind, Merge, Naming, PROCEDURE_MODE, SECURITY_ID, SOURCE,
    Table, TableColumn,
};
pub use team::{Approval, Job, Limits, Right, Role, Schedule, Target, Team, Trigger, parse_size};
pub use types::Type;
pub use wording::{counted, is_misspelling, listed, nearest, shell_word, suggestion, thousands};
