//! Verdicts in; their page out.

use super::super::check::{details, verdict};
use super::Report;
use crate::{Check, EquationCheck, Model, Verdict};

impl Check {
    /// The verdicts as a page. It has pictures if [`CheckOptions::pictures`] was set.
    ///
    /// [`CheckOptions::pictures`]: crate::CheckOptions::pictures
    pub fn report(&self, model: &Model) -> Report {
        let is_good = |equation: &EquationCheck| equation.verdict == Verdict::Orthogonal;
        let summary: Vec<String> = self
            .equations
            .iter()
            .map(|own| format!("{}: {}", own.name, verdict(own, self)))
            .collect();
        let mut report =
            Report::new(&format!("Orthogonality in {}", model.name()), &summary.join(" · "));
        report.notes(&Vec::from_iter(self.covariates.as_ref().map(ToString::to_string)));
        if let Some(bias) = &self.bias {
            report.bias(bias);
            let is_lucky = |own: &&EquationCheck| {
                let mut numbers =
                    own.derivative.iter().flat_map(|slopes| &slopes.1).chain(&own.mean);
                own.witness.is_some() && self.order == 1 && numbers.all(|&x| x == 0.0)
            };
            let note = |own: &EquationCheck| {
                format!(
                    "`{}` is flat at this law only by accident, and fails at another in the model",
                    own.name
                )
            };
            report.notes(&self.equations.iter().filter(is_lucky).map(note).collect::<Vec<_>>());
        }
        report.heading("Verdicts");
        for equation in &self.equations {
            report.subheading(&equation.name, Some((&verdict(equation, self), is_good(equation))));
            report.facts(details(equation, self).iter().map(|row| (&row[0][..], &row[1][..])));
        }
        report.model(model);
        report
    }
}
