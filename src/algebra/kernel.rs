//! An unnormalised log-density in, its mass and moments out, if a change of variable turns it into
//! a normal, gamma or beta density.
//!
//! That covers the Weibull, Gumbel, logistic and Student laws too, named or written out.

use std::f64::consts::PI;

use super::Algebra;
use super::poly::Rational;
use super::ratio::Ratio;
use crate::expr::{Expr, PieceKind, Range, Real, Rewriter, Set, Unary};

/// The highest total power of the statistics in a moment.
const HIGHEST_MOMENT: i32 = 8;

/// An exponential family in a standard variable.
pub struct Kernel {
    standard: Expr,
    /// The original variable in terms of the standard one.
    point: Expr,
    statistics: Vec<Statistic>,
    /// The log of the mass after each statistic, times its tilt, is added to the log-density.
    tilted_mass: Expr,
}

struct Statistic {
    expr: Expr,
    tilt: Expr,
    /// What has to stay positive for the mass to be finite.
    limit: Expr,
}

pub fn variable(name: &str, owner: &Expr, range: Range) -> Expr {
    Expr::local(name, owner.digest(), range)
}

fn tilt(position: u64) -> Expr {
    Expr::local("tilt", position, Range::REAL)
}

impl Kernel {
    /// A count with this cumulant generating function. Only its polynomial moments are used.
    pub fn of_count(count: &Expr, cumulant: impl FnOnce(&Expr) -> Option<Expr>) -> Option<Self> {
        let standard = variable("count", count, count.range());
        let limit = tilt(0).equals(0.0);
        let statistics = vec![Statistic { expr: standard.clone(), tilt: tilt(0), limit }];
        Some(Self {
            point: standard.clone(),
            standard,
            statistics,
            tilted_mass: cumulant(&tilt(0))?,
        })
    }

    pub fn log_mass(&self) -> Expr {
        self.at(&self.tilted_mass, &vec![0.0.into(); self.statistics.len()])
    }

    fn at(&self, expr: &Expr, tilts: &[Expr]) -> Expr {
        let pairs =
            self.statistics.iter().zip(tilts).map(|(s, value)| (s.tilt.clone(), value.clone()));
        Rewriter::replacing(pairs).substitute(expr)
    }

    /// The same law for a variable that is `outer` of this one's.
    fn through(self, inner: &Expr, outer: &Expr) -> Self {
        Self { point: outer.replace(inner, &self.point), ..self }
    }
}

impl Algebra {
    pub(super) fn kernel(&mut self, log_weight: &Expr, y: &Expr, set: &Set) -> Option<Kernel> {
        let [piece] = &set.0[..] else { return None };
        (piece.kind == PieceKind::Interval).then_some(())?;
        let (z, u) = (variable("z", y, Range::REAL), variable("u", y, Range::POSITIVE));
        let at = |point: &Expr| log_weight.replace(y, point);
        match (piece.low.is(f64::NEG_INFINITY), piece.high.is(f64::INFINITY)) {
            (true, true) => self.normal_kernel(&at(&z), &z).or_else(|| {
                Some(self.power_kernel(&(at(&u.log()) - u.log()), &u)?.through(&u, &u.log()))
            }),
            (false, false) => {
                let (v, width) =
                    (variable("v", y, Range::open(0.0, 1.0)), &piece.high - &piece.low);
                let point = &piece.low + &width * &v;
                Some(self.beta_kernel(&(at(&point) + width.log()), &v)?.through(&v, &point))
            }
            (is_below, _) => {
                let point = if is_below { &piece.high - &u } else { &piece.low + &u };
                let kernel = self.power_kernel(&at(&point), &u).or_else(|| {
                    let on_log_scale = at(&point).replace(&u, z.exp()) + &z;
                    Some(self.normal_kernel(&on_log_scale, &z)?.through(&z, &z.exp()))
                })?;
                Some(kernel.through(&u, &point))
            }
        }
    }

