//! The caller's columns in; a source that lends their numbers without a copy out.

use super::collect::{Collector, Scan, Source};
use super::table::{Column, MISSING};
use crate::diagnostic::{Error, Result};

struct Memory<'a> {
    rows: usize,
    columns: Vec<Column<'a>>,
}

pub(super) fn open<'a>(names: &[String], columns: Vec<Column<'a>>) -> Result<Box<dyn Source + 'a>> {
    let rows = columns.first().map_or(0, length);
    for (name, column) in names.iter().zip(&columns) {
        if length(column) != rows {
            let (length, first) = (length(column), &names[0]);
            let message = format!("column `{name}` has {length} rows, but `{first}` has {rows}");
            return Err(Error::input(message));
        }
        if let Column::Text { codes, levels } = column
            && let Some(code) = codes.iter().find(|&&c| c != MISSING && c as usize >= levels.len())
        {
            return Err(Error::input(format!("column `{name}` has no level for the code {code}")));
        }
    }
    Ok(Box::new(Memory { rows, columns }))
}

pub(super) fn length(column: &Column) -> usize {
    match column {
        Column::Numbers(values) => values.len(),
        Column::Text { codes, .. } => codes.len(),
    }
}

pub(super) fn push(column: &Column, cells: &mut Collector) {
    match column {
        Column::Numbers(values) => values.iter().for_each(|&v| cells.push_number(v, v)),
        Column::Text { codes, levels } => {
            for &code in codes {
                cells.push_text(levels.get(code as usize).map_or(b"", |l| l.as_bytes()));
            }
        }
    }
}

impl Source for Memory<'_> {
    fn scan(&self, scan: &mut Scan) -> Result<()> {
        scan.reserve(self.rows, "the data")?;
        scan.rows = self.rows;
        for (column, cells) in &mut scan.collectors {
            push(&self.columns[*column], cells);
        }
        Ok(())
    }

    fn borrow(&self, column: usize) -> Option<&[f64]> {
        match &self.columns[column] {
            Column::Numbers(values) => Some(values),
            Column::Text { .. } => None,
        }
    }
}
