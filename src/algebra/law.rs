//! The law of one variable in, means under it out: by a finite sum, by a kernel, or by symmetry.

use std::cell::OnceCell;

use super::Algebra;
use super::kernel::{Kernel, variable};
use super::normal::is_elementwise;
use crate::expr::{Binary, Expr, Map, Op, PieceKind, Range, Set, landmarks, nodes};

/// The most points that a sum is written out over.
const MOST_POINTS: usize = 12;

/// For a vector, the law of each of its independent entries.
pub struct Law {
    pub variable: Expr,
    set: Set,
    log_weight: Expr,
    kernel: OnceCell<Option<Kernel>>,
    mirror: OnceCell<Option<Mirror>>,
}

/// A law that is symmetric about a centre, with the law of the distance from it.
struct Mirror {
    centre: Expr,
    distance: Expr,
    kernel: Option<Kernel>,
}

/// Whether a mean is known to exist, as an entry of the information does, or that has to be shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Existence {
    Given,
    Unknown,
}

impl Law {
    pub fn new(variable: &Expr, set: &Set, log_weight: &Expr, kernel: Option<Kernel>) -> Self {
        let kernel = kernel.map_or_else(OnceCell::new, |kernel| Some(kernel).into());
        let (variable, set, log_weight) =
            (variable.clone(), set.clone(), log_weight.split(variable).0);
        Self { variable, set, log_weight, kernel, mirror: OnceCell::new() }
    }

    fn kernel(&self, algebra: &mut Algebra) -> Option<&Kernel> {
        let find =
            |algebra: &mut Algebra| algebra.kernel(&self.log_weight, &self.variable, &self.set);
        self.kernel.get_or_init(|| algebra.attempt(find)).as_ref()
    }

    /// Each point with its weight, if there are few.
    fn points(&self) -> Option<Vec<(Expr, Expr)>> {
        let mut points = vec![];
        for piece in &self.set.0 {
            match piece.kind {
                PieceKind::Point => points.push(piece.low.clone()),
                PieceKind::Interval => return None,
                PieceKind::Integers => {
                    let (low, high) = (piece.low.value()?.ceil(), piece.high.value()?);
                    let all = (0..=MOST_POINTS).map(|step| low + step as f64);
                    points.extend(all.take_while(|point| *point <= high).map(Expr::from));
                }
            }
        }
        let weighted = |point: Expr| (self.log_weight.replace(&self.variable, &point).exp(), point);
        (points.len() <= MOST_POINTS).then(|| points.into_iter().map(weighted).collect())
    }

    fn mirror(&self, algebra: &mut Algebra) -> Option<&Mirror> {
        let y = &self.variable;
        let distance = variable("distance", y, Range::POSITIVE);
        let about = |algebra: &mut Algebra, switch: &Expr| {
            (switch.degree(y)? == 1).then_some(())?;
            let centre = algebra.reduce(&(y - switch / switch.derivative(y)))?;
            let [above, below] =
                [&centre + &distance, &centre - &distance].map(|at| self.log_weight.replace(y, at));
            (!centre.contains(y) && algebra.is_zero(&(&above - below))).then_some(())?;
            let kernel = algebra.kernel(&above, &distance, &Set::interval(0.0, f64::INFINITY));
            Some(Mirror { centre, distance: distance.clone(), kernel })
        };
        let find = || {
            (self.set == Set::line()).then_some(())?;
            let candidates = landmarks(std::slice::from_ref(&self.log_weight));
            candidates.iter().take(8).find_map(|landmark| about(algebra, &landmark.switch))
        };
        self.mirror.get_or_init(find).as_ref()
    }

