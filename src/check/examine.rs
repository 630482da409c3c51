//! One equation at one law: its numbers, each judged zero or not against its own scale.

use super::nearby::Neighbours;
use super::second::{Curvature, curvatures};
use crate::derive::{Efficient, Profile, System, UnknownKind};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::law::{Basis, Goal, Quantity, Sample, settle};
use crate::linalg::{Matrix, Spectrum};

/// A number below this share of its scale is zero.
const ZERO: f64 = 1e-7;
const NEARLY_ZERO: f64 = 1e-5;
/// The error, as a share of the scale, beyond which a number cannot be called zero.
const UNDECIDED: f64 = 2e-3;
/// Reshaped laws are integrated this much more loosely.
const LOOSER: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    Zero,
    Undecided,
    NotZero,
}

/// One number for each component of an equation.
#[derive(Clone, Debug)]
pub struct Reading {
    pub values: Vec<f64>,
    pub finding: Finding,
}

/// The readings under one weighting of a law.
pub struct Readings {
    pub mean: Reading,
    /// For each parameter, and then each declared unknown.
    pub slopes: Vec<Reading>,
    pub worst: Vec<Basis>,
}

pub struct Examination {
    /// The law itself, and then its reshapings.
    pub laws: Vec<Readings>,
    pub curvatures: Vec<(Curvature, Reading)>,
    pub is_informative: bool,
    pub efficiency: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub components: &'a [Expr],
    /// Whether they are the derived score, whose frozen coefficients would move with the nuisance.
    pub is_derived: bool,
    pub second_order: bool,
    pub reshape: Option<&'a Neighbours<'a>>,
    pub tolerance: f64,
}

fn read(quantities: &[Quantity], errors: &mut impl Iterator<Item = f64>, slack: f64) -> Reading {
    let judge = |(quantity, error): (&Quantity, f64)| match quantity.value.abs() {
        size if size > slack * quantity.scale + 2.0 * error => (quantity.value, Finding::NotZero),
        size if size.is_nan() || error > UNDECIDED * quantity.scale => {
            (quantity.value, Finding::Undecided)
        }
        _ => (0.0, Finding::Zero),
    };
    let (values, findings): (Vec<f64>, Vec<Finding>) =
        quantities.iter().zip(errors).map(judge).unzip();
    Reading { values, finding: findings.into_iter().max().unwrap_or(Finding::Zero) }
}

pub fn examine(system: &System, efficient: &Efficient, request: Request) -> Result<Examination> {
    let (components, sensitivity) =
        (request.components, efficient.projection.sensitivity.as_slice());
    let is_dear = efficient.method.is_sampled || system.is_dear_to_differentiate(components);
    if request.is_derived && !request.second_order && is_dear {
        return Ok(by_identity(system, efficient));
    }
    let evaluate = |sample: &Sample| {
        let weightings = request
            .reshape
            .map_or(Ok(vec![1.0.into()]), |neighbours| neighbours.weightings(sample))?;
        let (mut profiles, variance) =
            system.profiles(sample, components, &weightings, sensitivity)?;
        let loosened = profiles[1..]
            .iter_mut()
            .flat_map(|profile| profile.mean.iter_mut().chain(profile.slopes.iter_mut().flatten()));
        loosened.for_each(|quantity| quantity.scale *= LOOSER);
        let seconds = if request.second_order {
            curvatures(system, sample, request, sensitivity)?
        } else {
            vec![]
        };
        let mut quantities: Vec<Quantity> = profiles.iter().flat_map(Profile::quantities).collect();
        quantities.extend(seconds.iter().flat_map(|second| second.1.clone()));
        quantities
            .extend(variance.diagonal().iter().map(|&value| Quantity { value, scale: value }));
        Ok(((profiles, seconds, variance), quantities))
    };
    let mut goal = system.goal(request.tolerance);
    if request.is_derived {
        // It was made orthogonal to the submodel that the information settled on.
        goal.sieve_levels = efficient.method.sieve_level..efficient.method.sieve_level + 1;
    } else if system.unknowns.is_empty() && request.reshape.is_none() {
        goal = Goal::to(request.tolerance);
    }
    let is_nearby = request.tolerance > system.tolerance();
    let own_cost = (components.len() * sensitivity.len().min(40)) as f64 / 10.0;
    let goal = Goal {
        costs: goal.costs.map(|cost| cost + own_cost),
        ..if is_nearby { goal.briefly() } else { goal }
    };
    // The derived score's coefficients are only as exact as the integrals that gave them.
    let is_approximate = request.is_derived && (system.has_sieve() || efficient.method.is_sampled);
    // A nearby law obeys the restrictions only as closely as they were solved.
    let zero = if is_nearby && !system.is_likelihood() { NEARLY_ZERO } else { ZERO };
    let slack = zero + if is_approximate { 10.0 * efficient.relative_error.sqrt() } else { 0.0 };
    let settled =
        settle(&system.rule(if request.is_derived { &[] } else { components })?, &goal, &evaluate)?;
    let ((profiles, seconds, variance), mut errors) = (settled.result, settled.errors.into_iter());
    let slope =
        Matrix::from_fn(components.len(), components.len(), |i, j| profiles[0].slopes[j][i].value);
    let readings = |profile: Profile| Readings {
        mean: read(&profile.mean, &mut errors, slack),
        slopes: profile.slopes.iter().map(|slopes| read(slopes, &mut errors, slack)).collect(),
        worst: profile.worst,
    };
    let laws: Vec<Readings> = profiles.into_iter().map(readings).collect();
    let curvatures = seconds
        .into_iter()
        .map(|(curvature, quantities)| (curvature, read(&quantities, &mut errors, slack)))
        .collect();
    let cleaned =
        slope.map_with_location(|i, j, x| if laws[0].slopes[j].values[i] == 0.0 { 0.0 } else { x });
    let efficiency = efficiency(&cleaned, &variance, &efficient.projection.bound);
    Ok(Examination {
        laws,
        curvatures,
        is_informative: efficiency.is_some(),
        efficiency: efficiency.unwrap_or_default(),
    })
}

