//! An estimate and values for some declared parameters in; the score or likelihood ratio test of
//! those values out, with the other parameters estimated again.

use super::super::Interval;
use super::super::task::Task;
use super::score::{self, Statistic};
use super::{Equations, Estimator};
use crate::diagnostic::{Error, Result};
use crate::eval::{Product, Reducer};
use crate::expr::Expr;
use crate::linalg::{Matrix, Vector};
use crate::solve::{Domain, Effort, Problem, Solution, Stop, Sums, find_root, minimise};

/// The equations in coordinates of which those at `held` are declared parameters.
pub struct Restricted<'a> {
    task: &'a Task<'a>,
    equations: &'a dyn Equations,
    held: Vec<usize>,
    /// Takes these coordinates to the working ones.
    change: Matrix,
    domain: Domain,
    /// The estimate in these coordinates, and how each of the others follows a held one.
    pub estimate: Vec<f64>,
    follows: Matrix,
    least: f64,
}

/// A test, with the point at which it was made.
#[derive(Clone)]
pub struct Trial {
    pub point: Vec<f64>,
    pub statistic: Statistic,
    pub p_value: f64,
    contrasts: Matrix,
}

impl Problem for Restricted<'_> {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums {
        self.changed(self.equations.sums_at(self.task, &self.working(point), with_products))
    }
}

impl<'a> Restricted<'a> {
    pub fn new(task: &'a Task<'a>, estimator: &'a Estimator, held: &[usize]) -> Result<Self> {
        let (equations, size) = (estimator.equations()?.0, estimator.point.len());
        let is_profile = task.options.inference.interval == Interval::Profile;
        if is_profile && !(equations.is_gradient() && estimator.log_likelihood.is_some()) {
            return Err(Error::input(
                "`--interval profile` needs an estimate that maximises a likelihood",
            )
            .help("`--interval score` works with any equations"));
        }
        let (declared, mut back) = (task.basis.matrix(size), Matrix::identity(size, size));
        held.iter().for_each(|&j| back.set_row(j, &declared.row(j)));
        let Some(change) = back.clone().try_inverse() else { unreachable!("it is triangular") };
        let mut estimate: Vec<f64> =
            (&back * Vector::from_column_slice(&estimator.point)).data.into();
        let least =
            if is_profile { equations.sums_at(task, &estimator.point, false).value } else { 0.0 };
        // With others held, a parameter may leave the boundary on which it ended.
        let released = estimator.pinned.iter().filter(|pair| is_profile && !held.contains(&pair.0));
        let mut free = estimator.free.clone();
        for &(j, end) in released {
            estimate[j] = end + 1e-3 * (task.start[j] - end);
            free.push(j);
        }
        let domain = task.domain.only(|j| free.contains(&j) && !held.contains(&j));
        let placed = back.select_columns(&estimator.free);
        let covariance = estimator.steady_covariance();
        let with_held = (&placed * covariance * placed.transpose()).select_columns(held);
        let inverse = with_held.select_rows(held).try_inverse();
        let follows = inverse.map_or(Matrix::zeros(size, held.len()), |own| with_held * own);
        Ok(Self { task, equations, held: held.into(), change, domain, estimate, follows, least })
    }

    /// Sums in the working coordinates, taken to these.
    fn changed(&self, mut sums: Sums) -> Sums {
        sums.derivative *= &self.change;
        if self.equations.is_gradient() {
            sums.equations = self.change.tr_mul(&sums.equations);
            sums.derivative = self.change.tr_mul(&sums.derivative);
            sums.products = sums.products.map(|own| self.change.tr_mul(&own) * &self.change);
        }
        sums
    }

    fn working(&self, point: &[f64]) -> Vec<f64> {
        (&self.change * Vector::from_column_slice(point)).data.into()
    }

    /// Whether the equations could hold far from the estimate. An objective's gradient and an
    /// efficient score do so only at points that are no estimate.
    pub fn has_other_roots(&self) -> bool {
        !self.equations.is_gradient() && self.equations.system().is_some()
    }

