//! Checks on a model as a whole, once every statement is lowered.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::assume::one_for_each_target;
use super::declare::moving_support;
use super::scope::twice;
use super::{Factor, Model, Named, guard};
use crate::diagnostic::{Error, Result, name_list};
use crate::expr::{Expr, Map, Role, nodes};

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
    let used: FxHashSet<Expr> = nodes(&model.assumptions(), |_| true).into_iter().collect();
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
    waiting: Vec<Factor>,
    condition: impl Fn(&Expr) -> Option<Expr>,
) -> Result<Vec<Factor>> {
    let mut owners = Owners::default();
    for (position, factor) in waiting.iter().enumerate() {
        for variable in &factor.variables {
            if let Some(first) = owners.of(variable).min() {
                let message = format!("`{}` is given two laws", variable.parts()[0].name());
                return Err(twice(message, &factor.span, &waiting[first].span));
            }
            owners.add(variable, position);
        }
    }
    let (mut unmet, mut children) = (vec![0; waiting.len()], vec![vec![]; waiting.len()]);
    for (position, factor) in waiting.iter().enumerate() {
        let conditions = factor.variables.iter().filter_map(&condition);
        let ends = factor.supports.iter().flat_map(|set| set.ends());
        let all =
            Expr::concat(conditions.chain(ends).chain(factor.given.iter().cloned()).collect());
        let is_own =
            |v: &Expr| owners.of(v).any(|own| own == position) && !factor.given.contains(v);
        for variable in all.variables().iter().filter(|v| v.is_random() && !is_own(v)) {
            for parent in owners.of(variable) {
                unmet[position] += 1;
                children[parent].push(position);
            }
        }
    }
    let mut ready: BTreeSet<usize> = (0..waiting.len()).filter(|&k| unmet[k] == 0).collect();
    let mut waiting: Vec<Option<Factor>> = waiting.into_iter().map(Some).collect();
    let mut ordered = vec![];
    while let Some(next) = ready.pop_first() {
        ordered.extend(waiting[next].take());
        for &child in &children[next] {
            unmet[child] -= 1;
            ready.extend((unmet[child] == 0).then_some(child));
        }
    }
    let left: Vec<Factor> = waiting.into_iter().flatten().collect();
    if left.is_empty() {
        return Ok(ordered);
    }
    const SHOWN: usize = 12;
    let names = name_list(left.iter().flat_map(|f| &f.variables).map(Expr::name));
    let error = Error::input(format!("the laws of {names} depend on each other in a circle"));
    let error = left.iter().take(SHOWN).fold(error, |error, factor| error.at(&factor.span));
    Err(error.help("state a joint law with `logdensity(a, b) = ...`"))
}

/// Which factors give the law of a variable, or of any part of it.
#[derive(Default)]
struct Owners {
    own: Map<usize>,
    /// By the vector whose entries they have.
    of_entries: Map<Vec<usize>>,
}

impl Owners {
    fn add(&mut self, variable: &Expr, factor: usize) {
        for part in variable.parts() {
            self.own.insert(part.clone(), factor);
            if let Some(vector) = part.args().first() {
                self.of_entries.entry(vector.clone()).or_default().push(factor);
            }
        }
    }

    fn of(&self, variable: &Expr) -> impl Iterator<Item = usize> {
        variable.parts().iter().flat_map(|part| {
            let wholes = part.args().iter().chain([part]).filter_map(|whole| self.own.get(whole));
            wholes.chain(self.of_entries.get(part).into_iter().flatten()).copied()
        })
    }
}

impl Model {
    /// Every expression that the model assumes something of.
    pub(crate) fn assumptions(&self) -> Vec<Expr> {
        let densities = self.factors.iter().map(|factor| &factor.log_density);
        let moments = self.restrictions.iter().map(|restriction| &restriction.expr);
        densities.chain(moments).chain(self.losses.iter().map(|loss| &loss.expr)).cloned().collect()
    }
}