/// The derived score by the information identity, which needs no derivative of it: its mean moves
/// with minus its covariance with each score.
fn by_identity(system: &System, efficient: &Efficient) -> Examination {
    let Efficient { moments, projection, .. } = efficient;
    let coefficients = projection.efficient();
    let (slopes, sizes) =
        (&coefficients * &moments.jacobian, projection.information.diagonal().map(f64::sqrt));
    let finite = moments.directions.parameters.len();
    let declared = system
        .unknowns
        .iter()
        .take_while(|unknown| !matches!(unknown.kind, UnknownKind::LatentLaw))
        .count();
    let ranges = (0..finite)
        .map(|k| k..k + 1)
        .chain((0..declared).map(|unknown| moments.directions.range(unknown)));
    let reading = |range: std::ops::Range<usize>| {
        let own = |i: usize| {
            let cells = slopes.view((i, range.start), (1, range.len()));
            let scale = sizes[i] * projection.sensitivity.rows(range.start, range.len()).norm();
            Quantity { value: if range.start < finite { cells[0] } else { cells.norm() }, scale }
        };
        read(&(0..sizes.len()).map(own).collect::<Vec<_>>(), &mut std::iter::repeat(0.0), 1e-5)
    };
    let mean = Reading { values: vec![0.0; sizes.len()], finding: Finding::Zero };
    let worst = moments.directions.bases.iter().map(|(_, basis)| basis.first(1)).collect();
    let laws = vec![Readings { mean, slopes: ranges.map(reading).collect(), worst }];
    let slope = slopes.columns(0, sizes.len()).into_owned();
    let efficiency = efficiency(
        &slope,
        &(&coefficients * &moments.variance * coefficients.transpose()),
        &projection.bound,
    );
    Examination {
        laws,
        curvatures: vec![],
        is_informative: efficiency.is_some(),
        efficiency: efficiency.unwrap_or_default(),
    }
}

/// The bound over the variance of the equation's root, unless its `slope` in the targets is singular.
fn efficiency(slope: &Matrix, variance: &Matrix, bound: &Matrix) -> Option<Vec<f64>> {
    let mut balanced = slope * Matrix::from_diagonal(&bound.diagonal().map(f64::sqrt));
    let whitener = Spectrum::new(variance, 1e-14).whitener();
    if whitener.ncols() == slope.nrows() && whitener.iter().all(|x| x.is_finite()) {
        // On this scale the singular values are correlations with the efficient score.
        let root = Spectrum::new(bound, 1e-14);
        balanced = whitener.transpose()
            * if root.rank() == slope.nrows() { slope * bound * root.whitener() } else { balanced };
    } else {
        balanced.row_iter_mut().for_each(|mut row| row /= row.amax().max(f64::MIN_POSITIVE));
    }
    (balanced.iter().all(|x| x.is_finite()) && balanced.singular_values().min() > ZERO)
        .then_some(())?;
    let inverse = slope.clone().full_piv_lu().try_inverse()?;
    let spread = &inverse * variance * inverse.transpose();
    Some(
        (0..slope.nrows())
            .map(|j| if spread[(j, j)].is_finite() { bound[(j, j)] / spread[(j, j)] } else { 0.0 })
            .collect(),
    )
}
