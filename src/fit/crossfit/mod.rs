//! A model with infinite-dimensional nuisance and a table in; a cross-fitted estimate out.
//!
//! The model's plan, or the user's equation, becomes a `recipe`: equations and the unknowns that they
//! need. `nuisance` learns those and `calls` puts them in as columns, `rounds` solves the pooled
//! equation with the finite-dimensional solver, and `weights` decides whether to trust learned
//! weights. A model with no plan goes to `submodel`.

mod calls;
mod custom;
mod exact;
mod given;
mod identify;
mod lesson;
mod nuisance;
mod objective;
mod recipe;
mod result;
mod rounds;
mod save;
mod sheet;
mod sketch;
mod split;
mod submodel;
mod weights;

use std::sync::Arc;

use super::task::Task;
use super::{Fit, FitOptions, Interval, Vcov, explain, inference, joint, smooth};
use crate::diagnostic::{Error, Result};
use crate::eval::Summand;
use crate::learn::{CustomLearner, Learner};
use crate::linalg::Vector;
use crate::{Data, Model};
use given::Given;
use nuisance::Memory;
pub(super) use recipe::Link;
use recipe::Recipe;
pub use result::{CrossFit, Hausman, NuisanceFit, Overlap};
use rounds::Solved;
use sheet::Sheet;

/// How unknown functions are learned. Each field is the command's option of the same name.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Unknown functions")]
pub struct CrossFitOptions {
    /// How unknown functions are learned
    #[arg(long, value_enum, default_value = "auto")]
    pub learner: Learner,
    /// Learners of the caller's own, which take the place of `learner` where they can
    #[arg(skip)]
    pub custom: Vec<Arc<dyn CustomLearner>>,
    /// Each row is predicted from the rows outside its fold
    #[arg(long, default_value_t = Self::default().folds, conflicts_with = "fold_column")]
    pub folds: usize,
    /// Average over this many random divisions into folds
    #[arg(long, default_value_t = Self::default().repeats)]
    pub repeats: usize,
    /// Take the folds from this column
    #[arg(long, value_name = "COLUMN")]
    pub fold_column: Option<String>,
}

impl Default for CrossFitOptions {
    fn default() -> Self {
        Self { learner: Learner::Auto, custom: vec![], folds: 5, repeats: 1, fold_column: None }
    }
}

/// Fits a model that has an unknown function, a conditional restriction or a latent with no law.
pub(super) fn fit(model: &Model, data: &Data, options: &FitOptions) -> Result<Fit> {
    let (mut given, rest) = Given::parse(model, data, &options.given)?;
    let options = &FitOptions { given: rest, ..options.clone() };
    let mut task = Task::new(model, data, options)?;
    given.read(&mut task, data)?;
    // A learner cannot follow a score that jumps, but a finite submodel can.
    let is_learnable =
        |own: &Recipe| !own.are_scores || !smooth::jumps_with_functions(&task, &own.equations);
    if let Some(fit) = plain_equation(&task)? {
        Ok(fit)
    } else if let Some(recipe) = Recipe::new(&task, &given)?.filter(is_learnable) {
        cross_fit(&mut task, data, &given, &recipe)
    } else {
        let mut fit = submodel::fit(&task, data, &given)?;
        fit.timing.read_s += task.frame.read_s;
        Ok(fit)
    }
}

/// An equation that uses no nuisance is just solved.
fn plain_equation(task: &Task) -> Result<Option<Fit>> {
    let (model, Some(name)) = (task.instance.model, &task.options.equation) else {
        return Ok(None);
    };
    if model.asks_for_nuisance(model.equation(name)?) {
        return Ok(None);
    }
    let system = task.compile(Summand::equations(task.graphs.equation.clone(), 0.0.into()))?;
    let targets = task.domain.only(|j| j < task.instance.target_count());
    let mut estimator = joint::root(task, &system, &targets, None)?;
    estimator.method = format!("equation `{name}`");
    inference::summarise(task, estimator).map(Some)
}

