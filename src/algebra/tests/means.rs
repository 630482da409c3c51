//! Expectations and proofs, against textbook values.

use std::f64::consts::PI;

use super::{parse, value_at};
use crate::algebra::{Algebra, prove};
use crate::expr::{Expr, Range};

const EULER: f64 = 0.577_215_664_901_532_9;

/// The mean at `a = 3` and `b = 2`.
fn mean(law: &str, of: &str) -> Option<f64> {
    let model = parse(&format!(
        "observe {law}\ntarget a in (0, inf)\nnuisance b in (0, inf)\nlet f = {of}"
    ));
    let mean = Algebra::default().expectation(&model, &model.definitions[0].expr)?;
    Some(value_at(&mean, &[("a", 3.0), ("b", 2.0)]))
}

#[test]
fn means_are_those_of_the_textbooks() {
    let gamma = "y in (0, inf)\nlogdensity(y) = const + (a - 1)*log(y) - b*y";
    let count = "y in 0..inf\nlogdensity(y) = y*log(a*b) - a*b - lgamma(y + 1)";
    let wald = "y in (0, inf)\nlogdensity(y) = log(b)/2 - 1.5*log(y) - b*(y - a)^2/(2*a^2*y)";
    let pair = "x, y\nlogdensity(x, y) = const - (x - a)^2/2 - (y - b*x)^2/2";
    for (law, of, expected) in [
        ("y\ny ~ normal(a, b)", "(y - a)^4 + y^3", 48.0 + 27.0 + 36.0),
        ("y\ny ~ normal(a, b)", "exp(y)", 5f64.exp()),
        ("y\ny ~ normal(a, b)", "abs(y - a)", 2.0 * (2.0 / PI).sqrt()),
        ("y\ny ~ lognormal(a, b)", "y", 5f64.exp()),
        ("y\ny ~ gamma(a, b)", "y^2 + log(y)", 3.0 + 1.5 - EULER - 2f64.ln()),
        ("y\ny ~ exponential(a*b)", "y^3", 6.0 / 216.0),
        ("y\ny ~ beta(a, b)", "y*(1 - y)", 0.2),
        ("y\ny ~ weibull(b, a)", "y", 1.5 * PI.sqrt()),
        ("y\ny ~ gumbel(a, b)", "y", 3.0 + 2.0 * EULER),
        ("y\ny ~ logistic(a, b)", "(y - a)^2", 4.0 * PI * PI / 3.0),
        ("y\ny ~ laplace(a, b)", "y^2", 17.0),
        ("y\ny ~ student_t(5, a, b)", "y^2", 9.0 + 20.0 / 3.0),
        ("y\ny ~ cauchy(a, b)", "y < a", 0.5),
        ("x, y\nx ~ normal(a, b)\ny ~ uniform(1, 4)", "x*y^2", 21.0),
        ("y\ny ~ poisson(a*b)", "y^3", 216.0 + 108.0 + 6.0),
        ("y\ny ~ negative_binomial(a, b)", "(y - a)^2", 7.5),
        ("y\ny ~ binomial(10, b/(a + b))", "y^2", 18.4),
        ("y\ny ~ bernoulli(b/(a + b))", "exp(y)", 0.6 + 0.4 * 1f64.exp()),
        ("x, y\nlatent u\nu ~ normal(0, a)\nx ~ normal(u, b)\ny ~ normal(u, b)", "x*y", 9.0),
        ("y[3]\ny ~ normal(a, b)", "sum(y)^2", 93.0),
        (gamma, "y^2", 3.0),
        (count, "y^2", 42.0),
        (wald, "y + 1/y", 3.0 + 1.0 / 3.0 + 0.5),
        (pair, "y^2", 41.0),
    ] {
        let found = mean(law, of).unwrap_or(f64::NAN);
        assert!((found - expected).abs() < 1e-10 * expected, "{of} under {law} gave {found}");
    }
}

