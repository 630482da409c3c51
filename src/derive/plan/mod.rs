//! The symbolic route for infinite-dimensional nuisance: a model in, a [`Plan`] out.
//!
//! Each rule looks only at the structure of the graph. A plan is free of any law: it names the
//! conditional expectations that it needs, which `derive` evaluates at a truth and `fit` learns.

mod builder;
pub mod calls;
mod define;
mod density;
mod functional;
mod latent;
mod pointwise;
pub mod proportional;
pub mod recipe;
mod restricted;

use super::learned::Learned;
use crate::expr::{Expr, Role};
use crate::model::Instance;
use builder::Builder;
pub use builder::entries;

/// Which structure gave a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Structure {
    /// Functions of covariates enter a likelihood at one point each.
    Pointwise,
    /// One conditional restriction, with functions of what it is given.
    Restricted,
    /// The same times each thing that it is given, which can make spare equations.
    Instrumented,
    /// Moments that are functionals of regressions.
    Functional,
    /// An unknown density of an error that is independent of the covariates.
    Density,
    /// Functions enter a hazard at one point each.
    Hazard,
    /// A latent variable of unknown law has a sufficient statistic.
    Latent,
}

/// How a conditional restriction is weighted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weights {
    /// By its inverse conditional variance, which is efficient.
    Learned,
    /// Equally, which is efficient if that variance is constant.
    Equal,
    /// Equally, and by what it is given rather than by learned instruments. Weak ones that are learned
    /// on the other folds tie the folds together, which a test cannot allow for.
    Stated,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub structure: Structure,
    /// The functions and constants that the plan names, each using only those before it.
    pub learned: Vec<Learned>,
    /// Scalars with mean zero that no unknown function moves to first order, in the model's own
    /// vector notation. There is one for each entry of each finite parameter, targets first; for
    /// [`Structure::Functional`], one for each unconditional moment.
    pub equations: Vec<Expr>,
    /// For a hazard, what is integrated against its martingale to give each equation.
    pub integrands: Vec<Expr>,
    /// The raw score of each entry of each finite parameter, where there is a likelihood.
    pub scores: Vec<Expr>,
    /// How many of `learned` the equations use. The rest are constants that only `efficient` does.
    pub needed: usize,
    /// The efficient score of each target entry.
    pub efficient: Vec<Expr>,
}

/// What a rule gives.
struct Draft {
    structure: Structure,
    equations: Vec<Expr>,
    integrands: Vec<Expr>,
    scores: Vec<Expr>,
}

impl Draft {
    fn new(structure: Structure, equations: Vec<Expr>, scores: Vec<Expr>) -> Self {
        Self { structure, equations, integrands: vec![], scores }
    }
}

/// The plan of a model with infinite-dimensional nuisance, if some rule applies.
pub fn plan(instance: &Instance, weights: Weights) -> Option<Plan> {
    let (model, mut builder) = (instance.model, Builder::new(instance));
    let has_restrictions = !model.restrictions.is_empty() || !model.losses.is_empty();
    let draft = if has_restrictions {
        restricted::draft(&mut builder, weights)?
    } else if model.with_role(Role::Latent).next().is_some() {
        latent::draft(&mut builder)?
    } else {
        density::draft(&mut builder).or_else(|| pointwise::draft(&mut builder))?
    };
    let Draft { structure, equations, integrands, scores } = draft;
    let needed = builder.learned.len();
    let efficient = match structure {
        Structure::Functional => functional::scores(&mut builder, &equations),
        _ => equations.clone(),
    };
    let efficient = match structure {
        Structure::Instrumented => vec![],
        _ => builder.without_finite_nuisance(efficient),
    };
    Some(Plan {
        structure,
        learned: builder.learned,
        equations,
        integrands,
        scores,
        needed,
        efficient,
    })
}

/// An unbiased equation made orthogonal to the unknown functions: the names that this needs, and
/// its components.
pub fn repair(instance: &Instance, equation: &Expr) -> Option<(Vec<Learned>, Vec<Expr>)> {
    let mut builder = Builder::new(instance);
    let facts = builder.means.facts.clone();
    let definers = functional::definers(&builder, &facts, false);
    let components = entries(instance, equation)
        .into_iter()
        .map(|component| functional::corrected(&mut builder, &component, &definers));
    let components = components.collect::<Option<Vec<Expr>>>()?;
    (!Expr::concat(components.clone()).has(Role::Nuisance)).then_some((builder.learned, components))
}
