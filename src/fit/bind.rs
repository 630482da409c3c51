//! A model, a table and the bindings in; the model's sizes and a [`Frame`] of complete rows out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::entries::{Entry, Gaps, Values, evaluate, fill_absent};
use super::frame::{Extent, Frame};
use super::items::{Binding, Reading};
use super::sampling::{Stated, Weights};
use super::{FitOptions, support};
use crate::data::{Accept, Table};
use crate::diagnostic::{Error, Result, name_list, number};
use crate::expr::{Expr, Map, Role, Size, Sizes, nodes};
use crate::model::{Instance, Truth, Variable};
use crate::{Data, Model};

/// `used` are the expressions that the fit evaluates. Names that they lack are not read.
pub fn bind<'m, 'd>(
    model: &'m Model,
    data: &'d Data,
    options: &FitOptions,
    layers: &[&Truth],
    used: &[Expr],
) -> Result<(Instance<'m>, Frame<'d>)> {
    let used = observed_in(model, used);
    let bound = Read::new(model, data, options, layers, used, &Agreed::default())?.bind(layers)?;
    bound.require_rows()?;
    let Bound { instance, mut frame, stated, .. } = bound;
    let sources = (0..frame.count).map(|row| frame.source_row(row));
    let (sampling, weights) = (stated.dependence(sources.clone())?, stated.weights(sources));
    frame.sampling = sampling;
    if let Some(values) = weights {
        let (weights, unit) =
            Weights::new(&options.inference, frame.leaves.len(), values.iter().sum(), frame.count);
        frame.add_column("weight", values.into_iter().map(|value| value / unit).collect());
        frame.sampling.weights = Some(weights);
    }
    support::check(&instance, &frame)?;
    Ok((instance, frame))
}

/// What the parts of one table have settled about its columns of text, by their places among the
/// requests. For a whole table it is nothing.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Agreed {
    /// Those that are text, even where a part reads as numbers.
    pub texts: BTreeSet<usize>,
    /// The levels that occur in complete rows, in order.
    pub levels: BTreeMap<usize, Vec<String>>,
}

/// The entries over all rows of a table, before its columns of text become indicators.
pub struct Read<'m, 'd, 'o> {
    model: &'m Model,
    bindings: Vec<Binding<'m>>,
    used: Vec<String>,
    table: Table<'d>,
    entries: Vec<Entry<'m, 'd>>,
    gaps: Gaps,
    stated: Stated<'o>,
    read_s: f64,
}

/// A frame, with what has yet to be judged over the whole table.
pub struct Bound<'m, 'd, 'o> {
    pub instance: Instance<'m>,
    pub frame: Frame<'d>,
    pub stated: Stated<'o>,
    /// The extent of each column with the rows that were dropped.
    pub undropped: Vec<Extent>,
    /// The labels of the entries that miss a value.
    pub incomplete: Vec<String>,
}

pub fn set_sizes(layers: &[&Truth]) -> Sizes {
    layers.iter().flat_map(|layer| layer.sizes.clone()).collect()
}

impl<'m, 'd, 'o> Read<'m, 'd, 'o> {
    /// `used` are the observed names that the fit evaluates.
    pub fn new(
        model: &'m Model,
        data: &'d Data,
        options: &'o FitOptions,
        layers: &[&Truth],
        used: Vec<String>,
        agreed: &Agreed,
    ) -> Result<Self> {
        let is_used = |variable: &Variable| used.contains(&variable.name);
        let mut reading = Reading::new(data);
        let bindings = reading.bindings(model, &options.bind, &set_sizes(layers), is_used)?;
        let (started, mut requests) = (Instant::now(), reading.requests);
        for (place, request) in requests.iter_mut().enumerate() {
            if agreed.texts.contains(&place) || agreed.levels.contains_key(&place) {
                request.accept = Accept::Labels;
            }
        }
        let mut table =
            data.read(&[&requests[..], &Stated::requests(&options.inference, data)?].concat())?;
        let read_s = started.elapsed().as_secs_f64();

        let stated = Stated::take(options, &mut table, requests.len())?;
        let mut entries = evaluate(&bindings, &mut table)?;
        let mut gaps = Gaps { keep: vec![] };
        gaps.leave_out(stated.unusable(), table.rows);
        for entry in entries.iter().filter(|e| e.variable.when.is_none() && is_used(e.variable)) {
            gaps.note(entry, table.rows, |_| true);
        }
        for entry in &mut entries {
            if let Values::Levels(own) = &mut entry.values {
                own.agreed = agreed.levels.get(&own.request).cloned();
            }
        }
        Ok(Self { model, bindings, used, table, entries, gaps, stated, read_s })
    }

