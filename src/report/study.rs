//! A study as a table for each target, and a simulation as CSV.

use std::fmt::{self, Write};

use rayon::prelude::*;

use super::table::table;
use crate::diagnostic::{number, significant};
use crate::{Measured, Simulation, Study, StudyLine};

/// The rows that one thread writes at a time.
const SHARE: usize = 4096;

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.names.join(","))?;
        let count = self.columns.first().map_or(0, Vec::len);
        let lines = |first: &usize| {
            let mut text = String::new();
            for row in *first..count.min(first + SHARE) {
                for value in self.columns.iter().map(|column| column[row]) {
                    match value {
                        _ if value.is_nan() => text.push(','),
                        _ if value.fract() == 0.0 && value.abs() < 1e15 => {
                            write!(text, "{},", value as i64)?
                        }
                        _ => write!(text, "{value:?},")?,
                    }
                }
                text.pop();
                text.push('\n');
            }
            Ok(text)
        };
        for firsts in (0..count).step_by(SHARE).collect::<Vec<_>>().chunks(64) {
            let parts: Result<Vec<String>, fmt::Error> = firsts.par_iter().map(lines).collect();
            parts?.iter().try_for_each(|part| f.write_str(part))?;
        }
        Ok(())
    }
}

/// The value to the second digit of its error, and the error in brackets.
fn measured(figure: Option<Measured>, scale: f64) -> String {
    let Some(Measured { value, error }) = figure else { return "-".into() };
    let (value, error) = (value * scale, error * scale);
    match 1.0 - error.log10().floor() {
        _ if error <= 1e-9 * value.abs() => format!("{} (0)", significant(value, 4)),
        places @ -4.0..=7.0 => format!("{value:.0$} ({error:.0$})", places.max(0.0) as usize),
        _ => format!("{} ({})", significant(value, 3), significant(error, 2)),
    }
}

impl fmt::Display for Study {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", introduction(self))?;
        for j in 0..self.targets.len() {
            writeln!(f, "\n{}", target_line(self, j))?;
            table(f, 2, 1, &rows(self, j))?;
        }
        notes(self).iter().try_for_each(|note| write!(f, "\nNote: {note}.\n"))
    }
}

pub(super) fn introduction(study: &Study) -> String {
    let (replicates, n, level) = (study.replicates, study.n, number(100.0 * study.level));
    format!(
        "{replicates} samples of {n} rows, with {level}% intervals. Monte Carlo errors are in brackets."
    )
}

pub(super) fn target_line(study: &Study, target: usize) -> String {
    let bound = study
        .least_spread
        .as_ref()
        .map(|least| format!("; the bound allows a spread of {}", significant(least[target], 3)));
    format!(
        "{} = {}{}",
        study.targets[target],
        number(study.truth[target]),
        bound.unwrap_or_default()
    )
}

pub(super) fn rows(study: &Study, target: usize) -> Vec<Vec<String>> {
    let header = [
        "Estimator",
        "Error",
        "Shift",
        "Bias",
        "Spread",
        "Std. error",
        "Coverage %",
        "Efficiency",
        "Failed",
    ];
    let mut rows = vec![header.map(String::from).to_vec()];
    rows.extend(study.estimators.iter().map(|line| cells(line, target)));
    if study.estimators.iter().all(|line| line.nuisance_error.is_none()) {
        rows.iter_mut().for_each(|row| _ = row.drain(1..3));
    }
    rows
}

pub(super) fn notes(study: &Study) -> Vec<String> {
    let failures = study.estimators.iter().filter_map(|line| {
        Some(format!("the first failure of `{}`: {}", line.name, line.first_failure.as_ref()?))
    });
    let mut notes: Vec<String> = failures.chain(study.notes.iter().cloned()).collect();
    notes.dedup();
    notes
}

fn cells(line: &StudyLine, target: usize) -> Vec<String> {
    let own = &line.targets[target];
    let mut cells = vec![line.name.clone(), line.nuisance_error.map(number).unwrap_or_default()];
    // An estimate that ignores the nuisance still shifts by its rounding.
    let rounding = own.spread.map_or(0.0, |spread| 1e-12 * spread.value);
    let shift = own.shift.map(|shift| match shift.value.abs() + shift.error < rounding {
        true => Measured { value: 0.0, error: 0.0 },
        false => shift,
    });
    cells.extend([shift, own.bias, own.spread, own.std_error].map(|own| measured(own, 1.0)));
    cells.extend([
        measured(own.coverage, 100.0),
        measured(own.efficiency, 1.0),
        line.failed.to_string(),
    ]);
    cells
}
