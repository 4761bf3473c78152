//! Who is logged in, and what the project has for them.

use ruleoff_mart::CHECK;
use ruleoff_schema::{CommitId, Fingerprint, Right};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Kind, Result};
use crate::handle::Ruleoff;

#[derive(Serialize, ToSchema)]
pub struct Overview {
    pub user: String,
    pub role: String,
    /// That the user may use.
    pub commands: Vec<&'static str>,
    /// Null is all of them.
    pub entities: Option<Vec<String>>,
    /// The latest.
    pub commit_id: CommitId,
    /// It changes when the project's files do, which can make cells stale without a commit.
    pub definition: String,
    /// Each after the one that it is built from.
    pub models: Vec<Outline>,
    pub reference_tables: Vec<Outline>,
    /// That files can be loaded into, and through.
    pub tables: Vec<String>,
    pub feeds: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Outline {
    pub name: String,
    pub key: Vec<String>,
    /// The other columns.
    pub fields: Vec<String>,
}

impl Ruleoff {
    pub fn overview(&self) -> Result<Overview> {
        let login = self.login.as_ref().ok_or_else(|| Error::new(Kind::NotLoggedIn, "this needs a login"))?;
        let (mart, visibility, commit_id) = (self.compiled()?, self.visibility(), self.reader()?.head()?.commit());
        let (project, may_load) = (&mart.project, self.may(Right::Load).is_ok());
        let models = mart.models.iter().filter(|model| visibility.shows_model(&model.name)).map(|model| {
            let mut key: Vec<String> =
                model.columns().into_iter().map(|column| column.name).filter(|name| !name.starts_with(CHECK)).collect();
            Outline { name: model.name.clone(), fields: key.split_off(model.key.len()), key }
        });
        let references =
            project.tables.values().filter(|table| table.kind == ruleoff_schema::Kind::Reference).map(|table| {
                Outline {
                    name: table.name.clone(),
                    key: table.key.clone(),
                    fields: table
                        .columns
                        .iter()
                        .map(|column| column.name.clone())
                        .filter(|name| table.is_attribute(name))
                        .collect(),
                }
            });
        Ok(Overview {
            user: self.author().into(),
            role: login.role_name.clone(),
            commands: login
                .role
                .rights
                .iter()
                .filter(|&&right| self.may(right).is_ok())
                .map(|right| right.name())
                .collect(),
            entities: login.role.entities.clone().map(Vec::from_iter),
            commit_id,
            definition: Fingerprint::of("files")
                .and_all(project.files.iter().flat_map(|(name, text)| [name, text]))
                .to_string(),
            models: models.collect(),
            reference_tables: references.collect(),
            tables: project
                .tables
                .values()
                .filter(|table| may_load && table.is_open_to_files())
                .map(|table| table.name.clone())
                .collect(),
            feeds: project.feeds.keys().filter(|_| may_load).cloned().collect(),
        })
    }
}
