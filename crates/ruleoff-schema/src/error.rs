//! Faults in project files, and the places that they point to.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

#[derive(Debug)]
pub struct ProjectFile {
    /// Relative to the project's folder, with forward slashes.
    pub path: String,
    pub text: String,
}

/// A stretch of a project file.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<ProjectFile>,
    pub span: Range<usize>,
}

impl Place {
    pub fn line(&self) -> usize {
        1 + self.file.text.bytes().take(self.span.start).filter(|&byte| byte == b'\n').count()
    }

    pub fn error(&self, message: impl Into<String>) -> ProjectError {
        ProjectError { place: Some(self.clone()), ..ProjectError::new(message) }
    }
}

/// A value from a project file that remembers where it was written.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct ProjectError {
    pub message: String,
    pub hint: Option<String>,
    pub place: Option<Place>,
}

impl ProjectError {
    pub fn new(message: impl Into<String>) -> ProjectError {
        ProjectError { message: message.into(), hint: None, place: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> ProjectError {
        ProjectError { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for ProjectError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{}:{}: {}", place.file.path, place.line(), self.message),
            None => f.write_str(&self.message),
        }
    }
}
