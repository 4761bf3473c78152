//! The handle: whose it is, what they may do, and what it reads.

use std::path::PathBuf;
use std::sync::Arc;

use ruleoff_mart::{Mart, Selection, Visibility};
use ruleoff_schema::{DateRange, Limits, Project, Right, Role};
use ruleoff_store::{Cancel, Control, Known, Note, Progress, Snapshot, Store, User};

use crate::error::{Error, Kind, Result};
use crate::folder::{Check, Folder};

/// A project, as one person uses it. It is cheap to clone, and clones may be used from any threads.
///
/// A handle that was only opened may do all that its process may do to the project's folder. One that is
/// [`logged_in`](Ruleoff::logged_in) keeps to its user's role.
#[derive(Clone)]
pub struct Ruleoff {
    pub(crate) folder: Arc<Folder>,
    author: String,
    pub(crate) login: Option<Arc<Login>>,
    pub(crate) known: Option<Known>,
    pub(crate) control: Control,
    /// A query looks at the flag between its steps only if someone can raise it, since that costs a little time.
    pub(crate) is_cancellable: bool,
    pub(crate) shows_differences: bool,
    notices: Option<Arc<dyn Fn(String) + Send + Sync>>,
}

/// A user's role, and the project's files as they were when it was read. The two must not drift apart.
pub(crate) struct Login {
    pub role_name: String,
    pub role: Role,
    mart: Arc<Mart>,
    visibility: Visibility,
}

/// The store at one commit, under the models of that commit, as one role sees it.
pub(crate) struct View {
    pub mart: Arc<Mart>,
    pub snapshot: Snapshot,
    pub visibility: Visibility,
}

