//! Equations with jumps and losses with kinks.

use orthoscore::ErrorKind::Refusal;

use super::*;

const HEAD: &str = "observe y, x[p]; target b[p]; known tau = 0.25; let r = y - dot(b, x)";
const CHECK_LOSS: &str = "minimize E[r*(tau - (r < 0))]";

fn has_note(fit: &Fit, words: &str) -> bool {
    fit.notes.iter().any(|note| note.contains(words))
}

fn at_quantile(tau: f64, bindings: &str) -> FitOptions {
    FitOptions { set: format!("tau={tau}"), ..bound(bindings) }
}

fn from_file(text: &str, file: &str, options: &FitOptions) -> Fit {
    let data = Data::open(format!("data/{file}.csv")).unwrap();
    model(text)
        .fit(&data, options)
        .unwrap_or_else(|error| panic!("{text}: {}", error.render(false)))
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// The expected values here and in the next two tests are from SciPy's `linprog`, with HiGHS.
#[test]
fn engel_quantiles_match_a_linear_program() {
    for (tau, wanted) in [
        (0.1, [110.14157420494843, 0.40176575930348046]),
        (0.5, [81.48224741693616, 0.5601805512094196]),
        (0.9, [67.35087208012965, 0.6862994803719055]),
    ] {
        let found =
            from_file("quantile_regression", "engel", &at_quantile(tau, "y=foodexp x=1,income"));
        assert_close(&estimates(&found), &wanted, 1e-11);
        assert!(found.notes.is_empty(), "{found}");
    }
}

#[test]
fn every_spelling_gives_the_same_fit() {
    let of = |statement: &str| {
        from_file(&format!("{HEAD}; {statement}"), "engel", &bound("y=foodexp x=1,income"))
    };
    let plain = errors(&of(CHECK_LOSS));
    for statement in [
        "minimize E[max(tau*r, (tau - 1)*r)]",
        "minimize E[if(r < 0, (tau - 1)*r, tau*r)]",
        "minimize E[abs(r) + (2*tau - 1)*r]",
        "minimize E[abs(r)*abs(tau - (y <= dot(b, x)))]",
        "minimize E[tau*max(r, 0) - (1 - tau)*min(r, 0)]",
        "E[x*(tau - (y < dot(b, x)))] = 0",
        "E[x*if(sign(r) > 0, tau, tau - 1)] = 0",
        "nuisance s in (0, inf); logdensity(y | x) = -log(s) - r/s*(tau - (r < 0))",
        "nuisance s in (0, inf); logdensity(y | x) = const - r*(tau - (r < 0))/s",
    ] {
        let found = of(statement);
        assert_close(&estimates(&found), &[95.48353963455287, 0.47410320819331014], 1e-10);
        assert_close(&errors(&found), &plain, 0.01);
    }
}

#[test]
fn ties_and_discrete_covariates_are_solved_exactly() {
    for (tau, least) in [(0.5, 1.200111447920686), (0.9, 0.944731777761907)] {
        let options = at_quantile(tau, "y=mdvis x=1,idp,hlthg,disea");
        assert_close(
            &[from_file("quantile_regression", "randhie", &options).loss.unwrap()],
            &[least],
            1e-12,
        );
    }
}

/// Some line through two rows is a best one.
#[test]
fn no_line_through_two_rows_does_better() {
    for seed in 0..40 {
        let (count, tau) = (9 + seed as usize, [0.5, 0.25, 0.9][seed as usize % 3]);
        let (u, e) = (uniforms(seed, count), normals(100 + seed, count));
        let grid = |value: f64| if seed % 2 == 0 { value.round() } else { value };
        let x = each(count, |i| grid(4.0 * u[i]));
        let y = each(count, |i| 10_f64.powi(seed as i32 % 6) + grid(x[i] + e[i].powi(3)));
        let loss = |a: f64, b: f64| {
            mean(&each(count, |i| {
                (tau * (y[i] - a - b * x[i])).max((tau - 1.0) * (y[i] - a - b * x[i]))
            }))
        };
        let pairs =
            (0..count).flat_map(|i| (0..i).map(move |j| (i, j))).filter(|&(i, j)| x[i] != x[j]);
        let slopes = pairs.map(|(i, j)| (i, (y[i] - y[j]) / (x[i] - x[j])));
        let least = slopes.map(|(i, b)| loss(y[i] - b * x[i], b)).fold(f64::INFINITY, f64::min);
        for statement in [CHECK_LOSS, "E[x*(tau - (r < 0))] = 0"] {
            let columns = [("x", &x[..]), ("y", &y[..])];
            let b = estimates(&fit(
                &format!("{HEAD}; {statement}"),
                &columns,
                &at_quantile(tau, "x=1,x"),
            ));
            assert_close(&[loss(b[0], b[1])], &[least], 1e-9);
        }
    }
}

#[test]
fn sample_quantiles_and_what_is_stacked_on_them() {
    let y = normals(1, 200);
    let (order, of) =
        (sorted(&y), |text: &str| fit(&format!("observe y; {text}"), &[("y", &y)], &bound("")));
    let several = of("target q[2]; E[(y < q) - [0.301, 0.749]] = 0");
    assert_close(&estimates(&several), &[order[60], order[149]], 1e-13);
    assert!(!has_note(&several, "not unique"));
    let median = of("target m; minimize E[abs(y - m)]");
    assert_close(&estimates(&median), &[order[99].midpoint(order[100])], 1e-11);
    assert!(has_note(&median, "not unique"));

    let shortfall = of("target e, q; E[(y < q) - 0.2] = 0; E[y*(y < q)/0.2 - e] = 0");
    assert_close(&estimates(&shortfall), &[mean(&order[..40])], 1e-9);
    let trimmed = of(
        "target m; nuisance a, b; E[(y < a) - 0.1] = 0; E[(y < b) - 0.9] = 0; E[(y - m)*(a < y)*(y < b)] = 0",
    );
    assert_close(&estimates(&trimmed), &[mean(&order[20..180])], 1e-8);
}

/// In the limit the kernel cancels, and the influence function needs no density.
#[test]
fn the_error_of_an_expected_shortfall_tends_to_its_closed_form() {
    const N: usize = 20_000;
    let y = normals(1, N);
    let text = "observe y; target e, q; E[(y < q) - 0.2] = 0; E[y*(y < q)/0.2 - e] = 0";
    let (found, q) = (fit(text, &[("y", &y)], &bound("")), sorted(&y)[N / 5]);
    assert_close(&errors(&found), &[error_of_mean(&each(N, |i| (y[i] - q).min(0.0) / 0.2))], 0.01);
}

#[test]
fn a_laplace_likelihood_gives_the_median_and_the_mean_deviation() {
    let y = normals(2, 201);
    let found =
        fit("observe y; target m, s in (0, inf); y ~ laplace(m, s)", &[("y", &y)], &bound(""));
    let median = sorted(&y)[100];
    assert_close(&estimates(&found), &[median, mean(&each(201, |i| (y[i] - median).abs()))], 1e-9);
}

#[test]
fn frequencies_are_copies_and_copies_in_a_cluster_add_nothing() {
    const N: usize = 150;
    let (x, e, w) = (uniforms(3, N), normals(4, N), each(N, |i| (1 + i % 3) as f64));
    let y = each(N, |i| x[i] + e[i]);
    let of = |copies: &dyn Fn(usize) -> usize, change: &dyn Fn(&mut FitOptions)| {
        let rows: Vec<usize> = (0..N).flat_map(|i| vec![i; copies(i)]).collect();
        let [x, y, w] = [&x, &y, &w].map(|all| each(rows.len(), |k| all[rows[k]]));
        let (id, mut options) = (each(rows.len(), |k| rows[k] as f64), bound("x=1,x"));
        change(&mut options);
        fit(
            &format!("{HEAD}; {CHECK_LOSS}"),
            &[("x", &x), ("y", &y), ("w", &w), ("id", &id)],
            &options,
        )
    };
    let weighted = of(&|_| 1, &|options| options.inference.frequency_weights = Some("w".into()));
    let copied = of(&|i| w[i] as usize, &|_| {});
    assert_close(&estimates(&weighted), &estimates(&copied), 1e-11);
    assert_close(&errors(&weighted), &errors(&copied), 1e-8);
    let plain = of(&|_| 1, &|_| {});
    let clustered = of(&|_| 4, &|options| options.inference.cluster = vec!["id".into()]);
    assert_close(&estimates(&clustered), &estimates(&plain), 1e-11);
    // The kernel's width follows the number of rows, so the two differ a little.
    assert_close(&errors(&clustered), &errors(&plain), 0.2);
}

#[test]
fn a_broken_stick_and_a_censored_median_beat_a_grid() {
    const N: usize = 300;
    let (x, e) = (each(N, |i| 2000.0 + i as f64 / 15.0), normals(5, N));
    let y = each(N, |i| 0.8 * (x[i] - 2008.0).max(0.0) + e[i]);
    let stick = fit(
        "observe x, y; target c, b; minimize E[(y - b*max(0, x - c))^2]",
        &[("x", &x), ("y", &y)],
        &bound(""),
    );
    let profile = |c: f64| {
        let z = each(N, |i| (x[i] - c).max(0.0));
        let product = |a: &[f64], b: &[f64]| mean(&each(N, |i| a[i] * b[i]));
        product(&y, &y) - product(&y, &z).powi(2) / product(&z, &z)
    };
    let least =
        (0..3800).map(|k| profile(2000.0 + f64::from(k) / 200.0)).fold(f64::INFINITY, f64::min);
    assert!((least - 1e-4..=least + 1e-12).contains(&stick.loss.unwrap()), "{stick}\n{least}");

    let x = normals(6, N);
    let y = each(N, |i| (0.5 + x[i] + e[i]).max(0.0));
    let text = "observe x, y; target a, b; minimize E[abs(y - max(0, a + b*x))]";
    let censored = fit(text, &[("x", &x), ("y", &y)], &bound(""));
    let loss = |k: i32| {
        let (a, b) = (f64::from(k / 150) / 100.0, 0.3 + f64::from(k % 150) / 100.0);
        mean(&each(N, |i| (y[i] - (a + b * x[i]).max(0.0)).abs()))
    };
    let least = (0..15_000).map(loss).fold(f64::INFINITY, f64::min);
    assert!((least - 1e-3..=least).contains(&censored.loss.unwrap()), "{censored}\n{least}");
}

#[test]
fn instruments_undo_the_bias_of_a_median() {
    const N: usize = 4000;
    let (z, v, e) = (normals(7, N), normals(8, N), normals(9, N));
    let (x, spare) = (each(N, |i| z[i] + v[i]), each(N, |i| z[i].powi(3)));
    let y = each(N, |i| 1.0 + 2.0 * x[i] + 0.8 * v[i] + 0.6 * e[i]);
    let text = "observe y, x[p], z[q]; target b[p]; E[z*sign(y - dot(b, x))] = 0";
    for bindings in ["x=1,x z=1,z", "x=1,x z=1,z,spare"] {
        let found =
            fit(text, &[("x", &x), ("y", &y), ("z", &z), ("spare", &spare)], &bound(bindings));
        let error = (std::f64::consts::FRAC_PI_2 / N as f64).sqrt();
        assert!((estimates(&found)[1] - 2.0).abs() < 3.0 * error, "{found}");
        assert_close(&errors(&found), &[error, error], 0.2);
    }
}

#[test]
fn intervals_cover_with_unequal_variances() {
    const N: usize = 200;
    const SAMPLES: u64 = 150;
    for (tau, z) in [(0.5, 0.0), (0.9, 1.2815515655446004)] {
        let covers = |seed: u64| {
            let (x, e) = (uniforms(seed, N), normals(1000 + seed, N));
            let y = each(N, |i| (0.5 + 2.0 * x[i]) * (e[i] - z));
            let found =
                fit("quantile_regression", &[("x", &x), ("y", &y)], &at_quantile(tau, "x=1,x"));
            let holds = |k: usize| {
                found.parameters[k].ci.is_some_and(|[low, high]| low < 0.0 && 0.0 < high)
            };
            (f64::from(holds(0)) + f64::from(holds(1))) / 2.0
        };
        let coverage = mean(&(0..SAMPLES).map(covers).collect::<Vec<_>>());
        assert!((0.91..0.99).contains(&coverage), "{tau}: {coverage}");
    }
}

#[test]
fn what_is_not_regular_is_refused() {
    let (x, y) = (normals(10, 100), normals(11, 100));
    for statement in [
        "nuisance b; minimize E[(y - b*(x > m))^2]",
        "minimize E[(y > 0) != (x > m)]",
        "nuisance b; minimize E[(y - m)^2 + (y < m)]; E[x - b] = 0",
        "logdensity(y) = if(y > m, m - y, -inf)",
        "minimize E[(y - m*x)^2 + abs(m)]",
    ] {
        let text = format!("observe x, y; target m; {statement}");
        assert_fails(attempt(&text, &[("x", &x), ("y", &y)], &bound("")), Refusal, "not regular");
    }
}
