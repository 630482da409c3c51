//! Efficient scores, orthogonality checks and estimates from a model file.
//!
//! Start from a [`Model`], by [`Model::load`] or [`Model::parse`]. Each job is one of its methods,
//! such as [`Model::derive`], [`Model::check`], [`Model::fit`] and [`Model::codegen`], and takes a
//! plain struct of options. A result prints as the command's text and serialises as its JSON, and
//! an [`Error`] renders with its source lines.

#![warn(missing_docs)]

mod algebra;
mod cancel;
mod check;
pub mod cli;
mod codegen;
mod data;
mod derive;
mod diagnostic;
mod eval;
mod expr;
mod fit;
mod integrate;
mod law;
mod learn;
mod limits;
mod linalg;
mod model;
mod progress;
#[cfg(feature = "python")]
mod python;
mod report;
mod solve;
mod study;
mod syntax;
mod timing;

pub use check::{Check, CheckOptions, EquationCheck, Evidence, Verdict, Witness};
pub use codegen::{CodegenOptions, Language};
pub use data::{Column, Data, Partitions};
pub use derive::{Derivation, DeriveOptions, LawOptions};
pub use diagnostic::{Error, ErrorKind, Result};
pub use fit::{Clustering, Estimate, EstimateRole, Fit, NullTest, Overidentification, Weighting};
pub use fit::{CrossFit, CrossFitOptions, Hausman, NuisanceFit, Overlap};
pub use fit::{FitOptions, InferenceOptions, Interval, Ties, Vcov, answer};
pub use law::{CovariateSource, Covariates};
pub use learn::{CustomLearner, Learner, Predict, Training};
pub use model::{BuiltinModel, Model, builtin_model, builtin_models};
pub use report::Report;
pub use study::{Measured, Performance, Simulation, Study, StudyLine, StudyOptions};
pub use timing::Timing;

/// The seed of every random choice, unless another is given.
pub const DEFAULT_SEED: u64 = 1;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
