//! Columns in; the features that a regression may use out, each with its share of the penalty.
//!
//! A *factor* is a function of one column, and a feature is a product of up to three. Features are
//! admitted from the simplest up, until a budget that grows with the rows is spent.

use rayon::prelude::*;

use super::spline::{MOST_LEVELS, Spline, extremes};

/// The budget that may be spent to admit every main effect and every product of two lines.
const WIDEST: usize = 560;

pub struct Feature {
    pub factors: Vec<usize>,
    pub penalty: f64,
}

pub struct Dictionary {
    columns: Vec<Factors>,
    /// The intercept is not among them.
    pub features: Vec<Feature>,
}

/// The factors of one column: its splines, its plain line, and its steps.
struct Factors {
    splines: Option<(Spline, usize)>,
    /// The centre and the scale.
    line: Option<(f64, f64)>,
    /// Where each step rises.
    cuts: Vec<f64>,
}

/// Pairs of a column and a level from 1, with their complexity.
type Product = (Vec<(usize, usize)>, f64);

impl Dictionary {
    pub fn linear(columns: &[Vec<f64>]) -> Self {
        let columns: Vec<Factors> = columns
            .iter()
            .map(|column| Factors { splines: None, line: line(column), cuts: vec![] })
            .collect();
        let count = columns.iter().filter(|factors| factors.line.is_some()).count();
        let features = (0..count).map(|k| Feature { factors: vec![k], penalty: 0.0 }).collect();
        Self { columns, features }
    }

    /// Where not all products fit, those of the columns that come first in `favoured` do.
    /// `cuts` are columns, each with a value at which the function may jump.
    pub fn splines(columns: &[Vec<f64>], favoured: &[usize], cuts: &[(usize, f64)]) -> Self {
        let rows = columns.first().map_or(0, Vec::len);
        let levels = ((1.5 * (rows as f64).powf(0.25)) as usize).clamp(3, MOST_LEVELS);
        let splines: Vec<Spline> = columns.par_iter().map(|x| Spline::new(x, levels)).collect();
        let mut products = candidates(&splines, favoured);
        products.sort_by(|a, b| a.1.total_cmp(&b.1));
        let simplest = products.partition_point(|product| product.1 <= 5.0).min(WIDEST.min(rows));
        products.truncate((rows / 10).clamp(40, 240).max(simplest).max(columns.len()));

        let mut used = vec![0; columns.len()];
        for &(column, level) in products.iter().flat_map(|product| &product.0) {
            used[column] = used[column].max(level);
        }
        let (mut all, mut firsts, mut features, mut count) = (vec![], vec![], vec![], 0);
        let mut steps = vec![];
        for (j, (spline, used)) in splines.into_iter().zip(used).enumerate() {
            let line = line(&columns[j]).filter(|_| spline.clamps);
            firsts.push(count);
            features.extend(line.map(|_| Feature { factors: vec![count + used], penalty: 1.0 }));
            count += used + usize::from(line.is_some());
            let cuts: Vec<f64> = cuts.iter().filter(|cut| cut.0 == j).map(|cut| cut.1).collect();
            steps.extend((count..count + cuts.len()).map(|factor| (j, factor)));
            count += cuts.len();
            all.push(Factors { splines: Some((spline, used)), line, cuts });
        }
        for (k, &(column, step)) in steps.iter().enumerate() {
            features.push(Feature { factors: vec![step], penalty: 0.7 });
            let others = steps[..k].iter().filter(|other| other.0 != column);
            features
                .extend(others.map(|other| Feature { factors: vec![other.1, step], penalty: 1.4 }));
        }
        features.extend(products.iter().map(|(parts, complexity)| Feature {
            factors: parts.iter().map(|&(column, level)| firsts[column] + level - 1).collect(),
            penalty: (0.5 + complexity.ln()).sqrt(),
        }));
        Self { columns: all, features }
    }

    /// Whether some product of two columns' lines finds no room.
    pub fn is_crowded(columns: usize) -> bool {
        columns * (columns + 9) / 2 > WIDEST
    }

    /// Every factor at some rows, one factor after another.
    pub fn factors(&self, columns: &[Vec<f64>], rows: &[usize]) -> Vec<f64> {
        let mut out = Vec::with_capacity(self.factor_count() * rows.len());
        for (factors, column) in self.columns.iter().zip(columns) {
            let points = || rows.iter().map(|&row| column[row]);
            if let Some((spline, levels)) = &factors.splines {
                spline.extend(points(), *levels, &mut out);
            }
            if let Some((centre, scale)) = factors.line {
                out.extend(points().map(|x| (x - centre) / scale));
            }
            for &cut in &factors.cuts {
                out.extend(points().map(|x| f64::from(x >= cut)));
            }
        }
        out
    }

    /// The column of each factor.
    pub fn owners(&self) -> Vec<usize> {
        let of_column = |(j, own): (usize, &Factors)| std::iter::repeat_n(j, own.count());
        self.columns.iter().enumerate().flat_map(of_column).collect()
    }

    pub fn factor_count(&self) -> usize {
        self.columns.iter().map(Factors::count).sum()
    }
}

impl Factors {
    fn count(&self) -> usize {
        self.splines.as_ref().map_or(0, |splines| splines.1)
            + usize::from(self.line.is_some())
            + self.cuts.len()
    }
}

fn line(column: &[f64]) -> Option<(f64, f64)> {
    let (least, most) = extremes(column);
    (most > least).then(|| (super::mean(column.iter().copied()), (most - least) / 2.0))
}

fn candidates(splines: &[Spline], favoured: &[usize]) -> Vec<Product> {
    let live: Vec<usize> = favoured.iter().copied().filter(|&j| splines[j].levels() > 0).collect();
    let levels = |column: usize| 1..=splines[column].levels();
    // An indicator may switch a whole curve, which is no rougher for it.
    let cost = |(column, level): (usize, usize)| match splines[column].levels() {
        1 => 1.4,
        _ => level as f64 + 1.0,
    };
    // In a crowd, the later columns wait for the earlier ones' products.
    let wait = |place: usize| match Dictionary::is_crowded(live.len()) {
        true => 1.0 + place as f64 / 16.0,
        false => 1.0,
    };
    let mut products: Vec<Product> = vec![];
    for (place, &a) in live.iter().enumerate() {
        let main = |level: usize| if level == 1 { 1.0 } else { level as f64 * wait(place) };
        products.extend(levels(a).map(|level| (vec![(a, level)], main(level))));
        for (earlier, &b) in live[..place].iter().enumerate().filter(|_| place < 48) {
            for pair in levels(a).flat_map(|i| levels(b).map(move |j| [(a, i), (b, j)])) {
                products.push((pair.to_vec(), cost(pair[0]) * cost(pair[1]) * wait(place)));
            }
            for &c in live[..earlier].iter().filter(|_| place < 16) {
                let triple = [(a, 1), (b, 1), (c, 1)];
                let complexity = triple.map(cost).iter().product::<f64>() * 1.2;
                products.push((triple.to_vec(), complexity.max(5.5)));
            }
        }
    }
    products
}
