//! Sets, and integrals over them as nodes of the graph. One node serves `const`, latent variables
//! and cumulative hazards.

use super::{Expr, Op, Range, Role, Symbol};

/// Points and integers are counted, and intervals integrated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum PieceKind {
    /// `low` alone.
    Point,
    /// The whole numbers from `low` to `high`.
    Integers,
    /// The open interval.
    Interval,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Piece<T = Expr> {
    pub kind: PieceKind,
    pub low: T,
    pub high: T,
}

impl Piece<f64> {
    pub fn contains(&self, x: f64) -> bool {
        match self.kind {
            PieceKind::Point => x == self.low,
            PieceKind::Integers => x.fract() == 0.0 && self.low <= x && x <= self.high,
            PieceKind::Interval => self.low < x && x < self.high,
        }
    }
}

/// A union of disjoint pieces.
#[derive(Clone, Debug, PartialEq)]
pub struct Set(pub Vec<Piece>);

impl Set {
    pub fn interval(low: impl Into<Expr>, high: impl Into<Expr>) -> Self {
        Self(vec![Piece { kind: PieceKind::Interval, low: low.into(), high: high.into() }])
    }

    pub fn line() -> Self {
        Self::interval(f64::NEG_INFINITY, f64::INFINITY)
    }

    pub fn points(points: impl IntoIterator<Item = Expr>) -> Self {
        let piece = |at: Expr| Piece { kind: PieceKind::Point, low: at.clone(), high: at };
        Self(points.into_iter().map(piece).collect())
    }

    pub fn has_intervals(&self) -> bool {
        self.0.iter().any(|piece| piece.kind == PieceKind::Interval)
    }

    /// The low and high end of each piece in turn.
    pub fn ends(&self) -> Vec<Expr> {
        self.0.iter().flat_map(|piece| [piece.low.clone(), piece.high.clone()]).collect()
    }

    pub fn map(&self, mut change: impl FnMut(&Expr) -> Expr) -> Self {
        let piece = |p: &Piece| Piece { kind: p.kind, low: change(&p.low), high: change(&p.high) };
        Self(self.0.iter().map(piece).collect())
    }

    /// The pieces as numbers, given the values of [`Set::ends`].
    pub fn with_ends(&self, ends: &[f64]) -> Vec<Piece<f64>> {
        let piece =
            |(p, ends): (&Piece, &[f64])| Piece { kind: p.kind, low: ends[0], high: ends[1] };
        self.0.iter().zip(ends.chunks(2)).map(piece).collect()
    }

    pub fn range(&self) -> Range {
        let of_piece = |piece: &Piece| {
            let (low, high) = (piece.low.range().low, piece.high.range().high);
            match piece.kind {
                PieceKind::Point => piece.low.range(),
                PieceKind::Integers => Range { low, high, whole: true },
                PieceKind::Interval => Range::open(low, high),
            }
        };
        self.0.iter().map(of_piece).reduce(Range::union).unwrap_or(Range::REAL)
    }
}

/// The variable that an integral binds, which occurs nowhere outside it, and the kinds of its
/// set's pieces.
#[derive(Clone, Debug, PartialEq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Binder {
    #[serde(with = "super::stored")]
    variable: Expr,
    kinds: Vec<PieceKind>,
}

/// A view of a `LogMass` or `Mean` node, whose arguments are the set's ends, the log weight and,
/// for a mean, the body.
#[derive(Clone, Copy)]
pub struct Integral<'a> {
    binder: &'a Binder,
    pub variable: &'a Expr,
    pub ends: &'a [Expr],
    pub log_weight: &'a Expr,
    pub body: Option<&'a Expr>,
}

impl Integral<'_> {
    pub fn set(&self) -> Set {
        let piece = |(&kind, ends): (&PieceKind, &[Expr])| Piece {
            kind,
            low: ends[0].clone(),
            high: ends[1].clone(),
        };
        Set(self.binder.kinds.iter().zip(self.ends.chunks(2)).map(piece).collect())
    }

    /// The log mass of the same weights. Integrals that share it can share their nodes.
    pub fn log_mass(&self) -> Expr {
        let args = self.ends.iter().chain([self.log_weight]).cloned().collect();
        Expr::make(Op::LogMass(self.binder.clone()), args)
    }

    /// The mean of another body under the same weights.
    pub fn mean_of(&self, body: &Expr) -> Expr {
        if !body.contains(self.variable) {
            return body.clone();
        }
        let args = self.ends.iter().chain([self.log_weight, body]).cloned().collect();
        Expr::make(Op::Mean(self.binder.clone()), args)
    }
}

impl Expr {
    pub fn as_integral(&self) -> Option<Integral<'_>> {
        let (Op::LogMass(binder) | Op::Mean(binder)) = self.op() else { return None };
        let (ends, rest) = self.args().split_at(2 * binder.kinds.len());
        let (log_weight, body) = (&rest[0], rest.get(1));
        Some(Integral { binder, variable: &binder.variable, ends, log_weight, body })
    }

    /// The log of the integral of `exp(self)` over `variable`, whose entries each range over `set`.
    pub fn log_mass(&self, variable: &Self, set: &Set) -> Self {
        let (inside, outside) = self.split(variable);
        let ends = set.ends();
        let fingerprint = Self::concat([&ends[..], &[inside.clone(), variable.clone()]].concat());
        let bound = Self::variable(Symbol {
            name: variable.name(),
            role: Role::Local,
            shape: variable.shape().clone(),
            range: set.range(),
            serial: fingerprint.digest(),
        });
        let args = ends.into_iter().chain([inside.replace(variable, &bound)]).collect();
        let binder = Binder { variable: bound, kinds: set.0.iter().map(|p| p.kind).collect() };
        outside + Self::make(Op::LogMass(binder), args)
    }

    /// The mean of `self` when `variable` has a density proportional to `exp(log_weight)` on `set`.
    pub fn mean_over(&self, variable: &Self, set: &Set, log_weight: &Self) -> Self {
        let mass = log_weight.split(variable).0.log_mass(variable, set);
        match mass.as_integral() {
            Some(integral) => integral.mean_of(&self.replace(variable, integral.variable)),
            None => self.clone(),
        }
    }

    /// The mean and precision of the normal law that `exp(self)` is proportional to, if `self` is
    /// quadratic in `variable`. The precision is positive only if the law is proper.
    pub fn as_gaussian(&self, variable: &Self) -> Option<(Self, Self)> {
        if variable.shape().is_some() || self.degree(variable)? != 2 {
            return None;
        }
        let slope = self.derivative(variable);
        let precision = -slope.derivative(variable).replace(variable, 0.0);
        Some((slope.replace(variable, 0.0) / &precision, precision))
    }
}
