//! A fit as a coefficient table.

use std::fmt;

use super::table::table;
use crate::diagnostic::{number, significant};
use crate::{Estimate, EstimateRole, Fit, Vcov};

pub(super) fn p_value(p: f64) -> String {
    if p < 1e-4 { "<0.0001".into() } else { format!("{p:.4}") }
}

fn cells(line: &Estimate) -> Vec<String> {
    let or_blank = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let z = line.std_error.map(|error| line.estimate / error).filter(|z| z.is_finite());
    // Enough digits that a precise estimate is not rounded by more than its standard error.
    let digits = z.map_or(6, |z| (z.abs().log10() as usize + 3).clamp(6, 15));
    let end = |k: usize| or_blank(line.ci.map(|ci| significant(ci[k], digits)));
    vec![
        line.name.clone(),
        significant(line.estimate, digits),
        or_blank(line.std_error.map(number)),
        or_blank(z.map(|z| if z.abs() < 1e6 { format!("{z:.2}") } else { significant(z, 3) })),
        or_blank(line.p_value.map(p_value)),
        end(0),
        end(1),
    ]
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let variance = match self.vcov {
            Vcov::Sandwich => "sandwich",
            Vcov::Model => "model-based",
        };
        let mut facts = vec![
            ("Method", self.method.clone()),
            ("Variance", variance.into()),
            ("Rows", format!("{} used, {} dropped for missing values", self.n, self.dropped)),
        ];
        facts.extend(self.log_likelihood.map(|value| ("Log-likelihood", format!("{value:.3}"))));
        facts.extend(self.loss.map(|value| ("Mean loss", number(value))));
        facts.extend(self.overidentification.map(|test| {
            let (j, p) = (significant(test.j, 4), p_value(test.p_value));
            ("Hansen's J", format!("{j} on {} df, p {p}", test.df))
        }));
        facts.extend(self.cross_fit.iter().flat_map(super::cross_fit::facts));
        let facts: Vec<_> =
            facts.into_iter().map(|(name, text)| vec![format!("{name}:"), text]).collect();
        table(f, 0, 2, &facts)?;
        writeln!(f)?;

        let percent = |share: f64| format!("{}%", number(100.0 * share));
        let header = ["Target", "Estimate", "Std. error", "z", "p"].map(String::from);
        let ends = [percent((1.0 - self.level) / 2.0), percent((1.0 + self.level) / 2.0)];
        let mut rows = vec![[&header[..], &ends].concat()];
        for group in self.parameters.chunk_by(|a, b| a.role == b.role) {
            match group[0].role {
                EstimateRole::Target => {}
                EstimateRole::Nuisance => rows.extend([vec![], vec!["Nuisance".into()]]),
                EstimateRole::Report => rows.extend([vec![], vec!["Report".into()]]),
            }
            rows.extend(group.iter().map(cells));
        }
        table(f, 0, 1, &rows)?;
        self.cross_fit.iter().try_for_each(|own| super::cross_fit::nuisances(f, own))?;
        self.notes.iter().try_for_each(|note| write!(f, "\nNote: {note}.\n"))
    }
}
