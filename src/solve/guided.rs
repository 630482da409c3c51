//! A minimum on all the rows in about two passes over them, guided by a part of the rows.
//!
//! One pass gives the sums at an anchor. Near it, the part supplies how they bend, so the solution
//! of that stand-in is far closer than Newton's step, and soon so close that no pass need confirm it.

use super::{Problem, Solution, Stop, Sums};
use crate::linalg::{Matrix, Vector};

const MOST_PASSES: usize = 4;
/// The relative change in the derivative, from the anchor, that the part is trusted to supply. It
/// errs by a few hundredths of that.
const TRUSTED: f64 = 1e-6;

/// The part, scaled up, plus its gap from the whole as that was at the anchor.
struct StandIn<'a> {
    part: &'a dyn Problem,
    anchor: Vec<f64>,
    whole: Sums,
    part_at_anchor: Sums,
}

impl Problem for StandIn<'_> {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums {
        let Self { whole, part_at_anchor: before, .. } = self;
        let now = if point == self.anchor {
            before.clone()
        } else {
            self.part.sums(point, with_products)
        };
        let (scale, step) = (
            whole.count / before.count,
            Vector::from_column_slice(point) - Vector::from_column_slice(&self.anchor),
        );
        let (slope, bend) = (
            &whole.equations - &before.equations * scale,
            &whole.derivative - &before.derivative * scale,
        );
        let turn = &bend * &step;
        let rise = step.dot(&(&slope + &turn / 2.0));
        let gap = whole
            .products
            .as_ref()
            .map_or(before.products() * 0.0, |products| products - before.products() * scale);
        Sums {
            count: whole.count,
            value: whole.value + scale * (now.value - before.value) + rise,
            equations: now.equations * scale + slope + turn,
            derivative: now.derivative * scale + bend,
            products: now.products.map(|products| products * scale + gap),
        }
    }
}

/// The largest difference, as a share of the diagonal entries of its row and its column.
fn relative_change(from: &Matrix, to: &Matrix) -> f64 {
    let share = |i: usize, j: usize| {
        (to[(i, j)] - from[(i, j)]).abs() / (from[(i, i)] * from[(j, j)]).abs().sqrt()
    };
    let cells = (0..from.nrows()).flat_map(|i| (0..from.ncols()).map(move |j| (i, j)));
    cells.map(|(i, j)| share(i, j)).filter(|share| !share.is_nan()).fold(0.0, f64::max)
}

/// The minimum of `whole`, from near it, by `minimise`. Where the part is no good guide, the error
/// is a point from which to go on without it.
pub fn guided(
    whole: &dyn Problem,
    part: &dyn Problem,
    start: &[f64],
    minimise: &dyn Fn(&dyn Problem, &[f64]) -> Solution,
) -> Result<Solution, Vec<f64>> {
    let mut anchor = start.to_vec();
    for pass in 1..=MOST_PASSES {
        let (sums, part_at_anchor) = (whole.sums(&anchor, pass > 1), part.sums(&anchor, true));
        // The part must have seen enough of whatever each parameter acts on.
        let scaled = &part_at_anchor.derivative * (sums.count / part_at_anchor.count);
        let gap = relative_change(&sums.derivative, &scaled);
        if !sums.is_finite() || gap > 0.3 {
            break;
        }
        let mut stand_in = StandIn { part, anchor: anchor.clone(), whole: sums, part_at_anchor };
        let mut solution = minimise(&stand_in, &anchor);
        let bend = relative_change(&stand_in.whole.derivative, &solution.sums.derivative);
        // The part errs by its gap on a bend, and that bends the solution. Where the next pass would
        // then not be the last, a gradient is a cheaper way there.
        if solution.stop == Stop::Solved && 2.0 * gap * bend * bend > TRUSTED {
            let missed =
                whole.gradient(&solution.point) - stand_in.sums(&solution.point, false).equations;
            stand_in.whole.equations += missed;
            solution = minimise(&stand_in, &solution.point);
        }
        if solution.stop != Stop::Solved {
            break;
        }
        let moved = |from: &Matrix, to: &Matrix| relative_change(from, to) > TRUSTED;
        if pass > 1
            && !moved(&stand_in.whole.derivative, &solution.sums.derivative)
            && !moved(&stand_in.whole.products(), &solution.sums.products())
        {
            return Ok(Solution { steps: pass, ..solution });
        }
        anchor = solution.point;
    }
    Err(anchor)
}
