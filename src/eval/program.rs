//! A graph flattened into steps, and the interpreter that runs them on one row.

use std::sync::Arc;

use super::inner::{Inner, InnerState};
use crate::diagnostic::{Error, Result};
use crate::expr::{Binary, Expr, Map, Op, Real, Unary, Uses, nodes};

/// A number type that a program can run in.
pub trait Number: Real {
    /// The value without any derivatives.
    fn real(&self) -> f64;

    fn power(&self, exponent: &Self) -> Self;

    /// The results of an integral: its log mass, and then its means.
    fn integrate(inner: &Inner, state: &mut InnerState, inputs: &[Self]) -> Vec<Self>;
}

impl Number for f64 {
    fn real(&self) -> f64 {
        *self
    }

    fn power(&self, exponent: &Self) -> Self {
        if *exponent == 2.0 { self * self } else { self.powf(*exponent) }
    }

    fn integrate(inner: &Inner, state: &mut InnerState, inputs: &[Self]) -> Vec<Self> {
        inner.integrate(state, inputs).values
    }
}

/// What fills one slot. Operands are the numbers of earlier slots.
#[derive(Clone)]
pub(super) enum Step {
    Const(f64),
    Uniform(usize),
    Column(usize),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    If(usize, usize, usize),
    Dot(Vec<(usize, usize)>),
    /// Two terms, each of one or two factors, and whether the second is subtracted.
    Terms([(usize, Option<usize>); 2], bool),
    /// Fills its own slot with the log mass, and the slots after it with the means.
    Integral(Arc<Inner>, Vec<usize>),
    /// Filled by the integral before it.
    Mean,
}

