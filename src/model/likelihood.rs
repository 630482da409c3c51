//! What a model's statements come to: a log-likelihood, and moments that have mean zero.

use super::{Factor, Form, Model, Restriction};
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Real, Role, Set, Unary, nodes};

/// The log of the integral of `exp(log_density)` over `variable`, where it exists.
pub(crate) fn integrate_out(model: &Model, log_density: &Expr, variable: &Expr, set: &Set) -> Expr {
    let mass = variable
        .parts()
        .iter()
        .rev()
        .fold(log_density.clone(), |inner, part| inner.log_mass(part, set));
    match model.condition(variable) {
        Some(condition) if log_density.contains(variable) => {
            condition.select(mass, model.where_false(condition, log_density))
        }
        Some(condition) => condition.select(mass, log_density),
        None => mass,
    }
}

impl Factor {
    /// Each restriction on the arguments of a named distribution that might fail: an expression
    /// that is not zero where it does, and the restriction in words.
    pub fn violations(&self) -> Vec<(Expr, String)> {
        let Form::Named { distribution, arguments, .. } = &self.form else { return vec![] };
        let violation =
            |(&(name, domain), argument): (&(&str, super::distribution::Domain), &Expr)| {
                let wording =
                    format!("the `{name}` of `{}` must be {}", distribution.name, domain.wording());
                (domain.violation(&argument.stable()), wording)
            };
        distribution
            .parameters
            .iter()
            .zip(arguments)
            .map(violation)
            .filter(|v| !v.0.is(0.0))
            .collect()
    }

    /// Whether it is up to the user that the density integrates to one.
    pub fn needs_mass_check(&self) -> bool {
        match &self.form {
            Form::Named { whole, arguments, .. } => {
                let are_probabilities =
                    self.variables[0].shape().is_none() && arguments[0].shape().is_some();
                !whole || are_probabilities
            }
            form => matches!(form, Form::Stated),
        }
    }
}

impl Model {
    /// The log of the total mass of a density as it is stated.
    pub(crate) fn log_mass(&self, factor: &Factor) -> Expr {
        let stated = self.only_where_present(factor, &factor.log_density.total());
        let variables = factor.variables.iter().zip(&factor.supports).rev();
        variables.fold(stated, |inner, (variable, set)| integrate_out(self, &inner, variable, set))
    }

    /// One factor's term in the log-likelihood.
    pub(crate) fn log_factor(&self, factor: &Factor) -> Expr {
        let stated = factor.log_density.total();
        match &factor.form {
            Form::Unnormalised => self.only_where_present(factor, &stated) - self.log_mass(factor),
            Form::Hazard { entry } => {
                let (time, event) = (&factor.variables[0], &factor.variables[1]);
                let at_risk = Set::interval(entry.clone().unwrap_or(0.0.into()), time);
                self.only_where_present(
                    factor,
                    &(event * &stated - stated.log_mass(time, &at_risk).exp()),
                )
            }
            _ => self.only_where_present(factor, &stated),
        }
    }

    /// The log-likelihood of one row, with the latent variables that have laws integrated out.
    pub(crate) fn log_likelihood(&self) -> Option<Expr> {
        let joint =
            self.factors.iter().map(|factor| self.log_factor(factor)).reduce(|a, b| a + b)?;
        Some(self.without_latents(joint, &self.factors))
    }

    /// Integrates out the latent variables of `factors`.
    pub(crate) fn without_latents(&self, joint: Expr, factors: &[Factor]) -> Expr {
        let variables =
            factors.iter().flat_map(|factor| factor.variables.iter().zip(&factor.supports));
        let latents = variables.rev().filter(|(variable, _)| variable.has(Role::Latent));
        latents.fold(joint, |inner, (variable, set)| integrate_out(self, &inner, variable, set))
    }

    /// 0 in a row where every distribution's arguments are allowed, and minus infinity elsewhere.
    /// Some log-densities are finite outside their domain, so a search must add this to them.
    pub(crate) fn barrier(&self) -> Expr {
        let violations = |factor| {
            Factor::violations(factor)
                .into_iter()
                .map(move |v| self.only_where_present(factor, &v.0))
        };
        let count: Expr =
            self.factors.iter().flat_map(violations).filter(|v| !v.has(Role::Latent)).sum();
        count.apply(Unary::Frozen).select(f64::NEG_INFINITY, 0.0)
    }

