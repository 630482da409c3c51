//! A `Learner` of the Python package in; a [`CustomLearner`] that calls it out.

use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use super::job::Caller;
use super::outcome::bytes;
use crate::{CustomLearner, Predict, Training};

#[derive(Debug)]
pub struct Estimator {
    object: Arc<Py<PyAny>>,
    name: String,
    function: Option<String>,
}

#[derive(Debug)]
struct Remote(Estimator, Caller);

impl Estimator {
    pub fn new(object: Bound<PyAny>) -> PyResult<Self> {
        let (name, function) = (object.getattr("name")?, object.getattr("function")?);
        let object = Arc::new(object.unbind());
        Ok(Self { object, name: name.extract()?, function: function.extract()? })
    }

    pub fn into_learner(self, caller: &Caller) -> Arc<dyn CustomLearner> {
        Arc::new(Remote(self, caller.clone()))
    }
}

impl CustomLearner for Remote {
    fn name(&self) -> String {
        self.0.name.clone()
    }

    fn function(&self) -> Option<&str> {
        self.0.function.as_deref()
    }

    fn train(&self, rows: Training) -> Predict {
        let (object, caller) = (self.0.object.clone(), self.1.clone());
        let trained = caller.ask(move |py| {
            let weights = rows.weights.map(|weights| bytes(py, &weights)).transpose()?;
            let sample =
                (rows.label, bytes(py, &rows.arguments)?, bytes(py, &rows.targets)?, weights);
            object.call_method1(py, "train", sample).map(Arc::new)
        });
        Box::new(move |arguments| {
            let trained = trained.clone();
            caller.ask(move |py| {
                let values = trained.bind(py).call1((bytes(py, &arguments)?,))?;
                PyBuffer::get(&values)?.to_vec(py)
            })
        })
    }
}
