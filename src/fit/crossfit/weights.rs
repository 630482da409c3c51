//! The fit with equal weights in; that or the fit with learned weights out.
//!
//! Learned weights lean on the model: if it is wrong, they change what is estimated. So they are used
//! only if the data support them, they agree with equal weights, and they do not lose precision.

use super::super::inference::spread_of;
use super::super::task::Task;
use super::Hausman;
use super::nuisance::{Memory, Nuisance};
use super::recipe::Recipe;
use super::rounds::{self, Solved};
use super::sheet::Sheet;
use crate::diagnostic::{Result, number, significant};
use crate::linalg::{Spectrum, Vector};

const LEVEL: f64 = 0.01;

/// It is reached on the first division into folds and binds the rest, so that all estimate the same.
pub struct Verdict {
    pub test: Option<Hausman>,
    choice: Choice,
}

enum Choice {
    Learned,
    /// The variance looks constant, or the weights gain nothing.
    Equal,
    /// With the first target under learned weights.
    Separated(f64),
}

pub fn choose(
    sheet: &mut Sheet,
    memory: &mut Memory,
    recipe: &Recipe,
    equal: Solved,
    verdict: &mut Option<Verdict>,
) -> Result<Solved> {
    if verdict.as_ref().is_some_and(|own| !matches!(own.choice, Choice::Learned)) {
        return Ok(equal);
    }
    // At the same preliminary values, the model's own functions are not learned again.
    let has_functions = !equal.nuisances.is_empty();
    sheet.point.clone_from(if has_functions { &equal.preliminary } else { &equal.estimator.point });
    let learner = sheet.task.options.cross_fit.learner;
    let nuisance =
        Nuisance::learn(sheet, memory, recipe, learner).ok().filter(|own| !own.has_flat_variance);
    let Some(learned) = nuisance.and_then(|mut own| rounds::solve(sheet, recipe, &mut own).ok())
    else {
        verdict.get_or_insert(Verdict { test: None, choice: Choice::Equal });
        return Ok(equal);
    };
    let verdict = match verdict {
        Some(earlier) => earlier,
        None => verdict.insert(Verdict::new(sheet.task, &equal, &learned)?),
    };
    Ok(if matches!(verdict.choice, Choice::Learned) { learned } else { equal })
}

impl Verdict {
    fn new(task: &Task, equal: &Solved, learned: &Solved) -> Result<Self> {
        let (targets, rows) = (task.instance.target_count(), task.frame.count);
        let declared = task
            .basis
            .matrix(task.start.len())
            .rows(0, targets)
            .select_columns(&equal.estimator.free);
        let changes = (&learned.influence - &equal.influence) * declared.transpose() / rows as f64;
        let changes: Vec<Vec<f64>> = changes.as_slice().chunks(rows).map(Vec::from).collect();
        let variance = Spectrum::new(&spread_of(task, &changes)?, 1e-10);
        let [before, after] = [equal, learned].map(|own| task.declared(&own.estimator.point));
        let gap = Vector::from_fn(targets, |j, _| after[j] - before[j]);
        let (statistic, df) = (variance.whitener().tr_mul(&gap).norm_squared(), variance.rank());
        let p_value = if df > 0 { xsf::chdtrc(df as f64, statistic) } else { 1.0 };
        let log_variance = |own: &Solved| {
            (&declared * &own.estimator.covariance * declared.transpose())
                .diagonal()
                .map(f64::ln)
                .mean()
        };
        let choice = match log_variance(learned) - log_variance(equal) {
            _ if p_value < LEVEL => Choice::Separated(after[0]),
            loss if loss < 0.1 => Choice::Learned,
            _ => Choice::Equal,
        };
        Ok(Self { test: Some(Hausman { statistic, df, p_value }), choice })
    }

    /// The end of the method's name, and what the reader must know.
    pub fn describe(&self, task: &Task) -> (&'static str, Option<String>) {
        match (&self.choice, self.test) {
            (Choice::Learned, _) => (" with learned weights", None),
            (Choice::Separated(other), Some(test)) => {
                let note = format!(
                    "the weights are equal, because efficient ones estimate something else: they give `{}` = {} (Hausman's test, p = {}), which suggests that the effect varies or the model is wrong",
                    task.names()[0],
                    number(*other),
                    significant(test.p_value, 2)
                );
                (" with equal weights", Some(note))
            }
            _ => (" with equal weights", None),
        }
    }
}
