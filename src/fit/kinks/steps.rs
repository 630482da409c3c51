//! Estimating functions and their jumps in; the same with a variable for each step out.
//!
//! The variable is 0 where the step's switch is negative and 1 where it is positive. Whatever is put
//! in for it gives a version of the problem: rounded, exact, or exact with a kernel for its slope.

use std::collections::BTreeMap;

use super::super::task::Task;
use crate::diagnostic::Result;
use crate::eval::{
    Block, Inputs, Summand, System, Tape, channels, differentiators, gradient, is_test,
};
use crate::expr::{Binary, Expr, Jump, Op, Range, Real, Rewriter, Unary};
use crate::linalg::{Matrix, Spectrum};
use crate::solve::Domain;

pub struct Kinks<'a> {
    pub task: &'a Task<'a>,
    pub domain: &'a Domain,
    /// As the model states it.
    pub summand: &'a Summand,
    /// Its estimating functions in the steps' variables.
    pub blocks: Vec<Block>,
    pub each: Vec<Kink>,
    jumps: Vec<Jump>,
}

pub struct Kink {
    pub switch: Expr,
    pub variable: Expr,
    /// The places, among the free parameters, that move the switch, and its slopes in them.
    pub unknowns: Vec<usize>,
    pub slopes: Vec<Expr>,
    /// The equations that the step changes, and by how much, in the other steps' variables.
    pub equations: Vec<usize>,
    pub heights: Vec<Expr>,
    /// 1 in the rows where the step changes anything, and else 0.
    pub matters: Expr,
}

/// The entries of a sum of blocks that are not zero, with their places.
fn entries(blocks: impl Iterator<Item = Block>) -> BTreeMap<usize, Expr> {
    let mut entries = BTreeMap::new();
    for block in blocks {
        for (feature, place) in block.features.iter().zip(block.places) {
            let sum: &mut Expr = entries.entry(place).or_insert(0.0.into());
            *sum = &*sum + &block.scalar * feature;
        }
    }
    entries.retain(|_, entry| !entry.is(0.0));
    entries
}

fn variable(index: usize) -> Expr {
    Expr::local("step", index as u64, Range::closed(0.0, 1.0))
}

fn blend(step: &Expr, [below, above]: [Expr; 2]) -> Expr {
    &below + step * (above - &below)
}

/// `abs(x)`, with its corner rounded over about `width`.
fn rounded_abs(x: &Expr, width: f64) -> Expr {
    (x * x + width * width).apply(Unary::Sqrt)
}

impl<'a> Kinks<'a> {
    pub fn new(task: &'a Task, summand: &'a Summand, domain: &'a Domain, jumps: Vec<Jump>) -> Self {
        let mut own = Self { task, domain, summand, blocks: vec![], each: vec![], jumps };
        let relaxed = |block: &Block| block.with_scalar(own.relax(&block.scalar, None));
        own.blocks = summand.blocks.iter().map(relaxed).collect();
        own.each = (0..own.jumps.len()).map(|index| own.kink(index)).collect();
        own
    }

    fn kink(&self, index: usize) -> Kink {
        let (switch, variable) = (self.jumps[index].switch.clone(), variable(index));
        let mut slopes = entries(gradient(&switch, self.task.parameters()).into_iter());
        let free = self.domain.free.iter().enumerate();
        let (unknowns, slopes): (_, Vec<Expr>) =
            free.filter_map(|(k, j)| Some((k, slopes.remove(j)?))).unzip();
        let changes = self.blocks.iter().map(|b| b.with_scalar(b.scalar.derivative(&variable)));
        let (equations, heights): (_, Vec<Expr>) = entries(changes).into_iter().unzip();
        let size = |parts: &[Expr]| parts.iter().map(|part| part.apply(Unary::Abs)).sum::<Expr>();
        let product = self.fill(&[size(&heights) * size(&slopes)], |_, s| Expr::from(0.0).less(s));
        let matters = Expr::from(0.0).less(&product[0]);
        Kink { switch, variable, unknowns, slopes, equations, heights, matters }
    }

