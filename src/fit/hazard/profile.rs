//! A task whose hazard is proportional in; the maximum of its partial likelihood out.

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

use super::Ties;
use super::form::Proportional;
use super::partial::{Partial, Pass};
use super::risk_sets::{FollowUp, RiskSets};
use crate::diagnostic::{Error, Result, name_list};
use crate::eval::{Inputs, System};
use crate::expr::{Expr, Rewriter};
use crate::fit::inference::{Equations, Estimator};
use crate::fit::sampling::Groups;
use crate::fit::task::Task;
use crate::fit::{Vcov, explain, fuse, smooth, totals};
use crate::limits::RISK_PAIRS;
use crate::linalg::{Matrix, Spectrum};
use crate::solve::{Domain, Effort, Problem, Solution, Stop, Sums, invert_hessian, minimise};

/// A share of the Hessian that profiling may leave as rounding.
const ROUNDING: f64 = 1e-11;
/// With so many events, one row in [`STRIDE`] gives the start.
const MANY_EVENTS: usize = 50_000;
const STRIDE: usize = 17;
/// The starts that are tried unless the log risk is linear.
const STARTS: usize = 8;

pub fn estimate(task: &mut Task, form: &Proportional) -> Result<Estimator> {
    let (log_risk, is_linear) = working_risk(task, form)?;
    let task = &*task;
    let weight = task.frame.weight();
    let used =
        |&k: &usize| log_risk.contains(&task.frame.leaves[k]) || task.frame.leaves[k] == weight;
    let (columns, values): (Vec<Expr>, Vec<&[f64]>) = ((0..task.frame.leaves.len()).filter(used))
        .map(|k| (task.frame.leaves[k].clone(), &task.frame.columns[k][..]))
        .unzip();
    let inputs = Inputs { uniforms: task.inputs.uniforms.clone(), columns };
    let (clock, ties) = (&form.clock, task.options.ties);
    let partial = Partial::new(&log_risk, &inputs, task.start.len(), ties, &clock.time, &weight)?;
    let summand = &partial.counts.summand;
    let graphs = [summand.scalars(), vec![log_risk.clone()]].concat();
    smooth::require(task, &graphs, &task.start, "a partial likelihood")?;

    let (time, event) = (task.column(&clock.time)?, task.column(&clock.event)?);
    let entry = clock.entry.as_ref().map(|entry| task.column(entry)).transpose()?;
    let strata: Vec<_> = form.strata(task).iter().map(|s| task.column(s)).collect::<Result<_>>()?;
    let strata = strata.iter().map(|column| &column[..]).collect();
    let follow_up = FollowUp { time: &time, event: &event, entry: entry.as_deref(), strata };
    if task.frame.count > RiskSets::MOST_ROWS {
        return Err(Error::input(format!("the limit is {} rows", RiskSets::MOST_ROWS)));
    }
    let all = Likelihood { task, partial: &partial, sets: RiskSets::new(&follow_up, &values, 1) };
    if inputs.columns.contains(&clock.time) {
        limit_pairs(&all.sets)?;
    }
    let events: usize = all.sets.slots.iter().map(|slot| slot.events).sum();
    let sample = (events >= MANY_EVENTS)
        .then(|| Likelihood { sets: RiskSets::new(&follow_up, &values, STRIDE), ..all })
        .filter(|sample| !sample.sets.slots.is_empty());
    let (solution, domain, flat) = match is_linear {
        true => all.only_maximum(sample.as_ref())?,
        false => all.best_maximum(sample.as_ref())?,
    };
    smooth::require(task, &graphs, &solution.point, "a partial likelihood")?;

    let Solution { point, sums, steps, .. } = solution;
    let placed = Matrix::identity(point.len(), point.len()).select_columns(&domain.free);
    let (inverse, ridges) = invert_hessian(&sums, &domain.free);
    let inverse = &placed * inverse * placed.transpose();
    let ridges = placed * ridges;
    let flat = [flat.as_slice(), ridges.as_slice()].concat();
    let flat = Matrix::from_vec(point.len(), flat.len() / point.len(), flat);
    let covariance = match task.options.vcov {
        Vcov::Model => inverse.clone(),
        _ => &inverse * sums.products() * &inverse,
    };
    let rule = if ties == Ties::Efron { "Efron" } else { "Breslow" };
    let strata = match all.sets.slots.iter().filter(|slot| slot.opens_stratum).count() {
        1 => String::new(),
        count => format!(" in {count} strata"),
    };
    let s = if events == 1 { "" } else { "s" };
    let method = format!("partial likelihood of {events} event{s}{strata}, {rule}'s rule for ties");
    let scores = Arc::new(Scores { sets: all.sets, partial });
    let estimator = Estimator::new(&method, point, &task.domain, covariance, flat, steps);
    Ok(Estimator { log_likelihood: Some(-sums.value), ..estimator.solving(scores, inverse) })
}

