//! A `Table` of the Python package in; [`Data`] that converts a column when it is first read out.

use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::job::Caller;
use super::partitions::Parts;
use crate::data::Lent;
use crate::{Column, Data, Result};

pub struct Frame {
    table: Arc<Py<PyAny>>,
    names: Vec<String>,
    /// The rows or, for a table in parts, the parts.
    length: usize,
    is_in_parts: bool,
}

/// Contiguous numbers that Python owns.
struct Numbers(PyBuffer<f64>);

impl AsRef<[f64]> for Numbers {
    fn as_ref(&self) -> &[f64] {
        match self.0.as_slice_ptr().filter(|cells| !cells.is_empty()) {
            // SAFETY: PyO3 has checked the type, the alignment and the layout, and the buffer keeps
            // the memory in place. As with any NumPy routine that releases the GIL, the caller must
            // not write to the array meanwhile, which `fit` documents.
            Some(cells) => unsafe { cells.as_ref() },
            None => &[],
        }
    }
}

impl Frame {
    pub fn new(table: Bound<PyAny>) -> PyResult<Self> {
        let (names, is_in_parts) = (table.getattr("names")?.extract()?, table.hasattr("parts")?);
        let length = table.getattr(if is_in_parts { "parts" } else { "rows" })?.extract()?;
        Ok(Self { table: Arc::new(table.unbind()), names, length, is_in_parts })
    }

    pub fn into_data(self, caller: &Caller) -> Result<Data<'static>> {
        let (Self { table, names, length, is_in_parts }, caller) = (self, caller.clone());
        if is_in_parts {
            return Data::in_parts(names, Parts { table, count: length, caller });
        }
        Data::lent(names, length, move |places| {
            let table = table.clone();
            caller.ask(move |py| {
                let columns = table.bind(py).call_method1("fetch", (places,))?;
                columns.try_iter()?.map(|column| lent(&column?)).collect()
            })
        })
    }
}

/// From an array of floats, or from codes, levels and whether these are declared categories.
fn lent(column: &Bound<PyAny>) -> PyResult<Lent> {
    if !column.is_instance_of::<pyo3::types::PyTuple>() {
        let buffer = PyBuffer::get(column)?;
        if !buffer.is_c_contiguous() {
            return Err(PyValueError::new_err("a column of numbers must be contiguous"));
        }
        return Ok(Lent::Numbers(Box::new(Numbers(buffer))));
    }
    let (codes, levels, is_declared): (PyBuffer<u32>, Vec<String>, bool) = column.extract()?;
    let text = Column::Text { codes: codes.to_vec(column.py())?, levels };
    Ok(if is_declared { Lent::Categories(text) } else { Lent::Text(text) })
}
