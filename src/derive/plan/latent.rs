//! A latent variable of unknown law, for which a statistic `T` of the outcomes is complete and
//! sufficient: subtract from the score its mean given `T` and the covariates.

use super::builder::Builder;
use super::{Draft, Structure};
use crate::expr::{Expr, PieceKind, Rewriter, Role};
use crate::law::typical;
use crate::model::{Factor, Form};

/// The most combinations of discrete outcomes that are written out.
const MOST_OUTCOMES: usize = 16;

pub fn draft(builder: &mut Builder) -> Option<Draft> {
    let (instance, model) = (builder.instance, builder.instance.model);
    let [latent] = model.with_role(Role::Latent).collect::<Vec<_>>()[..] else { return None };
    let is_plain =
        |f: &Factor| !matches!(f.form, Form::Hazard { .. }) && !f.log_density.has(Role::Function);
    (latent.expr.shape().is_none()
        && model.free_latents().count() == 1
        && model.factors.iter().all(is_plain))
    .then_some(())?;
    let in_scalars = |factor: &Factor| match factor
        .variables
        .iter()
        .all(|variable| variable.shape().is_none())
    {
        true => vec![factor.clone()],
        false => instance.scalar_factors(factor),
    };
    let factors: Vec<Factor> = model.factors.iter().flat_map(in_scalars).collect();
    let outcomes: Vec<Expr> = factors.iter().flat_map(|factor| factor.variables.clone()).collect();
    let is_outcome = |atom: &Expr| outcomes.iter().any(|outcome| atom.contains(outcome));
    let (z, joint) =
        (&latent.expr, factors.iter().map(|factor| model.log_factor(factor)).sum::<Expr>());

    // The outcomes must meet the latent variable in one product.
    let mut meetings = builder.means.algebra.collect(&joint.derivative(z), &is_outcome)?;
    meetings.retain(|(_, monomial)| is_outcome(monomial));
    let common = meetings
        .first()
        .map(|first| first.0.clone())
        .filter(|first| first.contains(z))
        .unwrap_or(1.0.into());
    let statistic = builder.simplify(
        &meetings.iter().map(|(coefficient, monomial)| coefficient / &common * monomial).sum(),
    );
    (!statistic.contains(z) && is_outcome(&statistic)).then_some(())?;
    let covariates = model
        .with_role(Role::Observed)
        .map(|v| v.expr.clone())
        .filter(|v| !is_outcome(v) && !outcomes.iter().any(|o| o.contains(v)));
    let given: Vec<Expr> =
        [statistic.clone()].into_iter().chain(covariates.filter(|v| joint.contains(v))).collect();

    // Given the statistic the outcomes' law is free of the latent variable, so any value will do.
    let anywhere = Expr::from(typical(z.range()));
    let at_any: Vec<Factor> =
        factors.iter().map(|factor| with_latent(factor, z, &anywhere)).collect();
    let (scores, mut equations) = (builder.unsimplified_slopes(&joint), vec![]);
    for score in &scores {
        let mut left = vec![];
        for (statistics, of_latent) in
            builder.means.algebra.collect(score, &|atom| atom.contains(z))?
        {
            let mean = linear_mean(&at_any, &statistics, &statistic)
                .or_else(|| enumerated_mean(&at_any, &statistics, &statistic));
            let residual = match mean {
                _ if !is_outcome(&statistics) => continue,
                Some(mean) => builder.simplify(&(&statistics - mean)),
                None => &statistics - builder.mean(&1.0.into(), &statistics, &given),
            };
            if !builder.means.algebra.is_zero(&residual) {
                left.push(residual * builder.mean(&1.0.into(), &of_latent, &given));
            }
        }
        equations.push(left.into_iter().sum());
    }
    Some(Draft::new(Structure::Latent, equations, vec![]))
}

fn with_latent(factor: &Factor, latent: &Expr, value: &Expr) -> Factor {
    let mut factor =
        Factor { log_density: factor.log_density.replace(latent, value), ..factor.clone() };
    if let Form::Named { arguments, .. } = &mut factor.form {
        arguments.iter_mut().for_each(|argument| *argument = argument.replace(latent, value));
    }
    factor
}

