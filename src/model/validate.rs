//! Checks on a model as a whole, once every statement is lowered.

use super::assume::one_for_each_target;
use super::declare::moving_support;
use super::scope::twice;
use super::{Factor, Model, Named, guard};
use crate::diagnostic::{Error, Result, name_list};
use crate::expr::{Expr, Role, nodes};

pub(super) fn validate(mut model: Model) -> Result<Model> {
    if model.with_role(Role::Target).next().is_none() {
        let error = Error::input(format!("{} declares no target", model.source.name));
        return Err(error.help("name the parameter of interest, as in `target theta`"));
    }
    if model.factors.is_empty() && model.restrictions.is_empty() && model.losses.is_empty() {
        let error = Error::input(format!("{} assumes nothing about the data", model.source.name));
        return Err(error.help(
            "add a law `y ~ ...`, a `logdensity`, a moment `E[...] = 0` or `minimize E[...]`",
        ));
    }
    unique_names(&model.equations, "equation")?;
    unique_names(&model.reports, "report")?;
    for (position, truth) in model.truths.iter().enumerate() {
        if let Some(first) = model.truths[..position].iter().find(|other| other.name == truth.name)
        {
            let error = twice("two truths have the same name".into(), &truth.span, &first.span);
            return Err(error.help("name each, as in `truth skewed { ... }`"));
        }
    }
    for equation in &model.equations {
        let rule = one_for_each_target(&model, equation);
        model.scope.require(rule)?;
    }
    what_each_may_use(&model)?;
    model.factors = in_order(std::mem::take(&mut model.factors), |variable| {
        model.condition(variable).cloned()
    })?;
    guard::check_all(&model)?;
    every_target_is_used(&model)?;
    Ok(model)
}

fn unique_names(list: &[Named], what: &str) -> Result<()> {
    for (position, item) in list.iter().enumerate() {
        if let Some(first) = list[..position].iter().find(|other| other.name == item.name) {
            return Err(twice(
                format!("the {what} `{}` is defined twice", item.name),
                &item.span,
                &first.span,
            ));
        }
    }
    Ok(())
}

fn what_each_may_use(model: &Model) -> Result<()> {
    let asked = model.equations.iter().chain(&model.losses).map(|item| (&item.expr, &item.span));
    for (expr, span) in asked.chain(model.restrictions.iter().map(|r| (&r.expr, &r.span))) {
        if let Some(latent) = expr.variables().iter().find(|v| v.has(Role::Latent)) {
            let error = Error::input(format!(
                "`{}` is latent, so this cannot be computed from data",
                latent.name()
            ));
            return Err(error.at(span));
        }
    }
    for report in &model.reports {
        if report.expr.is_random() || report.expr.has(Role::Function) {
            let error =
                Error::input("a report can use only targets, finite nuisances and constants")
                    .at(&report.span);
            return Err(
                error.help("to estimate an average, make it a target: `E[... - average] = 0`")
            );
        }
    }
    for factor in &model.factors {
        let mut ends = factor.supports.iter().flat_map(|set| set.ends());
        if let Some(end) = ends.find(|end| end.has_parameters()) {
            return Err(moving_support(&end, &factor.span));
        }
    }
    Ok(())
}

fn every_target_is_used(model: &Model) -> Result<()> {
    let used = nodes(&model.assumptions(), |_| true);
    for target in model.with_role(Role::Target) {
        if !target.expr.parts().iter().any(|part| used.contains(part)) {
            let message = format!(
                "`{}` is not identified: nothing that the model assumes depends on it",
                target.name
            );
            return Err(Error::refusal(message)
                .at(&target.span)
                .help("an `equation` is a candidate to check, and assumes nothing"));
        }
    }
    Ok(())
}

/// Puts each factor after those of the variables that it is conditional on.
pub(crate) fn in_order(
    mut waiting: Vec<Factor>,
    condition: impl Fn(&Expr) -> Option<Expr>,
) -> Result<Vec<Factor>> {
    let defines = |factor: &Factor, variable: &Expr| {
        factor
            .variables
            .iter()
            .flat_map(Expr::parts)
            .any(|own| own.contains(variable) || variable.contains(own))
    };
    for (position, factor) in waiting.iter().enumerate() {
        for (index, variable) in factor.variables.iter().enumerate() {
            let repeated = factor.variables[..index].contains(variable).then_some(factor);
            if let Some(first) =
                waiting[..position].iter().find(|other| defines(other, variable)).or(repeated)
            {
                let name = variable.parts()[0].name();
                return Err(twice(
                    format!("`{name}` is given two laws"),
                    &factor.span,
                    &first.span,
                ));
            }
        }
    }
    let parents = |factor: &Factor| {
        let conditions = factor.variables.iter().filter_map(&condition);
        let ends = factor.supports.iter().flat_map(|set| set.ends());
        let all =
            Expr::concat(conditions.chain(ends).chain(factor.given.iter().cloned()).collect());
        let is_own = |v: &Expr| defines(factor, v) && !factor.given.contains(v);
        all.variables().into_iter().filter(|v| v.is_random() && !is_own(v)).collect::<Vec<_>>()
    };
    let mut ordered = vec![];
    while !waiting.is_empty() {
        let is_ready = |factor: &Factor| {
            !parents(factor).iter().any(|v| waiting.iter().any(|f| defines(f, v)))
        };
        match waiting.iter().position(is_ready) {
            Some(next) => ordered.push(waiting.remove(next)),
            None => {
                let names = name_list(waiting.iter().flat_map(|f| &f.variables).map(Expr::name));
                let error =
                    Error::input(format!("the laws of {names} depend on each other in a circle"));
                let error = waiting.iter().fold(error, |error, factor| error.at(&factor.span));
                return Err(error.help("state a joint law with `logdensity(a, b) = ...`"));
            }
        }
    }
    Ok(ordered)
}

impl Model {
    /// Every expression that the model assumes something of.
    pub(crate) fn assumptions(&self) -> Vec<Expr> {
        let densities = self.factors.iter().map(|factor| &factor.log_density);
        let moments = self.restrictions.iter().map(|restriction| &restriction.expr);
        densities.chain(moments).chain(self.losses.iter().map(|loss| &loss.expr)).cloned().collect()
    }
}
