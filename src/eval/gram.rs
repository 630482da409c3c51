//! One block of rows in; the sums of `weight * left[i] * right[j]` added to a matrix, in tiles that
//! stay in vector registers.

use fearless_simd::prelude::*;

use super::tape::LANES;

/// Adds to `out`, which is by columns. If `symmetric`, entries above the diagonal may be skipped.
#[inline(always)]
pub fn accumulate<S: Simd>(
    simd: S,
    weight: &[f64],
    left: &[&[f64]],
    right: &[&[f64]],
    symmetric: bool,
    out: &mut [f64],
) {
    match (left.len(), right.len()) {
        (1, 1) => tiles::<S, 1, 1>(simd, weight, left, right, false, out),
        (2, 1) => tiles::<S, 2, 1>(simd, weight, left, right, false, out),
        (1, 2) => tiles::<S, 2, 1>(simd, weight, right, left, false, out),
        (_, 1) => tiles::<S, 6, 1>(simd, weight, left, right, false, out),
        (1, _) => tiles::<S, 6, 1>(simd, weight, right, left, false, out),
        (2, 2) => tiles::<S, 2, 2>(simd, weight, left, right, false, out),
        (2, _) => tiles::<S, 2, 3>(simd, weight, left, right, false, out),
        (_, 2) => tiles::<S, 3, 2>(simd, weight, left, right, false, out),
        (48.., 48..) => simd.vectorize(
            #[inline(always)]
            || super::panels::accumulate(simd, weight, left, right, symmetric, out),
        ),
        // Only the widest vectors come with 32 registers.
        (4 | 7.., 4 | 7..) if S::f64s::LEN == 8 => {
            tiles::<S, 4, 4>(simd, weight, left, right, symmetric, out)
        }
        _ => tiles::<S, 3, 3>(simd, weight, left, right, symmetric, out),
    }
}

#[inline(always)]
fn tiles<S: Simd, const R: usize, const C: usize>(
    simd: S,
    weight: &[f64],
    left: &[&[f64]],
    right: &[&[f64]],
    symmetric: bool,
    out: &mut [f64],
) {
    for column in (0..right.len()).step_by(C) {
        // A tile at the edge repeats the last factor.
        let b: [&[f64]; C] = std::array::from_fn(|j| right[(column + j).min(right.len() - 1)]);
        for row in (if symmetric { column } else { 0 }..left.len()).step_by(R) {
            let a: [&[f64]; R] = std::array::from_fn(|i| left[(row + i).min(left.len() - 1)]);
            let sums = tile(simd, weight, a, b);
            for (j, sums) in sums.iter().enumerate().take(right.len() - column) {
                let start = (column + j) * left.len() + row;
                let outs = out[start..].iter_mut().take(left.len() - row);
                outs.zip(sums).for_each(|(out, sum)| *out += sum);
            }
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const R: usize, const C: usize>(
    simd: S,
    weight: &[f64],
    a: [&[f64]; R],
    b: [&[f64]; C],
) -> [[f64; R]; C] {
    let (lanes, weights) = (S::f64s::LEN, weight.as_chunks::<LANES>().0);
    // Whole groups of equal number let the compiler drop the bounds checks.
    let (mut left, mut right) = ([weights; R], [weights; C]);
    for i in 0..R {
        left[i] = &a[i].as_chunks().0[..weights.len()];
    }
    for j in 0..C {
        right[j] = &b[j].as_chunks().0[..weights.len()];
    }
    // A small tile has two sets of sums, so that each addition need not wait for the last.
    let sets = if R * C <= 6 { 2 } else { 1 };
    let mut all = [[[S::f64s::splat(simd, 0.0); R]; C]; 2];
    for group in 0..weights.len() {
        for part in 0..LANES / lanes {
            let sums = &mut all[part % sets];
            let (from, to) = (part * lanes, (part + 1) * lanes);
            let mut weighted = [S::f64s::from_slice(simd, &weights[group][from..to]); C];
            for j in 0..C {
                weighted[j] *= S::f64s::from_slice(simd, &right[j][group][from..to]);
            }
            for i in 0..R {
                let factor = S::f64s::from_slice(simd, &left[i][group][from..to]);
                for j in 0..C {
                    sums[j][i] = factor.mul_add(weighted[j], sums[j][i]);
                }
            }
        }
    }
    let mut totals = [[0.0; R]; C];
    for j in 0..C {
        for i in 0..R {
            totals[j][i] =
                if sets == 2 { all[0][j][i] + all[1][j][i] } else { all[0][j][i] }.reduce_sum();
        }
    }
    for row in weights.len() * LANES..weight.len() {
        for j in 0..C {
            for i in 0..R {
                totals[j][i] += weight[row] * b[j][row] * a[i][row];
            }
        }
    }
    totals
}
