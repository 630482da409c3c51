//! Completes a truth with what its restrictions determine, and verifies that it obeys them.

use super::learned::{Fitted, Learned, Loss};
use super::system::System;
use super::tangent::{Directions, calls_of};
use crate::diagnostic::{Error, Result, number};
use crate::expr::{Expr, Op, Range, Role, Set, Symbol, nodes};
use crate::law::{
    Goal, Quantity, Rule, Sample, Sieve, World, check_mass, constant_law, glance, settle, typical,
};
use crate::linalg::{Matrix, Spectrum, Vector};
use crate::model::{Definition, Kind, Variable};

/// How far, in standard deviations, a restriction may miss zero.
const SLACK: f64 = 2e-7;

/// Gives values to the functions and parameters that the truth leaves to the restrictions.
pub fn complete(world: &mut World) -> Result<()> {
    let model = world.model();
    let free: Vec<usize> = (0..world.point.len()).filter(|&k| world.point[k].is_nan()).collect();
    // The law itself must not wait for any of them.
    let stages = world.stages(&[])?;
    check_masses(world, stages)?;
    let undefined = |world: &World| {
        model
            .with_role(Role::Function)
            .filter(|f| f.kind == Kind::Function && world.definition(&f.name).is_none())
            .collect::<Vec<_>>()
    };
    while let Some(definition) = undefined(world)
        .into_iter()
        .find_map(|function| solve_function(world, function).transpose())
    {
        world.functions.push(definition?);
    }
    let restrictions = Expr::concat(
        model.all_restrictions()?.into_iter().map(|restriction| restriction.expr).collect(),
    );
    let restricted = Expr::concat(world.instance.symbolic(&restrictions));
    let (mut solvable, idle): (Vec<usize>, Vec<usize>) =
        free.into_iter().partition(|&k| restricted.contains(&world.instance.parameters[k].expr));
    world.with_numbers(
        &idle.iter().map(|&k| world.instance.parameters[k].expr.clone()).collect::<Vec<_>>(),
        &world.point,
    )?;
    // A mean over the covariates, such as an average effect, moves when their law is replaced.
    if world.covariates.is_some() {
        let conditional = model.restrictions.iter().filter(|own| !own.given.is_empty());
        let held = conditional.map(|own| own.expr.clone()).chain(model.log_likelihood());
        let held = Expr::concat(world.instance.symbolic(&Expr::concat(held.collect())));
        let is_mean = |own: &Expr| restricted.contains(own) && !held.contains(own);
        let stated = (0..world.point.len()).filter(|&k| !world.point[k].is_nan());
        solvable.extend(stated.filter(|&k| is_mean(&world.instance.parameters[k].expr)));
    }
    solve_parameters(world, &solvable)
}

/// Makes a constant of each entry of a vector of covariates that only the unknown functions could
/// use: it is independent of all else, so it cannot change a bound, and only swells every basis.
pub fn drop_idle_covariates(world: &mut World) -> Result<()> {
    let model = world.model();
    let stated: Vec<Expr> = model
        .assumptions()
        .into_iter()
        .chain(model.equations.iter().map(|e| e.expr.clone()))
        .collect();
    let passes_vectors_on = |call: &Expr| match (call.op(), model.declaration(call)) {
        (Op::Call(_, orders), Some(function)) => {
            let mut arguments = call.args().iter().zip(function.expr.args()).zip(orders);
            arguments.all(|((given, own), &order)| {
                own.shape().is_none() || given == own && order == 0 && own.symbol().is_some()
            })
        }
        _ => true,
    };
    if model.is_finite()
        || world.covariates.is_some()
        || world.open_laws.len() <= 4
        || !nodes(&stated, |_| true).iter().all(passes_vectors_on)
    {
        return Ok(());
    }
    let arguments = model
        .with_role(Role::Function)
        .flat_map(|f| f.expr.args().to_vec())
        .filter(|argument| argument.shape().is_none());
    let given = model
        .restrictions
        .iter()
        .flat_map(|r| r.given.clone())
        .filter(|given| given.symbol().is_none());
    let mut used = World::unperturbed(&world.perturbed(&Expr::concat(
        stated.iter().cloned().chain(arguments).chain(given).collect(),
    ))?);
    for stage in world.stages(&[])? {
        let parts = Expr::concat(stage.set.ends().into_iter().chain([stage.log_density]).collect())
            .variables();
        used.extend(
            parts
                .iter()
                .any(|v| *v != stage.variable)
                .then(|| Expr::concat([parts, vec![stage.variable]].concat())),
        );
    }
    let used = Expr::concat(used).variables();
    for law in world.open_laws.iter_mut().filter(|law| {
        matches!(law.variables[0].op(), Op::Index(_)) && !used.contains(&law.variables[0])
    }) {
        *law = constant_law(&law.variables[0], &typical(law.supports[0].range()).into(), &law.span);
    }
    Ok(())
}

