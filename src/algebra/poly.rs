//! Exact arithmetic on polynomials in numbered atoms, whose powers may be negative.
//!
//! Here and in the modules above, `None` means giving up: the work ran out, or a number overflowed.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;

use num_traits::{CheckedAdd, CheckedMul, One, Signed, Zero};

pub type Rational = num_rational::Ratio<i128>;
pub type AtomId = usize;

const HIGHEST_POWER: i32 = 4096;

/// What is left of a budget, in units of about one operation on a term.
pub struct Work(pub usize);

impl Work {
    pub fn spend(&mut self, amount: usize) -> Option<()> {
        crate::cancel::check();
        let left = self.0.checked_sub(amount);
        self.0 = left.unwrap_or(0);
        left.map(drop)
    }
}

/// Keeps clear of the one integer that cannot be negated.
fn bounded(number: Rational) -> Option<Rational> {
    (*number.numer() != i128::MIN).then_some(number)
}

fn add(a: &Rational, b: &Rational) -> Option<Rational> {
    if a.is_integer() && b.is_integer() {
        return bounded(i128::checked_add(*a.numer(), *b.numer())?.into());
    }
    bounded(a.checked_add(b)?)
}

pub fn multiply(a: &Rational, b: &Rational) -> Option<Rational> {
    if a.is_integer() && b.is_integer() {
        return bounded(i128::checked_mul(*a.numer(), *b.numer())?.into());
    }
    bounded(a.checked_mul(b)?)
}

pub fn approximate(number: &Rational) -> f64 {
    *number.numer() as f64 / *number.denom() as f64
}

pub fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// Atoms in increasing order, each with a power other than zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Monomial(pub Vec<(AtomId, i32)>);

impl Monomial {
    pub fn of(atom: AtomId, power: i32) -> Self {
        Self(if power == 0 { vec![] } else { vec![(atom, power)] })
    }

    pub fn power_of(&self, atom: AtomId) -> i32 {
        self.0.iter().find(|factor| factor.0 == atom).map_or(0, |factor| factor.1)
    }

    /// Each atom of either monomial, with its power in both.
    fn aligned<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (AtomId, i32, i32)> + 'a {
        let (mut left, mut right) = (self.0.iter().peekable(), other.0.iter().peekable());
        std::iter::from_fn(move || {
            let atom = left.peek().into_iter().chain(right.peek()).map(|factor| factor.0).min()?;
            let [a, b] = [&mut left, &mut right]
                .map(|side| side.next_if(|factor| factor.0 == atom).map_or(0, |factor| factor.1));
            Some((atom, a, b))
        })
    }

    fn merge(&self, other: &Self, join: fn(i32, i32) -> i32) -> Self {
        let joined = self.aligned(other).map(|(atom, a, b)| (atom, join(a, b)));
        Self(joined.filter(|factor| factor.1 != 0).collect())
    }

    pub fn times(&self, other: &Self) -> Self {
        self.merge(other, i32::saturating_add)
    }

    pub fn over(&self, other: &Self) -> Self {
        self.merge(other, i32::saturating_sub)
    }

    /// The part in the atoms that `keep` accepts.
    pub fn only(&self, keep: impl Fn(AtomId) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|factor| keep(factor.0)).collect())
    }
}

/// Lexicographic in the powers, an order that multiplication keeps.
impl Ord for Monomial {
    fn cmp(&self, other: &Self) -> Ordering {
        let differing = self.aligned(other).find(|(_, a, b)| a != b);
        differing.map_or(Ordering::Equal, |(_, a, b)| a.cmp(&b))
    }
}

impl PartialOrd for Monomial {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub type Term = (Monomial, Rational);

/// Terms from the leading one down, none of them zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Poly(Rc<[Term]>);

impl Poly {
    pub fn term(monomial: Monomial, coefficient: Rational) -> Self {
        if coefficient.is_zero() { Self::default() } else { Self([(monomial, coefficient)].into()) }
    }

    pub fn number(value: impl Into<Rational>) -> Self {
        Self::term(Monomial::default(), value.into())
    }

    pub fn atom(atom: AtomId) -> Self {
        Self::term(Monomial::of(atom, 1), Rational::one())
    }

    pub fn from_terms(mut terms: Vec<Term>, work: &mut Work) -> Option<Self> {
        work.spend(terms.len() + 1)?;
        terms.sort_by(|a, b| b.0.cmp(&a.0));
        let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match merged.last_mut() {
                Some(last) if last.0 == term.0 => last.1 = add(&last.1, &term.1)?,
                _ if term.0.0.iter().any(|f| f.1.saturating_abs() > HIGHEST_POWER) => return None,
                _ => merged.push(term),
            }
        }
        merged.retain(|term| !term.1.is_zero());
        Some(Self(merged.into()))
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_number(&self) -> Option<Rational> {
        match self.terms() {
            [] => Some(Rational::zero()),
            [(monomial, value)] if monomial.0.is_empty() => Some(*value),
            _ => None,
        }
    }

