//! An Excel workbook in; the cells of its first visible sheet that holds a table out.

use std::io::BufReader;
use std::ops::ControlFlow;

use calamine::{Data as Value, Reader, Sheet, SheetType, SheetVisible, Xls, Xlsx};

use super::bytes::{Bytes, Format};
use super::collect::{Collector, Opened, Scan, Source};
use super::{cell, header, limits};
use crate::diagnostic::{Error, Result};

/// The cells of a row that are not empty, each with its column, from left to right.
type Row = [(usize, Value)];

struct Workbook {
    bytes: Bytes,
    format: Format,
}

struct Excel {
    workbook: Workbook,
    sheet: String,
    header: usize,
}

pub(super) fn open(bytes: Bytes, format: Format) -> Result<Opened> {
    let workbook = Workbook { bytes, format };
    let mut chosen = None;
    for sheet in workbook.sheets()? {
        // Empty rows are kept as one, since a gap sets a title apart.
        let (mut numbers, mut rows): (Vec<usize>, Vec<Vec<String>>) = (vec![], vec![]);
        workbook.visit_rows(&sheet, &mut |number, cells| {
            if numbers.last().is_some_and(|last| last + 1 < number) {
                numbers.push(number - 1);
                rows.push(vec![]);
            }
            let width = cells.iter().map(|cell| cell.0 + 1).max().unwrap_or(0);
            limits::COLUMNS.check(width, &workbook.bytes.name)?;
            let mut row = vec![String::new(); width];
            cells.iter().for_each(|(column, value)| row[*column] = spell(value));
            numbers.push(number);
            rows.push(row);
            let enough = rows.len() >= header::SAMPLE_ROWS;
            Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let Some(at) = header::find(&rows) else { continue };
        // A cover sheet has no numbers under its heading.
        let is_number = |text: &String| cell::interpret(text.as_bytes()).1.is_number();
        let is_table = rows[at + 1..].iter().flatten().any(is_number);
        if is_table || chosen.is_none() {
            chosen = Some((sheet, numbers[at], header::names(&rows[at])));
        }
        if is_table {
            break;
        }
    }
    let empty =
        || Error::input(format!("{} has no rows on any visible sheet", workbook.bytes.name));
    let (sheet, header, names) = chosen.ok_or_else(empty)?;
    Ok((names, Box::new(Excel { workbook, sheet, header })))
}

impl Workbook {
    fn sheets(&self) -> Result<Vec<String>> {
        let visible = |sheets: &[Sheet]| {
            let shown = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
            shown.filter(|s| s.typ == SheetType::WorkSheet).map(|s| s.name.clone()).collect()
        };
        let file = self.bytes.lock()?;
        let file = BufReader::new(&*file);
        if self.format == Format::OldWorkbook {
            Ok(visible(Xls::new(file).map_err(|e| self.damaged(e))?.sheets_metadata()))
        } else {
            Ok(visible(Xlsx::new(file).map_err(|e| self.damaged(e))?.sheets_metadata()))
        }
    }

    /// Calls `visit` with the number, from 0, and the cells of each row that is not empty.
    fn visit_rows(
        &self,
        sheet: &str,
        visit: &mut dyn FnMut(usize, &Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let file = self.bytes.lock()?;
        let file = BufReader::new(&*file);
        if self.format == Format::OldWorkbook {
            let range = Xls::new(file).and_then(|mut book| book.worksheet_range(sheet));
            let range = range.map_err(|cause| self.damaged(cause))?;
            let (top, left) = range.start().unwrap_or_default();
            let place = |row, column| (top as usize + row, left as usize + column);
            let cells = range.used_cells().map(|(r, c, value)| Ok((place(r, c), value.clone())));
            return group_rows(cells, visit);
        }
        let mut book = Xlsx::new(file).map_err(|cause| self.damaged(cause))?;
        let mut reader = book.worksheet_cells_reader(sheet).map_err(|cause| self.damaged(cause))?;
        let cells = std::iter::from_fn(|| reader.next_cell().transpose()).map(|cell| {
            let cell = cell.map_err(|cause| self.damaged(cause))?;
            let (row, column) = cell.get_position();
            Ok(((row as usize, column as usize), cell.get_value().clone().into()))
        });
        group_rows(cells, visit)
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        let error = self.bytes.unreadable(format!("it is not a sound Excel workbook ({cause})"));
        error.help("save it as .xlsx or CSV; a zip archive must be unpacked first")
    }
}

fn group_rows(
    cells: impl Iterator<Item = Result<((usize, usize), Value)>>,
    visit: &mut dyn FnMut(usize, &Row) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (mut number, mut row) = (0, Vec::new());
    for cell in cells {
        let ((at, column), value) = cell?;
        if at != number && !row.is_empty() {
            if visit(number, &row)?.is_break() {
                return Ok(());
            }
            row.clear();
        }
        number = at;
        match &value {
            Value::Empty => {}
            Value::String(text) if cell::trim(text.as_bytes()).is_empty() => {}
            _ => row.push((column, value)),
        }
    }
    if row.is_empty() { Ok(()) } else { visit(number, &row).map(drop) }
}

/// A cell as a CSV export would hold it.
fn spell(value: &Value) -> String {
    match value {
        Value::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        Value::Bool(truth) => truth.to_string().to_uppercase(),
        _ => value.to_string(),
    }
}

fn push(cells: &mut Collector, value: Option<&Value>) {
    match value {
        None => cells.push_missing(),
        Some(&Value::Float(number)) => cells.push_number(number, number),
        Some(&Value::Int(number)) => cells.push_number(number as f64, number),
        Some(Value::String(text)) => cells.push_text(text.as_bytes()),
        Some(other) => cells.push_text(spell(other).as_bytes()),
    }
}

impl Source for Excel {
    fn scan(&self, scan: &mut Scan) -> Result<()> {
        let name = &self.workbook.bytes.name;
        scan.places.within = Some(("row", format!("sheet `{}` in {name}", self.sheet)));
        self.workbook.visit_rows(&self.sheet, &mut |number, row| {
            if number > self.header {
                scan.reserve(1, name)?;
                if let Some((_, Value::String(heading))) = row.first() {
                    scan.note_heading(heading.as_bytes());
                }
                for (column, cells) in &mut scan.collectors {
                    let found = row.binary_search_by_key(column, |cell| cell.0);
                    push(cells, found.ok().map(|at| &row[at].1));
                }
                scan.places.note(scan.rows, number);
                scan.rows += 1;
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
