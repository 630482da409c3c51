//! An expression in, a sum of coefficients times the monomials in whatever varies out.

use std::collections::BTreeMap;

use super::Algebra;
use super::poly::{AtomId, Monomial, Poly};
use super::ratio::Ratio;
use crate::expr::Expr;

pub type Varies<'a> = &'a dyn Fn(&Expr) -> bool;

impl Algebra {
    /// Pairs of a coefficient and a monomial whose products add up to `expr`. `varies` is asked
    /// about each atom, such as `y`, `log(y)` or `g(x)`, and must look inside it. The monomials are
    /// distinct, hold all that varies, and may have denominators; that of a constant term is 1.
    pub fn collect(&mut self, expr: &Expr, varies: Varies) -> Option<Vec<(Expr, Expr)>> {
        self.attempt(|own| {
            let terms = own.terms(expr, varies)?;
            terms.iter().map(|term| Some((own.present(&term.0)?, own.present(&term.1)?))).collect()
        })
    }

    pub(super) fn terms(&mut self, expr: &Expr, varies: Varies) -> Option<Vec<(Ratio, Ratio)>> {
        let ratio = self.normal(expr)?;
        self.separate(&ratio, varies)
    }

    /// Whether each atom so far is in `ratios` and varies.
    pub(super) fn varying_atoms(&self, ratios: &[Ratio], varies: Varies) -> Vec<bool> {
        let mut moves = vec![false; self.atoms.len()];
        for atom in ratios.iter().flat_map(Ratio::polys).flat_map(Poly::atoms) {
            moves[atom] = moves[atom] || varies(&self.atoms[atom].expr);
        }
        moves
    }

    pub(super) fn separate(
        &mut self,
        ratio: &Ratio,
        varies: Varies,
    ) -> Option<Vec<(Ratio, Ratio)>> {
        let moves = self.varying_atoms(std::slice::from_ref(ratio), varies);
        let (moving, fixed): (Vec<_>, Vec<_>) =
            ratio.bottom.iter().cloned().partition(|f| f.0.atoms().iter().any(|&a| moves[a]));
        let mut terms: BTreeMap<Ratio, Ratio> = BTreeMap::new();
        let mut waiting = vec![(ratio.top.clone(), moving)];
        while let Some((mut top, bottom)) = waiting.pop() {
            // Long division keeps a term such as `ate` from being spread over `1 - e(x)`.
            for (position, (factor, _)) in bottom.iter().enumerate() {
                let quotient = self.take_multiple(&mut top, factor, &moves)?;
                let mut lower = bottom.clone();
                lower[position].1 -= 1;
                lower.retain(|factor| factor.1 > 0);
                waiting.extend((!quotient.is_zero()).then_some((quotient, lower)));
            }
            for (monomial, group) in top.grouped(|monomial| monomial.only(|atom| moves[atom])) {
                let coefficient = self.fraction(group.over_monomial(&monomial), fixed.clone())?;
                let key = Ratio { bottom: bottom.clone(), ..monomial.into() };
                let earlier = terms.remove(&key).unwrap_or_default();
                terms.insert(key, self.add(&earlier, &coefficient)?);
            }
        }
        Some(terms.into_iter().rev().filter(|t| !t.1.is_zero()).map(|(m, c)| (c, m)).collect())
    }

    /// Divides by `factor` in a varying atom in which it is monic, and leaves the remainder in `top`.
    fn take_multiple(&mut self, top: &mut Poly, factor: &Poly, moves: &[bool]) -> Option<Poly> {
        let monic = |atom: AtomId| {
            let (degree, lead) = factor.by_power(atom).pop_last()?;
            Some((atom, degree, lead.as_number().filter(|_| moves[atom])?))
        };
        let mut quotient = Poly::default();
        let Some((atom, degree, lead)) = factor.atoms().into_iter().find_map(monic) else {
            return Some(quotient);
        };
        while let Some((power, high)) = top.by_power(atom).pop_last().filter(|t| t.0 >= degree) {
            let step = Poly::term(Monomial::of(atom, power - degree), lead.recip());
            let step = high.times(&step, &mut self.work)?;
            *top = top.plus(&step.times(factor, &mut self.work)?.negated(), &mut self.work)?;
            quotient = quotient.plus(&step, &mut self.work)?;
        }
        Some(quotient)
    }
}
