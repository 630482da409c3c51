//! Files in, columns out.
//!
//! Each format only hands over cells. What a cell means is decided in `cell`, and what a whole
//! column means in `verdict`, so the same table gives the same columns from any source.

mod bytes;
mod cell;
mod collect;
mod excel;
mod header;
#[cfg(feature = "python")]
mod lent;
mod limits;
mod memory;
mod output;
mod parquet;
mod partitions;
mod stata;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Error, Result, name_list};
use crate::progress::Stage;
use bytes::{Bytes, Format};
use collect::{Collector, Scan, Source};
#[cfg(feature = "python")]
pub(crate) use lent::Lent;
pub(crate) use limits::VALUES;
pub(crate) use output::{spare_inputs, write_atomically};
pub use partitions::Partitions;
pub(crate) use partitions::Parts;
pub use table::Column;
pub(crate) use table::{Accept, Request, Table};
use verdict::{Judge, Verdict};

/// A table with named columns, in a file or in memory.
///
/// ```
/// use orthoscore::{Column, Data};
///
/// let dose = [0.5, 1.0, f64::NAN];
/// let data = Data::from_columns([("dose", Column::from(&dose[..]))])?;
/// assert_eq!(data.names(), ["dose"]);
/// # Ok::<(), orthoscore::Error>(())
/// ```
pub struct Data<'a> {
    /// What messages call the table.
    title: String,
    pub(crate) file: Option<PathBuf>,
    names: Vec<String>,
    /// The columns of each name, without its case and spacing.
    folded: OnceLock<FxHashMap<String, Vec<usize>>>,
    source: Box<dyn Source + 'a>,
}

impl Data<'static> {
    /// Opens a data file and reads its header. The format follows from the contents, and `-` is
    /// standard input. Columns are parsed later, and only those that a model uses.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_sheet(path, None)
    }

    /// As [`Self::open`], with the sheet to read from an Excel workbook. Without a name, just one
    /// visible sheet may hold a table.
    pub fn open_sheet(path: impl AsRef<Path>, sheet: Option<&str>) -> Result<Self> {
        let (bytes, format) = Bytes::open(path.as_ref())?;
        let title = bytes.name.clone();
        let (names, source) = match format {
            Format::Workbook | Format::OldWorkbook => excel::open(bytes, format, sheet)?,
            _ if sheet.is_some() => {
                return Err(Error::input(format!("{title} has no sheets: it is not a workbook")));
            }
            Format::Text => text::open(bytes)?,
            Format::Parquet => parquet::open(bytes)?,
            Format::Stata => stata::open(bytes)?,
        };
        Ok(Self { file: Some(path.as_ref().into()), ..Self::new(title, names, source)? })
    }
}

