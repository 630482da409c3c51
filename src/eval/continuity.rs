//! Graphs and some points in; the steps at which they really jump as a parameter moves out.
//!
//! Derivatives do not see a jump. Branches that join up, as in Huber's function, do no harm.

use super::Program;
use crate::diagnostic::Result;
use crate::expr::{Expr, Jump, Op, Range, Role, Unary, jumps, nodes};

/// The jumps of `exprs` that a search from some of the `points` can cross. Each point has a value
/// for each of `inputs`, which may be any nodes.
pub fn real_jumps(exprs: &[Expr], inputs: &[Expr], points: &[Vec<f64>]) -> Result<Vec<Jump>> {
    let leaves = |expr: &Expr| -> Vec<usize> {
        let all = nodes(std::slice::from_ref(expr), |node| !inputs.contains(node));
        (0..inputs.len()).filter(|&k| all.contains(&inputs[k])).collect()
    };
    let (mut real, free) = (vec![], Expr::concat(exprs.to_vec()).variables());
    for jump in jumps(exprs) {
        // A test of other tests, such as `sign(r) > 0`, has no jump of its own.
        let is_continuous = nodes(std::slice::from_ref(&jump.switch), |node| !is_test(node))
            .iter()
            .any(|node| node.symbol().is_some() && node.has_parameters());
        if !is_continuous || !jump.switch.variables().iter().all(|v| free.contains(v)) {
            continue;
        }
        let mut movable = leaves(&jump.switch);
        movable.retain(|&k| !inputs[k].range().whole && !inputs[k].has(Role::Local));
        movable.sort_by_key(|&k| !inputs[k].has_parameters());
        let parameters = movable.iter().filter(|&&k| inputs[k].has_parameters()).count();
        let is_stepped = |expr: &&Expr| jump.sides(expr).iter().any(|side| side != *expr);
        let outputs: Vec<Expr> =
            [&jump.switch].into_iter().chain(exprs.iter().filter(is_stepped)).cloned().collect();
        let program = Program::new(&outputs, inputs, &[])?;
        let mut memory = program.memory();
        let mut jumps_from = |(turn, point): (usize, &Vec<f64>)| {
            let mut order = movable.clone();
            order[..parameters].rotate_left(turn / 2 % parameters.max(1));
            let side = if turn % 2 == 0 { 1.0 } else { -1.0 };
            let crosses = |&k: &usize| {
                let mut values = point.clone();
                let at = |x: f64| {
                    values[k] = x;
                    program.set(&mut memory, &values);
                    program.results(&memory).collect()
                };
                jumps_along(at, point[k], side, inputs[k].range())
            };
            order.iter().find_map(crosses) == Some(true)
        };
        if points.iter().enumerate().any(&mut jumps_from) {
            real.push(jump);
        }
    }
    Ok(real)
}

/// Whether a node is a comparison or a sign.
pub fn is_test(node: &Expr) -> bool {
    match node.op() {
        Op::Binary(op) => op.is_comparison(),
        op => *op == Op::Unary(Unary::Sign),
    }
}

/// The log-weights and bodies of the integrals in `exprs`. [`real_jumps`] does not look into them.
pub fn integrands(exprs: &[Expr]) -> Vec<Expr> {
    let all = nodes(exprs, |_| true);
    let integrals = all.iter().filter_map(Expr::as_integral);
    integrals.flat_map(|it| it.body.into_iter().chain([it.log_weight])).cloned().collect()
}

/// `at` gives the switch and then the expressions. There is no answer if the switch keeps its sign.
fn jumps_along(
    mut at: impl FnMut(f64) -> Vec<f64>,
    from: f64,
    side: f64,
    range: Range,
) -> Option<bool> {
    let is_positive = at(from)[0] > 0.0;
    let distances = (-6..40).map(|k| side * 4_f64.powi(k) * from.abs().max(1e-3));
    let mut trials =
        distances.flat_map(|d| [from + d, from - d]).map(|x| x.clamp(range.low, range.high));
    let mut far = trials.find(|&x| {
        let switch = at(x)[0];
        (switch > 0.0) != is_positive && !switch.is_nan()
    })?;
    let (mut near, width) = (from, (far - from).abs().max(far.abs()));
    for _ in 0..56 {
        let middle = near.midpoint(far);
        *(if (at(middle)[0] > 0.0) == is_positive { &mut near } else { &mut far }) = middle;
    }
    // Rounding makes a staircase of the switch, so the narrow span must take in several stairs.
    let stair = (at(far)[0] - at(near)[0]).abs();
    let mut distances = (0..12).map(|k| 1e-15 * width * 4_f64.powi(k));
    let narrow = distances
        .find(|d| (at(near + d)[0] - at(near - d)[0]).abs() > 16.0 * stair)
        .unwrap_or(1e-14 * width);
    // Across a jump, the change does not shrink with the distance.
    let [below, above, before, after] = [-1.0, 1.0, -1e5, 1e5].map(|d| at(near + d * narrow));
    let is_jump = |k: usize| {
        let narrow = (above[k] - below[k]).abs();
        let wide = (after[k] - above[k]).abs().max((below[k] - before[k]).abs());
        below[k].is_infinite() != above[k].is_infinite()
            || narrow > 0.1 * wide && narrow > 1e-10 * above[k].abs()
    };
    Some((1..below.len()).any(is_jump))
}
