//! What a cross-fitted estimate says about its nuisance.

use serde::Serialize;

use crate::diagnostic::significant;

/// How the unknown functions were learned. With repeats, the figures are those of the first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CrossFit {
    /// One if nothing was learned.
    pub folds: usize,
    /// The divisions into folds that were averaged.
    pub repeats: usize,
    /// Each function that was learned.
    pub nuisances: Vec<NuisanceFit>,
    /// Each probability that the equation divides by.
    pub overlap: Vec<Overlap>,
    /// The comparison of learned weights with equal ones, if the data supported learned ones.
    pub hausman: Option<Hausman>,
}

/// The held-out fit of one function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NuisanceFit {
    /// Such as `m(x)`.
    pub name: String,
    /// What it is, if the model does not declare it.
    pub meaning: Option<String>,
    /// Each with its share. There is none if a constant did best.
    pub learners: Vec<(String, f64)>,
    /// Twice the mean held-out loss: for a regression the mean squared error, and for a
    /// probability the deviance.
    pub loss: f64,
    /// The same for the best constant.
    pub constant_loss: f64,
    #[serde(skip)]
    pub(crate) sketch: Option<super::sketch::Sketch>,
}

/// How near a probability that is divided by comes to 0 or 1.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Overlap {
    /// Such as `e(x)`.
    pub name: String,
    /// The least and the greatest prediction.
    pub range: [f64; 2],
    /// What counts as too near.
    pub margin: f64,
    /// The rows that are too near. None is dropped.
    pub rows: usize,
    /// Whether their probabilities were moved out to the margin, as learned ones are.
    pub is_clipped: bool,
    /// Kish's effective sample size under the inverse-probability weights.
    pub effective_rows: f64,
    /// The rows without the outcome and with it, in equal bins over `range`.
    #[serde(skip)]
    pub(crate) counts: [Vec<usize>; 2],
}

/// Hausman's test that two weightings estimate the same targets.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Hausman {
    /// With the variance of the difference taken from the influence values.
    pub statistic: f64,
    /// Its degrees of freedom.
    pub df: usize,
    /// From the chi-squared distribution.
    pub p_value: f64,
}

impl Overlap {
    pub(super) fn warning(&self) -> Option<String> {
        let Self { name, rows, .. } = self;
        let (margin, s) = (significant(self.margin, 2), if *rows == 1 { "" } else { "s" });
        let action = if self.is_clipped { ", and is clipped there" } else { "" };
        (*rows > 0).then(|| {
            format!(
                "overlap is poor: in {rows} row{s} `{name}` is within {margin} of 0 or 1{action}; no row is dropped, and the effective sample size is {:.0}",
                self.effective_rows
            )
        })
    }
}
