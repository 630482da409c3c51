//! Faults that users of other tools have met, each in several spellings and models.

use orthoscore::ErrorKind::Refusal;

use super::*;

const SURVIVAL: &str = "observe time, event, x, rare; nuisance h(time) in (0, inf)";

#[test]
fn a_start_with_no_slope_reaches_a_true_root_or_fails() {
    // The mean of `y` is 3, so the roots are -1 and 3.
    let y = each(60, |i| 2.0 + (i % 3) as f64);
    let run = |statement: &str| {
        let columns = [("y", &y[..]), ("x", &each(60, |i| (i / 3) as f64))];
        attempt(&format!("observe y, x; target t = 1; {statement}"), &columns, &bound(""))
    };
    for statement in [
        "E[t^2 - 2*t - y] = 0",
        "E[(t^2 - 2*t - y)*[1, x]] = 0",
        "E[t^2 - 2*t - y | x] = 0",
        "minimize E[(y - t^2 + 2*t)^2]",
        "minimize E[t^3/3 - t^2 - y*t]",
        "y ~ normal(t*(t - 2), 1)",
        "y ~ normal((t - 1)^3 - 5, 1)",
    ] {
        assert_close(&[(estimates(&run(statement).unwrap())[0] - 1.0).abs()], &[2.0], 1e-8);
    }
    assert_close(
        &[(estimates(&run("E[t^2 - 2*t + 0*y] = 0").unwrap())[0] - 1.0).abs()],
        &[1.0],
        1e-9,
    );
    assert_fails(run("E[t^2 - 2*t + y] = 0"), Refusal, "no root");
}

#[test]
fn powers_of_the_year_lose_no_digits() {
    let year = each(400, |i| 1990.0 + (i % 31) as f64);
    let x = each(400, |i| (i * 37 % 101) as f64 / 50.0 - 1.0);
    let y = each(400, |i| {
        let mean = (1.0 + 0.3 * x[i] - 0.002 * (year[i] - 2005.0).powi(2)).exp();
        (mean * (0.25 + (i * 53 % 97) as f64 / 48.0)).floor()
    });
    let columns = [("y", &y[..]), ("x", &x), ("year", &year)];
    // statsmodels' Poisson GLM with HC0, on `(year - 2005)^2`, `x`, `year - 2005` and 1.
    let wanted = [-0.002395047629150086, 0.40194390440352123e-6];
    let wanted_errors = [0.00041908609746328955, 0.04932837809313407e-6];
    let written = |statement: &str| {
        let index = "let index = d + c*year + a*year^2 + b*x*1e6";
        (format!("observe y, x, year; target a, b, c, d; {index}; {statement}"), "")
    };
    let bind = "x=year^2,x*1e6,year,1";
    for (text, bind) in [
        ("poisson_regression".into(), bind),
        ("observe y, x[p]; target b[p]; E[x*(y - exp(dot(b, x)))] = 0".into(), bind),
        written("y ~ poisson(exp(index))"),
        written("minimize E[exp(index) - y*index]"),
        written("y ~ poisson(exp(d + year*(c + a*year) + b*x*1e6))"),
        written("y ~ poisson(exp(d + c*year)*exp(a*year^2)*exp(b*x*1e6))"),
    ] {
        let found = fit(&text, &columns, &bound(bind));
        assert_close(&estimates(&found), &wanted, 1e-7);
        assert_close(&errors(&found), &wanted_errors, 1e-5);
    }
    let cubic = |bind: &str| fit("poisson_regression", &columns, &bound(bind));
    let (raw, centred) = (
        cubic("x=year^3,x*1e6,year^2,year,1"),
        cubic("x=(year-2005)^3,x*1e6,(year-2005)^2,year-2005,1"),
    );
    assert_close(&estimates(&raw), &estimates(&centred)[..2], 1e-6);
    assert_close(&errors(&raw), &errors(&centred)[..2], 1e-6);
}

#[test]
fn a_probit_row_at_index_minus_40_keeps_its_score() {
    let x = each(20_001, |i| if i == 7 { -53.0 } else { 1.0 });
    let y = each(20_001, |i| f64::from(i <= 16_800));
    for statement in [
        "y ~ bernoulli(p)",
        "y ~ binomial(1, 1 - normal_cdf(-b*x))",
        "y ~ bernoulli((1 + erf(b*x/sqrt(2)))/2)",
        "y ~ bernoulli(0.5 + 0.5*erf(b*x/sqrt(2)))",
        "logdensity(y | x) = y*log(p) + (1 - y)*log(1 - p)",
        "logdensity(y | x) = log(p^y*(1 - p)^(1 - y))",
        "logdensity(y | x) = log(if(y == 1, p, 1 - p))",
        "E[x*normal_pdf(b*x)*(y - p)/(p*(1 - p))] = 0",
    ] {
        let text =
            format!("observe y in {{0, 1}}, x; target b; let p = normal_cdf(b*x); {statement}");
        // The same row in the other tail too.
        for (x, y) in [(&x, &y), (&each(20_001, |i| -x[i]), &each(20_001, |i| 1.0 - y[i]))] {
            let found = fit(&text, &[("y", y), ("x", x)], &bound(""));
            // The root of the score and its sandwich, by mpmath with 40 digits.
            assert_close(&estimates(&found), &[0.7642983324928652], 1e-9);
            assert_close(&errors(&found), &[0.16985622884441362], 1e-7);
        }
    }
}

