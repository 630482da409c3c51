//! Gauss rules, each computed once.

use std::sync::OnceLock;

use super::Nodes;

/// The number of nodes of a rule that covers a whole support, at each level.
const ORDERS: [usize; 7] = [4, 6, 10, 16, 26, 40, 64];
pub const GAUSS_LEVELS: usize = ORDERS.len();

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
