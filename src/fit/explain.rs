//! Why a search failed, in the user's terms.

use super::task::Task;
use crate::diagnostic::{Error, name_list, number};
use crate::eval::System;
use crate::solve::{Solution, Stop};

pub fn no_model_variance() -> Error {
    Error::input("`--vcov model` needs a likelihood or a sum of squares")
        .help("other equations say nothing of their own variance: use the sandwich")
}

/// "a = 1, b = 2", for the parameters at `places`.
pub fn values(task: &Task, point: &[f64], places: &[usize]) -> String {
    const SHOWN: usize = 8;
    let (names, declared) = (task.names(), task.declared(point));
    let pairs =
        places.iter().take(SHOWN).map(|&j| format!("{} = {}", names[j], number(declared[j])));
    pairs.chain((places.len() > SHOWN).then(|| "...".into())).collect::<Vec<_>>().join(", ")
}

pub fn failure(task: &Task, system: &System, solution: &Solution) -> Error {
    let (wanted, names) = match (system.summand.is_gradient, task.is_likelihood()) {
        (true, true) => ("maximum of the likelihood", task.names()),
        (true, false) => ("minimum of the loss", task.names()),
        (false, _) => ("root of the equations", task.names()),
    };
    let reached = values(task, &solution.point, &task.domain.free);
    let room = |point: &[f64], j: usize| point[j] - task.domain.bounds[j].0;
    let is_at_end = |&j: &usize| room(&solution.point, j) < 1e-14 * room(&task.start, j);
    match &solution.stop {
        &Stop::Boundary { parameter, end } => {
            let place =
                if end.is_finite() { "inside the parameters' sets" } else { "at finite values" };
            Error::refusal(format!(
                "there is no {wanted} {place}: `{}` runs off to {}",
                names[parameter],
                number(end)
            ))
            .at(&task.instance.parameters[parameter].span)
            .help("the data favour the limiting model: fit that, or declare the parameter `known`")
        }
        Stop::Runaway(direction) => runaway(task, system, direction, wanted),
        _ if let Some(j) = task.domain.free.iter().copied().find(is_at_end) => {
            let (name, end) = (&names[j], number(task.domain.bounds[j].0));
            Error::refusal(format!(
                "found no {wanted}: the search did not converge, and `{name}` sank to {end}"
            ))
            .at(&task.instance.parameters[j].span)
            .help("a likelihood can grow without bound where the model fits some rows exactly")
        }
        Stop::NotFinite => not_finite(task, system, &solution.point),
        _ => {
            let error = Error::refusal(format!(
                "found no {wanted}: the search did not converge from any start"
            ));
            let error = error.help(format!("it got as far as {reached}"));
            let error = match task.graphs.barrier.has_parameters() {
                true => error.help("the best fit may lie where a distribution's argument reaches its limit; a link such as `exp` or `expit` keeps it inside"),
                false => error,
            };
            error.help("there may be none; if there is, give a start near it with `--set`")
        }
    }
}

fn runaway(task: &Task, system: &System, direction: &[f64], wanted: &str) -> Error {
    // A coefficient counts by how far it moves its linear predictor.
    let (direction, frame) = (task.declared(direction), &task.frame);
    let mut sizes = vec![1.0; direction.len()];
    for (j, partner) in task.partners().into_iter().enumerate() {
        if let Some(column) =
            partner.and_then(|leaf| frame.leaves.iter().position(|own| *own == leaf))
        {
            sizes[j] = frame.extents[column].most.abs().max(frame.extents[column].least.abs());
        }
    }
    let moves: Vec<f64> =
        direction.iter().zip(&sizes).map(|(step, size)| (step * size).abs()).collect();
    let (longest, names) = (moves.iter().copied().fold(0.0, f64::max), task.names());
    let moving = names.into_iter().zip(&moves).filter(|m| *m.1 > 1e-3 * longest).map(|m| m.0);
    let has_covariates = task.channels(system).iter().any(|channel| channel.scalar.is_random());
    running_off(moving.collect(), wanted, has_covariates)
}

