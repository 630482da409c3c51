//! Whole records of delimited text in; the cells of the wanted columns out.

use super::fields::{Cursor, NONE, StrayQuote};
use super::layout::Layout;
use crate::data::collect::{Collector, Scan};
use crate::diagnostic::Error;

pub(super) struct Block {
    pub scan: Scan,
    pub lines: usize,
    /// How many of the last rows are blank lines in a file of one column.
    pub trailing_blanks: usize,
}

pub(super) enum Fault {
    Quote,
    Fields(usize),
    TooLong,
}

impl From<StrayQuote> for Fault {
    fn from(_: StrayQuote) -> Self {
        Self::Quote
    }
}

impl Fault {
    pub fn explain(&self, place: &str, layout: &Layout) -> Error {
        match *self {
            Self::Quote => {
                Error::input(format!("{place}: a quote opens a field and never ends it"))
                    .help("inside a quoted field, write a quote twice")
            }
            Self::TooLong => crate::data::limits::RECORD.exceeded(place),
            Self::Fields(count) => {
                let (plural, width) = (if count == 1 { "" } else { "s" }, layout.width);
                let message =
                    format!("{place} has {count} field{plural}, but the header has {width}");
                let error = Error::input(message).help(if count > width {
                    "put quotes round a value that contains the delimiter"
                } else {
                    "give every row a field for each column, and delete any notes below the table"
                });
                match count == width + 1 {
                    true => error.help(
                        "if each row starts with a name or an index, give that column a header",
                    ),
                    false => error,
                }
            }
        }
    }
}

/// `order` lists the collectors of `scan` by column. A fault comes with its line in the block.
pub(super) fn parse(
    text: &[u8],
    layout: &Layout,
    order: &[usize],
    mut scan: Scan,
) -> Result<Block, (usize, Fault)> {
    // For each column, the collectors that want it.
    let mut wanted: Vec<&[usize]> = vec![&[]; layout.width];
    for group in order.chunk_by(|&a, &b| scan.collectors[a].0 == scan.collectors[b].0) {
        wanted[scan.collectors[group[0]].0] = group;
    }
    let mut cursor = Cursor::new(text, layout.delimiter);
    let mut trailing_blanks = 0;
    while !cursor.rest.is_empty() {
        let line = cursor.line;
        if !cursor.skip_empty_record() {
            record(&mut cursor, layout, &wanted, &mut scan).map_err(|fault| (line, fault))?;
            trailing_blanks = 0;
        } else if layout.delimiter == NONE {
            scan.collectors.iter_mut().for_each(|(_, cells)| cells.push_missing());
            trailing_blanks += 1;
        } else {
            continue;
        }
        scan.places.note(scan.rows, line);
        scan.rows += 1;
    }
    Ok(Block { scan, lines: cursor.line, trailing_blanks })
}

#[inline(never)]
fn record(
    cursor: &mut Cursor,
    layout: &Layout,
    wanted: &[&[usize]],
    scan: &mut Scan,
) -> Result<(), Fault> {
    let (mut count, mut overflows) = (0, false);
    loop {
        let takers = wanted.get(count).copied().unwrap_or_default();
        if let [taker] = takers
            && let Collector::Numbers(numbers) = &mut scan.collectors[*taker].1
            && let Some((value, cell)) = cursor.number()
        {
            numbers.push_plain(value, cell);
        } else {
            let cell = cursor.field()?;
            takers.iter().for_each(|&taker| scan.collectors[taker].1.push_text(&cell));
            overflows |= count >= layout.width && !cell.trim_ascii().is_empty();
            if count == 0 {
                scan.note_heading(&cell);
            }
        }
        count += 1;
        if !cursor.advance() {
            break;
        }
    }
    if count != layout.width {
        if count != layout.other_width || overflows {
            return Err(Fault::Fields(count));
        }
        let absent = wanted.iter().skip(count).copied().flatten();
        absent.for_each(|&taker| scan.collectors[taker].1.push_missing());
    }
    Ok(())
}
