//! A task in; its recipe, in scalars over the task's inputs, out.

use super::super::blocks;
use super::super::task::Task;
use super::given::Given;
use crate::derive::plan::Weights;
use crate::derive::plan::recipe::Lowering;
pub use crate::derive::plan::recipe::{Goal, Link, Recipe, Unknown};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::model::Instance;

struct OverInputs<'t, 'a> {
    task: &'t Task<'a>,
    given: &'t Given,
}

impl Lowering for OverInputs<'_, '_> {
    fn instance(&self) -> &Instance<'_> {
        &self.task.instance
    }

    fn plain(&self, expr: &Expr) -> Expr {
        self.task.basis.rewriter().substitute(&blocks::lower(&self.task.instance, expr)[0])
    }

    fn inline(&self, plain: &Expr) -> Result<Expr> {
        self.given.inline(self.task, plain)
    }

    fn is_given(&self, function: &str) -> bool {
        self.given.has(function)
    }

    fn held(&self) -> &[usize] {
        &self.task.given
    }

    fn barrier(&self) -> Expr {
        self.task.graphs.barrier.clone()
    }
}

impl Recipe {
    pub(super) fn new(task: &Task, given: &Given) -> Result<Option<Self>> {
        let equation = task.options.equation.as_deref();
        let is_test = task.options.inference.interval == crate::Interval::Score;
        let weights = if is_test && equation.is_none() { Weights::Stated } else { Weights::Equal };
        Self::of(&OverInputs { task, given }, equation, weights)
    }

    pub(super) fn weighted(task: &Task, given: &Given) -> Option<Self> {
        task.options.equation.is_none().then(|| Self::with_weights(&OverInputs { task, given }))?
    }
}