#[test]
fn separation_whole_or_in_part_is_refused() {
    const N: usize = 300;
    let (x, e, rare) = (normals(1, N), normals(2, N), each(N, |i| f64::from(i % 20 == 0)));
    let run = |text: &str, y: &[f64], bind: &str| {
        attempt(text, &[("y", y), ("x", &x), ("rare", &rare)], &bound(bind))
    };
    let (split, mixed) =
        (each(N, |i| f64::from(x[i] > 0.1)), each(N, |i| f64::from(x[i] > e[i]) * (1.0 - rare[i])));
    // Both outcomes occur only on the boundary.
    let tied = each(N, |i| f64::from(x[i] > 1.0 || x[i] > -1.0 && e[i] > 0.0));
    let moments = "observe y, x[p]; target b[p]; E[x*(y - expit(dot(b, x)))] = 0";
    for text in ["logit", "probit", moments] {
        assert_fails(run(text, &split, "x=1,x"), Refusal, "separated");
        assert_fails(run(text, &tied, "x=1,2000+(x>1)-(x<-1),x*1e6"), Refusal, "separated");
    }
    let counts = each(N, |i| (e[i] * 1.5).exp().floor() * (1.0 - rare[i]));
    let cloglog = "observe y, x[p]; target b[p]; y ~ bernoulli(1 - exp(-exp(dot(b, x))))";
    for (text, y) in [
        ("logit", &mixed),
        ("probit", &mixed),
        (cloglog, &mixed),
        (moments, &mixed),
        ("overdispersed_counts", &counts),
    ] {
        assert_fails(run(text, y, "x=1,x,rare"), Refusal, "`b[rare]` runs off to infinity");
        assert_fails(run(text, y, "x=1,x,1-rare"), Refusal, "separated");
    }
    let partly = "observe y, d, x; target theta; nuisance g(x)";
    for (text, y, bind) in [
        ("partially_linear_logistic", &mixed, "d=rare"),
        ("partially_linear_logistic", &tied, "d=(x>1)-(x<-1) x=rare"),
        (&format!("{partly}; y ~ poisson(exp(theta*d + g(x)))"), &counts, "d=rare"),
        (&format!("{partly}; E[y - exp(theta*d + g(x)) | d, x] = 0"), &counts, "d=rare"),
    ] {
        assert_fails(run(text, y, bind), Refusal, "`theta` runs off to infinity");
    }
    // A control that decides some rows leaves the target its estimate.
    let decided = run("partially_linear_logistic", &mixed, "d=x x=rare").unwrap();
    assert!((estimates(&decided)[0] - 1.7).abs() < 3.0 * errors(&decided)[0]);
}

#[test]
fn a_monotone_partial_likelihood_is_refused() {
    const N: usize = 200;
    let (x, u, rare) = (normals(3, N), uniforms(4, N), each(N, |i| f64::from(i % 10 == 0)));
    let time = each(N, |i| -u[i].ln() * (-x[i] / 2.0).exp());
    let event = each(N, |i| f64::from(i % 7 != 0) * (1.0 - rare[i]));
    let columns = [("time", &time[..]), ("event", &event), ("x", &x), ("rare", &rare)];
    for (bind, words) in [
        ("x=x,rare", "`beta[rare]` runs off"),
        ("x=x,2000+1e6*rare", "`beta[2000+1e6*rare]` runs off"),
        ("x=x,x+rare", "`beta[x]` and `beta[x+rare]` run off"),
        ("x=x,time<0.1", "`beta[time<0.1]` runs off"),
        ("x=-time", "monotone"),
    ] {
        assert_fails(attempt("cox", &columns, &bound(bind)), Refusal, words);
    }
    for (declared, risk) in [
        ("target a, b", "exp(a*x + b*rare*log(1 + time))"),
        ("target a, b in (0, inf)", "exp(a*x)*b^rare"),
        ("target b; nuisance g(x)", "exp(g(x) + b*rare)"),
    ] {
        let text =
            format!("{SURVIVAL}; {declared}; hazard(time, event | x, rare) = h(time)*{risk}");
        assert_fails(attempt(&text, &columns, &bound("")), Refusal, "`b` runs off");
    }
}

/// A treatment as a function of three of four controls and of noise.
type Treatment = fn(&[f64]) -> f64;

