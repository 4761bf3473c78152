//! DataFusion's `coalesce`, which here also takes a date in quotes and stands in for `nvl`. That one turns decimals into doubles.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::functions::core::coalesce::CoalesceFunc;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

pub fn coalesce() -> ScalarUDF {
    ScalarUDF::new_from_impl(Coalesce(CoalesceFunc::new())).with_aliases(["ifnull", "nvl"])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Coalesce(CoalesceFunc);

impl ScalarUDFImpl for Coalesce {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let dated = types.iter().find(|ty| ty.is_temporal());
        let taken = |ty: &DataType| dated.filter(|_| ty.is_string()).unwrap_or(ty).clone();
        self.0.coerce_types(&types.iter().map(taken).collect::<Vec<_>>())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("coalesce gives a field")
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        self.0.simplify(arguments, context)
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.0.invoke_with_args(call)
    }
}
