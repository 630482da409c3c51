//! What is asked of a data source, and what comes back.

use std::borrow::Cow;

/// The values of one variable.
#[derive(Clone, Debug, PartialEq)]
pub enum Column<'a> {
    /// Numbers, with NaN for a missing value.
    Numbers(Cow<'a, [f64]>),
    /// Categories.
    Text {
        /// For each row an index into `levels`, or `u32::MAX` for a missing value.
        codes: Vec<u32>,
        /// The distinct values, sorted.
        levels: Vec<String>,
    },
}

/// The code of a missing value in [`Column::Text`].
pub(super) const MISSING: u32 = u32::MAX;

impl From<Vec<f64>> for Column<'_> {
    fn from(values: Vec<f64>) -> Self {
        Self::Numbers(Cow::Owned(values))
    }
}

impl<'a> From<&'a [f64]> for Column<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::Numbers(Cow::Borrowed(values))
    }
}

/// One column to read. A column may be requested more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub column: usize,
    pub accept: Accept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accept {
    /// Text is an error.
    Numbers,
    /// A column of words is `Text`, but a stray word among numbers is an error.
    NumbersOrText,
    /// Any values, as `Text`. The levels sort as numbers if they all are.
    Labels,
}

/// The requested columns, each of `rows` values. No number in them is infinite.
#[derive(Debug)]
pub(crate) struct Table<'a> {
    pub rows: usize,
    pub columns: Vec<Column<'a>>,
    places: Places,
}

impl<'a> Table<'a> {
    pub(super) fn new(rows: usize, columns: Vec<Column<'a>>, places: Places) -> Self {
        Self { rows, columns, places }
    }

    /// Where the user finds a row, counted here from 0: "line 7 of data.csv", or "row 6".
    pub fn locate(&self, row: usize) -> String {
        self.places.locate(row)
    }
}

/// The line on which each row starts.
#[derive(Debug, Default)]
pub(super) struct Places {
    /// What a file calls its lines, and its name. Other sources only number their rows.
    pub within: Option<(&'static str, String)>,
    /// Pairs of a row and its line, both from 0, only where that is not the line after the last.
    jumps: Vec<(usize, usize)>,
}

impl Places {
    /// Rows are noted in order.
    #[inline]
    pub fn note(&mut self, row: usize, line: usize) {
        let (from, at) = self.jumps.last().copied().unwrap_or_default();
        if self.jumps.is_empty() || at + (row - from) != line {
            self.jumps.push((row, line));
        }
    }

    /// Adds the places of a block that starts at this row and line.
    pub fn append(&mut self, block: &Self, row: usize, line: usize) {
        block.jumps.iter().for_each(|jump| self.note(row + jump.0, line + jump.1));
    }

    pub fn locate(&self, row: usize) -> String {
        let before = &self.jumps[..self.jumps.partition_point(|jump| jump.0 <= row)];
        let (from, at) = before.last().copied().unwrap_or_default();
        let line = at + (row - from) + 1;
        match &self.within {
            Some((unit, file)) => format!("{unit} {line} of {file}"),
            None => format!("row {line}"),
        }
    }
}
