//! A fit as a coefficient table.

use std::fmt;

use super::table::table;
use crate::diagnostic::{number, significant};
use crate::{Estimate, EstimateRole, Fit, Interval, NullTest, Vcov};

pub(super) fn p_value(p: f64) -> String {
    if p < 1e-4 { "<0.0001".into() } else { format!("{p:.4}") }
}

fn test_name(test: Interval) -> &'static str {
    match test {
        Interval::Wald => "Wald",
        Interval::Score => "score",
        Interval::Profile => "likelihood ratio",
    }
}

fn variance(fit: &Fit) -> String {
    let kind = match fit.vcov {
        Vcov::Sandwich => "sandwich".into(),
        Vcov::Model => "model-based".into(),
        Vcov::Hc1 => "HC1".into(),
        Vcov::Hc3 => "HC3".into(),
        Vcov::NeweyWest => format!("Newey-West, to lag {}", fit.lags.unwrap_or(0)),
    };
    let ways: Vec<String> =
        fit.clusters.iter().map(|own| format!("{} ({} clusters)", own.column, own.count)).collect();
    match fit.df {
        Some(df) => format!("{kind}, clustered by {}; t on {df} df", ways.join(" and ")),
        None => kind,
    }
}

/// What stands above the table.
pub(super) fn facts(fit: &Fit) -> Vec<(&'static str, String)> {
    let cause = if fit.weights.is_some() { " or zero weight" } else { "" };
    let mut facts = vec![
        ("Method", fit.method.clone()),
        ("Variance", variance(fit)),
        ("Rows", format!("{} used, {} dropped for missing values{cause}", fit.n, fit.dropped)),
    ];
    facts.extend(fit.weights.as_ref().map(|own| match own.observations {
        Some(total) => ("Weights", format!("frequencies {}, for {total} observations", own.column)),
        None => ("Weights", format!("sampling weights {}", own.column)),
    }));
    if fit.interval != Interval::Wald {
        let rest = fit.parameters.iter().any(|line| line.role != EstimateRole::Target);
        let rest = if rest { " for the targets, and Wald's for the rest" } else { "" };
        facts.push(("Intervals", format!("by the {} test{rest}", test_name(fit.interval))));
    }
    facts.extend(fit.log_likelihood.map(|value| ("Log-likelihood", format!("{value:.3}"))));
    facts.extend(fit.loss.map(|value| ("Mean loss", number(value))));
    facts.extend(fit.overidentification.map(|test| {
        let (j, p) = (significant(test.j, 4), p_value(test.p_value));
        ("Hansen's J", format!("{j} on {} df, p {p}", test.df))
    }));
    facts.extend(fit.cross_fit.iter().flat_map(super::cross_fit::facts));
    facts
}

fn has_bands(fit: &Fit) -> bool {
    fit.parameters.iter().any(|line| line.band.is_some())
}

pub(super) fn header(fit: &Fit) -> Vec<String> {
    let percent = |share: f64| format!("{}%", number(100.0 * share));
    let ratio = if fit.df.is_some() { "t" } else { "z" };
    let mut header = ["Target", "Estimate", "Std. error", ratio, "p"].map(String::from).to_vec();
    header.extend([percent((1.0 - fit.level) / 2.0), percent((1.0 + fit.level) / 2.0)]);
    if has_bands(fit) {
        header.extend(["Joint p", "Band low", "Band high"].map(String::from));
    }
    header
}

pub(super) fn cells(line: &Estimate) -> Vec<String> {
    let or_blank = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let z = line.std_error.map(|error| line.estimate / error).filter(|z| z.is_finite());
    // Enough digits that a precise estimate is not rounded by more than its standard error.
    let digits = z.map_or(6, |z| (z.abs().log10() as usize + 3).clamp(6, 15));
    let end = |k: usize| or_blank(line.ci.map(|ci| significant(ci[k], digits)));
    let mut cells = vec![
        line.name.clone(),
        significant(line.estimate, digits),
        or_blank(line.std_error.map(number)),
        or_blank(z.map(|z| if z.abs() < 1e6 { format!("{z:.2}") } else { significant(z, 3) })),
        or_blank(line.p_value.map(p_value)),
        end(0),
        end(1),
    ];
    cells.extend(line.joint_p_value.map(p_value));
    cells.extend(line.band.iter().flatten().map(|&end| significant(end, digits)));
    cells
}

/// A sentence for each set that is in pieces, and for each test.
pub(super) fn findings(fit: &Fit) -> Vec<String> {
    let piece = |[low, high]: &[f64; 2]| format!("{} to {}", number(*low), number(*high));
    let in_pieces = |line: &Estimate| {
        let pieces: Vec<String> = line.set.as_ref()?.iter().map(piece).collect();
        let text = format!("The set for {} is in pieces: {}.", line.name, pieces.join(", and "));
        (pieces.len() > 1).then_some(text)
    };
    let tested = |NullTest { null, test, statistic, df, p_value: p }: &NullTest| {
        let (test, statistic, p) = (test_name(*test), significant(*statistic, 4), p_value(*p));
        format!("Null {null}: {test} statistic {statistic} on {df} df, p {p}.")
    };
    fit.parameters.iter().filter_map(in_pieces).chain(fit.tests.iter().map(tested)).collect()
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let facts: Vec<_> =
            facts(self).into_iter().map(|(name, text)| vec![format!("{name}:"), text]).collect();
        table(f, 0, 2, &facts)?;
        writeln!(f)?;

        let mut rows = vec![header(self)];
        for group in self.parameters.chunk_by(|a, b| a.role == b.role) {
            match group[0].role {
                EstimateRole::Target => {}
                EstimateRole::Nuisance => rows.extend([vec![], vec!["Nuisance".into()]]),
                EstimateRole::Report => rows.extend([vec![], vec!["Report".into()]]),
            }
            rows.extend(group.iter().map(cells));
        }
        table(f, 0, 1, &rows)?;
        let findings = findings(self);
        if !findings.is_empty() {
            writeln!(f, "\n{}", findings.join("\n"))?;
        }
        self.cross_fit.iter().try_for_each(|own| super::cross_fit::nuisances(f, own))?;
        self.notes.iter().try_for_each(|note| write!(f, "\nNote: {note}.\n"))
    }
}
