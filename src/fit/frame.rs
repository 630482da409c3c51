//! The rows that a fit uses: a column or a constant for each observed entry, with no gaps.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;

use super::partitioned::Remote;
use super::sampling::{Groups, Sampling};
use super::totals;
use crate::data::{Parts, Table};
use crate::diagnostic::Result;
use crate::eval::{Elsewhere, Rows, Tape};
use crate::expr::{Expr, Map, Range, Role, Symbol};
use crate::linalg::Matrix;

/// Rows in one thread's share of a scan.
const CHUNK: usize = 1 << 16;

pub struct Frame<'a> {
    /// The entry that each column holds.
    pub leaves: Vec<Expr>,
    pub columns: Vec<Cow<'a, [f64]>>,
    pub extents: Vec<Extent>,
    /// The entries that are bound to a number.
    pub constants: Vec<(Expr, f64)>,
    /// What the user bound each entry to, where that was said.
    pub labels: Map<String>,
    pub count: usize,
    /// How many of the table's rows those are, which is fewer if frequencies repeat some.
    pub used: usize,
    pub sampling: Sampling,
    pub read_s: f64,
    /// The table's number for each row, if some were dropped.
    pub(super) kept: Option<Vec<usize>>,
    /// The rows of the table, and the table if it is in memory.
    pub source_rows: usize,
    pub(super) table: Option<Table<'a>>,
    /// The partitions that hold the rows. The columns are then empty.
    pub remote: Option<Remote<'a>>,
}

/// Some rows of each column.
pub fn gather(columns: &[impl AsRef<[f64]>], rows: &[usize]) -> Vec<Vec<f64>> {
    columns.iter().map(|column| rows.iter().map(|&row| column.as_ref()[row]).collect()).collect()
}

impl Frame<'_> {
    /// One with no columns yet.
    pub(super) fn new(source_rows: usize, count: usize, read_s: f64) -> Self {
        let (leaves, columns, extents, constants, labels, sampling) = Default::default();
        let (used, kept, table, remote) = (count, None, None, None);
        Self {
            leaves,
            columns,
            extents,
            constants,
            labels,
            count,
            used,
            sampling,
            read_s,
            kept,
            source_rows,
            table,
            remote,
        }
    }

    /// The rows to take sums over.
    pub fn rows(&self) -> Rows<'_> {
        let elsewhere = self.remote.as_ref().map(|own| own as &dyn Elsewhere);
        Rows { elsewhere, ..Rows::new(&self.columns, self.count) }
    }

    /// The same for a job, called `what`, that reads their columns.
    pub fn rows_here(&self, what: &str) -> Result<Rows<'_>> {
        if self.remote.is_some() { Err(Parts::refusal(what)) } else { Ok(self.rows()) }
    }

    /// The columns of some rows, which are listed in rising order.
    pub fn gather(&self, rows: &[usize]) -> Vec<Vec<f64>> {
        self.remote.as_ref().map_or_else(|| gather(&self.columns, rows), |own| own.gather(rows))
    }

    /// The [`totals`] of expressions in the observed entries and in `inputs`, which have `values`.
    pub fn totals(
        &self,
        exprs: &[Expr],
        inputs: &[Expr],
        values: &[f64],
        groups: Option<&Groups>,
    ) -> Result<Matrix> {
        if let (Some(remote), Some(_)) = (&self.remote, groups) {
            return Ok(totals::of_columns(groups, &remote.in_cells(exprs, inputs, values)?));
        }
        let (rows, tape) =
            (self.rows_here("each row's influence")?, Tape::new(exprs, inputs, &self.leaves)?);
        Ok(totals::of_tape(groups, &tape, exprs.len(), values, &rows))
    }

    pub fn dropped(&self) -> usize {
        self.source_rows - self.used
    }

    /// The rows, each as many times as its frequency.
    pub fn observations(&self) -> f64 {
        self.sampling.weights.map_or(self.count as f64, |own| own.total)
    }

    /// A row's weight, of either kind.
    pub fn weight(&self) -> Expr {
        self.sampling.weights.map_or(1.0.into(), |own| self.leaves[own.column].clone())
    }

    /// How many observations a row stands for.
    pub fn copies(&self) -> Expr {
        if self.sampling_weights().is_some() { 1.0.into() } else { self.weight() }
    }

    pub fn sampling_weights(&self) -> Option<&[f64]> {
        self.sampling
            .weights
            .filter(|own| !own.is_frequency)
            .map(|own| &self.columns[own.column][..])
    }

    /// Adds a column, and returns the variable that reads it.
    pub fn add_column(&mut self, name: &str, values: Vec<f64>) -> Expr {
        let (name, serial) = (name.into(), 1 + self.leaves.len() as u64);
        let symbol = Symbol { name, role: Role::Observed, shape: None, range: Range::REAL, serial };
        let leaf = Expr::variable(symbol);
        self.extents.push(Extent::of(&values));
        self.columns.push(values.into());
        self.leaves.push(leaf.clone());
        leaf
    }

    /// Where the user finds a row: "line 7 of data.csv".
    pub fn locate(&self, row: usize) -> String {
        let place = self.table.as_ref().map(|table| table.locate(self.source_row(row)));
        place.unwrap_or_else(|| "one of the partitions".into())
    }

    /// The table's number for a row.
    pub fn source_row(&self, row: usize) -> usize {
        self.kept.as_ref().map_or(row, |kept| kept[row])
    }

    /// Each observed entry with its value in one row.
    pub fn row(&self, row: usize) -> Vec<(Expr, f64)> {
        self.named(&[row]).swap_remove(0)
    }

    fn named(&self, rows: &[usize]) -> Vec<Vec<(Expr, f64)>> {
        let columns = self.gather(rows);
        let named = |row: usize| {
            let values = columns.iter().map(|column| column[row]);
            self.leaves.iter().cloned().zip(values).chain(self.constants.iter().cloned()).collect()
        };
        (0..rows.len()).map(named).collect()
    }

    /// At most `count` rows, evenly spread.
    pub fn some_rows(&self, count: usize) -> Vec<Vec<(Expr, f64)>> {
        self.named(&(0..self.count).step_by(self.count.div_ceil(count)).collect::<Vec<_>>())
    }

    /// The value in each row of an expression in the observed entries and in `others`.
    pub fn evaluate(&self, expr: &Expr, others: &[(Expr, f64)]) -> Result<Vec<f64>> {
        let (names, values): (Vec<_>, Vec<_>) =
            others.iter().chain(&self.constants).cloned().unzip();
        let tape = Tape::new(std::slice::from_ref(expr), &names, &self.leaves)?;
        Ok(tape.columns(&values, &self.rows_here("this model")?.columns, self.count).swap_remove(0))
    }
}

