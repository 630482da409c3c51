//! A model, a table and the bindings in; the model's sizes and a [`Frame`] of complete rows out.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::frame::{Extent, Frame};
use super::items::{Binding, Item, Reading, stand_in};
use super::sampling::{Stated, Weights};
use super::{FitOptions, support};
use crate::data::{Accept, Column, Table};
use crate::diagnostic::{Error, Result, name_list, number};
use crate::eval::Tape;
use crate::expr::{Expr, Map, Role, Size, Sizes, nodes};
use crate::limits::LEVELS;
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

/// One entry of an observed name, over all rows of the table.
struct Entry<'m, 'd> {
    variable: &'m Variable,
    label: String,
    values: Values<'d>,
    /// The rows in which a cell that it needs is blank.
    missing: Vec<usize>,
}

enum Values<'d> {
    Constant(f64),
    Numbers(Cow<'d, [f64]>, Extent),
    Levels(Levels),
}

struct Levels {
    codes: Vec<u32>,
    levels: Vec<String>,
    request: usize,
    agreed: Option<Vec<String>>,
}

impl Levels {
    /// Those that occur in complete rows.
    fn present(&self, gaps: &Gaps) -> Vec<String> {
        let mut occurs = vec![false; self.levels.len()];
        for (_, &code) in self.codes.iter().enumerate().filter(|(row, _)| gaps.keeps(*row)) {
            occurs.get_mut(code as usize).into_iter().for_each(|occurs| *occurs = true);
        }
        self.levels.iter().zip(occurs).filter(|own| own.1).map(|own| own.0.clone()).collect()
    }
}

/// Which rows are complete. It is empty until one is not.
struct Gaps {
    keep: Vec<bool>,
}

impl Gaps {
    fn note(&mut self, entry: &Entry, rows: usize, exists: impl Fn(usize) -> bool) {
        self.leave_out(entry.missing.iter().copied().filter(|&row| exists(row)), rows);
    }

    fn leave_out(&mut self, incomplete: impl Iterator<Item = usize>, rows: usize) {
        for row in incomplete {
            self.keep.resize(rows, true);
            self.keep[row] = false;
        }
    }

    fn keeps(&self, row: usize) -> bool {
        self.keep.get(row).is_none_or(|&keep| keep)
    }
}

