//! Cross-fitted estimates against second routes, and their refusals.

use orthoscore::{CrossFitOptions, ErrorKind, Learner};

use super::*;

const ROWS: usize = 600;

fn expit(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// A control, a continuous and a binary treatment that depend on it, and noise.
fn design(seed: u64, rows: usize) -> [Vec<f64>; 4] {
    let (x, v, u) =
        (normals(10 * seed, rows), normals(10 * seed + 1, rows), uniforms(10 * seed + 2, rows));
    let (d, treated) =
        (each(rows, |i| x[i].sin() + v[i]), each(rows, |i| f64::from(u[i] < expit(x[i]))));
    [x, d, treated, normals(10 * seed + 3, rows)]
}

fn with(cross_fit: CrossFitOptions) -> FitOptions {
    FitOptions { cross_fit, ..FitOptions::default() }
}

fn given(text: &str) -> FitOptions {
    FitOptions { given: text.into(), ..FitOptions::default() }
}

#[test]
fn linear_learners_give_robinsons_estimator() {
    let [x, d, _, noise] = design(1, ROWS);
    let (y, fold) = (each(ROWS, |i| d[i] + x[i] * x[i] + noise[i]), each(ROWS, |i| (i % 3) as f64));
    let residuals = |target: &[f64]| {
        each(ROWS, |i| {
            let others: Vec<usize> = (0..ROWS).filter(|&j| fold[j] != fold[i]).collect();
            let over =
                |value: &dyn Fn(usize) -> f64| mean(&each(others.len(), |k| value(others[k])));
            let (a, b) = (over(&|j| x[j]), over(&|j| target[j]));
            target[i]
                - b
                - (x[i] - a) * over(&|j| (x[j] - a) * target[j]) / over(&|j| (x[j] - a).powi(2))
        })
    };
    let (u, v) = (residuals(&y), residuals(&d));
    let spread = mean(&each(ROWS, |i| v[i] * v[i]));
    let theta = mean(&each(ROWS, |i| u[i] * v[i])) / spread;
    let error = error_of_mean(&each(ROWS, |i| (u[i] - theta * v[i]) * v[i] / spread));
    let cross_fit = CrossFitOptions {
        learner: Learner::Linear,
        fold_column: Some("fold".into()),
        ..Default::default()
    };
    for (name, equation) in
        [("partialling_out", None), ("partially_linear", Some("robinson".into()))]
    {
        let options = FitOptions { equation, ..with(cross_fit.clone()) };
        let found = fit(name, &[("y", &y), ("d", &d), ("x", &x), ("fold", &fold)], &options);
        assert_close(&[estimates(&found), errors(&found)].concat(), &[theta, error], 1e-9);
    }
}

#[test]
fn saved_predictions_give_the_same_fit_and_influence_gives_its_error() {
    let [x, _, d, noise] = design(2, ROWS);
    let y = each(ROWS, |i| if i == 7 { f64::NAN } else { d[i] + x[i].abs() + noise[i] });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.csv");
    let mut columns = vec![("y", &y[..]), ("d", &d), ("x", &x)];
    let options = FitOptions { save: Some(path.clone()), ..with(CrossFitOptions::default()) };
    let first = fit("average_treatment_effect", &columns, &options);

    let text = std::fs::read_to_string(path).unwrap();
    let (header, lines) = text.split_once('\n').unwrap();
    assert_eq!(header, r#"row,"influence:ate","fold","mu(1, x)","mu(0, x)","mu(d, x)","e(x)""#);
    assert_eq!(lines.lines().nth(7), Some("8,,,,,,"));
    let column = |k: usize| -> Vec<f64> {
        lines
            .lines()
            .map(|line| line.split(',').nth(k).unwrap().parse().unwrap_or(f64::NAN))
            .collect()
    };
    let (mut influence, treated, control, chance) = (column(1), column(3), column(4), column(6));
    influence.remove(7);
    assert_close(&[error_of_mean(&influence)], &errors(&first), 1e-9);
    columns.extend([("treated", &treated[..]), ("control", &control), ("chance", &chance)]);
    let second = fit(
        "average_treatment_effect",
        &columns,
        &given("mu(1,x)=treated, mu(0,x)=control, e=chance"),
    );
    assert_close(
        &[estimates(&second), errors(&second)].concat(),
        &[estimates(&first), errors(&first)].concat(),
        1e-9,
    );
    let lacking = attempt("average_treatment_effect", &columns, &given("mu=treated"));
    assert_fails(lacking, ErrorKind::Input, "no given column");
}

#[test]
fn a_given_density_gives_its_own_estimator() {
    let y: Vec<f64> = normals(3, ROWS).iter().map(|z| 3.0 + z.powi(3)).collect();
    let theta = estimates(&fit("stein", &[("y", &y)], &given("f=logistic(0,2)")))[0];
    assert!(mean(&each(ROWS, |i| ((y[i] - theta) / 4.0).tanh())).abs() < 1e-9);
    assert_fails(
        attempt("stein", &[("y", &y)], &given("f=gumbel(0,1)")),
        ErrorKind::Input,
        "symmetric",
    );
}

#[test]
fn the_conditional_score_gives_demings_line() {
    let [z, _, _, noise] = design(4, ROWS);
    let blur = normals(5, ROWS);
    for slope in [2.0, -0.3, -15.0] {
        let x = each(ROWS, |i| 50.0 + z[i] + blur[i] / 2.0);
        let y = each(ROWS, |i| 1000.0 + slope * z[i] + noise[i]);
        let moment = |a: &[f64], b: &[f64]| mean(&each(ROWS, |i| a[i] * b[i])) - mean(a) * mean(b);
        let (gap, cross) = (moment(&y, &y) - 4.0 * moment(&x, &x), moment(&x, &y));
        let beta = (gap + (gap * gap + 16.0 * cross * cross).sqrt()) / (2.0 * cross);
        let found = fit("errors_in_variables", &[("x", &x), ("y", &y)], &FitOptions::default());
        assert_close(&estimates(&found), &[mean(&y) - beta * mean(&x), beta], 1e-7);
    }
}

#[test]
fn an_equation_that_is_not_orthogonal_gets_no_interval() {
    let [x, d, _, noise] = design(6, ROWS);
    let options = FitOptions { equation: Some("naive".into()), ..FitOptions::default() };
    let found = fit("partially_linear", &[("y", &noise), ("d", &d), ("x", &x)], &options);
    assert!(found.parameters[0].ci.is_none() && found.notes[0].contains("derive --equation naive"));
}

#[test]
fn learned_weights_give_way_when_they_change_the_estimand() {
    let [x, d, _, noise] = design(7, 2000);
    let solve = |varies: f64| {
        let y = each(2000, |i| {
            (1.0 + varies * x[i].signum()) * d[i] + (1.0 + 2.0 * f64::from(x[i] > 0.0)) * noise[i]
        });
        fit("partially_linear", &[("y", &y), ("d", &d), ("x", &x)], &FitOptions::default())
    };
    let (constant, varying) = (solve(0.0), solve(1.0));
    assert!(
        constant.method.contains("learned weights") && varying.method.contains("equal weights")
    );
    // The bound is 1/sqrt(2000*(1/2 + 1/18)), where equal weights give sqrt(5/2000).
    assert_close(&errors(&constant), &[0.03], 0.1);
    assert!(varying.notes[0].contains("Hausman") && (estimates(&varying)[0] - 1.0).abs() < 0.15);
}

#[test]
fn targets_that_the_data_cannot_identify_are_refused() {
    let [x, _, treated, y] = design(8, 1500);
    let run = |name: &str, d: &[f64]| {
        attempt(name, &[("y", &y), ("d", d), ("x", &x)], &FitOptions::default())
    };
    let barred = each(1500, |i| if x[i] > 1.0 { 0.0 } else { treated[i] });
    assert_fails(run("average_treatment_effect", &barred), ErrorKind::Refusal, "no overlap");
    assert!(run("effect_on_treated", &barred).is_ok());
    let draws = uniforms(9, 1500);
    let steep =
        run("average_treatment_effect", &each(1500, |i| f64::from(draws[i] < expit(2.5 * x[i]))))
            .unwrap();
    assert!(steep.n == 1500 && steep.notes[0].contains("overlap is poor"));
}

#[test]
fn an_instrument_must_move_the_treatment() {
    let [x, z, _, hidden] = design(11, ROWS);
    let run = |strength: f64| {
        let d = each(ROWS, |i| strength * z[i] + x[i].abs() + hidden[i]);
        let y = each(ROWS, |i| d[i] / 2.0 + x[i].cos() + hidden[i]);
        attempt(
            "partially_linear_iv",
            &[("y", &y), ("d", &d), ("z", &z), ("x", &x)],
            &FitOptions::default(),
        )
    };
    let strong = run(1.0).unwrap();
    assert!((estimates(&strong)[0] - 0.5).abs() < 0.12 && strong.notes.is_empty());
    assert_eq!(run(0.0).unwrap_err().kind(), ErrorKind::Refusal);
}

#[test]
fn bad_options_are_named() {
    let [x, d, _, y] = design(10, 150);
    let run = |options| attempt("partially_linear", &[("y", &y), ("d", &d), ("x", &x)], &options);
    let plain = CrossFitOptions::default;
    for (options, words) in [
        (with(CrossFitOptions { folds: 1, ..plain() }), "`--folds`"),
        (with(CrossFitOptions { repeats: 0, ..plain() }), "`--repeats`"),
        (with(CrossFitOptions { fold_column: Some("x".into()), ..plain() }), "marks 150"),
        (given("m=nowhere"), "no column `nowhere`"),
        (given("m=log(x[1])"), "has no value in row"),
    ] {
        assert_fails(run(options), ErrorKind::Input, words);
    }
}

/// Over seeded replicates of a model whose target is 0.5, the intervals cover and the squared error
/// is near the `bound` for one row. The margins are about three Monte Carlo errors.
#[track_caller]
fn assert_covers(
    text: &str,
    bound: f64,
    draw: impl Fn([Vec<f64>; 4]) -> Vec<(&'static str, Vec<f64>)>,
) {
    const REPLICATES: usize = 60;
    let (mut covered, mut squares) = (0, 0.0);
    for seed in 0..REPLICATES {
        let columns = draw(design(100 + seed as u64, ROWS));
        let columns: Vec<(&str, &[f64])> =
            columns.iter().map(|(name, own)| (*name, &own[..])).collect();
        let found = fit(text, &columns, &FitOptions::default());
        let gap = estimates(&found)[0] - 0.5;
        covered += usize::from(gap.abs() < 1.96 * errors(&found)[0]);
        squares += gap * gap * ROWS as f64 / bound / REPLICATES as f64;
    }
    assert!(
        covered >= 52 && (0.5..1.75).contains(&squares),
        "{covered} cover, {squares} times the bound"
    );
}

#[test]
fn partially_linear_intervals_cover() {
    let additive =
        "observe y, d, x, w; target t; nuisance g(x), h(w); E[y - t*d - g(x) - h(w) | d, x, w] = 0";
    for text in ["partially_linear", additive] {
        assert_covers(text, 1.0, |[x, d, w, noise]| {
            let y = each(ROWS, |i| d[i] / 2.0 + (x[i] + 1.0).sin() + noise[i]);
            vec![("y", y), ("d", d), ("x", x), ("w", w)]
        });
    }
}

/// Both bounds hold `E[1/expit(x)] = 1 + exp(1/2)`.
#[test]
fn treatment_and_missing_data_intervals_cover() {
    let inverse = 1.0 + 0.5_f64.exp();
    assert_covers("average_treatment_effect", 2.0 * inverse, |[x, _, d, noise]| {
        vec![("y", each(ROWS, |i| d[i] / 2.0 + x[i].abs() + noise[i])), ("d", d), ("x", x)]
    });
    assert_covers("missing_outcome", 1.0 + inverse, |[x, _, seen, noise]| {
        let y = each(ROWS, |i| if seen[i] == 1.0 { 0.5 + x[i] + noise[i] } else { f64::NAN });
        vec![("y", y), ("seen", seen), ("x", x)]
    });
}

/// For normals at -3 and 3 the information is 0.98, where the mean has variance 10.
#[test]
fn steins_estimator_adapts() {
    assert_covers("stein", 1.02, |[x, _, _, noise]| {
        vec![("y", each(ROWS, |i| 0.5 + 3.0 * x[i].signum() + noise[i]))]
    });
}
