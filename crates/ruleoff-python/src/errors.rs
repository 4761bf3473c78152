//! Each kind of error is an exception of its own, which the package defines.

use pyo3::prelude::*;
use ruleoff_api::{Error, Kind};

pub fn raised(error: impl Into<Error>) -> PyErr {
    let Error { kind, message, hint, .. } = error.into();
    let class = match kind {
        Kind::Refused | Kind::Stopped | Kind::NotLoggedIn | Kind::Forbidden => "RefusedError",
        Kind::Wrong | Kind::ReadOnly => "UsageError",
        Kind::TooLarge => "TooLargeError",
        Kind::Broken => "BrokenError",
    };
    Python::attach(|py| {
        let made = py.import("ruleoff._errors").and_then(|errors| errors.call_method1(class, (message, hint)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}
