//! Efficient scores, orthogonality checks and estimates from a model file.

mod data;
mod diagnostic;
mod expr;
mod model;
mod syntax;

pub use data::{Column, Data};
pub use diagnostic::{Error, ErrorKind, Result};
pub use model::{BuiltinModel, Model, builtin_model, builtin_models};
