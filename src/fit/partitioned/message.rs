//! What a partition is asked, and what it answers.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::super::bind::Agreed;
use super::super::frame::Extent;
use super::super::sampling::Labels;
use super::super::{InferenceOptions, Vcov};
use crate::diagnostic::{Error, Result};
use crate::eval::Product;
use crate::expr::{Sizes, Stored};
use crate::linalg::Matrix;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How every partition is bound.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// The model's name and text.
    pub model: [String; 2],
    pub bind: Vec<(String, String)>,
    /// The texts of `--set` and `--given`.
    pub layers: [String; 2],
    pub inference: InferenceOptions,
    pub vcov: Vcov,
    /// The observed names that the fit evaluates.
    pub used: Vec<String>,
    pub agreed: Agreed,
    /// What the weights are divided by.
    pub weight_unit: f64,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Gives a [`Survey`].
    Survey,
    /// Gives a [`Numbers`] with a column for each of the frame's.
    Rows(Selection),
    /// Gives a [`Numbers`] for each product, whose factors are places among the graph's outputs.
    Sums(Selection, Graph, Vec<Product<usize>>),
    /// Gives a [`Numbers`] with the outputs' sums in each cell.
    Cells(Graph),
}

#[derive(Serialize, Deserialize)]
pub enum Selection {
    Listed(Vec<usize>),
    /// One block of rows in `stride`, counted over the whole table. The partition's rows start at `first`.
    Blocks {
        length: usize,
        stride: usize,
        first: usize,
    },
}

/// The uniform inputs, and then the outputs.
#[derive(Serialize, Deserialize)]
pub struct Graph {
    pub exprs: Stored,
    pub uniforms: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub enum Survey {
    /// For each column of text that the setup does not know, its place among the requests, its
    /// levels, and those of them that occur in complete rows.
    Levels(Vec<(usize, Vec<String>, Vec<String>)>),
    Facts(Box<Facts>),
}

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub rows: usize,
    pub used: usize,
    pub sizes: Sizes,
    /// The frame's leaves, then the entries that are constants, and then those that have labels.
    pub entries: Stored,
    pub constants: Vec<f64>,
    pub labels: Vec<String>,
    pub extents: Vec<Extent>,
    pub undropped: Vec<Extent>,
    pub incomplete: Vec<String>,
    pub weight: Option<f64>,
    /// A cell is the rows that share their clusters or their time. These are the cells' labels.
    pub cells: Vec<Labels>,
}

/// A matrix by columns.
#[derive(Serialize, Deserialize)]
pub struct Numbers(usize, usize, Vec<f64>);

impl From<Matrix> for Numbers {
    fn from(matrix: Matrix) -> Self {
        Self(matrix.nrows(), matrix.ncols(), matrix.data.into())
    }
}

impl From<Numbers> for Matrix {
    fn from(Numbers(rows, columns, values): Numbers) -> Self {
        Self::from_vec(rows, columns, values)
    }
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(&(VERSION, message)).map_err(|cause| Error::input(cause.to_string()))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let body = postcard::take_from_bytes::<&str>(bytes).ok().filter(|parts| parts.0 == VERSION);
    body.and_then(|parts| postcard::from_bytes(parts.1).ok()).ok_or_else(|| {
        Error::input(format!("a message between partitions is not one of orthoscore {VERSION}"))
            .help("install the same version on every worker")
    })
}
