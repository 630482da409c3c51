//! A fit in; its page out.

use super::super::cross_fit::nuisance_rows;
use super::super::fit::{cells, facts, findings, header};
use super::Report;
use super::estimates::title;
use crate::diagnostic::name_list;
use crate::{EstimateRole, Fit, Model};

impl Fit {
    /// The fit as a page. For each learned function, it shows the predictions and the arguments of
    /// up to 400 rows.
    pub fn report(&self, model: &Model) -> Report {
        let subtitle = format!(
            "Estimates of {} from {} rows.",
            name_list(model.targets()).replace('`', ""),
            self.n
        );
        let mut report = Report::new(&format!("Fit of {}", model.name()), &subtitle);
        report.heading("Estimates");
        report.facts(facts(self).iter().map(|(label, text)| (*label, &text[..])));
        let mut rows = vec![header(self)];
        for group in self.parameters.chunk_by(|a, b| a.role == b.role) {
            rows.extend(
                (group[0].role != EstimateRole::Target).then(|| vec![title(group[0].role).into()]),
            );
            rows.extend(group.iter().map(cells));
        }
        report.table(1, &rows);
        findings(self).iter().for_each(|finding| report.paragraph(finding));
        report.notes(&self.notes);
        report.intervals(self);
        if let Some(cross_fit) = &self.cross_fit {
            if !cross_fit.nuisances.is_empty() {
                report.heading("Learned functions");
                report.table(2, &nuisance_rows(cross_fit));
                report.learned(&cross_fit.nuisances, self.n);
            }
            report.overlap(&cross_fit.overlap);
        }
        report.model(model);
        report
    }
}
