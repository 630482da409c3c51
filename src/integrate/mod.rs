//! A log-density in one variable, as a callback, in; weighted nodes out.
//!
//! [`Partition::find`] locates the mass and covers it with panels. Each level of resolution then
//! puts a longer Gauss rule on them and reaches further into the tails, so that the change between
//! levels estimates the error of any integrand.

mod arm;
mod gauss;
mod partition;
mod sobol;

pub use gauss::{GAUSS_LEVELS, condense, hermite, legendre, level_above, recurrence};
pub use partition::Partition;
pub use sobol::Draws;

/// Points `anchor + offset`. The two parts are kept apart, with the log of the offset's size, so
/// that `x - m` and `log(1 - x)` keep their digits near an anchor.
#[derive(Clone, Debug, Default)]
pub struct Points {
    pub anchor: Vec<f64>,
    pub offset: Vec<f64>,
    /// Meaningful only where the anchor is a singular point.
    pub log_offset: Vec<f64>,
}

impl Points {
    pub fn at(values: impl IntoIterator<Item = f64>) -> Self {
        let mut points = Self::default();
        values.into_iter().for_each(|value| points.push(value, 0.0, f64::NEG_INFINITY));
        points
    }

    pub fn push(&mut self, anchor: f64, offset: f64, log_offset: f64) {
        self.anchor.push(anchor);
        self.offset.push(offset);
        self.log_offset.push(log_offset);
    }

    pub fn len(&self) -> usize {
        self.anchor.len()
    }

    pub fn value(&self, index: usize) -> f64 {
        self.anchor[index] + self.offset[index]
    }

    pub fn columns(&self) -> [&[f64]; 3] {
        [&self.anchor, &self.offset, &self.log_offset]
    }
}

/// Points with the logs of their weights.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    pub points: Points,
    pub log_weight: Vec<f64>,
}

impl Nodes {
    pub fn push(&mut self, anchor: f64, offset: f64, log_offset: f64, log_weight: f64) {
        self.points.push(anchor, offset, log_offset);
        self.log_weight.push(log_weight);
    }
}

/// A log-density, by a callback that evaluates it at a batch of points.
pub struct LogDensity<'a> {
    pub at: &'a mut dyn FnMut(&Points) -> Vec<f64>,
    /// Whether each point costs an integral, so that a scan should stop where the mass does.
    pub is_dear: bool,
}

/// A place where the density or an integrand does something.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub at: f64,
    /// The width of the feature, or infinity if it has none.
    pub width: f64,
    pub kind: crate::expr::LandmarkKind,
}

/// Why there is no integral.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// The mass does not die out towards this point, which may be infinite.
    Diverges(f64),
    /// The log-density is not a number here.
    Undefined(f64),
    /// The density is zero everywhere.
    Empty,
    /// There are too many points to count.
    TooWide,
}

/// The largest of some numbers, ignoring NaN.
pub fn largest<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// The furthest that any rule follows a tail; floating point ends soon after.
const DEEPEST: f64 = 690.0;

/// How far below the peak, on the log scale, a rule of this level follows the tails.
pub fn reach(level: usize) -> f64 {
    (40.0 * 1.6_f64.powi(level as i32)).min(DEEPEST)
}
