//! How long a result took.

use std::time::Instant;

/// Seconds spent on a result, not counting printing.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Timing {
    /// Reading data.
    pub read_s: f64,
    /// Everything else.
    pub compute_s: f64,
}

impl Timing {
    /// The time since `start`, of which `read_s` went on reading.
    pub(crate) fn since(start: Instant, read_s: f64) -> Self {
        Self { read_s, compute_s: start.elapsed().as_secs_f64() - read_s }
    }
}
