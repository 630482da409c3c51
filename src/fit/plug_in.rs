//! A task with `--given` or `--equation` in; the root of the efficient score at the given nuisance,
//! or of the user's equation, out.

use std::sync::Arc;

use super::inference::{Equations, Estimator, Posed};
use super::sampling::Groups;
use super::task::Task;
use super::{Vcov, blocks, explain, joint, kinks, smooth};
use crate::diagnostic::{Error, Result, name_list};
use crate::eval::{Summand, System, channels, differentiators, gradient};
use crate::expr::{Expr, Role, Set};
use crate::linalg::{Matrix, Vector, has_positive_spectrum};
use crate::model::Form;
use crate::solve::{Domain, Effort, Linearised, Problem, Solution, Stop, Sums, find_root};

/// Solves `s - A t = 0`, where `t` is the score of the given nuisances and `s` that of the rest.
pub fn solve_efficient_score(task: &Task) -> Result<Estimator> {
    let consistent = joint::estimate(task)?;
    consistent.require_identified(task)?;
    let domain = task.domain.only(|j| !task.given.contains(&j));
    let start = with_given(task, &consistent.point);
    let method = format!("efficient score, given {}", explain::values(task, &start, &task.given));
    if let Some(mut estimator) =
        kinks::solve_influence(task, &consistent, (&[], &domain.free), &domain, &start)?
    {
        estimator.method = method;
        return Ok(estimator);
    }
    let system = task.compile(joint::moments(task))?;
    let expected = expectation(task, &system).and_then(|mean| {
        System::with_slopes(system.summand.clone(), &task.inputs, task.start.len(), &mean).ok()
    });
    let problem = Arc::new(Influence {
        moments: system,
        expected,
        leading: 0,
        jointly: task.domain.clone(),
        wanted: domain.free.clone(),
        domain: domain.clone(),
        deviations: consistent.deviations(task),
    });
    let solution = find_root(&Posed(task, &*problem), &domain, &start, Effort::FULL);
    // These equations are scaled so that at the truth their derivative is the identity.
    let is_genuine = |sums: &Sums| {
        let slopes = sums.derivative.select_columns(&domain.free);
        let balanced = slopes.map_with_location(|i, j, x| {
            x * problem.deviations[domain.free[j]] / problem.deviations[domain.free[i]]
        });
        has_positive_spectrum(&balanced)
    };
    if solution.stop != Stop::Solved || !is_genuine(&solution.sums) {
        let joint = explain::values(task, &consistent.point, &task.given);
        return Err(Error::refusal(
            "with the given value, the efficient score has no root that slopes the right way",
        )
        .help(format!("the value may be far from the truth: the data suggest {joint}")));
    }
    let point = solution.point.clone();
    let mut estimator = joint::from_root(task, problem.clone(), solution, &domain)?;
    if task.options.vcov == Vcov::Model {
        if !task.is_likelihood() || !task.graphs.moments.is_empty() {
            return Err(explain::no_model_variance());
        }
        let map = problem.map_at(task, &point);
        let slopes = Posed(task, problem.expected.as_ref().unwrap_or(&problem.moments))
            .sums(&point, false)
            .derivative;
        let scored: Vec<usize> =
            (0..slopes.ncols()).filter(|&j| slopes.column(j).amax() > 0.0).collect();
        estimator.covariance = &map
            * slopes.select_columns(&scored).resize_horizontally(slopes.nrows(), 0.0)
            * map.transpose();
    }
    estimator.method = method;
    Ok(estimator)
}

pub fn solve_equation(task: &Task, name: &str) -> Result<Estimator> {
    if task.options.vcov == Vcov::Model {
        return Err(explain::no_model_variance());
    }
    let (graphs, parameters, size) =
        (&task.graphs, &task.instance.parameters, task.instance.target_count());
    let equation = task.compile(Summand::equations(graphs.equation.clone(), 0.0.into()))?;
    let open = task.domain.only(|j| !task.given.contains(&j));
    let nuisances = open.only(|j| j >= size).free;
    let asked = task.instance.model.reports.iter().chain([task.instance.model.equation(name)?]);
    let asked = Expr::concat(asked.flat_map(|item| task.instance.symbolic(&item.expr)).collect());
    let is_stacked = nuisances.iter().any(|&j| asked.contains(&parameters[j].expr));
    let consistent = joint::estimate(task);
    let first = consistent.as_ref().ok().map(|own| with_given(task, &own.point));
    let mut estimator = if !is_stacked {
        joint::root(task, &equation, &open.only(|j| j < size), first.as_deref())?
    } else if let Some(objective) = graphs.objective.as_ref().filter(|_| graphs.moments.is_empty())
    {
        let scores = blocks::select(&gradient(objective, task.parameters()), &nuisances, size);
        let stacked =
            Summand::equations([graphs.equation.clone(), scores].concat(), graphs.barrier.clone());
        let estimator = joint::root(task, &task.compile(stacked)?, &open, first.as_deref())?;
        task.check_mass(&estimator.point)?;
        estimator
    } else {
        stacked_on_moments(task, &consistent?, &open, &nuisances)?
    };
    estimator.method = format!("equation `{name}`");
    if !task.given.is_empty() {
        estimator.method +=
            &format!(", given {}", explain::values(task, &estimator.point, &task.given));
        estimator.notes.extend(caveat(task, &equation, &estimator.point)?);
    }
    Ok(estimator)
}

