//! Rewrites what varies by row into operations that have vector forms and share their costly parts.

use crate::expr::{Binary, Expr, Map, Op, Real, Unary, Uses, deep};

pub(super) struct Lowering {
    done: Map<Expr>,
    varying: Uses,
}

impl Lowering {
    pub fn new(uniforms: &[Expr], columns: &[Expr]) -> Self {
        let inputs = uniforms.iter().chain(columns).map(|input| (input.clone(), input.clone()));
        Self { done: inputs.collect(), varying: Uses::any_of(columns) }
    }

    pub fn lower(&mut self, expr: &Expr) -> Expr {
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        } else if !self.varying.test(expr) || expr.as_integral().is_some() {
            return expr.clone();
        }
        let lowered = deep(|| match simpler(expr, &mut self.varying) {
            Some(simpler) => self.lower(&simpler),
            None => expr.with_args(expr.args().iter().map(|arg| self.lower(arg)).collect()),
        });
        self.done.insert(expr.clone(), lowered.clone());
        lowered
    }
}

fn simpler(node: &Expr, varying: &mut Uses) -> Option<Expr> {
    let tail = |x: &Expr| (-x.apply(Unary::Abs)).exp();
    Some(match (node.op(), node.args()) {
        (Op::Unary(Unary::Frozen), [x]) => x.clone(),
        (Op::Unary(Unary::Expit), [x]) => {
            x.less(0.0).select(tail(x), 1.0) * (Expr::from(1.0) / (tail(x) + 1.0))
        }
        (Op::Unary(Unary::Softplus), [x]) => {
            x.binary(Binary::Max, 0.0) + tail(x).apply(Unary::Log1p)
        }
        (Op::Unary(Unary::NormalPdf), [x]) => (x * x * -0.5).exp() * Unary::NormalPdf.value(0.0),
        (Op::Binary(Binary::Div), [a, b]) if !varying.test(b) && b.has_parameters() => {
            a * (Expr::from(1.0) / b)
        }
        (Op::Binary(Binary::Pow), [x, power]) => match power.constant() {
            Some(0.5) => x.apply(Unary::Sqrt),
            Some(n) if n.fract() == 0.0 && (-16.0..0.0).contains(&n) => Expr::from(1.0) / x.pow(-n),
            Some(n) if n.fract() == 0.0 && (2.0..=16.0).contains(&n) => {
                x.pow((n / 2.0).floor()) * x.pow((n / 2.0).ceil())
            }
            _ if x.range().is_positive() => (power * x.log()).exp(),
            _ => return None,
        },
        _ => return None,
    })
}
