//! Equations in, a refusal out if they jump as the parameters move. Newton's method and the
//! sandwich both need a derivative, and a jump hides its part of it.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::vectors::inputs;
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Jump, Map, Range, Rewriter, jumps};

const TRIALS: usize = 48;

/// Branches that join up, as in Huber's loss, pass.
pub fn require_continuous(exprs: &[Expr], knowns: &Map<f64>) -> Result<()> {
    let mut known = Rewriter::replacing(knowns.iter().map(|(k, v)| (k.clone(), (*v).into())));
    let exprs: Vec<Expr> = exprs.iter().map(|expr| known.substitute(expr)).collect();
    match jumps(&exprs).iter().find(|jump| jump.switch.has_parameters() && !joins(jump, &exprs)) {
        None => Ok(()),
        Some(jump) => Err(Error::refusal(format!(
            "the equations jump where `{}` is zero, and generated solvers need a derivative",
            jump.switch
        ))
        .help("a kink in a loss, such as that of `abs`, is a jump in its gradient")),
    }
}

/// Whether the two sides agree at seeded points where the switch is zero.
fn joins(jump: &Jump, exprs: &[Expr]) -> bool {
    let sides: Vec<[Expr; 2]> = exprs.iter().map(|expr| jump.sides(expr)).collect();
    let (leaves, movable) = (inputs(exprs), inputs(std::slice::from_ref(&jump.switch)));
    let movable: Vec<&Expr> = movable.iter().filter(|leaf| !leaf.range().whole).collect();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(crate::DEFAULT_SEED);
    let mut agreements = 0;
    for (trial, moved) in movable.iter().cycle().take(TRIALS).enumerate() {
        let others = leaves.iter().filter(|leaf| leaf != moved);
        let draw = |leaf: &Expr| {
            (leaf.clone(), inside(leaf.range(), random.random_range(-2.0..2.0)).into())
        };
        let mut point = Rewriter::replacing(others.map(draw));
        let switch = point.substitute(&jump.switch);
        let at = |expr: &Expr, u: f64| expr.replace(moved, inside(moved.range(), u)).value();
        let side = if (trial / movable.len()).is_multiple_of(2) { 1.0 } else { -1.0 };
        let Some(root) = crossing(&|u| at(&switch, u), side) else { continue };
        for pair in sides.iter().filter(|pair| pair[0] != pair[1]) {
            match pair.each_ref().map(|side| at(&point.substitute(side), root)) {
                [Some(a), Some(b)] if !(a - b).is_finite() => {}
                [Some(a), Some(b)] if (a - b).abs() <= 1e-9 * (1.0 + a.abs()) => agreements += 1,
                _ => return false,
            }
        }
    }
    agreements > 0 || sides.iter().all(|pair| pair[0] == pair[1])
}

/// A point of `range` for each real `u`.
fn inside(range: Range, u: f64) -> f64 {
    let x = match (range.low.is_finite(), range.high.is_finite()) {
        (true, true) => range.low + (range.high - range.low) / (1.0 + (-u).exp()),
        (true, false) => range.low + u.exp(),
        (false, true) => range.high - u.exp(),
        (false, false) => u.sinh(),
    };
    if range.whole { x.round() } else { x }
}

/// The first change of sign, from one `side` of the line.
fn crossing(function: &dyn Fn(f64) -> Option<f64>, side: f64) -> Option<f64> {
    let is_negative = |u: f64| function(u).filter(|value| !value.is_nan()).map(|value| value < 0.0);
    let changes = |a: f64, b: f64| is_negative(a).zip(is_negative(b)).is_some_and(|(a, b)| a != b);
    let steps = (-60..60).map(|k| (side * f64::from(k) / 3.0, side * f64::from(k + 1) / 3.0));
    let (mut from, mut to) = steps.into_iter().find(|&(a, b)| changes(a, b))?;
    for _ in 0..60 {
        let middle = (from + to) / 2.0;
        *(if changes(from, middle) { &mut to } else { &mut from }) = middle;
    }
    Some(from)
}
