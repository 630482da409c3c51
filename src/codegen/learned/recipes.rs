//! A model in; the recipes that `fit` would cross-fit, in the model's vector notation, out.

use super::super::sizes::Lengths;
use crate::algebra::Algebra;
use crate::derive::plan::recipe::{Goal, Lowering, Recipe};
use crate::derive::plan::{Weights, entries};
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Op, Rewriter, Role, Size, Sizes};
use crate::model::{Instance, Model, Truth};

/// The recipe with equal weights, and any other with learned ones.
type Recipes = (Recipe, Option<Recipe>);

/// Leaves every expression as the model would write it.
struct AsWritten<'m>(Instance<'m>);

impl Lowering for AsWritten<'_> {
    fn instance(&self) -> &Instance<'_> {
        &self.0
    }

    fn plain(&self, expr: &Expr) -> Expr {
        expr.clone()
    }

    fn inline(&self, plain: &Expr) -> Result<Expr> {
        Ok(plain.clone())
    }

    fn is_given(&self, _: &str) -> bool {
        false
    }

    fn held(&self) -> &[usize] {
        &[]
    }

    fn barrier(&self) -> Expr {
        self.0.model.barrier()
    }
}

/// Whether `equation` is one that uses no nuisance, and so is just solved.
pub fn is_plain(model: &Model, equation: Option<&str>) -> Result<bool> {
    equation.map_or(Ok(false), |name| Ok(!model.asks_for_nuisance(model.equation(name)?)))
}

/// A plan is made for fixed sizes. One that follows the data is safe if a larger gives the same.
pub fn find(
    model: &Model,
    settings: &Truth,
    lengths: &Lengths,
    equation: Option<&str>,
) -> Result<Recipes> {
    let at = |sizes| at_sizes(model, settings, lengths, sizes, equation);
    let found = at(lengths.sizes.clone())?;
    let exprs = |(plain, weighted): &Recipes| -> Vec<Expr> {
        let of = |own: &Recipe| -> Vec<Expr> {
            let unknowns = own.unknowns.iter().flat_map(|unknown| unknown.exprs());
            own.equations.iter().cloned().chain(unknowns).collect()
        };
        [plain].into_iter().chain(weighted).flat_map(of).collect()
    };
    for name in lengths.open_names() {
        if !at(lengths.grown(name)).is_ok_and(|larger| exprs(&larger) == exprs(&found)) {
            return Err(super::super::sizes::must_be_fixed(name));
        }
    }
    Ok(found)
}

fn at_sizes(
    model: &Model,
    settings: &Truth,
    lengths: &Lengths,
    sizes: Sizes,
    equation: Option<&str>,
) -> Result<Recipes> {
    let lowering = AsWritten(Instance::new(model, &[settings], sizes)?);
    if let (Some(name), true) = (equation, is_plain(model, equation)?) {
        return Ok((Recipe::alone(model.equation(name)?.expr.clone()), None));
    }
    // The advice that comes with a refusal is about the options of `fit`.
    let plain = Recipe::of(&lowering, equation, Weights::Equal)
        .map_err(|error| Error::refusal(error.to_string()))?;
    let plain = plain.ok_or_else(|| {
        Error::refusal("no rule gives a formula for this model's orthogonal score, so there is no code to generate")
            .help("`fit` estimates it through a finite submodel, which it sizes from the data")
    })?;
    let weighted = equation.is_none().then(|| Recipe::with_weights(&lowering)).flatten();
    let finish = |mut recipe: Recipe| {
        without_scale(&mut recipe);
        recipe.equations = in_vectors(&lowering.0, lengths, &recipe.equations);
        recipe
    };
    Ok((finish(plain), weighted.map(finish)))
}

/// A constant variance only scales the equations.
fn without_scale(recipe: &mut Recipe) {
    let scales = recipe.unknowns.extract_if(.., |own| {
        matches!(own.goal, Goal::Variance { .. }) && own.name.callee().is_none()
    });
    let mut ones = Rewriter::replacing(scales.map(|own| (own.name, 1.0.into())));
    let goals = recipe.unknowns.iter_mut().flat_map(|own| own.goal.exprs_mut());
    for expr in recipe.equations.iter_mut().chain(goals) {
        *expr = ones.substitute(expr);
    }
}

/// Joins each run of equations that are the entries of a vector whose length follows the data.
fn in_vectors(instance: &Instance, lengths: &Lengths, mut rest: &[Expr]) -> Vec<Expr> {
    let (mut joined, mut algebra) = (vec![], Algebra::default());
    while let Some(first) = rest.first() {
        let mut run_along = |leader: &Expr| {
            let length = Size::of(leader.shape()).resolve(&instance.sizes)?;
            // The model never mentions the last entry of a stand-in, so the plan put it there.
            let vector = Rewriter::default().rewrite(rest.get(length - 1)?, &|_, node| {
                let (Op::Index(entry), [whole]) = (node.op(), node.args()) else { return None };
                (entry + 1 == length && lengths.leader(whole.shape()) == Some(leader))
                    .then(|| whole.clone())
            });
            let each = entries(instance, &vector);
            let agree = each.iter().zip(rest).all(|(a, b)| a == b || algebra.is_zero(&(a - b)));
            (each.len() == length && agree).then_some((vector, length))
        };
        let vectors = instance.model.with_role(Role::Observed).map(|own| &own.expr);
        let mut leaders = vectors.filter(|own| lengths.leader(own.shape()) == Some(own));
        let (equation, length) = leaders.find_map(&mut run_along).unwrap_or((first.clone(), 1));
        joined.push(equation);
        rest = &rest[length..];
    }
    joined
}
