//! Solved divisions in; columns of each row's influence values, folds and predictions out.

use std::sync::Arc;

use super::super::inference::rows::{self, Columns};
use super::super::task::Task;
use super::calls::orders;
use super::recipe::Unknown;
use super::rounds::Solved;
use crate::diagnostic::Result;
use crate::expr::{Expr, Role};
use crate::learn::Folds;

/// A call as the model would write it, with its vectors whole again.
pub fn heading(task: &Task, unknown: &Unknown, call: &Expr) -> String {
    if *call == unknown.name {
        return unknown.label.clone();
    }
    let vectors =
        task.instance.model.with_role(Role::Observed).filter(|v| v.expr.shape().is_some());
    let vectors: Vec<(&str, Vec<Expr>)> =
        vectors.map(|v| (&v.name[..], task.instance.symbolic(&v.expr))).collect();
    let (mut rest, mut written) = (call.args(), vec![]);
    while let Some(first) = rest.first() {
        let whole = vectors.iter().find(|vector| rest.starts_with(&vector.1));
        written.push(whole.map_or_else(|| first.to_string(), |vector| vector.0.into()));
        rest = &rest[whole.map_or(1, |vector| vector.1.len())..];
    }
    let primes = "'".repeat(orders(call).iter().map(|&order| usize::from(order)).sum());
    format!(
        "{}{primes}({})",
        call.callee().map_or("", |function| &function.name),
        written.join(", ")
    )
}

/// None, unless they were asked for.
pub fn columns(task: &Task, divisions: &[Arc<Folds>], runs: &[Solved]) -> Result<Columns> {
    if !task.options.wants_rows() {
        return Ok(vec![]);
    }
    let mean = runs.iter().map(|run| &run.influence / runs.len() as f64).sum();
    let mut columns = rows::influence(task, &runs[0].estimator, &mean)?;
    for (repeat, (folds, run)) in divisions.iter().zip(runs).enumerate() {
        let suffix = if runs.len() > 1 { format!(":{}", repeat + 1) } else { String::new() };
        let folds = ("fold".into(), folds.of_row.iter().map(|&k| f64::from(k + 1)).collect());
        for (name, values) in [&folds].into_iter().chain(&run.predictions) {
            columns.push((format!("{name}{suffix}"), rows::spread_out(task, values)));
        }
    }
    Ok(columns)
}
