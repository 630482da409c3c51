//! Efficient scores, orthogonality checks and estimates from a model file.

mod data;
mod diagnostic;

pub use diagnostic::{Error, ErrorKind, Result};
