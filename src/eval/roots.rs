//! Finds where switches that cannot be solved in closed form change sign.

use crate::expr::{Piece, PieceKind};
use crate::integrate::Points;

const MOST_ROOTS: usize = 200;

pub struct Root {
    /// The number of the switch.
    pub which: usize,
    pub at: f64,
    pub slope: f64,
}

/// Looks among `near`, where the mass is, and on a logarithmic grid for roots far from it.
pub fn search(
    pieces: &[Piece<f64>],
    near: &Points,
    switches: &mut dyn FnMut(&Points) -> Vec<Vec<f64>>,
) -> Vec<Root> {
    let mut roots = vec![];
    for piece in pieces.iter().filter(|piece| piece.kind != PieceKind::Point) {
        let origins = [piece.low, 0.0, piece.high].into_iter().filter(|origin| origin.is_finite());
        let distances = (-30..=40).map(|k| (f64::from(k) * 0.7).exp());
        let far = origins
            .flat_map(|origin| distances.clone().flat_map(move |d| [origin - d, origin + d]));
        let mut grid: Vec<f64> = (0..near.len()).map(|i| near.value(i)).chain(far).collect();
        grid.retain(|x| piece.low < *x && *x < piece.high);
        grid.sort_by(f64::total_cmp);
        for (which, values) in switches(&Points::at(grid.iter().copied())).into_iter().enumerate() {
            for index in crossings(&values).take(MOST_ROOTS - roots.len()) {
                roots.push(narrow(which, [grid[index], grid[index + 1]], switches));
            }
        }
    }
    roots
}

/// A switch that only touches zero, as by underflow, does not cross it.
fn crossings(values: &[f64]) -> impl Iterator<Item = usize> {
    (1..values.len())
        .filter(|&i| {
            (values[i - 1] < 0.0) != (values[i] < 0.0) && !(values[i - 1] + values[i]).is_nan()
        })
        .map(|i| i - 1)
}

fn narrow(
    which: usize,
    mut bracket: [f64; 2],
    switches: &mut dyn FnMut(&Points) -> Vec<Vec<f64>>,
) -> Root {
    const CELLS: usize = 31;
    let mut slope = f64::NAN;
    for round in 0..11 {
        let [low, high] = bracket;
        let grid: Vec<f64> = (0..CELLS)
            .map(|k| low + (high - low) * k as f64 / CELLS as f64)
            .chain([high])
            .collect();
        let values = switches(&Points::at(grid.iter().copied())).swap_remove(which);
        let Some(index) = crossings(&values).next() else { break };
        bracket = [grid[index], grid[index + 1]];
        if round < 3 {
            slope = (values[index + 1] - values[index]) / (bracket[1] - bracket[0]);
        }
    }
    Root { which, at: bracket[0].midpoint(bracket[1]), slope }
}
