//! `fit`, against outside values and closed forms.

mod faults;
mod intervals;
mod kinks;
mod large;
mod options;
mod partitions;
mod real_data;
mod refusals;
mod semiparametric;
mod starts;
mod survival;
mod variances;

use std::process::Command;

use orthoscore::{Data, Error, ErrorKind, Fit, FitOptions, Model};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// Options with bindings written as on the command line, with spaces between them.
fn bound(bindings: &str) -> FitOptions {
    let pair = |text: &str| text.split_once('=').map(|(a, b)| (a.into(), b.into())).unwrap();
    FitOptions { bind: bindings.split_whitespace().map(pair).collect(), ..FitOptions::default() }
}

/// A built-in model by name, or the text of one with `;` between its statements.
fn model(text: &str) -> Model {
    if text.contains(' ') { Model::parse(&text.replace("; ", "\n")) } else { Model::load(text) }
        .unwrap()
}

fn attempt(text: &str, columns: &[(&str, &[f64])], options: &FitOptions) -> Result<Fit, Error> {
    let data = Data::from_columns(columns.iter().map(|&(name, values)| (name, values.into())))?;
    model(text).fit(&data, options)
}

#[track_caller]
fn fit(text: &str, columns: &[(&str, &[f64])], options: &FitOptions) -> Fit {
    attempt(text, columns, options).unwrap_or_else(|error| panic!("{}", error.render(false)))
}

fn estimates(fit: &Fit) -> Vec<f64> {
    fit.parameters.iter().map(|line| line.estimate).collect()
}

fn errors(fit: &Fit) -> Vec<f64> {
    fit.parameters.iter().map(|line| line.std_error.unwrap()).collect()
}

/// The first entries of `found` are those of `wanted`, each to a relative tolerance.
#[track_caller]
fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
    assert!(
        found.len() >= wanted.len() && found.iter().zip(wanted).all(is_close),
        "{found:?} is not {wanted:?}"
    );
}

fn uniforms(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = Rng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(1e-12..1.0)).collect()
}

fn normals(seed: u64, count: usize) -> Vec<f64> {
    let pair = |u: &[f64]| (-2.0 * u[0].ln()).sqrt() * (std::f64::consts::TAU * u[1]).cos();
    uniforms(seed, 2 * count).chunks(2).map(pair).collect()
}

fn each(count: usize, value: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..count).map(value).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard error of the mean of `values`, with no small-sample factor.
fn error_of_mean(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|x| (x - centre).powi(2)).sum::<f64>().sqrt() / values.len() as f64
}

fn run(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_orthoscore"));
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn json(arguments: &[&str]) -> Value {
    serde_json::from_str(&run(&[arguments, &["--format", "json"]].concat())).unwrap()
}

#[track_caller]
fn assert_fails(result: Result<Fit, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.render(false).contains(words), "{}", error.render(false));
}
