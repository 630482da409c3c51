//! The gamma and normal families of functions on one vector, for the arguments that models meet.
//! [`covers`] says which those are; the others go to the scalar functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, TAU};

use fearless_simd::prelude::*;

use super::vector::{exp, log, polynomial};
use crate::expr::Unary;

/// The asymptotic series are used from here on, and recurrences below.
const SERIES_FROM: f64 = 10.0;
/// The Bernoulli numbers `B2, B4, ..., B16`.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];
/// `(1 + 2t) exp(t^2) erfc(t)` in powers of `(t - 4)/(t + 4)`: mpmath's `chebyfit` for `t >= 0`.
#[rustfmt::skip]
const SCALED_ERFC: [f64; 24] = [
    1.2329951186255526, -0.1396211168405625, 0.015379652102610162, 0.0680970542546862,
    -0.10103906603585294, 0.09373283499865172, -0.06633036582050367, 0.0371675155318432,
    -0.01619773397992426, 0.005031970032548695, -0.0007577737141838885, -0.00019925700412184815,
    0.0001506231178516207, -2.439811794207995e-05, -1.1225140354449658e-05, 5.707239573693257e-06,
    2.980596055322769e-07, -8.218020654813044e-07, 7.111912428010423e-08, 1.0683442926744586e-07,
    -1.6357383982124768e-08, -1.2544825403855518e-08, 1.5712153638319064e-09, 9.655408225482863e-10,
];

/// The open interval on which the vector form of `op` holds.
pub fn covers(op: Unary) -> (f64, f64) {
    match op {
        Unary::Lgamma | Unary::Polygamma(_) => (1e-100, 1e100),
        _ => (-1e100, 1e100),
    }
}

/// The Bernoulli numbers, each `B(n)` divided by `divisor(n)`.
#[inline(always)]
fn bernoulli(divisor: fn(f64) -> f64) -> [f64; 8] {
    std::array::from_fn(|k| BERNOULLI[k] / divisor(2.0 * k as f64 + 2.0))
}

/// Steps `x` up by ones until the series hold. Also gives the product of the values passed, raised
/// to `POWER`, and the sum of their reciprocals to that power times the product.
#[inline(always)]
fn climb<S: Simd, const POWER: u8>(simd: S, mut x: S::f64s) -> [S::f64s; 3] {
    let (mut product, mut sum) = (S::f64s::splat(simd, 1.0), S::f64s::splat(simd, 0.0));
    for _ in 0..SERIES_FROM as usize {
        let (is_low, factor) = (x.simd_lt(SERIES_FROM), if POWER == 2 { x * x } else { x });
        sum = is_low.select(sum.mul_add(factor, product), sum);
        product = is_low.select(product * factor, product);
        x = is_low.select(x + 1.0, x);
    }
    [x, product, sum]
}

#[inline(always)]
pub fn lgamma<S: Simd>(simd: S, start: S::f64s) -> S::f64s {
    let [x, product, _] = climb::<S, 1>(simd, start);
    let inverse = S::f64s::splat(simd, 1.0) / x;
    let series = inverse * polynomial(simd, inverse * inverse, bernoulli(|n| n * (n - 1.0)));
    let stirling = (x - 0.5).mul_sub(log(simd, x, None), x) + (series + TAU.ln() / 2.0);
    // The zeros at 1 and 2 are exact, since counts land on them.
    let is_zero = (start - 1.5).abs().simd_eq(0.5);
    is_zero.select(S::f64s::splat(simd, 0.0), stirling - log(simd, product, None))
}

#[inline(always)]
pub fn digamma<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let [x, product, sum] = climb::<S, 1>(simd, x);
    let inverse = S::f64s::splat(simd, 1.0) / x;
    let series = polynomial(simd, inverse * inverse, bernoulli(|n| n)).mul_add(inverse, 0.5);
    log(simd, x, None) - series.mul_add(inverse, sum / product)
}

#[inline(always)]
pub fn trigamma<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let [x, product, sum] = climb::<S, 2>(simd, x);
    let inverse = S::f64s::splat(simd, 1.0) / x;
    let series = polynomial(simd, inverse * inverse, BERNOULLI).mul_add(inverse, 0.5);
    series.mul_add(inverse, 1.0).mul_add(inverse, sum / product)
}

/// The two factors of `normal_cdf(-|x|)`: one that varies slowly, and `exp(-x^2/2)`.
#[inline(always)]
fn normal_tail<S: Simd>(simd: S, x: S::f64s) -> [S::f64s; 2] {
    let t = x.abs() * FRAC_1_SQRT_2;
    let (near, far) = (t + 4.0, t.mul_add(4.0, 2.0));
    let inverse = S::f64s::splat(simd, 1.0) / (near * far);
    let slow = polynomial(simd, (t - 4.0) * far * inverse, SCALED_ERFC) * near * inverse;
    [slow, exp(simd, x * x * -0.5)]
}

#[inline(always)]
pub fn normal_cdf<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let [slow, bell] = normal_tail(simd, x);
    x.simd_lt(0.0).select(slow * bell, (-slow).mul_add(bell, 1.0))
}

#[inline(always)]
pub fn log_normal_cdf<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let ([slow, bell], is_low) = (normal_tail(simd, x), x.simd_lt(0.0));
    let (tail, zero) = (slow * bell, S::f64s::splat(simd, 0.0));
    let rest = -tail + 1.0;
    let rounding = is_low.select(zero, -tail - (rest - 1.0));
    log(simd, is_low.select(slow, rest), Some(rounding)) + is_low.select(x * x * -0.5, zero)
}

#[inline(always)]
pub fn mills<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let ([slow, bell], is_low) = (normal_tail(simd, x), x.simd_lt(0.0));
    let height = is_low.select(S::f64s::splat(simd, 1.0), bell);
    height * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0)
        / is_low.select(slow, (-slow).mul_add(bell, 1.0))
}
