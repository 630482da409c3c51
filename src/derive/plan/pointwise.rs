//! Functions that enter a log-density or a log-hazard at one point each: project conditionally on
//! their arguments. For a hazard, that is among those who have the event.

use super::super::iterated::{has_moving_jumps, is_function_of, only_call};
use super::builder::{Along, Builder, nested};
use super::{Draft, Structure};
use crate::expr::{Expr, Role, Set};
use crate::model::{Factor, Form, Kind};

pub fn draft(builder: &mut Builder) -> Option<Draft> {
    let model = builder.instance.model;
    let zeros = vec![Expr::from(0.0); builder.instance.parameters.len()];
    let mut draft = Draft::new(Structure::Pointwise, zeros.clone(), zeros);
    let add = |sums: &mut Vec<Expr>, terms: &[Expr]| {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = &*sum + term)
    };
    for function in model.with_role(Role::Function) {
        let users =
            model.factors.iter().filter(|factor| factor.log_density.contains_call(&function.name));
        (function.kind == Kind::Function && users.count() <= 1).then_some(())?;
    }
    for factor in &model.factors {
        let Form::Hazard { entry } = &factor.form else {
            let (scores, left) = project(builder, factor, &model.log_factor(factor), &1.0.into())?;
            add(&mut draft.scores, &scores);
            add(&mut draft.equations, &left);
            continue;
        };
        let (time, event) = (&factor.variables[0], &factor.variables[1]);
        let (slopes, left) = project(builder, factor, &factor.log_density, event)?;
        let at_risk = Set::interval(entry.clone().unwrap_or(0.0.into()), time);
        let against_martingale = |integrand: &Expr| {
            let compensator = factor.log_density.log_mass(time, &at_risk).exp()
                * integrand.mean_over(time, &at_risk, &factor.log_density);
            event * integrand - compensator
        };
        add(&mut draft.scores, &slopes.iter().map(against_martingale).collect::<Vec<_>>());
        add(&mut draft.equations, &left.iter().map(against_martingale).collect::<Vec<_>>());
        draft.structure = Structure::Hazard;
        draft.integrands = if model.factors.len() == 1 { left } else { vec![] };
    }
    Some(draft)
}

/// The slopes of `term` in the finite parameters, and what is left of them.
fn project(
    builder: &mut Builder,
    factor: &Factor,
    term: &Expr,
    weight: &Expr,
) -> Option<(Vec<Expr>, Vec<Expr>)> {
    let is_hazard = matches!(factor.form, Form::Hazard { .. });
    let outcomes = if is_hazard { vec![] } else { factor.variables.clone() };
    let functions = builder
        .instance
        .model
        .with_role(Role::Function)
        .filter(|function| term.contains_call(&function.name));
    let calls =
        nested(functions.map(|function| only_call(&function.name, term)).collect::<Option<_>>()?)?;
    let is_pointwise = |call: &Expr| {
        !call.has(Role::Local) && !outcomes.iter().any(|outcome| call.contains(outcome))
    };
    calls.iter().all(is_pointwise).then_some(())?;

    let scores = builder.slopes(term);
    let mut left = scores.clone();
    let raw: Vec<Expr> =
        calls.iter().map(|call| builder.simplify(&term.derivative(call))).collect();
    left.extend(raw.iter().rev().cloned());
    for (call, raw) in calls.iter().zip(&raw) {
        let mut direction = left.pop()?;
        let mut energy = weight * direction.pow(2.0);
        if is_hazard {
            direction = builder.essential(&direction, call.args());
            energy = builder.simplify(&(weight * direction.pow(2.0)));
        } else if direction == *raw {
            // The information is also minus the second derivative, which is often free of the outcome.
            let curvature = builder.simplify(&-raw.derivative(call));
            let mean = builder
                .means
                .algebra
                .expectation(builder.instance.model, &curvature)
                .unwrap_or(curvature);
            energy = Some(mean)
                .filter(|mean| is_function_of(mean, &factor.given) && !has_moving_jumps(raw))
                .unwrap_or(energy);
        }
        let along = Along { direction, weight: weight.clone(), energy, outcomes: outcomes.clone() };
        left = left.iter().map(|score| builder.residual(score, &along, call.args())).collect();
    }
    Some((scores, left))
}
