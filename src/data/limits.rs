//! A count in; the refusal of data that pass a limit out.

use crate::diagnostic::{Error, Result};
use crate::limits;

pub(crate) struct Limit {
    pub most: u64,
    /// With `{}` for the limit, in units of so many bits.
    excess: (&'static str, u32),
}

pub(super) const BYTES: Limit =
    Limit { most: limits::DATA_BYTES, excess: ("is larger than {} GiB", 30) };
pub(super) const WORKBOOK: Limit =
    Limit { most: limits::WORKBOOK_BYTES, excess: ("is a workbook of more than {} GiB", 30) };
pub(super) const RECORD: Limit = Limit {
    most: limits::RECORD_BYTES,
    excess: ("starts a row longer than {} MiB, or a quote is never closed", 20),
};
pub(super) const COLUMNS: Limit =
    Limit { most: limits::COLUMNS, excess: ("has more than {} columns", 0) };
pub(super) const ROWS: Limit = Limit { most: limits::ROWS, excess: ("has more than {} rows", 0) };
pub(crate) const VALUES: Limit =
    Limit { most: limits::VALUES, excess: ("needs more than {} values in memory", 0) };
pub(super) const LABELS: Limit =
    Limit { most: limits::LABELS, excess: ("has a column with more than {} distinct labels", 0) };

impl Limit {
    #[inline]
    pub fn check(&self, count: impl TryInto<u64>, subject: &str) -> Result<()> {
        match count.try_into() {
            Ok(count) if count <= self.most => Ok(()),
            _ => Err(self.exceeded(subject)),
        }
    }

    pub fn exceeded(&self, subject: &str) -> Error {
        let (excess, shift) = self.excess;
        let excess = excess.replace("{}", &(self.most >> shift).to_string());
        Error::input(format!("{subject} {excess}"))
    }
}

/// Refuses a small file that unpacks to far more than any table of observations does.
pub(super) fn check_expansion(packed: u64, unpacked: u64) -> std::io::Result<()> {
    if unpacked <= packed.saturating_mul(limits::EXPANSION).max(limits::FREELY_UNPACKED) {
        return Ok(());
    }
    Err(std::io::Error::other(format!(
        "it unpacks to more than {} times its size; if that is right, save it as plain CSV",
        limits::EXPANSION
    )))
}
