//! A recipe in; its score as DoubleML's `psi_a*theta + psi_b`, in that package's predictions, out.
//!
//! DoubleML regresses an outcome and a treatment on covariates. A function of the recipe has a place
//! there if it is a conditional mean that those regressions give.

use super::super::plan::{Extras, Lowering};
use super::super::routine::Routine;
use super::super::tune::Tuner;
use super::meaning::Mean;
use crate::algebra::Algebra;
use crate::derive::plan::calls::orders;
use crate::derive::plan::recipe::Recipe;
use crate::expr::{Expr, Range, Rewriter, Role, nodes};
use crate::model::Model;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// `l_hat` and `m_hat` are the means of the outcome and of the treatment.
    PartiallyLinear,
    /// Also `g_hat`, the mean of the outcome less the target times the treatment.
    WithRemainder,
    /// `g_hat0` and `g_hat1` are the outcome's means in each arm, and `m_hat` is the propensity.
    Interactive,
}

struct Roles<'a> {
    class: Class,
    outcome: &'a Expr,
    treatment: &'a Expr,
    target: &'a Expr,
}

fn hat(name: &str) -> Expr {
    let symbol = crate::expr::Symbol {
        name: name.into(),
        role: Role::Observed,
        shape: None,
        range: Range::REAL,
        serial: 4,
    };
    Expr::variable(symbol)
}

/// Adds a function for each class of DoubleML that can hold the score.
pub fn add(model: &Model, recipe: &Recipe, extras: &mut Extras, lowering: &Lowering) {
    let ([equation], [target]) =
        (&recipe.equations[..], &model.parameters().collect::<Vec<_>>()[..])
    else {
        return;
    };
    if !recipe.has_interval || recipe.unknowns.is_empty() || target.expr.shape().is_some() {
        return;
    }
    let observed = model.with_role(Role::Observed).map(|own| &own.expr);
    let scalars: Vec<&Expr> = observed.filter(|own| own.shape().is_none()).collect();
    let classes = [
        (Class::PartiallyLinear, "plr", "DoubleMLPLR"),
        (Class::WithRemainder, "plr_with_g", "DoubleMLPLR"),
        (Class::Interactive, "irm", "DoubleMLIRM"),
    ];
    for (class, part, package) in classes {
        let pairs = scalars.iter().flat_map(|a| scalars.iter().map(move |b| (*a, *b)));
        let attempts = pairs.filter(|(a, b)| a != b).filter_map(|(outcome, treatment)| {
            let roles = Roles { class, outcome, treatment, target: &target.expr };
            Some((roles.elements(recipe, equation, lowering)?, roles))
        });
        // The target multiplies the treatment, and not the outcome.
        let Some((elements, roles)) =
            attempts.min_by_key(|(own, roles)| own[0].contains(roles.outcome))
        else {
            continue;
        };
        if class == Class::WithRemainder && !elements.iter().any(|own| own.contains(&hat("g_hat")))
        {
            continue;
        } else if class != Class::WithRemainder {
            let (outcome, treatment) = (roles.outcome, roles.treatment);
            extras.notes.push(String::new());
            extras.notes.push(format!(
                "Pass `score=doubleml_{part}_score` to {package}, with `{outcome}` as the outcome and `{treatment}` as the treatment."
            ));
        }
        let mut tuner = Tuner::new(&elements);
        extras.parts.push(part);
        extras.routines.push(Routine {
            name: format!("{part}_rows"),
            purpose: format!("The score for {package}, as `psi_a*{} + psi_b`.", target.name),
            fixed: vec![],
            columns: Some(roles.columns()),
            outputs: elements
                .iter()
                .zip(["psi_a", "psi_b"])
                .map(|(e, name)| (tuner.tune(e), name.into()))
                .collect(),
        });
    }
}

