//! A job's plan, and the codec by which the scheduler and the executors know its one function.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::datatypes::DataType;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

const FUNCTION: &str = "ruleoff_build";

/// Expressions are trees, and are walked by recursion.
const STACK_BYTES: usize = 64 << 20;

fn function() -> Arc<ScalarUDF> {
    let run = |arguments: &[ColumnarValue]| {
        let portions = ColumnarValue::values_to_arrays(arguments)?;
        let answer = move || {
            BinaryArray::from_iter(
                portions[0].as_binary::<i32>().iter().map(|portion| portion.map(ruleoff_api::run_portion)),
            )
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(answer)?;
        let answers =
            tokio::task::block_in_place(|| thread.join()).map_err(|_| exec_datafusion_err!("the build panicked"))?;
        Ok(ColumnarValue::Array(Arc::new(answers)))
    };
    create_udf(FUNCTION, vec![DataType::Binary], DataType::Binary, Volatility::Volatile, Arc::new(run)).into()
}

/// Its rows are each portion's place, and its answer.
pub fn of(portions: &[Vec<u8>]) -> Result<Arc<dyn ExecutionPlan>> {
    let partition = |(place, portion): (u32, &Vec<u8>)| {
        let columns: [(_, ArrayRef); 2] = [
            ("place", Arc::new(UInt32Array::from(vec![place]))),
            ("portion", Arc::new(BinaryArray::from_vec(vec![portion]))),
        ];
        Ok(vec![RecordBatch::try_from_iter(columns)?])
    };
    let partitions = (0..).zip(portions).map(partition).collect::<Result<Vec<_>>>()?;
    let schema = partitions.first().ok_or_else(|| exec_datafusion_err!("there is nothing to build"))?[0].schema();
    let answer = ScalarFunctionExpr::try_new(function(), vec![col("portion", &schema)?], &schema, Arc::default())?;
    let columns: [(Arc<dyn PhysicalExpr>, String); 2] =
        [(col("place", &schema)?, "place".into()), (Arc::new(answer), "answer".into())];
    Ok(Arc::new(ProjectionExec::try_new(columns, MemorySourceConfig::try_new_exec(&partitions, schema, None)?)?))
}

#[derive(Debug, Default)]
pub struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.try_decode(bytes, inputs, context, converter)
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        self.0.try_encode(plan, bytes, converter)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        if name == FUNCTION { Ok(function()) } else { self.0.try_decode_udf(name, bytes) }
    }
}
