//! Restrictions in, the efficient score or a repaired equation out, with its weights named.
//!
//! With moments `m`, their variance `V` and their mean derivatives `G`, the result holds a
//! combination `a'm`. For the efficient score, `V a = G_nuisance b - G_target` and
//! `G_nuisance' a = 0`, which is `-G' V^-1 m` less its projection on the nuisance scores. For a
//! repair the target's term is absent, and `a'm` has the equation's derivative. `b` is a multiplier.

use super::closed_form::{ClosedForm, Task, regrouped};
use super::expectation::{direction, is_smooth, slope_along};
use crate::expr::{Differentiator, Expr, Op, Rewriter, Role};

/// A formula with more named constants than this tells a reader nothing.
const MOST_NAMES: usize = 36;

/// What one component is built from.
struct Component {
    label: String,
    /// The equation, or zero for a score.
    start: Expr,
    /// The derivative of each moment in the target, or zero for an equation.
    slopes: Vec<Expr>,
}

pub fn derive(task: &mut Task, equation: Option<Vec<Expr>>) -> Option<ClosedForm> {
    let moments: Vec<Expr> = task.means.restrictions().iter().map(|m| task.simplify(m)).collect();
    let [targets, nuisances] =
        [Role::Target, Role::Nuisance].map(|role| task.means.parameters(role));
    // A jump has a density in its derivative, and a constant moment has no inverse variance.
    let losses = task.means.model.losses.iter().map(|loss| &loss.expr);
    let is_regular =
        |e: &Expr| e.is_random() && targets.iter().chain(&nuisances).all(|p| is_smooth(e, p));
    let has_weights = moments.iter().chain(losses).all(is_regular);
    let wholes = equation.clone().unwrap_or(targets.clone());
    let parts: Vec<&Expr> = wholes.iter().flat_map(Expr::parts).collect();
    let has_several = parts.len() > 1 || parts.iter().any(|part| part.shape().is_some());
    let entries: usize = parts.iter().map(|part| task.length(part).unwrap_or(1)).sum();
    let has_weights = has_weights && entries * (moments.len() + nuisances.len()) <= MOST_NAMES;
    let mut results = vec![];
    for (number, part) in parts.into_iter().enumerate() {
        if equation.is_some() && is_orthogonal(task, part, &nuisances)? {
            results.push(task.simplify(part));
            continue;
        }
        let mut entries = has_weights.then(Vec::new)?;
        for position in 0..task.length(part)? {
            let entry = part.index(position);
            let shown = |label: String| if has_several { label } else { String::new() };
            let component = match equation {
                Some(_) => Component {
                    label: shown((number + position + 1).to_string()),
                    start: task.simplify(&entry),
                    slopes: vec![0.0.into(); moments.len()],
                },
                None => Component {
                    label: shown(entry.name()),
                    start: 0.0.into(),
                    slopes: moments
                        .iter()
                        .map(|m| entry_slope(task, m, part, position))
                        .collect::<Option<_>>()?,
                },
            };

            entries.push(weighted(task, &component, &moments, &nuisances));
        }
        results.push(if part.shape().is_some() { Expr::concat(entries) } else { entries.pop()? });
    }
    Some(ClosedForm { efficient: regrouped(&wholes, results), ..ClosedForm::default() })
}

/// Whether the equation is proved to need no repair; nothing if it jumps.
fn is_orthogonal(task: &mut Task, equation: &Expr, nuisances: &[Expr]) -> Option<bool> {
    nuisances.iter().all(|p| is_smooth(equation, p)).then_some(())?;
    Some(nuisances.iter().all(|p| {
        let slope = slope_along(equation, p, &direction(p, 1));
        task.means.overall(&mut task.algebra, &slope).is_some_and(|mean| mean.is(0.0))
    }))
}

/// The derivative in one entry of a parameter.
fn entry_slope(task: &mut Task, moment: &Expr, parameter: &Expr, position: usize) -> Option<Expr> {
    if parameter.shape().is_none() {
        return Some(moment.derivative(parameter));
    }
    let (along, length) = (direction(parameter, 1), task.length(parameter)?);
    let unit = Expr::concat((0..length).map(|i| f64::from(i == position).into()).collect());
    let slope = slope_along(moment, parameter, &along);
    Some(Rewriter::replacing([(along.clone(), unit)]).rewrite(&slope, &|_, node| {
        let side =
            node.args().iter().position(|arg| *arg == along).filter(|_| *node.op() == Op::Dot)?;
        Some(node.args()[1 - side].index(position))
    }))
}

fn weighted(task: &mut Task, component: &Component, moments: &[Expr], nuisances: &[Expr]) -> Expr {
    let Component { label, start, slopes } = component;
    let mut weights = vec![];
    for (number, moment) in (1..).zip(moments) {
        let number = if moments.len() > 1 { format!("{number}") } else { String::new() };
        weights.push(task.fresh(&[label, &number], moment.shape()));
    }
    let multipliers: Vec<Expr> =
        nuisances.iter().map(|p| task.fresh(&[label, &p.name()], p.shape())).collect();
    let terms = weights.iter().zip(moments).map(|(a, m)| task.simplify(&a.dot(m)));
    let combination: Expr = terms.collect::<Vec<_>>().into_iter().sum();
    let mut along =
        Differentiator::along(nuisances.iter().cloned().zip(multipliers.iter().cloned()));
    for ((weight, moment), slope) in weights.iter().zip(moments).zip(slopes) {
        let pull = task.simplify(&(slope - along.of(moment)));
        task.define(weight, &(moment * &combination + pull));
    }
    let result = task.simplify(&if start.is(0.0) { combination } else { start - combination });
    for (multiplier, nuisance) in multipliers.iter().zip(nuisances) {
        task.define(multiplier, &result.gradient(nuisance));
    }
    result
}
