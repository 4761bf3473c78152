use std::path::{Path, PathBuf};

use axum::Json;
use axum::extract::multipart::{Multipart, MultipartError, MultipartRejection};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_LENGTH;
use ruleoff_api::{LoadOptions, LoadReport};
use ruleoff_schema::{Layout, Right, thousands};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Parameters, Shared, answer};
use crate::{Error, Kind, Result};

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
    /// Which of several tables with the same header, counted from 1.
    #[param(value_type = Option<u32>)]
    section: Option<std::num::NonZeroUsize>,
    /// The name of the uploaded file that is the COBOL copybook of the others.
    copybook: Option<String>,
    all_errors: bool,
    force: bool,
    parts: bool,
    dry_run: bool,
    reason: Option<String>,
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
        let Load { table, feed, all_errors, force, parts, dry_run, reason, sheet, .. } = self;

        let layout = Layout {
            date_format: self.date_format.as_deref().map(Layout::parse_date_format).transpose()?,
            decimal: self.decimal.as_deref().map(str::parse).transpose()?,
            delimiter: self.delimiter.as_deref().map(Layout::parse_delimiter).transpose()?,
            encoding: self.encoding.as_deref().map(str::parse).transpose()?,
            sheet,
            section: self.section,
            copybook: self.copybook.map(PathBuf::from),
            ..Layout::default()
        };
        let set = self
            .set
            .iter()
            .flat_map(|text| text.lines())
            .map(LoadOptions::parse_constant)
            .collect::<std::result::Result<_, _>>()?;
        let mode = self.mode.as_deref().map(str::parse).transpose()?;
        Ok(LoadOptions {
            table,
            feed,
            mode,
            set,
            layout,
            all_errors,
            force,
            parts,
            dry_run,
            reason,
            ..LoadOptions::default()
        })
    }
}

/// Loads files, as one commit. What is rejected is in the report's `rejects`.
#[utoipa::path(post, path = "/api/load", params(Load), request_body(content = Upload, content_type = "multipart/form-data"),
    responses((status = OK, body = LoadReport)))]
pub async fn load(
    server: Shared,
    Caller(caller): Caller,
    Parameters(load): Parameters<Load>,
    headers: HeaderMap,
    form: std::result::Result<Multipart, MultipartRejection>,
) -> super::Result<Json<LoadReport>> {
    // Before the upload is taken in.
    caller.may(Right::Load)?;
    let (mut options, limit) = (load.options().map_err(Error::wrong)?, caller.limits()?.upload_bytes);
    let form =
        form.map_err(|_| Error::wrong("send the files as multipart/form-data").hint("curl -F file=@positions.csv"))?;
    within(headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0), limit)?;
    let (folder, _writer) = server.site.store.temporary_folder()?;
    let mut paths = receive(form, folder.path(), limit).await?;
    if let Some(copybook) = &mut options.layout.copybook {
        let place = paths.iter().position(|path| path.file_name() == Some(copybook.as_os_str()));
        let absent = || Error::wrong(format!("the copybook {} is not among the uploaded files", copybook.display()));
        *copybook = paths.remove(place.ok_or_else(absent)?);
    }
    answer(move || caller.load(paths, LoadOptions { staged_in: Some(folder.path().into()), ..options })).await
}

fn within(bytes: u64, limit: u64) -> Result<()> {
    let refusal = Error::new(Kind::TooLarge, format!("the upload is larger than {} bytes", thousands(limit as usize)));
    if bytes <= limit {
        Ok(())
    } else {
        Err(refusal.hint("gzip it, use a drop folder, or raise `upload_size` under [serve]"))
    }
}

async fn receive(mut form: Multipart, folder: &Path, limit: u64) -> Result<Vec<PathBuf>> {
    let (mut paths, mut bytes, broken) = (Vec::new(), 0, |error: MultipartError| Error::wrong(error.body_text()));
    while let Some(mut part) = form.next_field().await.map_err(broken)? {
        let name = part.file_name().and_then(|name| Path::new(name.rsplit(['/', '\\']).next()?).file_name());
        let name =
            name.ok_or_else(|| Error::wrong("a part of the form is no file").hint("options go in the URL"))?.to_owned();
        if paths.len() == MOST_FILES {
            return Err(Error::new(
                Kind::TooLarge,
                format!("the upload has more than {} files", thousands(MOST_FILES)),
            ));
        }
        let unusable = |error| Error::wrong(format!("cannot take a file called {}: {error}", name.display()));
        let mut file = tokio::fs::File::create_new(folder.join(&name)).await.map_err(unusable)?;
        while let Some(chunk) = part.chunk().await.map_err(broken)? {
            bytes += chunk.len() as u64;
            within(bytes, limit)?;
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        paths.push(folder.join(name));
    }
    if paths.is_empty() { Err(Error::wrong("the form has no file")) } else { Ok(paths) }
}
