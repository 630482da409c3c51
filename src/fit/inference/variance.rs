//! An estimate with the plain sandwich in; the covariance that was asked for out.

use super::super::Vcov;
use super::super::sampling::Groups;
use super::super::task::Task;
use super::{Estimator, leverage, score};
use crate::diagnostic::{Error, Result};
use crate::linalg::Matrix;

pub fn adjust(task: &Task, estimator: &mut Estimator) -> Result<()> {
    let (vcov, sampling) = (task.options.vcov, &task.frame.sampling);
    let (count, rank) = (task.frame.observations(), estimator.rank() as f64);
    if sampling.is_independent() {
        match vcov {
            Vcov::Hc1 => estimator.covariance *= count / (count - rank),
            Vcov::Hc3 => estimator.covariance = leverage::of_rows(task, estimator)?,
            _ => {}
        }
        return Ok(());
    }
    require_periods(task)?;
    let (equations, inverse) = estimator.equations()?;
    let totals = |groups: &Groups| equations.totals(task, &estimator.point, Some(groups));
    let covariance = match vcov {
        Vcov::Hc3 => spread(task, |g| leverage::of_clusters(task, estimator, g), |_| 1.0)?,
        // Each group's influence comes first, so that rounding cannot make a variance negative.
        _ => spread(task, |g| Ok(totals(g)? * inverse.transpose()), |count| count / (count - 1.0))?,
    };
    let factor = if vcov == Vcov::Hc1 { (count - 1.0) / (count - rank) } else { 1.0 };
    if estimator.overidentification.is_some() {
        estimator.overidentification = score::overidentification(task, estimator)?;
        if estimator.overidentification.is_none() {
            estimator.notes.push("there are too few clusters for Hansen's test".into());
        }
    }
    let plain = std::mem::replace(&mut estimator.covariance, covariance * factor);
    estimator.if_independent = Some(plain);
    Ok(())
}

/// The variance of a sum over dependent rows, from its `totals` in groups. `factor` takes a number of
/// clusters to the small-sample factor.
pub fn spread(
    task: &Task,
    totals: impl Fn(&Groups) -> Result<Matrix>,
    factor: impl Fn(f64) -> f64,
) -> Result<Matrix> {
    let of = |groups: &Groups| Ok(square(&totals(groups)?) * factor(groups.count as f64));
    match (&task.frame.sampling.clusters[..], &task.frame.sampling.periods) {
        ([first, second], _) => Ok(of(first)? + of(second)? - of(&first.crossed(second))?),
        ([only], _) => of(only),
        (_, Some(periods)) => Ok(bartlett(&totals(periods)?, lags(task).unwrap_or(0))),
        _ => unreachable!("the rows are dependent"),
    }
}

/// The same for any rows, from the values in each.
pub fn spread_of(task: &Task, columns: &[Vec<f64>]) -> Result<Matrix> {
    let totals = |groups: Option<&Groups>| super::super::totals::of_columns(groups, columns);
    match task.frame.sampling.is_independent() {
        true => Ok(square(&totals(None))),
        false => spread(task, |groups| Ok(totals(Some(groups))), |_| 1.0),
    }
}

fn square(totals: &Matrix) -> Matrix {
    totals.transpose() * totals
}

/// Those of Newey and West's variance, if that is in use.
pub fn lags(task: &Task) -> Option<usize> {
    let periods = task.frame.sampling.periods.as_ref()?.count as f64;
    Some(task.options.inference.lags.unwrap_or((4.0 * (periods / 100.0).powf(2.0 / 9.0)) as usize))
}

fn require_periods(task: &Task) -> Result<()> {
    match task.frame.sampling.periods.as_ref().zip(lags(task)) {
        Some((periods, lags)) if lags >= periods.count - 1 => {
            let message = format!("{} periods are too few for {lags} lags", periods.count);
            Err(Error::input(message).help("the lags should be a small share of the periods"))
        }
        _ => Ok(()),
    }
}

/// Two periods `j` apart share `lags + 1 - j` windows, so the squares of the windows' sums give
/// Bartlett's weights in a time that does not grow with the lags.
fn bartlett(totals: &Matrix, lags: usize) -> Matrix {
    let periods = totals.nrows();
    let mut windows = Matrix::zeros(periods + lags, totals.ncols());
    for (values, mut sums) in totals.column_iter().zip(windows.column_iter_mut()) {
        let mut sum = 0.0;
        for t in 0..periods + lags {
            sum += if t < periods { values[t] } else { 0.0 };
            sum -= if t > lags { values[t - lags - 1] } else { 0.0 };
            sums[t] = sum;
        }
    }
    square(&windows) / (lags + 1) as f64
}