fn treated(text: &str, treatment: Treatment, bind: &str) -> Result<Fit, Error> {
    const N: usize = 500;
    let draws: Vec<Vec<f64>> = (0..6).map(|k| normals(20 + k, N)).collect();
    let d = each(N, |i| treatment(&each(5, |k| draws[k][i])));
    let y = each(N, |i| d[i] + draws[0][i].cos() + draws[1][i] + draws[5][i]);
    let mut columns = vec![("y", &y[..]), ("d", &d)];
    columns.extend(["x1", "x2", "x3", "x4"].into_iter().zip(draws.iter().map(|own| &own[..])));
    attempt(text, &columns, &bound(bind))
}

#[test]
fn a_treatment_that_the_controls_determine_is_refused() {
    let shapes: [Treatment; 11] = [
        |x| x[0] - 2.0 * x[1] + x[2] / 2.0,
        |x| x[0].sin(),
        |x| x[0] * x[1],
        |x| x[0].abs() + f64::from(x[0] > 1.0),
        |x| (x[0] + x[1]).sin(),
        |x| (x[0] + x[1] / 2.0 - x[2] / 2.0).exp(),
        |x| (7.0 + x[0]) / (5.0 + x[1]).powi(2),
        |x| x[0].round(),
        |x| f64::from(x[0] > 0.2),
        |x| f64::from(x[0] > 0.0 && x[1] > 0.0),
        |x| f64::from(x[0] + x[1] > x[2]),
    ];
    for (position, shape) in shapes.into_iter().enumerate() {
        let refusal = treated("partially_linear", shape, "").err().map(|own| own.to_string());
        assert!(refusal.is_some_and(|own| own.contains("exact function")), "shape {position}");
    }
    for shape in [shapes[0], shapes[4], shapes[10]] {
        for (text, bind) in [
            ("partialling_out", ""),
            ("partially_linear_iv", "z=d"),
            ("partially_linear_logistic", "y=y>1"),
        ] {
            assert_fails(treated(text, shape, bind), Refusal, "exact function");
        }
    }
    assert_fails(treated("average_derivative", shapes[0], ""), Refusal, "exact function");
    assert_fails(treated("average_treatment_effect", shapes[10], ""), Refusal, "no overlap");
    assert_fails(treated("least_squares", shapes[0], "x=d,x1,x2,x3"), Refusal, "collinear");
}

#[test]
fn a_treatment_with_some_noise_of_its_own_is_not() {
    let shapes: [Treatment; 5] = [
        |x| x[0] - 2.0 * x[1] + 0.2 * x[4],
        |x| (x[0] + x[1]).sin() + 0.15 * x[4],
        |x| x[0] + f64::from(x[1].abs() < 0.15) * x[4],
        |x| f64::from(x[0] + x[1] > x[2] + 0.5 * x[4]),
        |x| f64::from(x[0] > 0.4 * x[4]),
    ];
    // With full compliance the treatment is a function of the instrument, which is no control.
    let compliant: Treatment = |x| f64::from(x[4] > 0.0);
    let fits = shapes.map(|shape| treated("partially_linear", shape, ""));
    for found in fits.into_iter().chain([treated("partially_linear_iv", compliant, "z=d")]) {
        let found = found.unwrap();
        assert!((estimates(&found)[0] - 1.0).abs() < 3.0 * errors(&found)[0], "{found}");
    }
}

#[test]
fn the_seed_decides_the_bytes_and_the_threads_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let sample = |name: &str, rows: &str| {
        let path = folder.path().join(name).display().to_string();
        run(&["simulate", name, "-n", rows, "--output", &path]);
        path
    };
    // Enough rows for several blocks of each file, and for several chunks of each sum.
    let (times, controls) = (sample("cox", "70000"), sample("partially_linear", "3000"));
    let counts = "overdispersed_counts data/randhie.csv --bind y=mdvis --bind x=1,lncoins,disea";
    let commands: [(Vec<&str>, bool); 7] = [
        (["fit"].into_iter().chain(counts.split(' ')).collect(), false),
        (vec!["fit", "cox", &times], false),
        (vec!["fit", "partially_linear", &controls], true),
        (vec!["derive", "logistic_random_intercept"], false),
        (vec!["check", "partially_linear", "--equation", "robinson"], false),
        (vec!["simulate", "cox", "-n", "9000"], true),
        (vec!["study", "gamma", "-n", "100", "--replicates", "30"], true),
    ];
    for (command, is_random) in commands {
        let with = |threads: &str, seed: &str| {
            let mut result =
                json(&[&command[..], &["--threads", threads, "--seed", seed]].concat());
            result["timing"].take();
            result.to_string()
        };
        let first = with("1", "5");
        assert!(first == with("2", "5"), "{command:?}");
        assert!(!is_random || first != with("2", "6"), "{command:?}");
    }
}
