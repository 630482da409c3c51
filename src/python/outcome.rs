//! A command's result in; the forms that Python asks for, each made on demand, out.

use std::any::Any;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::job;
use crate::cli::Shown;
use crate::{Derivation, Fit, Simulation};

#[pyclass(frozen, module = "orthoscore._native")]
pub struct Outcome(Arc<dyn Shown>);

impl From<Box<dyn Shown>> for Outcome {
    fn from(result: Box<dyn Shown>) -> Self {
        Self(result.into())
    }
}

/// Numbers as memory for `numpy.frombuffer`.
pub fn bytes<'py>(py: Python<'py>, values: &[f64]) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, size_of_val(values), |bytes| {
        let cells = bytes.as_chunks_mut().0.iter_mut();
        cells.zip(values).for_each(|(cell, value)| *cell = value.to_ne_bytes());
        Ok(())
    })
}

fn as_kind<T: Any>(result: &dyn Shown) -> Option<&T> {
    (result as &dyn Any).downcast_ref()
}

impl Outcome {
    fn write(
        &self,
        py: Python,
        form: fn(&dyn Shown) -> Option<String>,
    ) -> PyResult<Option<String>> {
        let result = self.0.clone();
        job::run(py, None, move |_| Ok(form(&*result)))
    }
}

#[pymethods]
impl Outcome {
    fn json(&self) -> PyResult<String> {
        Ok(self.0.json()?)
    }

    fn text(&self, py: Python) -> PyResult<Option<String>> {
        self.write(py, |result| Some(result.to_string()))
    }

    fn latex(&self, py: Python) -> PyResult<Option<String>> {
        self.write(py, |result| as_kind(result).map(Derivation::latex))
    }

    /// What the result holds for each row, by name.
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyByteArray>)>> {
        let simulated = as_kind::<Simulation>(&*self.0).into_iter();
        let named = simulated.flat_map(|own| own.names.iter().zip(&own.columns));
        let fitted = as_kind::<Fit>(&*self.0).into_iter().flat_map(|own| &own.by_row);
        let named = named.chain(fitted.map(|(name, values)| (name, values)));
        named.map(|(name, values)| Ok((name.clone(), bytes(py, values)?))).collect()
    }
}
