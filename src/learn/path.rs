//! Each fold's quadratic loss in; for each fold, the lasso's coefficients on the others out.
//!
//! The folds walk down the penalties together, and stop once the held-out loss turns up. At each
//! penalty the fit is also *relaxed*: large coefficients are freed of their shrinkage, which would
//! otherwise err the same way in every nuisance and bias the target.

use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;

use crate::linalg::{Matrix, Vector};

/// Each penalty over the one before.
const DECAY: f64 = 0.75;
const STEPS: usize = 48;
/// The steps without a better held-out loss that end the walk.
const PATIENCE: usize = 3;
const MOST_SWEEPS: usize = 60;

/// `scale * b' gram b / 2 - moments' b`, with the intercept first.
pub struct Quadratic<'a> {
    pub scale: f64,
    pub gram: &'a Matrix,
    pub moments: &'a Vector,
}

impl Quadratic<'_> {
    fn at(&self, coefficients: &Vector) -> f64 {
        let used: Vec<usize> =
            (0..coefficients.len()).filter(|&j| coefficients[j] != 0.0).collect();
        let term = |&j: &usize| {
            let column = &self.gram.as_slice()[j * coefficients.len()..];
            let fitted: f64 = used.iter().map(|&i| column[i] * coefficients[i]).sum();
            coefficients[j] * (self.scale * fitted / 2.0 - self.moments[j])
        };
        used.iter().map(term).sum()
    }
}

/// A training loss with its intercept swept out, in standardised features.
struct Training {
    gram: Matrix,
    /// What is left of the moments at `coefficients`.
    residual: Vec<f64>,
    coefficients: Vec<f64>,
    /// The intercept with no features, and the features' means.
    intercept: f64,
    means: Vector,
}

/// `shares` are each feature's multiple of the penalty.
pub fn lasso(folds: &[Quadratic], shares: &[f64]) -> Vec<Vector> {
    let size = shares.len() + 1;
    let gram = folds.iter().fold(Matrix::zeros(size, size), |sum, fold| sum + fold.gram);
    let moments = folds.iter().fold(Vector::zeros(size), |sum, fold| sum + fold.moments);
    // Scales from all rows keep a feature that is nearly absent from a training set from growing.
    let unit = |j: usize, _| {
        let (square, sum) = (gram[(j + 1, j + 1)], gram[(j + 1, 0)]);
        let spread = square - sum * sum / gram[(0, 0)];
        if spread > 1e-10 * square { (spread * folds[0].scale).sqrt().recip() } else { 0.0 }
    };
    let units = Vector::from_fn(size - 1, unit);
    let training = |fold: &Quadratic| {
        let (gram, moments) = (&gram - fold.gram, &moments - fold.moments);
        Training::new(&Quadratic { scale: fold.scale, gram: &gram, moments: &moments }, &units)
    };
    let mut trainings: Vec<Training> = folds.par_iter().map(training).collect();
    let entry = |own: &Training| {
        own.residual.iter().zip(shares).map(|(r, share)| r.abs() / share).fold(0.0, f64::max)
    };
    let mut penalty = trainings.iter().map(entry).fold(0.0, f64::max);
    let (mut best, mut least) = (vec![], f64::INFINITY);
    let (mut least_plain, mut idle) = (f64::INFINITY, 0);
    for _ in 0..STEPS {
        let penalties: Vec<f64> = shares.iter().map(|share| share * penalty).collect();
        let step = |(own, fold): (&mut Training, &Quadratic)| {
            own.descend(&penalties, penalty);
            [own.coefficients.clone(), own.relaxed(&penalties, penalty)].map(|coefficients| {
                let whole = own.with_intercept(&coefficients, &units);
                (fold.at(&whole), whole)
            })
        };
        let fits: Vec<[(f64, Vector); 2]> = trainings.par_iter_mut().zip(folds).map(step).collect();
        let losses = [0, 1].map(|kind| fits.iter().map(|fit| fit[kind].0).sum::<f64>());
        for (kind, loss) in losses.into_iter().enumerate() {
            if loss < least || best.is_empty() {
                (best, least) = (fits.iter().map(|fit| fit[kind].1.clone()).collect(), loss);
            }
        }
        (least_plain, idle) =
            if losses[0] < least_plain { (losses[0], 0) } else { (least_plain, idle + 1) };
        if idle >= PATIENCE {
            break;
        }
        penalty *= DECAY;
    }
    best
}

impl Training {
    fn new(Quadratic { scale, gram, moments }: &Quadratic, units: &Vector) -> Self {
        let (size, total) = (units.len(), gram[(0, 0)].max(f64::MIN_POSITIVE));
        let means = gram.view((1, 0), (size, 1)).column(0) / total;
        let entry = |i: usize, j: usize| {
            (gram[(i + 1, j + 1)] - total * means[i] * means[j]) * scale * units[i] * units[j]
        };
        Self {
            gram: Matrix::from_fn(size, size, entry),
            residual: (0..size)
                .map(|j| (moments[j + 1] - means[j] * moments[0]) * units[j])
                .collect(),
            coefficients: vec![0.0; size],
            intercept: if gram[(0, 0)] > 0.0 { moments[0] / (total * scale) } else { 0.0 },
            means,
        }
    }

    fn descend(&mut self, penalties: &[f64], size: f64) {
        crate::cancel::check();
        let (gram, residual, coefficients) =
            (&self.gram, &mut self.residual, &mut self.coefficients);
        dispatch!(Level::new(), simd => descend(simd, gram, residual, coefficients, penalties, size));
    }

    /// The fit on the chosen features, each penalised less the more it stands out.
    fn relaxed(&self, penalties: &[f64], size: f64) -> Vec<f64> {
        let eased = |(penalty, b): (&f64, &f64)| match b.abs() / penalty {
            0.0 => f64::INFINITY,
            excess => penalty / (1.0 + excess).powi(2),
        };
        let penalties: Vec<f64> = penalties.iter().zip(&self.coefficients).map(eased).collect();
        let (mut residual, mut coefficients) = (self.residual.clone(), self.coefficients.clone());
        let (gram, out) = (&self.gram, &mut coefficients);
        dispatch!(Level::new(), simd => descend(simd, gram, &mut residual, out, &penalties, size));
        coefficients
    }

    fn with_intercept(&self, coefficients: &[f64], units: &Vector) -> Vector {
        let slopes = units.component_mul(&Vector::from_column_slice(coefficients));
        let intercept = self.intercept - slopes.dot(&self.means);
        slopes.insert_row(0, intercept)
    }
}

/// Coordinate descent, until no step matters beside a penalty of this `size`.
#[inline(always)]
fn descend<S: Simd>(
    _: S,
    gram: &Matrix,
    residual: &mut [f64],
    coefficients: &mut [f64],
    penalties: &[f64],
    size: f64,
) {
    let count = coefficients.len();
    for _ in 0..MOST_SWEEPS {
        let mut largest = 0.0_f64;
        for (j, column) in gram.as_slice().chunks_exact(count.max(1)).enumerate() {
            let (pull, curvature) = (residual[j] + column[j] * coefficients[j], column[j]);
            if coefficients[j] == 0.0 && pull.abs() <= penalties[j] || curvature < 1e-9 {
                continue;
            }
            let change =
                (pull.abs() - penalties[j]).max(0.0).copysign(pull) / curvature - coefficients[j];
            coefficients[j] += change;
            for (residual, entry) in residual.iter_mut().zip(column) {
                *residual -= change * entry;
            }
            largest = largest.max(change.abs() * curvature.sqrt());
        }
        if largest <= 0.03 * size {
            break;
        }
    }
}
