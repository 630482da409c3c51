//! The largest inputs that are read, as `docs/data.md` states them.

use crate::diagnostic::{Error, Result};

pub(super) struct Limit {
    pub most: u64,
    excess: &'static str,
}

/// Before and after decompression.
pub(super) const BYTES: Limit = Limit { most: 64 << 30, excess: "is larger than 64 GiB" };
pub(super) const RECORD: Limit =
    Limit { most: 16 << 20, excess: "starts a row longer than 16 MiB, or a quote is never closed" };
pub(super) const COLUMNS: Limit = Limit { most: 100_000, excess: "has more than 100,000 columns" };
pub(super) const ROWS: Limit =
    Limit { most: 1_000_000_000, excess: "has more than 1,000,000,000 rows" };
pub(super) const LEVELS: Limit =
    Limit { most: 20_000_000, excess: "has a column with more than 20,000,000 distinct labels" };

impl Limit {
    pub fn check(&self, count: impl TryInto<u64>, subject: &str) -> Result<()> {
        match count.try_into() {
            Ok(count) if count <= self.most => Ok(()),
            _ => Err(self.exceeded(subject)),
        }
    }

    pub fn exceeded(&self, subject: &str) -> Error {
        Error::input(format!("{subject} {}", self.excess))
    }
}
