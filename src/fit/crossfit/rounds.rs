//! A recipe in; the root of its pooled equation out.
//!
//! A function that depends on the parameters is learned at preliminary values of them. Cheap rounds
//! move those to the root, and a last round learns in earnest. Orthogonality makes this quick.

use std::sync::Arc;

use super::super::inference::{self, Estimator, Weakness};
use super::super::task::Task;
use super::super::{Interval, joint};
use super::custom;
use super::nuisance::{Memory, Nuisance};
use super::recipe::{Recipe, Unknown};
use super::sheet::Sheet;
use super::{NuisanceFit, Overlap, identify};
use crate::diagnostic::{Error, Result};
use crate::eval::{Block, Summand, System};
use crate::expr::{Expr, stabilise};
use crate::learn::Learner;
use crate::linalg::{Matrix, has_positive_spectrum};
use crate::solve::{Domain, Effort, Problem, Stop, find_root};

/// Preliminary values within so many standard errors of the root are near enough.
const NEAR: f64 = 2.0;
const CHEAP_ROUNDS: usize = 12;
const EARNEST_ROUNDS: usize = 3;

pub struct Solved {
    pub estimator: Estimator,
    /// For each free parameter, each row's influence on it.
    pub influence: Matrix,
    /// What the equations read from the sheet, if they are to be evaluated again.
    pub columns: Vec<Vec<f64>>,
    /// Where the functions were learned.
    pub preliminary: Vec<f64>,
    pub nuisances: Vec<NuisanceFit>,
    pub overlap: Vec<Overlap>,
    /// Each call that the equations use with its values, if they are to be saved.
    pub predictions: Vec<(String, Vec<f64>)>,
}

/// `first` is a consistent estimate, if there is one.
pub fn converge(
    sheet: &mut Sheet,
    memory: &mut Memory,
    recipe: &Recipe,
    first: Option<&[f64]>,
) -> Result<Solved> {
    let options = &sheet.task.options.cross_fit;
    let learner = options.learner;
    custom::check_names(&options.custom, sheet, recipe)?;
    let moves = |own: &Unknown| {
        let is_parameter = |v: &Expr| sheet.task.parameters().contains(v);
        own.exprs().iter().any(|expr| expr.variables().iter().any(is_parameter))
    };
    let mut moving: Vec<&Unknown> = recipe.unknowns.iter().filter(|own| moves(own)).collect();
    // A caller's learner is trained once where that is enough, on the outcome itself.
    let follows = |own: &&Unknown| custom::follows_exactly(own, sheet.task.parameters());
    let is_once = !options.custom.is_empty() && moving.iter().all(follows);
    moving.retain(|_| !is_once);
    let first = first.filter(|_| !is_once || recipe.wants_pilot);
    sheet.point = first.unwrap_or(&sheet.task.start).to_vec();
    let has_function = moving.iter().any(|own| own.name.callee().is_some());
    let cheap = if learner == Learner::Linear { learner } else { Learner::Lasso };
    let mut round = |learner: Learner| -> Result<(Solved, f64)> {
        let mut nuisance = Nuisance::learn(sheet, memory, recipe, learner)?;
        let solved = solve(sheet, recipe, &mut nuisance)?;
        sheet.point.clone_from(&solved.estimator.point);
        let distance = if moving.is_empty() { 0.0 } else { solved.distance() };
        Ok((solved, distance))
    };
    // A weak instrument can put the root anywhere, and affine equations hold wherever they were learned.
    if recipe.is_instrumented && !recipe.wants_pilot {
        return Ok(round(learner)?.0);
    }
    for _ in (0..CHEAP_ROUNDS).filter(|_| has_function) {
        match round(cheap) {
            Ok((solved, distance)) if distance < NEAR && cheap == learner => return Ok(solved),
            Ok((_, distance)) if distance >= NEAR => {}
            // A refusal stands only if the learner that was asked for repeats it.
            _ => break,
        }
    }
    for turn in 1.. {
        match round(learner)? {
            (solved, distance) if distance < NEAR * f64::from(turn) => return Ok(solved),
            _ if turn as usize == EARNEST_ROUNDS => break,
            _ => {}
        }
    }
    Err(Error::refusal(
        "the estimate does not settle: it keeps moving when the functions are learned again at it",
    )
    .help("the target may be barely identified; a start from `--set` can help"))
}

impl Solved {
    /// How many standard errors lie between the preliminary values and the root.
    fn distance(&self) -> f64 {
        let Estimator { point, free, .. } = &self.estimator;
        let covariance = self.estimator.steady_covariance();
        let gap = |(k, &j): (usize, &usize)| {
            (point[j] - self.preliminary[j]).abs()
                / (covariance[(k, k)].max(0.0).sqrt() + 1e-9 * point[j].abs())
        };
        free.iter().enumerate().map(gap).fold(0.0, f64::max)
    }
}

