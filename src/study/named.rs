//! The name of a distribution in; a way to draw from it, given its arguments, out.

use std::f64::consts::PI;

use rand::RngExt;
use rand_distr::{Beta, Binomial, Exp1, Gamma, Open01, Poisson, StandardNormal, StudentT};

use super::sampler::Rng;

/// Gives nothing for arguments that it cannot take.
pub type Generator = fn(&[f64], &mut Rng) -> Option<f64>;

pub fn uniform(rng: &mut Rng) -> f64 {
    rng.sample(Open01)
}

pub fn normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

pub fn exponential(rng: &mut Rng) -> f64 {
    rng.sample(Exp1)
}

fn gamma(shape: f64, scale: f64, rng: &mut Rng) -> Option<f64> {
    Some(rng.sample(Gamma::new(shape, 1.0).ok()?) * scale)
}

fn poisson(mean: f64, rng: &mut Rng) -> Option<f64> {
    Some(if mean == 0.0 { 0.0 } else { rng.sample(Poisson::new(mean).ok()?) })
}

/// A distribution that is not here is drawn from its density.
pub fn generator(name: &str) -> Option<Generator> {
    Some(match name {
        "normal" => |a, rng| Some(a[0] + a[1] * normal(rng)),
        "lognormal" => |a, rng| Some((a[0] + a[1] * normal(rng)).exp()),
        "student_t" => |a, rng| Some(a[1] + a[2] * rng.sample(StudentT::new(a[0]).ok()?)),
        "cauchy" => |a, rng| Some(a[0] + a[1] * (PI * (uniform(rng) - 0.5)).tan()),
        "logistic" => |a, rng| Some(a[0] + a[1] * (exponential(rng) / exponential(rng)).ln()),
        "laplace" => |a, rng| Some(a[0] + a[1] * (exponential(rng) - exponential(rng))),
        "gumbel" => |a, rng| Some(a[0] - a[1] * exponential(rng).ln()),
        "uniform" => |a, rng| (a[0] < a[1]).then(|| a[0] + (a[1] - a[0]) * uniform(rng)),
        "exponential" => |a, rng| Some(exponential(rng) / a[0]),
        "gamma" => |a, rng| gamma(a[0], a[1].recip(), rng),
        "weibull" => |a, rng| Some(a[1] * exponential(rng).powf(a[0].recip())),
        "beta" => |a, rng| Some(rng.sample(Beta::new(a[0], a[1]).ok()?)),
        "bernoulli" => |a, rng| Some(f64::from(uniform(rng) < a[0])),
        "binomial" => |a, rng| {
            let law = Binomial::new(a[0] as u64, a[1]).ok();
            Some(rng.sample(law.filter(|_| a[0].fract() == 0.0 && a[0] < 1e15)?) as f64)
        },
        "poisson" => |a, rng| poisson(a[0], rng),
        "negative_binomial" => |a, rng| poisson(gamma(a[1], a[0] / a[1], rng)?, rng),
        _ => return None,
    })
}
