//! The shortcuts for wide, long and integrated fits, against sums that are written out.

use nalgebra::{DMatrix, DVector};

use super::*;

fn expit(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn a_wide_logistic_fit_solves_its_equations_and_has_their_sandwich() {
    let (rows, size) = (4001, 53);
    let x = DMatrix::from_vec(rows, size, normals(1, rows * size));
    let (index, u) = (&x * DVector::repeat(size, 0.1), uniforms(2, rows));
    let y = each(rows, |i| f64::from(u[i] < expit(index[i])));
    let names: Vec<String> = (1..=size).map(|j| format!("x{j}")).collect();
    let columns = names.iter().map(String::as_str).zip(x.as_slice().chunks(rows));
    let found = fit("logit", &columns.chain([("y", &y[..])]).collect::<Vec<_>>(), &bound(""));

    let chances = (&x * DVector::from_vec(estimates(&found))).map(expit);
    let scores = x.map_with_location(|i, _, x| x * (y[i] - chances[i]));
    let information = x.tr_mul(&x.map_with_location(|i, _, x| x * chances[i] * (1.0 - chances[i])));
    let influence = &scores * information.try_inverse().unwrap();
    assert!(scores.row_sum().amax() < 1e-9);
    assert_close(&errors(&found), &each(size, |j| influence.column(j).norm()), 1e-8);
}

#[test]
fn a_long_fit_is_at_the_maximum_over_all_rows() {
    let rows = 300_000;
    let (top, u) = (normals(1, rows), uniforms(2, 2 * rows));
    // Student's t on four degrees of freedom, in units whose fourth power overflows.
    let y = each(rows, |i| 1e90 * top[i] / (-(u[2 * i] * u[2 * i + 1]).ln() / 2.0).sqrt());
    let text = "observe y; target m; nuisance s in (0, inf); y ~ student_t(4, m, s)";
    let [m, s] = estimates(&fit(text, &[("y", &y)], &bound("")))[..] else { panic!() };
    let z = each(rows, |i| (y[i] - m) / s);
    let weighted = |power: i32| mean(&each(rows, |i| 5.0 * z[i].powi(power) / (4.0 + z[i] * z[i])));
    assert!(weighted(1).abs() < 1e-11 && (weighted(2) - 1.0).abs() < 1e-11);
}

#[test]
fn integrals_over_many_rows_equal_those_of_the_trapezoid_rule() {
    let rows = 150;
    let ([x, w, u], chances) = ([1, 2, 3].map(|seed| normals(seed, rows)), uniforms(4, 2 * rows));
    let answers = |own: &[f64], first: usize| {
        each(rows, |i| f64::from(chances[first + i] < expit(1.5 * u[i] + own[i])))
    };
    let (a, b) = (answers(&x, 0), answers(&w, rows));
    let text = "observe a, b, x, w; latent u; target t; u ~ normal(0, 1.5); a ~ bernoulli(expit(u + t*x)); b ~ bernoulli(expit(u + t*w))";
    let found = fit(text, &[("a", &a), ("b", &b), ("x", &x), ("w", &w)], &bound(""));

    let log_likelihood = |t: f64| -> f64 {
        let of_row = |i: usize| {
            let at = |z: f64| {
                let chance = |y: f64, x: f64| expit((2.0 * y - 1.0) * (1.5 * z + t * x));
                chance(a[i], x[i]) * chance(b[i], w[i]) * (-z * z / 2.0).exp()
            };
            let sum: f64 = (-100..=100).map(|k| at(0.1 * f64::from(k))).sum();
            (0.1 * sum / std::f64::consts::TAU.sqrt()).ln()
        };
        (0..rows).map(of_row).sum()
    };
    let t = found.parameters[0].estimate;
    assert_close(&[found.log_likelihood.unwrap()], &[log_likelihood(t)], 1e-10);
    assert!((log_likelihood(t + 1e-4) - log_likelihood(t - 1e-4)).abs() < 1e-9);
}

#[test]
fn bounded_equations_are_not_solved_at_infinity() {
    for seed in 0..150 {
        let (x, e) = (uniforms(2 * seed, 200), normals(2 * seed + 1, 200));
        let y = each(200, |i| (0.5 + 2.0 * x[i]) * e[i]);
        let text = "observe y, x; target a, b; E[sign(y - a - b*x) | x] = 0";
        let found = estimates(&fit(text, &[("y", &y), ("x", &x)], &bound("")));
        assert!(found.iter().all(|own| own.abs() < 3.0), "{seed}: {found:?}");
    }
}

#[test]
fn a_row_on_a_threshold_stays_on_its_side() {
    let text = "observe x; target share; E[(x/10 <= 0.3) - share] = 0";
    let found = fit(text, &[("x", &[1.0, 2.0, 3.0, 4.0])], &bound(""));
    assert_close(&estimates(&found), &[0.75], 1e-12);
}
