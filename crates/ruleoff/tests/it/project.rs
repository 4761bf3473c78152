//! A project in a folder of its own, and the real binary run in it.
//!
//! Where `TEST_POSTGRES` is the URL of a database, each project has its catalog there, in a schema of its own.
//! Where `TEST_CLUSTER` is the address of a scheduler, builds run on it, and `RULEOFF` names a binary that can do so.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Project {
    folder: tempfile::TempDir,
    /// It stays at the end of `ruleoff.toml`, whatever a test writes there.
    store_section: String,
}

pub fn store_section() -> String {
    let Ok(url) = std::env::var("TEST_POSTGRES") else { return String::new() };
    let schema = format!("test_{}", fastrand::u64(..));
    assert!(
        Command::new("psql").args(["-Xq", &url, "-c", &format!("create schema {schema}")]).status().unwrap().success()
    );
    format!("\n[store]\ncatalog = '{url}?options=-csearch_path%3D{schema}'\n")
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let place = to.join(path.file_name().unwrap());
        if path.is_dir() {
            copy_folder(&path, &place);
        } else {
            fs::copy(path, place).unwrap();
        }
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let (output, text) = (command.output().unwrap(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Project {
    pub fn new() -> Project {
        Project::with(store_section())
    }

    /// Its catalog is SQLite's.
    pub fn local() -> Project {
        Project::with(String::new())
    }

    fn with(store_section: String) -> Project {
        let project = Project { folder: tempfile::tempdir().unwrap(), store_section };
        project.write("ruleoff.toml", "");
        project
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Of a table or model.
    pub fn files(&self, owner: &str) -> Vec<PathBuf> {
        fs::read_dir(self.folder().join("store/files").join(owner))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let ending = if name == "ruleoff.toml" { &self.store_section } else { "" };
        fs::write(path, [content.as_ref(), ending.as_bytes()].concat()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        let text = fs::read_to_string(self.folder().join(name)).unwrap();
        text.strip_suffix(&self.store_section).unwrap_or(&text).into()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let scheduler = std::env::var("TEST_CLUSTER").ok();
        let program = scheduler.as_ref().and(std::env::var("RULEOFF").ok());
        let mut command = Command::new(program.as_deref().unwrap_or(env!("CARGO_BIN_EXE_ruleoff")));
        command.current_dir(self.folder()).env("RULEOFF_AUTHOR", "tester").args(words);
        if let (Some(scheduler), ["build" | "restate", ..]) = (scheduler, words) {
            command.args(["--cluster", &scheduler]);
        }
        command
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        Ran::of(&mut self.command(words))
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
