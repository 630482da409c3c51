//! An estimate in; the change in it from leaving out each row or cluster, by one Newton step, out.
//!
//! With `g` and `G` the part's estimating functions and their derivative, and `L` the inverse of the
//! whole derivative, the change is `(I - L G)^-1 L g`. For least squares that is exact.

use rayon::prelude::*;

use super::super::frame::gather;
use super::super::sampling::Groups;
use super::super::task::Task;
use super::Estimator;
use crate::diagnostic::{Error, Result};
use crate::eval::{Block, Rows, System, Tape, differentiators};
use crate::expr::{Expr, Range};
use crate::linalg::{Matrix, Vector};

/// A part whose removal leaves less than this share of the derivative determines a parameter alone.
const LEAST_SHARE: f64 = 1e-9;

fn system_of(estimator: &Estimator) -> Result<(&System, &Matrix)> {
    let (equations, inverse) = estimator.equations()?;
    let refusal = || {
        Error::input("`--vcov hc3` needs each row's own derivative, and these equations tie the rows together")
            .help("use `--vcov hc1`")
    };
    Ok((equations.system().ok_or_else(refusal)?, inverse))
}

fn alone(part: &str) -> Error {
    Error::refusal(format!("`--vcov hc3` is not defined: {part} has a leverage of 1"))
        .help("it alone determines a parameter, as with an indicator of it; use `--vcov hc1`")
}

/// Solves `(I - leverage) x = change`.
fn raised(leverage: Matrix, change: Vector) -> Option<Vector> {
    let size = change.len();
    let left = (Matrix::identity(size, size) - leverage).lu();
    // The determinant does not depend on the parameters' units.
    left.solve(&change).filter(|_| left.determinant().abs() > LEAST_SHARE)
}

/// One observation's `G map`, in the coordinates of its blocks' features: by columns, or only its
/// `diagonal`. `map` takes the equations to the `free` parameters.
pub fn between_blocks(
    task: &Task,
    system: &System,
    free: &[usize],
    map: &Matrix,
    diagonal: bool,
) -> Vec<Expr> {
    let (summand, channels, size) = (&system.summand, task.channels(system), task.start.len());
    let (blocks, whole) =
        (&summand.blocks, Matrix::identity(size, size).select_columns(free) * map);
    let weight = if summand.is_sampled { summand.weight.clone() } else { 1.0.into() };
    let dot = |a: Vec<Expr>, b: &[Expr]| Expr::concat(a).dot(&Expr::concat(b.to_vec()));
    let reach = |channel: &Block, block: &Block| {
        let row = |&i: &usize| {
            dot(block.places.iter().map(|&j| whole[(i, j)].into()).collect(), &block.features)
        };
        dot(channel.places.iter().map(row).collect(), &channel.features)
    };
    let mut entries = vec![Expr::from(0.0); blocks.len().pow(if diagonal { 1 } else { 2 })];
    for (channel, mut along) in channels.iter().zip(differentiators(&channels)) {
        let slopes: Vec<Expr> = blocks.iter().map(|own| along.of(&own.scalar) * &weight).collect();
        let mut entries = entries.iter_mut();
        for (j, block) in blocks.iter().enumerate() {
            let (reach, slopes) =
                (reach(channel, block), if diagonal { &slopes[j..=j] } else { &slopes });
            slopes.iter().zip(&mut entries).for_each(|(slope, sum)| *sum = &*sum + slope * &reach);
        }
    }
    entries
}

/// The sum of the squares of the rows' changes. A row's derivative has the rank of the number of
/// blocks, so by Woodbury's identity only the blocks' scalars change.
pub fn of_rows(task: &Task, estimator: &Estimator) -> Result<Matrix> {
    let (system, inverse) = system_of(estimator)?;
    let (summand, blocks) = (&system.summand, &system.summand.blocks);
    let (count, leverage) =
        (blocks.len(), between_blocks(task, system, &estimator.free, inverse, false));
    let tape = Tape::new(
        &[summand.scalars(), leverage].concat(),
        &task.inputs.uniforms,
        &task.inputs.columns,
    )?;
    let (uniforms, rows) = (task.uniforms(&estimator.point), task.frame.rows());
    let (mut scalars, wave) = (vec![vec![]; count], ((1 << 21) / (count * count)).max(256));
    for first in (0..rows.count).step_by(wave) {
        let part = rows.part(first..rows.count.min(first + wave));
        let values = tape.columns(&uniforms, &part.columns, part.count);
        for (row, scalar) in values[0].iter().enumerate() {
            let at = |k: usize| values[k][row];
            if count == 1 && (1.0 - at(1)).abs() > LEAST_SHARE {
                scalars[0].push(scalar / (1.0 - at(1)));
                continue;
            }
            let leverage = Matrix::from_fn(count, count, |i, j| at(count + j * count + i));
            let found = raised(leverage, Vector::from_fn(count, |k, _| at(k)));
            let found = found.ok_or_else(|| alone(&task.frame.locate(first + row)))?;
            scalars.iter_mut().zip(&found).for_each(|(all, &own)| all.push(own));
        }
    }

    let stand_ins: Vec<Expr> =
        (0..count).map(|k| Expr::local("raised", k as u64, Range::REAL)).collect();
    let (mut summand, mut inputs) = (summand.clone(), task.inputs.clone());
    summand.blocks = blocks.iter().zip(&stand_ins).map(|(b, s)| b.with_scalar(s.clone())).collect();
    (summand.value, summand.is_gradient) = (0.0.into(), false);
    inputs.columns.extend(stand_ins);
    let columns = rows.columns.iter().copied().chain(scalars.iter().map(Vec::as_slice)).collect();
    let system = System::new(summand, &inputs, task.start.len())?;
    let products = system.sums(&uniforms, &Rows { columns, ..rows }, true).products();
    Ok(inverse * products * inverse.transpose())
}

/// The clusters' changes, with a row for each.
pub fn of_clusters(task: &Task, estimator: &Estimator, groups: &Groups) -> Result<Matrix> {
    let (system, inverse) = system_of(estimator)?;
    let (uniforms, all) = (task.uniforms(&estimator.point), task.frame.rows());
    let mut order: Vec<usize> = (0..all.count).collect();
    order.sort_by_key(|&row| groups.of_row[row]);
    let change = |rows: &[usize]| {
        let columns = gather(&all.columns, rows);
        let sums = system.sums(&uniforms, &Rows::new(&columns, rows.len()), false);
        let leverage = inverse * sums.derivative.select_columns(&estimator.free);
        raised(leverage, inverse * sums.equations).ok_or(rows[0])
    };
    let clusters = order.par_chunk_by(|&a, &b| groups.of_row[a] == groups.of_row[b]);
    let changes: Vec<_> = clusters.map(change).collect();
    match changes.into_iter().collect::<std::result::Result<Vec<Vector>, usize>>() {
        Ok(changes) => Ok(Matrix::from_columns(&changes).transpose()),
        Err(row) => Err(alone(&format!("the cluster of {}", task.frame.locate(row)))),
    }
}
