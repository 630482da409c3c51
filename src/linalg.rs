//! Symmetric matrices that may be singular, judged without regard to the scale of each entry.

use nalgebra::{DMatrix, DVector};

pub type Matrix = DMatrix<f64>;
pub type Vector = DVector<f64>;

/// The eigenvectors of a positive semidefinite matrix, once its diagonal is scaled to one.
pub struct Spectrum {
    /// The reciprocal roots of the diagonal, and 1 where it is zero.
    scale: Vector,
    values: Vector,
    vectors: Matrix,
    tolerance: f64,
}

impl Spectrum {
    /// Scaled eigenvalues up to `tolerance` count as zero.
    pub fn new(matrix: &Matrix, tolerance: f64) -> Self {
        Self::with_scale(matrix, &matrix.diagonal(), tolerance)
    }

    /// The same, with `diagonal` as the measure of how large each diagonal entry could have been.
    pub fn with_scale(matrix: &Matrix, diagonal: &Vector, tolerance: f64) -> Self {
        let scale = diagonal.map(|entry| if entry > 0.0 { entry.sqrt().recip() } else { 1.0 });
        let scaled = Matrix::from_fn(scale.len(), scale.len(), |i, j| {
            scale[i] * matrix[(i, j)].midpoint(matrix[(j, i)]) * scale[j]
        });
        if scaled.is_empty() || !scaled.iter().all(|entry| entry.is_finite()) {
            return Self { values: scale.map(|_| f64::NAN), vectors: scaled, scale, tolerance };
        }
        let eigen = scaled.symmetric_eigen();
        Self { scale, values: eigen.eigenvalues, vectors: eigen.eigenvectors, tolerance }
    }

    fn kept(&self) -> impl Iterator<Item = usize> {
        (0..self.values.len())
            .filter(|&k| self.values[k] > self.tolerance || self.values[k].is_nan())
    }

    pub fn rank(&self) -> usize {
        self.kept().count()
    }

    /// The largest scaled eigenvalue over the smallest one that counts.
    pub fn condition(&self) -> f64 {
        self.kept().map(|k| self.values.max() / self.values[k]).fold(1.0, f64::max)
    }

    /// `W` with `W' M W = I`, of as many columns as the rank.
    pub fn whitener(&self) -> Matrix {
        let kept: Vec<usize> = self.kept().collect();
        let entry = |i: usize, k: usize| {
            self.scale[i] * self.vectors[(i, kept[k])] / self.values[kept[k]].sqrt()
        };
        Matrix::from_fn(self.scale.len(), kept.len(), entry)
    }

    /// A generalised inverse, which is the inverse if there is one.
    pub fn inverse(&self) -> Matrix {
        let whitener = self.whitener();
        &whitener * whitener.transpose()
    }

    /// Columns that span what the matrix sends to zero.
    pub fn null_space(&self) -> Matrix {
        let null: Vec<usize> =
            (0..self.values.len()).filter(|&k| self.values[k] <= self.tolerance).collect();
        Matrix::from_fn(self.scale.len(), null.len(), |i, k| {
            self.scale[i] * self.vectors[(i, null[k])]
        })
    }

    /// The rows that take part in the null space.
    pub fn dependent_rows(&self) -> Vec<usize> {
        let null = self.null_space();
        (0..self.scale.len()).filter(|&i| null.row(i).norm() > 1e-4 * self.scale[i]).collect()
    }
}

/// Whether every eigenvalue of a balanced matrix has a real part above -1e-8. If so, the powers of
/// Cayley's transform vanish. Schur's method need not end on the identity up to rounding.
pub fn has_positive_spectrum(matrix: &Matrix) -> bool {
    let shifted = |by: f64| matrix + Matrix::identity(matrix.nrows(), matrix.nrows()) * by;
    shifted(1.0 + 1e-8).try_inverse().is_some_and(|inverse| {
        let power = (0..48).fold(shifted(1e-8 - 1.0) * inverse, |power, _| &power * &power);
        power.iter().all(|x| x.abs() < 1e-100)
    })
}

/// A matrix as a list of rows, as results give them.
pub fn rows(matrix: &Matrix) -> Vec<Vec<f64>> {
    matrix.row_iter().map(|row| row.iter().map(|entry| entry + 0.0).collect()).collect()
}
