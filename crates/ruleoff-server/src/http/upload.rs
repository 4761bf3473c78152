use std::path::{Path, PathBuf};

use axum::Json;
use axum::extract::multipart::{Multipart, MultipartError, MultipartRejection};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_LENGTH;
use ruleoff_load::{LoadOptions, LoadReport};
use ruleoff_schema::{Layout, Right, thousands};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use utoipa::{IntoParams, ToSchema};

use super::writing::write;
use super::{Parameters, Shared};
use crate::server::Caller;
use crate::{Failure, Kind, Result};

const MOST_FILES: usize = 10_000;

/// As the options of `ruleoff load`.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Load {
    table: Option<String>,
    feed: Option<String>,
    /// `batch`, `upsert`, `grouped`, `full` or `add`.
    mode: Option<String>,
    /// `COLUMN=VALUE`, one on each line.
    set: Option<String>,
    date_format: Option<String>,
    /// `point` or `comma`.
    decimal: Option<String>,
    delimiter: Option<String>,
    encoding: Option<String>,
    sheet: Option<String>,
    all_errors: bool,
    force: bool,
    parts: bool,
    dry_run: bool,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the form")]
struct Upload {
    /// A file's name says where it goes, as on the command line.
    #[schema(value_type = Vec<String>, format = Binary)]
    file: Vec<Vec<u8>>,
}

impl Load {
    fn options(self) -> std::result::Result<LoadOptions, String> {
        let Load { table, feed, all_errors, force, parts, dry_run, sheet, .. } = self;
        if table.is_some() && feed.is_some() {
            return Err("give either `table` or `feed`".into());
        }
        let layout = Layout {
            date_format: self.date_format.as_deref().map(Layout::parse_date_format).transpose()?,
            decimal: self.decimal.as_deref().map(str::parse).transpose()?,
            delimiter: self.delimiter.as_deref().map(Layout::parse_delimiter).transpose()?,
            encoding: self.encoding.as_deref().map(Layout::parse_encoding).transpose()?,
            sheet,
            ..Layout::default()
        };
        let set = self
            .set
            .iter()
            .flat_map(|text| text.lines())
            .map(LoadOptions::parse_constant)
            .collect::<std::result::Result<_, _>>()?;
        let mode = self.mode.as_deref().map(str::parse).transpose()?;
        Ok(LoadOptions { table, feed, mode, set, layout, all_errors, force, parts, dry_run, ..LoadOptions::default() })
    }
}

/// Loads files, as one commit. What is rejected is in the report's `rejects`.
#[utoipa::path(post, path = "/api/load", params(Load), request_body(content = Upload, content_type = "multipart/form-data"),
    responses((status = OK, body = LoadReport)))]
pub async fn load(
    server: Shared,
    caller: Caller,
    Parameters(load): Parameters<Load>,
    headers: HeaderMap,
    form: std::result::Result<Multipart, MultipartRejection>,
) -> Result<Json<LoadReport>> {
    caller.may(Right::Load)?;
    let (options, limit) = (load.options().map_err(Failure::wrong)?, caller.limits().upload_bytes);
    let form =
        form.map_err(|_| Failure::wrong("send the files as multipart/form-data").hint("curl -F file=@positions.csv"))?;
    within(headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0), limit)?;
    let (folder, _writer) = server.site.store.temporary_folder()?;
    let paths = receive(form, folder.path(), limit).await?;
    write(server, caller, Right::Load, move |caller, store, note| {
        let options = LoadOptions { paths, staged_in: Some(folder.path().into()), ..options };
        Ok(ruleoff_load::load(&caller.mart.project, store, &options, note, &[ruleoff_frtb::EXTENSION])?)
    })
    .await
}

fn within(bytes: u64, limit: u64) -> Result<()> {
    let refusal =
        Failure::new(Kind::TooLarge, format!("the upload is larger than {} bytes", thousands(limit as usize)));
    if bytes <= limit {
        Ok(())
    } else {
        Err(refusal.hint("gzip it, use a drop folder, or raise `upload_size` under [serve]"))
    }
}

async fn receive(mut form: Multipart, folder: &Path, limit: u64) -> Result<Vec<PathBuf>> {
    let (mut paths, mut bytes, broken) = (Vec::new(), 0, |error: MultipartError| Failure::wrong(error.body_text()));
    while let Some(mut part) = form.next_field().await.map_err(broken)? {
        let name = part.file_name().and_then(|name| Path::new(name.rsplit(['/', '\\']).next()?).file_name());
        let name = name
            .ok_or_else(|| Failure::wrong("a part of the form is no file").hint("options go in the URL"))?
            .to_owned();
        if paths.len() == MOST_FILES {
            return Err(Failure::new(
                Kind::TooLarge,
                format!("the upload has more than {} files", thousands(MOST_FILES)),
            ));
        }
        let unusable = |error| Failure::wrong(format!("cannot take a file called {}: {error}", name.display()));
        let mut file = tokio::fs::File::create_new(folder.join(&name)).await.map_err(unusable)?;
        while let Some(chunk) = part.chunk().await.map_err(broken)? {
            bytes += chunk.len() as u64;
            within(bytes, limit)?;
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        paths.push(folder.join(name));
    }
    if paths.is_empty() { Err(Failure::wrong("the form has no file")) } else { Ok(paths) }
}
