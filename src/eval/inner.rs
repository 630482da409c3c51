//! An integral inside a graph, done afresh for each row until two rules agree.

use std::sync::OnceLock;

use super::anchor::anchor;
use super::batch::Batch;
use super::line::{Blueprint, Line, LineState, Resolution, Weighted};
use super::program::{Number, Program};
use super::tape::{Machine, Tape};
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Integral, Map, Rewriter, Role, Unary, Uses, landmarks, nodes};
use crate::integrate::Trouble;
use crate::limits::NESTED_INTEGRALS;

/// Between two rules. The finer one is then far closer.
const AGREEMENT: f64 = 1e-9;
const LAST_LEVEL: usize = 8;
pub(super) const FIRST_WHOLE_LEVEL: usize = 3;
/// Fewer rows would leave the vectors empty.
const FEWEST_IN_A_BATCH: usize = 8;

/// What symmetry cancels must be exactly zero, or an integral of it would chase the noise.
pub(super) fn cleaned(sum: f64, size: f64) -> f64 {
    if sum.abs() < 1e-12 * size { 0.0 } else { sum }
}

/// Whether two rules agree on a sum whose terms have this size.
pub(super) fn agrees(new: f64, old: f64, size: f64, log_mass: f64) -> bool {
    (new - old).abs() <= AGREEMENT * size * (1.0 + 1e-5 * log_mass.abs())
}

pub struct Inner {
    line: Line,
    /// The bodies; and for dual numbers those and the log weight's slopes, which must settle too.
    bodies: [Tape; 2],
    /// The log weight and the bodies, for dual numbers.
    program: Program,
    /// The stand-ins of the inputs, and the log weight and the bodies, until a batch needs them.
    graphs: [Vec<Expr>; 2],
    batch: OnceLock<Option<Batch>>,
    count: usize,
}

pub struct InnerState {
    line: LineState,
    bodies: [Machine; 2],
}

pub struct Outcome {
    /// The log mass, and then the means. They are NaN if there is no integral.
    pub values: Vec<f64>,
    rule: Option<Weighted>,
}

impl Inner {
    /// Also returns the expressions whose values it needs: the parts that do not vary inside it.
    pub fn new(integral: Integral, bodies: &[Expr]) -> Result<(Self, Vec<Expr>)> {
        let roots = [integral.ends, std::slice::from_ref(integral.log_weight), bodies].concat();
        let all = nodes(&roots, |_| true);
        let mut nesting: Map<usize> = Map::default();
        for node in &all {
            let below = node.args().iter().map(|arg| nesting[arg]).max().unwrap_or(0);
            nesting.insert(node.clone(), below + usize::from(node.as_integral().is_some()));
        }
        let mut own = Uses::any_of([integral.variable]);
        if roots.iter().any(|root| nesting[root] >= NESTED_INTEGRALS && own.test(root)) {
            let message =
                format!("the model needs more than {NESTED_INTEGRALS} nested numerical integrals");
            return Err(Error::refusal(message)
                .help("integrals over normal variables that enter linearly do not count"));
        }

        let bound = all.iter().filter_map(Expr::as_integral).map(|inner| inner.variable);
        let mut varies = Uses::any_of(bound.chain([integral.variable]));
        let mut inputs = nodes(&roots, |node| varies.test(node));
        inputs.retain(|node| !varies.test(node) && node.constant().is_none());
        let stand_in = |input: &Expr| Expr::local("input", input.digest(), input.range());
        let uniforms: Vec<Expr> = inputs.iter().map(stand_in).collect();
        let mut hide = Rewriter::replacing(inputs.iter().cloned().zip(uniforms.clone()));
        let log_density = hide.substitute(integral.log_weight);
        let bodies: Vec<Expr> = bodies.iter().map(|body| hide.substitute(body)).collect();
        let curved: Vec<Expr> =
            bodies.iter().filter(|b| b.degree(integral.variable).is_none()).cloned().collect();
        let mut marks = landmarks(&curved);
        // Derivatives of the weight bring no features of their own.
        let of_weight = landmarks(std::slice::from_ref(&log_density));
        marks.retain(|mark| {
            !of_weight.contains(mark) && mark.kind >= crate::expr::LandmarkKind::Tie
        });
        let line = Line::new(Blueprint {
            variable: integral.variable,
            set: &integral.set().map(|end| hide.substitute(end)),
            log_density: &log_density,
            landmarks: marks,
            uniforms: &uniforms,
            parents: &[],
            whole_numbers_only: all
                .iter()
                .filter_map(Expr::as_integral)
                .any(|it| it.ends.iter().any(|e| own.test(e))),
        })?;
        let moving = uniforms
            .iter()
            .zip(&inputs)
            .filter(|pair| pair.1.has_parameters() || pair.1.has(Role::Local));
        let slopes: Vec<Expr> = moving
            .map(|(input, _)| log_density.derivative(input))
            .filter(|slope| !slope.has_integrals())
            .collect();
        let slopes = anchor(&slopes, std::slice::from_ref(&line.anchored));
        let anchored =
            anchor(&[&[log_density], &bodies[..]].concat(), std::slice::from_ref(&line.anchored));
        let inner = Self {
            bodies: [
                Tape::new(&anchored[1..], &uniforms, &line.anchored.columns)?,
                Tape::new(&[&anchored[1..], &slopes].concat(), &uniforms, &line.anchored.columns)?,
            ],
            program: Program::new(&anchored, &uniforms, &line.anchored.columns)?,
            count: 1 + bodies.len(),
            graphs: [uniforms, anchored],
            batch: OnceLock::new(),
            line,
        };
        Ok((inner, inputs))
    }