    /// The mean of `expr` given everything else in it.
    pub fn mean(&self, algebra: &mut Algebra, expr: &Expr, existence: Existence) -> Option<Expr> {
        let y = &self.variable;
        if !expr.contains(y) {
            return Some(expr.clone());
        }
        let mut inner = |expr: &Expr| self.mean(algebra, expr, existence);
        match (expr.op(), expr.args()) {
            (Op::If, [test, a, b]) if !test.contains(y) => {
                return Some(test.select(inner(a)?, inner(b)?));
            }
            (Op::Sum, [x]) => return Some(inner(x)?.total()),
            (Op::Dot, [a, b]) => return Some(inner(&(a * b))?.total()),
            _ => {}
        }
        let mixes_entries = |node: &Expr| !is_elementwise(node) && node != y && node.contains(y);
        if y.shape().is_some()
            && nodes(std::slice::from_ref(expr), is_elementwise).iter().any(mixes_entries)
        {
            return None;
        }
        let mean = match self.points() {
            Some(points) => {
                let mass: Expr = points.iter().map(|point| point.0.clone()).sum();
                algebra.reduce(&points.iter().map(|(w, at)| w / &mass * expr.replace(y, at)).sum())
            }
            None => (self.kernel(algebra).and_then(|kernel| algebra.kernel_mean(kernel, y, expr)))
                .or_else(|| self.mean_by_symmetry(algebra, expr, existence)),
        };
        Some(mean?.broadcast(expr.shape()))
    }

    fn mean_by_symmetry(
        &self,
        algebra: &mut Algebra,
        expr: &Expr,
        existence: Existence,
    ) -> Option<Expr> {
        let Mirror { centre, distance, kernel } = self.mirror(algebra)?;
        let [above, below] =
            [centre + distance, centre - distance].map(|at| expr.replace(&self.variable, at));
        let mean = |algebra: &mut Algebra, part: &Expr| match algebra.reduce(part)? {
            part if part.contains(distance) => {
                algebra.kernel_mean(kernel.as_ref()?, distance, &part)
            }
            constant => Some(constant),
        };
        let even = mean(algebra, &((&above + &below) / 2.0))?;
        // Symmetry hides divergence: the mean of a Cauchy variable is not its centre.
        let odd = above - below;
        let exists = existence == Existence::Given
            || self.is_tame(algebra, &odd, distance).is_some()
            || mean(algebra, &odd).is_some();
        exists.then_some(even)
    }

    /// Whether each term is bounded, or a polynomial under tails that are at most exponential.
    fn is_tame(&self, algebra: &mut Algebra, expr: &Expr, distance: &Expr) -> Option<()> {
        let has_light_tails = self.log_weight.is_concave(&self.variable);
        for (_, monomial) in algebra.terms(expr, &|atom| atom.contains(distance))? {
            let term = algebra.written_out(&monomial)?;
            let (top, bottom) =
                term.as_binary(Binary::Div).map_or((&term, None), |(a, b)| (a, Some(b)));
            let growth = || match bottom {
                None => Some((top.degree(distance)?, 0)),
                Some(b) if !b.replace(distance, 0.0).range().is_positive() => None,
                Some(b) if b.range().is_positive() => {
                    Some((top.degree(distance)?, b.degree(distance)?))
                }
                Some(_) => None,
            };
            let is_bounded = term.range().is_within(Range::closed(-1e100, 1e100));
            (is_bounded || growth().is_some_and(|(up, down)| has_light_tails || up <= down))
                .then_some(())?;
        }
        Some(())
    }
}

impl Algebra {
    /// The log of the integral of `exp(log_weight)` over a scalar.
    pub(super) fn log_mass(
        &mut self,
        log_weight: &Expr,
        variable: &Expr,
        set: &Set,
    ) -> Option<Expr> {
        let law = Law::new(variable, set, log_weight, None);
        let inside = match law.points().filter(|_| variable.shape().is_none()) {
            Some(points) => points.into_iter().map(|point| point.0).sum::<Expr>().log(),
            None => law.kernel(self).filter(|_| variable.shape().is_none())?.log_mass(),
        };
        Some(log_weight.split(variable).1 + inside)
    }

    /// The expression with each integral that has a closed form replaced by it.
    pub(super) fn without_integrals(&mut self, expr: &Expr) -> Expr {
        let mut done: Map<Expr> = Map::default();
        for old in nodes(std::slice::from_ref(expr), |_| true) {
            let node = old.with_args(old.args().iter().map(|arg| done[arg].clone()).collect());
            let closed = node.as_integral().filter(|it| it.body.is_none()).and_then(|it| {
                let mass = self.attempt(|own| own.log_mass(it.log_weight, it.variable, &it.set()));
                mass.or_else(|| Some(node.stable()).filter(|stable| !stable.has_integrals()))
            });
            done.insert(old, closed.unwrap_or(node));
        }
        done[expr].clone()
    }
}
