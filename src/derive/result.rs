//! What `derive` returns.

use serde::Serialize;

use super::formulas::Formulas;
use crate::expr::Expr;
use crate::law::CovariateSource;
use crate::timing::Timing;

/// The efficient score of a model. It prints as a derivation, and serialises as the JSON of `derive`.
#[derive(Clone, Debug, Serialize)]
pub struct Derivation {
    /// The names of the targets, with vectors flattened.
    pub targets: Vec<String>,
    /// The names of the nuisances.
    pub nuisances: Vec<String>,
    /// The efficient information of one observation.
    pub information: Vec<Vec<f64>>,
    /// Its inverse: the least asymptotic variance of a regular estimator, times the number of rows.
    pub variance_bound: Vec<Vec<f64>>,
    /// For a likelihood, the information if the nuisance were known.
    pub information_known_nuisance: Option<Vec<Vec<f64>>>,
    /// For a likelihood, the share of each target's information that not knowing the nuisance costs.
    pub information_lost: Option<Vec<f64>>,
    /// With finite nuisances, `A` in `efficient = target score - A * nuisance score`.
    pub projection: Option<Vec<Vec<f64>>>,
    /// The estimated largest absolute error in `information`.
    pub error: f64,
    /// How many significant digits of `information` that leaves.
    pub digits: usize,
    /// How it was integrated, in words.
    pub method: String,
    /// For each target, the derived score in the model language, if it can be written in it.
    pub formula: Vec<Option<String>>,
    /// The lines of a model file that declare and define the names in `formula`.
    #[serde(rename = "where")]
    pub declarations: Vec<String>,
    /// The derived score at each point, by target.
    pub values: Vec<Vec<f64>>,
    /// At each point, the raw score of each target and then of each finite nuisance.
    pub scores: Vec<Vec<f64>>,
    /// At each point, the derivative of each raw score in each finite nuisance.
    pub score_derivatives: Vec<Vec<Vec<f64>>>,
    /// Which variables had their law from data, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covariates: Option<CovariateSource>,
    /// How long it took.
    pub timing: Timing,
    #[serde(skip)]
    pub(crate) story: Story,
    #[serde(skip)]
    pub(crate) curves: super::curves::Curves,
}

/// What only the written derivation needs.
#[derive(Clone, Debug)]
pub(crate) struct Story {
    pub model: String,
    pub truth: Option<String>,
    pub equation: Option<String>,
    pub second_order: bool,
    /// The parameters and the known values.
    pub point: Vec<(String, f64)>,
    pub at: Vec<String>,
    /// Each with what it is given.
    pub restrictions: Vec<(Expr, Vec<Expr>)>,
    /// As declared.
    pub finite_nuisances: Vec<String>,
    pub tangents: Vec<Tangent>,
    pub has_covariates: bool,
    pub has_sieve: bool,
    pub is_constrained: bool,
    pub formulas: Option<Formulas>,
    /// The new names of expressions that learned functions take as arguments.
    pub statistics: Vec<(String, Expr)>,
}

/// An infinite-dimensional nuisance.
#[derive(Clone, Debug)]
pub(crate) enum Tangent {
    Function(Expr),
    Density { name: String, symmetric: bool },
    LatentLaw(String),
}
