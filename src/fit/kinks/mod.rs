//! Equations that may jump, or a loss that may have kinks, in; their solution, with a derivative that
//! counts the jumps, out.
//!
//! `steps` gives each jump a variable. `approach` rounds the steps and searches, `exact` finishes
//! without rounding, and `slope` estimates the derivative of the equations' mean.

mod approach;
mod centre;
mod exact;
mod slope;
mod steps;

use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

use super::inference::{Equations, Estimator, Posed};
use super::sampling::Groups;
use super::search::Search;
use super::task::Task;
use super::{Interval, Vcov, explain, joint, smooth};
use crate::diagnostic::{Error, Result, number};
use crate::eval::{Block, Summand, System, gradient};
use crate::expr::{Expr, Role, Unary};
use crate::linalg::{Matrix, Spectrum, Vector};
use crate::solve::{Domain, Effort, Problem, Solution, Stop, Sums, find_root};
use approach::Near;
pub use centre::centre_integrals;
use exact::{Exact, Finisher};
use slope::Slope;
use steps::Kinks;

/// The share of the kernel's width over which equations with no exact root are smoothed.
const SMOOTHING: f64 = 0.5;
/// Rows times extra starts, for a loss that may have several minima.
const RESTART_ROWS: usize = 100_000;
const MOST_RESTARTS: usize = 12;

pub struct Found {
    pub solution: Solution,
    /// What inference is to use in place of the stated equations, if those jump.
    pub equations: Option<Arc<dyn Equations + Send + Sync>>,
    pub notes: Vec<String>,
}

/// Runs the search, in earnest if nothing jumps. `first` is a consistent estimate, if there is one.
pub fn solve(search: &Search, first: Option<&[f64]>) -> Result<Found> {
    let (task, summand) = (search.task, &search.system.summand);
    let jumps_at = |point: &[f64]| {
        if summand.is_gradient {
            smooth::require_regular(task, &summand.value, point)?;
        }
        smooth::find(task, &summand.scalars(), point)
    };
    let mut jumps = jumps_at(first.unwrap_or(&task.start))?;
    if jumps.is_empty() {
        let solution = search.run(first);
        jumps = jumps_at(&solution.point)?;
        if jumps.is_empty() {
            return Ok(Found { solution, equations: None, notes: vec![] });
        }
    }
    if jumps.iter().any(|jump| !jump.switch.has(Role::Observed)) {
        return Err(Error::refusal(
            "the estimating functions jump at one value of a parameter in every row, so the estimate is not regular",
        )
        .help("a penalty such as `abs(b)` does this, and leaves no standard error that holds"));
    } else if task.options.inference.interval == Interval::Profile {
        return Err(Error::input("`--interval profile` needs a likelihood with no kinks")
            .help("`--interval score` works with any equations"));
    }
    task.frame.rows_here("a fit with jumps or kinks")?;
    Kinks::new(task, summand, search.domain, jumps).solve(first)
}

/// Solves `leading` together with the influence functions of the parameters `wanted` in the estimate
/// `consistent`, if any of them jump.
pub fn solve_influence(
    task: &Task,
    consistent: &Estimator,
    (leading, wanted): (&[Block], &[usize]),
    domain: &Domain,
    start: &[f64],
) -> Result<Option<Estimator>> {
    let stated = match task.graphs.objective.as_ref().filter(|_| task.graphs.moments.is_empty()) {
        Some(objective) => gradient(objective, task.parameters()),
        None => joint::moments(task).blocks,
    };
    let scalars: Vec<Expr> = leading.iter().chain(&stated).map(|own| own.scalar.clone()).collect();
    if smooth::find(task, &scalars, &consistent.point)?.is_empty() {
        return Ok(None);
    } else if task.options.vcov == Vcov::Model {
        return Err(explain::no_model_variance());
    }
    let (map, first) = (consistent.equations()?.1, leading.iter().map(|b| b.places.len()).sum());
    let rows: Vec<usize> =
        (0..map.nrows()).filter(|&k| wanted.contains(&consistent.free[k])).collect();
    let mapped = |block: &Block| {
        let terms =
            |k: usize| block.features.iter().zip(&block.places).map(move |(x, &j)| x * map[(k, j)]);
        let features = rows.iter().map(|&k| terms(k).sum()).collect();
        Block {
            scalar: block.scalar.clone(),
            features,
            places: (first..first + rows.len()).collect(),
        }
    };
    let blocks = leading.iter().cloned().chain(stated.iter().map(mapped)).collect();
    let system = task.compile(Summand::equations(blocks, task.graphs.barrier.clone()))?;
    joint::root(task, &system, domain, Some(start)).map(Some)
}

