@@ solver
// Everything from here on is the same for every model.

/// The columns of each observed variable.
struct Data<'a> {
    groups: Vec<Vec<Cow<'a, [f64]>>>,
    rows: usize,
}

/// Sums over the rows.
struct Sums {
    value: f64,
    equations: Vec<f64>,
    /// Of each equation in each parameter.
    derivative: Matrix,
    /// The outer product of the equations.
    meat: Matrix,
}

impl Data<'_> {
    fn length(&self, size: &Size) -> usize {
        size.like.map_or(size.length, |group| self.groups[group].len())
    }

    /// Where each group starts, and then the total.
    fn offsets<'s>(&self, sizes: impl IntoIterator<Item = &'s Size>) -> Vec<usize> {
        let mut offsets = vec![0];
        for size in sizes {
            offsets.push(offsets[offsets.len() - 1] + self.length(size));
        }
        offsets
    }

    fn select(&self, rows: &[usize]) -> Data<'static> {
        let pick = |column: &Cow<[f64]>| rows.iter().map(|&row| column[row]).collect();
        let groups = self.groups.iter().map(|group| group.iter().map(pick).collect());
        Data { groups: groups.collect(), rows: rows.len() }
    }

    /// Hands `visit` the outputs of a system for each block of rows.
    fn each_block(&self, system: &System, theta: &[f64], mut visit: impl FnMut(usize, usize, &[Lane])) {
        let starts = self.offsets(MODEL.parameters.iter().map(|p| &p.size));
        let values = |place: &Place| &theta[starts[place.group] + place.entry..];
        let entries = system.indices.iter().filter(|place| place.design.is_none());
        let mut fixed = vec![0.0; system.constant_count];
        if let Some(constants) = system.constants {
            constants(&entries.map(|place| values(place)[0]).collect::<Vec<_>>(), &mut fixed);
        }
        let mut columns = vec![[0.0; BLOCK]; system.columns.len() + system.indices.len()];
        let mut out = vec![[0.0; BLOCK]; 1 + system.terms.len() + system.slopes.len()];
        for from in (0..self.rows).step_by(BLOCK) {
            let to = self.rows.min(from + BLOCK);
            let mut lanes = columns.iter_mut();
            for (place, lane) in system.columns.iter().zip(&mut lanes) {
                lane[..to - from].copy_from_slice(&self.groups[place.group][place.entry][from..to]);
            }
            let products = system.indices.iter().filter_map(|p| Some((values(p), p.design?)));
            for ((coefficients, design), lane) in products.zip(lanes) {
                lane.fill(0.0);
                for (b, column) in coefficients.iter().zip(&self.groups[design]) {
                    lane.iter_mut().zip(&column[from..to]).for_each(|(sum, x)| *sum += b * x);
                }
            }
            (system.rows)(&fixed, &columns, &mut out, to - from);
            visit(from, to, &out);
        }
    }

    fn sums(&self, system: &System, theta: &[f64]) -> Sums {
        let starts = self.offsets(MODEL.parameters.iter().map(|p| &p.size));
        let blocks = self.offsets(system.blocks);
        let count = blocks[blocks.len() - 1];
        let (mut value, mut equations) = (0.0, vec![vec![0.0; count]]);
        let (mut derivative, mut meat) = (zeros(count, theta.len()), zeros(count, count));
        let mut product = [0.0; BLOCK];
        let side = |offsets: &[usize], place: &Place| Side {
            offset: offsets[place.group] + place.entry,
            columns: place.design.map(|group| &self.groups[group][..]),
        };
        let terms: Vec<Side> = system.terms.iter().map(|place| side(&blocks, place)).collect();
        let indices: Vec<Side> = system.indices.iter().map(|place| side(&starts, place)).collect();
        let alone = Side { offset: 0, columns: None };
        self.each_block(system, theta, |from, to, out| {
            let rows = to - from;
            value += total(&out[0][..rows]);
            for (t, term) in terms.iter().enumerate() {
                let weight = &out[1 + t][..rows];
                add_cross(&mut equations, &alone, weight, term, from, false);
                for (other, lane) in terms[..=t].iter().zip(&out[1..]) {
                    product.iter_mut().zip(weight).zip(lane).for_each(|((p, a), b)| *p = a * b);
                    add_cross(&mut meat, term, &product[..rows], other, from, true);
                }
            }
            for (slope, lane) in system.slopes.iter().zip(&out[1 + terms.len()..]) {
                let (term, index) = (&terms[slope.term], &indices[slope.index]);
                let both_ways = system.minimises;
                let index = if both_ways && slope.term == slope.index { term } else { index };
                add_cross(&mut derivative, term, &lane[..rows], index, from, both_ways);
            }
        });
        Sums { value, equations: equations.remove(0), derivative, meat }
    }
}

/// The rows or the columns of a matrix that a term or an index stands for.
struct Side<'a> {
    offset: usize,
    columns: Option<&'a [Cow<'a, [f64]>]>,
}