    pub fn atoms(&self) -> Vec<AtomId> {
        let mut atoms: Vec<AtomId> = self.0.iter().flat_map(|t| &t.0.0).map(|f| f.0).collect();
        atoms.sort_unstable();
        atoms.dedup();
        atoms
    }

    pub fn negated(&self) -> Self {
        Self(self.0.iter().map(|(monomial, value)| (monomial.clone(), -value)).collect())
    }

    pub fn plus(&self, other: &Self, work: &mut Work) -> Option<Self> {
        Self::from_terms([self.terms(), other.terms()].concat(), work)
    }

    pub fn times(&self, other: &Self, work: &mut Work) -> Option<Self> {
        work.spend(self.0.len() * other.0.len())?;
        let mut terms = Vec::with_capacity(self.0.len() * other.0.len());
        for (a, b) in self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b))) {
            terms.push((a.0.times(&b.0), multiply(&a.1, &b.1)?));
        }
        Self::from_terms(terms, work)
    }

    pub fn power(&self, power: i32, work: &mut Work) -> Option<Self> {
        (0..power).try_fold(Self::number(1), |product, _| product.times(self, work))
    }

    /// The terms gathered by a key of their monomials.
    pub fn grouped<K: Ord>(&self, key: impl Fn(&Monomial) -> K) -> BTreeMap<K, Self> {
        let mut groups: BTreeMap<K, Vec<Term>> = BTreeMap::new();
        for term in self.terms() {
            groups.entry(key(&term.0)).or_default().push(term.clone());
        }
        groups.into_iter().map(|(key, terms)| (key, Self(terms.into()))).collect()
    }

    pub fn over_monomial(&self, divisor: &Monomial) -> Self {
        Self(self.0.iter().map(|(monomial, value)| (monomial.over(divisor), *value)).collect())
    }

    /// The coefficient of each power of `atom` that occurs.
    pub fn by_power(&self, atom: AtomId) -> BTreeMap<i32, Self> {
        let groups = self.grouped(|monomial| monomial.power_of(atom)).into_iter();
        groups.map(|(k, group)| (k, group.over_monomial(&Monomial::of(atom, k)))).collect()
    }

    /// The polynomial with `value` for `atom`, which must have no negative powers.
    pub fn substitute(&self, atom: AtomId, value: &Self, work: &mut Work) -> Option<Self> {
        self.by_power(atom).into_iter().try_fold(Self::default(), |sum, (power, coefficient)| {
            (power >= 0).then_some(())?;
            sum.plus(&value.power(power, work)?.times(&coefficient, work)?, work)
        })
    }

    /// The lowest power of each atom.
    fn common_monomial(&self) -> Monomial {
        let monomials = self.0.iter().map(|term| term.0.clone());
        monomials.reduce(|a, b| a.merge(&b, i32::min)).unwrap_or_default()
    }

    /// A term, and what is left: coprime whole coefficients, the first of them positive.
    pub fn primitive(&self, work: &mut Work) -> Option<(Term, Self)> {
        work.spend(2 * self.0.len())?;
        let (mut top, mut bottom) = (0, 1);
        for (_, value) in self.terms() {
            top = gcd(top, *value.numer());
            bottom = i128::checked_mul(bottom / gcd(bottom, *value.denom()), *value.denom())?;
        }
        let unit = Rational::new(top, bottom) * self.0.first()?.1.signum();
        let common = self.common_monomial();
        let rest = self.0.iter().map(|t| Some((t.0.over(&common), multiply(&t.1, &unit.recip())?)));
        let rest = Self(rest.collect::<Option<_>>()?);
        Some(((common, unit), rest))
    }

    /// The quotient by a primitive polynomial, if nothing remains.
    pub fn divide(&self, divisor: &Self, work: &mut Work) -> Option<Self> {
        work.spend(self.0.len())?;
        let (common, (lead, last)) =
            (self.common_monomial(), (divisor.0.first()?, divisor.0.last()?));
        let fits = |monomial: &Monomial| monomial.aligned(&common).all(|(_, a, b)| a >= b);
        let lowest = self.0.last()?.0.over(&last.0);
        (self.0.len() > 1 && fits(&lowest)).then_some(())?;
        let (mut rest, mut quotient) = (self.clone(), vec![]);
        while let Some((monomial, value)) = rest.0.first() {
            let term = (monomial.over(&lead.0), multiply(value, &lead.1.recip())?);
            (fits(&term.0) && term.0 >= lowest).then_some(())?;
            rest = rest.plus(&divisor.times(&Self::term(term.0.clone(), -term.1), work)?, work)?;
            quotient.push(term);
        }
        Some(Self(quotient.into()))
    }
}
