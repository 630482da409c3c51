//! The law of one variable given everything else, compiled so that it yields nodes quickly for any
//! values of the rest.

use super::anchor::{Anchored, anchor};
use super::bell::{Bell, Climb, is_smooth, is_smooth_about, mark};
use super::program::{Memory, Program};
use super::tape::{Machine, Tape};
use crate::diagnostic::Result;
use crate::expr::{Expr, Landmark, LandmarkKind, Piece, PieceKind, Range, Set, Uses};
use crate::integrate::{
    self, GAUSS_LEVELS, LogDensity, Mark, Nodes, Partition, Points, Trouble, largest,
};

/// How fine a rule is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resolution {
    pub level: usize,
    /// Whether one Gauss rule may cover the whole support, where the law suits one.
    pub whole: bool,
}

impl Resolution {
    pub const COARSEST: Self = Self { level: 0, whole: true };

    /// Whole rules come first. Once they run out, panels take over.
    pub fn finer(self, was_whole: bool) -> Self {
        match self.level + 1 {
            GAUSS_LEVELS if was_whole => Self { level: 1, whole: false },
            level => Self { level, whole: was_whole },
        }
    }
}

pub struct Line {
    pub anchored: Anchored,
    set: Set,
    /// The ends of the set; the mean and precision if Gaussian; each solved landmark's root and slope.
    layout: Program,
    is_gaussian: bool,
    solved: Vec<LandmarkKind>,
    /// The landmarks whose roots have to be searched for.
    searched: Option<(Tape, Vec<LandmarkKind>)>,
    /// The slope and curvature of a concave log-density.
    concave: Option<Program>,
    /// How to find the peak in many rows at once, if nothing else has to be searched for.
    pub(super) bell: Option<Bell>,
    density: Tape,
    whole_numbers_only: bool,
    /// Whether the density has an integral in it.
    pub is_dear: bool,
}

/// A line at some values of its inputs.
pub struct LineState {
    inputs: Option<Vec<f64>>,
    layout: Memory<f64>,
    concave: Option<Memory<f64>>,
    density: Machine,
    searched: Option<Machine>,
    pieces: Vec<Piece<f64>>,
    marks: Vec<Mark>,
    whole_rule: Option<WholeRule>,
    /// With the reach that it was found for.
    partition: Option<(Partition, f64)>,
}

impl LineState {
    /// Whether anything happens inside the support that one polynomial rule could not follow.
    pub fn has_edges(&self) -> bool {
        let is_inside = |mark: &Mark| self.pieces.iter().any(|piece| piece.contains(mark.at));
        self.marks.iter().any(|mark| mark.kind != LandmarkKind::Bump && is_inside(mark))
    }

    pub fn has_whole_rule(&self) -> bool {
        self.whole_rule.is_some()
    }
}

#[derive(Clone, Copy)]
enum WholeRule {
    Hermite { mean: f64, sd: f64 },
    Legendre { low: f64, high: f64 },
}

/// A rule whose weights sum to one.
pub struct Weighted {
    /// Their log weights leave out the density.
    pub nodes: Nodes,
    pub weights: Vec<f64>,
    pub log_mass: f64,
    pub is_whole: bool,
    /// The share of the mass that no level can reach.
    pub lost: f64,
}

/// What a line is built from.
pub struct Blueprint<'a> {
    pub variable: &'a Expr,
    pub set: &'a Set,
    pub log_density: &'a Expr,
    /// Those of the integrands. The density's own are added.
    pub landmarks: Vec<Landmark>,
    /// Plain uniform inputs, which are followed by the columns of `parents`.
    pub uniforms: &'a [Expr],
    pub parents: &'a [Anchored],
    /// Whether a sum over integers must not be replaced by an integral.
    pub whole_numbers_only: bool,
}

