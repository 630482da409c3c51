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
    /// The position of the guess that fits a constant, and the spread of the first response.
    unit: (usize, f64),
    rng: Rng,
}

impl<'a> Starts<'a> {
    pub fn new(task: &'a Task, problem: &'a OverRows, domain: &'a Domain) -> Self {
        let channels = task.channels(problem.system);
        let responses = responses(task, problem, &channels);
        let scales = scales(task, problem, &responses);
        let mut taken = vec![false; task.start.len()];
        let mut axes = vec![];
        for channel in &channels {
            let is_new =
                |j: usize| domain.free.contains(&j) && !std::mem::replace(&mut taken[j], true);
            let (wanted, mut is_new) = (channel.places.iter().zip(&channel.features), is_new);
            let (bounded, open): (Vec<_>, Vec<_>) =
                wanted.filter(|pair| is_new(*pair.0)).partition(|pair| domain.is_bounded(*pair.0));
            for (&j, _) in bounded {
                let (low, high) = domain.bounds[j];
                let inside = scales
                    .iter()
                    .map(|scale| low + scale)
                    .filter(|x| *x > low && high.is_infinite());
                axes.push(Axis { places: vec![j], guesses: inside.map(|x| vec![x]).collect() });
            }
            let (places, features): (Vec<usize>, Vec<Expr>) =
                open.into_iter().map(|(j, x)| (*j, x.clone())).unzip();
            if !places.is_empty() {
                let mut guesses = regressions(task, problem, features, &responses);
                guesses.push(vec![0.0; places.len()]);
                guesses
                    .extend(scales.iter().filter(|_| places.len() == 1).map(|&scale| vec![scale]));
                axes.push(Axis { guesses, places });
            }
        }
        // Locations come before scales, and what the user left open before what has a value.
        let has_value = |j: usize| task.instance.parameters[j].value.is_some();
        axes.sort_by_key(|axis| (domain.is_bounded(axis.places[0]), has_value(axis.places[0])));
        let unit = (responses.len() - 1, scales.first().copied().unwrap_or(1.0));
        Self { task, problem, domain, axes, unit, rng: Rng::seed_from_u64(task.options.seed) }
    }

    /// The starts to try first, the first of which keeps the declared values.
    pub fn planned(&self, plain: &[f64]) -> Vec<Vec<f64>> {
        let guessed = |kind: usize| {
            let mut point = plain.to_vec();
            self.axes.iter().for_each(|axis| axis.set(&mut point, axis.guesses.get(kind), 1.0));
            point
        };
        if !self.problem.system.summand.is_gradient {
            return vec![plain.to_vec(), guessed(0), guessed(1)];
        }
        let mut first = self.scanned(plain.to_vec(), false);
        if !self.problem.value(&first).is_finite() {
            first = self.scanned(self.ascending(plain), false);
        }
        let mut planned = vec![first, self.scanned(guessed(0), true)];
        planned.extend(self.fanned(guessed(0)));
        planned.dedup();
        planned
    }

    /// Several locations spread over the response with narrower scales, as a mixture needs.
    fn fanned(&self, mut point: Vec<f64>) -> Option<Vec<f64>> {
        let (scales, locations): (Vec<&Axis>, Vec<&Axis>) =
            self.axes.iter().partition(|axis| self.domain.is_bounded(axis.places[0]));
        let last = locations.len().checked_sub(1).filter(|&last| last > 0)?;
        for (k, axis) in locations.iter().enumerate() {
            let shift = self.unit.1 * (2.0 * k as f64 / last as f64 - 1.0);
            let ones = axis.guesses.get(self.unit.0)?;
            axis.places.iter().zip(ones).for_each(|(&j, one)| point[j] += shift * one);
        }
        for j in scales.iter().filter(|axis| !axis.guesses.is_empty()).map(|axis| axis.places[0]) {
            point[j] = self.domain.shifted(j, point[j], -0.7);
        }
        Some(point)
    }

    /// Rising values for the scalars, in their declared order, as thresholds need.
    fn ascending(&self, plain: &[f64]) -> Vec<f64> {
        let mut point = plain.to_vec();
        for axis in self.axes.iter().filter(|axis| axis.places.len() == 1) {
            let j = axis.places[0];
            point[j] = self.domain.shifted(j, point[j], (j + 1) as f64 / plain.len() as f64);
        }
        point
    }

    /// Each axis at a random one of its guesses.
    pub fn shuffled(&mut self) -> Vec<f64> {
        let mut point = self.task.start.clone();
        for axis in &self.axes {
            let guess = axis.guesses.get(self.rng.random_range(0..=axis.guesses.len()));
            let is_bounded = self.domain.is_bounded(axis.places[0]);
            axis.set(
                &mut point,
                guess,
                if is_bounded { 1.0 } else { self.rng.random_range(0.8..1.2) },
            );
        }
        let is_scanned = self.problem.system.summand.is_gradient && self.rng.random_bool(0.5);
        if is_scanned { self.scanned(point, true) } else { point }
    }

    /// Lowers the objective one axis at a time. Declared values move only if `overrule` is set.
    fn scanned(&self, mut point: Vec<f64>, overrule: bool) -> Vec<f64> {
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
        for _ in 0..2 {
            let before = point.clone();
            for axis in self.axes.iter().filter(is_open) {
                let j = axis.places[0];
                let is_bounded = self.domain.is_bounded(j);
                let signs = if is_bounded { &[1.0][..] } else { &[1.0, -1.0] };
                for (guess, &sign) in
                    axis.guesses.iter().flat_map(|g| signs.iter().map(move |s| (g, s)))
                {
                    let mut trial = point.clone();
                    axis.set(&mut trial, Some(guess), sign);
                    accept(&mut point, trial);
                }
                for stride in [1.2, -1.2].into_iter().filter(|_| is_bounded) {
                    for _ in 0..20 {
                        let mut trial = point.clone();
                        trial[j] = self.domain.shifted(j, point[j], stride);
                        if !accept(&mut point, trial) {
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

/// The spread and the size of the responses that are columns, and the reciprocal of the size.
fn scales(task: &Task, problem: &OverRows, responses: &[Expr]) -> Vec<f64> {
    let of = |response: &Expr| {
        let column =
            problem.rows.columns[task.frame.leaves.iter().position(|own| own == response)?];
        let mean = |f: &dyn Fn(f64) -> f64| {
            column.iter().map(|&x| f(x)).sum::<f64>() / column.len() as f64
        };
        let (centre, size) = (mean(&|x| x), mean(&f64::abs));
        Some([mean(&|x| (x - centre).powi(2)).sqrt(), size, size.recip()])
    };
    responses.iter().filter_map(of).flatten().filter(|scale| scale.is_normal()).collect()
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
