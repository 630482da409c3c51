//! A dictionary and folds in; each fold's Gram matrix and moments, and predictions, out.
//!
//! Features are made a block of rows at a time and never stored. Blocks are added in a fixed order,
//! so the number of threads cannot change a sum.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::Folds;
use super::dictionary::Dictionary;
use crate::eval::{BLOCK, accumulate};
use crate::linalg::{Matrix, Vector};

/// The most values of factors that are kept between passes.
const MOST_KEPT: usize = 1 << 24;

pub struct Design {
    pub dictionary: Dictionary,
    columns: Arc<Vec<Vec<f64>>>,
    folds: Arc<Folds>,
    /// The factors of each block of each fold, unless they would take too much room.
    kept: Option<Vec<Vec<OnceLock<Vec<f64>>>>>,
    /// Many losses have equal weights, or the weights of the one before.
    unweighted: OnceLock<Arc<Vec<Matrix>>>,
    latest: Mutex<(Vec<f64>, Arc<Vec<Matrix>>)>,
}

/// The factors at the rows of a block.
struct Block<'a> {
    rows: &'a [usize],
    factors: Cow<'a, [f64]>,
}

impl Design {
    pub fn new(dictionary: Dictionary, columns: &Arc<Vec<Vec<f64>>>, folds: &Arc<Folds>) -> Self {
        let fits = dictionary.factor_count() * folds.of_row.len() <= MOST_KEPT;
        let cells = |rows: &Vec<usize>| rows.chunks(BLOCK).map(|_| OnceLock::new()).collect();
        let kept = fits.then(|| folds.rows.iter().map(cells).collect());
        let (columns, folds) = (columns.clone(), folds.clone());
        Self {
            dictionary,
            columns,
            folds,
            kept,
            unweighted: OnceLock::new(),
            latest: Mutex::default(),
        }
    }

    /// The features, with the intercept first.
    pub fn size(&self) -> usize {
        1 + self.dictionary.features.len()
    }

    pub fn folds(&self) -> &Folds {
        &self.folds
    }

    /// For each fold, the sum of `weight * feature * feature'` over its rows, as a common multiple
    /// and matrices.
    pub fn grams(&self, weights: &[f64]) -> (f64, Arc<Vec<Matrix>>) {
        if weights.iter().all(|&weight| weight == weights[0]) {
            let fresh = || self.weighted_grams(&vec![1.0; weights.len()]);
            return (weights[0], self.unweighted.get_or_init(fresh).clone());
        }
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let known = Some(latest()).filter(|own| own.0 == weights).map(|own| own.1.clone());
        let grams = known.unwrap_or_else(|| self.weighted_grams(weights));
        *latest() = (weights.to_vec(), grams.clone());
        (1.0, grams)
    }

    fn weighted_grams(&self, weights: &[f64]) -> Arc<Vec<Matrix>> {
        let size = self.size();
        let mut grams = self.sums(None, weights, size);
        grams.iter_mut().for_each(Matrix::fill_upper_triangle_with_lower_triangle);
        Arc::new(grams)
    }

    /// For each fold, the sum of `weight * feature`, at the rows' own arguments or at others.
    pub fn moments(&self, weights: &[f64], arguments: Option<&[Vec<f64>]>) -> Vec<Vector> {
        self.sums(arguments, weights, 1).iter().map(|sums| sums.column(0).into()).collect()
    }

    /// The products of every feature with the first `width`, on and below the diagonal.
    fn sums(&self, arguments: Option<&[Vec<f64>]>, weights: &[f64], width: usize) -> Vec<Matrix> {
        const PARTS: usize = 4;
        let (size, ones) = (self.size(), [1.0; BLOCK]);
        let of_part = |fold: usize, blocks: std::ops::Range<usize>| {
            let (mut sums, mut products) = (Matrix::zeros(size, width), vec![]);
            for number in blocks {
                crate::cancel::check();
                let block = self.block(fold, number, arguments);
                let weights: Vec<f64> = block.rows.iter().map(|&row| weights[row]).collect();
                let features = self.features(&block, &ones, &mut products);
                let (right, out) = (&features[..width], sums.as_mut_slice());
                dispatch!(Level::new(), simd => accumulate(simd, &weights, &features, right, width > 1, out));
            }
            sums
        };
        let of_fold = |fold: usize| {
            let blocks = self.folds.rows[fold].len().div_ceil(BLOCK);
            let step = blocks.div_ceil(PARTS).max(8);
            let starts = (0..blocks).into_par_iter().step_by(step);
            let parts: Vec<Matrix> =
                starts.map(|at| of_part(fold, at..blocks.min(at + step))).collect();
            parts.into_iter().reduce(|a, b| a + b).unwrap_or_else(|| Matrix::zeros(size, width))
        };
        (0..self.folds.count()).into_par_iter().map(of_fold).collect()
    }

