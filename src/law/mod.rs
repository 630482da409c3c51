//! One law of a model, as weighted rows.
//!
//! A [`World`] is a model at a truth. Its variables are integrated one conditional [`Stage`] at a
//! time by a [`Rule`], which [`settle`] refines until what the caller computes stops changing.

mod basis;
mod branch;
mod empirical;
mod ladder;
mod mass;
mod rows;
mod rule;
mod sample;
mod stage;
mod world;

pub use basis::{Basis, Sieve};
pub use empirical::{CovariateSource, Covariates};
pub use ladder::{Goal, Method, Quantity, SIEVE_LEVELS, Settled, glance, settle};
pub use mass::{check_mass, typical};
pub use rule::Rule;
pub use sample::Sample;
pub use stage::Stage;
pub use world::{World, constant_law};
