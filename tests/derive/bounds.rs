//! Hard laws whose information has a closed form. Each must reach its accuracy, and the error that
//! it reports must not understate.

use std::f64::consts::{E, PI};

use xsf::{gamma, ndtr, trigamma};

use super::{derive, model};

const EULER: f64 = 0.577_215_664_901_532_9;

/// Also returns whether a formula was shown.
#[track_caller]
fn assert_information(text: &str, wanted: f64, accuracy: f64) -> bool {
    let derivation = derive(&model(text), &Default::default());
    let miss = (derivation.information[0][0] - wanted).abs();
    assert!(miss <= accuracy * wanted, "{text}: {} is not {wanted}", derivation.information[0][0]);
    assert!(
        miss <= derivation.error + 4e-15 * wanted,
        "{text}: {miss:e} exceeds {:e}",
        derivation.error
    );
    !derivation.to_string().contains("No rule")
}

fn assert_all(cases: &[(&str, f64)]) {
    for (text, wanted) in cases {
        assert_information(text, *wanted, 1e-8);
    }
}

/// Simpson's rule for the mean of `f` under the standard normal law.
fn normal_mean(f: impl Fn(f64) -> f64) -> f64 {
    let term = |k: i32| {
        let x = f64::from(k) * 1e-4;
        f64::from(2 + 2 * (k & 1)) * f(x) * (-x * x / 2.0).exp()
    };
    (-120_000..=120_000).map(term).sum::<f64>() * 1e-4 / 3.0 / (2.0 * PI).sqrt()
}

#[test]
fn singular_ends_and_extreme_scales() {
    let (a, b, sum) = (trigamma(0.02), trigamma(0.01), trigamma(0.03));
    let gumbel = 1.0 - (1.0 - EULER).powi(2) / ((1.0 - EULER).powi(2) + PI * PI / 6.0);
    assert_all(&[
        (
            "observe y; target a = 0.005 in (0, inf); nuisance r = 1e-30 in (0, inf); y ~ gamma(a, r)",
            trigamma(0.005) - 200.0,
        ),
        (
            "observe y; target a = 0.02 in (0, inf); nuisance b = 0.01 in (0, inf); y ~ beta(a, b)",
            a - sum - sum * sum / (b - sum),
        ),
        (
            "observe y in (-1, 1); target a = 0.3; logdensity(y) = const + (a - 1)*log(1 - y^2)",
            trigamma(0.3) - trigamma(0.8),
        ),
        ("observe y; target m = 1e9; nuisance s = 1e-6 in (0, inf); y ~ normal(m, s)", 1e12),
        ("observe y; target r = 1e20 in (0, inf); y ~ gamma(1e6, r)", 1e-34),
        ("observe y; target s = 15 in (0, inf); nuisance m = 0; y ~ lognormal(m, s)", 2.0 / 225.0),
        (
            "observe y; target m = 1e3; nuisance s = 0.01 in (0, inf); y ~ gumbel(m, s)",
            1e4 * gumbel,
        ),
    ]);
}

#[test]
fn heavy_tails_kinks_and_distant_modes() {
    assert_all(&[
        ("observe y; target m = -3e4; y ~ student_t(0.3, m, 0.01)", 1.3 / 3.3 * 1e4),
        (
            "observe y in (1, inf); target a = 0.3 in (0, inf); logdensity(y) = log(a) - (a + 1)*log(y)",
            1.0 / 0.09,
        ),
        ("observe y; target m = 0; E[y - m] = 0; truth {; y ~ student_t(2.5, 0, 1); }", 0.2),
        (
            "observe y; target m = 5; logdensity(y) = const - abs(y - m)^0.7",
            0.49 * gamma(2.0 - 1.0 / 0.7) / gamma(1.0 / 0.7),
        ),
        (
            "observe y; target m = 1; nuisance s = 1 in (0, inf); logdensity(y) = -log(s) - (y - m)*(0.3 - (y < m))/s",
            0.21,
        ),
        (
            "observe y, x; target c = 0; y ~ normal(max(x - c, 0), 1); truth {; x ~ normal(0, 1); }",
            0.5,
        ),
        (
            "observe y; target w = 0.3; nuisance a = 0, b = 500; logdensity(y) = log(w*exp(-(y - a)^2/2) + (1 - w)*exp(-(y - b)^2/2))",
            1.0 / 0.21,
        ),
        (
            "observe y, x; target b = 2; minimize E[abs(y - b*x)]; truth {; x ~ normal(0, 1); y ~ laplace(b*x, 1); }",
            1.0,
        ),
        ("observe y; target q; E[0.25 - (y < q)] = 0; truth {; y ~ exponential(1); }", 3.0),
    ]);
}

