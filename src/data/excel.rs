//! An Excel workbook in; the cells of the sheet that was named, or of its only table, out.

use std::io::BufReader;
use std::ops::ControlFlow;

use calamine::{Data as Value, Reader, Sheet, SheetType, SheetVisible, Xls, Xlsx};

use super::bytes::{Bytes, Format};
use super::collect::{Collector, Opened, Scan, Source};
use super::{cell, header, limits};
use crate::diagnostic::{Error, Result, name_list};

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

/// What the first rows of a sheet show.
struct Heading {
    sheet: String,
    row: usize,
    names: Vec<String>,
    /// A cover sheet has no numbers under its heading.
    is_table: bool,
}

pub(super) fn open(bytes: Bytes, format: Format, wanted: Option<&str>) -> Result<Opened> {
    let workbook = Workbook { bytes, format };
    workbook.require_within_limits()?;
    let (name, all) = (&workbook.bytes.name, workbook.sheets()?);
    let is_candidate = |sheet: &&Sheet| match wanted {
        // Excel keeps no two names that differ only in case.
        Some(wanted) => sheet.name.to_lowercase() == wanted.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    };
    if let Some(wanted) = wanted.filter(|_| !all.iter().any(|sheet| is_candidate(&sheet))) {
        let listed = name_list(all.iter().map(|sheet| &sheet.name));
        let error = Error::input(format!("no sheet `{wanted}` in {name}"));
        return Err(error.help(format!("the sheets are {listed}")));
    }
    let (mut table, mut cover): (Option<Heading>, _) = (None, None);
    for sheet in all.iter().filter(is_candidate) {
        match (workbook.heading(&sheet.name)?, &table) {
            (Some(found), Some(first)) if found.is_table => {
                let both = name_list([&first.sheet, &found.sheet]);
                let error = Error::input(format!("{name} has tables on the sheets {both}"));
                return Err(error.help(format!("choose one, as in `--sheet '{}'`", first.sheet)));
            }
            (Some(found), None) if found.is_table => table = Some(found),
            (found, _) => cover = cover.or(found),
        }
    }
    let place = wanted.map_or("any visible sheet".into(), |sheet| format!("the sheet `{sheet}`"));
    let Heading { sheet, row: header, names, .. } =
        table.or(cover).ok_or_else(|| Error::input(format!("{name} has no rows on {place}")))?;
    Ok((names, Box::new(Excel { workbook, sheet, header })))
}

impl Workbook {
    /// The archive's reader holds each part to the size that is stated for it.
    fn require_within_limits(&self) -> Result<()> {
        let packed = self.bytes.size()?;
        let admit = |unpacked: u64| {
            limits::WORKBOOK.check(unpacked, &self.bytes.name)?;
            limits::check_expansion(packed, unpacked).map_err(|cause| self.bytes.unreadable(cause))
        };
        if self.format == Format::OldWorkbook {
            return admit(packed);
        }
        let store = self.bytes.lock()?;
        let archive = zip::ZipArchive::new(BufReader::new(&store.file));
        let (mut archive, mut total) = (archive.map_err(|cause| self.damaged(cause))?, 0_u64);
        for index in 0..archive.len() {
            let part = archive.by_index_raw(index).map_err(|cause| self.damaged(cause))?;
            total = total.saturating_add(part.size());
        }
        admit(total)
    }

    fn heading(&self, sheet: &str) -> Result<Option<Heading>> {
        // Empty rows are kept as one, since a gap sets a title apart.
        let (mut numbers, mut rows): (Vec<usize>, Vec<Vec<String>>) = (vec![], vec![]);
        self.visit_rows(sheet, &mut |number, cells| {
            if numbers.last().is_some_and(|last| last + 1 < number) {
                numbers.push(number - 1);
                rows.push(vec![]);
            }
            let width = cells.iter().map(|cell| cell.0 + 1).max().unwrap_or(0);
            limits::COLUMNS.check(width, &self.bytes.name)?;
            let mut row = vec![String::new(); width];
            cells.iter().for_each(|(column, value)| row[*column] = spell(value));
            numbers.push(number);
            rows.push(row);
            let enough = rows.len() >= header::SAMPLE_ROWS;
            Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let is_number = |text: &String| cell::interpret(text.as_bytes()).1.is_number();
        Ok(header::find(&rows).map(|at| Heading {
            sheet: sheet.into(),
            row: numbers[at],
            names: header::names(&rows[at]),
            is_table: rows[at + 1..].iter().flatten().any(is_number),
        }))
    }

    fn sheets(&self) -> Result<Vec<Sheet>> {
        let of_cells = |sheets: &[Sheet]| {
            sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect()
        };
        let file = self.bytes.lock()?;
        let file = BufReader::new(&file.file);
        if self.format == Format::OldWorkbook {
            Ok(of_cells(Xls::new(file).map_err(|e| self.damaged(e))?.sheets_metadata()))
        } else {
            Ok(of_cells(Xlsx::new(file).map_err(|e| self.damaged(e))?.sheets_metadata()))
        }
    }

    /// Calls `visit` with the number, from 0, and the cells of each row that is not empty.
    fn visit_rows(
        &self,
        sheet: &str,
        visit: &mut dyn FnMut(usize, &Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let file = self.bytes.lock()?;
        let file = BufReader::new(&file.file);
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
