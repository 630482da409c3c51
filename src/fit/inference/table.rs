//! A solution and its covariance in; the table of declared parameters and reports out.

use super::super::task::Task;
use super::super::{Estimate, EstimateRole};
use super::Estimator;
use crate::diagnostic::{Error, Result, name_list};
use crate::eval::value_and_gradient;
use crate::expr::Unary;
use crate::linalg::Matrix;

/// One line of the table, before its standard error.
struct Line {
    name: String,
    role: EstimateRole,
    estimate: f64,
    /// In the declared parameters.
    gradient: Vec<f64>,
}

/// The law of an estimate's error over its standard error: Student's, or else the normal.
#[derive(Clone, Copy)]
pub struct Pivot(pub Option<usize>);

impl Pivot {
    pub fn critical(self, level: f64) -> f64 {
        let tail = (1.0 - level) / 2.0;
        -self.0.map_or(Unary::NormalQuantile.value(tail), |df| xsf::stdtri(df as f64, tail))
    }

    fn p_value(self, z: f64) -> f64 {
        2.0 * self.0.map_or(Unary::NormalCdf.value(-z.abs()), |df| xsf::stdtr(df as f64, -z.abs()))
    }
}

/// The lines with their Wald intervals, and their covariance.
pub fn lines(
    task: &Task,
    estimator: &Estimator,
    pivot: Pivot,
    notes: &mut Vec<String>,
) -> Result<(Vec<Estimate>, Matrix)> {
    let redundant = estimator.require_identified(task)?;
    let (names, mut values, size) =
        (task.names(), task.declared(&estimator.point), task.start.len());
    estimator.pinned.iter().for_each(|&(j, end)| values[j] = end);
    let is_pinned = |j: usize| estimator.pinned.iter().any(|pair| pair.0 == j);
    let is_listed =
        |j: &usize| is_pinned(*j) || estimator.free.contains(j) && !redundant.contains(j);
    let line = |j: usize| Line {
        name: names[j].clone(),
        role: if task.instance.parameters[j].is_target() {
            EstimateRole::Target
        } else {
            EstimateRole::Nuisance
        },
        estimate: values[j],
        gradient: (0..size).map(|k| f64::from(k == j)).collect(),
    };
    let mut lines: Vec<Line> = (0..size).filter(is_listed).map(line).collect();
    if !redundant.is_empty() {
        let names = name_list(redundant.iter().map(|&j| &names[j]));
        notes.push(format!(
            "the data do not determine the nuisance {names}, which the targets do not need"
        ));
    }
    lines.extend(reports(task, &values, notes)?);

    let gradients = Matrix::from_fn(lines.len(), size, |i, j| lines[i].gradient[j]);
    let slopes = (&gradients * task.basis.matrix(size)).select_columns(&estimator.free);
    if let Some(i) = estimator.determined(&slopes).iter().position(|&determined| !determined) {
        let (name, open) = (&lines[i].name, name_list(redundant.iter().map(|&j| &names[j])));
        return Err(Error::refusal(format!(
            "the report `{name}` is not identified: it depends on {open}"
        )));
    }
    let mut covariance = &slopes * &estimator.covariance * slopes.transpose();
    covariance = (&covariance + covariance.transpose()) / 2.0;
    // Clusters can leave no variance, or with two ways a negative one, where the rows have some.
    let is_lost = |i: usize| {
        let own = |plain: &Matrix| (slopes.row(i) * plain).dot(&slopes.row(i));
        estimator
            .if_independent
            .as_ref()
            .is_some_and(|plain| covariance[(i, i)] < 1e-10 * own(plain))
    };
    let lost: Vec<usize> = (0..lines.len()).filter(|&i| is_lost(i)).collect();
    if !lost.is_empty() {
        notes.push(format!(
            "there is no standard error for {}: the clusters or periods are too few to give a positive variance",
            name_list(lost.iter().map(|&i| &lines[i].name))
        ));
    }
    for (i, line) in lines.iter().enumerate() {
        let is_on_edge = (0..size).any(|j| is_pinned(j) && line.gradient[j] != 0.0);
        if is_on_edge || lost.contains(&i) || line.gradient.iter().all(|&slope| slope == 0.0) {
            covariance.row_mut(i).fill(f64::NAN);
            covariance.column_mut(i).fill(f64::NAN);
        } else if !covariance[(i, i)].is_finite() {
            return Err(Error::refusal(format!(
                "the variance of `{}` is not a finite number",
                line.name
            ))
            .help("rescale the data"));
        }
    }
    let critical = pivot.critical(task.options.level);
    let estimate = |(i, Line { name, role, estimate, .. }): (usize, Line)| {
        let std_error = Some(covariance[(i, i)]).filter(|v| !v.is_nan()).map(|v| v.max(0.0).sqrt());
        let ci = std_error.map(|error| [estimate - critical * error, estimate + critical * error]);
        let p_value =
            std_error.map(|error| pivot.p_value(estimate / error)).filter(|p| !p.is_nan());
        let (set, band, joint_p_value) = Default::default();
        Estimate { name, role, estimate, std_error, ci, p_value, set, band, joint_p_value }
    };
    Ok((lines.into_iter().enumerate().map(estimate).collect(), covariance))
}

/// The reports at the declared parameters' `values`, with gradients for the delta method.
fn reports(task: &Task, values: &[f64], notes: &mut Vec<String>) -> Result<Vec<Line>> {
    let mut lines = vec![];
    for report in &task.instance.model.reports {
        let entries = task.instance.entries(&report.expr);
        let labels = task.entry_names(&report.name, &report.expr);
        for (entry, name) in entries.iter().zip(labels) {
            let (estimate, mut gradient) = value_and_gradient(entry, &task.named(values))?;
            if !estimate.is_finite() {
                notes.push(format!(
                    "the report `{name}` has no finite value at the estimate, and is left out"
                ));
                continue;
            } else if gradient.iter().any(|slope| !slope.is_finite())
                || gradient.iter().all(|&slope| slope == 0.0)
            {
                notes.push(format!("the report `{name}` has no slope for the delta method to use"));
                gradient.fill(0.0);
            }
            lines.push(Line { name, role: EstimateRole::Report, estimate, gradient });
        }
    }
    Ok(lines)
}
