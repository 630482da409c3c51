//! The linear algebra: from the moments to the efficient score and its information.

use super::system::Moments;
use crate::linalg::{Matrix, Spectrum, Vector};

/// Scaled eigenvalues below this are rounding.
pub const RANK: f64 = 1e-12;
/// A variance this far below its terms' squared size is an exact constraint.
const EXACT: f64 = 1e-9;

/// The best estimating functions `lead * moments` for some directions, whose mean derivative is
/// minus `precision`.
pub struct Weighing {
    pub lead: Matrix,
    pub precision: Matrix,
    /// Whether they are the scores, with `precision` their information.
    pub is_information: bool,
}

impl Weighing {
    /// For the moments numbered `rows` and the directions numbered `columns`.
    pub fn new(moments: &Moments, rows: &[usize], columns: &[usize]) -> Self {
        let mut lead = Matrix::zeros(columns.len(), moments.mean.len());
        if moments.score_count == moments.mean.len() {
            columns.iter().enumerate().for_each(|(row, &column)| lead[(row, column)] = 1.0);
            return Self {
                lead,
                precision: moments.variance.select_rows(columns).select_columns(columns),
                is_information: true,
            };
        }
        let jacobian = moments.jacobian.select_rows(rows).select_columns(columns);
        let variance = moments.variance.select_rows(rows).select_columns(rows);
        let floor = moments.magnitude.select_rows(rows).map(|size| EXACT * size * size);
        let plain = Spectrum::with_scale(&variance, &variance.diagonal().sup(&floor), RANK);
        let is_information = plain.rank() == rows.len()
            && plain.condition() < 1e9
            && variance.diagonal().iter().zip(&floor).all(|(v, f)| v > f);
        // Adding `G D G'` changes no estimator, and keeps constraints that have no variance.
        let spread = &jacobian
            * Matrix::from_diagonal(
                &rough_variances(&jacobian, &variance.diagonal(), &floor).map(f64::sqrt),
            );
        let whitener = if is_information {
            plain.whitener()
        } else {
            Spectrum::new(&(variance + &spread * spread.transpose()), RANK).whitener()
        };
        let white = whitener.transpose() * jacobian;
        let own = -(&whitener * &white).transpose();
        rows.iter().enumerate().for_each(|(index, &row)| lead.set_column(row, &own.column(index)));
        Self { lead, precision: white.transpose() * white, is_information }
    }
}

/// The order of magnitude of each parameter's variance, were it the only one.
fn rough_variances(jacobian: &Matrix, variances: &Vector, floor: &Vector) -> Vector {
    let from = |noise: &Vector, column: usize| {
        let usable = (0..noise.len()).filter(|&row| noise[row] > 0.0);
        let precision: f64 = usable.map(|row| jacobian[(row, column)].powi(2) / noise[row]).sum();
        if precision > 0.0 { precision.recip() } else { 0.0 }
    };
    let noisy =
        variances.zip_map(floor, |variance, floor| if variance > floor { variance } else { 0.0 });
    let direct = Vector::from_fn(jacobian.ncols(), |column, _| from(&noisy, column));
    // One that occurs only in exact constraints inherits the noise of the others in them.
    let inherited = (jacobian.component_mul(jacobian) * &direct)
        .zip_map(floor, |noise, floor| noise.max(floor));
    Vector::from_fn(direct.len(), |column, _| {
        if direct[column] > 0.0 { direct[column] } else { from(&inherited, column) }
    })
}

#[derive(Clone)]
pub struct Projection {
    pub information: Matrix,
    pub bound: Matrix,
    /// What the information would be with the nuisance known, or something of that size.
    pub ceiling: Matrix,
    /// `A` in `efficient = target score - A * nuisance score`, where there are scores.
    pub coefficient: Option<Matrix>,
    /// Each direction's score as a combination of the moments, where there are scores.
    pub scores: Option<Matrix>,
    /// The efficient influence function as a combination of the moments.
    pub influence: Matrix,
    /// The rough size of a step in each direction that one observation could detect, inverted.
    pub sensitivity: Vector,
    /// For each target, what rounding may have done to its information.
    pub rounding: Vector,
    /// The targets that have no information.
    pub unidentified: Vec<usize>,
    /// Whether the targets obey an exact constraint, so that the bound has no inverse.
    pub is_constrained: bool,
}

impl Projection {
    /// `tolerance` is the share of its ceiling below which information counts as none.
    pub fn new(moments: &Moments, targets: usize, tolerance: f64) -> Self {
        let (rows, columns): (Vec<usize>, Vec<usize>) =
            ((0..moments.mean.len()).collect(), (0..moments.jacobian.ncols()).collect());
        let Weighing { lead, precision, is_information } = Weighing::new(moments, &rows, &columns);
        let others = columns.len() - targets;
        let ceiling = precision.view((0, 0), (targets, targets)).into_owned();
        let whitener =
            Spectrum::new(&precision.view((targets, targets), (others, others)).into_owned(), RANK)
                .whitener();
        let shared = precision.view((0, targets), (targets, others)) * &whitener;
        let coefficient = &shared * whitener.transpose();
        let residual = lead.rows(0, targets) - &coefficient * lead.rows(targets, others);
        let remaining = &ceiling - &shared * shared.transpose();
        let spectrum = Spectrum::with_scale(&remaining, &ceiling.diagonal(), tolerance);
        let (unidentified, influence) = (spectrum.dependent_rows(), spectrum.inverse() * &residual);
        let (mut information, mut bound, mut is_constrained) =
            (remaining, spectrum.inverse(), false);
        if !is_information && unidentified.is_empty() {
            let rough = bound.diagonal();
            bound = &influence * &moments.variance * influence.transpose();
            let spectrum = Spectrum::with_scale(&bound, &rough, 1e-11);
            (information, is_constrained) = (spectrum.inverse(), spectrum.rank() < targets);
        }
        let score = if unidentified.is_empty() { &information * &influence } else { residual };
        let rounding = (score.abs() * moments.variance.diagonal().map(f64::sqrt))
            .map(|size| 20.0 * f64::EPSILON * size * size);
        Self {
            information: (&information + information.transpose()) / 2.0,
            bound: (&bound + bound.transpose()) / 2.0,
            coefficient: is_information.then_some(coefficient),
            scores: is_information.then_some(lead),
            sensitivity: precision.diagonal().map(f64::sqrt),
            ceiling,
            influence,
            rounding,
            unidentified,
            is_constrained,
        }
    }

    /// The efficient score as a combination of the moments. Under an exact constraint there is
    /// none, and the influence function stands in.
    pub fn efficient(&self) -> Matrix {
        if self.is_constrained {
            self.influence.clone()
        } else {
            &self.information * &self.influence
        }
    }
}
