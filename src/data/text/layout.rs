//! The start of a text file in; its delimiter, its header and the shape of its rows out.

use std::borrow::Cow;

use csv_nose::Sniffer;

use super::fields::{Cursor, NONE, SPACES};
use crate::data::cell::{self, Kind, Mark};
use crate::data::collect::Convention;
use crate::data::header::{self, SAMPLE_ROWS};

const DELIMITERS: [u8; 5] = [b'\t', b';', b',', b'|', SPACES];

pub(super) struct Layout {
    pub delimiter: u8,
    /// The bytes and the lines that come before the first row of data.
    pub skipped_bytes: usize,
    pub skipped_lines: usize,
    /// The number of fields in the header.
    pub width: usize,
    /// Another number of fields that a row may have, when the header or the rows end in spare
    /// delimiters. Only this one is allowed, lest a row with shifted values pass.
    pub other_width: usize,
    pub convention: Convention,
}

/// The first records, split at one delimiter.
struct Sample<'t> {
    delimiter: u8,
    rows: Vec<Vec<Cow<'t, [u8]>>>,
    /// For each row, the text after it and the number of lines up to its end.
    ends: Vec<(&'t [u8], usize)>,
}

impl<'t> Sample<'t> {
    fn new(text: &'t [u8], delimiter: u8) -> Self {
        let mut sample = Self { delimiter, rows: vec![], ends: vec![] };
        let mut cursor = Cursor::new(text, delimiter);
        while sample.rows.len() < SAMPLE_ROWS && !cursor.rest.is_empty() {
            let row = if cursor.skip_empty_record() {
                if sample.rows.last().is_none_or(Vec::is_empty) {
                    continue;
                }
                vec![]
            } else {
                let Ok(row) = cursor.record() else { break };
                row
            };
            sample.rows.push(row);
            sample.ends.push((cursor.rest, cursor.line));
        }
        sample
    }

    fn widths(&self, from: usize) -> impl Iterator<Item = usize> {
        self.rows[from..].iter().map(Vec::len).filter(|&width| width > 0)
    }

    /// Whether every record has the same number of fields, and more than one.
    fn is_regular(&self) -> bool {
        let first = self.widths(0).next().unwrap_or(0);
        first > 1 && self.widths(0).all(|width| width == first)
    }

    /// Whether this delimiter splits the header, and not just values such as `1,5` or `New York`.
    fn splits_header(&self) -> bool {
        let Some(at) = header::find(&self.rows) else { return false };
        let is_word = |name: &Cow<[u8]>| cell::interpret(name).1 == Kind::Word;
        let rows_split = header::commonest(self.widths(at + 1)) > 1;
        self.has_row_names(at)
            || self.rows[at].len() > 1
                && self.rows[at].iter().any(is_word)
                && (rows_split || self.delimiter != SPACES && at == 0 && self.rows.len() < 4)
    }

    /// Whether each row starts with a name that has no header, as R's `write.table` leaves it.
    fn has_row_names(&self, header: usize) -> bool {
        let rows = (header + 1..self.rows.len()).filter(|&row| !self.rows[row].is_empty());
        let is_named = |(count, row): (usize, usize)| {
            let cells = &self.rows[row];
            let quoted = self.ends[row - 1].0.starts_with(b"\"");
            let counted =
                self.delimiter != b',' && *cells[0] == *(count + 1).to_string().as_bytes();
            cells.len() == self.rows[header].len() + 1 && (quoted || counted)
        };
        rows.clone().any(|row| self.rows[row].last().is_some_and(|cell| !cell.is_empty()))
            && rows.enumerate().all(is_named)
    }

    fn convention(&self, header: usize) -> Convention {
        let cells = || self.rows[header + 1..].iter().flatten();
        let has_decimal = |mark: Mark, byte: u8| {
            let mut kinds = cells().filter(|c| c.contains(&byte)).map(|c| cell::interpret(c).1);
            kinds.any(|kind| kind == Kind::Decimal(mark) || kind == Kind::Grouped(mark.other()))
        };
        match (self.delimiter, has_decimal(Mark::Point, b'.'), has_decimal(Mark::Comma, b',')) {
            (_, true, false) => Convention::DecimalPoint,
            (b',', ..) => Convention::Plain,
            (_, false, true) => Convention::DecimalComma,
            (b';', ..) | (_, true, true) => Convention::Unknown,
            _ => Convention::Plain,
        }
    }
}

fn split(text: &[u8]) -> Sample<'_> {
    // Most files are regular from their first line, and need no sniffing.
    let first_line = text.trim_ascii_start().split(|byte| b"\n\r".contains(byte)).next();
    let first_line = first_line.unwrap_or_default();
    let mut likely = DELIMITERS.into_iter().filter(|delimiter| first_line.contains(delimiter));
    let first = Sample::new(text, likely.next().unwrap_or(NONE));
    if first.is_regular() {
        return first;
    }
    let examined = &text[..text.len() - first.ends.last().map_or(0, |end| end.0.len())];
    let present = DELIMITERS.into_iter().filter(|delimiter| examined.contains(delimiter));
    let mut viable: Vec<Sample> = present
        .map(|delimiter| Sample::new(text, delimiter))
        .filter(Sample::splits_header)
        .collect();
    if viable.len() > 1
        && let Ok(found) = Sniffer::new().sniff_bytes(examined)
    {
        // Spaces occur in the text of any file, so they are the last resort.
        viable.sort_by_key(|s| s.delimiter == SPACES || s.delimiter != found.dialect.delimiter);
    }
    viable.into_iter().next().unwrap_or_else(|| Sample::new(text, NONE))
}

/// `text` holds whole records. There is no layout if it has no header.
pub(super) fn detect(text: &[u8]) -> Option<(Vec<String>, Layout)> {
    let sample = split(text);
    let at = header::find(&sample.rows)?;
    let mut names = header::names(&sample.rows[at]);
    if sample.has_row_names(at) {
        names.insert(0, String::new());
    }
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let usual = header::commonest(sample.widths(at + 1));
    let (rest, skipped_lines) = sample.ends[at];
    let layout = Layout {
        delimiter: sample.delimiter,
        skipped_bytes: text.len() - rest.len(),
        skipped_lines,
        width: names.len(),
        other_width: if usual >= named { usual } else { names.len() },
        convention: sample.convention(at),
    };
    Some((names, layout))
}
