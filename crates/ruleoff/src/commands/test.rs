use ruleoff_api::{Result, Tested};
use ruleoff_schema::counted;

use super::Outcome;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Only these of the files in tests/
    #[arg(value_name = "TEST")]
    names: Vec<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    let tests = context.project()?.test(&args.names)?;
    let failed = tests.iter().filter(|test| !test.passed).count();
    context.show(&serde_json::json!({ "tests": tests, "failed": failed }), || {
        let total = if tests.is_empty() {
            "The project has no tests. They go in tests/.".into()
        } else {
            format!("{}, of which {failed} failed.", counted(tests.len(), "test"))
        };
        tests.iter().flat_map(describe).chain([total]).collect()
    })?;
    Ok(if failed == 0 { Outcome::Done } else { Outcome::Incomplete })
}

fn describe(test: &Tested) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", test.test, if test.passed { "passed" } else { "FAILED" })];
    lines.extend(test.faults.iter().map(|fault| format!("  {fault}")));
    for rows in &test.differences {
        lines.push(format!("  {:<10} {}", format!("{}:", rows.model), rows.header));
        lines.extend(rows.missing.iter().map(|row| format!("  expected   {row}")));
        lines.extend(rows.unexpected.iter().map(|row| format!("  got        {row}")));
    }
    lines
}
