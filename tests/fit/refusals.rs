//! What has no estimate, or no interval, says so and says why.

use orthoscore::ErrorKind::{self, Input, Refusal};

use super::*;

const N: usize = 300;

#[track_caller]
fn assert_refused(
    text: &str,
    columns: &[(&str, &[f64])],
    bind: &str,
    kind: ErrorKind,
    words: &str,
) {
    let error = attempt(text, columns, &bound(bind)).expect_err(text);
    assert!(
        error.kind() == kind && error.render(false).contains(words),
        "{text}: {}",
        error.render(false)
    );
}

#[test]
fn parameters_that_the_data_do_not_determine() {
    let (x, y) = (normals(3, N), normals(4, N));
    let columns = [("x", &x[..]), ("y", &y[..])];
    assert_refused(
        "least_squares",
        &columns,
        "x=1,x^2,x,3-2*x",
        Refusal,
        "`1`, `x` and `3-2*x` are collinear",
    );
    assert_refused("least_squares", &columns, "x=1,x>9", Refusal, "zero in every row");
    assert_refused("instruments", &columns, "x=1,x z=1", Refusal, "not identified");
    assert_refused(
        "observe y, x; target a, b; y ~ normal(a*b*x, 1)",
        &columns,
        "",
        Refusal,
        "not identified",
    );

    let redundant = fit(
        "observe y; target s in (0, inf); nuisance a, b; y ~ normal(a + b, s)",
        &columns,
        &bound(""),
    );
    assert_eq!(redundant.parameters.len(), 1);
    assert_close(&estimates(&redundant), &[error_of_mean(&y) * (N as f64).sqrt()], 1e-9);
}

#[test]
fn no_root_and_no_finite_maximum() {
    let (y, flat) = (normals(5, N), uniforms(6, N));
    assert_refused("observe y; target t = 1; E[t^2 + y^2] = 0", &[("y", &y)], "", Refusal, "root");
    assert_refused("student_regression", &[("y", &flat)], "x=1", Refusal, "`df` runs off");
    assert_refused("normal_regression", &[("y", &[3.0; N])], "x=1", Refusal, "no maximum");
}

#[test]
fn an_estimate_on_the_boundary_has_no_interval() {
    let y = each(N, |i| (i % 4) as f64);
    let fit = fit("overdispersed_counts", &[("y", &y)], &bound("x=1"));
    let [intercept, alpha, ..] = &fit.parameters[..] else { panic!("{fit}") };
    assert_eq!((alpha.estimate, alpha.ci), (0.0, None));
    assert_close(
        &[intercept.estimate, intercept.std_error.unwrap()],
        &[1.5_f64.ln(), error_of_mean(&y) / 1.5],
        1e-5,
    );
    assert!(fit.to_string().contains("boundary"));
}

#[test]
fn branches_that_join_are_no_jump() {
    let y = normals(8, N);
    let columns = [("y", &y[..])];
    let loss =
        "observe y; target m; let u = y - m; minimize E[if(abs(u) < 1, u^2/2, abs(u) - 1/2)]";
    let huber = fit(loss, &columns, &bound(""));
    let clipped = each(N, |i| (y[i] - estimates(&huber)[0]).clamp(-1.0, 1.0));
    let inside = mean(&each(N, |i| f64::from(clipped[i].abs() < 1.0)));
    assert!(mean(&clipped).abs() < 1e-12);
    assert_close(&errors(&huber), &[error_of_mean(&clipped) / inside], 1e-9);
}

#[test]
fn data_that_the_model_cannot_take() {
    let (y, seen) = ([2.0, 1.0, -1.0, f64::NAN, 2.5], [1.0, 1.0, 1.0, 0.0, 1.0]);
    let columns = [("y", &y[..]), ("seen", &seen[..])];
    assert_refused("gamma", &columns, "", Input, "-1 in row 3, outside its support (0, inf)");
    assert_refused("poisson_regression", &columns, "y=abs(y) x=1", Input, "2.5 in row 5");
    assert_refused(
        "least_squares",
        &columns,
        "x=1,log(y)",
        Input,
        "`log(y)` is undefined in row 3",
    );
    assert_refused("least_squares", &columns, "x=1,y,y^2,y^3", Input, "too few rows");
    assert_refused("least_squares", &columns, "x=1,sean", Input, "did you mean `seen`?");
    let dropped =
        "observe seen in {0, 1}, y; target m, rate; E[seen*(y - m)] = 0; E[seen - rate] = 0";
    assert_refused(dropped, &columns, "", Input, "when seen == 1");
    let no_mass = "observe y; target s in (0, inf); logdensity(y) = -(y/s)^2/2";
    assert_refused(no_mass, &columns, "", Input, "its mass changes with `s`");
}