    /// The test of `values`, searching from the point `near`. There is none if the search fails.
    pub fn test(&self, values: &[f64], near: &[f64]) -> Result<Option<Trial>> {
        let is_profile = self.task.options.inference.interval == Interval::Profile;
        let Some(Solution { point, sums, .. }) = self.solve(values, near, is_profile) else {
            return Ok(None);
        };
        let (statistic, contrasts) = if is_profile {
            let value = 2.0 * (sums.value - self.least).max(0.0);
            (Statistic { value, df: self.held.len() }, Matrix::zeros(0, 0))
        } else {
            let is_gradient = self.equations.is_gradient();
            let is_tested = |j: &usize| self.held.contains(j) || self.domain.free.contains(j);
            let tested: Vec<usize> =
                (0..sums.equations.len()).filter(|j| !is_gradient || is_tested(j)).collect();
            let working = self.working(&point);
            let sums = self.equations.sums_at(self.task, &working, true);
            let mut contrasts =
                score::contrasts(&self.changed(sums.clone()), &tested, &self.domain, &point);
            if is_gradient {
                contrasts *= self.change.transpose();
            }
            (score::statistic(self.task, self.equations, &working, &sums, &contrasts)?, contrasts)
        };
        let p_value = statistic.p_value(self.task.frame.sampling.fewest_clusters());
        let is_sound = statistic.df > 0 && !p_value.is_nan();
        Ok(is_sound.then_some(Trial { point, statistic, p_value, contrasts }))
    }

    /// The same from the estimate, in short stages if one leap fails.
    pub fn reach(&self, values: &[f64]) -> Result<Option<Trial>> {
        const STAGES: u32 = 16;
        if let Some(trial) = self.test(values, &self.estimate)? {
            return Ok(Some(trial));
        }
        let mut near = self.estimate.clone();
        for left in (2..=STAGES).rev() {
            let towards = |(&j, value): (&usize, _)| near[j] + (value - near[j]) / f64::from(left);
            let stage: Vec<f64> = self.held.iter().zip(values).map(towards).collect();
            let Some(solution) = self.solve(&stage, &near, false) else { return Ok(None) };
            near = solution.point;
        }
        self.test(values, &near)
    }

    fn solve(&self, values: &[f64], near: &[f64], may_run_off: bool) -> Option<Solution> {
        let steps = self.held.iter().zip(values).map(|(&j, value)| value - near[j]);
        let moves = &self.follows * Vector::from_iterator(values.len(), steps);
        let start = |share: f64| {
            let mut point = near.to_vec();
            let unbounded = self.domain.free.iter().filter(|&&j| !self.domain.is_bounded(j));
            unbounded.for_each(|&j| point[j] += share * moves[j]);
            self.held.iter().zip(values).for_each(|(&j, &value)| point[j] = value);
            point
        };
        let solve = if self.equations.is_gradient() { minimise } else { find_root };
        let from = |point: Vec<f64>| match self.domain.free[..] {
            [] => Solution { stop: Stop::Solved, sums: self.sums(&point, true), point, steps: 0 },
            _ => solve(self, &self.domain, &point, Effort { most_steps: 100, ..Effort::FULL }),
        };
        [1.0, 0.0].into_iter().map(start).map(from).find(|found| match found.stop {
            Stop::Solved => found.sums.is_finite(),
            Stop::Boundary { .. } | Stop::Runaway(_) => may_run_off,
            _ => false,
        })
    }

    /// Whether a few rows make up most of the statistic, which then cannot be large. That happens far
    /// out in curved equations, such as those with an exponential mean.
    pub fn is_swamped(&self, trial: &Trial) -> Result<bool> {
        let Some(system) = self.equations.system().filter(|own| !own.is_linear()) else {
            return Ok(false);
        };
        let (task, terms) = (self.task, Expr::concat(system.terms()));
        let weights = trial.contrasts.row_iter().map(|row| row.iter().map(|&x| x.into()).collect());
        let copies = task.frame.copies();
        let square: Expr =
            weights.map(|own| (Expr::concat(own).dot(&terms) / &copies).pow(2.0)).sum();
        let powers = Product::vector(copies, vec![square.clone(), &square * &square]);
        let uniforms = task.uniforms(&self.working(&trial.point));
        let sums = Reducer::new(&[powers], &task.inputs)?.sum(&uniforms, &task.frame.rows(), 1);
        let (effective, df) = (sums[0][0].powi(2) / sums[0][1], trial.statistic.df as f64);
        Ok(effective.is_nan() || effective < (10.0 * df).min(task.frame.observations() / 4.0))
    }
}