    /// The constant term and then the coefficients, if `expr` is linear in the statistics.
    fn linear_in<const N: usize>(
        &mut self,
        expr: &Expr,
        v: &Expr,
        basis: [Expr; N],
    ) -> Option<[Expr; N]> {
        self.combination(expr, &basis, &|atom| atom.contains(v))?.try_into().ok()
    }

    pub(super) fn assume(&mut self, positive: &Expr) -> Option<()> {
        let ratio = self.normal(positive)?;
        self.assume_positive(&ratio)
    }

    fn normal_kernel(&mut self, log_weight: &Expr, z: &Expr) -> Option<Kernel> {
        let [level, slope, precision] =
            self.linear_in(log_weight, z, [1.0.into(), z.clone(), -z.pow(2.0) / 2.0])?;
        (precision.range().high > 0.0).then_some(())?;
        let spread = ((Expr::from(2.0) * PI).log() - precision.log()) / 2.0;
        Some(Kernel {
            standard: z.clone(),
            point: z.clone(),
            statistics: vec![Statistic { expr: z.clone(), tilt: tilt(0), limit: 1.0.into() }],
            tilted_mass: level + (slope + tilt(0)).pow(2.0) / (precision * 2.0) + spread,
        })
    }

    fn gamma_kernel(&mut self, log_weight: &Expr, v: &Expr) -> Option<Kernel> {
        let [level, shape, rate] =
            self.linear_in(&(log_weight + v.log()), v, [1.0.into(), v.log(), -v])?;
        let (shape, rate) = (shape + tilt(0), rate - tilt(1));
        let mass = level + shape.apply(Unary::Lgamma) - &shape * rate.log();
        self.family(v, [(v.log(), shape), (v.clone(), rate)], mass)
    }

    fn beta_kernel(&mut self, log_weight: &Expr, v: &Expr) -> Option<Kernel> {
        let logs = [v.log(), v.complement().log()];
        let basis = [1.0.into(), logs[0].clone(), logs[1].clone()];
        let [level, a, b] = self.linear_in(&(log_weight + &logs[0] + &logs[1]), v, basis)?;
        let (a, b, lgamma) = (a + tilt(0), b + tilt(1), |x: &Expr| x.apply(Unary::Lgamma));
        let mass = level + lgamma(&a) + lgamma(&b) - lgamma(&(&a + &b));
        let [first, second] = logs;
        self.family(v, [(first, a), (second, b)], mass)
    }

    /// A proper density has positive limits, whatever the declarations say.
    fn family(&mut self, v: &Expr, limits: [(Expr, Expr); 2], tilted_mass: Expr) -> Option<Kernel> {
        let mut statistics = vec![];
        for (position, (expr, limit)) in (0..).zip(limits) {
            let untilted = self.reduce(&limit.replace(&tilt(position), 0.0))?;
            (untilted.range().high > 0.0).then_some(())?;
            self.assume(&untilted)?;
            statistics.push(Statistic { expr, tilt: tilt(position), limit });
        }
        Some(Kernel { standard: v.clone(), point: v.clone(), statistics, tilted_mass })
    }

