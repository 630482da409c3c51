//! A task in, the joint estimate of all its parameters out: maximum likelihood, least loss or GMM.

use std::sync::Arc;

use super::inference::{Equations, Estimator, Statistic};
use super::search::Search;
use super::summary::Summary;
use super::task::Task;
use super::{Overidentification, Vcov, blocks, explain, kinks, smooth};
use crate::diagnostic::{Error, Result, number};
use crate::eval::{Product, Reducer, Summand, System, channels, differentiators, gradient};
use crate::expr::{Binary, Expr, Range, Real, Rewriter, Unary, nodes};
use crate::linalg::Matrix;
use crate::solve::{Domain, Effort, Linearised, Problem, Solution, Stop, invert_hessian};

pub fn estimate(task: &Task) -> Result<Estimator> {
    // Beside moments a loss acts through its gradient, which would not show that it jumps.
    let losses =
        task.instance.model.losses.iter().flat_map(|own| blocks::lower(&task.instance, &own.expr));
    for loss in
        losses.chain(task.graphs.objective.clone()).filter(|_| !task.graphs.moments.is_empty())
    {
        smooth::require_regular(task, &loss, &task.start)?;
    }
    match &task.graphs.objective {
        Some(objective) if task.graphs.moments.is_empty() => optimum(task, objective),
        Some(objective) => {
            let first = optimum(task, objective).ok().map(|estimator| estimator.point);
            let system = task.compile(moments(task))?;
            let found = root(task, &system, &task.domain, first.as_deref())?;
            task.check_mass(&found.point)?;
            Ok(found)
        }
        None => root(task, &task.compile(moments(task))?, &task.domain, None),
    }
}

/// Everything that the model says has mean zero.
pub fn moments(task: &Task) -> Summand {
    let graphs = &task.graphs;
    let scores = graphs.objective.iter().flat_map(|own| gradient(own, task.parameters()));
    let scores: Vec<_> = scores.collect();
    let mut scored: Vec<usize> = scores.iter().flat_map(|block| block.places.clone()).collect();
    scored.sort_unstable();
    scored.dedup();
    let stated: Vec<usize> =
        (0..graphs.moments.iter().map(|block| block.places.len()).sum()).collect();
    let stacked = [
        blocks::select(&scores, &scored, 0),
        blocks::select(&graphs.moments, &stated, scored.len()),
    ];
    Summand::equations(stacked.concat(), graphs.barrier.clone())
}

/// Solves a system of equations for the free parameters of `domain`.
pub fn root(
    task: &Task,
    system: &Arc<System>,
    domain: &Domain,
    first: Option<&[f64]>,
) -> Result<Estimator> {
    let is_unique = system.is_linear();
    let search = Search { task, system, least_squares: None, summary: None, is_unique, domain };
    let kinks::Found { solution, equations, notes } = kinks::solve(&search, first)?;
    if solution.stop != Stop::Solved {
        return Err(explain::failure(task, system, &solution));
    }
    let mut estimator = from_root(task, equations.unwrap_or(system.clone()), solution, domain)?;
    estimator.notes = notes;
    Ok(estimator)
}

/// The sandwich at a root.
pub fn from_root(
    task: &Task,
    equations: Arc<dyn Equations + Send + Sync>,
    solution: Solution,
    domain: &Domain,
) -> Result<Estimator> {
    let Solution { point, sums, steps, .. } = solution;
    let (derivative, products) = (sums.derivative.select_columns(&domain.free), sums.products());
    let linear = Linearised::new(&derivative, &sums, &domain.magnitudes(&point));
    let covariance = &linear.inverse * products * linear.inverse.transpose();
    let (df, uncentred) = (linear.surplus(), linear.criterion(&sums.equations));
    if df > 0 && uncentred > (1.0 - 1e-8) * sums.count {
        let error = Error::refusal(
            "the moments have no root: some combination of them is the same in every row, and not zero",
        );
        return Err(error.help(
            "check for restrictions that contradict each other, and for fewer rows than moments",
        ));
    } else if task.options.vcov == Vcov::Model && task.given.is_empty() {
        return Err(explain::no_model_variance());
    }
    let j = Statistic { value: uncentred, df }.centred(sums.count);
    let test = Overidentification { j: j.value, df, p_value: j.p_value(None) };
    let method = if df > 0 { "iterated GMM" } else { "method of moments" };
    let estimator = Estimator::new(method, point, domain, covariance, linear.flat, steps);
    let mut estimator = estimator.solving(equations, linear.inverse);
    estimator.overidentification = (df > 0).then_some(test);
    Ok(estimator)
}

