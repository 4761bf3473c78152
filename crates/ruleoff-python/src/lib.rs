//! The module `ruleoff._engine`. It runs the command line's own commands within Python's process, and passes Arrow data both
//! ways. The package around it, in `python/`, has the keywords, the docstrings and the exceptions.

mod errors;
mod project;
mod rows;
mod waiting;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _engine {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;
    use ruleoff_api::{Parameter, Tokens};

    #[pymodule_export]
    use crate::{project::Handle, rows::Table};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The `ruleoff` command. `program` starts it again.
    #[pyfunction]
    fn main(py: Python, program: (PathBuf, Vec<OsString>), words: Vec<OsString>) -> u8 {
        py.detach(|| ruleoff::main(Some(ruleoff::Program { path: program.0, words: program.1 }), words))
    }

    /// The name of a value's SQL type and its text, or a list of values.
    #[derive(FromPyObject)]
    enum Value {
        One(String, String),
        List(Vec<Value>),
    }

    fn parameter(value: Value) -> Parameter {
        match value {
            Value::List(items) => Parameter::List(items.into_iter().map(parameter).collect()),
            Value::One(ty, text) => {
                match ["boolean", "bigint", "date", "timestamp"].into_iter().find(|known| *known == ty) {
                    Some(ty) => Parameter::Typed(text, ty),
                    None if ty == "null" => Parameter::Null(""),
                    None if ty == "decimal" => Parameter::Number(text),
                    None => Parameter::Text(text),
                }
            }
        }
    }

    /// A query with `$1` and so on put in.
    #[pyfunction]
    fn bind(sql: &str, values: Vec<Value>) -> PyResult<String> {
        let parameters: Vec<Parameter> = values.into_iter().map(parameter).collect();
        Tokens::of_one(sql).and_then(|tokens| tokens.with(&parameters)).map_err(crate::errors::raised)
    }
}
