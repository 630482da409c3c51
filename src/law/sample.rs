//! Sums of expressions over the rows of a rule.

use std::ops::Range;

use rayon::prelude::*;

use super::rows::{Grid, NEGLIGIBLE, Rows, Surface, distinct};
use super::{Rule, World};
use crate::diagnostic::{Error, Result};
use crate::eval::{Program, Tape, anchor, gradient_columns};
use crate::expr::{Expr, Jump, jumps, nodes};
use crate::linalg::Matrix;

/// Cells held at once.
const CHUNK_CELLS: usize = 1 << 21;
/// Rows this light are where a sum that diverges still gathers weight, and one that converges does not.
const FAR_TAIL: f64 = 1e-80;

/// The rows of a rule at one resolution.
pub struct Sample<'r> {
    pub rule: &'r Rule<'r>,
    /// How large the caller should make its bases.
    pub sieve_level: usize,
    pub(super) grid: Grid,
    pub(super) rows: Rows,
}

/// Weighted sums of some columns. A sum that diverges is infinite, and one that meets a NaN is NaN.
#[derive(Clone, Debug)]
pub struct Sums {
    pub mean: Vec<f64>,
    /// `E|x|`.
    pub size: Vec<f64>,
    /// `E[x^2]`.
    pub square: Vec<f64>,
    /// `E[a b']` for each pair of ranges of columns that was asked for.
    pub products: Vec<Matrix>,
}

impl Sums {
    /// The natural unit of a column: its root mean square or, failing that, its mean size.
    pub fn scale(&self, column: usize) -> f64 {
        if self.square[column].is_finite() { self.square[column].sqrt() } else { self.size[column] }
    }
}

type Pair = (Range<usize>, Range<usize>);

impl<'r> Sample<'r> {
    pub fn world(&self) -> &'r World<'r> {
        self.rule.world
    }

    pub fn weights(&self) -> &[f64] {
        &self.rows.weights
    }

    fn compiled(&self, exprs: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
        let columns =
            self.rule.variables.iter().flat_map(|variable| variable.columns.clone()).collect();
        (anchor(&World::unperturbed(exprs), &self.rule.variables), columns)
    }

    /// The value of each scalar in each row.
    pub fn values(&self, exprs: &[Expr]) -> Result<Vec<Vec<f64>>> {
        let ((exprs, inputs), world) = (self.compiled(exprs), self.world());
        let columns: Vec<&[f64]> = self.rows.columns.iter().map(Vec::as_slice).collect();
        Ok(Tape::new(&exprs, &world.parameters(), &inputs)?.columns(
            &world.point,
            &columns,
            self.weights().len(),
        ))
    }

    pub fn sums(&self, exprs: &[Expr], pairs: &[Pair]) -> Result<Sums> {
        self.sums_with_gradients(&[], exprs, pairs)
    }