    /// For each column of text whose levels are not agreed, its place among the requests, its levels,
    /// and those of them that occur in complete rows.
    pub fn open_levels(&self) -> Vec<(usize, Vec<String>, Vec<String>)> {
        let open = |entry: &Entry| match &entry.values {
            Values::Levels(own) if own.agreed.is_none() => {
                Some((own.request, own.levels.clone(), own.present(&self.gaps)))
            }
            _ => None,
        };
        let mut all: Vec<_> = self.entries.iter().filter_map(open).collect();
        all.sort();
        all.dedup();
        all
    }

    pub fn bind(self, layers: &[&Truth]) -> Result<Bound<'m, 'd, 'o>> {
        let Self { model, bindings, used, table, mut entries, mut gaps, mut stated, read_s } = self;
        for entry in std::mem::take(&mut entries) {
            entries.extend(entry.indicators(&gaps)?);
        }
        let instance =
            Instance::new(model, layers, sizes(&bindings, &entries, set_sizes(layers))?)?;
        let leaves = bindings.iter().flat_map(|binding| instance.symbolic(&binding.variable.expr));
        let mut entries: Vec<(Expr, Entry)> = leaves.zip(entries).collect();
        let is_explicit = |e: &Entry| {
            bindings.iter().any(|b| b.is_explicit && b.variable.name == e.variable.name)
        };
        let labelled = entries.iter().filter(|(_, entry)| is_explicit(entry));
        let labels: Map<String> =
            labelled.map(|(leaf, e)| (leaf.clone(), e.label.clone())).collect();
        entries.retain(|(_, entry)| used.contains(&entry.variable.name));
        fill_absent(&instance, &mut entries, &mut gaps, table.rows)?;

        let kept: Option<Vec<usize>> =
            gaps.keep.contains(&false).then(|| (0..table.rows).filter(|&r| gaps.keep[r]).collect());
        let mut frame = Frame::new(table.rows, kept.as_ref().map_or(table.rows, Vec::len), read_s);
        (frame.labels, frame.kept, frame.table) = (labels, kept, Some(table));
        // Folds and tied events are made of observations, so each needs a row of its own.
        if model.require_finite().is_err() {
            stated.repeat(&mut frame.kept)?;
            frame.count = frame.kept.as_ref().map_or(frame.count, Vec::len);
        }
        let has_gaps = entries.iter().filter(|(_, entry)| !entry.missing.is_empty());
        let incomplete = has_gaps.map(|(_, entry)| entry.label.clone()).collect();
        let undropped = entries.into_iter().map(|(leaf, entry)| add(&mut frame, leaf, entry));
        let undropped = undropped.filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(Bound { instance, frame, stated, undropped, incomplete })
    }
}

impl Bound<'_, '_, '_> {
    /// Refuses if dropping rows has left none, or only one value of an indicator.
    pub fn require_rows(&self) -> Result<()> {
        let Self { instance, frame, undropped, incomplete, .. } = self;
        if frame.count == 0 && incomplete.is_empty() {
            return Err(Error::input("no rows are left: each lacks its weight, cluster or time"));
        } else if frame.count == 0 {
            let names = name_list(incomplete);
            return Err(Error::input(format!("no rows are left: each misses a value in {names}")));
        }
        for ((leaf, after), before) in frame.leaves.iter().zip(&frame.extents).zip(undropped) {
            let is_indicator = before.is_whole && (before.least, before.most) == (0.0, 1.0);
            let scalar = instance.model.declaration(leaf).filter(|own| own.expr == *leaf);
            if let Some(variable) = scalar.filter(|own| own.when.is_none())
                && is_indicator
                && after.least == after.most
            {
                return Err(about_missing_data(variable, after.most));
            }
        }
        Ok(())
    }
}