impl Line {
    pub fn new(blueprint: Blueprint) -> Result<Self> {
        let Blueprint {
            variable,
            set,
            log_density,
            mut landmarks,
            uniforms,
            parents,
            whole_numbers_only,
        } = blueprint;
        let anchored = Anchored::new(variable, set);
        let inputs: Vec<Expr> =
            uniforms.iter().chain(parents.iter().flat_map(|p| &p.columns)).cloned().collect();
        let everyone = [parents, std::slice::from_ref(&anchored)].concat();
        let on_line = *set == Set::line();
        let gaussian = log_density.as_gaussian(variable).filter(|_| on_line);
        if gaussian.is_none() {
            landmarks.extend(crate::expr::landmarks(std::slice::from_ref(log_density)));
        }
        let is_known = |v: &Expr| {
            v == variable || uniforms.contains(v) || parents.iter().any(|p| p.variable == *v)
        };
        let mut uses = Uses::any_of([variable]);
        let has_integers = set.0.iter().any(|piece| piece.kind == PieceKind::Integers);
        landmarks.retain(|mark| {
            let matters = set.has_intervals() && mark.kind != LandmarkKind::Tie || has_integers;
            matters && uses.test(&mark.switch) && mark.switch.variables().iter().all(is_known)
        });

        let mut layout = set.ends();
        layout.extend(gaussian.clone().into_iter().flat_map(<[Expr; 2]>::from));
        let (mut solved, mut unsolved, mut kinds) = (vec![], vec![], vec![]);
        for Landmark { switch, kind } in landmarks {
            if let Some(root_and_slope) = solve(&switch, variable) {
                layout.extend(root_and_slope);
                solved.push(kind);
            } else if kind != LandmarkKind::Bump || !switch.has_integrals() {
                unsolved.push(switch);
                kinds.push(kind);
            }
        }
        let tape =
            |exprs: &[Expr]| Tape::new(&anchor(exprs, &everyone), &inputs, &anchored.columns);
        let concave =
            (on_line && gaussian.is_none() && log_density.is_concave(variable)).then(|| {
                let slope = log_density.derivative(variable);
                anchor(&[log_density.clone(), slope.clone(), slope.derivative(variable)], parents)
            });
        let (layout, own) = (anchor(&layout, parents), std::slice::from_ref(variable));
        let bell =
            (unsolved.is_empty() && (gaussian.is_some() || concave.is_some())).then(|| Bell {
                variable: variable.clone(),
                layout: layout[2..].into(),
                kinds: solved.clone(),
                concave: concave.clone(),
            });
        Ok(Self {
            layout: Program::new(&layout, &inputs, &[])?,
            bell,
            is_gaussian: gaussian.is_some(),
            solved,
            searched: if unsolved.is_empty() { None } else { Some((tape(&unsolved)?, kinds)) },
            concave: concave.map(|exprs| Program::new(&exprs, &inputs, own)).transpose()?,
            density: tape(std::slice::from_ref(log_density))?,
            is_dear: log_density.has_integrals(),
            set: set.clone(),
            anchored,
            whole_numbers_only,
        })
    }

    /// Keeps Hermite's rule for laws that are exactly normal. On others it needs a second rule to
    /// vouch for it.
    pub fn without_laplace(self) -> Self {
        Self { concave: None, ..self }
    }

    pub fn state(&self) -> LineState {
        LineState {
            inputs: None,
            layout: self.layout.memory(),
            concave: self.concave.as_ref().map(Program::memory),
            density: self.density.machine(),
            searched: self.searched.as_ref().map(|searched| searched.0.machine()),
            pieces: vec![],
            marks: vec![],
            whole_rule: None,
            partition: None,
        }
    }

