//! Gauss rules, each computed once.

use std::sync::OnceLock;

use nalgebra::DMatrix;

use super::{Nodes, Points};

/// The number of nodes of a rule that covers a whole support, at each level.
const ORDERS: [usize; 7] = [4, 6, 10, 16, 26, 40, 64];
pub const GAUSS_LEVELS: usize = ORDERS.len();

/// The first level whose rules have more nodes than `degree`.
pub fn level_above(degree: usize) -> usize {
    ORDERS.partition_point(|&order| order <= degree).min(GAUSS_LEVELS - 1)
}

/// Each node with the log of its weight.
type Table = Vec<(f64, f64)>;

/// The Legendre rule of this order, at most 64, on `(-1, 1)`.
pub(super) fn legendre_table(order: usize) -> &'static Table {
    static TABLES: [OnceLock<Table>; 65] = [const { OnceLock::new() }; 65];
    TABLES[order].get_or_init(|| {
        let (nodes, weights) = xsf::roots_legendre(order);
        nodes.into_iter().zip(weights).map(|(x, w)| (x, w.ln())).collect()
    })
}

/// Nodes for `dx` on the line that are exact for a polynomial times this normal density.
pub fn hermite(level: usize, mean: f64, sd: f64) -> Nodes {
    static TABLES: [OnceLock<Table>; GAUSS_LEVELS] = [const { OnceLock::new() }; GAUSS_LEVELS];
    let table = TABLES[level].get_or_init(|| {
        let (nodes, weights) = xsf::roots_hermite_he(ORDERS[level]);
        nodes.into_iter().zip(weights).map(|(x, w)| (x, w.ln() + x * x / 2.0)).collect()
    });
    scaled(table, mean, sd)
}

/// Nodes for `dx` on an interval.
pub fn legendre(level: usize, low: f64, high: f64) -> Nodes {
    scaled(legendre_table(ORDERS[level]), low.midpoint(high), (high - low) / 2.0)
}

fn scaled(table: &Table, centre: f64, scale: f64) -> Nodes {
    let (mut nodes, log_scale) = (Nodes::default(), scale.ln());
    table
        .iter()
        .for_each(|&(x, log_weight)| nodes.push(centre, scale * x, 0.0, log_weight + log_scale));
    nodes
}

/// Stieltjes' procedure: the shift and norm of each step, for as long as the points allow.
pub fn recurrence(points: &[f64], weights: &[f64], steps: usize) -> Vec<(f64, f64)> {
    let mass: f64 = weights.iter().sum();
    let mut current: Vec<f64> = weights.iter().map(|weight| (weight / mass).sqrt()).collect();
    let (mut previous, mut found): (Vec<f64>, Vec<(f64, f64)>) = (vec![0.0; points.len()], vec![]);
    while found.len() < steps {
        let shift: f64 = points.iter().zip(&current).map(|(x, p)| x * p * p).sum();
        let last = found.last().map_or(0.0, |step| step.1);
        previous
            .iter_mut()
            .zip(points.iter().zip(&current))
            .for_each(|(q, (x, p))| *q = (x - shift) * p - last * *q);
        let norm = previous.iter().map(|q| q * q).sum::<f64>().sqrt();
        if norm < 1e-6 {
            break;
        }
        previous.iter_mut().for_each(|q| *q /= norm);
        std::mem::swap(&mut previous, &mut current);
        found.push((shift, norm));
    }
    found
}

/// The Gauss rule of a law that is given by many weighted points: few points, and their weights.
/// Heavy tails are drawn in first, so that the moments exist.
pub fn condense(level: usize, points: &Points, weights: &[f64]) -> (Points, Vec<f64>) {
    let values: Vec<f64> = (0..points.len()).map(|index| points.value(index)).collect();
    let average =
        |of: &dyn Fn(f64) -> f64| values.iter().zip(weights).map(|(&x, w)| w * of(x)).sum::<f64>();
    let centre =
        values[(0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0)];
    let scale = average(&|x| (x - centre).abs().sqrt()).powi(2);
    let is_light = values.iter().all(|x| (x - centre).abs() < 3000.0 * scale);
    let warped: Vec<f64> = values
        .iter()
        .map(|x| (x - centre) / scale)
        .map(|z| if is_light { z } else { z.asinh() })
        .collect();
    let steps = recurrence(&warped, weights, ORDERS[level]);
    let jacobi = DMatrix::from_fn(steps.len(), steps.len(), |i, j| match i.abs_diff(j) {
        0 => steps[i].0,
        1 => steps[i.min(j)].1,
        _ => 0.0,
    });
    let (eigen, mut condensed) = (jacobi.symmetric_eigen(), Points::default());
    for &z in &eigen.eigenvalues {
        condensed.push(centre, scale * if is_light { z } else { z.sinh() }, 0.0);
    }
    (condensed, eigen.eigenvectors.row(0).iter().map(|first| first * first).collect())
}
