//! A solution and its covariance in; the table of declared parameters and reports out.

use super::task::Task;
use super::{Estimate, EstimateRole, Fit, Overidentification, explain};
use crate::diagnostic::{Error, Result, name_list};
use crate::eval::{Program, evaluate, gradient_columns};
use crate::expr::{Expr, Unary};
use crate::linalg::{self, Matrix};
use crate::solve::Domain;

/// An estimate in the working parameters.
pub struct Estimator {
    pub method: String,
    pub point: Vec<f64>,
    /// The places of the parameters that were solved for.
    pub free: Vec<usize>,
    /// Of those parameters. It means nothing along the columns of `flat`.
    pub covariance: Matrix,
    pub flat: Matrix,
    pub steps: usize,
    /// The parameters that ended on the boundary, each with its end.
    pub pinned: Vec<(usize, f64)>,
    pub log_likelihood: Option<f64>,
    pub loss: Option<f64>,
    pub overidentification: Option<Overidentification>,
    pub notes: Vec<String>,
}

impl Estimator {
    pub fn new(
        method: &str,
        point: Vec<f64>,
        domain: &Domain,
        covariance: Matrix,
        flat: Matrix,
        steps: usize,
    ) -> Self {
        let (pinned, log_likelihood, loss, overidentification, notes) = Default::default();
        let (method, free) = (method.into(), domain.free.clone());
        Self {
            method,
            point,
            free,
            covariance,
            flat,
            steps,
            pinned,
            log_likelihood,
            loss,
            overidentification,
            notes,
        }
    }

    /// For each parameter, the standard deviation of one row's influence, or else its own size.
    pub fn deviations(&self, task: &Task) -> Vec<f64> {
        let mut deviations: Vec<f64> = self.point.iter().map(|x| x.abs().max(1e-3)).collect();
        for (k, &j) in self.free.iter().enumerate() {
            let deviation = (self.covariance[(k, k)] * task.frame.count as f64).sqrt();
            deviations[j] =
                if deviation > 1e-8 * self.point[j].abs() { deviation } else { deviations[j] };
        }
        deviations
    }

    /// Whether each row of `slopes`, a gradient in the free parameters, has a determined value.
    fn determined(&self, slopes: &Matrix) -> Vec<bool> {
        let (change, size) = (slopes * &self.flat, slopes.abs() * self.flat.abs());
        let is_still = |row: usize| {
            change.row(row).iter().zip(size.row(row)).all(|(c, s)| c.abs() <= 1e-5 * s)
        };
        (0..slopes.nrows()).map(is_still).collect()
    }

    /// Refuses targets that are not identified, and returns the nuisances that are not.
    pub fn require_identified(&self, task: &Task) -> Result<Vec<usize>> {
        let determined =
            self.determined(&task.basis.matrix(self.point.len()).select_columns(&self.free));
        let open = (0..determined.len()).filter(|&j| !determined[j]);
        let (targets, nuisances): (Vec<usize>, Vec<usize>) =
            open.partition(|&j| task.instance.parameters[j].is_target());
        if targets.is_empty() {
            Ok(nuisances)
        } else {
            Err(explain::not_identified(task, &targets, &nuisances))
        }
    }
}

/// One line of the table, before its standard error.
struct Line {
    name: String,
    role: EstimateRole,
    estimate: f64,
    /// In the declared parameters.
    gradient: Vec<f64>,
}

pub fn summarise(task: &Task, estimator: Estimator) -> Result<Fit> {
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
    let mut notes = estimator.notes.clone();
    if !redundant.is_empty() {
        let names = name_list(redundant.iter().map(|&j| &names[j]));
        notes.push(format!(
            "the data do not determine the nuisance {names}, which the targets do not need"
        ));
    }
    lines.extend(reports(task, &values, &mut notes)?);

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
    for (i, line) in lines.iter().enumerate() {
        let is_on_edge = (0..size).any(|j| is_pinned(j) && line.gradient[j] != 0.0);
        if is_on_edge || line.gradient.iter().all(|&slope| slope == 0.0) {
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
    let quantile = -Unary::NormalQuantile.value((1.0 - task.options.level) / 2.0);
    let estimate = |(i, Line { name, role, estimate, .. }): (usize, Line)| {
        let std_error = Some(covariance[(i, i)]).filter(|v| !v.is_nan()).map(|v| v.max(0.0).sqrt());
        let ci = std_error.map(|error| [estimate - quantile * error, estimate + quantile * error]);
        let p_value =
            std_error.map(|error| 2.0 * Unary::NormalCdf.value(-(estimate / error).abs()));
        Estimate { name, role, estimate, std_error, ci, p_value: p_value.filter(|p| !p.is_nan()) }
    };
    Ok(Fit {
        method: estimator.method,
        vcov: task.options.vcov,
        level: task.options.level,
        n: task.frame.count,
        dropped: task.frame.dropped(),
        parameters: lines.into_iter().enumerate().map(estimate).collect(),
        covariance: linalg::rows(&covariance),
        log_likelihood: estimator.log_likelihood,
        loss: estimator.loss,
        overidentification: estimator.overidentification,
        cross_fit: None,
        notes,
        iterations: estimator.steps,
        timing: crate::Timing::default(),
    })
}

/// The reports at the declared parameters' `values`, with gradients for the delta method.
fn reports(task: &Task, values: &[f64], notes: &mut Vec<String>) -> Result<Vec<Line>> {
    let mut lines = vec![];
    for report in &task.instance.model.reports {
        let entries = task.instance.entries(&report.expr);
        let labels = task.entry_names(&report.name, &report.expr);
        for (entry, name) in entries.iter().zip(labels) {
            let own: Vec<usize> =
                (0..values.len()).filter(|&j| entry.contains(&task.parameters()[j])).collect();
            let (inputs, at): (Vec<Expr>, Vec<f64>) =
                own.iter().map(|&j| (task.parameters()[j].clone(), values[j])).unzip();
            let estimate = evaluate(std::slice::from_ref(entry), &task.named(values))?[0];
            let slopes = gradient_columns(
                &Program::new(std::slice::from_ref(entry), &inputs, &[])?,
                &at,
                &[],
                1,
            );
            let mut gradient = vec![0.0; values.len()];
            own.iter().zip(slopes).for_each(|(&j, slope)| gradient[j] = slope[0]);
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