#[test]
fn a_mean_that_may_not_exist_has_no_closed_form() {
    for (law, of) in [
        ("y\ny ~ cauchy(a, b)", "y - a"),
        ("y\ny ~ student_t(b, a, 1)", "y - a"),
        ("y\ny ~ gamma(a, b)", "1/y"),
        ("y\ny ~ exponential(a*b)", "exp(y)"),
        ("y\ny ~ normal(a, b)", "1/(y - a)"),
        ("y\nlogdensity(y) = const - log(b + (y - a)^2 + abs(y - a))", "y - a"),
        ("y, w\ny ~ normal(a, b)", "w*(y - a)"),
    ] {
        assert_eq!(mean(law, of), None, "{of} under {law}");
    }
}

#[test]
fn a_plugged_in_value_is_a_constant() {
    let model = parse("observe y\ntarget mu\ny ~ normal(mu, 2)\nlet f = y");
    let error = &model.definitions[0].expr - Expr::local("guess", 0, Range::REAL);
    let mean = Algebra::default().expectation(&model, &error.pow(2.0)).unwrap();
    assert_eq!(value_at(&mean, &[("mu", 1.0), ("guess", 4.0)]), 13.0);
}

/// The mean and then each derivative, with `?` for what has no closed form.
fn proof(model: &str, equation: &str, order: usize) -> Vec<String> {
    let model = parse(&format!("{model}\nequation f = {equation}"));
    let proof = prove(&model, &model.equations[0].expr, order);
    let all = [proof.mean].into_iter().chain(proof.derivatives.into_iter().map(|pair| pair.1));
    all.map(|found| {
        found.map_or("?".into(), |e| if e.is(0.0) { "0".into() } else { e.to_string() })
    })
    .collect()
}

#[test]
fn proofs_in_likelihoods_hold_at_all_parameters() {
    let pair =
        "observe x, y\ntarget theta\nnuisance eta = 0\nx ~ normal(theta, 1)\ny ~ normal(eta, 1)";
    assert_eq!(proof(pair, "x - theta + eta*(y - eta)", 1), ["0", "-eta"]);
    assert_eq!(proof(pair, "x - theta + (y - eta)^2 - 1", 2), ["0", "0", "2"]);
    assert_eq!(proof(pair, "x - theta + sign(y - eta)", 1), ["0", "-sqrt(2/pi)"]);
    assert_eq!(proof(pair, "x - theta + (y < eta)", 1), ["0.5", "?"]);
    let vector =
        "observe x, y[p]\ntarget theta\nnuisance b[p]\nx ~ normal(theta, 1)\ny ~ normal(b, 1)";
    assert_eq!(proof(vector, "x - theta + dot(b, y - b)", 1), ["0", "-b"]);
}

#[test]
fn proofs_in_moment_models_use_only_the_restrictions() {
    let moments = "observe y\ntarget v\nnuisance mu\nE[y - mu] = 0\nE[(y - mu)^2 - v] = 0";
    assert_eq!(proof(moments, "(y - mu)^2 - v", 1), ["0", "0"]);
    assert_eq!(proof(moments, "y^2 - mu^2 - v", 1), ["0", "-2*mu"]);
    assert_eq!(proof(moments, "sign(y - mu)", 1), ["?", "?"]);
    let tied =
        "observe x, y\ntarget d\nnuisance a, b\nE[x - a] = 0\nE[y - b] = 0\nE[b - a - d] = 0";
    assert_eq!(proof(tied, "y - x - d", 1)[0], "0");
    assert_eq!(proof(tied, "y - x - d + 1", 1)[0], "1");
    let twice = "observe x, y\ntarget a\nnuisance b\nE[x*(y - a)] = 0\nE[x*(y - b)] = 0";
    assert_eq!(proof(twice, "x", 1)[0], "?");
}

#[test]
fn a_named_coefficient_proves_its_own_formula() {
    let model = "observe y, d, x[p]\ntarget theta\nnuisance b[p], a[p]
        y ~ normal(theta*d + dot(b, x), 1)\nE[x*(d - dot(a, x))] = 0";
    assert_eq!(proof(model, "(d - dot(a, x))*(y - theta*d - dot(b, x))", 1), ["0", "0", "0"]);
}
