//! Efficient scores, bounds and repairs, against textbook values.

use std::f64::consts::PI;

use super::{parse, value_at};
use crate::algebra::{ClosedForm, Coefficient, efficient_score, repair, second_order};
use crate::expr::Expr;
use crate::model::Instance;

const NEYMAN_SCOTT: &str = "observe y1, y2\ntarget v in (0, inf)\nnuisance mu
    y1 ~ normal(mu, sqrt(v))\ny2 ~ normal(mu, sqrt(v))";

const BIVARIATE: &str = "observe x, y\ntarget theta\nnuisance eta\nknown rho = 0.5 in (-1, 1)
    let u = x - theta\nlet v = y - eta
    logdensity(x, y) = const - (u^2 + v^2 - 2*rho*u*v)/(2*(1 - rho^2))
    equation naive = u - rho*v";

fn derive(text: &str) -> ClosedForm {
    let model = parse(text);
    let instance = Instance::new(&model, &[], [("p".into(), 2), ("q".into(), 3)].into()).unwrap();
    efficient_score(&model, Some(&instance)).unwrap_or_else(|| panic!("no formula for {text}"))
}

/// A model in `y` with the positive target `a` and the positive nuisance `b`.
fn of_law(law: &str) -> ClosedForm {
    derive(&format!("observe y\ntarget a in (0, inf)\nnuisance b in (0, inf)\n{law}"))
}

/// The formulas, and then each name with its restriction.
fn texts(form: &ClosedForm) -> Vec<String> {
    let named = form.named.iter().map(|c| format!("{}: {}", c.variable, c.restriction));
    form.efficient.iter().map(Expr::to_string).chain(named).collect()
}

#[test]
fn the_bivariate_normal_collapses() {
    let form = derive(BIVARIATE);
    assert_eq!(texts(&form), ["x - theta"]);
    assert_eq!(form.projection.unwrap()[0][0].to_string(), "-rho");
    let model = parse(BIVARIATE);
    let repaired = repair(&model, None, &model.equations[0].expr).unwrap();
    assert_eq!(texts(&repaired), ["(1 - rho^2)*(x - theta)"]);
}

#[test]
fn efficient_scores_are_short_and_right() {
    for (law, longest, [y, a, b], expected) in [
        ("y ~ normal(b, sqrt(a))", 24, [5.0, 4.0, 2.0], 0.15625),
        ("y ~ gamma(a, b)", 40, [4.0, 5.0, 1.5], 0.085_641_800_796_254_51),
        ("y ~ beta(a, b)", 140, [0.25, 2.0, 3.0], 0.073_941_179_145_533_23),
        ("y ~ laplace(a, b)", 13, [-1.0, 2.0, 4.0], -0.25),
        ("y ~ cauchy(a, b)", 27, [3.0, 1.0, 2.0], 0.5),
        ("y ~ negative_binomial(a, b)", 24, [5.0, 3.0, 2.0], 2.0 / 7.5),
    ] {
        let formula = &of_law(law).efficient[0];
        let value = value_at(formula, &[("y", y), ("a", a), ("b", b)]);
        assert!((value - expected).abs() < 1e-12, "{law}: {formula} is {value}");
        assert!(formula.to_string().len() <= longest, "{law}: {formula}");
    }
}

#[test]
fn bounds_are_those_of_the_textbooks() {
    let trigamma_of_3 = PI * PI / 6.0 - 1.25;
    let extreme = 1.0 + 6.0 * (1.0 - 0.577_215_664_901_532_9_f64).powi(2) / (PI * PI);
    let pair = "observe z\nlatent u\nu ~ normal(0, a)\ny ~ normal(u, b)\nz ~ normal(u, b)";
    for (law, expected) in [
        ("y ~ gamma(a, b)", 3.0 / (3.0 * trigamma_of_3 - 1.0)),
        ("y ~ weibull(a, b)", 54.0 / (PI * PI)),
        ("y ~ gumbel(a, b)", 4.0 * extreme),
        ("y ~ logistic(b, a)", 81.0 / (3.0 + PI * PI)),
        ("y ~ laplace(a, b)", 4.0),
        ("y ~ cauchy(b, a)", 18.0),
        ("y ~ student_t(4, b, a)", 9.0 * 7.0 / 8.0),
        ("y ~ lognormal(log(a) - b^2/2, b)", 9.0 * (4.0 + 8.0)),
        ("y ~ gamma(a*b, b)", 1.5),
        ("latent z\nz ~ gamma(b, b)\ny ~ poisson(a*z)", 7.5),
        (pair, (22.0 * 22.0 + 16.0) / 2.0 / 36.0),
    ] {
        let bound = of_law(law).bound.unwrap_or_else(|| panic!("no bound for {law}"));
        let value = value_at(&bound[0][0], &[("a", 3.0), ("b", 2.0)]);
        assert!((value - expected).abs() < 1e-10 * expected, "{law}: {} is {value}", bound[0][0]);
    }
}

