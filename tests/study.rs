//! `simulate` against known distributions, and `study` against closed forms.

use std::f64::consts::PI;

use orthoscore::{Data, FitOptions, LawOptions, Measured, Model, Simulation, Study, StudyOptions};

const ROWS: usize = 20_000;

/// A built-in model by name, or the text of one with `;` between its statements.
fn model(text: &str) -> Model {
    match text.contains(' ') {
        true => Model::parse(&text.replace("; ", "\n")).unwrap(),
        false => Model::load(text).unwrap(),
    }
}

fn simulate(text: &str, rows: usize) -> Simulation {
    let simulation = model(text).simulate(rows, &LawOptions::default());
    simulation.unwrap_or_else(|error| panic!("{text}: {}", error.render(false)))
}

/// Kolmogorov's test at the level of 0.0001.
#[track_caller]
fn assert_uniform(label: &str, values: impl Iterator<Item = f64>) {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let gaps = values.iter().enumerate().map(|(i, u)| (u - (i as f64 + 0.5) / count).abs());
    let statistic = gaps.fold(0.0, f64::max) * count.sqrt();
    assert!(statistic < 2.23 && !values[values.len() - 1].is_nan(), "{label}: {statistic}");
    values.dedup();
    assert!(values.len() as f64 > 0.99 * count, "{label}: values repeat");
}

#[track_caller]
fn assert_mean(label: &str, values: impl Iterator<Item = f64> + Clone, wanted: f64) {
    let count = values.clone().count() as f64;
    let miss = values.clone().map(|x| x - wanted).sum::<f64>();
    let spread = values.map(|x| (x - wanted).powi(2)).sum::<f64>().sqrt();
    assert!(miss.abs() < 4.0 * spread, "{label}: the mean misses {wanted} by {}", miss / count);
}

