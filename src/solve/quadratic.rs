//! A gradient and a Hessian in; Newton's step, the best step within a radius, and the inverse out.

use std::cell::OnceCell;

use nalgebra::{Cholesky, Dyn, SymmetricEigen};

use super::Sums;
use crate::linalg::{Matrix, Vector};

/// Scaled curvature below this is rounding.
const FLAT: f64 = 1e-14;
/// Along a ridge of equally good points, the curvature is as large as the gradient that is left.
const NEARLY_FLAT: f64 = 1e-6;

/// The local model of an objective. Steps are measured after multiplying by `scale`.
pub struct Quadratic {
    pub scale: Vector,
    gradient: Vector,
    hessian: Matrix,
    factor: Option<Cholesky<f64, Dyn>>,
    eigen: OnceCell<SymmetricEigen<f64, Dyn>>,
}

fn scaled(matrix: &Matrix, scale: &Vector) -> Matrix {
    Matrix::from_fn(scale.len(), scale.len(), |i, j| matrix[(i, j)] / scale[i] / scale[j])
}

fn factor(matrix: &Matrix, least_pivot: f64) -> Option<Cholesky<f64, Dyn>> {
    let is_clear = |factor: &Cholesky<f64, Dyn>| {
        (0..matrix.nrows()).all(|k| factor.l_dirty()[(k, k)].powi(2) > least_pivot * matrix[(k, k)])
    };
    matrix.clone().cholesky().filter(is_clear)
}

impl Quadratic {
    pub fn new(gradient: &Vector, hessian: &Matrix, scale: Vector) -> Self {
        let (gradient, mut hessian) = (gradient.component_div(&scale), scaled(hessian, &scale));
        // A parameter that nothing depends on stays where it is.
        for k in 0..gradient.len() {
            if gradient[k] == 0.0 && hessian.column(k).iter().all(|&entry| entry == 0.0) {
                hessian[(k, k)] = 1.0;
            }
        }
        let factor = factor(&hessian, 10.0 * FLAT);
        Self { scale, gradient, hessian, factor, eigen: OnceCell::new() }
    }

    fn eigen(&self) -> &SymmetricEigen<f64, Dyn> {
        self.eigen.get_or_init(|| self.hessian.clone().symmetric_eigen())
    }

    pub fn is_convex(&self) -> bool {
        self.factor.is_some() || self.eigen().eigenvalues.min() > -NEARLY_FLAT
    }

    /// The step that would cancel `gradient`, with every curvature taken as positive.
    pub fn newton(&self, gradient: &Vector) -> Vector {
        let gradient = gradient.component_div(&self.scale);
        let step = match &self.factor {
            Some(factor) => factor.solve(&gradient),
            None => {
                let SymmetricEigen { eigenvalues, eigenvectors } = self.eigen();
                let along = eigenvectors.tr_mul(&gradient);
                let noise = 1e-13 * along.norm();
                let solve = |slope: f64, curvature: f64| match curvature.abs() {
                    ..FLAT if slope.abs() <= noise => 0.0,
                    curvature => slope / curvature.max(FLAT),
                };
                eigenvectors * along.zip_map(eigenvalues, solve)
            }
        };
        -step.component_div(&self.scale)
    }

    pub fn length(&self, step: &Vector) -> f64 {
        step.component_mul(&self.scale).norm()
    }

    /// By how much the model falls over a step.
    pub fn gain(&self, step: &Vector) -> f64 {
        let step = step.component_mul(&self.scale);
        -(&self.gradient + &self.hessian * &step / 2.0).dot(&step)
    }

    /// The step of the largest gain whose length is about `radius` at most.
    pub fn within(&self, radius: f64) -> Vector {
        let SymmetricEigen { eigenvalues, eigenvectors } = self.eigen();
        let along = eigenvectors.tr_mul(&self.gradient);
        let (lowest, least) = eigenvalues.argmin();
        let curvatures = eigenvalues.add_scalar(-least.min(0.0));
        let damped = |damping: f64| along.zip_map(&curvatures, |g, h| -g / (h + damping));
        let mut damping = FLAT;
        let mut step = damped(damping);
        if step.norm() < radius && least < -NEARLY_FLAT {
            // On a saddle, only the curvature shows the way down.
            step[lowest] += (radius.powi(2) - step.norm_squared()).sqrt().copysign(step[lowest]);
        }
        // Newton's method on the reciprocal of the length, which rises to the radius from below.
        for _ in 0..50 {
            let length = step.norm();
            if length <= 1.05 * radius {
                break;
            }
            let rate = step.zip_map(&curvatures, |s, h| (s / length).powi(2) / (h + damping)).sum();
            damping += (length / radius - 1.0) / rate;
            step = damped(damping);
        }
        (eigenvectors * step).component_div(&self.scale)
    }
}

/// The inverse of the Hessian at a minimum, in the parameters `free`, and columns that span the
/// directions in which the minimum is flat. The inverse is of use only at right angles to those.
pub fn invert_hessian(sums: &Sums, free: &[usize]) -> (Matrix, Matrix) {
    let part = |matrix: &Matrix| matrix.select_rows(free).select_columns(free);
    let hessian = part(&sums.derivative);
    let scale = hessian.diagonal().map(|h| if h == 0.0 { 1.0 } else { h.abs().sqrt() });
    let hessian = scaled(&hessian, &scale);
    if let Some(factor) = factor(&hessian, 10.0 * NEARLY_FLAT) {
        return (scaled(&factor.inverse(), &scale), Matrix::zeros(free.len(), 0));
    }
    let products = scaled(&part(&sums.products()), &scale);
    let typical = products.trace() / free.len() as f64;
    let SymmetricEigen { eigenvalues, eigenvectors } = hessian.symmetric_eigen();
    // Along a ridge no row has any slope, whereas weak curvature comes with slopes to match.
    let is_flat = |&k: &usize| {
        let (curvature, direction) = (eigenvalues[k], eigenvectors.column(k));
        let spread = || (&products * direction).dot(&direction);
        curvature < 1e-13 || curvature < NEARLY_FLAT && spread() < 1e-4 * curvature * typical
    };
    let (flat, curved): (Vec<usize>, Vec<usize>) = (0..free.len()).partition(is_flat);
    let root = Matrix::from_fn(free.len(), curved.len(), |i, k| {
        eigenvectors[(i, curved[k])] / eigenvalues[curved[k]].sqrt() / scale[i]
    });
    (&root * root.transpose(), unscaled_directions(eigenvectors.select_columns(&flat), &scale))
}

/// Unit directions in scaled coordinates, cleared of rounding and in the parameters' own units.
pub fn unscaled_directions(directions: Matrix, scale: &Vector) -> Matrix {
    directions.map_with_location(|i, _, x| if x.abs() < 1e-6 { 0.0 } else { x / scale[i] })
}
