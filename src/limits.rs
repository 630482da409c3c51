//! The largest inputs that are taken. `docs/limits.md` states each, and a test holds it to these.

// A model.
pub const MODEL_BYTES: usize = 1 << 20;
/// The entries of a truth count too.
pub const STATEMENTS: usize = 5000;
pub const DECLARED_NAMES: usize = 1000;
/// Of brackets, signs and powers.
pub const NESTING: usize = 100;
/// Of an expression, and of a chain of definitions.
pub const DEPTH: usize = 2000;
/// Those that are written, and those that `let` functions and `diff` copy.
pub const BUILT_NODES: usize = 100_000;
pub const SET_PIECES: usize = 1000;
/// Of a vector.
pub const ENTRIES: usize = 5000;
/// The entries of all targets and finite nuisances, and likewise of all moments and all reports.
pub const PARAMETERS: usize = 5000;
/// Scalar operations, once sizes are known.
pub const OPERATIONS: usize = 1_000_000;

// Data.
/// Before and after decompression.
pub const DATA_BYTES: u64 = 64 << 30;
pub const WORKBOOK_BYTES: u64 = 4 << 30;
/// How many times its size a gzip file or a workbook may unpack to, past [`FREELY_UNPACKED`] bytes.
pub const EXPANSION: u64 = 500;
pub const FREELY_UNPACKED: u64 = 32 << 20;
pub const RECORD_BYTES: u64 = 16 << 20;
pub const COLUMNS: u64 = 100_000;
pub const ROWS: u64 = 1_000_000_000;
/// Rows times the columns that are held.
pub const VALUES: u64 = 4_000_000_000;
/// The distinct texts in a column.
pub const LABELS: u64 = 20_000_000;
/// Of a column that becomes indicators.
pub const LEVELS: usize = 1000;

// Work.
/// Each level costs a factor of a hundred or more.
pub const NESTED_INTEGRALS: usize = 3;
/// Of the discrete latent variables together, and of the variables that `const` sums over.
pub const SUMMED_OUTCOMES: usize = 1 << 16;
/// The weighted points that stand for a law.
pub const RULE_POINTS: usize = 3_000_000;
/// Of a function that is learned.
pub const ARGUMENTS: usize = 2000;
/// What frequency weights add up to, where a function is learned from copies of the rows.
pub const COPIED_ROWS: usize = 20_000_000;
pub const FOLDS: usize = 100;
pub const REPEATS: usize = 1000;
/// A risk that depends on time is evaluated for each pair of a row and an event time.
pub const RISK_PAIRS: usize = 1_000_000_000;
pub const SIMULATED_VALUES: usize = 200_000_000;
pub const REPLICATES: usize = 1_000_000;
pub const SOLVER_OPERATIONS: usize = 200_000;

#[cfg(test)]
mod tests {
    use super::*;

    /// The number that starts a cell such as `64 GiB` or `5,000`.
    fn amount(cell: &str) -> Option<u64> {
        let (digits, unit) = cell.split_once(' ').unwrap_or((cell, ""));
        let shift = [("MiB", 20), ("GiB", 30)].iter().find(|own| own.0 == unit).map(|own| own.1);
        Some(digits.replace(',', "").parse::<u64>().ok()? << shift.unwrap_or(0))
    }

    #[test]
    fn the_manual_states_each_limit() {
        let mut limits = vec![
            ("A model file", MODEL_BYTES as u64),
            ("Statements", STATEMENTS as u64),
            ("Declared names", DECLARED_NAMES as u64),
            ("Nested brackets", NESTING as u64),
            ("Depth", DEPTH as u64),
            ("Operations written", BUILT_NODES as u64),
            ("Points and ranges", SET_PIECES as u64),
            ("Entries", ENTRIES as u64),
            ("Parameters", PARAMETERS as u64),
            ("Scalar operations", OPERATIONS as u64),
            ("A data file", DATA_BYTES),
            ("A workbook", WORKBOOK_BYTES),
            ("Expansion", EXPANSION),
            ("Unpacked data", FREELY_UNPACKED),
            ("A row of text", RECORD_BYTES),
            ("Columns", COLUMNS),
            ("Rows", ROWS),
            ("Values held", VALUES),
            ("Distinct labels", LABELS),
            ("Levels", LEVELS as u64),
            ("Nested numerical", NESTED_INTEGRALS as u64),
            ("Joint outcomes", SUMMED_OUTCOMES as u64),
            ("Points of integration", RULE_POINTS as u64),
            ("Arguments", ARGUMENTS as u64),
            ("Sum of frequency", COPIED_ROWS as u64),
            ("Folds", FOLDS as u64),
            ("Repeats", REPEATS as u64),
            ("Pairs", RISK_PAIRS as u64),
            ("Values in a simulated", SIMULATED_VALUES as u64),
            ("Replicates", REPLICATES as u64),
            ("Operations in a generated", SOLVER_OPERATIONS as u64),
        ];
        for line in include_str!("../docs/limits.md").lines() {
            let cells: Vec<&str> = line.split('|').map(str::trim).collect();
            if let ["", what, most, ""] = cells[..]
                && let Some(stated) = amount(most)
            {
                let place = limits.iter().position(|own| what.starts_with(own.0)).expect(what);
                assert_eq!(stated, limits.remove(place).1, "{what}");
            }
        }
        assert_eq!(limits, []);
    }
}
