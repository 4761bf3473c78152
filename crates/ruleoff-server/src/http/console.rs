//! The console's files, which are inside the binary. They hold no data, so they need no login.

use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use crate::Error;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "actions/add_models.js",
    "actions/commands.js",
    "actions/decisions.js",
    "actions/dialog.js",
    "actions/outcome.js",
    "actions/preview.js",
    "actions/scope.js",
    "actions/undo.js",
    "actions/upload.js",
    "api.js",
    "cell/breaks.js",
    "cell/diff.js",
    "cell/explanation.js",
    "cell/history.js",
    "cell/rows.js",
    "charts/chart.js",
    "charts/lanes.js",
    "charts/panel.js",
    "charts/series.js",
    "controls.js",
    "dom.js",
    "folded.js",
    "frame.js",
    "grid/attention.js",
    "grid/painter.js",
    "grid/view.js",
    "hints.js",
    "icon.svg",
    "index.html",
    "loads/commit.js",
    "loads/log.js",
    "loads/report.js",
    "main.js",
    "marks.js",
    "month_end/funds.js",
    "month_end/pending.js",
    "month_end/steps.js",
    "pages/cell.js",
    "pages/checks.js",
    "pages/home.js",
    "pages/jobs.js",
    "pages/loads.js",
    "pages/login.js",
    "pages/month_end.js",
    "pages/packs.js",
    "pages/sql.js",
    "pages/timeline.js",
    "region.js",
    "route.js",
    "sql/editor.js",
    "sql/export.js",
    "sql/parameters.js",
    "sql/schema.js",
    "sql/tables.js",
    "style/closing.css",
    "style/controls.css",
    "style/loads.css",
    "style/pages.css",
    "style/theme.css",
    "table.js",
    "theme.js",
    "timeline/story.js",
    "words.js",
];

pub async fn file(uri: Uri) -> Response {
    let wanted = Some(uri.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or("index.html");
    let Some((name, text)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        let refusal = Error::wrong("there is no such page").hint("/openapi.json describes the requests");
        return (StatusCode::NOT_FOUND, super::Rejection(refusal)).into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(CONTENT_TYPE, media_type)], *text).into_response()
}
