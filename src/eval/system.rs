//! An objective or estimating functions in; the sums that a solver needs out.
//!
//! Parameters enter through *channels*: a kept `dot(parameters, features)`, or a scalar parameter.
//! Estimating functions come in *blocks*, a scalar times a vector of features. Only the scalars are
//! differentiated, in the channels, and Gram products of the features do the rest.

use std::sync::OnceLock;

use super::reduce::{Inputs, Kept, Product, Reducer, Rows};
use crate::diagnostic::Result;
use crate::expr::{Differentiator, Expr, Map, Op, nodes};
use crate::linalg::{Matrix, Vector};
use crate::solve::Sums;

/// The vector `scalar * features`, whose entries are added at `places` of a longer one.
#[derive(Clone, Debug)]
pub struct Block {
    pub scalar: Expr,
    pub features: Vec<Expr>,
    pub places: Vec<usize>,
}

impl Block {
    pub fn single(scalar: Expr, place: usize) -> Self {
        Self { scalar, features: vec![1.0.into()], places: vec![place] }
    }

    pub fn with_scalar(&self, scalar: Expr) -> Self {
        Self { scalar, features: self.features.clone(), places: self.places.clone() }
    }

    fn is_single(&self) -> bool {
        matches!(&self.features[..], [only] if only.is(1.0))
    }
}

/// Each channel of `exprs`: its node, its slopes in the parameters, and their positions.
pub fn channels(exprs: &[Expr], parameters: &[Expr]) -> Vec<Block> {
    let positions: Map<usize> = parameters.iter().cloned().zip(0..).collect();
    let channel = |node: &Expr| match (node.op(), node.args()) {
        (Op::Dot, [coefficients, features]) => Some(Block {
            scalar: node.clone(),
            features: features.parts().to_vec(),
            places: (coefficients.parts().iter().map(|b| positions.get(b).copied()))
                .collect::<Option<_>>()?,
        }),
        _ => Some(Block::single(node.clone(), *positions.get(node)?)),
    };
    let is_open = |node: &Expr| node.has_parameters() && channel(node).is_none();
    nodes(exprs, is_open).iter().filter_map(channel).collect()
}

/// For each channel, the derivative in it with the others held still.
pub fn differentiators(channels: &[Block]) -> Vec<Differentiator> {
    let one = |moving: &Block| {
        let products = channels.iter().filter(|other| other.scalar.contains(&moving.scalar));
        let rate = |other: &Block| Expr::from(f64::from(other.scalar == moving.scalar));
        Differentiator::along(products.map(|other| (other.scalar.clone(), rate(other))))
    };
    channels.iter().map(one).collect()
}

/// The gradient of `objective`, as one block for each channel.
pub fn gradient(objective: &Expr, parameters: &[Expr]) -> Vec<Block> {
    let channels = channels(std::slice::from_ref(objective), parameters);
    let slopes = channels.iter().zip(differentiators(&channels));
    slopes.map(|(channel, mut along)| channel.with_scalar(along.of(objective))).collect()
}

/// What is summed over the rows.
#[derive(Clone)]
pub struct Summand {
    /// The objective or, for equations, anything that is finite where the parameters are allowed.
    pub value: Expr,
    pub blocks: Vec<Block>,
    /// The number of estimating functions.
    pub size: usize,
    /// Whether `blocks` are the [`gradient`] of `value`.
    pub is_gradient: bool,
    /// How many times a row counts.
    pub weight: Expr,
    /// Whether the weight is part of one observation, and so is squared in its outer products.
    pub is_sampled: bool,
}

impl Summand {
    pub fn objective(value: Expr, parameters: &[Expr]) -> Self {
        let (blocks, size) = (gradient(&value, parameters), parameters.len());
        Self { value, blocks, size, is_gradient: true, weight: 1.0.into(), is_sampled: false }
    }

