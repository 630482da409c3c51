//! `derive` and `check`, against closed forms and against each other.

mod bounds;
mod cases;
mod covariates;
mod errors;
mod library;
mod properties;
mod verdicts;

use orthoscore::{Check, CheckOptions, Derivation, DeriveOptions, Model};

/// The text of a model with `; ` between its statements.
#[track_caller]
fn model(text: &str) -> Model {
    Model::parse(&text.replace("; ", "\n"))
        .unwrap_or_else(|error| panic!("{}", error.render(false)))
}

#[track_caller]
fn derive(model: &Model, options: &DeriveOptions) -> Derivation {
    model.derive(options).unwrap_or_else(|error| panic!("{}", error.render(false)))
}

#[track_caller]
fn check(model: &Model, options: &CheckOptions) -> Check {
    model.check(options).unwrap_or_else(|error| panic!("{}", error.render(false)))
}

/// `source` with a derivation's formula added as the equation `pasted`.
fn pasted(source: &str, derivation: &Derivation) -> Option<String> {
    let entries: Vec<String> = derivation.formula.iter().cloned().collect::<Option<_>>()?;
    let lines = derivation.declarations.join("\n");
    Some(format!("{source}\n{lines}\nequation pasted = [{}]", entries.join(", ")))
}

fn only(equation: &str) -> CheckOptions {
    CheckOptions { equation: Some(equation.into()), ..CheckOptions::default() }
}
