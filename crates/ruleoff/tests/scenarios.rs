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
//!
//! `cargo test --test scenarios manual` runs the examples of the README and of `docs/`, and follows their links.

#[path = "it/project.rs"]
#[expect(dead_code, reason = "the other test binary uses the rest")]
mod project;

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Failed, Trial};

use crate::project::Project;

const OPENERS: [&str; 10] = ["--- ", "<<< ", "xxx ", "+++ ", "=== ", "$ ", "$1 ", "$2 ", "? ", "# "];

/// Their commands are for developers, and need a compiler, a browser or the benchmarks' data.
const NOT_WALKED: [&str; 4] = ["ARCHITECTURE", "CONTRIBUTING", "docs::console", "docs::performance"];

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

/// Runs a page's `sh` blocks in order, starting in an empty folder. It stands in for a shell, so it knows only these:
///
/// ```text
/// mkdir inbox                     makes a folder
/// cat > prices.csv <<END          writes the lines up to END; >> appends them
/// ruleoff load prices.csv         runs a command, which may go on over several lines inside quotes
/// ruleoff build  # exits with 1   expects that code
/// #> Commit 1                     must stand in the output of the command above
/// ```
fn walk_through(page: &str) -> Result<(), Failed> {
    let project = Project::local();
    fs::remove_file(project.folder().join("ruleoff.toml")).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    // The README's `cargo` commands are what runs this test.
    let mut lines = blocks.flat_map(str::lines).filter(|line| !line.starts_with("cargo ")).peekable();
    while let Some(line) = lines.next() {
        let mut command = line.to_string();
        while shlex::split(&command).is_none() {
            command = format!("{command}\n{}", lines.next().ok_or("a quote is never closed")?);
        }
        let stepped = match command.split(' ').collect::<Vec<_>>()[..] {
            ["mkdir", name] => fs::create_dir(project.folder().join(name)).map_err(|error| error.to_string()),
            ["cat", arrow, name, end @ ("<<END" | "<<'END'")] => {
                let body: Vec<_> = lines.by_ref().take_while(|line| *line != "END").collect();
                if !project.folder().join(name).parent().unwrap().is_dir() {
                    Err("its folder does not exist".into())
                } else if end == "<<END" && body.concat().contains(['$', '`']) {
                    Err("a shell would expand this text: write <<'END'".into())
                } else {
                    step(&project, if arrow == ">>" { "+++" } else { "---" }, name, &body)
                }
            }
            _ => {
                let printed = std::iter::from_fn(|| lines.next_if(|line| line.starts_with("#> ")));
                let printed: Vec<_> = printed.map(|line| &line[3..]).collect();
                let opener = if command.ends_with("# exits with 1") { "$1" } else { "$" };
                match command.split_once("ruleoff ") {
                    Some((author, words)) => step(&project, opener, &format!("{author}{words}"), &printed),
                    None => Err("this cannot run here: put it in a `console` block".into()),
                }
            }
        };
        stepped.map_err(|error| format!("{command}\n{error}"))?;
    }
    Ok(())
}

/// The lines of a page that are outside its fenced blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

/// The anchor that GitHub gives to a line, if it is a heading.
fn anchor(line: &str) -> Option<String> {
    let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    Some(heading.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect())
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_path_buf() } else { page.with_file_name(file) };
    let has_heading = |text: String| prose(&text).filter_map(anchor).any(|anchor| anchor == wanted);
    target.exists() && (wanted.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))
}

fn links_resolve(pages: &[PathBuf]) -> Result<(), Failed> {
    let mut broken = Vec::new();
    for page in pages {
        for line in prose(&fs::read_to_string(page)?) {
            let starts = line.split("](").skip(1).chain(line.split("src=\"").skip(1));
            let links = starts.filter_map(|start| start.split([')', '"']).next());
            let dead = links.filter(|link| !link.contains("://") && !resolves(page, link));
            broken.extend(dead.map(|link| format!("{}: {link}", page.display())));
        }
    }
    if broken.is_empty() { Ok(()) } else { Err(broken.join("\n").into()) }
}

fn listed(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// A test for each page that has examples, and one for the links of all pages.
fn manual() -> Vec<Trial> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut pages = [listed(&root), listed(&root.join("docs"))].concat();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut trials = Vec::new();
    for path in &pages {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().replace(['/', '\\'], "::");
        let page = fs::read_to_string(path).unwrap();
        if page.contains("```sh\n") && !NOT_WALKED.contains(&name.as_str()) {
            trials.push(Trial::test(format!("manual::walk_through::{name}"), move || walk_through(&page)));
        }
    }
    trials.push(Trial::test("manual::every_link_resolves", move || links_resolve(&pages)));
    trials
}

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let trials = listed(&root).into_iter().flat_map(|folder| listed(&folder)).map(|path| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_string_lossy().replace(['/', '\\'], "::");
        Trial::test(format!("scenarios::{name}"), move || Ok(run(&path)?))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.chain(manual()).collect()).exit()
}
