//! A system in, its best solution out: several starts on a sample, and then few passes over all rows.

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

use super::start::Starts;
use super::summary::Summary;
use super::task::Task;
use crate::eval::{Rows, System};
use crate::solve::{
    Domain, Effort, Linearised, Problem, Solution, Stop, approach, find_root, guided,
    invert_hessian, minimise,
};

/// The rows on which starts are compared, unless the model is wide or takes integrals.
const SAMPLE: usize = 4096;
/// Between the sample and all rows comes a stage with one row in so many.
const STRIDE: usize = 16;
/// With so many parameters, a Hessian costs more than the gradients that can take its place.
const WIDE: usize = 24;
/// So many starts are tried if they all agree, and so many if they do not.
const STARTS: [usize; 2] = [4, 32];

pub struct Search<'a> {
    pub task: &'a Task<'a>,
    pub system: &'a System,
    /// For a sum of squares, the same objective with the Hessian of Gauss and Newton.
    pub least_squares: Option<&'a System>,
    /// Stands in for all the rows, if anything can.
    pub summary: Option<&'a Summary>,
    /// Whether any local solution is the solution.
    pub is_unique: bool,
    pub domain: &'a Domain,
}

impl Search<'_> {
    /// `first` is a consistent estimate, if there is one.
    pub fn run(&self, first: Option<&[f64]>) -> Solution {
        let all = self.task.frame.rows();
        let direct = first.map(|start| self.descend(&all, start, Effort::FULL));
        if let Some(solution) = direct.filter(|solution| solution.stop == Stop::Solved) {
            return solution;
        }
        let size =
            if self.system.is_slow() { 256 } else { SAMPLE }.max(30 * self.domain.free.len());
        let is_wide = self.domain.free.len() >= WIDE && self.summary.is_none();
        // One step solves linear equations from anywhere, so a sample would only add to the work.
        if all.count > 2 * size
            && !(self.system.summand.is_gradient && self.is_unique && self.system.is_linear())
        {
            let columns = self.sample(size);
            let (mut found, start) = self.explore(&Rows::new(&columns, size / 8 * 8), first);
            let mut effort = Effort::FULL;
            if found.stop == Stop::Solved && is_wide && self.system.summand.is_gradient {
                let whole = self.task.over(self.system, all.clone());
                found.point = approach(&whole, self.task.frame.observations(), self.domain, &found);
                effort.is_there = true;
            } else if found.stop == Stop::Solved
                && all.count > 4 * STRIDE * size
                && self.summary.is_none()
            {
                let rows = Rows { stride: STRIDE, ..all.clone() };
                found = self.polish(&rows, &found.point, Effort::ROUGH);
                if found.stop == Stop::Solved
                    && self.system.summand.is_gradient
                    && !self.system.is_linear()
                {
                    let (whole, part) = (
                        self.task.over(self.system, all.clone()),
                        self.task.over(self.system, rows),
                    );
                    let solve = |problem: &dyn Problem, start: &[f64]| {
                        minimise(problem, self.domain, start, Effort::FULL)
                    };
                    match guided(&whole, &part, &found.point, &solve) {
                        Ok(solution) => return solution,
                        Err(nearer) => found.point = nearer,
                    }
                }
            }
            // A sample can be separated or degenerate where the whole is not.
            let solution = match found.stop {
                Stop::Solved => self.polish(&all, &found.point, effort),
                _ => self.descend(&all, &start, Effort::FULL),
            };
            if solution.stop == Stop::Solved || is_settled(&solution) && is_settled(&found) {
                return solution;
            }
        }
        match self.explore(&all, first).0 {
            found if found.stop == Stop::Solved && !self.is_unique => {
                let solution = self.polish(&all, &found.point, Effort::FULL);
                Solution { steps: found.steps + solution.steps, ..solution }
            }
            found => found,
        }
    }

    /// Runs of eight rows, one from each stretch of the table.
    fn sample(&self, size: usize) -> Vec<Vec<f64>> {
        let (frame, mut rng) = (&self.task.frame, Rng::seed_from_u64(self.task.options.seed));
        let (runs, length) = (size / 8, frame.count / (size / 8));
        let firsts: Vec<usize> = (0..runs)
            .map(|run| run * frame.count / runs + rng.random_range(0..=length - 8))
            .collect();
        frame.gather(&firsts.into_iter().flat_map(|row| row..row + 8).collect::<Vec<_>>())
    }

    /// Newton's method from nearby.
    pub fn polish(&self, rows: &Rows, start: &[f64], effort: Effort) -> Solution {
        let solve = if self.system.summand.is_gradient { minimise } else { find_root };
        let problem = match self.summary.filter(|_| rows.count == self.task.frame.count) {
            Some(summary) => self.task.over(&summary.system, summary.rows()),
            None => self.task.over(self.system, rows.clone()),
        };
        solve(&problem, self.domain, start, effort)
    }

    fn descend(&self, rows: &Rows, start: &[f64], effort: Effort) -> Solution {
        let Some(system) = self.least_squares else { return self.polish(rows, start, effort) };
        let cautious =
            Effort { is_least_squares: true, most_steps: 10 * effort.most_steps, ..Effort::ROUGH };
        let near = minimise(&self.task.over(system, rows.clone()), self.domain, start, cautious);
        let solution = self.polish(rows, &near.point, effort);
        Solution { steps: near.steps + solution.steps, ..solution }
    }

    /// The best solution from several starts, and the first start at which the sums are finite.
    fn explore(&self, rows: &Rows, first: Option<&[f64]>) -> (Solution, Vec<f64>) {
        let (task, problem) = (self.task, self.task.over(self.system, rows.clone()));
        let is_last = self.is_unique && rows.count == task.frame.count;
        let effort = if is_last { Effort::FULL } else { Effort::ROUGH };
        let mut fallback = first.unwrap_or(&task.start).to_vec();
        if self.is_unique {
            let solution = self.descend(rows, &fallback, effort);
            if is_settled(&solution) {
                return (solution, fallback);
            }
        }
        let mut starts = Starts::new(task, &problem, self.domain);
        let planned = starts.planned(&fallback);
        let mut ranking = Ranking { best: None, agreed: true };
        let is_costly = self.system.is_slow() || self.domain.free.len() > 50;
        for attempt in 0..STARTS[1] / if is_costly { 4 } else { 1 } {
            let leader =
                ranking.best.as_ref().filter(|best| !best.0.is_flat && best.1.stop == Stop::Solved);
            let start = match (planned.get(attempt), leader) {
                (Some(start), _) => start.clone(),
                (_, Some((_, best))) if ranking.agreed || attempt % 3 != 2 => {
                    starts.near(best, attempt)
                }
                _ if attempt % 2 == 1 => starts.shuffled(),
                _ => {
                    let centre =
                        planned.get(attempt / 2 % (planned.len() + 1)).unwrap_or(&task.start);
                    let (point, sums) = (centre.clone(), problem.sums(centre, true));
                    starts
                        .near(&Solution { stop: Stop::Stalled, point, sums, steps: 0 }, attempt / 2)
                }
            };
            let solution = self.descend(rows, &start, effort);
            if ranking.best.as_ref().is_none_or(|best| best.1.stop == Stop::NotFinite) {
                fallback = start;
            }
            let (rank, is_final) = self.rank(&problem, &solution);
            ranking.add(rank, solution, if task.is_likelihood() { rows.count as f64 } else { 0.0 });
            let is_enough = ranking.agreed && attempt + 1 >= STARTS[0];
            if is_final
                || is_enough
                    && ranking.best.as_ref().is_some_and(|best| {
                        best.1.stop == Stop::Solved && !best.0.is_flat
                            || best.0.class == 0 && attempt >= 3 * STARTS[0]
                    })
            {
                break;
            }
        }
        match ranking.best {
            Some((_, best)) if best.stop == Stop::OutOfSteps => {
                (self.descend(rows, &best.point, Effort::FULL), fallback)
            }
            Some((_, best)) => (best, fallback),
            None => unreachable!("at least one start is tried"),
        }
    }

    /// Lower is better. Also says whether no other start could do better.
    fn rank(&self, problem: &dyn Problem, solution: &Solution) -> (Rank, bool) {
        let Solution { stop, point, sums, .. } = solution;
        let is_solved = *stop == Stop::Solved;
        let rank = |class, value, is_flat| Rank { class, value, is_flat };
        let class = match stop {
            Stop::NotFinite => return (rank(UNDEFINED, 0.0, false), false),
            Stop::Stalled | Stop::OutOfSteps => 3,
            _ => 0,
        };
        if self.system.summand.is_gradient {
            let is_flat = is_solved && invert_hessian(sums, &self.domain.free).1.ncols() > 0;
            return (rank(class, problem.value(point), is_flat), is_solved && self.is_unique);
        } else if !is_solved {
            return (rank(class.max(1), 0.0, false), false);
        }
        let derivative = sums.derivative.select_columns(&self.domain.free);
        let linear = Linearised::new(&derivative, sums, &self.domain.magnitudes(point));
        let (is_flat, surplus) = (linear.flat.ncols() > 0, linear.surplus());
        // Hansen's statistic, rounded so that the same solution found twice is a tie.
        let misfit = if surplus > 0 { linear.criterion(&sums.equations).round() } else { 0.0 };
        let is_final = self.is_unique || !is_flat && misfit <= 10.0 * surplus as f64;
        (rank(2 * u8::from(is_flat), misfit, is_flat), is_final)
    }
}

