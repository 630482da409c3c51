//! An equation and some mistakes in; where the root of its expectation lies under each, out.
//!
//! That root is what the estimate tends to as the rows grow, with the mistake held fixed.

use super::Candidate;
use super::mistake::{Mistake, coarse_goal};
use crate::derive::{Efficient, System};
use crate::diagnostic::Result;
use crate::expr::{Expr, nodes};
use crate::law::{Basis, Goal, Quantity, Sample, settle};
use crate::linalg::{Matrix, Vector};

// These are in units of the least standard deviation that one observation allows.
/// A step this short ends the search.
const SETTLED: f64 = 3e-5;
/// A root whose error may be larger is not given.
const ROUGHEST: f64 = 0.02;
/// Nor is one that has run this far.
const FARTHEST: f64 = 20.0;

const MOST_STEPS: usize = 12;

/// An equation with what is known of it at the truth.
pub struct Solver<'a> {
    system: &'a System<'a>,
    pub candidate: &'a Candidate,
    /// The least standard deviation of each target from one observation.
    units: Vector,
    /// Takes the equation's mean to Newton's step, in those units.
    newton: Matrix,
    is_unbiased: bool,
    /// For each parameter and then each declared unknown, the largest slope in it over the
    /// equation's spread, or zero if there is none to be seen.
    pub steepness: Vec<f64>,
    /// For each declared unknown, the error of size one that moves it most.
    pub worst: Vec<Basis>,
    goal: Goal,
}

/// A root less the truth, and a bound on its error as a share of the targets' units.
pub struct Shift {
    pub values: Vec<f64>,
    pub error: f64,
}

/// Broyden's search for one root.
struct Search {
    place: Vector,
    inverse: Matrix,
    /// The last step, and the residual from which it was taken.
    last: Option<(Vector, Vector)>,
}

impl<'a> Solver<'a> {
    /// There is none if the equation does not determine the targets.
    pub fn new(
        system: &'a System<'a>,
        efficient: &Efficient,
        candidate: &'a Candidate,
    ) -> Option<Self> {
        let (projection, components) = (&efficient.projection, &candidate.averaged);
        let (count, units) = (components.len(), projection.bound.diagonal().map(f64::sqrt));
        let goal = coarse_goal(system, efficient);
        let (mut slope, mut spreads) =
            (-&projection.information, projection.information.diagonal().map(f64::sqrt));
        let (mut is_unbiased, mut steepness, mut worst) = (true, vec![], vec![]);
        if !candidate.is_projected {
            let survey = |sample: &Sample| {
                let sensitivity = projection.sensitivity.as_slice();
                let (mut all, _) =
                    system.profiles(sample, components, &[1.0.into()], sensitivity)?;
                let quantities = all[0].quantities().collect();
                Ok((all.swap_remove(0), quantities))
            };
            let settled = settle(&system.rule(components).ok()?, &goal, &survey).ok()?;
            let profile = settled.result;
            let seen = |(own, error): (Quantity, f64)| {
                if own.value.abs() > 1e-6 * own.scale + 2.0 * error { own.value.abs() } else { 0.0 }
            };
            let seen: Vec<f64> = profile.quantities().zip(settled.errors).map(seen).collect();
            slope = Matrix::from_fn(count, count, |i, j| profile.slopes[j][i].value);
            // An equation such as `mu(x) - mean` may have no noise at all.
            spreads = Vector::from_fn(count, |i, _| {
                profile.mean[i].scale.max(slope.row(i).transpose().component_mul(&units).amax())
            });
            is_unbiased = seen[..count].iter().all(|&mean| mean == 0.0);
            let steepest =
                |own: &[f64]| own.iter().zip(&spreads).map(|(x, s)| x / s).fold(0.0, f64::max);
            (steepness, worst) =
                (seen[count..].chunks(count).map(steepest).collect(), profile.worst);
        }
        let balanced = Matrix::from_fn(count, count, |i, j| slope[(i, j)] * units[j] / spreads[i]);
        (balanced.iter().all(|x| x.is_finite()) && balanced.singular_values().min() > 1e-5)
            .then_some(())?;
        let newton = -balanced.try_inverse()? * Matrix::from_diagonal(&spreads.map(f64::recip));
        Some(Self { system, candidate, units, newton, is_unbiased, steepness, worst, goal })
    }

