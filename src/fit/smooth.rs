//! Estimating functions in; the jumps that a parameter can carry a row across, or a refusal, out.

use super::task::Task;
use crate::diagnostic::{Error, Result};
use crate::eval::{integrands, real_jumps};
use crate::expr::{Expr, Jump, Range, Rewriter, jumps};
use crate::law::typical;

/// How many rows each possible jump is tried in, besides those with a column's extremes.
const ROWS: usize = 12;
const MOST_EXTREMES: usize = 16;

/// Refuses any jump. `what` names the method that cannot take one.
pub fn require(task: &Task, exprs: &[Expr], point: &[f64], what: &str) -> Result<()> {
    match find(task, exprs, point)?.is_empty() {
        true => Ok(()),
        false => Err(Error::refusal(format!(
            "{what} needs estimating functions that do not jump as a parameter moves"
        ))
        .help("`sign`, `<` and the kink of `abs` in a loss or a density make such jumps")
        .help("a smooth or Huber-type version can be fitted")),
    }
}

/// Refuses a loss or a log-likelihood that itself jumps.
pub fn require_regular(task: &Task, loss: &Expr, point: &[f64]) -> Result<()> {
    if find(task, std::slice::from_ref(loss), point)?.is_empty() {
        return Ok(());
    }
    let what = if task.is_likelihood() { "density" } else { "loss" };
    Err(Error::refusal(format!("the model is not regular: the {what} jumps as a parameter moves"))
        .help("a change point, a count of errors and a support that depends on a parameter do this; such an estimate is not normal at the root-n rate, so no standard error holds")
        .help("a kink, as in `abs(r)` or `max(0, x - c)`, can be fitted"))
}

/// The jumps of `exprs` in the rows of the data, near `point`.
pub fn find(task: &Task, exprs: &[Expr], point: &[f64]) -> Result<Vec<Jump>> {
    if jumps(exprs).iter().all(|jump| !jump.switch.has_parameters()) {
        return Ok(vec![]);
    }
    let with_point = |(turn, row)| [task.named(&nudged(task, point, turn)), row].concat();
    let known: Vec<Vec<(Expr, f64)>> =
        telling_rows(task, exprs).into_iter().enumerate().map(with_point).collect();
    let among = |exprs: &[Expr]| {
        let inputs = Expr::concat(exprs.to_vec()).variables();
        let values = |(turn, known): (usize, &Vec<(Expr, f64)>)| {
            // The variable of an integral, say, has no value in a row.
            let plain = |range: Range| {
                let own = typical(range) + (turn as f64).sin() * 2.0;
                if !range.whole && range.low < own && own < range.high {
                    own
                } else {
                    typical(range)
                }
            };
            let value =
                |v: &Expr| known.iter().find(|k| k.0 == *v).map_or(plain(v.range()), |k| k.1);
            inputs.iter().map(value).collect()
        };
        real_jumps(exprs, &inputs, &known.iter().enumerate().map(values).collect::<Vec<_>>())
    };
    for integrand in integrands(exprs).chunks(1) {
        if !among(integrand)?.is_empty() {
            return Err(Error::refusal(
                "a jump or a kink that moves with a parameter inside an integral cannot be fitted",
            )
            .help("if the integral is that of `const`, write the normalising term out"));
        }
    }
    among(exprs)
}

/// Whether scalars jump that may still call unknown functions.
pub fn jumps_with_functions(task: &Task, exprs: &[Expr]) -> bool {
    let mut rewriter = Rewriter::default();
    let stand_in = |_: &mut Rewriter, node: &Expr| {
        node.callee().map(|_| Expr::local("function", node.digest(), node.range()))
    };
    let exprs: Vec<Expr> = exprs.iter().map(|expr| rewriter.rewrite(expr, &stand_in)).collect();
    find(task, &exprs, &task.start).is_ok_and(|jumps| !jumps.is_empty())
}

/// Evenly spread rows, and those in which a rare indicator is on.
fn telling_rows(task: &Task, exprs: &[Expr]) -> Vec<Vec<(Expr, f64)>> {
    let (frame, used) = (&task.frame, Expr::concat(exprs.to_vec()).variables());
    let mut columns: Vec<usize> = (0..frame.leaves.len()).collect();
    columns.retain(|&k| used.contains(&frame.leaves[k]));
    // The entries of vectors, which are regressors, come last.
    columns.sort_by_key(|&k| !frame.leaves[k].args().is_empty());
    let extremes = columns.into_iter().flat_map(|k| {
        [frame.extents[k].least, frame.extents[k].most]
            .map(|extreme| frame.columns[k].iter().position(|&x| x == extreme))
    });
    let extremes = extremes.flatten().take(MOST_EXTREMES).map(|row| frame.row(row));
    frame.some_rows(ROWS).into_iter().chain(extremes).collect()
}

/// A jump can vanish at one point, as when its coefficient is zero, so two turns in three move.
fn nudged(task: &Task, point: &[f64], turn: usize) -> Vec<f64> {
    let moved = |(j, &value): (usize, &f64)| {
        let size = if task.domain.is_bounded(j) || value == 0.0 { 1.0 } else { value.abs() };
        let step = (turn % 3) as f64 * 0.1 * ((1 + j + 7 * turn) as f64).sin();
        task.domain.shifted(j, value, size * step)
    };
    point.iter().enumerate().map(moved).collect()
}