impl Ruleoff {
    /// Opens the project in a folder. Its store is made, or upgraded, when it is first needed.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Ruleoff> {
        Ruleoff::open_checked(folder, |_| Ok(()))
    }

    /// As [`Ruleoff::open`]. Each version of the project's files must pass `check` before its models are used.
    pub fn open_checked(folder: impl Into<PathBuf>, check: Check) -> Result<Ruleoff> {
        Ruleoff::open_observed(folder, check, ruleoff_store::unobserved())
    }

    /// For tests, which make the store's steps fail.
    #[doc(hidden)]
    pub fn open_observed(
        folder: impl Into<PathBuf>,
        check: Check,
        observer: ruleoff_store::Observer,
    ) -> Result<Ruleoff> {
        let names = ["RULEOFF_AUTHOR", "USER", "USERNAME", "LOGNAME"];
        let named = names.iter().find_map(|name| std::env::var(name).ok().filter(|name| !name.is_empty()));
        let author = named.or_else(|| Some(std::env::home_dir()?.file_name()?.to_string_lossy().into_owned()));
        Ok(Ruleoff {
            folder: Folder::new(folder.into(), check, observer)?.into(),
            author: author.unwrap_or_else(|| "unknown".into()),
            login: None,
            known: None,
            control: Control::default(),
            is_cancellable: false,
            shows_differences: false,
            notices: None,
        })
    }

    /// Names the author of its commits. By default that is `RULEOFF_AUTHOR`, or else the user of the machine. A user who is
    /// logged in always commits under their own name.
    pub fn acting_as(self, author: impl Into<String>) -> Ruleoff {
        if self.login.is_some() { self } else { Ruleoff { author: author.into(), ..self } }
    }

    /// The handle of a user who has proved who they are. Make one for each request, so that a change to a role holds at once.
    pub fn logged_in(&self, user: &User) -> Result<Ruleoff> {
        self.only_admin("user")?;
        let mart = self.folder.mart().map_err(|fault| {
            if fault.kind == Kind::Refused {
                return Error::new(Kind::Broken, fault.message);
            }
            // The fault may quote anything in the files.
            let why = if user.role == Role::ADMIN { format!(": {}", fault.message) } else { String::new() };
            Error::new(Kind::Broken, format!("the project's files have a fault{why}")).hint("`ruleoff check` shows it")
        })?;
        let gone = || {
            Error::new(
                Kind::Forbidden,
                format!("{} has the role `{}`, which the project no longer has", user.name, user.role),
            )
        };
        let role = mart.project.team.roles.get(&user.role).cloned().ok_or_else(gone)?;
        let login = Login { visibility: self.visibility_of(&role, &mart)?, role_name: user.role.clone(), role, mart };
        Ok(Ruleoff { author: user.name.clone(), login: Some(login.into()), ..self.clone() })
    }

    /// Has it read the store as that was at a commit or time, under the models of that day. Such a handle writes nothing.
    pub fn as_known(self, known: Option<Known>) -> Ruleoff {
        Ruleoff { known, ..self }
    }

    /// `watcher` hears how long operations get on. It may be called from any thread.
    pub fn with_progress(mut self, watcher: impl Fn(Progress) + Send + Sync + 'static) -> Ruleoff {
        self.control.watcher = Some(Arc::new(watcher));
        self
    }

    /// Once `cancel` is raised, each operation ends soon with [`Kind::Stopped`]. What it has committed by then stays: nothing
    /// for a load, and whole dates for a build.
    pub fn cancelled_by(mut self, cancel: Cancel) -> Ruleoff {
        (self.control.cancel, self.is_cancellable) = (cancel, true);
        self
    }

    /// `listener` gets the lines that a person should see beside a result, such as warnings.
    pub fn with_notices(self, listener: impl Fn(String) + Send + Sync + 'static) -> Ruleoff {
        Ruleoff { notices: Some(Arc::new(listener)), ..self }
    }

    /// Has a dry run of `restate` or `waive` give the values that differ, if the role may use `diff`. That takes longer.
    pub fn with_differences(self, shows_differences: bool) -> Ruleoff {
        Ruleoff { shows_differences, ..self }
    }

    pub fn author(&self) -> &str {
        &self.author
    }

    /// Of the user who is logged in.
    pub fn role(&self) -> Option<&Role> {
        self.login.as_ref().map(|login| &login.role)
    }

    /// Of queries and uploads, for those who are logged in.
    pub fn limits(&self) -> Result<Limits> {
        Ok(self.compiled()?.project.team.limits)
    }

    /// Whether its role allows a command. Every operation asks this itself, so a caller need ask only to refuse early.
    pub fn may(&self, right: Right) -> Result<()> {
        let Some(login) = &self.login else { return Ok(()) };
        match right {
            _ if !login.role.rights.contains(&right) => Err(login.refusal(right.name(), "")),
            Right::Load | Right::Undo | Right::Run if self.is_limited() => {
                Err(login.refusal(right.name(), ", which can change any entity"))
            }
            _ => Ok(()),
        }
    }

    /// Whether it may see what tells of all entities at once, such as jobs and metrics.
    pub fn may_oversee(&self) -> Result<()> {
        self.may(Right::Status)?;
        let refusal = || Error::new(Kind::Forbidden, "a role that is limited to some entities may not see this");
        if self.is_limited() { Err(refusal()) } else { Ok(()) }
    }

    /// The project's files as they are now, with their models compiled.
    pub fn mart(&self) -> Result<Arc<Mart>> {
        self.may_oversee().and_then(|()| self.compiled())
    }

    /// For the records that a server keeps beside history: logins, locks and the runs of jobs.
    pub fn store(&self) -> Result<Store> {
        self.only_admin("serve").and_then(|()| self.folder.reader())
    }

    /// For the commands that no role can be given.
    pub(crate) fn only_admin(&self, command: &str) -> Result<()> {
        self.login
            .iter()
            .filter(|login| login.role_name != Role::ADMIN)
            .try_for_each(|login| Err(login.refusal(command, "")))
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.visibility().is_limited()
    }

    pub(crate) fn visibility(&self) -> Visibility {
        self.login.as_ref().map(|login| login.visibility.clone()).unwrap_or_default()
    }

    fn visibility_of(&self, role: &Role, mart: &Mart) -> Result<Visibility> {
        if role.entities.is_none() {
            return Ok(Visibility::default());
        }
        let mut cross_entity = self.folder.cross_entity.lock();
        cross_entity.catch_up(mart, &self.folder.reader()?.head()?)?;
        Ok(Visibility::of(mart, role, &cross_entity))
    }

    pub(crate) fn has_listener(&self) -> bool {
        self.notices.is_some()
    }

    pub(crate) fn tell(&self, notice: String) {
        self.notices.iter().for_each(|listener| listener(notice.clone()));
    }

    pub(crate) fn note(&self, command: &str) -> Note {
        Note::new(&self.author, command)
    }

    /// Without its models compiled.
    pub(crate) fn project(&self) -> Result<Project> {
        self.login
            .as_ref()
            .map_or_else(|| Ok(Project::open(&self.folder.path)?), |login| Ok(login.mart.project.clone()))
    }

    pub(crate) fn compiled(&self) -> Result<Arc<Mart>> {
        self.login.as_ref().map_or_else(|| self.folder.mart(), |login| Ok(login.mart.clone()))
    }

    pub(crate) fn reader(&self) -> Result<Store> {
        Ok(self.folder.reader()?.under(self.control.clone()))
    }

    pub(crate) fn writer(&self) -> Result<Store> {
        if self.known.is_some() {
            return Err(Error::new(Kind::ReadOnly, "the past cannot be changed"));
        }
        Ok(self.folder.open_store()?.0.under(self.control.clone()))
    }

    /// Today's models, and a store. No closed cell may have lost its model.
    pub(crate) fn mart_with(&self, open: fn(&Ruleoff) -> Result<Store>) -> Result<(Arc<Mart>, Store)> {
        let mut store = None;
        // To compile and to open take about as long, and together they are most of a short command.
        let mart = std::thread::scope(|scope| {
            if !self.folder.is_compiled() {
                scope.spawn(|| store = Some(open(self)));
            }
            self.compiled()
        })?;
        let store = store.unwrap_or_else(|| open(self))?;
        self.refuse_lost_models(&mart.project, &store.head()?).map(|()| (mart, store))
    }

    pub(crate) fn refuse_lost_models(&self, project: &Project, head: &Snapshot) -> Result<()> {
        let vague =
            || Error::refused("a model that has closed cells has left the project").hint("`ruleoff status` says which");
        self.discreet(ruleoff_mart::refuse_lost_models(project, head).map_err(Error::from), vague)
    }

    /// A refusal may quote any entity's rows or any model's name, so a limited role gets a `vague` one.
    pub(crate) fn discreet<T>(&self, result: Result<T>, vague: impl FnOnce() -> Error) -> Result<T> {
        result.map_err(|error| if error.kind == Kind::Refused && self.is_limited() { vague() } else { error })
    }

    pub(crate) fn view(&self, right: Right) -> Result<View> {
        self.may(right)?;
        let (mart, snapshot) = match self.known {
            None => self.mart_with(Ruleoff::reader).and_then(|(mart, store)| Ok((mart, store.head()?)))?,
            Some(known) => {
                let snapshot = self.reader()?.as_known(known)?;
                let recorded =
                    Mart::recorded_in(&snapshot)?.map(|mart| Ok(mart.extended(ruleoff_frtb::MART_EXTENSION).into()));
                (recorded.unwrap_or_else(|| self.compiled())?, snapshot)
            }
        };
        snapshot.check(&mart.project)?;
        // The role is always today's. It is applied afresh, as a build may have landed since the login.
        let visibility = self.role().map_or(Ok(Visibility::default()), |role| self.visibility_of(role, &mart))?;
        Ok(View { mart, snapshot, visibility })
    }
}

impl Login {
    fn refusal(&self, command: &str, why: &str) -> Error {
        Error::new(Kind::Forbidden, format!("the role `{}` may not use `{command}`{why}", self.role_name))
    }
}

/// A reason goes on the record, so it must say something.
pub(crate) fn reason(text: &str) -> Result<&str> {
    Some(text.trim()).filter(|said| !said.is_empty()).ok_or_else(|| {
        Error::wrong("this needs a `reason`, for the record, and a reason cannot be empty")
            .hint("say why with --reason TEXT")
    })
}

pub(crate) fn in_order(selection: Selection) -> Result<Selection> {
    let DateRange { first, last } = selection.dates;
    if first > last { Err(Error::wrong(format!("`from` {first} is after `to` {last}"))) } else { Ok(selection) }
}