    /// The shift of the root under each mistake, where it could be found.
    pub fn shifts(&self, mistakes: &[Mistake]) -> Vec<Option<Shift>> {
        let count = self.units.len();
        let start = |index: usize| {
            let inverse = Matrix::identity(count, count);
            (index, Search { place: Vector::zeros(count), inverse, last: None })
        };
        let mut open: Vec<(usize, Search)> = (0..mistakes.len()).map(start).collect();
        let mut shifts: Vec<Option<Shift>> = mistakes.iter().map(|_| None).collect();
        for _ in 0..MOST_STEPS {
            let at = |(index, search): &(usize, Search)| self.at(&mistakes[*index], &search.place);
            let Some(Ok(residuals)) = (!open.is_empty())
                .then(|| self.residuals(&open.iter().flat_map(at).collect::<Vec<_>>()))
            else {
                break;
            };
            let mut residuals = residuals.into_iter();
            open.retain_mut(|(index, search)| {
                let Some((residual, error)) = residuals.next() else { return false };
                let length = search.advance(residual);
                let is_sound = error < ROUGHEST && self.allows(&search.place);
                let is_done = length <= SETTLED.max(error / 4.0);
                shifts[*index] = (is_sound && is_done).then(|| Shift {
                    values: search.place.component_mul(&self.units).data.into(),
                    error: error * search.inverse.amax(),
                });
                is_sound && !is_done
            });
        }
        shifts
    }

    fn value(&self, place: &Vector, target: usize) -> f64 {
        self.system.world.point[target] + place[target] * self.units[target]
    }

    fn allows(&self, place: &Vector) -> bool {
        self.system.world.instance.parameters.iter().zip(0..place.len()).all(|(own, j)| {
            place[j].abs() < FARTHEST && (own.low..own.high).contains(&self.value(place, j))
        })
    }

    fn at(&self, mistake: &Mistake, place: &Vector) -> Vec<Expr> {
        let components = &self.candidate.averaged;
        let values = (0..place.len()).map(|j| Expr::from(self.value(place, j)));
        let targets = self.system.world.parameters().into_iter().zip(values).collect();
        let wrong = mistake.applied(components, targets).into_iter().zip(components);
        // Taking away what has mean zero takes away most of the error of the integration.
        wrong.map(|(wrong, right)| if self.is_unbiased { wrong - right } else { wrong }).collect()
    }

    /// Newton's step from each run of components, and its error.
    fn residuals(&self, exprs: &[Expr]) -> Result<Vec<(Vector, f64)>> {
        let count = self.units.len();
        let evaluate = |sample: &Sample| {
            let sums = sample.sums(exprs, &[])?;
            let mean = |k: usize| if sums.size[k].is_finite() { sums.mean[k] } else { f64::NAN };
            let steps: Vec<Vector> = (0..exprs.len() / count)
                .map(|run| &self.newton * Vector::from_fn(count, |i, _| mean(run * count + i)))
                .collect();
            let quantities = steps.iter().flatten().map(|&value| Quantity { value, scale: 1.0 });
            let quantities = quantities.collect();
            Ok((steps, quantities))
        };
        let repeats = if exprs.iter().any(Expr::has_row_integrals) { 10.0 } else { 1.0 };
        let costs =
            self.goal.costs.map(|_| 1.0 + repeats * nodes(exprs, |_| true).len() as f64 / 200.0);
        let goal = Goal { tolerance: SETTLED, costs, ..self.goal.clone() };
        let settled = settle(&self.system.rule(exprs)?, &goal, &evaluate)?;
        let errors = settled.errors.chunks(count).map(|own| own.iter().sum());
        Ok(settled.result.into_iter().zip(errors).collect())
    }
}

impl Search {
    /// Takes a step, and returns its length.
    fn advance(&mut self, residual: Vector) -> f64 {
        if let Some((step, before)) = &self.last {
            let predicted = &self.inverse * (before - &residual);
            self.inverse +=
                (step - &predicted) * (step.transpose() * &self.inverse) / step.dot(&predicted);
        }
        let step = &self.inverse * &residual;
        // A short step proves nothing while the residual is large.
        let length = step.amax().max(residual.amax());
        self.place += &step;
        self.last = Some((step, residual));
        length
    }
}
