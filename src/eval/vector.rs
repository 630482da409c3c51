//! The primitives over a register of rows, generic in the vector width.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use fearless_simd::prelude::*;

use super::special;
use crate::expr::{Binary, Unary};

/// `ln 2` in two parts, the first with trailing zeros so that its multiples are exact.
const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
/// Adding this leaves a small integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Rows(&'a [f64]),
    Same(f64),
}

impl Operand<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, at: usize) -> S::f64s {
        match self {
            Self::Rows(rows) => S::f64s::from_slice(simd, &rows[at..at + S::f64s::LEN]),
            Self::Same(value) => S::f64s::splat(simd, value),
        }
    }

    /// Cut to the length of the output, so that the loop needs no bounds checks.
    #[inline(always)]
    fn cut(self, length: usize) -> Self {
        match self {
            Self::Rows(rows) => Self::Rows(&rows[..length]),
            same => same,
        }
    }

    fn at(self, row: usize) -> f64 {
        match self {
            Self::Rows(rows) => rows[row],
            Self::Same(value) => value,
        }
    }
}

/// Sets each vector of `$out` to `$body`, with each operand's name bound to its vector.
macro_rules! each {
    ($simd:ident, $out:ident, $($operand:ident),+ => $body:expr) => {{
        $(let $operand = $operand.cut($out.len());)+
        let mut at = 0;
        while at + S::f64s::LEN <= $out.len() {
            $(let $operand = $operand.load($simd, at);)+
            $body.store_slice(&mut $out[at..at + S::f64s::LEN]);
            at += S::f64s::LEN;
        }
    }};
}

/// Cheap arithmetic on two operands and the old output. Each pairing of operands gets a loop of its
/// own, free of tests, which the compiler vectorises and unrolls.
#[inline(always)]
fn plain(a: Operand, b: Operand, out: &mut [f64], op: impl Fn(f64, f64, f64) -> f64) {
    match (a, b) {
        (Operand::Rows(a), Operand::Rows(b)) => {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = op(a, b, *out);
            }
        }
        (Operand::Rows(a), Operand::Same(b)) => {
            for (out, &a) in out.iter_mut().zip(a) {
                *out = op(a, b, *out);
            }
        }
        (Operand::Same(a), Operand::Rows(b)) => {
            for (out, &b) in out.iter_mut().zip(b) {
                *out = op(a, b, *out);
            }
        }
        (Operand::Same(a), Operand::Same(b)) => {
            for out in out {
                *out = op(a, b, *out);
            }
        }
    }
}

#[inline(always)]
pub fn unary<S: Simd>(simd: S, op: Unary, x: Operand, out: &mut [f64]) {
    let one = S::f64s::splat(simd, 1.0);
    match op {
        Unary::Neg => plain(x, Operand::Same(0.0), out, |x, _, _| -x),
        Unary::Abs => each!(simd, out, x => x.abs()),
        Unary::Sqrt => each!(simd, out, x => x.sqrt()),
        Unary::Sign => each!(simd, out, x => x.abs().simd_gt(0.0).select(one.copysign(x), x)),
        Unary::Exp => each!(simd, out, x => exp(simd, x)),
        Unary::Log => each!(simd, out, x => log(simd, x, None)),
        Unary::Log1p => each!(simd, out, x => log(simd, x + 1.0, Some(x - (x + 1.0 - 1.0)))),
        Unary::Lgamma
        | Unary::Polygamma(0 | 1)
        | Unary::NormalCdf
        | Unary::LogNormalCdf
        | Unary::Mills => simd.vectorize(
            #[inline(always)]
            || special(simd, op, x, out),
        ),
        _ => out.iter_mut().enumerate().for_each(|(row, out)| *out = op.value(x.at(row))),
    }
}

