//! What every way of estimating hands over: a solution, and what its variance is made from.

use std::sync::Arc;

use super::super::task::Task;
use super::super::{Overidentification, explain};
use super::Equations;
use crate::diagnostic::{Error, Result};
use crate::linalg::Matrix;
use crate::solve::Domain;

/// An estimate in the working parameters.
pub struct Estimator {
    pub method: String,
    pub point: Vec<f64>,
    /// The places of the parameters that were solved for.
    pub free: Vec<usize>,
    /// Of those parameters. It means nothing along the columns of `flat`.
    pub covariance: Matrix,
    /// What that was for independent rows, once it has been changed for dependent ones.
    pub if_independent: Option<Matrix>,
    pub flat: Matrix,
    pub steps: usize,
    /// What was solved, and the inverse of its derivative in the free parameters.
    pub solved: Option<(Arc<dyn Equations + Send + Sync>, Matrix)>,
    /// The parameters that ended on the boundary, each with its end.
    pub pinned: Vec<(usize, f64)>,
    pub log_likelihood: Option<f64>,
    pub loss: Option<f64>,
    pub overidentification: Option<Overidentification>,
    pub notes: Vec<String>,
}

impl Estimator {
    pub fn new(
        method: &str,
        point: Vec<f64>,
        domain: &Domain,
        covariance: Matrix,
        flat: Matrix,
        steps: usize,
    ) -> Self {
        let (pinned, log_likelihood, loss, overidentification, notes) = Default::default();
        let (if_independent, solved) = (None, None);
        let (method, free) = (method.into(), domain.free.clone());
        Self {
            method,
            point,
            free,
            covariance,
            if_independent,
            solved,
            flat,
            steps,
            pinned,
            log_likelihood,
            loss,
            overidentification,
            notes,
        }
    }

    /// Says what was solved. `inverse` takes a change in it to the change in the free parameters
    /// that would cause it.
    pub fn solving(self, equations: Arc<dyn Equations + Send + Sync>, inverse: Matrix) -> Self {
        Self { solved: Some((equations, inverse)), ..self }
    }

    pub fn equations(&self) -> Result<(&dyn Equations, &Matrix)> {
        match &self.solved {
            Some((equations, inverse)) => Ok((&**equations, inverse)),
            None => Err(Error::input("this estimate has only the plain sandwich variance")),
        }
    }

    /// For each free parameter, each row's influence on it: the estimate's error is their mean.
    pub fn influence(&self, task: &Task) -> Result<Matrix> {
        let (equations, inverse) = self.equations()?;
        let map = inverse.transpose() * -task.frame.observations();
        Ok(equations.totals(task, &self.point, None)? * map)
    }

    /// The covariance for independent rows, which gives a scale even where the clusters leave none.
    pub fn steady_covariance(&self) -> &Matrix {
        self.if_independent.as_ref().unwrap_or(&self.covariance)
    }

    /// How many parameters the data determine.
    pub fn rank(&self) -> usize {
        self.free.len() - self.flat.ncols()
    }

    /// For each parameter, the standard deviation of one row's influence, or else its own size.
    pub fn deviations(&self, task: &Task) -> Vec<f64> {
        let mut deviations: Vec<f64> = self.point.iter().map(|x| x.abs().max(1e-3)).collect();
        for (k, &j) in self.free.iter().enumerate() {
            let deviation = (self.covariance[(k, k)] * task.frame.observations()).sqrt();
            deviations[j] =
                if deviation > 1e-8 * self.point[j].abs() { deviation } else { deviations[j] };
        }
        deviations
    }

    /// Whether each row of `slopes`, a gradient in the free parameters, has a determined value.
    pub(super) fn determined(&self, slopes: &Matrix) -> Vec<bool> {
        let (change, size) = (slopes * &self.flat, slopes.abs() * self.flat.abs());
        let is_still = |row: usize| {
            change.row(row).iter().zip(size.row(row)).all(|(c, s)| c.abs() <= 1e-5 * s)
        };
        (0..slopes.nrows()).map(is_still).collect()
    }

    /// Refuses targets that are not identified, and returns the nuisances that are not.
    pub fn require_identified(&self, task: &Task) -> Result<Vec<usize>> {
        let determined =
            self.determined(&task.basis.matrix(self.point.len()).select_columns(&self.free));
        let open = (0..determined.len()).filter(|&j| !determined[j]);
        let (targets, nuisances): (Vec<usize>, Vec<usize>) =
            open.partition(|&j| task.instance.parameters[j].is_target());
        if targets.is_empty() {
            Ok(nuisances)
        } else {
            Err(explain::not_identified(task, &targets, &nuisances))
        }
    }
}
