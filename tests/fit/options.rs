//! Bindings, plugged-in nuisances, equations, reports and moments, against closed forms.

use orthoscore::{Column, Data, FitOptions};

use super::*;

const N: usize = 200;
const NAN: f64 = f64::NAN;

fn asking(given: &str, equation: Option<&str>) -> FitOptions {
    FitOptions { given: given.into(), equation: equation.map(Into::into), ..FitOptions::default() }
}

#[test]
fn text_becomes_indicators_of_the_levels_that_are_left() {
    let levels = ["a", "b", "c"].map(String::from).to_vec();
    let group = Column::Text { codes: vec![0, 1, 1, 2, 2, 2, u32::MAX], levels };
    let mass = vec![NAN, 1.0, 3.0, 6.0, 7.0, 11.0, 100.0];
    let data = Data::from_columns([("group", group), ("Body mass (g)", mass.into())]).unwrap();
    let mut options = bound("x=1,group");
    options.bind.push(("y".into(), "Body mass (g)".into()));
    let fit = model("least_squares").fit(&data, &options).unwrap();
    assert_eq!((fit.n, fit.dropped, &fit.parameters[1].name[..]), (5, 2, "b[group=c]"));
    assert_close(&estimates(&fit), &[2.0, 6.0], 1e-12);
}

#[test]
fn cells_outside_a_condition_never_matter() {
    let text = "observe seen in {0, 1}; observe works in {0, 1} when seen == 1; \
                observe y when seen*works == 1; target rate in (0, inf); y ~ exponential(rate)";
    let seen = [1.0, 1.0, 1.0, 0.0, 0.0, 1.0];
    for junk in [NAN, -5.0, 1.0] {
        let (works, y) = ([1.0, 0.0, 1.0, junk, junk, 1.0], [2.0, junk, 6.0, junk, junk, NAN]);
        let fit = fit(text, &[("seen", &seen), ("works", &works), ("y", &y)], &bound(""));
        assert_eq!((fit.n, fit.dropped), (5, 1));
        assert_close(&estimates(&fit), &[0.25], 1e-10);
    }
}

#[test]
fn a_given_nuisance_moves_only_the_equation_that_is_not_orthogonal() {
    let (x, y) = (normals(1, N), normals(2, N));
    let columns = [("x", &x[..]), ("y", &y[..])];
    let efficient = fit("bivariate_normal", &columns, &asking("eta=50", None));
    assert_close(
        &[estimates(&efficient)[0], errors(&efficient)[0]],
        &[mean(&x), error_of_mean(&x)],
        1e-7,
    );
    assert!(efficient.notes.is_empty());

    let naive = fit("bivariate_normal", &columns, &asking("eta=50", Some("naive")));
    let terms = each(N, |i| x[i] - 0.5 * (y[i] - 50.0));
    assert_close(
        &[estimates(&naive)[0], errors(&naive)[0]],
        &[mean(&terms), error_of_mean(&terms)],
        1e-9,
    );
    assert!(
        naive.notes[0].contains("is not orthogonal to `eta`") && naive.notes[0].contains("exact")
    );

    let stacked = fit("bivariate_normal", &columns, &asking("", Some("naive")));
    assert_close(&errors(&stacked), &[error_of_mean(&x), error_of_mean(&y)], 1e-9);
}

#[test]
fn the_derived_efficient_score_is_the_one_worked_by_hand() {
    let text = "observe y; target shape in (0, inf); nuisance rate in (0, inf); y ~ gamma(shape, rate); \
                equation by_hand = log(rate*y) - digamma(shape) - (rate*y - shape)/shape";
    let y: Vec<f64> =
        uniforms(3, 3 * N).chunks(3).map(|u| -(u[0] * u[1] * u[2]).ln() / 2.0).collect();
    let derived = fit(text, &[("y", &y)], &asking("rate=2.1", None));
    let by_hand = fit(text, &[("y", &y)], &asking("rate=2.1", Some("by_hand")));
    assert_close(&estimates(&derived), &estimates(&by_hand), 1e-8);
    assert_close(&errors(&derived), &errors(&by_hand), 1e-6);
    assert!(by_hand.notes.is_empty() && (estimates(&derived)[0] - 3.0).abs() < 1.0);
}

