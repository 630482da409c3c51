//! Terms or factors in, a sum or a product in the order in which people write them out.

use num_traits::{One, Signed, Zero};

use super::poly::{Rational, approximate};
use crate::expr::{Binary, Expr, Op, Real, Unary, nodes};

/// The number of nodes as printed, in which 0.5 counts like the fraction that it stands for.
pub fn length(expr: &Expr) -> usize {
    let is_fraction = |node: &&Expr| node.constant().is_some_and(|value| value.fract() != 0.0);
    expr.tree_size()
        + 2 * nodes(std::slice::from_ref(expr), |_| true).iter().filter(is_fraction).count()
}

/// Whether a term is negative as written, and the term without its sign.
fn unsigned(term: &Expr) -> (bool, Expr) {
    let is_negative =
        term.as_unary(Unary::Neg).is_some() || term.constant().is_some_and(|c| c < 0.0);
    (is_negative, if is_negative { -term } else { term.clone() })
}

/// `x` in `log(x)`, and `x^2` in `2*log(x)`.
fn inside_log(term: &Expr) -> Option<Expr> {
    match term.as_binary(Binary::Mul) {
        Some((two, log)) if two.is(2.0) => Some(log.as_unary(Unary::Log)?.pow(2.0)),
        _ => term.as_unary(Unary::Log).cloned(),
    }
}

/// The data first and numbers last, but a positive term at the front. Logarithms become one.
pub fn sum_of(parts: &[Expr]) -> Expr {
    let mut counts: Vec<(Expr, i128)> = vec![];
    let (numbers, others): (Vec<_>, Vec<_>) =
        parts.iter().flat_map(Expr::terms).partition(|term| term.constant().is_some());
    let number: Expr = numbers.into_iter().sum();
    for (is_negative, term) in others.iter().chain(&number.terms()).map(unsigned) {
        let step = if is_negative { -1 } else { 1 };
        match counts.iter_mut().find(|count| count.0 == term) {
            Some(count) => count.1 += step,
            None => counts.push((term, step)),
        }
    }
    let multiple = |(term, count): (Expr, i128)| match count.abs() {
        1 => (count < 0, term),
        times => (count < 0, Product::of([(times as f64).into(), term])),
    };
    let all = counts.into_iter().map(multiple).filter(|term| !term.1.is(0.0));
    let (logs, mut terms): (Vec<_>, Vec<_>) = all.partition(|term| inside_log(&term.1).is_some());
    // The data go above the line.
    let is_minus =
        logs.iter().min_by_key(|log| (!log.1.is_random(), log.0)).is_some_and(|log| log.0);
    if logs.len() > 1 && logs.iter().any(|log| log.1.as_unary(Unary::Log).is_some()) {
        let mut inside = Product::default();
        for (is_negative, log) in &logs {
            inside.absorb(
                &inside_log(log).unwrap_or(1.0.into()),
                if *is_negative == is_minus { 1 } else { -1 },
            );
        }
        terms.insert(0, (is_minus, inside.finish().log()));
    } else {
        terms.splice(0..0, logs);
    }
    terms.sort_by_key(|(is_negative, term)| {
        (!term.is_random(), term.constant().is_some(), *is_negative)
    });
    if let Some(first) = terms.iter().position(|term| !term.0) {
        terms[..=first].rotate_right(1);
    }
    terms.iter().fold(0.0.into(), |sum, (minus, term)| if *minus { sum - term } else { sum + term })
}

/// A product under construction.
pub struct Product {
    number: Rational,
    factors: Vec<(Expr, Rational)>,
}

impl Default for Product {
    fn default() -> Self {
        Self::number(Rational::one())
    }
}

impl Product {
    pub fn number(number: Rational) -> Self {
        Self { number, factors: vec![] }
    }

    /// The product of expressions as a single fraction.
    pub fn of(factors: impl IntoIterator<Item = Expr>) -> Expr {
        let mut product = Self::default();
        factors.into_iter().for_each(|factor| product.absorb(&factor, 1));
        product.finish()
    }

    /// Multiplies by `expr`, or divides if `side` is -1.
    fn absorb(&mut self, expr: &Expr, side: i128) {
        match (expr.op(), expr.args()) {
            (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) if self.factors.len() < 64 => {
                self.absorb(a, side);
                self.absorb(b, if *op == Binary::Mul { side } else { -side });
            }
            (Op::Unary(Unary::Sqrt), [base]) => self.put(base.clone(), Rational::new(side, 2)),
            _ if unsigned(expr).0 => {
                self.number = -self.number;
                self.absorb(&-expr, side);
            }
            _ => self.put(expr.clone(), side.into()),
        }
    }

    pub fn put(&mut self, base: Expr, power: Rational) {
        match self.factors.iter_mut().find(|factor| factor.0 == base) {
            Some(factor) => factor.1 += power,
            None => self.factors.push((base, power)),
        }
    }

    /// Multiplies by `exp(exponent)`, which is a power if the exponent is a multiple of a logarithm.
    pub fn put_exponential(&mut self, exponent: &Expr) {
        let mut parts = Self::default();
        parts.absorb(exponent, 1);
        let is_log = |f: &(Expr, Rational)| f.0.as_unary(Unary::Log).is_some() && f.1.is_one();
        let Some(position) = parts.factors.iter().rposition(is_log) else {
            return self.put(exponent.exp(), Rational::one());
        };
        let (log, side) = (parts.factors.remove(position).0, parts.number.signum());
        parts.number = parts.number.abs();
        self.put(log.args()[0].pow(parts.finish()), side);
    }

    /// Numbers, parameters and data, and then the longer factors.
    pub fn finish(mut self) -> Expr {
        self.factors.retain(|factor| !factor.1.is_zero());
        self.factors.sort_by_key(|(base, _)| {
            let size = if base.symbol().is_some() { 1 } else { base.tree_size() };
            (base.constant().is_none(), size > 1, base.is_random(), size)
        });
        let size = self.number.abs();
        let (top, bottom) = (*size.numer() as f64, *size.denom() as f64);
        // A decimal such as 1.345 stays one.
        let is_decimal =
            size.denom() % 5 == 0 && 10_i128.pow(22) % size.denom() == 0 && bottom > 5.0;
        let mut sides =
            if is_decimal { [approximate(&size), 1.0] } else { [top, bottom] }.map(Expr::from);
        let mut roots = [1.0, 1.0].map(Expr::from);
        for (base, power) in self.factors {
            let (side, power) = (usize::from(power.is_negative()), power.abs());
            match (*power.numer(), *power.denom()) {
                (1, 2) => roots[side] = &roots[side] * base,
                (top, bottom) => {
                    sides[side] = &sides[side] * base.pow(Expr::from(top as f64) / bottom as f64);
                }
            }
        }
        if !roots[0].is(1.0) {
            roots = [&roots[0] / &roots[1], 1.0.into()];
        }
        let [top, bottom] = [0, 1].map(|side| &sides[side] * roots[side].apply(Unary::Sqrt));
        if self.number.is_negative() { -(top / bottom) } else { top / bottom }
    }
}
