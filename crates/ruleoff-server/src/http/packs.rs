//! Packs, read under the role of whoever asks.

use axum::Json;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_FRAME_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use ruleoff_api::{Cancel, Error, Kind, Medium, PackOrder, PackOutline};
use ruleoff_schema::Date;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Body, Caller, Result, answer, known};
use crate::server::blocking;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    #[serde(alias = "pack")]
    name: String,
    entity: String,
    /// By default the latest that is closed.
    date: Option<Date>,
    #[serde(default)]
    format: PackFormat,
    /// Make it although cells are missing, failed or stale, and mark every page.
    #[serde(default)]
    draft: bool,
    /// A commit or a time.
    as_known: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum PackFormat {
    #[default]
    Html,
    Xlsx,
}

/// The empty page in which the console shows a pack. A pack has its styles within it, which the console's own policy
/// forbids. This one allows those, and no script and no request.
pub async fn frame() -> impl IntoResponse {
    const PAGE: &str = r#"<!doctype html>
<html lang="en">
<title>Pack</title>
<iframe sandbox title="Pack" style="position: fixed; inset: 0; width: 100%; height: 100%; border: 0"></iframe>
</html>
"#;
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";
    ([(CONTENT_SECURITY_POLICY, policy), (X_FRAME_OPTIONS, "SAMEORIGIN")], Html(PAGE))
}

/// The packs that can be asked for. Those that were made are in `system.packs`.
#[utoipa::path(get, path = "/api/packs", responses((status = OK, body = Vec<PackOutline>)))]
pub async fn packs(Caller(caller): Caller) -> Result<Json<Vec<PackOutline>>> {
    answer(move || caller.packs()).await
}

/// Makes one entity's pack, and gives the file. `Ruleoff-Commit` has the commit that it was read at.
#[utoipa::path(post, path = "/api/pack", request_body = Pack, responses((status = OK, body = String, content_type = "text/html")))]
pub async fn pack(
    Caller(caller): Caller,
    Body(Pack { name, entity, date, format, draft, as_known }): Body<Pack>,
) -> Result<Response> {
    let (medium, media_type) = match format {
        PackFormat::Html => (Medium::Html, "text/html; charset=utf-8"),
        PackFormat::Xlsx => (Medium::Xlsx, super::query::XLSX),
    };
    let order = PackOrder { name, date, entities: [entity.clone()].into(), medium, draft, output: None };
    let (limit, cancel, asked) = (caller.limits()?.query_time, Cancel::default(), order.clone());
    let caller = caller.as_known(known(as_known.as_deref())?).cancelled_by(cancel.clone());
    // The timer goes on if the client leaves.
    let timer = tokio::spawn(async move {
        tokio::time::sleep(limit).await;
        cancel.raise();
    });
    let packed = blocking(move || caller.pack(asked)).await;
    timer.abort();
    let packed = packed.map_err(|fault| match fault.kind {
        Kind::Stopped => Error::new(Kind::Stopped, format!("the pack ran past its limit of {limit:?}"))
            .hint("raise `query_seconds` under [serve]"),
        _ => fault,
    })?;
    let name =
        order.file_name(&format!("{{pack}}-{{entity}}-{{date}}.{}", order.extension()), &entity, packed.effective_date);
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    let headers =
        [(CONTENT_TYPE, media_type.into()), (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))];
    let bytes: Vec<u8> = packed.files.into_iter().flat_map(|file| file.bytes).collect();
    Ok((headers, [("ruleoff-commit", packed.commit_id.to_string())], bytes).into_response())
}