    /// What `fit` minimises, if the model is only a likelihood or only a loss.
    pub(crate) fn objective(&self) -> Option<Expr> {
        match (self.log_likelihood(), self.losses.as_slice()) {
            _ if !self.restrictions.is_empty() => None,
            (Some(log_likelihood), []) => Some(-log_likelihood),
            (None, [loss]) => Some(loss.expr.clone()),
            _ => None,
        }
    }

    /// The gradient of a scalar in each declared parameter that it contains, in stable form.
    pub(crate) fn gradients(&self, scalar: &Expr) -> Vec<Expr> {
        let scalar = scalar.stable();
        self.parameters()
            .filter(|p| scalar.contains(&p.expr))
            .map(|p| scalar.gradient(&p.expr))
            .collect()
    }

    /// The unconditional restrictions and the gradients of the losses, each a scalar or a vector.
    pub(crate) fn moments(&self) -> Vec<Expr> {
        self.unconditional().map(|restriction| self.reduced(&restriction)).collect()
    }

    /// Where the likelihood gives the law of an unconditional moment's variables given its
    /// covariates, its conditional mean, which says the same with less noise.
    pub(crate) fn reduced(&self, restriction: &Restriction) -> Expr {
        let mean = restriction.given.is_empty().then(|| self.conditional_mean(&restriction.expr));
        mean.flatten().unwrap_or_else(|| restriction.expr.clone())
    }

    fn unconditional(&self) -> impl Iterator<Item = Restriction> {
        let stated = self
            .restrictions
            .iter()
            .filter(|r| r.given.is_empty())
            .map(|r| (r.expr.clone(), &r.span));
        let gradients = self
            .losses
            .iter()
            .flat_map(|loss| self.gradients(&loss.expr).into_iter().map(|g| (g, &loss.span)));
        stated.chain(gradients).map(|(expr, span)| Restriction {
            expr,
            given: vec![],
            span: span.clone(),
        })
    }

    /// Every restriction, the conditional ones first. A loss restricts its slope in each unknown
    /// function, given that function's arguments.
    pub(crate) fn all_restrictions(&self) -> Result<Vec<Restriction>> {
        let mut all: Vec<Restriction> =
            self.restrictions.iter().filter(|r| !r.given.is_empty()).cloned().collect();
        for loss in &self.losses {
            let mut calls = nodes(std::slice::from_ref(&loss.expr), |_| true);
            calls.retain(|node| node.callee().is_some());
            for call in calls {
                if self.declaration(&call).is_none_or(|function| function.expr != call) {
                    let error = Error::input(
                        "a loss can call an unknown function only at its declared arguments",
                    );
                    return Err(error.at(&loss.span));
                }
                let (expr, given) = (loss.expr.stable().derivative(&call), call.args().to_vec());
                all.push(Restriction { expr, given, span: loss.span.clone() });
            }
        }
        Ok(all.into_iter().chain(self.unconditional()).collect())
    }

    /// The mean of `moment` given the covariates under the model's own likelihood, as integrals in
    /// the graph, if the likelihood gives it.
    pub(crate) fn conditional_mean(&self, moment: &Expr) -> Option<Expr> {
        self.mean_under(&self.factors, moment)
    }

    /// The same under `factors`, which may be the model's own in scalars.
    pub(crate) fn mean_under(&self, factors: &[Factor], moment: &Expr) -> Option<Expr> {
        let known = factors.iter().flat_map(|factor| factor.variables.iter().chain(&factor.given));
        let known = Expr::concat(known.cloned().collect());
        let is_smooth = crate::expr::jumps(std::slice::from_ref(moment))
            .iter()
            .all(|j| !j.switch.has_parameters());
        if !is_smooth || !moment.variables().iter().all(|v| !v.is_random() || known.contains(v)) {
            return None;
        }
        let mut mean = moment.clone();
        for factor in factors.iter().rev() {
            let mut log_weight = factor.log_density.total();
            if factor.variables.iter().any(|variable| mean.contains(variable)) {
                let is_plain =
                    factor.variables.iter().all(|variable| self.condition(variable).is_none());
                (is_plain && !matches!(factor.form, Form::Hazard { .. })).then_some(())?;
                for (variable, set) in factor.variables.iter().zip(&factor.supports).rev() {
                    mean = mean.mean_over(variable, set, &log_weight);
                    log_weight = log_weight.log_mass(variable, set);
                }
            }
        }
        (!mean.has(Role::Latent)).then_some(mean)
    }
}
