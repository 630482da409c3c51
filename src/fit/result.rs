//! What a fit returns.

use serde::Serialize;

use super::{Interval, Vcov};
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
    /// Each way of clustering.
    pub clusters: Vec<Clustering>,
    /// Those of Newey and West's variance.
    pub lags: Option<usize>,
    /// How the rows were weighted.
    pub weights: Option<Weighting>,
    /// With clusters, the degrees of freedom of Student's t, which takes the normal's place.
    pub df: Option<usize>,
    /// The test that the targets' intervals and p-values come from. Other lines have Wald's.
    pub interval: Interval,
    /// The coverage of the intervals.
    pub level: f64,
    /// The rows used.
    pub n: usize,
    /// The rows that miss a value that the fit uses, or have a weight of zero.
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
    /// The test of each stated null.
    pub tests: Vec<NullTest>,
    /// How the unknown functions were learned, if there are any.
    pub cross_fit: Option<super::CrossFit>,
    /// What a reader of the table must know.
    pub notes: Vec<String>,
    /// The steps of the last search, over all rows.
    pub iterations: usize,
    /// If asked for, named columns with a value for each row of the data, and NaN where it was
    /// dropped: `influence:NAME` for each parameter and, if cross-fitted, `fold` and the predictions.
    #[serde(skip)]
    pub by_row: Vec<(String, Vec<f64>)>,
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
    /// The interval, or the ends of `set`.
    pub ci: Option<[f64; 2]>,
    /// Of the two-sided test that the value is zero.
    pub p_value: Option<f64>,
    /// The pieces of a score or profile set, in order. An infinite end is null in JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<Vec<[f64; 2]>>,
    /// The bootstrap's band, which holds all the targets, or all the reports, at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub band: Option<[f64; 2]>,
    /// Romano and Wolf's p-value, which allows for testing all of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joint_p_value: Option<f64>,
}

/// One way of clustering the rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Clustering {
    /// The column that labels the clusters.
    pub column: String,
    /// How many the rows that were used fall into.
    pub count: usize,
}

/// The weights of the rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Weighting {
    /// The column that holds them.
    pub column: String,
    /// The total of frequency weights. There is none for sampling weights.
    pub observations: Option<f64>,
}

/// The test of a stated null.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NullTest {
    /// As it was written.
    pub null: String,
    /// Wald's, unless the intervals use another and the null sets parameters to numbers.
    pub test: Interval,
    /// On the scale of chi-squared.
    pub statistic: f64,
    /// Its degrees of freedom.
    pub df: usize,
    /// From the chi-squared distribution or, with clusters, from Fisher's.
    pub p_value: f64,
}

impl Fit {
    /// Takes out the parameters whose names are hidden.
    pub(super) fn hide(&mut self, is_hidden: impl Fn(&str) -> bool) {
        let kept: Vec<usize> =
            (0..self.parameters.len()).filter(|&k| !is_hidden(&self.parameters[k].name)).collect();
        let of_row = |&i: &usize| kept.iter().map(|&j| self.covariance[i][j]).collect();
        self.covariance = kept.iter().map(of_row).collect();
        self.parameters.retain(|line| !is_hidden(&line.name));
        self.by_row.retain(|own| !own.0.strip_prefix("influence:").is_some_and(&is_hidden));
        self.notes.retain(|note| !note.split('`').skip(1).step_by(2).any(&is_hidden));
    }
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
