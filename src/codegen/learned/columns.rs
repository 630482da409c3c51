//! A recipe in; its equations with a column in place of each call of an unknown function out.

use super::super::sizes::Lengths;
use crate::algebra::Algebra;
use crate::derive::plan::calls::orders;
use crate::derive::plan::recipe::{
    Goal, Link, Recipe, Unknown, anchor_heading, has_finite_parameters, slope_heading,
};
use crate::diagnostic::{Error, Result};
use crate::expr::{Expander, Expr, Op, Range, Rewriter, Role, Set, Shape, Symbol, nodes};
use crate::model::{Instance, Kind, Model};

/// The templates' function for a derivative of the log of an unknown density.
pub const CALLBACK: &str = "log_density";

/// Where the score of an unknown density comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Density {
    Callback,
    Column,
}

/// The columns of all the recipes of a model.
pub struct Columns {
    /// Each with the set that it must lie in.
    pub leaves: Vec<(Expr, Option<Set>)>,
    declared: Vec<(String, Option<Set>)>,
    /// The entries of the parameters, unless they follow the data.
    parameters: Result<Vec<Expr>>,
    knowns: Vec<(Expr, f64)>,
}

/// One call of an unknown function.
pub struct Prediction {
    /// The place of its function among the recipe's unknowns.
    pub unknown: usize,
    pub call: Expr,
    pub leaf: Expr,
    /// Its derivative in each parameter, if it follows them.
    pub slopes: Vec<Expr>,
}

pub struct Lowered {
    /// For scores, minus them.
    pub equations: Vec<Expr>,
    pub barrier: Expr,
    /// Each constant, with its equation.
    pub means: Vec<(Expr, Expr)>,
    /// Expressions whose linear residuals give a start.
    pub residuals: Vec<Expr>,
    pub predictions: Vec<Prediction>,
    /// The value of each parameter at which the predictions hold, if any follows them.
    pub anchors: Vec<Expr>,
    pub has_callback: bool,
    replacements: Vec<(Expr, Expr)>,
}

fn callback(argument: &Expr, order: u8) -> Expr {
    let (name, role, range) = (CALLBACK.into(), Role::Function, Range::REAL);
    let symbol = Symbol { name, role, shape: None, range, serial: 3 };
    Expr::make(Op::Call(symbol.into(), vec![order]), vec![argument.clone()])
}

impl Columns {
    pub fn new(instance: &Instance, lengths: &Lengths) -> Self {
        let model = instance.model;
        let shapes: Vec<&Shape> = model.parameters().map(|own| own.expr.shape()).collect();
        let fixed = shapes.into_iter().try_for_each(|shape| lengths.require_fixed(shape));
        let all = Expr::concat(model.parameters().map(|own| own.expr.clone()).collect());
        let parameters = fixed.map(|()| Expander::new(&lengths.sizes).entries(&all).to_vec());
        let declared = model.with_role(Role::Function).map(|f| (f.name.clone(), f.set.clone()));
        Self {
            leaves: vec![],
            declared: declared.collect(),
            parameters,
            knowns: instance.knowns.clone(),
        }
    }

    pub fn has_fixed_sizes(&self) -> bool {
        self.parameters.is_ok()
    }

    fn leaf(&mut self, name: String, range: Range, set: Option<Set>) -> Expr {
        if let Some((leaf, _)) = self.leaves.iter().find(|own| own.0.name() == name) {
            return leaf.clone();
        }
        let symbol = Symbol { name, role: Role::Observed, shape: None, range, serial: 3 };
        self.leaves.push((Expr::variable(symbol), set));
        self.leaves[self.leaves.len() - 1].0.clone()
    }

    /// A function's declared set. A learned chance may be 0 or 1, where that divides nothing.
    fn set_of(&self, call: &Expr) -> Option<Set> {
        orders(call).iter().all(|&order| order == 0).then_some(())?;
        let name = &call.callee()?.name;
        if let Some((_, set)) = self.declared.iter().find(|own| own.0 == *name) {
            return set.clone().filter(|set| set.ends().iter().all(|end| !end.is_random()));
        }
        match Link::onto(call.range()) {
            Link::Between(low, high) => {
                let ends = Set::points([low.into(), high.into()]);
                Some(Set([Set::interval(low, high).0, ends.0].concat()))
            }
            Link::Above(low) => Some(Set::interval(low, f64::INFINITY)),
            Link::Below(_) | Link::Identity => None,
        }
    }

