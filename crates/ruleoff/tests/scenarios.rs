//! Runs the files in `tests/scenarios`, each of which shows one rule. A file is a list of steps:
//!
//! ```text
//! # A comment.
//! --- prices.csv                  writes the lines below to a file; +++ appends them
//! === prices.csv                  the same, with \r, \n, \t and \xNN, and with no line break added
//! xxx prices.csv                  deletes a file
//! <<< out/F.html                  reads a file, of which the lines below hold as of a command's output
//! $ load prices.csv               runs a command, which must exit with 0; `$1` and `$2` expect those codes
//! Commit 1                        must stand in its output, however it is spaced
//! ! rejected:                     must not
//! $ RULEOFF_AUTHOR=b approve 1    runs one as another author than `tester`
//! ? select * from mart.m          runs a query
//! F1,2024-01-31,100               its rows, exactly
//! ```
//!
//! Each file is a test. `cargo test --test scenarios gaps` runs those with `gaps` in their folder or name. They only run
//! the binary, so this program links none of the engine, and a new file needs no compiling.

#[path = "it/project.rs"]
#[expect(dead_code, reason = "the other test binary uses the rest")]
mod project;

use std::fs;
use std::path::Path;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::project::Project;

const OPENERS: [&str; 10] = ["--- ", "<<< ", "xxx ", "+++ ", "=== ", "$ ", "$1 ", "$2 ", "? ", "# "];

fn unescaped(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let (byte, len) = match after.as_bytes()[0] {
            b'x' => (u8::from_str_radix(&after[1..3], 16).unwrap(), 3),
            b'r' => (b'\r', 1),
            b'n' => (b'\n', 1),
            b't' => (b'\t', 1),
            other => panic!("unknown escape \\{}", other as char),
        };
        bytes.extend(before.bytes().chain([byte]));
        rest = &after[len..];
    }
    [&bytes, rest.as_bytes()].concat()
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn unmet<'a>(expected: &[&'a str], output: &str) -> Option<&'a str> {
    let holds = |line: &str| squeezed(output).contains(&squeezed(line));
    expected.iter().copied().find(|line| line.strip_prefix("! ").map_or(!holds(line), holds))
}

fn step(project: &Project, opener: &str, argument: &str, body: &[&str]) -> Result<(), String> {
    let text: String = body.iter().map(|line| format!("{line}\n")).collect();
    match opener {
        "#" => {}
        "---" => project.write(argument, text),
        "xxx" => fs::remove_file(project.folder().join(argument)).unwrap(),
        "+++" => project.write(argument, project.read(argument) + &text),
        "===" => project.write(argument, unescaped(&body.concat())),
        "<<<" => {
            let content = project.read(argument);
            unmet(body, &content).map_or(Ok(()), |line| Err(format!("expected {line}, and got\n{content}")))?;
        }
        "?" => {
            let ran = project.run(&["sql", argument, "--format", "csv"]);
            if ran.code != Some(0) || ran.stdout.lines().skip(1).ne(body.iter().copied()) {
                return Err(format!("expected\n{text}and got\n{}{}", ran.stdout, ran.stderr));
            }
        }
        _ => {
            let words = shlex::split(argument).unwrap();
            let author = words[0].strip_prefix("RULEOFF_AUTHOR=");
            let mut command = project
                .command(&words.iter().skip(usize::from(author.is_some())).map(String::as_str).collect::<Vec<_>>());
            let ran = project::Ran::of(command.envs(author.map(|author| ("RULEOFF_AUTHOR", author))));
            let (code, output) = (opener[1..].parse().unwrap_or(0), ran.stdout + &ran.stderr);
            let unmet = unmet(body, &output);
            if ran.code != Some(code) || unmet.is_some() {
                return Err(format!("expected exit {code} and {unmet:?}, and got {:?} and\n{output}", ran.code));
            }
        }
    }
    Ok(())
}

fn run(path: &Path) -> Result<(), String> {
    let (project, text) = (Project::new(), fs::read_to_string(path).unwrap());
    let (lines, mut number) = (text.lines().collect::<Vec<_>>(), 1);
    for lines in lines.chunk_by(|_, next| !OPENERS.iter().any(|opener| next.starts_with(opener))) {
        let (opener, argument) = lines[0].split_once(' ').unwrap();
        let end = lines.iter().rposition(|line| !line.is_empty()).unwrap();
        step(&project, opener, argument, &lines[1..=end])
            .map_err(|error| format!("{}:{number}: {}\n{error}", path.display(), lines[0]))?;
        number += lines.len();
    }
    Ok(())
}

fn walk_through(page: &str) -> Result<(), Failed> {
    let project = Project::new();
    fs::remove_file(project.folder().join("ruleoff.toml")).unwrap();
    let mut lines =
        page.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines()).peekable();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("cat > ").and_then(|rest| rest.strip_suffix(" <<END")) {
            project.write(
                name,
                &lines.by_ref().take_while(|line| *line != "END").map(|line| format!("{line}\n")).collect::<String>(),
            );
            continue;
        }
        let printed = std::iter::from_fn(|| lines.next_if(|line| line.starts_with("#> "))).map(|line| &line[3..]);
        let opener = if line.ends_with("# exits with 1") { "$1" } else { "$" };
        let stepped = step(&project, opener, &line.replacen("ruleoff ", "", 1), &printed.collect::<Vec<_>>());
        stepped.map_err(|error| format!("{line}\n{error}"))?;
    }
    Ok(())
}

fn main() {
    let listed = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let mut paths: Vec<_> = listed(&root).flat_map(|folder| listed(&folder)).collect();
    paths.sort();
    let trials = paths.into_iter().map(|path| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().replace(['/', '\\'], "::");
        Trial::test(format!("scenarios::{name}"), move || Ok(run(&path)?))
    });
    let pages = [
        ("month_end", include_str!("../../../docs/month-end.md")),
        ("returns", include_str!("../../../docs/returns.md")),
    ];
    let pages = pages
        .map(|(name, page)| Trial::test(format!("scenarios::the_{name}_walk_through"), move || walk_through(page)));
    libtest_mimic::run(&Arguments::from_args(), trials.chain(pages).collect()).exit()
}