    /// Each row's prediction, by the coefficients that `of_fold` gives for its fold.
    pub fn predict<'c>(
        &self,
        of_fold: impl Fn(usize) -> &'c Vector + Sync,
        arguments: Option<&[Vec<f64>]>,
    ) -> Vec<f64> {
        let of_block = |fold: usize, number: usize| {
            let (block, coefficients) = (self.block(fold, number, arguments), of_fold(fold));
            let mut sums = vec![coefficients[0]; block.rows.len()];
            let features = self.dictionary.features.iter().zip(&coefficients.as_slice()[1..]);
            for (feature, &scale) in features.filter(|pair| *pair.1 != 0.0) {
                block.add_product(&feature.factors, scale, &mut sums);
            }
            sums
        };
        let mut predictions = vec![0.0; self.folds.of_row.len()];
        for (fold, rows) in self.folds.rows.iter().enumerate() {
            let numbers = (0..rows.len().div_ceil(BLOCK)).into_par_iter().with_min_len(8);
            let blocks: Vec<Vec<f64>> = numbers.map(|number| of_block(fold, number)).collect();
            rows.iter().zip(blocks.iter().flatten()).for_each(|(&row, &x)| predictions[row] = x);
        }
        predictions
    }

    fn block(&self, fold: usize, number: usize, arguments: Option<&[Vec<f64>]>) -> Block<'_> {
        let rows = &self.folds.rows[fold][number * BLOCK..];
        let rows = &rows[..rows.len().min(BLOCK)];
        let fresh = || self.dictionary.factors(arguments.unwrap_or(&self.columns), rows);
        let factors = match self.kept.as_ref().filter(|_| arguments.is_none()) {
            Some(kept) => Cow::Borrowed(&kept[fold][number].get_or_init(fresh)[..]),
            None => Cow::Owned(fresh()),
        };
        Block { rows, factors }
    }

    /// Every feature at the rows of a block. `products` holds those of several factors.
    fn features<'b>(
        &self,
        block: &'b Block,
        ones: &'b [f64],
        products: &'b mut Vec<f64>,
    ) -> Vec<&'b [f64]> {
        let (count, all) = (block.rows.len(), &self.dictionary.features);
        let several = || all.iter().filter(|feature| feature.factors.len() > 1);
        products.clear();
        products.resize(several().count() * count, 0.0);
        for (feature, out) in several().zip(products.chunks_mut(count)) {
            block.add_product(&feature.factors, 1.0, out);
        }
        let mut products = products.chunks(count);
        let features = all.iter().filter_map(|feature| match feature.factors[..] {
            [only] => Some(block.factor(only)),
            _ => products.next(),
        });
        std::iter::once(&ones[..count]).chain(features).collect()
    }
}

impl Block<'_> {
    fn factor(&self, number: usize) -> &[f64] {
        &self.factors[number * self.rows.len()..][..self.rows.len()]
    }

    fn add_product(&self, factors: &[usize], scale: f64, out: &mut [f64]) {
        let first = out.iter_mut().zip(self.factor(factors[0]));
        match factors[1..] {
            [] => first.for_each(|(out, a)| *out += scale * a),
            [b] => first.zip(self.factor(b)).for_each(|((out, a), b)| *out += scale * a * b),
            [b, c, ..] => (first.zip(self.factor(b)).zip(self.factor(c)))
                .for_each(|(((out, a), b), c)| *out += scale * a * b * c),
        }
    }
}
