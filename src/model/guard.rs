//! `when` conditions: a name that exists only in some rows must not matter in the others.

use super::{Factor, Model};
use crate::diagnostic::{Error, Result, Span};
use crate::expr::{Binary, Expr, Op, PieceKind, Rewriter, Role};

/// How many values of a range of integers are tried against a condition.
const INTEGERS_TRIED: usize = 64;

pub(super) fn check_all(model: &Model) -> Result<()> {
    let asked =
        model.equations.iter().chain(&model.losses).map(|item| (item.expr.clone(), &item.span));
    let moments = model.restrictions.iter().map(|r| (r.expr.clone(), &r.span));
    let densities =
        model.factors.iter().map(|f| (model.only_where_present(f, &f.log_density), &f.span));
    for (expr, span) in asked.chain(moments).chain(densities) {
        check(model, &expr, span)?;
    }
    Ok(())
}

fn check(model: &Model, expr: &Expr, span: &Span) -> Result<()> {
    for variable in model.with_role(Role::Observed) {
        let Some(condition) = &variable.when else { continue };
        let uses = |e: &Expr| variable.expr.parts().iter().any(|part| e.contains(part));
        if uses(expr) && uses(&model.where_false(condition, expr)) {
            let name = &variable.name;
            return Err(Error::input(format!("`{name}` is used in rows where it does not exist"))
                .at(span)
                .label(&variable.span, "it exists only under its `when` condition")
                .help("guard the use with `if(condition, ..., 0)`, or with a factor that is zero there")
                .help("a factor such as `seen` counts only if it is declared `in {0, 1}`"));
        }
    }
    Ok(())
}

impl Model {
    /// `term`, or 0 in the rows where none of the variables of `factor` exists.
    pub(crate) fn only_where_present(&self, factor: &Factor, term: &Expr) -> Expr {
        let mut conditions = factor.variables.iter().map(|variable| self.condition(variable));
        match conditions.next().flatten() {
            Some(first) if conditions.all(|other| other == Some(first)) => first.select(term, 0.0),
            _ => term.clone(),
        }
    }

    /// What `expr` comes to in the rows where `condition` fails.
    pub(crate) fn where_false(&self, condition: &Expr, expr: &Expr) -> Expr {
        let opposite = match (condition.op(), condition.args()) {
            (Op::Binary(Binary::Equal), [a, b]) => a.binary(Binary::NotEqual, b),
            (Op::Binary(Binary::NotEqual), [a, b]) => a.equals(b),
            (Op::Binary(Binary::Less), [a, b]) => b.binary(Binary::LessOrEqual, a),
            (Op::Binary(Binary::LessOrEqual), [a, b]) => b.less(a),
            _ => condition.equals(0.0),
        };
        let settled = [(condition.clone(), 0.0.into()), (opposite, 1.0.into())];
        let expr = Rewriter::replacing(settled).substitute(expr);
        match self.failing_values(condition) {
            Some((variable, values)) => {
                let case = |value: &f64| {
                    variable.equals(*value).select(expr.replace(&variable, *value), 0.0)
                };
                match values.as_slice() {
                    [only] => expr.replace(&variable, *only),
                    _ => values.iter().map(case).sum(),
                }
            }
            None => expr,
        }
    }

    /// The only variable of a condition, and the few values of it at which the condition fails.
    fn failing_values(&self, condition: &Expr) -> Option<(Expr, Vec<f64>)> {
        let [variable] = <[Expr; 1]>::try_from(condition.variables()).ok()?;
        let of_law = self.factors.iter().find_map(|factor| {
            Some(&factor.supports[factor.variables.iter().position(|own| *own == variable)?])
        });
        let fails = |value: &f64| condition.replace(&variable, *value).value() == Some(0.0);
        let mut values = vec![];
        for piece in &of_law.or(self.declaration(&variable)?.set.as_ref())?.0 {
            let (low, high) = (piece.low.value()?, piece.high.value()?);
            let tried: Vec<f64> =
                (0..INTEGERS_TRIED).map(|k| low + k as f64).take_while(|k| *k <= high).collect();
            let may_fail_later =
                tried.len() == INTEGERS_TRIED && (fails(tried.last()?) || fails(&high));
            if piece.kind == PieceKind::Interval || may_fail_later {
                return None;
            }
            values.extend(tried.into_iter().filter(fails));
        }
        Some((variable, values))
    }
}
