//! Score and profile intervals, tests of a null and joint bands. `variances.R` prints R's figures.

use orthoscore::{InferenceOptions, Interval};

use super::*;

/// The 95% point of chi-squared on one degree of freedom.
const CRITICAL: f64 = 3.841458820694124;

fn by(interval: Interval, bindings: &str) -> FitOptions {
    FitOptions { inference: InferenceOptions { interval, ..Default::default() }, ..bound(bindings) }
}

fn on_follow_up(options: &str) -> Value {
    let (model, rest) = options.split_once(' ').unwrap();
    json(&[vec!["fit", model, "data/follow_up.csv"], rest.split(' ').collect()].concat())
}

fn statistic(fit: &Value) -> f64 {
    fit["tests"][0]["statistic"].as_f64().unwrap()
}

#[test]
fn the_three_tests_match_r() {
    let logit = "logit --bind y=event --bind x=1,treated,dose --null b[treated]=0,b[dose]=0";
    let profile = on_follow_up(&format!("{logit} --interval profile"));
    let ends: Vec<f64> = serde_json::from_value(profile["parameters"][1]["ci"].clone()).unwrap();
    assert_close(&ends, &[-0.614871354063, 0.363633112171], 1e-7);
    let score = on_follow_up(&format!("{logit} --interval score --vcov model"));
    assert_close(&[statistic(&profile), statistic(&score)], &[7.03276696011, 6.95464828865], 1e-7);

    let cox = ["score --vcov model", "score", "wald", "profile"].map(|interval| {
        let options = format!("cox --bind x=treated,dose --null beta=0 --interval {interval}");
        statistic(&on_follow_up(&options))
    });
    assert_close(&cox, &[14.2387568296, 12.7654658398, 13.2785731385, 14.1359986047], 1e-7);
}

#[test]
fn a_wald_test_takes_any_function_of_the_table() {
    let options = "least_squares --bind y=time --bind x=1,dose^2,factor(centre) --cluster age";
    let null = "b[centre=2]/b[dose^2]=2";
    let fit = on_follow_up(&format!("{options} --null {null}"));
    let [a, b] = [2, 1].map(|k| fit["parameters"][k]["estimate"].as_f64().unwrap());
    let at = |i: usize, j: usize| fit["covariance"][i][j].as_f64().unwrap();
    let variance = (at(2, 2) - 2.0 * at(1, 2) * a / b + at(1, 1) * (a / b).powi(2)) / (b * b);
    assert_close(&[statistic(&fit)], &[(a / b - 2.0).powi(2) / variance], 1e-10);

    let twice = on_follow_up(&format!("{options} --null b[1]=0,2*b[1]=0"));
    let p_values = [&twice["tests"][0], &twice["parameters"][0]].map(|own| own["p_value"].as_f64());
    assert_close(&[p_values[0].unwrap()], &[p_values[1].unwrap()], 1e-8);
}

#[test]
fn a_null_that_cannot_be_tested_says_why() {
    let y = normals(1, 30);
    let fails = |null: &str, kind: ErrorKind, words: &str| {
        let inference = InferenceOptions { null: vec![null.into()], ..Default::default() };
        let options = FitOptions { inference, ..bound("x=1") };
        assert_fails(attempt("normal_regression", &[("y", &y)], &options), kind, words);
    };
    fails("sigma", ErrorKind::Input, "not one equality");
    fails("tau=1", ErrorKind::Input, "`b[1]` and `sigma`");
    fails("sigma=1,sigma=2", ErrorKind::Refusal, "contradict");
    fails("1=2", ErrorKind::Refusal, "cannot be tested");
}

/// An outcome, a treatment with an error much like the outcome's, an instrument and a control.
fn instrumented(seed: u64, first_stage: f64) -> [Vec<f64>; 4] {
    let [z, x, v, e] = [0, 1, 2, 3].map(|k| normals(4 * seed + k, 200));
    let d = each(200, |i| first_stage * z[i] + 0.5 * x[i] + v[i]);
    [each(200, |i| d[i] + x[i] + 0.95 * v[i] + 0.3 * e[i]), d, z, x]
}

fn holds(fit: &Fit, line: usize, value: f64) -> bool {
    fit.parameters[line].set.as_ref().unwrap().iter().any(|own| own[0] <= value && value <= own[1])
}

