//! The lines that cross-fitting adds to a coefficient table.

use std::fmt;

use super::fit::p_value;
use super::table::table;
use crate::diagnostic::significant;
use crate::{CrossFit, NuisanceFit, Overlap};

/// Those that stand above the table.
pub fn facts(fit: &CrossFit) -> Vec<(&'static str, String)> {
    let repeats =
        if fit.repeats > 1 { format!(", repeated {} times", fit.repeats) } else { String::new() };
    let folds = (!fit.nuisances.is_empty()).then(|| ("Folds", format!("{}{repeats}", fit.folds)));
    let overlap = fit.overlap.iter().map(|Overlap { name, range, effective_rows, .. }| {
        let [least, most] = range.map(|end| significant(end, 3));
        (
            "Overlap",
            format!("{name} from {least} to {most}, effective sample size {effective_rows:.0}"),
        )
    });
    let hausman = fit.hausman.map(|test| {
        let (statistic, p) = (significant(test.statistic, 4), p_value(test.p_value));
        ("Hausman", format!("{statistic} on {} df, p {p}", test.df))
    });
    folds.into_iter().chain(overlap).chain(hausman).collect()
}

/// The held-out fit of each function.
pub fn nuisances(f: &mut fmt::Formatter, fit: &CrossFit) -> fmt::Result {
    if fit.nuisances.is_empty() {
        return Ok(());
    }
    writeln!(f)?;
    table(f, 0, 2, &nuisance_rows(fit))
}

pub fn nuisance_rows(fit: &CrossFit) -> Vec<Vec<String>> {
    let header =
        ["Function", "Learner", "Held-out loss", "Of a constant"].map(String::from).to_vec();
    std::iter::once(header).chain(fit.nuisances.iter().map(cells)).collect()
}

fn cells(own: &NuisanceFit) -> Vec<String> {
    let shown: Vec<_> = own.learners.iter().filter(|part| part.1 >= 0.005).collect();
    let named = shown.iter().map(|(name, share)| match shown.len() {
        1 => name.to_string(),
        _ => format!("{name} {:.0}%", 100.0 * share),
    });
    let learners =
        if shown.is_empty() { "constant".into() } else { named.collect::<Vec<_>>().join(", ") };
    let name =
        own.meaning.iter().fold(own.name.clone(), |name, meaning| format!("{name}: {meaning}"));
    vec![name, learners, significant(own.loss, 4), significant(own.constant_loss, 4)]
}