    /// The jump that a node is a step of, with its values on the two sides.
    fn jump_of(&self, node: &Expr) -> Option<(usize, [Expr; 2])> {
        let sides = self.jumps.iter().map(|jump| jump.sides(node)).enumerate();
        sides.rev().find(|(_, sides)| sides.iter().all(|side| side.constant().is_some()))
    }

    /// `expr` in the steps' variables. With `widths`, the corners of `abs`, `min` and `max` that make
    /// those steps in a gradient are rounded too.
    fn relax(&self, expr: &Expr, widths: Option<&[f64]>) -> Expr {
        Rewriter::default().rewrite(expr, &|rewriter, node| self.rule(rewriter, node, widths))
    }

    fn rule(&self, rewriter: &mut Rewriter, node: &Expr, widths: Option<&[f64]>) -> Option<Expr> {
        let mut relaxed = |expr: &Expr| rewriter.rewrite(expr, &|r, n| self.rule(r, n, widths));
        let width = |step: Expr| Some(widths?[self.jump_of(&step)?.0]);
        Some(match (node.op(), node.args()) {
            _ if !node.has_parameters() || node.as_integral().is_some() => node.clone(),
            (Op::Unary(Unary::Frozen), _) => node.clone(),
            _ if is_test(node)
                && let Some((k, sides)) = self.jump_of(node) =>
            {
                blend(&variable(k), sides)
            }
            (Op::Unary(Unary::Abs), [x]) if let Some(width) = width(x.apply(Unary::Sign)) => {
                rounded_abs(&relaxed(x), width)
            }
            (Op::Binary(op @ (Binary::Min | Binary::Max)), [a, b])
                if let Some(width) = width(a.less(b)) =>
            {
                let (a, b, sign) =
                    (relaxed(a), relaxed(b), if *op == Binary::Max { 0.5 } else { -0.5 });
                (&a + &b) * 0.5 + rounded_abs(&(b - a), width) * sign
            }
            (_, args) => match node.with_args(args.iter().map(relaxed).collect()) {
                // Nothing jumps at this test, so it may stay sharp.
                own if is_test(&own) && own.has_parameters() => node.clone(),
                own => self.straightened(own),
            },
        })
    }

