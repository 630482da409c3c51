//! Values for the rows that were used in; columns for every row of the data, and their CSV, out.

use std::fmt::Write;

use super::super::task::Task;
use super::Estimator;
use crate::diagnostic::Result;
use crate::linalg::Matrix;

pub type Columns = Vec<(String, Vec<f64>)>;

/// Each observation's influence on each declared parameter, from that on the working ones.
pub fn influence(task: &Task, estimator: &Estimator, working: &Matrix) -> Result<Columns> {
    let (names, redundant) = (task.names(), estimator.require_identified(task)?);
    let declared = task.basis.matrix(names.len()).select_columns(&estimator.free);
    let frequencies = task.frame.sampling.weights.filter(|own| own.is_frequency);
    let column = |&j: &usize| {
        let mut values: Vec<f64> = (working * declared.row(j).transpose()).data.into();
        for weights in frequencies.iter().map(|own| &task.frame.columns[own.column]) {
            values.iter_mut().zip(weights.iter()).for_each(|(value, weight)| *value /= weight);
        }
        (format!("influence:{}", names[j]), spread_out(task, &values))
    };
    Ok(estimator.free.iter().filter(|j| !redundant.contains(j)).map(column).collect())
}

/// A value for each row of the table: NaN if it was dropped, and that of its first copy if repeated.
pub fn spread_out(task: &Task, values: &[f64]) -> Vec<f64> {
    let mut all = vec![f64::NAN; task.frame.source_rows];
    for (row, &value) in values.iter().enumerate().rev() {
        all[task.frame.source_row(row)] = value;
    }
    all
}

/// There is a line for every row of the data, so that the two files can stand side by side.
pub fn csv(columns: &Columns) -> String {
    // Every heading starts with a name of the model, so none can be taken for a formula.
    let quoted = columns.iter().map(|column| format!(",\"{}\"", column.0.replace('"', "\"\"")));
    let mut text = format!("row{}\n", quoted.collect::<String>());
    for row in 0..columns.first().map_or(0, |column| column.1.len()) {
        _ = write!(text, "{}", row + 1);
        for value in columns.iter().map(|column| column.1[row]) {
            _ = if value.is_nan() { write!(text, ",") } else { write!(text, ",{value}") };
        }
        text.push('\n');
    }
    text
}
