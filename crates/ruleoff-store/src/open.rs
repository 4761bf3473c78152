//! Finds a project's store, and refuses to show an empty or an abandoned one as if it were the truth.

use std::path::Path;
use std::sync::Arc;

use ruleoff_schema::{CommitId, StoreLocation};
use tokio::runtime::Builder;

use crate::catalog::{Catalog, FORMAT, Hindrance, Moved};
use crate::files::{Files, make_private};
use crate::store::{Parts, wait};
use crate::trial::TrialFolder;
use crate::{Control, Observer, Result, Store, StoreError};

impl Moved {
    pub(crate) fn of(location: &StoreLocation) -> Moved {
        match (&location.catalog, &location.files) {
            (Some(_), _) => Moved::Catalog,
            (None, Some(_)) => Moved::Files,
            (None, None) => Moved::Nothing,
        }
    }
}

pub fn unobserved() -> Observer {
    Arc::new(|_| Ok(()))
}

fn unmoved() -> StoreError {
    StoreError::refused(
        "[store] names another place, and the project's own store has not been moved there",
        "run `ruleoff migrate-store`",
    )
}

impl Store {
    /// Opens the store of the project in `project_folder`, and creates it on first use.
    pub fn open(project_folder: &Path) -> Result<Store> {
        Store::open_at(project_folder, &StoreLocation::of_project(project_folder)?, unobserved())
    }

    /// It refuses a store of an earlier format, which needs [`Store::upgraded`].
    pub fn open_at(project_folder: &Path, location: &StoreLocation, observer: Observer) -> Result<Store> {
        let store = Store::open_in_any_format(project_folder, location, observer)?;
        match store.ask(store.0.catalog.format())? {
            FORMAT => Ok(store),
            older => Err(StoreError::OlderFormat(older)),
        }
    }

    #[tracing::instrument(level = "debug", name = "open_store", skip_all)]
    pub(crate) fn open_in_any_format(
        project_folder: &Path,
        location: &StoreLocation,
        observer: Observer,
    ) -> Result<Store> {
        let wanted = Moved::of(location);
        if wanted == Moved::Catalog && project_folder.join("store/catalog.sqlite").exists() {
            let own = Store::open_own(project_folder)?;
            if own.0.catalog.moved != Moved::Catalog && own.head()?.commit() > CommitId::NONE {
                return Err(unmoved());
            }
        }
        let network = location.catalog.is_none().then(|| Hindrance::of_network(&project_folder.join("store")));
        let parts = Parts::open(project_folder, location, network.flatten(), observer)?;
        match parts.catalog.moved {
            found if found == wanted || parts.catalog.is_shared() => {
                Store(parts.into(), Control::default()).with_its_own_files()
            }
            Moved::Nothing => Err(unmoved()),
            _ => Err(StoreError::Moved),
        }
    }

    fn with_its_own_files(self) -> Result<Store> {
        let files = &self.0.files;
        // In this order, so that a writer's first commit between the two questions is no fault.
        if !self.check_claim(files)?
            && !self.ask(self.0.catalog.files_under(u64::MAX))?.is_empty()
            && files.list()?.is_empty()
        {
            return Err(StoreError::refused(
                format!("{} has none of the store's files", files.root().display()),
                "put them back, or correct `files` under [store]; to move a store a second time, migrate a backup of it",
            ));
        }
        Ok(self)
    }

    /// The store in the project's own folder, even if it has been left, or is in a network folder.
    pub(crate) fn open_own(project_folder: &Path) -> Result<Store> {
        Ok(Store(
            Parts::open(project_folder, &StoreLocation::default(), None, unobserved())?.into(),
            Control::default(),
        ))
    }

    /// A trial that has the warehouse as of a commit, and no cell or closing. It is made of a copy of the catalog.
    pub fn trial_without_mart(&self, commit: CommitId) -> Result<Store> {
        let folder = TrialFolder::new().map_err(StoreError::file("a trial copy of the store"))?;
        let mut parts = Parts::open(folder.path(), &StoreLocation::default(), None, unobserved())?;
        self.copy_catalog(&parts.catalog)?;
        parts.original = Some((self.clone(), Some(folder)));
        let trial = Store(parts.into(), self.control().clone());
        let first = trial.head()?.purge()?.before.unwrap_or(ruleoff_schema::Date::ALWAYS);
        trial.ask(trial.0.catalog.keep_only_warehouse(commit, first)).map(|()| trial.clone())
    }
}

impl Parts {
    fn open(
        project_folder: &Path,
        location: &StoreLocation,
        hindrance: Option<Hindrance>,
        observer: Observer,
    ) -> Result<Parts> {
        let project_folder = std::path::absolute(project_folder).map_err(StoreError::file(project_folder.display()))?;
        let folder = project_folder.join("store");
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .map_err(StoreError::file(folder.display()))?;
        let handle = runtime.handle().clone();
        let opened = (|| {
            let files = Files::open(&project_folder, location.files.as_ref(), handle.clone(), observer.clone())?;
            // An executor may be on a machine that has no project.
            if location.catalog.is_none() || project_folder.is_dir() {
                make_private(&folder).map_err(StoreError::file(folder.display()))?;
            }
            let catalog = match &location.catalog {
                Some(url) => wait(&handle, Catalog::postgres(url, observer))?,
                None => wait(&handle, Catalog::sqlite(&folder.join("catalog.sqlite"), hindrance, observer))?,
            };
            Ok((files, catalog))
        })();
        let mut parts = Parts::new(opened, runtime)?;
        parts.catalog.moved = if location.catalog.is_some() { Moved::Nothing } else { Moved::of(location) };
        parts.catalog.moved = parts.settle().map_err(|error| error.in_catalog(&parts.catalog.name))?;
        Ok(parts)
    }

    /// Makes the catalog's tables if the store is new.
    fn settle(&self) -> Result<Moved> {
        let state = || wait(&self.handle, self.catalog.answer(self.catalog.state()));
        if let Some((_, moved)) = state()? {
            return Ok(moved);
        }
        // Another new process may have made the tables, and then files, since they were looked for.
        if !self.files.list()?.is_empty() && state()?.is_none() {
            let message = format!(
                "the catalog {} is missing or empty, though {} has data files",
                self.catalog.name,
                self.files.root().display()
            );
            return Err(StoreError::refused(
                message,
                "restore a backup, finish `migrate-store`, or name another place for the files",
            ));
        }
        let make = async { Ok::<_, StoreError>(self.catalog.begin_making().await?.commit().await?) };
        wait(&self.handle, self.catalog.answer(make))?;
        self.files.make_root()?;
        Ok(state()?.map_or(self.catalog.moved, |(_, moved)| moved))
    }
}
