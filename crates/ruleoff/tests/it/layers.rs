//! The modules of the mart, and those of the loader, stack in one direction, as the crates do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Without comments and unit tests, which may use anything.
fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = if path.ends_with("tests.rs") { String::new() } else { fs::read_to_string(path).unwrap() };
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    code.filter(|line| !line.trim_start().starts_with("//")).map(|line| format!("{line}\n")).collect()
}

/// For each module, the others that it names.
fn imports(package: &str) -> BTreeMap<String, BTreeSet<String>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
    let paths =
        fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("lib.rs"));
    let of = |path: std::path::PathBuf| {
        let (module, code) = (path.file_stem().unwrap().to_string_lossy().into_owned(), code_in(&path));
        let name = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect::<String>();
        let named = code.split("crate::").skip(1).map(name).filter(|other| *other != module).collect();
        (module, named)
    };
    paths.map(of).collect()
}

#[test]
fn no_modules_import_each_other() {
    for package in ["ruleoff-mart", "ruleoff-load"] {
        let mut left = imports(package);
        for (module, named) in &left {
            assert!(
                named.iter().all(|other| left.contains_key(other)),
                "{package}::{module} must name the module of each import: {named:?}"
            );
        }
        while let Some(bottom) = left.iter().find(|(_, named)| named.is_empty()).map(|(module, _)| module.clone()) {
            left.remove(&bottom);
            left.values_mut().for_each(|named| named.retain(|other| *other != bottom));
        }
        assert!(left.is_empty(), "there is a circle among these modules of {package}: {left:#?}");
    }
}
