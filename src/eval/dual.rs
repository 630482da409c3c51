//! Derivatives by dual numbers: the route that does not differentiate the graph.

use nalgebra::{Const, DMatrix, SVector};
use num_dual::{Derivative, DualNum, DualSVec};
use rayon::prelude::*;

use super::inner::{Inner, InnerState};
use super::program::{Number, Program};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::expr::{Real, Unary};

/// How many derivatives one pass carries.
const WIDTH: usize = 4;

type Dual<T> = DualSVec<T, WIDTH>;

/// `num-dual` does the arithmetic. Functions go through their own slopes, since it lacks the
/// special ones and loses the tails of others.
impl<T: Number + DualNum<Primitive = f64>> Real for Dual<T> {
    fn apply(&self, function: Unary) -> Self {
        let value = self.re.apply(function);
        if function == Unary::Frozen || self.eps == Derivative::none() {
            return Self::from_re(value);
        }
        let eps = &self.eps * function.slope(&self.re, &value);
        Self::new(value, eps)
    }
}

impl<T: Number + DualNum<Primitive = f64>> Number for Dual<T> {
    fn real(&self) -> f64 {
        self.re.real()
    }

    fn power(&self, exponent: &Self) -> Self {
        let value = self.re.power(&exponent.re);
        let mut eps = Derivative::none();
        if self.eps != Derivative::none() && exponent.real() != 0.0 {
            let lowered = self.re.power(&(exponent.re.clone() - T::from(1.0)));
            eps += &self.eps * (exponent.re.clone() * lowered);
        }
        if exponent.eps != Derivative::none() {
            eps += &exponent.eps * (value.clone() * self.re.apply(Unary::Log));
        }
        Self::new(value, eps)
    }

    fn integrate(inner: &Inner, state: &mut InnerState, inputs: &[Self]) -> Vec<Self> {
        inner.integrate_in(state, inputs)
    }
}

/// `value` as input number `index`, in the pass that differentiates in `first..first + WIDTH`.
fn seeded<T: Number + DualNum<Primitive = f64>>(value: T, index: usize, first: usize) -> Dual<T> {
    if !(first..first + WIDTH).contains(&index) {
        return Dual::from_re(value);
    }
    let unit = SVector::from_fn(|lane, _| T::from(f64::from(first + lane == index)));
    Dual::new(value, Derivative::some(unit))
}

fn lanes<T: Number + DualNum<Primitive = f64>>(dual: Dual<T>) -> SVector<T, WIDTH> {
    dual.eps.unwrap_generic(Const, Const)
}

/// For each uniform input, the derivative of the program's first output at each of `rows` rows.
pub fn gradient_columns(
    program: &Program,
    uniforms: &[f64],
    columns: &[&[f64]],
    rows: usize,
) -> Vec<Vec<f64>> {
    let mut gradient = vec![];
    for first in (0..uniforms.len()).step_by(WIDTH) {
        let inputs: Vec<Dual<f64>> =
            uniforms.iter().enumerate().map(|(i, &x)| seeded(x, i, first)).collect();
        let mut start = program.memory();
        program.set(&mut start, &inputs);
        let row = |memory: &mut _, row: usize| {
            program.run(memory, |column| columns[column][row]);
            program.results(memory).next().map(lanes).unwrap_or_default()
        };
        let slopes: Vec<SVector<f64, WIDTH>> = match rows {
            ..256 => (0..rows).map(|index| row(&mut start, index)).collect(),
            _ => {
                (0..rows).into_par_iter().with_min_len(128).map_init(|| start.fork(), row).collect()
            }
        };
        let count = WIDTH.min(uniforms.len() - first);
        gradient.extend((0..count).map(|lane| slopes.iter().map(|slope| slope[lane]).collect()));
    }
    gradient
}

/// A scalar at some values of variables, and its derivative in each of them.
pub fn value_and_gradient(expr: &Expr, at: &[(Expr, f64)]) -> Result<(f64, Vec<f64>)> {
    let (exprs, mut gradient) = (std::slice::from_ref(expr), vec![0.0; at.len()]);
    let own: Vec<usize> = (0..at.len()).filter(|&j| expr.contains(&at[j].0)).collect();
    let (inputs, values): (Vec<Expr>, Vec<f64>) = own.iter().map(|&j| at[j].clone()).unzip();
    let slopes = gradient_columns(&Program::new(exprs, &inputs, &[])?, &values, &[], 1);
    own.iter().zip(slopes).for_each(|(&j, slope)| gradient[j] = slope[0]);
    Ok((super::evaluate(exprs, at)?[0], gradient))
}

/// The second derivatives of the program's first output in its uniform inputs, at one row.
pub fn hessian(program: &Program, uniforms: &[f64], row: &[f64]) -> DMatrix<f64> {
    let count = uniforms.len();
    let mut hessian = DMatrix::zeros(count.next_multiple_of(WIDTH), count.next_multiple_of(WIDTH));
    for (outer, inner) in
        (0..count).step_by(WIDTH).flat_map(|a| (0..count).step_by(WIDTH).map(move |b| (a, b)))
    {
        let seed = |(i, &x): (usize, &f64)| seeded(seeded(x, i, inner), i, outer);
        let mut memory = program.memory();
        program.set(&mut memory, &uniforms.iter().enumerate().map(seed).collect::<Vec<_>>());
        program.run(&mut memory, |column| row[column]);
        for (lane, slope) in
            program.results(&memory).take(1).flat_map(|out| lanes(out).data.0[0]).enumerate()
        {
            hessian.fixed_view_mut::<WIDTH, 1>(inner, outer + lane).copy_from(&lanes(slope));
        }
    }
    hessian.resize(count, count, 0.0)
}
