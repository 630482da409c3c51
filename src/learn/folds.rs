//! Rows, their groups and their strata in; a seeded division into folds out.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::SliceRandom;

#[derive(Clone, Debug)]
pub struct Folds {
    /// The fold of each row.
    pub of_row: Vec<u32>,
    /// The rows of each fold, in order.
    pub rows: Vec<Vec<usize>>,
}

impl Folds {
    /// The folds as they are numbered, from 0.
    pub fn new(of_row: Vec<u32>) -> Self {
        let mut rows = vec![vec![]; of_row.iter().max().map_or(0, |&last| last as usize + 1)];
        of_row.iter().enumerate().for_each(|(row, &fold)| rows[fold as usize].push(row));
        Self { of_row, rows }
    }

    /// Deals the rows of each stratum evenly. With `groups`, numbered from 0, it deals whole groups,
    /// each in the largest stratum of its rows.
    pub fn deal(count: usize, strata: &[u64], groups: Option<&[u32]>, seed: u64) -> Self {
        crate::cancel::check();
        let group = |row: usize| groups.map_or(row, |groups| groups[row] as usize);
        let units = (0..strata.len()).map(group).max().map_or(0, |last| last + 1);
        let (mut kinds, mut sizes) = (vec![0; units], vec![0_usize; units]);
        for (row, &stratum) in strata.iter().enumerate() {
            kinds[group(row)] = stratum.max(kinds[group(row)]);
            sizes[group(row)] += 1;
        }
        let mut order: Vec<usize> = (0..units).filter(|&unit| sizes[unit] > 0).collect();
        order.shuffle(&mut Rng::seed_from_u64(seed));
        order.sort_by_key(|&unit| kinds[unit]);
        let mut of_unit = vec![0; units];
        order.iter().enumerate().for_each(|(turn, &unit)| of_unit[unit] = (turn % count) as u32);
        Self::new((0..strata.len()).map(|row| of_unit[group(row)]).collect())
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// The rows outside a fold.
    pub(super) fn training(&self, fold: usize) -> Vec<usize> {
        (0..self.of_row.len()).filter(|&row| self.of_row[row] as usize != fold).collect()
    }
}
