//! From what was found at each law to one verdict, with its witness.

use serde::Serialize;

use super::examine::{Examination, Finding, Reading, Readings};
use super::second::Curvature;
use crate::derive::proof::Proof;
use crate::derive::{System, UnknownKind};
use crate::diagnostic::number;
use crate::eval::evaluate;
use crate::expr::Expr;
use crate::law::Basis;
use crate::model::Named;

/// The first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Its mean is not zero at some law in the model.
    Biased,
    /// Its mean moves with the nuisance that is plugged into it.
    NotOrthogonal,
    /// The error of the integration is too large to decide.
    Inconclusive,
    /// Its derivative in the targets is singular.
    Uninformative,
    /// None of the above.
    Orthogonal,
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The mean and its derivatives simplify to zero, so they vanish at every law in the model.
    Proved,
    /// Integration at the laws that were tried.
    Numerical,
}

/// Where an equation fails.
#[derive(Clone, Debug, Serialize)]
pub struct Witness {
    /// The law, in words.
    pub point: String,
    /// The nuisance that moves the mean; two of them at second order, and none for a bias.
    pub nuisance: Option<String>,
    /// For a function or a density, the error in it that moves the mean most.
    pub direction: Option<String>,
    /// The mean or the derivative there, by component.
    pub value: Vec<f64>,
}

/// The verdict on one equation. Its numbers are those at the declared law.
#[derive(Clone, Debug, Serialize)]
pub struct EquationCheck {
    /// As in the model file, or `efficient score`.
    pub name: String,
    /// The verdict.
    pub verdict: Verdict,
    /// What it rests on.
    pub evidence: Evidence,
    /// The laws that were tried, in words.
    pub points: Vec<String>,
    /// The equation's expectation, by component; NaN if it has none.
    pub mean: Vec<f64>,
    /// For each nuisance, the derivative of that expectation. For a function or a density it is the
    /// worst case over directions `h` with `E[h^2] = 1`.
    #[serde(serialize_with = "as_map")]
    pub derivative: Vec<(String, Vec<f64>)>,
    /// The closed forms of the derivatives that are not zero.
    #[serde(serialize_with = "as_map")]
    pub derivative_formula: Vec<(String, String)>,
    /// At second order, the second derivative in each pair of nuisances.
    #[serde(serialize_with = "as_map", skip_serializing_if = "Vec::is_empty")]
    pub second_derivative: Vec<(String, Vec<f64>)>,
    /// At second order, whether its mean stays zero when any one of its nuisances is wrong. It is
    /// given only if there are two or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubly_robust: Option<bool>,
    /// For an orthogonal equation, the bound over the variance of its root, by target.
    pub efficiency: Option<Vec<f64>>,
    /// Where it fails.
    pub witness: Option<Witness>,
    /// Whether it is the derived score.
    #[serde(skip)]
    pub(crate) is_derived: bool,
    #[serde(skip)]
    pub(crate) has_functions: bool,
}

