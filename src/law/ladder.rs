//! Refines a rule one coordinate at a time until the caller's numbers stop changing, and estimates
//! their error from the last changes.

use super::rows::Grid;
use super::sample::too_much_work;
use super::{Rule, Sample};
use crate::diagnostic::Result;
use crate::eval::Resolution;
use crate::expr::Expr;
use crate::integrate::Draws;

pub const SIEVE_LEVELS: usize = 7;
/// Beyond this many continuous variables, rows are sampled.
const MOST_MULTIPLIED: usize = 4;
/// Up to this many, a product of whole Gauss rules is tried first, on part of the work.
const MOST_TRIED: usize = 8;
const LAST_LEVEL: usize = 10;
/// Rows times their cost, in one evaluation and in all.
const MOST_WORK: [f64; 2] = [3e6, 1.2e7];
const SEQUENCES: u32 = 8;
/// The error may exceed the change at the next level by this much: for a sieve, whose changes have
/// one sign, and for a rule, where two levels can err alike.
const SAFETY: [f64; 2] = [3.0, 8.0];

/// A number that must settle, with the size that its error is measured against.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub value: f64,
    pub scale: f64,
}

#[derive(Clone)]
pub struct Goal {
    /// The change, relative to its scale, that each quantity may still make.
    pub tolerance: f64,
    /// The work for one row at each level of the sieve, where a few plain expressions count 1.
    pub costs: [f64; SIEVE_LEVELS],
    /// The levels that a sieve may take; a single one if there is none to grow.
    pub sieve_levels: std::ops::Range<usize>,
    /// What the bases are functions of. Those variables need more nodes than the bases have degrees.
    pub sieve_arguments: Vec<Expr>,
    /// Whether a sieve grows so slowly that one step without change proves nothing.
    pub is_creeping: bool,
    /// At each level of the sieve, the level of a Gauss rule with enough nodes for it.
    pub node_levels: [usize; SIEVE_LEVELS],
    /// The share of the limits on work that it may use.
    pub effort: f64,
}

impl Goal {
    pub fn to(tolerance: f64) -> Self {
        Self {
            tolerance,
            costs: [1.0; SIEVE_LEVELS],
            sieve_levels: 0..1,
            sieve_arguments: vec![],
            is_creeping: false,
            node_levels: std::array::from_fn(|level| level),
            effort: 1.0,
        }
    }

    /// The same goal for a side question, which must not take as long as the main one may.
    pub fn briefly(self) -> Self {
        Self { effort: 0.1, ..self }
    }
}

/// How the rows were chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method {
    pub rows: usize,
    pub is_sampled: bool,
    pub sieve_level: usize,
}

pub struct Settled<T> {
    pub result: T,
    /// An estimate of the absolute error of each quantity.
    pub errors: Vec<f64>,
    /// The part of each error that is due to the sieve.
    pub sieve_errors: Vec<f64>,
    pub method: Method,
}

type Evaluate<'a, T> = &'a dyn Fn(&Sample) -> Result<(T, Vec<Quantity>)>;

struct Rung<'r, T> {
    sample: Sample<'r>,
    result: T,
    quantities: Vec<Quantity>,
}

struct Ladder<'r, 'a, T> {
    rule: &'r Rule<'r>,
    goal: &'a Goal,
    evaluate: Evaluate<'a, T>,
    work: f64,
}

/// The last changes that one coordinate made, and whether it is done.
#[derive(Clone, Default)]
struct Progress {
    changes: Vec<f64>,
    /// The largest relative change of each step so far.
    history: Vec<f64>,
    is_settled: bool,
    is_stuck: bool,
}

pub fn settle<'r, T>(rule: &'r Rule<'r>, goal: &Goal, evaluate: Evaluate<T>) -> Result<Settled<T>> {
    let ladder = || Ladder { rule, goal, evaluate, work: 0.0 };
    let dimensions = rule.continuous_dimensions();
    let multiplied = match dimensions {
        ..=MOST_MULTIPLIED => ladder().multiplied()?,
        _ if dimensions <= MOST_TRIED
            && (goal.sieve_arguments.is_empty() || dimensions <= 6)
            && rule.has_only_whole_rules()? =>
        {
            Ladder { work: 0.6 * MOST_WORK[1] * goal.effort, ..ladder() }.multiplied()?
        }
        _ => None,
    };
    match multiplied {
        Some(found) if found.of_rows < 1e-4 || dimensions < 3 => Ok(found.settled),
        Some(found) => Ok(ladder()
            .sampled()
            .ok()
            .filter(|other| other.in_all < found.in_all)
            .unwrap_or(found)
            .settled),
        None => Ok(ladder().sampled()?.settled),
    }
}

