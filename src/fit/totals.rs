//! Values in each row in; their sums within groups out, with a row for each group.
//!
//! Without groups, each row is one.

use std::ops::Range;

use rayon::prelude::*;

use super::sampling::Groups;
use crate::eval::{BLOCK, Rows, Tape};
use crate::linalg::Matrix;

/// Each share of the rows has sums of its own, so there are many only where the groups are few.
const MOST_SHARES: usize = 8;
const ROWS_IN_A_GROUP_AND_SHARE: usize = 16;

/// Adds columns, whose rows start at `first`, to a matrix with a column for each group.
fn add(sums: &mut Matrix, groups: Option<&Groups>, first: usize, columns: &[&[f64]]) {
    let (width, sums) = (columns.len(), sums.as_mut_slice());
    for row in 0..columns.first().map_or(0, |own| own.len()) {
        let group = groups.map_or(first + row, |own| own.of_row[first + row] as usize);
        let own = sums[group * width..][..width].iter_mut();
        own.zip(columns).for_each(|(sum, column)| *sum += column[row]);
    }
}

pub fn of_columns(groups: Option<&Groups>, columns: &[Vec<f64>]) -> Matrix {
    let count = groups.map_or(columns.first().map_or(0, Vec::len), |own| own.count);
    let mut sums = Matrix::zeros(columns.len(), count);
    add(&mut sums, groups, 0, &columns.iter().map(Vec::as_slice).collect::<Vec<_>>());
    sums.transpose()
}

/// Of the `width` outputs of a tape.
pub fn of_tape(
    groups: Option<&Groups>,
    tape: &Tape,
    width: usize,
    uniforms: &[f64],
    rows: &Rows,
) -> Matrix {
    let columns = || tape.columns(uniforms, &rows.columns, rows.count);
    let count = match groups {
        None => return Matrix::from_vec(rows.count, width, columns().concat()),
        Some(_) if tape.is_slow() => return of_columns(groups, &columns()),
        Some(groups) => groups.count,
    };
    let of_share = |share: Range<usize>| {
        let (mut machine, mut sums) = (tape.machine(), Matrix::zeros(width, count));
        tape.set(&mut machine, uniforms);
        for first in share.clone().step_by(BLOCK) {
            let length = BLOCK.min(share.end - first);
            tape.run(&mut machine, &rows.columns, first..first + length);
            let outputs: Vec<&[f64]> =
                (0..width).map(|k| &tape.output(&machine, k)[..length]).collect();
            add(&mut sums, groups, first, &outputs);
        }
        sums
    };
    let shares = (rows.count / (ROWS_IN_A_GROUP_AND_SHARE * count + 4096)).clamp(1, MOST_SHARES);
    let share = |k: usize| k * rows.count / shares..(k + 1) * rows.count / shares;
    let parts: Vec<Matrix> = (0..shares).into_par_iter().map(share).map(of_share).collect();
    parts.into_iter().sum::<Matrix>().transpose()
}
