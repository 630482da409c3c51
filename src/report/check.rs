//! Verdicts as text.

use std::fmt;

use super::table::table;
use crate::check::{Check, EquationCheck, Evidence, Verdict, Witness};
use crate::diagnostic::{number, significant};

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Biased => "biased",
            Self::NotOrthogonal => "not orthogonal",
            Self::Inconclusive => "inconclusive",
            Self::Uninformative => "uninformative",
            Self::Orthogonal => "orthogonal",
        })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.covariates.iter().try_for_each(|source| writeln!(f, "{source}\n"))?;
        for (index, equation) in self.equations.iter().enumerate() {
            let gap = if index > 0 { "\n" } else { "" };
            writeln!(f, "{gap}{}: {}", equation.name, verdict(equation, self))?;
            table(f, 2, 2, &details(equation, self))?;
        }
        Ok(())
    }
}

pub(super) fn verdict(equation: &EquationCheck, check: &Check) -> String {
    let is_second = check.order == 2 && equation.verdict != Verdict::Biased;
    format!("{}{}", equation.verdict, if is_second { " to second order" } else { "" })
}

fn components(values: &[f64]) -> String {
    let texts: Vec<String> =
        values.iter().map(|&x| if x.is_nan() { "undefined".into() } else { number(x) }).collect();
    if let [only] = &texts[..] { only.clone() } else { format!("[{}]", texts.join(", ")) }
}

pub(super) fn details(equation: &EquationCheck, check: &Check) -> Vec<Vec<String>> {
    let targets = &check.targets;
    let mut rows = vec![];
    let mut add = |label: &str, text: String| rows.push(vec![label.to_string(), text]);
    add("mean", components(&equation.mean));
    for (nuisance, values) in &equation.derivative {
        let formula = equation.derivative_formula.iter().find(|formula| formula.0 == *nuisance);
        add(
            &format!("derivative in {nuisance}"),
            components(values) + &formula.map_or(String::new(), |f| format!("   ({})", f.1)),
        );
    }
    for (pair, values) in &equation.second_derivative {
        add(&format!("second derivative in {pair}"), components(values));
    }
    if let Some(is_robust) = equation.doubly_robust {
        add(
            "doubly robust",
            if is_robust { "yes: it stays unbiased when any one nuisance is wrong" } else { "no" }
                .into(),
        );
    }
    if let Some(efficiency) = &equation.efficiency {
        let one = |(target, share): (&String, &f64)| match targets.len() {
            1 => significant(*share, 4),
            _ => format!("{} for {target}", significant(*share, 4)),
        };
        add("efficiency", targets.iter().zip(efficiency).map(one).collect::<Vec<_>>().join(", "));
    }
    match (&equation.witness, equation.evidence) {
        (Some(witness), _) => explain(equation, witness, &check.model, &mut add),
        (None, Evidence::Proved) => add("evidence", "proved for every law in the model".into()),
        (None, Evidence::Numerical) => {
            for (index, point) in equation.points.iter().enumerate() {
                add(
                    if index == 0 { "evidence" } else { "" },
                    format!("{} at {point}", if index == 0 { "numerical," } else { "       and" }),
                );
            }
        }
    }
    match equation.verdict {
        Verdict::Inconclusive if equation.mean.iter().any(|mean| mean.is_nan()) => {
            add("reason", "its expectation does not exist at this law".into())
        }
        Verdict::Inconclusive => {
            add("reason", "the integration error is too large to tell these from zero".into())
        }
        Verdict::Uninformative => add(
            "reason",
            "its mean does not move with every target, so its root is not determined".into(),
        ),
        _ => {}
    }
    rows
}

fn explain(
    equation: &EquationCheck,
    witness: &Witness,
    model: &str,
    add: &mut dyn FnMut(&str, String),
) {
    let Witness { point, nuisance, direction, value } = witness;
    let is_second_order = nuisance
        .as_ref()
        .is_some_and(|name| equation.derivative.iter().all(|first| first.0 != *name));
    let what = match nuisance {
        None => "the mean".into(),
        Some(name) if is_second_order => format!("the second derivative in {name}"),
        Some(name) => format!("the derivative in {name}"),
    };
    add("witness", format!("{what} is {} at {point}", components(value)));
    if let Some(direction) = direction {
        add("worst direction", direction.clone());
    }

    if equation.verdict == Verdict::NotOrthogonal && !(is_second_order && equation.has_functions) {
        let order = if is_second_order { " --order 2" } else { "" };
        let which = if equation.is_derived {
            String::new()
        } else {
            format!(" --equation {}", equation.name)
        };
        add("repair", format!("orthoscore derive {model}{which}{order}"));
    }
}
