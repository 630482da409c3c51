//! Checks that each stated density has a finite mass that no parameter moves.

use crate::diagnostic::{Error, Result, name_list, number};
use crate::eval::Program;
use crate::expr::{Expr, Range, Role};
use crate::model::{Factor, Form, Instance};

/// On the log scale. The integrals are good to about 1e-11.
const TOLERANCE: f64 = 1e-7;

/// `parameters` follow `instance.parameters`, and each of `rows` gives values to observed variables.
pub fn check_mass(
    instance: &Instance,
    parameters: &[f64],
    rows: &[Vec<(Expr, f64)>],
) -> Result<()> {
    for factor in &instance.model.factors {
        if factor.needs_mass_check() || matches!(factor.form, Form::Unnormalised) {
            let log_mass = instance.scalar(&instance.model.log_mass(factor));
            if !log_mass.has(Role::Function) {
                check_factor(instance, factor, &log_mass, parameters, rows)?;
            }
        }
    }
    Ok(())
}

/// Another value in `range`, a step of the given relative size away from `value`.
pub fn nudged(value: f64, range: Range, step: f64) -> f64 {
    let room = (value - range.low).min(range.high - value);
    value + step * if room.is_finite() { room } else { value.abs().max(0.5) }
}

/// A value well inside `range`.
pub fn typical(range: Range) -> f64 {
    let value = match (range.low.is_finite(), range.high.is_finite()) {
        (true, true) => range.low.midpoint(range.high),
        (true, false) => range.low + 1.0,
        (false, true) => range.high - 1.0,
        (false, false) => 0.0,
    };
    if range.whole { value.round() } else { value }
}

fn check_factor(
    instance: &Instance,
    factor: &Factor,
    log_mass: &Expr,
    parameters: &[f64],
    rows: &[Vec<(Expr, f64)>],
) -> Result<()> {
    let variables = log_mass.variables();
    let program = Program::new(std::slice::from_ref(log_mass), &variables, &[])?;
    let mut memory = program.memory();
    let mut at = |values: &[f64]| {
        program.set(&mut memory, values);
        program.results(&memory).next().unwrap_or(f64::NAN)
    };
    let named = instance.parameters.iter().map(|parameter| &parameter.expr).zip(parameters);
    let no_row = [vec![]];
    let rows = if log_mass.has(Role::Observed) && !rows.is_empty() { rows } else { &no_row };
    for row in rows {
        let known = || named.clone().chain(row.iter().map(|(name, value)| (name, value)));
        let value_of =
            |v: &Expr| known().find(|pair| pair.0 == v).map_or(typical(v.range()), |pair| *pair.1);
        let values: Vec<f64> = variables.iter().map(value_of).collect();
        let base = at(&values);
        if !base.is_finite() {
            return Err(Error::refusal("this density is improper: it does not integrate to a finite, positive mass")
                .at(&factor.span)
                .help("check its tails and its ends, and declare the support, as in `observe y in (0, inf)`"));
        }
        let mut moves = |index: &usize| {
            [0.11, -0.07].into_iter().any(|step| {
                let mut moved = values.clone();
                moved[*index] = nudged(values[*index], variables[*index].range(), step);
                let is_latent_count = variables[*index].range().whole;
                !is_latent_count
                    && (at(&moved) - base).abs() > TOLERANCE * (1.0 + 1e-3 * base.abs())
                    && at(&moved).is_finite()
            })
        };
        let free = (0..variables.len())
            .filter(|&i| factor.needs_mass_check() && !variables[i].has(Role::Observed));
        let culprits: Vec<String> =
            free.filter(&mut moves).map(|index| variables[index].name()).collect();
        if !culprits.is_empty() {
            let message = format!(
                "this density integrates to {}, and its mass changes with {}",
                number(base.exp()),
                name_list(culprits)
            );
            return Err(Error::input(message).at(&factor.span).help(
                "add the missing term, or write `logdensity(...) = const + ...` to have it computed",
            ));
        }
    }
    Ok(())
}
