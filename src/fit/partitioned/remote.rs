//! Requests for sums and samples of a whole table in; those of its partitions, put together, out.

use std::sync::{Arc, Mutex, PoisonError};

use super::message::{Graph, Job, Numbers, Selection, Setup, decode, encode};
use crate::data::Parts;
use crate::diagnostic::{Error, Result};
use crate::eval::{Elsewhere, Product, Reducer, Rows};
use crate::expr::{Expr, Stored};
use crate::linalg::Matrix;

/// A sample is kept here, to spare passes over the partitions, if it has no more values than this.
const MOST_KEPT: usize = 1 << 24;
/// So few rows are what a search takes as its sample, and passes over many times.
const FEW_ROWS: usize = 20_000;

type Columns = Arc<Vec<Vec<f64>>>;
/// A block length and a stride, with the rows that they select.
type Sample = ((usize, usize), Columns);

pub struct Remote<'a> {
    parts: &'a Parts,
    columns: Vec<&'a str>,
    pub(super) setup: Setup,
    /// Each partition with rows that are used, and how many.
    pub(super) counts: Vec<(usize, usize)>,
    /// The columns of the frame.
    pub(super) width: usize,
    samples: Mutex<Vec<Sample>>,
    /// The last question about the cells, and its answer. Each way of clustering asks the same.
    cells: Mutex<Option<(Vec<u8>, Columns)>>,
}

impl<'a> Remote<'a> {
    pub(super) fn new(parts: &'a Parts, columns: Vec<&'a str>, setup: Setup) -> Self {
        let (counts, width, samples, cells) = Default::default();
        Self { parts, columns, setup, counts, width, samples, cells }
    }

    pub(super) fn ask(&self, jobs: &[(usize, &Job)]) -> Result<Vec<Vec<u8>>> {
        let questions = jobs.iter().map(|job| encode(&(&self.setup, job.1)));
        let questions = questions.collect::<Result<Vec<_>>>()?;
        let pairs: Vec<_> =
            jobs.iter().zip(&questions).map(|(job, own)| (job.0, &own[..])).collect();
        let answers = self.parts.partitions.ask(&self.columns, &pairs)?;
        (answers.len() == jobs.len()).then_some(answers).ok_or_else(changed)
    }

    /// The matrices of each partition that `job` has work for. It is given the partition's rows.
    fn run(&self, job: impl Fn(std::ops::Range<usize>) -> Option<Job>) -> Result<Vec<Vec<Matrix>>> {
        self.parts.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))?;
        let (mut first, mut jobs) = (0, vec![]);
        for &(partition, count) in &self.counts {
            jobs.extend(job(first..first + count).map(|job| (partition, count, job)));
            first += count;
        }
        let answers = self.ask(&jobs.iter().map(|own| (own.0, &own.2)).collect::<Vec<_>>())?;
        let open = |(answer, job): (&Vec<u8>, &(usize, usize, Job))| {
            let (count, all): (usize, Vec<Numbers>) =
                if answer.is_empty() { (0, vec![]) } else { decode(answer)? };
            (count == job.1)
                .then(|| all.into_iter().map(Matrix::from).collect())
                .ok_or_else(changed)
        };
        answers.iter().zip(&jobs).map(open).collect()
    }

    /// The search sees no number, and gives up; the fit then reports the failure.
    fn unless_failed<T>(&self, result: Result<T>, lost: impl FnOnce() -> T) -> T {
        result.map_err(|error| self.parts.failure.set(error)).unwrap_or_else(|_| lost())
    }

    /// The columns of the rows that are listed, in rising order.
    pub fn gather(&self, rows: &[usize]) -> Vec<Vec<f64>> {
        let found = self.run(|own| {
            let [from, to] = [own.start, own.end].map(|end| rows.partition_point(|&row| row < end));
            let listed = rows[from..to].iter().map(|row| row - own.start).collect();
            (from < to).then_some(Job::Rows(Selection::Listed(listed)))
        });
        let lost = || vec![vec![f64::NAN; rows.len()]; self.width];
        self.unless_failed(found.map(|parts| stacked(&parts, self.width)), lost)
    }

    /// The sums of `outputs` within each cell, as columns.
    pub fn in_cells(&self, outputs: &[Expr], inputs: &[Expr], values: &[f64]) -> Result<Columns> {
        let question = encode(&graph(outputs, inputs, values))?;
        let mut last = self.cells.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = last.as_ref().filter(|known| known.0 == question) {
            return Ok(known.1.clone());
        }
        let parts = self.run(|_| Some(Job::Cells(graph(outputs, inputs, values))))?;
        Ok(last.insert((question, Arc::new(stacked(&parts, outputs.len())))).1.clone())
    }

    fn sample(&self, length: usize, stride: usize) -> Result<Columns> {
        let mut samples = self.samples.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (if stride == 1 { 1 } else { length }, stride);
        if let Some(known) = samples.iter().find(|known| known.0 == key) {
            return Ok(known.1.clone());
        }
        let parts = self
            .run(|own| Some(Job::Rows(Selection::Blocks { length, stride, first: own.start })))?;
        let columns = Arc::new(stacked(&parts, self.width));
        samples.push((key, columns.clone()));
        Ok(columns)
    }

    fn try_sum(
        &self,
        reducer: &Reducer,
        values: &[f64],
        rows: &Rows,
        wanted: usize,
    ) -> Result<Vec<Matrix>> {
        let (length, stride) = (reducer.block(), rows.stride);
        let is_small = rows.count / stride * self.width <= MOST_KEPT;
        if self.width > 0 && is_small && (stride > 1 || rows.count <= FEW_ROWS) {
            let columns = self.sample(length, stride)?;
            return Ok(reducer.sum(values, &Rows::new(&columns, columns[0].len()), wanted));
        }
        let mut outputs = vec![];
        let mut place = |factor: &Expr| {
            outputs.push(factor.clone());
            outputs.len() - 1
        };
        let products: Vec<Product<usize>> =
            reducer.stated[..wanted].iter().map(|own| own.map(&mut place)).collect();
        let job = |own: std::ops::Range<usize>| {
            let selection = Selection::Blocks { length, stride, first: own.start };
            Some(Job::Sums(selection, graph(&outputs, &reducer.uniforms, values), products.clone()))
        };
        let add = |sums: Vec<Matrix>, part: Vec<Matrix>| {
            sums.into_iter().zip(part).map(|(a, b)| a + b).collect()
        };
        self.run(job)?.into_iter().reduce(add).ok_or_else(changed)
    }
}

impl Elsewhere for Remote<'_> {
    fn sum(&self, reducer: &Reducer, uniforms: &[f64], rows: &Rows, wanted: usize) -> Vec<Matrix> {
        let lost = |own: &Product| Matrix::repeat(own.left.len(), own.right.len(), f64::NAN);
        let sums = self.try_sum(reducer, uniforms, rows, wanted);
        self.unless_failed(sums, || reducer.stated[..wanted].iter().map(lost).collect())
    }
}

fn graph(outputs: &[Expr], inputs: &[Expr], values: &[f64]) -> Graph {
    Graph { exprs: Stored::new(&[inputs, outputs].concat()), uniforms: values.into() }
}

/// The columns of each partition's one matrix, end to end.
fn stacked(parts: &[Vec<Matrix>], width: usize) -> Vec<Vec<f64>> {
    let column =
        |k: usize| parts.iter().flat_map(|part| part[0].column(k).into_iter().copied()).collect();
    (0..width).map(column).collect()
}

fn changed() -> Error {
    Error::input("a partition's rows changed between two passes over it")
        .help("a random or changing table must be saved or persisted first")
}
