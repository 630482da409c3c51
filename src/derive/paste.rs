//! The names in a formula as lines of a model file.

use super::closed::MEAN;
use super::formulas::Formulas;
use super::learned::Learned;
use crate::algebra::Algebra;
use crate::expr::{Expr, Op, Rewriter, Role};
use crate::model::Model;

/// The entries in the model language, if it can say them all.
pub fn formula(formulas: &Formulas) -> Option<Vec<String>> {
    // Such a mean moves with the parameters, which no declaration could say.
    formulas
        .coefficients
        .iter()
        .all(|name| name.0.variable.symbol().is_none_or(|symbol| symbol.serial != MEAN))
        .then_some(())?;
    let text = |entry: &Expr| {
        Some(with_diff(entry)).filter(Expr::is_sayable).map(|entry| entry.to_string())
    };
    formulas.entries.iter().map(text).collect()
}

/// Writes `f'(u)` as `diff(f(u), y)` over the slope of `u`, for an observed `y` that `u` is linear in.
fn with_diff(expr: &Expr) -> Expr {
    Rewriter::default().rewrite(expr, &|_, node| {
        let (Op::Call(function, orders), [argument]) = (node.op(), node.args()) else {
            return None;
        };
        let is_linear = |v: &Expr| {
            v.has(Role::Observed)
                && matches!(v.op(), Op::Var(_))
                && v.shape().is_none()
                && argument.degree(v) == Some(1)
        };
        let variable = argument
            .variables()
            .into_iter()
            .find(is_linear)
            .filter(|_| orders[0] == 1 && argument.symbol().is_none())?;
        let call = Expr::make(Op::Call(function.clone(), vec![0]), vec![argument.clone()]);
        Some(
            Expr::make(Op::Gradient, vec![call, variable.clone()]) / argument.derivative(&variable),
        )
    })
}

/// A name for each argument of the learned functions that is not a declared variable.
pub fn statistics(model: &Model, formulas: &Formulas) -> Vec<(String, Expr, bool)> {
    let mut found: Vec<(String, Expr, bool)> = vec![];
    for argument in formulas.learned.iter().flat_map(|item| item.0.name.args()) {
        let declared = model
            .variables
            .iter()
            .find(|variable| variable.expr == *argument)
            .map(|variable| variable.name.clone());
        let defined = model
            .definitions
            .iter()
            .find(|definition| definition.expr == *argument)
            .map(|definition| definition.name.clone());
        if found.iter().all(|other| other.1 != *argument) {
            let is_free =
                |name: &String| !model.has_name(name) && found.iter().all(|other| other.0 != *name);
            let fresh = ["T".to_string()]
                .into_iter()
                .chain((2..).map(|number| format!("T{number}")))
                .find(is_free);
            let old = declared.or(defined);
            found.push((
                old.clone().or(fresh).unwrap_or_default(),
                argument.clone(),
                old.is_none(),
            ));
        }
    }
    found
}

pub fn declarations(model: &Model, formulas: &Formulas) -> Vec<String> {
    let statistics = statistics(model, formulas);
    let mut lines: Vec<String> = statistics
        .iter()
        .filter(|s| s.2)
        .map(|(name, expr, _)| format!("let {name} = {expr}"))
        .collect();
    for (coefficient, _) in &formulas.coefficients {
        let size =
            coefficient.variable.shape().as_ref().map_or(String::new(), |size| format!("[{size}]"));
        lines.push(format!("nuisance {}{size}", coefficient.variable));
        lines.push(format!("E[{}] = 0", coefficient.restriction));
    }
    for (item, _) in &formulas.learned {
        let names = item
            .name
            .args()
            .iter()
            .filter_map(|argument| statistics.iter().find(|s| s.1 == *argument));
        let names = names.map(|statistic| statistic.0.as_str()).collect::<Vec<_>>().join(", ");
        lines.extend(declaration(item, &names));
    }
    lines
}

fn declaration(item: &Learned, arguments: &str) -> [String; 2] {
    let (list, given) = if arguments.is_empty() {
        Default::default()
    } else {
        (format!("({arguments})"), format!(" | {arguments}"))
    };
    let set = match item.name.range() {
        range if range.is_positive() && range.high.is_finite() => " in (0, 1)",
        range if range.is_positive() => " in (0, inf)",
        _ => "",
    };
    let definition = match item.restriction(&mut Algebra::default()) {
        Some(expr)
            if expr.has(Role::Latent) || item.name.args().iter().any(Expr::has_parameters) =>
        {
            format!("# E[{expr}{given}] = 0")
        }
        Some(expr) => format!("E[{}{given}] = 0", with_diff(&expr)),
        None => format!(
            "# minimises E[{}]",
            &item.weight * item.name.pow(2.0) / 2.0 - item.functional()
        ),
    };
    [format!("nuisance {}{list}{set}", item.label()), definition]
}
