//! Verdicts that a careless check would get wrong.

use orthoscore::{CheckOptions, DeriveOptions, EquationCheck, ErrorKind, Evidence, Model, Verdict};

use super::{check, derive, model, only};

const TWO_MEANS: &str =
    "observe x, y; target theta = 0; nuisance eta = 0; x ~ normal(theta, 1); y ~ normal(eta, 1)";
const REGRESSION: &str = "observe y, x; target b = 1; E[y - b*x | x] = 0; truth {; x ~ normal(0, 1); y ~ normal(b*x, 1); }";

#[track_caller]
fn verdict_on(base: &str, equation: &str) -> EquationCheck {
    check(&model(&format!("{base}\nequation f = {equation}")), &only("f")).equations.swap_remove(0)
}

fn second_order(model: &Model) -> Vec<EquationCheck> {
    check(model, &CheckOptions { second_order: true, ..Default::default() }).equations
}

#[test]
fn scale_does_not_matter() {
    for factor in ["1e-30", "1", "1e30"] {
        assert_eq!(
            verdict_on(TWO_MEANS, &format!("{factor}*(x - theta + 1e-4*(y - eta))")).verdict,
            Verdict::NotOrthogonal
        );
        assert_eq!(
            verdict_on(TWO_MEANS, &format!("{factor}*atan(x - theta)")).verdict,
            Verdict::Orthogonal
        );
        let rescaled = TWO_MEANS.replace("normal(eta", &format!("normal({factor}*eta"));
        assert_eq!(
            verdict_on(&rescaled, &format!("x - theta + y - {factor}*eta")).verdict,
            Verdict::NotOrthogonal
        );
    }
}

#[test]
fn a_jump_has_a_slope() {
    let found = verdict_on(TWO_MEANS, "x - theta + (y > eta + 1) - normal_cdf(-1)");
    let density = (-0.5_f64).exp() / std::f64::consts::TAU.sqrt();
    assert_eq!(found.verdict, Verdict::NotOrthogonal);
    assert!((found.derivative[0].1[0] + density).abs() < 1e-9, "{found:?}");
    // Two jumps whose slopes cancel.
    assert_eq!(
        verdict_on(TWO_MEANS, "x - theta + (abs(y - eta) < 1) - erf(1/sqrt(2))").verdict,
        Verdict::Orthogonal
    );
}

#[test]
fn what_vanishes_by_accident_is_found_nearby() {
    assert_eq!(
        verdict_on(TWO_MEANS, "x - theta + sin(theta)*tanh(y - eta)").verdict,
        Verdict::NotOrthogonal
    );
    assert_eq!(verdict_on(TWO_MEANS, "x - theta + eta^2").verdict, Verdict::Biased);
    // Unbiased only if the errors are symmetric, their variances equal, or the covariate centred.
    for equation in ["x*(y - b*x)^3", "x*(y - b*x) + x*((y - b*x)^2 - 1)", "x*(y - b*x) + x"] {
        let found = verdict_on(REGRESSION, equation);
        assert_eq!((found.verdict, found.mean[0]), (Verdict::Biased, 0.0), "{equation}");
    }
    assert_eq!(verdict_on(REGRESSION, "atan(x)*(y - b*x)").evidence, Evidence::Proved);
}

#[test]
fn an_equation_can_be_useless_in_other_ways() {
    assert_eq!(verdict_on(TWO_MEANS, "(x - theta)^2 - 1").verdict, Verdict::Uninformative);
    assert_eq!(
        verdict_on("observe y; target m = 0; y ~ cauchy(m, 1)", "y - m").verdict,
        Verdict::Inconclusive
    );
    let heavy = verdict_on("observe y; target m = 0; y ~ student_t(1.5, m, 1)", "y - m");
    assert_eq!((heavy.verdict, heavy.efficiency), (Verdict::Orthogonal, Some(vec![0.0])));
}

#[test]
fn a_failing_derivative_comes_with_its_formula() {
    let found =
        check(&Model::load("bivariate_normal").unwrap(), &only("naive")).equations.swap_remove(0);
    assert_eq!(found.derivative_formula, [("eta".to_string(), "rho".to_string())]);
}

