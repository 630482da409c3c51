//! Equations in, a refusal out if they jump as the parameters move. Newton's method and the
//! sandwich both need a derivative, and a jump hides its part of it.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::vectors::inputs;
use crate::diagnostic::{Error, Result};
use crate::eval::{integrands, real_jumps};
use crate::expr::{Expr, Map, Range, Rewriter};

const TRIALS: usize = 48;

/// Branches that join up, as in Huber's loss, pass. With no data, they are tried at seeded points.
pub fn require_continuous(exprs: &[Expr], knowns: &Map<f64>) -> Result<()> {
    let mut known = Rewriter::replacing(knowns.iter().map(|(k, v)| (k.clone(), (*v).into())));
    let exprs: Vec<Expr> = exprs.iter().map(|expr| known.substitute(expr)).collect();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(crate::DEFAULT_SEED);
    for exprs in integrands(&exprs).chunks(1).chain([&exprs[..]]) {
        let leaves = inputs(exprs);
        let mut draw = |leaf: &Expr| inside(leaf.range(), random.random_range(-2.0..2.0));
        let points: Vec<_> = (0..TRIALS).map(|_| leaves.iter().map(&mut draw).collect()).collect();
        if let Some(jump) = real_jumps(exprs, &leaves, &points)?.first() {
            return Err(Error::refusal(format!(
                "the equations jump where `{}` is zero, and generated solvers need a derivative",
                jump.switch
            ))
            .help("a kink in a loss, such as that of `abs`, is a jump in its gradient"));
        }
    }
    Ok(())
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
