//! Fits from no start or a poor one, on any scale and with ill-conditioned covariates.

use orthoscore::FitOptions;

use super::*;

const N: usize = 400;

#[test]
fn estimates_follow_the_units_of_the_response() {
    let (x, e, u) = (normals(1, N), normals(2, N), uniforms(3, N));
    let mixture = "observe y; target m1, m2, s in (0, inf); nuisance w in (0, 1); \
                   logdensity(y) = log(w*normal_pdf((y - m1)/s) + (1 - w)*normal_pdf((y - m2)/s)) - log(s)";
    let tobit = "observe y in {0} or (0, inf), x[p]; target b[p], s in (0, inf); let z = (y - dot(b, x))/s; \
                 logdensity(y | x) = if(y == 0, log(normal_cdf(z)), log(normal_pdf(z)/s))";
    let moments = "observe y; target m, s in (0, inf); E[[y - m, (y - m)^2 - s^2, (y - m)^3]] = 0";
    let weibull =
        "observe y; target scale in (0, inf), shape in (0, inf); y ~ weibull(shape, scale)";
    // Each with the true values of the parameters that have the response's units, in rising order.
    let cases: [(&str, &str, Vec<f64>, &[f64]); 5] = [
        (
            mixture,
            "",
            each(N, |i| if u[i] < 0.3 { 54.0 } else { 80.0 } + 5.0 * e[i]),
            &[5.0, 54.0, 80.0],
        ),
        (tobit, "x=1,x", each(N, |i| (0.5 + 2.0 * x[i] + e[i]).max(0.0)), &[0.5, 1.0, 2.0]),
        (
            "student_regression",
            "x=1,x",
            each(N, |i| 100.0 + 3.0 * x[i] + e[i] / (-u[i].ln()).sqrt()),
            &[1.0, 3.0, 100.0],
        ),
        (moments, "", each(N, |i| 100.0 + e[i]), &[1.0, 100.0]),
        (weibull, "", each(N, |i| 7.0 * (-u[i].ln()).powf(0.125)), &[7.0]),
    ];
    for (text, bind, y, truth) in cases {
        let at = |unit: f64| {
            let fit = fit(text, &[("y", &each(N, |i| y[i] * unit)), ("x", &x)], &bound(bind));
            let mut values = each(truth.len(), |j| estimates(&fit)[j] / unit);
            values.sort_by(f64::total_cmp);
            values
        };
        assert_close(&at(1.0), truth, 0.3);
        assert_close(&at(1e8), &at(1.0), 1e-6);
        assert_close(&at(1e-8), &at(1.0), 1e-6);
    }
}

#[test]
fn thresholds_start_in_order() {
    let text = "observe y; target a, b, c; \
                y ~ categorical([expit(a), expit(b) - expit(a), expit(c) - expit(b), 1 - expit(c)])";
    let fit = fit(text, &[("y", &[1.0, 2.0, 2.0, 3.0, 3.0, 3.0, 4.0, 4.0])], &bound(""));
    assert_close(&estimates(&fit), &[1.0 / 7.0, 3.0 / 5.0, 3.0].map(f64::ln), 1e-9);
}

/// The forms of NIST's harder problems, from their far starts, on exact curves.
#[test]
fn nonlinear_least_squares_from_poor_starts() {
    type Curve = fn(&[f64], f64) -> f64;
    type Case<'a> = (&'a str, Curve, [f64; 2], &'a [f64], &'a str);
    let cases: [Case; 7] = [
        (
            "b[1]*exp(b[2]/(x + b[3]))",
            |b, x| b[0] * (b[1] / (x + b[2])).exp(),
            [50.0, 125.0],
            &[0.0056, 6181.0, 345.0],
            "2,4e5,25000",
        ),
        (
            "b[1]*(1 - exp(-b[2]*x))",
            |b, x| b[0] * (1.0 - (-b[1] * x).exp()),
            [1.0, 10.0],
            &[213.0, 0.547],
            "1,1",
        ),
        (
            "b[1]*(1 - exp(-b[2]*x))",
            |b, x| b[0] * (1.0 - (-b[1] * x).exp()),
            [77.0, 760.0],
            &[238.9, 5.5e-4],
            "0,0",
        ),
        (
            "b[1]*(x^2 + b[2]*x)/(x^2 + b[3]*x + b[4])",
            |b, x| b[0] * (x * x + b[1] * x) / (x * x + b[2] * x + b[3]),
            [0.06, 4.0],
            &[0.19, 0.2, 0.12, 0.14],
            "25,39,41.5,39",
        ),
        (
            "b[1]/(1 + exp(b[2] - b[3]*x))^(1/b[4])",
            |b, x| b[0] / (1.0 + (b[1] - b[2] * x).exp()).powf(1.0 / b[3]),
            [1.0, 15.0],
            &[699.0, 5.27, 0.759, 1.279],
            "100,10,1,1",
        ),
        (
            "b[1]/b[2]*exp(-((x - b[3])/b[2])^2/2)",
            |b, x| b[0] / b[1] * (-((x - b[2]) / b[1]).powi(2) / 2.0).exp(),
            [400.0, 500.0],
            &[1.55, 4.08, 451.5],
            "1,10,500",
        ),
        (
            "b[1]*(b[2] + x)^(-1/b[3])",
            |b, x| b[0] * (b[1] + x).powf(-1.0 / b[2]),
            [7.4, 12.3],
            &[-2523.0, 46.7, 0.932],
            "-2000,50,0.8",
        ),
    ];
    for (formula, curve, [low, high], truth, start) in cases {
        // Each point twice, once above the curve and once below, so that the truth is the minimum.
        let x = each(80, |i| low + (high - low) * (i / 2) as f64 / 39.0);
        let y = each(80, |i| curve(truth, x[i]) * if i % 2 == 0 { 1.001 } else { 0.999 });
        let text =
            format!("observe y, x; target b[{}]; minimize E[(y - {formula})^2]", truth.len());
        let options = FitOptions { set: format!("b=[{start}]"), ..bound("") };
        let found = estimates(&fit(&text, &[("x", &x), ("y", &y)], &options));
        // The bell curve is the same with two signs changed, so the signs are checked on the curve.
        let sizes = |values: &[f64]| each(values.len(), |j| values[j].abs());
        assert_close(&sizes(&found), &sizes(truth), 1e-6);
        assert_close(&[curve(&found, x[40])], &[curve(truth, x[40])], 1e-6);
    }
}

/// Enough rows for the search to be guided by a part of them.
#[test]
fn a_large_fit_solves_the_equations_of_all_the_rows() {
    let rows = 300_000;
    let (x, draws) = (super::normals(5, rows), super::uniforms(6, rows));
    let chance = |index: f64| 1.0 / (1.0 + (-index).exp());
    let y: Vec<f64> =
        x.iter().zip(draws).map(|(x, draw)| f64::from(draw < chance(1.5 * x))).collect();
    let found = fit(
        "observe y, x; target b; y ~ bernoulli(expit(b*x))",
        &[("y", &y), ("x", &x)],
        &Default::default(),
    );
    let (mut score, mut slope, mut square) = (0.0, 0.0, 0.0);
    for (x, y) in x.iter().zip(&y) {
        let p = chance(found.parameters[0].estimate * x);
        (score, slope, square) =
            (score + x * (y - p), slope + x * x * p * (1.0 - p), square + (x * (y - p)).powi(2));
    }
    assert!((score / slope).abs() < 1e-11, "{}", score / slope);
    assert_close(&super::errors(&found), &[square.sqrt() / slope], 1e-8);
}
