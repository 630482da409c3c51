//! What the rules share: derivatives by entry, conditional means that are closed or else named,
//! and Gram-Schmidt.

use super::super::iterated::{Iterated, is_function_of};
use super::super::learned::{Learned, Loss};
use crate::expr::{Differentiator, Expr, Op, Range, Rewriter, Role, Size, Symbol, Unary};
use crate::model::Instance;

pub struct Builder<'a> {
    pub instance: &'a Instance<'a>,
    pub means: Iterated<'a>,
    pub learned: Vec<Learned>,
}

/// An entry of a vector expression, with the index moved in as far as it goes.
fn entry(vector: &Expr, index: usize) -> Expr {
    Rewriter::default().rewrite(vector, &|_, node| match node.op() {
        _ if node.shape().is_none() => Some(node.clone()),
        Op::Unary(_) | Op::Binary(_) | Op::If => None,
        _ => Some(node.index(index)),
    })
}

/// Every entry of an expression, still in the model's vector notation.
pub fn entries(instance: &Instance, expr: &Expr) -> Vec<Expr> {
    let length = |part: &Expr| Size::of(part.shape()).resolve(&instance.sizes).unwrap_or(1);
    expr.parts().iter().flat_map(|part| (0..length(part)).map(|index| entry(part, index))).collect()
}

impl<'a> Builder<'a> {
    pub fn new(instance: &'a Instance<'a>) -> Self {
        Self { instance, means: Iterated::new(instance.model), learned: vec![] }
    }

    pub fn simplify(&mut self, expr: &Expr) -> Expr {
        self.means.algebra.simplify(expr)
    }

    fn length(&self, expr: &Expr) -> usize {
        Size::of(expr.shape()).resolve(&self.instance.sizes).unwrap_or(1)
    }

    /// The derivative of a scalar in each entry of each finite parameter.
    pub fn slopes(&mut self, scalar: &Expr) -> Vec<Expr> {
        self.unsimplified_slopes(scalar).iter().map(|slope| self.simplify(slope)).collect()
    }

    pub fn unsimplified_slopes(&self, scalar: &Expr) -> Vec<Expr> {
        let mut slopes = vec![];
        for parameter in self.instance.model.parameters().map(|parameter| &parameter.expr) {
            for index in 0..self.length(parameter) {
                let Some(size) = parameter.shape().clone() else {
                    slopes.push(scalar.derivative(parameter));
                    continue;
                };
                let unit = Expr::make(Op::Positions(size), vec![]).equals(index as f64 + 1.0);
                let slope = Differentiator::along([(parameter.clone(), unit.clone())]).of(scalar);
                slopes.push(Rewriter::default().rewrite(&slope, &|_, node| match (
                    node.op(),
                    node.args(),
                ) {
                    (Op::Dot, [a, b]) if *a == unit || *b == unit => {
                        Some(entry(if *a == unit { b } else { a }, index))
                    }
                    (Op::Index(other), [vector]) if *vector == unit => {
                        Some(f64::from(*other == index).into())
                    }
                    _ => None,
                }));
            }
        }
        slopes
    }

    /// A new function of `given`, or a constant, whose name starts with `stem`.
    pub fn name(
        &mut self,
        stem: &str,
        given: &[Expr],
        range: Range,
        weight: Expr,
        goal: impl FnOnce(&Expr) -> Loss,
    ) -> Expr {
        let is_taken = |name: &String| {
            self.instance.model.has_name(name)
                || self.learned.iter().any(|other| other.label() == *name)
        };
        let mut names =
            [stem.to_string()].into_iter().chain((2..).map(|number| format!("{stem}{number}")));
        let role = if given.is_empty() { Role::Nuisance } else { Role::Function };
        let symbol = Symbol {
            name: names.find(|name| !is_taken(name)).unwrap_or_default(),
            role,
            shape: None,
            range,
            serial: 2,
        };
        let name = match given {
            [] => Expr::variable(symbol),
            _ => Expr::make(Op::Call(symbol.into(), vec![0; given.len()]), given.to_vec()),
        };
        self.learned.push(Learned { goal: goal(&name), name: name.clone(), weight });
        name
    }

    /// `expr` as a function of `given` times the rest.
    fn split(&mut self, expr: &Expr, given: &[Expr]) -> (Expr, Expr) {
        match self.means.algebra.collect(expr, &|atom| !is_function_of(atom, given)).as_deref() {
            Some([only]) => only.clone(),
            _ => (1.0.into(), expr.clone()),
        }
    }

    /// `expr` without the factors that are functions of `given`.
    pub fn essential(&mut self, expr: &Expr, given: &[Expr]) -> Expr {
        self.split(expr, given).1
    }

