//! Equations in, what a template needs to sum them over rows out.
//!
//! The parameters reach a row only through its *indices*: single entries, and products
//! `dot(b, x)`. Each equation is a sum of *terms*, a scalar weight times an observed vector. So the
//! derivative is `X' diag(w) Z` for each slope `w` of a weight in an index, whatever the lengths.

use super::integrals::{Integrand, lift};
use super::routine::Routine;
use super::tune::Tuner;
use super::vectors::{Block, as_product, inputs, is_input};
use crate::diagnostic::{Error, Result};
use crate::expr::{Differentiator, Expr, Op, Role, Shape, nodes};
use crate::limits::SOLVER_OPERATIONS;
use crate::model::Model;

/// An entry of a variable or of a block of equations, or all its entries along an observed vector.
#[derive(Clone)]
pub struct Place {
    pub group: usize,
    pub entry: usize,
    pub design: Option<Expr>,
}

pub struct System {
    pub name: &'static str,
    purpose: String,
    /// Whether `value` is a loss and the equations its gradient.
    pub minimises: bool,
    /// Not finite where the parameters are not allowed.
    value: Expr,
    pub blocks: Vec<Shape>,
    pub terms: Vec<(Place, Expr)>,
    pub indices: Vec<Expr>,
    /// A term, an index and the slope. A symmetric derivative lists only one half.
    pub slopes: Vec<(usize, usize, Expr)>,
}

/// The two functions of a system.
pub struct Routines {
    /// What does not depend on the row, from the value of each index that is a single entry.
    pub constants: Routine,
    /// The value, the weights and the slopes, from `observed` and then the products.
    pub rows: Routine,
    pub observed: Vec<Expr>,
}

/// The position of a parameter's declaration, and the entry or design of an index.
pub fn place_of(model: &Model, index: &Expr) -> Place {
    let (parameter, design) = as_product(index).map_or((index, None), |(b, x)| (b, Some(x)));
    let name = parameter.symbol().map(|symbol| &symbol.name);
    let group = model.parameters().position(|p| Some(&p.name) == name).unwrap_or_default();
    Place { group, entry: entry_of(index), design: design.cloned() }
}

pub fn entry_of(leaf: &Expr) -> usize {
    if let Op::Index(entry) = leaf.op() { *entry } else { 0 }
}

pub fn indices(exprs: &[Expr]) -> Vec<Expr> {
    inputs(exprs).into_iter().filter(Expr::has_parameters).collect()
}

/// The gradient of a scalar, with a block for each declared parameter.
fn gradient(model: &Model, scalar: &Expr) -> (Vec<Shape>, Vec<(Place, Expr)>) {
    let term = |index: &Expr| (place_of(model, index), scalar.derivative(index));
    let shapes = model.parameters().map(|p| p.expr.shape().clone());
    (shapes.collect(), indices(std::slice::from_ref(scalar)).iter().map(term).collect())
}

/// The shape of each block, and the terms of all.
pub fn terms_of(blocks: Vec<Block>) -> (Vec<Shape>, Vec<(Place, Expr)>) {
    let shapes = blocks.iter().map(|block| block.shape.clone()).collect();
    let terms = blocks.into_iter().enumerate().flat_map(|(group, block)| {
        let term = move |(weight, design)| (Place { group, entry: 0, design }, weight);
        block.terms.into_iter().map(term)
    });
    (shapes, terms.collect())
}