/// The observed names in `exprs`, and those that their conditions and sets speak of.
pub fn observed_in(model: &Model, exprs: &[Expr]) -> Vec<String> {
    let (mut names, mut waiting) = (vec![], exprs.to_vec());
    while !waiting.is_empty() {
        for node in nodes(&std::mem::take(&mut waiting), |node| node.has(Role::Observed)) {
            let observed = model.declaration(&node).filter(|v| v.role == Role::Observed);
            if let Some(variable) = observed.filter(|v| !names.contains(&v.name)) {
                names.push(variable.name.clone());
                waiting.extend(variable.when.clone());
                waiting.extend(variable.set.iter().flat_map(|set| set.ends()));
            }
        }
    }
    names
}

/// The value of each size name, from the number of entries of the vectors.
fn sizes(bindings: &[Binding], entries: &[Entry], mut sizes: Sizes) -> Result<Sizes> {
    for Binding { variable, .. } in bindings {
        let (name, size) = (&variable.name, Size::of(variable.expr.shape()));
        let length = entries.iter().filter(|entry| entry.variable.name == *name).count();
        if length == 0 {
            return Err(Error::input(format!("no rows are left to give `{name}` its entries")));
        }
        size.names.iter().for_each(|name| _ = sizes.entry(name.clone()).or_insert(length));
        if let Some(wanted) = size.resolve(&sizes).filter(|&wanted| wanted != length) {
            let message = format!("`{name}` needs {wanted} entries, but is bound to {length}");
            return Err(Error::input(message).at(&variable.span));
        }
    }
    Ok(sizes)
}

/// Adds the complete rows of an entry to the frame. If that makes a column, it returns the extent of
/// the entry's values in all the rows.
fn add<'d>(frame: &mut Frame<'d>, leaf: Expr, entry: Entry<'_, 'd>) -> Result<Option<Extent>> {
    let Entry { label, values, .. } = entry;
    let (all, extent) = match values {
        Values::Numbers(values, extent) => (values, extent),
        Values::Constant(value) if value.is_finite() => {
            frame.constants.push((leaf, value));
            return Ok(None);
        }
        _ => return Err(Error::input(format!("`{label}` is not a finite number"))),
    };
    let undropped = match extent.is_finite {
        true => extent,
        false => Extent::of(&all.iter().copied().filter(|x| !x.is_nan()).collect::<Vec<_>>()),
    };
    let (values, extent) = match &frame.kept {
        None => (all, extent),
        Some(kept) => {
            let values: Vec<f64> = kept.iter().map(|&row| all[row]).collect();
            let extent = Extent::of(&values);
            (values.into(), extent)
        }
    };
    if let Some(row) = values.iter().take_while(|_| !extent.is_finite).position(|x| !x.is_finite())
    {
        let what = if values[row].is_nan() { "undefined" } else { "infinite" };
        return Err(Error::input(format!("`{label}` is {what} in {}", frame.locate(row))));
    }
    frame.leaves.push(leaf);
    frame.columns.push(values);
    frame.extents.push(extent);
    Ok(Some(undropped))
}

fn about_missing_data(indicator: &Variable, value: f64) -> Error {
    let (name, value) = (&indicator.name, number(value));
    Error::input(format!(
        "dropping the rows with missing values leaves `{name}` = {value} in every row"
    ))
    .at(&indicator.span)
    .help(format!(
        "if a value exists only in some rows, say so, as in `observe y when {name} == {value}`"
    ))
}
