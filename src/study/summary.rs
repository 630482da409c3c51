//! The estimates of many replicates in; their bias, spread and coverage, with Monte Carlo errors, out.

use serde::Serialize;

use crate::diagnostic::Result;
use crate::{Estimate, Timing};

/// The targets whose estimates are kept.
const MOST_DRAWN: usize = 6;

/// One fit's lines for the targets.
pub type Outcome = Result<Vec<Estimate>>;

/// How some estimators did. It prints as a table, and serialises as the JSON of `study`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Study {
    /// The rows in each sample.
    pub n: usize,
    /// The number of samples.
    pub replicates: usize,
    /// The coverage that the intervals claim.
    pub level: f64,
    /// The names of the targets.
    pub targets: Vec<String>,
    /// Their true values.
    pub truth: Vec<f64>,
    /// The standard deviations that the variance bound allows with `n` rows.
    pub least_spread: Option<Vec<f64>>,
    /// The efficient score and then each equation, at each size of nuisance error.
    pub estimators: Vec<StudyLine>,
    /// What a reader of the table must know.
    pub notes: Vec<String>,
    /// How long it took.
    pub timing: Timing,
}

/// One estimator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StudyLine {
    /// `efficient score`, or the name of an equation.
    pub name: String,
    /// How wrong the given nuisances were, if they were not estimated.
    pub nuisance_error: Option<f64>,
    /// The fits that gave no estimate, and are left out.
    pub failed: usize,
    /// Why the first of them did.
    pub first_failure: Option<String>,
    /// For each target.
    pub targets: Vec<Performance>,
}

/// How one target was estimated. A figure is absent if fewer than two fits gave it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Performance {
    /// The mean error.
    pub bias: Option<Measured>,
    /// The mean change from the fit of the same sample with the true nuisances.
    pub shift: Option<Measured>,
    /// The standard deviation of the estimates.
    pub spread: Option<Measured>,
    /// The mean of their standard errors.
    pub std_error: Option<Measured>,
    /// The share of the intervals that hold the truth.
    pub coverage: Option<Measured>,
    /// The variance bound over the mean squared error.
    pub efficiency: Option<Measured>,
    /// What each fit gave, for the targets that a report draws.
    #[serde(skip)]
    pub(crate) estimates: Vec<f64>,
}

/// A figure from a simulation.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// Over the replicates.
    pub value: f64,
    /// Its Monte Carlo standard error.
    pub error: f64,
}

impl Measured {
    fn mean(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values: Vec<f64> = values.collect();
        let count = values.len() as f64;
        let value = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|x| (x - value).powi(2)).sum();
        (count > 1.0).then(|| Self { value, error: (squares / count / (count - 1.0)).sqrt() })
    }

    /// The error is Agresti and Coull's, which is not zero when all the trials agree.
    fn share(trials: impl Iterator<Item = bool>) -> Option<Self> {
        let (hits, count) =
            trials.fold((0.0, 0.0), |sum, hit| (sum.0 + f64::from(hit), sum.1 + 1.0));
        let shrunk: f64 = (hits + 2.0) / (count + 4.0);
        let error = (shrunk * (1.0 - shrunk) / (count + 4.0)).sqrt();
        (count > 1.0).then(|| Self { value: hits / count, error })
    }

    /// `factor * self^power`, by the delta method.
    fn raised(self, power: f64, factor: f64) -> Self {
        let value = factor * self.value.powf(power);
        let relative = if self.error == 0.0 { 0.0 } else { self.error / self.value };
        Self { value, error: (power * value * relative).abs() }
    }
}

impl StudyLine {
    /// `exact` are the outcomes with the true nuisances, and `bounds` the least variances.
    pub(super) fn new(
        name: &str,
        nuisance_error: Option<f64>,
        outcomes: &[&Outcome],
        exact: Option<&[&Outcome]>,
        truth: &[f64],
        bounds: Option<&[f64]>,
    ) -> Self {
        let of_target = |(j, &truth): (usize, &f64)| {
            let lines = || outcomes.iter().copied().flatten().map(|lines| &lines[j]);
            let errors = || lines().map(|line| line.estimate - truth);
            let (bias, count) = (Measured::mean(errors()), lines().count() as f64);
            let variance =
                bias.and_then(|b| Measured::mean(errors().map(|e| (e - b.value).powi(2))));
            let shifts =
                outcomes.iter().zip(exact.unwrap_or_default()).filter_map(|(own, exact)| {
                    Some(own.as_ref().ok()?[j].estimate - exact.as_ref().ok()?[j].estimate)
                });
            let covers = |[low, high]: [f64; 2]| low <= truth && truth <= high;
            let squared = Measured::mean(errors().map(|e| e * e)).filter(|own| own.value > 0.0);
            Performance {
                bias,
                shift: Measured::mean(shifts),
                spread: variance.map(|own| own.raised(0.5, (count / (count - 1.0)).sqrt())),
                std_error: Measured::mean(lines().filter_map(|line| line.std_error)),
                coverage: Measured::share(lines().filter_map(|line| line.ci).map(covers)),
                efficiency: squared.zip(bounds).map(|(own, bounds)| own.raised(-1.0, bounds[j])),
                estimates: lines()
                    .take_while(|_| j < MOST_DRAWN)
                    .map(|line| line.estimate)
                    .collect(),
            }
        };
        let failures = || outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        Self {
            name: name.into(),
            nuisance_error,
            failed: failures().count(),
            first_failure: failures().next().map(ToString::to_string),
            targets: truth.iter().enumerate().map(of_target).collect(),
        }
    }
}
