//! Differentiated graphs in; graphs with the same values that are cheaper to run, out.

use super::vectors::is_input;
use crate::expr::{Binary, Expr, Map, Op, Real, Rewriter, Unary, nodes};

pub struct Tuner {
    rewriter: Rewriter,
    /// How many of `expit` and `softplus`, at `x` or `-x`, each `abs(x)` occurs in.
    logistics: Map<usize>,
}

impl Tuner {
    pub fn new(exprs: &[Expr]) -> Self {
        let mut logistics: Map<usize> = Map::default();
        for node in nodes(exprs, |_| true) {
            if let (Op::Unary(Unary::Expit | Unary::Softplus), [x]) = (node.op(), node.args()) {
                *logistics.entry(x.apply(Unary::Abs)).or_default() += 1;
            }
        }
        Self { rewriter: Rewriter::default(), logistics }
    }

    pub fn tune(&mut self, expr: &Expr) -> Expr {
        self.rewriter.rewrite(expr, &|rewriter, node| rule(rewriter, node, &self.logistics))
    }
}

fn rule(rewriter: &mut Rewriter, node: &Expr, logistics: &Map<usize>) -> Option<Expr> {
    if is_input(node) {
        return Some(node.clone());
    }
    let mut tune = |arg| rewriter.rewrite(arg, &|rewriter, node| rule(rewriter, node, logistics));
    let args: Vec<Expr> = node.args().iter().map(&mut tune).collect();
    let is_shared = || logistics.get(&node.args()[0].apply(Unary::Abs)).is_some_and(|&n| n > 1);
    let tail = |x: &Expr| (-x.apply(Unary::Abs)).exp();
    let one = Expr::from(1.0);
    let plain = match (node.op(), &args[..]) {
        (Op::Unary(Unary::Frozen), [x]) => x.clone(),
        // One exponential serves a log-likelihood and both of its derivatives.
        (Op::Unary(Unary::Expit), [x]) if is_shared() => {
            x.less(0.0).select(tail(x), 1.0) * (&one / (&one + tail(x)))
        }
        (Op::Unary(Unary::Softplus), [x]) if is_shared() => {
            x.binary(Binary::Max, 0.0) + tail(x).apply(Unary::Log1p)
        }
        (Op::Binary(Binary::Pow), [x, power]) => match power.constant() {
            Some(2.0) => x * x,
            Some(3.0) => x * x * x,
            Some(4.0) => (x * x) * (x * x),
            _ => x.pow(power),
        },
        (Op::Binary(Binary::Div), [a, b]) if a.is_random() && is_common(b) => a * (one / b),
        _ => node.with_args(args.clone()),
    };
    // A test of a NaN would quietly pick a branch.
    let test = if *node.op() == Op::If { &node.args()[0] } else { node };
    let is_test = matches!(test.op(), Op::Binary(op) if op.is_comparison());
    let doubtful = test.args().iter().filter(|operand| is_test && may_be_nan(operand)).map(tune);
    Some(doubtful.fold(plain, |value, x| x.binary(Binary::NotEqual, &x).select(f64::NAN, value)))
}

/// Whether a node depends on the parameters alone.
fn is_common(node: &Expr) -> bool {
    !node.is_random() && node.has_parameters()
}

fn may_be_nan(operand: &Expr) -> bool {
    let is_partial = |node: &Expr| match (node.op(), node.args()) {
        (Op::Unary(Unary::Log | Unary::Sqrt), [x]) => !x.range().is_non_negative(),
        (Op::Unary(Unary::Log1p | Unary::Logit | Unary::NormalQuantile), _) => true,
        _ => false,
    };
    nodes(std::slice::from_ref(operand), |_| true).iter().any(is_partial)
}
