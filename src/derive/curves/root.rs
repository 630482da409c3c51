//! An equation and some mistakes in; where the root of its expectation lies under each, out.
//!
//! That root is what the estimate tends to as the rows grow, with the mistake held fixed.

use super::Candidate;
use super::mistake::{Mistake, coarse_goal};
use crate::derive::{Efficient, System};
use crate::diagnostic::Result;
use crate::expr::{Expr, Landmark, LandmarkKind, landmarks, nodes};
use crate::law::{Basis, Goal, Quantity, Sample, settle};
use crate::linalg::{Matrix, Vector};

// These are in units of the least standard deviation that one observation allows.
/// A step this short ends the search.
const SETTLED: f64 = 3e-5;
/// A root whose error may be larger is not given.
const ROUGHEST: f64 = 0.02;
/// Nor is one that has run this far.
const FARTHEST: f64 = 20.0;
/// Errors are measured against this, so that `settle` does not turn to sampling to improve on one
/// that no picture could show.
const SCALE: f64 = 100.0;

const MOST_STEPS: usize = 12;

/// A vector in those units, and a bound on its error.
type Rough = (Vector, f64);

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
    /// There is none if the equation has no expectation, or does not determine the targets.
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
            let profile = Some(settled.result)
                .filter(|own| own.mean.iter().all(|mean| mean.value.is_finite()))?;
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
        let is_moving_edge = |mark: &Landmark| {
            mark.kind == LandmarkKind::Edge
                && mark.switch.is_random()
                && mark.switch.has_parameters()
        };
        let found = if landmarks(&self.candidate.averaged).iter().any(is_moving_edge) {
            // The rows must follow the edges, so each step needs new ones.
            self.search(mistakes, &|exprs| self.settled(exprs, &|sample| self.steps(sample, exprs)))
        } else {
            let origin = Vector::zeros(self.units.len());
            let first: Vec<Expr> = mistakes.iter().flat_map(|own| self.at(own, &origin)).collect();
            let roots = |sample: &Sample| {
                let exact = |exprs: &[Expr]| {
                    Ok(self.steps(sample, exprs)?.into_iter().map(|step| (step, 0.0)).collect())
                };
                Ok(self.search(mistakes, &exact).into_iter().map(|root| root.0).collect())
            };
            self.settled(&first, &roots).unwrap_or_default()
        };
        let shift = |index: usize| {
            let (place, error) =
                found.get(index).filter(|own| own.1 < ROUGHEST && self.allows(&own.0))?;
            Some(Shift { values: place.component_mul(&self.units).data.into(), error: *error })
        };
        (0..mistakes.len()).map(shift).collect()
    }

    /// Each root, or NaN. `residuals` gives Newton's step from each run of components.
    fn search(
        &self,
        mistakes: &[Mistake],
        residuals: &dyn Fn(&[Expr]) -> Result<Vec<Rough>>,
    ) -> Vec<Rough> {
        let count = self.units.len();
        let start = |index: usize| {
            let inverse = Matrix::identity(count, count);
            (index, Search { place: Vector::zeros(count), inverse, last: None })
        };
        let mut open: Vec<(usize, Search)> = (0..mistakes.len()).map(start).collect();
        let mut roots = vec![(Vector::repeat(count, f64::NAN), 0.0); mistakes.len()];
        for _ in 0..MOST_STEPS {
            let at = |(index, search): &(usize, Search)| self.at(&mistakes[*index], &search.place);
            let exprs: Vec<Expr> = open.iter().flat_map(at).collect();
            let Some(Ok(residuals)) = (!open.is_empty()).then(|| residuals(&exprs)) else { break };
            let mut residuals = residuals.into_iter();
            open.retain_mut(|(index, search)| {
                let Some((residual, error)) = residuals.next() else { return false };
                let is_done = search.advance(residual) <= SETTLED.max(error / 4.0);
                if is_done {
                    roots[*index] = (search.place.clone(), error * search.inverse.amax());
                }
                !is_done && error < ROUGHEST && self.allows(&search.place)
            });
        }
        roots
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

    fn steps(&self, sample: &Sample, exprs: &[Expr]) -> Result<Vec<Vector>> {
        let (count, sums) = (self.units.len(), sample.sums(exprs, &[])?);
        let mean = |k: usize| if sums.size[k].is_finite() { sums.mean[k] } else { f64::NAN };
        let step = |run: usize| &self.newton * Vector::from_fn(count, |i, _| mean(run * count + i));
        Ok((0..exprs.len() / count).map(step).collect())
    }

    /// What `compute` gives on rows that suit `exprs`, and are fine enough.
    fn settled(
        &self,
        exprs: &[Expr],
        compute: &dyn Fn(&Sample) -> Result<Vec<Vector>>,
    ) -> Result<Vec<Rough>> {
        let evaluate = |sample: &Sample| {
            let vectors = compute(sample)?;
            let quantities =
                vectors.iter().flatten().map(|&value| Quantity { value, scale: SCALE });
            let quantities = quantities.collect();
            Ok((vectors, quantities))
        };
        let repeats = if exprs.iter().any(Expr::has_row_integrals) { 10.0 } else { 1.0 };
        let cost = 1.0 + repeats * nodes(exprs, |_| true).len() as f64 / 200.0;
        let (tolerance, costs) = (3.0 * SETTLED / SCALE, self.goal.costs.map(|_| cost));
        let goal = Goal { tolerance, costs, ..self.goal.clone() };
        let settled = settle(&self.system.rule(exprs)?, &goal, &evaluate)?;
        let errors = settled.errors.chunks(self.units.len()).map(|own| own.iter().sum());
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
