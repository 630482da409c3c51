//! Closed forms for finite nuisances in; those that quadrature confirms, with the values of their
//! named constants, out.

use std::cell::RefCell;

use super::formulas::{Formulas, GAPS, Request};
use super::numeric::Efficient;
use super::plan;
use super::system::System;
use crate::algebra::{ClosedForm, Coefficient};
use crate::diagnostic::Result;
use crate::eval::evaluate;
use crate::expr::{Expr, Range, Rewriter, Role, Symbol};
use crate::law::{Quantity, Sample, settle};
use crate::linalg::{Matrix, Vector};
use crate::model::Model;

/// The serial of the names of means.
pub const MEAN: u64 = 4;

/// Gives a name to each mean that a `const` leaves in the formulas, so that they can be read.
pub fn with_means_named(model: &Model, mut closed: ClosedForm) -> ClosedForm {
    let taken: Vec<String> = closed.named.iter().map(|name| name.variable.name()).collect();
    let means: RefCell<Vec<Coefficient>> = RefCell::default();
    let name = |_: &mut Rewriter, node: &Expr| {
        let body = (!node.is_random() && node.shape().is_none())
            .then(|| observed_body(model, node))
            .flatten()?;
        let mut means = means.borrow_mut();
        let is_free = |name: &String| {
            !model.has_name(name)
                && !taken.contains(name)
                && means.iter().all(|mean| mean.variable.name() != *name)
        };
        let name = (1..).map(|number| format!("m{number}")).find(is_free)?;
        let variable = Expr::variable(Symbol {
            name,
            role: Role::Nuisance,
            shape: None,
            range: Range::REAL,
            serial: MEAN,
        });
        means.push(Coefficient { restriction: body - &variable, variable: variable.clone() });
        Some(variable)
    };
    let mut rewriter = Rewriter::default();
    let matrices = [&mut closed.projection, &mut closed.information, &mut closed.bound]
        .into_iter()
        .flatten()
        .flatten()
        .flatten();
    let restrictions = closed.named.iter_mut().map(|name| &mut name.restriction);
    for expr in
        closed.efficient.iter_mut().chain(restrictions).chain(&mut closed.scores).chain(matrices)
    {
        *expr = rewriter.rewrite(expr, &name);
    }
    closed.named.splice(0..0, means.into_inner());
    closed
}

/// What a mean over observed variables is the mean of.
fn observed_body(model: &Model, mean: &Expr) -> Option<Expr> {
    let integral = mean.as_integral()?;
    let observed = model
        .with_role(Role::Observed)
        .find(|variable| variable.name == integral.variable.name())?;
    let body = integral.body?;
    let body =
        if body.as_integral().is_some() { observed_body(model, body)? } else { body.clone() };
    Some(body.replace(integral.variable, &observed.expr)).filter(|body| !body.has_integrals())
}

