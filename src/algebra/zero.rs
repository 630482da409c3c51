//! An expression in, whether it is proved to be zero out.
//!
//! Where the normal form does not settle it, related functions are written in common terms, which
//! would read badly but leaves fewer independent atoms, and indicators are tried case by case.

use std::f64::consts::PI;

use super::Algebra;
use super::normal::is_elementwise;
use crate::expr::{Binary, Expr, Op, Real, Rewriter, Role, Unary, nodes};

/// The most indicators whose cases are tried.
const MOST_SWITCHES: usize = 4;

impl Algebra {
    /// True only if `expr` is zero wherever it is defined.
    pub fn is_zero(&mut self, expr: &Expr) -> bool {
        let parts = blocks(expr).unwrap_or_else(|| vec![expr.clone()]);
        parts.iter().all(|part| self.attempt(|own| own.vanishes(part, MOST_SWITCHES)).is_some())
    }

    fn vanishes(&mut self, expr: &Expr, switches_left: usize) -> Option<()> {
        let ratio = self.normal(expr)?;
        if ratio.is_zero() {
            return Some(());
        }
        let top = self.written_out(&ratio.top.into())?;
        let common = Rewriter::default().rewrite(&top, &in_common_terms);
        let all = nodes(std::slice::from_ref(&top), |_| true);
        self.work.spend(4 * all.len())?;
        if common != top || all.iter().any(|node| *node.op() == Op::If) {
            let mut prover = Self { is_proving: true, ..Self::with_work(self.work.0 / 2) };
            self.work.0 -= prover.work.0;
            let ratio = prover.normal(&common);
            self.work.0 += prover.work.0;
            if ratio.is_some_and(|ratio| ratio.is_zero()) {
                return Some(());
            }
        }
        let is_switch = |node: &&Expr| {
            let is_free = node.symbol().is_some()
                || matches!(node.op(), Op::Binary(op) if op.is_comparison());
            is_free
                && node.range().is_indicator()
                && node.shape().is_none()
                && !node.has(Role::Local)
        };
        let switch = all.iter().find(is_switch).filter(|_| switches_left > 0)?;
        [0.0, 1.0]
            .into_iter()
            .try_for_each(|value| self.vanishes(&top.replace(switch, value), switches_left - 1))
    }
}

fn in_common_terms(rewriter: &mut Rewriter, node: &Expr) -> Option<Expr> {
    let node = rewriter.rebuild(node, &in_common_terms);
    let (one, two) = (Expr::from(1.0), Expr::from(2.0));
    let common = match (node.op(), node.args()) {
        (Op::Unary(function), [x]) => match function {
            Unary::Expit => x.exp() / (x.exp() + 1.0),
            Unary::Softplus => (x.exp() + 1.0).log(),
            Unary::Logit => (x / x.complement()).log(),
            Unary::Sinh => (x.exp() - (-x).exp()) / 2.0,
            Unary::Cosh => (x.exp() + (-x).exp()) / 2.0,
            Unary::Tanh => one - &two / ((&two * x).exp() + 1.0),
            Unary::Tan => x.apply(Unary::Sin) / x.apply(Unary::Cos),
            Unary::NormalPdf => (-x.pow(2.0) / 2.0).exp() / (two * PI).apply(Unary::Sqrt),
            Unary::Erf => (x * two.apply(Unary::Sqrt)).apply(Unary::NormalCdf) * 2.0 - 1.0,
            Unary::Abs => x * x.apply(Unary::Sign),
            _ => return Some(node),
        },
        (Op::Binary(op), [a, b]) => {
            let sign = (b - a).apply(Unary::Sign);
            match op {
                Binary::Less => (sign.pow(2.0) + sign) / 2.0,
                Binary::Equal => sign.pow(2.0).complement(),
                Binary::Min => (a + b - (b - a) * sign) / 2.0,
                Binary::Max => (a + b + (b - a) * sign) / 2.0,
                _ => return Some(node),
            }
        }
        _ => return Some(node),
    };
    Some(common)
}

/// The parts of a vector that is built entry by entry from concatenations of the same layout.
pub fn blocks(vector: &Expr) -> Option<Vec<Expr>> {
    if *vector.op() == Op::Concat {
        return Some(vector.args().to_vec());
    }
    let descend = |node: &Expr| is_elementwise(node) && node.shape().is_some();
    let mut sources = nodes(std::slice::from_ref(vector), descend);
    sources.retain(|node| node.shape().is_some() && !is_elementwise(node));
    let layout = sources.first()?.args().iter().map(Expr::shape);
    let fits =
        |s: &Expr| *s.op() == Op::Concat && s.args().iter().map(Expr::shape).eq(layout.clone());
    sources.iter().all(fits).then_some(())?;
    let block = |position: usize| {
        Rewriter::default().rewrite(vector, &|_, node| match node.shape() {
            None => Some(node.clone()),
            Some(_) => (*node.op() == Op::Concat).then(|| node.args()[position].clone()),
        })
    };
    Some((0..layout.len()).map(block).collect())
}
