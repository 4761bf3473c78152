//! Plans a query so that it has SQL's standard meaning, where DataFusion would silently give it another. What cannot be
//! put right is refused.

mod arrays;
mod dates;
mod lists;
mod membership;
mod multisets;
mod outer;
mod precedence;
mod pushing;
mod refusals;
mod using;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;

pub use arrays::array_items;
pub(crate) use arrays::mend_arrays;
pub(crate) use dates::DaysAsWritten;
pub use dates::day_as_written;
pub(crate) use lists::with_constant_list;
pub(crate) use outer::ForgetOuterJoins;
pub(crate) use precedence::mend_precedence;
pub(crate) use pushing::PushFilters;
pub(crate) use refusals::refuse_lookalikes;

pub async fn planned(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    mend(&mut statement)?;
    let plan = state.statement_to_plan(statement).await?.transform_up_with_subqueries(|node| {
        let node = membership::with_nulls(node)?;
        refusals::check_plan(&node.data)?;
        node.transform_data(multisets::counted)
    });
    Ok(plan?.data)
}

fn mend(statement: &mut Statement) -> Result<()> {
    match statement {
        Statement::Statement(statement) => {
            crate::limits::check_reads(statement)?;
            mend_precedence(statement);
            mend_arrays(statement)?;
            dates::mend_constants(statement);
            refusals::check_syntax(statement)?;
            using::spell_out(statement)
        }
        Statement::Explain(explain) => mend(&mut explain.statement),
        _ => Ok(()),
    }
}