fn expit(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn continuous_laws_have_their_distribution_functions() {
    // Each law is of `y`, given `x` uniform on (1, 2).
    type Distribution = fn(f64, f64) -> f64;
    let cases: [(&str, Distribution); 22] = [
        ("; y ~ normal(x, 2)", |x, y| xsf::ndtr((y - x) / 2.0)),
        ("; y ~ lognormal(x, 2)", |x, y| xsf::ndtr((y.ln() - x) / 2.0)),
        ("; y ~ student_t(2, x, 3)", |x, y| {
            0.5 + (y - x) / (2.0 * (18.0 + (y - x).powi(2)).sqrt())
        }),
        ("; y ~ cauchy(x, 2)", |x, y| 0.5 + ((y - x) / 2.0).atan() / PI),
        ("; y ~ logistic(x, 2)", |x, y| expit((y - x) / 2.0)),
        ("; y ~ laplace(x, 2)", |x, y| {
            0.5 - (y - x).signum() * (-(y - x).abs() / 2.0).exp_m1() / 2.0
        }),
        ("; y ~ gumbel(x, 2)", |x, y| (-((x - y) / 2.0).exp()).exp()),
        ("; y ~ uniform(x, 5)", |x, y| (y - x) / (5.0 - x)),
        ("; y ~ exponential(x)", |x, y| (-x * y).exp()),
        ("; y ~ gamma(2, x)", |x, y| (1.0 + x * y) * (-x * y).exp()),
        ("; y ~ weibull(3, x)", |x, y| (-(y / x).powi(3)).exp()),
        ("; y ~ beta(x, 1)", |x, y| y.powf(x)),
        ("; logdensity(y | x) = const - x*(y - 3)^2", |x, y| {
            xsf::ndtr((y - 3.0) * (2.0 * x).sqrt())
        }),
        ("; logdensity(y | x) = const - log(1 + ((y - x)/x)^2)", |x, y| {
            0.5 + (y / x - 1.0).atan() / PI
        }),
        ("; logdensity(y | x) = const + x*y - (x + 1)*softplus(y)", |x, y| expit(y).powf(x)),
        ("; logdensity(y | x) = -(y - x) - exp(-(y - x))", |x, y| (-(x - y).exp()).exp()),
        (" in (0, 1); logdensity(y) = const - 0.8*log(y)", |_, y| y.powf(0.2)),
        (" in (0, 1); logdensity(y | x) = const - x/3*log(1 - y)", |x, y| {
            (1.0 - y).powf(1.0 - x / 3.0)
        }),
        (" in (0, 2); logdensity(y) = const + log(3)*(y > 1)", |_, y| {
            (y + 2.0 * (y - 1.0).max(0.0)) / 4.0
        }),
        (" in (0, 1) or (2, 4); logdensity(y) = const + 0*y", |_, y| {
            (y - f64::from(y > 2.0)) / 3.0
        }),
        (" in (1, inf); logdensity(y) = const - 1.5*log(y)", |_, y| y.powf(-0.5)),
        ("; logdensity(y) = log(normal_pdf(y + 9)/2 + 5*normal_pdf(10*y - 90))", |_, y| {
            xsf::ndtr(y + 9.0).midpoint(xsf::ndtr(10.0 * y - 90.0))
        }),
    ];
    for (law, distribution) in cases {
        let text = format!(
            "target t = 0; observe x, y{law}; E[x - 1.5 - t] = 0; truth {{; x ~ uniform(1, 2); }}"
        );
        let columns = simulate(&text, if law.contains("| x") { 3000 } else { ROWS }).columns;
        assert_uniform(law, columns[0].iter().zip(&columns[1]).map(|(&x, &y)| distribution(x, y)));
    }
}

#[test]
fn counts_and_mixed_laws_have_their_moments() {
    let cases = [
        ("; y ~ bernoulli(t/10)", 0.3, 0.21),
        ("; y ~ binomial(40, t/10)", 12.0, 8.4),
        ("; y ~ poisson(t)", 3.0, 3.0),
        ("; y ~ negative_binomial(t, 2)", 3.0, 7.5),
        ("; y ~ categorical([0.5, t/10, 0.5 - t/10])", 1.7, 0.61),
        (" in 0..inf; logdensity(y) = const - y*log(t)", 0.5, 0.75),
        (" in {0} or (0, inf); logdensity(y) = const - t*y", 1.0 / 12.0, 7.0 / 144.0),
        ("; latent z; z ~ gamma(t, 2); y ~ poisson(z)", 1.5, 2.25),
    ];
    for (law, mean, variance) in cases {
        let y = simulate(&format!("target t = 3; observe y{law}"), ROWS).columns.remove(0);
        assert_mean(law, y.iter().copied(), mean);
        assert_mean(law, y.iter().map(|y| (y - mean).powi(2)), variance);
    }
    let columns = simulate("bivariate_normal", ROWS).columns;
    assert_mean("covariance", columns[0].iter().zip(&columns[1]).map(|(x, y)| x * y), 0.5);
    assert_mean("variance", columns[0].iter().map(|x| x * x), 1.0);
}

#[test]
fn hazards_give_their_survival_functions() {
    let head = "observe time, event, entry; target t = 2; hazard(time, event) from entry =";
    type Cumulative = fn(f64) -> f64;
    let cases: [(&str, Cumulative); 3] = [
        ("t*time", |time| time * time),
        ("exp(time/t)", |time| 2.0 * (time / 2.0).exp()),
        ("if(time < 1, 0.2, t)", |time| 0.2 * time + 1.8 * (time - 1.0).max(0.0)),
    ];
    for (hazard, cumulative) in cases {
        for censoring in ["", "censoring ~ uniform(0, 3); "] {
            let text = format!("{head} {hazard}; truth {{; entry ~ uniform(0, 1); {censoring}}}");
            let columns = simulate(&text, 2000).columns;
            let met = columns[0]
                .iter()
                .zip(&columns[2])
                .map(|(&to, &from)| cumulative(to) - cumulative(from));
            assert_mean(&text, met.clone().zip(&columns[1]).map(|(met, event)| event - met), 0.0);
            assert_eq!(columns[1].contains(&0.0), !censoring.is_empty());
            if censoring.is_empty() {
                assert_uniform(&text, met.map(|met| (-met).exp()));
            }
        }
    }
}

#[test]
fn the_file_is_blank_outside_a_condition_and_reads_back_exactly() {
    let text = "observe x[2], seen, y when seen == 1; target b[2] = [1, 2]; y ~ normal(dot(b, x), 1); truth {; x ~ normal(0, 1); seen ~ bernoulli(0.5); }";
    let simulation = simulate(text, 200);
    let csv = simulation.to_string();
    assert!(csv.starts_with("x1,x2,seen,y\n"));
    assert!(csv.lines().skip(1).all(|line| line.ends_with(",0,") != line.contains(",1,")));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, csv).unwrap();
    let [read, held] = [Data::open(&file).unwrap(), simulation.data().unwrap()]
        .map(|data| model(text).fit(&data, &FitOptions::default()).unwrap());
    assert_eq!((read.n, read.parameters[1].estimate), (200, held.parameters[1].estimate));
}