fn check_masses(world: &World, stages: Vec<crate::law::Stage>) -> Result<()> {
    if !world.model().factors.iter().any(|factor| factor.needs_mass_check()) {
        return Ok(());
    }
    let variables: Vec<Expr> = stages.iter().map(|stage| stage.variable.clone()).collect();
    let rule = Rule::of_stages(world, stages, &[])?;
    let rows = glance(&rule, &Goal::to(1.0), &|sample| {
        let (columns, weights) = (sample.values(&variables)?, sample.weights());
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let usual: Vec<usize> =
            (0..weights.len()).filter(|&row| weights[row] > 1e-3 * heaviest).collect();
        let row = |share: usize| {
            variables
                .iter()
                .cloned()
                .zip(columns.iter().map(|column| column[usual[usual.len() * share / 8]]))
                .collect()
        };
        Ok([1, 4, 7].map(row).to_vec())
    })?;
    check_mass(&world.instance, &world.law_point, &rows)
}

/// The function as a conditional mean, if one restriction is linear in it and has all else that it needs.
fn solve_function(world: &World, function: &Variable) -> Result<Option<Definition>> {
    let call = &function.expr;
    let Some(symbol) = call.callee() else { return Ok(None) };
    let symbol =
        Symbol { name: format!("{} solved", symbol.name), serial: 2, ..(**symbol).clone() };
    let name =
        Expr::make(Op::Call(symbol.into(), vec![0; call.args().len()]), call.args().to_vec());
    let defines = |r: &crate::model::Restriction| {
        let is_pointwise = calls_of(&function.name, std::slice::from_ref(&r.expr))
            == [call.clone()]
            && r.expr.degree(call) == Some(1);
        let is_ready = |part: &Expr| {
            world.perturbed(part).is_ok_and(|part| world.with_numbers(&part, &world.point).is_ok())
        };
        let (weight, rest) = (-r.expr.derivative(call), r.expr.replace(call, 0.0));
        let is_given = r.expr.shape().is_none()
            && call.args().iter().all(|argument| r.given.contains(argument));
        (is_pointwise && is_given && is_ready(&weight) && is_ready(&rest)).then_some((weight, rest))
    };
    let Some((weight, rest)) = world.model().all_restrictions()?.iter().find_map(defines) else {
        return Ok(None);
    };
    let learned = [Learned { weight, goal: Loss::Representer { functional: &rest * &name }, name }];
    let arguments = learned[0].arguments(world)?;
    let rule = Rule::new(
        world,
        &[world.perturbed(&rest)?, world.perturbed(&learned[0].weight)?, arguments.clone()]
            .concat(),
    )?;
    let sieve = Sieve::new(&rule, vec![arguments.clone()])?;
    let parameters: Vec<Expr> = (0..)
        .zip(&arguments)
        .map(|(k, argument)| Expr::local("parameter", k, argument.range()))
        .collect();
    let evaluate = |sample: &Sample| {
        let fitted = Fitted::new(sample, &sieve, &learned)?;
        let value = sample.sums(&[fitted.scalar(world, &learned[0].name)?], &[])?.square[0];
        Ok((fitted, vec![Quantity { value, scale: value }]))
    };
    let body = settle(&rule, &sieve.goal(1e-12), &evaluate)?.result.at(0, &parameters);
    Ok(Some(Definition {
        name: function.name.clone(),
        parameters,
        body,
        support: Set::line(),
        span: function.span.clone(),
    }))
}

/// The restrictions' means with their scales, and their derivatives in `free`.
fn restrictions_at(world: &World, free: &[usize]) -> Result<(Vector, Vector, Matrix)> {
    let system = System::new(world)?;
    let exprs: Vec<Expr> = system.residuals.iter().map(|residual| residual.expr.clone()).collect();
    let directions = Directions {
        parameters: free.iter().map(|&k| world.instance.parameters[k].expr.clone()).collect(),
        bases: vec![],
    };
    let evaluate = |sample: &Sample| {
        let instruments = system.instruments(sample)?;
        let sums = sample.sums(&system.restricted(&instruments), &[])?;
        let scales = Vector::from_fn(sums.mean.len(), |k, _| sums.scale(k));
        let slopes = directions.mean_slopes(sample, &exprs, &instruments)?;
        let rows: Vec<_> = slopes.iter().flat_map(|block| block.mean.row_iter()).collect();
        // A restriction with no noise of its own is measured against what a parameter can do to it.
        let scales = scales.map_with_location(|k, _, scale| scale.max(1e-6 * rows[k].amax()));
        let quantities = sums
            .mean
            .iter()
            .zip(&scales)
            .map(|(&value, &scale)| Quantity { value, scale })
            .collect();
        Ok(((Vector::from_vec(sums.mean), scales, Matrix::from_rows(&rows)), quantities))
    };
    Ok(settle(&system.rule(&[])?, &Goal { sieve_levels: 0..1, ..system.goal(1e-11) }, &evaluate)?
        .result)
}

