//! A command's result in; the forms that Python asks for, each made on demand, out.

use std::any::Any;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::job;
use crate::cli::Shown;
use crate::{Check, Derivation, Fit, Model, Simulation, Study};

#[pyclass(frozen, module = "orthoscore._native")]
pub struct Outcome(Arc<dyn Shown>, Arc<Model>);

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
    pub(super) fn new(result: Box<dyn Shown>, model: Arc<Model>) -> Self {
        Self(result.into(), model)
    }

    fn write(
        &self,
        py: Python,
        form: impl FnOnce(&dyn Shown) -> Option<String> + Send + 'static,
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

    /// The report, if this kind of result has one.
    fn page(&self, py: Python) -> PyResult<Option<String>> {
        let model = self.1.clone();
        self.write(py, move |result| {
            let report = (as_kind(result).map(|own: &Derivation| own.report(&model)))
                .or_else(|| as_kind(result).map(|own: &Check| own.report(&model)))
                .or_else(|| as_kind(result).map(|own: &Fit| own.report(&model)))
                .or_else(|| as_kind(result).map(|own: &Study| own.report(&model)));
            report.map(|report| report.to_string())
        })
    }

    /// A fit's names, and for each its estimate, standard error and p-value, without the JSON.
    fn estimates<'py>(&self, py: Python<'py>) -> PyResult<(Vec<&str>, Bound<'py, PyByteArray>)> {
        let lines = as_kind::<Fit>(&*self.0).map_or(&[][..], |fit| &fit.parameters);
        let figures = lines.iter().flat_map(|own| [Some(own.estimate), own.std_error, own.p_value]);
        let figures: Vec<f64> = figures.map(|figure| figure.unwrap_or(f64::NAN)).collect();
        Ok((lines.iter().map(|line| &line.name[..]).collect(), bytes(py, &figures)?))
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
