//! Expressions that call unknown functions in; the same with those calls rewritten out.

use super::super::tangent::calls_of;
use crate::algebra::Algebra;
use crate::diagnostic::Result;
use crate::expr::{Expr, Op, Range, Rewriter, Role, Symbol, nodes};

/// Replaces the calls that `rule` accepts, those within arguments first.
pub fn replace_calls(
    expr: &Expr,
    mut rule: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<Expr> {
    let mut rewriter = Rewriter::default();
    for call in nodes(std::slice::from_ref(expr), |node| node.has(Role::Function)) {
        if call.callee().is_some() {
            let inner = rewriter.rebuild(&call, &|_, _| None);
            rewriter.replace(call, rule(&inner)?.unwrap_or(inner));
        }
    }
    Ok(rewriter.substitute(expr))
}

/// How often a call is differentiated in each argument.
pub fn orders(call: &Expr) -> &[u8] {
    if let Op::Call(_, orders) = call.op() { orders } else { &[] }
}

/// The value of a call if its function is `body` in `locals`.
pub fn apply(call: &Expr, locals: &[Expr], body: &Expr) -> Expr {
    let along = |body: Expr, (local, &order): (&Expr, &u8)| {
        (0..order).fold(body, |b, _| b.derivative(local))
    };
    let body = locals.iter().zip(orders(call)).fold(body.clone(), along);
    Rewriter::replacing(locals.iter().cloned().zip(call.args().iter().cloned())).substitute(&body)
}

/// A density's derivative over the density, from its `score` as an expression in `local`.
pub fn density_ratio(call: &Expr, local: &Expr, score: &Expr) -> Expr {
    let next = |ratio: Expr, _| ratio.derivative(local) + ratio * score;
    (0..orders(call)[0]).fold(Expr::from(1.0), next).replace(local, &call.args()[0])
}

/// Whether a density enters only through ratios of its derivatives at the same point.
pub fn is_scale_free(expr: &Expr, density: &str) -> bool {
    let scaled = |call: Expr| {
        let factor = Expr::local("scale", call.args()[0].digest(), Range::POSITIVE);
        (call.clone(), call * factor)
    };
    let calls = calls_of(density, std::slice::from_ref(expr));
    let plain = nodes(std::slice::from_ref(expr), |node| node.callee().is_none());
    // What has no call in it may be any size, and plays no part.
    let inert = plain.iter().filter(|node| *node.op() == Op::Dot && !node.has(Role::Function));
    let mut short = Rewriter::replacing(
        inert.map(|n| (n.clone(), Expr::local("dot", n.digest(), Range::REAL))),
    );
    let difference = Rewriter::replacing(calls.into_iter().map(scaled)).substitute(expr) - expr;
    Algebra::default().is_zero(&short.substitute(&difference))
}

/// A call of the function `f'/f`.
pub fn score_of(density: &str, argument: &Expr) -> Expr {
    let (name, role, range) = (format!("{density}'/{density}"), Role::Function, Range::REAL);
    let symbol = Symbol { name, role, shape: None, range, serial: 2 };
    Expr::make(Op::Call(symbol.into(), vec![0]), vec![argument.clone()])
}
