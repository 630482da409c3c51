//! A moment that is a functional of regressions: add each regression's residual times the Riesz
//! representer of the moment's derivative in it.

use super::super::iterated::{has_moving_jumps, is_function_of, only_call};
use super::super::learned::Loss;
use super::super::tangent::calls_of;
use super::builder::{Along, Builder};
use crate::expr::{Binary, Expr, Op, Range, Role};
use crate::model::Restriction;

/// An unknown function at its declared arguments, and a restriction that pins it down there.
pub type Definer = (Expr, Restriction);

/// The functions that some restriction defines, each after those that its restriction also uses.
/// If `exactly`, a restriction must say nothing more than that.
pub fn definers(builder: &Builder, facts: &[Restriction], exactly: bool) -> Vec<Definer> {
    let functions: Vec<_> = builder.instance.model.with_role(Role::Function).collect();
    let mut found: Vec<Definer> = vec![];
    loop {
        let is_open = |call: &Expr| found.iter().all(|definer| definer.0 != *call);
        let defines = |fact: &Restriction| {
            let open: Vec<_> = functions
                .iter()
                .filter(|f| is_open(&f.expr) && fact.expr.contains_call(&f.name))
                .collect();
            let [function] = open[..] else { return None };
            let call =
                only_call(&function.name, &fact.expr).filter(|call| *call == function.expr)?;
            // Given a switch that turns the residual off, there is still only one regression.
            let adds_nothing = |v: &Expr| {
                is_function_of(v, call.args())
                    || v.range().is_indicator() && fact.expr.replace(v, 0.0).is(0.0)
            };
            let fits = is_function_of(&call, &fact.given)
                && (!exactly || fact.given.iter().all(adds_nothing));
            (fits && fact.expr.shape().is_none() && !has_moving_jumps(&fact.expr))
                .then(|| (call, fact.clone()))
        };
        match facts.iter().find_map(defines) {
            Some(definer) => found.push(definer),
            None => return found,
        }
    }
}

/// `moment` with its derivative in each of the functions cancelled.
pub fn corrected(builder: &mut Builder, moment: &Expr, definers: &[Definer]) -> Option<Expr> {
    let mut moment = moment.clone();
    // A correction can bring in a function whose turn has passed, but then times a residual.
    for (call, restriction) in definers.iter().rev() {
        let function = &call.callee()?.name;
        if moment.contains_call(function) {
            (!has_moving_jumps(&moment)).then_some(())?;
            let slope = builder.simplify(&-restriction.expr.derivative(call));
            let representer = representer(builder, &moment, call, &slope)?;
            moment = &moment
                + match representer.as_binary(Binary::Div) {
                    Some((top, bottom)) => top * &restriction.expr / bottom,
                    None => representer * &restriction.expr,
                };
        }
    }
    let shortest = builder.simplify(&moment);
    Some(if 4 * shortest.tree_size() < 3 * moment.tree_size() { shortest } else { moment })
}

/// The function `r` of the arguments of `call` for which `E[slope*r*h]` is the derivative of the
/// mean of `moment` in the direction `h`.
fn representer(builder: &mut Builder, moment: &Expr, call: &Expr, slope: &Expr) -> Option<Expr> {
    let uses = calls_of(&call.callee()?.name, std::slice::from_ref(moment));
    let (one, given) = (Expr::from(1.0), call.args());
    // A call with constants for some discrete arguments reaches the rows that have those values.
    let switches = |other: &Expr| {
        let Op::Call(_, orders) = other.op() else { return None };
        let changed: Vec<(Expr, Expr)> = given
            .iter()
            .cloned()
            .zip(other.args().iter().cloned())
            .filter(|pair| pair.0 != pair.1)
            .collect();
        let is_discrete = |(own, value): &(Expr, Expr)| {
            own.range().whole && own.shape().is_none() && value.constant().is_some()
        };
        (orders.iter().all(|&order| order == 0) && changed.iter().all(is_discrete))
            .then_some(changed)
    };
    let Some(changes) = uses.iter().map(switches).collect::<Option<Vec<_>>>() else {
        let functional = |name: &Expr| {
            let renamed = |other: &Expr| match (name.op(), other.op()) {
                (Op::Call(symbol, _), Op::Call(_, orders)) => {
                    Expr::make(Op::Call(symbol.clone(), orders.clone()), other.args().to_vec())
                }
                _ => name.clone(),
            };
            Loss::Representer {
                functional: uses
                    .iter()
                    .map(|other| moment.derivative(other) * renamed(other))
                    .sum(),
            }
        };
        return Some(builder.name("riesz", given, Range::REAL, slope.clone(), functional));
    };
    if let ([only], None) = (&uses[..], slope.constant()) {
        let derivative = builder.simplify(&moment.derivative(only));
        let ratio = builder.simplify(&(&derivative / slope));
        if only == call && ratio.tree_size() < derivative.tree_size() {
            return Some(builder.mean(slope, &ratio, given));
        }
    }
    let mut terms = vec![];
    for (other, changed) in uses.iter().zip(changes) {
        let kept: Vec<Expr> = given
            .iter()
            .filter(|own| changed.iter().all(|pair| pair.0 != **own))
            .cloned()
            .collect();
        let weight = builder.mean(&one, &moment.derivative(other), &kept);
        if weight.is(0.0) {
            continue;
        }
        terms.push(match &changed[..] {
            [] => weight,
            [(switch, value)] if switch.range().is_indicator() => {
                let chance = builder.mean(&one, switch, &kept);
                if value.is(1.0) {
                    weight * switch / chance
                } else {
                    weight * switch.complement() / chance.complement()
                }
            }
            _ => {
                let is_there =
                    changed.iter().fold(one.clone(), |all, (own, value)| all * own.equals(value));
                weight * &is_there / builder.mean(&one, &is_there, &kept)
            }
        });
    }
    let sum: Expr = terms.into_iter().sum();
    Some(if sum.is(0.0) { sum } else { sum / builder.mean(&one, slope, given) })
}

/// The score of each finite parameter that orthogonal `moments` give: `-G' Var(m)^-1 m`, by
/// Gram-Schmidt, so that every constant has a restriction of its own.
pub fn scores(builder: &mut Builder, moments: &[Expr]) -> Vec<Expr> {
    let outcomes = builder.observed();
    let mut left: Vec<Expr> = moments.iter().rev().cloned().collect();
    let mut scores = vec![Expr::from(0.0); builder.instance.parameters.len()];
    while let Some(moment) = left.pop() {
        let square = moment.pow(2.0);
        let variance = builder.name("v", &[], Range::POSITIVE, 1.0.into(), |_| Loss::Variance {
            target: square.clone(),
        });
        for (score, slope) in scores.iter_mut().zip(builder.slopes(&-&moment)) {
            *score = &*score + builder.mean(&1.0.into(), &slope, &[]) * &moment / &variance;
        }
        let along = Along {
            direction: moment,
            weight: 1.0.into(),
            energy: square,
            outcomes: outcomes.clone(),
        };
        left = left.iter().map(|other| builder.residual(other, &along, &[])).collect();
    }
    scores
}