/// Adds `X' diag(weight) Z` and, with `both_ways`, its transpose, unless the sides are the same.
fn add_cross(matrix: &mut Matrix, left: &Side, weight: &[f64], right: &Side, from: usize, both_ways: bool) {
    let is_same = std::ptr::eq(left, right);
    let mut add = |i: usize, j: usize, sum: f64| {
        matrix[left.offset + i][right.offset + j] += sum;
        if both_ways && !(is_same && i == j) {
            matrix[right.offset + j][left.offset + i] += sum;
        }
    };
    let rows = from..from + weight.len();
    match (left.columns, right.columns) {
        (None, None) => add(0, 0, total(weight)),
        (None, Some(z)) => (0..z.len()).for_each(|j| add(0, j, dot(weight, &z[j][rows.clone()]))),
        (Some(x), None) => (0..x.len()).for_each(|i| add(i, 0, dot(weight, &x[i][rows.clone()]))),
        (Some(x), Some(z)) => {
            let mut scaled = [0.0; BLOCK];
            for (i, column) in x.iter().enumerate() {
                scaled.iter_mut().zip(weight).zip(&column[from..]).for_each(|((s, w), x)| *s = w * x);
                for (j, other) in z.iter().enumerate().take(if is_same { i + 1 } else { z.len() }) {
                    add(i, j, dot(&scaled[..weight.len()], &other[rows.clone()]));
                }
            }
        }
    }
}

/// Separate partial sums let the compiler use vector instructions.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, b, mut sums) = (a.chunks_exact(16), b.chunks_exact(16), [0.0; 16]);
    let rest: f64 = a.remainder().iter().zip(b.remainder()).map(|(a, b)| a * b).sum();
    for (a, b) in a.zip(b) {
        (0..16).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    (0..4).map(|k| (sums[k] + sums[k + 4]) + (sums[k + 8] + sums[k + 12])).sum::<f64>() + rest
}

fn total(values: &[f64]) -> f64 {
    dot(values, &[1.0; BLOCK][..values.len()])
}

fn zeros(rows: usize, columns: usize) -> Matrix {
    vec![vec![0.0; columns]; rows]
}

fn identity(size: usize) -> Matrix {
    (0..size).map(|i| (0..size).map(|j| if i == j { 1.0 } else { 0.0 }).collect()).collect()
}

fn range(from: usize, to: usize) -> Vec<usize> {
    (from..to).collect()
}

fn part(a: &Matrix, rows: &[usize], columns: &[usize]) -> Matrix {
    rows.iter().map(|&i| columns.iter().map(|&j| a[i][j]).collect()).collect()
}

fn transpose(a: &Matrix) -> Matrix {
    (0..a.first().map_or(0, Vec::len)).map(|j| a.iter().map(|row| row[j]).collect()).collect()
}

fn apply(a: &Matrix, x: &[f64]) -> Vec<f64> {
    a.iter().map(|row| dot(row, x)).collect()
}

fn multiply(a: &Matrix, b: &Matrix) -> Matrix {
    let columns = transpose(b);
    a.iter().map(|row| apply(&columns, row)).collect()
}

/// `a b a'`.
fn sandwich(a: &Matrix, b: &Matrix) -> Matrix {
    multiply(&multiply(a, b), &transpose(a))
}

/// None if the matrix is singular in any units or, with `definite`, not positive definite.
fn invert(matrix: &Matrix, definite: bool) -> Option<Matrix> {
    let (size, mut a) = (matrix.len(), matrix.clone());
    let (mut left, mut right) = (vec![1.0; size], vec![1.0; size]);
    let unit = |row: &Vec<f64>| 1.0 / row.iter().fold(0.0, |top, x| x.abs().max(top)).sqrt();
    for _ in 0..10 {
        let down: Vec<f64> = a.iter().map(unit).collect();
        let across: Vec<f64> = transpose(&a).iter().map(unit).collect();
        for i in 0..size {
            a[i].iter_mut().zip(&across).for_each(|(x, by)| *x *= down[i] * by);
            left[i] *= down[i];
            right[i] *= across[i];
        }
    }
    a.iter_mut().zip(identity(size)).for_each(|(row, unit)| row.extend(unit));
    for k in 0..size {
        let largest = (k..size).max_by(|&i, &j| a[i][k].abs().total_cmp(&a[j][k].abs()))?;
        a.swap(k, if definite { k } else { largest });
        if definite && a[k][k] <= 0.0 {
            return None;
        }
        let pivot: Vec<f64> = a[k].iter().map(|x| x / a[k][k]).collect();
        for row in &mut a {
            let factor = row[k];
            row.iter_mut().zip(&pivot).for_each(|(x, p)| *x -= factor * p);
        }
        a[k] = pivot;
    }
    let entry = |i: usize, j: usize| right[i] * a[i][size + j] * left[j];
    let is_regular = a.iter().flatten().all(|x| x.abs() < 1e12);
    is_regular.then(|| (0..size).map(|i| (0..size).map(|j| entry(i, j)).collect()).collect())
}

