//! Shows a failure, and gives its exit code.

use std::process::ExitCode;

use miette::{GraphicalReportHandler, LabeledSpan, MietteDiagnostic, NamedSource};
use ruleoff_api::{Error, printable};
use ruleoff_schema::Place;

use crate::terminal;

pub fn report(failure: Error, json: bool) -> ExitCode {
    let mut text = format!("error: {}", failure.message);
    if let Some(place) = failure.place.as_ref().filter(|place| !place.span.is_empty()) {
        let diagnostic = MietteDiagnostic::new("").with_label(LabeledSpan::underline(place.span.clone()));
        let report = miette::Report::new(diagnostic)
            .with_source_code(NamedSource::new(&place.file.path, place.file.text.clone()));
        let mut excerpt = String::new();
        let handler =
            GraphicalReportHandler::new_themed(miette::GraphicalTheme::unicode_nocolor()).with_context_lines(0);
        handler.render_report(&mut excerpt, report.as_ref()).ok();
        text.extend(excerpt.lines().skip(1).map(|line| format!("\n{}", line.trim_end())));
    }
    text.extend(failure.hint.iter().map(|hint| format!("\nhint: {hint}")));
    terminal::tell(printable(&text));
    if json {
        let (file, line) =
            (failure.place.as_ref().map(|place| &place.file.path), failure.place.as_deref().map(Place::line));
        let error = serde_json::json!({ "error": failure.message, "hint": failure.hint, "file": file, "line": line });
        std::io::Write::write_all(&mut std::io::stdout(), format!("{error:#}\n").as_bytes()).ok();
    }
    ExitCode::from(failure.kind.exit_code())
}
