//! One conditional restriction `E[r | v] = 0`: the score is `-D r / Var(r | v)` with
//! `D = E[dr/dtheta | v]`, less its weighted regression on the slope in each unknown function.

use super::super::iterated::{has_moving_jumps, is_function_of, only_call};
use super::super::learned::Loss;
use super::builder::{Along, Builder, nested};
use super::{Draft, Structure, Weights, functional};
use crate::expr::{Expr, Range, Role};
use crate::model::Restriction;

pub fn draft(builder: &mut Builder, weights: Weights) -> Option<Draft> {
    let model = builder.instance.model;
    // A likelihood can serve only as the regressions that its scores define.
    let is_only_regressions = |factor: &crate::model::Factor| {
        !factor.log_density.has(Role::Target) && !factor.log_density.has(Role::Nuisance)
    };
    model.factors.iter().all(is_only_regressions).then_some(())?;
    let facts = builder.means.facts.clone();
    let definers = functional::definers(builder, &facts, true);
    // What only defines a function says nothing of the parameters.
    let is_stated =
        |fact: &Restriction| model.factors.iter().all(|factor| factor.span != fact.span);
    let core = facts.iter().filter(|fact| {
        is_stated(fact) && definers.iter().all(|definer| definer.1.expr != fact.expr)
    });
    let (conditional, moments): (Vec<&Restriction>, Vec<&Restriction>) =
        core.partition(|fact| !fact.given.is_empty());
    match (&conditional[..], &moments[..]) {
        ([only], [])
            if !definers.iter().any(|(call, _)| {
                call.callee().is_some_and(|f| only.expr.contains_call(&f.name))
            }) =>
        {
            weighted(builder, only, weights)
        }
        ([], [_, ..]) if definers.len() == model.with_role(Role::Function).count() => {
            let entries: Vec<Expr> = moments
                .iter()
                .flat_map(|moment| super::entries(builder.instance, &moment.expr))
                .collect();
            let equations =
                entries.iter().map(|moment| functional::corrected(builder, moment, &definers));
            Some(Draft::new(Structure::Functional, equations.collect::<Option<_>>()?, vec![]))
        }
        _ => None,
    }
}

fn weighted(builder: &mut Builder, restriction: &Restriction, weights: Weights) -> Option<Draft> {
    let Restriction { expr: residual, given, .. } = restriction;
    let functions = builder
        .instance
        .model
        .with_role(Role::Function)
        .filter(|function| residual.contains_call(&function.name));
    let calls = nested(
        functions.map(|function| only_call(&function.name, residual)).collect::<Option<_>>()?,
    )?;
    let is_plain = residual.shape().is_none() && !has_moving_jumps(residual);
    (is_plain && calls.iter().all(|call| is_function_of(call, given))).then_some(())?;

    let square = residual.pow(2.0);
    let closed =
        Some(builder.means.reduce(&square, given)).filter(|mean| is_function_of(mean, given));
    let variance = closed.unwrap_or_else(|| {
        let varies_with = if weights == Weights::Learned { &given[..] } else { &[] };
        builder.name("v", varies_with, Range::POSITIVE, 1.0.into(), |_| Loss::Variance {
            target: square,
        })
    });
    let mut slopes = builder.slopes(&-residual);
    let is_known = |slope: &Expr| is_function_of(slope, given);
    let is_instrumented = weights == Weights::Stated && !slopes.iter().all(is_known);
    if is_instrumented {
        slopes.retain(is_known);
        slopes.extend(given.iter().flat_map(|own| super::entries(builder.instance, own)));
        slopes.push(1.0.into());
    }
    slopes.extend(calls.iter().rev().map(|call| -residual.derivative(call)));
    let mut left: Vec<Expr> =
        slopes.iter().map(|slope| builder.mean(&1.0.into(), slope, given)).collect();
    for call in &calls {
        let direction = builder.essential(&left.pop()?, call.args());
        let weight = Expr::from(1.0) / &variance;
        let along = Along {
            energy: builder.simplify(&(&weight * direction.pow(2.0))),
            direction,
            weight,
            outcomes: vec![],
        };
        left = left.iter().map(|slope| builder.residual(slope, &along, call.args())).collect();
    }
    left.retain(|instrument| !is_instrumented || !instrument.is(0.0));
    let equations = left.iter().map(|instrument| instrument * residual / &variance).collect();
    let structure = if is_instrumented { Structure::Instrumented } else { Structure::Restricted };
    Some(Draft::new(structure, equations, vec![]))
}
