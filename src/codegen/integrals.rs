//! Scalar graphs with integrals in; graphs that call a quadrature rule, and its integrands, out.

use std::sync::Arc;

use super::vectors::is_input;
use crate::diagnostic::{Error, Result};
use crate::expr::{
    Binary, Expr, Integral, LandmarkKind, Op, Piece, PieceKind, Range, Rewriter, Role, Symbol,
    Uses, landmarks, nodes,
};
use crate::limits::NESTED_INTEGRALS;

/// The names of the two rules in the templates.
const RULES: [&str; 2] = ["integrate", "add_up"];
const MOST_EDGES: usize = 32;

/// The log weight and the bodies of the integrals that share their nodes.
#[derive(PartialEq)]
pub struct Integrand {
    pub variable: Expr,
    /// What does not vary inside the integral, and so is handed to it.
    pub captured: Vec<Expr>,
    pub outputs: Vec<Expr>,
}

/// One result of a rule. Its arguments are the two ends and then what the integrand captures.
#[derive(Clone, Copy, PartialEq)]
pub struct RuleCall {
    pub rule: &'static str,
    pub integrand: usize,
    /// 0 is the log mass, and the means follow.
    pub output: usize,
    pub count: usize,
}

impl RuleCall {
    pub fn of(node: &Expr) -> Option<Self> {
        let symbol = node.callee()?;
        let rule = RULES.into_iter().find(|rule| *rule == symbol.name)?;
        let [integrand, output, count] =
            [40, 20, 0].map(|at| (symbol.serial >> at & 0xf_ffff) as usize);
        Some(Self { rule, integrand, output, count })
    }

    pub fn node(self, args: Vec<Expr>) -> Expr {
        let serial = (self.integrand as u64) << 40 | (self.output as u64) << 20 | self.count as u64;
        let (name, role, range) = (self.rule.into(), Role::Local, Range::REAL);
        Expr::make(
            Op::Call(Arc::new(Symbol { name, role, shape: None, range, serial }), vec![]),
            args,
        )
    }
}

/// Replaces the integrals of `exprs`, from the innermost, and adds to `integrands`.
pub fn lift(mut exprs: Vec<Expr>, integrands: &mut Vec<Integrand>) -> Result<Vec<Expr>> {
    for _ in 0..=2 * NESTED_INTEGRALS {
        let all = nodes(&exprs, |_| true);
        let integrals: Vec<&Expr> = all.iter().filter(|n| n.as_integral().is_some()).collect();
        if integrals.is_empty() {
            return Ok(exprs);
        }
        let mut nests = Uses::any_of(integrals.iter().copied());
        let mut waiting = integrals.clone();
        waiting.retain(|node| !node.args().iter().any(|arg| nests.test(arg)));
        let mut pairs = vec![];
        while let Some(first) = waiting.first().copied() {
            // An integral that is the same in every row must not wait for one that is not.
            let key = |node: &Expr| (node.as_integral().map(|it| it.log_mass()), node.is_random());
            let group: Vec<&Expr>;
            (group, waiting) = waiting.into_iter().partition(|node| key(node) == key(first));
            pairs.extend(replace(&group, integrands)?);
        }
        let mut rewriter = Rewriter::replacing(pairs);
        exprs = exprs.iter().map(|expr| rewriter.substitute(expr)).collect();
    }
    Err(Error::refusal("the model nests too many numerical integrals"))
}

