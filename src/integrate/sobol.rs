//! Randomised quasi-Monte Carlo points, for laws with too many dimensions for a product rule.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

/// Owen-scrambled Sobol points as standard normal scores.
pub struct Draws {
    /// For each dimension, the score of each point; none for a dimension that is not sampled.
    pub scores: Vec<Vec<f64>>,
    /// They make the scores' means and covariances right, which removes most of the error.
    pub weights: Vec<f64>,
}

impl Draws {
    /// The most points in one sequence.
    pub const LONGEST: usize = 1 << 16;

    /// The first coordinate that has a share in `direction` is turned to lie along it.
    pub fn new(
        seed: u64,
        sequences: Range<u32>,
        length: usize,
        sampled: &[bool],
        direction: &[f64],
    ) -> Self {
        let count = sequences.len() * length;
        let score = |dimension: u32, draw: usize| {
            let (table, sequence) =
                (sobol_burley::NUM_DIMENSIONS, sequences.start + (draw / length) as u32);
            let scramble = (seed as u32)
                .wrapping_mul(7919)
                .wrapping_add(sequence + 1000 * (dimension / table));
            // The crate gives 23 bits; this is the middle of that cell.
            xsf::ndtri(
                f64::from(sobol_burley::sample(
                    (draw % length) as u32,
                    dimension % table,
                    scramble,
                )) + 0.5_f64.powi(24),
            )
        };
        let dimensions = sampled.iter().filter(|&&is_sampled| is_sampled).count();
        let column =
            |dimension: u32| (0..count).map(|draw| score(dimension, draw)).collect::<Vec<f64>>();
        let columns: Vec<Vec<f64>> = (0..dimensions as u32).into_par_iter().map(column).collect();
        let direction = direction.iter().zip(sampled).filter(|pair| *pair.1).map(|pair| *pair.0);
        let (direction, matrix) = (
            DVector::from_vec(direction.collect()),
            DMatrix::from_vec(count, dimensions, columns.concat()),
        );
        let leading = direction.iter().position(|&share| share != 0.0);
        let weights = calibrated(&matrix, leading);
        let matrix = turned(matrix, leading, &direction);
        let mut columns = matrix.as_slice().chunks(count).map(<[f64]>::to_vec);
        let scores = sampled
            .iter()
            .map(|&is_sampled| is_sampled.then(|| columns.next()).flatten().unwrap_or_default());
        Self { scores: scores.collect(), weights }
    }
}

/// Householder's reflection of independent normal scores, which leaves their law as it was.
fn turned(
    mut scores: DMatrix<f64>,
    leading: Option<usize>,
    direction: &DVector<f64>,
) -> DMatrix<f64> {
    if let Some(first) = leading {
        let mut mirror = direction.normalize();
        mirror[first] += mirror[first].signum();
        scores.ger(-2.0 / mirror.norm_squared(), &(&scores * &mirror), &mirror, 1.0);
    }
    scores
}

/// Calibration to the Hermite polynomials of degree one and two: on their own, and times a sine and
/// a cosine of the leading coordinate, both standardised. All of these are orthonormal.
fn calibrated(scores: &DMatrix<f64>, leading: Option<usize>) -> Vec<f64> {
    const STEPS: usize = 2;
    let ones = DVector::repeat(scores.nrows(), 1.0);
    let others = leading.map_or(DMatrix::zeros(0, 0), |first| scores.clone().remove_column(first));
    let mut families = vec![(scores, ones.clone())];
    if let Some(lead) = leading.map(|first| scores.column(first)) {
        let (mean, double) = ((-0.5_f64).exp(), (-2.0_f64).exp());
        families.push((&others, lead.map(|z| z.sin() / ((1.0 - double) / 2.0).sqrt())));
        families.push((
            &others,
            lead.map(|z| (z.cos() - mean) / ((1.0 + double) / 2.0 - mean * mean).sqrt()),
        ));
    }
    let (mut weights, share) = (&ones / ones.sum(), ones.sum().recip());
    for (scores, factor) in families.iter().cycle().take(STEPS * families.len()) {
        let shifts = imbalance(scores, &weights.component_mul(factor)).component_mul(factor);
        weights.zip_apply(&shifts, |weight, shift| {
            *weight = (*weight - share * shift).max(0.05 * share)
        });
    }
    (&weights / weights.sum()).data.into()
}

/// At each point, the sum over the polynomials of each one times its weighted sum over the points.
fn imbalance(scores: &DMatrix<f64>, weights: &DVector<f64>) -> DVector<f64> {
    let mut weighted = scores.clone();
    weighted.column_iter_mut().for_each(|mut column| column.component_mul_assign(weights));
    let excess = weighted.transpose() * scores
        - DMatrix::identity(scores.ncols(), scores.ncols()) * weights.sum();
    let quadratic =
        (scores * &excess).component_mul(scores).column_sum().add_scalar(-excess.trace()) / 2.0;
    scores * weighted.row_sum_tr() + quadratic
}
