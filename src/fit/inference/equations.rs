//! What inference needs of the equations that an estimate solves, whatever their kind.

use super::super::sampling::{Groups, Totals};
use super::super::task::Task;
use crate::diagnostic::Result;
use crate::eval::System;
use crate::linalg::Matrix;
use crate::solve::{Problem, Sums};

/// The most values of estimating functions that are held at once.
const WAVE: usize = 1 << 20;

pub trait Equations {
    fn sums_at(&self, task: &Task, point: &[f64], with_products: bool) -> Sums;

    /// The weighted estimating functions, as [`Totals`].
    fn totals(&self, task: &Task, point: &[f64], groups: Option<&Groups>) -> Result<Matrix>;

    /// Whether they are the gradient of an objective.
    fn is_gradient(&self) -> bool;

    /// The same as a sum over rows of graphs, if it is one.
    fn system(&self) -> Option<&System>;
}

/// Equations as the solver sees them.
pub struct Posed<'a>(pub &'a Task<'a>, pub &'a dyn Equations);

impl Problem for Posed<'_> {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums {
        self.1.sums_at(self.0, point, with_products)
    }
}

impl Equations for System {
    fn sums_at(&self, task: &Task, point: &[f64], with_products: bool) -> Sums {
        task.over(self, task.frame.rows()).sums(point, with_products)
    }

    fn totals(&self, task: &Task, point: &[f64], groups: Option<&Groups>) -> Result<Matrix> {
        let (tape, uniforms, rows) = (self.terms()?, task.uniforms(point), task.frame.rows());
        let mut totals = Totals::new(groups, rows.count, self.summand.size);
        let wave = (WAVE / self.summand.size.max(1)).max(1 << 13);
        for first in (0..rows.count).step_by(wave) {
            let part = rows.part(first..rows.count.min(first + wave));
            totals.add(first, &tape.columns(&uniforms, &part.columns, part.count));
        }
        Ok(totals.sums)
    }

    fn is_gradient(&self) -> bool {
        self.summand.is_gradient
    }

    fn system(&self) -> Option<&System> {
        Some(self)
    }
}