    /// Moves `state` to these values of the inputs.
    pub fn locate(&self, state: &mut LineState, inputs: &[f64]) {
        if state.inputs.as_deref() == Some(inputs) {
            return;
        }
        state.inputs = Some(inputs.to_vec());
        self.layout.set(&mut state.layout, inputs);
        self.density.set(&mut state.density, inputs);
        let layout: Vec<f64> = self.layout.results(&state.layout).collect();
        let (ends, rest) = layout.split_at(2 * self.set.0.len());
        let (gaussian, roots) = rest.split_at(if self.is_gaussian { 2 } else { 0 });
        state.pieces = self.set.with_ends(ends);
        state.partition = None;
        state.marks.clear();
        for (&kind, root) in
            self.solved.iter().zip(roots.chunks(2)).filter(|pair| pair.1[0].is_finite())
        {
            state.marks.push(mark(root[0], root[1], kind));
        }
        let normal = match gaussian {
            &[mean, precision] => Some((mean, precision.sqrt().recip())),
            _ => self.mode(state, inputs),
        };
        let normal = normal.filter(|(mean, sd)| mean.is_finite() && sd.is_finite() && *sd > 0.0);
        let peak = normal.map(|(at, width)| Mark { at, width, kind: LandmarkKind::Bump });
        state.marks.extend(peak);
        if let (Some((tape, kinds)), Some(mut machine)) = (&self.searched, state.searched.take()) {
            tape.set(&mut machine, inputs);
            let near = self
                .partition(state, 0)
                .map(|partition| partition.nodes(0).points)
                .unwrap_or_default();
            let found = super::roots::search(&state.pieces, &near, &mut |points| {
                tape.fill(&mut machine, &points.columns())
            });
            state
                .marks
                .extend(found.into_iter().map(|root| mark(root.at, root.slope, kinds[root.which])));
            (state.partition, state.searched) = (None, Some(machine));
        }
        state.whole_rule = match (normal, state.pieces.as_slice()) {
            (Some((mean, sd)), _) => {
                is_smooth_about(&state.marks, mean, sd).then_some(WholeRule::Hermite { mean, sd })
            }
            (_, &[Piece { kind: PieceKind::Interval, low, high }])
                if (high - low).is_finite() && low < high =>
            {
                is_smooth(&state.marks, low, high, 0.05 * (high - low))
                    .then_some(WholeRule::Legendre { low, high })
            }
            _ => None,
        };
    }

    /// The mode and the scale there, for a concave log-density, by damped Newton steps.
    fn mode(&self, state: &mut LineState, inputs: &[f64]) -> Option<(f64, f64)> {
        let (program, memory) = (self.concave.as_ref()?, state.concave.as_mut()?);
        program.set(memory, inputs);
        let mut climb = Climb::from(&state.marks);
        while let Some(x) = climb.next() {
            program.run(memory, |_| x);
            let mut results = program.results(memory);
            climb.see([(); 3].map(|()| results.next().unwrap_or(f64::NAN)));
        }
        climb.mode()
    }

