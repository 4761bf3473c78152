//! The demos: each a project, its input, and a story that is played in it.

pub mod frtb;
pub mod funds;

/// Some files of one folder of `templates`, each with its name.
macro_rules! templates {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../templates/", $folder, "/", $name)))),*]
    };
}
use templates;

pub struct Demo {
    /// Its folder, unless another is named.
    pub place: &'static str,
    pub files: fn() -> Vec<(String, String)>,
    pub story: &'static [Scene],
    /// Commands to try afterwards.
    pub next: &'static [&'static [&'static str]],
}

pub enum Scene {
    Say(&'static str),
    Run(&'static [&'static str]),
    /// A command by this author.
    By(&'static str, &'static [&'static str]),
    /// A command that is meant to exit with 1.
    Refused(&'static [&'static str]),
    /// A line, to a project file.
    Append(&'static str, &'static str),
}
