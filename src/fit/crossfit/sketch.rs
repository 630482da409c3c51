//! A learned function in; a few of its held-out predictions, for a picture, out.

use super::calls::Function;
use super::sheet::Sheet;

const MOST_ROWS: usize = 400;
const MOST_ARGUMENTS: usize = 500;
const BINS: usize = 30;

/// A function at a few rows, spread over the whole table.
#[derive(Clone, Debug)]
pub struct Sketch {
    pub values: Vec<f64>,
    /// Each with its label.
    pub arguments: Vec<(String, Vec<f64>)>,
}

impl Sketch {
    /// There is none for a function that is used in another form than it was learned in.
    pub fn new(sheet: &Sheet, function: &Function, columns: &[Vec<f64>]) -> Option<Self> {
        let (count, [low, high]) = (sheet.rows(), function.bounds);
        // A fixed stride could fall in step with the waves of a panel.
        let scattered =
            |k: usize| ((k as f64 * 0.618_033_988_749_895).fract() * count as f64) as usize;
        let rows: Vec<usize> = match count {
            ..=MOST_ROWS => (0..count).collect(),
            _ => (0..MOST_ROWS).map(scattered).collect(),
        };
        let value =
            |&row: &usize| function.link.value(function.predictor.held_out[row].clamp(low, high));
        let arguments = function.name.args().iter().zip(columns).take(MOST_ARGUMENTS);
        let arguments = arguments.map(|(argument, column)| {
            let label = sheet.task.frame.labels.get(argument).cloned();
            let label = label.or_else(|| argument.symbol().map(|_| argument.name()));
            (label.unwrap_or("argument".into()), rows.iter().map(|&row| column[row]).collect())
        });
        (!function.is_odd).then(|| Self {
            values: rows.iter().map(value).collect(),
            arguments: arguments.collect(),
        })
    }
}

/// The rows without the outcome and those with it, in equal bins over `range` of their chances.
pub fn tally(pairs: &[(f64, bool)], [low, high]: [f64; 2]) -> [Vec<usize>; 2] {
    let (mut counts, rate) = ([vec![0; BINS], vec![0; BINS]], BINS as f64 / (high - low));
    for &(chance, outcome) in pairs {
        counts[usize::from(outcome)][(((chance - low) * rate) as usize).min(BINS - 1)] += 1;
    }
    counts
}