impl System {
    /// The gradient of `loss`, to be minimised where `barrier` is zero.
    pub fn minimising(
        model: &Model,
        (name, purpose): (&'static str, &str),
        loss: &Expr,
        barrier: &Expr,
    ) -> Self {
        // Terms that are free of the parameters cost time, and change nothing.
        let loss: Expr = loss.terms().into_iter().filter(Expr::has_parameters).sum();
        let order = indices(std::slice::from_ref(&loss));
        Self::new((name, purpose), gradient(model, &loss), loss - barrier, Some(order))
    }

    pub fn solving(
        names: (&'static str, &str),
        equations: (Vec<Shape>, Vec<(Place, Expr)>),
        barrier: &Expr,
    ) -> Self {
        Self::new(names, equations, barrier.clone(), None)
    }

    /// With `symmetric`, those are the indices that the terms are the derivatives in.
    fn new(
        (name, purpose): (&'static str, &str),
        (blocks, terms): (Vec<Shape>, Vec<(Place, Expr)>),
        value: Expr,
        symmetric: Option<Vec<Expr>>,
    ) -> Self {
        let minimises = symmetric.is_some();
        let weights = terms.iter().map(|term| term.1.clone());
        let all = symmetric.into_iter().flatten().chain(weights).chain([value.clone()]);
        let indices = indices(&all.collect::<Vec<_>>());
        let mut slopes = vec![];
        for (position, index) in indices.iter().enumerate() {
            let mut differentiator = Differentiator::new(index);
            let wanted = terms.iter().enumerate().skip(if minimises { position } else { 0 });
            slopes.extend(wanted.map(|(t, term)| (t, position, differentiator.of(&term.1))));
        }
        slopes.retain(|slope| !slope.2.is(0.0));
        Self { name, purpose: purpose.into(), minimises, value, blocks, terms, indices, slopes }
    }

    /// The same derivative with each slope changed, and no equations.
    pub fn with_slopes(
        &self,
        (name, purpose): (&'static str, &str),
        change: impl Fn(&Expr) -> Expr,
    ) -> Self {
        let terms = self.terms.iter().map(|term| (term.0.clone(), 0.0.into())).collect();
        let slopes = self.slopes.iter().map(|(t, k, slope)| (*t, *k, change(slope))).collect();
        let (blocks, indices) = (self.blocks.clone(), self.indices.clone());
        let (purpose, minimises) = (purpose.into(), self.minimises);
        Self { name, purpose, minimises, value: 0.0.into(), blocks, terms, indices, slopes }
    }

    pub fn weights(&self) -> Vec<Expr> {
        self.terms.iter().map(|term| term.1.clone()).collect()
    }

    pub fn outputs(&self) -> Vec<Expr> {
        let slopes = self.slopes.iter().map(|slope| slope.2.clone());
        [self.value.clone()].into_iter().chain(self.weights()).chain(slopes).collect()
    }

    fn meanings(&self, label: &dyn Fn(&Expr) -> String) -> Vec<String> {
        let term = |t: usize| match self.minimises {
            true => format!("d/d {}", label(&self.indices[t])),
            false => format!("weight {}", t + 1),
        };
        let weight = |t: usize| match &self.terms[t].0.design {
            Some(design) if !self.minimises => format!("{}, times {}", term(t), design.name()),
            _ => term(t),
        };
        let slope = |(t, k, _): &(usize, usize, Expr)| {
            format!("d/d {} of {}", label(&self.indices[*k]), term(*t))
        };
        let value = if self.minimises { "loss" } else { "0 where the parameters are allowed" };
        let weights = (0..self.terms.len()).map(weight);
        [value.into()].into_iter().chain(weights).chain(self.slopes.iter().map(slope)).collect()
    }

    /// Also gives the tuned form of each of `named`.
    pub fn routines(
        &self,
        integrands: &mut Vec<Integrand>,
        named: &mut [Expr],
    ) -> Result<Routines> {
        if nodes(&self.outputs(), |_| true).len() > SOLVER_OPERATIONS {
            let limit = format!("the solver would have more than {SOLVER_OPERATIONS} operations");
            return Err(Error::input(limit).help("`dot(b, x)` takes one, whatever its length"));
        }
        let lifted = lift(self.outputs(), integrands)?;
        let mut tuner = Tuner::new(&lifted);
        let outputs: Vec<Expr> = lifted.iter().map(|output| tuner.tune(output)).collect();
        named.iter_mut().for_each(|expr| *expr = tuner.tune(expr));

        let mut common = nodes(&outputs, |node| node.is_random() && !is_input(node));
        common.retain(|node| !node.is_random() && node.constant().is_none());
        let mut observed = inputs(&outputs);
        observed.retain(|input| input.has(Role::Observed) && !input.has_parameters());
        let (products, entries): (Vec<Expr>, Vec<Expr>) =
            self.indices.iter().cloned().partition(Expr::is_random);
        let constants = Routine {
            name: format!("{}_constants", self.name),
            purpose: format!("What `{}_rows` needs that is the same in every row.", self.name),
            fixed: entries,
            columns: None,
            outputs: common.iter().map(|node| (node.clone(), String::new())).collect(),
        };
        let label = |index: &Expr| if index.is_random() { index.to_string() } else { index.name() };
        let rows = Routine {
            name: format!("{}_rows", self.name),
            purpose: self.purpose.clone(),
            fixed: common,
            columns: Some([&observed[..], &products].concat()),
            outputs: outputs.into_iter().zip(self.meanings(&label)).collect(),
        };
        Ok(Routines { constants, rows, observed })
    }
}
