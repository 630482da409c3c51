//! A model and a table in partitions in; its sizes, and a frame that reads those partitions, out.

use std::collections::BTreeSet;
use std::time::Instant;

use super::super::bind::{Bound, observed_in, set_sizes};
use super::super::frame::{Extent, Frame};
use super::super::items::Reading;
use super::super::sampling::{Labels, Stated, Weights};
use super::super::{FitOptions, Vcov};
use super::Remote;
use super::message::{Facts, Job, Setup, Survey, decode};
use crate::data::{Accept, Column, Parts, Request};
use crate::diagnostic::{Error, Result};
use crate::expr::Expr;
use crate::model::{Instance, Truth};
use crate::{Data, Model};

/// As [`bind`](super::super::bind::bind). Each partition also checks its values' supports.
pub fn bind<'m, 'd>(
    model: &'m Model,
    (data, parts): (&'d Data, &'d Parts),
    options: &FitOptions,
    layers: &[&Truth],
    used: &[Expr],
) -> Result<(Instance<'m>, Frame<'d>)> {
    require_sums(model, options)?;
    let (used, mut reading, started) =
        (observed_in(model, used), Reading::new(data), Instant::now());
    reading.bindings(model, &options.bind, &set_sizes(layers), |own| used.contains(&own.name))?;
    let requests = [reading.requests, Stated::requests(&options.inference, data)?].concat();
    let columns: BTreeSet<usize> = requests.iter().map(|request| request.column).collect();
    let name = |column: usize| data.names()[column].as_str();
    let setup = Setup {
        model: [model.source.name.clone(), model.source.text.clone()],
        bind: options.bind.clone(),
        layers: [options.set.clone(), options.given.clone()],
        inference: options.inference.clone(),
        vcov: options.vcov,
        used,
        agreed: Default::default(),
        weight_unit: 1.0,
    };
    let mut remote = Remote::new(parts, columns.into_iter().map(name).collect(), setup);
    let mut all = survey(&mut remote, parts.partitions.count(), |k| {
        (name(requests[k].column), requests[k].accept)
    })?;
    let source_rows = all.iter().map(|own| own.1.rows).sum();
    let merged = |of: &dyn Fn(&Facts) -> &Vec<Extent>| {
        let at = |k: usize| all.iter().map(|own| of(&own.1)[k]).fold(Extent::EMPTY, Extent::and);
        (0..of(&all[0].1).len()).map(at).collect::<Vec<_>>()
    };
    let (extents, undropped) = (merged(&|own| &own.extents), merged(&|own| &own.undropped));
    let incomplete: BTreeSet<&String> = all.iter().flat_map(|own| &own.1.incomplete).collect();
    let incomplete = incomplete.into_iter().cloned().collect();
    let total: Option<f64> = all.iter().map(|own| own.1.weight).sum();
    let labels = cells(&mut all, options)?;
    remote.counts =
        all.iter().filter(|own| own.1.used > 0).map(|own| (own.0, own.1.used)).collect();
    remote.width = extents.len();

    let Facts { sizes, entries, constants, labels: texts, .. } = all.swap_remove(0).1;
    let (mut leaves, count) = (entries.restore(), remote.counts.iter().map(|own| own.1).sum());
    let labelled = leaves.split_off(extents.len() + constants.len());
    let mut frame = Frame::new(source_rows, count, started.elapsed().as_secs_f64());
    frame.constants = leaves.split_off(extents.len()).into_iter().zip(constants).collect();
    frame.labels = labelled.into_iter().zip(texts).collect();
    frame.columns = vec![vec![].into(); leaves.len()];
    (frame.leaves, frame.extents) = (leaves, extents);
    let cells = labels.first().map_or(0, |own| own.codes.len());
    let (instance, stated) =
        (Instance::new(model, layers, sizes)?, Stated::of_cells(options, labels));
    let bound = Bound { instance, frame, stated, undropped, incomplete };
    bound.require_rows()?;
    let Bound { instance, mut frame, stated, .. } = bound;
    frame.sampling = stated.dependence(0..cells)?;
    if let Some(total) = total {
        let (weights, unit) =
            Weights::new(&options.inference, frame.leaves.len() - 1, total, count);
        let extent = &mut frame.extents[weights.column];
        (extent.least, extent.most) = (extent.least / unit, extent.most / unit);
        (frame.sampling.weights, remote.setup.weight_unit) = (Some(weights), unit);
    }
    frame.remote = Some(remote);
    Ok((instance, frame))
}

