//! Turns the libraries' errors into a message, a hint and an exit code.

use std::process::ExitCode;

use miette::{GraphicalReportHandler, LabeledSpan, MietteDiagnostic, NamedSource};
use ruleoff_load::LoadError;
use ruleoff_mart::MartError;
use ruleoff_query::{QueryError, printable};
use ruleoff_schema::{Place, ProjectError};
use ruleoff_store::StoreError;

use crate::terminal;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// The request was understood, and was refused or could not be carried out.
    Refused = 1,
    /// The call or a project file is wrong.
    Wrong = 2,
}

#[derive(Debug)]
pub struct Failure {
    kind: Kind,
    message: String,
    hint: Option<String>,
    place: Option<Place>,
}

impl Failure {
    pub fn refused(message: impl ToString) -> Failure {
        Failure { kind: Kind::Refused, message: message.to_string(), hint: None, place: None }
    }

    pub fn wrong(message: impl ToString) -> Failure {
        Failure { kind: Kind::Wrong, ..Failure::refused(message) }
    }

    pub fn hint(self, hint: impl Into<String>) -> Failure {
        Failure { hint: Some(hint.into()), ..self }
    }

    pub fn report(self, json: bool) -> ExitCode {
        let mut text = format!("error: {}", self.message);
        if let Some(place) = self.place.as_ref().filter(|place| !place.span.is_empty()) {
            let diagnostic = MietteDiagnostic::new("").with_label(LabeledSpan::underline(place.span.clone()));
            let report = miette::Report::new(diagnostic)
                .with_source_code(NamedSource::new(&place.file.path, place.file.text.clone()));
            let mut excerpt = String::new();
            let handler =
                GraphicalReportHandler::new_themed(miette::GraphicalTheme::unicode_nocolor()).with_context_lines(0);
            handler.render_report(&mut excerpt, report.as_ref()).ok();
            text.extend(excerpt.lines().skip(1).map(|line| format!("\n{}", line.trim_end())));
        }
        text.extend(self.hint.iter().map(|hint| format!("\nhint: {hint}")));
        terminal::tell(printable(&text));
        if json {
            let (file, line) =
                (self.place.as_ref().map(|place| &place.file.path), self.place.as_ref().map(Place::line));
            let error = serde_json::json!({ "error": self.message, "hint": self.hint, "file": file, "line": line });
            std::io::Write::write_all(&mut std::io::stdout(), format!("{error:#}\n").as_bytes()).ok();
        }
        ExitCode::from(self.kind as u8)
    }
}

impl From<ProjectError> for Failure {
    fn from(error: ProjectError) -> Failure {
        Failure { message: error.to_string(), kind: Kind::Wrong, hint: error.hint, place: error.place }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        let kind = if matches!(error, StoreError::Reshaped { .. }) { Kind::Wrong } else { Kind::Refused };
        Failure { kind, hint: error.hint().map(String::from), ..Failure::refused(error) }
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Failure {
        match error {
            LoadError::Store(error) => error.into(),
            LoadError::Project(error) => error.into(),
            LoadError::Refused { message, hint } => Failure::refused(message).hint(hint),
        }
    }
}

impl From<MartError> for Failure {
    fn from(error: MartError) -> Failure {
        match error {
            MartError::Store(error) => error.into(),
            MartError::Project(error) => error.into(),
            MartError::Refused { message, hint } => Failure::refused(message).hint(hint),
        }
    }
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Failure {
        match error {
            QueryError::Invalid { message, hint } => Failure { hint, ..Failure::wrong(message) },
            QueryError::NotAQuery => {
                Failure::refused(error).hint("`ruleoff load` changes data, and --output writes a result to a file")
            }
            QueryError::Failed(_) | QueryError::Output(_) => Failure::refused(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::refused(error)
    }
}