/// The partial likelihood's gradient, in which a row's part is its score residual.
struct Scores {
    partial: Partial,
    sets: RiskSets,
}

impl Equations for Scores {
    fn sums_at(&self, task: &Task, point: &[f64], with_products: bool) -> Sums {
        self.partial.pass(&self.sets, &task.uniforms(point), with_products).sums
    }

    fn totals(&self, task: &Task, point: &[f64], groups: Option<&Groups>) -> Result<Matrix> {
        let scores = self.partial.scores(&self.sets, &task.uniforms(point));
        let mut columns = vec![vec![0.0; task.frame.count]; point.len()];
        for (residual, &row) in scores.column_iter().zip(&self.sets.sources) {
            columns.iter_mut().zip(&residual).for_each(|(column, &x)| column[row as usize] = x);
        }
        Ok(totals::of_columns(groups, &columns))
    }

    fn is_gradient(&self) -> bool {
        true
    }

    fn system(&self) -> Option<&System> {
        None
    }
}

/// The log risk, and whether it is linear in the parameters. The baseline absorbs what is the same
/// in every row, so the risk is measured from a typical row and the task gets a basis to match.
fn working_risk(task: &mut Task, form: &Proportional) -> Result<(Expr, bool)> {
    let (written, parameters) = (task.instance.scalar(&form.log_risk), task.parameters().to_vec());
    let typical = typical_row(task).into_iter().filter(|pair| pair.0 != form.clock.time);
    let mut at_typical = Rewriter::replacing(typical.map(|(leaf, value)| (leaf, value.into())));
    let (mut linear, mut features) = (vec![], vec![]);
    for parameter in &parameters {
        let slope = written.derivative(parameter);
        if !slope.has_parameters() && !slope.is(0.0) && !switches(&written, parameter) {
            let feature = &slope - at_typical.substitute(&slope);
            let label = task.frame.labels.get(&slope).cloned();
            let label = label.or(slope.symbol().filter(|_| feature != slope).map(|_| slope.name()));
            task.frame.labels.extend(label.map(|label| (feature.clone(), label)));
            linear.push(parameter.clone());
            features.push(feature);
        }
    }
    let zeros = linear.iter().map(|parameter| (parameter.clone(), 0.0.into()));
    let rest = fuse::fuse_sums(&Rewriter::replacing(zeros).substitute(&written), &parameters);
    let mut log_risk = &rest - at_typical.substitute(&rest);
    if !linear.is_empty() {
        log_risk = log_risk + Expr::concat(linear).dot(&Expr::concat(features));
    }

    let (log_risk, is_linear) = (task.condition(&log_risk)?, !rest.has_parameters());
    for j in (0..parameters.len()).filter(|&j| is_linear && !task.domain.is_bounded(j)) {
        task.start[j] = 0.0;
    }
    Ok((log_risk, is_linear))
}

/// Whether `parameter` decides which branch holds.
fn switches(expr: &Expr, parameter: &Expr) -> bool {
    crate::expr::jumps(std::slice::from_ref(expr)).iter().any(|own| own.switch.contains(parameter))
}

