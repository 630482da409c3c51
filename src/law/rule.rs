//! Stages compiled into lines, and the rows that they give at a chosen resolution.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Stage, World};
use crate::diagnostic::{Error, Result, number};
use crate::eval::{Anchored, Blueprint, Line, LineState, Program, Resolution, Weighted, anchor};
use crate::expr::{Expr, Landmark, LandmarkKind, PieceKind, integrand_landmarks, landmarks};
use crate::integrate::{Points, Sobol, Trouble, reach};

/// The most rows in one rule.
const MOST_ROWS: usize = 3_000_000;
const MOST_LANDMARKS: usize = 300;
/// Rows lighter than this may be dropped where their own rule breaks down, as by overflow.
const NEGLIGIBLE: f64 = 1e-22;

pub struct Rule<'w> {
    pub world: &'w World<'w>,
    pub stages: Vec<Stage>,
    pub(super) variables: Vec<Anchored>,
    /// The landmarks that each stage's variable meets.
    pub(super) landmarks: Vec<Vec<Landmark>>,
    steps: Vec<Step>,
}

struct Step {
    line: Line,
    /// The earlier stages that it depends on.
    parents: Vec<usize>,
    /// The condition, the fallback value and the violations.
    guards: Program,
}

/// How fine the rows are.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    pub levels: Vec<Resolution>,
    /// The sequences and the points of each, if stages are sampled rather than multiplied out.
    pub sampling: Option<(std::ops::Range<u32>, usize)>,
}

/// Three columns for each stage so far, and weights.
#[derive(Default)]
pub(super) struct Rows {
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
    /// For each stage, whether a whole Gauss rule served it anywhere.
    pub whole: Vec<bool>,
    /// The share of the mass that is known to be misplaced.
    pub defect: f64,
    /// The quasi-random point that each row follows.
    draws: Vec<usize>,
}

/// Where a switch crosses zero in one stage's variable.
pub(super) struct Surface {
    pub stage: usize,
    pub switch: Expr,
}

/// The nodes of one stage for one value of its parents.
enum Branch {
    Nodes(Points, Vec<f64>),
    Normal(f64, f64),
    Broken(Error),
}

impl<'w> Rule<'w> {
    /// A rule whose panels end where `integrands`, which are scalars, are not smooth.
    pub fn new(world: &'w World<'w>, integrands: &[Expr]) -> Result<Self> {
        let integrands = world.with_numbers(&World::unperturbed(integrands), &world.point)?;
        Self::of_stages(world, world.stages(&integrands)?, &integrands)
    }

    pub fn of_stages(
        world: &'w World<'w>,
        stages: Vec<Stage>,
        integrands: &[Expr],
    ) -> Result<Self> {
        let variables: Vec<Anchored> =
            stages.iter().map(|stage| Anchored::new(&stage.variable, &stage.set)).collect();
        let mut pending = integrand_landmarks(integrands);
        let (mut steps, mut met) = (vec![], vec![]);
        for (index, stage) in stages.iter().enumerate().rev() {
            let (own, others): (Vec<_>, Vec<_>) =
                pending.into_iter().partition(|mark| mark.switch.contains(&stage.variable));
            steps.insert(0, Step::new(&stages, &variables, index, own.clone())?);
            let outside = [stage.log_density.clone()]
                .into_iter()
                .chain(stage.set.ends())
                .chain(stage.unless.clone().map(|unless| unless.0));
            pending = others;
            let mut theirs = landmarks(&outside.collect::<Vec<_>>());
            // The log of a probability is singular where the probability is perfectly smooth.
            theirs.retain(|mark| !stage.is_finite() || mark.kind != LandmarkKind::Singular);
            for mark in own.iter().cloned().chain(theirs) {
                for switch in stage.switches_at_edges(&mark) {
                    let mark = Landmark { switch, kind: mark.kind };
                    if mark.switch.is_random()
                        && !pending.contains(&mark)
                        && pending.len() < MOST_LANDMARKS
                    {
                        pending.push(mark);
                    }
                }
            }
            met.insert(0, own);
        }
        Ok(Self { world, stages, variables, landmarks: met, steps })
    }

    pub fn continuous_dimensions(&self) -> usize {
        self.stages.iter().filter(|stage| !stage.is_finite()).count()
    }

    /// Whether stage `index` follows the quasi-random points when a grid samples. The last stage,
    /// which is the outcome, and a few small discrete ones are still summed exactly.
    pub(super) fn is_sampled(&self, index: usize) -> bool {
        let multiplier = |stage: &Stage| if stage.is_finite() { stage.set.0.len() } else { 1 };
        let combinations =
            self.stages[index..].iter().map(multiplier).fold(1, usize::saturating_mul);
        match &self.stages[index..] {
            [_] => false,
            rest => !rest[0].is_finite() || combinations > 8,
        }
    }

