//! A model and an equation in, closed forms of its mean and of the derivatives of that mean out.

use super::Algebra;
use super::expectation::{Means, direction, is_smooth, slope_along};
use super::law::Existence;
use crate::expr::{Expr, Role, Size};
use crate::model::Model;

/// Constants that hold at every law in the model. Zero is proved where `is(0.0)` accepts one, and
/// `None` says nothing. Each has the equation's shape or, for a scalar equation, the nuisance's.
#[derive(Clone, Debug)]
pub struct Proof {
    pub mean: Option<Expr>,
    /// For each declared nuisance, the derivative in the value that is plugged in. In the second
    /// order, the pairs follow under names such as `mu, mu`.
    pub derivatives: Vec<(String, Option<Expr>)>,
}

pub fn prove(model: &Model, equation: &Expr, order: usize) -> Proof {
    let mut algebra = Algebra::default();
    let means = Means::new(&mut algebra, model);
    let equation = algebra.without_integrals(&means.written(equation));
    let mut prover = Prover { algebra, means, equation };
    let mean = prover.mean(&prover.equation.clone()).map(|mean| prover.shown(&mean));
    let nuisances: Vec<_> = model.with_role(Role::Nuisance).collect();
    let mut derivatives = vec![];
    for nuisance in &nuisances {
        derivatives.push((nuisance.name.clone(), prover.derivative(&[&nuisance.expr])));
    }
    derivatives
        .extend(model.with_role(Role::Function).map(|function| (function.name.clone(), None)));
    for (position, a) in nuisances.iter().enumerate().filter(|_| order >= 2) {
        for b in &nuisances[position..] {
            derivatives
                .push((format!("{}, {}", a.name, b.name), prover.derivative(&[&a.expr, &b.expr])));
        }
    }
    Proof { mean, derivatives }
}

struct Prover<'m> {
    algebra: Algebra,
    means: Means<'m>,
    equation: Expr,
}

impl Prover<'_> {
    fn mean(&mut self, expr: &Expr) -> Option<Expr> {
        self.means.overall(&mut self.algebra, expr)
    }

    fn shown(&mut self, constant: &Expr) -> Expr {
        match self.algebra.is_zero(constant) {
            true => Expr::from(0.0).broadcast(constant.shape()),
            false => self.algebra.tidy(constant),
        }
    }

    /// The derivative in each of `nuisances` in turn.
    fn derivative(&mut self, nuisances: &[&Expr]) -> Option<Expr> {
        self.algebra.charge(&self.equation)?;
        let mut seeds = vec![];
        for (serial, nuisance) in (1..).zip(nuisances) {
            let (written, along) = (self.means.written(nuisance), direction(nuisance, serial));
            let parts = written.parts().iter().enumerate();
            let rate = |i| {
                if written.parts().len() > 1 || written != **nuisance {
                    along.index(i)
                } else {
                    along.clone()
                }
            };
            seeds.push(parts.map(|(i, part)| (part.clone(), rate(i))).collect::<Vec<_>>());
        }
        let mean = self.by_slopes(&seeds).or_else(|| self.by_scores(&seeds))?;
        let mean = self.shown(&mean);
        match nuisances {
            _ if !mean.has(Role::Local) => Some(mean),
            // The mean is linear in the direction, whose coefficients are the derivative.
            [vector] if Size::of(mean.shape()).known() == Some(1) => {
                let slope = mean.total().gradient(&direction(vector, 1));
                let slope = self.means.written(&slope);
                Some(self.algebra.simplify(&slope)).filter(|slope| !slope.has(Role::Local))
            }
            _ => None,
        }
    }

    fn by_slopes(&mut self, seeds: &[Vec<(Expr, Expr)>]) -> Option<Expr> {
        let slope =
            seeds.iter().try_fold(self.equation.clone(), |expr, seed| along(&expr, seed))?;
        self.mean(&slope)
    }

    /// An equation with mean zero at all parameters has the derivative `-E[f t]`, jumps or not.
    fn by_scores(&mut self, seeds: &[Vec<(Expr, Expr)>]) -> Option<Expr> {
        let [seed] = seeds else { return None };
        let log_likelihood =
            self.means.log_likelihood.as_ref().filter(|_| self.means.has_fixed_support())?;
        let score = along(log_likelihood, seed)?;
        let mean =
            self.means.given_covariates(&mut self.algebra, &self.equation, Existence::Unknown)?;
        self.algebra.is_zero(&mean).then_some(())?;
        self.mean(&-(&self.equation * score))
    }
}

/// The derivative when each scalar or vector moves at its rate, unless that moves a jump.
fn along(expr: &Expr, seed: &[(Expr, Expr)]) -> Option<Expr> {
    let slope = |(parameter, rate): &(Expr, Expr)| {
        is_smooth(expr, parameter).then(|| slope_along(expr, parameter, rate))
    };
    seed.iter().map(slope).sum()
}
