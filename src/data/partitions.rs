//! A table whose rows lie elsewhere, in parts that can only be asked questions.

use std::sync::OnceLock;

use super::Data;
use super::collect::{Scan, Source};
use crate::diagnostic::{Error, Result};

/// The way to the parts of a table, such as the partitions of a Dask frame.
pub trait Partitions: Send + Sync {
    /// How many parts there are.
    fn count(&self) -> usize;

    /// For each pair of a part and a question, what [`answer`](crate::answer) gives on a table of
    /// that part's `columns`. A part with no rows gives no bytes. Each part must have the same rows
    /// whenever it is asked.
    fn ask(&self, columns: &[&str], questions: &[(usize, &[u8])]) -> Result<Vec<Vec<u8>>>;
}

/// The parts, and the first failure of a question whose caller had no way to return it.
pub(crate) struct Parts {
    pub partitions: Box<dyn Partitions>,
    pub failure: OnceLock<Error>,
}

impl Data<'static> {
    /// A table in parts, with columns of these names. It serves [`Model::fit`](crate::Model::fit) for
    /// models with finitely many parameters, which bring together only sums and small samples.
    pub fn in_parts(names: Vec<String>, partitions: impl Partitions + 'static) -> Result<Self> {
        let parts = Parts { partitions: Box::new(partitions), failure: OnceLock::new() };
        Self::new("the data".into(), names, Box::new(parts))
    }
}

impl Data<'_> {
    pub(crate) fn parts(&self) -> Option<&Parts> {
        self.source.parts()
    }
}

impl Parts {
    pub fn refusal(what: &str) -> Error {
        Error::input(format!(
            "{what} needs the rows in one place, and these data are in partitions"
        ))
        .help("bring the columns that it uses into memory first, as with Dask's `compute()`")
    }
}

impl Source for Parts {
    fn scan(&self, _: &mut Scan) -> Result<()> {
        Err(Self::refusal("this"))
    }

    fn parts(&self) -> Option<&Parts> {
        Some(self)
    }
}
