//! Cells in, one at a time; their values, with the evidence on how to read them, out.

use std::fmt::Display;

use rustc_hash::FxHashMap;

use super::cell::{self, Kind, Mark};
use super::limits;
use super::table::{Column, MISSING, Places};
use crate::diagnostic::{Error, Result};
use crate::progress::Stage;

/// A format's reader.
pub(super) trait Source: Send + Sync {
    /// Hands every row's cell to each collector of `scan`, and counts the rows.
    fn scan(&self, scan: &mut Scan) -> Result<()>;

    /// Says which columns are about to be read.
    fn prepare(&self, _columns: Vec<usize>) -> Result<()> {
        Ok(())
    }

    /// A column whose levels and their order the caller has declared.
    fn categories(&self, _column: usize) -> Option<Column<'static>> {
        None
    }

    /// The parts that hold the rows, if these are elsewhere.
    fn parts(&self) -> Option<&super::Parts> {
        None
    }

    /// A column that is already numbers in memory.
    fn borrow(&self, _column: usize) -> Option<&[f64]> {
        None
    }

    /// What the file calls the codes in a column of numbers.
    fn code_names(&self, _column: usize) -> Result<CodeNames> {
        Ok(CodeNames::default())
    }
}

pub(super) type CodeNames = FxHashMap<i32, String>;

/// The names of the columns, and their reader.
pub(super) type Opened = (Vec<String>, Box<dyn Source>);

/// What the rest of a file says about a column in which every mark could go either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Convention {
    /// `1.234` is a decimal, and `1,234` is in doubt.
    #[default]
    Plain,
    /// `1.234` is a decimal, and `1,234` is above a thousand.
    DecimalPoint,
    /// `1,234` is a decimal, and `1.234` is in doubt.
    DecimalComma,
    /// Both are in doubt.
    Unknown,
}

/// One pass over a source, or over a block of it.
#[derive(Default)]
pub(super) struct Scan {
    /// Each with the index of its column in the source.
    pub collectors: Vec<(usize, Collector)>,
    pub rows: usize,
    pub places: Places,
    pub convention: Convention,
    /// The last row that is headed "Total" or the like.
    pub total_row: Option<usize>,
    pub stage: Stage,
}

impl Scan {
    pub fn new(collectors: impl IntoIterator<Item = (usize, Collector)>) -> Self {
        Self { collectors: collectors.into_iter().collect(), ..Self::default() }
    }

    /// An empty scan of the same columns, with room for `rows`.
    pub fn blank(&self, rows: usize) -> Self {
        Self::new(self.collectors.iter().map(|(column, cells)| (*column, cells.blank(rows))))
    }

    pub fn take_columns(&mut self) -> Vec<(usize, Collector)> {
        std::mem::take(&mut self.collectors)
    }

    /// Notes the first cell of the row that is being read.
    #[inline]
    pub fn note_heading(&mut self, cell: &[u8]) {
        const TOTALS: [&str; 7] =
            ["total", "totals", "grand total", "sum", "summe", "gesamt", "all"];
        let cell = cell.trim_ascii();
        let cell = cell.strip_suffix(b":").unwrap_or(cell);
        if TOTALS.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes())) {
            self.total_row = Some(self.rows);
        }
    }

    /// Refuses so many rows if they pass a limit.
    pub fn admit(&self, rows: u64, title: &str) -> Result<()> {
        limits::ROWS.check(rows, title)?;
        limits::VALUES.check(rows * self.collectors.len() as u64, title)
    }

    /// Makes room for more rows, or says that they are too many.
    pub fn reserve(&mut self, rows: usize, title: &str) -> Result<()> {
        crate::cancel::check();
        self.admit(self.rows.saturating_add(rows) as u64, title)?;
        self.stage.advance(rows);
        for (_, collector) in &mut self.collectors {
            match collector {
                Collector::Numbers(numbers) => numbers.values.try_reserve(rows),
                Collector::Labels(labels) => {
                    limits::LABELS.check(labels.levels.len(), title)?;
                    labels.codes.try_reserve(rows)
                }
            }
            .map_err(|_| Error::input(format!("the columns of {title} do not fit in memory")))?;
        }
        Ok(())
    }

    /// Adds the rows of a [`Self::blank`] copy, which start on `line`.
    pub fn append(&mut self, block: Self, line: usize) {
        self.places.append(&block.places, self.rows, line);
        self.total_row = block.total_row.map(|row| self.rows + row).or(self.total_row);
        self.rows += block.rows;
        for ((_, whole), (_, part)) in self.collectors.iter_mut().zip(block.collectors) {
            match (whole, part) {
                (Collector::Numbers(whole), Collector::Numbers(part)) => whole.append(part),
                (Collector::Labels(whole), Collector::Labels(part)) => whole.append(part),
                _ => unreachable!("a block has the collectors of its scan"),
            }
        }
    }

    /// Drops the last rows, which hold only missing values.
    pub fn truncate(&mut self, rows: usize) {
        self.rows = rows;
        for (_, collector) in &mut self.collectors {
            match collector {
                Collector::Numbers(numbers) => numbers.values.truncate(rows),
                Collector::Labels(labels) => labels.codes.truncate(rows),
            }
        }
    }
}

pub(super) enum Collector {
    Numbers(Numbers),
    Labels(Labels),
}

impl Collector {
    /// `thousands` is the mark that is known to separate thousands.
    pub fn numbers(thousands: Option<Mark>) -> Self {
        Self::Numbers(Numbers { thousands, ..Numbers::default() })
    }

