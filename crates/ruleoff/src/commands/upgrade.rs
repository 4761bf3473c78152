use ruleoff_api::Result;

use crate::context::Context;

pub fn run(context: &Context) -> Result<()> {
    let done = context.project()?.upgrade()?;
    context.show(&done, || {
        vec![match done.commit_id.filter(|_| done.upgraded) {
            Some(commit) => format!("Upgraded the store to format {}. Commit {commit}.", done.format),
            None => format!("The store has format {} already.", done.format),
        }]
    })
}
