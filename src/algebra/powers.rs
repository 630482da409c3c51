//! Normal forms of powers, exponentials and logarithms. A product is split only into factors that
//! are known to be positive.

use num_traits::{One, Signed};

use super::Algebra;
use super::atom::Kind;
use super::poly::{AtomId, Monomial, Poly, Rational};
use super::ratio::Ratio;
use crate::expr::{Expr, Real, Unary};

/// A power is multiplied out if its numerator and denominator are at most this.
const HIGHEST_EXPANDED: i128 = 32;

/// The numerator and the denominator.
fn small(power: Rational) -> Option<(i32, i32)> {
    let fits = power.numer().abs() <= HIGHEST_EXPANDED && *power.denom() <= HIGHEST_EXPANDED;
    fits.then(|| (*power.numer() as i32, *power.denom() as i32))
}

impl Algebra {
    pub(super) fn power(&mut self, base: &Ratio, power: Rational) -> Option<Ratio> {
        let (times, order) = small(power)?;
        if order == 1 || base.is_zero() {
            return self.whole_power(base, times);
        }
        let (mut parts, rest) = self.positive_parts(base)?;
        let mut product = Ratio::number(1);
        match self.square_root(&rest).filter(|_| order == 2) {
            Some(root) => product = self.whole_power(&root, times)?,
            None => parts.push((rest, 1)),
        }
        for (part, count) in parts {
            let root = self.root(&part, order)?;
            product = self.times_power(&product, &root, count * times)?;
        }
        Some(product)
    }

    /// The root of a perfect square.
    fn square_root(&mut self, square: &Ratio) -> Option<Ratio> {
        let (sign, factors) = self.factors(square)?;
        (sign.is_one() && factors.iter().all(|factor| factor.1 % 2 == 0)).then_some(())?;
        let root = (factors.iter())
            .try_fold(Ratio::number(1), |root, f| self.times_power(&root, &f.0, f.1 / 2))?;
        self.apply(Unary::Abs, &root)
    }

    fn root(&mut self, base: &Ratio, order: i32) -> Option<Ratio> {
        if *base == Ratio::number(1) {
            return Some(base.clone());
        }
        let shown = self.present(base)?;
        let expr = match order {
            2 => shown.apply(Unary::Sqrt),
            _ => shown.pow(Expr::from(1.0) / f64::from(order)),
        };
        Some(self.atom(expr, Kind::Root(base.clone()), Some((order, base.clone()))))
    }

    /// One factor for each term of the exponent.
    pub(super) fn exp(&mut self, exponent: &Ratio) -> Option<Ratio> {
        let mut product = Ratio::number(1);
        for (monomial, value) in exponent.top.terms() {
            let mut times = if small(*value).is_some() { *value } else { value.signum() };
            let unit = Poly::term(monomial.clone(), value / times);
            let unit = self.fraction(unit, exponent.bottom.clone())?;
            let undone = |f| unit.as_atom().and_then(|atom| self.argument_of(atom, f)).cloned();
            let base = match (undone(Unary::Log), undone(Unary::Softplus)) {
                (Some(argument), _) => argument,
                (_, Some(argument)) => {
                    let odds = self.exp(&argument)?;
                    self.add(&odds, &Ratio::number(1))?
                }
                _ => {
                    // Of `exp(a)` and `exp(-a)`, the one met first is the atom.
                    let [own, mirror] = [unit.clone(), unit.negated()]
                        .map(|unit| self.find(&Kind::Applied(Unary::Exp, unit)).is_some());
                    let turns = mirror || !own && times.is_negative();
                    times = if turns { -times } else { times };
                    self.applied(Unary::Exp, &if turns { unit.negated() } else { unit })?
                }
            };
            let factor = self.power(&base, times)?;
            product = self.multiply(&product, &factor)?;
        }
        Some(product)
    }

    pub(super) fn log(&mut self, x: &Ratio) -> Option<Ratio> {
        if let Some((_, log_odds)) = self.as_one_plus_odds(x) {
            return self.apply(Unary::Softplus, &log_odds);
        }
        let (mut parts, rest) = self.positive_parts(x)?;
        match rest.top.terms() {
            _ if rest == Ratio::number(1) => {}
            [(monomial, _)] if monomial.0.iter().all(|f| f.1 < 0) && rest.as_number().is_none() => {
                parts.push((self.whole_power(&rest, -1)?, -1));
            }
            _ => parts.push((rest, 1)),
        }
        parts.iter().try_fold(Ratio::default(), |sum, (part, power)| {
            let log = self.log_of_factor(part)?;
            self.add_product(&sum, &log, &Ratio::number(i128::from(*power)))
        })
    }

    fn log_of_factor(&mut self, factor: &Ratio) -> Option<Ratio> {
        match factor.as_atom().map(|atom| self.atoms[atom].clone()).map(|a| (a.kind, a.cycle)) {
            Some((Kind::Applied(Unary::Exp, exponent), _)) => Some(exponent),
            Some((Kind::Root(base), Some((order, _)))) => {
                let log = self.log(&base)?;
                self.divide(&log, &Ratio::number(i128::from(order)))
            }
            _ => self.applied(Unary::Log, factor),
        }
    }

    /// Whether the atom is an exponential, or a root of one.
    pub(super) fn is_exponential(&self, atom: AtomId) -> bool {
        match &self.atoms[atom].kind {
            Kind::Root(base) => base.as_atom().is_some_and(|base| self.is_exponential(base)),
            kind => matches!(kind, Kind::Applied(Unary::Exp, _)),
        }
    }

    /// `exp(a)` and `a`, if `x` is `1 + exp(a)`.
    fn as_one_plus_odds(&mut self, x: &Ratio) -> Option<(Monomial, Ratio)> {
        let ([first, second], [], false) = (x.top.terms(), &x.bottom[..], self.is_proving) else {
            return None;
        };
        let (odds, one) = if first.0.0.is_empty() { (second, first) } else { (first, second) };
        let is_odds = odds.1.is_one() && odds.0.0.iter().all(|f| self.is_exponential(f.0));
        (is_odds && one.1.is_one() && one.0.0.is_empty()).then_some(())?;
        let log_odds = self.log(&odds.0.clone().into())?;
        // A power such as `(dose/c)^h` reads better as it is.
        let has_log =
            log_odds.top.atoms().iter().any(|&a| self.argument_of(a, Unary::Log).is_some());
        (!has_log).then(|| (odds.0.clone(), log_odds))
    }

    /// A quotient by `1 + exp(a)`, in terms of `expit(a)`.
    pub(super) fn logistic_quotient(&mut self, top: &Ratio, bottom: &Ratio) -> Option<Ratio> {
        let (odds, log_odds) = self.as_one_plus_odds(bottom)?;
        let chance = self.apply(Unary::Expit, &log_odds)?;
        let has_odds =
            |monomial: &Monomial| odds.0.iter().all(|f| monomial.power_of(f.0) * f.1 > 0);
        let mut sum = Ratio::default();
        for (has_odds, group) in top.top.grouped(has_odds) {
            let (group, share) = match has_odds {
                true => (group.over_monomial(&odds), chance.clone()),
                false => (group, self.complement(&chance)?),
            };
            let group = self.fraction(group, top.bottom.clone())?;
            sum = self.add_product(&sum, &group, &share)?;
        }
        Some(sum)
    }
}