    /// The rows of a grid, or none if they would be too many. On a surface, the weights are those of
    /// the law times Dirac's delta of the switch.
    pub(super) fn rows(&self, grid: &Grid, surface: Option<&Surface>) -> Result<Option<Rows>> {
        let count =
            grid.sampling.as_ref().map_or(1, |(sequences, points)| sequences.len() * points);
        let mut rows = Rows {
            weights: vec![1.0 / count as f64; count],
            draws: (0..count).collect(),
            ..Rows::default()
        };
        let floor = (-grid.levels.iter().map(|r| reach(r.level)).fold(60.0, f64::max) - 12.0).exp();
        for (index, step) in self.steps.iter().enumerate() {
            let sampling = grid.sampling.as_ref().filter(|_| self.is_sampled(index));
            let crossing = surface
                .filter(|surface| surface.stage == index)
                .map(|surface| self.crossing(step, surface))
                .transpose()?;
            let resolution = if sampling.is_some() {
                Resolution { level: 5, whole: false }
            } else {
                grid.levels[index]
            };
            let (inputs, groups) = step.group(&rows);
            let branch = |state: &mut LineState, inputs: &Vec<f64>| {
                self.branch(index, state, inputs, resolution, sampling.is_some(), crossing.as_ref())
            };
            let first = inputs.first().map(|inputs| branch(&mut step.line.state(), inputs));
            if let Some((Branch::Nodes(points, _), ..)) = &first
                && sampling.is_none()
                && points.len() * rows.weights.len() > 2 * MOST_ROWS
            {
                return Ok(None);
            }
            let rest = inputs.get(1..).unwrap_or_default();
            let mut branches = Vec::from_iter(first);
            match rest.len() {
                ..24 => branches.extend(
                    rest.iter()
                        .scan(step.line.state(), |state, inputs| Some(branch(state, inputs))),
                ),
                _ => branches.par_extend(
                    rest.par_iter().with_min_len(8).map_init(|| step.line.state(), branch),
                ),
            }
            let (mut kept, mut points, mut weights) = (vec![], Points::default(), vec![]);
            for (row, (&group, &weight)) in groups.iter().zip(&rows.weights).enumerate() {
                let uniform = sampling.map(|(sequences, length)| {
                    let seed = (self.world.seed as u32)
                        .wrapping_mul(7919)
                        .wrapping_add(sequences.start + (rows.draws[row] / length) as u32);
                    Sobol { seed }.coordinate(rows.draws[row] % length, index)
                });
                rows.defect += weight * branches[group].2;
                let mut add = |anchor, offset, log_offset, share: f64| {
                    if weight * share > floor {
                        points.push(anchor, offset, log_offset);
                        weights.push(weight * share);
                        kept.push(row);
                    }
                };
                match (&branches[group].0, uniform.filter(|_| crossing.is_none())) {
                    (Branch::Broken(error), _) if weight > NEGLIGIBLE => return Err(error.clone()),
                    (Branch::Normal(mean, sd), Some(uniform)) => {
                        add(*mean, sd * xsf::ndtri(uniform), 0.0, 1.0)
                    }
                    (Branch::Nodes(nodes, cumulative), Some(uniform)) => {
                        let node =
                            cumulative.partition_point(|&mass| mass < uniform).min(nodes.len() - 1);
                        add(nodes.anchor[node], nodes.offset[node], nodes.log_offset[node], 1.0);
                    }
                    (Branch::Nodes(nodes, shares), None) => {
                        shares.iter().enumerate().for_each(|(i, &share)| {
                            add(nodes.anchor[i], nodes.offset[i], nodes.log_offset[i], share)
                        });
                    }
                    _ => {}
                }
                if kept.len() > MOST_ROWS {
                    return Ok(None);
                }
            }
            rows.columns
                .iter_mut()
                .for_each(|column| *column = kept.iter().map(|&row| column[row]).collect());
            rows.columns.extend([points.anchor, points.offset, points.log_offset]);
            rows.draws = kept.iter().map(|&row| rows.draws[row]).collect();
            rows.weights = weights;
            rows.whole.push(branches.iter().any(|branch| branch.1));
        }
        Ok(Some(rows))
    }

    /// A program for a switch and its slope at one value of the stage's variable.
    fn crossing(&self, step: &Step, surface: &Surface) -> Result<Program> {
        let parents: Vec<Anchored> =
            step.parents.iter().map(|&parent| self.variables[parent].clone()).collect();
        let inputs: Vec<Expr> = parents.iter().flat_map(|parent| parent.columns.clone()).collect();
        let variable = &step.line.anchored.variable;
        let exprs =
            anchor(&[surface.switch.clone(), surface.switch.derivative(variable)], &parents);
        Program::new(&exprs, &inputs, std::slice::from_ref(variable))
    }