/// Of a few rows, the nearest to the others.
fn typical_row(task: &Task) -> Vec<(Expr, f64)> {
    let rows = task.frame.some_rows(32);
    let imbalance = |row: &&Vec<(Expr, f64)>| -> i64 {
        let side = |k: usize, other: &Vec<(Expr, f64)>| other[k].1.total_cmp(&row[k].1) as i64;
        (0..row.len()).map(|k| rows.iter().map(|other| side(k, other)).sum::<i64>().pow(2)).sum()
    };
    rows.iter().min_by_key(imbalance).cloned().unwrap_or_default()
}

fn limit_pairs(sets: &RiskSets) -> Result<()> {
    let pairs: usize = sets.survivors().map(|rows| rows.len()).sum();
    if pairs <= RISK_PAIRS {
        return Ok(());
    }
    Err(Error::input(format!(
        "a risk that depends on time is needed for {pairs} pairs of a row and an event time, and the limit is {RISK_PAIRS}"
    ))
    .help("round the times, as in whole days, so that fewer are distinct"))
}

struct Likelihood<'a> {
    task: &'a Task<'a>,
    partial: &'a Partial,
    sets: RiskSets,
}

impl Problem for Likelihood<'_> {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums {
        self.pass(point, with_products).sums
    }
}

/// A maximum, the parameters that moved, and the directions that the baseline absorbs.
type Maximum = (Solution, Domain, Matrix);