    /// How many values it gives.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn state(&self) -> InnerState {
        InnerState { line: self.line.state(), bodies: self.bodies.each_ref().map(Tape::machine) }
    }

    pub fn integrate(&self, state: &mut InnerState, inputs: &[f64]) -> Outcome {
        self.settle(state, inputs, 0)
    }

    /// The values in each of some rows, whose inputs are columns.
    pub fn integrate_rows(
        &self,
        state: &mut InnerState,
        inputs: &[&[f64]],
        rows: usize,
    ) -> Vec<Vec<f64>> {
        let ([names, anchored], point) = (&self.graphs, &self.line.anchored.columns);
        let compile = || Batch::new(self.line.bell.as_ref()?, names, point, anchored).ok();
        let batch =
            (rows >= FEWEST_IN_A_BATCH).then(|| self.batch.get_or_init(compile).as_ref()).flatten();
        let found = batch.map_or(vec![None; rows], |batch| batch.integrate(inputs, rows));
        let mut alone = |row: usize| {
            self.integrate(state, &inputs.iter().map(|own| own[row]).collect::<Vec<_>>()).values
        };
        found.into_iter().enumerate().map(|(row, own)| own.unwrap_or_else(|| alone(row))).collect()
    }

    fn settle(&self, state: &mut InnerState, inputs: &[f64], which: usize) -> Outcome {
        let (bodies, machine) = (&self.bodies[which], &mut state.bodies[which]);
        self.line.locate(&mut state.line, inputs);
        bodies.set(machine, inputs);
        let mut resolution = Resolution {
            level: if state.line.has_whole_rule() { FIRST_WHOLE_LEVEL } else { 1 },
            whole: true,
        };
        let mut previous: Vec<f64> = vec![];
        let failed = |mass: f64, means: f64| Outcome {
            values: [mass].into_iter().chain(vec![means; self.count - 1]).collect(),
            rule: None,
        };
        while resolution.level <= LAST_LEVEL {
            let rule = match self.line.weighted(&mut state.line, resolution) {
                Ok(rule) => rule,
                Err(Trouble::Empty) => return failed(f64::NEG_INFINITY, 0.0),
                Err(_) => break,
            };
            let (mut values, mut scales) = (vec![rule.log_mass], vec![1.0]);
            for body in bodies.fill(machine, &rule.nodes.points.columns()) {
                let terms =
                    body.iter().zip(&rule.weights).filter(|(x, w)| x.is_finite() || **w > 1e-25);
                let (sum, size) = terms
                    .fold((0.0, 0.0), |(sum, size), (x, w)| (sum + x * w, size + (x * w).abs()));
                values.push(cleaned(sum, size));
                scales.push(size);
            }
            let is_settled = |i: usize| agrees(values[i], previous[i], scales[i], values[0]);
            if !previous.is_empty() && (0..values.len()).all(is_settled) {
                values.truncate(self.count);
                return Outcome { values, rule: Some(rule) };
            }
            (resolution, previous) = (resolution.finer(rule.is_whole), values);
        }
        failed(f64::NAN, f64::NAN)
    }

    /// The same in dual numbers, on the nodes that the plain values chose.
    pub fn integrate_in<T: Number>(&self, state: &mut InnerState, inputs: &[T]) -> Vec<T> {
        let Outcome { values, rule } =
            self.settle(state, &inputs.iter().map(T::real).collect::<Vec<_>>(), 1);
        let Some(Weighted { nodes, weights, log_mass, .. }) = rule else {
            return values.into_iter().map(T::from).collect();
        };
        let mut memory = self.program.memory();
        self.program.set(&mut memory, inputs);
        let mut sums = vec![T::from(0.0); self.count];
        for node in (0..weights.len()).filter(|&node| weights[node] > 1e-25) {
            self.program.run(&mut memory, |column| nodes.points.columns()[column][node]);
            let mut weight = T::from(0.0);
            for (index, (sum, value)) in
                sums.iter_mut().zip(self.program.results(&memory)).enumerate()
            {
                let term = if index == 0 {
                    weight = (value + T::from(nodes.log_weight[node] - log_mass)).apply(Unary::Exp);
                    weight.clone()
                } else {
                    weight.clone() * value
                };
                *sum = sum.clone() + term;
            }
        }
        let mass = sums.remove(0);
        let means = sums.into_iter().map(|sum| sum / mass.clone());
        [mass.apply(Unary::Log) + T::from(log_mass)].into_iter().chain(means).collect()
    }
}
