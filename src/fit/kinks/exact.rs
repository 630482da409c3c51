//! A solution of the rounded problem in; that of the stated one, with a certificate, out.
//!
//! Rows far from their switches keep their sides. The rest make a small piecewise linear problem,
//! which is solved exactly and, if the model is curved, again from its root. The certificate is a
//! value from 0 to 1 for each step on its switch, with which the equations hold over all the rows.

use super::super::frame::gather;
use super::approach::Near;
use super::steps::{Kink, Kinks};
use crate::diagnostic::Result;
use crate::eval::{Rows, Summand, System, Tape};
use crate::expr::{Real, Unary};
use crate::linalg::{Matrix, Vector};
use crate::solve::{Piecewise, Steps, Sums};

const MOST_ROUNDS: usize = 40;
/// So many rounds may pass without progress.
const PATIENCE: usize = 10;
/// The misfit that counts as none, and the one that does if rounding allows no better.
const TOLERANCES: [f64; 2] = [1e-9, 1e-5];

pub struct Exact {
    pub point: Vec<f64>,
    pub is_unique: bool,
    /// Whether every row pulled towards its switch, as those of a convex loss do.
    pub is_monotone: bool,
    pub rounds: usize,
}

pub struct Finisher<'a> {
    kinks: &'a Kinks<'a>,
    /// The equations with the steps as columns.
    system: System,
    /// For each kink: its slopes, and then its weighted heights.
    tapes: Vec<Tape>,
    /// For each kink and row, about how far the switch may still move.
    units: Vec<Vec<f64>>,
    /// The free parameters' standard errors, which are the units of a move.
    scales: Vector,
    /// Takes the equations to the move that they call for.
    map: Matrix,
    /// The projection on the moves that change nothing.
    flat: Matrix,
}

/// A point with a value for every step.
struct State {
    point: Vec<f64>,
    switches: Vec<Vec<f64>>,
    sides: Vec<Vec<f64>>,
    sums: Sums,
    /// How far the certificate is from holding, in standard errors.
    misfit: f64,
}

impl<'a> Finisher<'a> {
    pub fn new(kinks: &'a Kinks, near: &Near) -> Result<Self> {
        let (inputs, summand) = (kinks.inputs(), kinks.summand);
        let relaxed =
            Summand { blocks: kinks.blocks.clone(), is_gradient: false, ..summand.clone() };
        let tape = |kink: &Kink| {
            let heights = kink.heights.iter().map(|height| height * &summand.weight);
            let outputs: Vec<_> = kink.slopes.iter().cloned().chain(heights).collect();
            Tape::new(&outputs, &inputs.uniforms, &inputs.columns)
        };
        let unit = |(kink, width): (&Kink, &f64)| {
            kink.variance(&near.covariance).apply(Unary::Sqrt) + width / 2.0
        };
        let units: Vec<_> = kinks.each.iter().zip(&near.widths).map(unit).collect();
        let sizes = kinks.domain.magnitudes(&near.point);
        let scales = near.covariance.diagonal().zip_map(&sizes, |variance, size| {
            Some(variance.sqrt().max(1e-12 * size)).filter(|x| x.is_normal()).unwrap_or(1.0)
        });
        let map = Matrix::from_diagonal(&scales.map(f64::recip)) * &near.linear.inverse;
        let flat = Matrix::from_diagonal(&scales.map(f64::recip)) * &near.linear.flat;
        let flat = if flat.ncols() > 0 { flat.qr().q() } else { flat };
        Ok(Self {
            kinks,
            system: System::new(relaxed, &inputs, near.point.len())?,
            tapes: kinks.each.iter().map(tape).collect::<Result<_>>()?,
            units: kinks.columns(&units, &near.point)?,
            flat: &flat * flat.transpose(),
            scales,
            map,
        })
    }

    /// The exact solution near `start`, if one can be certified.
    pub fn finish(&self, start: &[f64]) -> Result<Option<Exact>> {
        let (domain, is_loss) = (self.kinks.domain, self.kinks.summand.is_gradient);
        let mut state = self.state(start.to_vec(), &[])?;
        let (mut reach, mut damping, mut is_monotone) = (4.0, 0.0_f64, true);
        let (mut best, mut idle) = (f64::INFINITY, 0);
        for round in 1..=MOST_ROUNDS {
            let (rows, groups): (Vec<_>, Vec<_>) = (0..self.tapes.len())
                .map(|index| self.near_steps(&state, index, reach, &mut is_monotone))
                .unzip();
            let slopes = state.sums.derivative.select_columns(&domain.free);
            let problem = Piecewise {
                residual: &self.map * &state.sums.equations,
                derivative: &self.map * slopes * Matrix::from_diagonal(&self.scales) + &self.flat,
                map: &self.map,
                groups: &groups,
            };
            let mut next = None;
            if let Some(root) = problem.root(damping) {
                let places =
                    rows.iter().enumerate().flat_map(|(k, own)| own.iter().map(move |&i| (k, i)));
                let between: Vec<_> =
                    places.zip(&root.between).filter_map(|((k, i), &u)| Some((k, i, u?))).collect();
                if let Some(point) = self.moved(&state.point, &root.change) {
                    let new = self.state(point, &between)?;
                    let is_stuck = new.misfit < TOLERANCES[1] && new.misfit > 0.3 * state.misfit;
                    if new.misfit < TOLERANCES[0] || is_stuck {
                        let (point, is_unique) = (new.point, root.is_unique);
                        let exact = Exact { point, is_unique, is_monotone, rounds: round };
                        return Ok(Some(exact).filter(|_| !self.is_entangled(&between)));
                    }
                    let slack = 1e-13 * (state.sums.value.abs() + state.sums.count);
                    let is_better = match is_loss {
                        true => new.sums.value <= state.sums.value + slack,
                        false => new.misfit < 3.0 * state.misfit.max(0.3),
                    };
                    next = Some(new).filter(|new| is_better && new.sums.is_finite());
                }
            }
            match next {
                Some(next) => {
                    (state, damping) = (next, if damping < 0.1 { 0.0 } else { damping / 4.0 })
                }
                // First more rows get their say, and then the move is shortened too.
                None if reach < 30.0 => reach *= 3.0,
                None => (reach, damping) = (3.0 * reach, (4.0 * damping).max(0.05)),
            }
            idle = if state.misfit < 0.7 * best { 0 } else { idle + 1 };
            best = best.min(state.misfit);
            if idle > PATIENCE {
                break;
            }
        }
        Ok(None)
    }

