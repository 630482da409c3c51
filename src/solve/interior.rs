//! Linear equations with steps in them in; their exact root out, by an interior-point method.
//!
//! Each step is 0 where its switch is negative and 1 where it is positive, and may take any value
//! between where the switch is zero. For a convex loss that is the condition for a minimum, and the
//! method is Mehrotra's for linear programs. Ties need no special care, and where the roots are many
//! the path ends inside their set, which shows that they are.

use crate::linalg::{Matrix, Spectrum, Vector};

const MOST_ITERATIONS: usize = 80;
/// The product of a switch and the distance of its step from 0 or 1, at which the path ends.
const END: f64 = 1e-11;

/// Steps that add to the same equations, and whose switches move with the same unknowns. Each has
/// a row in the matrices and an entry in the vectors.
pub struct Steps {
    pub equations: Vec<usize>,
    pub unknowns: Vec<usize>,
    /// What a step from 0 to 1 adds to `equations`.
    pub jumps: Matrix,
    /// The derivatives of the switches in `unknowns`.
    pub slopes: Matrix,
    /// The switches, in units of about their likely change, and the steps, before any move.
    pub switches: Vector,
    pub sides: Vector,
}

/// `residual + derivative * move + map * jumps * (steps - sides) = 0`. The map should make the
/// whole derivative, with the steps smoothed, about the identity.
pub struct Piecewise<'a> {
    pub residual: Vector,
    pub derivative: Matrix,
    pub map: &'a Matrix,
    pub groups: &'a [Steps],
}

pub struct Root {
    pub change: Vector,
    /// For the groups one after another, the value of each step that sits on its switch.
    pub between: Vec<Option<f64>>,
    pub is_unique: bool,
}

/// A point of the path, or a direction. A switch is `above - below`.
struct Iterate {
    change: Vector,
    on: Vector,
    off: Vector,
    above: Vector,
    below: Vector,
}

impl Iterate {
    fn parts(&self) -> [&Vector; 4] {
        [&self.on, &self.off, &self.above, &self.below]
    }

    fn gap(&self) -> f64 {
        (self.above.dot(&self.off) + self.below.dot(&self.on)) / (2 * self.on.len()).max(1) as f64
    }

    /// The share of `direction`, up to all of it, that goes `margin` of the way to an edge.
    fn room(&self, direction: &Self, margin: f64) -> f64 {
        let pairs = self.parts().into_iter().zip(direction.parts());
        let fall = |(own, step): (&Vector, &Vector)| {
            own.as_slice().iter().zip(step.as_slice()).map(|(x, dx)| -dx / x).fold(0.0, f64::max)
        };
        (margin / pairs.map(fall).fold(0.0, f64::max)).min(1.0)
    }

    fn moved(&self, direction: &Self, share: f64) -> Self {
        let sum = |own: &Vector, step: &Vector| own + step * share;
        Self {
            change: sum(&self.change, &direction.change),
            on: sum(&self.on, &direction.on),
            off: sum(&self.off, &direction.off),
            above: sum(&self.above, &direction.above),
            below: sum(&self.below, &direction.below),
        }
    }
}