/// The mean of `expr` given a linear `statistic` of independent normal or Poisson outcomes, whose
/// regression on it is linear. For normal ones `expr` may be quadratic.
fn linear_mean(factors: &[Factor], expr: &Expr, statistic: &Expr) -> Option<Expr> {
    let law = |factor: &Factor| {
        let (outcome, Form::Named { distribution, arguments, whole: true }) =
            (&factor.variables[0], &factor.form)
        else {
            return None;
        };
        let is_independent = !factors
            .iter()
            .any(|other| arguments.iter().any(|argument| argument.contains(&other.variables[0])));
        let (variance, degree) = match distribution.name {
            "normal" => (arguments[1].pow(2.0), 2),
            "poisson" => (arguments[0].clone(), 1),
            _ => return None,
        };
        let fits =
            is_independent && statistic.degree(outcome)? <= 1 && expr.degree(outcome)? <= degree;
        fits.then(|| {
            (
                outcome.clone(),
                arguments[0].clone(),
                variance.clone(),
                variance * statistic.derivative(outcome),
            )
        })
    };
    let laws: Vec<(Expr, Expr, Expr, Expr)> = factors.iter().map(law).collect::<Option<_>>()?;
    let total: Expr = laws
        .iter()
        .map(|(outcome, _, _, covariance)| covariance * statistic.derivative(outcome))
        .sum();
    let surprise: Expr = laws
        .iter()
        .map(|(outcome, mean, ..)| statistic.derivative(outcome) * (outcome - mean))
        .sum();
    let mut mean = expr.clone();
    for (a, _, variance, with_a) in &laws {
        for (b, _, _, with_b) in &laws {
            let covariance =
                if a == b { variance.clone() } else { 0.0.into() } - with_a * with_b / &total;
            mean = mean + expr.derivative(a).derivative(b) * covariance / 2.0;
        }
    }
    let fitted = laws.iter().map(|(outcome, mean, _, covariance)| {
        (outcome.clone(), mean + covariance * &surprise / &total)
    });
    Some(Rewriter::replacing(fitted).substitute(&mean))
}

/// The mean of `expr` given `statistic`, for a few outcomes that are 0 or 1: a polynomial in them.
fn enumerated_mean(factors: &[Factor], expr: &Expr, statistic: &Expr) -> Option<Expr> {
    let outcomes: Vec<&Expr> = factors.iter().flat_map(|factor| &factor.variables).collect();
    let is_binary = |factor: &Factor| {
        factor
            .supports
            .iter()
            .all(|set| set.range().is_indicator() && set.0[0].kind == PieceKind::Point)
    };
    let count = 1_usize
        .checked_shl(outcomes.len() as u32)
        .filter(|&count| count <= MOST_OUTCOMES && factors.iter().all(is_binary))?;
    let bit = |case: usize, position: usize| f64::from(case >> position & 1 == 1);
    let at = |expr: &Expr, case: usize| {
        Rewriter::replacing(
            outcomes.iter().enumerate().map(|(k, &y)| (y.clone(), bit(case, k).into())),
        )
        .substitute(expr)
    };
    let joint: Expr = factors.iter().map(|factor| factor.log_density.clone()).sum();
    let mut algebra = crate::algebra::Algebra::default();
    let mut term = |case: usize| {
        let peers: Vec<usize> = (0..count)
            .filter(|&other| algebra.is_zero(&(at(statistic, other) - at(statistic, case))))
            .collect();
        let odds = |other: usize| (at(&joint, other) - at(&joint, case)).exp();
        let mean = peers.iter().map(|&other| odds(other) * at(expr, other)).sum::<Expr>()
            / peers.iter().map(|&other| odds(other)).sum::<Expr>();
        let here =
            |(k, &y): (usize, &&Expr)| if bit(case, k) == 1.0 { y.clone() } else { y.complement() };
        outcomes
            .iter()
            .enumerate()
            .map(here)
            .fold(algebra.simplify(&mean), |product, factor| product * factor)
    };
    Some((0..count).map(&mut term).sum())
}
