//! A system and a sample of rows in, starting values on the data's own scale out.

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

use super::task::{OverRows, Task};
use crate::eval::{Block, Product, Reducer};
use crate::expr::{Expr, Unary};
use crate::linalg::{Matrix, Spectrum};
use crate::solve::{Domain, Problem, Solution};

/// How many columns are tried as the response of a regression.
const MOST_RESPONSES: usize = 3;

/// Parameters that are started together, with the values worth trying.
struct Axis {
    places: Vec<usize>,
    /// The same kind of guess stands at the same position in each axis.
    guesses: Vec<Vec<f64>>,
}

pub struct Starts<'a> {
    task: &'a Task<'a>,
    problem: &'a OverRows<'a>,
    domain: &'a Domain,
    axes: Vec<Axis>,
    rng: Rng,
}

impl<'a> Starts<'a> {
    pub fn new(task: &'a Task, problem: &'a OverRows, domain: &'a Domain) -> Self {
        let channels = task.channels(problem.system);
        let responses = responses(task, problem, &channels);
        let mut taken = vec![false; task.start.len()];
        let mut axes = vec![];
        for channel in &channels {
            let is_new =
                |j: usize| domain.free.contains(&j) && !std::mem::replace(&mut taken[j], true);
            let (wanted, mut is_new) = (channel.places.iter().zip(&channel.features), is_new);
            let (bounded, open): (Vec<_>, Vec<_>) =
                wanted.filter(|pair| is_new(*pair.0)).partition(|pair| domain.is_bounded(*pair.0));
            axes.extend(bounded.iter().map(|pair| Axis { places: vec![*pair.0], guesses: vec![] }));
            let (places, features): (Vec<usize>, Vec<Expr>) =
                open.into_iter().map(|(j, x)| (*j, x.clone())).unzip();
            if !places.is_empty() {
                axes.push(Axis {
                    guesses: regressions(task, problem, features, &responses),
                    places,
                });
            }
        }
        // Locations come before scales, and what the user left open before what has a value.
        let has_value = |j: usize| task.instance.parameters[j].value.is_some();
        axes.sort_by_key(|axis| (axis.guesses.is_empty(), has_value(axis.places[0])));
        Self { task, problem, domain, axes, rng: Rng::seed_from_u64(task.options.seed) }
    }

    /// The plain start with every axis at its first guess, then at its second, and so on.
    pub fn guesses(&self) -> Vec<Vec<f64>> {
        let with = |kind: usize| {
            let mut point = self.task.start.clone();
            self.axes.iter().for_each(|axis| axis.set(&mut point, axis.guesses.get(kind), 1.0));
            point
        };
        (0..self.axes.iter().map(|axis| axis.guesses.len()).max().unwrap_or(0)).map(with).collect()
    }

    /// Lowers the objective one axis at a time. Declared values move only if `overrule` is set.
    pub fn scanned(&self, mut point: Vec<f64>, overrule: bool) -> Vec<f64> {
        let declared = &self.task.instance.parameters;
        let is_open =
            |axis: &&Axis| overrule || axis.places.iter().all(|&j| declared[j].value.is_none());
        let value = |point: &[f64]| Some(self.problem.value(point)).filter(|v| v.is_finite());
        let mut best = value(&point);
        let count = self.problem.rows.count as f64;
        // A gain that is not worth having would only lead out onto a plateau.
        let mut accept = |point: &mut Vec<f64>, trial: Vec<f64>| {
            let new = value(&trial);
            let is_better = new
                .is_some_and(|new| best.is_none_or(|old| new < old - 3e-3 * old.abs().min(count)));
            if is_better {
                (*point, best) = (trial, new);
            }
            is_better
        };
        for _ in 0..3 {
            let before = point.clone();
            for axis in self.axes.iter().filter(is_open) {
                let j = axis.places[0];
                for (guess, sign) in
                    axis.guesses.iter().flat_map(|guess| [(guess, 1.0), (guess, -1.0)])
                {
                    let mut trial = point.clone();
                    axis.set(&mut trial, Some(guess), sign);
                    accept(&mut point, trial);
                }
                for stride in [8.0, -8.0, 1.2, -1.2].into_iter().filter(|_| axis.guesses.is_empty())
                {
                    for _ in 0..40 {
                        let mut trial = point.clone();
                        trial[j] = self.domain.shifted(j, point[j], stride);
                        // The long stride is for a scale that is off by orders of magnitude.
                        if stride.abs() > 2.0 && !self.is_far_off(&point, &trial)
                            || !accept(&mut point, trial)
                        {
                            break;
                        }
                    }
                }
            }
            if point == before {
                break;
            }
        }
        point
    }

