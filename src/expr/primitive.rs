//! The scalar primitives. Each one's name, value and slope stand here once, and serve the graph,
//! the dual numbers and the kernel alike.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::{Add, Div, Mul, Neg, Sub};

const NORMAL_PEAK: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;

/// Anything that slopes can be written in: numbers, dual numbers and expressions.
pub trait Real:
    Clone
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    fn apply(&self, function: Unary) -> Self;
}

impl Real for f64 {
    fn apply(&self, function: Unary) -> Self {
        function.value(*self)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Unary {
    Neg,
    Exp,
    Log,
    Log1p,
    Expm1,
    Sqrt,
    Abs,
    Sign,
    Sin,
    Cos,
    Tan,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Expit,
    Logit,
    Softplus,
    Lgamma,
    /// Digamma is order 0, and trigamma order 1.
    Polygamma(u8),
    Erf,
    NormalPdf,
    NormalCdf,
    NormalQuantile,
    LogNormalCdf,
    /// `normal_pdf / normal_cdf`.
    Mills,
    /// The identity, with no slope and no kinks: for shifts that cancel, and guards.
    Frozen,
}

impl Unary {
    /// The functions of the language.
    pub const NAMED: [(&str, Self); 24] = [
        ("exp", Self::Exp),
        ("log", Self::Log),
        ("log1p", Self::Log1p),
        ("expm1", Self::Expm1),
        ("sqrt", Self::Sqrt),
        ("abs", Self::Abs),
        ("sign", Self::Sign),
        ("sin", Self::Sin),
        ("cos", Self::Cos),
        ("tan", Self::Tan),
        ("atan", Self::Atan),
        ("sinh", Self::Sinh),
        ("cosh", Self::Cosh),
        ("tanh", Self::Tanh),
        ("expit", Self::Expit),
        ("logit", Self::Logit),
        ("softplus", Self::Softplus),
        ("lgamma", Self::Lgamma),
        ("digamma", Self::Polygamma(0)),
        ("trigamma", Self::Polygamma(1)),
        ("erf", Self::Erf),
        ("normal_pdf", Self::NormalPdf),
        ("normal_cdf", Self::NormalCdf),
        ("normal_quantile", Self::NormalQuantile),
    ];

    pub fn value(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Expm1 => x.exp_m1(),
            Self::Sqrt => x.sqrt(),
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => 0.0,
            Self::Sign => x.signum(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::Expit => 1.0 / (1.0 + (-x).exp()),
            Self::Logit if (0.3..0.7).contains(&x) => 2.0 * (2.0 * x - 1.0).atanh(),
            Self::Logit => (x / (1.0 - x)).ln(),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Lgamma => xsf::gammaln(x),
            Self::Polygamma(0) => xsf::digamma(x),
            Self::Polygamma(1) => xsf::trigamma(x),
            Self::Polygamma(order) => xsf::polygamma(order.into(), x),
            Self::Erf => xsf::erf(x),
            Self::NormalPdf => NORMAL_PEAK * (-0.5 * x * x).exp(),
            Self::NormalCdf => xsf::ndtr(x),
            Self::NormalQuantile => xsf::ndtri(x),
            Self::LogNormalCdf => xsf::log_ndtr(x),
            Self::Mills => 2.0 * NORMAL_PEAK / xsf::erfcx(-x * FRAC_1_SQRT_2),
            Self::Frozen => x,
        }
    }

    /// The derivative at `x`, where the function's value is `y`.
    pub fn slope<T: Real>(self, x: &T, y: &T) -> T {
        let (x, y, one) = (x.clone(), y.clone(), T::from(1.0));
        let square = |value: T| value.clone() * value;
        let bell = |value: T| value.apply(Self::Expit) * (-value).apply(Self::Expit);
        match self {
            Self::Neg => -one,
            Self::Exp => y,
            Self::Log => one / x,
            Self::Log1p => one.clone() / (one + x),
            Self::Expm1 => x.apply(Self::Exp),
            Self::Sqrt => T::from(0.5) / y,
            Self::Abs => x.apply(Self::Sign),
            Self::Sign | Self::Frozen => T::from(0.0),
            Self::Sin => x.apply(Self::Cos),
            Self::Cos => -x.apply(Self::Sin),
            Self::Tan => one + square(y),
            Self::Atan => one.clone() / (one + square(x)),
            Self::Sinh => x.apply(Self::Cosh),
            Self::Cosh => x.apply(Self::Sinh),
            // `1 - y^2` has no digits left in the tails.
            Self::Tanh => T::from(4.0) * bell(T::from(2.0) * x),
            Self::Expit => bell(x),
            Self::Logit => one.clone() / (x.clone() * (one - x)),
            Self::Softplus => x.apply(Self::Expit),
            Self::Lgamma => x.apply(Self::Polygamma(0)),
            Self::Polygamma(order) => x.apply(Self::Polygamma(order.saturating_add(1))),
            Self::Erf => {
                T::from(2.0) / T::from(std::f64::consts::PI).apply(Self::Sqrt)
                    * (-square(x)).apply(Self::Exp)
            }
            Self::NormalPdf => -x * y,
            Self::NormalCdf => x.apply(Self::NormalPdf),
            Self::NormalQuantile => one / y.apply(Self::NormalPdf),
            Self::LogNormalCdf => x.apply(Self::Mills),
            Self::Mills => -y.clone() * (x + y),
        }
    }
}

/// `a > b` is stored as `b < a`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
}

impl Binary {
    pub fn value(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Pow => a.powf(b),
            // The standard library's `min` and `max`, and comparisons, would hide a NaN.
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => f64::from(a < b),
            Self::LessOrEqual => f64::from(a <= b),
            Self::Equal => f64::from(a == b),
            Self::NotEqual => f64::from(a != b),
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual | Self::Equal | Self::NotEqual)
    }
}
