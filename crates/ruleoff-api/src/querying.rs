//! Rows on their way out: queries, reports and publishing.

use std::io;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use ruleoff_load::LoadOptions;
use ruleoff_mart::{CellFailure, Mart, Selection, Visibility};
use ruleoff_query::{Answer, Format, Output, PublishReport, QueryError, Session, Unfresh};
use ruleoff_schema::{Address, CommitId, Date, DateRange, Right, suggestion, thousands};

use crate::error::{Error, Result};
use crate::handle::{Ruleoff, View};
use crate::loading::EXTENSIONS;

/// A query that is ready to run, over the store as it was when the query was made.
pub struct Query {
    pub(crate) handle: Ruleoff,
    pub(crate) session: Session,
    pub(crate) sql: String,
}

/// One model on any date, computed and not stored.
#[derive(Clone, Debug)]
pub struct Report {
    pub model: String,
    pub date: Date,
    /// Show all rows under the attributes of this day.
    pub at: Option<Date>,
    /// Files to lay over the warehouse, for this report alone.
    pub with: Vec<PathBuf>,
    /// Constants for those files, as in a load.
    pub set: Vec<(String, String)>,
    /// None means all.
    pub entities: Vec<String>,
}

impl Ruleoff {
    /// For a caller that runs queries on threads of its own, as a server does. With `pinned` it reads the rows of that commit,
    /// as a transaction must that has read them once.
    pub fn session(&self, pinned: Option<CommitId>) -> Result<Session> {
        let View { mart, snapshot, visibility } = self.view(Right::Sql)?;
        let session = Session::new(mart, snapshot.earlier(pinned.unwrap_or(CommitId::PENDING)), visibility)?;
        // Those who log in share the machine.
        Ok(if self.login.is_some() { session.bounded(self.limits()?.query_bytes)? } else { session })
    }

    /// Over `mart.*`, `warehouse.*`, `system.*` and `as_of()`.
    pub fn query(&self, sql: impl Into<String>) -> Result<Query> {
        Ok(Query { handle: self.clone(), session: self.session(None)?, sql: sql.into() })
    }

    /// Gives the query for the report's rows, or else the cells that failed.
    pub fn report(
        &self,
        Report { model, date, at, with, set, entities }: Report,
    ) -> Result<std::result::Result<Query, Vec<CellFailure>>> {
        self.only_admin("report")?;
        let (mart, note) =
            (Mart::for_report(self.project()?, date, at)?.extended(ruleoff_frtb::MART_EXTENSION), self.note("report"));
        let (compiled, trial) = (&mart.models[mart.model_index(&model)?], self.reader()?.head()?.trial()?);
        self.refuse_lost_models(&mart.project, &trial.head()?)?;
        ruleoff_load::follow_edits(&mart.project, &trial, Some(&note), EXTENSIONS)?;
        let files = LoadOptions { paths: with, set, ..LoadOptions::default() };
        crate::trial_files::lay_over(&mart.project, &trial, files, (&model, date), &note)?;
        let selection = Selection {
            models: vec![model.clone()],
            entities: entities.iter().cloned().collect(),
            dates: DateRange::day(date),
            ..Selection::all()
        };
        let failures = ruleoff_mart::report(&mart, &trial, &selection)?;
        // A failed cell keeps its old rows, which are not what was asked for.
        if !failures.is_empty() {
            return Ok(Err(failures));
        }
        let quoted = |mut headings| -> Result<String> {
            mart.retain_shown(&trial.head()?, compiled, &mut headings)?;
            Ok(headings.iter().map(|heading| format!(", \"{}\"", heading.name)).collect())
        };
        let (columns, key) = (quoted(compiled.columns())?, quoted(compiled.key.clone())?);
        let entities: Vec<String> = entities.iter().map(|entity| format!("'{}'", entity.replace('\'', "''"))).collect();
        let among =
            if entities.is_empty() { String::new() } else { format!(" and entity_id in ({})", entities.join(", ")) };
        let sql = format!(
            "select entity_id, effective_date{columns} from mart.\"{model}\" where effective_date = date '{date}'{among} order by entity_id{key}"
        );
        Ok(Ok(Query {
            handle: self.clone(),
            session: Session::new(mart.into(), trial.head()?, Visibility::default())?,
            sql,
        }))
    }

    /// Brings a target under `[publish]` level with the mart. Gives where that is, and what was done.
    pub fn publish(&self, name: &str, unfresh: Unfresh) -> Result<(Address, PublishReport)> {
        self.only_admin("publish")?;
        let (mart, store) = self.mart_with(Ruleoff::writer)?;
        self.in_step(&mart, &store)?;
        let targets = &mart.project.team.targets;
        let unknown = || {
            Error::wrong(format!("there is no target `{name}` under [publish]"))
                .hint(suggestion(name, targets.keys().map(String::as_str)))
        };
        let target = targets.get(name).ok_or_else(unknown)?;
        Ok((target.to.clone(), ruleoff_query::publish(&mart, &store, &self.folder.path, name, target, unfresh)?))
    }
}

impl Query {
    /// Runs it. `None` where the reader of `to` went away, having seen enough.
    pub fn write(&self, format: Format, to: &mut (dyn Write + Send)) -> Result<Option<Answer>> {
        let mut to = BufWriter::with_capacity(1 << 16, to);
        let answer = ruleoff_query::query(&self.session, &self.sql, self.stop(), Output { format, to: &mut to });
        match answer.and_then(|answer| Ok(to.flush().map(|()| answer)?)) {
            Ok(answer) => Ok(Some(answer)),
            Err(QueryError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
            Err(error) => Err(self.cause_of(error)),
        }
    }

    /// Runs it, and keeps all its rows in memory.
    pub fn collect(&self) -> Result<(crate::Table, Vec<crate::Doubt>)> {
        let table = crate::Table::of(&self.session, &self.sql, self.stop()).map_err(|error| self.cause_of(error))?;
        Ok((table, self.session.doubts()))
    }

    fn stop(&self) -> Option<ruleoff_query::Stop> {
        self.handle.is_cancellable.then(|| self.handle.control.cancel.clone().into())
    }

    /// A query that is stopped fails in whatever step it was at.
    fn cause_of(&self, error: QueryError) -> Error {
        self.handle.control.go_on().err().map_or_else(|| error.into(), Error::from)
    }

    /// Runs it into a file. A query that fails midway leaves nothing under that name.
    pub fn save(&self, format: Format, path: &Path) -> Result<Answer> {
        let (mut file, outgoing) = self.handle.start_file(path)?;
        let answer = self
            .write(format, &mut file)?
            .ok_or_else(|| crate::outgoing::unwritable(path)(io::ErrorKind::BrokenPipe.into()))?;
        if answer.is_cut_short {
            return Err(
                Error::wrong(format!("a table holds only {} rows", thousands(answer.rows))).hint("give --format csv")
            );
        }
        outgoing.finish().map(|()| answer)
    }
}
