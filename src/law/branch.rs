//! The nodes of one stage at one value of its parents, or why there are none.

use super::rows::Surface;
use super::rule::Step;
use super::{Rule, Stage};
use crate::diagnostic::{Error, Result, number};
use crate::eval::{Anchored, Line, LineState, Program, Resolution, Weighted, anchor};
use crate::expr::Expr;
use crate::integrate::{Points, Trouble, condense};

/// The nodes of one stage for one value of its parents.
pub(super) enum Branch {
    Nodes(Points, Vec<f64>),
    Normal(f64, f64),
    Broken(Error),
}

impl Rule<'_> {
    /// A program for a switch and its slope at one value of the stage's variable.
    pub(super) fn crossing(&self, step: &Step, surface: &Surface) -> Result<Program> {
        let parents: Vec<Anchored> =
            step.parents.iter().map(|&parent| self.variables[parent].clone()).collect();
        let inputs: Vec<Expr> = parents.iter().flat_map(|parent| parent.columns.clone()).collect();
        let variable = &step.line.anchored.variable;
        let exprs =
            anchor(&[surface.switch.clone(), surface.switch.derivative(variable)], &parents);
        Program::new(&exprs, &inputs, std::slice::from_ref(variable))
    }

    /// The branch, whether a whole rule gave it, and the share of its mass that is misplaced.
    pub(super) fn branch(
        &self,
        index: usize,
        state: &mut LineState,
        inputs: &[f64],
        resolution: Resolution,
        is_sampled: bool,
        crossing: Option<&Program>,
    ) -> (Branch, bool, f64) {
        let (stage, step) = (&self.stages[index], &self.steps[index]);
        let plain = |branch| (branch, false, 0.0);
        let mut memory = step.guards.memory();
        step.guards.set(&mut memory, inputs);
        let guards: Vec<f64> = step.guards.results(&memory).collect();
        if guards[0] == 0.0 {
            let count = usize::from(crossing.is_none());
            return plain(Branch::Nodes(Points::at(vec![guards[1]; count]), vec![1.0; count]));
        } else if let Some((_, (_, wording))) =
            guards[2..].iter().zip(&stage.violations).find(|pair| *pair.0 > 0.0)
        {
            return plain(Branch::Broken(
                Error::input(format!("{wording}{}", self.place(step, inputs))).at(&stage.span),
            ));
        }
        step.line.locate(state, inputs);
        if let Some((mean, sd)) =
            step.line.normal(state).filter(|_| is_sampled && crossing.is_none())
        {
            return plain(Branch::Normal(mean, sd));
        }
        // A covariate among several others is worth a Gauss rule of its own.
        let is_condensed = resolution.whole
            && stage.is_open
            && self.continuous_dimensions() > 2
            && inputs.is_empty();
        if is_condensed
            && stage.set.0.len() == 1
            && stage.set.has_intervals()
            && !state.has_whole_rule()
            && !state.has_edges()
            && crossing.is_none()
            && let Ok(fine) = step.line.weighted(state, Resolution { level: 5, whole: false })
        {
            let (points, weights) = condense(resolution.level, &fine.nodes.points, &fine.weights);
            return (Branch::Nodes(points, weights), true, fine.lost);
        }
        let Weighted { nodes, mut weights, log_mass, is_whole, lost } = match step
            .line
            .weighted(state, resolution)
        {
            Ok(weighted) => weighted,
            Err(trouble) => {
                return plain(Branch::Broken(explain(trouble, stage, &self.place(step, inputs))));
            }
        };
        let mut points = nodes.points;
        if let Some(crossing) = crossing {
            let spread: f64 = weights
                .iter()
                .enumerate()
                .map(|(i, weight)| weight * points.offset[i].abs().min(1e6))
                .sum();
            return plain(on_surface(&step.line, state, crossing, inputs, log_mass, spread));
        } else if is_sampled {
            let mut order: Vec<usize> = (0..weights.len()).collect();
            order.sort_by(|&a, &b| points.value(a).total_cmp(&points.value(b)));
            let pick =
                |column: &[f64]| order.iter().map(|&node| column[node]).collect::<Vec<f64>>();
            points = Points {
                anchor: pick(&points.anchor),
                offset: pick(&points.offset),
                log_offset: pick(&points.log_offset),
            };
            weights = pick(&weights)
                .into_iter()
                .scan(0.0, |sum, weight| Some(*sum + weight).inspect(|next| *sum = *next))
                .collect();
        }
        // A coarse Gauss rule for a law that is not its own misses mass, which the next level shows.
        let missed = if stage.is_normalised && (!is_whole || step.line.normal(state).is_some()) {
            log_mass.exp_m1().abs()
        } else {
            0.0
        };
        (Branch::Nodes(points, weights), is_whole, lost + missed)
    }

    /// ", where x = 1.5", for the parents of a step.
    fn place(&self, step: &Step, inputs: &[f64]) -> String {
        let value = |(&parent, columns): (&usize, &[f64])| {
            format!("{} = {}", self.stages[parent].variable.name(), number(columns[0] + columns[1]))
        };
        let values: Vec<String> =
            step.parents.iter().zip(inputs.chunks(3)).map(value).take(6).collect();
        if values.is_empty() { String::new() } else { format!(", where {}", values.join(", ")) }
    }
}

/// The roots of a switch, each weighted by the density over the switch's slope.
fn on_surface(
    line: &Line,
    state: &mut LineState,
    crossing: &Program,
    inputs: &[f64],
    log_mass: f64,
    spread: f64,
) -> Branch {
    let mut memory = crossing.memory();
    crossing.set(&mut memory, inputs);
    let (mut roots, mut slopes): (Vec<f64>, Vec<f64>) = (vec![], vec![]);
    for edge in line.edges(state) {
        crossing.run(&mut memory, |_| edge);
        let results: Vec<f64> = crossing.results(&memory).collect();
        let near = 1e-9 * spread + 1e-14 * edge.abs();
        if (results[0] / results[1]).abs() <= near
            && roots.iter().all(|root| (root - edge).abs() > near)
        {
            roots.push(edge);
            slopes.push(results[1].abs());
        }
    }
    let points = Points::at(roots);
    let densities = if slopes.is_empty() { vec![] } else { line.log_density(state, &points) };
    let weights =
        densities.iter().zip(slopes).map(|(log, slope)| (log - log_mass).exp() / slope).collect();
    Branch::Nodes(points, weights)
}

fn explain(trouble: Trouble, stage: &Stage, place: &str) -> Error {
    let name = stage.variable.name();
    let declare = format!("if `{name}` cannot go there, declare its support, as in `in (0, inf)`");
    let error = match trouble {
        Trouble::Diverges(at) => Error::refusal(format!(
            "this density is improper: it does not integrate as `{name}` goes to {}{place}",
            number(at)
        ))
        .help(declare),
        Trouble::Undefined(at) => Error::input(format!(
            "this log-density is not a number at `{name}` = {}{place}",
            number(at)
        ))
        .help(declare),
        Trouble::Empty => Error::refusal(format!(
            "this density is zero for every `{name}`, so it does not integrate to one{place}"
        )),
        Trouble::TooWide => Error::refusal(format!("`{name}` takes too many values to sum{place}")),
    };
    error.at(&stage.span)
}
