//! A model with finite nuisances in, formulas for its efficient score or a repaired equation out.

use super::atom::Kind;
use super::expectation::Means;
use super::layout::{Product, length, sum_of};
use super::ratio::Ratio;
use super::{Algebra, BUDGET};
use super::{moment_model, projection};
use crate::expr::{Binary, Expr, Op, Range, Role, Shape, Size, Symbol, Unary, nodes};
use crate::model::{Instance, Model};

/// The most entries of a vector that each get a formula of their own.
const MOST_ENTRIES: usize = 16;

/// Formulas in the model's names, with its `let` names expanded.
#[derive(Clone, Debug, Default)]
pub struct ClosedForm {
    /// The score of each declared target, and then of each nuisance. A moment model has none.
    pub scores: Vec<Expr>,
    /// For each component, the multiple of each nuisance score that is subtracted. It is there if
    /// all are scalars and it is unique, and its entries may be `named`. In the second order, the
    /// pairs of nuisances (1, 1), (2, 1), (2, 2), ... follow.
    pub projection: Option<Vec<Vec<Expr>>>,
    /// One for each declared target, or for each listed part of an equation.
    pub efficient: Vec<Expr>,
    /// By entries of the targets. An equation has neither this nor the bound.
    pub information: Option<Vec<Vec<Expr>>>,
    pub bound: Option<Vec<Vec<Expr>>>,
    /// The constants in `efficient` that have no closed form.
    pub named: Vec<Coefficient>,
}

/// A fresh nuisance, defined by `E[restriction] = 0`. The two have the same shape, and the
/// restrictions are linear in all such nuisances together.
#[derive(Clone, Debug)]
pub struct Coefficient {
    pub variable: Expr,
    pub restriction: Expr,
}

/// The efficient score of a likelihood, or of restrictions and losses, but not of a mix of the two.
/// `instance` gives the sizes where each entry of a vector needs its own formula.
pub fn efficient_score(model: &Model, instance: Option<&Instance>) -> Option<ClosedForm> {
    derive(model, instance, None, 1)
}

/// An unbiased `equation`, less the smallest multiple of the nuisance scores that has its derivative.
pub fn repair(model: &Model, instance: Option<&Instance>, equation: &Expr) -> Option<ClosedForm> {
    derive(model, instance, Some(equation), 1)
}

/// The score, or an unbiased equation, made orthogonal to the second order. It needs a likelihood
/// with scalar nuisances.
pub fn second_order(
    model: &Model,
    instance: Option<&Instance>,
    equation: Option<&Expr>,
) -> Option<ClosedForm> {
    derive(model, instance, equation, 2)
}

fn derive(
    model: &Model,
    instance: Option<&Instance>,
    equation: Option<&Expr>,
    order: u8,
) -> Option<ClosedForm> {
    model.require_finite().ok()?;
    let mut algebra = Algebra::default();
    let means = Means::new(&mut algebra, model);
    let parts =
        equation.map(|equation| equation.parts().iter().map(|part| means.written(part)).collect());
    let coarse = keeping_sums(&means);
    let mut task = Task { algebra, coarse, means, instance, named: vec![], taken: vec![] };
    let has_moments = !model.restrictions.is_empty() || !model.losses.is_empty();
    let form = match (model.factors.is_empty(), has_moments, order) {
        (false, false, _) => projection::derive(&mut task, parts, order),
        (true, true, 1) => moment_model::derive(&mut task, parts),
        _ => None,
    }?;
    Some(ClosedForm { named: task.named, ..form })
}

/// A context in which the model's inner sums, such as its residuals, are atoms.
fn keeping_sums(means: &Means) -> Algebra {
    let mut algebra = Algebra::with_work(BUDGET / 4);
    let losses = means.model.losses.iter().map(|loss| loss.expr.clone());
    let moments = means.model.restrictions.iter().map(|restriction| restriction.expr.clone());
    let roots: Vec<Expr> = losses.chain(moments).chain(means.log_likelihood.clone()).collect();
    let is_sum = |node: &Expr| matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub));
    for node in nodes(&roots, |_| true).iter().filter(|node| !is_sum(node)) {
        for sum in
            node.args().iter().filter(|arg| is_sum(arg) && arg.is_random() && arg.has_parameters())
        {
            algebra.atom(sum.clone(), Kind::Opaque, None);
        }
    }
    algebra
}

