//! From the textbook form of an expression to one whose value and derivatives stay finite.
//!
//! Under a logarithm or a ratio, every quantity is held as `factor * exp(exponent)`, so densities
//! far in their tails are added and divided without underflow. Integrals with a closed form are
//! replaced by it.

use std::f64::consts::{PI, SQRT_2};

use super::{Binary, Expr, Integral, Map, Op, PieceKind, Range, Real, Set, Unary, deep, nodes};

/// The stable forms of `exprs`. Apply it before differentiating.
pub fn stabilise(exprs: &[Expr]) -> Vec<Expr> {
    let mut stabiliser = Stabiliser::default();
    exprs.iter().map(|expr| stabiliser.stable(expr)).collect()
}

impl Expr {
    pub fn stable(&self) -> Self {
        Stabiliser::default().stable(self)
    }
}

/// `factor * exp(exponent)`.
#[derive(Clone)]
struct Scaled {
    factor: Expr,
    exponent: Expr,
}

impl Scaled {
    fn exp(exponent: Expr) -> Self {
        Self { factor: 1.0.into(), exponent }
    }

    /// The value divided by `exp(shift)`.
    fn over(&self, shift: &Expr) -> Expr {
        let value = &self.factor * (&self.exponent - shift).exp();
        if self.can_vanish() { self.factor.equals(0.0).select(0.0, value) } else { value }
    }

    /// The exponent, unless an indicator switches the term off.
    fn size(&self) -> Expr {
        if self.can_vanish() {
            self.factor.equals(0.0).select(f64::MIN, &self.exponent)
        } else {
            self.exponent.clone()
        }
    }

    /// Whether a factor that is free of parameters may be exactly zero.
    fn can_vanish(&self) -> bool {
        let is_product = |node: &Expr| *node.op() == Op::Binary(Binary::Mul);
        let is_switch = |node: &Expr| !node.has_parameters() && node.range().may_be_zero();
        let factors = nodes(std::slice::from_ref(&self.factor), is_product);
        let (switches, others): (Vec<_>, Vec<_>) =
            factors.iter().filter(|node| !is_product(node)).partition(|node| is_switch(node));
        // A zero that depends on a parameter still has a slope, which a guard would drop.
        !switches.is_empty() && others.iter().all(|node| !node.range().may_be_zero())
    }
}

#[derive(Default)]
struct Stabiliser {
    stable: Map<Expr>,
    scaled: Map<Scaled>,
    logs: Map<Expr>,
    hazardous: Map<bool>,
}

impl Stabiliser {
    fn stable(&mut self, expr: &Expr) -> Expr {
        if let Some(done) = self.stable.get(expr) {
            return done.clone();
        }
        let result = deep(|| {
            if let Some((switch, on, off)) = as_two_cases(expr) {
                return choose(
                    &self.stable(switch).equals(1.0),
                    &self.stable(on),
                    &self.stable(off),
                );
            }
            let node = expr.with_args(expr.args().iter().map(|arg| self.stable(arg)).collect());
            self.improve(&node).unwrap_or(node)
        });
        let result = result.broadcast(expr.shape());
        self.stable.insert(expr.clone(), result.clone());
        self.stable.insert(result.clone(), result.clone());
        result
    }

