//! A rule and a resolution in; weighted rows out, built one stage at a time.

use std::sync::PoisonError;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Rule;
use super::branch::Branch;
use crate::diagnostic::Result;
use crate::eval::{LineState, Resolution};
use crate::expr::Expr;
use crate::integrate::{Draws, Points, reach};
use crate::limits::RULE_POINTS;

/// Rows lighter than this may be dropped where their own rule breaks down, as by overflow.
pub(super) const NEGLIGIBLE: f64 = 1e-22;

/// How fine the rows are.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    pub levels: Vec<Resolution>,
    /// The sequences and the points of each, if stages are sampled rather than multiplied out.
    pub sampling: Option<(std::ops::Range<u32>, usize)>,
}

/// Three columns for each stage so far, and weights.
#[derive(Default)]
pub(super) struct Rows {
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
    /// For each stage, whether a whole Gauss rule served it anywhere.
    pub whole: Vec<bool>,
    /// The share of the mass that is known to be misplaced.
    pub defect: f64,
    /// The weight of the heaviest row that was given up.
    pub heaviest_dropped: f64,
    /// The quasi-random point that each row follows.
    pub draws: Vec<usize>,
}

/// Where a switch crosses zero in one stage's variable.
pub(super) struct Surface {
    pub stage: usize,
    pub switch: Expr,
}