    /// The same for a weight, which must stay positive.
    fn essential_weight(&mut self, weight: &Expr, given: &[Expr]) -> Expr {
        let (factor, rest) = self.split(weight, given);
        let is_negative = factor.range().high <= 0.0 || factor.as_unary(Unary::Neg).is_some();
        if is_negative { self.simplify(&-rest) } else { rest }
    }

    /// The mean of `target` given `given`, weighted by `weight`: in closed form where the model's
    /// restrictions give it, and otherwise by name.
    pub fn mean(&mut self, weight: &Expr, target: &Expr, given: &[Expr]) -> Expr {
        let (weight, target) = (self.essential_weight(weight, given), self.simplify(target));
        let (top, bottom) =
            (self.means.reduce(&(&weight * &target), given), self.means.reduce(&weight, given));
        if is_function_of(&target, given) {
            return target;
        } else if top.is(0.0) || is_function_of(&top, given) && is_function_of(&bottom, given) {
            return self.simplify(&(top / bottom));
        }
        // A factor that is known given `given` stays outside the name.
        let inner = self.essential(&target, given);
        let outer = self.simplify(&(&target / &inner));
        let is_same = |other: &&Learned| {
            other.name.args() == given
                && other.weight == weight
                && matches!(&other.goal, Loss::Mean { target } if *target == inner)
        };
        if let Some(same) = self.learned.iter().find(is_same) {
            return outer * &same.name;
        }
        let stem = match inner.name().replace(['[', ']'], "") {
            _ if inner.range().is_indicator() && weight.is(1.0) && !given.is_empty() => {
                "propensity".into()
            }
            name if name.is_empty() => "a".into(),
            _ if self
                .instance
                .model
                .declaration(&inner)
                .is_some_and(|v| self.length(&v.expr) == 1) =>
            {
                format!("{}bar", inner.symbol().map_or("", |symbol| &symbol.name))
            }
            name => format!("{name}bar"),
        };
        let range = if inner.range().is_indicator() { Range::open(0.0, 1.0) } else { Range::REAL };
        outer * self.name(&stem, given, range, weight, |_| Loss::Mean { target: inner })
    }

    /// What is left of `score` after projecting out a direction times any function of `given`.
    pub fn residual(&mut self, score: &Expr, along: &Along, given: &[Expr]) -> Expr {
        let Along { direction, weight, energy, outcomes } = along;
        let ratio = self.simplify(&(score / direction));
        let is_plain =
            !outcomes.iter().flat_map(Expr::parts).any(|outcome| ratio.contains(outcome));
        if score.is(0.0) {
            return score.clone();
        } else if is_plain {
            let mean = self.mean(energy, &ratio, given);
            return self.simplify(&(ratio - mean)) * direction;
        }
        let product = self.simplify(&(weight * score * direction));
        if self.means.reduce(&product, given).is(0.0) || self.has_no_mean(&product) {
            return score.clone();
        }
        score
            - self.name("a", given, Range::REAL, energy.clone(), |name| Loss::Representer {
                functional: product * name,
            }) * direction
    }

    /// Whether the likelihood gives `expr` a mean of zero, whatever the covariates.
    fn has_no_mean(&mut self, expr: &Expr) -> bool {
        let model = self.instance.model;
        !model.factors.is_empty()
            && self
                .means
                .algebra
                .expectation(model, expr)
                .is_some_and(|mean| self.means.algebra.is_zero(&mean))
    }

    pub fn observed(&self) -> Vec<Expr> {
        let variables = self.instance.model.with_role(Role::Observed);
        variables.map(|variable| variable.expr.clone()).collect()
    }

    /// Gram-Schmidt against the scores of the finite nuisances, which leaves those of the targets.
    pub fn without_finite_nuisance(&mut self, mut scores: Vec<Expr>) -> Vec<Expr> {
        let outcomes = self.observed();
        while scores.len() > self.instance.target_count() {
            let Some(direction) = scores.pop().filter(|score| !score.is(0.0)) else { continue };
            let along = Along {
                energy: direction.pow(2.0),
                direction,
                weight: 1.0.into(),
                outcomes: outcomes.clone(),
            };
            scores = scores.iter().map(|score| self.residual(score, &along, &[])).collect();
        }
        scores
    }
}

/// A nuisance score and the inner product that it is projected out in.
pub struct Along {
    pub direction: Expr,
    /// The inner product is `E[weight*a*b]`.
    pub weight: Expr,
    /// `weight*direction^2`, or its mean given everything but `outcomes`.
    pub energy: Expr,
    pub outcomes: Vec<Expr>,
}

/// Sorts calls so that the arguments of each include those of the next, if they can be.
pub fn nested(mut calls: Vec<Expr>) -> Option<Vec<Expr>> {
    calls.sort_by_key(|call| std::cmp::Reverse(call.args().len()));
    let includes = |pair: &[Expr]| {
        pair[1].args().iter().all(|argument| is_function_of(argument, pair[0].args()))
    };
    calls.windows(2).all(includes).then_some(calls)
}
