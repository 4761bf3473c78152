//! The commands that bear on what was reported. All go one way:
//!
//! ```text
//! run it in a draft of the store ── a dry run ─────────────────▶ show its effect
//!                                ── it differs from the review ▶ refuse
//!                                ── it needs approval ─────────▶ keep it as a proposal
//!                                ── otherwise ─────────────────▶ land the draft, in one transaction
//! ```

mod approval;
mod commands;
mod request;
mod review;

use std::sync::Arc;

pub use approval::{JOB, Rejected};
pub use commands::Close;
pub use request::Done;
pub(crate) use request::Request;
use ruleoff_load::LoadReport;
use ruleoff_mart::{CellFailure, Differences, Effect, Mart, Preview};
use ruleoff_schema::{CommitId, Model, Project, Right};
use ruleoff_store::{Note, ProposalId, Scope, Snapshot, Store};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Kind, Result};
use crate::folder::compile;
use crate::handle::{Ruleoff, reason};
use crate::library::write_file;
use crate::loading::EXTENSIONS;

/// How a command is to be carried out.
#[derive(Clone, Debug, Default)]
pub struct Signing {
    /// For the record.
    pub reason: Option<String>,
    /// Show what it would do, and change nothing.
    pub dry_run: bool,
    /// Refuse it, unless it does just what it would have done at this commit.
    pub reviewed: Option<CommitId>,
}

impl From<&str> for Signing {
    fn from(reason: &str) -> Signing {
        Signing { reason: Some(reason.into()), ..Signing::default() }
    }
}

/// What came of a command.
#[derive(Debug, Serialize, ToSchema)]
pub struct Ruled {
    /// Absent where a dry run finds that the command would be refused.
    #[serde(flatten)]
    pub report: Option<Done>,
    /// The command in words, such as `close F1 through 2024-01-31`.
    pub summary: String,
    /// The latest commit when it ran. `reviewed` takes this.
    pub looked_at: CommitId,
    pub dry_run: bool,
    /// Whether there was anything for it to do.
    pub changes_anything: bool,
    /// It only makes a proposal, which a second author must approve.
    pub needs_approval: bool,
    /// That it made, or that it carried out.
    pub proposal_id: Option<ProposalId>,
    /// For a dry run or a proposal.
    pub preview: Option<Preview>,
    /// For a dry run of `restate` or `waive`, if they were asked for: the stored values, and those of today's data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Differences>,
    /// For a restatement: the packs that were made from cells which it changes.
    pub outdated_packs: Vec<crate::OutdatedPack>,
    /// For a dry run: why the command would be refused, and what mends that.
    pub refusal: Option<String>,
    pub hint: Option<String>,
}

impl Ruled {
    /// The cells that a restatement could not rebuild. They stay as they were.
    pub fn failures(&self) -> &[CellFailure] {
        if let Some(Done::Restated(report)) = &self.report { &report.failures } else { &[] }
    }
}

/// A command as it ran in a draft.
struct Run {
    mart: Arc<Mart>,
    draft: Store,
    /// What had to be done first, to bring stored rows into step with the rules.
    rework: Option<LoadReport>,
    /// After that, and after the command.
    before: Snapshot,
    after: Snapshot,
    effect: Effect,
    done: Result<Done>,
}

impl Run {
    fn of(request: &Request, mart: Arc<Mart>, draft: Store, note: &Note) -> Result<Run> {
        let follows_rules = request.right().is_some() && !matches!(request, Request::WaiveRejects(..));
        let rework = follows_rules
            .then(|| ruleoff_load::follow_edits(&mart.project, &draft, Some(note), EXTENSIONS))
            .transpose()?
            .flatten();
        let (before, mut effect) = (draft.head()?, Effect::default());
        let done = match request.run(&mart, &draft, note, &mut effect).map_err(Error::from) {
            Err(error) if error.kind != Kind::Refused => return Err(error),
            done => done,
        };
        Ok(Run { mart, rework, before, after: draft.head()?, draft, effect, done })
    }

    fn changes_anything(&self) -> bool {
        self.after.commit() > self.before.commit()
    }

    /// The entities that the command is about. None means all.
    fn scope(&self, request: &Request) -> Scope {
        let entities = Some(request.entities())
            .filter(|named| !named.is_empty() || matches!(request, Request::Close { .. } | Request::Reopen { .. }));
        Scope {
            first: CommitId(self.before.commit().0 + 1),
            entities: entities.unwrap_or_else(|| self.effect.all_entities()),
        }
    }
}

impl Ruleoff {
    fn may_request(&self, request: &Request) -> Result<()> {
        request.right().map_or_else(|| self.only_admin(request.command()), |right| self.may(right))
    }