/// The equation, with the combinations of the model's moments that estimate the nuisances.
fn stacked_on_moments(
    task: &Task,
    consistent: &Estimator,
    open: &Domain,
    nuisances: &[usize],
) -> Result<Estimator> {
    let (start, own) = (with_given(task, &consistent.point), &task.graphs.equation[..]);
    if let Some(estimator) =
        kinks::solve_influence(task, consistent, (own, nuisances), open, &start)?
    {
        return Ok(estimator);
    }
    let (moments, leading) = (joint::moments(task), task.instance.target_count());
    let shifted = blocks::select(&moments.blocks, &(0..moments.size).collect::<Vec<_>>(), leading);
    let system = task.compile(Summand::equations(
        [task.graphs.equation.clone(), shifted].concat(),
        moments.value,
    ))?;
    let problem = Influence {
        moments: system.clone(),
        expected: None,
        leading,
        jointly: open.clone(),
        wanted: nuisances.into(),
        domain: open.clone(),
        deviations: consistent.deviations(task),
    };
    match find_root(&Posed(task, &problem), open, &start, Effort::FULL) {
        solution @ Solution { stop: Stop::Solved, .. } => {
            joint::from_root(task, Arc::new(problem), solution, open)
        }
        solution => Err(explain::failure(task, &system, &solution)),
    }
}

fn with_given(task: &Task, point: &[f64]) -> Vec<f64> {
    (0..point.len())
        .map(|j| if task.given.contains(&j) { task.start[j] } else { point[j] })
        .collect()
}

/// The influence functions of some parameters in a joint estimate, as equations. Each is a multiple
/// of that parameter's efficient score.
struct Influence {
    moments: Arc<System>,
    /// The same with the model's expected derivative in place of the observed one.
    expected: Option<System>,
    /// So many of the first moments are passed on as they are.
    leading: usize,
    /// The parameters of the joint estimate, and those of them whose influence is wanted.
    jointly: Domain,
    wanted: Vec<usize>,
    /// The parameters that are solved for, and how far one row's influence on each reaches.
    domain: Domain,
    deviations: Vec<f64>,
}

impl Influence {
    fn map_at(&self, task: &Task, point: &[f64]) -> Matrix {
        self.map(task, point, &Posed(task, &*self.moments).sums(point, true))
    }

    /// Takes the moments to the equations, up to the number of rows.
    fn map(&self, task: &Task, point: &[f64], sums: &Sums) -> Matrix {
        let (lead, free) = (self.leading, &self.jointly.free);
        let rest = sums.equations.len() - lead;
        let expected =
            self.expected.as_ref().map(|own| Posed(task, own).sums(point, false).derivative);
        let slopes =
            expected.as_ref().unwrap_or(&sums.derivative).rows(lead, rest).select_columns(free);
        let centred = sums.products() - &sums.equations * sums.equations.transpose() / sums.count;
        let variance = centred.view((lead, lead), (rest, rest)).into();
        let inverse =
            Linearised::centred(&slopes, &variance, &self.jointly.magnitudes(point)).inverse;
        let wanted: Vec<usize> =
            (0..free.len()).filter(|&k| self.wanted.contains(&free[k])).collect();
        let mut map = Matrix::zeros(lead + wanted.len(), lead + rest);
        map.view_mut((0, 0), (lead, lead)).fill_with_identity();
        map.view_mut((lead, lead), (wanted.len(), rest)).copy_from(&inverse.select_rows(&wanted));
        if slopes.iter().all(|slope| slope.is_finite()) { map } else { map * f64::NAN }
    }
}

impl Equations for Influence {
    fn totals(&self, task: &Task, point: &[f64], groups: Option<&Groups>) -> Result<Matrix> {
        Ok(self.moments.totals(task, point, groups)? * self.map_at(task, point).transpose())
    }

    fn is_gradient(&self) -> bool {
        false
    }

    fn system(&self) -> Option<&System> {
        None
    }

