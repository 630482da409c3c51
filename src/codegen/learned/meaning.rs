//! Recipes and their columns in; the lines that say what each column must predict out.

use super::columns::Lowered;
use crate::algebra::Algebra;
use crate::derive::is_function_of;
use crate::derive::plan::recipe::{Goal, Recipe, Unknown, has_finite_parameters};
use crate::expr::{Binary, Expr, Op, Unary};

/// The mean of `target` given the arguments of an unknown, weighted by `weight`.
pub struct Mean {
    pub target: Expr,
    pub weight: Expr,
}

impl Mean {
    /// What an unknown is, if it is such a mean.
    pub fn of(unknown: &Unknown) -> Option<Self> {
        let (name, mut algebra) = (&unknown.name, Algebra::default());
        let slope = match &unknown.goal {
            Goal::Variance { target } => {
                return Some(Self { target: target.clone(), weight: 1.0.into() });
            }
            // A plan's mean is guarded against the rows where its weight is zero.
            Goal::Slope { slope, .. } => match (slope.op(), slope.args()) {
                (Op::If, [weight, term, zero])
                    if zero.is(0.0) && term.derivative(name) == *weight =>
                {
                    term
                }
                _ => slope,
            },
            _ => return None,
        };
        let (weight, residual) = match slope.as_binary(Binary::Mul) {
            Some((weight, residual)) if !weight.contains(name) => (weight.clone(), residual),
            _ => (1.0.into(), slope),
        };
        if let Some((_, target)) =
            residual.as_binary(Binary::Sub).filter(|(a, b)| *a == name && !b.contains(name))
        {
            return Some(Self::new(target.clone(), weight, name));
        }
        let rate = algebra.simplify(&slope.derivative(name));
        if !rate.contains(name) {
            let top = algebra.simplify(&-slope.replace(name, 0.0));
            let target = algebra.simplify(&(&top / &rate));
            return (target.tree_size() <= top.tree_size()).then(|| Self::new(target, rate, name));
        }
        // The score of a natural exponential family is a multiple of the outcome less its mean.
        let terms = algebra.collect(slope, &|atom| !is_function_of(atom, name.args()))?;
        let [a, b] = &terms[..] else { return None };
        let (fixed, varying) = if a.1.is(1.0) { (a, b) } else { (b, a) };
        let is_mean = fixed.1.is(1.0) && algebra.is_zero(&(&fixed.0 + &varying.0 * name));
        is_mean.then(|| Self::new(varying.1.clone(), 1.0.into(), name))
    }

    fn new(target: Expr, weight: Expr, name: &Expr) -> Self {
        // A restriction holds with either sign.
        let weight = if weight.range().high <= 0.0 { -weight } else { weight };
        Self {
            target,
            weight: if is_function_of(&weight, name.args()) { 1.0.into() } else { weight },
        }
    }
}

fn definition(unknown: &Unknown) -> String {
    let (name, label) = (&unknown.name, &unknown.label);
    let arguments: Vec<String> = name.args().iter().map(Expr::to_string).collect();
    let given =
        if arguments.is_empty() { String::new() } else { format!(" | {}", arguments.join(", ")) };
    let text = match (Mean::of(unknown), &unknown.goal) {
        (Some(Mean { target, weight }), _) if weight.is(1.0) => {
            format!("{label} = E[{target}{given}]")
        }
        (Some(Mean { target, weight }), _)
            if Algebra::default().is_zero(&(&weight * &weight - &weight)) =>
        {
            format!("{label} = E[{target}{given}] among the rows where {weight} is 1")
        }
        (Some(Mean { target, weight }), _) => {
            format!("{label} = E[{target}{given}], weighted by {weight}")
        }
        (_, Goal::Slope { value: Some(loss), .. }) => {
            format!("{label} minimises E[{}]", loss.stable())
        }
        (_, Goal::Slope { slope, .. }) => {
            let is_sign = |own: &Expr| {
                own.as_unary(Unary::Sign)
                    .is_some_and(|x| x.range().low >= 0.0 || x.range().high <= 0.0)
            };
            let slope = match slope.as_binary(Binary::Mul) {
                Some((sign, residual)) if is_sign(sign) => residual,
                _ => slope,
            };
            format!("{label} solves E[{slope}{given}] = 0")
        }
        (_, Goal::Representer { weight, functional }) => {
            format!("{label} minimises E[{}]", weight * name.pow(2.0) / 2.0 - functional)
        }
        _ => format!(
            "{label} is the derivative of the log of the density, at the row's own argument"
        ),
    };
    format!("    {text}")
}

