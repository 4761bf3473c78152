//! Packs: who may make one and when, the record of them, and those that a restatement outdates.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;

use ruleoff_mart::{Effect, Involvement, State};
use ruleoff_pack::{Made, Medium, Order, Unready};
use ruleoff_query::Session;
use ruleoff_schema::{CommitId, Date, Pack, ProjectFile, Right, counted, listed, shell_word};
use ruleoff_store::{MadePack, PackFile, Proposal, Snapshot, StoreError};
use serde::Serialize;
use utoipa::ToSchema;

use crate::outgoing::unwritable;
use crate::{Error, Result, Ruleoff, library};

#[derive(Clone, Debug)]
pub struct PackOrder {
    pub name: String,
    /// By default the latest that is closed.
    pub date: Option<Date>,
    /// None means all that have a cell on the date.
    pub entities: BTreeSet<String>,
    pub medium: Medium,
    /// Make it whatever state its cells are in, and mark it so.
    pub draft: bool,
    /// Where to write each file, with `{entity}`, `{date}` and `{pack}`. Without it, the result has their bytes.
    pub output: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Packed {
    pub pack: String,
    pub effective_date: Date,
    /// That it was read at.
    pub commit_id: CommitId,
    pub draft: bool,
    pub files: Vec<PackedFile>,
}

#[derive(Debug, Serialize)]
pub struct PackedFile {
    pub entity_id: String,
    pub closed: bool,
    /// SHA-256, in hexadecimal.
    pub checksum: String,
    pub path: Option<PathBuf>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PackOutline {
    pub name: String,
    /// Whether the project has the models that it reads, and they may be seen.
    pub is_usable: bool,
    /// The ready-made models that it reads, and that the project has yet to add.
    pub lacking_models: Vec<&'static str>,
}

/// A file that was made from a cell which a restatement changes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub struct OutdatedPack {
    pub pack: String,
    pub entity_id: String,
    pub effective_date: Date,
    /// That it was read at.
    pub commit_id: CommitId,
}

impl PackOrder {
    pub fn extension(&self) -> &'static str {
        if self.medium == Medium::Html { "html" } else { "xlsx" }
    }

    /// An id is the sender's text, and must not lead out of its folder.
    pub fn file_name(&self, pattern: &str, entity: &str, date: Date) -> String {
        let is_safe = |place, c: char| c.is_alphanumeric() || "-_ ".contains(c) || c == '.' && place > 0;
        let entity: String = entity.char_indices().map(|(place, c)| if is_safe(place, c) { c } else { '_' }).collect();
        pattern.replace("{pack}", &self.name).replace("{date}", &date.to_string()).replace("{entity}", &entity)
    }

    fn paths(&self, made: &[Made], date: Date) -> Result<Vec<PathBuf>> {
        let (Some(pattern), mut owners) = (&self.output, BTreeMap::new()) else { return Ok(Vec::new()) };
        let path = |Made { entity, .. }: &Made| {
            let path = self.file_name(pattern, entity, date);
            // Some disks do not tell cases apart.
            match owners.insert(path.to_lowercase(), entity.clone()) {
                Some(other) => Err(Error::wrong(format!("the packs of {other} and {entity} would both be {path}"))
                    .hint("put {entity} in the name, or make them one at a time")),
                None => Ok(path.into()),
            }
        };
        made.iter().map(path).collect()
    }
}

/// The library's models that a pack names, and that are not in the project.
fn lacking_models(pack: &Pack, session: &Session) -> Vec<&'static str> {
    let words =
        pack.sections.iter().flat_map(|section| section.sql.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)));
    let named: BTreeSet<&str> = words.filter_map(|word| word.strip_prefix("mart.")).collect();
    library()
        .map(|(name, _)| name)
        .filter(|name| named.contains(name) && !session.mart().project.models.contains_key(*name))
        .collect()
}

fn refuse_unready(name: &str, made: &[Made]) -> Result<()> {
    let unready: Vec<&Unready> = made.iter().flat_map(|made| &made.unready).collect();
    let Some(&Unready { model, entity, date, state }) = unready.iter().min_by_key(|cell| cell.state != State::Failed)
    else {
        return Ok(());
    };
    let first = model.as_ref().map_or(format!("{entity} has no cells on {date}"), |model| {
        format!("{model} for {entity} on {date} {}", state.predicate())
    });
    let others = if unready.len() > 1 {
        format!(
            ", and {} not ready",
            counted(unready.len() - 1, "more cell") + if unready.len() > 2 { " are" } else { " is" }
        )
    } else {
        String::new()
    };
    let step = match state {
        _ if model.is_none() => "name an entity and a date that `ruleoff status` shows".into(),
        State::Stale => "run `ruleoff build`".into(),
        _ => format!(
            "`ruleoff status --entity {} --date {date}` says what it needs; then run `ruleoff build`",
            shell_word(entity)
        ),
    };
    Err(Error::refused(format!("cannot make {name}: {first}{others}"))
        .hint(format!("{step}, or make a marked copy with --draft")))
}

