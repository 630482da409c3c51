//! Sums of moments in; their efficient weights, and the map from moments to parameters, out.
//!
//! The weights invert `V + G S G'` rather than the variance `V`. Any positive `S` gives the same
//! estimator, and a moment with no variance becomes an exact constraint instead of being lost.

use super::Sums;
use super::quadratic::unscaled_directions;
use crate::linalg::{Matrix, Spectrum, Vector};

pub struct Linearised {
    /// Turns the moments into residuals whose sum of squares is the criterion.
    pub whitener: Matrix,
    /// The derivative of the residuals, each column divided by its entry of `scale`.
    design: Matrix,
    pub scale: Vector,
    /// Takes a change in the moments to the change in the parameters that would cause it.
    pub inverse: Matrix,
    /// Columns that span the directions in which no moment changes.
    pub flat: Matrix,
}

impl Linearised {
    /// `sizes` are the magnitudes of the parameters, which set the level of rounding.
    pub fn new(derivative: &Matrix, sums: &Sums, sizes: &Vector) -> Self {
        let products = sums.products();
        let deviation = |square: f64, sum: f64| {
            Some(square - sum * sum / sums.count)
                .filter(|v| *v > 1e-12 * square)
                .map_or(0.0, f64::sqrt)
        };
        let deviations = products.diagonal().zip_map(&sums.equations, deviation);
        Self::weighted(derivative, &products, &reach(derivative, &deviations, sizes))
    }

    /// The same from a variance that is already centred.
    pub fn centred(derivative: &Matrix, variance: &Matrix, sizes: &Vector) -> Self {
        let deviations = variance.diagonal().map(|v| v.max(0.0).sqrt());
        Self::weighted(derivative, variance, &reach(derivative, &deviations, sizes))
    }

    fn weighted(derivative: &Matrix, variance: &Matrix, reach: &Vector) -> Self {
        let (moments, parameters) = derivative.shape();
        let spread = derivative * Matrix::from_diagonal(reach);
        let whitener = if moments > parameters {
            Spectrum::new(&(variance + &spread * spread.transpose()), 1e-13).whitener().transpose()
        } else {
            let size = |k: usize| (variance[(k, k)] + spread.row(k).norm_squared()).sqrt();
            let weight = |k, _| if size(k) > 0.0 { size(k).recip() } else { 1.0 };
            Matrix::from_diagonal(&Vector::from_fn(moments, weight))
        };
        let mut design = &whitener * derivative;
        let norm = |j, _| Some(design.column(j).norm()).filter(|n| n.is_normal()).unwrap_or(1.0);
        let scale = Vector::from_fn(parameters, norm);
        design.column_iter_mut().zip(&scale).for_each(|(mut column, scale)| column /= *scale);
        let (mut inverse, flat) = pseudo_inverse(&design);
        inverse.row_iter_mut().zip(&scale).for_each(|(mut row, scale)| row /= *scale);
        let flat = unscaled_directions(flat, &scale);
        Self { inverse: inverse * &whitener, flat, whitener, design, scale }
    }

    /// How many more independent moments there are than parameters that they determine.
    pub fn surplus(&self) -> usize {
        (self.design.nrows() + self.flat.ncols()).saturating_sub(self.design.ncols())
    }

    /// A row for each of the [`Self::surplus`] combinations of moments that no parameter moves.
    pub fn contrasts(&self) -> Matrix {
        let size = self.design.nrows();
        if self.surplus() == 0 {
            return Matrix::zeros(0, self.whitener.ncols());
        }
        let rest = Matrix::identity(size, size) - &self.design * pseudo_inverse(&self.design).0;
        let eigen = rest.symmetric_eigen();
        let kept: Vec<usize> = (0..size).filter(|&k| eigen.eigenvalues[k] > 0.5).collect();
        eigen.eigenvectors.select_columns(&kept).tr_mul(&self.whitener)
    }

    /// The criterion: at its minimum, Hansen's statistic.
    pub fn criterion(&self, moments: &Vector) -> f64 {
        (&self.whitener * moments).norm_squared()
    }

    /// The change in the residuals over a step.
    pub(super) fn effect(&self, step: &Vector) -> f64 {
        (&self.design * step.component_mul(&self.scale)).norm()
    }

    /// Levenberg and Marquardt's step.
    pub(super) fn damped(&self, moments: &Vector, damping: f64) -> Option<Vector> {
        let identity = Matrix::identity(self.scale.len(), self.scale.len());
        let normal = (self.design.tr_mul(&self.design) + identity * damping).cholesky()?;
        let slope = self.design.tr_mul(&(&self.whitener * moments));
        Some(-normal.solve(&slope).component_div(&self.scale))
    }
}

/// For each parameter, about the change that moves some moment by its standard deviation.
fn reach(derivative: &Matrix, deviations: &Vector, sizes: &Vector) -> Vector {
    let shortest = |j: usize, deviations: &Vector| {
        let ratios = deviations.iter().zip(derivative.column(j)).map(|(s, g)| s / g.abs());
        ratios.filter(|ratio| ratio.is_normal()).reduce(f64::min)
    };
    let direct = |j, _| shortest(j, deviations).map_or(0.0, |reach| reach.max(1e-6 * sizes[j]));
    let direct = Vector::from_fn(sizes.len(), direct);
    // A parameter that only constraints hold moves as far as the others in them.
    let implied = derivative.abs() * &direct;
    direct.map_with_location(|j, _, reach| match reach {
        0.0 => shortest(j, &implied).unwrap_or(1.0).max(1e-6 * sizes[j]),
        _ => reach,
    })
}

/// For a matrix with columns of length one, also its null space.
fn pseudo_inverse(matrix: &Matrix) -> (Matrix, Matrix) {
    let (rows, columns) = matrix.shape();
    if rows == 0 || columns == 0 || !matrix.iter().all(|entry| entry.is_finite()) {
        return (Matrix::zeros(columns, rows), Matrix::identity(columns, columns));
    } else if rows >= columns {
        let (q, r) = matrix.clone().qr().unpack();
        let inverse = r.solve_upper_triangular(&q.transpose());
        if let Some(inverse) = inverse.filter(|inverse| inverse.norm() < 1e9) {
            return (inverse, Matrix::zeros(columns, 0));
        }
    }
    let svd = matrix.clone().resize(rows.max(columns), columns, 0.0).svd(true, true);
    let rank = svd.rank(1e-11);
    let (Some(u), Some(v_t)) = (svd.u, svd.v_t) else { unreachable!("both were asked for") };
    let shrink = Matrix::from_diagonal(&svd.singular_values.rows(0, rank).map(f64::recip));
    let inverse = v_t.rows(0, rank).tr_mul(&shrink) * u.view((0, 0), (rows, rank)).transpose();
    (inverse, v_t.rows(rank, columns - rank).transpose())
}