/// The columns of one recipe, and then the functions that they come from.
fn listing(recipe: &Recipe, lowered: &Lowered) -> Vec<String> {
    let quoted = |leaves: Vec<&Expr>| {
        let names: Vec<String> = leaves.iter().map(|leaf| format!("\"{}\"", leaf.name())).collect();
        format!("    {}", names.join(", "))
    };
    let mut lines =
        vec![quoted(lowered.predictions.iter().map(|own| &own.leaf).collect()), "where".into()];
    let functions = recipe.unknowns.iter().filter(|own| own.name.callee().is_some());
    let is_shown =
        |own: &&Unknown| !(lowered.has_callback && matches!(own.goal, Goal::Score { .. }));
    let functions: Vec<&Unknown> = functions.filter(is_shown).collect();
    lines.extend(functions.iter().map(|own| definition(own)));
    if functions.iter().flat_map(|own| own.exprs()).any(|expr| has_finite_parameters(&expr)) {
        lines.push("with the parameters at a preliminary estimate.".into());
    }
    if !lowered.anchors.is_empty() {
        lines.push(match lowered.needs_anchors() {
            true => "It also needs that estimate, and the derivatives of the predictions in the parameters:",
            false => "Those predictions are held fixed, unless that estimate and their derivatives come too:",
        }.into());
        let slopes = lowered.predictions.iter().flat_map(|own| &own.slopes);
        lines.push(quoted(lowered.anchors.iter().chain(slopes).collect()));
        let moving = lowered.predictions.iter().filter(|own| !own.slopes.is_empty());
        for prediction in moving.filter(|own| own.call == recipe.unknowns[own.unknown].name) {
            lines.extend(slope_definitions(
                &recipe.unknowns[prediction.unknown],
                &prediction.slopes,
            ));
        }
    }
    lines
}

/// The derivatives of a plain regression on fixed arguments are regressions too.
fn slope_definitions(unknown: &Unknown, slopes: &[Expr]) -> Option<String> {
    let Mean { target, weight } = Mean::of(unknown)?;
    let mut parameters = target.variables();
    parameters.retain(|own| has_finite_parameters(own) && own.shape().is_none());
    let is_plain = weight.is(1.0) && !unknown.name.args().iter().any(has_finite_parameters);
    let ([parameter], [slope], true) = (&parameters[..], slopes, is_plain) else { return None };
    let goal =
        Goal::Variance { target: Algebra::default().simplify(&target.derivative(parameter)) };
    Some(format!(
        "where\n{}",
        definition(&Unknown { label: slope.name(), goal, ..unknown.clone() })
    ))
}

pub fn notes(
    recipe: &Recipe,
    plain: &Lowered,
    weighted: Option<&Recipe>,
    keyed: Option<&(String, Lowered)>,
) -> Vec<String> {
    let mut paragraphs: Vec<Vec<String>> = vec![];
    let mut add =
        |opening: String, rest: Vec<String>| paragraphs.push([vec![opening], rest].concat());
    if !plain.predictions.is_empty() {
        add(
            "Beside the data, the solver reads these columns of predictions:".into(),
            listing(recipe, plain),
        );
    }
    if plain.has_callback {
        let mut opening =
            "The unknown density is a callback: hand `set_density` a function of `u` and `order`\n\
            that gives the log of the density at `u` for order 0, and its derivatives for 1 and 2."
                .to_owned();
        if recipe.unknowns.iter().any(|own| matches!(own.goal, Goal::Score { symmetric: true })) {
            opening += "\nThe density must be symmetric about zero.";
        }
        add(opening, vec![]);
    }
    if let Some((key, lowered)) = keyed {
        let opening = match weighted {
            Some(_) => format!(
                "The rows have equal weights. With a column \"{key}\" they get efficient ones, from"
            ),
            None => {
                format!("With a column \"{key}\" there is no need of the callback, and it reads")
            }
        };
        add(opening, listing(weighted.unwrap_or(recipe), lowered));
    }
    if keyed.is_some() || !plain.predictions.is_empty() {
        add("Predict each row from other rows, as in cross-fitting. `orthoscore fit --save` writes these columns.".into(), vec![]);
    }
    if !plain.means.is_empty() {
        let constants = recipe.unknowns.iter().filter(|own| own.name.callee().is_none());
        add("The solver takes these means itself:".into(), constants.map(definition).collect());
    }
    if !recipe.has_interval {
        add("The equation is not proved orthogonal to what is learned, so there are no standard errors.".into(), vec![]);
    }
    let text = paragraphs.iter().map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n");
    text.lines().map(String::from).collect()
}
