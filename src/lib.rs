//! Efficient scores, orthogonality checks and estimates from a model file.

mod data;
mod diagnostic;
mod expr;
mod syntax;

pub use diagnostic::{Error, ErrorKind, Result};
