//! Weighted outer products of expressions in, their sums over rows out.
//!
//! The rows are cut into chunks that depend on the data alone, and the chunks are added in order, so
//! the number of threads cannot change a result.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use rayon::prelude::*;

use super::gram::accumulate;
use super::lowering::Lowering;
use super::program::Program;
use super::scaling::{Scaled, Scaling};
use super::tape::{BLOCK, Machine, Tape};
use crate::diagnostic::Result;
use crate::expr::{Expr, Map};
use crate::linalg::Matrix;

/// The most numbers that the chunks' sums may take up together, beyond eight chunks.
const MOST_PARTIAL_SUMS: usize = 1 << 21;

/// The variables of a graph: those that are the same in every row, and those that are columns.
#[derive(Clone, Default)]
pub struct Inputs {
    pub uniforms: Vec<Expr>,
    pub columns: Vec<Expr>,
}

/// Columns of equal length.
#[derive(Clone)]
pub struct Rows<'a> {
    pub columns: Vec<&'a [f64]>,
    pub count: usize,
    /// Only one block of rows in so many is read.
    pub stride: usize,
    /// Where the rows are, if the columns are empty.
    pub elsewhere: Option<&'a dyn Elsewhere>,
}

/// Takes [`Reducer::sum`] to rows that are not in memory.
pub trait Elsewhere: Sync {
    fn sum(&self, reducer: &Reducer, uniforms: &[f64], rows: &Rows, wanted: usize) -> Vec<Matrix>;
}

impl<'a> Rows<'a> {
    pub fn new(columns: &'a [impl AsRef<[f64]>], count: usize) -> Self {
        Self {
            columns: columns.iter().map(AsRef::as_ref).collect(),
            count,
            stride: 1,
            elsewhere: None,
        }
    }

    pub fn part(&self, rows: Range<usize>) -> Self {
        let columns = self.columns.iter().map(|column| &column[rows.clone()]).collect();
        Self { columns, count: rows.len(), ..*self }
    }
}

/// The matrix `weight * left * right'`.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Product<T = Expr> {
    pub weight: T,
    pub left: Vec<T>,
    pub right: Vec<T>,
}

impl<T> Product<T> {
    pub fn map<U>(&self, mut change: impl FnMut(&T) -> U) -> Product<U> {
        Product {
            weight: change(&self.weight),
            left: self.left.iter().map(&mut change).collect(),
            right: self.right.iter().map(&mut change).collect(),
        }
    }
}

impl Product {
    /// The vector `weight * left`.
    pub fn vector(weight: Expr, left: Vec<Expr>) -> Self {
        Self { weight, left, right: vec![1.0.into()] }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Column(usize),
    Output(usize),
}

/// Where a row's value comes from, and which of the scales it is multiplied by after the sum.
#[derive(Clone, Copy, PartialEq)]
struct Factor {
    source: Source,
    scale: Option<usize>,
    /// Whether the value depends on the parameters.
    moves: bool,
}

/// The sums that no parameter moves, kept between passes over the same rows.
#[derive(Default)]
pub struct Kept(RefCell<Vec<Option<Matrix>>>);

pub struct Reducer {
    tape: Tape,
    scales: Program,
    products: Vec<Product<Factor>>,
    /// What it was made from.
    pub stated: Vec<Product>,
    pub uniforms: Vec<Expr>,
}

impl Product<Factor> {
    fn moves(&self) -> bool {
        self.left.iter().chain(&self.right).chain([&self.weight]).any(|own| own.moves)
    }

    fn is_symmetric(&self) -> bool {
        self.left.iter().map(|own| own.source).eq(self.right.iter().map(|own| own.source))
    }
}

impl Reducer {
    pub fn new(products: &[Product], inputs: &Inputs) -> Result<Self> {
        let columns = inputs.columns.iter().cloned().zip((0..).map(Source::Column));
        let (mut sources, mut outputs): (Map<Source>, _) = (columns.collect(), vec![]);
        let mut source = |expr: &Expr| {
            *sources.entry(expr.clone()).or_insert_with(|| {
                outputs.push(expr.clone());
                Source::Output(outputs.len() - 1)
            })
        };
        let mut lowering = Lowering::new(&inputs.uniforms, &inputs.columns);
        let (mut scaling, mut factors) = (Scaling::new(&inputs.columns), vec![]);
        let mut compile = |expr: &Expr| {
            let Scaled { factor, core, .. } = scaling.split(&lowering.lower(expr));
            let place = (!factor.is(1.0)).then_some(factors.len());
            factors.extend(place.map(|_| factor));
            Factor { source: source(&core), scale: place, moves: core.has_parameters() }
        };
        let compiled = products.iter().map(|product| product.map(&mut compile)).collect();
        let scales = Program::new(&factors, &inputs.uniforms, &[])?;
        let tape = Tape::new(&outputs, &inputs.uniforms, &inputs.columns)?;
        Ok(Self {
            tape,
            scales,
            products: compiled,
            stated: products.into(),
            uniforms: inputs.uniforms.clone(),
        })
    }

