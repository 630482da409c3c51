//! A table of estimates in; bands that hold all of them at once out, by a multiplier bootstrap.
//!
//! A sum of influence values times standard normal multipliers is exactly normal, with the estimated
//! covariance. So each draw comes straight from that law, at a cost that does not grow with the rows,
//! and it serves every kind of variance.

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{ChiSquared, StandardNormal};

use super::super::{EstimateRole, Fit};
use crate::linalg::Matrix;

/// Draws are made so many at a time.
const BATCH: usize = 512;

/// The targets share one band, and the reports another.
pub fn add(fit: &mut Fit, draws: usize, seed: u64, pointwise: f64) {
    for role in [EstimateRole::Target, EstimateRole::Report] {
        let error = |k: usize| fit.parameters[k].std_error.unwrap_or(0.0);
        let z = |k: usize| (fit.parameters[k].estimate / error(k)).abs();
        let is_member = |&k: &usize| fit.parameters[k].role == role && error(k) > 0.0;
        let mut lines: Vec<usize> = (0..fit.parameters.len()).filter(is_member).collect();
        if lines.is_empty() {
            continue;
        }
        lines.sort_by(|&a, &b| z(a).total_cmp(&z(b)));
        let correlation = Matrix::from_fn(lines.len(), lines.len(), |i, j| {
            fit.covariance[lines[i]][lines[j]] / error(lines[i]) / error(lines[j])
        });
        let sizes: Vec<f64> = lines.iter().map(|&k| z(k)).collect();
        let (mut largest, exceeded) = simulate(correlation, &sizes, fit.df, draws, seed);
        let rank = ((fit.level * (draws + 1) as f64).ceil() as usize).clamp(1, draws) - 1;
        let critical = *largest.select_nth_unstable_by(rank, f64::total_cmp).1;
        // Neither a band nor a joint p-value may be bolder than that of one line alone.
        let critical = if lines.len() == 1 { pointwise } else { critical.max(pointwise) };
        let mut p_value = 0.0_f64;
        for (place, (&k, count)) in lines.iter().zip(exceeded).enumerate().rev() {
            let line = &mut fit.parameters[k];
            let reach = critical * line.std_error.unwrap_or(0.0);
            let simulated = if place == 0 { 0.0 } else { count as f64 / draws as f64 };
            p_value = p_value.max(simulated).max(line.p_value.unwrap_or(0.0));
            line.band = Some([line.estimate - reach, line.estimate + reach]);
            line.joint_p_value = Some(p_value);
        }
    }
}

/// Each draw's largest statistic and, for Romano and Wolf's steps down, how often each of the rising
/// `sizes` is exceeded by its own draw or an earlier one's.
fn simulate(
    correlation: Matrix,
    sizes: &[f64],
    df: Option<usize>,
    draws: usize,
    seed: u64,
) -> (Vec<f64>, Vec<usize>) {
    let eigen = correlation.symmetric_eigen();
    let root =
        eigen.eigenvectors * Matrix::from_diagonal(&eigen.eigenvalues.map(|x| x.max(0.0).sqrt()));
    let variance = df.and_then(|df| Some((ChiSquared::new(df as f64).ok()?, df as f64)));
    let (mut rng, mut largest, mut exceeded) =
        (Rng::seed_from_u64(seed), vec![], vec![0; sizes.len()]);
    while largest.len() < draws {
        crate::cancel::check();
        let count = BATCH.min(draws - largest.len());
        let batch = &root * Matrix::from_fn(sizes.len(), count, |_, _| rng.sample(StandardNormal));
        for draw in batch.column_iter() {
            let scale = variance.map_or(1.0, |(law, df)| (df / rng.sample(law)).sqrt());
            let mut so_far = 0.0_f64;
            for ((value, size), count) in draw.iter().zip(sizes).zip(&mut exceeded) {
                so_far = so_far.max(scale * value.abs());
                *count += usize::from(so_far >= *size);
            }
            largest.push(so_far);
        }
    }
    (largest, exceeded)
}
