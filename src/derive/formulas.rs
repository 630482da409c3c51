//! The symbolic route's results, each kept only if quadrature confirms it.

use super::closed::with_means_named;
use super::learned::{Fitted, Learned};
use super::numeric::{Efficient, Point, values_at};
use super::plan::{self, Plan, Structure, Weights};
use super::system::System;
use crate::algebra::{self, Coefficient};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::law::{Goal, Quantity, Sample, Settled, Sieve, settle};
use crate::model::Named;

/// The mean squared gap from the numeric route, relative to the variance, that a formula may have:
/// when it is exact, and when a sieve stands in for the functions that it names.
pub(super) const GAPS: [f64; 2] = [1e-11, 1e-4];

#[derive(Clone, Debug, Default)]
pub struct Formulas {
    pub structure: Option<Structure>,
    /// The raw score of each parameter, by name.
    pub scores: Vec<(String, Expr)>,
    pub projection: Option<Vec<Vec<Expr>>>,
    /// The result for each target entry.
    pub entries: Vec<Expr>,
    /// For a hazard, what is integrated against the martingale to give each entry.
    pub integrands: Vec<Expr>,
    pub information: Option<Vec<Vec<Expr>>>,
    pub bound: Option<Vec<Vec<Expr>>>,
    /// The constants that have no closed form, with their values.
    pub coefficients: Vec<(Coefficient, Vec<f64>)>,
    /// The conditional expectations that are named, with the values of those that are constants.
    pub learned: Vec<(Learned, Option<f64>)>,
    /// The form for unequal variances, if this one relies on their being equal at the truth.
    pub weighted: Option<Box<Formulas>>,
    /// The entries as scalars with every name replaced by its value at the truth.
    pub evaluated: Vec<Expr>,
}

/// What the numeric route found, to be confirmed.
pub struct Request<'a> {
    pub efficient: &'a Efficient,
    pub derived: &'a [Expr],
    pub equation: Option<&'a Named>,
    pub points: &'a [Point],
}

