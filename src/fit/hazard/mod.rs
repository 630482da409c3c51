//! A model with a hazard and an unknown function, and a table, in; a [`Fit`] out.
//!
//! Where `form` finds a baseline that multiplies the rest of the hazard, `profile` maximises the
//! partial likelihood. Every other unknown function is replaced by the finite `submodel`.

mod form;
mod partial;
mod profile;
mod risk_sets;
mod spans;
mod submodel;

use super::basis::{Basis, Design};
use super::task::Task;
use super::{Fit, FitOptions, inference, joint};
pub use crate::derive::plan::proportional::has_unknown_hazard as applies;
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Role};
use crate::{Data, Model};
use form::{Clock, Proportional};
use submodel::Submodel;

/// How a partial likelihood treats events at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ties {
    /// The tied rows leave the risk set by equal shares
    #[default]
    Efron,
    /// Each tied event meets the whole risk set
    Breslow,
}

pub fn fit(model: &Model, data: &Data, options: &FitOptions) -> Result<Fit> {
    if options.equation.is_some() || !options.given.is_empty() {
        return Err(Error::input(
            "`--given` and `--equation` do not apply to a hazard with an unknown function",
        )
        .help("declare a value from elsewhere `known`, or write the function into the hazard"));
    }
    let mut task = Task::new(model, data, options)?;
    require_events(&task)?;
    let mut form = Proportional::find(model);
    if let Some(found) = &form
        && !found.has_discrete_strata(&task)?
    {
        form = None;
    }
    let baseline = form.as_ref().and_then(|form| model.declaration(&form.baseline));
    let others: Vec<_> = (model.with_role(Role::Function))
        .filter(|function| baseline.is_none_or(|baseline| baseline.name != function.name))
        .collect();
    if let Some(form) = form.as_ref().filter(|_| others.is_empty()) {
        let estimator = profile::estimate(&mut task, form)?;
        return inference::summarise(&task, estimator);
    }

    let (submodel, first_read_s) = (Submodel::new(&task, &others)?, task.frame.read_s);
    drop(task);
    let mut task = Task::new(&submodel.model, data, options)?;
    let estimator = match Proportional::find(&submodel.model).filter(|_| form.is_some()) {
        Some(form) => profile::estimate(&mut task, &form)?,
        None => {
            submodel.model.require_finite()?;
            if submodel.model.objective().is_none() {
                return Err(Error::input(
                    "`fit` cannot join a restriction or a loss to a hazard with an unknown function",
                ));
            }
            let graphs = task.condition(&Expr::concat(submodel.graphs(&task).into()))?;
            task.graphs.objective = Some(graphs.parts()[0].clone());
            task.graphs.barrier = graphs.parts()[1].clone();
            joint::estimate(&task)?
        }
    };
    let mut fit = inference::summarise(&task, estimator)?;
    fit.timing.read_s += first_read_s;
    Ok(submodel.without_coefficients(fit))
}

fn require_events(task: &Task) -> Result<()> {
    for factor in &task.instance.model.factors {
        if let Some(Clock { event, .. }) = Clock::of(factor)
            && !task.column(&event)?.contains(&1.0)
        {
            let message = format!("there are no events: `{}` is 0 in every row", event.name());
            return Err(Error::refusal(message)
                .at(&factor.span)
                .help("1 marks an event, and 0 a censored time"));
        }
    }
    Ok(())
}

impl Task<'_> {
    /// Changes to working parameters that suit `expr`, and writes it in them.
    fn condition(&mut self, expr: &Expr) -> Result<Expr> {
        let start = self.declared(&self.start);
        let (uniforms, rows) = (self.uniforms(&start), self.frame.rows());
        let design = Design { inputs: &self.inputs, uniforms: &uniforms, rows, least_share: 1e-3 };
        let may_mix = |j: usize| !self.domain.is_bounded(j);
        self.basis = Basis::new(std::slice::from_ref(expr), self.parameters(), may_mix, &design)?;
        self.start = self.basis.working(start);
        Ok(self.basis.rewriter().substitute(expr))
    }

    /// The values of a scalar in the observed names, without a copy if it is one of them.
    fn column(&self, expr: &Expr) -> Result<std::borrow::Cow<'_, [f64]>> {
        match self.frame.leaves.iter().position(|leaf| leaf == expr) {
            Some(column) => Ok(self.frame.columns[column][..].into()),
            None => Ok(self.frame.evaluate(expr, &[])?.into()),
        }
    }
}
