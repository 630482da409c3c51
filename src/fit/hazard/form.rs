//! A proportional hazard and a task in; its strata out.

pub use crate::derive::plan::proportional::{Clock, Proportional};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::fit::task::Task;

impl Proportional {
    /// The baseline's other arguments, in scalars.
    pub(super) fn strata(&self, task: &Task) -> Vec<Expr> {
        self.other_arguments().flat_map(|arg| task.instance.entries(arg)).collect()
    }

    /// Rows are compared only within a stratum, which a measurement would leave with one row.
    pub(super) fn has_discrete_strata(&self, task: &Task) -> Result<bool> {
        for stratum in self.strata(task) {
            let values = task.column(&stratum)?;
            if values.iter().any(|value| value.fract() != 0.0) {
                let mut values = values.into_owned();
                values.sort_unstable_by(f64::total_cmp);
                values.dedup();
                if 2 * values.len() > task.frame.count {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
