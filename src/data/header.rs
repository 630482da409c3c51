//! The first rows of a text file or a sheet in; which of them names the columns out.

use super::cell::{self, Kind};

/// The rows that are examined to learn a layout.
pub(super) const SAMPLE_ROWS: usize = 100;

pub(super) fn filled(row: &[impl AsRef<[u8]>]) -> usize {
    row.iter().filter(|cell| !cell::trim(cell.as_ref()).is_empty()).count()
}

/// The most common of some counts, and of equally common ones the last.
pub(super) fn commonest(counts: impl Iterator<Item = usize>) -> usize {
    let counts: Vec<usize> = counts.collect();
    let frequency = |count: &usize| counts.iter().filter(|&other| other == count).count();
    counts.iter().copied().max_by_key(frequency).unwrap_or(0)
}

/// The first row that is not a title or a note. Those fill few of the table's cells, and the
/// header is followed by data.
pub(super) fn find<C: AsRef<[u8]>>(rows: &[Vec<C>]) -> Option<usize> {
    let used: Vec<usize> = (0..rows.len()).filter(|&row| filled(&rows[row]) > 0).collect();
    let width = commonest(used.iter().map(|&row| filled(&rows[row])));
    let has = |row: usize, test: fn(Kind) -> bool| {
        rows[row].iter().any(|cell| test(cell::interpret(cell.as_ref()).1))
    };
    let is_names = |row: usize| has(row, |k| k == Kind::Word) && !has(row, Kind::is_number);
    let is_title = |row: usize, next: usize| {
        let (cells, below) = (filled(&rows[row]), filled(&rows[next]));
        let first = cell::trim(rows[row][0].as_ref());
        let set_apart = first.starts_with(b"#") || first.starts_with(b"sep=") || next > row + 1;
        let unnamed_index = first.is_empty() && cells + 1 >= width;
        let sparse = 2 * cells <= width && !unnamed_index;
        let rest = &used[used.partition_point(|&other| other <= row)..];
        // A row of names further down, above every number, has the better claim.
        let mut above_data = rest.iter().take_while(|&&other| !has(other, Kind::is_number));
        let has_data = || rest.iter().any(|&other| has(other, Kind::is_number));
        sparse && (cells + 1 < width || !has(next, Kind::is_number) || below < width)
            || has(row, Kind::is_number) && set_apart && is_names(next)
            || (set_apart || cells < width && !unnamed_index)
                && above_data.any(|&other| is_names(other) && filled(&rows[other]) >= width)
                && has_data()
    };
    let header = used.windows(2).find(|pair| !is_title(pair[0], pair[1])).map(|pair| pair[0]);
    header.or(used.last().copied())
}

/// The names in a header, with any line breaks and runs of spaces as one space.
pub(super) fn names(row: &[impl AsRef<[u8]>]) -> Vec<String> {
    let tidy = |cell: &[u8]| {
        let name = String::from_utf8_lossy(cell);
        name.trim_start_matches('\u{feff}').split_whitespace().collect::<Vec<_>>().join(" ")
    };
    row.iter().map(|cell| tidy(cell.as_ref())).collect()
}
