//! A normal form in, the shortest expression for it that a bounded search finds out.

use num_traits::{One, Signed};

use super::Algebra;
use super::atom::{Atom, Kind};
use super::factor::{Factored, factor};
use super::layout::{Product, sum_of};
use super::poly::{AtomId, Monomial, Poly, Rational};
use super::ratio::Ratio;
use crate::expr::{Expr, deep};

/// The most remembered sums that are tried as units of one expression.
const MOST_SUMS: usize = 16;

/// Up to this many terms, several ways of grouping them are compared.
const FEW_TERMS: usize = 10;

/// The work that one search may spend on alternatives.
const SEARCH_WORK: usize = 60_000;

/// The first of the shortest.
pub fn shortest_of(forms: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    forms.into_iter().min_by_key(Expr::tree_size)
}

impl Algebra {
    pub(super) fn present(&mut self, ratio: &Ratio) -> Option<Expr> {
        if let Some(known) = self.presented.get(ratio) {
            return Some(known.clone());
        }
        let floor = self.work.0.saturating_sub(SEARCH_WORK).max(self.work.0 / 2);
        let packed = self.with_sums_whole(ratio);
        let mut forms = vec![];
        forms.extend(self.written.get(ratio).cloned());
        let whole = packed.and_then(|packed| self.search(&packed, floor));
        if whole.is_none() || ratio.term_count() <= FEW_TERMS {
            forms.extend(self.search(ratio, floor));
        }
        let best = shortest_of(forms.into_iter().chain(whole))?;
        self.presented.insert(ratio.clone(), best.clone());
        Some(best)
    }

    /// The ratio with sums such as `y - mu` as atoms of their own, if that leaves fewer terms.
    fn with_sums_whole(&mut self, ratio: &Ratio) -> Option<Ratio> {
        let mut best = ratio.clone();
        while best.term_count() > 2 {
            self.work.spend(self.sums.len())?;
            let atoms: Vec<AtomId> = best.polys().flat_map(Poly::atoms).collect();
            let occurs = |sum: &&Poly| sum.atoms().iter().all(|atom| atoms.contains(atom));
            let sums: Vec<Poly> =
                self.sums.iter().filter(occurs).take(MOST_SUMS).cloned().collect();
            let packed = sums.iter().filter_map(|sum| self.pack(&best, sum));
            match packed.min_by_key(Ratio::term_count) {
                Some(packed) if packed.term_count() < best.term_count() => best = packed,
                _ => break,
            }
        }
        (best != *ratio).then_some(best)
    }

    /// Eliminates an atom that stands alone in `sum`, in favour of the sum itself.
    fn pack(&mut self, ratio: &Ratio, sum: &Poly) -> Option<Ratio> {
        let alone = sum.atoms().into_iter().filter_map(|atom| {
            let powers = sum.by_power(atom);
            let slope = powers.get(&1)?.as_number().filter(|_| powers.len() == 2)?;
            Some((atom, slope, powers.get(&0)?.clone()))
        });
        let (atom, slope, rest) =
            alone.min_by_key(|found| !self.atoms[found.0].expr.is_random())?;
        let expr = self.written.get(&sum.clone().into())?.clone();
        let whole = *self.whole_sums.entry(expr.clone()).or_insert(self.atoms.len());
        if whole == self.atoms.len() {
            self.atoms.push(Atom::new(expr, Kind::Opaque));
        }
        let value = Poly::atom(whole).plus(&rest.negated(), &mut self.work)?;
        let value = value.times(&Poly::number(slope.recip()), &mut self.work)?;
        let top = ratio.top.substitute(atom, &value, &mut self.work)?.into();
        ratio.bottom.iter().try_fold(top, |packed, (factor, power)| {
            let factor = factor.substitute(atom, &value, &mut self.work)?;
            self.times_power(&packed, &factor.into(), -power)
        })
    }

    /// Compares the factored form with sums of groups of terms, while more than `floor` work is left.
    fn search(&mut self, ratio: &Ratio, floor: usize) -> Option<Expr> {
        if let Some(known) = self.searched.get(ratio) {
            return Some(known.clone());
        } else if ratio.is_zero() {
            return Some(0.0.into());
        }
        self.work.spend(10 * ratio.term_count())?;
        let mut forms: Vec<Expr> = self.written.get(ratio).cloned().into_iter().collect();
        forms.extend(deep(|| self.products(ratio, floor))?);
        if ratio.top.terms().len() > 1 {
            for groups in self.groupings(&ratio.top) {
                if self.work.0 > floor || forms.is_empty() {
                    forms.extend(self.grouped_sum(groups, &ratio.bottom, floor));
                }
            }
            forms.extend(self.by_cases(ratio, floor));
        }
        let best = shortest_of(forms)?;
        self.searched.insert(ratio.clone(), best.clone());
        Some(best)
    }