#[inline(always)]
fn special<S: Simd>(simd: S, op: Unary, x: Operand, out: &mut [f64]) {
    match op {
        Unary::Lgamma => each!(simd, out, x => special::lgamma(simd, x)),
        Unary::Polygamma(0) => each!(simd, out, x => special::digamma(simd, x)),
        Unary::Polygamma(_) => each!(simd, out, x => special::trigamma(simd, x)),
        Unary::NormalCdf => each!(simd, out, x => special::normal_cdf(simd, x)),
        Unary::LogNormalCdf => each!(simd, out, x => special::log_normal_cdf(simd, x)),
        _ => each!(simd, out, x => special::mills(simd, x)),
    }
    let (low, high) = special::covers(op);
    for at in (0..out.len()).step_by(S::f64s::LEN) {
        let vector = x.load(simd, at);
        if !(vector.simd_gt(low) & vector.simd_lt(high)).all_true() {
            let outside =
                (at..at + S::f64s::LEN).filter(|&row| !(x.at(row) > low && x.at(row) < high));
            outside.for_each(|row| out[row] = op.value(x.at(row)));
        }
    }
}

/// Each comparison asks twice, so that a NaN, which fails both, stays a NaN.
#[inline(always)]
fn either(first: bool, then: f64, second: bool, otherwise: f64) -> f64 {
    let rest = if second { otherwise } else { f64::NAN };
    if first { then } else { rest }
}

#[inline(always)]
pub fn binary(op: Binary, a: Operand, b: Operand, out: &mut [f64]) {
    match op {
        Binary::Add => plain(a, b, out, |a, b, _| a + b),
        Binary::Sub => plain(a, b, out, |a, b, _| a - b),
        Binary::Mul => plain(a, b, out, |a, b, _| a * b),
        Binary::Div => plain(a, b, out, |a, b, _| a / b),
        Binary::Min => plain(a, b, out, |a, b, _| either(a <= b, a, b < a, b)),
        Binary::Max => plain(a, b, out, |a, b, _| either(a <= b, b, b < a, a)),
        Binary::Less => plain(a, b, out, |a, b, _| either(a < b, 1.0, b <= a, 0.0)),
        Binary::LessOrEqual => plain(a, b, out, |a, b, _| either(a <= b, 1.0, b < a, 0.0)),
        Binary::Equal => plain(a, b, out, |a, b, _| either(a == b, 1.0, !(a - b).is_nan(), 0.0)),
        Binary::NotEqual => plain(a, b, out, |a, b, _| either(a == b, 0.0, !(a - b).is_nan(), 1.0)),
        Binary::Pow => {
            out.iter_mut().enumerate().for_each(|(row, out)| *out = op.value(a.at(row), b.at(row)))
        }
    }
}

#[inline(always)]
pub fn select(test: Operand, a: Operand, b: Operand, out: &mut [f64]) {
    match test {
        Operand::Rows(rows) => out.copy_from_slice(&rows[..out.len()]),
        Operand::Same(value) => out.fill(value),
    }
    plain(a, b, out, |a, b, test| either(test == 0.0, b, !test.is_nan(), a));
}

/// A product of two operands, by how many of them vary.
#[derive(Clone, Copy)]
enum Term<'a> {
    Same(f64),
    Scaled(f64, &'a [f64]),
    Product(&'a [f64], &'a [f64]),
}

impl<'a> Term<'a> {
    #[inline(always)]
    fn new(factors: (Operand<'a>, Operand<'a>), length: usize) -> Self {
        match (factors.0.cut(length), factors.1.cut(length)) {
            (Operand::Same(a), Operand::Same(b)) => Self::Same(a * b),
            (Operand::Same(a), Operand::Rows(b)) | (Operand::Rows(b), Operand::Same(a)) => {
                Self::Scaled(a, b)
            }
            (Operand::Rows(a), Operand::Rows(b)) => Self::Product(a, b),
        }
    }
}