impl System<'_> {
    /// Any failure here means only that there is no formula.
    pub fn formulas(&self, request: &Request) -> Option<Formulas> {
        let (model, instance) = (self.world.model(), &self.world.instance);
        let equation = request.equation.map(|named| &named.expr);
        if model.is_finite() {
            let closed = match equation {
                _ if !self.curvatures.is_empty() => {
                    algebra::second_order(model, Some(instance), equation)
                }
                Some(equation) => algebra::repair(model, Some(instance), equation),
                None => algebra::efficient_score(model, Some(instance)),
            };
            let confirmed = closed.and_then(|closed| {
                self.confirm_closed(with_means_named(model, closed), request).ok()?
            });
            if confirmed.is_some() || equation.is_some() || !self.curvatures.is_empty() {
                return confirmed;
            }
            return self
                .confirm_plan(plan::plan(instance, Weights::Equal)?, request)
                .map(|formulas| Formulas { structure: None, ..formulas });
        } else if let Some(equation) = equation {
            let (learned, entries) = plan::repair(instance, equation)?;
            return self.confirm_learned(&learned, entries, request).ok()?;
        }
        let general = plan::plan(instance, Weights::Learned)?;
        let equal = (general.structure == Structure::Restricted)
            .then(|| plan::plan(instance, Weights::Equal))
            .flatten();
        let equal = equal
            .filter(|equal| equal.efficient != general.efficient)
            .and_then(|plan| self.confirm_plan(plan, request));
        match (equal, self.confirm_plan(general, request)) {
            (Some(equal), general) => Some(Formulas { weighted: general.map(Box::new), ..equal }),
            (None, general) => general,
        }
    }

    fn confirm_plan(&self, plan: Plan, request: &Request) -> Option<Formulas> {
        let is_whole = plan.equations.len() == plan.efficient.len();
        let at_events =
            self.at_events(request.efficient).filter(|_| is_whole && !plan.integrands.is_empty());
        let formulas = match at_events {
            // Two martingale integrals are as far apart as their integrands are at the events.
            Some((event, derived)) => {
                let integrands =
                    plan.integrands.iter().map(|integrand| event.select(integrand, 0.0)).collect();
                let formulas = self
                    .confirm_learned(
                        &plan.learned,
                        integrands,
                        &Request { derived: &derived, ..*request },
                    )
                    .ok()??;
                Formulas { entries: plan.efficient, ..formulas }
            }
            None => self.confirm_learned(&plan.learned, plan.efficient, request).ok()??,
        };
        Some(Formulas {
            structure: Some(plan.structure),
            scores: self
                .world
                .parameters()
                .iter()
                .map(Expr::name)
                .zip(plan.scores)
                .filter(|score| !score.1.has_integrals())
                .collect(),
            integrands: if is_whole { plan.integrands } else { vec![] },
            ..formulas
        })
    }

    /// For a model that is one hazard: its event indicator, and the numeric route's integrands there.
    fn at_events(&self, efficient: &Efficient) -> Option<(Expr, Vec<Expr>)> {
        let ([factor], [part], false) =
            (&self.world.model().factors[..], &self.parts[..], self.has_plain_scores())
        else {
            return None;
        };
        let coefficients = crate::linalg::rows(&efficient.projection.efficient());
        Some((
            factor.variables[1].clone(),
            coefficients.iter().map(|row| efficient.moments.directions.along(part, row)).collect(),
        ))
    }

    /// `E[(a - b)^2]/E[b^2]`, the largest over pairs.
    pub(super) fn gap(
        sample: &Sample,
        pairs: impl IntoIterator<Item = (Expr, Expr)>,
    ) -> Result<f64> {
        let exprs: Vec<Expr> = pairs.into_iter().flat_map(|(a, b)| [a - &b, b]).collect();
        let squares = sample.sums(&exprs, &[])?.square;
        let relative = |pair: &[f64]| {
            if pair[0] == 0.0 {
                0.0
            } else {
                Some(pair[0] / pair[1]).filter(|gap| !gap.is_nan()).unwrap_or(1.0)
            }
        };
        Ok(squares.chunks(2).map(relative).fold(0.0, f64::max).min(1.0))
    }

    fn confirm_learned(
        &self,
        learned: &[Learned],
        entries: Vec<Expr>,
        request: &Request,
    ) -> Result<Option<Formulas>> {
        let (world, whole) = (self.world, Expr::concat(entries.clone()));
        let learned = Learned::used_by(learned, &whole);
        let mut groups =
            learned.iter().map(|item| item.arguments(world)).collect::<Result<Vec<_>>>()?;
        groups.extend(self.groups());
        let others = request.equation.map_or(Ok(vec![]), |named| world.perturbed(&named.expr))?;
        let rule = self.rule(&[groups.concat(), others].concat())?;
        let sieve = Sieve::new(&rule, groups)?;
        let evaluate = |sample: &Sample| {
            let fitted = Fitted::new(sample, &sieve, &learned)?;
            let evaluated = fitted.entries(world, &whole)?;
            let mut quantities = vec![];
            let gap = match request.equation {
                None => Self::gap(
                    sample,
                    evaluated.iter().cloned().zip(request.derived.iter().cloned()),
                )?,
                // Of the many repairs, the rule's need not be the smallest, so it is checked afresh.
                Some(_) => {
                    let profile =
                        self.profiles(sample, &evaluated, &[1.0.into()], &[])?.0.swap_remove(0);
                    for point in request.points {
                        let values =
                            values_at(world, &evaluated, point)?.into_iter().zip(&profile.mean);
                        quantities.extend(values.map(|(value, mean)| Quantity {
                            value,
                            scale: 1e-2 * value.abs().max(mean.scale),
                        }));
                    }
                    let zeros =
                        profile.mean.iter().chain(profile.slopes[entries.len()..].iter().flatten());
                    zeros
                        .filter(|zero| zero.value != 0.0)
                        .map(|zero| (zero.value / zero.scale).powi(2))
                        .fold(0.0, f64::max)
                }
            };
            let constant = |(index, item): (usize, &Learned)| {
                item.name.callee().is_none().then(|| fitted.at(index, &[]).value()).flatten()
            };
            let values: Vec<Option<f64>> = learned.iter().enumerate().map(constant).collect();
            quantities.extend(
                values
                    .iter()
                    .flatten()
                    .map(|&value| Quantity { value, scale: 0.1 * value.abs().max(1e-6) }),
            );
            quantities.push(Quantity { value: gap, scale: 1.0 });
            Ok(((gap, evaluated, values), quantities))
        };
        let goal = Goal { effort: 0.25, ..sieve.goal(1e-5) };
        let is_growing =
            request.equation.is_some() || learned.iter().any(|item| item.name.callee().is_some());
        let goal = Goal {
            costs: self.goal(1.0).costs,
            sieve_levels: if is_growing { goal.sieve_levels.clone() } else { 0..1 },
            ..goal
        };
        let Settled { result: (gap, evaluated, mut values), errors, .. } =
            settle(&rule, &goal, &evaluate)?;
        // The constants come last but one among the quantities. One that has not settled is not shown.
        let mut errors = errors.into_iter().rev().skip(1);
        for value in values.iter_mut().rev().filter(|value| value.is_some()) {
            let error = errors.next().unwrap_or(f64::INFINITY);
            *value = value.filter(|value| error <= 1e-5 * value.abs().max(1e-6));
        }
        let is_confirmed = gap <= GAPS[1] + 4.0 * request.efficient.relative_error;
        Ok(is_confirmed.then(|| Formulas {
            entries,
            evaluated,
            learned: learned.into_iter().zip(values).collect(),
            ..Formulas::default()
        }))
    }
}

impl Formulas {
    /// Whether `evaluated` is exact, and not a sieve's approximation.
    pub fn is_exact(&self) -> bool {
        self.learned.is_empty() && self.integrands.is_empty()
    }
}
