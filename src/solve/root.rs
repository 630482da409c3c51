//! Moments and a start in; a root out or, with more moments than parameters, the iterated GMM
//! estimate. Each step renews the weights and takes one damped Gauss-Newton step.

use super::drift::Drift;
use super::{Domain, Effort, Linearised, Problem, Solution, Stop, Sums};
use crate::linalg::{Matrix, Vector};

pub fn find_root(
    problem: &dyn Problem,
    domain: &Domain,
    start: &[f64],
    effort: Effort,
) -> Solution {
    let (point, sums) = (start.to_vec(), problem.sums(start, true));
    let mut state = Solution { stop: Stop::NotFinite, point, sums, steps: 0 };
    if state.sums.is_finite() {
        let mut suspected = None;
        let first = state.sums.products().amax();
        let stop = search(problem, domain, effort, &mut state, &mut suspected);
        // At the end of a long drift the moments underflow in every row, which is no root.
        let has_vanished = state.sums.products().amax() < 1e-24 * first;
        state.stop = suspected.filter(|_| has_vanished).unwrap_or(stop);
    }
    state
}

fn search(
    problem: &dyn Problem,
    domain: &Domain,
    effort: Effort,
    state: &mut Solution,
    suspected: &mut Option<Stop>,
) -> Stop {
    let mut drift = Drift::default();
    let (mut before, mut idle) = (f64::INFINITY, 0);
    while state.steps < effort.most_steps {
        let Sums { count, equations, derivative, .. } = &state.sums;
        let slopes = Matrix::from_diagonal(&domain.slopes(&state.point).0);
        let derivative = derivative.select_columns(&domain.free) * slopes;
        let sizes = domain.magnitudes(&state.point);
        let linear = Linearised::new(&derivative, &state.sums, &sizes);
        let step = -(&linear.inverse * equations);
        let residual = match equations.len() > step.len() {
            true => linear.effect(&step),
            false => linear.criterion(equations).sqrt(),
        };
        let left = residual / count.sqrt();
        let length = |step: &Vector| step.component_mul(&linear.scale).norm();
        let is_rounding = length(&step) < 1e-12 * length(&sizes) && linear.flat.ncols() == 0;
        let is_long = domain.longest_bounded(&step).0 > 0.1;
        if drift.is_steady() && (left < 1e-9 || is_long && left < 1e-5 || drift.steady > 100) {
            return drift.destination(domain);
        }
        if drift.is_steady() {
            *suspected = Some(drift.destination(domain));
        }
        // Reweighting converges only linearly, so its last step leaves more behind.
        let margin = if linear.surplus() > 0 { 0.01 } else { 0.1 };
        let is_solved = left < margin * effort.tolerance && drift.steady < 2 && !is_long;
        idle = if left < 0.99 * before || drift.steady > 0 { 0 } else { idle + 1 };
        before = before.min(left);
        let is_at_floor = left < 1e-6 && !is_long && !drift.is_steady();
        let is_done = is_solved || is_rounding || idle > 2 && is_at_floor;
        let next = if is_done { None } else { advance(problem, domain, state, &linear, &step) };
        match next {
            Some((point, sums, is_full)) if idle < 40 => {
                if is_full {
                    drift.note(&step, &linear.scale);
                } else {
                    drift = Drift::default();
                }
                (state.point, state.sums, state.steps) = (point, sums, state.steps + 1);
            }
            _ if is_done || is_at_floor => {
                state.point = domain.moved(&state.point, &step);
                return Stop::Solved;
            }
            _ if drift.is_steady() => return drift.destination(domain),
            _ => return Stop::Stalled,
        }
    }
    Stop::OutOfSteps
}

/// A better point, its sums, and whether the whole of Newton's step led there.
fn advance(
    problem: &dyn Problem,
    domain: &Domain,
    state: &Solution,
    linear: &Linearised,
    newton: &Vector,
) -> Option<(Vec<f64>, Sums, bool)> {
    let moments = &state.sums.equations;
    let criterion = linear.criterion(moments);
    let distance =
        |moments: &Vector| (&linear.inverse * moments).component_mul(&linear.scale).norm();
    let shorter = (0..24).map(|k| (newton * 0.3_f64.powi(k), k == 0));
    let damped = (-3..5).filter_map(|k| Some((linear.damped(moments, 10_f64.powi(k))?, false)));
    let live = |sums: &Sums| sums.derivative.column_iter().filter(|c| c.amax() > 0.0).count();
    for (step, is_full) in shorter.chain(damped) {
        let point = domain.moved(&state.point, &step);
        if point == state.point || domain.longest_bounded(&step).0 > 3.0 {
            continue;
        }
        let sums = problem.sums(&point, true);
        // A step onto a plateau, where bounded moments have no slope, could not be followed by another.
        if !sums.is_finite() || live(&sums) < live(&state.sums) {
            continue;
        }
        // The second test does not depend on the weights, which are poor far from the root.
        let promised = linear.effect(&step).powi(2);
        if linear.criterion(&sums.equations) < criterion - 1e-3 * promised
            || is_full && distance(&sums.equations) < 0.7 * distance(moments)
        {
            return Some((point, sums, is_full));
        }
    }
    None
}