#[test]
fn anderson_and_rubins_set_solves_its_quadratic() {
    let mut shapes = [0; 3];
    for seed in 0..60 {
        let [y, d, z, _] = instrumented(seed, 0.1);
        let text = "observe y, d, z; target b; E[z*(y - b*d)] = 0";
        let found = fit(text, &[("y", &y), ("d", &d), ("z", &z)], &by(Interval::Score, ""));
        let form = |u: &[f64], v: &[f64]| {
            let sum = |term: &dyn Fn(usize) -> f64| (0..200).map(term).sum::<f64>();
            sum(&|i| z[i] * u[i]) * sum(&|i| z[i] * v[i])
                - CRITICAL * sum(&|i| z[i] * z[i] * u[i] * v[i])
        };
        let (a, b, c) = (form(&d, &d), form(&d, &y), form(&y, &y));
        let [low, high] = [-1.0, 1.0].map(|sign| b / a + sign * (b * b - a * c).sqrt() / a.abs());
        let ends = found.parameters[0].set.clone().unwrap().concat();
        let finite: Vec<f64> = ends.iter().copied().filter(|end| end.is_finite()).collect();
        let shape = if low.is_nan() { 0 } else { 1 + usize::from(a < 0.0) };
        assert_eq!((ends.len(), finite.len()), [(2, 0), (2, 2), (4, 2)][shape], "{seed}");
        assert_close(&finite, &[low, high][..finite.len()], 1e-6);
        shapes[shape] += 1;
    }
    assert!(shapes.iter().all(|&count| count >= 5), "{shapes:?}");
}

#[test]
fn a_score_set_covers_with_a_first_stage_of_two_hundredths() {
    let (mut finite, mut learned, mut wald) = (0, 0, 0);
    for seed in 0..200 {
        let [y, d, z, x] = instrumented(seed, 0.02);
        let columns = [("y", &y[..]), ("d", &d), ("z", &z), ("x", &x)];
        let found = fit("instruments", &columns, &by(Interval::Score, "x=d,1,x z=z,1,x"));
        finite += usize::from(holds(&found, 0, 1.0));
        let line = &found.parameters[0];
        wald += usize::from((line.estimate - 1.0).abs() < 1.96 * line.std_error.unwrap());
        let found = fit("partially_linear_iv", &columns, &by(Interval::Score, ""));
        learned += usize::from(holds(&found, 0, 1.0));
    }
    // Each count has a standard deviation of 3.
    assert!((182..=197).contains(&finite) && (182..=197).contains(&learned), "{finite} {learned}");
    assert!(wald < 160, "{wald}");
}

#[test]
fn a_weak_instrument_is_pointed_out() {
    let notes = |first_stage: f64| {
        let [y, d, z, x] = instrumented(1, first_stage);
        let columns = [("y", &y[..]), ("d", &d), ("z", &z), ("x", &x)];
        fit("instruments", &columns, &bound("x=1,d,x z=1,z,x")).notes.concat()
    };
    assert!(notes(0.02).contains("`b[d]` is weakly identified") && notes(1.0).is_empty());
}

#[test]
fn a_score_set_finds_both_roots_but_not_the_far_reaches_of_an_exponential() {
    let (x, e) = (normals(1, 400), normals(2, 400));
    let y = each(400, |i| 4.0 + e[i]);
    let text = "observe y; target a = 1; E[y - a^2] = 0";
    let found = fit(text, &[("y", &y)], &by(Interval::Score, ""));
    let reach = (CRITICAL / (1.0 - CRITICAL / 400.0)).sqrt() * error_of_mean(&y);
    let [low, high] = [mean(&y) - reach, mean(&y) + reach].map(f64::sqrt);
    let ends = found.parameters[0].set.clone().unwrap().concat();
    assert_close(&ends, &[-high, -low, low, high], 1e-7);

    let y = each(400, |i| (0.5 * x[i]).exp() + 0.3 * e[i]);
    let text = "observe y, x; target a; target b; E[[1, x]*(y - exp(a + b*x))] = 0";
    let found = fit(text, &[("y", &y), ("x", &x)], &by(Interval::Score, ""));
    assert!(holds(&found, 1, 0.5) && found.parameters[1].set.as_ref().unwrap().len() == 1);
}

#[test]
fn a_profile_interval_reaches_in_from_the_boundary() {
    let y: Vec<f64> = normals(1, 50).iter().map(|y| y - 0.5).collect();
    let text = "observe y; target m in (0, inf); y ~ normal(m, 1)";
    let found = fit(text, &[("y", &y)], &by(Interval::Profile, ""));
    let high = mean(&y) + (mean(&y).powi(2) + CRITICAL / 50.0).sqrt();
    assert_close(&found.parameters[0].ci.unwrap(), &[0.0, high], 1e-6);
}

#[test]
fn the_band_of_independent_means_is_sidaks() {
    let group = each(400, |i| (i % 4) as f64);
    let y: Vec<f64> = normals(1, 400).iter().map(|y| y + 0.1).collect();
    let inference = InferenceOptions { bootstrap: Some(200_000), ..Default::default() };
    let options = FitOptions { inference, ..bound("x=g==0,g==1,g==2,g==3") };
    let found = fit("least_squares", &[("y", &y), ("g", &group)], &options);
    let line = found.parameters.iter().min_by(|a, b| a.p_value.partial_cmp(&b.p_value).unwrap());
    let (line, p) = (line.unwrap(), line.unwrap().p_value.unwrap());
    // The normal quantile of (1 + 0.95^(1/4))/2.
    let critical = (line.band.unwrap()[1] - line.estimate) / line.std_error.unwrap();
    assert_close(&[critical], &[2.490915], 5e-3);
    assert!((line.joint_p_value.unwrap() - (1.0 - (1.0 - p).powi(4))).abs() < 5e-3);
}