impl Step {
    pub fn operands(&self) -> Vec<usize> {
        match self {
            Self::Const(_) | Self::Uniform(_) | Self::Column(_) | Self::Mean => vec![],
            Self::Unary(_, a) => vec![*a],
            Self::Binary(_, a, b) => vec![*a, *b],
            Self::If(a, b, c) => vec![*a, *b, *c],
            Self::Dot(pairs) => pairs.iter().flat_map(|&(a, b)| [a, b]).collect(),
            Self::Terms(terms, _) => {
                terms.iter().flat_map(|&(a, b)| [Some(a), b]).flatten().collect()
            }
            Self::Integral(_, inputs) => inputs.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Program {
    pub(super) steps: Vec<Step>,
    /// The slots that do not depend on the row, and those that do, each in order.
    pub(super) hoisted: Vec<usize>,
    pub(super) by_row: Vec<usize>,
    pub(super) outputs: Vec<usize>,
}

/// The slots of a program, and the work space of its integrals.
pub struct Memory<T> {
    pub(super) slots: Vec<T>,
    pub(super) integrals: Vec<Option<InnerState>>,
}

/// The values of scalar expressions, given the values of their variables.
pub fn evaluate(exprs: &[Expr], values: &[(Expr, f64)]) -> Result<Vec<f64>> {
    let (names, values): (Vec<Expr>, Vec<f64>) = values.iter().cloned().unzip();
    let program = Program::new(exprs, &names, &[])?;
    let mut memory = program.memory();
    program.set(&mut memory, &values);
    Ok(program.results(&memory).collect())
}

impl Program {
    /// An input may be any scalar node, and hides what lies below it.
    pub fn new(outputs: &[Expr], uniforms: &[Expr], columns: &[Expr]) -> Result<Self> {
        let uniform = uniforms.iter().enumerate().map(|(i, node)| (node.clone(), Step::Uniform(i)));
        let column = columns.iter().enumerate().map(|(i, node)| (node.clone(), Step::Column(i)));
        let mut builder = Builder {
            inputs: uniform.chain(column).collect(),
            varying: Uses::any_of(columns),
            slots: Map::default(),
            means: Map::default(),
            program: Self { steps: vec![], hoisted: vec![], by_row: vec![], outputs: vec![] },
        };
        let bound: Vec<Expr> = builder.visible(outputs);
        for node in bound {
            if let Some(integral) = node.as_integral().filter(|it| it.body.is_some()) {
                builder.means.entry(integral.log_mass()).or_default().push(node.clone());
            }
        }
        builder.add_all(outputs)?;
        builder.program.outputs = outputs.iter().map(|output| builder.slots[output]).collect();
        Ok(builder.program)
    }

    pub fn memory<T: Number>(&self) -> Memory<T> {
        let has_integrals = self.steps.iter().any(|step| matches!(step, Step::Integral(..)));
        let integrals = self.steps.iter().filter(|_| has_integrals).map(|_| None).collect();
        Memory { slots: vec![T::from(0.0); self.steps.len()], integrals }
    }

    /// Computes what depends on the uniform inputs alone.
    pub fn set<T: Number>(&self, memory: &mut Memory<T>, uniforms: &[T]) {
        self.execute(&self.hoisted, memory, |index| uniforms[index].clone());
    }

    /// Computes the rest, given the value of each column in one row.
    pub fn run<T: Number>(&self, memory: &mut Memory<T>, row: impl Fn(usize) -> f64) {
        crate::cancel::check();
        self.execute(&self.by_row, memory, |index| T::from(row(index)));
    }

    pub fn results<'a, T: Number>(&'a self, memory: &'a Memory<T>) -> impl Iterator<Item = T> + 'a {
        self.outputs.iter().map(|&slot| memory.slots[slot].clone())
    }

    fn execute<T: Number>(
        &self,
        order: &[usize],
        memory: &mut Memory<T>,
        input: impl Fn(usize) -> T,
    ) {
        let slots = &mut memory.slots;
        for &slot in order {
            slots[slot] = match &self.steps[slot] {
                Step::Const(value) => T::from(*value),
                Step::Uniform(index) | Step::Column(index) => input(*index),
                Step::Unary(op, a) => slots[*a].apply(*op),
                Step::Binary(op, a, b) => binary(*op, slots[*a].clone(), slots[*b].clone()),
                Step::If(test, a, b) => match slots[*test].real() {
                    0.0 => slots[*b].clone(),
                    test if test.is_nan() => T::from(test),
                    _ => slots[*a].clone(),
                },
                Step::Dot(pairs) => pairs
                    .iter()
                    .fold(T::from(0.0), |sum, &(a, b)| sum + slots[a].clone() * slots[b].clone()),
                Step::Integral(inner, inputs) => {
                    let inputs: Vec<T> = inputs.iter().map(|&input| slots[input].clone()).collect();
                    let state = memory.integrals[slot].get_or_insert_with(|| inner.state());
                    let values = T::integrate(inner, state, &inputs);
                    slots[slot..slot + values.len()].clone_from_slice(&values);
                    continue;
                }
                Step::Mean => continue,
                Step::Terms(..) => unreachable!("only a tape has fused steps"),
            };
        }
    }
}

fn binary<T: Number>(op: Binary, a: T, b: T) -> T {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => a.power(&b),
        _ => match op.value(a.real(), b.real()) {
            value if op.is_comparison() || value.is_nan() => T::from(value),
            value if value == a.real() => a,
            _ => b,
        },
    }
}

struct Builder {
    inputs: Map<Step>,
    varying: Uses,
    slots: Map<usize>,
    /// The means that share each log mass, and so share its nodes.
    means: Map<Vec<Expr>>,
    program: Program,
}

impl Builder {
    fn visible(&self, roots: &[Expr]) -> Vec<Expr> {
        let is_leaf = |node: &Expr| {
            self.inputs.contains_key(node)
                || self.slots.contains_key(node)
                || node.symbol().is_some()
        };
        nodes(roots, |node| !is_leaf(node) && node.as_integral().is_none())
    }

    fn add_all(&mut self, roots: &[Expr]) -> Result<()> {
        for node in self.visible(roots) {
            if self.slots.contains_key(&node) || *node.op() == Op::Concat {
                continue;
            }
            let slot = |index: usize| self.slots[&node.args()[index]];
            let step = match (self.inputs.get(&node), node.op()) {
                (Some(input), _) => input.clone(),
                (_, Op::Const(value)) => Step::Const(value.0),
                (_, Op::Unary(op)) => Step::Unary(*op, slot(0)),
                (_, Op::Binary(op)) => Step::Binary(*op, slot(0), slot(1)),
                (_, Op::If) => Step::If(slot(0), slot(1), slot(2)),
                (_, Op::Dot) => {
                    let pairs = node.args()[0].parts().iter().zip(node.args()[1].parts());
                    Step::Dot(pairs.map(|(a, b)| (self.slots[a], self.slots[b])).collect())
                }
                (_, Op::LogMass(_) | Op::Mean(_)) => {
                    self.add_integral(&node)?;
                    continue;
                }
                _ => {
                    let name =
                        node.callee().map_or_else(|| node.name(), |function| function.name.clone());
                    return Err(Error::input(format!("`{name}` has no value")));
                }
            };
            let by_row = self.varying.test(&node);
            self.push(node, step, by_row);
        }
        Ok(())
    }

    fn add_integral(&mut self, node: &Expr) -> Result<()> {
        let Some(integral) = node.as_integral() else { return Ok(()) };
        let mass = integral.log_mass();
        // Means join in unless that would turn an integral done once into one done for each row.
        let by_row = self.varying.test(node);
        let mut means = self.means.remove(&mass).unwrap_or_default();
        let later = means.extract_if(.., |mean| self.varying.test(mean) != by_row).collect();
        self.means.insert(mass.clone(), later);
        if integral.body.is_some() && !means.contains(node) {
            means.push(node.clone());
        }
        let bodies: Vec<Expr> =
            means.iter().filter_map(|mean| mean.as_integral()?.body.cloned()).collect();
        let (inner, inputs) = Inner::new(integral, &bodies)?;
        self.add_all(&inputs)?;
        let inputs = inputs.iter().map(|input| self.slots[input]).collect();
        let earlier = self.slots.get(&mass).copied();
        self.push(mass.clone(), Step::Integral(inner.into(), inputs), by_row);
        means.into_iter().for_each(|mean| self.push(mean, Step::Mean, by_row));
        // A mass that is the same in every row must not be read from a slot that is filled by row.
        match earlier {
            Some(slot) => self.slots.insert(mass, slot),
            None if by_row && !self.varying.test(&mass) => self.slots.remove(&mass),
            None => None,
        };
        Ok(())
    }

    fn push(&mut self, node: Expr, step: Step, by_row: bool) {
        let program = &mut self.program;
        let slot = program.steps.len();
        program.steps.push(step);
        if by_row { &mut program.by_row } else { &mut program.hoisted }.push(slot);
        self.slots.insert(node, slot);
    }
}

impl<T: Number> Memory<T> {
    /// A copy for another thread, which keeps what was computed from the uniform inputs.
    pub fn fork(&self) -> Self {
        Self { slots: self.slots.clone(), integrals: self.integrals.iter().map(|_| None).collect() }
    }
}