impl Ruleoff {
    /// The project's, and the built-in ones.
    pub fn packs(&self) -> Result<Vec<PackOutline>> {
        let session = self.session(None)?;
        let outline = |name: String| {
            let pack = Pack::open(&self.folder.path, &name).ok();
            PackOutline {
                lacking_models: pack.as_ref().map(|pack| lacking_models(pack, &session)).unwrap_or_default(),
                is_usable: pack.is_some_and(|pack| ruleoff_pack::check(&session, pack).is_ok()),
                name,
            }
        };
        Ok(Pack::names(&self.folder.path)?.into_iter().map(outline).collect())
    }

    /// The text of its file.
    pub fn pack_definition(&self, name: &str) -> Result<String> {
        self.may_oversee()?;
        Ok(Pack::open(&self.folder.path, name)?.file.text.clone())
    }

    /// At a commit at which it has been made, it is the one of that day.
    fn pack_as_known(&self, name: &str, date: Date, snapshot: &Snapshot) -> Result<Pack> {
        let earlier = if self.known.is_some() { snapshot.packs(date)? } else { Vec::new() };
        Ok(match earlier
            .into_iter()
            .rfind(|made| made.name == name && made.date == date && made.commit == snapshot.commit())
        {
            Some(made) => {
                Pack::read(name, ProjectFile { path: format!("packs/{name}.toml, as it was"), text: made.definition })
            }
            None => Pack::open(&self.folder.path, name),
        }?)
    }