    /// A better form of a node whose arguments are already stable.
    fn improve(&mut self, node: &Expr) -> Option<Expr> {
        match (node.op(), node.args()) {
            (Op::Unary(Unary::Neg), [x]) => self.improve(x).map(|better| -better),
            (Op::Unary(Unary::Log), [x]) => Some(self.log(x)),
            (Op::Unary(Unary::Exp), [x]) => exp_of_log(x),
            (Op::Unary(Unary::Log1p), [x]) => Some(self.log(&(Expr::from(1.0) + x))),
            (Op::Unary(Unary::Logit), [x]) if !self.scaled(x).exponent.is(0.0) => {
                let complement = self.stable(&x.complement());
                Some(self.log(x) - self.log(&complement))
            }
            (Op::Binary(Binary::Add | Binary::Sub), _) if let Some(tail) = as_tail(node) => {
                Some(tail)
            }
            (Op::Binary(Binary::Add), _) => Some(one_plus(node)?.as_unary(Unary::Expm1)?.exp()),
            (Op::Binary(Binary::Sub), [a, b]) => difference(a, b),
            // One factor may overflow where the other underflows.
            (Op::Binary(Binary::Mul), [a, b])
                if let (Some(x), Some(y)) = (a.as_unary(Unary::Exp), b.as_unary(Unary::Exp)) =>
            {
                Some((x + y).exp())
            }
            (Op::Binary(Binary::Mul), [a, b]) => self.guarded(a, b).or_else(|| self.guarded(b, a)),
            (Op::Binary(Binary::Div), [a, b]) => self.ratio(a, b),
            (Op::Binary(Binary::Pow), [base, power]) if !power.range().whole => at_zero(node, base),
            (Op::Unary(Unary::Sqrt), [base]) => at_zero(node, base),
            (Op::LogMass(_), _) => self.closed_mass(node.as_integral()?),
            (Op::Mean(_), _) => self.closed_mean(node.as_integral()?),
            _ => None,
        }
    }

    fn log(&mut self, x: &Expr) -> Expr {
        if let Some(done) = self.logs.get(x) {
            return done.clone();
        }
        let result = deep(|| self.fresh_log(x));
        self.logs.insert(x.clone(), result.clone());
        result
    }

    fn fresh_log(&mut self, x: &Expr) -> Expr {
        if let Some(excess) = one_plus(x) {
            let Scaled { factor, exponent } = self.scaled(excess);
            if exponent.is(0.0) || excess.range().high <= 1.0 && excess.range().low > -1.0 {
                return excess.apply(Unary::Log1p);
            } else if factor.range().is_positive() {
                return (exponent + factor.log()).apply(Unary::Softplus);
            }
        }
        if let (Op::If, [condition, a, b]) = (x.op(), x.args()) {
            return choose(condition, &self.log(a), &self.log(b));
        }
        let Scaled { factor, exponent } = self.scaled(x);
        match factor.as_binary(Binary::Sub) {
            Some((one, small)) if one.is(1.0) => (-small).apply(Unary::Log1p) + exponent,
            _ => factor.log() + exponent,
        }
    }

    fn ratio(&mut self, a: &Expr, b: &Expr) -> Option<Expr> {
        if let Some(power) = one_plus(b).and_then(|excess| excess.as_unary(Unary::Exp)) {
            return Some(match a.as_unary(Unary::Exp) {
                Some(same) if same == power => power.apply(Unary::Expit),
                _ if self.scaled(a).exponent.is(0.0) => a * (-power).apply(Unary::Expit),
                _ => self.quotient(a, b),
            });
        }
        let both = !self.scaled(a).exponent.is(0.0) && !self.scaled(b).exponent.is(0.0);
        both.then(|| self.quotient(a, b))
    }

    fn quotient(&mut self, a: &Expr, b: &Expr) -> Expr {
        let (a, b) = (self.scaled(a), self.scaled(b));
        a.factor / b.factor * (a.exponent - b.exponent).exp()
    }

    /// `0 * log(0)` is 0 when the zero comes from the data.
    fn guarded(&mut self, switch: &Expr, other: &Expr) -> Option<Expr> {
        let applies = !switch.has_parameters() && switch.range().may_be_zero();
        (applies && self.is_hazardous(other))
            .then(|| switch.equals(0.0).select(0.0, switch * other))
    }

