//! One column in; a few functions of it out, orthonormal over the rows and ordered from smooth to rough.
//!
//! Each is a cubic between knots at quantiles, and constant beyond them, so that an outlier cannot
//! carry a prediction away. A column with few values has a knot at each.

use std::f64::consts::PI;

/// The most functions of one column.
pub const MOST_LEVELS: usize = 24;
const INTERVALS: usize = 48;
/// The rows that place the knots.
const SAMPLE: usize = 4096;

pub struct Spline {
    knots: Vec<f64>,
    /// For each function, the four coefficients of its cubic in each interval.
    cubics: Vec<Vec<[f64; 4]>>,
    /// Whether some rows lie beyond the knots.
    pub clamps: bool,
}

impl Spline {
    /// The first function is the straight line. A constant column has none.
    pub fn new(column: &[f64], levels: usize) -> Self {
        let (least, most) = extremes(column);
        let step = column.len().div_ceil(SAMPLE);
        // A stride that wanders, so that it cannot fall in step with a panel's period.
        let pick = |k: usize| column[(k * step + k * k / 7 % step).min(column.len() - 1)];
        let mut sample: Vec<f64> = (0..column.len().div_ceil(step)).map(pick).collect();
        sample.extend([least, most]);
        sample.sort_unstable_by(f64::total_cmp);
        let (knots, position) = knots(&sample);
        let clamps = knots[0] > least || knots[knots.len() - 1] < most;
        let mut spline = Self { knots, cubics: vec![], clamps };
        if spline.knots.len() < 2 {
            return spline;
        }
        let (first, last) = (spline.knots[0], spline.knots[spline.knots.len() - 1]);
        let places: Vec<(usize, f64)> = sample.iter().map(|&x| spline.place(x)).collect();
        let centre = sample[sample.len() / 2];
        let mut found: Vec<(Vec<f64>, Vec<f64>)> = vec![];
        for order in 0..(levels + 4).min(spline.knots.len() + 2) {
            let shape = |(x, t): (&f64, &f64)| match order {
                0..=2 => ((x - centre) / (last - first)).powi(order as i32),
                _ => ((order - 2) as f64 * PI * t).cos(),
            };
            let mut at_knots: Vec<f64> = spline.knots.iter().zip(&position).map(shape).collect();
            let cubics = spline.through(&at_knots);
            let mut at_rows: Vec<f64> = places.iter().map(|&(k, u)| value(&cubics[k], u)).collect();
            let before = inner(&at_rows, &at_rows);
            for (other_knots, other_rows) in &found {
                let share = inner(&at_rows, other_rows);
                at_knots.iter_mut().zip(other_knots).for_each(|(a, b)| *a -= share * b);
                at_rows.iter_mut().zip(other_rows).for_each(|(a, b)| *a -= share * b);
            }
            let after = inner(&at_rows, &at_rows);
            let least_share = if order < 2 { 0.0 } else { 1e-3 };
            if after > least_share * before && found.len() <= levels {
                at_knots.iter_mut().chain(&mut at_rows).for_each(|x| *x /= after.sqrt());
                found.push((at_knots, at_rows));
            }
        }
        spline.cubics = found[1..].iter().map(|(at_knots, _)| spline.through(at_knots)).collect();
        spline
    }

    pub fn levels(&self) -> usize {
        self.cubics.len()
    }

    /// Appends the first `levels` functions at `points`, one function after another.
    pub fn extend(&self, points: impl Iterator<Item = f64>, levels: usize, out: &mut Vec<f64>) {
        if levels > 0 {
            let places: Vec<(usize, f64)> = points.map(|x| self.place(x)).collect();
            for cubics in &self.cubics[..levels] {
                out.extend(places.iter().map(|&(k, u)| value(&cubics[k], u)));
            }
        }
    }

    /// The interval of a point, and how far along it lies.
    fn place(&self, x: f64) -> (usize, f64) {
        let k = self.knots[1..self.knots.len() - 1].partition_point(|&knot| knot <= x);
        (k, ((x - self.knots[k]) / (self.knots[k + 1] - self.knots[k])).clamp(0.0, 1.0))
    }

    /// Hermite cubics through values at the knots, with the slopes of parabolas through neighbours.
    fn through(&self, values: &[f64]) -> Vec<[f64; 4]> {
        let last = values.len() - 1;
        let width = |k: usize| self.knots[k + 1] - self.knots[k];
        let chord = |k: usize| (values[k + 1] - values[k]) / width(k);
        let inside = |k: usize| {
            (chord(k - 1) * width(k) + chord(k) * width(k - 1)) / (width(k - 1) + width(k))
        };
        let slope = |k: usize| match k {
            _ if last == 1 => chord(0),
            0 => 2.0 * chord(0) - inside(1),
            _ if k == last => 2.0 * chord(k - 1) - inside(k - 1),
            _ => inside(k),
        };
        let cubic = |k: usize| {
            let (rise, a, b) =
                (values[k + 1] - values[k], slope(k) * width(k), slope(k + 1) * width(k));
            [values[k], a, 3.0 * rise - 2.0 * a - b, a + b - 2.0 * rise]
        };
        (0..last).map(cubic).collect()
    }
}

pub fn extremes(column: &[f64]) -> (f64, f64) {
    column.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), &x| (a.min(x), b.max(x)))
}

fn value(cubic: &[f64; 4], u: f64) -> f64 {
    ((cubic[3] * u + cubic[2]) * u + cubic[1]) * u + cubic[0]
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    super::mean(a.iter().zip(b).map(|(a, b)| a * b))
}

/// The knots, and for each a position from 0 to 1 that is halfway between its rank and its size.
fn knots(sorted: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let quantile = |share: f64| sorted[(share * (sorted.len() - 1) as f64).round() as usize];
    let (low, high) = (quantile(0.01), quantile(0.99));
    let mut knots = sorted.to_vec();
    knots.dedup();
    if knots.len() > INTERVALS / 4 {
        let reach = if high > low { (high - low) / 2.0 } else { f64::INFINITY };
        let at = |k: usize| quantile((1.0 - (PI * k as f64 / INTERVALS as f64).cos()) / 2.0);
        knots = (0..=INTERVALS).map(|k| at(k).clamp(low - reach, high + reach)).collect();
        knots.dedup();
    }
    let rank = |x: f64| {
        let ends = sorted.partition_point(|&y| y < x) + sorted.partition_point(|&y| y <= x);
        ends as f64 / (2 * sorted.len()) as f64
    };
    // A smoothed rank keeps the sampling noise of the quantiles out of the functions.
    let smooth_rank = |x: f64| {
        let width = (quantile(0.75) - quantile(0.25)) / 4.0;
        let width = width.min(x - knots[0]).min(knots[knots.len() - 1] - x);
        super::mean((-4..5).map(|k| rank(x + width * f64::from(k) / 4.0)))
    };
    let (low, high) = (quantile(0.002), quantile(0.998));
    let size =
        |x: f64| if high > low { ((x - low) / (high - low)).clamp(0.0, 1.0) } else { rank(x) };
    let position = knots.iter().map(|&x| smooth_rank(x).midpoint(size(x))).collect();
    (knots, position)
}
