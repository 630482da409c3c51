//! Expressions in; each as a factor that is the same in every row times a core that is not, out.
//!
//! Derivatives multiply the same few row values by many functions of the parameters. Carrying those
//! apart lets equal cores be shared, and takes the last factor out of a sum over rows altogether.
//! Sums and products of row values keep their order, so no new cancellation arises.

use crate::expr::{Binary, Expr, Map, Op, Unary, Uses, deep};

#[derive(Clone)]
pub(super) struct Scaled {
    pub factor: Expr,
    pub core: Expr,
    /// Whether the core is linear in the data, and so has their units.
    is_raw: bool,
}

pub(super) struct Scaling {
    done: Map<Scaled>,
    varying: Uses,
}

impl Scaled {
    fn of(core: Expr, is_raw: bool) -> Self {
        Self { factor: 1.0.into(), core, is_raw }
    }

    fn whole(&self) -> Expr {
        &self.factor * &self.core
    }

    fn is_uniform(&self) -> bool {
        self.core.is(1.0)
    }
}

impl Scaling {
    pub fn new(columns: &[Expr]) -> Self {
        Self { done: Map::default(), varying: Uses::any_of(columns) }
    }

    pub fn split(&mut self, expr: &Expr) -> Scaled {
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        } else if !self.varying.test(expr) {
            return Scaled { factor: expr.clone(), core: 1.0.into(), is_raw: true };
        } else if !expr.has_parameters() {
            // Data can lie exactly on a threshold, as in `x/10 <= 0.3`, so their rounding must stand.
            return Scaled::of(expr.clone(), true);
        }
        let scaled = deep(|| self.rule(expr));
        self.done.insert(expr.clone(), scaled.clone());
        scaled
    }

    fn rule(&mut self, expr: &Expr) -> Scaled {
        match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Neg), [x]) => {
                let x = self.split(x);
                Scaled { factor: -x.factor, ..x }
            }
            (Op::Binary(Binary::Mul), [a, b]) => product(self.split(a), self.split(b)),
            (Op::Binary(Binary::Div), [a, b]) if is_clear_of_zero(b) && !a.is(1.0) => {
                product(self.split(a), self.split(&(Expr::from(1.0) / b)))
            }
            (Op::Binary(Binary::Add), [a, b]) => sum(self.split(a), self.split(b)),
            (Op::Binary(Binary::Sub), [a, b]) => sum(self.split(a), self.split(&-b)),
            _ if expr.as_integral().is_some() => Scaled::of(expr.clone(), false),
            (op, args) => {
                let args = args.iter().map(|arg| match arg.op() {
                    Op::Concat => {
                        arg.with_args(arg.args().iter().map(|x| self.split(x).whole()).collect())
                    }
                    _ => self.split(arg).whole(),
                });
                Scaled::of(expr.with_args(args.collect()), *op == Op::Dot)
            }
        }
    }
}

/// Whether its reciprocal cannot overflow, so that one division can serve every quotient by it.
fn is_clear_of_zero(divisor: &Expr) -> bool {
    divisor.range().low > 1e-100
}

fn product(a: Scaled, b: Scaled) -> Scaled {
    let (a, b) = if b.is_uniform() || !a.is_uniform() && a.core.digest() < b.core.digest() {
        (a, b)
    } else {
        (b, a)
    };
    let is_reciprocal = b.factor.as_binary(Binary::Div).is_some_and(|pair| pair.0.is(1.0));
    if b.is_uniform() && a.is_raw && is_reciprocal && a.factor.constant().is_some() {
        // This standardises the data. Their own powers could overflow.
        return Scaled::of(a.whole() * b.factor, false);
    }
    Scaled {
        is_raw: a.is_raw && b.is_uniform(),
        factor: a.factor * b.factor,
        core: a.core * b.core,
    }
}

fn sum(a: Scaled, b: Scaled) -> Scaled {
    let is_raw = a.is_raw && b.is_raw;
    if a.core == b.core {
        Scaled { factor: a.factor + b.factor, ..a }
    } else if a.factor == b.factor {
        Scaled { factor: a.factor, core: a.core + b.core, is_raw }
    } else if a.factor == -&b.factor {
        Scaled { factor: a.factor, core: a.core - b.core, is_raw }
    } else {
        Scaled::of(a.whole() + b.whole(), is_raw)
    }
}