    /// Whether the objective falls as far over the second half of a move as a wrong scale makes it.
    fn is_far_off(&self, from: &[f64], to: &[f64]) -> bool {
        let (old, new) = (self.problem.value(from), self.problem.value(to));
        !old.is_finite() || old - new > 4.0 * self.problem.rows.count as f64
    }

    /// A random start about `centre`, as far away as one row's information reaches or, every other
    /// time, by a factor.
    pub fn near(&mut self, centre: &Solution, attempt: usize) -> Vec<f64> {
        let mut point = centre.point.clone();
        let sums = &centre.sums;
        let products = sums.products();
        let reach = 0.5 + 0.05 * attempt as f64;
        for axis in &self.axes {
            for &j in &axis.places {
                let mut normal = || Unary::NormalQuantile.value(self.rng.random_range(1e-9..1.0));
                let ratios = (0..sums.equations.len())
                    .map(|k| products[(k, k)].sqrt() / sums.derivative[(k, j)].abs());
                let own = ratios.enumerate().filter(|(k, r)| {
                    r.is_normal() && (*k == j || !self.problem.system.summand.is_gradient)
                });
                let deviation = own.map(|pair| pair.1 * sums.count.sqrt()).reduce(f64::min);
                let spread = reach / (axis.places.len() as f64).sqrt();
                point[j] = match deviation {
                    _ if self.domain.is_bounded(j) => {
                        self.domain.shifted(j, point[j], reach * normal())
                    }
                    Some(deviation) if attempt.is_multiple_of(2) => {
                        point[j] + spread * deviation * normal()
                    }
                    _ if point[j] == 0.0 => spread * normal(),
                    _ if attempt % 4 == 3 => point[j] * 2.0 * spread * normal(),
                    _ => point[j] * (1.5 * spread * normal()).exp(),
                };
            }
        }
        point
    }
}

impl Axis {
    fn set(&self, point: &mut [f64], guess: Option<&Vec<f64>>, sign: f64) {
        let pairs = self.places.iter().zip(guess.into_iter().flatten());
        pairs.filter(|pair| pair.1.is_finite()).for_each(|(&j, value)| point[j] = sign * value);
    }
}

/// What a linear predictor might be close to: a column that is no feature, its log, or a constant.
fn responses(task: &Task, problem: &OverRows, channels: &[Block]) -> Vec<Expr> {
    let summand = &problem.system.summand;
    let features = channels.iter().chain(&summand.blocks).flat_map(|block| block.features.clone());
    let features = Expr::concat(features.collect()).variables();
    let frame = &task.frame;
    let mut columns: Vec<usize> = (0..frame.leaves.len()).collect();
    columns.retain(|&column| !features.contains(&frame.leaves[column]));
    let has_law = |leaf: &Expr| {
        task.instance.model.factors.iter().flat_map(|f| &f.variables).any(|own| leaf.contains(own))
    };
    columns.sort_by_key(|&column| !has_law(&frame.leaves[column]));
    let mut responses = vec![];
    for &column in columns.iter().take(MOST_RESPONSES) {
        let (y, extent) = (&frame.leaves[column], frame.extents[column]);
        responses.push(y.clone());
        match extent.least {
            0.0 if extent.is_whole => responses.push((y + 0.5).log()),
            least if least > 0.0 => responses.push(y.log()),
            _ => {}
        }
    }
    responses.push(1.0.into());
    responses
}

/// The least-squares coefficients of each response on `features`.
fn regressions(
    task: &Task,
    problem: &OverRows,
    features: Vec<Expr>,
    responses: &[Expr],
) -> Vec<Vec<f64>> {
    let product = |right: &[Expr]| Product {
        weight: 1.0.into(),
        left: features.clone(),
        right: right.to_vec(),
    };
    let Ok(reducer) = Reducer::new(&[product(&features), product(responses)], &task.inputs) else {
        return vec![];
    };
    let sums = reducer.sum(&task.uniforms(&task.start), &problem.rows, 2);
    let coefficients: Matrix = match sums[0].clone().cholesky() {
        Some(factor) => factor.solve(&sums[1]),
        None => Spectrum::new(&sums[0], 1e-12).inverse() * &sums[1],
    };
    coefficients.column_iter().map(|column| column.iter().copied().collect()).collect()
}
