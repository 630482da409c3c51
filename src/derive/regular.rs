//! The conditions under which scores mean what they should, as far as they can be verified at a law.

use super::system::{Moments, System};
use super::tangent::Directions;
use crate::diagnostic::{Error, Result, name_list, number};
use crate::expr::{Expr, Real, Role, Unary, jumps};
use crate::law::{Goal, Rule, Sample, World, glance};

/// Refuses a density whose support, or a jump in which, moves with a parameter.
pub fn check_continuity(system: &System, rule: &Rule) -> Result<()> {
    let world = system.world;
    for factor in world.model_factors() {
        let log_density = world.perturbed(&factor.log_density)?;
        let moving = |switch: &Expr| {
            let names =
                switch.variables().into_iter().filter(Expr::has_parameters).map(|v| v.name());
            name_list(names.chain(switch.has(Role::Function).then(|| "an unknown function".into())))
        };
        let refuse = |what: &str, switch: &Expr| {
            Err(Error::refusal(format!(
                "the model is not regular: {what} depends on {}",
                moving(switch)
            ))
            .at(&factor.span)
            .help("such a parameter has no score, and is estimated faster than the root of n"))
        };
        let all: Vec<_> = jumps(&log_density)
            .into_iter()
            .filter(|jump| jump.switch.has_parameters() && jump.switch.is_random())
            .collect();
        for jump in &all {
            let sides = World::unperturbed(&jump.sides(&log_density[0]));
            if sides
                .iter()
                .flat_map(Expr::terms)
                .any(|term| term.value() == Some(f64::NEG_INFINITY))
            {
                return refuse("its support", &jump.switch);
            }
        }
        if !all.is_empty() {
            glance(rule, &Goal::to(1.0), &|sample| {
                for (jump, share, surface) in sample.surfaces(&log_density)? {
                    let [below, above] = jump.sides(&log_density[0]);
                    let gap =
                        surface.sums(&[(above - below).apply(Unary::Tanh) * share], &[])?.size[0];
                    if gap > 1e-7 * surface.weights().iter().sum::<f64>() {
                        return refuse("the place of a jump in its density", &jump.switch);
                    }
                }
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// What must be zero, each relative to its natural size: the mean of each parameter's score and
/// then, for each target, its information plus its expected second derivative.
pub fn identities(system: &System, sample: &Sample, moments: &Moments) -> Result<Vec<f64>> {
    let Some(likelihood) = system.likelihood.as_ref().filter(|_| system.has_plain_scores()) else {
        return Ok(vec![]);
    };
    let parameters = &moments.directions.parameters;
    let relative =
        |value: f64, size: f64| if size > 0.0 && size.is_finite() { value / size } else { 0.0 };
    let mut identities: Vec<f64> = (0..parameters.len())
        .map(|k| relative(moments.mean[k], moments.variance[(k, k)].sqrt()))
        .collect();
    // An integral in each row makes this too dear, and `check` still does it.
    if !likelihood.has_integrals() {
        for (k, target) in
            parameters.iter().enumerate().take(system.world.instance.target_count().min(3))
        {
            let only = Directions { parameters: vec![target.clone()], bases: vec![] };
            let slopes =
                only.mean_slopes(sample, &[likelihood.derivative(target)], &[vec![1.0.into()]])?;
            let information = moments.variance[(k, k)];
            identities.push(relative(
                slopes[0].mean[0] + information,
                slopes[0].size[0].max(information),
            ));
        }
    }
    Ok(identities)
}

/// `errors` are those of `identities`.
pub fn check_moments(
    system: &System,
    moments: &Moments,
    identities: &[f64],
    errors: &[f64],
) -> Result<()> {
    let parameters = &system.world.instance.parameters;
    if let Some(index) = (0..moments.mean.len()).find(|&k| !moments.variance[(k, k)].is_finite()) {
        let problem = if moments.variance[(index, index)].is_nan() {
            "is not a number somewhere"
        } else {
            "has infinite variance"
        };
        return Err(match (system.owner(moments, index), parameters.get(index)) {
            (Some(residual), _) => Error::refusal(format!(
                "this restriction {problem} under the truth: it is not square-integrable"
            ))
            .at(&residual.span),
            (_, Some(p)) => Error::refusal(format!(
                "the model is not regular: the score of `{}` {problem}",
                p.expr.name()
            ))
            .at(&p.span),
            _ => Error::refusal(format!("the model is not regular: a nuisance score {problem}")),
        });
    }
    for (index, (identity, error)) in identities.iter().zip(errors).enumerate() {
        if identity.abs() > 1e-6 + 5.0 * error {
            let parameter = &parameters[index % parameters.len()];
            let name = parameter.expr.name();
            let failure = match index < parameters.len() {
                true => {
                    format!("the score of `{name}` has mean {}, not 0", number(moments.mean[index]))
                }
                false => format!("the two forms of the information of `{name}` disagree"),
            };
            let error =
                Error::refusal(format!("the model is not regular: {failure}")).at(&parameter.span);
            return Err(error.help(
                "this happens when the support, or a jump in the density, moves with the parameter",
            ));
        }
    }
    Ok(())
}