impl System<'_> {
    pub(super) fn confirm_closed(
        &self,
        closed: ClosedForm,
        request: &Request,
    ) -> Result<Option<Formulas>> {
        let (world, Efficient { projection, relative_error, .. }) = (self.world, request.efficient);
        let scalars = |exprs: Vec<Expr>| world.perturbed(&Expr::concat(exprs));
        let names = world.instance.symbolic(&Expr::concat(
            closed.named.iter().map(|name| name.variable.clone()).collect(),
        ));
        let restrictions =
            scalars(closed.named.iter().map(|name| name.restriction.clone()).collect())?;
        let (entries, scores) =
            (scalars(closed.efficient.clone())?, scalars(closed.scores.clone())?);
        let with = |values: &Vector| {
            Rewriter::replacing(names.iter().cloned().zip(values.iter().map(|&value| value.into())))
        };
        let slopes = names
            .iter()
            .flat_map(|name| restrictions.iter().map(|restriction| restriction.derivative(name)));
        let linear: Vec<Expr> = slopes.chain(restrictions.iter().cloned()).collect();
        let is_linear = names
            .iter()
            .all(|name| !Expr::concat(linear[..names.len().pow(2)].to_vec()).contains(name));
        let raw = |likelihood: &Expr| {
            world
                .parameters()
                .iter()
                .map(|parameter| likelihood.derivative(parameter))
                .collect::<Vec<_>>()
        };
        let raw = self.likelihood.as_ref().map(raw).unwrap_or_default();
        let confirm = |sample: &Sample| {
            // Named means come out of the first step of Newton's method, and the rest out of the second.
            let mut solved = Vector::zeros(names.len());
            for _ in 0..if is_linear { 1 } else { 3 } {
                let at = with(&solved).substitute(&Expr::concat(linear.clone()));
                let means = Matrix::from_vec(
                    names.len(),
                    names.len() + 1,
                    sample.sums(at.parts(), &[])?.mean,
                );
                solved -= solve(
                    &means.columns(0, names.len()).into_owned(),
                    &means.column(names.len()).into_owned(),
                );
            }
            let mut values = with(&solved);
            let evaluated: Vec<Expr> =
                entries.iter().map(|entry| values.substitute(entry)).collect();
            let gap =
                Self::gap(sample, evaluated.iter().cloned().zip(request.derived.iter().cloned()))?;
            let of_scores = Self::gap(
                sample,
                scores.iter().map(|score| values.substitute(score)).zip(raw.iter().cloned()),
            )?;
            let quantities = solved.iter().map(|&value| Quantity { value, scale: solved.amax() });
            Ok((
                (gap, of_scores, evaluated, solved.clone()),
                quantities.chain([Quantity { value: gap, scale: 1.0 }]).collect(),
            ))
        };
        let others = request.equation.map_or(Ok(vec![]), |named| world.perturbed(&named.expr))?;
        let (gap, of_scores, evaluated, solved) = settle(
            &self.rule(&others)?,
            &if names.is_empty() { self.goal(1e-4).briefly() } else { self.goal(1e-9) },
            &confirm,
        )?
        .result;
        if gap > GAPS[0] + 100.0 * relative_error * relative_error.max(1e-3)
            || evaluated.len() != request.derived.len()
        {
            return Ok(None);
        }
        let known =
            [world.values(), names.iter().cloned().zip(solved.iter().copied()).collect()].concat();
        let agrees = |formula: &Vec<Vec<Expr>>, numbers: Option<&Matrix>| {
            let values = scalars(formula.concat())
                .and_then(|cells| evaluate(&cells, &known))
                .unwrap_or_default();
            numbers.filter(|numbers| numbers.len() == values.len()).is_some_and(|numbers| {
                let gap = (Matrix::from_row_slice(numbers.nrows(), numbers.ncols(), &values)
                    - numbers)
                    .amax();
                // Where all should be zero, rounding has no other scale to be measured against.
                gap <= (1e-7 + 100.0 * relative_error)
                    * numbers.amax().max(if values.iter().all(|&value| value == 0.0) {
                        1e-2
                    } else {
                        0.0
                    })
            })
        };
        let (mut rest, parameters) =
            (solved.as_slice(), world.model().parameters().map(|parameter| parameter.name.clone()));
        let mut values_of = |name: &Coefficient| {
            rest.split_off(..world.instance.symbolic(&name.variable).len())
                .unwrap_or_default()
                .to_vec()
        };
        Ok(Some(Formulas {
            scores: parameters.zip(closed.scores).filter(|_| of_scores <= GAPS[0]).collect(),
            projection: closed.projection.filter(|formula| {
                request.equation.is_some() || agrees(formula, projection.coefficient.as_ref())
            }),
            information: closed
                .information
                .filter(|formula| agrees(formula, Some(&projection.information))),
            bound: closed.bound.filter(|formula| agrees(formula, Some(&projection.bound))),
            entries: plan::entries(&world.instance, &Expr::concat(closed.efficient)),
            coefficients: closed
                .named
                .into_iter()
                .map(|name| (name.clone(), values_of(&name)))
                .collect(),
            evaluated,
            ..Formulas::default()
        }))
    }
}

/// A solution of a square system that may be singular.
fn solve(matrix: &Matrix, right: &Vector) -> Vector {
    if matrix.is_empty() || !matrix.iter().all(|entry| entry.is_finite()) {
        return right * f64::NAN;
    }
    let exact = matrix.clone().full_piv_lu().solve(right);
    exact.unwrap_or_else(|| {
        crate::linalg::Spectrum::new(&(matrix.transpose() * matrix), 1e-14).inverse()
            * matrix.transpose()
            * right
    })
}
