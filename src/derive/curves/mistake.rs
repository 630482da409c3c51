//! A system in; the ways in which its nuisances can be wrong, and equations with them so wrong, out.

use crate::derive::{Efficient, System, UnknownKind, law_of_density};
use crate::diagnostic::Result;
use crate::eval::evaluate;
use crate::expr::{Expr, Op, Range, Real, Rewriter, Role, Set, Unary, nodes};
use crate::law::{Basis, Goal, Quantity, Sample, settle};
use crate::model::Variable;

/// The largest error drawn, as a share of what one observation could detect or of the room there is.
const REACH: f64 = 0.35;
/// The mix of the first basis functions that stands in where no shape is worse than another.
const SHAPE: [f64; 4] = [0.6, 0.5, 0.4, 0.3];

/// What the size of an error measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// The plugged-in value less the true one.
    Difference,
    /// The root mean square of the error in a function.
    Function,
    /// The same to first order: the error is squeezed so that the function stays inside its set.
    Confined,
    /// The root mean square of a density's relative error, to first order.
    Density,
}

/// A scalar nuisance, a function or a density.
pub struct Nuisance {
    pub name: String,
    /// Its place among the parameters and then the unknowns.
    pub place: usize,
    pub measure: Measure,
    /// The largest error that is drawn.
    pub reach: f64,
    /// For a function or a density, an error of size one.
    pub shape: Option<Basis>,
}

/// Some parameters and functions, each with what is plugged in for it.
#[derive(Clone, Default)]
pub struct Mistake {
    values: Vec<(Expr, Expr)>,
    /// A name, the formal arguments and the perturbation.
    functions: Vec<(String, Vec<Expr>, Expr)>,
}

/// The largest of 1, 2, ... 9 times a power of ten that `value` reaches.
fn rounded_down(value: f64) -> f64 {
    let unit = 10_f64.powf((value.log10() + 1e-6).floor());
    (value / unit + 1e-5).floor() * unit
}

fn declaration<'a>(system: &System<'a>, name: &str) -> Option<&'a Variable> {
    system.world.model().variables.iter().find(|own| own.name == name)
}

/// The goal for errors of low degree, to which a derived score has been made orthogonal.
pub fn coarse_goal(system: &System, efficient: &Efficient) -> Goal {
    let level = efficient.method.sieve_level.min(1);
    Goal { sieve_levels: level..level + 1, ..system.goal(1e-6).briefly() }
}

pub fn nuisances(system: &System, efficient: &Efficient) -> Result<Vec<Nuisance>> {
    let (world, sensitivity) = (system.world, &efficient.projection.sensitivity);
    let detectable = |k: usize| sensitivity.get(k).map(|s| s.recip()).filter(|x| x.is_finite());
    let scalar = |place: usize| {
        let (parameter, value) = (&world.instance.parameters[place], world.point[place]);
        let room = (value - parameter.low).min(parameter.high - value);
        let reach = rounded_down(REACH * detectable(place).unwrap_or(1.0).min(room));
        let (name, measure) = (parameter.expr.name(), Measure::Difference);
        Nuisance { name, place, measure, reach, shape: None }
    };
    let mut all: Vec<_> = (world.instance.target_count()..world.point.len()).map(scalar).collect();
    for (index, unknown) in system.unknowns.iter().enumerate() {
        let unit = match &unknown.kind {
            UnknownKind::Function { unit } => Some(unit),
            UnknownKind::Density { .. } => None,
            UnknownKind::LatentLaw => continue,
        };
        let survey = |sample: &Sample| {
            let basis = unknown.basis(&system.sieve, sample)?;
            let shape = basis.combined(SHAPE);
            let sizes = match unit {
                Some(unit) => {
                    let change = shape.at(&unknown.arguments, &[]).swap_remove(0) * unit;
                    let sums = sample.sums(&[change, unit.clone()], &[])?;
                    [sums.scale(0), sums.scale(1)]
                }
                None => [SHAPE.iter().take(basis.len()).fold(0.0, |sum, &c| c.hypot(sum)), 1.0],
            };
            let quantities = sizes.map(|value| Quantity { value, scale: value }).to_vec();
            Ok(((shape.map(|function| function / sizes[0]), sizes[1]), quantities))
        };
        let (shape, room) =
            settle(&system.rule(&[])?, &coarse_goal(system, efficient), &survey)?.result;
        let first = efficient.moments.directions.range(index).start;
        // A positive function whose true value is 1 has a unit of 1 too.
        let is_positive =
            declaration(system, &unknown.name).is_some_and(|own| own.expr.range().low >= 0.0);
        let (measure, reach) = match unit {
            Some(unit) if unit.is(1.0) && !is_positive => {
                (Measure::Function, detectable(first).unwrap_or(1.0))
            }
            Some(_) => (Measure::Confined, 1.3 * room),
            None => (Measure::Density, 1.0),
        };
        let (name, place) = (unknown.name.clone(), world.point.len() + index);
        let reach = rounded_down(REACH * reach);
        all.push(Nuisance { name, place, measure, reach, shape: Some(shape) });
    }
    all.retain(|nuisance| nuisance.reach.is_normal());
    Ok(all)
}

