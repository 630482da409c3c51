//! The likelihood of what is observed, when the law of a latent variable is a nuisance.

use super::tangent::{Unknown, UnknownKind};
use crate::diagnostic::Result;
use crate::expr::{Expr, Real, Role, Unary};
use crate::law::World;
use crate::model::Factor;

/// The log-likelihood with its perturbations, and the unknown latent law if there is one. That law
/// is the truth's, tilted by a function of the latent variables and the covariates.
pub fn likelihood(world: &World) -> Result<(Option<Expr>, Option<Unknown>)> {
    let (model, instance) = (world.model(), &world.instance);
    let factors = world.model_factors();
    let is_stated =
        |variable: &Expr| factors.iter().any(|factor| factor.variables.contains(variable));
    let joint: Expr = factors.iter().map(|factor| model.log_factor(factor)).sum();
    let used = instance.symbolic(&joint).swap_remove(0).variables();
    let free: Vec<Expr> =
        used.iter().filter(|v| v.has(Role::Latent) && !is_stated(v)).cloned().collect();
    if free.is_empty() {
        return Ok((
            model
                .log_likelihood()
                .map(|whole| world.perturbed(&whole))
                .transpose()?
                .map(|mut l| l.swap_remove(0)),
            None,
        ));
    }
    let stages = world.stages(&free)?;
    let open: Vec<_> = stages.iter().filter(|stage| free.contains(&stage.variable)).collect();
    let prior: Expr = open.iter().map(|stage| stage.log_density.clone()).sum();
    let listed = factors.iter().flat_map(|factor| factor.given.iter().flat_map(Expr::variables));
    let mut arguments = free.clone();
    for variable in used.into_iter().chain(listed).chain(prior.variables()) {
        if variable.has(Role::Observed) && !is_stated(&variable) && !arguments.contains(&variable) {
            arguments.push(variable);
        }
    }
    let name = format!("law of {}", free.iter().map(Expr::name).collect::<Vec<_>>().join(", "));
    let tilted = prior + World::perturbation(&name, arguments.clone()).apply(Unary::Log1p);
    let mass = |inner: Expr| {
        open.iter().rev().fold(inner, |inner, stage| inner.log_mass(&stage.variable, &stage.set))
    };
    let whole = mass(model.without_latents(joint, &factors) + &tilted) - mass(tilted);
    Ok((
        Some(world.perturbed(&whole)?.swap_remove(0)),
        Some(Unknown { name, arguments, kind: UnknownKind::LatentLaw }),
    ))
}

/// The mean of a scalar given the likelihood's covariates, if the likelihood gives it.
pub fn modelled_mean(world: &World, scalar: &Expr) -> Option<Expr> {
    let factors: Vec<Factor> = world.model_factors();
    world.model().mean_under(&factors, scalar)
}