    pub fn lower(&mut self, recipe: &Recipe, density: Density) -> Result<Lowered> {
        let constant = |own: &Unknown| match &own.goal {
            Goal::Slope { slope, .. } if own.name.callee().is_none() => {
                Some((own.name.clone(), slope.clone()))
            }
            _ => None,
        };
        let mut means: Vec<(Expr, Expr)> = recipe.unknowns.iter().filter_map(constant).collect();
        let signed = |own: &Expr| if recipe.are_scores { -own } else { own.clone() };
        let mut all: Vec<Expr> = recipe.equations.iter().map(signed).collect();
        all.extend(means.iter().map(|mean| mean.1.clone()));
        for unknown in &recipe.unknowns {
            all = by_arms(unknown, all);
        }

        let mut lowered = Lowered {
            equations: vec![],
            barrier: 0.0.into(),
            means: vec![],
            residuals: vec![],
            predictions: vec![],
            anchors: vec![],
            has_callback: false,
            replacements: vec![],
        };
        let outermost = nodes(&all, |node| node.callee().is_none());
        for (place, unknown) in recipe.unknowns.iter().enumerate() {
            for call in unknown.calls_in(&all).into_iter().filter(|call| outermost.contains(call)) {
                if density == Density::Callback && matches!(unknown.goal, Goal::Score { .. }) {
                    lowered.has_callback = true;
                } else {
                    self.predict(&mut lowered, unknown, place, call)?;
                }
            }
        }
        let scores = recipe.unknowns.iter().filter(|own| matches!(own.goal, Goal::Score { .. }));
        let scores: Vec<&Unknown> = scores.filter(|_| lowered.has_callback).collect();
        if scores.len() > 1 {
            return Err(Error::refusal("a generated solver takes only one unknown density"));
        }
        let called = |rewriter: &mut Rewriter, node: &Expr| {
            node.callee()
                .filter(|_| scores.iter().any(|own| own.name.callee() == node.callee()))?;
            Some(callback(&rewriter.substitute(&node.args()[0]), orders(node)[0] + 1))
        };
        let put_in = |pairs: Vec<(Expr, Expr)>| -> Vec<Expr> {
            let mut rewriter = Rewriter::replacing(pairs);
            all.iter().map(|expr| rewriter.rewrite(expr, &called)).collect()
        };
        let held = lowered.predictions.iter().map(|own| (own.call.clone(), own.leaf.clone()));
        lowered.residuals = match (&self.parameters, lowered.needs_anchors()) {
            (Ok(parameters), true) => {
                parameters.iter().zip(&lowered.anchors).map(|(a, b)| a - b).collect()
            }
            _ => put_in(held.collect()),
        };
        lowered.equations = put_in(lowered.replacements.clone());
        let of_means = lowered.equations.split_off(recipe.equations.len());
        means.iter_mut().zip(of_means).for_each(|(mean, equation)| mean.1 = equation);
        lowered.means = means;
        lowered.barrier = lowered.with_columns(&recipe.barrier).unwrap_or(0.0.into());
        Ok(lowered)
    }

