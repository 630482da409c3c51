//! The covariates' law from rows of data, against sums over those rows.

use orthoscore::{Data, Derivation, DeriveOptions, Error, ErrorKind, LawOptions, Model, Verdict};

use super::{CheckOptions, check, model};

const N: usize = 120;

fn each(value: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..N).map(|i| value(i as f64)).collect()
}

fn mean(value: impl Fn(usize) -> f64) -> f64 {
    (0..N).map(value).sum::<f64>() / N as f64
}

/// `u` is continuous, `g` has three values, and `d` has two.
fn columns() -> [Vec<f64>; 3] {
    [each(|i| (i * 1.7).sin()), each(|i| i % 3.0), each(|i| f64::from(i % 7.0 < 2.0 + i % 3.0))]
}

fn with_rows(model: &Model, bind: &str, set: &str) -> Result<DeriveOptions, Error> {
    let [u, g, d] = columns();
    let data = Data::from_columns([("u", u.into()), ("g", g.into()), ("d", d.into())])?;
    let pair = |text: &str| text.split_once('=').map(|(a, b)| (a.into(), b.into())).unwrap();
    let bind: Vec<_> = bind.split_whitespace().map(pair).collect();
    let law = LawOptions { set: set.into(), ..LawOptions::default() };
    let covariates = Some(model.covariates(&data, &bind, &law)?);
    Ok(DeriveOptions { law, covariates, ..DeriveOptions::default() })
}

#[track_caller]
fn derived(model: &Model, bind: &str, set: &str) -> Derivation {
    let found = with_rows(model, bind, set).and_then(|options| model.derive(&options));
    found.unwrap_or_else(|error| panic!("{}", error.render(false)))
}

#[test]
fn logistic_information_is_the_weighted_gram_matrix() {
    let ([u, g, _], logit) = (columns(), Model::load("logit").unwrap());
    let found = derived(&logit, "x=1,u,g", "b=[-0.5, 1, 0.3]");
    let weight = |i: usize| 0.25 / ((-0.5 + u[i] + 0.3 * g[i]) / 2.0).cosh().powi(2);
    for (j, k) in (0..3).flat_map(|j| (0..3).map(move |k| (j, k))) {
        let wanted = mean(|i| weight(i) * [1.0, u[i], g[i]][j] * [1.0, u[i], g[i]][k]);
        assert!((found.information[j][k] - wanted).abs() < 1e-13, "{found}");
    }
    assert!(found.to_string().contains("120 rows"), "{found}");
}

#[test]
fn a_loss_takes_its_regressors_from_the_rows_and_its_outcome_from_the_truth() {
    let text = "observe y, x; target b = 1; minimize E[abs(y - b*x)]; truth {; x ~ normal(0, 1); y ~ normal(b*x, 2); }";
    let (found, [u, ..]) = (derived(&model(text), "x=u", ""), columns());
    let wanted = mean(|i| u[i] * u[i]) / (2.0 * std::f64::consts::PI);
    assert!((found.information[0][0] - wanted).abs() < 1e-9, "{found}");
}

#[test]
fn the_bound_of_a_treatment_effect_is_a_mean_over_the_rows() {
    let text = "observe y, d in {0, 1}, x; target ate; nuisance mu(d, x), e(x) in (0, 1)
        E[y - mu(d, x) | d, x] = 0; E[d - e(x) | x] = 0; E[mu(1, x) - mu(0, x) - ate] = 0
        truth {; ate = 5; mu(d, x) = d*x; e(x) = expit(x); d ~ bernoulli(e(x)); y ~ normal(mu(d, x), 1); }";
    let (found, [u, ..]) = (derived(&model(text), "x=u", ""), columns());
    let wanted = mean(|i| 2.0 + 2.0 * u[i].cosh() + u[i] * u[i]) - mean(|i| u[i]).powi(2);
    assert!((found.variance_bound[0][0] - wanted).abs() < 1e-6, "{found}");
}

#[test]
fn a_mean_given_a_covariate_needs_its_values_to_repeat() {
    let partly = model(
        "observe y, d, x; target b = 1; nuisance f(x); y ~ normal(b*d + f(x), 1); truth {; f(x) = x; }",
    );
    let [_, g, d] = columns();
    let share = |level: f64| mean(|i| d[i] * f64::from(g[i] == level)) * 3.0;
    let wanted = mean(|i| (d[i] - share(g[i])).powi(2));
    assert!((derived(&partly, "x=g", "").information[0][0] - wanted).abs() < 1e-10);

    let slope = Model::load("average_derivative").unwrap();
    let step = model("observe x; target q = 0; E[(x < q) - 0.5] = 0");
    for (model, bind, words) in
        [(&partly, "x=u", "too few"), (&slope, "x=g d=u", "density"), (&step, "x=u", "")]
    {
        let error = with_rows(model, bind, "").and_then(|own| model.derive(&own)).unwrap_err();
        assert!(error.kind() == ErrorKind::Refusal && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn check_sees_through_an_accident_of_the_rows() {
    let line = model(
        "observe y, x; target b = 1; nuisance a = 0; y ~ normal(a + b*x, 1); equation raw = x*(y - a - b*x)",
    );
    for (bind, slope) in [("x=g", -1.0), ("x=g-1", 0.0)] {
        let covariates = with_rows(&line, bind, "").unwrap().covariates;
        let found = check(&line, &CheckOptions { covariates, ..CheckOptions::default() });
        let verdicts: Vec<Verdict> = found.equations.iter().map(|own| own.verdict).collect();
        assert_eq!(verdicts, [Verdict::NotOrthogonal, Verdict::Orthogonal], "{found}");
        assert!((found.equations[0].derivative[0].1[0] - slope).abs() < 1e-12, "{found}");
    }
}
