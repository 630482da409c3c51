//! Functions that are defined by a quadratic loss, such as conditional expectations, and their
//! values at a law.

use super::tangent::calls_of;
use crate::algebra::Algebra;
use crate::diagnostic::Result;
use crate::expr::{Binary, Expr, Op, Rewriter};
use crate::law::{Basis, Sample, Sieve, World};
use crate::linalg::Spectrum;

/// The function or constant `name` that minimises `E[weight*name^2/2 - functional]`.
#[derive(Clone, Debug)]
pub struct Learned {
    /// A call at its own arguments, or a variable if it has none.
    pub name: Expr,
    pub weight: Expr,
    pub goal: Loss,
}

#[derive(Clone, Debug)]
pub enum Loss {
    /// The weighted mean of this given the arguments: the functional is `weight*target*name`.
    Mean { target: Expr },
    /// The same, for a function that must stay positive.
    Variance { target: Expr },
    /// The Riesz representer of a functional, which is linear in calls of `name`.
    Representer { functional: Expr },
}

/// What learned names come to, as expressions.
#[derive(Clone, Default)]
pub struct Fitted {
    /// Each with the floor that it is kept above.
    functions: Vec<(Expr, Basis, f64)>,
}

impl Learned {
    pub fn label(&self) -> String {
        self.name.callee().map_or_else(|| self.name.name(), |function| function.name.clone())
    }

    pub fn functional(&self) -> Expr {
        match &self.goal {
            Loss::Mean { target } | Loss::Variance { target } => &self.weight * target * &self.name,
            Loss::Representer { functional } => functional.clone(),
        }
    }

    /// `n` in `name = E[n | arguments]/E[weight | arguments]`, if it is such a ratio.
    pub fn numerator(&self, algebra: &mut Algebra) -> Option<Expr> {
        let functional = self.functional();
        let is_pointwise = self.name.callee().is_none()
            || calls_of(&self.label(), std::slice::from_ref(&functional)) == [self.name.clone()];
        is_pointwise.then(|| algebra.simplify(&functional.derivative(&self.name)))
    }

    /// What has mean zero given its arguments, if it is such a ratio.
    pub fn restriction(&self, algebra: &mut Algebra) -> Option<Expr> {
        match &self.goal {
            Loss::Mean { target } | Loss::Variance { target } => {
                Some(match self.weight.as_binary(Binary::Div) {
                    Some((one, divisor)) if one.is(1.0) => (target - &self.name) / divisor,
                    _ => &self.weight * (target - &self.name),
                })
            }
            Loss::Representer { .. } => Some(self.numerator(algebra)? - &self.name * &self.weight),
        }
    }

    /// Those of `all` that `expr` needs, directly or through others.
    pub fn used_by(all: &[Self], expr: &Expr) -> Vec<Self> {
        let (mut users, mut used) = (vec![expr.clone()], vec![]);
        for item in all.iter().rev() {
            if users
                .iter()
                .any(|user| user.contains(&item.name) || user.contains_call(&item.label()))
            {
                users.extend([item.weight.clone(), item.functional()]);
                used.insert(0, item.clone());
            }
        }
        used
    }

    /// Its arguments as scalars that rows can be evaluated in.
    pub fn arguments(&self, world: &World) -> Result<Vec<Expr>> {
        Ok(World::unperturbed(&world.perturbed(&Expr::concat(self.name.args().to_vec()))?))
    }
}

/// Each use of `name` in `expr`, with the functions of `basis` there.
fn uses(name: &Expr, basis: &Basis, expr: &Expr) -> Vec<(Expr, Vec<Expr>)> {
    let Some(function) = name.callee() else { return vec![(name.clone(), basis.at(&[], &[]))] };
    let at = |call: Expr| match call.op() {
        Op::Call(_, orders) => (call.clone(), basis.at(call.args(), orders)),
        _ => (call, vec![]),
    };
    calls_of(&function.name, std::slice::from_ref(expr)).into_iter().map(at).collect()
}

