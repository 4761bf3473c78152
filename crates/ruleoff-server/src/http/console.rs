//! The console's files, which are inside the binary. They hold no data, so they need no login.

use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use crate::Error;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "actions/commands.js",
    "actions/dialog.js",
    "actions/upload.js",
    "api.js",
    "cell/diff.js",
    "cell/explanation.js",
    "cell/rows.js",
    "charts/chart.js",
    "charts/lanes.js",
    "charts/series.js",
    "controls.js",
    "dom.js",
    "frame.js",
    "grid/attention.js",
    "grid/painter.js",
    "grid/view.js",
    "icon.svg",
    "index.html",
    "main.js",
    "marks.js",
    "pages/cell.js",
    "pages/checks.js",
    "pages/home.js",
    "pages/jobs.js",
    "pages/loads.js",
    "pages/login.js",
    "pages/sql.js",
    "pages/timeline.js",
    "region.js",
    "route.js",
    "style/controls.css",
    "style/pages.css",
    "style/theme.css",
    "table.js",
    "theme.js",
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
