//! What a fit returns.

use serde::Serialize;

use super::Vcov;
use crate::Timing;

/// Estimates and their covariance. It prints as a coefficient table, and serialises as the
/// command's JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fit {
    /// The estimator, in words.
    pub method: String,
    /// How the covariance was estimated.
    pub vcov: Vcov,
    /// The coverage of the intervals.
    pub level: f64,
    /// The rows used.
    pub n: usize,
    /// The rows that miss a value that the model uses.
    pub dropped: usize,
    /// The targets, then the estimated nuisances, then the reports.
    pub parameters: Vec<Estimate>,
    /// By rows, in the order of `parameters`. It is NaN for those without a standard error.
    pub covariance: Vec<Vec<f64>>,
    /// At the maximum, with the densities as they are stated.
    pub log_likelihood: Option<f64>,
    /// The mean loss at its minimum.
    pub loss: Option<f64>,
    /// Hansen's test, if there are more moments than parameters.
    pub overidentification: Option<Overidentification>,
    /// How the unknown functions were learned, if there are any.
    pub cross_fit: Option<super::CrossFit>,
    /// What a reader of the table must know.
    pub notes: Vec<String>,
    /// The steps of the last search, over all rows.
    pub iterations: usize,
    /// How long it took.
    pub timing: Timing,
}

/// One line of the coefficient table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Such as `sigma`, `b[2]` or `b[age]`.
    pub name: String,
    /// How it was declared.
    pub role: EstimateRole,
    /// On the scale of the declaration.
    pub estimate: f64,
    /// There is none for an estimate on the boundary of its set.
    pub std_error: Option<f64>,
    /// The Wald interval.
    pub ci: Option<[f64; 2]>,
    /// Of the two-sided Wald test that the value is zero.
    pub p_value: Option<f64>,
}

/// The keyword that declares a line of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EstimateRole {
    /// A parameter of interest.
    Target,
    /// A parameter that had to be estimated too.
    Nuisance,
    /// A function of the parameters.
    Report,
}

/// Hansen's test that all the moments have mean zero.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Overidentification {
    /// The statistic, with the centred variance of the moments.
    pub j: f64,
    /// Its degrees of freedom.
    pub df: usize,
    /// From the chi-squared distribution.
    pub p_value: f64,
}
