//! The numeric route: the efficient score and its information at one law, to a stated accuracy, or
//! the reason why there is none.

use super::projection::Projection;
use super::system::{Moments, System};
use crate::diagnostic::{Error, Result, name_list, number};
use crate::eval::evaluate;
use crate::expr::{Expr, Jump, Role, jumps};
use crate::law::{Method, Quantity, Sample, Settled, World, settle};
use crate::linalg::Matrix;

/// The change between resolutions that is accepted, without a sieve and with one.
pub const TOLERANCES: [f64; 2] = [2e-10, 1e-7];

/// Values of observed variables.
pub type Point = Vec<(Expr, f64)>;

pub struct Efficient {
    pub moments: Moments,
    pub projection: Projection,
    /// One for each target. Perturbations still stand in them.
    pub scores: Vec<Expr>,
    /// The largest absolute error in the information.
    pub error: f64,
    /// The same relative to the diagonal.
    pub relative_error: f64,
    pub method: Method,
}

/// The values of expressions at a point of the data.
pub fn values_at(world: &World, exprs: &[Expr], point: &Point) -> Result<Vec<f64>> {
    let exprs = World::unperturbed(exprs);
    let mut missing = Expr::concat(exprs.clone()).variables();
    missing.retain(|v| v.is_random() && point.iter().all(|given| given.0 != *v));
    if !missing.is_empty() {
        return Err(Error::input(format!(
            "`--at` gives no value for {}",
            name_list(missing.iter().map(Expr::name))
        )));
    }
    evaluate(&exprs, &[world.values(), point.clone()].concat())
}

