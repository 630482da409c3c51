//! Linear systems whose entries are normal forms.

use std::collections::BTreeMap;

use super::Algebra;
use super::collect::Varies;
use super::poly::{Monomial, Poly};
use super::ratio::Ratio;
use crate::expr::Expr;

pub struct Solution {
    /// For each right-hand side, the unknowns. Those that the system leaves free are zero.
    pub columns: Vec<Vec<Ratio>>,
    pub is_unique: bool,
}

impl Algebra {
    /// Each row holds the coefficients of the unknowns and then the right-hand sides. A pivot
    /// counts as non-zero unless it is zero identically.
    pub(super) fn solve(&mut self, mut rows: Vec<Vec<Ratio>>, unknowns: usize) -> Option<Solution> {
        let mut pivots = vec![];
        for column in 0..unknowns {
            let open = (pivots.len()..rows.len()).filter(|&row| !rows[row][column].is_zero());
            let Some(best) = open.min_by_key(|&row| rows[row][column].term_count()) else {
                continue;
            };
            let row = rows.remove(best);
            let scale = self.whole_power(&row[column], -1)?;
            let row: Vec<Ratio> =
                row.iter().map(|x| self.multiply(x, &scale)).collect::<Option<_>>()?;
            for other in rows.iter_mut().filter(|other| !other[column].is_zero()) {
                let times = other[column].negated();
                for (entry, own) in other.iter_mut().zip(&row) {
                    *entry = self.add_product(entry, &times, own)?;
                }
            }
            rows.insert(pivots.len(), row);
            pivots.push(column);
        }
        rows[pivots.len()..].iter().flatten().all(Ratio::is_zero).then_some(())?;
        let solution = |side: usize| {
            let mut column = vec![Ratio::default(); unknowns];
            pivots.iter().zip(&rows).for_each(|(&pivot, row)| column[pivot] = row[side].clone());
            column
        };
        let columns = (unknowns..rows.first()?.len()).map(solution).collect();
        Some(Solution { columns, is_unique: pivots.len() == unknowns })
    }

    /// Coefficients that do not vary, with which `basis` adds up to `target`.
    pub(super) fn combination(
        &mut self,
        target: &Expr,
        basis: &[Expr],
        varies: Varies,
    ) -> Option<Vec<Expr>> {
        let all: Vec<Ratio> =
            basis.iter().chain([target]).map(|e| self.normal(e)).collect::<Option<_>>()?;
        let moves = self.varying_atoms(&all, varies);
        let is_moving = |factor: &Poly| factor.atoms().iter().any(|&atom| moves[atom]);
        // Over a common denominator, different monomials are independent.
        let mut common: BTreeMap<&Poly, i32> = BTreeMap::new();
        for (factor, power) in
            all.iter().flat_map(|ratio| &ratio.bottom).filter(|f| is_moving(&f.0))
        {
            let highest = common.entry(factor).or_default();
            *highest = (*highest).max(*power);
        }
        let mut rows: BTreeMap<Monomial, Vec<Ratio>> = BTreeMap::new();
        for (column, ratio) in all.iter().enumerate() {
            let cleared = common.iter().try_fold(ratio.clone(), |product, (factor, power)| {
                self.times_power(&product, &(*factor).clone().into(), *power)
            })?;
            let varying =
                |monomial: &Monomial| monomial.only(|atom| moves.get(atom) != Some(&false));
            for (monomial, group) in cleared.top.grouped(varying) {
                let entry =
                    self.fraction(group.over_monomial(&monomial), cleared.bottom.clone())?;
                rows.entry(monomial).or_insert_with(|| vec![Ratio::default(); all.len()])[column] =
                    entry;
            }
        }
        let rows = rows.into_values().chain([vec![Ratio::default(); all.len()]]).collect();
        let found = self.solve(rows, basis.len())?.columns.pop()?;
        let found: Vec<Expr> = found.iter().map(|c| self.written_out(c)).collect::<Option<_>>()?;
        (!found.iter().any(varies)).then_some(found)
    }
}
