//! Constructors. They fold only what is exact and obvious, so a graph still reads as it was written.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Binary, Expr, Number, Op, Real, Size, Unary};

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        // Adding zero turns -0 into 0.
        Self::raw(Op::Const(Number(value + 0.0)), vec![])
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl Real for Expr {
    fn apply(&self, function: Unary) -> Self {
        Self::make(Op::Unary(function), vec![self.clone()])
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<T: Into<Expr>> $trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$trait, other)
            }
        }
        impl<T: Into<Expr>> $trait<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$trait, other)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        -&self
    }
}

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.apply(Unary::Neg)
    }
}

impl std::iter::Sum for Expr {
    /// Adds in pairs, so that long sums stay shallow.
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        fn pairwise(terms: &[Expr]) -> Expr {
            match terms {
                [] => Expr::from(0.0),
                [only] => only.clone(),
                _ => {
                    let (left, right) = terms.split_at(terms.len().div_ceil(2));
                    pairwise(left) + pairwise(right)
                }
            }
        }
        pairwise(&terms.filter(|term| term.constant() != Some(0.0)).collect::<Vec<_>>())
    }
}

impl Expr {
    /// A node with its obvious identities folded. Its shape is always that of the unfolded node.
    pub fn make(op: Op, args: Vec<Self>) -> Self {
        crate::cancel::check();
        if !matches!(op, Op::Unary(_) | Op::Binary(_) | Op::If) {
            return structural(&op, &args).unwrap_or_else(|| Self::raw(op, args));
        }
        let shape = super::shape::of(&op, &args);
        let args: Vec<Self> = args.iter().map(|arg| arg.unfilled().clone()).collect();
        let folded = match (&op, args.as_slice()) {
            (Op::Unary(op), [x]) => unary(*op, x),
            (Op::Binary(op), [a, b]) => binary(*op, a, b),
            (_, [condition, a, b]) => match condition.constant() {
                Some(value) if !value.is_nan() => Some(if value == 0.0 { b } else { a }.clone()),
                _ => (a == b).then(|| a.clone()),
            },
            _ => None,
        };
        folded.unwrap_or_else(|| Self::raw(op, args)).broadcast(&shape)
    }

    /// The same operation on other arguments.
    pub fn with_args(&self, args: Vec<Self>) -> Self {
        if args == self.args() { self.clone() } else { Self::make(self.op().clone(), args) }
    }

    pub fn binary(&self, op: Binary, other: impl Into<Self>) -> Self {
        Self::make(Op::Binary(op), vec![self.clone(), other.into()])
    }

    pub fn pow(&self, exponent: impl Into<Self>) -> Self {
        self.binary(Binary::Pow, exponent)
    }

    pub fn exp(&self) -> Self {
        self.apply(Unary::Exp)
    }

    pub fn log(&self) -> Self {
        self.apply(Unary::Log)
    }

    pub fn equals(&self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Equal, other)
    }

    pub fn less(&self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Less, other)
    }

    /// `if(self, then, otherwise)`.
    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::make(Op::If, vec![self.clone(), then.into(), otherwise.into()])
    }

    /// `1 - self`.
    pub fn complement(&self) -> Self {
        Self::from(1.0) - self
    }

    pub fn concat(parts: Vec<Self>) -> Self {
        Self::make(Op::Concat, parts)
    }

    /// An entry, counted from 0.
    pub fn index(&self, index: usize) -> Self {
        Self::make(Op::Index(index), vec![self.clone()])
    }

    /// The sum of the entries.
    pub fn total(&self) -> Self {
        Self::make(Op::Sum, vec![self.clone()])
    }

    pub fn dot(&self, other: &Self) -> Self {
        Self::make(Op::Dot, vec![self.clone(), other.clone()])
    }

    /// Repeats a scalar if `shape` is a vector.
    pub fn broadcast(self, shape: &Option<Size>) -> Self {
        match (self.shape(), shape) {
            (None, Some(size)) => Self::raw(Op::Fill(size.clone()), vec![self]),
            _ => self,
        }
    }

    /// The parts of a concatenation, or the expression itself.
    pub fn parts(&self) -> &[Self] {
        if *self.op() == Op::Concat { self.args() } else { std::slice::from_ref(self) }
    }
}

/// Arithmetic on such numbers is exact, so folding it loses nothing that a formula could show.
fn is_short(value: f64) -> bool {
    value.abs() < 1e9 && (value * 1024.0).fract() == 0.0
}

fn unary(op: Unary, x: &Expr) -> Option<Expr> {
    if let Some(value) = x.constant() {
        let result = op.value(value);
        let is_trivial = |value: f64| value == 0.0 || value == 1.0;
        let always = matches!(op, Unary::Neg | Unary::Abs | Unary::Sign | Unary::Frozen);
        return (always || is_trivial(value) && is_trivial(result)).then(|| result.into());
    }
    match (op, x.as_unary(Unary::Neg)) {
        (Unary::Neg, Some(inner)) => Some(inner.clone()),
        (Unary::Abs, Some(inner)) => Some(inner.apply(Unary::Abs)),
        _ => None,
    }
}