    /// The first columns are the gradients of each of `scalars` in the parameters, by dual numbers.
    pub fn sums_with_gradients(
        &self,
        scalars: &[Expr],
        exprs: &[Expr],
        pairs: &[Pair],
    ) -> Result<Sums> {
        let (world, parameters) = (self.world(), self.world().parameters());
        // Dual numbers would be slow on a sample's many rows, and cannot share the nodes or the values
        // of integrals.
        let is_shared = exprs.iter().any(Expr::has_row_integrals)
            && scalars.iter().any(Expr::has_row_integrals);
        let is_nested = nodes(scalars, |_| true)
            .iter()
            .filter_map(Expr::as_integral)
            .any(|integral| integral.log_weight.has_integrals());
        if !scalars.is_empty() && (self.grid.sampling.is_some() || is_shared || is_nested) {
            let slopes = scalars
                .iter()
                .flat_map(|scalar| parameters.iter().map(|parameter| scalar.derivative(parameter)));
            return self.sums(&slopes.chain(exprs.iter().cloned()).collect::<Vec<_>>(), pairs);
        }
        let (all, inputs) = self.compiled(&[scalars, exprs].concat());
        let programs =
            all[..scalars.len()].chunks(1).map(|scalar| Program::new(scalar, &parameters, &inputs));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let merged = [scalars, exprs]
            .concat()
            .iter()
            .any(Expr::has_row_integrals)
            .then(|| self.merged(&all, &inputs));
        let (all_columns, all_weights) = merged
            .as_ref()
            .map_or((&self.rows.columns, &self.rows.weights), |(columns, weights)| {
                (columns, weights)
            });
        let (integrals, tabulated) = self.tabulated(&all[scalars.len()..], &inputs, all_columns)?;
        let tape = Tape::new(&all[scalars.len()..], &parameters, &[inputs, integrals].concat())?;
        let width = scalars.len() * parameters.len() + exprs.len();
        let products =
            pairs.iter().map(|(left, right)| Matrix::zeros(left.len(), right.len())).collect();
        let mut sums = Sums {
            mean: vec![0.0; width],
            size: vec![0.0; width],
            square: vec![0.0; width],
            products,
        };
        let far_tail = FAR_TAIL.max(1e3 * self.rows.heaviest_dropped);
        let mut tails = vec![[0.0; 2]; width];
        let chunk = (CHUNK_CELLS / width.max(1)).max(256);
        for (index, weights) in all_weights.chunks(chunk).enumerate() {
            let (start, count) = (index * chunk, weights.len());
            let columns: Vec<&[f64]> = all_columns
                .iter()
                .chain(&tabulated)
                .map(|column| column.get(start..start + count).unwrap_or_default())
                .collect();
            let gradients = programs
                .iter()
                .flat_map(|program| gradient_columns(program, &world.point, &columns, count));
            let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
            let mut cells = Vec::with_capacity(count * width);
            for (column, values) in
                gradients.chain(tape.columns(&world.point, &columns, count)).enumerate()
            {
                let (mut mean, mut size, mut square) = (0.0, 0.0, 0.0);
                for ((&value, &weight), &root) in values.iter().zip(weights).zip(&roots) {
                    let cell =
                        if value.is_finite() || weight > NEGLIGIBLE { value * root } else { 0.0 };
                    (mean, size, square) =
                        (mean + cell * root, size + cell.abs() * root, square + cell * cell);
                    if weight < far_tail {
                        tails[column] =
                            [tails[column][0] + cell.abs() * root, tails[column][1] + cell * cell];
                    }
                    cells.push(cell);
                }
                sums.mean[column] += mean;
                sums.size[column] += size;
                sums.square[column] += square;
            }
            let cells = Matrix::from_vec(count, width, cells);
            for (product, (left, right)) in sums.products.iter_mut().zip(pairs) {
                *product += cross_product(&cells, left, right);
            }
        }
        for (column, tail) in tails.into_iter().enumerate() {
            for (sum, tail) in
                [&mut sums.size[column], &mut sums.square[column]].into_iter().zip(tail)
            {
                *sum = if tail > 1e-3 * *sum { f64::INFINITY } else { *sum };
            }
        }
        Ok(sums)
    }

    /// The integrals in `anchored` with their values in each row, if many rows share those values.
    fn tabulated(
        &self,
        anchored: &[Expr],
        inputs: &[Expr],
        columns: &[Vec<f64>],
    ) -> Result<(Vec<Expr>, Vec<Vec<f64>>)> {
        let mut integrals = nodes(anchored, |node| node.as_integral().is_none());
        integrals.retain(|node| node.as_integral().is_some());
        if !integrals.is_empty() && keys(&integrals, inputs, columns).is_empty() {
            let rows = columns.first().map_or(0, Vec::len);
            let values = self.rule.constants(&integrals)?;
            return Ok((integrals, values.into_iter().map(|value| vec![value; rows]).collect()));
        }
        let (firsts, groups) =
            distinct(&keys(&integrals, inputs, columns), columns.first().map_or(0, Vec::len));
        if integrals.is_empty() || 2 * firsts.len() > groups.len() {
            return Ok((vec![], vec![]));
        }
        let (world, few) = (self.world(), picked(columns, &firsts));
        let few: Vec<&[f64]> = few.iter().map(Vec::as_slice).collect();
        let values = Tape::new(&integrals, &world.parameters(), inputs)?.columns(
            &world.point,
            &few,
            firsts.len(),
        );
        Ok((integrals, picked(&values, &groups)))
    }

    /// The columns and weights once rows that `anchored` cannot tell apart are one row, and
    /// negligible ones are gone.
    fn merged(&self, anchored: &[Expr], inputs: &[Expr]) -> (Vec<Vec<f64>>, Vec<f64>) {
        let (firsts, groups) =
            distinct(&keys(anchored, inputs, &self.rows.columns), self.weights().len());
        let mut weights = vec![0.0; firsts.len()];
        groups.iter().zip(self.weights()).for_each(|(&group, weight)| weights[group] += weight);
        let (firsts, weights): (Vec<usize>, Vec<f64>) =
            firsts.into_iter().zip(weights).filter(|row| row.1 > NEGLIGIBLE).unzip();
        (picked(&self.rows.columns, &firsts), weights)
    }