    /// Makes a file for each entity, or none at all, and puts them on the record.
    pub fn pack(&self, order: PackOrder) -> Result<Packed> {
        self.may(Right::Sql)?;
        order.output.iter().try_for_each(|_| self.only_admin("pack --output"))?;
        let session = self.session(None)?;
        let (snapshot, name) = (session.snapshot(), &order.name);
        self.visibility().admit(&[], &order.entities)?;
        let latest = || {
            Ok(snapshot
                .closings()?
                .through(order.entities.first().filter(|_| order.entities.len() == 1).map(String::as_str)))
        };
        let date = order.date.map_or_else(latest, |date| Result::Ok(Some(date)))?;
        let Some(date) = date else {
            Pack::open(&self.folder.path, name)?;
            return Err(self.no_closed_date(&order.entities, snapshot)?);
        };
        let pack = self.pack_as_known(name, date, snapshot)?;
        let (lacking, definition) = (lacking_models(&pack, &session), pack.file.text.clone());
        if !lacking.is_empty() {
            let error = Error::wrong(format!("{name} reads models that the project lacks: {}", listed(&lacking)));
            return Err(error.hint(format!("run `ruleoff model add {}`, and then `ruleoff build`", lacking.join(" "))));
        }
        let ordered =
            Order { pack, date, entities: order.entities.clone(), medium: order.medium, is_draft: order.draft };
        let made = ruleoff_pack::make(&session, ordered, &self.control);
        let made =
            self.control.go_on().map_err(Error::from).and(made.map_err(|fault| self.pack_fault(fault.into())))?;
        if made.is_empty() {
            return Err(Error::refused(format!("no entity has cells on {date}"))
                .hint("`ruleoff status` shows the dates that are built"));
        }
        if !order.draft {
            refuse_unready(name, &made)?;
        }

        let (paths, mut outgoing) = (order.paths(&made, date)?, Vec::new());
        for (path, made) in paths.iter().zip(&made) {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unwritable(path))?;
            let (mut file, written) = self.start_file(path)?;
            file.write_all(&made.bytes).map_err(unwritable(path))?;
            outgoing.push(written);
        }
        let (mut paths, mut records, mut files) = (paths.into_iter(), Vec::new(), Vec::new());
        for Made { entity, is_closed, bytes, cells, .. } in made {
            let checksum: String = ring::digest::digest(&ring::digest::SHA256, &bytes)
                .as_ref()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            files.push(PackedFile {
                entity_id: entity.clone(),
                closed: is_closed,
                checksum: checksum.clone(),
                path: paths.next(),
                bytes,
            });
            records.push(PackFile { entity, is_closed, checksum, cells });
        }
        let (commit, format, author) = (snapshot.commit(), order.extension().into(), self.author().into());
        let record = MadePack {
            name: name.clone(),
            definition,
            author,
            made_at: chrono::Utc::now(),
            commit,
            date,
            format,
            is_draft: order.draft,
            files: records,
        };
        match snapshot.store().record_pack(&record) {
            // An auditor may have only a copy that cannot be written.
            Err(fault @ StoreError::Unwritable { .. }) if self.known.is_some() => {
                self.tell(format!("warning: the pack is not on the record: {fault}"))
            }
            recorded => recorded?,
        }
        outgoing.into_iter().try_for_each(|file| file.finish())?;
        Ok(Packed { pack: order.name, effective_date: date, commit_id: commit, draft: order.draft, files })
    }

    fn no_closed_date(&self, entities: &BTreeSet<String>, snapshot: &Snapshot) -> Result<Error> {
        let whom = entities.first().filter(|_| entities.len() == 1).map_or("all entities", String::as_str);
        let proposal = snapshot.proposals()?.into_iter().rfind(|Proposal { decision, proposed, .. }| {
            let covers = proposed.entities.is_empty() || proposed.entities.contains(whom);
            decision.is_none()
                && proposed.command == "close"
                && covers
                && self.visibility().shows_all(&proposed.entities)
        });
        let step = proposal.map_or("first run `ruleoff close --through DATE`".into(), |Proposal { id, .. }| {
            format!("proposal {id} would close one: ask another author to run `ruleoff approve {id}`")
        });
        let message = format!("no date is closed for {whom}, and a pack is by default for the latest closed date");
        Ok(Error::wrong(message).hint(format!("{step}, or name the pack's date with --date DATE")))
    }

    fn pack_fault(&self, fault: Error) -> Error {
        match self.is_limited() && fault.message.contains("there is no table `mart.") {
            true => fault.hint(
                "a model that draws on other entities, such as a benchmark, must be in the role's `shared_models`",
            ),
            false => fault,
        }
    }

    /// `effect` keeps to what the role may see. A draft was never reported, so it does not count.
    pub(crate) fn packs_outdated_by(&self, effect: &Effect, head: &Snapshot) -> Result<Vec<OutdatedPack>> {
        let mut changed: BTreeMap<(&str, &str), Vec<Date>> = BTreeMap::new();
        for cell in
            effect.cells.iter().filter(|cell| matches!(cell.involvement, Involvement::Named | Involvement::Follows))
        {
            changed.entry((&cell.stored_as, &cell.entity_id)).or_default().push(cell.effective_date);
        }
        let (Some(&since), mut outdated) = (changed.values().flatten().min(), BTreeSet::new()) else {
            return Ok(Vec::new());
        };
        for pack in head.packs(since)?.into_iter().filter(|pack| !pack.is_draft) {
            for PackFile { entity, cells, .. } in
                pack.files.into_iter().filter(|file| self.visibility().shows_entity(&file.entity))
            {
                let is_changed = |((model, entity), read): (&(String, String), &BTreeSet<Date>)| {
                    changed
                        .get(&(model.as_str(), entity.as_str()))
                        .is_some_and(|dates| dates.iter().any(|date| read.contains(date)))
                };
                if cells.iter().any(is_changed) {
                    outdated.insert(OutdatedPack {
                        pack: pack.name.clone(),
                        entity_id: entity,
                        effective_date: pack.date,
                        commit_id: pack.commit,
                    });
                }
            }
        }
        Ok(outdated.into_iter().collect())
    }

    /// Plans the project's own packs, against a store with nothing in it.
    pub(crate) fn check_packs(&self, mart: &std::sync::Arc<ruleoff_mart::Mart>) -> Result<()> {
        let mut names = Pack::names(&self.folder.path)?;
        names.retain(|name| self.folder.path.join(format!("packs/{name}.toml")).exists());
        if names.is_empty() {
            return Ok(());
        }
        let folder = tempfile::tempdir()?;
        let store = ruleoff_store::Store::open_at(folder.path(), &Default::default(), ruleoff_store::unobserved())?;
        let session = Session::new(mart.clone(), store.head()?, Default::default())?;
        names.iter().try_for_each(|name| Ok(ruleoff_pack::check(&session, Pack::open(&self.folder.path, name)?)?))
    }
}