    /// Whether a logarithm, a root or a division may meet an argument outside its domain.
    fn is_hazardous(&mut self, expr: &Expr) -> bool {
        if let Some(&known) = self.hazardous.get(expr) {
            return known;
        }
        let own = match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Log | Unary::Lgamma), [x]) => !x.range().is_positive(),
            (Op::Unary(Unary::Log1p), [x]) => x.range().low <= -1.0,
            (Op::Unary(Unary::Sqrt), [x]) => !x.range().is_non_negative(),
            (Op::Binary(Binary::Div), [_, b]) => b.range().may_be_zero(),
            _ => false,
        };
        let found = own || deep(|| expr.args().iter().any(|arg| self.is_hazardous(arg)));
        self.hazardous.insert(expr.clone(), found);
        found
    }

    fn scaled(&mut self, expr: &Expr) -> Scaled {
        if let Some(done) = self.scaled.get(expr) {
            return done.clone();
        }
        let plain = || Scaled { factor: expr.clone(), exponent: 0.0.into() };
        let result =
            deep(|| self.scale(expr)).filter(|s| !s.exponent.is(0.0)).unwrap_or_else(plain);
        self.scaled.insert(expr.clone(), result.clone());
        result
    }

    fn scale(&mut self, expr: &Expr) -> Option<Scaled> {
        Some(match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Exp), [x]) => Scaled::exp(x.clone()),
            (Op::Unary(Unary::Expit), [x]) => Scaled::exp(-(-x).apply(Unary::Softplus)),
            (Op::Unary(Unary::NormalCdf), [x]) => Scaled::exp(x.apply(Unary::LogNormalCdf)),
            (Op::Unary(Unary::NormalPdf), [x]) => Scaled::exp(-(x.pow(2.0) + log_two_pi()) / 2.0),
            (Op::Unary(Unary::Cosh), [x]) => self.scaled(&((x.exp() + (-x).exp()) / 2.0)),
            (Op::Unary(Unary::Neg), [x]) => {
                let x = self.scaled(x);
                Scaled { factor: -x.factor, ..x }
            }
            (Op::Unary(Unary::Sqrt), [x]) => {
                let x = self.scaled(x);
                Scaled { factor: x.factor.apply(Unary::Sqrt), exponent: x.exponent / 2.0 }
            }
            (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) => {
                let (a, b) = (self.scaled(a), self.scaled(b));
                let sign = if *op == Binary::Mul { Binary::Add } else { Binary::Sub };
                let exponent = a.exponent.binary(sign, b.exponent);
                Scaled { factor: a.factor.binary(*op, b.factor), exponent }
            }
            (Op::Binary(Binary::Pow), [base, power]) => self.scale_power(base, power),
            (Op::Binary(op @ (Binary::Add | Binary::Sub)), [a, b]) => {
                let (a, b) = (self.scaled(a), self.scaled(b));
                if a.exponent == b.exponent {
                    return Some(Scaled { factor: a.factor.binary(*op, b.factor), ..a });
                }
                let shift = frozen_shift(a.size().binary(Binary::Max, b.size()));
                Scaled { factor: a.over(&shift).binary(*op, b.over(&shift)), exponent: shift }
            }
            (Op::Sum, [x]) => self.scale_sum(x)?,
            (Op::Dot, [a, b]) => self.scale_sum(&(a * b))?,
            // The guard of a power at zero.
            (Op::If, [_, frozen, x]) if frozen.as_unary(Unary::Frozen) == Some(x) => self.scaled(x),
            (Op::If, [condition, a, b]) => {
                let (a, b) = (self.scaled(a), self.scaled(b));
                let exponent = choose(condition, &a.exponent, &b.exponent);
                Scaled { factor: condition.select(a.factor, b.factor), exponent }
            }
            _ => return None,
        })
    }

    fn scale_power(&mut self, base: &Expr, power: &Expr) -> Scaled {
        if base.range().is_non_negative() && power.constant().is_none() {
            let log = self.log(base);
            return Scaled::exp(self.guarded(power, &log).unwrap_or_else(|| power * log));
        }
        let base = self.scaled(base);
        Scaled { factor: base.factor.pow(power), exponent: base.exponent * power }
    }

    fn scale_sum(&mut self, vector: &Expr) -> Option<Scaled> {
        let entries = self.scaled(vector);
        entries.exponent.shape().as_ref()?;
        let shift = frozen_shift(Expr::make(Op::Largest, vec![entries.size()]));
        Some(Scaled { factor: entries.over(&shift).total(), exponent: shift })
    }

    /// Means over points, and of low powers of a Gaussian variable.
    fn closed_mean(&mut self, integral: Integral) -> Option<Expr> {
        let (variable, set, body) = (integral.variable, integral.set(), integral.body?);
        let closed = if variable.shape().is_some() {
            return None;
        } else if set.0.iter().all(|piece| piece.kind == PieceKind::Point) {
            let share =
                |point| (integral.log_weight.replace(variable, point) - integral.log_mass()).exp();
            set.0.iter().map(|piece| share(&piece.low) * body.replace(variable, &piece.low)).sum()
        } else {
            (set == Set::line() && body.degree(variable)? <= 3).then_some(())?;
            let (mode, precision) = integral.log_weight.as_gaussian(variable)?;
            let curvature = body.derivative(variable).derivative(variable);
            (body + curvature / (precision * 2.0)).replace(variable, mode)
        };
        Some(self.stable(&closed))
    }

    /// Sums over points, Gaussian integrals, and powers of the variable.
    fn closed_mass(&mut self, integral: Integral) -> Option<Expr> {
        let (variable, set) = (integral.variable, integral.set());
        if variable.shape().is_some() {
            return None;
        }
        let at = |point: &Expr| integral.log_weight.replace(variable, point);
        let closed = match set.0.as_slice() {
            pieces if pieces.iter().all(|piece| piece.kind == PieceKind::Point) => {
                pieces.iter().map(|piece| at(&piece.low).exp()).sum::<Expr>().log()
            }
            _ if set == Set::line() => {
                let (mode, precision) = integral.log_weight.as_gaussian(variable)?;
                at(&mode) + (log_two_pi() - precision.log()) / 2.0
            }
            [piece] if piece.kind == PieceKind::Interval && piece.high.constant().is_none() => {
                let u = Expr::local("log", variable.digest(), Range::REAL);
                let on_log_scale = self.stable(&at(&u.exp()));
                on_log_scale.degree(&u).filter(|&degree| degree <= 1)?;
                let power = on_log_scale.derivative(&u).replace(&u, 0.0) + 1.0;
                let area = (piece.high.pow(&power) - piece.low.pow(&power)) / &power;
                let area = if piece.low.is(0.0) { piece.high.pow(&power) / power } else { area };
                on_log_scale.replace(&u, 0.0) + area.log()
            }
            _ => return None,
        };
        Some(self.stable(&closed))
    }
}