    /// For each way in which `exprs` may jump as a parameter or a function moves: the jump, a factor
    /// that the integrand must carry, and the rows on which its switch is zero.
    pub fn surfaces(&self, exprs: &[Expr]) -> Result<Vec<(Jump, Expr, Self)>> {
        let mut surfaces = vec![];
        for jump in jumps(exprs).into_iter().filter(|jump| jump.switch.has_parameters()) {
            let (world, stages) = (self.world(), &self.rule.stages);
            let switch = world
                .with_numbers(
                    &World::unperturbed(std::slice::from_ref(&jump.switch)),
                    &world.point,
                )?
                .swap_remove(0);
            if switch.variables().iter().any(|v| stages.iter().all(|stage| stage.variable != *v)) {
                return Err(Error::refusal(
                    "a jump that moves with a parameter inside an integral is not supported",
                ));
            }
            // A discrete variable cannot cross the surface, but for each of its values an earlier one can.
            let mut cases = vec![(switch, Expr::from(1.0))];
            for (index, stage) in stages.iter().enumerate().rev() {
                let (own, others): (Vec<_>, Vec<_>) =
                    cases.into_iter().partition(|case| case.0.contains(&stage.variable));
                cases = others;
                for (switch, factor) in own {
                    if world.column(&stage.variable).is_some() {
                        return Err(Error::refusal(format!(
                            "a jump in `{}` that moves with a parameter needs its density, and rows of data have none",
                            stage.variable.name()
                        ))
                        .help("leave out `--data`, and give it a law in a `truth`"));
                    }
                    let at_atom = |atom: Expr| {
                        (
                            switch.replace(&stage.variable, &atom),
                            factor.clone() * stage.variable.equals(atom),
                        )
                    };
                    cases.extend(
                        stage.atoms().into_iter().map(at_atom).filter(|case| case.0.is_random()),
                    );
                    if stage.set.has_intervals() {
                        let rows = self
                            .rule
                            .rows(&self.grid, Some(&Surface { stage: index, switch }))?
                            .ok_or_else(too_much_work)?;
                        surfaces.push((
                            jump.clone(),
                            factor,
                            Self { rows, grid: self.grid.clone(), ..*self },
                        ));
                    }
                }
            }
        }
        Ok(surfaces)
    }
}

/// Those of `columns`, which `inputs` name, that `exprs` use.
fn keys<'a>(exprs: &[Expr], inputs: &[Expr], columns: &'a [Vec<f64>]) -> Vec<&'a Vec<f64>> {
    let used = Expr::concat(exprs.to_vec()).variables();
    inputs.iter().zip(columns).filter(|pair| used.contains(pair.0)).map(|pair| pair.1).collect()
}

fn picked(columns: &[Vec<f64>], rows: &[usize]) -> Vec<Vec<f64>> {
    let pick =
        |column: &Vec<f64>| rows.iter().filter_map(|&row| column.get(row).copied()).collect();
    columns.iter().map(pick).collect()
}

/// The products of two ranges of columns, in fixed strips so that threads cannot change the sum.
fn cross_product(cells: &Matrix, left: &Range<usize>, right: &Range<usize>) -> Matrix {
    const STRIP: usize = 1024;
    let strip = |start: usize| {
        let rows = start..cells.nrows().min(start + STRIP);
        cells.view_range(rows.clone(), left.clone()).transpose()
            * cells.view_range(rows, right.clone())
    };
    let (starts, zero) = (
        (0..cells.nrows()).step_by(STRIP).collect::<Vec<_>>(),
        Matrix::zeros(left.len(), right.len()),
    );
    let least = 1 + 1_000_000 / (STRIP * left.len() * right.len()).max(1);
    let parts: Vec<Matrix> = if starts.len() < 2 * least {
        starts.into_iter().map(strip).collect()
    } else {
        starts.into_par_iter().with_min_len(least).map(strip).collect()
    };
    parts.into_iter().fold(zero, |sum, part| sum + part)
}

pub(super) fn too_much_work() -> Error {
    Error::refusal("this law cannot be integrated within the limit on work")
        .help("if `--data` gives it, pass a random sample of the rows")
}
