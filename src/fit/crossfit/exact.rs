//! Columns in; whether one is a function of the others, with no noise, out.
//!
//! A learner leaves some error even then, which would pass for variation in the treatment. These
//! tests interpolate instead: by a few cuts or one boundary for a column of few values, and by
//! local quadratics in a few coordinates for any other. Each counts distinct points only, so a
//! column that is merely constant within groups of equal rows is not taken for a function.

use crate::linalg::{Matrix, Spectrum, Vector};

const SAMPLE: usize = 2000;
/// The columns that are searched, and the most that one local fit or quadratic boundary uses.
const SEARCHED: usize = 10;
const COMBINED: usize = 5;
/// The most columns that make a linear index.
const INDEXED: usize = 100;
const FEW_VALUES: usize = 20;
const SLICES: usize = 20;
const QUERIES: usize = 100;
const MOST_CUTS: usize = 32;
/// A rule is no accident if listing the values takes so many times as long as stating it.
const COMPRESSION: f64 = 3.0;

type Column = Vec<f64>;

/// Judges by a sample of the rows in which `target` is a number.
pub fn is_function(target: &[f64], columns: &[Column]) -> bool {
    let rows: Vec<usize> = (0..target.len()).filter(|&row| target[row].is_finite()).collect();
    let rows: Vec<usize> =
        rows.iter().copied().step_by(rows.len().div_ceil(SAMPLE).max(1)).collect();
    let sample = |column: &[f64]| standardised(rows.iter().map(|&row| column[row]).collect());
    let Some(target) = sample(target).filter(|_| rows.len() >= 2 * SLICES) else { return false };
    let mut ranked: Vec<(f64, Column)> = (columns.iter().filter_map(|column| sample(column)))
        .map(|column| (slice_means(&target, &column).iter().map(|x| x * x).sum(), column))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let columns: Vec<Column> = ranked.into_iter().take(INDEXED).map(|pair| pair.1).collect();
    let searched = &columns[..columns.len().min(SEARCHED)];
    // The target may have been computed, and so be equal only up to rounding.
    let codes: Column = target.iter().map(|x| (x * 1e6).round()).collect();
    match counts(codes.clone()).len() {
        _ if columns.is_empty() => false,
        2 if has_boundary(&codes, &columns) => true,
        2 if has_boundary(&codes, &quadratics(&columns[..columns.len().min(COMBINED)])) => true,
        ..=FEW_VALUES => is_cut_out(&codes, searched),
        _ => {
            let indices = indices(&target, &columns);
            indices.last().is_some_and(|index| is_monotone_in(&target, index))
                || is_interpolated(&target, &[searched, &indices].concat())
        }
    }
}

fn standardised(mut values: Column) -> Option<Column> {
    let count = values.len() as f64;
    let centre = values.iter().sum::<f64>() / count;
    let spread = (values.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / count).sqrt();
    values.iter_mut().for_each(|x| *x = (*x - centre) / spread);
    (spread > 1e-12 * centre.abs() && spread.is_finite()).then_some(values)
}

fn sorted_by(column: &[f64], rows: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut rows: Vec<usize> = rows.collect();
    rows.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
    rows
}

/// How often each value occurs.
fn counts(mut values: Column) -> Vec<usize> {
    values.sort_unstable_by(f64::total_cmp);
    values.chunk_by(|a, b| a == b).map(<[f64]>::len).collect()
}

/// For each row, the mean of `values` over the rows whose rank in `column` is near its own.
fn slice_means(values: &[f64], column: &[f64]) -> Column {
    let mut means = vec![0.0; values.len()];
    for slice in sorted_by(column, 0..values.len()).chunks(values.len().div_ceil(SLICES)) {
        let mean = slice.iter().map(|&row| values[row]).sum::<f64>() / slice.len() as f64;
        slice.iter().for_each(|&row| means[row] = mean);
    }
    means
}

