//! A model and a table in, estimates with their covariance out.
//!
//! `bind` makes a frame of complete rows, and `task` the graphs to sum over it. `joint` and `plug_in`
//! choose the equations, `search` solves them, and `inference` turns the solution into a [`Fit`].

mod basis;
mod bind;
mod blocks;
mod crossfit;
mod explain;
mod frame;
mod fuse;
mod hazard;
mod inference;
mod items;
mod joint;
mod plug_in;
mod result;
mod search;
mod smooth;
mod start;
mod summary;
mod support;
mod task;

use std::time::Instant;

use crate::diagnostic::{Error, Result};
use crate::{Data, Model, Timing};
pub use crossfit::{CrossFit, CrossFitOptions, Hausman, NuisanceFit, Overlap};
pub use hazard::Ties;
pub use result::{Estimate, EstimateRole, Fit, Overidentification};
use task::Task;

/// What [`Model::fit`] is asked to do. Each field is the command's option of the same name.
#[derive(Clone, Debug)]
pub struct FitOptions {
    /// Observed names, each with its expressions over the columns, as in `("x", "1,age,age^2")`.
    /// A name that is not listed takes the column of that name.
    pub bind: Vec<(String, String)>,
    /// Known values, sizes and starting values, as in `rho=0.9,b=[1,2]`.
    pub set: String,
    /// Nuisance values to plug in instead of estimating them, as in `eta=0.3`.
    pub given: String,
    /// The `equation` to solve instead of the efficient score.
    pub equation: Option<String>,
    /// How the covariance is estimated.
    pub vcov: Vcov,
    /// How a partial likelihood treats tied events.
    pub ties: Ties,
    /// The coverage of the intervals.
    pub level: f64,
    /// The seed of the extra starting values and of the folds.
    pub seed: u64,
    /// How unknown functions are learned.
    pub cross_fit: CrossFitOptions,
}

impl Default for FitOptions {
    fn default() -> Self {
        let (bind, set, given, equation, vcov, ties, cross_fit) = Default::default();
        let (level, seed) = (0.95, crate::DEFAULT_SEED);
        Self { bind, set, given, equation, vcov, ties, cross_fit, level, seed }
    }
}

/// An estimator of the covariance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Vcov {
    /// Robust, with the observed derivative and no small-sample factor
    #[default]
    Sandwich,
    /// The inverse information of a likelihood, or the classical formula for least squares
    Model,
}

impl Model {
    /// Estimates the parameters from data.
    ///
    /// ```
    /// use orthoscore::{Data, FitOptions, Model};
    ///
    /// let model = Model::parse("observe y, x[p]\ntarget b[p]\nminimize E[(y - dot(b, x))^2]")?;
    /// let (dose, growth) = (vec![0.0, 1.0, 2.0, 3.0], vec![1.0, 2.0, 6.0, 7.0]);
    /// let data = Data::from_columns([("dose", dose.into()), ("y", growth.into())])?;
    /// let bind = vec![("x".into(), "1,dose".into())];
    /// let fit = model.fit(&data, &FitOptions { bind, ..FitOptions::default() })?;
    ///
    /// assert_eq!(fit.parameters[1].name, "b[dose]");
    /// assert!((fit.parameters[1].estimate - 2.2).abs() < 1e-12);
    /// println!("{fit}");
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn fit(&self, data: &Data, options: &FitOptions) -> Result<Fit> {
        let start = Instant::now();
        if !(options.level > 0.0 && options.level < 1.0) {
            let error = Error::input(format!("the level {} is not between 0 and 1", options.level));
            return Err(error.help("write `--level 0.95` for 95% intervals"));
        }
        if hazard::applies(self) {
            crossfit::refuse_saving(options)?;
            let fit = hazard::fit(self, data, options)?;
            return Ok(Fit { timing: Timing::since(start, fit.timing.read_s), ..fit });
        } else if self.require_finite().is_err() {
            return crossfit::fit(self, data, options);
        }
        crossfit::refuse_saving(options)?;
        let task = Task::new(self, data, options)?;
        let estimator = match &options.equation {
            Some(name) => plug_in::solve_equation(&task, name)?,
            None if task.given.is_empty() => joint::estimate(&task)?,
            None => plug_in::solve_efficient_score(&task)?,
        };
        let fit = inference::summarise(&task, estimator)?;
        Ok(Fit { timing: Timing::since(start, task.frame.read_s), ..fit })
    }
}
