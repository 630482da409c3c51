//! Normal forms of functions of one argument: reflections, recurrences and special values.
//!
//! Of two related forms, such as `expit(a)` and `expit(-a)`, the one met first becomes the atom.

use std::f64::consts::PI;

use num_traits::{One, Signed};

use super::Algebra;
use super::atom::Kind;
use super::poly::{Poly, Rational, Term};
use super::ratio::Ratio;
use crate::expr::{Expr, Real, Unary};

/// The most steps of a gamma function's recurrence.
const MOST_STEPS: i128 = 12;

impl Algebra {
    pub(super) fn apply(&mut self, function: Unary, x: &Ratio) -> Option<Ratio> {
        use Unary::*;
        let one = Ratio::number(1);
        match function {
            Neg => Some(x.negated()),
            Frozen => Some(x.clone()),
            Exp => self.exp(x),
            Log => self.log(x),
            Sqrt => self.power(x, Rational::new(1, 2)),
            Log1p => self.add(&one, x).and_then(|sum| self.log(&sum)),
            Expm1 => self.exp(x).and_then(|power| self.subtract(&power, &one)),
            Abs | Sign => self.magnitude_or_sign(function, x),
            Lgamma | Polygamma(_) => self.gamma(function, x),
            Expit | NormalCdf if x.is_zero() => Some(Ratio::number(Rational::new(1, 2))),
            Expit | Softplus if self.is_log_of_product(x) => {
                let odds = self.exp(x)?;
                let total = self.add(&one, &odds)?;
                if function == Expit { self.divide(&odds, &total) } else { self.log(&total) }
            }
            Logit | NormalQuantile => {
                let inverse = if function == Logit { Expit } else { NormalCdf };
                let undone = x.as_atom().and_then(|atom| self.argument_of(atom, inverse));
                undone.cloned().or_else(|| self.applied(function, x))
            }
            LogNormalCdf => self.apply(NormalCdf, x).and_then(|chance| self.log(&chance)),
            Mills => {
                let (density, chance) = (self.apply(NormalPdf, x)?, self.apply(NormalCdf, x)?);
                self.divide(&density, &chance)
            }
            _ => self.reflected(function, x),
        }
    }

    /// Whether `x` is a sum of whole multiples of logarithms.
    fn is_log_of_product(&self, x: &Ratio) -> bool {
        let is_log = |(monomial, times): &Term| match monomial.0[..] {
            [(atom, 1)] => times.is_integer() && self.argument_of(atom, Unary::Log).is_some(),
            _ => false,
        };
        x.bottom.is_empty() && x.top.terms().iter().all(is_log)
    }

    /// The function of `x` as an atom, with no rule applied.
    pub(super) fn applied(&mut self, function: Unary, x: &Ratio) -> Option<Ratio> {
        let kind = Kind::Applied(function, x.clone());
        if let Some(known) = self.find(&kind) {
            return Some(known);
        }
        let expr = self.present(x)?.apply(function);
        if expr.constant().is_some() {
            return self.normal(&expr);
        }
        let square = match function {
            Unary::Abs => Some(self.whole_power(x, 2)?),
            Unary::Cos => {
                let sine = self.apply(Unary::Sin, x)?;
                Some(self.add_product(&Ratio::number(1), &sine, &sine.negated())?)
            }
            _ => None,
        };
        Some(self.atom(expr, kind, square.map(|square| (2, square))))
    }

    fn reflected(&mut self, function: Unary, x: &Ratio) -> Option<Ratio> {
        use Unary::*;
        let opposite = x.negated();
        let is_negative = x.top.terms().iter().all(|term| term.1.is_negative()) && !x.is_zero();
        let mirror = match self.find(&Kind::Applied(function, opposite.clone())) {
            Some(mirror) => mirror,
            None if is_negative && x.bottom.is_empty() => self.applied(function, &opposite)?,
            None => return self.applied(function, x),
        };
        match function {
            Expit | NormalCdf => self.complement(&mirror),
            Softplus => self.add(&mirror, x),
            Abs | Cos | Cosh | NormalPdf => Some(mirror),
            Sign | Sin | Tan | Atan | Sinh | Tanh | Erf => Some(mirror.negated()),
            _ => self.applied(function, x),
        }
    }

    fn magnitude_or_sign(&mut self, function: Unary, x: &Ratio) -> Option<Ratio> {
        if x.is_zero() {
            return Some(x.clone());
        }
        let (parts, rest) = self.positive_parts(x)?;
        let range = self.range(&rest);
        let is_settled = function == Unary::Abs || !range.may_be_zero();
        let of_rest = match (is_settled && range.low >= 0.0, is_settled && range.high <= 0.0) {
            (true, _) if function == Unary::Sign => Ratio::number(1),
            (_, true) if function == Unary::Sign => Ratio::number(-1),
            (true, _) => rest,
            (_, true) => rest.negated(),
            _ => self.reflected(function, &rest)?,
        };
        let mut scales = parts.iter().filter(|_| function == Unary::Abs);
        scales.try_fold(of_rest, |product, part| self.times_power(&product, &part.0, part.1))
    }

    /// `lgamma` or a polygamma, from its value a whole number of steps away.
    fn gamma(&mut self, function: Unary, x: &Ratio) -> Option<Ratio> {
        let Some((start, mut value, steps)) = self.gamma_start(function, x) else {
            return self.applied(function, x);
        };
        for step in steps.min(0)..steps.max(0) {
            let at = self.add(&start, &Ratio::number(step))?;
            let (rise, size) = match function {
                Unary::Polygamma(order) => {
                    let size =
                        (1..=order).try_fold(1, |n: i128, k| n.checked_mul(-i128::from(k)))?;
                    (self.whole_power(&at, -1 - i32::from(order))?, size)
                }
                _ => (self.log(&at)?, 1),
            };
            value = self.add_product(&value, &rise, &Ratio::number(size * steps.signum()))?;
        }
        Some(value)
    }

    /// A positive point where the value is known, that value, and the steps from there to `x`.
    fn gamma_start(&mut self, function: Unary, x: &Ratio) -> Option<(Ratio, Ratio, i128)> {
        self.is_positive(x).then_some(())?;
        if let Some(number) = x.as_number() {
            let steps =
                Some(number.ceil().to_integer() - 1).filter(|steps| *steps <= MOST_STEPS)?;
            let (start, pi) = (number - steps, Expr::from(PI));
            let value = match (function, start.is_one(), start == Rational::new(1, 2)) {
                (Unary::Lgamma, true, _) => Ratio::default(),
                (Unary::Lgamma, _, true) => self.normal(&(pi.log() / 2.0))?,
                (Unary::Polygamma(1), true, _) => self.normal(&(pi.pow(2.0) / 6.0))?,
                (Unary::Polygamma(1), _, true) => self.normal(&(pi.pow(2.0) / 2.0))?,
                (Unary::Polygamma(0), _, true) => {
                    self.normal(&(Expr::from(1.0).apply(function) - Expr::from(4.0).log()))?
                }
                _ => self.applied(function, &Ratio::number(start))?,
            };
            return Some((Ratio::number(start), value, steps));
        }
        (0..self.atoms.len()).find_map(|atom| {
            let start = self.argument_of(atom, function)?.clone();
            let steps = self.subtract(x, &start)?.as_number()?;
            (steps.is_integer()
                && steps.to_integer().abs() <= MOST_STEPS
                && self.is_positive(&start))
            .then(|| (start, Poly::atom(atom).into(), steps.to_integer()))
        })
    }
}
