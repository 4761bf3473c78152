//! Shows a failure, and gives its exit code.

use miette::{GraphicalReportHandler, LabeledSpan, MietteDiagnostic, NamedSource};
use ruleoff_api::Error;
use ruleoff_schema::Place;

use crate::context::Context;

pub fn tell(context: &Context, failure: &Error) {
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
    context.tell(text);
}

pub fn report(context: &Context, failure: Error) -> u8 {
    tell(context, &failure);
    if context.json {
        let (file, line) =
            (failure.place.as_ref().map(|place| &place.file.path), failure.place.as_deref().map(Place::line));
        let error = serde_json::json!({ "error": failure.message, "hint": failure.hint, "file": file, "line": line });
        std::io::Write::write_all(&mut std::io::stdout(), format!("{error:#}\n").as_bytes()).ok();
    }
    failure.kind.exit_code()
}