#[test]
fn discrete_and_conditional_supports() {
    assert_all(&[
        ("observe y; target m = 1e6 in (0, inf); y ~ poisson(m)", 1e-6),
        (
            "observe y in 0..inf; target p = 1e-4 in (0, 1); logdensity(y) = log(p) + y*log(1 - p)",
            1e8 / (1.0 - 1e-4),
        ),
        (
            "observe y, n; target p = 0.3 in (0, 1); y ~ binomial(n, p); truth {; n ~ poisson(20); }",
            20.0 / 0.21,
        ),
        (
            "observe y; target a = 0; nuisance b = 0; let e = [0, a, b]; y ~ categorical(exp(e - logsumexp(e)))",
            1.0 / 6.0,
        ),
        (
            "observe s; observe y when s == 1; target m = 1; nuisance p = 0.4 in (0, 1); s ~ bernoulli(p); y ~ normal(m, 2)",
            0.1,
        ),
        (
            "observe t, e; target r = 2 in (0, inf); hazard(t, e) = r; truth {; censoring ~ exponential(1); }",
            1.0 / 6.0,
        ),
        ("observe t, e; target a = 0; hazard(t, e) = exp(a + 0.5*t)", 1.0),
    ]);
}

#[test]
fn several_dimensions_and_latent_variables() {
    let (tail, peak) = (ndtr(-2.0), (-2.0_f64).exp() / (2.0 * PI).sqrt());
    assert_all(&[
        (
            "observe y in (2, inf); target m = 0; logdensity(y) = const - (y - m)^2/2",
            1.0 + 2.0 * peak / tail - (peak / tail).powi(2),
        ),
        (
            "observe a, b, c, d; target t = 1; nuisance m = 2, n = 3, o = 4; logdensity(a, b, c, d) = const - ((a - t)^2 + (b - m - 0.9*(a - t))^2 + (c - n - b + m)^2 + (d - o + c - n)^2)/2",
            1.0,
        ),
        (
            "observe a in (0, 1); observe b in (0, 1 - a); target s = 2; logdensity(a, b) = const + (s - 1)*log(a) + log(b)/2 + 2*log(1 - a - b)",
            trigamma(2.0) - trigamma(6.5),
        ),
        (
            "observe y; latent u; target m = 3 in (0, inf); nuisance k = 2 in (0, inf); u ~ gamma(k, k/m); y ~ poisson(u)",
            1.0 / 7.5,
        ),
        ("observe y; latent u; target m = 3; u ~ gamma(2, 2); y ~ normal(m, 1/sqrt(u))", 5.0 / 7.0),
        (
            "observe y[5]; latent u; target m = 1; nuisance t = 1 in (0, inf); u ~ normal(m, t); y ~ normal(u, 2)",
            1.0 / 1.8,
        ),
        (
            "observe y, x[3]; target b[3] = 0.3; y ~ normal(dot(b, x), 1); truth {; x ~ gamma(2, 1); }",
            6.0,
        ),
        (
            "observe y, x; target b = 2; nuisance a = 0; y ~ poisson(exp(a + b*x)); truth {; x ~ normal(0, 1); }",
            E * E,
        ),
    ]);
}

#[test]
fn a_likelihood_and_a_moment_together() {
    assert_all(&[
        (
            "observe y, x; target mu; nuisance b = 2; y ~ normal(b*x, 1); E[y - mu] = 0; truth {; x ~ normal(1, 1); }",
            1.0 / 4.5,
        ),
        (
            "observe y, x; target mu; x ~ normal(0, 1); E[y - mu] = 0; truth {; y ~ normal(x^2, 1); }",
            1.0,
        ),
    ]);
}

#[test]
fn ten_covariates_give_three_digits() {
    let weight = |u: f64| (0.3 * 10_f64.sqrt() * u / 2.0).cosh().powi(-2) / 4.0;
    let wanted = normal_mean(|u| weight(u) * (0.1 * u * u + 0.9));
    let text = "observe y, x[10]; target b[10] = 0.3; y ~ bernoulli(expit(dot(b, x))); truth {; x ~ normal(0, 1); }";
    assert_information(text, wanted, 5e-4);
    assert!(derive(&model(text), &Default::default()).digits >= 3);
}

