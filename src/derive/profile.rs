//! What an estimating function does at one law: its mean, its variance, and how its mean moves when
//! each parameter or function that is plugged into it is wrong.

use super::system::System;
use super::tangent::{Directions, UnknownKind};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::law::{Basis, Quantity, Sample};
use crate::linalg::{Matrix, Spectrum, Vector};

/// For one weighting of the law.
#[derive(Clone)]
pub struct Profile {
    /// By component. The value is NaN if the mean does not exist.
    pub mean: Vec<Quantity>,
    /// For each parameter and then each declared unknown, by component. For an unknown it is the
    /// worst case over directions `h` with `E[h^2] = 1`.
    pub slopes: Vec<Vec<Quantity>>,
    /// For each declared unknown, the direction in which the first component that moves, moves most.
    pub worst: Vec<Basis>,
}

impl Profile {
    pub fn quantities(&self) -> impl Iterator<Item = Quantity> {
        self.mean.iter().chain(self.slopes.iter().flatten()).copied()
    }
}

impl System<'_> {
    /// The profile of `equation` under the law times each of `weightings`, and its second moments
    /// under the law itself. `sensitivity` gives each parameter a natural unit.
    pub fn profiles(
        &self,
        sample: &Sample,
        equation: &[Expr],
        weightings: &[Expr],
        sensitivity: &[f64],
    ) -> Result<(Vec<Profile>, Matrix)> {
        let mut directions = self.directions(sample)?;
        directions.bases.truncate(
            self.unknowns
                .iter()
                .filter(|unknown| !matches!(unknown.kind, UnknownKind::LatentLaw))
                .count(),
        );
        let (count, all) = (equation.len(), [equation, weightings].concat());
        let sums = sample.sums(&all, &[(0..count, 0..all.len())])?;
        let slopes = directions.mean_slopes(sample, equation, &vec![weightings.to_vec(); count])?;
        let whiteners = self.whiteners(sample, &directions)?;
        let profile = |weighting: usize| {
            let mean = |i: usize| match sums.size[i].is_finite() {
                true => Quantity {
                    value: sums.products[0][(i, count + weighting)],
                    scale: sums.scale(i),
                },
                false => Quantity { value: f64::NAN, scale: 1.0 },
            };
            let of_parameter = |k: usize| {
                let of_component = |i: usize| {
                    let natural = sums.scale(i) * sensitivity.get(k).copied().unwrap_or(0.0);
                    Quantity {
                        value: slopes[i].mean[(weighting, k)],
                        scale: slopes[i].size[(weighting, k)].max(natural),
                    }
                };
                (0..count).map(of_component).collect()
            };
            let mut profile = Profile {
                mean: (0..count).map(mean).collect(),
                slopes: (0..directions.parameters.len()).map(of_parameter).collect(),
                worst: vec![],
            };
            for (unknown, (whitener, unit)) in whiteners.iter().enumerate() {
                let range = directions.range(unknown);
                let row = |matrix: &Matrix| {
                    Vector::from_iterator(
                        range.len(),
                        range.clone().map(|k| matrix[(weighting, k)]),
                    )
                };
                let white: Vec<Vector> =
                    slopes.iter().map(|own| whitener.transpose() * row(&own.mean)).collect();
                let natural = sensitivity.get(range.start).copied().unwrap_or(0.0);
                let size = |i: usize| {
                    row(&slopes[i].size)
                        .rows(0, range.len().min(3))
                        .max()
                        .max(sums.scale(i) * natural)
                        / unit
                };
                let norms: Vec<Quantity> = (0..count)
                    .map(|i| Quantity {
                        value: white[i].norm(),
                        scale: size(i).max(white[i].norm()),
                    })
                    .collect();
                let largest =
                    (0..count).find(|&i| norms[i].value > 1e-6 * norms[i].scale).unwrap_or(0);
                let direction =
                    whitener * &white[largest] / norms[largest].value.max(f64::MIN_POSITIVE);
                profile.worst.push(directions.bases[unknown].1.combined(direction.iter().copied()));
                profile.slopes.push(norms);
            }
            profile
        };
        let mut variance = sums.products[0].columns(0, count).into_owned();
        (0..count)
            .filter(|&i| !sums.square[i].is_finite())
            .for_each(|i| variance[(i, i)] = f64::INFINITY);
        Ok(((0..weightings.len()).map(profile).collect(), variance))
    }

    /// For each unknown, the combinations of its basis that are orthonormal changes of it, and the
    /// size of the change that its first function makes.
    fn whiteners(&self, sample: &Sample, directions: &Directions) -> Result<Vec<(Matrix, f64)>> {
        let whitener = |(unknown, (_, basis)): (&super::tangent::Unknown, &(String, Basis))| {
            let UnknownKind::Function { unit } = &unknown.kind else {
                return Ok((Matrix::identity(basis.len(), basis.len()), 1.0));
            };
            let changes: Vec<Expr> =
                basis.at(&unknown.arguments, &[]).iter().map(|function| function * unit).collect();
            let gram = sample
                .sums(&changes, &[(0..changes.len(), 0..changes.len())])?
                .products
                .swap_remove(0);
            Ok((Spectrum::new(&gram, 1e-9).whitener(), gram[(0, 0)].sqrt()))
        };
        self.unknowns.iter().zip(&directions.bases).map(whitener).collect()
    }
}