#[test]
fn second_order_shows_which_products_survive() {
    let found = second_order(&Model::load("average_treatment_effect").unwrap());
    let survives = |equation: &EquationCheck| -> Vec<String> {
        equation
            .second_derivative
            .iter()
            .filter(|pair| pair.1[0] != 0.0)
            .map(|pair| pair.0.clone())
            .collect()
    };
    assert_eq!(
        (survives(&found[2]), found[2].doubly_robust),
        (vec!["mu, e".to_string()], Some(true))
    );
    let found = second_order(&Model::load("partialling_out").unwrap());
    assert_eq!(
        (survives(&found[0]), found[0].doubly_robust),
        (vec!["l, m".to_string(), "m, m".into()], Some(false))
    );
}

#[test]
fn where_no_second_order_equation_exists_it_says_so() {
    let single =
        model("observe y; target v = 2 in (0, inf); nuisance m = 1; y ~ normal(m, sqrt(v))");
    let error =
        single.derive(&DeriveOptions { second_order: true, ..Default::default() }).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Refusal && error.to_string().contains("second order"),
        "{error}"
    );
}

#[test]
fn both_estimators_of_a_treatment_effect_repair_to_the_augmented_one() {
    let (x, y, propensity) = (0.4, 2.0, 1.0 / (1.0 + (-0.7_f64).exp()));
    let wanted = x + (y - (1.0 + 2.0 * x)) / propensity;
    for name in ["plug_in", "weighting"] {
        let options = DeriveOptions {
            equation: Some(name.into()),
            at: vec![format!("y={y}, d=1, x[1]={x}")],
            ..Default::default()
        };
        let repair = derive(&Model::load("average_treatment_effect").unwrap(), &options);
        assert!((repair.values[0][0] - wanted).abs() < 1e-12, "{repair}");
    }
}

#[test]
fn a_biased_or_hopeless_equation_is_not_repaired() {
    for (equation, word) in [("x - theta + 1", "biased"), ("y - eta", "says nothing")] {
        let options = DeriveOptions { equation: Some("f".into()), ..Default::default() };
        let error =
            model(&format!("{TWO_MEANS}; equation f = {equation}")).derive(&options).unwrap_err();
        assert!(error.to_string().contains(word), "{error}");
    }
}

#[test]
fn raw_scores_and_their_derivatives_at_a_point() {
    let found = derive(
        &Model::load("gamma").unwrap(),
        &DeriveOptions { at: vec!["y=0.9".into()], ..Default::default() },
    );
    let wanted = [1.8_f64.ln() - xsf::digamma(3.0), 0.6, 0.5, -0.75];
    let found = [found.scores[0].clone(), found.score_derivatives[0].concat()].concat();
    assert!(
        found.len() == 4 && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-14),
        "{found:?}"
    );
}

#[test]
fn a_partially_linear_equation_must_hold_under_any_errors_and_any_treatment() {
    let base = "observe y, d, x; target t = 0.5; nuisance g(x), m(x); let r = y - t*d - g(x); E[r | d, x] = 0; \
        E[d - m(x) | x] = 0; truth {; g(x) = sin(x); m(x) = x^2; x ~ uniform(-1, 1); d ~ normal(m(x), 1); \
        y ~ normal(t*d + g(x), 1); }";
    let cases = [
        ("sign(r)*(d - m(x))", Verdict::Biased),
        ("r*(d - m(x))^3", Verdict::NotOrthogonal),
        ("r*(d - x^2)", Verdict::NotOrthogonal),
        ("r*(d - m(x))*exp(x)", Verdict::Orthogonal),
    ];
    for (equation, verdict) in cases {
        assert_eq!(verdict_on(base, equation).verdict, verdict, "{equation}");
    }
}

#[test]
fn a_kinked_loss_passes_its_own_check() {
    let text = "observe y, x; target b = 2; minimize E[abs(y - b*x)]; truth {; x ~ normal(0, 1); y ~ laplace(b*x, 1); }";
    let verdicts = check(&model(text), &Default::default());
    assert!(verdicts.passed(), "{verdicts}");
}