fn require_sums(model: &Model, options: &FitOptions) -> Result<()> {
    let needs = [
        (
            model.require_finite().is_err(),
            "a model with an unknown function, density or law, or with a conditional restriction,",
        ),
        (options.vcov == Vcov::Hc3, "`--vcov hc3`"),
        (
            options.vcov == Vcov::NeweyWest && options.inference.time.is_none(),
            "`--vcov newey-west` without `--time`",
        ),
        (options.wants_rows(), "keeping each row's influence"),
    ];
    needs.iter().find(|need| need.0).map_or(Ok(()), |need| Err(Parts::refusal(need.1)))
}

/// The facts of each partition that has rows. Columns of text take a pass before it, to agree on levels.
fn survey<'n>(
    remote: &mut Remote,
    count: usize,
    request: impl Fn(usize) -> (&'n str, Accept),
) -> Result<Vec<(usize, Facts)>> {
    loop {
        let answers =
            remote.ask(&(0..count).map(|part| (part, &Job::Survey)).collect::<Vec<_>>())?;
        let (mut facts, mut texts) = (vec![], vec![]);
        for (part, answer) in answers.iter().enumerate().filter(|own| !own.1.is_empty()) {
            match decode(answer)? {
                Survey::Facts(own) => facts.push((part, *own)),
                Survey::Levels(own) => texts.extend(own),
            }
        }
        if texts.is_empty() {
            return (!facts.is_empty())
                .then_some(facts)
                .ok_or_else(|| Error::input("the data have no rows"));
        }
        let places: BTreeSet<usize> = texts.iter().map(|own| own.0).collect();
        for place in places {
            let own = || texts.iter().filter(|own| own.0 == place);
            // A partition that reads the column as numbers, such as yes and no, has levels too.
            if own().count() < answers.iter().filter(|own| !own.is_empty()).count()
                && remote.setup.agreed.texts.insert(place)
            {
                continue;
            }
            let mut levels = in_order(own().map(|own| &own.1[..]).collect(), request(place))?;
            let present: BTreeSet<&String> = own().flat_map(|own| &own.2).collect();
            levels.retain(|level| present.contains(level));
            remote.setup.agreed.levels.insert(place, levels);
        }
    }
}

/// The levels of all the partitions, as a table of them alone would read and sort them. An order that
/// all share, as that of a categorical, stands.
fn in_order(lists: Vec<&[String]>, (name, accept): (&str, Accept)) -> Result<Vec<String>> {
    if lists.iter().all(|list| *list == lists[0]) {
        return Ok(lists[0].to_vec());
    }
    let levels: Vec<String> =
        lists.concat().into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    let column = Column::Text { codes: (0..levels.len() as u32).collect(), levels };
    let data = Data::from_columns([(name, column)])?;
    match data.read(&[Request { column: 0, accept }])?.columns.swap_remove(0) {
        Column::Text { levels, .. } => Ok(levels),
        Column::Numbers(_) => {
            Err(Error::input(format!("`{name}` is text in some partitions and numbers in others")))
        }
    }
}

/// The labels of the cells of all the partitions, end to end.
fn cells(all: &mut [(usize, Facts)], options: &FitOptions) -> Result<Vec<Labels>> {
    let of_way = |(way, name): (usize, &String)| {
        let lists = all.iter().map(|own| &own.1.cells[way].levels[..]).collect();
        let levels = in_order(lists, (name, Accept::Labels))?;
        let places: rustc_hash::FxHashMap<&String, u32> = levels.iter().zip(0..).collect();
        let of_part = |own: &Labels| {
            let place = |&code: &u32| places.get(&own.levels[code as usize]).copied();
            own.codes.iter().map(place).collect::<Option<Vec<u32>>>()
        };
        let codes = all.iter().map(|own| of_part(&own.1.cells[way])).collect::<Option<Vec<_>>>();
        let mixed = || {
            Error::input(format!("the partitions write the labels of `{name}` in different ways"))
        };
        Ok(Labels { codes: codes.ok_or_else(mixed)?.concat(), levels })
    };
    options
        .inference
        .cluster
        .iter()
        .chain(&options.inference.time)
        .enumerate()
        .map(of_way)
        .collect()
}
