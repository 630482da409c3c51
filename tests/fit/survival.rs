//! Hazards with an unknown function. `survival.R` writes the data and R's answers.

use orthoscore::{Data, ErrorKind, Fit, FitOptions, Ties, Vcov};

use super::{assert_close, attempt, bound, each, errors, estimates, fit, model, normals, uniforms};

const HEAD: &str = "observe time, event, entry, centre, dose, treated, age, x[p]; target b[p]";

fn follow_up(rest: &str, options: &FitOptions) -> orthoscore::Result<Fit> {
    model(&format!("{HEAD}; {rest}")).fit(&Data::open("data/follow_up.csv")?, options)
}

#[test]
fn partial_likelihoods_match_r() {
    let answers: serde_json::Value = serde_json::from_str(include_str!("survival.json")).unwrap();
    let (three, two) = ("x=treated,age,dose", "x=treated,age");
    let cases = [
        ("plain", three, "nuisance h(time); hazard(time, event | x) = exp(dot(b, x) + h(time))"),
        (
            "strata",
            three,
            "nuisance h(centre, time); hazard(time, event | x, centre) = h(centre, time) / exp(-dot(b, x))",
        ),
        (
            "entry",
            three,
            "nuisance h(time); hazard(time, event | x) from entry = 2*h(time)*exp(dot(b, x))",
        ),
        (
            "both",
            three,
            "nuisance h(time, centre); hazard(time, event | x, centre) from entry = h(time, centre)*exp(dot(b, x))",
        ),
        (
            "varying",
            two,
            "target c; nuisance h(time, centre); hazard(time, event | x, centre) from entry = h(time, centre)*exp(dot(b, x) + c*x[1]*log(time))",
        ),
        (
            "offset",
            two,
            "nuisance h(time); hazard(time, event | x, dose) = (1 + dose)*h(time)*exp(dot(b, x))",
        ),
    ];
    for (name, bindings, rest) in cases {
        for (rule, ties) in [("efron", Ties::Efron), ("breslow", Ties::Breslow)] {
            let answer = &answers[format!("{name} {rule}")];
            let wanted = |key| serde_json::from_value::<Vec<f64>>(answer[key].clone()).unwrap();
            for (key, vcov) in [("sandwich", Vcov::Sandwich), ("model", Vcov::Model)] {
                let found = follow_up(rest, &FitOptions { ties, vcov, ..bound(bindings) }).unwrap();
                assert_close(&estimates(&found), &wanted("estimates"), 1e-7);
                assert_close(&errors(&found), &wanted(key), 1e-7);
                assert_close(&[found.log_likelihood.unwrap()], &wanted("log_likelihood"), 1e-10);
            }
        }
    }
}

const COX: &str = "nuisance h(time); hazard(time, event | x) = h(time)*exp(dot(b, x))";

#[test]
fn a_curved_risk_is_the_same_fit_in_other_parameters() {
    let linear = follow_up(COX, &bound("x=age,treated")).unwrap();
    let rest = "target excess in (-1, inf); nuisance h(time); hazard(time, event | x, treated) = h(time)*exp(dot(b, x))*(1 + excess*treated)";
    let curved = follow_up(rest, &bound("x=age")).unwrap();
    let (b, error) = (estimates(&linear), errors(&linear));
    assert_close(&estimates(&curved), &[b[0], b[1].exp_m1()], 1e-7);
    assert_close(&errors(&curved), &[error[0], error[1] * b[1].exp()], 1e-6);
}

#[test]
fn covariates_far_from_zero_keep_their_digits() {
    let near = follow_up(COX, &bound("x=age-60,(age-60)^2")).unwrap();
    let far = follow_up(COX, &bound("x=age+1e5,(age+1e5)^2")).unwrap();
    assert_close(&estimates(&far)[1..], &estimates(&near)[1..], 1e-6);
    assert_close(&errors(&far)[1..], &errors(&near)[1..], 1e-6);
}

#[test]
fn what_the_data_cannot_give_is_refused() {
    let strata = "nuisance h(time, centre); hazard(time, event | x, centre) = h(time, centre)*exp(dot(b, x))";
    let cases = [
        (COX, "x=age event=0*age", "no events"),
        (COX, "x=1,age", "`b[1]` is not identified: the covariate is the same in every row"),
        (COX, "x=age,dose,age-2*dose+5", "collinear"),
        (COX, "x=age,treated,1-treated", "collinear"),
        (strata, "x=age,centre^2", "`b[centre^2]` is not identified"),
    ];
    for (rest, bindings, wanted) in cases {
        let error = follow_up(rest, &bound(bindings)).unwrap_err();
        assert!(error.render(false).contains(wanted), "{bindings}: {}", error.render(false));
        assert_eq!(error.kind(), ErrorKind::Refusal);
    }
}