impl Piecewise<'_> {
    /// The root with `damping` added to the derivative's diagonal, if the path leads to one.
    pub fn root(&self, damping: f64) -> Option<Root> {
        let (switches, sides) =
            (self.joined(|g| g.switches.clone()), self.joined(|g| g.sides.clone()));
        let size = self.residual.len();
        let identity = Matrix::identity(size, size);
        let derivative = &self.derivative + &identity * damping;
        let above = switches.map(|s| 0.5 + (s + s.hypot(1.0)) / 2.0);
        let below = &above - &switches;
        let (on, off) = (below.map(|x| 0.5 / x), above.map(|x| 0.5 / x));
        let mut at = Iterate { change: Vector::zeros(size), on, off, above, below };
        let mut infeasible = 1.0;
        for _ in 0..MOST_ITERATIONS {
            let gap = at.gap();
            if gap < END && infeasible < 1e3 * END {
                return Some(self.finish(at, &switches));
            } else if !gap.is_finite() || at.change.amax() > 1e12 {
                break;
            }
            let weights =
                (at.above.component_div(&at.off) + at.below.component_div(&at.on)).map(f64::recip);
            let matrix = &derivative
                + self.map * self.gram(&weights, self.map.ncols(), |g| (&g.jumps, &g.equations));
            // Along a set of roots, only rounding is left of the matrix.
            let factors = (&matrix + &identity * (1e-15 * matrix.trace().abs())).lu();
            let unmet = &self.residual + &derivative * &at.change + self.added(&(&at.on - &sides));
            let unmatched = &switches + self.moves(&at.change) - &at.above + &at.below;
            let newton = |of_above: Vector, of_below: Vector| {
                let push =
                    &unmatched - of_above.component_div(&at.off) + of_below.component_div(&at.on);
                let change =
                    -factors.solve(&(&unmet + self.added(&push.component_mul(&weights))))?;
                let on = (self.moves(&change) + push).component_mul(&weights);
                let above = (of_above + at.above.component_mul(&on)).component_div(&at.off);
                let below = (of_below - at.below.component_mul(&on)).component_div(&at.on);
                Some(Iterate { change, off: -&on, on, above, below })
            };
            let products = (at.above.component_mul(&at.off), at.below.component_mul(&at.on));
            let guess = newton(-&products.0, -&products.1)?;
            let reached = at.moved(&guess, at.room(&guess, 1.0)).gap();
            let target = reached.powi(3) / gap.powi(2).max(f64::MIN_POSITIVE);
            let direction = newton(
                (-products.0 - guess.above.component_mul(&guess.off)).add_scalar(target),
                (-products.1 - guess.below.component_mul(&guess.on)).add_scalar(target),
            )?;
            let share = at.room(&direction, 0.99);
            (at, infeasible) = (at.moved(&direction, share), infeasible * (1.0 - share));
        }
        None
    }

    /// Puts the switches that are nearly zero at zero, and moves to the middle of a set of roots.
    fn finish(&self, at: Iterate, switches: &Vector) -> Root {
        let (mut change, size) = (at.change, self.residual.len());
        let now = switches + self.moves(&change);
        let inside =
            at.on.zip_zip_map(
                &at.off,
                &now,
                |on, off, s| {
                    if s.abs() < on.min(off) { on.min(off) } else { 0.0 }
                },
            );
        let gram = |weights: &Vector| self.gram(weights, size, |g| (&g.slopes, &g.unknowns));
        let weights = inside.map(|x| x * x);
        let pull = self.total(&now.component_mul(&weights), size, |g| (&g.slopes, &g.unknowns));
        change -= Spectrum::new(&gram(&weights), 1e-12).inverse() * pull;

        let held = gram(&inside.map(|x| f64::from(x > 0.0)));
        // A move changes nothing if it leaves those switches at zero and the smooth part as it is.
        let both =
            &held / held.amax().max(f64::MIN_POSITIVE) + self.derivative.tr_mul(&self.derivative);
        let sizes = both
            .diagonal()
            .zip_map(&held.diagonal(), |own, held| if held > 0.0 { own } else { own.max(1.0) });
        let open = Spectrum::with_scale(&both, &sizes, 1e-12).null_space();
        let mut now = switches + self.moves(&change);
        for direction in (0..30).flat_map(|_| open.column_iter()) {
            let rates = self.moves(&direction.into_owned());
            let least = 1e-9 * rates.amax();
            let crossing = (0..now.len()).filter(|&i| inside[i] == 0.0 && rates[i].abs() > least);
            let (low, high) = crossing.map(|i| -now[i] / rates[i]).fold(
                (f64::NEG_INFINITY, f64::INFINITY),
                |(low, high), t| {
                    if t < 0.0 { (low.max(t), high) } else { (low, high.min(t)) }
                },
            );
            let middle = Some(low.midpoint(high)).filter(|t| t.is_finite()).unwrap_or(0.0);
            change += direction * middle;
            now += rates * middle;
        }
        let between = inside.iter().zip(&at.on).map(|(&x, &on)| (x > 0.0).then_some(on)).collect();
        Root { change, between, is_unique: open.ncols() == 0 }
    }

    fn joined(&self, of: impl Fn(&Steps) -> Vector) -> Vector {
        self.groups.iter().flat_map(|group| Vec::from(of(group).data)).collect::<Vec<_>>().into()
    }

    /// Each group with its part of `values`.
    fn split<'v>(&self, values: &'v Vector) -> impl Iterator<Item = (&Steps, &'v [f64])> {
        self.groups.iter().scan(values.as_slice(), |rest, group| {
            Some((group, rest.split_off(..group.switches.len())?))
        })
    }

    /// How far the switches move.
    fn moves(&self, change: &Vector) -> Vector {
        self.joined(|group| &group.slopes * change.select_rows(&group.unknowns))
    }

    /// What changes of the steps add to the mapped equations.
    fn added(&self, steps: &Vector) -> Vector {
        self.map * self.total(steps, self.map.ncols(), |group| (&group.jumps, &group.equations))
    }

    /// The weighted sum of the rows that `left` picks.
    fn total(&self, weights: &Vector, size: usize, left: Side) -> Vector {
        let mut total = Vector::zeros(size);
        for (group, weights) in self.split(weights) {
            let ((rows, places), weights) = (left(group), Vector::from_column_slice(weights));
            places.iter().zip(&rows.tr_mul(&weights)).for_each(|(&i, sum)| total[i] += sum);
        }
        total
    }

    /// The weighted sum of their products with the slopes.
    fn gram(&self, weights: &Vector, size: usize, left: Side) -> Matrix {
        let mut gram = Matrix::zeros(size, self.residual.len());
        for (group, weights) in self.split(weights) {
            let (rows, places) = left(group);
            let mut weighted = rows.transpose();
            weighted.column_iter_mut().zip(weights).for_each(|(mut row, &weight)| row *= weight);
            let part = weighted * &group.slopes;
            for (column, &j) in part.column_iter().zip(&group.unknowns) {
                places.iter().zip(&column).for_each(|(&i, sum)| gram[(i, j)] += sum);
            }
        }
        gram
    }
}

/// The jumps or the slopes of a group, with their places.
type Side = fn(&Steps) -> (&Matrix, &Vec<usize>);
