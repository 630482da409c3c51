//! A task and the options in; one division of the rows into folds for each repeat out.

use std::sync::Arc;

use super::super::sampling::Groups;
use super::super::task::Task;
use crate::data::{Accept, Column, Data, Request};
use crate::diagnostic::{Error, Result};
use crate::learn::Folds;
use crate::limits::{FOLDS, REPEATS};

/// Rows in a long run of time are mostly far from those of other runs.
const RUNS_IN_A_FOLD: usize = 4;
/// The fewest rows that a function is learned from.
const FEWEST_ROWS: usize = 10;

pub fn undivided(task: &Task) -> Arc<Folds> {
    Arc::new(Folds::new(vec![0; task.frame.count]))
}

pub fn divisions(task: &Task, data: &Data) -> Result<Vec<Arc<Folds>>> {
    let (options, rows) = (&task.options.cross_fit, task.frame.count);
    if !(1..=REPEATS).contains(&options.repeats) {
        return Err(Error::input(format!("`--repeats` must be from 1 to {REPEATS}")));
    }
    let divisions = match &options.fold_column {
        Some(_) if options.repeats > 1 => {
            return Err(Error::input(
                "`--repeats` needs random folds, but `--fold-column` fixes them",
            ));
        }
        Some(name) => vec![from_column(task, data, name)?],
        None if !(2..=FOLDS).contains(&options.folds) => {
            return Err(Error::input(format!("`--folds` must be from 2 to {FOLDS}")));
        }
        None => {
            let (strata, units) = (strata(task), units(task)?);
            let units = units.as_ref().map(|own| &own.of_row[..]);
            let seed = |repeat: usize| task.options.seed.wrapping_add((repeat as u64) << 32);
            (0..options.repeats)
                .map(|r| Folds::deal(options.folds, &strata, units, seed(r)))
                .collect()
        }
    };
    let fewest = divisions[0].rows.iter().map(|fold| rows - fold.len()).min().unwrap_or(0);
    if fewest < FEWEST_ROWS {
        return Err(Error::input(format!(
            "too few rows: a function would be learned from {fewest}, and needs at least {FEWEST_ROWS}"
        )));
    }
    Ok(divisions.into_iter().map(Arc::new).collect())
}

/// The groups of dependent rows, which are dealt whole: clusters, or runs of periods.
fn units(task: &Task) -> Result<Option<Groups>> {
    let (sampling, folds) = (&task.frame.sampling, task.options.cross_fit.folds);
    let units = match (&sampling.clusters[..], &sampling.periods) {
        ([first, .., last], _) => first.joined(last),
        ([only], _) => Groups::of(only.of_row.iter()),
        (_, Some(periods)) => {
            let run = |&period: &u32| period as usize * RUNS_IN_A_FOLD * folds / periods.count;
            Groups::of(periods.of_row.iter().map(run))
        }
        _ => return Ok(None),
    };
    if units.count >= folds {
        return Ok(Some(units));
    }
    let error = Error::input(format!(
        "{folds} folds cannot be made without splitting a cluster or a period: the rows fall into {} whole",
        if units.count == 1 {
            "one".into()
        } else {
            format!("only {} groups that stay", units.count)
        }
    ));
    Err(match sampling.clusters.len() {
        2 => error.help("two ways of clustering that cross tie the rows together; cluster one way, or bring predictions with `--given`"),
        _ => error.help("ask for fewer with `--folds`"),
    })
}

fn from_column(task: &Task, data: &Data, name: &str) -> Result<Folds> {
    let table = data.read(&[Request { column: data.resolve(name)?, accept: Accept::Labels }])?;
    let Column::Text { codes, levels } = &table.columns[0] else { unreachable!("labels are text") };
    let codes: Vec<u32> =
        (0..task.frame.count).map(|row| codes[task.frame.source_row(row)]).collect();
    if let Some(row) = codes.iter().position(|&code| code as usize >= levels.len()) {
        return Err(Error::input(format!(
            "the fold `{name}` is missing in {}",
            task.frame.locate(row)
        )));
    }
    let mut present = codes.clone();
    present.sort_unstable();
    present.dedup();
    if !(2..=FOLDS).contains(&present.len()) {
        let count = present.len();
        return Err(Error::input(format!(
            "there must be 2 to {FOLDS} folds, but `{name}` marks {count}"
        )));
    }
    for (groups, column) in task.frame.sampling.clusters.iter().zip(&task.options.inference.cluster)
    {
        let mut folds = vec![None; groups.count];
        let is_split = |&row: &usize| {
            *folds[groups.of_row[row] as usize].get_or_insert(codes[row]) != codes[row]
        };
        if let Some(row) = (0..codes.len()).find(is_split) {
            let place = task.frame.locate(row);
            return Err(Error::input(format!("the folds `{name}` split a cluster of `{column}`, in {place}"))
                .help("a function would be learned from rows that are tied to those it predicts; leave out `--fold-column`"));
        }
    }
    Ok(Folds::new(codes.iter().map(|code| present.partition_point(|x| x < code) as u32).collect()))
}

/// A number for each row that sorts it by its discrete values, the rarest first. Scalars, which are
/// the treatments and the outcomes, come before the entries of vectors.
fn strata(task: &Task) -> Vec<u64> {
    const BITS: u32 = 3;
    let frame = &task.frame;
    let mut discrete: Vec<((bool, usize), usize)> = vec![];
    for (j, extent) in frame.extents.iter().enumerate() {
        let span = extent.most - extent.least;
        if extent.is_whole && span > 0.0 && span < f64::from(1 << BITS) {
            let mut counts = [0; 1 << BITS];
            frame.columns[j].iter().for_each(|x| counts[(x - extent.least) as usize] += 1);
            let rarest = counts.into_iter().filter(|&count| count > 0).min().unwrap_or(0);
            discrete.push(((!frame.leaves[j].args().is_empty(), rarest), j));
        }
    }
    discrete.sort_unstable();
    discrete.truncate(4);
    let level = |j: usize, row: usize| (frame.columns[j][row] - frame.extents[j].least) as u64;
    let of_row = |row| discrete.iter().fold(0, |key, &(_, j)| key << BITS | level(j, row));
    (0..frame.count).map(of_row).collect()
}