    pub fn labels() -> Self {
        Self::Labels(Labels::default())
    }

    fn blank(&self, rows: usize) -> Self {
        match self {
            Self::Numbers(Numbers { thousands, .. }) => Self::Numbers(Numbers {
                values: Vec::with_capacity(rows),
                thousands: *thousands,
                ..Numbers::default()
            }),
            Self::Labels(_) => Self::labels(),
        }
    }

    pub fn push_text(&mut self, cell: &[u8]) {
        match self {
            Self::Numbers(numbers) => numbers.push_text(cell),
            Self::Labels(labels) => labels.push(cell),
        }
    }

    /// A number from a typed source. Its label is `exact`, which keeps long integers apart.
    #[inline(always)]
    pub fn push_number(&mut self, value: f64, exact: impl Display) {
        match self {
            Self::Numbers(numbers) => numbers.values.push(value),
            Self::Labels(labels) => labels.push_number(value, &exact),
        }
    }

    pub fn push_missing(&mut self) {
        match self {
            Self::Numbers(numbers) => numbers.values.push(f64::NAN),
            Self::Labels(labels) => labels.codes.push(MISSING),
        }
    }
}

/// The cells of one kind in a column.
pub(super) struct Sighting {
    pub kind: Kind,
    /// Not kept up for [`Kind::Decimal`] and [`Kind::Either`].
    pub count: usize,
    /// The first of them.
    pub row: usize,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Numbers {
    pub values: Vec<f64>,
    pub thousands: Option<Mark>,
    /// In order of first appearance.
    sightings: Vec<Sighting>,
    /// Once a point has started decimals, further plain numbers add no evidence.
    has_decimal_point: bool,
}

impl Numbers {
    /// A cell that the float parser has already read in full: the hot path.
    #[inline]
    pub fn push_plain(&mut self, value: f64, cell: &[u8]) {
        if self.has_decimal_point || !cell.contains(&b'.') {
            self.values.push(value);
        } else {
            self.push(value, cell::plain_kind(cell), cell);
        }
    }

    fn push_text(&mut self, cell: &[u8]) {
        let (value, kind) = cell::interpret(cell);
        self.push(value, kind, cell);
    }

    fn push(&mut self, mut value: f64, mut kind: Kind, cell: &[u8]) {
        if let Some(mark) = self.thousands.filter(|&mark| kind == Kind::Either(mark)) {
            // Exact, since the value has three decimals and is below a thousand.
            (value, kind) = ((value * 1000.0).round(), Kind::Grouped(mark));
        }
        if !matches!(kind, Kind::Missing | Kind::Unmarked) {
            self.has_decimal_point |= kind == Kind::Decimal(Mark::Point);
            let row = self.values.len();
            self.tally(kind, 1, || Sighting { kind, count: 1, row, text: cell::excerpt(cell) });
        }
        self.values.push(value);
    }

    fn tally(&mut self, kind: Kind, count: usize, first: impl FnOnce() -> Sighting) {
        match self.sightings.iter_mut().find(|seen| seen.kind == kind) {
            Some(seen) => seen.count += count,
            None => self.sightings.push(first()),
        }
    }

    fn append(&mut self, block: Self) {
        for seen in block.sightings {
            let row = self.values.len() + seen.row;
            self.tally(seen.kind, seen.count, || Sighting { row, ..seen });
        }
        self.values.extend(block.values);
    }

    pub fn seen(&self, kind: Kind) -> Option<&Sighting> {
        self.sightings.iter().find(|seen| seen.kind == kind)
    }
}

#[derive(Default)]
pub(super) struct Labels {
    pub codes: Vec<u32>,
    /// The code of each distinct text.
    pub levels: FxHashMap<Box<[u8]>, u32>,
    /// The codes of whole numbers, which spares writing each out again.
    numbers: FxHashMap<i64, u32>,
}

impl Labels {
    fn push(&mut self, cell: &[u8]) {
        let cell = cell::trim(cell);
        let code = match self.levels.get(cell) {
            Some(&code) => code,
            None if cell::is_missing(cell) => MISSING,
            None => self.intern(cell.into()),
        };
        self.codes.push(code);
    }

    fn push_number(&mut self, value: f64, exact: &dyn Display) {
        // Below this size, no two whole numbers share a float.
        let whole = (value.abs() < 9e15 && value.fract() == 0.0).then_some(value as i64);
        match whole.map(|whole| (whole, self.numbers.get(&whole))) {
            Some((_, Some(&code))) => self.codes.push(code),
            Some((whole, None)) => {
                self.push(whole.to_string().as_bytes());
                self.numbers.extend(self.codes.last().map(|&code| (whole, code)));
            }
            None => self.push(exact.to_string().as_bytes()),
        }
    }

    fn intern(&mut self, level: Box<[u8]>) -> u32 {
        let next = self.levels.len() as u32;
        *self.levels.entry(level).or_insert(next)
    }

    fn append(&mut self, mut block: Self) {
        let mut renamed = vec![MISSING; block.levels.len()];
        for (level, code) in block.levels {
            renamed[code as usize] = self.intern(level);
        }
        recode(&mut block.codes, &renamed);
        self.codes.extend(block.codes);
    }
}

pub(super) fn recode(codes: &mut [u32], renamed: &[u32]) {
    for code in codes {
        *code = renamed.get(*code as usize).copied().unwrap_or(MISSING);
    }
}