    fn sums_at(&self, task: &Task, point: &[f64], _: bool) -> Sums {
        let sums = Posed(task, &*self.moments).sums(point, true);
        let map = self.map(task, point, &sums);
        let mut derivative = &map * &sums.derivative;
        // The map moves too. Its slope multiplies a mean near zero, so differences are good enough.
        for &j in self.domain.free.iter().filter(|_| sums.is_finite()) {
            let (low, high) = self.domain.bounds[j];
            let step = 1e-4 * self.deviations[j].min(point[j] - low).min(high - point[j]);
            let at = |step: f64| -> Vector {
                let mut moved = point.to_vec();
                moved[j] += step;
                self.map_at(task, &moved) * &sums.equations
            };
            derivative.column_mut(j).axpy(0.5 / step, &(at(step) - at(-step)), 1.0);
        }
        let products = Some(&map * sums.products() * map.transpose());
        Sums { equations: &map * &sums.equations, derivative, products, ..sums }
    }
}

/// Takes an expression to its mean given the covariates, if the model is a likelihood that says
/// what that is. The features of `system` count as covariates.
fn expectation(task: &Task, system: &System) -> Option<impl Fn(Expr) -> Expr> {
    let (instance, model) = (&task.instance, task.instance.model);
    let objective = task
        .graphs
        .objective
        .as_ref()
        .filter(|_| task.is_likelihood() && task.graphs.moments.is_empty())?;
    let blocks = [task.channels(system), system.summand.blocks.clone()].concat();
    let features = Expr::concat(blocks.into_iter().flat_map(|block| block.features).collect());
    let mut laws: Vec<(Expr, Set)> = vec![];
    for factor in &model.factors {
        for (variable, set) in factor.variables.iter().zip(&factor.supports) {
            let is_plain =
                model.condition(variable).is_none() && !matches!(factor.form, Form::Hazard { .. });
            (is_plain && set.ends().iter().all(|end| end.shape().is_none())).then_some(())?;
            let leaves = instance.symbolic(variable).into_iter();
            let leaves = leaves.filter(|leaf| leaf.has(Role::Observed) && !features.contains(leaf));
            laws.extend(leaves.map(|leaf| (leaf, set.map(|end| instance.scalar(end)))));
        }
    }
    let log_density = -objective;
    Some(move |mut mean: Expr| {
        let mut log_weight = log_density.clone();
        for (variable, set) in laws.iter().rev() {
            mean = mean.mean_over(variable, set, &log_weight).stable();
            log_weight = log_weight.log_mass(variable, set).stable();
        }
        mean
    })
}

/// The warning that the interval ignores the error in the given values, unless the equation is
/// shown to be orthogonal to them.
fn caveat(task: &Task, equation: &System, point: &[f64]) -> Result<Option<String>> {
    let (summand, names) = (&equation.summand, task.names());
    let channels = channels(&summand.scalars(), task.parameters());
    let mean = expectation(task, equation);
    let (mut shown, mut possible) = (vec![], vec![]);
    let jumps = smooth::find(task, &summand.scalars(), point)?;
    for &j in &task.given {
        if jumps.iter().any(|jump| jump.switch.contains(&task.parameters()[j])) {
            possible.push(&names[j]);
            continue;
        }
        let mut slopes = vec![];
        for (channel, mut along) in channels.iter().zip(differentiators(&channels)) {
            for (feature, _) in
                channel.features.iter().zip(&channel.places).filter(|pair| *pair.1 == j)
            {
                slopes.extend(
                    summand.blocks.iter().map(|b| b.with_scalar(along.of(&b.scalar) * feature)),
                );
            }
        }
        let sums = |blocks| -> Result<Sums> {
            let system = task.compile(Summand { blocks, ..summand.clone() })?;
            Ok(system.sums(&task.uniforms(point), &task.frame.rows(), true))
        };
        let expected = mean.as_ref().and_then(|mean| {
            sums(slopes.iter().map(|b| b.with_scalar(mean(b.scalar.clone()))).collect()).ok()
        });
        let observed = sums(slopes)?;
        let size = observed.products().diagonal().map(|square| (square * observed.count).sqrt());
        let exceeds = |sums: &Sums, share: f64| {
            sums.equations.iter().zip(&size).any(|(g, size)| g.abs() > share * size)
        };
        match expected.filter(|sums| sums.equations.iter().all(|g| g.is_finite())) {
            Some(expected) if !exceeds(&expected, 1e-7) => {}
            _ if exceeds(&observed, (4.0 / observed.count.sqrt()).min(0.99)) => {
                shown.push(&names[j])
            }
            _ if size.amax() > 0.0 => possible.push(&names[j]),
            _ => {}
        }
    }
    let verdict = if shown.is_empty() { "may not be" } else { "is not" };
    let names = if shown.is_empty() { possible } else { shown };
    Ok((!names.is_empty()).then(|| {
        format!("the equation {verdict} orthogonal to {}, and the interval takes the given value as exact", name_list(names))
    }))
}