impl Kinks<'_> {
    fn solve(&self, first: Option<&[f64]>) -> Result<Found> {
        let near = self.approach(first)?;
        let exact = match self.summand.is_gradient {
            true => Some(self.minimum(&near)?),
            false if near.linear.surplus() > 0 => None,
            false => Finisher::new(self, &near)?.finish(&near.point)?,
        };
        let mut notes = vec![];
        let (point, steps) = match exact {
            Some(Exact { point, is_unique, rounds, .. }) => {
                notes.extend((!is_unique).then(|| {
                    "the solution is not unique: values near it fit exactly as well, and the estimate is in the middle of them".into()
                }));
                (point, rounds)
            }
            None => {
                notes.push("the equations have no exact root that could be found, so each jump is smoothed over a width that shrinks as the rows grow".into());
                let solution = self.smoothed_root(&near)?;
                (solution.point, solution.steps)
            }
        };
        let slope = self.slope(&point, &near)?;
        notes.extend(self.warnings(&slope));
        let (smoothed, mut sums) = (self.smoothed(&slope, SMOOTHING)?, slope.sums);
        // Hansen's statistic is that of the equations that were solved.
        sums.equations = Posed(self.task, &smoothed).sums(&point, false).equations;
        let stop = if sums.is_finite() { Stop::Solved } else { Stop::NotFinite };
        let equations = Stepped { with_kernel: slope.system, smoothed };
        let solution = Solution { stop, point, sums, steps: near.steps + steps };
        Ok(Found { solution, equations: Some(Arc::new(equations)), notes })
    }

    /// The least of the minima near the rounded one. A convex loss has no others.
    fn minimum(&self, near: &Near) -> Result<Exact> {
        let finisher = Finisher::new(self, near)?;
        // Without a certificate, a few stages of narrowing are enough to rank a minimum.
        let descend = |start: &[f64]| -> Result<(Vec<f64>, Option<Exact>)> {
            Ok(match finisher.finish(start)? {
                Some(exact) => (exact.point.clone(), Some(exact)),
                None => (self.narrow(start, &near.widths, 1..3)?.0, None),
            })
        };
        let mut best = descend(&near.point)?;
        let stated = self.compile(self.summand.clone())?;
        let problem = self.task.over(&stated, self.task.frame.rows());
        let is_straight =
            self.each.iter().flat_map(|kink| &kink.slopes).all(|x| !x.has_parameters());
        if !(is_straight && best.1.as_ref().is_some_and(|exact| exact.is_monotone)) {
            for start in self.restarts(near)? {
                let (other, least) = (descend(&start)?, problem.value(&best.0));
                if problem.value(&other.0) < least - 1e-13 * least.abs() {
                    best = other;
                }
            }
        }
        let (point, is_solved) = match best {
            (_, Some(exact)) => return Ok(exact),
            (point, None) => self.narrow(&point, &near.widths, 3..11)?,
        };
        let least = problem.value(&point);
        match finisher.finish(&point)? {
            Some(exact) if problem.value(&exact.point) <= least + 1e-13 * least.abs() => Ok(exact),
            _ if is_solved => Ok(Exact { point, is_unique: true, is_monotone: false, rounds: 0 }),
            _ => {
                let sums = problem.sums(&point, true);
                let stalled = Solution { stop: Stop::Stalled, point, sums, steps: 0 };
                Err(explain::failure(self.task, &stated, &stalled))
            }
        }
    }

    /// The best point of a fresh search at the last widths, and points a few standard errors away.
    fn restarts(&self, near: &Near) -> Result<Vec<Vec<f64>>> {
        let (domain, mut rng) = (self.domain, Rng::seed_from_u64(self.task.options.seed));
        let fresh = self.search(&self.rounded(&near.widths)?).run(None);
        let root = &near.covariance * Spectrum::new(&near.covariance, 1e-13).whitener();
        let rates = domain.slopes(&near.point).0;
        let nearby = (0..(RESTART_ROWS / self.task.frame.count).min(MOST_RESTARTS)).map(|_| {
            let normal = |_, _| Unary::NormalQuantile.value(rng.random_range(1e-9..1.0));
            let step = &root * Vector::from_fn(root.ncols(), normal);
            domain.moved(&near.point, &step.component_div(&rates))
        });
        Ok((fresh.stop == Stop::Solved).then_some(fresh.point).into_iter().chain(nearby).collect())
    }

    /// The moments are combined by the kernel's derivative, which is steadier than their own. Narrow
    /// steps can leave a small sample without a root, so wider ones are tried too.
    fn smoothed_root(&self, near: &Near) -> Result<Solution> {
        let (slope, mut share) = (self.slope(&near.point, near)?, SMOOTHING);
        let map = self.sandwich(&slope.sums, &near.point).0.inverse;
        loop {
            let system = self.smoothed(&slope, share)?;
            let combined = Combined { moments: Posed(self.task, &system), map: &map };
            let solution = find_root(&combined, self.domain, &near.point, Effort::FULL);
            let solution = self.judged(solution, &self.spreads(&near.point)?)?;
            if solution.stop == Stop::Solved {
                return Ok(solution);
            } else if share > 1.0 {
                return Err(explain::failure(self.task, &system, &solution));
            }
            share *= 1.5;
        }
    }

    /// What makes the normal approximation poor.
    fn warnings(&self, slope: &Slope) -> Vec<String> {
        let all = || self.each.iter().map(|kink| kink.unknowns.len() as f64).zip(&slope.censuses);
        let tied = all().find(|(size, own)| own.tied > 2.0 * size + own.count.sqrt() / 2.0);
        let thin = all().find(|(size, own)| own.count > 0.0 && own.fewer < 3.0 * size + 2.0);
        let tied = tied.map(|(_, own)| format!(
            "{} observations lie exactly on a jump, as with a discrete outcome; the standard errors treat the data as rounded values of continuous ones",
            number(own.tied.round())
        ));
        let thin = thin.map(|(_, own)| format!(
            "the number of observations on one side of a jump is only {}, so the intervals may not cover",
            number(own.fewer.round())
        ));
        tied.into_iter().chain(thin).collect()
    }
}

/// Fixed combinations of some moments.
struct Combined<'a> {
    moments: Posed<'a>,
    map: &'a Matrix,
}

impl Problem for Combined<'_> {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums {
        let (sums, map) = (self.moments.sums(point, with_products), self.map);
        let products = sums.products.as_ref().map(|own| map * own * map.transpose());
        Sums {
            equations: map * &sums.equations,
            derivative: map * &sums.derivative,
            products,
            ..sums
        }
    }
}

/// Equations with jumps, as inference sees them.
struct Stepped {
    with_kernel: System,
    /// For tests, which solve again with some parameters held.
    smoothed: System,
}

impl Equations for Stepped {
    fn sums_at(&self, task: &Task, point: &[f64], with_products: bool) -> Sums {
        Posed(task, &self.smoothed).sums(point, with_products)
    }

    fn totals(&self, task: &Task, point: &[f64], groups: Option<&Groups>) -> Result<Matrix> {
        self.with_kernel.totals(task, point, groups)
    }

    fn is_gradient(&self) -> bool {
        false
    }

    fn system(&self) -> Option<&System> {
        Some(&self.with_kernel)
    }
}
