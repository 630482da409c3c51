mod formulas;
mod means;
mod random;
mod simplify;

use crate::Model;
use crate::expr::{Expr, Rewriter};

fn parse(text: &str) -> Model {
    Model::parse(text).unwrap_or_else(|error| panic!("{}", error.render(false)))
}

/// An expression in names of every kind.
fn read(text: &str) -> Expr {
    let head = "observe x, y, v[p], w[p], t in (0, inf), d in {0, 1}
        target theta
        nuisance mu, b[p], s in (0, inf), k in (0, inf), rho in (-1, 1), m(d, x), e(x) in (0, 1)
        E[y - theta - mu - s - k - rho - dot(b, v) - m(d, x) - e(x)] = 0";
    let model = parse(&format!("{head}\nlet formula = {text}"));
    model.definitions[0].expr.clone()
}

/// The value of a scalar expression where its names have these values.
fn value_at(expr: &Expr, values: &[(&str, f64)]) -> f64 {
    let value = |name: String| values.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
    let pairs =
        expr.variables().into_iter().filter_map(|v| Some((v.clone(), value(v.name())?.into())));
    let filled = Rewriter::replacing(pairs).substitute(expr);
    filled.value().unwrap_or_else(|| panic!("{filled} is not a number"))
}