impl Rule<'_> {
    /// The rows of a grid, or none if they would be too many. On a surface, the weights are those of
    /// the law times Dirac's delta of the switch.
    pub(super) fn rows(&self, grid: &Grid, surface: Option<&Surface>) -> Result<Option<Rows>> {
        let direction = if grid.sampling.is_some() { self.leading_direction() } else { &[] };
        Ok(self.rows_along(grid, surface, direction)?.map(|(rows, _)| rows))
    }

    /// The same, with the best coordinate of the quasi-random points turned to `direction`.
    pub(super) fn rows_along(
        &self,
        grid: &Grid,
        surface: Option<&Surface>,
        direction: &[f64],
    ) -> Result<Option<(Rows, Draws)>> {
        let draws = match &grid.sampling {
            Some((sequences, points)) => {
                let sampled: Vec<bool> =
                    (0..self.steps.len()).map(|index| self.is_sampled(index)).collect();
                Draws::new(self.world.seed, sequences.clone(), *points, &sampled, direction)
            }
            None => Draws { scores: vec![], weights: vec![1.0] },
        };
        let mut rows = Rows {
            weights: draws.weights.clone(),
            draws: (0..draws.weights.len()).collect(),
            ..Rows::default()
        };
        let floor = (-grid.levels.iter().map(|r| reach(r.level)).fold(60.0, f64::max) - 12.0).exp();
        for (index, step) in self.steps.iter().enumerate() {
            let sampling = grid.sampling.as_ref().filter(|_| self.is_sampled(index));
            let crossing = surface
                .filter(|surface| surface.stage == index)
                .map(|surface| self.crossing(step, surface))
                .transpose()?;
            let resolution = if sampling.is_some() {
                Resolution { level: 5, whole: false }
            } else {
                grid.levels[index]
            };
            let keys: Vec<&Vec<f64>> = step
                .parents
                .iter()
                .flat_map(|parent| &rows.columns[3 * parent..3 * parent + 3])
                .collect();
            let (firsts, groups) = distinct(&keys, rows.weights.len());
            let inputs: Vec<Vec<f64>> = firsts.iter().map(|&row| step.inputs(&rows, row)).collect();
            let branch = |state: &mut LineState, inputs: &Vec<f64>| {
                self.branch(index, state, inputs, resolution, sampling.is_some(), crossing.as_ref())
            };
            let mut kept = step.located.lock().unwrap_or_else(PoisonError::into_inner);
            let first = inputs
                .first()
                .map(|inputs| branch(kept.get_or_insert_with(|| step.line.state()), inputs));
            drop(kept);
            if let Some((Branch::Nodes(points, _), ..)) = &first
                && sampling.is_none()
                && points.len() * rows.weights.len() > 2 * RULE_POINTS
            {
                return Ok(None);
            }
            let rest = inputs.get(1..).unwrap_or_default();
            let mut branches = Vec::from_iter(first);
            match rest.len() {
                ..24 => branches.extend(
                    rest.iter()
                        .scan(step.line.state(), |state, inputs| Some(branch(state, inputs))),
                ),
                _ => branches.par_extend(
                    rest.par_iter().with_min_len(8).map_init(|| step.line.state(), branch),
                ),
            }
            let (mut kept, mut points, mut weights) = (vec![], Points::default(), vec![]);
            for (row, (&group, &weight)) in groups.iter().zip(&rows.weights).enumerate() {
                let score =
                    draws.scores.get(index).and_then(|scores| scores.get(rows.draws[row])).copied();
                // Far out, a rule can break down by overflow, or by a mean so large that it swallows the spread.
                let is_broken =
                    matches!(branches[group].0, Branch::Broken(_)) && weight <= NEGLIGIBLE;
                if is_broken || branches[group].2 > 1e-4 && weight < 1e-9 {
                    rows.heaviest_dropped = rows.heaviest_dropped.max(weight);
                    continue;
                }
                rows.defect += weight * branches[group].2;
                let mut add = |anchor, offset, log_offset, share: f64| {
                    if weight * share > floor {
                        points.push(anchor, offset, log_offset);
                        weights.push(weight * share);
                        kept.push(row);
                    }
                };
                match (&branches[group].0, score.filter(|_| crossing.is_none())) {
                    (Branch::Broken(error), _) => return Err(error.clone()),
                    (Branch::Normal(mean, sd), Some(score)) => add(*mean, sd * score, 0.0, 1.0),
                    (Branch::Nodes(nodes, cumulative), Some(score)) => {
                        let share = xsf::ndtr(score);
                        let node =
                            cumulative.partition_point(|&mass| mass < share).min(nodes.len() - 1);
                        add(nodes.anchor[node], nodes.offset[node], nodes.log_offset[node], 1.0);
                    }
                    (Branch::Nodes(nodes, shares), None) => {
                        shares.iter().enumerate().for_each(|(i, &share)| {
                            add(nodes.anchor[i], nodes.offset[i], nodes.log_offset[i], share)
                        });
                    }
                    _ => {}
                }
                if kept.len() > RULE_POINTS {
                    return Ok(None);
                }
            }
            if !kept.iter().copied().eq(0..rows.weights.len()) {
                rows.columns
                    .par_iter_mut()
                    .with_min_len(if kept.len() < 10_000 { usize::MAX } else { 1 })
                    .for_each(|column| *column = kept.iter().map(|&row| column[row]).collect());
            }
            rows.columns.extend([points.anchor, points.offset, points.log_offset]);
            rows.draws = kept.iter().map(|&row| rows.draws[row]).collect();
            rows.weights = weights;
            rows.whole.push(branches.iter().any(|branch| branch.1));
        }
        Ok(Some((rows, draws)))
    }
}

/// The first row with each distinct combination of `keys`, and which of those each row is like.
pub(super) fn distinct(keys: &[&Vec<f64>], rows: usize) -> (Vec<usize>, Vec<usize>) {
    if keys.is_empty() {
        return ((0..rows.min(1)).collect(), vec![0; rows]);
    }
    let (mut known, mut firsts) = (FxHashMap::default(), vec![]);
    let group = |row: usize| {
        *known.entry(keys.iter().map(|key| key[row].to_bits()).collect::<Vec<_>>()).or_insert_with(
            || {
                firsts.push(row);
                firsts.len() - 1
            },
        )
    };
    let groups = (0..rows).map(group).collect();
    (firsts, groups)
}