    pub fn equations(blocks: Vec<Block>, value: Expr) -> Self {
        let size = blocks.iter().flat_map(|block| &block.places).max().map_or(0, |last| last + 1);
        Self { value, blocks, size, is_gradient: false, weight: 1.0.into(), is_sampled: false }
    }

    pub fn scalars(&self) -> Vec<Expr> {
        self.blocks.iter().map(|block| block.scalar.clone()).collect()
    }
}

/// Where the sum of a product goes.
struct Destination {
    rows: Vec<usize>,
    columns: Vec<usize>,
    /// Whether its transpose is added too.
    mirrored: bool,
}

impl Destination {
    fn add(&self, part: &Matrix, whole: &mut Matrix) {
        for (j, &column) in self.columns.iter().enumerate() {
            for (i, &row) in self.rows.iter().enumerate() {
                whole[(row, column)] += part[(i, j)];
                if self.mirrored {
                    whole[(column, row)] += part[(i, j)];
                }
            }
        }
    }
}

/// A compiled [`Summand`]. The first of the uniform inputs are the parameters.
pub struct System {
    pub summand: Summand,
    inputs: Inputs,
    parameters: usize,
    reducer: Reducer,
    /// Each for less than all the sums, and compiled when it is first needed.
    value: OnceLock<Option<Reducer>>,
    equations: OnceLock<Option<Reducer>>,
    /// For the equations, their derivative and their outer products.
    destinations: [Vec<Destination>; 3],
    is_linear: bool,
}

impl System {
    pub fn new(summand: Summand, inputs: &Inputs, parameters: usize) -> Result<Self> {
        Self::with_slopes(summand, inputs, parameters, &|slope| slope)
    }

    /// The same, with each derivative of a block in a channel passed through `change`.
    pub fn with_slopes(
        summand: Summand,
        inputs: &Inputs,
        parameters: usize,
        change: &dyn Fn(Expr) -> Expr,
    ) -> Result<Self> {
        let Summand { value, blocks, is_gradient, weight, .. } = &summand;
        let sources = if *is_gradient { vec![value.clone()] } else { summand.scalars() };
        let channels = channels(&sources, &inputs.uniforms[..parameters]);
        let mut products = vec![Product::vector(weight.clone(), vec![value.clone(), 1.0.into()])];
        let mut destinations: [Vec<Destination>; 3] = Default::default();
        let mut add = |kind: usize, scalar: Expr, left: &Block, right: &Block, mirrored: bool| {
            let (rows, columns) = (left.places.clone(), right.places.clone());
            let (left, right) = (left.features.clone(), right.features.clone());
            products.push(Product { weight: weight * scalar, left, right });
            destinations[kind].push(Destination { rows, columns, mirrored });
        };
        let merged = merge_singles(blocks.clone());
        for block in &merged {
            add(0, block.scalar.clone(), block, &Block::single(1.0.into(), 0), false);
        }
        let mut is_linear = true;
        for (k, (channel, mut along)) in channels.iter().zip(differentiators(&channels)).enumerate()
        {
            // A Hessian is symmetric: each pair of channels is taken once.
            let own = usize::from(*is_gradient);
            let slopes =
                blocks[k * own..].iter().map(|b| b.with_scalar(change(along.of(&b.scalar))));
            let mut slopes: Vec<Block> = slopes.collect();
            is_linear &= slopes.iter().all(|slope| !slope.scalar.has_parameters());
            let others = merge_singles(slopes.split_off(own));
            slopes.iter().for_each(|slope| add(1, slope.scalar.clone(), slope, channel, false));
            others
                .iter()
                .for_each(|slope| add(1, slope.scalar.clone(), slope, channel, *is_gradient));
        }
        let again = if summand.is_sampled { weight.clone() } else { 1.0.into() };
        for (k, left) in merged.iter().enumerate() {
            for (l, right) in merged[..=k].iter().enumerate() {
                add(2, &again * &left.scalar * &right.scalar, left, right, l < k);
            }
        }
        let (reducer, (value, equations)) = (Reducer::new(&products, inputs)?, Default::default());
        let inputs = inputs.clone();
        Ok(Self { summand, inputs, parameters, reducer, value, equations, destinations, is_linear })
    }

