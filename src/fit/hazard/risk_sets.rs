//! Times, events, entries and strata in; the rows in order, cut at each time of an event, out.

use std::ops::Range;

use rayon::prelude::*;

use crate::fit::sampling::Groups;

/// About how many rows make one thread's share of a pass.
const SHARE: usize = 1 << 14;

/// One time in one stratum at which there are events.
#[derive(Clone)]
pub struct Slot {
    pub time: f64,
    /// The rows for which it is the last slot at risk. Those with an event come first.
    pub rows: Range<usize>,
    pub events: usize,
    pub opens_stratum: bool,
}

#[derive(Default)]
pub struct RiskSets {
    /// In order of stratum and then of time.
    pub slots: Vec<Slot>,
    /// For each row, its place in the source. Rows that are at risk at no event are left out.
    pub sources: Vec<u32>,
    /// With late entry, the first slot at which each row is at risk.
    pub firsts: Option<Vec<u32>>,
    pub columns: Vec<Vec<f64>>,
}

/// The columns that say who is at risk when.
pub struct FollowUp<'a> {
    pub time: &'a [f64],
    pub event: &'a [f64],
    pub entry: Option<&'a [f64]>,
    pub strata: Vec<&'a [f64]>,
}

impl FollowUp<'_> {
    /// A number for each row's stratum, and none if there is only one.
    fn stratum_numbers(&self) -> Vec<u32> {
        let mut numbers = vec![0; if self.strata.is_empty() { 0 } else { self.time.len() }];
        for column in &self.strata {
            let keys =
                numbers.iter().zip(*column).map(|(own, value)| (own, (value + 0.0).to_bits()));
            numbers = Groups::of(keys).of_row;
        }
        numbers
    }
}

/// A row as one integer, which sorts by stratum, then by time, and then puts events first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u128);

impl Key {
    fn new(stratum: u32, time: f64, is_event: bool, row: usize) -> Self {
        let bits = (time + 0.0).to_bits();
        let rank = if time < 0.0 { !bits } else { bits | 1 << 63 };
        let place = u128::from(stratum) << 64 | u128::from(rank);
        Self(place << 32 | u128::from(!is_event) << 31 | row as u128)
    }

    fn stratum(self) -> u128 {
        self.0 >> 96
    }

    fn is_event(self) -> bool {
        self.0 >> 31 & 1 == 0
    }

    fn is_tied_with(self, other: Self) -> bool {
        self.0 >> 31 == other.0 >> 31
    }

    fn row(self) -> usize {
        self.0 as usize & RiskSets::MOST_ROWS
    }
}

impl RiskSets {
    pub const MOST_ROWS: usize = (1 << 31) - 1;

    /// Takes one row in `stride`.
    pub fn new(follow_up: &FollowUp, columns: &[&[f64]], stride: usize) -> Self {
        let FollowUp { time, event, entry, .. } = follow_up;
        let strata = follow_up.stratum_numbers();
        let key = |row: usize| {
            Key::new(strata.get(row).copied().unwrap_or(0), time[row], event[row] == 1.0, row)
        };
        let mut keys: Vec<Key> =
            (0..time.len()).into_par_iter().step_by(stride).with_min_len(SHARE).map(key).collect();
        keys.par_sort_unstable();

        let (mut slots, mut firsts) = (Vec::<Slot>::new(), vec![]);
        let mut sources = Vec::with_capacity(keys.len());
        for stratum in keys.chunk_by(|a, b| a.stratum() == b.stratum()) {
            let opening = slots.len();
            for tied in stratum.chunk_by(|a, b| a.is_tied_with(*b)) {
                if tied[0].is_event() {
                    slots.push(Slot {
                        time: time[tied[0].row()],
                        rows: sources.len()..sources.len(),
                        events: tied.len(),
                        opens_stratum: slots.len() == opening,
                    });
                }
                let so_far = &mut slots[opening..];
                for row in tied.iter().map(|key| key.row()) {
                    let missed = entry.map(|at| so_far.partition_point(|s| s.time <= at[row]));
                    if missed.unwrap_or(0) < so_far.len() {
                        sources.push(row as u32);
                        firsts.extend(missed.map(|missed| (opening + missed) as u32));
                    }
                }
                so_far.last_mut().into_iter().for_each(|slot| slot.rows.end = sources.len());
            }
        }
        let columns = gather(columns, &sources);
        Self { slots, sources, firsts: entry.map(|_| firsts), columns }
    }

    /// Runs of slots that share out the rows.
    pub fn shares(&self) -> Vec<Range<usize>> {
        let (mut shares, mut first) = (vec![], 0);
        for (k, slot) in self.slots.iter().enumerate() {
            if slot.rows.end - self.slots[first].rows.start >= SHARE || k + 1 == self.slots.len() {
                shares.push(first..k + 1);
                first = k + 1;
            }
        }
        shares
    }

    pub fn rows_of(&self, slots: &Range<usize>) -> Range<usize> {
        self.slots[slots.start].rows.start..self.slots[slots.end - 1].rows.end
    }

    /// For each slot, the rows of its stratum whose times are no earlier.
    pub fn survivors(&self) -> impl Iterator<Item = Range<usize>> {
        self.slots.chunk_by(|_, next| !next.opens_stratum).flat_map(|stratum| {
            stratum.iter().map(|slot| slot.rows.start..stratum[stratum.len() - 1].rows.end)
        })
    }

    /// Batches in which each slot is a stratum with its own copy of the rows at risk, and the
    /// column `time` holds the slot's time. Their sources are the rows of `self`.
    pub fn copies(&self, time: usize) -> impl Iterator<Item = Self> {
        let mut waiting = self.slots.iter().zip(self.survivors()).enumerate();
        std::iter::from_fn(move || {
            let mut batch = Self::default();
            while batch.sources.len() < 4 * SHARE
                && let Some((k, (slot, rows))) = waiting.next()
            {
                let start = batch.sources.len();
                let has_entered =
                    |row: &usize| self.firsts.as_ref().is_none_or(|own| own[*row] as usize <= k);
                batch.sources.extend(rows.filter(has_entered).map(|row| row as u32));
                let rows = start..batch.sources.len();
                batch.slots.push(Slot { rows, opens_stratum: true, ..*slot });
            }
            batch.columns = gather(&self.columns, &batch.sources);
            for slot in &batch.slots {
                batch.columns[time][slot.rows.clone()].fill(slot.time);
            }
            (!batch.slots.is_empty()).then_some(batch)
        })
    }
}

fn gather(columns: &[impl AsRef<[f64]>], rows: &[u32]) -> Vec<Vec<f64>> {
    let of_column =
        |all: &[f64]| rows.par_iter().with_min_len(SHARE).map(|&row| all[row as usize]).collect();
    columns.iter().map(|column| of_column(column.as_ref())).collect()
}
