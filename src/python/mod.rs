//! The extension module `orthoscore._native`, on which the Python package is built.
//!
//! A method's keywords arrive as the words of a command, which runs as a `job` on a `frame` and with
//! `learner`s of the caller's, and returns an `outcome`.

mod frame;
mod job;
mod learner;
mod outcome;
mod partitions;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::cli::Host;
use crate::cli::embedded::{self, Request};
use crate::expr::Role;
use crate::model::Form;
use crate::{Error, ErrorKind};
use outcome::Outcome;

/// An exception of one of the package's classes.
fn exception(class: &str, message: String, diagnostic: String) -> PyErr {
    Python::attach(|py| {
        let class = py.import("orthoscore._errors").and_then(|module| module.getattr(class));
        let made = class.and_then(|class| class.call1((message, diagnostic)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Input => "InputError",
            ErrorKind::Refusal => "RefusalError",
        };
        exception(class, error.to_string(), error.render(false))
    }
}

#[pyclass(frozen, module = "orthoscore._native")]
struct Model(Arc<crate::Model>);

#[pymethods]
impl Model {
    /// `name` is what diagnostics call the text.
    #[new]
    fn new(py: Python, name: String, text: String) -> PyResult<Self> {
        let source = crate::diagnostic::Source::new(name, text);
        job::run(py, None, move |_| crate::Model::from_source(&source).map(Arc::new).map(Self))
    }

    #[staticmethod]
    fn load(py: Python, path_or_name: PathBuf) -> PyResult<Self> {
        job::run(py, None, |_| crate::Model::load(path_or_name).map(Arc::new).map(Self))
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.source.name
    }

    #[getter]
    fn text(&self) -> &str {
        &self.0.source.text
    }

    #[getter]
    fn targets(&self) -> Vec<&str> {
        self.0.targets()
    }

    /// Whether a fit may learn functions, beside which keeping its values by row costs little.
    #[getter]
    fn learns(&self) -> bool {
        let is_hazard = self.0.factors.iter().any(|own| matches!(own.form, Form::Hazard { .. }));
        !is_hazard && self.0.with_role(Role::Function).next().is_some()
    }

    /// Runs a command on this model, and on `table` if there is one.
    fn run(
        &self,
        py: Python,
        words: Vec<OsString>,
        table: Option<Bound<PyAny>>,
        learners: Vec<Bound<PyAny>>,
        by_row: bool,
    ) -> PyResult<Outcome> {
        let (request, model) = (Request::parse(words)?, self.0.clone());
        let table = table.map(frame::Frame::new).transpose()?;
        let learners = learners.into_iter().map(learner::Estimator::new);
        let learners = learners.collect::<PyResult<Vec<_>>>()?;
        // The data come back, because their buffers are released with the GIL, which is here.
        let (result, _data) = job::run(py, request.threads(), move |caller| {
            let data = table.map(|table| table.into_data(caller).map(Arc::new)).transpose()?;
            let learners = learners.into_iter().map(|own| own.into_learner(caller)).collect();
            let host =
                Host { model, data: data.clone(), learners, by_row, result: Default::default() };
            Ok((request.run(host)?, data))
        })?;
        Ok(Outcome::new(result, self.0.clone()))
    }
}

/// The long name of each option of a command, and whether it may be repeated.
#[pyfunction]
fn options(command: &str) -> Vec<(String, bool)> {
    embedded::options(command)
}

/// The name and the summary of each built-in model.
#[pyfunction]
fn builtin_models() -> Vec<(&'static str, &'static str)> {
    crate::builtin_models().iter().map(|model| (model.name, model.summary())).collect()
}

/// The multiple of a standard error that is half the width of a Wald interval.
#[pyfunction]
fn critical_value(level: f64, df: Option<usize>) -> f64 {
    crate::fit::Pivot(df).critical(level)
}

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Model>()?;
    module.add_class::<Outcome>()?;
    module.add_function(wrap_pyfunction!(options, module)?)?;
    module.add_function(wrap_pyfunction!(builtin_models, module)?)?;
    module.add_function(wrap_pyfunction!(critical_value, module)?)?;
    module.add_function(wrap_pyfunction!(partitions::answer, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