    /// Term by term, by the data, with functions apart, and by the powers of the atoms that recur most.
    fn groupings(&self, poly: &Poly) -> Vec<Vec<Poly>> {
        let count = |atom| poly.terms().iter().filter(|term| term.0.power_of(atom) != 0).count();
        let mut atoms = poly.atoms();
        atoms.retain(|&atom| count(atom) > 1);
        atoms.sort_by_key(|&atom| {
            std::cmp::Reverse(count(atom) * self.atoms[atom].expr.tree_size())
        });
        let is_random = |atom: AtomId| self.atoms[atom].expr.is_random();
        let is_log = |atom: AtomId| self.argument_of(atom, crate::expr::Unary::Log).is_some();
        let by = |key: &dyn Fn(AtomId) -> bool| -> Vec<Poly> {
            poly.grouped(|monomial| monomial.only(key)).into_values().rev().collect()
        };
        let by_atom = atoms.iter().map(|&chosen| by(&|atom| atom == chosen));
        let tried = if poly.terms().len() <= FEW_TERMS { 3 } else { 1 };
        let mut all = vec![by(&|_| true)];
        let is_function = |atom: AtomId| matches!(self.atoms[atom].kind, Kind::Applied(..));
        let is_rational = |monomial: &Monomial| monomial.only(is_function).0.is_empty();
        let halves = poly.grouped(is_rational).into_values().collect();
        let others = [by(&is_random), by(&|atom| !is_log(atom)), halves];
        for groups in by_atom.filter(|groups| groups.len() > 1).take(tried).chain(others) {
            if groups.len() > 1 && !all.contains(&groups) {
                all.push(groups);
            }
        }
        all
    }

    fn grouped_sum(
        &mut self,
        groups: Vec<Poly>,
        bottom: &[(Poly, i32)],
        floor: usize,
    ) -> Option<Expr> {
        let parts = groups.into_iter().map(|group| {
            let part = self.fraction(group, bottom.to_vec())?;
            self.search(&part, floor)
        });
        Some(sum_of(&parts.collect::<Option<Vec<_>>>()?))
    }

    /// `d*a + (1 - d)*b` for an indicator `d`.
    fn by_cases(&mut self, ratio: &Ratio, floor: usize) -> Option<Expr> {
        let is_switch = |&atom: &AtomId| {
            self.atoms[atom].expr.range().is_indicator()
                && ratio.bottom.iter().all(|factor| !factor.0.atoms().contains(&atom))
        };
        let switch =
            ratio.top.atoms().into_iter().find(is_switch).filter(|_| self.work.0 > floor)?;
        let [on, off] = [1, 0].map(|value| {
            let top = ratio.top.substitute(switch, &Poly::number(value), &mut self.work)?;
            let case = self.fraction(top, ratio.bottom.clone())?;
            self.search(&case, floor)
        });
        let switch = &self.atoms[switch].expr;
        Some(sum_of(&[
            Product::of([switch.clone(), on?]),
            Product::of([switch.complement(), off?]),
        ]))
    }

    /// The factored form, and its variants with a number or an exponential moved into a bracket.
    fn products(&mut self, ratio: &Ratio, floor: usize) -> Option<Vec<Expr>> {
        let Factored { unit: (mut monomial, number), mut factors } =
            factor(&ratio.top, &mut self.work)?;
        if let Some(lowered) = self.with_root_below(ratio, &mut monomial) {
            let rest = self.search(&lowered, floor)?;
            let mut product = Product::default();
            self.put_monomial(&mut product, &monomial)?;
            return Some(vec![Product::of([rest, product.finish()])]);
        }
        let is_bare = monomial.0.is_empty() && number.abs().is_one() && ratio.bottom.is_empty();
        if is_bare && matches!(factors[..], [(_, 1)]) {
            return Some(vec![]);
        }
        factors.extend(ratio.bottom.iter().map(|(factor, power)| (factor.clone(), -power)));
        self.merge_conjugates(&mut factors)?;
        if is_bare && matches!(factors[..], [(_, 1)]) {
            return Some(vec![]);
        }
        let mut forms = vec![self.product(number, &monomial, &factors, floor)?];
        let simple = factors.iter().enumerate().filter(|(_, factor)| factor.1 == 1);
        let Some((host, _)) = simple.max_by_key(|(_, factor)| factor.0.terms().len()) else {
            return Some(forms);
        };
        let exponential = monomial.only(|atom| self.is_exponential(atom));
        for (moved, by) in [(exponential, Rational::one()), (Monomial::default(), number.abs())] {
            let mut factors = factors.clone();
            let (rest, unit) = (monomial.over(&moved), Poly::term(moved, by));
            factors[host].0 = factors[host].0.times(&unit, &mut self.work)?;
            let is_whole = rest.0.is_empty() && (number / by).abs().is_one() && factors.len() == 1;
            if unit != Poly::number(1) && !is_whole && self.work.0 > floor {
                forms.extend(self.product(number / by, &rest, &factors, floor));
            }
        }
        Some(forms)
    }