    /// A node that tests steps, bends them or multiplies one by itself, as a blend of its two sides.
    fn straightened(&self, node: Expr) -> Expr {
        let is_bent = |step: &Expr| match (node.op(), node.args()) {
            (Op::If, [test, ..]) => test.contains(step),
            (Op::Binary(Binary::Mul), [a, b]) => a != b && a.contains(step) && b.contains(step),
            (Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg) | Op::Concat, _) => {
                false
            }
            (Op::Binary(Binary::Div), [_, b]) if !b.contains(step) => false,
            _ => !node.has_parameters() && node.contains(step),
        };
        let bent = (0..self.jumps.len()).map(variable).filter(is_bent);
        bent.fold(node.clone(), |own, step| {
            blend(&step, [0.0, 1.0].map(|side| own.replace(&step, side)))
        })
    }

    /// `exprs` with `step(index, switch)` for each variable.
    pub fn fill(&self, exprs: &[Expr], step: impl Fn(usize, &Expr) -> Expr) -> Vec<Expr> {
        self.fill_rounding(exprs, None, step)
    }

    fn fill_rounding(
        &self,
        exprs: &[Expr],
        widths: Option<&[f64]>,
        step: impl Fn(usize, &Expr) -> Expr,
    ) -> Vec<Expr> {
        let mut steps = Rewriter::default();
        for (k, jump) in self.jumps.iter().enumerate() {
            let switch = steps.substitute(&self.relax(&jump.switch, widths));
            steps.replace(variable(k), step(k, &switch));
        }
        exprs.iter().map(|expr| steps.substitute(expr)).collect()
    }

    /// The estimating functions with `step(index, switch)` for each variable.
    pub fn equations(&self, step: impl Fn(usize, &Expr) -> Expr) -> Summand {
        let scalars: Vec<Expr> = self.blocks.iter().map(|block| block.scalar.clone()).collect();
        let pairs = self.blocks.iter().zip(self.fill(&scalars, step));
        let blocks = pairs.map(|(block, scalar)| block.with_scalar(scalar)).collect();
        Summand { blocks, is_gradient: false, ..self.summand.clone() }
    }

    /// The problem with every step rounded. Its tails are long, so that a search can start far away.
    pub fn rounded(&self, widths: &[f64]) -> Result<System> {
        let step = |k: usize, s: &Expr| (s / rounded_abs(s, widths[k]) + 1.0) * 0.5;
        if !self.summand.is_gradient {
            return self.compile(self.equations(step));
        }
        let loss = self.relax(&self.summand.value, Some(widths));
        let lifts = (0..widths.len()).filter_map(|k| self.lift(&loss, k, widths[k]));
        let loss = &loss + lifts.sum::<Expr>();
        let value = self.fill_rounding(&[loss], Some(widths), step).swap_remove(0);
        let blocks = gradient(&value, self.task.parameters());
        self.compile(Summand { value, blocks, ..self.summand.clone() })
    }

    /// A rounded step times its switch dips below zero. This lifts it to the rounded `max(0, switch)`,
    /// so that a convex loss stays convex however it is written.
    fn lift(&self, loss: &Expr, index: usize, width: f64) -> Option<Expr> {
        let (switch, gap) = (&self.each[index].switch, loss.derivative(&variable(index)));
        let mut along =
            differentiators(&channels(&[switch.clone(), gap.clone()], self.task.parameters()));
        let rates: Vec<_> = along.iter_mut().map(|own| (own.of(switch), own.of(&gap))).collect();
        let bend = rates.iter().map(|(s, g)| s * g).sum::<Expr>()
            / (rates.iter().map(|(s, _)| s * s).sum::<Expr>() + 1e-150);
        let is_plain = !gap.is(0.0) && self.each.iter().all(|kink| !gap.contains(&kink.variable));
        is_plain.then(|| bend * (width * width / 2.0) / rounded_abs(switch, width))
    }

    pub fn compile(&self, summand: Summand) -> Result<System> {
        System::new(summand, &self.task.inputs, self.task.start.len())
    }

    /// The task's inputs, and a column for each step.
    pub fn inputs(&self) -> Inputs {
        let mut inputs = self.task.inputs.clone();
        inputs.columns.extend(self.each.iter().map(|kink| kink.variable.clone()));
        inputs
    }

    /// The value of each expression in each row.
    pub fn columns(&self, exprs: &[Expr], point: &[f64]) -> Result<Vec<Vec<f64>>> {
        let (inputs, rows) = (&self.task.inputs, self.task.frame.rows());
        let tape = Tape::new(exprs, &inputs.uniforms, &inputs.columns)?;
        Ok(tape.columns(&self.task.uniforms(point), &rows.columns, rows.count))
    }
}

impl Kink {
    /// Whether the height of this step depends on the other.
    pub fn is_scaled_by(&self, other: &Self) -> bool {
        self.variable != other.variable
            && self.heights.iter().any(|own| own.contains(&other.variable))
    }

    /// The variance of the switch in a row, if the free parameters have this covariance.
    pub fn variance(&self, covariance: &Matrix) -> Expr {
        let own = covariance.select_rows(&self.unknowns).select_columns(&self.unknowns);
        self.square(&(&own * Spectrum::new(&own, 1e-13).whitener()))
    }

    /// The sum of the squares of the slopes' products with the columns of `root`.
    pub fn square(&self, root: &Matrix) -> Expr {
        let slopes = Expr::concat(self.slopes.clone());
        let product = |weights: Vec<Expr>| Expr::concat(weights).dot(&slopes).pow(2.0);
        root.column_iter().map(|own| product(own.iter().map(|&x| x.into()).collect())).sum()
    }
}