pub fn running_off(moving: Box<[String]>, wanted: &str, has_covariates: bool) -> Error {
    let verb = if moving.len() == 1 { "runs" } else { "run" };
    let mut error = Error::refusal(format!(
        "there is no finite {wanted}: {} {verb} off to infinity",
        name_list(&moving)
    ));
    error.runaways = moving;
    match has_covariates {
        true => error
            .help("the data are separated: in some or all rows, these covariates predict the outcome perfectly")
            .help("drop or merge the covariates, or leave out the rows that they decide"),
        false => error.help("the fit keeps improving on the way, as when the data are separated"),
    }
}

/// The refusal of a model with unknown functions, if the `failure` of a finite model inside it
/// shows that a target has no finite estimate.
pub fn separation(task: &Task, failure: &Error) -> Option<Error> {
    const ROWS_FOR_EACH: usize = 20;
    let mut targets = task.names();
    targets.truncate(task.instance.target_count());
    targets.retain(|name| failure.runaways.contains(name));
    // Many coefficients can separate any rows. Moments may also lack a root because the finite
    // model is wrong, so for them only a constant may run off with the targets.
    let most = if task.is_likelihood() { task.frame.count / ROWS_FOR_EACH } else { 1 };
    let is_evidence = !targets.is_empty() && failure.runaways.len() <= targets.len() + most;
    is_evidence.then(|| running_off(targets.into(), "estimate", true))
}

fn not_finite(task: &Task, system: &System, point: &[f64]) -> Error {
    let slopes = task.frame.evaluate(&system.terms().into_iter().sum(), &task.named(point));
    let values = task.frame.evaluate(&system.summand.value, &task.named(point));
    let first = |column: Vec<f64>| column.iter().position(|x| !x.is_finite());
    let row = [values, slopes].into_iter().flatten().find_map(first);
    let place = row.map(|row| format!(" in {}", task.frame.locate(row))).unwrap_or_default();
    Error::refusal(format!("the model cannot be evaluated{place}, at any start that was tried"))
        .help(format!("the first was {}", self::values(task, point, &task.domain.free)))
        .help("look for a log, a root or a division outside its domain, or a density with no integral; declare each parameter's set, or give a start with `--set`")
}

/// `places` are those of the targets that the data do not determine.
pub fn not_identified(task: &Task, places: &[usize], others: &[usize]) -> Error {
    let names = task.names();
    let list = |places: &[usize]| name_list(places.iter().map(|&j| &names[j]));
    let subject =
        format!("{} {} not identified", list(places), if places.len() == 1 { "is" } else { "are" });
    let span = &task.instance.parameters[places[0]].span;
    let involves =
        |set: &&Vec<(crate::expr::Expr, usize)>| set.iter().any(|pair| places.contains(&pair.1));
    let Some(set) = task.basis.collinear.iter().find(involves) else {
        let error =
            Error::refusal(format!("{subject}: other values fit these data equally well")).at(span);
        return match others {
            [] => error.help("the model needs more restrictions, or data that vary more"),
            _ => error.help(format!(
                "a change can be made up for by {}; a value from elsewhere can be declared `known`",
                list(others)
            )),
        };
    };
    let label = |(feature, j): &(crate::expr::Expr, usize)| match task.frame.labels.get(feature) {
        Some(label) => label.clone(),
        None if feature.symbol().is_some() => feature.name(),
        None => format!("that of {}", names[*j]),
    };
    let columns = name_list(set.iter().map(label));
    match set.len() {
        1 => Error::refusal(format!(
            "{subject}: the column {columns} is zero in every row that is used"
        )),
        _ => Error::refusal(format!("{subject}: the columns {columns} are collinear"))
            .help("leave one of them out"),
    }
}