    /// Writes `sqrt(a)/a` as `1/sqrt(a)`: leaves only that root in `monomial`, and gives the rest.
    fn with_root_below(&mut self, ratio: &Ratio, monomial: &mut Monomial) -> Option<Ratio> {
        let weight = |ratio: &Ratio| {
            let powers = ratio.top.terms().iter().flat_map(|term| &term.0.0);
            let digits = ratio.top.terms().iter().filter(|term| !term.1.is_integer()).count();
            4 * ratio.term_count()
                + digits
                + powers.map(|f| f.1.unsigned_abs() as usize).sum::<usize>()
        };
        monomial.0.clone().into_iter().find_map(|(atom, power)| {
            let is_root =
                matches!(self.atoms[atom].kind, Kind::Root(_)) && !self.is_exponential(atom);
            let (order, base) = self.atoms[atom].cycle.clone().filter(|_| is_root)?;
            let top = ratio.top.over_monomial(&Monomial::of(atom, power));
            let rest = Ratio { top, bottom: ratio.bottom.clone() };
            let lowered = self.multiply(&rest, &base).filter(|new| weight(new) < weight(&rest))?;
            *monomial = Monomial::of(atom, power - order);
            Some(lowered)
        })
    }

    /// `1 - rho^2` is shorter than its factors.
    fn merge_conjugates(&mut self, factors: &mut Vec<(Poly, i32)>) -> Option<()> {
        for second in (1..factors.len()).rev() {
            for first in 0..second {
                let ((a, power), (b, other)) = (&factors[first], &factors[second]);
                if power == other && a.atoms() == b.atoms() {
                    let product = a.times(b, &mut self.work)?;
                    if product.terms().len() == 2 {
                        factors[first].0 = product;
                        factors.remove(second);
                        break;
                    }
                }
            }
        }
        Some(())
    }

    fn product(
        &mut self,
        mut number: Rational,
        monomial: &Monomial,
        factors: &[(Poly, i32)],
        floor: usize,
    ) -> Option<Expr> {
        let mut sums: Vec<(Ratio, i32, bool)> = vec![];
        for (factor, power) in factors {
            let (sum, is_firm) = self.oriented(factor.clone().into());
            number = if sum.top != *factor && power % 2 != 0 { -number } else { number };
            sums.push((sum, *power, is_firm));
        }
        let can_turn = |sum: &&mut (Ratio, i32, bool)| !sum.2 && sum.1 % 2 == 1;
        if let Some(sum) = sums.iter_mut().find(can_turn).filter(|_| number.is_negative()) {
            (sum.0, number) = (sum.0.negated(), -number);
        }
        let mut product = Product::number(number);
        self.put_monomial(&mut product, monomial)?;
        for (sum, power, _) in sums {
            product.put(self.search(&sum, floor)?, i128::from(power).into());
        }
        Some(product.finish())
    }

    /// The sum or its negative, whichever reads more naturally, and whether there is a firm reason.
    fn oriented(&mut self, sum: Ratio) -> (Ratio, bool) {
        let both = [sum.clone(), sum.negated()];
        let is_all_plus = |side: &Ratio| side.top.terms().iter().all(|term| term.1.is_positive());
        let firm = (both.iter().find(|side| is_all_plus(side)))
            .or_else(|| both.iter().find(|side| self.range(side).is_non_negative()))
            .or_else(|| both.iter().find(|side| self.written.contains_key(side)));
        if let Some(side) = firm {
            return (side.clone(), true);
        }
        // The data come first, as in `y - mu`.
        let rank = |monomial: &Monomial| {
            let exprs = || monomial.0.iter().map(|f| &self.atoms[f.0].expr);
            (!exprs().any(Expr::is_random), exprs().filter(|e| e.has_parameters()).count())
        };
        let first = sum.top.terms().iter().min_by_key(|term| rank(&term.0));
        (both[usize::from(first.is_some_and(|term| term.1.is_negative()))].clone(), false)
    }

    /// Roots join their bases, and all exponentials become one.
    fn put_monomial(&mut self, product: &mut Product, monomial: &Monomial) -> Option<()> {
        let exponential = monomial.only(|atom| self.is_exponential(atom));
        for &(atom, power) in &monomial.over(&exponential).0 {
            let (power, Atom { expr, kind, cycle, .. }) = (i128::from(power), &self.atoms[atom]);
            match (kind, cycle) {
                (Kind::Root(_), Some((order, _))) => {
                    product
                        .put(expr.args().first()?.clone(), Rational::new(power, (*order).into()));
                }
                _ => product.put(expr.clone(), power.into()),
            }
        }
        if !exponential.0.is_empty() {
            let exponent = self.log(&exponential.into())?;
            product.put_exponential(&self.present(&exponent)?);
        }
        Some(())
    }
}
