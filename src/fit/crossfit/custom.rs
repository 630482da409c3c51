//! The caller's own learners and an unknown in; the learner that is for it, and its work, out.
//!
//! Such a learner knows only of conditional means. Where a loss is least at a mean it is handed that
//! target itself, so that the result is what double machine learning by hand would give.

use std::sync::Arc;

use super::objective::Objective;
use super::recipe::{Goal, Link, Recipe, Unknown};
use super::sheet::Sheet;
use crate::diagnostic::{Error, Result, name_list};
use crate::expr::{Expr, Role};
use crate::learn::{Arms, CustomLearner, Mean};

/// The most values of an argument for which separate functions are trained.
const MOST_ARMS: usize = 16;
/// How near a prediction may come to the end of its function's set.
const MARGIN: f64 = 1e-12;

pub type Learners<'a> = &'a [Arc<dyn CustomLearner>];

fn name_of(unknown: &Unknown) -> &str {
    unknown.name.callee().map_or("", |function| &function.name)
}

/// The learner that names an unknown.
pub fn named<'a>(learners: Learners<'a>, unknown: &Unknown) -> Option<&'a dyn CustomLearner> {
    let is_own = |name: &str| name == name_of(unknown) || name == unknown.label;
    learners.iter().map(Arc::as_ref).find(|learner| learner.function().is_some_and(is_own))
}

/// That one or else, unless the function's slopes are needed, the learner that is for all.
pub fn chosen<'a>(
    learners: Learners<'a>,
    unknown: &Unknown,
    smooth: bool,
) -> Option<&'a dyn CustomLearner> {
    let for_all = learners.iter().map(Arc::as_ref).find(|learner| learner.function().is_none());
    let learner = named(learners, unknown).or(for_all.filter(|_| !smooth));
    learner.filter(|_| !unknown.name.args().is_empty())
}

/// Refuses a learner for a function that does not exist.
pub fn check_names(learners: Learners, sheet: &Sheet, recipe: &Recipe) -> Result<()> {
    let declared = sheet.task.instance.model.with_role(Role::Function).map(|own| &own.name[..]);
    let mut names: Vec<&str> = declared.chain(recipe.unknowns.iter().map(name_of)).collect();
    names.retain(|name| !name.is_empty());
    names.sort_unstable();
    names.dedup();
    let is_known =
        |name: &&str| names.contains(name) || recipe.unknowns.iter().any(|own| own.label == *name);
    match learners.iter().filter_map(|learner| learner.function()).find(|name| !is_known(name)) {
        Some(name) => Err(Error::input(format!("there is no function `{name}` to learn"))
            .suggest(name, names.iter().copied())
            .help(format!("the functions are {}", name_list(&names)))),
        None => Ok(()),
    }
}

pub fn cannot_learn(learner: &dyn CustomLearner, unknown: &Unknown) -> Error {
    let (name, label) = (learner.name(), &unknown.label);
    Error::input(format!("`{name}` cannot learn `{label}`, which is no conditional mean"))
        .help("leave it to the built-in learners")
}

fn calls_no_other(expr: &Expr, name: &Expr) -> bool {
    let nodes = crate::expr::nodes(std::slice::from_ref(expr), |_| true);
    nodes.iter().all(|node| node.callee().is_none() || node == name)
}

/// Whether a function is a mean of the data alone, so that it can be learned before all others.
pub fn stands_alone(unknown: &Unknown) -> bool {
    let is_data = |expr: &Expr| {
        calls_no_other(expr, &unknown.name)
            && expr.variables().iter().all(|v| v.has(Role::Observed))
    };
    let is_mean = matches!(unknown.goal, Goal::Slope { .. }) && unknown.name.callee().is_some();
    is_mean && unknown.exprs().iter().all(is_data)
}