/// A derivation in progress.
pub struct Task<'a> {
    pub algebra: Algebra,
    coarse: Algebra,
    pub means: Means<'a>,
    instance: Option<&'a Instance<'a>>,
    named: Vec<Coefficient>,
    taken: Vec<String>,
}

impl Task<'_> {
    /// The shorter of the forms with and without the model's sums multiplied out.
    pub fn simplify(&mut self, expr: &Expr) -> Expr {
        let (fine, coarse) = (self.algebra.tidy(expr), self.coarse.tidy(expr));
        if fine == *expr || coarse != *expr && length(&coarse) < length(&fine) {
            coarse
        } else {
            fine
        }
    }

    /// The number of entries of a vector, if it is known and small.
    pub fn length(&self, vector: &Expr) -> Option<usize> {
        let size = Size::of(vector.shape());
        size.known().or_else(|| size.resolve(&self.instance?.sizes)).filter(|&n| n <= MOST_ENTRIES)
    }

    /// A nuisance whose name the model does not use: a letter, and the labels that tell it apart.
    pub fn fresh(&mut self, labels: &[&str], shape: &Shape) -> Expr {
        let code = self.means.model.source.text.lines().filter_map(|line| line.split('#').next());
        let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let labels = labels.iter().filter(|label| !label.is_empty());
        let suffix: String =
            labels.map(|label| format!("_{}", label.replace(['[', ']'], ""))).collect();
        let stems = ["a", "c", "h", "k"]
            .map(String::from)
            .into_iter()
            .chain((1..).map(|n| format!("a{n}")));
        let is_free =
            |name: &String| !self.taken.contains(name) && words.clone().all(|word| word != name);
        let name = stems.map(|stem| stem + &suffix).find(is_free).unwrap_or_default();
        self.taken.push(name.clone());
        let (role, range) = (Role::Nuisance, Range::REAL);
        Expr::variable(Symbol { name, role, shape: shape.clone(), range, serial: 0 })
    }

    pub fn define(&mut self, variable: &Expr, restriction: &Expr) {
        let short = self.simplify(restriction);
        let is_named = |e: &Expr| e.variables().iter().any(|v| self.taken.contains(&v.name()));
        let bare = self.algebra.attempt(|algebra| {
            // A constant factor does not change what has mean zero.
            let ratio = algebra.normal(&short).filter(|ratio| !ratio.is_zero())?;
            let mut kept = Ratio::number(1);
            for (factor, power) in algebra.factors(&ratio)?.1 {
                let expr = algebra.written_out(&factor)?;
                if expr.is_random() || is_named(&expr) {
                    kept = algebra.times_power(&kept, &factor, power)?;
                }
            }
            algebra.present(&kept).filter(|bare| bare.tree_size() < short.tree_size())
        });
        let best = bare.unwrap_or(short);
        let restriction =
            best.as_unary(Unary::Neg).unwrap_or(&best).clone().broadcast(variable.shape());
        self.named.push(Coefficient { variable: variable.clone(), restriction });
    }

    /// `first - sum(coefficient*term)`, which keeps that form unless another is clearly shorter.
    pub fn remainder(&mut self, first: &Expr, terms: &[(Expr, Expr)]) -> Expr {
        let multiple = |(coefficient, term): &(Expr, Expr)| match term.shape() {
            Some(_) => coefficient.dot(term),
            None if coefficient.is(0.0) => 0.0.into(),
            None => Product::of([coefficient.clone(), term.clone()]),
        };
        let multiples: Vec<Expr> = terms.iter().map(|t| self.if_shorter(multiple(t))).collect();
        let parts: Vec<Expr> =
            [first.clone()].into_iter().chain(multiples.iter().map(|m| -m)).collect();
        if terms.is_empty() {
            self.simplify(first)
        } else {
            self.if_shorter(sum_of(&parts).broadcast(first.shape()))
        }
    }

    fn if_shorter(&mut self, expr: Expr) -> Expr {
        let short = self.simplify(&expr);
        if 6 * length(&short) <= 5 * length(&expr) { short } else { expr }
    }
}

/// One expression for each of `wholes`, from one for each of their parts.
pub fn regrouped(wholes: &[Expr], parts: Vec<Expr>) -> Vec<Expr> {
    let mut parts = parts.into_iter();
    let whole = |whole: &Expr| {
        let mut own: Vec<Expr> = parts.by_ref().take(whole.parts().len()).collect();
        if whole.shape().is_some() { Expr::concat(own) } else { own.swap_remove(0) }
    };
    wholes.iter().map(whole).collect()
}