fn log_two_pi() -> Expr {
    (Expr::from(2.0) * PI).log()
}

/// Any shift cancels exactly, so it needs no derivative. It is kept finite for a sum of zeros.
fn frozen_shift(largest: Expr) -> Expr {
    largest.binary(Binary::Max, f64::MIN).apply(Unary::Frozen)
}

/// `x` in `1 + x`.
fn one_plus(expr: &Expr) -> Option<&Expr> {
    let (a, b) = expr.as_binary(Binary::Add)?;
    if a.is(1.0) { Some(b) } else { b.is(1.0).then_some(a) }
}

/// `exp(a + log(t))` as `t*exp(a)` for data `t`, as in a cumulative hazard, where the logarithm
/// would look like a singularity.
fn exp_of_log(exponent: &Expr) -> Option<Expr> {
    let mut terms = exponent.terms();
    let is_log_of_data = |term: &Expr| {
        term.as_unary(Unary::Log)
            .is_some_and(|x| x.terms().iter().all(|part| part.is_random() && part.tree_size() <= 2))
    };
    let log = terms.remove(terms.iter().position(is_log_of_data)?);
    Some(&log.args()[0] * terms.into_iter().sum::<Expr>().exp())
}

/// A sum such as `1 - expit(x)` or `0.5 + 0.5*erf(x)`, as a multiple of one tail of a distribution.
fn as_tail(sum: &Expr) -> Option<Expr> {
    let (shift, scale, cdf) = in_cdf(sum, 4)?;
    if shift == 0.0 {
        Some(cdf * scale)
    } else {
        (shift + scale == 0.0).then(|| cdf.with_args(vec![-&cdf.args()[0]]) * shift)
    }
}

