//! Rows to and from data frames, by Arrow's C stream interface. Nothing is copied.

use arrow::array::{RecordBatchIterator, RecordBatchReader};
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use ruleoff_api::{Error, spelled};

use crate::errors::raised;

/// A load may read its rows twice, and a stream gives them once. It is read on the caller's thread, as a generator may need.
pub fn of_frame(name: &str, frame: &Bound<PyAny>) -> PyResult<ruleoff_api::Table> {
    let (py, mut batches) = (frame.py(), Vec::new());
    let unreadable = |why: String| raised(Error::wrong(format!("the rows of {name} cannot be read: {why}")));
    let is_of_content = |error: &PyErr| error.is_instance_of::<pyo3::exceptions::PyException>(py);
    let mut stream = ArrowArrayStreamReader::from_pyarrow_bound(frame)
        .map_err(|error| if is_of_content(&error) { unreadable(error.value(py).to_string()) } else { error })?;
    while let Some(batch) = py.detach(|| stream.next()) {
        py.check_signals()?;
        batches.push(batch.map_err(|error| unreadable(error.to_string()))?);
    }
    Ok(ruleoff_api::Table { schema: stream.schema(), batches })
}

#[pyclass(frozen, module = "ruleoff._engine")]
pub struct Table(pub ruleoff_api::Table);

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.0.batches.iter().map(|batch| batch.num_rows()).sum()
    }

    /// The interface lets a producer pass over the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches = RecordBatchIterator::new(self.0.batches.clone().into_iter().map(Ok), self.0.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }

    fn with_plain_text(&self, py: Python) -> PyResult<Table> {
        py.detach(|| self.0.with_plain_text()).map(Table).map_err(raised)
    }

    fn with_narrow_decimals(&self, py: Python) -> PyResult<Table> {
        py.detach(|| self.0.with_narrow_decimals()).map(Table).map_err(raised)
    }

    /// Each one's name, and its type as Arrow spells that.
    fn columns(&self) -> Vec<(String, String)> {
        self.0.schema.fields().iter().map(|field| (field.name().clone(), field.data_type().to_string())).collect()
    }

    /// The first `most` rows as text, column by column.
    fn texts(&self, py: Python, mut most: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        py.detach(|| {
            let mut columns = vec![Vec::new(); self.0.schema.fields().len()];
            for batch in &self.0.batches {
                let taken = batch.slice(0, most.min(batch.num_rows()));
                most -= taken.num_rows();
                for (texts, array) in columns.iter_mut().zip(taken.columns()) {
                    texts.extend(spelled(array).map_err(raised)?.iter().map(|text| text.map(String::from)));
                }
            }
            Ok(columns)
        })
    }
}
