//! Proofs that an equation is unbiased and orthogonal at every law in a model: by closed-form
//! expectations for finite nuisances, and by iterated expectations for functions.

use super::iterated::{Iterated, has_moving_jumps, is_function_of};
use super::learned::Learned;
use super::tangent::calls_of;
use crate::algebra;
use crate::expr::{Differentiator, Expr, Op, Range, Role, Symbol};
use crate::model::{Model, Restriction};

#[derive(Default)]
pub struct Proof {
    pub is_unbiased: bool,
    /// Whether every derivative of the mean, up to the order asked for, is proved to be zero.
    pub is_orthogonal: bool,
    /// The derivative in each nuisance for which it was found and is not zero. That in a function
    /// is the mean of this expression in the direction `h`.
    pub derivatives: Vec<(String, Expr)>,
}

/// `learned` are the further names that `equation` uses, which count as nuisances too.
pub fn prove(model: &Model, equation: &Expr, learned: &[Learned], order: usize) -> Proof {
    let closed = (learned.is_empty() && !equation.has(Role::Function))
        .then(|| algebra::prove(model, equation, order));
    let closed_form =
        |name: &str| closed.as_ref()?.derivatives.iter().find(|pair| pair.0 == name)?.1.clone();
    let mut means = Iterated::new(model);
    for item in learned {
        let fact = item.restriction(&mut means.algebra).map(|expr| Restriction {
            expr,
            given: item.name.args().to_vec(),
            span: model.variables[0].span.clone(),
        });
        means.facts.extend(fact);
    }
    means.facts.sort_by_key(|fact| std::cmp::Reverse(fact.given.len()));
    let is_closed_zero =
        closed.as_ref().and_then(|closed| closed.mean.as_ref()).is_some_and(|mean| mean.is(0.0));
    let mut proof = Proof {
        is_unbiased: is_closed_zero
            || equation.parts().iter().all(|part| means.has_mean_zero(part)),
        is_orthogonal: true,
        derivatives: vec![],
    };

    let declared = model
        .variables
        .iter()
        .filter(|v| matches!(v.role, Role::Nuisance | Role::Function))
        .map(|v| (v.name.clone(), v.expr.clone()));
    let nuisances: Vec<(String, Expr)> =
        declared.chain(learned.iter().map(|item| (item.label(), item.name.clone()))).collect();
    let is_smooth = !has_moving_jumps(equation);
    for (position, (name, nuisance)) in nuisances.iter().enumerate() {
        let first = along(equation, nuisance, "h");
        let is_absent = first.is(0.0)
            && (is_smooth || !equation.contains(nuisance) && !equation.contains_call(name));
        let known = closed_form(name);
        if !(is_absent
            || known.as_ref().is_some_and(|form| form.is(0.0))
            || is_smooth && first.parts().iter().all(|part| means.has_mean_zero(part)))
        {
            proof.is_orthogonal = false;
            let reduced = (is_smooth && nuisance.callee().is_some() && first.shape().is_none())
                .then(|| reduced(&mut means, &first, nuisance));
            proof.derivatives.extend(known.or(reduced).map(|formula| (name.clone(), formula)));
        }
        for (other_name, other) in nuisances[position..].iter().filter(|_| order == 2 && !is_absent)
        {
            let is_zero =
                closed_form(&format!("{name}, {other_name}")).is_some_and(|form| form.is(0.0));
            let is_smooth = is_smooth && !has_moving_jumps(&first);
            proof.is_orthogonal &= is_zero
                || is_smooth
                    && along(&first, other, "k")
                        .parts()
                        .iter()
                        .all(|part| means.has_mean_zero(part));
        }
    }
    proof
}

/// The derivative of `expr` when `nuisance` moves in an arbitrary direction named `direction`.
fn along(expr: &Expr, nuisance: &Expr, direction: &str) -> Expr {
    let symbol =
        |role, shape| Symbol { name: direction.into(), role, shape, range: Range::REAL, serial: 3 };
    let Some(function) = nuisance.callee() else {
        return Differentiator::along([(
            nuisance.clone(),
            Expr::variable(symbol(Role::Nuisance, nuisance.shape().clone())),
        )])
        .of(expr);
    };
    let seed = |call: Expr| match call.op() {
        Op::Call(_, orders) => (
            call.clone(),
            Expr::make(
                Op::Call(symbol(Role::Function, None).into(), orders.clone()),
                call.args().to_vec(),
            ),
        ),
        _ => (call, 0.0.into()),
    };
    Differentiator::along(
        calls_of(&function.name, std::slice::from_ref(expr)).into_iter().map(seed),
    )
    .of(expr)
}

/// The derivative in terms of the function's own arguments, if the restrictions allow.
fn reduced(means: &mut Iterated, derivative: &Expr, function: &Expr) -> Expr {
    let reduced = means.reduce(derivative, function.args());
    if is_function_of(&reduced, function.args()) {
        reduced
    } else {
        means.algebra.simplify(derivative)
    }
}