impl<'a> Data<'a> {
    /// A table of columns in memory, all of one length. Numbers are not copied.
    pub fn from_columns(
        columns: impl IntoIterator<Item = (impl Into<String>, Column<'a>)>,
    ) -> Result<Self> {
        let (names, columns): (Vec<String>, _) =
            columns.into_iter().map(|(name, column)| (name.into(), column)).unzip();
        let source = memory::open(&names, columns)?;
        Self::new("the data".into(), names, source)
    }

    fn new(title: String, names: Vec<String>, source: Box<dyn Source + 'a>) -> Result<Self> {
        limits::COLUMNS.check(names.len(), &title)?;
        Ok(Self { title, file: None, names, folded: OnceLock::new(), source })
    }

    /// The names of the columns, in order. An unnamed column has the empty name.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The one column that `name` means, if there is exactly one.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        match self.matches(name)[..] {
            [column] => Some(column),
            _ => None,
        }
    }

    /// As [`Self::find`], but says why there is none.
    pub(crate) fn resolve(&self, name: &str) -> Result<usize> {
        let title = &self.title;
        match &self.matches(name)[..] {
            [column] => Ok(*column),
            [] => {
                let named = || self.names.iter().map(String::as_str).filter(|n| !n.is_empty());
                let error = Error::input(format!("no column `{name}` in {title}"));
                let listed = name_list(named().map(|name| cell::excerpt(name.as_bytes())));
                Err(error.suggest(name, named()).help(format!("the columns are {listed}")))
            }
            [first, second, ..] => Err(Error::input(format!(
                "`{name}` is ambiguous in {title}: column {} is `{}` and column {} is `{}`",
                first + 1,
                self.names[*first],
                second + 1,
                self.names[*second],
            ))
            .help("give the columns different names")),
        }
    }

    /// The columns of exactly this name or, failing that, of this name but for case and spacing.
    fn matches(&self, name: &str) -> Vec<usize> {
        let index = self.folded.get_or_init(|| {
            let mut index = FxHashMap::<String, Vec<usize>>::default();
            for (column, name) in self.names.iter().enumerate() {
                index.entry(cell::folded(name).collect()).or_default().push(column);
            }
            index
        });
        let alike = index.get(&cell::folded(name).collect::<String>()).cloned().unwrap_or_default();
        let exact: Vec<usize> = alike.iter().copied().filter(|&c| self.names[c] == name).collect();
        if exact.is_empty() { alike } else { exact }
    }

    /// Reads the requested columns, in the order of the requests.
    pub(crate) fn read(&self, requests: &[Request]) -> Result<Table<'_>> {
        let mut columns: Vec<Option<Column>> = vec![None; requests.len()];
        let mut scan = Scan::default();
        let mut waiting = Vec::new();
        self.source.prepare(requests.iter().map(|request| request.column).collect())?;
        for (index, request) in requests.iter().enumerate() {
            if request.accept != Accept::Numbers {
                columns[index] = self.source.categories(request.column);
            }
            match self.source.borrow(request.column) {
                _ if columns[index].is_some() => {}
                _ if request.accept == Accept::Labels => waiting.push((index, Collector::labels())),
                Some(values) => columns[index] = Some(values.into()),
                None => waiting.push((index, Collector::numbers(None))),
            }
        }
        // One pass settles most columns. Those that turn out to be text, or to separate their
        // thousands, take a second.
        loop {
            let indices: Vec<usize> = waiting.iter().map(|(index, _)| *index).collect();
            let first_pass = scan.rows == 0;
            let rows = scan.rows;
            scan = Scan::new(waiting.drain(..).map(|(i, empty)| (requests[i].column, empty)));
            scan.stage = Stage::begin("rows read", None);
            self.source.scan(&mut scan)?;
            scan.stage = Stage::default();
            if scan.rows == 0 {
                return Err(Error::input(format!("{} has no rows", self.title)));
            } else if !first_pass && scan.rows != rows {
                return Err(Error::input(format!("{} changed while it was read", self.title)));
            }
            for (index, (column, cells)) in indices.into_iter().zip(scan.take_columns()) {
                let judge = Judge { name: &self.names[column], scan: &scan };
                match judge.decide(cells, requests[index].accept)? {
                    Verdict::Done(column) => columns[index] = Some(column),
                    Verdict::Again(collector) => waiting.push((index, *collector)),
                }
            }
            if waiting.is_empty() {
                break;
            }
        }
        let mut columns: Vec<Column> = columns.into_iter().flatten().collect();
        for (request, column) in requests.iter().zip(&mut columns) {
            let judge = Judge { name: &self.names[request.column], scan: &scan };
            if let Column::Numbers(values) = column {
                judge.audit(values)?;
            }
            let code_names = self.source.code_names(request.column)?;
            if !code_names.is_empty() {
                judge.name_codes(column, &code_names, request.accept)?;
            }
        }
        Ok(Table::new(scan.rows, columns, scan.places))
    }
}

impl fmt::Debug for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Data").field("title", &self.title).field("names", &self.names).finish()
    }
}
