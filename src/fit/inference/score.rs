//! Equations, solved as far as some parameters can, in; the test that they hold out.
//!
//! The statistic uses the combinations of the equations that those parameters do not move, which are
//! orthogonal to them. With every parameter free it is Hansen's, and for instruments Anderson and
//! Rubin's.

use super::super::task::Task;
use super::super::{Overidentification, Vcov};
use super::{Equations, Estimator, variance};
use crate::diagnostic::Result;
use crate::linalg::{Matrix, Spectrum};
use crate::solve::{Domain, Linearised, Sums};

/// A statistic that is chi-squared under the null.
#[derive(Clone, Copy)]
pub struct Statistic {
    pub value: f64,
    pub df: usize,
}

impl Statistic {
    /// With the variance of the equations taken about their mean, by Sherman and Morrison's formula.
    pub fn centred(self, units: f64) -> Self {
        Self { value: self.value / (1.0 - self.value / units).max(0.0), ..self }
    }

    /// Between clusters it is Hotelling's, once centred.
    pub fn p_value(self, clusters: Option<usize>) -> f64 {
        let df = self.df as f64;
        match clusters.map(|count| count as f64) {
            _ if self.df == 0 => 1.0,
            Some(count) if count <= df => 1.0,
            Some(count) if self.value >= count => 0.0,
            Some(count) => {
                xsf::fdtrc(df, count - df, self.centred(count).value * (count - df) / (count * df))
            }
            None => xsf::chdtrc(df, self.value),
        }
    }
}

/// A row for each combination of the equations `tested` that the free parameters do not move.
pub fn contrasts(sums: &Sums, tested: &[usize], domain: &Domain, point: &[f64]) -> Matrix {
    let part = Sums {
        equations: sums.equations.select_rows(tested),
        products: Some(sums.products().select_rows(tested).select_columns(tested)),
        derivative: sums.derivative.select_rows(tested).select_columns(&domain.free),
        ..*sums
    };
    let size = sums.equations.len();
    Linearised::new(&part.derivative, &part, &domain.magnitudes(point)).contrasts()
        * Matrix::identity(size, size).select_rows(tested)
}

/// `sums` are those at `point`, with their products.
pub fn statistic(
    task: &Task,
    equations: &dyn Equations,
    point: &[f64],
    sums: &Sums,
    contrasts: &Matrix,
) -> Result<Statistic> {
    let about = |matrix: &Matrix| contrasts * matrix * contrasts.transpose();
    let variance = if !task.frame.sampling.is_independent() {
        let totals = |groups: &_| equations.totals(task, point, Some(groups));
        variance::spread(task, |groups| Ok(totals(groups)? * contrasts.transpose()), |_| 1.0)?
    } else if task.options.vcov == Vcov::Model && equations.is_gradient() {
        let dispersion = if task.is_likelihood() { 1.0 } else { 2.0 * sums.value / sums.count };
        about(&sums.derivative) * dispersion
    } else {
        about(&sums.products())
    };
    let spectrum = Spectrum::new(&variance, 1e-10);
    let value = spectrum.whitener().tr_mul(&(contrasts * &sums.equations)).norm_squared();
    Ok(Statistic { value, df: spectrum.rank() })
}

/// Hansen's test for dependent rows, if there are enough clusters for it.
pub fn overidentification(task: &Task, found: &Estimator) -> Result<Option<Overidentification>> {
    let (equations, point) = (found.equations()?.0, &found.point);
    let sums = equations.sums_at(task, point, true);
    let all: Vec<usize> = (0..sums.equations.len()).collect();
    let contrasts = contrasts(&sums, &all, &task.domain.only(|j| found.free.contains(&j)), point);
    let own = statistic(task, equations, point, &sums, &contrasts)?;
    let (clusters, df) = (task.frame.sampling.fewest_clusters(), contrasts.nrows());
    let j = clusters.map_or(own, |count| own.centred(count as f64)).value;
    let is_sound = own.df == df && j.is_finite() && clusters.is_none_or(|count| count > df);
    Ok(is_sound.then(|| Overidentification { j, df, p_value: own.p_value(clusters) }))
}
