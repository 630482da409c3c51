//! Both ends of a fit on a Dask frame: the questions that go out, and a worker's answer.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::frame::Frame;
use super::job::{self, Caller};
use crate::{Partitions, Result};

/// A `Partitioned` table of the Python package.
pub struct Parts {
    pub table: Arc<Py<PyAny>>,
    pub count: usize,
    pub caller: Caller,
}

impl Partitions for Parts {
    fn count(&self) -> usize {
        self.count
    }

    fn ask(&self, columns: &[&str], questions: &[(usize, &[u8])]) -> Result<Vec<Vec<u8>>> {
        let columns: Vec<String> = columns.iter().map(|&name| name.into()).collect();
        let questions: Vec<(usize, Vec<u8>)> =
            questions.iter().map(|own| (own.0, own.1.into())).collect();
        let table = self.table.clone();
        Ok(self.caller.ask(move |py| {
            let answers = table.bind(py).call_method1("ask", (columns, questions))?;
            Ok(answers.extract::<Vec<PyBackedBytes>>()?.iter().map(|own| own.to_vec()).collect())
        }))
    }
}

/// It takes one thread, since Dask runs as many tasks at once as it has cores for.
#[pyfunction]
pub fn answer(py: Python, question: &[u8], table: Bound<PyAny>) -> PyResult<Vec<u8>> {
    let (question, frame) = (question.to_vec(), Frame::new(table)?);
    job::run(py, Some(1), move |caller| crate::answer(&question, &frame.into_data(caller)?))
}