    fn moved(&self, point: &[f64], change: &Vector) -> Option<Vec<f64>> {
        let (domain, mut point) = (self.kinks.domain, point.to_vec());
        for (&j, step) in domain.free.iter().zip(&change.component_mul(&self.scales)) {
            point[j] += step;
            (domain.bounds[j].0 < point[j] && point[j] < domain.bounds[j].1).then_some(())?;
        }
        Some(point)
    }

    /// `between` has the kink, the row and the value of each step that is on its switch.
    fn state(&self, point: Vec<f64>, between: &[(usize, usize, f64)]) -> Result<State> {
        let switches: Vec<_> = self.kinks.each.iter().map(|kink| kink.switch.clone()).collect();
        let switches = self.kinks.columns(&switches, &point)?;
        let side = |column: &Vec<f64>| column.iter().map(|&s| f64::from(s > 0.0)).collect();
        let (mut sides, mut misfit): (Vec<Vec<f64>>, f64) =
            (switches.iter().map(side).collect(), 0.0);
        for &(k, row, value) in between {
            let distance = (switches[k][row] / self.units[k][row]).abs();
            if distance < 1.0 {
                misfit = misfit.max(distance * (sides[k][row] - value).abs());
                sides[k][row] = value;
            }
        }
        let (task, rows) = (self.kinks.task, self.kinks.task.frame.rows());
        let columns = rows.columns.iter().copied().chain(sides.iter().map(Vec::as_slice)).collect();
        let sums = self.system.sums(&task.uniforms(&point), &Rows { columns, ..rows }, false);
        let unmet = (&self.map * &sums.equations).norm();
        let misfit = if sums.is_finite() { misfit.max(unmet) } else { f64::INFINITY };
        Ok(State { point, switches, sides, sums, misfit })
    }

    /// The rows within `reach` units of a kink, and their steps. One that pushes away from its switch
    /// cannot come to rest on it, and keeps its side for this round.
    fn near_steps(
        &self,
        state: &State,
        index: usize,
        reach: f64,
        is_monotone: &mut bool,
    ) -> (Vec<usize>, Steps) {
        let (task, kink) = (self.kinks.task, &self.kinks.each[index]);
        let (switches, units) = (&state.switches[index], &self.units[index]);
        let rows: Vec<usize> =
            (0..switches.len()).filter(|&i| switches[i].abs() <= reach * units[i]).collect();
        let gathered = [task.frame.gather(&rows), gather(&state.sides, &rows)].concat();
        let (columns, uniforms) =
            (Rows::new(&gathered, rows.len()).columns, task.uniforms(&state.point));
        let values = self.tapes[index].columns(&uniforms, &columns, rows.len());
        let width = kink.unknowns.len();
        let slopes = Matrix::from_fn(rows.len(), width, |i, k| {
            values[k][i] * self.scales[kink.unknowns[k]] / units[rows[i]]
        });
        let jumps = Matrix::from_fn(rows.len(), kink.equations.len(), |i, k| values[width + k][i]);
        let map = self.map.select_rows(&kink.unknowns).select_columns(&kink.equations);
        let pulls = (&slopes * map).component_mul(&jumps).column_sum();
        *is_monotone &= pulls.iter().all(|&pull| pull >= 0.0);
        let kept: Vec<usize> = (0..rows.len()).filter(|&i| pulls[i] > 0.0).collect();
        let rows: Vec<usize> = kept.iter().map(|&i| rows[i]).collect();
        let steps = Steps {
            equations: kink.equations.clone(),
            unknowns: kink.unknowns.clone(),
            jumps: jumps.select_rows(&kept),
            slopes: slopes.select_rows(&kept),
            switches: Vector::from_fn(rows.len(), |i, _| switches[rows[i]] / units[rows[i]]),
            sides: Vector::from_fn(rows.len(), |i, _| state.sides[index][rows[i]]),
        };
        (rows, steps)
    }

    /// Whether a row is on two switches, of which one's step scales the other's. They may be the same
    /// switch in that row, and values chosen apart for them would prove nothing.
    fn is_entangled(&self, between: &[(usize, usize, f64)]) -> bool {
        let each = &self.kinks.each;
        let mut by_row: Vec<(usize, usize)> = between.iter().map(|&(k, row, _)| (row, k)).collect();
        by_row.sort_unstable();
        let mut pairs = std::collections::BTreeSet::new();
        for own in by_row.chunk_by(|a, b| a.0 == b.0) {
            pairs.extend(own.iter().flat_map(|a| own.iter().map(|b| (a.1, b.1))));
        }
        pairs.into_iter().any(|(k, l)| each[k].is_scaled_by(&each[l]))
    }
}