/// The first product plus `sign` times the second. Each pairing of terms gets a loop of its own.
#[inline(always)]
pub fn terms(first: (Operand, Operand), second: (Operand, Operand), sign: f64, out: &mut [f64]) {
    macro_rules! with {
        ($term:expr, |$at:ident| $body:expr) => {
            match $term {
                Term::Same(a) => {
                    let $at = |_: usize| a;
                    $body
                }
                Term::Scaled(a, b) => {
                    let $at = |k: usize| a * b[k];
                    $body
                }
                Term::Product(a, b) => {
                    let $at = |k: usize| a[k] * b[k];
                    $body
                }
            }
        };
    }
    let (first, second) = (Term::new(first, out.len()), Term::new(second, out.len()));
    with!(first, |a| with!(second, |b| for (k, out) in out.iter_mut().enumerate() {
        *out = a(k) + sign * b(k);
    }))
}

#[inline(always)]
pub fn add_product(a: Operand, b: Operand, out: &mut [f64]) {
    plain(a, b, out, |a, b, sum| sum + a * b);
}

/// Adds four columns times their coefficients. Reading them together lets memory serve them together.
#[inline(always)]
pub fn add_columns([a, b, c, d]: [(f64, &[f64]); 4], out: &mut [f64]) {
    for ((((out, w), x), y), z) in out.iter_mut().zip(a.1).zip(b.1).zip(c.1).zip(d.1) {
        *out = *out + a.0 * w + b.0 * x + c.0 * y + d.0 * z;
    }
}

#[inline(always)]
pub(super) fn polynomial<S: Simd, const N: usize>(
    simd: S,
    x: S::f64s,
    coefficients: [f64; N],
) -> S::f64s {
    let mut sum = S::f64s::splat(simd, coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}

/// `2^k` for a whole `k` in the range of normal exponents.
#[inline(always)]
fn power_of_two<S: Simd>(k: S::f64s) -> S::f64s {
    S::f64s::from_bits((k + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// `exp(x) = 2^k exp(r)` with `|r| <= ln(2)/2`, and a Taylor series for `exp(r)`.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < 14 {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };
    let clamped = x.max(-746.0).min(710.0);
    let k = (clamped * LOG2_E).round_ties_even();
    let r = k.mul_add(-LN_2[1], k.mul_add(-LN_2[0], clamped));
    // Two factors reach the subnormal numbers and infinity.
    let half = (k * 0.5).floor();
    let value = polynomial(simd, r, TAYLOR) * power_of_two::<S>(half) * power_of_two::<S>(k - half);
    x.is_nan().select(x, value)
}

/// `log(x + rounding) = k ln 2 + 2 atanh(s)`, where `x = 2^k m` and `s = (m - 1)/(m + 1)`.
#[inline(always)]
pub(super) fn log<S: Simd>(simd: S, x: S::f64s, rounding: Option<S::f64s>) -> S::f64s {
    const SERIES: [f64; 10] = {
        let (mut terms, mut n) = ([0.0; 10], 0);
        while n < 10 {
            terms[n] = 2.0 / (2 * n + 3) as f64;
            n += 1;
        }
        terms
    };
    let splat = |value: f64| S::f64s::splat(simd, value);
    let is_subnormal = x.simd_lt(f64::MIN_POSITIVE);
    let normal = is_subnormal.select(x * 2_f64.powi(54), x);
    let shifted = normal.to_bits() + (1_f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let biased = S::f64s::from_bits((shifted >> 52) + ROUNDER.to_bits());
    let k = biased - is_subnormal.select(splat(ROUNDER + 1077.0), splat(ROUNDER + 1023.0));
    let f = S::f64s::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    let s = f / (f + 2.0);
    let square = s * s;
    let mut small = k.mul_add(LN_2[1], s * square.mul_sub(polynomial(simd, square, SERIES), f));
    if let Some(rounding) = rounding {
        small += rounding / x;
    }
    let value = k.mul_add(LN_2[0], f + small);
    let outside = x.simd_eq(0.0).select(splat(f64::NEG_INFINITY), splat(f64::NAN));
    x.simd_gt(0.0).select(x.simd_lt(f64::INFINITY).select(value, x), outside)
}