fn optimum(task: &Task, objective: &Expr) -> Result<Estimator> {
    let (moving, fixed): (Vec<Expr>, Vec<Expr>) =
        objective.terms().into_iter().partition(Expr::has_parameters);
    let (objective, fixed): (Expr, Expr) = (moving.into_iter().sum(), fixed.into_iter().sum());
    let compile = |objective: &Expr| {
        task.compile(Summand::objective(objective + &task.graphs.barrier, task.parameters()))
    };
    let system = compile(&objective)?;
    let nodes: Vec<Expr> =
        task.channels(&system).into_iter().map(|channel| channel.scalar).collect();
    let is_unique = (-&objective).is_concave_in(&nodes);
    let least_squares = if is_unique {
        None
    } else {
        linearised(task, &objective).map(|own| compile(&own)).transpose()?
    };
    let summary = Summary::new(task, &system.summand.value)?;
    let mut domain = task.domain.clone();
    let search = Search {
        task,
        system: &system,
        least_squares: least_squares.as_deref(),
        summary: summary.as_ref(),
        is_unique,
        domain: &task.domain,
    };
    let kinks::Found { mut solution, equations, notes } = kinks::solve(&search, None)?;
    // A missing term of the density explains a failure better than the failure does.
    match solution.stop {
        Stop::Solved => task.check_mass(&solution.point)?,
        _ => task
            .check_mass(&task.start)
            .or_else(|e| if e.kind() == crate::ErrorKind::Input { Err(e) } else { Ok(()) })?,
    }
    let mut pinned = vec![];
    while let Stop::Boundary { parameter, end } = solution.stop {
        domain = domain.only(|other| other != parameter);
        let Some(on_edge) = pin(&Search { domain: &domain, ..search }, &solution, parameter, end)
        else {
            break;
        };
        pinned.push((parameter, end));
        solution = on_edge;
    }
    if solution.stop != Stop::Solved {
        return Err(explain::failure(task, &system, &solution));
    }

    let Solution { point, sums, steps, .. } = solution;
    let (uniforms, rows) = (task.uniforms(&point), task.frame.rows());
    let rest = match fixed.value() {
        Some(constant) => constant * sums.count,
        None => Reducer::new(&[Product::vector(fixed, vec![task.frame.weight()])], &task.inputs)?
            .sum(&uniforms, &rows, 1)[0][0],
    };
    let total = sums.value + rest;
    let (inverse, flat) = invert_hessian(&sums, &domain.free);
    let map = &inverse * Matrix::identity(point.len(), point.len()).select_rows(&domain.free);
    let covariance = match task.options.vcov {
        Vcov::Model if task.is_likelihood() => inverse.clone(),
        Vcov::Model if rest == 0.0 && is_one_square(&objective) => {
            let sums = least_squares.as_ref().unwrap_or(&system).sums(&uniforms, &rows, true);
            let freedom = sums.count - (domain.free.len() - flat.ncols()) as f64;
            invert_hessian(&sums, &domain.free).0 * (2.0 * sums.value / freedom)
        }
        Vcov::Model => return Err(explain::no_model_variance()),
        _ => &map * sums.products() * map.transpose(),
    };
    let method = if task.is_likelihood() { "maximum likelihood" } else { "minimum loss" };
    let mut estimator = Estimator::new(method, point, &domain, covariance, flat, steps)
        .solving(equations.unwrap_or(system), map);
    estimator.notes = notes;
    estimator.log_likelihood = task.is_likelihood().then_some(-total);
    estimator.loss = (!task.is_likelihood()).then_some(total / sums.count);
    for (parameter, end) in pinned {
        estimator.pinned.push((parameter, end));
        estimator.notes.push(format!(
            "`{}` is on the boundary of its set, at {}, so it has no Wald interval; the other standard errors take it as fixed there",
            task.names()[parameter],
            number(end)
        ));
    }
    Ok(estimator)
}