    /// The branch, whether a whole rule gave it, and the share of its mass that is misplaced.
    fn branch(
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
        let missed = if stage.is_normalised { log_mass.exp_m1().abs() } else { 0.0 };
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

    /// How far, relatively, a second quadrature rule puts any panelled stage's mass from the first
    /// one's, at the heaviest row.
    pub(super) fn audit(&self, rows: &Rows, grid: &Grid) -> f64 {
        let Some(row) =
            (0..rows.weights.len()).max_by(|&a, &b| rows.weights[a].total_cmp(&rows.weights[b]))
        else {
            return 0.0;
        };
        let discrepancy = |index: usize| {
            let (step, mut state) = (&self.steps[index], self.steps[index].line.state());
            step.line.locate(&mut state, &step.inputs(rows, row));
            let level = grid.levels[index].level.max(2);
            let main =
                step.line.weighted(&mut state, Resolution { level, whole: false }).ok()?.log_mass;
            Some((step.line.audit(&mut state).ok()? - main).abs())
        };
        let panelled = (0..self.steps.len())
            .filter(|&index| self.stages[index].set.has_intervals() && !rows.whole[index]);
        panelled.filter_map(discrepancy).fold(0.0, f64::max)
    }
}

impl Step {
    fn new(
        stages: &[Stage],
        variables: &[Anchored],
        index: usize,
        landmarks: Vec<Landmark>,
    ) -> Result<Self> {
        let stage = &stages[index];
        let (condition, fallback) = stage.unless.clone().unwrap_or((1.0.into(), 0.0.into()));
        let guards: Vec<Expr> = [condition, fallback]
            .into_iter()
            .chain(stage.violations.iter().map(|v| v.0.clone()))
            .collect();
        let switches =
            landmarks.iter().filter(|_| !stage.is_finite()).map(|mark| mark.switch.clone());
        let used = guards
            .iter()
            .cloned()
            .chain(stage.set.ends())
            .chain([stage.log_density.clone()])
            .chain(switches);
        let used = Expr::concat(used.collect()).variables();
        let parents: Vec<usize> =
            (0..index).filter(|&parent| used.contains(&stages[parent].variable)).collect();
        let anchored: Vec<Anchored> =
            parents.iter().map(|&parent| variables[parent].clone()).collect();
        let inputs: Vec<Expr> = anchored.iter().flat_map(|parent| parent.columns.clone()).collect();
        let line = Line::new(Blueprint {
            variable: &stage.variable,
            set: &stage.set,
            log_density: &stage.log_density,
            landmarks,
            uniforms: &[],
            parents: &anchored,
            whole_numbers_only: stages[index + 1..]
                .iter()
                .flat_map(|later| later.set.ends())
                .any(|end| end.contains(&stage.variable)),
        })?;
        Ok(Self { line, parents, guards: Program::new(&anchor(&guards, &anchored), &inputs, &[])? })
    }

    fn inputs(&self, rows: &Rows, row: usize) -> Vec<f64> {
        self.parents
            .iter()
            .flat_map(|parent| &rows.columns[3 * parent..3 * parent + 3])
            .map(|column| column[row])
            .collect()
    }

    /// The distinct inputs, and which of them each row has.
    fn group(&self, rows: &Rows) -> (Vec<Vec<f64>>, Vec<usize>) {
        let (mut known, mut distinct) = (FxHashMap::default(), vec![]);
        let group = |row: usize| {
            let inputs = self.inputs(rows, row);
            *known.entry(inputs.iter().map(|x| x.to_bits()).collect::<Vec<_>>()).or_insert_with(
                || {
                    distinct.push(inputs);
                    distinct.len() - 1
                },
            )
        };
        let groups = (0..rows.weights.len()).map(group).collect();
        (distinct, groups)
    }
}

impl Stage {
    /// Whether it has a fixed list of points.
    pub fn is_finite(&self) -> bool {
        self.set.0.iter().all(|piece| piece.kind == PieceKind::Point)
    }

    /// The points and the first integers of the set.
    pub(super) fn atoms(&self) -> Vec<Expr> {
        const INTEGERS: usize = 64;
        let of_piece = |piece: &crate::expr::Piece| match (piece.kind, piece.low.value()) {
            (PieceKind::Point, _) => vec![piece.low.clone()],
            (PieceKind::Integers, Some(low)) if low.is_finite() => {
                let high = piece.high.value().unwrap_or(f64::INFINITY);
                (0..INTEGERS)
                    .map(|k| low + k as f64)
                    .take_while(|k| *k <= high)
                    .map(Expr::from)
                    .collect()
            }
            _ => vec![],
        };
        self.set.0.iter().flat_map(of_piece).collect()
    }

    /// What a landmark leaves for the earlier variables once this one is integrated out: it is
    /// smoothed away, except where it meets an atom or an end.
    fn switches_at_edges(&self, mark: &Landmark) -> Vec<Expr> {
        if !mark.switch.contains(&self.variable) {
            return vec![mark.switch.clone()];
        }
        let is_edge = mark.kind == LandmarkKind::Edge;
        let mut values = if is_edge || self.is_finite() { self.atoms() } else { vec![] };
        let intervals =
            self.set.0.iter().filter(|piece| is_edge && piece.kind == PieceKind::Interval);
        values.extend(
            intervals
                .flat_map(|p| [p.low.clone(), p.high.clone()])
                .filter(|end| end.value().is_none_or(f64::is_finite)),
        );
        values.iter().map(|value| mark.switch.replace(&self.variable, value)).collect()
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