/// Each of `group`, which share their weights, with what computes it.
fn replace(group: &[&Expr], integrands: &mut Vec<Integrand>) -> Result<Vec<(Expr, Expr)>> {
    let views: Vec<Integral> = group.iter().filter_map(|node| node.as_integral()).collect();
    let (variable, set) = (views[0].variable, views[0].set());
    let bodies = views.iter().filter_map(|view| view.body);
    let outputs: Vec<Expr> = [views[0].log_weight].into_iter().chain(bodies).cloned().collect();
    let mut varies = Uses::any_of([variable]);
    let mut captured = nodes(&outputs, |node| !is_input(node) && varies.test(node));
    captured.retain(|node| !varies.test(node) && node.constant().is_none());
    let own = Integrand { variable: variable.clone(), captured, outputs };
    let integrand = integrands.iter().position(|other| *other == own).unwrap_or(integrands.len());
    let call = |rule, low: &Expr, high: &Expr| -> Vec<Expr> {
        let args = [&[low.clone(), high.clone()], &own.captured[..]].concat();
        let result = |output| {
            RuleCall { rule, integrand, output, count: own.outputs.len() }.node(args.clone())
        };
        (0..own.outputs.len()).map(result).collect()
    };
    let mut parts: Vec<Vec<Expr>> = vec![];
    for piece in &set.0 {
        match piece.kind {
            PieceKind::Point => {
                parts.push(own.outputs.iter().map(|o| o.replace(variable, &piece.low)).collect());
            }
            PieceKind::Integers => parts.push(call(RULES[1], &piece.low, &piece.high)),
            PieceKind::Interval => {
                let cuts = cuts(piece, &own)?;
                parts.extend(cuts.windows(2).map(|ends| call(RULES[0], &ends[0], &ends[1])));
            }
        }
    }
    let results = combine(parts);
    if integrand == integrands.len() {
        integrands.push(own);
    }
    let mut means = results[1..].iter();
    let pair = |(node, view): (&&Expr, &Integral)| {
        let result = view.body.and_then(|_| means.next()).unwrap_or(&results[0]);
        ((*node).clone(), result.clone())
    };
    Ok(group.iter().zip(&views).map(pair).collect())
}

/// The ends of an interval and the kinks between them, in order, since the rule needs a smooth
/// integrand.
fn cuts(piece: &Piece, integrand: &Integrand) -> Result<Vec<Expr>> {
    let variable = &integrand.variable;
    let mut edges: Vec<Expr> = vec![];
    for mark in landmarks(&integrand.outputs) {
        if mark.kind != LandmarkKind::Edge || !mark.switch.contains(variable) {
            continue;
        } else if mark.switch.degree(variable) != Some(1) || edges.len() == MOST_EDGES {
            return Err(Error::refusal(format!(
                "generated code cannot locate the kinks of the integral over `{}`",
                variable.name()
            ))
            .help(format!("it handles {MOST_EDGES} kinks, each linear in the variable")));
        }
        let slope = mark.switch.derivative(variable).replace(variable, 0.0);
        let root = slope.equals(0.0).select(0.0, -mark.switch.replace(variable, 0.0) / &slope);
        let mut edge = root.binary(Binary::Max, &piece.low).binary(Binary::Min, &piece.high);
        if !edges.contains(&edge) {
            for earlier in &mut edges {
                (*earlier, edge) =
                    (earlier.binary(Binary::Min, &edge), earlier.binary(Binary::Max, &edge));
            }
            edges.push(edge);
        }
    }
    Ok([vec![piece.low.clone()], edges, vec![piece.high.clone()]].concat())
}

/// The log mass and the means over a union, from those over its parts.
fn combine(mut parts: Vec<Vec<Expr>>) -> Vec<Expr> {
    if parts.len() == 1 {
        return parts.swap_remove(0);
    }
    let top =
        parts.iter().fold(Expr::from(f64::MIN), |top, part| top.binary(Binary::Max, &part[0]));
    let mass = |part: &[Expr]| (&part[0] - &top).exp();
    let total: Expr = parts.iter().map(|part| mass(part)).sum();
    let mean = |output: usize| {
        let share = |part: &Vec<Expr>| {
            mass(part).equals(0.0).select(0.0, mass(part) / &total * &part[output])
        };
        parts.iter().map(share).sum()
    };
    [&top + total.log()].into_iter().chain((1..parts[0].len()).map(mean)).collect()
}