/// The columns with their squares and products.
fn quadratics(columns: &[Column]) -> Vec<Column> {
    let product = |i: usize, j: usize| columns[i].iter().zip(&columns[j]).map(|(a, b)| a * b);
    let pairs = (0..columns.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
    columns.iter().cloned().chain(pairs.map(|(i, j)| product(i, j).collect())).collect()
}

/// The columns after one of ones.
fn design(columns: &[Column]) -> Matrix {
    let entry = |row: usize, j: usize| if j == 0 { 1.0 } else { columns[j - 1][row] };
    Matrix::from_fn(columns[0].len(), 1 + columns.len(), entry)
}

/// The number of distinct points in `columns`, and the length in nats of a list of their codes.
fn description(codes: &[f64], columns: &[&Column]) -> (f64, f64) {
    let point = |row: &usize| columns.iter().map(|own| own[*row].to_bits()).collect::<Vec<_>>();
    let mut rows: Vec<usize> = (0..codes.len()).collect();
    rows.sort_by_cached_key(point);
    rows.dedup_by_key(|row| point(row));
    let total = rows.len() as f64;
    let counts = counts(rows.iter().map(|&row| codes[row]).collect());
    (total, counts.iter().map(|&count| count as f64 * (total / count as f64).ln()).sum())
}

/// Whether a plane separates the two codes: a logistic fit then comes to get every row right.
fn has_boundary(codes: &[f64], columns: &[Column]) -> bool {
    let (points, length) = description(codes, &columns.iter().collect::<Vec<_>>());
    // Cover's count of the ways in which a plane can divide the points.
    let size = columns.len() as f64;
    if size >= points || COMPRESSION * size * (1.0 + (points / size).ln()) > length {
        return false;
    }
    let mut signed = design(columns);
    for row in (0..codes.len()).filter(|&row| codes[row] != codes[0]) {
        signed.row_mut(row).neg_mut();
    }
    let mut margins = Vector::zeros(codes.len());
    for _ in 0..40 {
        let misses = margins.map(|margin: f64| 1.0 / (1.0 + margin.exp()));
        let mut weighted = signed.clone();
        let weights = misses.map(|miss| miss * (1.0 - miss));
        weighted.column_iter_mut().for_each(|mut column| column.component_mul_assign(&weights));
        let inverse = Spectrum::new(&signed.tr_mul(&weighted), 1e-12).inverse();
        let step = &signed * (inverse * signed.tr_mul(&misses));
        margins += &step;
        if margins.iter().all(|&margin| margin > 0.0) {
            return true;
        } else if step.amax() < 1e-2 {
            break;
        }
    }
    false
}

/// Whether a few cuts, each along one column, leave only one code in each cell.
fn is_cut_out(codes: &[f64], columns: &[Column]) -> bool {
    let (mut cells, mut used) = (vec![(0..codes.len()).collect::<Vec<_>>()], vec![]);
    while let Some(cell) = cells.pop() {
        if cell.iter().all(|&row| codes[row] == codes[cell[0]]) {
            continue;
        }
        let cuts = columns.iter().filter_map(|own| Some((best_cut(codes, own, &cell)?, own)));
        let best = cuts.max_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let Some(((_, end), column)) = best.filter(|_| used.len() < MOST_CUTS) else {
            return false;
        };
        let (below, above) = cell.iter().partition(|&&row| column[row] <= end);
        cells.extend([below, above]);
        used.push(column);
    }
    let (points, length) = description(codes, &used);
    COMPRESSION * used.len() as f64 * (points * columns.len() as f64).ln() <= length
}

/// The most that a cut of `cell` along `column` takes off the sum of squares, and where it is.
fn best_cut(codes: &[f64], column: &[f64], cell: &[usize]) -> Option<(f64, f64)> {
    let count = cell.len() as f64;
    let mean = cell.iter().map(|&row| codes[row]).sum::<f64>() / count;
    let (rows, mut sum) = (sorted_by(column, cell.iter().copied()), 0.0);
    let cuts = rows.windows(2).zip(1..).filter_map(|(pair, below)| {
        sum += codes[pair[0]] - mean;
        let gain = sum * sum / (f64::from(below) * (count - f64::from(below)));
        (column[pair[0]] < column[pair[1]]).then_some((gain, column[pair[0]]))
    });
    cuts.max_by(|a, b| a.0.total_cmp(&b.0))
}

/// The linear index of least squares, and the one that is nearest to a function of the target.
fn indices(target: &[f64], columns: &[Column]) -> Vec<Column> {
    if columns.len() < 2 || 5 * columns.len() > target.len() {
        return vec![];
    }
    let design = design(columns);
    let inverse = Spectrum::new(&design.tr_mul(&design), 1e-12).inverse();
    let fitted = |values: &[f64]| {
        let fitted = &design * (&inverse * design.tr_mul(&Vector::from_column_slice(values)));
        standardised(fitted.data.into())
    };
    let first = fitted(target);
    let last = (0..6).fold(first.clone(), |index, _| fitted(&slice_means(&index?, target)));
    first.into_iter().chain(last).collect()
}

/// Whether the index is a strictly rising function of the target, and so the target one of it.
/// This way round, a long tail of the target does not magnify the error of the index.
fn is_monotone_in(target: &Column, index: &[f64]) -> bool {
    const TOLERANCE: f64 = 0.025;
    let means = slice_means(index, target);
    let order = sorted_by(target, 0..target.len());
    let steps: Column =
        order.iter().map(|&row| means[row]).step_by(order.len().div_ceil(SLICES)).collect();
    steps.windows(2).all(|pair| pair[1] - pair[0] > 2.0 * TOLERANCE)
        && fits_locally(index, &[target], TOLERANCE)
}

/// Whether a row's neighbours give its value, in one coordinate or in a few of the first.
fn is_interpolated(target: &[f64], coordinates: &[Column]) -> bool {
    let order = sorted_by(target, 0..target.len());
    let bulk = target[order[order.len() * 9 / 10]] - target[order[order.len() / 10]];
    let first = &coordinates[..coordinates.len().min(COMBINED)];
    let subset = |mask: usize| (0..first.len()).filter(move |j| mask >> j & 1 == 1);
    let masks = (0..1_usize << first.len()).filter(|mask| mask.count_ones() > 1);
    let several = masks.map(|mask| subset(mask).map(|j| &first[j]).collect::<Vec<_>>());
    let mut choices = coordinates.iter().map(|own| vec![own]).chain(several);
    choices.any(|chosen| fits_locally(target, &chosen, 0.01 * bulk.min(2.5)))
}

/// Whether nine in ten of some rows are within `tolerance` of the quadratic through the nearest other
/// points. The errors of the rest, at kinks and in the tails, must not amount to variation either.
fn fits_locally(target: &[f64], coordinates: &[&Column], tolerance: f64) -> bool {
    let (count, size) = (target.len(), coordinates.len());
    let wanted = (size + 1) * (size + 2) + 2;
    let error = |row: usize| {
        let distance = |other: usize| -> f64 {
            coordinates.iter().map(|own| (own[other] - own[row]).powi(2)).sum()
        };
        let mut near: Vec<(f64, usize)> =
            (0..count).map(|other| (distance(other), other)).filter(|own| own.0 > 0.0).collect();
        (near.len() > wanted).then_some(())?;
        let (near, edge, _) = near.select_nth_unstable_by(wanted, |a, b| a.0.total_cmp(&b.0));
        let reach = edge.0.sqrt();
        let offsets = |own: &&Column| near.iter().map(|x| (own[x.1] - own[row]) / reach).collect();
        let design = design(&quadratics(&coordinates.iter().map(offsets).collect::<Vec<_>>()));
        let mut gram = design.tr_mul(&design);
        // Where the points do not settle a term, it is zero.
        (1..gram.nrows()).for_each(|k| gram[(k, k)] += 1e-8);
        let values = Vector::from_iterator(wanted, near.iter().map(|own| target[own.1]));
        Some((gram.cholesky()?.solve(&design.tr_mul(&values))[0] - target[row]).abs())
    };
    let rows = (0..count).step_by(count.div_ceil(QUERIES));
    let (queries, mut misses, mut squares) = (rows.len(), 0, 0.0);
    rows.map(error).all(|error| {
        let error = error.unwrap_or(f64::INFINITY);
        misses += usize::from(error >= tolerance);
        squares += error * error;
        10 * misses <= queries && squares < 0.02 * queries as f64
    })
}
