//! Columns and a loss in, a cross-fitted [`Predictor`] out. Nothing here knows of models.
//!
//! A predictor holds one function for each fold, learned on the other folds, and predicts each row
//! with the function that has not seen it. The few tuning choices (the penalty, the number of
//! trees, the cuts that the lasso is offered and the learners' shares) are common to the folds.

mod boost;
mod custom;
mod design;
mod dictionary;
mod folds;
mod loss;
mod path;
mod race;
mod regression;
mod spline;
#[cfg(test)]
mod tests;

pub use custom::{Arms, CustomLearner, Mean, Predict, Trained, Training};
pub use folds::Folds;
pub use loss::{Loss, Term, Terms};
pub use race::{Predictor, Space};

/// How an unknown function is learned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Learner {
    /// Race the others, and combine the best by held-out loss
    #[default]
    Auto,
    /// Unpenalised regression with an intercept
    Linear,
    /// The lasso on splines and their products
    Lasso,
    /// Boosted trees
    Boosting,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
