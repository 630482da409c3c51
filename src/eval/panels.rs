//! One block of rows of many factors in; the sums of `weight * left[i] * right[j]` added to a matrix.
//!
//! The factors are first copied into panels by rows. Each row is then one outer product, so the sums
//! stay in vector registers to the end, and each load serves several of them.

use fearless_simd::prelude::*;

/// A tile's sums take `DEPTH * WIDTH` registers, of the 16 that there may be.
const DEPTH: usize = 2;
const WIDTH: usize = 5;

/// Groups of `width` factors, each group by rows, and with zeros after the last factor.
#[inline(always)]
fn pack(factors: &[&[f64]], width: usize, weight: Option<&[f64]>, rows: usize) -> Vec<f64> {
    let mut panels = vec![0.0; factors.len().next_multiple_of(width) * rows];
    for (panel, group) in panels.chunks_exact_mut(width * rows).zip(factors.chunks(width)) {
        for (k, factor) in group.iter().enumerate() {
            let cells = panel.chunks_exact_mut(width).zip(*factor);
            match weight {
                Some(weight) => cells.zip(weight).for_each(|((row, x), w)| row[k] = x * w),
                None => cells.for_each(|(row, x)| row[k] = *x),
            }
        }
    }
    panels
}

/// As [`accumulate`](super::gram::accumulate).
#[inline(always)]
pub fn accumulate<S: Simd>(
    simd: S,
    weight: &[f64],
    left: &[&[f64]],
    right: &[&[f64]],
    symmetric: bool,
    out: &mut [f64],
) {
    let (rows, lanes, height) = (weight.len(), S::f64s::LEN, DEPTH * S::f64s::LEN);
    let (tall, wide) = (pack(left, height, None, rows), pack(right, WIDTH, Some(weight), rows));
    for (first, a) in (0..).step_by(height).zip(tall.chunks_exact(height * rows)) {
        let end = if symmetric { right.len().min(first + height) } else { right.len() };
        for (column, b) in (0..end).step_by(WIDTH).zip(wide.chunks_exact(WIDTH * rows)) {
            let mut sums = [[S::f64s::splat(simd, 0.0); DEPTH]; WIDTH];
            for (a, b) in a.chunks_exact(height).zip(b.as_chunks::<WIDTH>().0) {
                let mut loaded = sums[0];
                for i in 0..DEPTH {
                    loaded[i] = S::f64s::from_slice(simd, &a[i * lanes..(i + 1) * lanes]);
                }
                for j in 0..WIDTH {
                    for i in 0..DEPTH {
                        sums[j][i] = loaded[i].mul_add(b[j], sums[j][i]);
                    }
                }
            }
            let mut tile = [[0.0; DEPTH * super::tape::LANES]; WIDTH];
            for j in 0..WIDTH {
                for i in 0..DEPTH {
                    sums[j][i].store_slice(&mut tile[j][i * lanes..(i + 1) * lanes]);
                }
            }
            for (out, sums) in out.chunks_exact_mut(left.len()).skip(column).zip(&tile) {
                out[first..].iter_mut().zip(&sums[..height]).for_each(|(out, sum)| *out += sum);
            }
        }
    }
}