/// What one reading of a column shows.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    /// These hold only if `is_finite` does.
    pub least: f64,
    pub most: f64,
    pub is_whole: bool,
    pub is_finite: bool,
}

impl Extent {
    pub const EMPTY: Self =
        Self { least: f64::INFINITY, most: f64::NEG_INFINITY, is_whole: true, is_finite: true };

    pub fn of(values: &[f64]) -> Self {
        let of_part = |part: &[f64]| dispatch!(Level::new(), simd => Self::scan(simd, part));
        match values.len() {
            ..=CHUNK => of_part(values),
            _ => values.par_chunks(CHUNK).map(of_part).reduce(|| Self::EMPTY, Self::and),
        }
    }

    pub fn of_value(x: f64) -> Self {
        Self { least: x, most: x, is_whole: x.fract() == 0.0, is_finite: x.is_finite() }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            is_whole: self.is_whole && other.is_whole,
            is_finite: self.is_finite && other.is_finite,
        }
    }

    #[inline(always)]
    fn scan<S: Simd>(simd: S, values: &[f64]) -> Self {
        let mut least = S::f64s::splat(simd, f64::INFINITY);
        let (mut most, mut fractions) = (-least, S::f64s::splat(simd, 0.0));
        let vectors = values.chunks_exact(S::f64s::LEN);
        let rest =
            vectors.remainder().iter().map(|&x| Self::of_value(x)).fold(Self::EMPTY, Self::and);
        for vector in vectors {
            let x = S::f64s::from_slice(simd, vector);
            (least, most) = (least.min(x), most.max(x));
            // An infinity or a NaN makes this a NaN.
            fractions += x - x.floor();
        }
        let (least, most, fractions) =
            (least.reduce_min(), most.reduce_max(), fractions.reduce_sum());
        rest.and(Self { least, most, is_whole: fractions == 0.0, is_finite: !fractions.is_nan() })
    }
}
