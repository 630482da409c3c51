//! A rule and a resolution in; weighted rows out, built one stage at a time.

use std::sync::PoisonError;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::branch::Branch;
use super::{Covariates, Rule, Stage};
use crate::diagnostic::Result;
use crate::eval::{LineState, Resolution, Tape};
use crate::expr::Expr;
use crate::integrate::{Draws, Points, reach};
use crate::limits::RULE_POINTS;

/// So many rows are allowed for each in a table of covariates, within a limit on all their cells.
const NODES_BY_ROW: usize = 30_000;
const MOST_CELLS: usize = 200_000_000;
/// Rows lighter than this may be dropped where their own rule breaks down, as by overflow.
pub(super) const NEGLIGIBLE: f64 = 1e-22;

/// How fine the rows are.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    pub levels: Vec<Resolution>,
    /// The sequences and the points of each, if stages are sampled rather than multiplied out.
    pub sampling: Option<(std::ops::Range<u32>, usize)>,
}

/// Three columns for each stage so far, and weights. A covariate from a table fills only the first.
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

    fn most_rows(&self) -> usize {
        let width =
            |stage: &Stage| if self.world.column(&stage.variable).is_some() { 1 } else { 3 };
        let cells = 4 + self.stages.iter().map(width).sum::<usize>();
        (NODES_BY_ROW * self.world.table_rows()).min(MOST_CELLS / cells).max(RULE_POINTS)
    }

    /// The weights of the table's rows, with any tilt, or one weight if no stage comes from a table.
    fn table_weights(&self) -> Result<Vec<f64>> {
        let listed =
            self.stages.iter().filter(|stage| self.world.column(&stage.variable).is_some());
        let tilts: Vec<Expr> = listed.map(|stage| stage.log_density.clone()).collect();
        let Some(Covariates(table)) = self.world.covariates.as_ref().filter(|_| !tilts.is_empty())
        else {
            return Ok(vec![1.0]);
        };
        let tape = Tape::new(&[tilts.into_iter().sum::<Expr>().exp()], &[], &table.leaves)?;
        let columns: Vec<&[f64]> = table.columns.iter().map(Vec::as_slice).collect();
        let mut weights = tape.columns(&[], &columns, table.weights.len()).swap_remove(0);
        weights.iter_mut().zip(&table.weights).for_each(|(weight, share)| *weight *= share);
        let total: f64 = weights.iter().sum();
        Ok(weights.iter().map(|weight| weight / total).collect())
    }

    /// The same as [`Self::rows`], with the best coordinate of the quasi-random points turned to `direction`.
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
        let (most_rows, shares) = (self.most_rows(), self.table_weights()?);
        if shares.len() * draws.weights.len() > most_rows {
            return Ok(None);
        }
        let mut rows = Rows::default();
        // The row of the table that each row starts from.
        let mut sources = vec![];
        for (source, share) in shares.iter().enumerate() {
            rows.weights.extend(draws.weights.iter().map(|weight| weight * share));
            rows.draws.extend(0..draws.weights.len());
            sources.resize(rows.weights.len(), source);
        }
        let floor = (-grid.levels.iter().map(|r| reach(r.level)).fold(60.0, f64::max) - 12.0).exp();
        for (index, step) in self.steps.iter().enumerate() {
            if let Some(column) = self.world.column(&self.stages[index].variable) {
                rows.columns.extend([
                    sources.iter().map(|&row| column[row]).collect(),
                    vec![],
                    vec![],
                ]);
                rows.whole.push(false);
                continue;
            }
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
                .filter(|column| !column.is_empty())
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
                && points.len() * rows.weights.len() > 2 * most_rows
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
                if kept.len() > most_rows {
                    return Ok(None);
                }
            }
            if !kept.iter().copied().eq(0..rows.weights.len()) {
                rows.columns
                    .par_iter_mut()
                    .with_min_len(if kept.len() < 10_000 { usize::MAX } else { 1 })
                    .filter(|column| !column.is_empty())
                    .for_each(|column| *column = kept.iter().map(|&row| column[row]).collect());
            }
            rows.columns.extend([points.anchor, points.offset, points.log_offset]);
            rows.draws = kept.iter().map(|&row| rows.draws[row]).collect();
            sources = kept.iter().map(|&row| sources[row]).collect();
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