    /// Whether each row takes a numerical integral.
    pub fn is_slow(&self) -> bool {
        self.reducer.is_slow()
    }

    /// Whether the estimating functions are linear in the parameters.
    pub fn is_linear(&self) -> bool {
        self.is_linear
    }

    pub fn sums(&self, uniforms: &[f64], rows: &Rows, with_products: bool) -> Sums {
        self.sums_keeping(uniforms, rows, with_products, None)
    }

    /// The same, for one of several passes in which only the parameters differ.
    pub fn sums_keeping(
        &self,
        uniforms: &[f64],
        rows: &Rows,
        with_products: bool,
        kept: Option<&Kept>,
    ) -> Sums {
        let kinds = &self.destinations[..2 + usize::from(with_products)];
        let parts = self.reducer.sum_keeping(
            uniforms,
            rows,
            1 + kinds.iter().map(Vec::len).sum::<usize>(),
            kept,
        );
        let mut rest = parts[1..].iter();
        let mut gather = |kind: usize, columns: usize| {
            let mut whole = Matrix::zeros(self.summand.size, columns);
            kinds[kind].iter().zip(&mut rest).for_each(|(to, part)| to.add(part, &mut whole));
            whole
        };
        Sums {
            value: parts[0][0],
            count: parts[0][1],
            equations: Vector::from_column_slice(gather(0, 1).as_slice()),
            derivative: gather(1, self.parameters),
            products: with_products.then(|| gather(2, self.summand.size)),
        }
    }

    /// The sums of the estimating functions alone.
    pub fn equations(&self, uniforms: &[f64], rows: &Rows) -> Vector {
        let destinations = &self.destinations[0];
        let compile =
            || Reducer::new(&self.reducer.stated[1..=destinations.len()], &self.inputs).ok();
        let Some(reducer) = self.equations.get_or_init(compile) else {
            return self.sums(uniforms, rows, false).equations;
        };
        let (mut whole, parts) =
            (Matrix::zeros(self.summand.size, 1), reducer.sum(uniforms, rows, destinations.len()));
        destinations.iter().zip(&parts).for_each(|(to, part)| to.add(part, &mut whole));
        whole.column(0).into()
    }

    /// The sum of the objective alone, which costs far less than [`Self::sums`].
    pub fn value(&self, uniforms: &[f64], rows: &Rows) -> f64 {
        let Summand { weight, value, .. } = &self.summand;
        let product = || Product::vector(weight.clone(), vec![value.clone()]);
        let reducer = self.value.get_or_init(|| Reducer::new(&[product()], &self.inputs).ok());
        reducer.as_ref().unwrap_or(&self.reducer).sum(uniforms, rows, 1)[0][0]
    }

    /// A row's weighted estimating functions.
    pub fn terms(&self) -> Vec<Expr> {
        let mut terms = vec![Expr::from(0.0); self.summand.size];
        for Block { scalar, features, places } in &self.summand.blocks {
            let scalar = &self.summand.weight * scalar;
            features.iter().zip(places).for_each(|(x, &k)| terms[k] = &terms[k] + &scalar * x);
        }
        terms
    }
}

/// Drops the blocks that are zero, and makes those without features the features of one block.
fn merge_singles(mut blocks: Vec<Block>) -> Vec<Block> {
    blocks.retain(|block| !block.scalar.is(0.0));
    let singles = blocks.extract_if(.., |block| block.is_single());
    let (features, places): (Vec<_>, _) = singles.map(|b| (b.scalar, b.places[0])).unzip();
    blocks.extend((!features.is_empty()).then(|| Block { scalar: 1.0.into(), features, places }));
    blocks
}