    fn partition<'a>(
        &self,
        state: &'a mut LineState,
        level: usize,
    ) -> std::result::Result<&'a Partition, Trouble> {
        let has_integers = state.pieces.iter().any(|piece| piece.kind == PieceKind::Integers);
        let depth = if has_integers { integrate::reach(level) } else { f64::INFINITY };
        let found = match state.partition.take().filter(|found| found.1 == depth) {
            Some(found) => found,
            None => {
                let mut density = |points: &Points| {
                    self.density.fill(&mut state.density, &points.columns()).swap_remove(0)
                };
                (
                    Partition::find(
                        &state.pieces,
                        &state.marks,
                        self.whole_numbers_only,
                        depth,
                        &mut LogDensity { at: &mut density, is_dear: self.is_dear },
                    )?,
                    depth,
                )
            }
        };
        Ok(&state.partition.insert(found).0)
    }

    /// The log-density at `points`, for the inputs last located.
    pub fn log_density(&self, state: &mut LineState, points: &Points) -> Vec<f64> {
        self.density.fill(&mut state.density, &points.columns()).swap_remove(0)
    }

    pub fn weighted(
        &self,
        state: &mut LineState,
        resolution: Resolution,
    ) -> std::result::Result<Weighted, Trouble> {
        let level = resolution.level;
        let whole_rule = state.whole_rule.filter(|_| resolution.whole);
        let (nodes, lost) = match whole_rule {
            Some(WholeRule::Hermite { mean, sd }) => (integrate::hermite(level, mean, sd), 0.0),
            Some(WholeRule::Legendre { low, high }) => (integrate::legendre(level, low, high), 0.0),
            None => self
                .partition(state, level)
                .map(|partition| (partition.nodes(level), partition.lost))?,
        };
        let mut weights = self.log_density(state, &nodes.points);
        weights.iter_mut().zip(&nodes.log_weight).for_each(|(log, base)| *log += base);
        let top = largest(weights.iter().filter(|log| log.is_finite()));
        if whole_rule.is_some() && (!top.is_finite() || weights.iter().any(|log| log.is_nan())) {
            state.whole_rule = None;
            return self.weighted(state, resolution);
        }
        let matters = |log: f64| log > top - 25.0;
        if let Some(at) = (1..weights.len()).find(|&i| {
            self.is_dear
                && (weights[i].is_nan() && matters(weights[i - 1])
                    || weights[i - 1].is_nan() && matters(weights[i]))
        }) {
            return Err(Trouble::Undefined(nodes.points.value(at)));
        }
        // The scan has shown that what overflows here lies in a tail with no mass.
        weights
            .iter_mut()
            .for_each(|log| *log = if log.is_finite() { (*log - top).exp() } else { 0.0 });
        let total: f64 = weights.iter().sum();
        if total == 0.0 {
            return Err(Trouble::Empty);
        }
        weights.iter_mut().for_each(|weight| *weight /= total);
        Ok(Weighted {
            nodes,
            weights,
            log_mass: top + total.ln(),
            is_whole: whole_rule.is_some(),
            lost,
        })
    }

    /// The log mass by an independent rule.
    pub fn audit(&self, state: &mut LineState) -> std::result::Result<f64, Trouble> {
        let partition = self.partition(state, 0)?.clone();
        Ok(partition.audit(&mut LogDensity {
            at: &mut |points| self.log_density(state, points),
            is_dear: false,
        }))
    }

    /// The mean and standard deviation, if the law is exactly normal.
    pub fn normal(&self, state: &LineState) -> Option<(f64, f64)> {
        let mut layout = self.layout.results(&state.layout).skip(2).filter(|_| self.is_gaussian);
        Some((layout.next()?, layout.next().filter(|precision| *precision > 0.0)?.sqrt().recip()))
    }

    /// Where the switches of the edges are zero, inside an interval of the support.
    pub fn edges(&self, state: &LineState) -> Vec<f64> {
        let is_inside = |at: &f64| {
            state.pieces.iter().any(|p| p.kind == PieceKind::Interval && p.contains(*at))
        };
        state
            .marks
            .iter()
            .filter(|m| m.kind == LandmarkKind::Edge)
            .map(|m| m.at)
            .filter(is_inside)
            .collect()
    }
}

/// The root of a switch and its slope there, if it is linear in `variable` or in its log.
fn solve(switch: &Expr, variable: &Expr) -> Option<[Expr; 2]> {
    let linear = |switch: &Expr, x: &Expr| {
        let slope = (switch.degree(x)? == 1).then(|| switch.derivative(x).replace(x, 0.0))?;
        Some([-switch.replace(x, 0.0) / &slope, slope])
    };
    linear(switch, variable).or_else(|| {
        let log = Expr::local("log", variable.digest(), Range::REAL);
        variable.range().is_positive().then_some(())?;
        let [root, slope] = linear(&switch.replace(variable, log.exp()).stable(), &log)?;
        Some([root.exp(), slope / root.exp()])
    })
}
