//! What inference needs of the equations that an estimate solves, whatever their kind.

use super::super::sampling::Groups;
use super::super::task::Task;
use crate::diagnostic::Result;
use crate::eval::System;
use crate::linalg::Matrix;
use crate::solve::{Problem, Sums};

pub trait Equations {
    fn sums_at(&self, task: &Task, point: &[f64], with_products: bool) -> Sums;

    /// The weighted estimating functions, summed within groups, with a row for each. Without groups,
    /// each row is one.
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
        task.frame.totals(&self.terms(), &task.inputs.uniforms, &task.uniforms(point), groups)
    }

    fn is_gradient(&self) -> bool {
        self.summand.is_gradient
    }

    fn system(&self) -> Option<&System> {
        Some(self)
    }
}