/// The root at what has been learned.
pub fn solve(sheet: &mut Sheet, recipe: &Recipe, nuisance: &mut Nuisance) -> Result<Solved> {
    let equations = stabilise(&nuisance.known.fill_all(sheet, &recipe.equations)?);
    let barrier = nuisance.known.fill(sheet, &recipe.barrier)?.stable();
    identify::refuse_exact_treatment(sheet, recipe, &equations, nuisance)?;
    let task = &*sheet.task;
    let blocks = equations.into_iter().zip(0..).map(|(scalar, place)| Block::single(scalar, place));
    let system = task.compile(Summand::equations(blocks.collect(), barrier))?;
    let domain = task.domain.only(|j| !task.given.contains(&j));
    let mut estimator = joint::root(task, &system, &domain, Some(&sheet.point))?;
    estimator.require_identified(task)?;
    if recipe.are_scores && estimator.flat.ncols() == 0 && !slopes_down(task, &system, &estimator) {
        estimator = other_root(task, &system, &domain, &estimator)?;
    }
    inference::adjust(task, &mut estimator)?;
    let is_wald = task.options.inference.interval == Interval::Wald;
    if is_wald && let Some(weakness) = Weakness::find(task, &estimator)? {
        weakness.require_bounded()?;
        estimator.notes.push(weakness.warning());
    }
    let (influence, columns) =
        (estimator.influence(task)?, if is_wald { vec![] } else { sheet.added() });
    identify::refuse_plateau(sheet, nuisance, &estimator.point)?;
    let predictions = match sheet.task.options.wants_rows() {
        true => super::save::predictions(sheet, recipe, &mut nuisance.known, &estimator.point)?,
        false => vec![],
    };
    let (preliminary, nuisances, overlap) =
        (sheet.point.clone(), nuisance.fits(), nuisance.overlap.clone());
    Ok(Solved { estimator, influence, preliminary, nuisances, overlap, predictions, columns })
}

/// Whether the derivative of the scores has the sign of minus the information.
fn slopes_down(task: &Task, system: &System, estimator: &Estimator) -> bool {
    let sums = task.over(system, task.frame.rows()).sums(&estimator.point, true);
    let declared = task
        .basis
        .matrix(estimator.point.len())
        .select_columns(&estimator.free)
        .select_rows(&estimator.free);
    let slopes = declared.transpose() * sums.derivative.select_columns(&estimator.free);
    let size = |k: usize| slopes[(k, k)].abs().sqrt().max(f64::MIN_POSITIVE);
    let balanced =
        Matrix::from_fn(slopes.nrows(), slopes.ncols(), |i, j| slopes[(i, j)] / size(i) / size(j));
    has_positive_spectrum(&-balanced)
}

/// Looks for a genuine root ever further from a spurious one, along the directions of its errors.
fn other_root(
    task: &Task,
    system: &Arc<System>,
    domain: &Domain,
    spurious: &Estimator,
) -> Result<Estimator> {
    let problem = task.over(system, task.frame.rows());
    let moved = |step: &dyn Fn(usize) -> f64| {
        let mut start = spurious.point.clone();
        for (k, &j) in domain.free.iter().enumerate() {
            let (low, high) = domain.bounds[j];
            start[j] = (start[j] + step(k)).clamp(start[j].midpoint(low), start[j].midpoint(high));
        }
        start
    };
    let directions = 0..domain.free.len().min(4);
    let along = |k: usize, reach: f64| {
        let errors = spurious.covariance.column(k);
        moved(&|i| reach * errors[i] / errors[k].sqrt())
    };
    // The roots of a quadratic often differ in sign, so try the mirror image of each parameter.
    let mirrored = directions.clone().map(|k| {
        along(k, -2.0 * spurious.point[domain.free[k]] / spurious.covariance[(k, k)].sqrt())
    });
    let reaches = (1..8).flat_map(|k| [3_f64.powi(k), -3_f64.powi(k)]);
    let distant = reaches.flat_map(|reach| directions.clone().map(move |k| along(k, reach)));
    for start in mirrored.chain(distant).filter(|_| !system.is_linear()) {
        let solution = find_root(&problem, domain, &start, Effort::FULL);
        if solution.stop == Stop::Solved {
            let found = joint::from_root(task, system.clone(), solution, domain)?;
            if found.flat.ncols() == 0 && slopes_down(task, system, &found) {
                return Ok(found);
            }
        }
    }
    Err(Error::refusal("the efficient score has no root that slopes the right way")
        .help("the data may say next to nothing of the target, as with a weak instrument"))
}
