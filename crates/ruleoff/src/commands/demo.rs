use std::fs;
use std::path::PathBuf;

use clap::Parser;
use ruleoff_api::{Error, Result, write_file};

use super::Outcome;
use super::init::{named, tidied};
use crate::Cli;
use crate::context::Context;
use crate::demo::{Scene, frtb, funds};
use crate::failure;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: ruleoff-demo, or ruleoff-frtb-demo]
    #[arg(value_name = "DIR")]
    place: Option<PathBuf>,

    /// Show a bank's FRTB sensitivities, in place of a fund family
    #[arg(long)]
    frtb: bool,

    /// Write the project and its input, and run nothing
    #[arg(long)]
    files_only: bool,
}

/// Marks a folder as a demo, and says whether its story was played to the end.
const MARKER: &str = ".ruleoff-demo";
const FINISHED: &str = "finished\n";

pub fn run(context: &Context, args: Args) -> Result<()> {
    let chosen = if args.frtb { frtb::DEMO } else { funds::DEMO };
    let folder = tidied(&context.folder.join(args.place.unwrap_or(chosen.place.into())));
    let marker = fs::read_to_string(folder.join(MARKER)).ok();
    if marker.is_none() && folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::refused(format!("{} exists, and is not a demo", folder.display()))
            .hint("name another folder: ruleoff demo DIR"));
    }
    let demo = Context { folder: folder.clone(), json: false, quiet: context.json, ..context.clone() };
    let say = |text: &str| demo.say(|| vec![text.into()]);
    if marker.as_deref() == Some(FINISHED) {
        say(&format!(
            "{} is a demo already, and is left as it is. Delete it to see the story again.",
            folder.display()
        ))?;
    } else {
        // An interrupted story cannot be taken up in the middle, so it is told again beside what it left.
        if folder.join("store").exists() {
            fs::rename(
                folder.join("store"),
                tempfile::Builder::new().prefix("store-").tempdir_in(&folder)?.keep().join("store"),
            )?;
        }
        write_file(&folder, MARKER, "")?;
        (chosen.files)().iter().try_for_each(|(name, text)| write_file(&folder, name, text))?;
        chosen.story.iter().filter(|_| !args.files_only).try_for_each(|scene| play(&demo, scene))?;
        write_file(&folder, MARKER, FINISHED)?;
    }
    // Under `cargo run` there is no `ruleoff` on the path.
    let program = if std::env::var_os("CARGO_PKG_NAME").is_some() { "cargo run -q --" } else { "ruleoff" };
    let in_folder =
        |command: &&[&str]| format!("{program} {}", spelled(&[&["-C", &folder.to_string_lossy()], *command].concat()));
    let next: Vec<String> = chosen.next.iter().filter(|_| !args.files_only).map(in_folder).collect();
    context.show(&serde_json::json!({ "folder": folder, "next": next }), || {
        let opening = format!(
            "\nThe project is in {}, and its input in {}.{}",
            named(&folder),
            tidied(&folder.join("input")).display(),
            if next.is_empty() { "" } else { " Try next:" }
        );
        [opening].into_iter().chain(next.iter().map(|command| format!("  {command}"))).collect()
    })
}

fn spelled(words: &[&str]) -> String {
    words
        .iter()
        .map(|word| if word.contains(' ') { format!("\"{word}\"") } else { word.to_string() })
        .collect::<Vec<_>>()
        .join(" ")
}

fn play(demo: &Context, scene: &Scene) -> Result<()> {
    match *scene {
        Scene::Say(text) => demo.say(|| vec![format!("\n# {text}")]),
        Scene::Append(name, line) => {
            demo.say(|| vec![format!("$ echo '{line}' >> {name}")])?;
            write_file(&demo.folder, name, &format!("{}{line}\n", fs::read_to_string(demo.folder.join(name))?))
        }
        Scene::Run(words) | Scene::Refused(words) | Scene::By(_, words) => {
            let author = if let Scene::By(author, _) = *scene { Some(author) } else { None };
            let setting = author.map(|author| format!("RULEOFF_AUTHOR={author} ")).unwrap_or_default();
            demo.say(|| vec![format!("$ {setting}ruleoff {}", spelled(words))])?;
            let is_path = |word: &str| word.starts_with("input/") || word.starts_with("out/");
            let placed = words.iter().map(|word| if is_path(word) { demo.folder.join(word) } else { word.into() });
            let call =
                Cli::try_parse_from([PathBuf::from("ruleoff")].into_iter().chain(placed)).map_err(Error::wrong)?;
            match (scene, call.command.run(&Context { author, ..demo.clone() })) {
                (Scene::Run(_) | Scene::By(..), Ok(Outcome::Done)) | (Scene::Refused(_), Ok(Outcome::Incomplete)) => {
                    Ok(())
                }
                (Scene::Refused(_), Err(refusal)) => {
                    failure::tell(demo, &refusal);
                    Ok(())
                }
                (_, Err(failure)) => Err(failure),
                _ => Err(Error::refused("the demo could not go on").hint("make it in a new folder: ruleoff demo DIR")),
            }
        }
    }
}
