//! Stages compiled into lines, each told where the integrands are not smooth.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::rows::{Grid, Rows};
use super::{Stage, World};
use crate::diagnostic::Result;
use crate::eval::{Anchored, Blueprint, Line, LineState, Program, Resolution, anchor, evaluate};
use crate::expr::{
    Expr, Landmark, LandmarkKind, Map, PieceKind, Set, integrand_landmarks, landmarks,
};

const MOST_LANDMARKS: usize = 300;

pub struct Rule<'w> {
    pub world: &'w World<'w>,
    pub stages: Vec<Stage>,
    pub(super) variables: Vec<Anchored>,
    /// The landmarks that each stage's variable meets.
    pub(super) landmarks: Vec<Vec<Landmark>>,
    pub(super) steps: Vec<Step>,
    direction: OnceLock<Vec<f64>>,
    constants: Mutex<Map<f64>>,
}

pub(super) struct Step {
    pub line: Line,
    /// The earlier stages that it depends on.
    pub parents: Vec<usize>,
    /// The condition, the fallback value and the violations.
    pub guards: Program,
    /// Where the stage has its mass at its first inputs, which the next resolution can often reuse.
    pub located: Mutex<Option<LineState>>,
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
        Ok(Self {
            world,
            stages,
            variables,
            landmarks: met,
            steps,
            direction: OnceLock::new(),
            constants: Mutex::default(),
        })
    }

    /// What a row costs to make, beyond the usual.
    pub(super) fn cost(&self) -> f64 {
        if self.steps.last().is_some_and(|step| step.line.is_dear) { 60.0 } else { 0.0 }
    }

    /// Whether one Gauss rule each would serve all the stages that are not finite.
    pub(super) fn has_only_whole_rules(&self) -> Result<bool> {
        let levels = vec![Resolution::COARSEST; self.stages.len()];
        let Some(rows) = self.rows(&Grid { levels, sampling: Some((0..1, 1)) }, None)? else {
            return Ok(false);
        };
        let is_whole = |step: &Step| {
            let mut state = step.line.state();
            step.line.locate(&mut state, &step.inputs(&rows, 0));
            state.has_whole_rule()
        };
        Ok(!rows.weights.is_empty()
            && self
                .stages
                .iter()
                .zip(&self.steps)
                .all(|(stage, step)| stage.is_finite() || is_whole(step)))
    }

    /// The values of integrals that are the same in every row, each computed once.
    pub(super) fn constants(&self, integrals: &[Expr]) -> Result<Vec<f64>> {
        let mut known = self.constants.lock().unwrap_or_else(PoisonError::into_inner);
        let new: Vec<Expr> =
            integrals.iter().filter(|integral| !known.contains_key(integral)).cloned().collect();
        let values = evaluate(&new, &self.world.values())?;
        known.extend(new.into_iter().zip(values));
        Ok(integrals.iter().map(|integral| known[integral]).collect())
    }

    /// The mean of a scalar given some of the variables, if the stages give it in closed form.
    pub fn closed_mean(&self, scalar: &Expr, given: &[Expr]) -> Option<Expr> {
        let (mut mean, mut hidden) = (scalar.clone(), vec![]);
        given
            .iter()
            .all(|variable| self.stages.iter().any(|stage| stage.variable == *variable))
            .then_some(())?;
        for (stage, step) in self.stages.iter().zip(&self.steps) {
            let is_given = given.contains(&stage.variable);
            // What is given must say nothing of what is integrated out.
            (!is_given
                || step
                    .parents
                    .iter()
                    .all(|&parent| !hidden.contains(&&self.stages[parent].variable)))
            .then_some(())?;
            hidden.extend((!is_given).then_some(&stage.variable));
        }
        for stage in self.stages.iter().rev().filter(|stage| !given.contains(&stage.variable)) {
            if mean.contains(&stage.variable) {
                self.world.column(&stage.variable).is_none().then_some(())?;
                mean = mean.mean_over(&stage.variable, &stage.set, &stage.log_density).stable();
                (stage.unless.is_none() && !mean.has_integrals()).then_some(())?;
            }
        }
        Some(mean)
    }

    /// The direction, among the normal scores of the sampled stages, in which the outcome changes
    /// most. Only normal stages take part, since turning the others would blur their edges.
    pub(super) fn leading_direction(&self) -> &[f64] {
        if self.direction.get().is_none() {
            let levels = vec![Resolution::COARSEST; self.stages.len()];
            let pilot = self.rows_along(&Grid { levels, sampling: Some((0..1, 2048)) }, None, &[]);
            let slope = |index: usize| {
                let (stage, (rows, draws)) = (&self.stages[index], pilot.as_ref().ok()?.as_ref()?);
                (stage.set == Set::line()
                    && stage.log_density.as_gaussian(&stage.variable).is_some())
                .then_some(())?;
                let [.., anchor, offset, _] = &rows.columns[..] else { return None };
                let term = |row: usize| {
                    Some(
                        rows.weights[row]
                            * (anchor[row] + offset[row])
                            * draws.scores[index].get(rows.draws[row])?,
                    )
                };
                (0..rows.weights.len())
                    .map(term)
                    .sum::<Option<f64>>()
                    .filter(|slope| slope.is_finite())
            };
            self.direction.get_or_init(|| {
                (0..self.stages.len()).map(|index| slope(index).unwrap_or(0.0)).collect()
            });
        }
        self.direction.get().map_or(&[], Vec::as_slice)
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
            [own, ..] if self.world.column(&own.variable).is_some() => false,
            rest => !rest[0].is_finite() || combinations > 8,
        }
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
        let panelled = (0..self.steps.len()).filter(|&index| {
            self.stages[index].set.has_intervals()
                && !rows.whole[index]
                && !self.steps[index].line.is_dear
        });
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
        Ok(Self {
            line: line.without_laplace(),
            located: Mutex::default(),
            parents,
            guards: Program::new(&anchor(&guards, &anchored), &inputs, &[])?,
        })
    }

    pub fn inputs(&self, rows: &Rows, row: usize) -> Vec<f64> {
        self.parents
            .iter()
            .flat_map(|parent| &rows.columns[3 * parent..3 * parent + 3])
            .map(|column| column.get(row).copied().unwrap_or(0.0))
            .collect()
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
