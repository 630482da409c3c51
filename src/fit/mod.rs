//! A model and a table in, estimates with their covariance out.
//!
//! `bind` makes a frame of complete rows, and `task` the graphs to sum over it. `joint` and `plug_in`
//! choose the equations, `search` solves them, and `inference` turns the solution into a [`Fit`].

mod basis;
mod bind;
mod blocks;
mod covariates;
mod crossfit;
mod entries;
mod explain;
mod frame;
mod fuse;
mod hazard;
mod inference;
mod items;
mod joint;
mod kinks;
mod options;
mod partitioned;
mod plug_in;
mod result;
mod sampling;
mod search;
mod smooth;
mod start;
mod summary;
mod support;
mod task;
mod totals;

use std::time::Instant;

use crate::diagnostic::Result;
use crate::{Data, Model, Timing};
pub use crossfit::{CrossFit, CrossFitOptions, Hausman, NuisanceFit, Overlap};
pub use hazard::Ties;
#[cfg(feature = "python")]
pub(crate) use inference::Pivot;
pub use options::{FitOptions, InferenceOptions, Interval, Vcov};
pub use partitioned::answer;
pub use result::{
    Clustering, Estimate, EstimateRole, Fit, NullTest, Overidentification, Weighting,
};
use task::Task;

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
        options.validate()?;
        if let Some(path) = &options.save {
            crate::data::spare_inputs(path, &[&self.file, &data.file])?;
        }
        let fit = self.estimate(data, options);
        if let Some(failure) = data.parts().and_then(|parts| parts.failure.get()) {
            return Err(failure.clone());
        }
        let mut fit = fit?;
        if let Some(path) = &options.save {
            crate::data::write_atomically(path, &inference::rows::csv(&fit.by_row))?;
        }
        fit.by_row.retain(|_| options.by_row);
        Ok(Fit { timing: Timing::since(start, fit.timing.read_s), ..fit })
    }

    /// Of the timing, this gives only that of the reading.
    fn estimate(&self, data: &Data, options: &FitOptions) -> Result<Fit> {
        if hazard::applies(self) {
            return hazard::fit(self, data, options);
        } else if self.require_finite().is_err() {
            return crossfit::fit(self, data, options);
        }
        let task = Task::new(self, data, options)?;
        let estimator = match &options.equation {
            Some(name) => plug_in::solve_equation(&task, name)?,
            None if task.given.is_empty() => joint::estimate(&task)?,
            None => plug_in::solve_efficient_score(&task)?,
        };
        inference::summarise(&task, estimator)
    }
}
