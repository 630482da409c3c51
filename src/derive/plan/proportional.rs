//! A model in; its baseline, strata and relative risk out, if its hazard is a product of the two.

use crate::Model;
use crate::expr::{Binary, Expr, Op, Role, Unary, deep, nodes};
use crate::model::{Factor, Form, Kind};

/// The observed names of a `hazard` statement.
#[derive(Clone)]
pub struct Clock {
    pub time: Expr,
    pub event: Expr,
    pub entry: Option<Expr>,
}

impl Clock {
    pub fn of(factor: &Factor) -> Option<Self> {
        let Form::Hazard { entry } = &factor.form else { return None };
        let (time, event) = (factor.variables[0].clone(), factor.variables[1].clone());
        Some(Self { time, event, entry: entry.clone() })
    }
}

/// Whether a model has a hazard and an unknown function.
pub fn has_unknown_hazard(model: &Model) -> bool {
    model.factors.iter().any(|factor| Clock::of(factor).is_some())
        && model.with_role(Role::Function).next().is_some()
}

/// The hazard `baseline(time, strata...) * exp(log_risk)`.
pub struct Proportional {
    pub clock: Clock,
    pub baseline: Expr,
    pub log_risk: Expr,
}

impl Proportional {
    pub fn find(model: &Model) -> Option<Self> {
        let [factor] = &model.factors[..] else { return None };
        let (clock, log_hazard) = (Clock::of(factor)?, &factor.log_density);
        let is_alone = model.restrictions.is_empty() && model.losses.is_empty();
        let is_always = factor.variables.iter().all(|own| model.condition(own).is_none());
        (is_alone && is_always && !log_hazard.has(Role::Latent)).then_some(())?;
        let is_stratum = |arg: &Expr| !arg.has_parameters() && !arg.contains(&clock.time);
        nodes(std::slice::from_ref(log_hazard), |_| true).into_iter().find_map(|call| {
            let Op::Call(function, orders) = call.op() else { return None };
            let is_baseline = model.declaration(&call)?.kind == Kind::Function
                && orders.iter().all(|&order| order == 0)
                && call.args().contains(&clock.time)
                && call.args().iter().all(|arg| *arg == clock.time || is_stratum(arg));
            let log_risk = without(log_hazard, &call, Scale::Log).filter(|_| is_baseline)?;
            (!log_risk.contains_call(&function.name)).then(|| Self {
                clock: clock.clone(),
                baseline: call.clone(),
                log_risk,
            })
        })
    }

    /// The baseline's other arguments.
    pub fn other_arguments(&self) -> impl Iterator<Item = &Expr> {
        self.baseline.args().iter().filter(|arg| **arg != self.clock.time)
    }
}

/// Whether an expression is a factor of the hazard, or a term of its log.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Plain,
    Log,
}

/// What is left of `expr` when a factor or term that depends on `call` alone is taken out.
fn without(expr: &Expr, call: &Expr, scale: Scale) -> Option<Expr> {
    let rest = expr.replace(call, Expr::local("baseline", 0, call.range()));
    if !rest.is_random() && !rest.has_parameters() {
        return Some(f64::from(scale == Scale::Plain).into());
    }
    let inner = |arg: &Expr, scale: Scale| deep(|| without(arg, call, scale));
    match (scale, expr.op(), expr.args()) {
        (Scale::Log, Op::Unary(Unary::Log), [a]) => Some(inner(a, Scale::Plain)?.log()),
        (Scale::Log, Op::Unary(Unary::Neg), [a]) => Some(-inner(a, scale)?),
        (Scale::Plain, Op::Unary(Unary::Exp), [a]) => Some(inner(a, Scale::Log)?.exp()),
        (Scale::Log, Op::Binary(op @ (Binary::Add | Binary::Sub)), [a, b])
        | (Scale::Plain, Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) => {
            match (a.contains(call), b.contains(call)) {
                (true, false) => Some(inner(a, scale)?.binary(*op, b)),
                (false, true) => Some(a.binary(*op, inner(b, scale)?)),
                _ => None,
            }
        }
        _ => None,
    }
}