    /// `request` keeps to what the role may see.
    pub(crate) fn rule(&self, request: Request, signing: Signing) -> Result<Ruled> {
        let is_optional =
            matches!(request, Request::Close { as_is: false, .. } | Request::DropField { .. }) || signing.dry_run;
        let why = signing.reason.as_deref().or((!is_optional).then_some("")).map(reason).transpose()?;
        let note = Note {
            reason: why.or(signing.dry_run.then_some("a dry run")).map(String::from),
            ..self.note(request.command())
        };
        let (mart, store) = self.ready_for(&request)?;
        store.until_unopposed(|| {
            let head = store.head()?;
            let reviewed = signing.reviewed.map(|commit| self.as_reviewed(&store, commit)).transpose()?;
            self.attempt(&request, mart.clone(), &head, &note, signing.dry_run, reviewed)
        })
    }

    fn ready_for(&self, request: &Request) -> Result<(Arc<Mart>, Store)> {
        self.may_request(request)?;
        let Request::DropModel(model) = request else { return self.mart_with(Ruleoff::writer) };
        let rest = Project::from_files(request.files(self.project()?.files))
            .map_err(Error::from)
            .and_then(compile)
            .map_err(|fault| {
                Error { message: format!("without `{}`, {}", model.name, fault.message), ..fault }
                    .hint("first change or drop whatever uses it; nothing was changed")
            })?;
        Ok((rest.into(), self.writer()?))
    }

    fn attempt(
        &self,
        request: &Request,
        mart: Arc<Mart>,
        head: &Snapshot,
        note: &Note,
        dry_run: bool,
        reviewed: Option<review::Reviewed>,
    ) -> Result<Ruled> {
        let vague = || {
            let hint =
                "a dry run shows which of your cells are in the way; the rest is for a role that sees all entities";
            Error::refused(format!("cannot {request}")).hint(hint)
        };
        let mut run =
            self.discreet(Run::of(request, mart, if dry_run { head.trial()? } else { head.draft() }, note), vague)?;
        let unreviewed =
            reviewed.filter(|_| run.done.is_ok()).map(|reviewed| self.refuse_news(request, &run, head, reviewed, note));
        let scope = run.scope(request);
        let needs_approval = run.done.as_ref().is_ok_and(|done| {
            let asked = &run.mart.project.team.approval.0;
            note.approval.is_none()
                && run.changes_anything()
                && request.amounts_to(done, &run.effect).iter().any(|right| asked.contains(right))
        });
        self.visibility().effect(&mut run.effect);
        let shows_values = dry_run && self.shows_differences && run.changes_anything() && self.may(Right::Diff).is_ok();
        let values = if shows_values { run.values(request)? } else { None };
        let mut ruled = Ruled {
            differences: values.map(|after| run.effect.differences([&run.before, &after])).transpose()?,
            report: None,
            summary: request.to_string(),
            looked_at: head.commit(),
            dry_run,
            changes_anything: run.changes_anything(),
            needs_approval,
            proposal_id: note.approval.as_ref().map(|&(id, _)| id),
            preview: (dry_run || needs_approval).then(|| run.effect.preview()),
            outdated_packs: if matches!(run.done, Ok(Done::Restated(_))) {
                self.packs_outdated_by(&run.effect, head)?
            } else {
                Vec::new()
            },
            refusal: None,
            hint: None,
        };
        let done = match unreviewed.unwrap_or(Ok(())).and(self.discreet(run.done, vague)) {
            Err(refusal) if dry_run && refusal.kind == Kind::Refused => {
                return Ok(Ruled {
                    refusal: Some(refusal.message),
                    hint: refusal.hint,
                    changes_anything: false,
                    needs_approval: false,
                    ..ruled
                });
            }
            Ok(Done::Restated(report)) => Done::Restated(self.visibility().build_report(report)),
            done => done?,
        };
        let lands = ruled.changes_anything && !dry_run && !needs_approval;
        if dry_run {
            self.note_look(head);
            run.rework.iter().for_each(|rework| self.warn_of_rework(rework));
        } else if needs_approval {
            ruled.proposal_id = Some(self.propose(request, head, note, scope)?);
        } else if lands {
            self.land(request, run.draft, scope)?;
            run.rework.iter().for_each(|rework| self.tell_of_rework(rework));
            // The command has landed, and these would only have saved later ones time.
            match request.build_options() {
                Some(options) => drop(ruleoff_mart::tidy_up(&run.mart, head.store(), &options)),
                None if matches!(request, Request::DropField { .. }) => {
                    drop(head.store().head().and_then(|head| run.mart.save_lost_columns(&head)))
                }
                None => {}
            }
        }
        Ok(Ruled { report: Some(if lands { done } else { done.without_commits() }), ..ruled })
    }

    fn land(&self, request: &Request, draft: Store, scope: Scope) -> Result<()> {
        // A dropped model's file goes first. If this is cut off, commands refuse until it is run again.
        let path = if let Request::DropModel(model) = request {
            Model::path_of(&model.name)
        } else {
            return Ok(draft.land_draft(Some(scope))?);
        };
        let text = self.project()?.files.remove(&path);
        if text.is_some() {
            std::fs::remove_file(self.folder.path.join(&path)).map_err(Error::cannot(format!("remove {path}")))?;
        }
        Ok(draft
            .land_draft(Some(scope))
            .inspect_err(|_| text.iter().for_each(|text| drop(write_file(&self.folder.path, &path, text))))?)
    }
}
