//! Interval bounds on a node, good enough to know signs. An open end is the next float inside.

use std::hash::{Hash, Hasher};

use super::{Binary, Expr, Op, Unary};

const TINY: f64 = f64::MIN_POSITIVE;
const INF: f64 = f64::INFINITY;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    /// Only whole numbers occur.
    pub whole: bool,
}

impl Hash for Range {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.low.to_bits(), self.high.to_bits(), self.whole).hash(state);
    }
}

impl Range {
    pub const REAL: Self = Self::closed(-INF, INF);
    pub const POSITIVE: Self = Self::closed(TINY, INF);
    pub const INDICATOR: Self = Self { low: 0.0, high: 1.0, whole: true };

    pub const fn closed(low: f64, high: f64) -> Self {
        Self { low, high, whole: false }
    }

    pub fn open(low: f64, high: f64) -> Self {
        let inside = |end: f64| match end {
            0.0 => TINY,
            _ if end.is_finite() => end.next_up(),
            _ => end,
        };
        Self::closed(inside(low), -inside(-high))
    }

    pub fn union(self, other: Self) -> Self {
        let whole = self.whole && other.whole;
        Self { low: self.low.min(other.low), high: self.high.max(other.high), whole }
    }

    pub fn is_positive(self) -> bool {
        self.low > 0.0
    }

    pub fn is_non_negative(self) -> bool {
        self.low >= 0.0
    }

    pub fn may_be_zero(self) -> bool {
        self.low <= 0.0 && self.high >= 0.0
    }

    pub fn is_indicator(self) -> bool {
        self.whole && self.is_within(Self::INDICATOR)
    }

    pub fn is_within(self, other: Self) -> bool {
        self.low >= other.low && self.high <= other.high
    }

    /// The hull of `values`; everything if one is NaN.
    fn hull(values: &[f64]) -> Self {
        if values.iter().any(|value| value.is_nan()) {
            return Self::REAL;
        }
        let fold = |start, pick: fn(f64, f64) -> f64| values.iter().copied().fold(start, pick);
        Self::closed(fold(INF, f64::min), fold(-INF, f64::max))
    }

    /// Undoes underflow in a bound that is known to be positive.
    fn positive_if(self, positive: bool) -> Self {
        if positive { Self::closed(self.low.max(TINY), self.high.max(TINY)) } else { self }
    }

    fn magnitude(self) -> Self {
        let low = if self.may_be_zero() { 0.0 } else { self.low.abs().min(self.high.abs()) };
        Self { low, high: self.low.abs().max(self.high.abs()), ..self }
    }

    fn times(self, other: Self) -> Self {
        let product = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| product(a, b)));
        Self::hull(corners.as_flattened()).positive_if(self.is_positive() && other.is_positive())
    }

    /// The range of a sum of any number of entries from this range.
    fn summed(self) -> Self {
        self.times(Self::closed(1.0, INF))
    }
}

pub(super) fn of(op: &Op, args: &[Expr]) -> Range {
    let union = |args: &[Expr]| args.iter().map(Expr::range).reduce(Range::union);
    match op {
        Op::Const(value) => Range { whole: value.0.fract() == 0.0, ..Range::hull(&[value.0]) },
        Op::Var(symbol) => symbol.range,
        Op::Call(symbol, orders) if orders.iter().all(|&order| order == 0) => symbol.range,
        Op::Unary(op) => unary(*op, args[0].range()),
        Op::Binary(op) => binary(*op, args[0].range(), args[1].range()),
        Op::If => union(&args[1..]).unwrap_or(Range::REAL),
        Op::Index(_) | Op::Concat | Op::Fill(_) | Op::Largest => union(args).unwrap_or(Range::REAL),
        Op::Positions(_) => Range { low: 1.0, high: INF, whole: true },
        Op::Sum => args[0].range().summed(),
        Op::Dot => args[0].range().times(args[1].range()).summed(),
        Op::Call(..) | Op::Gradient | Op::LogMass(_) | Op::Mean(_) => Range::REAL,
    }
}

fn unary(op: Unary, x: Range) -> Range {
    let monotone = |x: Range| Range::hull(&[op.value(x.low), op.value(x.high)]);
    match op {
        Unary::Neg => Range { whole: x.whole, ..monotone(x) },
        Unary::Frozen => x,
        Unary::Abs => x.magnitude(),
        Unary::Exp | Unary::Softplus => monotone(x).positive_if(true),
        Unary::Sqrt => monotone(Range::closed(x.low.max(0.0), x.high)),
        // An open end near zero must not become a finite bound.
        Unary::Log if x.low <= TINY => Range::hull(&[-INF, x.high.ln()]),
        Unary::Log | Unary::Log1p | Unary::Expm1 | Unary::Sinh | Unary::Atan => monotone(x),
        Unary::Cosh => monotone(x.magnitude()),
        Unary::Expit | Unary::NormalCdf | Unary::NormalPdf => Range::open(0.0, 1.0),
        Unary::Tanh | Unary::Erf => Range::open(-1.0, 1.0),
        Unary::Sin | Unary::Cos => Range::closed(-1.0, 1.0),
        Unary::Sign => Range { whole: true, ..monotone(x) },
        Unary::Mills => Range::POSITIVE,
        Unary::Polygamma(1) if x.is_positive() => Range::POSITIVE,
        _ => Range::REAL,
    }
}

fn binary(op: Binary, a: Range, b: Range) -> Range {
    let whole = a.whole && b.whole;
    let ends = |low, high| Range::hull(&[op.value(a.low, low), op.value(a.high, high)]);
    match op {
        Binary::Add | Binary::Min | Binary::Max => Range { whole, ..ends(b.low, b.high) },
        Binary::Sub => Range { whole, ..ends(b.high, b.low) },
        Binary::Mul => Range { whole, ..a.times(b) },
        Binary::Div if b.may_be_zero() => Range::REAL,
        Binary::Div => {
            a.times(Range::hull(&[1.0 / b.low, 1.0 / b.high]).positive_if(b.is_positive()))
        }
        Binary::Pow => {
            let is_even = b.low == b.high && b.low % 2.0 == 0.0;
            let a = if is_even { a.magnitude() } else { a };
            if !a.is_non_negative() {
                return Range::REAL;
            }
            let corners = [a.low, a.high].map(|a| [b.low, b.high].map(|b| a.powf(b)));
            Range::hull(corners.as_flattened()).positive_if(a.is_positive())
        }
        _ => Range::INDICATOR,
    }
}
