//! A command that bears on what was reported, as data: so it can be tried, compared, kept as a proposal and run later.

use std::collections::BTreeSet;

use ruleoff_mart::Purged;
use ruleoff_mart::{
    BuildOptions, BuildReport, CloseReport, Dropped, Effect, LostModel, Mart, RejectName, ReopenReport, Selection,
    WaiveReport, Waiving, whom,
};
use ruleoff_schema::{Date, DateRange, Model, ProjectFiles, Right, listed};
use ruleoff_store::{Note, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A proposal keeps it packed, so its layout is part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Close {
        entities: BTreeSet<String>,
        through: Date,
        as_is: bool,
    },
    Restate {
        selection: Selection,
        fields: Vec<String>,
        waived: bool,
        /// Threads, memory and the like, which bear on no result.
        #[serde(skip)]
        running: BuildOptions,
    },
    Waive(Selection, Waiving),
    WaiveRejects(Selection, Vec<RejectName>),
    Reopen {
        entities: BTreeSet<String>,
        from: Date,
    },
    DropField {
        model: String,
        field: String,
    },
    DropModel(LostModel),
    Purge {
        before: Date,
    },
}

/// What a command did, or would do.
#[derive(Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Done {
    Closed(CloseReport),
    Restated(BuildReport),
    Waived(WaiveReport),
    Reopened(ReopenReport),
    Dropped(Dropped),
    Purged(Purged),
}

impl Done {
    /// Of a command that did not land.
    pub(super) fn without_commits(mut self) -> Done {
        match &mut self {
            Done::Restated(report) => report.commits.clear(),
            Done::Closed(CloseReport { commit_id, .. })
            | Done::Waived(WaiveReport { commit_id, .. })
            | Done::Reopened(ReopenReport { commit_id, .. })
            | Done::Purged(Purged { commit_id, .. })
            | Done::Dropped(Dropped { commit_id, .. }) => *commit_id = None,
        }
        self
    }
}

impl Request {
    pub fn command(&self) -> &'static str {
        match self {
            Request::DropField { .. } => "drop-field",
            Request::DropModel(_) => "drop-model",
            Request::Purge { .. } => "purge",
            _ => self.right().map_or("", Right::name),
        }
    }

    /// `None` is for `admin` alone.
    pub fn right(&self) -> Option<Right> {
        match self {
            Request::Close { .. } => Some(Right::Close),
            Request::Restate { .. } => Some(Right::Restate),
            Request::Waive(..) | Request::WaiveRejects(..) => Some(Right::Waive),
            Request::Reopen { .. } => Some(Right::Reopen),
            Request::DropField { .. } | Request::DropModel(_) | Request::Purge { .. } => None,
        }
    }

    /// It needs approval if any of these does. So no command does the work of another that is asked about.
    pub fn amounts_to(&self, done: &Done, effect: &Effect) -> Vec<Right> {
        match done {
            Done::Closed(report) if report.not_fresh + report.open_rejects > 0 => vec![Right::Close, Right::Waive],
            // What is reopened, built and closed again has been restated.
            Done::Reopened(_) => vec![Right::Reopen, Right::Restate],
            Done::Dropped(_) if effect.cells.is_empty() => Vec::new(),
            Done::Dropped(_) | Done::Purged(_) => vec![Right::Close, Right::Restate, Right::Waive, Right::Reopen],
            _ => self.right().into_iter().collect(),
        }
    }

    /// Those that it names. None means all.
    pub fn entities(&self) -> BTreeSet<String> {
        match self {
            Request::Close { entities, .. } | Request::Reopen { entities, .. } => entities.clone(),
            Request::Restate { selection, .. } | Request::Waive(selection, _) | Request::WaiveRejects(selection, _) => {
                selection.entities.clone()
            }
            _ => BTreeSet::new(),
        }
    }

    /// The project's files as they are for this command.
    pub fn files(&self, mut files: ProjectFiles) -> ProjectFiles {
        if let Request::DropModel(model) = self {
            files.remove(&Model::path_of(&model.name));
        }
        files
    }

    pub fn build_options(&self) -> Option<BuildOptions> {
        let Request::Restate { selection, fields, waived, running } = self.clone() else { return None };
        Some(BuildOptions { selection, fields, waived, ..running })
    }

    pub fn run(&self, mart: &Mart, draft: &Store, note: &Note, effect: &mut Effect) -> ruleoff_mart::Result<Done> {
        let head = draft.head()?;
        match self {
            &Request::Close { ref entities, through, as_is } => {
                ruleoff_mart::close(mart, head, entities, through, as_is, note, effect).map(Done::Closed)
            }
            Request::Restate { .. } => {
                ruleoff_mart::restate(mart, draft, &self.build_options().unwrap_or_default(), note, effect)
                    .map(Done::Restated)
            }
            Request::Waive(selection, waiving) => {
                ruleoff_mart::waive(mart, head, selection, waiving, note, effect).map(Done::Waived)
            }
            Request::WaiveRejects(selection, names) => {
                ruleoff_mart::waive_rejects(mart, head, selection, names, note, effect).map(Done::Waived)
            }
            Request::Reopen { entities, from } => {
                ruleoff_mart::reopen(mart, head, entities, *from, note, effect).map(Done::Reopened)
            }
            Request::Purge { before } => ruleoff_mart::purge(mart, head, *before, note, effect).map(Done::Purged),
            Request::DropField { model, field } => {
                ruleoff_mart::drop_field(mart, head, model, field, note, effect).map(Done::Dropped)
            }
            Request::DropModel(model) => {
                ruleoff_mart::drop_model(&mart.project, head, model, note, effect).map(Done::Dropped)
            }
        }
    }
}

fn narrowed(selection: &Selection) -> String {
    // A limited role's request names all the models that it sees.
    let models = Some(listed(&selection.models)).filter(|_| !selection.models.is_empty() && !selection.allows_unknown);
    let dates = match (selection.dates.first, selection.dates.last) {
        _ if selection.dates == DateRange::ALL => String::new(),
        (Date::ALWAYS, last) => format!(" through {last}"),
        (first, Date::FOREVER) => format!(" from {first}"),
        _ => format!(", {}", selection.dates),
    };
    format!(
        "{}for {}{dates}",
        models.map(|models| format!("in {models} ")).unwrap_or_default(),
        whom(&selection.entities)
    )
}

/// To follow "to".
impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Request::Close { entities, through, as_is } => {
                write!(f, "close {} through {through}{}", whom(entities), if *as_is { " as is" } else { "" })
            }
            Request::Restate { selection, fields, waived, .. } => {
                let what = if fields.is_empty() { "closed cells".into() } else { listed(fields) };
                write!(f, "restate {what} {}{}", narrowed(selection), if *waived { ", also where waived" } else { "" })
            }
            Request::Waive(selection, waiving) => write!(f, "waive {waiving} {}", narrowed(selection)),
            Request::WaiveRejects(selection, names) if names.is_empty() => {
                write!(f, "waive the open rejects {}", narrowed(selection))
            }
            Request::WaiveRejects(selection, names) => {
                write!(f, "waive the rejects {} {}", listed(names), narrowed(selection))
            }
            Request::Reopen { entities, from } => write!(f, "reopen {} from {from}", whom(entities)),
            Request::Purge { before } => write!(f, "purge the dates before {before}"),
            Request::DropField { model, field } => write!(f, "drop the field {field} of {model}"),
            Request::DropModel(model) => write!(f, "drop the model {}", model.name),
        }
    }
}