    /// How many rows are run at once, which is the unit of a stride.
    pub fn block(&self) -> usize {
        if self.is_slow() { 64 } else { BLOCK }
    }

    /// Whether each row takes a numerical integral.
    pub fn is_slow(&self) -> bool {
        self.tape.is_slow()
    }

    /// The sums of the first `wanted` products.
    pub fn sum(&self, uniforms: &[f64], rows: &Rows, wanted: usize) -> Vec<Matrix> {
        self.sum_keeping(uniforms, rows, wanted, None)
    }

    /// The same, for one of several passes in which only the parameters differ.
    pub fn sum_keeping(
        &self,
        uniforms: &[f64],
        rows: &Rows,
        wanted: usize,
        kept: Option<&Kept>,
    ) -> Vec<Matrix> {
        if let Some(elsewhere) = rows.elsewhere {
            return elsewhere.sum(self, uniforms, rows, wanted);
        }
        let (products, mut kept) = (&self.products[..wanted], kept.map(|own| own.0.borrow_mut()));
        let mut sums = kept.as_ref().map_or(vec![], |own| own.to_vec());
        sums.resize(wanted, None);
        let open: Vec<_> =
            products.iter().zip(&sums).filter(|own| own.1.is_none()).map(|own| own.0).collect();
        let mut found = self.cores(uniforms, rows, &open).into_iter();
        let mut sums: Vec<Matrix> =
            sums.into_iter().filter_map(|own| own.or_else(|| found.next())).collect();
        if let Some(kept) = &mut kept {
            let new = products.iter().zip(&sums).skip(kept.len());
            kept.extend(new.map(|(product, sum)| (!product.moves()).then(|| sum.clone())));
        }

        let mut memory = self.scales.memory();
        self.scales.set(&mut memory, uniforms);
        let scales: Vec<f64> = self.scales.results(&memory).collect();
        let scale = |factor: &Factor| factor.scale.map_or(1.0, |place| scales[place]);
        for (sum, product) in sums.iter_mut().zip(products) {
            for (mut column, right) in sum.column_iter_mut().zip(&product.right) {
                let outer = scale(&product.weight) * scale(right);
                column
                    .iter_mut()
                    .zip(&product.left)
                    .for_each(|(x, left)| *x *= outer * scale(left));
            }
        }
        sums
    }

    /// The sums of some products, before their scales.
    fn cores(&self, uniforms: &[f64], rows: &Rows, products: &[&Product<Factor>]) -> Vec<Matrix> {
        let size = |product: &&Product<Factor>| product.left.len() * product.right.len();
        let (width, block) = (products.iter().map(size).sum::<usize>().max(1), self.block());
        let least = if self.is_slow() { 1 } else { (16_000 / (width + 200)).clamp(2, 32) };
        let blocks = rows.count.div_ceil(block * rows.stride);
        let chunk = blocks.div_ceil((MOST_PARTIAL_SUMS / width).clamp(8, 64)).max(least);
        let sum_chunk = |machine: &mut Machine, first: usize| {
            let mut sums: Vec<Matrix> =
                products.iter().map(|p| Matrix::zeros(p.left.len(), p.right.len())).collect();
            for index in first..blocks.min(first + chunk) {
                let start = index * block * rows.stride;
                let range = start..rows.count.min(start + block);
                self.tape.run(machine, &rows.columns, range.clone());
                let (machine, sums) = (&*machine, products.iter().copied().zip(&mut sums));
                dispatch!(machine.level(), simd => self.add(simd, machine, rows, range, sums));
            }
            sums
        };
        let mut machine = self.tape.machine();
        self.tape.set(&mut machine, uniforms);
        let mut sums = if blocks <= chunk {
            sum_chunk(&mut machine, 0)
        } else {
            let firsts = (0..blocks).into_par_iter().step_by(chunk);
            let mut parts: Vec<Vec<Matrix>> =
                firsts.map_init(|| machine.fork(), sum_chunk).collect();
            let mut sums = parts.remove(0);
            for part in &parts {
                sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
            }
            sums
        };
        for (sum, _) in sums.iter_mut().zip(products).filter(|(_, p)| p.is_symmetric()) {
            sum.fill_upper_triangle_with_lower_triangle();
        }
        sums
    }

    #[inline(always)]
    fn add<'s, S: Simd>(
        &self,
        simd: S,
        machine: &Machine,
        rows: &Rows,
        range: Range<usize>,
        sums: impl Iterator<Item = (&'s Product<Factor>, &'s mut Matrix)>,
    ) {
        let read = |factor: &Factor| match factor.source {
            Source::Column(column) => &rows.columns[column][range.clone()],
            Source::Output(output) => &self.tape.output(machine, output)[..range.len()],
        };
        let mut factors: Vec<&[f64]> = Vec::with_capacity(64);
        for (product, sum) in sums {
            factors.clear();
            factors.extend(product.left.iter().chain(&product.right).map(read));
            let (left, right) = factors.split_at(product.left.len());
            let symmetric = product.is_symmetric();
            accumulate(simd, read(&product.weight), left, right, symmetric, sum.as_mut_slice());
        }
    }
}