impl Likelihood<'_> {
    fn pass(&self, point: &[f64], with_products: bool) -> Pass {
        self.partial.pass(&self.sets, &self.task.uniforms(point), with_products)
    }

    /// A linear log risk is flat in the same directions everywhere, and convex in the others.
    fn only_maximum(&self, sample: Option<&Self>) -> Result<Maximum> {
        let task = self.task;
        let mut start = task.start.clone();
        let mut first = sample.unwrap_or(self).pass(&start, false);
        match sample {
            Some(sample) if absorbed(&first).ncols() == 0 => {
                let rough = minimise(sample, &task.domain, &start, Effort::ROUGH);
                start = if rough.stop == Stop::Solved { rough.point } else { start };
            }
            Some(_) => first = self.pass(&start, false),
            None => {}
        }
        if !first.sums.is_finite() {
            return Err(self.not_finite());
        }
        let (domain, flat) = self.identified(&first, &start)?;
        let mut solution = minimise(self, &domain, &start, Effort::FULL);
        let curvature = solution.sums.derivative.select_rows(&domain.free);
        let at_first = first.sums.derivative.diagonal().select_rows(&domain.free);
        let left = Spectrum::with_scale(&curvature.select_columns(&domain.free), &at_first, 1e-10);
        match solution.stop {
            Stop::Solved if left.rank() == domain.free.len() => {
                return Ok((solution, domain, flat));
            }
            Stop::Boundary { .. } | Stop::Runaway(_) => {}
            // Nothing else stops the search: the risks have overflowed on the way out.
            _ => solution.stop = Stop::Runaway(solution.point.clone()),
        }
        Err(self.failure(&solution))
    }

    fn best_maximum(&self, sample: Option<&Self>) -> Result<Maximum> {
        let (task, explored) = (self.task, sample.unwrap_or(self));
        let (mut rng, first) =
            (Rng::seed_from_u64(task.options.seed), explored.pass(&task.start, false));
        let events: usize = explored.sets.slots.iter().map(|slot| slot.events).sum();
        let mut moved = |j: usize, reach: f64| {
            // So far, a parameter moves the log risk by about one.
            let unit = (events as f64 / first.unprofiled[j].abs()).sqrt();
            let unit = if task.domain.is_bounded(j) || !unit.is_normal() { 1.0 } else { unit };
            task.domain.shifted(j, task.start[j], reach * unit * rng.random_range(-1.0..1.0))
        };
        let attempt = |k: usize| {
            let start: Vec<f64> = (0..task.start.len()).map(|j| moved(j, k as f64 / 4.0)).collect();
            minimise(explored, &task.domain, &start, Effort::ROUGH)
        };
        let attempts = (0..STARTS).map(attempt).filter(|found| found.stop != Stop::NotFinite);
        let best = attempts.min_by(|a, b| a.sums.value.total_cmp(&b.sums.value));
        let best = best.ok_or_else(|| self.not_finite())?;
        let (domain, flat) = match best.stop {
            Stop::Runaway(_) | Stop::Boundary { .. } if sample.is_none() => {
                return Err(self.failure(&best));
            }
            _ => self.identified(&self.pass(&best.point, false), &best.point)?,
        };
        match minimise(self, &domain, &best.point, Effort::FULL) {
            solution if solution.stop == Stop::Solved => Ok((solution, domain, flat)),
            solution => Err(self.failure(&solution)),
        }
    }

    /// Refuses targets that the baseline absorbs, and holds one nuisance still for each other
    /// direction that it does.
    fn identified(&self, pass: &Pass, point: &[f64]) -> Result<(Domain, Matrix)> {
        let (task, flat) = (self.task, absorbed(pass));
        let none = Matrix::zeros(0, 0);
        let trial = Estimator::new("", point.to_vec(), &task.domain, none, flat.clone(), 0);
        trial.require_identified(task).map_err(|error| self.reworded(error))?;
        let mut left = Matrix::from_diagonal(&pass.unprofiled.map(scale)) * &flat;
        let mut held = vec![];
        for _ in 0..flat.ncols() {
            let (row, column) = left.iamax_full();
            left -= left.column(column) * left.row(row) / left[(row, column)];
            held.push(row);
        }
        Ok((task.domain.only(|j| !held.contains(&j)), flat))
    }

    fn reworded(&self, error: Error) -> Error {
        let (task, names) = (self.task, self.task.names());
        let constant = task.basis.collinear.iter().filter(|set| set.len() == 1).map(|set| set[0].1);
        let constant: Vec<&String> = constant
            .filter(|&j| task.instance.parameters[j].is_target())
            .map(|j| &names[j])
            .collect();
        let error = match constant.len() {
            0 => error,
            count => Error::refusal(format!(
                "{} {} not identified: the covariate is the same in every row",
                name_list(constant),
                if count == 1 { "is" } else { "are" }
            )),
        };
        error.help("the baseline absorbs whatever is the same in all the rows at risk, such as an intercept or a function of the stratum")
    }

    fn not_finite(&self) -> Error {
        let (task, factor) = (self.task, &self.task.instance.model.factors[0]);
        let start = explain::values(task, &task.start, &task.domain.free);
        Error::refusal(format!(
            "the relative risk is not a positive number in every row at {start}"
        ))
        .at(&factor.span)
        .help("declare each parameter's set, or give a start with `--set`")
    }

    fn failure(&self, solution: &Solution) -> Error {
        if solution.stop == Stop::NotFinite {
            return self.not_finite();
        }
        let error = explain::failure(self.task, &self.partial.counts, solution);
        match solution.stop {
            Stop::Runaway(_) => error.help("the partial likelihood is monotone: each event falls on the most extreme row at risk, as when a group has no events"),
            _ => error,
        }
    }
}

fn scale(square: f64) -> f64 {
    if square == 0.0 { 1.0 } else { square.abs().sqrt() }
}

/// Columns that span the directions in which only rounding is left of the Hessian.
fn absorbed(pass: &Pass) -> Matrix {
    let scales = pass.unprofiled.map(scale);
    let scaled = pass.sums.derivative.map_with_location(|i, j, x| x / scales[i] / scales[j]);
    if !scaled.iter().all(|entry| entry.is_finite()) {
        return Matrix::zeros(scales.len(), 0);
    }
    let eigen = scaled.symmetric_eigen();
    let flat: Vec<usize> =
        (0..scales.len()).filter(|&k| eigen.eigenvalues[k].abs() < ROUNDING).collect();
    crate::solve::unscaled_directions(eigen.eigenvectors.select_columns(&flat), &scales)
}