/// `(a, b, F)` in `a + b*F`, for a symmetric distribution function within so many operations.
fn in_cdf(expr: &Expr, reach: usize) -> Option<(f64, f64, Expr)> {
    let inner = |part: &Expr| in_cdf(part, reach.checked_sub(1)?);
    let times = |part: &Expr, k: f64| inner(part).map(|(a, b, cdf)| (k * a, k * b, cdf));
    let plus = |(a, b, cdf): (f64, f64, Expr), k: f64| (a + k, b, cdf);
    match (expr.op(), expr.args()) {
        (Op::Unary(Unary::Expit | Unary::NormalCdf), _) => Some((0.0, 1.0, expr.clone())),
        (Op::Unary(Unary::Erf), [x]) => Some((-1.0, 2.0, (x * SQRT_2).apply(Unary::NormalCdf))),
        (Op::Unary(Unary::Tanh), [x]) => Some((-1.0, 2.0, (x * 2.0).apply(Unary::Expit))),
        (Op::Binary(op), [a, b]) => match (op, a.constant(), b.constant()) {
            (Binary::Add, Some(k), _) => Some(plus(inner(b)?, k)),
            (Binary::Add, _, Some(k)) => Some(plus(inner(a)?, k)),
            (Binary::Sub, Some(k), _) => Some(plus(times(b, -1.0)?, k)),
            (Binary::Sub, _, Some(k)) => Some(plus(inner(a)?, -k)),
            (Binary::Mul, Some(k), _) => times(b, k),
            (Binary::Mul, _, Some(k)) => times(a, k),
            (Binary::Div, _, Some(k)) => times(a, k.recip()),
            _ => None,
        },
        _ => None,
    }
}

/// Differences that would cancel in a tail.
fn difference(a: &Expr, b: &Expr) -> Option<Expr> {
    match (a.op(), b.op()) {
        (_, Op::Unary(Unary::Exp)) if a.is(1.0) => Some(-b.args()[0].apply(Unary::Expm1)),
        (Op::Unary(Unary::Exp), _) if b.is(1.0) => Some(a.args()[0].apply(Unary::Expm1)),
        (Op::Unary(cdf @ (Unary::Expit | Unary::NormalCdf)), other) if a.op() == other => {
            let (a, b) = (&a.args()[0], &b.args()[0]);
            let in_upper_tail = (-b).less(a).apply(Unary::Frozen);
            let (a, b) = (in_upper_tail.select(-b, a), in_upper_tail.select(-a, b));
            Some(a.apply(*cdf) - b.apply(*cdf))
        }
        _ => None,
    }
}

/// A power of a base that the data make zero, as in `(dose/c)^h`, does not move with a parameter.
fn at_zero(power: &Expr, base: &Expr) -> Option<Expr> {
    let applies = power.has_parameters() && base.is_random() && base.range().may_be_zero();
    applies.then(|| base.equals(0.0).select(power.apply(Unary::Frozen), power))
}

/// `(y, a, b)` in `y*a + (1 - y)*b`, for `y` in `{0, 1}`.
fn as_two_cases(expr: &Expr) -> Option<(&Expr, &Expr, &Expr)> {
    let (left, right) = expr.as_binary(Binary::Add)?;
    let ((y, on), (not_y, off)) = (left.as_binary(Binary::Mul)?, right.as_binary(Binary::Mul)?);
    let is_switch = y.range().is_indicator() && !y.has_parameters();
    (is_switch && *not_y == y.complement()).then_some((y, on, off))
}

/// `if(condition, a, b)` with a function that both branches apply taken outside, to be run once.
fn choose(condition: &Expr, a: &Expr, b: &Expr) -> Expr {
    match (a.op(), b.op()) {
        (Op::Unary(f), Op::Unary(g)) if f == g && *f != Unary::Frozen => {
            deep(|| choose(condition, &a.args()[0], &b.args()[0])).apply(*f)
        }
        _ => condition.select(a, b),
    }
}