fn binary(op: Binary, a: &Expr, b: &Expr) -> Option<Expr> {
    use Binary::{Add, Div, Max, Min, Mul, Pow, Sub};
    if let (Some(x), Some(y)) = (a.constant(), b.constant()) {
        let result = op.value(x, y);
        let is_exact = match op {
            Add | Sub | Mul | Div => is_short(x) && is_short(y) && is_short(result),
            Pow => is_short(x) && is_short(result) && result != 0.0 && y.fract() == 0.0,
            _ => true,
        };
        if is_exact {
            return Some(result.into());
        }
    }
    let (minus_a, minus_b) = (a.as_unary(Unary::Neg), b.as_unary(Unary::Neg));
    Some(match (op, minus_a, minus_b) {
        (Add, ..) if a.is(0.0) => b.clone(),
        (Add | Sub, ..) if b.is(0.0) => a.clone(),
        (Sub, ..) if a.is(0.0) => -b,
        (Sub, ..) if a == b && a.constant().is_none_or(f64::is_finite) => 0.0.into(),
        (Add, _, Some(b)) => a - b,
        (Sub, _, Some(b)) => a + b,
        (Mul, ..) if a.is(0.0) || b.is(0.0) => 0.0.into(),
        (Div, ..) if a.is(0.0) && !b.is(0.0) => 0.0.into(),
        (Mul, ..) if a.is(1.0) => b.clone(),
        (Mul | Div | Pow, ..) if b.is(1.0) => a.clone(),
        (Mul, ..) if a.is(-1.0) => -b,
        (Mul | Div, ..) if b.is(-1.0) => -a,
        (Mul | Div, Some(a), _) => -a.binary(op, b),
        (Mul | Div, _, Some(b)) => -a.binary(op, b),
        (Pow, ..) if b.is(0.0) || a.is(1.0) => 1.0.into(),
        (Min | Max, ..) if a == b => a.clone(),
        _ => return None,
    })
}

fn structural(op: &Op, args: &[Expr]) -> Option<Expr> {
    match (op, args) {
        (Op::Concat, _) if args.iter().any(|arg| *arg.op() == Op::Concat) => {
            Some(Expr::concat(args.iter().flat_map(|arg| arg.parts().to_vec()).collect()))
        }
        (Op::Concat, [only]) if only.shape().is_some() => Some(only.clone()),
        (Op::Index(index), [vector]) => entry(vector, *index),
        (Op::Sum | Op::Largest, [x]) if x.shape().is_none() => Some(x.clone()),
        (Op::Sum, [x]) if x.is(0.0) => Some(0.0.into()),
        (Op::Sum, [x]) if *x.op() == Op::Concat => Some(x.args().iter().map(Expr::total).sum()),
        (Op::Sum, [x]) => x.as_binary(Binary::Mul).map(|(a, b)| a.dot(b)),
        (Op::Dot, [a, b]) => dot(a, b),
        (Op::Gradient, [x, variable]) if x.is(0.0) => Some(x.clone().broadcast(variable.shape())),
        (Op::Mean(_), [.., body]) if body.unfilled().constant().is_some() => Some(body.clone()),
        _ => None,
    }
}

fn entry(vector: &Expr, mut index: usize) -> Option<Expr> {
    match vector.op() {
        _ if vector.shape().is_none() => Some(vector.clone()),
        Op::Fill(_) => Some(vector.args()[0].clone()),
        Op::Concat => {
            for part in vector.args() {
                let length = Size::of(part.shape()).known()?;
                if index < length {
                    return Some(part.index(index));
                }
                index -= length;
            }
            None
        }
        _ => None,
    }
}

fn dot(a: &Expr, b: &Expr) -> Option<Expr> {
    if a.is(0.0) || b.is(0.0) {
        return Some(0.0.into());
    }
    let (a_parts, b_parts) = (a.parts(), b.parts());
    match (a.unfilled().shape(), b.unfilled().shape()) {
        (None, None) if a.shape().is_some() || b.shape().is_some() => Some((a * b).total()),
        (None, _) => Some(a.unfilled() * b.total()),
        (_, None) => Some(a.total() * b.unfilled()),
        // `dot([a, b], [1, x])` is `a + dot(b, x)`. Lists of scalars stay whole for the kernel.
        _ if a_parts.len() > 1
            && a_parts.iter().map(Expr::shape).eq(b_parts.iter().map(Expr::shape))
            && a_parts.iter().any(|part| part.shape().is_some()) =>
        {
            Some(a_parts.iter().zip(b_parts).map(|(a, b)| a.dot(b)).sum())
        }
        _ => None,
    }
}
