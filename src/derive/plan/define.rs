//! A model's statements and a plan's names in; the loss that defines each unknown out.

use super::calls::score_of;
use super::recipe::{Goal, Link, Lowering, Unknown};
use crate::derive::{Learned, Loss, calls_of, is_function_of, only_call};
use crate::diagnostic::Result;
use crate::expr::{Expr, PieceKind, Real, Role, Unary};
use crate::model::{Form, Kind, Model, Variable};

/// The declared functions that some statement defines, each after those that its statement uses.
pub fn declared(lowering: &impl Lowering) -> Result<Vec<Unknown>> {
    let model = lowering.instance().model;
    let mut open: Vec<&Variable> =
        model.with_role(Role::Function).filter(|f| !lowering.is_given(&f.name)).collect();
    let mut found = vec![];
    while let Some(position) = (0..open.len()).find_map(|position| {
        let unknown = define(lowering, open[position], &open).transpose()?;
        found.push(unknown);
        Some(position)
    }) {
        open.remove(position);
    }
    found.into_iter().collect()
}

fn define(
    lowering: &impl Lowering,
    function: &Variable,
    open: &[&Variable],
) -> Result<Option<Unknown>> {
    let model = lowering.instance().model;
    let is_alone = |expr: &Expr| {
        open.iter().all(|f| expr.contains_call(&f.name) == (f.name == function.name))
            && !expr.has(Role::Latent)
    };
    if let Kind::Density { symmetric } = function.kind {
        let mut densities = model.factors.iter().map(|factor| &factor.log_density);
        let Some(call) =
            densities.find(|own| is_alone(own)).and_then(|own| only_call(&function.name, own))
        else {
            return Ok(None);
        };
        let name = score_of(&function.name, &lowering.scalar(&call.args()[0])?);
        let label = score_of(&function.name, &call.args()[0]).to_string();
        let (meaning, goal) = (Some("the density's score".into()), Goal::Score { symmetric });
        return Ok(Some(Unknown {
            label,
            meaning,
            name,
            link: Link::Identity,
            goal,
            is_profiled: false,
        }));
    }
    let (call, name) = (&function.expr, lowering.scalar(&function.expr)?);
    let is_own =
        |expr: &Expr| is_alone(expr) && only_call(&function.name, expr).as_ref() == Some(call);
    let laws = model.factors.iter().filter(|factor| !matches!(factor.form, Form::Hazard { .. }));
    let mut losses =
        laws.map(|law| -model.log_factor(law)).chain(model.losses.iter().map(|l| l.expr.clone()));
    let mut residuals = model
        .restrictions
        .iter()
        .flat_map(|r| r.expr.parts().iter().map(move |part| (part, &r.given)));
    let fits = |(expr, given): &(&Expr, &Vec<Expr>)| {
        is_own(expr) && expr.shape().is_none() && is_function_of(call, given)
    };
    let goal = if let Some(loss) = losses.find(is_own) {
        let value = lowering.scalar(&loss)?;
        Goal::Slope { slope: value.derivative(&name), value: Some(value) }
    } else if let Some((residual, given)) = residuals.find(fits) {
        let rate = residual.derivative(call);
        // A factor of the function that varies among the rows at one argument is its instrument.
        let instrument = match rate.contains(call) || !is_function_of(&rate, given) {
            true if is_function_of(&rate, given) => {
                rate.apply(Unary::Sign).replace(call, crate::law::typical(call.range()))
            }
            true => 1.0.into(),
            false => rate,
        };
        Goal::Slope { slope: lowering.scalar(&(instrument * residual))?, value: None }
    } else {
        return Ok(None);
    };
    let (label, link) = (call.to_string(), Link::onto(call.range()));
    Ok(Some(Unknown { label, meaning: None, name, link, goal, is_profiled: true }))
}

/// A function or a constant that a plan names after `earlier`.
pub fn named(lowering: &impl Lowering, item: &Learned, earlier: &[Learned]) -> Result<Unknown> {
    let (name, weight) = (lowering.scalar(&item.name)?, lowering.scalar(&item.weight)?);
    let is_constant = name.callee().is_none();
    let given = item.name.args().iter().map(Expr::to_string).collect::<Vec<_>>().join(", ");
    let weighted = if item.weight.is_random() { "weighted " } else { "" };
    let (goal, meaning) = match &item.goal {
        Loss::Variance { target } => {
            (Goal::Variance { target: lowering.scalar(target)? }, "the residual's variance".into())
        }
        Loss::Mean { target } => {
            let target = through_iterated_mean(item, target, earlier);
            let mean = lowering.scalar(target)?;
            let slope = weight.select(&weight * (&name - mean), 0.0);
            (Goal::Slope { slope, value: None }, format!("{weighted}E[{target} | {given}]"))
        }
        Loss::Representer { functional } => {
            let functional = lowering.scalar(functional)?;
            let goal = if is_constant
                || calls_of(&item.label(), std::slice::from_ref(&functional)) == [name.clone()]
            {
                Goal::Slope { slope: &weight * &name - functional.derivative(&name), value: None }
            } else {
                Goal::Representer { weight, functional }
            };
            (goal, "a Riesz representer".into())
        }
    };
    let link = if is_constant { Link::Identity } else { Link::onto(name.range()) };
    Ok(Unknown {
        label: item.name.to_string(),
        meaning: Some(meaning),
        name,
        link,
        goal,
        is_profiled: false,
    })
}

/// The mean of a finer conditional mean is that of its target. Learning it from the target keeps the
/// held-out rows, which the finer one's other folds have seen, out of it.
fn through_iterated_mean<'e>(item: &Learned, target: &'e Expr, earlier: &'e [Learned]) -> &'e Expr {
    let is_finer = |other: &&Learned| {
        let mut used = item.name.args().iter().chain([&item.weight]);
        other.name == *target
            && other.weight.is(1.0)
            && used.all(|own| is_function_of(own, target.args()))
    };
    match earlier.iter().find(is_finer).map(|other| &other.goal) {
        Some(Loss::Mean { target }) => target,
        _ => target,
    }
}

/// For the mean of a function of a latent variable, a working value. It depends on the outcomes only
/// through their sufficient statistic, and any value that does keeps a conditional score unbiased.
pub fn working_value(model: &Model, item: &Learned) -> Option<Expr> {
    let Loss::Mean { target } = &item.goal else { return None };
    let latent = model.free_latents().find(|z| target.contains(&z.expr))?;
    let (z, joint) =
        (&latent.expr, model.factors.iter().map(|own| model.log_factor(own)).sum::<Expr>());
    match &latent.set {
        Some(set) if z.range().low.is_finite() || z.range().high.is_finite() => {
            let is_unbounded = set.0.iter().any(|piece| piece.kind != PieceKind::Point);
            let prior =
                if is_unbounded { -z.pow(2.0).apply(Unary::Log1p) * 2.0 } else { 0.0.into() };
            Some(target.mean_over(z, set, &(joint + prior)))
        }
        // One Newton step towards the likeliest value, which for normal errors reaches it.
        _ => {
            let slope = joint.stable().derivative(z);
            Some(target.replace(z, (-&slope / slope.derivative(z)).replace(z, 0.0)))
        }
    }
}
