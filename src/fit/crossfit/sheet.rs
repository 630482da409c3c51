//! A task in; its frame with room for more columns, and expressions evaluated over it, out.

use super::super::task::Task;
use crate::diagnostic::Result;
use crate::eval::Tape;
use crate::expr::{Expr, stabilise};

pub struct Sheet<'t, 'a> {
    pub task: &'t mut Task<'a>,
    /// The preliminary values of the parameters, at which functions are learned.
    pub point: Vec<f64>,
    /// The columns that stay.
    fixed: usize,
}

/// Adds a column to a task's frame, and returns the variable that reads it.
pub fn add_column(task: &mut Task, name: &str, values: Vec<f64>) -> Expr {
    let leaf = task.frame.add_column(name, values);
    task.inputs.columns.push(leaf.clone());
    leaf
}

impl<'t, 'a> Sheet<'t, 'a> {
    pub fn new(task: &'t mut Task<'a>) -> Self {
        Self { point: task.start.clone(), fixed: task.frame.leaves.len(), task }
    }

    pub fn rows(&self) -> usize {
        self.task.frame.count
    }

    pub fn add(&mut self, values: Vec<f64>) -> Expr {
        add_column(self.task, "prediction", values)
    }

    /// The columns that were added.
    pub fn added(&self) -> Vec<Vec<f64>> {
        self.task.frame.columns[self.fixed..].iter().map(|column| column.to_vec()).collect()
    }

    /// Takes away every column that was added.
    pub fn clear(&mut self) {
        self.task.frame.extents.truncate(self.fixed);
        self.task.frame.columns.truncate(self.fixed);
        self.task.frame.leaves.truncate(self.fixed);
        self.task.inputs.columns.truncate(self.fixed);
    }

    /// Each expression in every row, at the preliminary values.
    pub fn evaluate(&self, exprs: &[Expr]) -> Result<Vec<Vec<f64>>> {
        Ok(self.with_input(exprs, None)?(&[]))
    }

    pub fn column(&self, expr: &Expr) -> Result<Vec<f64>> {
        Ok(self.evaluate(std::slice::from_ref(expr))?.swap_remove(0))
    }

    /// The same as a function of the column of one more variable.
    pub fn with_input<'s>(
        &'s self,
        exprs: &[Expr],
        input: Option<&Expr>,
    ) -> Result<impl Fn(&[f64]) -> Vec<Vec<f64>> + Sync + use<'s>> {
        let (inputs, rows) = (&self.task.inputs, self.task.frame.rows());
        let leaves: Vec<Expr> = inputs.columns.iter().chain(input).cloned().collect();
        let tape = Tape::new(&stabilise(exprs), &inputs.uniforms, &leaves)?;
        let uniforms = self.task.uniforms(&self.point);
        Ok(move |values: &[f64]| {
            let columns: Vec<&[f64]> = rows.columns.iter().copied().chain([values]).collect();
            tape.columns(&uniforms, &columns[..leaves.len()], rows.count)
        })
    }
}