fn as_map<S: serde::Serializer>(
    pairs: &[(String, impl Serialize)],
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

/// An equation examined at one law.
pub struct Trial {
    pub examination: Examination,
    pub point: Vec<(Expr, f64)>,
    /// How the law differs from the declared one, apart from the point.
    pub changes: String,
}

impl Trial {
    pub fn is_biased(&self) -> bool {
        self.examination.laws.iter().any(|law| law.mean.finding == Finding::NotZero)
    }

    pub fn has_slope(&self, system: &System) -> bool {
        let slopes = &self.examination.laws[0].slopes[system.world.instance.target_count()..];
        slopes.iter().any(|slope| slope.finding == Finding::NotZero)
    }

    fn laws(&self) -> impl Iterator<Item = (String, &Readings)> {
        self.examination.laws.iter().enumerate().map(|(index, readings)| {
            let values: Vec<String> = self
                .point
                .iter()
                .take(8)
                .map(|(name, value)| format!("{} = {}", name.name(), number(*value)))
                .collect();
            let point = values.join(", ") + if self.point.len() > 8 { ", ..." } else { "" };
            let description = match (index, self.changes.as_str()) {
                (0, "") => point,
                (0, changes) => format!("{point}, with {changes}"),
                _ => format!("{point}, with the open laws skewed (way {index})"),
            };
            (description, readings)
        })
    }
}

pub fn judge(
    system: &System,
    equation: Option<&Named>,
    trials: &[Trial],
    proof: &Proof,
) -> EquationCheck {
    let (targets, finite) = (system.world.instance.target_count(), system.world.point.len());
    let names: Vec<String> = system
        .world
        .parameters()
        .iter()
        .map(Expr::name)
        .chain(system.unknowns.iter().map(|u| u.name.clone()))
        .collect();
    let laws = || trials.iter().flat_map(Trial::laws);
    let witness = |point: String, nuisance: Option<String>, reading: &Reading| Witness {
        point,
        nuisance,
        direction: None,
        value: reading.values.clone(),
    };
    let products = |trial: &'_ Trial| -> Vec<(String, Reading)> {
        let product = |(curvature, reading): &(Curvature, Reading)| match curvature {
            Curvature::Product(a, b) => Some((format!("{a}, {b}"), reading.clone())),
            Curvature::Wrong => None,
        };
        trial.examination.curvatures.iter().filter_map(product).collect()
    };

    let bias = laws()
        .find(|law| law.1.mean.finding == Finding::NotZero)
        .map(|(point, law)| witness(point, None, &law.mean));
    let slope = laws().find_map(|(point, law)| {
        let k = (targets..law.slopes.len()).find(|&k| law.slopes[k].finding == Finding::NotZero)?;
        let direction =
            k.checked_sub(finite).map(|unknown| describe(system, unknown, &law.worst[unknown]));
        Some(Witness { direction, ..witness(point, Some(names[k].clone()), &law.slopes[k]) })
    });
    let curve = trials.iter().find_map(|trial| {
        let (pair, reading) =
            products(trial).into_iter().find(|product| product.1.finding == Finding::NotZero)?;
        Some(witness(trial.laws().next()?.0, Some(pair), &reading))
    });
    let (declared, at_point) = (&trials[0].examination, &trials[0].examination.laws[0]);
    let seconds = products(&trials[0]);
    let is_undecided = [&at_point.mean]
        .into_iter()
        .chain(&at_point.slopes[targets..])
        .chain(seconds.iter().map(|second| &second.1))
        .any(|reading| reading.finding == Finding::Undecided);
    // A proof that the numbers contradict is not believed.
    let is_proved = proof.is_unbiased
        && proof.is_orthogonal
        && bias.is_none()
        && slope.is_none()
        && curve.is_none();
    let verdict = match () {
        () if bias.is_some() => Verdict::Biased,
        () if slope.is_some() || curve.is_some() => Verdict::NotOrthogonal,
        () if is_undecided
            && !(is_proved && at_point.mean.values.iter().all(|mean| !mean.is_nan())) =>
        {
            Verdict::Inconclusive
        }
        () if !declared.is_informative => Verdict::Uninformative,
        () => Verdict::Orthogonal,
    };
    let far_off = |trial: &'_ Trial| -> Vec<Finding> {
        trial
            .examination
            .curvatures
            .iter()
            .filter(|c| matches!(c.0, Curvature::Wrong))
            .map(|c| c.1.finding)
            .collect()
    };
    let is_robust =
        bias.is_none() && trials.iter().flat_map(far_off).all(|finding| finding == Finding::Zero);
    let formula = |(name, formula): &(String, Expr)| {
        let formula = if let [only] = formula.parts() { only } else { formula };
        (
            name.clone(),
            if formula.is_random() { format!("E[{formula}]") } else { formula.to_string() },
        )
    };
    EquationCheck {
        name: equation.map_or("efficient score".into(), |named| named.name.clone()),
        verdict,
        evidence: if is_proved && verdict != Verdict::Inconclusive {
            Evidence::Proved
        } else {
            Evidence::Numerical
        },
        points: laws().map(|law| law.0).collect(),
        mean: at_point.mean.values.clone(),
        derivative: names
            .iter()
            .cloned()
            .zip(at_point.slopes.iter().map(|slope| slope.values.clone()))
            .skip(targets)
            .collect(),
        derivative_formula: proof.derivatives.iter().map(formula).collect(),
        second_derivative: seconds
            .into_iter()
            .map(|(pair, reading)| (pair, reading.values))
            .collect(),
        doubly_robust: (far_off(&trials[0]).len() > 1).then_some(is_robust),
        efficiency: (verdict == Verdict::Orthogonal).then(|| declared.efficiency.clone()),
        witness: bias.or(slope).or(curve),
        is_derived: equation.is_none(),
        has_functions: !system.unknowns.is_empty(),
    }
}

/// A direction by its values at a few typical arguments.
fn describe(system: &System, unknown: usize, direction: &Basis) -> String {
    let unknown = &system.unknowns[unknown];
    let UnknownKind::Function { unit } = &unknown.kind else {
        let at = |u: f64| {
            direction.at(&[u.into()], &[])[0]
                .value()
                .map(|h| format!("h({}) = {}", number(u), crate::diagnostic::significant(h, 3)))
        };
        let values: Vec<String> = [-1.0, 0.0, 1.0].into_iter().filter_map(at).collect();
        return format!("{} times 1 + h, with {}", unknown.name, values.join(", "));
    };
    let axes: Vec<_> =
        unknown.arguments.iter().filter_map(|argument| system.sieve.axis(argument)).collect();
    let change = direction.at(&unknown.arguments, &[]).swap_remove(0) * unit;
    let at = |position: usize| {
        let arguments: Vec<f64> = axes.iter().map(|axis| axis.typical[position]).collect();
        let values = unknown
            .arguments
            .iter()
            .cloned()
            .zip(arguments.iter().copied())
            .chain(system.world.values());
        let value = evaluate(std::slice::from_ref(&change), &values.collect::<Vec<_>>()).ok()?[0];
        let arguments: Vec<String> =
            arguments.iter().map(|&x| crate::diagnostic::significant(x, 2)).collect();
        Some(format!("h({}) = {}", arguments.join(", "), crate::diagnostic::significant(value, 3)))
    };
    let mut values: Vec<String> = (0..3).filter_map(at).collect();
    values.dedup();
    format!("{} plus h, with {}", unknown.name, values.join(", "))
}
