@@ head
// Call `fit` with the columns by name. A vector `x` is the columns `x1`, `x2`, ...

use std::borrow::Cow;

const BLOCK: usize = 256;
type Lane = [f64; BLOCK];
type Matrix = Vec<Vec<f64>>;
type Constants = fn(&[f64], &mut [f64]);
type Rows = fn(&[f64], &[Lane], &mut [Lane], usize);

/// A length, or the least length if it is `like` that of an observed vector.
struct Size {
    length: usize,
    like: Option<usize>,
}

/// One entry of a group or, with a design, one for each entry of that observed vector.
struct Place {
    group: usize,
    entry: usize,
    design: Option<usize>,
}

struct Slope {
    term: usize,
    index: usize,
}

/// Equations in blocks. The parameters reach a row through its `indices`. From those and the
/// `columns`, `rows` gives a value, the weight of each term, and each slope of a weight.
struct System {
    minimises: bool,
    constants: Option<Constants>,
    constant_count: usize,
    rows: Rows,
    columns: &'static [Place],
    indices: &'static [Place],
    blocks: &'static [Size],
    terms: &'static [Place],
    slopes: &'static [Slope],
}

struct Observed {
    name: &'static str,
    vector: bool,
    size: Size,
    /// What stands in the rows where the variable does not exist.
    filler: f64,
}

struct Parameter {
    name: &'static str,
    vector: bool,
    size: Size,
    target: bool,
    /// Whether the chosen equation or a report uses it.
    asked: bool,
    low: f64,
    high: f64,
    /// The last one serves the remaining entries.
    start: &'static [f64],
}

struct Report {
    name: &'static str,
    vector: bool,
    size: Size,
}

struct Model {
    observed: &'static [Observed],
    parameters: &'static [Parameter],
    reported: &'static [Report],
    convex: bool,
    equation: Option<&'static System>,
    expected: Option<&'static System>,
    screen: Option<&'static System>,
    start: Option<&'static System>,
    reports: Option<&'static System>,
}