/// Moves the parameters numbered `free` until the restrictions hold as nearly as they can.
pub fn solve_parameters(world: &mut World, free: &[usize]) -> Result<()> {
    const MOST_STEPS: usize = 60;
    if free.is_empty() {
        return Ok(());
    }
    let ranges: Vec<Range> = free
        .iter()
        .map(|&k| &world.instance.parameters[k])
        .map(|p| Range::open(p.low, p.high))
        .collect();
    for (&k, &range) in free.iter().zip(&ranges) {
        world.point[k] = if world.point[k].is_nan() {
            typical(range) + 0.1 * f64::from(range == Range::REAL)
        } else {
            world.point[k]
        };
    }
    let (mut mean, mut scales, mut jacobian) = restrictions_at(world, free)?;
    let (mut start, mut damping) = (world.point.clone(), 1.0);
    for _ in 0..MOST_STEPS {
        let weights = Matrix::from_diagonal(
            &scales.map(|scale| if scale > 0.0 { scale.recip() } else { 0.0 }),
        );
        let (white, slope) = (&weights * &mean, &weights * &jacobian);
        let step = -Spectrum::new(&(slope.transpose() * &slope), 1e-13).inverse()
            * slope.transpose()
            * &white;
        if (&slope * &step).amax() < 1e-13 || !step.iter().all(|x| x.is_finite()) || damping < 1e-4
        {
            break;
        }
        free.iter().zip(&step).for_each(|(&k, step)| world.point[k] = start[k] + damping * step);
        let is_inside = free
            .iter()
            .zip(&ranges)
            .all(|(&k, range)| range.low <= world.point[k] && world.point[k] <= range.high);
        match is_inside
            .then(|| restrictions_at(world, free).ok())
            .flatten()
            .filter(|next| (&weights * &next.0).norm() < white.norm())
        {
            Some(next) => {
                ((mean, scales, jacobian), start, damping) = (next, world.point.clone(), 1.0)
            }
            None if white.amax() < 1e-9 => break,
            None => damping /= 3.0,
        }
    }
    world.point = start;
    Ok(())
}

/// Refuses a truth that breaks one of the model's restrictions.
pub fn verify(system: &System) -> Result<()> {
    if system.residuals.is_empty() {
        return Ok(());
    }
    let evaluate = |sample: &Sample| {
        let instruments = system.instruments(sample)?;
        let sizes = system.residuals.iter().map(|residual| residual.magnitude.clone());
        let sums = sample.sums(
            &system.restricted(&instruments).into_iter().chain(sizes).collect::<Vec<_>>(),
            &[],
        )?;
        let (mut start, total) = (0, sums.mean.len() - instruments.len());
        let mut misses = vec![];
        for (index, own) in instruments.iter().enumerate() {
            let scale = sums.scale(start).max(1e-3 * sums.scale(total + index));
            let miss = sums.mean[start..start + own.len()]
                .iter()
                .map(|mean| mean * mean)
                .sum::<f64>()
                .sqrt();
            misses.push((Quantity { value: miss, scale }, sums.mean[start]));
            start += own.len();
        }
        Ok((misses.clone(), misses.into_iter().map(|miss| miss.0).collect()))
    };
    let goal = system.goal(SLACK / 10.0).briefly();
    let level = (goal.sieve_levels.end - 1).min(if goal.is_creeping { 1 } else { 2 });
    let settled =
        settle(&system.rule(&[])?, &Goal { sieve_levels: level..level + 1, ..goal }, &evaluate)?;
    for (((miss, mean), error), residual) in
        settled.result.iter().zip(&settled.errors).zip(&system.residuals)
    {
        if miss.value > SLACK * miss.scale + 2.0 * error {
            let label = match residual.given.is_empty() {
                true => format!("under the truth its mean is {}", number(*mean)),
                false => format!(
                    "under the truth its conditional mean is not 0, but of size {}",
                    number(miss.value)
                ),
            };
            return Err(Error::input("the truth breaks a restriction of the model")
                .label(&residual.span, label)
                .help("a parameter that is given no value, and that the truth's laws do not use, is solved for"));
        }
    }
    Ok(())
}