impl Mistake {
    /// Also makes `nuisance` wrong by `size`, along `shape` unless it is a scalar.
    pub fn and(
        mut self,
        system: &System,
        nuisance: &Nuisance,
        shape: Option<&Basis>,
        size: f64,
    ) -> Result<Self> {
        let (world, place) = (system.world, nuisance.place);
        let Some(shape) = shape else {
            let parameter = world.instance.parameters[place].expr.clone();
            self.values.push((parameter, (world.point[place] + size).into()));
            return Ok(self);
        };
        let count = match nuisance.measure {
            Measure::Density => 1,
            _ => system.unknowns[place - world.point.len()].arguments.len(),
        };
        let formals: Vec<Expr> =
            (0..count as u64).map(|serial| Expr::local("mistaken", serial, Range::REAL)).collect();
        let mut step = shape.at(&formals, &[]).swap_remove(0) * size;
        if nuisance.measure != Measure::Function {
            step = step.apply(Unary::Tanh);
        }
        let declared = declaration(system, &nuisance.name);
        if let Some(density) = declared.filter(|_| nuisance.measure == Measure::Density) {
            let law = law_of_density(world, density)?;
            let shift = step.replace(&formals[0], &law.variable);
            let excess = shift.mean_over(&law.variable, &Set::line(), &law.log_density).stable();
            let excess = evaluate(&[excess], &[])?[0];
            step = (step - excess) / (1.0 + excess);
        }
        self.functions.push((nuisance.name.clone(), formals, step));
        Ok(self)
    }

    /// `components` with this mistake made, and with `targets` put in.
    pub fn applied(&self, components: &[Expr], targets: Vec<(Expr, Expr)>) -> Vec<Expr> {
        let mut rewriter = Rewriter::replacing(self.values.iter().cloned().chain(targets));
        for call in nodes(components, |node| node.has(Role::Function)) {
            let Op::Call(function, orders) = call.op() else { continue };
            let Some((_, formals, step)) = self.functions.iter().find(|own| own.0 == function.name)
            else {
                continue;
            };
            let along = |step: Expr, (formal, &order): (&Expr, &u8)| {
                (0..order).fold(step, |step, _| step.derivative(formal))
            };
            let step = formals.iter().zip(orders).fold(step.clone(), along);
            let arguments: Vec<Expr> = call.args().iter().map(|a| rewriter.substitute(a)).collect();
            let mut bind = Rewriter::replacing(formals.iter().cloned().zip(arguments));
            rewriter.replace(call, bind.substitute(&step));
        }
        components.iter().map(|component| rewriter.substitute(component)).collect()
    }
}