fn cross_fit(task: &mut Task, data: &Data, given: &Given, recipe: &Recipe) -> Result<Fit> {
    if task.options.vcov == Vcov::Model {
        return Err(explain::no_model_variance());
    }
    require_interval(task, recipe)?;
    let is_learned = recipe.unknowns.iter().any(|unknown| !unknown.name.args().is_empty());
    let weighted = Recipe::weighted(task, given).filter(|_| !recipe.is_instrumented);
    let divisions = match is_learned || weighted.is_some() {
        true => split::divisions(task, data)?,
        false => vec![split::undivided(task)],
    };
    let mut first =
        if recipe.wants_pilot { submodel::pilot(task, data, is_learned)? } else { None };
    let (mut sheet, mut verdict, mut runs) = (Sheet::new(task), None, vec![]);
    for folds in &divisions {
        let mut memory = Memory::new(folds);
        let mut solved = rounds::converge(&mut sheet, &mut memory, recipe, first.as_deref())?;
        first = Some(solved.estimator.point.clone());
        if let Some(weighted) = &weighted {
            solved = weights::choose(&mut sheet, &mut memory, weighted, solved, &mut verdict)?;
        }
        runs.push(solved);
    }
    let by_row = save::columns(sheet.task, &divisions, &runs)?;
    let Solved { mut estimator, nuisances, mut overlap, columns, .. } = average(runs);
    sheet.clear();
    columns.into_iter().for_each(|column| _ = sheet.add(column));
    let task = &*sheet.task;
    overlap.extend(identify::given_overlap(&sheet, recipe, given)?);
    let (hausman, weighting) = verdict.map(|own| (own.test, own.describe(task))).unzip();
    let (adjective, note) = weighting.unwrap_or_default();
    estimator.method = match &task.options.equation {
        Some(name) => format!("equation `{name}`"),
        None => format!("efficient score{adjective}"),
    } + &given.describe(task, &estimator.point);
    estimator.notes.extend(note.into_iter().chain(recipe.notes.iter().cloned()));
    estimator.notes.extend(overlap.iter().filter_map(Overlap::warning));
    let mut fit = Fit { by_row, ..inference::tabulate(task, &estimator)? };
    if !recipe.has_interval {
        fit.covariance.iter_mut().for_each(|row| row.fill(f64::NAN));
        for line in &mut fit.parameters {
            (line.std_error, line.ci, line.p_value) = (None, None, None);
        }
    }
    let (folds, repeats, hausman) = (divisions[0].count(), divisions.len(), hausman.flatten());
    fit.cross_fit = Some(CrossFit { folds, repeats, nuisances, overlap, hausman });
    Ok(fit)
}

/// Refuses the intervals and tests that a cross-fitted equation cannot have.
fn require_interval(task: &Task, recipe: &Recipe) -> Result<()> {
    let options = &task.options.inference;
    let is_asked = options.interval != Interval::Wald
        || options.bootstrap.is_some()
        || !options.null.is_empty();
    if is_asked && !recipe.has_interval {
        Err(Error::input(recipe.notes.join("; ")))
    } else if options.interval == Interval::Profile {
        Err(Error::input("`--interval profile` needs a likelihood with no function to learn")
            .help("`--interval score` works with learned functions"))
    } else if options.interval == Interval::Score && task.options.cross_fit.repeats > 1 {
        Err(Error::input("`--interval score` inverts one equation, and `--repeats` gives several"))
    } else {
        Ok(())
    }
}

/// The first run with the mean of all estimates, whose spread is added to their mean covariance.
fn average(mut runs: Vec<Solved>) -> Solved {
    let count = runs.len() as f64;
    let point = |run: &Solved| Vector::from_column_slice(&run.estimator.point);
    let centre = runs.iter().map(point).sum::<Vector>() / count;
    let about_centre = |run: &Solved| {
        let gap = (point(run) - &centre).select_rows(&run.estimator.free);
        (&run.estimator.covariance + &gap * gap.transpose()) / count
    };
    let covariance = runs.iter().map(about_centre).sum();
    let mut first = runs.swap_remove(0);
    (first.estimator.point, first.estimator.covariance) = (centre.data.into(), covariance);
    first
}
