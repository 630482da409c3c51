//! An unknown density of an error that is independent of the covariates: subtract from each score
//! its mean given the error or, if the density is symmetric, the even part of that mean.

use super::super::iterated::Location;
use super::builder::Builder;
use super::{Draft, Structure};
use crate::expr::Expr;

pub fn draft(builder: &mut Builder) -> Option<Draft> {
    let model = builder.instance.model;
    let location = Location::of(model, &mut builder.means.algebra)?;
    let scores = builder.slopes(&model.factors[0].log_density);
    let mut equations = vec![];
    for score in builder.unsimplified_slopes(&model.factors[0].log_density) {
        let terms = builder
            .means
            .algebra
            .collect(&location.in_error(&score), &|atom| atom.contains(&location.error))?;
        let mut left = vec![];
        for (coefficient, monomial) in terms {
            let part = if location.is_symmetric {
                builder.simplify(&location.even_part(&monomial))
            } else {
                monomial.clone()
            };
            let mean = if part.is(0.0) {
                part.clone()
            } else {
                builder.mean(&1.0.into(), &coefficient, &[])
            };
            left.push(coefficient * monomial - mean * part);
        }
        let left = builder.simplify(&left.into_iter().sum::<Expr>());
        equations.push(location.in_outcome(&left));
    }
    Some(Draft::new(Structure::Density, equations, scores))
}