#[test]
fn a_nuisance_that_the_baseline_absorbs_does_no_harm() {
    let rest = "nuisance a, h(time); hazard(time, event | x) = h(time)*exp(a + dot(b, x))";
    let [with, without] = [rest, COX].map(|rest| follow_up(rest, &bound("x=age,dose")).unwrap());
    assert_eq!(with.parameters.len(), 2);
    assert_close(&estimates(&with), &estimates(&without), 1e-8);
    assert_close(&errors(&with), &errors(&without), 1e-8);
}

/// Times with a constant hazard in each row, censored at 2.
fn censored(seed: u64, rates: &[f64]) -> [Vec<f64>; 2] {
    let waits = uniforms(seed, rates.len());
    let time = each(rates.len(), |i| (-waits[i].ln() / rates[i]).min(2.0));
    [each(rates.len(), |i| f64::from(time[i] < 2.0)), time]
}

#[test]
fn copies_of_the_data_shrink_only_the_errors() {
    // Enough copies to be cut into shares, and to start from a sample.
    let (count, copies) = (400, 225);
    let x = normals(1, count);
    let [event, time] = censored(2, &each(count, |i| (0.7 * x[i]).exp()));
    let options = FitOptions { ties: Ties::Breslow, ..FitOptions::default() };
    let [once, often] = [1, copies].map(|times| {
        let [time, event, x] = [&time, &event, &x].map(|column| column.repeat(times));
        fit("cox", &[("time", &time), ("event", &event), ("x1", &x)], &options)
    });
    assert_close(&estimates(&often), &estimates(&once), 1e-8);
    assert_close(&[15.0 * errors(&often)[0]], &errors(&once), 1e-7);
}

#[test]
fn a_function_of_a_covariate_removes_its_confounding() {
    let (z, noise) = (normals(3, 3000), normals(4, 3000));
    let d = each(3000, |i| (2.0 * z[i]).cos() + 0.5 * noise[i]);
    let [event, time] = censored(5, &each(3000, |i| (0.5 * d[i] + (2.0 * z[i]).cos()).exp()));
    let columns = [("time", &time[..]), ("event", &event), ("d", &d), ("z", &z)];
    for rest in [
        "h(time), g(z); hazard(time, event | d, z) = h(time)*exp(b*d + g(z))",
        "h(time, z); hazard(time, event | d, z) = h(time, z)*exp(b*d)",
        "g(z) in (0, inf); hazard(time, event | d, z) = g(z)*exp(b*d)",
    ] {
        let text = format!("observe time, event, d, z; target b; nuisance {rest}");
        let found = fit(&text, &columns, &FitOptions::default());
        assert_eq!((found.parameters.len(), found.covariance.len()), (1, 1));
        assert!((estimates(&found)[0] - 0.5).abs() < 3.0 * errors(&found)[0], "{found}");
        assert!(errors(&found)[0] < 0.05, "{found}");
    }
    let text = "observe time, event, d; target b; nuisance h(time); hazard(time, event | d) = h(time*exp(b*d))";
    let error = attempt(text, &columns, &FitOptions::default()).unwrap_err();
    assert!(error.to_string().contains("cannot estimate `h`"));
}

#[test]
fn additive_hazards_reach_their_bound() {
    let x = each(4000, |i| (i % 2) as f64);
    let [event, time] = censored(6, &each(4000, |i| 1.0 + 0.5 * x[i]));
    let columns = [("time", &time[..]), ("event", &event), ("x1", &x)];
    let found = fit("additive_hazards", &columns, &FitOptions::default());
    // The information is the integral of `a*b/(a + b)`, with each arm's share at risk over its hazard.
    let integrand = |t: f64| 0.5 / (t.exp() + 1.5 * (1.5 * t).exp());
    let information: f64 = (0..2000).map(|k| integrand((f64::from(k) + 0.5) / 1e3) / 1e3).sum();
    assert_close(&errors(&found), &[(4000.0 * information).sqrt().recip()], 0.05);
    assert!((estimates(&found)[0] - 0.5).abs() < 3.0 * errors(&found)[0], "{found}");
}

#[test]
fn an_added_hazard_may_grow_with_time() {
    let (x, waits) = (each(2000, |i| (i % 2) as f64), uniforms(7, 2000));
    // With x = 1 the cumulative hazard is `t + t^2`.
    let time =
        each(
            2000,
            |i| if x[i] == 0.0 { -waits[i].ln() } else { (0.25 - waits[i].ln()).sqrt() - 0.5 },
        );
    let text = "observe time, event, x; target b; nuisance h(time) in (0, inf); hazard(time, event | x) = h(time) + b*x*time";
    let found = fit(text, &[("time", &time), ("x", &x)], &bound("event=1"));
    assert!((estimates(&found)[0] - 2.0).abs() < 3.0 * errors(&found)[0], "{found}");
    assert!(errors(&found)[0] < 0.2, "{found}");
}
