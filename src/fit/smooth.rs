//! Estimating functions in; a refusal out, if a parameter can carry a row across a jump in them.
//!
//! Derivatives do not see a jump, so a sandwich built from them would be wrong. Branches that join
//! up, as in Huber's function, do no harm.

use super::task::Task;
use crate::diagnostic::Result;
use crate::eval::Program;
use crate::expr::{Expr, Range, jumps, nodes};
use crate::law::typical;

/// How many rows each possible jump is tried in.
const ROWS: usize = 12;

/// A jump can vanish at one point, as when its coefficient is zero, so try the solution too.
pub fn require(task: &Task, exprs: &[Expr], point: &[f64]) -> Result<()> {
    if jumps(exprs).iter().all(|jump| !jump.switch.has_parameters()) {
        return Ok(());
    }
    let all = nodes(exprs, |_| true);
    let inner = all
        .iter()
        .filter_map(Expr::as_integral)
        .flat_map(|it| it.body.into_iter().chain([it.log_weight]));
    let rows = task.frame.some_rows(ROWS);
    for expr in exprs.iter().chain(inner) {
        let variables = expr.variables();
        for switch in jumps(std::slice::from_ref(expr)).into_iter().map(|jump| jump.switch) {
            let own = switch.variables();
            if !switch.has_parameters() || !own.iter().all(|v| variables.contains(v)) {
                continue;
            }
            let program = Program::new(&[switch, expr.clone()], &variables, &[])?;
            let mut memory = program.memory();
            for row in &rows {
                let known = [task.named(point), row.clone()].concat();
                let value =
                    |v: &Expr| known.iter().find(|k| k.0 == *v).map_or(typical(v.range()), |k| k.1);
                let base: Vec<f64> = variables.iter().map(value).collect();
                let movable = (0..base.len())
                    .filter(|&k| own.contains(&variables[k]) && !variables[k].range().whole);
                let crosses = |k: usize| {
                    let mut values = base.clone();
                    let at = |x: f64| {
                        values[k] = x;
                        program.set(&mut memory, &values);
                        let mut results = program.results(&memory);
                        [(); 2].map(|()| results.next().unwrap_or(f64::NAN))
                    };
                    jumps_along(at, base[k], variables[k].range())
                };
                if movable.filter_map(crosses).take(3).any(|jumps| jumps) {
                    return Err(super::explain::jump());
                }
            }
        }
    }
    Ok(())
}

/// `at` gives the switch and the expression. There is no answer if the switch keeps its sign.
fn jumps_along(mut at: impl FnMut(f64) -> [f64; 2], from: f64, range: Range) -> Option<bool> {
    let is_positive = at(from)[0] > 0.0;
    let distances = (-6..40).map(|k| 4_f64.powi(k) * from.abs().max(1e-3));
    let trials =
        distances.flat_map(|d| [from + d, from - d]).map(|x| x.clamp(range.low, range.high));
    let mut far =
        trials.into_iter().find(|&x| (at(x)[0] > 0.0) != is_positive && !at(x)[0].is_nan())?;
    let (mut near, width) = (from, (far - from).abs().max(far.abs()));
    for _ in 0..60 {
        let middle = near.midpoint(far);
        *(if (at(middle)[0] > 0.0) == is_positive { &mut near } else { &mut far }) = middle;
    }
    // Across a jump, the change does not shrink with the distance.
    let mut change = |distance: f64| (at(near + distance)[1] - at(near - distance)[1]).abs();
    let (narrow, wide) = (change(1e-14 * width), change(1e-7 * width));
    Some(narrow > 0.1 * wide && narrow > 1e-10 * at(far)[1].abs())
}