    fn predict(
        &mut self,
        lowered: &mut Lowered,
        unknown: &Unknown,
        place: usize,
        call: Expr,
    ) -> Result<()> {
        // Like `fit`, it names a column with the known values put in.
        let mut knowns =
            Rewriter::replacing(self.knowns.iter().map(|(k, v)| (k.clone(), (*v).into())));
        let written = |argument: &Expr| knowns.substitute(argument).stable().to_string();
        let arguments: Vec<String> = call.args().iter().map(written).collect();
        let heading = unknown.heading(&call, &arguments);
        if call.has(Role::Local) || call.has(Role::Latent) {
            return Err(Error::refusal(format!(
                "`{heading}` is needed all along an integral, and a column holds one value for each row"
            )));
        }
        let leaf = self.leaf(heading.clone(), call.range(), self.set_of(&call));
        let (mut value, mut slopes) = (leaf.clone(), vec![]);
        if unknown.follows(&call) {
            lowered.anchors.clear();
            for parameter in self.parameters.clone()? {
                let slope = self.leaf(slope_heading(&heading, &parameter), Range::REAL, None);
                let anchor = self.leaf(anchor_heading(&parameter), Range::REAL, None);
                value = value + &slope * (parameter - &anchor);
                slopes.push(slope);
                lowered.anchors.push(anchor);
            }
        }
        lowered.replacements.push((call.clone(), value));
        lowered.predictions.push(Prediction { unknown: place, call, leaf, slopes });
        Ok(())
    }
}

impl Lowered {
    pub fn exprs(&self) -> Vec<Expr> {
        let means = self.means.iter().map(|mean| &mean.1);
        self.equations.iter().chain(means).chain([&self.barrier]).cloned().collect()
    }

    pub fn reads(&self, leaf: &Expr) -> bool {
        self.replacements.iter().any(|pair| pair.1.contains(leaf))
    }

    /// Whether a parameter reaches the equations through the arguments of a prediction.
    pub fn needs_anchors(&self) -> bool {
        self.predictions.iter().any(|own| own.call.args().iter().any(has_finite_parameters))
    }

    /// The columns that may be left out together, after the one that decides it.
    pub fn optional(&self) -> Option<(&Expr, Vec<Expr>)> {
        let first = self.anchors.first().filter(|_| !self.needs_anchors())?;
        let slopes = self.predictions.iter().flat_map(|own| &own.slopes);
        Some((first, slopes.chain(&self.anchors).cloned().collect()))
    }

    fn with_columns(&self, expr: &Expr) -> Option<Expr> {
        let expr = Rewriter::replacing(self.replacements.clone()).substitute(expr);
        let is_served =
            |node: &Expr| node.callee().is_none_or(|own| own.name == CALLBACK && self.has_callback);
        nodes(std::slice::from_ref(&expr), |_| true).iter().all(is_served).then_some(expr)
    }

    /// An expression of the model, if the columns and the callback give all its calls.
    pub fn put_in(&self, model: &Model, expr: &Expr) -> Option<Expr> {
        self.with_columns(&Rewriter::default().rewrite(expr, &|_, node| {
            let is_density = matches!(model.declaration(node)?.kind, Kind::Density { .. });
            (is_density && orders(node) == [0]).then(|| callback(&node.args()[0], 0).exp())
        }))
    }
}

/// Writes a call at a switch, as `mu(d, x)`, in the calls at 0 and 1 that are needed anyway.
fn by_arms(unknown: &Unknown, exprs: Vec<Expr>) -> Vec<Expr> {
    let (own, calls) = (&unknown.name, unknown.calls_in(&exprs));
    let in_arms = |(position, switch): (usize, &Expr)| {
        (switch.range().is_indicator() && switch.shape().is_none()).then_some(())?;
        let arm = |value: f64| {
            let mut arguments = own.args().to_vec();
            arguments[position] = value.into();
            Some(own.with_args(arguments)).filter(|arm| calls.contains(arm))
        };
        let is_idle = |value: f64| {
            let marker = Expr::local("arm", 0, Range::REAL);
            let there = |expr: &Expr| expr.replace(own, &marker).replace(switch, value);
            exprs.iter().all(|expr| !Algebra::default().simplify(&there(expr)).contains(&marker))
        };
        match (arm(1.0), arm(0.0)) {
            (Some(on), Some(off)) => Some(switch.select(on, off)),
            (Some(on), None) => is_idle(0.0).then_some(on),
            (None, Some(off)) => is_idle(1.0).then_some(off),
            (None, None) => None,
        }
    };
    match own.args().iter().enumerate().find_map(in_arms) {
        Some(value) => exprs.iter().map(|expr| expr.replace(own, &value)).collect(),
        None => exprs,
    }
}
