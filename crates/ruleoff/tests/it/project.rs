//! A project in a folder of its own, and the real binary run in it.

use std::fs;
use std::path::Path;
use std::process::Command;

pub struct Project(tempfile::TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        project.write("ruleoff.toml", "");
        project
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ruleoff"));
        command.current_dir(self.folder()).env("RULEOFF_AUTHOR", "tester").args(words);
        command
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        let output = self.command(words).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs a command that must succeed, and gives its output.
    pub fn ok(&self, words: &[&str]) -> String {
        let ran = self.run(words);
        assert_eq!(ran.code, Some(0), "{words:?}\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// A query's rows as lines of CSV, without the header.
    pub fn rows(&self, query: &str) -> Vec<String> {
        self.ok(&["sql", query, "--format", "csv"]).lines().skip(1).map(String::from).collect()
    }
}
