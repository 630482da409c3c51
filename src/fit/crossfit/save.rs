//! Solved divisions in; CSV of each row's folds, influence values and predictions out.
//!
//! There is a line for every row of the data, blank where the row was dropped, so that the two files
//! can stand side by side.

use std::fmt::Write;
use std::sync::Arc;

use super::super::task::Task;
use super::calls::orders;
use super::recipe::Unknown;
use super::rounds::Solved;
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

pub fn table(task: &Task, divisions: &[Arc<Folds>], runs: &[Solved]) -> String {
    let (count, names) = (task.frame.count, task.names());
    let declared = task.basis.matrix(names.len()).select_columns(&runs[0].estimator.free);
    let mut columns: Vec<(String, Vec<f64>)> = vec![];
    for &j in &runs[0].estimator.free {
        let in_run = |run: &Solved, row: usize| -> f64 {
            run.influence
                .iter()
                .zip(declared.row(j))
                .map(|(values, share)| values[row] * share)
                .sum()
        };
        let mean =
            |row: usize| runs.iter().map(|run| in_run(run, row)).sum::<f64>() / runs.len() as f64;
        columns.push((format!("influence:{}", names[j]), (0..count).map(mean).collect()));
    }
    for (repeat, (folds, run)) in divisions.iter().zip(runs).enumerate() {
        let suffix = if runs.len() > 1 { format!(":{}", repeat + 1) } else { String::new() };
        columns.push((
            format!("fold{suffix}"),
            folds.of_row.iter().map(|&k| f64::from(k + 1)).collect(),
        ));
        columns.extend(
            run.predictions
                .iter()
                .map(|(name, values)| (format!("{name}{suffix}"), values.clone())),
        );
    }
    // Every heading starts with a name of the model, so none can be taken for a formula.
    let quoted = columns.iter().map(|column| format!(",\"{}\"", column.0.replace('"', "\"\"")));
    let mut text = format!("row{}\n", quoted.collect::<String>());
    let mut used = (0..count).peekable();
    for source in 0..count + task.frame.dropped() {
        let row = used.next_if(|&row| task.frame.source_row(row) == source);
        _ = write!(text, "{}", source + 1);
        for (_, values) in &columns {
            text.push(',');
            row.iter().for_each(|&row| _ = write!(text, "{}", values[row]));
        }
        text.push('\n');
    }
    text
}
