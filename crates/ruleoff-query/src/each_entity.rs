//! The same few queries, for one entity after another. Each is planned once, with a gap where `$entity` stands.

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, lit};
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::StreamExt;
use ruleoff_schema::{Date, thousands};

use crate::tables::Met;
use crate::{QueryError, Result, Session, Stop, Tokens};

pub struct EachEntity {
    session: Session,
    state: SessionState,
    task: std::sync::Arc<TaskContext>,
    stop: Stop,
}

pub struct Prepared(LogicalPlan);

impl Prepared {
    pub fn schema(&self) -> &arrow::datatypes::Schema {
        self.0.schema().as_arrow()
    }
}

impl EachEntity {
    /// What it reads of these entities stays in memory while it lasts.
    pub fn new(session: &Session, entities: impl IntoIterator<Item = String>, stop: Stop) -> Result<EachEntity> {
        let session = session.for_entities(entities.into_iter().collect())?;
        Ok(EachEntity { state: session.context.state(), task: session.context.task_ctx(), session, stop })
    }

    /// `sql` may have `$entity` and `$date`.
    pub async fn prepare(&self, sql: &str, date: Date) -> Result<Prepared> {
        let mut tokens = Tokens::of_one(sql)?;
        for token in &mut tokens.0 {
            let Token::Placeholder(name) = token else { continue };
            *name = match name.as_str() {
                "$entity" => "cast($1 as varchar)".into(),
                "$date" => format!("date '{date}'"),
                _ => {
                    return Err(QueryError::Invalid {
                        message: format!("there is no `{name}`"),
                        hint: Some("use $entity or $date".into()),
                    });
                }
            };
        }
        Ok(Prepared(
            self.state.optimize(&self.session.plan(&tokens.to_string()).await?).map_err(QueryError::of_planning)?,
        ))
    }

    pub async fn run(&self, Prepared(plan): &Prepared, entity: &str, most_rows: usize) -> Result<RecordBatch> {
        // A scan can choose its cells only by a plain constant.
        let fill = |expression: Expr| match &expression {
            Expr::Placeholder(_) => Ok(Transformed::yes(lit(ScalarValue::Utf8View(Some(entity.into()))))),
            Expr::Cast(Cast { expr, field }) => match &**expr {
                Expr::Literal(value, _) => Ok(Transformed::yes(lit(value.cast_to(field.data_type())?))),
                _ => Ok(Transformed::no(expression)),
            },
            _ => Ok(Transformed::no(expression)),
        };
        let plan = plan.clone().transform_up_with_subqueries(|step| {
            let names = NamePreserver::new(&step);
            step.map_expressions(|expression| {
                match expression.exists(|part| Ok(matches!(part, Expr::Placeholder(_))))? {
                    true => {
                        let name = names.save(&expression);
                        Ok(expression.transform_up(fill)?.update_data(|filled| name.restore(filled)))
                    }
                    false => Ok(Transformed::no(expression)),
                }
            })
        })?;
        let plan = self.stop.plan_optimized(&self.state, plan.data).await?;
        let mut stream = datafusion::physical_plan::execute_stream(plan, self.task.clone())?;
        let (mut batches, mut rows) = (Vec::new(), 0);
        while let Some(batch) = stream.next().await.transpose()? {
            rows += batch.num_rows();
            if rows > most_rows {
                let message = format!("the query gives more than {} rows for {entity}", thousands(most_rows));
                return Err(QueryError::unfit(
                    message,
                    "narrow it with `entity_id = $entity and effective_date = $date`",
                ));
            }
            batches.push(batch);
        }
        Ok(arrow::compute::concat_batches(&stream.schema(), &batches)?)
    }

    /// The cells that its queries have met since this was last asked.
    pub fn take_cells(&self) -> Vec<Met> {
        self.session.reader.together.iter().flat_map(|together| std::mem::take(&mut *together.met.lock())).collect()
    }
}
