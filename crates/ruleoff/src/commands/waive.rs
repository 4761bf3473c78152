use ruleoff_api::{RejectName, Result, Waiving};
use ruleoff_schema::listed;

use super::Outcome;
use crate::context::Context;
use crate::narrowing::Narrowing;
use crate::ruled::{self, Looking};

#[derive(clap::Args)]
pub struct Args {
    /// Why the reported numbers are to stand
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Waive open rejects instead: all, or those with these ids (7:2) or of these commits (7)
    #[arg(long = "reject", value_name = "ID", value_delimiter = ',', num_args = 0.., conflicts_with_all = ["models", "check"])]
    rejects: Option<Vec<RejectName>>,
    /// Waive just this check, and no difference
    #[arg(long, value_name = "NAME")]
    check: Option<String>,
    /// Waive just this row of it, by its key in system.breaks. Give it once for each row
    #[arg(long = "key", value_name = "KEY", requires = "check", allow_hyphen_values = true)]
    keys: Vec<String>,
    #[command(flatten)]
    looking: Looking,
    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, Args { reason, rejects, check, keys, looking, narrowing }: Args) -> Result<Outcome> {
    let (project, selection, signing) = (context.project()?, narrowing.selection(), looking.signing(reason));
    let idle = match (&rejects, &check) {
        (Some(_), _) => "no open reject is known to be of these entities and dates".into(),
        (_, None) => "no closed cell differs, and no check fails".into(),
        (_, Some(name)) if keys.is_empty() => format!("the check `{name}` fails in no fresh or closed cell"),
        (_, Some(name)) => format!(
            "in no fresh or closed cell does {} fail the check `{name}` without a waiver; system.breaks lists the rows that do",
            listed(&keys)
        ),
    };
    let waived = match rejects {
        Some(names) => project.waive_rejects(selection, &names, signing),
        None => project.waive(selection, Waiving { check, keys }, signing),
    };
    ruled::show(context, waived?, &format!("Nothing to waive: {idle}."))
}
