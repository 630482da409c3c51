//! The columns of weights, clusters and times in; how the rows were sampled out.

use super::options::{FitOptions, InferenceOptions, Vcov};
use crate::data::{Accept, Column, Data, Request, Table};
use crate::diagnostic::{Error, Result, number};
use crate::limits::COPIED_ROWS;

#[derive(Default)]
pub struct Sampling {
    pub weights: Option<Weights>,
    /// None, one or two ways of clustering.
    pub clusters: Vec<Groups>,
    /// The place of each row in time, for Newey and West's variance.
    pub periods: Option<Groups>,
}

#[derive(Clone, Copy)]
pub struct Weights {
    /// Which of the frame's columns. Sampling weights are scaled to a mean of one.
    pub column: usize,
    pub is_frequency: bool,
    pub total: f64,
}

/// A number from 0 to below `count` for each row.
pub struct Groups {
    pub of_row: Vec<u32>,
    pub count: usize,
}

impl Groups {
    /// Numbers the keys in the order in which they first occur.
    pub fn of<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>) -> Self {
        let mut numbers = rustc_hash::FxHashMap::default();
        let number = |key| {
            let next = numbers.len() as u32;
            *numbers.entry(key).or_insert(next)
        };
        let of_row = keys.map(number).collect();
        Self { of_row, count: numbers.len() }
    }

    /// The rows that share a group in both.
    pub fn crossed(&self, other: &Self) -> Self {
        Self::of(self.of_row.iter().zip(&other.of_row))
    }

    /// The least groups that split none of either.
    pub fn joined(&self, other: &Self) -> Self {
        fn root(parents: &mut [usize], mut node: usize) -> usize {
            while parents[node] != node {
                parents[node] = parents[parents[node]];
                node = parents[node];
            }
            node
        }
        let mut parents: Vec<usize> = (0..self.count + other.count).collect();
        for (&a, &b) in self.of_row.iter().zip(&other.of_row) {
            let b = root(&mut parents, self.count + b as usize);
            let a = root(&mut parents, a as usize);
            parents[b] = a;
        }
        Self::of(self.of_row.iter().map(|&a| root(&mut parents, a as usize)))
    }
}

/// The columns as the table has them. They come last among its columns, in the order of `requests`.
pub struct Stated<'o> {
    options: &'o InferenceOptions,
    is_serial: bool,
    weights: Option<Vec<f64>>,
    /// The clusters, and then the time.
    labels: Vec<Labels>,
}

/// Each code is a place among the levels, or beyond them if it is missing.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Labels {
    pub codes: Vec<u32>,
    pub levels: Vec<String>,
}

impl<'o> Stated<'o> {
    pub fn requests(options: &InferenceOptions, data: &Data) -> Result<Vec<Request>> {
        let weights = options.weight_column().into_iter().map(|name| (name, Accept::Numbers));
        let labels = options.cluster.iter().chain(&options.time).map(|name| (name, Accept::Labels));
        let request = |(name, accept): (&String, _)| {
            Ok(Request { column: data.resolve(name.trim().trim_matches('`'))?, accept })
        };
        weights.chain(labels).map(request).collect()
    }

    /// For rows in partitions, each cell of rows that share their labels stands in for one row.
    pub fn of_cells(options: &'o FitOptions, labels: Vec<Labels>) -> Self {
        let (is_serial, options) = (options.vcov == Vcov::NeweyWest, &options.inference);
        Self { options, is_serial, weights: None, labels }
    }

    pub fn take(options: &'o FitOptions, table: &mut Table, first: usize) -> Result<Self> {
        let (mut own, options) = (Self::of_cells(options, vec![]), &options.inference);
        for column in table.columns.split_off(first) {
            match column {
                Column::Numbers(values) => own.weights = Some(values.into_owned()),
                Column::Text { codes, levels } => own.labels.push(Labels { codes, levels }),
            }
        }
        let is_frequency = options.frequency_weights.is_some();
        let is_wrong = |w: &f64| *w < 0.0 || is_frequency && w.fract() > 0.0;
        if let (Some(name), Some(weights)) = (options.weight_column(), &own.weights)
            && let Some(row) = weights.iter().position(is_wrong)
        {
            let (value, place) = (number(weights[row]), table.locate(row));
            let error = Error::input(format!("the weight `{name}` is {value} in {place}"));
            return Err(match weights[row] < 0.0 {
                true => error.help("a weight cannot be negative"),
                false => error.help("a frequency is a whole number; `--weights` takes fractions"),
            });
        }
        Ok(own)
    }

    /// The rows that lack a label or have no weight.
    pub fn unusable(&self) -> impl Iterator<Item = usize> {
        let weights = self.weights.iter().flat_map(|own| own.iter().enumerate());
        let blanks = self.labels.iter().flat_map(|Labels { codes, levels }| {
            (0..codes.len()).filter(move |&row| codes[row] as usize >= levels.len())
        });
        weights.filter(|(_, w)| w.is_nan() || **w == 0.0).map(|(row, _)| row).chain(blanks)
    }