impl System<'_> {
    pub fn tolerance(&self) -> f64 {
        TOLERANCES[usize::from(self.has_sieve())]
    }

    /// Whether derivatives of the derived `scores` would take an integral for each basis function in
    /// each row, or would miss a jump that lies inside an integral.
    pub fn is_dear_to_differentiate(&self, scores: &[Expr]) -> bool {
        let is_hidden = |jump: &Jump| jump.switch.has_parameters() && jump.switch.has(Role::Local);
        jumps(scores).iter().any(is_hidden)
            || self.has_sieve() && scores.iter().any(Expr::has_row_integrals)
    }

    pub fn combinations(&self, moments: &Moments, rows: &Matrix) -> Vec<Expr> {
        rows.row_iter()
            .map(|row| self.combine(moments, &row.iter().copied().collect::<Vec<_>>()))
            .collect()
    }

    /// The score's values at `points` settle too.
    pub fn efficient(&self, tolerance: f64, points: &[Point]) -> Result<Efficient> {
        let rule = self.rule(&[])?;
        super::regular::check_continuity(self, &rule)?;
        let targets = self.world.instance.target_count();
        let evaluate = |sample: &Sample| {
            let moments = self.moments(sample)?;
            let projection =
                Projection::new(&moments, targets, if self.has_sieve() { 1e-9 } else { 1e-11 });
            let mut quantities = information_quantities(&projection, tolerance);
            let identities = super::regular::identities(self, sample, &moments)?;
            quantities.extend(
                identities.iter().map(|&value| Quantity { value, scale: 1e-7 / tolerance }),
            );
            let scores = if points.is_empty() {
                vec![]
            } else {
                self.combinations(&moments, &projection.efficient())
            };
            for point in points {
                let values = values_at(self.world, &scores, point)?
                    .into_iter()
                    .zip(projection.information.diagonal().data.as_vec().clone());
                quantities.extend(values.map(|(value, variance)| Quantity {
                    value,
                    scale: value.abs().max(variance.sqrt() / 4.0),
                }));
            }
            Ok(((moments, projection, identities), quantities))
        };
        let Settled { result: (moments, mut projection, identities), errors, sieve_errors, method } =
            settle(&rule, &self.goal(tolerance), &evaluate)?;
        let (of_matrix, rest) = errors.split_at(targets * targets);
        super::regular::check_moments(self, &moments, &identities, &rest[targets..])?;
        let information = |j: usize| projection.bound[(j, j)].recip();
        // Sampling error alone is reported, and is no reason to doubt that there is information.
        let doubtful = if method.is_sampled { &sieve_errors[targets * targets..] } else { rest };
        let is_lost = |j: usize| doubtful[j] >= 0.8 * information(j);
        let is_sinking = |j: &usize| !projection.is_constrained && is_lost(*j);
        if projection.unidentified.is_empty() {
            projection.unidentified = (0..targets).filter(is_sinking).collect();
        }
        if let Some(&first) = projection.unidentified.first() {
            let is_sieve = sieve_errors[targets * targets + first] >= 0.5 * rest[first];
            return Err(self.unidentified(
                &projection,
                is_sieve || self.has_sieve() && rest[first] < 0.8 * information(first),
            ));
        } else if let Some(exact) = (0..targets)
            .find(|&j| projection.is_constrained && projection.information[(j, j)] == 0.0)
        {
            let parameter = &self.world.instance.parameters[exact];
            let error = Error::refusal(format!(
                "the model fixes `{}` exactly, so its information is infinite",
                parameter.expr.name()
            ));
            return Err(error.at(&parameter.span));
        }
        let diagonal = projection.information.diagonal();
        let error_at = |index: usize| {
            let (i, j) = (index % targets, index / targets);
            let error = of_matrix[index] + (projection.rounding[i] * projection.rounding[j]).sqrt();
            (error, error / (diagonal[i] * diagonal[j]).sqrt())
        };
        let (error, relative_error) = (0..of_matrix.len())
            .map(error_at)
            .fold((0.0, 0.0), |a: (f64, f64), b| (a.0.max(b.0), a.1.max(b.1)));
        if !projection.information.iter().all(|entry| entry.is_finite()) || !error.is_finite() {
            return Err(Error::refusal(
                "the information could not be computed: its integrals do not converge",
            ));
        }
        let scores = self.combinations(&moments, &projection.efficient());
        Ok(Efficient { moments, projection, scores, error, relative_error, method })
    }

    fn unidentified(&self, projection: &Projection, is_sieve: bool) -> Error {
        let parameters = &self.world.instance.parameters;
        let culprits = || projection.unidentified.iter().map(|&j| &parameters[j]);
        let names = name_list(culprits().map(|parameter| parameter.expr.name()));
        let verb = if projection.unidentified.len() == 1 { "is" } else { "are" };
        let first = projection.unidentified[0];
        let unknowns = name_list(self.unknowns.iter().map(|unknown| &unknown.name));
        let message = if !self.curvatures.is_empty() {
            format!(
                "no informative equation for {names} is orthogonal to second order: the nuisance's first and second derivatives explain all of the score"
            )
        } else if projection.ceiling[(first, first)] <= 0.0 {
            format!(
                "{names} {verb} not identified: at this point a small change does not show in the data"
            )
        } else if is_sieve && !self.unknowns.is_empty() {
            format!(
                "{names} {verb} not identified at the root-n rate: the information sinks to zero as {unknowns} is allowed to vary"
            )
        } else {
            let is_involved = |k: &usize| {
                projection.coefficient.as_ref().is_some_and(|a| {
                    a[(first, *k - projection.bound.nrows())].abs() * projection.sensitivity[*k]
                        > 1e-6 * projection.sensitivity[first]
                })
            };
            let others: Vec<String> = (projection.bound.nrows()..parameters.len())
                .filter(is_involved)
                .map(|k| parameters[k].expr.name())
                .collect();
            let rival =
                if others.is_empty() { "the other parameters".into() } else { name_list(others) };
            let information = number(projection.information[(first, first)].max(0.0));
            match projection.unidentified.len() {
                1 if projection.bound[(first, first)] > 0.0
                    && projection.information[(first, first)]
                        > 1e-9 * projection.ceiling[(first, first)] =>
                {
                    format!(
                        "{names} may not be identified: its information, {information}, is within the error of the integration"
                    )
                }
                1 => format!("{names} is not identified: a change in it can be undone by {rival}"),
                _ => format!(
                    "{names} are not identified: some joint change in them does not show in the data, or is undone by the nuisance"
                ),
            }
        };
        Error::refusal(message).at(&parameters[first].span)
    }
}

/// The entries of the information, and then each target's information when the others are unknown.
fn information_quantities(projection: &Projection, tolerance: f64) -> Vec<Quantity> {
    let Projection { information, bound, ceiling, rounding, .. } = projection;
    let targets = information.nrows();
    let floor = |j: usize| {
        (rounding[j] / tolerance).max(1e-4 * ceiling[(j, j)] * f64::from(tolerance > 1e-8))
    };
    let scale = |j: usize| information[(j, j)].max(floor(j));
    let entries = (0..targets * targets).map(|k| Quantity {
        value: information[k],
        scale: (scale(k % targets) * scale(k / targets)).sqrt(),
    });
    let alone = (0..targets).map(|j| {
        let value = if projection.unidentified.is_empty() && !projection.is_constrained {
            bound[(j, j)].recip()
        } else {
            0.0
        };
        Quantity { value, scale: value.max(floor(j)) }
    });
    entries.chain(alone).collect()
}
