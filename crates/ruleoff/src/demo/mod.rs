//! The demos: each a project, its input, and a story that is played in it.

mod data;
pub mod frtb;
pub mod funds;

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
    /// A line, to a project file.
    Append(&'static str, &'static str),
}
