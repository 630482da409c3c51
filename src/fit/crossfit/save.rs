//! Solved divisions in; columns of each row's influence values, folds and predictions out.

use std::sync::Arc;

use super::super::inference::rows::{self, Columns};
use super::super::task::Task;
use super::calls::Known;
use super::recipe::{Recipe, Unknown};
use super::rounds::Solved;
use super::sheet::Sheet;
use crate::derive::plan::recipe::{anchor_heading, slope_heading};
use crate::diagnostic::Result;
use crate::expr::{Differentiator, Expr, Role};
use crate::learn::Folds;

/// A call as the model would write it, with its vectors whole again.
fn heading(task: &Task, unknown: &Unknown, call: &Expr) -> String {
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
    unknown.heading(call, &written)
}

/// Each call that the equations use with its values at `point`. Those that follow the parameters come
/// with their derivatives and with that point, from which a generated solver repeats the fit.
pub fn predictions(
    sheet: &mut Sheet,
    recipe: &Recipe,
    known: &mut Known,
    point: &[f64],
) -> Result<Vec<(String, Vec<f64>)>> {
    let (named, mut columns, mut slopes) = (sheet.task.named(point), vec![], vec![]);
    let working = sheet.task.basis.matrix(point.len()).try_inverse();
    let working = working.expect("a basis is triangular, with ones on its diagonal");
    for unknown in &recipe.unknowns {
        for call in unknown.calls_in(&recipe.equations) {
            let (value, task) = (known.fill(sheet, &call)?, &*sheet.task);
            let name = heading(task, unknown, &call);
            let each = task.parameters().iter().zip(working.column_iter());
            for (parameter, rates) in each.filter(|_| unknown.follows(&call)) {
                let steps = task.parameters().iter().cloned().zip(rates.iter().map(|&x| x.into()));
                let slope = Differentiator::along(steps).of(&value);
                slopes
                    .push((slope_heading(&name, parameter), task.frame.evaluate(&slope, &named)?));
            }
            columns.push((name, task.frame.evaluate(&value, &named)?));
        }
    }
    if !slopes.is_empty() {
        let values = sheet.task.parameters().iter().zip(sheet.task.declared(point));
        slopes.extend(values.map(|(own, x)| (anchor_heading(own), vec![x; sheet.rows()])));
    }
    Ok([columns, slopes].concat())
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