#[test]
fn laws_that_cannot_be_drawn_are_refused() {
    let cases = [
        (
            "observe x, y; target t = 1; y ~ poisson(t*x); truth {; x ~ normal(0, 1); }",
            "must be zero or more",
        ),
        ("observe time, event; target t = 1; hazard(time, event) = t/(1 + time)^2", "this hazard"),
        ("observe x, y; target t = 1; y ~ normal(t*x, 1)", "no law for `x`"),
        ("observe y; target t = 1; E[y - t] = 0; truth {; y ~ normal(0, 1); }", "truth"),
    ];
    for (text, wanted) in cases {
        let error = model(text).simulate(100, &LawOptions::default()).unwrap_err();
        assert!(error.render(false).contains(wanted), "{}", error.render(false));
    }
}

fn study(text: &str, rows: usize, replicates: usize, nuisance_error: &[f64]) -> Study {
    let nuisance_error = nuisance_error.to_vec();
    let options = StudyOptions { rows, replicates, nuisance_error, ..StudyOptions::default() };
    model(text).study(&options).unwrap_or_else(|error| panic!("{}", error.render(false)))
}

#[track_caller]
fn assert_near(figure: Option<Measured>, wanted: f64) {
    let Measured { value, error, .. } = figure.unwrap();
    assert!((value - wanted).abs() < 3.5 * error + 1e-7, "{value} ({error}) is not {wanted}");
}

#[test]
fn a_normal_mean_behaves_as_theory_says() {
    let text = "observe y; target t = 1; known sd = 1; y ~ normal(t, sd); equation cubic = (y - t)^3; truth {; sd = 2; }";
    let study = study(text, 400, 300, &[]);
    let [mean, cubic] = [0, 1].map(|k| &study.estimators[k].targets[0]);
    assert_near(mean.bias, 0.0);
    assert_near(mean.spread, 0.1);
    assert_near(mean.coverage, 0.95);
    assert_near(mean.efficiency, 1.0);
    assert_near(cubic.efficiency, 9.0 / 15.0);
    assert!((mean.bias.unwrap().error * 300_f64.sqrt() - 0.1).abs() < 0.015);
    assert!((mean.std_error.unwrap().value - 0.1).abs() < 0.001);
    assert_eq!(study.estimators[0].failed, 0);
}

#[test]
fn semiparametric_hazards_cover() {
    for (name, replicates) in [("cox", 300), ("additive_hazards", 60)] {
        let line = study(name, 400, replicates, &[]).estimators.remove(0);
        assert_eq!(line.failed, 0, "{:?}", line.first_failure);
        assert_near(line.targets[0].coverage, 0.95);
        assert_near(line.targets[0].efficiency, 1.0);
    }
}

#[test]
fn failed_fits_are_counted() {
    // With six rows, all are alike in one sample of 32.
    let line =
        study("observe y; target t = 0; y ~ bernoulli(expit(t))", 6, 320, &[]).estimators.remove(0);
    assert!((2..=22).contains(&line.failed) && line.first_failure.is_some(), "{line:?}");
}

#[test]
fn a_wrong_nuisance_moves_only_a_naive_equation_at_first_order() {
    let shift = |study: &Study, name: &str, size: f64| {
        let is_it =
            |line: &&orthoscore::StudyLine| line.name == name && line.nuisance_error == Some(size);
        study.estimators.iter().find(is_it).unwrap().targets[0].shift
    };
    let normal = study("bivariate_normal", 50, 5, &[0.4]);
    assert_near(shift(&normal, "naive", 0.4), 0.2);
    assert_near(shift(&normal, "sample_mean", 0.4), 0.0);

    let options = |name: &str| StudyOptions {
        rows: 20_000,
        replicates: 10,
        nuisance_error: vec![0.1, 0.2],
        fit: FitOptions { equation: Some(name.into()), ..FitOptions::default() },
        ..StudyOptions::default()
    };
    for (name, growth) in [("naive", 2.0), ("robinson", 4.0)] {
        let study = model("partially_linear").study(&options(name)).unwrap();
        let [small, large] = [0.1, 0.2].map(|size| shift(&study, name, size).unwrap().value);
        assert!((large / small / growth - 1.0).abs() < 0.25, "{study}");
    }
}