#[test]
fn two_targets_have_a_matrix() {
    let form =
        derive("observe y\ntarget a in (0, 1), b in (0, 1)\ny ~ categorical([a, b, 1 - a - b])");
    let bound = form.bound.unwrap().concat().iter().map(Expr::to_string).collect::<Vec<_>>();
    assert_eq!(bound, ["a*(1 - a)", "-a*b", "-a*b", "b*(1 - b)"]);
}

#[test]
fn an_open_law_of_covariates_gives_named_coefficients() {
    let slope = derive("observe y, x\ntarget b\nnuisance c\ny ~ bernoulli(expit(c + b*x))");
    let weight = "expit(c + b*x)*(1 - expit(c + b*x))";
    assert_eq!(
        texts(&slope),
        ["(x - a)*(y - expit(c + b*x))".into(), format!("a: (x - a)*{weight}")]
    );
    assert!(slope.information.is_none());
    let linear =
        derive("observe y, d, x[p]\ntarget t\nnuisance b[p], s\ny ~ normal(t*d + dot(b, x), s)");
    assert_eq!(
        texts(&linear),
        ["(d - dot(a, x))*(y - t*d - dot(b, x))/s^2", "a: x*(d - dot(a, x))"]
    );
}

#[test]
fn vector_models_stay_in_vector_notation() {
    let logit = derive("observe y, x[p]\ntarget b[p]\ny ~ bernoulli(expit(dot(b, x)))");
    assert_eq!(texts(&logit), ["x*(y - expit(dot(b, x)))"]);
    let gamma = derive("observe y, x[p]\ntarget b[p]\nnuisance k\ny ~ gamma(k, k/exp(dot(b, x)))");
    assert_eq!(texts(&gamma), ["k*x*(y*exp(-dot(b, x)) - 1)"]);
    let both = derive(
        "observe y, x[p], w[q]\ntarget b[p]\nnuisance g[q]\ny ~ normal(dot(b, x) + dot(g, w), 1)",
    );
    assert_eq!(
        texts(&both)[1..],
        ["a_b1: w*(x[1] - dot(a_b1, w))", "a_b2: w*(x[2] - dot(a_b2, w))"]
    );
}

#[test]
fn a_moment_model_has_the_scale_of_a_score() {
    assert_eq!(
        texts(&derive("observe y\ntarget m\nE[y - m] = 0")),
        ["a*(y - m)", "a: a*(y - m)^2 - 1"]
    );
    // The points -3, 0, 0, 3 have variance 4.5 and fourth moment 40.5.
    let form = derive("observe y\ntarget v\nnuisance mu\nE[y - mu] = 0\nE[(y - mu)^2 - v] = 0");
    let weight = 1.0 / (40.5 - 4.5 * 4.5);
    let at = |y| [("y", y), ("mu", 0.0), ("v", 4.5), ("a_1", 0.0), ("a_2", weight), ("a_mu", 0.0)];
    for Coefficient { restriction, .. } in &form.named {
        let total: f64 = [-3.0, 0.0, 0.0, 3.0].map(|y| value_at(restriction, &at(y))).iter().sum();
        assert!(total.abs() < 1e-12, "{restriction} adds up to {total}");
    }
    assert!((value_at(&form.efficient[0], &at(3.0)) - 4.5 * weight).abs() < 1e-12);
}

#[test]
fn the_second_order_finds_the_differenced_score() {
    let form = second_order(&parse(NEYMAN_SCOTT), None, None).unwrap();
    let at = [("y1", 4.0), ("y2", 1.0), ("v", 2.0)];
    assert_eq!(value_at(&form.efficient[0], &at), 0.3125);
    assert_eq!(value_at(&form.information.unwrap()[0][0], &at), 0.125);
}

#[test]
fn what_has_no_formula_gets_none() {
    for text in [
        "observe y\ntarget m\nminimize E[abs(y - m)]",
        "observe y, x\ntarget m\nnuisance g(x)\ny ~ normal(m + g(x), 1)",
    ] {
        assert!(efficient_score(&parse(text), None).is_none(), "{text}");
    }
}