impl Roles<'_> {
    fn columns(&self) -> Vec<Expr> {
        let hats: &[&str] = match self.class {
            Class::PartiallyLinear => &["l_hat", "m_hat"],
            Class::WithRemainder => &["l_hat", "m_hat", "g_hat"],
            Class::Interactive => &["g_hat0", "g_hat1", "m_hat"],
        };
        [self.outcome.clone(), self.treatment.clone()]
            .into_iter()
            .chain(hats.iter().map(|name| hat(name)))
            .collect()
    }

    /// `psi_a` and `psi_b`.
    fn elements(&self, recipe: &Recipe, equation: &Expr, lowering: &Lowering) -> Option<[Expr; 2]> {
        (self.class != Class::Interactive || self.treatment.range().is_indicator()).then_some(())?;
        let all: Vec<Expr> =
            recipe.unknowns.iter().flat_map(|own| own.exprs()).chain([equation.clone()]).collect();
        let (mut known, mut covariates) = (vec![], None);
        for unknown in &recipe.unknowns {
            let arguments = unknown.name.args();
            let switch = arguments.iter().position(|own| own == self.treatment);
            let others: Vec<&Expr> =
                arguments.iter().filter(|own| *own != self.treatment).collect();
            let is_covariate = |own: &&Expr| {
                !own.has_parameters()
                    && !own.contains(self.outcome)
                    && !own.contains(self.treatment)
            };
            let first = covariates.get_or_insert_with(|| others.clone());
            let is_same =
                first.len() == others.len() && first.iter().all(|own| others.contains(own));
            (is_same && !others.is_empty() && others.iter().all(is_covariate)).then_some(())?;
            let Mean { target, weight } = Mean::of(unknown)?;
            let [target, weight] =
                [target, weight].map(|own| Rewriter::replacing(known.clone()).substitute(&own));
            for call in unknown.calls_in(&all) {
                let is_own = |(k, (a, b)): (usize, (&Expr, &Expr))| a == b || Some(k) == switch;
                let is_plain = orders(&call).iter().all(|&order| order == 0);
                (is_plain && call.args().iter().zip(arguments).enumerate().all(is_own))
                    .then_some(())?;
                let value = self.mean(&target, &weight, switch.map(|k| &call.args()[k]))?;
                known.push((call, value));
            }
        }
        let score = lowering.scalar(&Rewriter::replacing(known).substitute(equation)).ok()?;
        let is_there = |own: &Expr| !own.is_random() || self.columns().contains(own);
        let has_calls =
            nodes(std::slice::from_ref(&score), |_| true).iter().any(|own| own.callee().is_some());
        let is_served =
            score.variables().iter().all(is_there) && !has_calls && !score.has_integrals();
        (is_served && score.degree(self.target)? == 1).then_some(())?;
        Some([score.derivative(self.target), score.replace(self.target, 0.0)])
    }

    /// A mean given the covariates and, if there is an `arm`, that value of the treatment.
    fn mean(&self, target: &Expr, weight: &Expr, arm: Option<&Expr>) -> Option<Expr> {
        let (y, d, mut algebra) = (self.outcome, self.treatment, Algebra::default());
        let at = |expr: &Expr, outcome: Expr, treatment: Expr| {
            Rewriter::replacing([(y.clone(), outcome), (d.clone(), treatment)]).substitute(expr)
        };
        (target.degree(y)? <= 1 && !weight.contains(y)).then_some(())?;
        if self.class != Class::Interactive {
            let is_linear = target.degree(d)? <= 1 && !target.derivative(y).contains(d);
            (is_linear && weight.is(1.0) && arm.is_none()).then_some(())?;
            let is_remainder = self.class == Class::WithRemainder
                && algebra.is_zero(&(target - y + self.target * d));
            return Some(if is_remainder {
                hat("g_hat")
            } else {
                at(target, hat("l_hat"), hat("m_hat"))
            });
        }
        let in_arms = |expr: &Expr| {
            [("g_hat0", 0.0), ("g_hat1", 1.0)].map(|(name, arm)| at(expr, hat(name), arm.into()))
        };
        let ([off, on], [weight_off, weight_on]) = (in_arms(target), in_arms(weight));
        match arm {
            Some(arm) => (arm == d || arm.is(0.0) || arm.is(1.0)).then(|| arm.select(on, off)),
            None => {
                let (treated, control) =
                    (hat("m_hat") * weight_on, hat("m_hat").complement() * weight_off);
                Some(algebra.simplify(&((&treated * on + &control * off) / (treated + control))))
            }
        }
    }
}
