//! A root of some equations in; the target in which their slope is least sure out, if it is so
//! unsure that a Wald interval fails, as with a weak instrument.

use super::super::task::Task;
use super::{Estimator, leverage};
use crate::diagnostic::{Error, Result, significant};
use crate::eval::{Rows, Tape};
use crate::expr::Expr;

const MOST_TARGETS: usize = 16;
/// About how many rows are enough to judge by.
const SAMPLE: usize = 16_384;

pub struct Weakness {
    name: String,
    /// The square of the slope over its variance: for an instrument, the first stage's F.
    strength: f64,
}

impl Weakness {
    pub fn find(task: &Task, estimator: &Estimator) -> Result<Option<Self>> {
        let (equations, inverse) = estimator.equations()?;
        let Some(system) = equations.system().filter(|_| !equations.is_gradient()) else {
            return Ok(None);
        };
        let covariance = estimator.steady_covariance();
        let targets = (0..task.instance.target_count().min(MOST_TARGETS))
            .filter(|&k| covariance[(k, k)] > 0.0)
            .collect::<Vec<_>>();
        // Each row's share of the slope along a target's errors. The shares add up to one.
        let share = |&k: &usize| -> Expr {
            let map = covariance.column(k) / covariance[(k, k)] * inverse.row(k);
            let matrix = leverage::between_blocks(task, system, &estimator.free, &map, true);
            matrix.into_iter().sum()
        };
        let outputs: Vec<Expr> = targets.iter().map(share).collect();
        let outputs = [outputs, vec![task.frame.copies()]].concat();
        let tape = Tape::new(&outputs, &task.inputs.uniforms, &task.inputs.columns)?;
        let step = task.frame.count.div_ceil(SAMPLE);
        let columns = task.frame.gather(&(0..task.frame.count).step_by(step).collect::<Vec<_>>());
        let rows = Rows::new(&columns, task.frame.count.div_ceil(step));
        let shares = tape.columns(&task.uniforms(&estimator.point), &rows.columns, rows.count);
        let (copies, even) = (&shares[targets.len()], task.frame.observations().recip());
        let of_target = |(&k, shares): (&usize, &Vec<f64>)| {
            let sum = |term: &dyn Fn(f64) -> f64| {
                shares.iter().zip(copies).map(|(&x, w)| w * term(x)).sum::<f64>() * step as f64
            };
            let strength = sum(&|share| (share - even).powi(2)).recip();
            (sum(&f64::abs) > 2.0 && strength < 10.0).then_some((k, strength))
        };
        let weak = targets.iter().zip(&shares).filter_map(of_target);
        let weakest = weak.min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(weakest.map(|(k, strength)| Self { name: task.names().swap_remove(k), strength }))
    }

    fn finding(&self) -> String {
        let f = significant(self.strength, 2);
        format!("the equations' slope in it is barely told from zero (F = {f})")
    }

    pub fn warning(&self) -> String {
        format!(
            "`{}` is weakly identified: {}; Wald intervals may not cover, but those of `--interval score` do",
            self.name,
            self.finding()
        )
    }

    /// Below the 5% point of chi-squared, no bounded interval is honest.
    pub fn require_bounded(&self) -> Result<()> {
        if self.strength >= 3.84 {
            return Ok(());
        }
        let (name, finding) = (&self.name, self.finding());
        Err(Error::refusal(format!("`{name}` is not identified by these data: {finding}"))
            .help("an instrument must move the treatment among rows with the same controls")
            .help("`--interval score` gives the values that the data do not reject"))
    }
}
