//! Atoms: the subexpressions that the normal form treats as variables, and what is known of signs.

use num_traits::Signed;

use super::Algebra;
use super::factor::{Factored, factor, primes};
use super::poly::{AtomId, Poly, Rational, Term, approximate};
use super::ratio::Ratio;
use crate::expr::{Expr, Range, Unary};

#[derive(Clone)]
pub struct Atom {
    pub expr: Expr,
    pub kind: Kind,
    /// A power of the atom that equals something simpler, as `d^2 = d` for an indicator.
    pub cycle: Option<(i32, Ratio)>,
    /// Stands for the atom where only its range matters.
    bounds: Expr,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Opaque,
    Applied(Unary, Ratio),
    /// The root of this base, of the order of the atom's cycle.
    Root(Ratio),
    /// The indicator that this is positive.
    Above(Ratio),
    /// The indicator that this is zero.
    Tie(Ratio),
}

impl Atom {
    pub fn new(expr: Expr, kind: Kind) -> Self {
        Self { bounds: expr.clone(), expr, kind, cycle: None }
    }
}

impl Algebra {
    pub(super) fn atom(&mut self, expr: Expr, kind: Kind, cycle: Option<(i32, Ratio)>) -> Ratio {
        if let Some(known) = self.normal_forms.get(&expr) {
            return known.clone();
        }
        let (ratio, range) = (Ratio::from(Poly::atom(self.atoms.len())), expr.range());
        let own_cycle = match range {
            _ if range.is_indicator() => Some((2, ratio.clone())),
            Range { low: -1.0, high: 1.0, whole: true } => Some((3, ratio.clone())),
            _ => None,
        };
        self.atoms.push(Atom { cycle: cycle.or(own_cycle), ..Atom::new(expr.clone(), kind) });
        self.normal_forms.insert(expr, ratio.clone());
        ratio
    }

    pub(super) fn find(&mut self, kind: &Kind) -> Option<Ratio> {
        self.work.spend(self.atoms.len() / 32)?;
        self.atoms.iter().position(|atom| atom.kind == *kind).map(|atom| Poly::atom(atom).into())
    }

    /// The argument, if the atom is this function of it.
    pub(super) fn argument_of(&self, atom: AtomId, function: Unary) -> Option<&Ratio> {
        match &self.atoms[atom].kind {
            Kind::Applied(own, argument) if *own == function => Some(argument),
            _ => None,
        }
    }

    /// The normal form written out term by term, with no search for a short form.
    pub(super) fn written_out(&mut self, ratio: &Ratio) -> Option<Expr> {
        self.work.spend(8 * ratio.term_count())?;
        let expr = self.assemble(ratio, |atom| &atom.expr);
        self.normal_forms.entry(expr.clone()).or_insert_with(|| ratio.clone());
        Some(expr)
    }

    fn assemble(&self, ratio: &Ratio, leaf: fn(&Atom) -> &Expr) -> Expr {
        let raised = |product: Expr, base: &Expr, power: i32| match power {
            0.. => product * base.pow(f64::from(power)),
            _ => product / base.pow(f64::from(-power)),
        };
        let term = |(monomial, value): &Term| {
            let number = Expr::from(*value.numer() as f64) / *value.denom() as f64;
            monomial
                .0
                .iter()
                .fold(number, |product, f| raised(product, leaf(&self.atoms[f.0]), f.1))
        };
        let sum = |poly: &Poly| poly.terms().iter().map(term).sum::<Expr>();
        ratio.bottom.iter().fold(sum(&ratio.top), |product, f| raised(product, &sum(&f.0), -f.1))
    }

    pub(super) fn range(&mut self, ratio: &Ratio) -> Range {
        match (ratio.as_number(), ratio.as_atom()) {
            (Some(number), _) => Range::closed(approximate(&number), approximate(&number)),
            (_, Some(atom)) => self.atoms[atom].bounds.range(),
            _ if self.work.spend(8 * ratio.term_count()).is_none() => Range::REAL,
            _ => self.assemble(ratio, |atom| &atom.bounds).range(),
        }
    }

    pub(super) fn is_positive(&mut self, ratio: &Ratio) -> bool {
        self.range(ratio).is_positive()
            || self.assumed_positive.clone().iter().any(|assumed| {
                let excess = self.subtract(ratio, assumed);
                excess.is_some_and(|excess| self.range(&excess).is_non_negative())
            })
    }

    /// Takes it as given from now on, as for the scale of a distribution.
    pub(super) fn assume_positive(&mut self, ratio: &Ratio) -> Option<()> {
        let (_, rest) = self.positive_parts(ratio)?;
        if let ([(monomial, sign)], []) = (rest.top.terms(), &rest.bottom[..])
            && let [(atom, power)] = monomial.0[..]
            && sign.is_positive()
            && power % 2 != 0
        {
            self.atoms[atom].bounds = Expr::local("positive", atom as u64, Range::POSITIVE);
            if let Kind::Root(base) = self.atoms[atom].kind.clone() {
                self.assume_positive(&base)?;
            }
        } else if !self.is_positive(ratio) {
            self.assumed_positive.push(ratio.clone());
        }
        Some(())
    }

    /// The factors that are known to be positive, with their powers, and the product of the others.
    pub(super) fn positive_parts(&mut self, ratio: &Ratio) -> Option<(Vec<(Ratio, i32)>, Ratio)> {
        let (number, factors) = self.factors(ratio)?;
        let of = |whole: i128, sign: i32| {
            primes(whole.abs()).into_iter().map(move |(p, k)| (Ratio::number(p), sign * k))
        };
        let mut parts: Vec<_> = of(*number.numer(), 1).chain(of(*number.denom(), -1)).collect();
        let mut rest = Ratio::number(number.signum());
        for (factor, power) in factors {
            if self.is_positive(&factor) {
                parts.push((factor, power));
            } else if self.is_positive(&factor.negated()) {
                parts.push((factor.negated(), power));
                rest = if power % 2 == 0 { rest } else { rest.negated() };
            } else {
                rest = self.times_power(&rest, &factor, power)?;
            }
        }
        Some((parts, rest))
    }

    /// A number, and powers of atoms and of primitive polynomials.
    pub(super) fn factors(&mut self, ratio: &Ratio) -> Option<(Rational, Vec<(Ratio, i32)>)> {
        let Factored { unit: (monomial, number), factors } = factor(&ratio.top, &mut self.work)?;
        let atoms = monomial.0.iter().map(|&(atom, power)| (Poly::atom(atom), power));
        let below = ratio.bottom.iter().map(|(factor, power)| (factor.clone(), -power));
        Some((number, atoms.chain(factors).chain(below).map(|(f, k)| (f.into(), k)).collect()))
    }
}