/// Whether an unknown can be learned at any value of the parameters: it is linear in them, so that
/// the regressions that profile it out carry it exactly to any other.
pub fn follows_exactly(unknown: &Unknown, parameters: &[Expr]) -> bool {
    let name = &unknown.name;
    let is_fixed =
        |expr: &Expr| !expr.contains(name) && !parameters.iter().any(|p| expr.contains(p));
    match &unknown.goal {
        // A constant one only scales the equations.
        Goal::Variance { .. } => name.callee().is_none(),
        Goal::Slope { slope, .. } if unknown.is_profiled && unknown.link == Link::Identity => {
            calls_no_other(slope, name)
                && name.args().iter().all(is_fixed)
                && parameters.iter().chain([name]).all(|own| is_fixed(&slope.derivative(own)))
        }
        _ => false,
    }
}

/// The mean at which a quadratic loss with this slope at zero is least, if it is least at a mean.
pub fn mean_of_quadratic(slope: &[f64], curvature: &[f64]) -> Option<Mean> {
    let rows = || slope.iter().zip(curvature);
    let is_mean = rows().all(|(&slope, &weight)| weight > 0.0 || weight == 0.0 && slope == 0.0);
    let typical = super::objective::mean(curvature);
    is_mean.then(|| Mean {
        targets: rows().map(|(slope, weight)| 0.0 - slope / weight).collect(),
        weights: curvature.iter().map(|weight| weight / typical).collect(),
    })
}

/// The same for any loss whose slope is linear in the function after its link.
pub fn mean_of(objective: &Objective, sheet: &Sheet, link: Link) -> Result<Option<Mean>> {
    const INDICES: [f64; 3] = [0.0, 1.0, -0.7];
    let slope_at = |index: f64| -> Result<Vec<f64>> {
        Ok(objective.expansion(sheet, &vec![index; sheet.rows()])?.swap_remove(0))
    };
    let (first, second, third) =
        (slope_at(INDICES[0])?, slope_at(INDICES[1])?, slope_at(INDICES[2])?);
    let [a, b, c] = INDICES.map(|index| link.value(index));
    let rates: Vec<f64> = first.iter().zip(&second).map(|(x, y)| (y - x) / (b - a)).collect();
    let is_on_line = |row: usize| {
        let gap = first[row] + rates[row] * (c - a) - third[row];
        gap.abs() <= 1e-10 * (first[row].abs() + second[row].abs())
    };
    if !(0..rates.len()).all(is_on_line) {
        return Ok(None);
    }
    Ok(mean_of_quadratic(&first, &rates).map(|mut mean| {
        // A classifier needs its classes back exactly.
        for target in &mut mean.targets {
            let (exact, whole) = (*target + a, (*target + a).round() + 0.0);
            *target = if (exact - whole).abs() < 1e-9 { whole } else { exact };
        }
        mean
    }))
}

/// The index at which a link has a value, or is nearest to it.
pub fn index_of(link: Link, value: f64) -> f64 {
    let inside = |distance: f64| if distance < MARGIN { MARGIN } else { distance };
    match link {
        Link::Identity => value,
        Link::Between(low, high) => (inside(value - low) / inside(high - value)).ln(),
        Link::Above(low) => inside(value - low).ln(),
        Link::Below(high) => -inside(high - value).ln(),
    }
}

/// The first argument that the calls hold at its own few values, as `mu(1, x) - mu(0, x)` does. A
/// learner that saw it as one column among many would shrink the very contrast that is wanted.
pub fn arms(name: &Expr, calls: &[Expr], columns: &[Vec<f64>], weights: &[f64]) -> Option<Arms> {
    (0..columns.len()).filter(|_| columns.len() > 1).find_map(|place| {
        let others = calls.iter().map(|call| &call.args()[place]);
        let others = others.filter(|argument| **argument != name.args()[place]);
        let held: Vec<f64> = others.map(Expr::value).collect::<Option<_>>()?;
        held.first()?;
        let mut values = vec![];
        for (value, _) in columns[place].iter().zip(weights).filter(|row| *row.1 > 0.0) {
            if !values.contains(value) {
                (values.len() < MOST_ARMS).then(|| values.push(*value))?;
            }
        }
        values.sort_unstable_by(f64::total_cmp);
        let are_all = held.iter().chain(&columns[place]).all(|value| values.contains(value));
        are_all.then_some(Arms { place, values })
    })
}