/// The minimum with one parameter held at a finite end of its set, or as near as can be evaluated.
fn pin(search: &Search, from: &Solution, parameter: usize, end: f64) -> Option<Solution> {
    let rows = search.task.frame.rows();
    let problem = search.task.over(search.system, rows.clone());
    let at = |share: f64| {
        let mut point = from.point.clone();
        point[parameter] = end + share * (point[parameter] - end);
        point
    };
    let is_sound = |point: &Vec<f64>| {
        let sums = problem.sums(point, true);
        let gain = from.sums.value - sums.value;
        // To first order, the gain of going all the way is known.
        let expected = from.sums.equations[parameter] * (from.point[parameter] - end);
        sums.is_finite() && (0.0..=2.0 * expected.abs()).contains(&gain)
    };
    end.is_finite().then_some(())?;
    let start =
        [0.0, 1e-6, 1e-3, 0.03].into_iter().map(at).find(is_sound).unwrap_or(from.point.clone());
    Some(search.polish(&rows, &start, Effort::FULL))
}

/// What is squared in `node`, less any divisor.
fn residual(node: &Expr) -> Option<&Expr> {
    let square = node.as_binary(Binary::Pow).filter(|pair| pair.1.is(2.0));
    let mut base = square.or(node.as_binary(Binary::Mul).filter(|pair| pair.0 == pair.1))?.0;
    let is_residual = |expr: &Expr| expr.has_parameters() && expr.is_random();
    while let Some((numerator, _)) = base.as_binary(Binary::Div).filter(|pair| is_residual(pair.0))
    {
        base = numerator;
    }
    is_residual(base).then_some(base)
}

/// Whether a loss is a squared residual times a weight.
fn is_one_square(loss: &Expr) -> bool {
    let scaled = loss.as_binary(Binary::Mul).or(loss.as_binary(Binary::Div));
    match scaled {
        Some((a, b)) if !b.has_parameters() => is_one_square(a),
        Some((a, b)) if !a.has_parameters() && loss.as_binary(Binary::Mul).is_some() => {
            is_one_square(b)
        }
        _ => residual(loss).is_some_and(|own| {
            !loss.replace(own, Expr::local("r", 0, Range::REAL)).has_parameters()
        }),
    }
}

/// The objective with each curved residual replaced by its tangent, if it has one. The value and
/// the gradient stay the same, and the Hessian becomes that of Gauss and Newton.
fn linearised(task: &Task, objective: &Expr) -> Option<Expr> {
    let mut residuals = nodes(std::slice::from_ref(objective), |node| {
        residual(node).is_none() && node.as_integral().is_none()
    });
    residuals = residuals.iter().filter_map(residual).cloned().collect();
    let frozen = |expr: &Expr| expr.apply(Unary::Frozen);
    let tangent = |residual: Expr| {
        let channels = channels(std::slice::from_ref(&residual), task.parameters());
        let slopes: Vec<Expr> =
            differentiators(&channels).iter_mut().map(|along| along.of(&residual)).collect();
        slopes.iter().any(Expr::has_parameters).then_some(())?;
        let moves = channels
            .iter()
            .zip(&slopes)
            .map(|(c, slope)| frozen(slope) * (&c.scalar - frozen(&c.scalar)));
        Some((residual.clone(), frozen(&residual) + moves.sum::<Expr>()))
    };
    let tangents: Vec<(Expr, Expr)> = residuals.into_iter().filter_map(tangent).collect();
    (!tangents.is_empty()).then(|| Rewriter::replacing(tangents).substitute(objective))
}
