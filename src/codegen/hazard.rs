//! A model with a hazard and an unknown function in; the systems of its partial likelihood out.

use super::CodegenOptions;
use super::plan::{Extras, Lowering, Plan};
use super::sizes::Lengths;
use super::system::{System, terms_of};
use super::tables::Value;
use super::vectors::{Block, entries};
use crate::derive::plan::proportional::{Clock, Proportional};
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Range, Role, Symbol};
use crate::{Model, Ties};

pub fn plan<'m>(model: &'m Model, options: &CodegenOptions) -> Result<Plan<'m>> {
    if options.equation.is_some() {
        return Err(Error::input(
            "`--equation` does not apply to a hazard with an unknown function",
        ));
    }
    let form = Proportional::find(model).filter(|form| !form.log_risk.has(Role::Function));
    let form = form.ok_or_else(|| {
        Error::refusal("code for a hazard with an unknown function needs a partial likelihood, and this one has none")
            .help("its only unknown function must be a baseline in time and strata that multiplies the rest")
            .help("`fit` estimates other hazards through a finite submodel, which it sizes from the data")
    })?;
    let lengths = Lengths::new(model, &model.settings("--set", &options.set)?)?;
    let lowering = Lowering { model, lengths: &lengths };
    let log_risk = lowering.scalar(&form.log_risk)?;
    // The template keeps this column after the observed ones.
    let (name, role, range) = ("weight".into(), Role::Observed, Range::REAL);
    let weight = Expr::variable(Symbol { name, role, shape: None, range, serial: 3 });
    let names = ("joint", "The log of the relative risk and its derivatives, all times a weight.");
    let joint = System::minimising(model, names, &(weight * &log_risk), &0.0.into());
    let is_linear = joint.slopes.is_empty();

    let Clock { time, event, entry } = form.clock.clone();
    let (is_late, varies) = (entry.is_some(), log_risk.contains(&time));
    let mut clock = vec![time, event, entry.unwrap_or(0.0.into())];
    for stratum in form.other_arguments() {
        clock.extend(entries(stratum, &lengths)?);
    }
    let used = [clock.clone(), vec![form.log_risk.clone()]].concat();
    let clock = terms_of(clock.into_iter().map(Block::scalar).collect());
    let names = ("clock", "The time, the event, the time of entry, and then the strata.");
    let rule = if options.ties == Ties::Efron { "Efron" } else { "Breslow" };
    let fields = vec![
        ("efron", Value::Truth(options.ties == Ties::Efron)),
        ("late", Value::Truth(is_late)),
        ("varies", Value::Truth(varies)),
    ];
    let extras = Extras {
        parts: vec!["finite", "hazard"],
        systems: vec![System::solving(names, clock, &0.0.into())],
        table: Some(("Hazard", fields)),
        notes: vec![
            format!("The solver maximises the partial likelihood, with {rule}'s rule for ties."),
            "Its standard errors are robust, from each row's score residual.".into(),
        ],
        routines: vec![],
    };
    let plan = Plan::around(&lowering, options, joint, used, Expr::concat(vec![]), extras)?;
    Ok(Plan { is_convex: is_linear, ..plan })
}
