//! An [`Estimator`] in, a [`Fit`] out: its variance, intervals and tests.
//!
//! Everything here works from the [`Equations`] that were solved, and so serves every kind of model.

mod bands;
mod equations;
mod estimator;
mod invert;
mod leverage;
mod null;
mod restricted;
pub mod rows;
mod score;
mod table;
mod variance;
mod weakness;

use super::task::Task;
use super::{Clustering, Fit, Interval, Weighting};
use crate::diagnostic::{Error, Result, name_list};
use crate::linalg;
pub use equations::{Equations, Posed};
pub use estimator::Estimator;
use invert::Inversion;
use restricted::Restricted;
pub use score::Statistic;
pub use table::Pivot;
pub use variance::{adjust, spread_of};
pub use weakness::Weakness;

/// For an estimator that has its plain covariance.
pub fn summarise(task: &Task, mut estimator: Estimator) -> Result<Fit> {
    estimator.require_identified(task)?;
    adjust(task, &mut estimator)?;
    if task.options.inference.interval == Interval::Wald {
        estimator.notes.extend(Weakness::find(task, &estimator)?.map(|own| own.warning()));
    }
    let mut fit = tabulate(task, &estimator)?;
    if task.options.wants_rows() {
        fit.by_row = rows::influence(task, &estimator, &estimator.influence(task)?)?;
    }
    Ok(fit)
}

/// For one whose covariance has been [`adjust`]ed.
pub fn tabulate(task: &Task, estimator: &Estimator) -> Result<Fit> {
    let (options, sampling) = (&task.options.inference, &task.frame.sampling);
    let pivot = Pivot(sampling.fewest_clusters().map(|count| count - 1));
    let mut notes = estimator.notes.clone();
    let (parameters, covariance) = table::lines(task, estimator, pivot, &mut notes)?;
    let clusters = options.cluster.iter().zip(&sampling.clusters);
    let mut fit = Fit {
        method: estimator.method.clone(),
        vcov: task.options.vcov,
        clusters: clusters
            .map(|(name, own)| Clustering { column: name.clone(), count: own.count })
            .collect(),
        lags: variance::lags(task),
        weights: options.weight_column().map(|name| Weighting {
            column: name.clone(),
            observations: options.frequency_weights.as_ref().map(|_| task.frame.observations()),
        }),
        df: pivot.0,
        interval: options.interval,
        level: task.options.level,
        n: task.frame.used,
        dropped: task.frame.dropped(),
        parameters,
        covariance: linalg::rows(&covariance),
        log_likelihood: estimator.log_likelihood,
        loss: estimator.loss,
        overidentification: estimator.overidentification,
        tests: vec![],
        cross_fit: None,
        notes,
        iterations: estimator.steps,
        by_row: vec![],
        timing: crate::Timing { read_s: task.frame.read_s, compute_s: 0.0 },
    };
    if let Some(draws) = options.bootstrap {
        bands::add(&mut fit, draws, task.options.seed, pivot.critical(task.options.level));
    }
    if options.interval != Interval::Wald {
        invert_tests(task, estimator, &mut fit)?;
    }
    for null in &options.null {
        fit.tests.push(null::test(task, estimator, &fit, null)?);
    }
    Ok(fit)
}

/// Replaces the Wald interval and p-value of each target, which come first in the table.
fn invert_tests(task: &Task, estimator: &Estimator, fit: &mut Fit) -> Result<()> {
    let (mut cut_short, mut empty) = (vec![], vec![]);
    let plain = estimator.steady_covariance();
    let declared = task.basis.matrix(task.start.len()).select_columns(&estimator.free);
    for (place, line) in fit.parameters[..task.instance.target_count()].iter_mut().enumerate() {
        let error = (declared.row(place) * plain).dot(&declared.row(place)).sqrt();
        let error = Some(error).filter(|own| own.is_normal());
        let error =
            error.unwrap_or(1e-3 * line.estimate.abs().max(task.start[place].abs()).max(1e-3));
        let (restricted, bounds) =
            (Restricted::new(task, estimator, &[place])?, task.domain.bounds[place]);
        let has_zero = bounds.0 < 0.0 && 0.0 < bounds.1;
        line.p_value =
            if has_zero { restricted.reach(&[0.0])?.map(|own| own.p_value) } else { None };
        let inversion = Inversion { restricted, place, bounds, error, level: fit.level };
        let Some((pieces, is_cut_short)) = inversion.pieces(line.estimate)? else {
            return Err(Error::refusal(format!(
                "the test of `{}` cannot be made at its estimate",
                line.name
            ))
            .help("the equations may hold exactly in every row; use `--interval wald`"));
        };
        line.ci = pieces.first().zip(pieces.last()).map(|(first, last)| [first[0], last[1]]);
        cut_short.extend(is_cut_short.then(|| line.name.clone()));
        empty.extend(pieces.is_empty().then(|| line.name.clone()));
        line.set = Some(pieces);
    }
    if !cut_short.is_empty() {
        fit.notes.push(format!(
            "the set for {} is left open where the model could not be fitted any further out",
            name_list(cut_short)
        ));
    }
    if !empty.is_empty() {
        fit.notes.push(format!(
            "the score test rejects every value of {}, because the spare moments contradict each other",
            name_list(empty)
        ));
    }
    Ok(())
}