/// A function that enters its functional at one point, as a ratio of two means, if the law gives
/// those in closed form.
fn exact_ratio(
    sample: &Sample,
    name: &Expr,
    arguments: &[Expr],
    weight: &Expr,
    functional: &Expr,
) -> Option<Expr> {
    let [call] = &calls_of(&name.callee()?.name, std::slice::from_ref(functional))[..] else {
        return None;
    };
    (call.op() == &Op::Call(name.callee()?.clone(), vec![0; arguments.len()])
        && call.args() == arguments)
        .then_some(())?;
    let (world, parts) =
        (sample.world(), World::unperturbed(&[functional.replace(call, 1.0), weight.clone()]));
    let parts = world.with_numbers(&parts, &world.point).ok()?;
    Some(
        sample.rule.closed_mean(&parts[0], arguments)?
            / sample.rule.closed_mean(&parts[1], arguments)?,
    )
}

impl Fitted {
    /// Solves for each of `learned` in turn on the rows of `sample`.
    pub fn new(sample: &Sample, sieve: &Sieve, learned: &[Learned]) -> Result<Self> {
        let (world, mut fitted) = (sample.world(), Self::default());
        for item in learned {
            let arguments = item.arguments(world)?;
            let (weight, functional) =
                (fitted.scalar(world, &item.weight)?, fitted.scalar(world, &item.functional())?);
            if let Some(exact) = exact_ratio(sample, &item.name, &arguments, &weight, &functional) {
                fitted.functions.push((
                    item.name.clone(),
                    Basis::new(arguments, vec![exact]),
                    f64::NEG_INFINITY,
                ));
                continue;
            }
            let basis = sieve.basis(sample, &arguments, sample.sieve_level)?;
            let uses = uses(&item.name, &basis, &functional);
            let at = |k: usize| {
                Rewriter::replacing(
                    uses.iter().map(|(call, values)| (call.clone(), values[k].clone())),
                )
                .substitute(&functional)
            };
            let (functions, count) = (basis.at(&arguments, &[]), basis.len());
            let weighted = functions.iter().map(|function| function * &weight);
            let exprs: Vec<Expr> =
                (0..count).map(at).chain(weighted).chain(functions.iter().cloned()).collect();
            let sums = sample.sums(&exprs, &[(count..2 * count, 2 * count..3 * count)])?;
            let sign = sums.products[0][(0, 0)].signum();
            let goal = crate::linalg::Vector::from_column_slice(&sums.mean[..count]);
            let coefficients =
                Spectrum::new(&(&sums.products[0] * sign), 1e-13).inverse() * goal * sign;
            let floor = if matches!(item.goal, Loss::Variance { .. }) {
                1e-5 * sums.mean[0] / sums.mean[count]
            } else {
                f64::NEG_INFINITY
            };
            fitted.functions.push((
                item.name.clone(),
                basis.combined(coefficients.iter().copied()),
                floor,
            ));
        }
        Ok(fitted)
    }

    /// The stable scalars of `expr` with the fitted names put in, and perturbations standing.
    pub fn entries(&self, world: &World, expr: &Expr) -> Result<Vec<Expr>> {
        let mut scalars = Expr::concat(world.perturbed(expr)?);
        for (name, basis, floor) in self.functions.iter().rev() {
            let floored = |value: &Expr| {
                if floor.is_finite() { value.binary(Binary::Max, *floor) } else { value.clone() }
            };
            let pairs = uses(name, basis, &scalars)
                .into_iter()
                .map(|(call, values)| (call, floored(&values[0])));
            scalars = Rewriter::replacing(pairs).substitute(&scalars);
        }
        Ok(scalars.parts().to_vec())
    }

    /// The function numbered `index`, at `arguments`.
    pub fn at(&self, index: usize, arguments: &[Expr]) -> Expr {
        self.functions[index].1.at(arguments, &[]).swap_remove(0)
    }

    pub fn scalar(&self, world: &World, expr: &Expr) -> Result<Expr> {
        Ok(self.entries(world, expr)?.swap_remove(0))
    }
}