/// A result with its largest relative error: that due to the rows, and with the sieve's added.
struct Finding<T> {
    settled: Settled<T>,
    of_rows: f64,
    in_all: f64,
}

fn change(a: &Quantity, b: &Quantity) -> f64 {
    match (a.value - b.value).abs() {
        _ if a.value == b.value || a.value.is_nan() && b.value.is_nan() => 0.0,
        change if change.is_nan() => f64::INFINITY,
        change => change,
    }
}

fn relative(errors: &[f64], quantities: &[Quantity]) -> f64 {
    let ratio = |(&error, quantity): (&f64, &Quantity)| match error / quantity.scale {
        _ if error == 0.0 => 0.0,
        ratio if ratio.is_nan() => f64::INFINITY,
        ratio => ratio,
    };
    errors.iter().zip(quantities).map(ratio).fold(0.0, f64::max)
}

impl<'r, T> Ladder<'r, '_, T> {
    fn rung(&mut self, grid: Grid, sieve_level: usize) -> Result<Option<Rung<'r, T>>> {
        let Some(rows) = self.rule.rows(&grid, None)? else { return Ok(None) };
        let work = rows.weights.len() as f64 * (self.goal.costs[sieve_level] + self.rule.cost())
            / self.allowance();
        if self.work > 0.0
            && (work > MOST_WORK[0] * self.goal.effort
                || self.work + work > MOST_WORK[1] * self.goal.effort)
        {
            return Ok(None);
        }
        self.work += work;
        let sample = Sample { rule: self.rule, sieve_level, grid, rows };
        let (result, quantities) = (self.evaluate)(&sample)?;
        Ok(Some(Rung { sample, result, quantities }))
    }

    /// The work allowed grows with a table of covariates, faster while that is cheap.
    fn allowance(&self) -> f64 {
        let rows = self.rule.world.table_rows() as f64;
        (rows / 30.0).clamp(1.0, 10.0).max(rows / 500.0)
    }

    /// Raises the stages under a sieve to its level.
    fn supporting(&self, mut grid: Grid, sieve_level: usize, whole: &[bool]) -> Grid {
        let (arguments, sieve_level) =
            (Expr::concat(self.goal.sieve_arguments.clone()), self.goal.node_levels[sieve_level]);
        for (index, stage) in
            self.rule.stages.iter().enumerate().filter(|pair| arguments.contains(&pair.1.variable))
        {
            let needed = if whole.get(index) == Some(&false) || !stage.set.has_intervals() {
                sieve_level.saturating_sub(2)
            } else {
                sieve_level
            };
            grid.levels[index].level = grid.levels[index].level.max(needed);
        }
        grid
    }

    fn first(
        &mut self,
        sampling: Option<(std::ops::Range<u32>, usize)>,
    ) -> Result<Option<Rung<'r, T>>> {
        let grid = Grid { levels: vec![Resolution::COARSEST; self.rule.stages.len()], sampling };
        self.rung(
            self.supporting(grid, self.goal.sieve_levels.start, &[]),
            self.goal.sieve_levels.start,
        )
    }

    /// One step up in a coordinate. The last coordinate is the sieve.
    fn raised(&mut self, from: &Sample, coordinate: usize) -> Result<Option<Rung<'r, T>>> {
        let (mut grid, mut sieve_level) = (from.grid.clone(), from.sieve_level);
        match grid.levels.get_mut(coordinate) {
            Some(resolution) if resolution.level < LAST_LEVEL => {
                *resolution = resolution.finer(from.rows.whole[coordinate])
            }
            None if self.goal.sieve_levels.contains(&(sieve_level + 1)) => sieve_level += 1,
            _ => return Ok(None),
        }
        self.rung(self.supporting(grid, sieve_level, &from.rows.whole), sieve_level)
    }

    /// Climbs until no coordinate changes anything by more than `tolerance`.
    fn climb(
        &mut self,
        mut rung: Rung<'r, T>,
        coordinates: &[usize],
        tolerance: f64,
    ) -> Result<(Rung<'r, T>, Vec<Progress>)> {
        let sieve = self.rule.stages.len();
        let mut progress = vec![Progress::default(); sieve + 1];
        let stage = crate::progress::Stage::begin("refinements of the integrals", None);
        // The open coordinate that has had the fewest steps goes next, so that none takes all the work.
        while let Some(&coordinate) = coordinates
            .iter()
            .filter(|&&c| !progress[c].is_settled && !progress[c].is_stuck)
            .min_by_key(|&&c| {
                (
                    progress[c].changes.is_empty() || c == sieve && progress[c].history.len() > 1,
                    progress[c].history.len(),
                )
            })
        {
            let Some(next) = self.raised(&rung.sample, coordinate)? else {
                progress[coordinate].is_stuck = true;
                continue;
            };
            stage.advance(1);
            let own = &mut progress[coordinate];
            own.changes =
                rung.quantities.iter().zip(&next.quantities).map(|(a, b)| change(a, b)).collect();
            let worst = relative(&own.changes, &next.quantities);
            let is_proof = coordinate != sieve
                || !self.goal.is_creeping
                || own.history.last().is_some_and(|last| *last <= tolerance);
            let is_noise = worst < 1e-6
                && own.history.len() > 2
                && worst > own.history[own.history.len() - 2] / 4.0
                && coordinate != sieve;
            own.history.push(worst);
            own.is_settled = worst <= tolerance && is_proof || is_noise;
            if !own.is_settled || coordinates.len() == 1 {
                rung = next;
                for other in
                    coordinates.iter().filter(|&&other| other != coordinate && worst > tolerance)
                {
                    progress[*other].is_settled = false;
                }
            }
        }
        Ok((rung, progress))
    }

    fn coordinates(&self, is_sampling: bool) -> Vec<usize> {
        let stages = &self.rule.stages;
        let varies = |&index: &usize| {
            !(stages[index].is_finite() || is_sampling && self.rule.is_sampled(index))
        };
        (0..stages.len())
            .filter(varies)
            .chain((self.goal.sieve_levels.len() > 1).then_some(stages.len()))
            .collect()
    }

    fn multiplied(mut self) -> Result<Option<Finding<T>>> {
        let Some(first) = self.first(None)? else { return Ok(None) };
        let coordinates = self.coordinates(false);
        let (rung, progress) = self.climb(first, &coordinates, self.goal.tolerance)?;
        // With no second rung there is no error estimate, which would pass for a lack of information.
        let is_untried = |&k: &usize| k < self.rule.stages.len() && progress[k].history.is_empty();
        if self.rule.world.table_rows() > 1
            && self.goal.effort == 1.0
            && coordinates.iter().any(is_untried)
        {
            return Err(too_much_work());
        }
        let defect =
            rung.sample.rows.defect + self.rule.audit(&rung.sample.rows, &rung.sample.grid);
        let errors =
            rung.quantities.iter().map(|quantity| SAFETY[0] * defect * quantity.scale).collect();
        Ok(Some(self.finish(rung, &coordinates, &progress, errors)))
    }

    /// Settles what is not sampled on a small sample, and then takes as many points as the work allows.
    fn sampled(mut self) -> Result<Finding<T>> {
        let points = if self.goal.sieve_levels.len() > 1 { 512 } else { 128 };
        let first = self.first(Some((0..SEQUENCES, points)))?.ok_or_else(too_much_work)?;
        let coordinates = self.coordinates(true);
        let (mut rung, progress) =
            self.climb(first, &coordinates, self.goal.tolerance.max(2e-5))?;
        let (mut grid, level) = (rung.sample.grid.clone(), rung.sample.sieve_level);
        let work = rung.sample.rows.weights.len() as f64 * self.goal.costs[level];
        let growth =
            (MOST_WORK[0] * self.goal.effort / 2.0 / work).log2().floor().clamp(0.0, 6.0).exp2()
                as usize;
        let points = (points * growth).min(Draws::LONGEST);
        self.work = 0.0;
        if growth > 1 {
            grid.sampling = Some((0..SEQUENCES, points));
            rung = self.rung(grid.clone(), level)?.unwrap_or(rung);
        }
        let mut gaps = vec![vec![]; rung.quantities.len()];
        // Shorter sequences show the spread more cheaply. It is taken to shrink only as a random
        // sample's would, and the bias that comes from fitting to the sample as one over its size.
        let shorter = growth.min(2);
        for sequence in 0..SEQUENCES {
            grid.sampling = Some((sequence..sequence + 1, points / shorter));
            self.work = 0.0;
            let alone = self.rung(grid.clone(), level)?.ok_or_else(too_much_work)?;
            for ((gaps, part), whole) in
                gaps.iter_mut().zip(&alone.quantities).zip(&rung.quantities)
            {
                gaps.push(change(part, whole).copysign(part.value - whole.value));
            }
        }
        let (count, parts) = (f64::from(SEQUENCES), f64::from(SEQUENCES) * shorter as f64);
        let error = |gaps: Vec<f64>| {
            let shift = gaps.iter().sum::<f64>() / count;
            let variance =
                gaps.iter().map(|gap| (gap - shift).powi(2)).sum::<f64>() / (count - 1.0);
            Some(4.0 * (variance / parts).sqrt() + 2.0 * shift.abs() / (parts - 1.0))
                .filter(|e| !e.is_nan())
                .unwrap_or(f64::INFINITY)
        };
        let errors = gaps.into_iter().map(error).collect();
        Ok(self.finish(rung, &coordinates, &progress, errors))
    }

    fn finish(
        &self,
        rung: Rung<T>,
        coordinates: &[usize],
        progress: &[Progress],
        mut errors: Vec<f64>,
    ) -> Finding<T> {
        let mut sieve_errors = vec![0.0; errors.len()];
        for &coordinate in coordinates {
            let own = &progress[coordinate];
            // Changes that shrink by a ratio add up to a geometric series.
            let ratio = match own.history[..] {
                [.., before, last] if last > self.goal.tolerance => {
                    (last / before).clamp(0.25, 0.8)
                }
                _ => 0.5,
            };
            for index in 0..errors.len() {
                let change =
                    own.changes.get(index).copied().unwrap_or(rung.quantities[index].scale);
                let error = SAFETY
                    [usize::from(coordinate < self.rule.stages.len() && !own.is_stuck)]
                    * change
                    * if own.is_stuck { ratio / (1.0 - ratio) } else { 1.0 };
                errors[index] += error;
                sieve_errors[index] +=
                    if coordinate == self.rule.stages.len() { error } else { 0.0 };
            }
        }
        let Sample { rows, grid, sieve_level, .. } = &rung.sample;
        let method = Method {
            rows: rows.weights.len(),
            is_sampled: grid.sampling.is_some(),
            sieve_level: *sieve_level,
        };
        let of_rows: Vec<f64> =
            errors.iter().zip(&sieve_errors).map(|(all, sieve)| all - sieve).collect();
        let (of_rows, in_all) =
            (relative(&of_rows, &rung.quantities), relative(&errors, &rung.quantities));
        Finding {
            settled: Settled { result: rung.result, errors, sieve_errors, method },
            of_rows,
            in_all,
        }
    }
}

/// Looks at one coarse sample, with no estimate of the error.
pub fn glance<'r, T>(
    rule: &'r Rule<'r>,
    goal: &Goal,
    look: &dyn Fn(&Sample) -> Result<T>,
) -> Result<T> {
    let mut ladder =
        Ladder { rule, goal, evaluate: &|sample| Ok((look(sample)?, vec![])), work: 0.0 };
    let multiplied =
        if rule.continuous_dimensions() <= MOST_MULTIPLIED { ladder.first(None)? } else { None };
    match multiplied {
        Some(rung) => Ok(rung.result),
        None => Ok(ladder.first(Some((0..SEQUENCES, 256)))?.ok_or_else(too_much_work)?.result),
    }
}