/// The formula is shown only if it agrees with the finite submodel, so these test both routes.
#[test]
fn each_rule_on_a_model_of_its_own() {
    let root_e = E.sqrt();
    let cases = [
        // Pointwise: the treatment's variance under weights exp(d), times the mean of exp(x).
        (
            "observe y, d, x; target t = 1; nuisance g(x); y ~ poisson(exp(t*d + g(x))); truth {; g(x) = x; x ~ uniform(0, 1); d ~ bernoulli(0.5); }",
            (E - 1.0) * 0.5 * E / (1.0 + E),
        ),
        // Pointwise in an index: g'^2 Var(w | x + w).
        (
            "observe y, x, w; target b = 1; let u = x + b*w; nuisance g(u); y ~ normal(g(u), 1); truth {; g(u) = 2*u; x ~ normal(0, 1); w ~ normal(0, 1); }",
            2.0,
        ),
        // Restricted: E[1/Var(y | x)].
        (
            "observe y, x; target m = 0; E[y - m | x] = 0; truth {; x ~ uniform(1, 2); y ~ student_t(5, 0, x); }",
            0.3,
        ),
        // Restricted, with a treatment whose mean jumps.
        (
            "observe y, d, x; target t = 1; nuisance g(x); E[y - t*d - g(x) | d, x] = 0; truth {; g(x) = x; x ~ normal(0, 1); d ~ normal(2*(x > 0.3), 1); y ~ normal(t*d + g(x), 1); }",
            1.0,
        ),
        // Functional, under a constant effect and with no propensity declared: 1/E[1/e + 1/(1 - e)].
        (
            "observe y, x; observe d in {0, 1}; target ate; nuisance mu(d, x); E[y - mu(d, x) | d, x] = 0; E[mu(1, x) - mu(0, x) - ate] = 0; truth {; mu(d, x) = x + 2*d; x ~ uniform(-1, 1); d ~ bernoulli(expit(x)); y ~ normal(mu(d, x), 1); }",
            1.0 / (2.0 + E - 1.0 / E),
        ),
        // Functional, with a general representer: 1/(Var(slope) + E[(d - x)^2]).
        (orthoscore::builtin_model("average_derivative").unwrap().source, 0.75),
        // Density: the Laplace law's own information, and Var(x) times Gumbel's.
        (
            "observe y; target t = 1; nuisance f: symmetric density; logdensity(y) = log(f(y - t)); truth {; f = laplace(0, 2); }",
            0.25,
        ),
        (orthoscore::builtin_model("adaptive_regression").unwrap().source, 0.75),
        // Hazard, at no effect: Var(x) times the chance of the event.
        (
            "observe t, e, x; target b = 0; nuisance l(t) in (0, inf); hazard(t, e | x) = l(t)*exp(b*x); truth {; l(t) = 0.7*t^-0.3; x ~ bernoulli(0.3); censoring ~ weibull(0.7, 1); }",
            0.105,
        ),
        // Latent: the difference within a pair, and a binomial given the total.
        (
            "observe a, b; latent z; target v = 2 in (0, inf); a ~ normal(z, sqrt(v)); b ~ normal(z, sqrt(v)); truth {; z ~ normal(0, 1); }",
            0.125,
        ),
        (
            "observe a, b; latent z in (0, inf); target t = 0.5; a ~ poisson(z); b ~ poisson(z*exp(t)); truth {; z ~ uniform(1, 2); }",
            1.5 * root_e / (1.0 + root_e),
        ),
    ];
    for (text, wanted) in cases {
        let text: String = text
            .lines()
            .filter(|line| !line.trim().starts_with('#'))
            .collect::<Vec<_>>()
            .join("\n");
        assert!(assert_information(&text, wanted, 1e-6), "no formula for {text}");
    }
}

#[test]
fn models_that_no_rule_covers() {
    let cases = [
        // Two functions of different arguments leave the interaction and the noise of the treatment.
        (
            "observe y, d, x, w; target t = 1; nuisance g(x), h(w); y ~ normal(t*d + g(x) + h(w), 1); truth {; g(x) = x; h(w) = 0; x ~ normal(0, 1); w ~ uniform(-1, 1); d ~ normal(x*w + sin(x), 1); }",
            4.0 / 3.0,
        ),
        // A conditional median: 4 E[x^2 density(0 | x)^2].
        (
            "observe y, x; target t = 1; E[0.5 - (y < t*x) | x] = 0; truth {; x ~ uniform(1, 2); y ~ normal(t*x, x); }",
            2.0 / PI,
        ),
    ];
    for (text, wanted) in cases {
        assert!(!assert_information(text, wanted, 1e-6), "{text}");
    }
}