#[test]
fn a_moment_without_variance_is_a_constraint() {
    let (x, y) = (normals(4, N), normals(5, N));
    let text =
        "observe x, y; target gap; nuisance a, b; E[x - a] = 0; E[y - b] = 0; E[a - b - gap] = 0";
    let free = fit(text, &[("x", &x), ("y", &y)], &bound(""));
    let gaps = each(N, |i| x[i] - y[i]);
    assert_close(
        &[estimates(&free)[0], errors(&free)[0]],
        &[mean(&gaps), error_of_mean(&gaps)],
        1e-9,
    );

    // With the gap held at zero, Hansen's statistic is the squared z of the gap.
    let tied = fit(&format!("{text}; E[gap] = 0"), &[("x", &x), ("y", &y)], &bound(""));
    let test = tied.overidentification.unwrap();
    assert_close(
        &[test.j, test.df as f64],
        &[(mean(&gaps) / error_of_mean(&gaps)).powi(2), 1.0],
        1e-7,
    );
    assert_close(&estimates(&tied)[1..], &estimates(&tied)[2..], 1e-8);
}

#[test]
fn reports_follow_the_delta_method_at_the_level_asked_for() {
    let y = normals(6, N);
    let text = "observe y; target m; E[y - m] = 0; report ratio = exp(m)";
    let fit = fit(text, &[("y", &y)], &FitOptions { level: 0.9, ..bound("") });
    let (value, error) = (mean(&y).exp(), mean(&y).exp() * error_of_mean(&y));
    let reach = 1.644_853_626_951_472_2 * error;
    assert_close(&fit.parameters[1].ci.unwrap(), &[value - reach, value + reach], 1e-10);
}

#[test]
fn a_moment_beside_a_likelihood_is_stacked_with_its_scores() {
    let (x, e) = (each(N, |i| 3.0 + normals(7, N)[i]), normals(8, N));
    let y = each(N, |i| 2.0 * x[i] + e[i]);
    let fit = fit(
        "observe y, x; target b; nuisance m; x ~ normal(m, 1); E[y - b*m] = 0",
        &[("x", &x), ("y", &y)],
        &bound(""),
    );
    let ratio = mean(&y) / mean(&x);
    let influence = each(N, |i| (y[i] - ratio * x[i]) / mean(&x));
    assert_close(&[estimates(&fit)[0], errors(&fit)[0]], &[ratio, error_of_mean(&influence)], 1e-8);
}

#[test]
fn large_tables_give_the_closed_forms() {
    let count = 300_001;
    let (u, group) = (uniforms(9, count), each(count, |i| f64::from(i % 3 == 0)));
    let y = each(count, |i| -u[i].ln());
    // The likelihood is linear in a statistic, so this reads the rows once.
    let rate =
        fit("observe y; target rate in (0, inf); y ~ exponential(rate)", &[("y", &y)], &bound(""));
    let wanted = [mean(&y).recip(), error_of_mean(&y) / mean(&y).powi(2)];
    assert_close(&[estimates(&rate)[0], errors(&rate)[0]], &wanted, 1e-7);

    let y = each(count, |i| f64::from(u[i] < 0.3 + 0.2 * group[i]));
    let logit = fit("logit", &[("y", &y), ("g", &group)], &bound("x=g,1-g"));
    let own: Vec<f64> = y.iter().step_by(3).copied().collect();
    let (p, size) = (mean(&own), own.len() as f64);
    let wanted = [(p / (1.0 - p)).ln(), (size * p * (1.0 - p)).sqrt().recip()];
    assert_close(&[estimates(&logit)[0], errors(&logit)[0]], &wanted, 1e-7);
}