fn evaluate<'m, 'd>(bindings: &[Binding<'m>], table: &mut Table<'d>) -> Result<Vec<Entry<'m, 'd>>> {
    let items: Vec<(&Variable, &Item)> =
        bindings.iter().flat_map(|b| b.items.iter().map(|item| (b.variable, item))).collect();
    let stand_ins: Vec<Expr> = (0..table.columns.len()).map(stand_in).collect();
    let request = |expr: &Expr| stand_ins.iter().position(|own| own == expr);
    let mut columns: Vec<Option<Column>> = vec![None; items.len()];
    let mut blanks: Vec<Option<Vec<usize>>> = vec![None; items.len()];
    let cells: Vec<&[f64]> = (table.columns.iter())
        .map(|column| if let Column::Numbers(values) = column { &values[..] } else { &[] })
        .collect();
    for (k, (_, Item { expr, .. })) in items.iter().enumerate() {
        if expr.value().is_none() && request(expr).is_none() {
            let tape = Tape::new(std::slice::from_ref(expr), &[], &stand_ins)?;
            let values = tape.columns(&[], &cells, table.rows).swap_remove(0);
            let sources: Vec<usize> = expr.variables().iter().filter_map(request).collect();
            let is_blank = |row: usize| sources.iter().any(|&source| cells[source][row].is_nan());
            blanks[k] =
                Some((0..table.rows).filter(|&r| values[r].is_nan() && is_blank(r)).collect());
            columns[k] = Some(values.into());
        }
    }
    // The last item that is a whole column takes it without a copy.
    for (k, (_, item)) in items.iter().enumerate() {
        if let Some(column) = request(&item.expr).map(|request| &mut table.columns[request]) {
            let is_last = items[k + 1..].iter().all(|(_, later)| later.expr != item.expr);
            columns[k] = Some(if is_last {
                std::mem::replace(column, vec![].into())
            } else {
                column.clone()
            });
        }
    }
    let entry = |(((variable, item), column), blanks): (((_, &Item), _), Option<Vec<usize>>)| {
        let (values, missing) = match column {
            None => (Values::Constant(item.expr.value().unwrap_or(f64::NAN)), vec![]),
            Some(Column::Text { codes, levels }) => {
                let missing =
                    (0..codes.len()).filter(|&r| codes[r] as usize >= levels.len()).collect();
                (
                    Values::Levels(Levels {
                        codes,
                        levels,
                        request: request(&item.expr).unwrap_or(0),
                        agreed: None,
                    }),
                    missing,
                )
            }
            Some(Column::Numbers(values)) => {
                let extent = Extent::of(&values);
                let rows = 0..if extent.is_finite { 0 } else { values.len() };
                let missing =
                    blanks.unwrap_or_else(|| rows.filter(|&r| values[r].is_nan()).collect());
                (Values::Numbers(values, extent), missing)
            }
        };
        Entry { variable, label: item.label.clone(), values, missing }
    };
    Ok(items.into_iter().zip(columns).zip(blanks).map(entry).collect())
}

impl Entry<'_, '_> {
    /// For a text column, an indicator of each level in the complete rows but the first.
    fn indicators(self, gaps: &Gaps) -> Result<Vec<Self>> {
        let Values::Levels(own) = &self.values else { return Ok(vec![self]) };
        let Levels { codes, levels, agreed, .. } = own;
        let present = agreed.clone().unwrap_or_else(|| own.present(gaps));
        let (label, count) = (&self.label, present.len());
        if count > LEVELS {
            let message = format!("`{label}` has {count} levels, and the limit is {LEVELS}");
            return Err(Error::input(message).help("each level but one gets a coefficient"));
        } else if count == 1 {
            let only = &present[0];
            return Err(Error::input(format!("`{label}` is `{only}` in every row that is used")));
        }
        crate::data::VALUES.check(count.saturating_mul(codes.len()), &format!("`{label}`"))?;
        let indicator = |name: &String| {
            let level = levels.iter().position(|own| own == name);
            let values: Vec<f64> =
                codes.iter().map(|&code| f64::from(Some(code as usize) == level)).collect();
            let extent = Extent::of(&values);
            Self {
                variable: self.variable,
                label: format!("{label}={name}"),
                values: Values::Numbers(values.into(), extent),
                missing: self.missing.clone(),
            }
        };
        Ok(present.iter().skip(1).map(indicator).collect())
    }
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

/// Notes the gaps of names that have a `when` condition, and overwrites their cells in the rows where
/// they do not exist with those of a row where they do.
fn fill_absent(
    instance: &Instance,
    entries: &mut [(Expr, Entry)],
    gaps: &mut Gaps,
    rows: usize,
) -> Result<()> {
    let mut waiting: Vec<(&Variable, Expr)> = (instance.model.with_role(Role::Observed))
        .filter(|variable| entries.iter().any(|(_, entry)| entry.variable.name == variable.name))
        .filter_map(|variable| Some((variable, instance.scalar(variable.when.as_ref()?))))
        .collect();
    let speaks_of = |condition: &Expr, variable: &Variable| {
        condition.variables().iter().filter_map(Expr::symbol).any(|s| s.name == variable.name)
    };

    while !waiting.is_empty() {
        let is_ready = |own: &(_, Expr)| !waiting.iter().any(|other| speaks_of(&own.1, other.0));
        let Some(next) = waiting.iter().position(is_ready) else {
            return Err(
                Error::input("these conditions depend on each other").at(&waiting[0].0.span)
            );
        };
        let (variable, condition) = waiting.remove(next);
        let exists = holds(&condition, entries, rows)?;
        for (_, entry) in entries.iter().filter(|(_, entry)| entry.variable.name == variable.name) {
            gaps.note(entry, rows, |row| exists[row]);
        }
        let donor = (0..rows).find(|&row| exists[row] && gaps.keeps(row));
        for (leaf, entry) in entries.iter_mut().filter(|(_, e)| e.variable.name == variable.name) {
            if let Values::Numbers(values, extent) = &mut entry.values {
                let filler = donor.map_or(crate::law::typical(leaf.range()), |row| values[row]);
                let cells = values.to_mut().iter_mut().zip(&exists);
                cells.filter(|(_, exists)| !**exists).for_each(|(cell, _)| *cell = filler);
                *extent = Extent::of(values);
            }
        }
    }
    Ok(())
}

fn holds(condition: &Expr, entries: &[(Expr, Entry)], rows: usize) -> Result<Vec<bool>> {
    let (mut names, mut columns, mut condition) = (vec![], vec![], condition.clone());
    for (leaf, entry) in entries {
        match &entry.values {
            Values::Numbers(values, _) => {
                names.push(leaf.clone());
                columns.push(&values[..]);
            }
            Values::Constant(value) => condition = condition.replace(leaf, *value),
            Values::Levels(..) => {}
        }
    }
    let values = Tape::new(&[condition], &[], &names)?.columns(&[], &columns, rows).swap_remove(0);
    Ok(values.into_iter().map(|value| value.abs() > 0.0).collect())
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