    /// On the half line: `u^a*exp(-w)` or `u^a*(1 + w)^b`, where `w` is a multiple of a power of `u`.
    fn power_kernel(&mut self, log_weight: &Expr, u: &Expr) -> Option<Kernel> {
        let (varies, log) = (|atom: &Expr| atom.contains(u), self.normal(&u.log())?);
        let mut terms = self.terms(log_weight, &varies)?;
        terms.retain(|term| term.1 != log && term.1 != Ratio::number(1));
        let [(coefficient, monomial)] = &terms[..] else { return None };
        let (coefficient, monomial) = (self.written_out(coefficient)?, self.written_out(monomial)?);
        let odds = match (monomial.as_unary(Unary::Log), monomial.as_unary(Unary::Softplus)) {
            (Some(sum), _) => {
                let constant =
                    self.terms(sum, &varies)?.into_iter().find(|t| t.1 == Ratio::number(1))?;
                Some(sum / self.written_out(&constant.0)? - 1.0)
            }
            (_, log_odds) => log_odds.map(Expr::exp),
        };
        let w = self.reduce(&odds.clone().unwrap_or_else(|| -coefficient * monomial))?;
        let power = self.reduce(&(u * w.derivative(u) / &w)).filter(|power| !varies(power))?;
        let unit = self.reduce(&w.replace(u, 1.0)).filter(|unit| unit.range().high > 0.0)?;
        self.assume(&unit)?;
        let v =
            variable("w", u, if odds.is_some() { Range::open(0.0, 1.0) } else { Range::POSITIVE });
        let rest = if odds.is_some() { v.complement().log() } else { 0.0.into() };
        let log_point = (v.log() - &rest - unit.log()) / &power;
        let log_slope = &log_point - power.apply(Unary::Abs).log() - v.log() - rest;
        let changed = log_weight.replace(u, log_point.exp()) + log_slope;
        let kernel = match odds {
            Some(_) => self.beta_kernel(&changed, &v)?,
            None => self.gamma_kernel(&changed, &v)?,
        };
        Some(kernel.through(&v, &log_point.exp()))
    }

    /// The mean of `expr` when `y` follows the kernel, if that of each of its terms is known to exist.
    pub(super) fn kernel_mean(&mut self, kernel: &Kernel, y: &Expr, expr: &Expr) -> Option<Expr> {
        let standard = expr.replace(y, &kernel.point);
        let mut sum = Ratio::default();
        for (coefficient, monomial) in
            self.terms(&standard, &|atom| atom.contains(&kernel.standard))?
        {
            let moment = self.moment(kernel, &monomial)?;
            sum = self.add_product(&sum, &coefficient, &moment)?;
        }
        self.written_out(&sum)
    }

    /// Powers of the statistics are derivatives in the tilts; any other factor must be a tilt.
    fn moment(&mut self, kernel: &Kernel, monomial: &Ratio) -> Option<Ratio> {
        let (mut sign, factors) = self.factors(monomial)?;
        let basis: Vec<Expr> = kernel.statistics.iter().map(|s| s.expr.clone()).collect();
        let normal: Vec<Ratio> = basis.iter().map(|s| self.normal(s)).collect::<Option<_>>()?;
        let (mut polynomial, mut exponent, mut degree) = (Expr::from(1.0), Expr::from(0.0), 0);
        for (factor, power) in factors {
            if let Some(position) = normal.iter().position(|s| *s == factor).filter(|_| power > 0) {
                degree = Some(degree + power).filter(|&degree| degree <= HIGHEST_MOMENT)?;
                let tilt = &kernel.statistics[position].tilt;
                let slope = kernel.tilted_mass.derivative(tilt);
                for _ in 0..power {
                    polynomial = polynomial.derivative(tilt) + &polynomial * &slope;
                }
            } else {
                let is_positive = self.is_positive(&factor);
                let size = if is_positive { factor } else { factor.negated() };
                self.is_positive(&size).then_some(())?;
                sign *= Rational::from(if is_positive || power % 2 == 0 { 1 } else { -1 });
                exponent = exponent + self.written_out(&size)?.log() * f64::from(power);
            }
        }
        let basis: Vec<Expr> = basis.into_iter().chain([1.0.into()]).collect();
        let mut tilts =
            self.combination(&exponent, &basis, &|atom| atom.contains(&kernel.standard))?;
        let level = tilts.pop()?;
        for statistic in &kernel.statistics {
            let limit = self.normal(&kernel.at(&statistic.limit, &tilts))?;
            self.is_positive(&limit).then_some(())?;
        }
        let gain = level + (kernel.at(&kernel.tilted_mass, &tilts) - kernel.log_mass());
        let moment = self.normal(&(kernel.at(&polynomial, &tilts) * gain.exp()))?;
        self.multiply(&moment, &Ratio::number(sign))
    }
}