/// Whether the search learnt where the solution is, even if that is at infinity.
fn is_settled(solution: &Solution) -> bool {
    matches!(solution.stop, Stop::Solved | Stop::Boundary { .. } | Stop::Runaway(_))
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    /// How far the search got, from 0 for a solution.
    class: u8,
    value: f64,
    /// Whether it ended on a ridge or a plateau.
    is_flat: bool,
}

/// The class of a start at which the sums are not finite.
const UNDEFINED: u8 = 4;

struct Ranking {
    best: Option<(Rank, Solution)>,
    /// Whether every start that got anywhere has tied with the first.
    agreed: bool,
}

impl Ranking {
    /// The earlier of two that tie stays, so that mirror-image solutions keep the user's labels.
    fn add(&mut self, rank: Rank, solution: Solution, size: f64) {
        let Some((best, leader)) = &self.best else { return self.best = Some((rank, solution)) };
        let slack =
            if leader.stop == Stop::Solved && solution.stop == Stop::Solved { 1e-8 } else { 1e-5 };
        let is_close = (rank.value - best.value).abs() <= slack * (best.value.abs() + size);
        let is_tie = rank.class == best.class && is_close;
        self.agreed &= is_tie || rank.class == UNDEFINED || best.class == UNDEFINED;
        // Far enough out, a search that runs away sees only a plateau.
        let runs_away = matches!(solution.stop, Stop::Runaway(_));
        let is_clearer =
            is_tie && (runs_away && rank.value < best.value || best.is_flat && !rank.is_flat);
        if is_clearer || !is_tie && rank < *best {
            self.best = Some((rank, solution));
        }
    }
}
