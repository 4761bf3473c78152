//! A project that is open in the test's own process, for tests of many loads.

use ruleoff_api::{Format, LoadOptions, LoadReport, Ruleoff};

use crate::project::Project;

pub struct Opened {
    pub handle: Ruleoff,
    pub project: Project,
}

pub fn csv(handle: &Ruleoff, sql: &str) -> String {
    let mut bytes = Vec::new();
    handle.query(sql).unwrap().write(Format::Csv { verbatim: true }, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

impl Opened {
    pub fn new() -> Opened {
        let project = Project::new();
        Opened { handle: Ruleoff::open(project.folder()).unwrap(), project }
    }

    pub fn load(&self, files: &[(&str, &[u8])], options: LoadOptions) -> LoadReport {
        files.iter().for_each(|(name, bytes)| self.project.write(name, bytes));
        self.handle.load(files.iter().map(|(name, _)| self.project.folder().join(name)), options).unwrap()
    }

    /// As lines of CSV, sorted.
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let mut lines: Vec<String> = csv(&self.handle, sql).lines().skip(1).map(String::from).collect();
        lines.sort();
        lines
    }
}
