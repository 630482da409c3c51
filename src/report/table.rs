//! Aligned columns of text.

use std::fmt;

/// Writes `rows` with the first `left` columns aligned left and the others right.
pub(super) fn table(
    f: &mut fmt::Formatter,
    indent: usize,
    left: usize,
    rows: &[Vec<String>],
) -> fmt::Result {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
    let widths: Vec<usize> = (0..columns).filter_map(width).collect();
    for row in rows {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| {
            if column < left { format!("{text:<width$}") } else { format!("{text:>width$}") }
        };
        let line = row.iter().zip(&widths).enumerate().map(cell).collect::<Vec<_>>().join("  ");
        writeln!(f, "{:indent$}{}", "", line.trim_end())?;
    }
    Ok(())
}