    /// Turns frequency weights into repeats of the `kept` rows.
    pub fn repeat(&mut self, kept: &mut Option<Vec<usize>>) -> Result<()> {
        let Some(weights) = self.weights.take_if(|_| self.options.frequency_weights.is_some())
        else {
            return Ok(());
        };
        let rows = kept.take().unwrap_or_else(|| (0..weights.len()).collect());
        let total: f64 = rows.iter().map(|&row| weights[row]).sum();
        if total > COPIED_ROWS as f64 {
            return Err(Error::input(format!(
                "the frequencies add up to {total}, and with an unknown function the limit is {COPIED_ROWS}"
            )));
        }
        let copies = |row: usize| std::iter::repeat_n(row, weights[row] as usize);
        *kept = Some(rows.into_iter().flat_map(copies).collect());
        Ok(())
    }

    /// The cell of each of the table's rows `sources`, and the labels of the cells.
    pub fn cells(&self, sources: &[usize]) -> (Groups, Vec<Labels>) {
        let code = |way: usize, row: usize| self.labels.get(way).map(|own| own.codes[row]);
        let cells = Groups::of(sources.iter().map(|&row| (code(0, row), code(1, row))));
        let mut members = vec![0; cells.count];
        cells.of_row.iter().zip(sources).for_each(|(&cell, &row)| members[cell as usize] = row);
        let of_way = |own: &Labels| Labels {
            codes: members.iter().map(|&row| own.codes[row]).collect(),
            levels: own.levels.clone(),
        };
        (cells, self.labels.iter().map(of_way).collect())
    }

    pub fn weights(&self, sources: impl Iterator<Item = usize>) -> Option<Vec<f64>> {
        self.weights.as_ref().map(|all| sources.map(|row| all[row]).collect())
    }

    /// The clusters and the periods of the table's rows `sources`.
    pub fn dependence(&self, sources: impl Iterator<Item = usize> + Clone) -> Result<Sampling> {
        let (options, mut sampling) = (self.options, Sampling::default());
        for (name, Labels { codes, .. }) in options.cluster.iter().zip(&self.labels) {
            let groups = Groups::of(sources.clone().map(|row| codes[row]));
            if groups.count < 2 {
                return Err(Error::input(format!("`{name}` puts every row in the same cluster")));
            }
            sampling.clusters.push(groups);
        }
        if self.is_serial {
            let mut named = options.time.iter().zip(&self.labels);
            named.try_for_each(|(name, own)| require_order(name, &own.levels))?;
            // A period that is dropped still stands between its neighbours.
            let time = self.labels.last().map(|own| &own.codes);
            let period = |row: usize| time.map_or(row as u32, |codes| codes[row]);
            let first = sources.clone().map(period).min().unwrap_or(0);
            let of_row: Vec<u32> = sources.clone().map(|row| period(row) - first).collect();
            let count = of_row.iter().max().map_or(0, |&last| last as usize + 1);
            sampling.periods = Some(Groups { of_row, count });
        }
        Ok(sampling)
    }
}

impl Weights {
    /// For `count` rows whose weights add up to `total`. Also gives what they are to be divided by.
    pub fn new(options: &InferenceOptions, column: usize, total: f64, count: usize) -> (Self, f64) {
        let is_frequency = options.frequency_weights.is_some();
        let unit = if is_frequency { 1.0 } else { total / count as f64 };
        (
            Self { column, is_frequency, total: if is_frequency { total } else { count as f64 } },
            unit,
        )
    }
}

/// Labels sort as numbers or as text, which is the order in time only of some ways to write a date.
fn require_order(name: &str, levels: &[String]) -> Result<()> {
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    let first = levels.first().map(|own| shape(own)).unwrap_or_default();
    let is_date = |text: &&String| first.starts_with("0000") && shape(text) == first;
    let is_number = |text: &String| text.parse::<f64>().is_ok();
    match levels.iter().find(|text| !is_date(text)) {
        Some(text) if !levels.iter().all(is_number) => {
            Err(Error::input(format!("cannot tell where `{text}` of `{name}` stands in time"))
                .help("write times as numbers, or as dates like 2024-03-31 or 2024Q1"))
        }
        _ => Ok(()),
    }
}

impl Sampling {
    /// Whether the rows are independent of each other.
    pub fn is_independent(&self) -> bool {
        self.clusters.is_empty() && self.periods.is_none()
    }

    /// The fewest clusters of any way of clustering.
    pub fn fewest_clusters(&self) -> Option<usize> {
        self.clusters.iter().map(|groups| groups.count).min()
    }
}
