//! The normal form, a polynomial over a product of factors, and its arithmetic.

use num_traits::One;

use super::Algebra;
use super::atom::Kind;
use super::factor::{Factored, factor};
use super::poly::{AtomId, Monomial, Poly, Rational};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ratio {
    pub top: Poly,
    /// Primitive polynomials in increasing order, with positive powers. None divides the top.
    pub bottom: Vec<(Poly, i32)>,
}

impl From<Poly> for Ratio {
    fn from(top: Poly) -> Self {
        Self { top, bottom: vec![] }
    }
}

impl From<Monomial> for Ratio {
    fn from(monomial: Monomial) -> Self {
        Poly::term(monomial, Rational::one()).into()
    }
}

impl Ratio {
    pub fn number(value: impl Into<Rational>) -> Self {
        Poly::number(value).into()
    }

    pub fn is_zero(&self) -> bool {
        self.top.is_zero()
    }

    pub fn as_number(&self) -> Option<Rational> {
        self.top.as_number().filter(|_| self.bottom.is_empty())
    }

    pub fn as_atom(&self) -> Option<AtomId> {
        let atom = self.top.terms().first()?.0.0.first()?.0;
        (*self == Poly::atom(atom).into()).then_some(atom)
    }

    pub fn negated(&self) -> Self {
        Self { top: self.top.negated(), bottom: self.bottom.clone() }
    }

    pub fn polys(&self) -> impl Iterator<Item = &Poly> {
        std::iter::once(&self.top).chain(self.bottom.iter().map(|factor| &factor.0))
    }

    pub fn term_count(&self) -> usize {
        self.polys().map(|poly| poly.terms().len()).sum()
    }

    fn power_below(&self, factor: &Poly) -> i32 {
        self.bottom.iter().find(|own| own.0 == *factor).map_or(0, |own| own.1)
    }
}

/// The factors of both denominators, with their powers joined.
fn joined(a: &Ratio, b: &Ratio, join: fn(i32, i32) -> i32) -> Vec<(Poly, i32)> {
    let both = a.bottom.iter().chain(&b.bottom);
    let mut all: Vec<_> =
        both.map(|(f, _)| (f.clone(), join(a.power_below(f), b.power_below(f)))).collect();
    all.sort();
    all.dedup();
    all
}

impl Algebra {
    pub(super) fn add(&mut self, a: &Ratio, b: &Ratio) -> Option<Ratio> {
        if a.is_zero() || b.is_zero() {
            return Some(if a.is_zero() { b } else { a }.clone());
        }
        let (bottom, work) = (joined(a, b, i32::max), &mut self.work);
        let mut top = Poly::default();
        for side in [a, b] {
            let widened = bottom.iter().try_fold(side.top.clone(), |top, (factor, power)| {
                top.times(&factor.power(power - side.power_below(factor), work)?, work)
            })?;
            top = if top.is_zero() { widened } else { top.plus(&widened, work)? };
        }
        self.fraction(top, bottom)
    }

    pub(super) fn subtract(&mut self, a: &Ratio, b: &Ratio) -> Option<Ratio> {
        self.add(a, &b.negated())
    }

    pub(super) fn complement(&mut self, a: &Ratio) -> Option<Ratio> {
        self.subtract(&Ratio::number(1), a)
    }

    pub(super) fn multiply(&mut self, a: &Ratio, b: &Ratio) -> Option<Ratio> {
        let top = a.top.times(&b.top, &mut self.work)?;
        self.fraction(top, joined(a, b, i32::saturating_add))
    }

    /// `sum + a*b`.
    pub(super) fn add_product(&mut self, sum: &Ratio, a: &Ratio, b: &Ratio) -> Option<Ratio> {
        let product = self.multiply(a, b)?;
        self.add(sum, &product)
    }

    pub(super) fn divide(&mut self, a: &Ratio, b: &Ratio) -> Option<Ratio> {
        self.times_power(a, b, -1)
    }

    /// `a * base^power`.
    pub(super) fn times_power(&mut self, a: &Ratio, base: &Ratio, power: i32) -> Option<Ratio> {
        let base = if power < 0 { self.inverse(base)? } else { base.clone() };
        (0..power.unsigned_abs()).try_fold(a.clone(), |product, _| self.multiply(&product, &base))
    }

    pub(super) fn whole_power(&mut self, base: &Ratio, power: i32) -> Option<Ratio> {
        self.times_power(&Ratio::number(1), base, power)
    }

    fn inverse(&mut self, a: &Ratio) -> Option<Ratio> {
        let Factored { unit: (monomial, number), factors } = factor(&a.top, &mut self.work)?;
        let (start, work) = (Poly::number(number.recip()).over_monomial(&monomial), &mut self.work);
        let top =
            a.bottom.iter().try_fold(start, |top, f| top.times(&f.0.power(f.1, work)?, work))?;
        self.fraction(top, factors)
    }

    /// The normal form of a polynomial over sorted factors.
    pub(super) fn fraction(
        &mut self,
        mut top: Poly,
        mut bottom: Vec<(Poly, i32)>,
    ) -> Option<Ratio> {
        if top.is_zero() {
            return Some(Ratio::default());
        }
        for (factor, power) in &mut bottom {
            while *power > 0
                && let Some(quotient) = top.divide(factor, &mut self.work)
            {
                (top, *power) = (quotient, *power - 1);
            }
        }
        bottom.retain(|factor| factor.1 > 0);
        let mut powers = top.terms().iter().flat_map(|term| &term.0.0);
        let Some(&(atom, _)) = powers.find(|f| self.wraps(f.0, f.1) != 0) else {
            return Some(Ratio { top, bottom });
        };
        let (period, value) = self.atoms[atom].cycle.clone()?;
        let mut sum = Ratio::default();
        for (turns, group) in top.grouped(|monomial| self.wraps(atom, monomial.power_of(atom))) {
            let group = group.over_monomial(&Monomial::of(atom, turns * period));
            let group = self.fraction(group, vec![])?;
            let reduced = self.times_power(&group, &value, turns)?;
            sum = self.add(&sum, &reduced)?;
        }
        self.multiply(&sum, &Ratio { top: Poly::number(1), bottom })
    }

    /// How many times the atom's cycle can be taken out of this power of it.
    fn wraps(&self, atom: AtomId, power: i32) -> i32 {
        match (&self.atoms[atom].cycle, &self.atoms[atom].kind) {
            (None, _) => 0,
            (Some((period, _)), Kind::Root(_)) => power.div_euclid(*period),
            (Some((period, _)), _) => power.max(0) / period,
        }
    }
}
