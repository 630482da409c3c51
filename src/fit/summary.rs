//! An objective that is linear in a few statistics of a row in; a few made-up rows that give exactly
//! the same sums out, after one reading of the data.
//!
//! The objective and its derivatives depend only on the statistics' means, and the outer products of
//! the scores also on their covariance. Two rows along each axis of that covariance match both.

use super::task::Task;
use crate::diagnostic::Result;
use crate::eval::{Inputs, Product, Reducer, Rows, Summand, System, evaluate};
use crate::expr::{Expr, Range, Rewriter, Role, nodes};

/// Below this many rows, a pass costs less than the summary.
const LEAST_ROWS: usize = 20_000;

pub struct Summary {
    pub system: System,
    columns: Vec<Vec<f64>>,
}

impl Summary {
    pub fn new(task: &Task, objective: &Expr) -> Result<Option<Self>> {
        let is_statistic =
            |node: &Expr| !node.has_parameters() && !node.has(Role::Local) && node.is_random();
        let mut statistics = nodes(std::slice::from_ref(objective), |node| !is_statistic(node));
        statistics.retain(is_statistic);
        let (size, count) = (statistics.len(), task.frame.count);
        let is_plain = count >= LEAST_ROWS && task.frame.sampling.weights.is_none();
        if !is_plain || size == 0 || statistics.iter().any(|own| own.shape().is_some()) {
            return Ok(None);
        }
        let stand_ins: Vec<Expr> =
            (0..size).map(|k| Expr::local("statistic", k as u64, Range::REAL)).collect();
        let with = |factor: &Expr| {
            let pairs = statistics.iter().cloned().zip(stand_ins.iter().map(|own| own * factor));
            Rewriter::replacing(pairs).substitute(objective)
        };
        let factor = Expr::local("factor", 0, Range::REAL);
        if with(&factor).degree(&factor) != Some(1) {
            return Ok(None);
        }

        // Measured from one row's values, the statistics keep the digits of their variance.
        let origin = evaluate(&statistics, &task.frame.row(count / 2))?;
        let shifted = statistics.iter().zip(&origin).map(|(statistic, origin)| statistic - *origin);
        let factors: Vec<Expr> = shifted.chain([1.0.into()]).collect();
        let product = Product { weight: 1.0.into(), left: factors.clone(), right: factors };
        let sums = Reducer::new(&[product], &task.inputs)?.sum(
            &task.uniforms(&task.start),
            &task.frame.rows(),
            1,
        );
        let moments = &sums[0] / count as f64;
        let means = moments.view((0, size), (size, 1));
        let covariance = moments.view((0, 0), (size, size)) - means * means.transpose();
        let Some(root) = covariance.cholesky().map(|factor| factor.unpack() * (size as f64).sqrt())
        else {
            return Ok(None);
        };
        let column = |k: usize| {
            let mean = origin[k] + means[k];
            root.row(k).iter().flat_map(|step| [mean + step, mean - step]).collect()
        };
        let weight = Expr::from(count as f64 / (2 * size) as f64);
        let summand =
            Summand { weight, ..Summand::objective(with(&1.0.into()), task.parameters()) };
        let inputs = Inputs { uniforms: task.inputs.uniforms.clone(), columns: stand_ins };
        let system = System::new(summand, &inputs, task.start.len())?;
        Ok(Some(Self { system, columns: (0..size).map(column).collect() }))
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(&self.columns, 2 * self.columns.len())
    }
}
