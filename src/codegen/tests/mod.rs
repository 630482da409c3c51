//! Generated solvers are compiled, run, and compared with `fit`.

mod cases;
mod hazard;
mod learned;
mod run;
mod sample;

use std::sync::LazyLock;

use serde_json::Value;

use crate::{CodegenOptions, ErrorKind, Language, Model};
use cases::Case;
use run::Programs;

static CASES: LazyLock<Vec<Case>> = LazyLock::new(cases::all);
static SEMIPARAMETRIC: LazyLock<Vec<Case>> =
    LazyLock::new(|| [learned::all(), hazard::all()].concat());

/// Where `found` departs from `expected`. An estimate is measured against its standard error too.
fn difference(expected: &Value, found: &Value, tolerance: f64, floor: f64) -> Option<String> {
    match (expected, found) {
        (Value::Object(fields), _) => fields.iter().find_map(|(key, value)| {
            // A small p-value magnifies the error of its statistic.
            let floor = match &key[..] {
                "estimate" | "ci" => fields["std_error"].as_f64().unwrap_or(0.0),
                "p_value" => 10.0,
                _ => 0.0,
            };
            difference(value, &found[key], tolerance, floor).map(|text| format!("{key}: {text}"))
        }),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            let of_item =
                |k: usize| Some(format!("{k}: {}", difference(&a[k], &b[k], tolerance, floor)?));
            (0..a.len()).find_map(of_item)
        }
        _ => {
            let is_close = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * a.abs().max(floor);
            let agree =
                expected == found || expected.as_f64().zip(found.as_f64()).is_some_and(is_close);
            (!agree).then(|| format!("{found} in place of {expected}"))
        }
    }
}

fn cases_pass(language: Language, cases: &[Case]) {
    let mut sources: Vec<String> = vec![];
    let mut number_of = |case: &Case| {
        let source = case.model.codegen(&CodegenOptions { language, ..case.options.clone() });
        let source = source.unwrap_or_else(|error| panic!("{}: {error}", case.title));
        let source =
            if case.has_density { learned::with_density(&source, language) } else { source };
        sources.iter().position(|other| *other == source).unwrap_or_else(|| {
            sources.push(source);
            sources.len() - 1
        })
    };
    let numbers: Vec<usize> = cases.iter().map(&mut number_of).collect();
    let programs = Programs::new(language, &sources, true);
    let fault = |(case, &number): (&Case, &usize)| {
        let fault = match (&case.expected, programs.run(number, &case.csv, &case.arguments)) {
            (Ok(expected), Ok(found)) => difference(expected, &found, case.tolerance, 0.0)?,
            (Err((status, part)), Err(found)) if found.0 == *status && found.1.contains(part) => {
                None?
            }
            (expected, found) => {
                format!("{found:?} in place of {:?}", expected.as_ref().map(|_| "a fit"))
            }
        };
        Some(format!("{}: {fault}", case.title))
    };
    let faults: Vec<String> = cases.iter().zip(&numbers).filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn solvers_agree(language: Language) {
    cases_pass(language, &CASES);
    let library = |name| {
        Model::load(name).unwrap().codegen(&CodegenOptions { language, ..Default::default() })
    };
    Programs::new(
        language,
        &["least_squares", "quartic", "stein", "cox"].map(|name| library(name).unwrap()),
        false,
    );
}

#[test]
fn rust_solvers_agree_with_fit() {
    solvers_agree(Language::Rust);
}

#[test]
#[ignore = "needs cc"]
fn c_solvers_agree_with_fit() {
    solvers_agree(Language::C);
}

#[test]
#[ignore = "needs python3, or PYTHON, with NumPy and SciPy"]
fn python_solvers_agree_with_fit() {
    solvers_agree(Language::Python);
}

#[test]
#[ignore = "needs Rscript"]
fn r_solvers_agree_with_fit() {
    solvers_agree(Language::R);
}

#[test]
fn semiparametric_rust_solvers_agree_with_fit() {
    cases_pass(Language::Rust, &SEMIPARAMETRIC);
}

#[test]
#[ignore = "needs cc"]
fn semiparametric_c_solvers_agree_with_fit() {
    cases_pass(Language::C, &SEMIPARAMETRIC);
}

#[test]
#[ignore = "needs python3, or PYTHON, with NumPy and SciPy"]
fn semiparametric_python_solvers_agree_with_fit() {
    cases_pass(Language::Python, &SEMIPARAMETRIC);
}

#[test]
#[ignore = "needs Rscript"]
fn semiparametric_r_solvers_agree_with_fit() {
    cases_pass(Language::R, &SEMIPARAMETRIC);
}

fn generate(source: &str) -> crate::Result<String> {
    Model::parse(source)?.codegen(&CodegenOptions::default())
}

#[test]
fn jumps_and_kinked_losses_are_refused() {
    for statement in [
        "minimize E[abs(y - a)]",
        "minimize E[max(0, 1 - a*y)]",
        "E[(y < a) - 0.3] = 0",
        "y ~ laplace(a, 1)",
        "minimize E[if(abs(y - a) < 1, (y - a)^2, abs(y - a))]",
        "minimize E[(y - a)^2 + (y < a)]",
    ] {
        let error = generate(&format!("observe y\ntarget a\n{statement}")).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Refusal && error.to_string().contains("jump"),
            "{error}"
        );
    }
}

#[test]
fn a_size_is_asked_for_only_where_it_is_needed() {
    let head = "observe y, x[p]\ntarget b[p]\nminimize E[(y - dot(b, 2*x))^2";
    assert!(generate(&format!("{head} + b[2]^2]")).is_ok());
    let error = generate(&format!("{head} + sum(b^2)]")).unwrap_err();
    assert!(error.render(false).contains("--set p="));
}

#[test]
fn a_density_whose_mass_moves_is_refused() {
    let error =
        generate("observe y\ntarget s in (0, inf)\nlogdensity(y) = -(y/s)^2/2").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
}

#[test]
fn names_are_kept_and_only_needed_functions_are_included() {
    let model =
        "observe dose, y\ntarget top\nlet curve = top*dose/(1 + dose)\nminimize E[(y - curve)^2]";
    let source = generate(model).unwrap();
    assert!(source.contains("let curve = top * dose / "), "{source}");
    assert!(
        ["fn lgamma", "fn normal_cdf", "fn integrate"].iter().all(|name| !source.contains(name))
    );
}
