use ruleoff_api::{Affected, Damage, Error, Result};
use ruleoff_schema::{counted, listed};

use super::Outcome;
use crate::context::Context;
use crate::terminal::megabytes;

const SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Also compare each fresh cell with a clean build, which is made in the system's temporary folder
    #[arg(long)]
    rebuild: bool,
}

fn describe(Affected { current, earlier_versions }: &Affected) -> String {
    let earlier = (*earlier_versions > 0).then(|| counted(*earlier_versions, "earlier version"));
    let all: Vec<String> = (!current.is_empty()).then(|| listed(current)).into_iter().chain(earlier).collect();
    if all.is_empty() { String::new() } else { format!("\n  it holds {}", all.join("; and ")) }
}

pub fn describe_damage(damage: &Damage) -> String {
    format!("{}{}", damage.message, describe(&damage.affected))
}

/// Adds to the error of a damaged file what that file holds.
pub fn with_affected(context: &Context, mut failure: Error) -> Error {
    let affected = context.project().ok().and_then(|project| project.affected_by(&failure));
    failure.message.extend(affected.as_ref().map(describe));
    failure
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    let (verified, rechecked) = context.project()?.verify(args.rebuild)?;
    let mut faults: Vec<String> = verified.damage.iter().map(describe_damage).collect();
    faults.extend(rechecked.iter().flat_map(|of| &of.mismatches).map(|cell| {
        format!(
            "{} for {} on {} is fresh, and yet {}",
            cell.model, cell.entity_id, cell.effective_date, cell.difference
        )
    }));
    context.show(&serde_json::json!({ "store": verified, "rebuild": rechecked }), || {
        let mut lines: Vec<String> = faults.iter().take(SHOWN).cloned().collect();
        lines.extend((faults.len() > SHOWN).then(|| format!("and {} more, which --json lists", faults.len() - SHOWN)));
        let (files, size) = (counted(verified.files, "file"), megabytes(verified.bytes));
        lines.push(format!("Checked the catalog through commit {}, and {files} of {size}.", verified.commit_id));
        lines.extend(rechecked.iter().map(|of| {
            let left = if of.not_compared > 0 {
                format!(", and left out {} that are not fresh or read such a one", of.not_compared)
            } else {
                String::new()
            };
            format!("Compared {} with a clean build{left}.", counted(of.cells, "cell"))
        }));
        lines.push(match (faults.len(), verified.damage.len()) {
            (0, _) if verified.commit_id.0 == 0 => "The store is empty.".into(),
            (0, _) => "All is sound.".into(),
            (count, 0) => {
                format!("Found {}. `ruleoff build --force` rebuilds open cells.", counted(count, "difference"))
            }
            (count, _) => format!(
                "Found {}. Copy each damaged file back from any backup that has it. Without one, `ruleoff build --force` \
                 remakes open cells, and a snapshot such as positions can be loaded again with --mode batch.",
                counted(count, "fault")
            ),
        });
        lines
    })?;
    Ok(if faults.is_empty() { Outcome::Done } else { Outcome::Incomplete })
}
