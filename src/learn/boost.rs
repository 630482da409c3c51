//! Columns, a loss and starting predictions in; each fold's boosted trees out.
//!
//! `forust-ml` bins the columns and grows each tree. The folds add trees together, and keep as many
//! as minimise the held-out loss.

use std::collections::{BTreeMap, BTreeSet};

use forust_ml::binning::{BinnedData, bin_matrix};
use forust_ml::data::Matrix;
use forust_ml::gradientbooster::GrowPolicy;
use forust_ml::sampler::SampleMethod;
use forust_ml::splitter::MissingImputerSplitter;
use forust_ml::tree::Tree;
use rayon::prelude::*;

use super::{Folds, Loss};

const MOST_TREES: usize = 400;
const MOST_CUTS: usize = 10;

#[derive(Clone, Copy)]
pub struct Style {
    rate: f32,
    depth: usize,
    /// The least gain of a split, on the scale of a chi-squared statistic.
    threshold: f32,
    /// The trees without a better held-out loss that end the search.
    patience: usize,
}

impl Style {
    /// Many small steps, for any shape.
    pub fn gentle(rows: usize) -> Self {
        let depth = if rows < 20_000 { 3 } else { 5 };
        Self { rate: 0.2, depth, threshold: 3.0, patience: 6 }
    }

    /// Whole steps at the splits that are beyond doubt, for a function that jumps.
    pub const BOLD: Self = Self { rate: 1.0, depth: 3, threshold: 14.0, patience: 3 };
}

pub struct Bins(BinnedData<f64>);

impl Bins {
    pub fn new(columns: &[Vec<f64>]) -> Option<Self> {
        let (rows, flat) = (columns.first()?.len(), columns.concat());
        let count = (rows / 12).clamp(16, 255) as u16;
        let matrix = Matrix::new(&flat, rows, columns.len());
        bin_matrix(&matrix, &vec![1.0; rows], count, f64::NAN, true).ok().map(Self)
    }
}

/// For each fold, its trees, each with the unit of its leaves.
pub struct Forest(Vec<Vec<(Tree, f64)>>);

/// One fold's search.
struct Grove<'a> {
    training: Vec<usize>,
    held_out: &'a [usize],
    predictions: Vec<f64>,
    trees: Vec<(Tree, f64)>,
    is_finished: bool,
}

impl Forest {
    /// `starts` has the predictions of all rows for each fold, or only for the first few folds.
    pub fn grow(
        (columns, bins, folds): (&[Vec<f64>], &Bins, &Folds),
        loss: &Loss,
        starts: Vec<Vec<f64>>,
        style: Style,
    ) -> Self {
        let grove = |(fold, predictions): (usize, Vec<f64>)| Grove {
            training: folds.training(fold),
            held_out: &folds.rows[fold],
            predictions,
            trees: vec![],
            is_finished: false,
        };
        let mut groves: Vec<Grove> = starts.into_iter().enumerate().map(grove).collect();
        let (mut least, mut kept) = (f64::INFINITY, 0);
        for round in 0..MOST_TREES {
            let step = |grove: &mut Grove| grove.step(columns, bins, loss, style);
            let losses: Vec<f64> = groves.par_iter_mut().map(step).collect();
            let total: f64 = losses.iter().sum();
            if total < least {
                (least, kept) = (total, round);
            } else if round >= kept + style.patience {
                break;
            }
        }
        groves.iter_mut().for_each(|grove| grove.trees.truncate(kept));
        Self(groves.into_iter().map(|grove| grove.trees).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    /// What the trees of its fold add to each row's start.
    pub fn predict(&self, columns: &[Vec<f64>], folds: &Folds) -> Vec<f64> {
        let of_row = |(row, &fold): (usize, &u32)| {
            let trees = self.0.get(fold as usize).into_iter().flatten();
            trees.map(|(tree, unit)| unit * leaf(tree, columns, row)).sum()
        };
        folds.of_row.par_iter().enumerate().with_min_len(512).map(of_row).collect()
    }
}

/// The columns and values at which the trees gain most, among those that several folds found.
pub fn best_cuts<'f>(forests: impl Iterator<Item = &'f Forest>) -> Vec<(usize, f64)> {
    let mut tally: BTreeMap<(usize, u64), (f32, BTreeSet<usize>)> = BTreeMap::new();
    for (fold, trees) in forests.flat_map(|forest| forest.0.iter().enumerate()) {
        for node in trees.iter().flat_map(|tree| &tree.0.nodes).filter(|node| !node.is_leaf) {
            let (gain, folds) =
                tally.entry((node.split_feature, node.split_value.to_bits())).or_default();
            *gain += node.split_gain;
            folds.insert(fold);
        }
    }
    let mut cuts: Vec<_> = tally.into_iter().filter(|cut| cut.1.1.len() > 1).collect();
    cuts.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
    cuts.iter()
        .take(MOST_CUTS)
        .map(|((column, bits), _)| (*column, f64::from_bits(*bits)))
        .collect()
}

fn leaf(tree: &Tree, columns: &[Vec<f64>], row: usize) -> f64 {
    let mut node = &tree.nodes[0];
    while !node.is_leaf {
        let is_left = columns[node.split_feature][row] < node.split_value;
        node = &tree.nodes[if is_left { node.left_child } else { node.right_child }];
    }
    node.weight_value.into()
}

impl Grove<'_> {
    /// Adds a tree, and returns the held-out loss from before it.
    fn step(&mut self, columns: &[Vec<f64>], bins: &Bins, loss: &Loss, style: Style) -> f64 {
        let terms = loss.terms(&self.predictions);
        let held_out = self.held_out.iter().map(|&row| terms.value[row]).sum();
        // Trees work in single precision, so slopes and curvatures are brought to the size of one.
        let curvature = super::mean(self.training.iter().map(|&row| terms.curvature[row]));
        let unit = (terms.dispersion(self.training.iter().copied()) / curvature).sqrt();
        if self.is_finished || !unit.is_normal() {
            return held_out;
        }
        let scaled = |values: &[f64], by: f64| -> Vec<f32> {
            values.iter().map(|x| (x * by) as f32).collect()
        };
        let splitter = MissingImputerSplitter {
            l1: 0.0,
            l2: 3.0,
            max_delta_step: 0.0,
            gamma: style.threshold,
            min_leaf_weight: (self.training.len() as f32 / 40.0).min(20.0),
            learning_rate: style.rate,
            allow_missing_splits: false,
            constraints_map: Default::default(),
        };
        let mut tree = Tree::new();
        let placed = tree.fit(
            &Matrix::new(&bins.0.binned_data, self.predictions.len(), columns.len()),
            self.training.clone(),
            &(0..columns.len()).collect::<Vec<_>>(),
            &bins.0.cuts,
            &scaled(&terms.slope, (curvature * unit).recip()),
            &scaled(&terms.curvature, curvature.recip()),
            &splitter,
            usize::MAX / 2,
            style.depth,
            false,
            &SampleMethod::Random,
            &GrowPolicy::DepthWise,
        );
        for (rows, value) in placed.iter().flat_map(|placed| placed.leaves(&tree)) {
            rows.iter().for_each(|&row| self.predictions[row] += unit * value);
        }
        let unplaced = if placed.is_some() { &[][..] } else { &self.training };
        for &row in self.held_out.iter().chain(unplaced) {
            self.predictions[row] += unit * leaf(&tree, columns, row);
        }
        self.is_finished = tree.nodes.len() == 1;
        self.trees.push((tree, unit));
        held_out
    }
}
