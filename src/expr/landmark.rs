//! Where a scalar graph bends, jumps, blows up or turns quickly, read off its structure.

use super::{Binary, Expr, Op, Unary, nodes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LandmarkKind {
    /// A smooth peak or step, about one unit of the switch wide.
    Bump,
    /// A test of equality, which matters only among integers.
    Tie,
    /// A kink or a jump, smooth on each side.
    Edge,
    /// A power, a logarithm or a pole.
    Singular,
}

/// Something happens where `switch` is zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Landmark {
    pub switch: Expr,
    pub kind: LandmarkKind,
}

fn visible(exprs: &[Expr]) -> Vec<Expr> {
    nodes(exprs, |node| node.as_unary(Unary::Frozen).is_none())
}

/// The landmarks of `exprs`. Those inside integrals are included.
pub fn landmarks(exprs: &[Expr]) -> Vec<Landmark> {
    let (mut found, mut seen) = (vec![], rustc_hash::FxHashSet::default());
    for node in visible(exprs) {
        let Some((switch, kind)) = landmark_of(&node) else { continue };
        for switch in simple_zeros(&switch) {
            let landmark = Landmark { switch, kind };
            if seen.insert(landmark.clone()) {
                found.push(landmark);
            }
        }
    }
    found
}

/// The same for integrands, in which a square that no other function is applied to is no bump.
pub fn integrand_landmarks(exprs: &[Expr]) -> Vec<Landmark> {
    let is_polynomial = |node: &Expr| match (node.op(), node.args()) {
        (Op::Binary(Binary::Pow), [_, power]) => {
            power.range().whole && power.range().is_non_negative()
        }
        (Op::Binary(Binary::Div), [_, divisor]) => divisor.variables().is_empty(),
        (op, _) => matches!(
            op,
            Op::Unary(Unary::Neg) | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) | Op::If
        ),
    };
    let mut curved = nodes(exprs, is_polynomial);
    curved.retain(|node| !is_polynomial(node));
    landmarks(&curved)
}

fn landmark_of(node: &Expr) -> Option<(Expr, LandmarkKind)> {
    use LandmarkKind::{Bump, Edge, Singular, Tie};
    use Unary::*;
    Some(match (node.op(), node.args()) {
        (Op::Unary(Abs | Sign), [x]) => (x.clone(), Edge),
        (Op::Unary(Log | Sqrt), [x]) => (x.clone(), Singular),
        (Op::Unary(Log1p), [x]) => (x + 1.0, Singular),
        (Op::Unary(Expit | Softplus | Tanh | Atan | Erf | Cosh), [x])
        | (Op::Unary(NormalPdf | NormalCdf | LogNormalCdf | Mills), [x]) => (x.clone(), Bump),
        (Op::Binary(Binary::Less | Binary::LessOrEqual | Binary::Min | Binary::Max), [a, b]) => {
            (b - a, Edge)
        }
        (Op::Binary(Binary::Equal | Binary::NotEqual), [a, b]) => (b - a, Tie),
        (Op::Binary(Binary::Div), [_, b]) => (b.clone(), Singular),
        (Op::Binary(Binary::Mul), [a, b]) if a == b => (a.clone(), Bump),
        (Op::Binary(Binary::Pow), [base, power]) => {
            let is_polynomial = power.range().whole && power.range().is_non_negative();
            (base.clone(), if is_polynomial { Bump } else { Singular })
        }
        _ => return None,
    })
}

/// Expressions that change sign where `switch` is zero, which `abs(u)` and `u^2` do not.
fn simple_zeros(switch: &Expr) -> Vec<Expr> {
    let looks_through = |node: &Expr| match node.op() {
        Op::Unary(Unary::Neg | Unary::Abs | Unary::Sqrt) => Some(1),
        Op::Binary(Binary::Pow) => Some(1),
        // A constant factor stays, since it sets the width of a bump.
        Op::Binary(Binary::Mul) if node.args().iter().all(Expr::is_random) => Some(2),
        Op::Binary(Binary::Mul) if node.range().is_non_negative() => Some(2),
        Op::Binary(Binary::Div) if node.range().is_non_negative() => Some(1),
        _ => None,
    };
    let is_plain = |term: &Expr| term.symbol().is_some() || term.constant().is_some();
    let (mut zeros, mut seen, mut stack) = (vec![], vec![], vec![switch]);
    while let Some(node) = stack.pop() {
        // A variable that is positive still comes as near to zero as it likes.
        let is_distance = || {
            node.range().low < 1e-15
                && node
                    .terms()
                    .iter()
                    .all(|term| is_plain(term.as_unary(Unary::Neg).unwrap_or(term)))
        };
        if (node.range().may_be_zero() || is_distance())
            && node.constant().is_none()
            && !seen.contains(&node)
        {
            seen.push(node);
            match looks_through(node) {
                Some(count) => stack.extend(&node.args()[..count]),
                None => zeros.push(node.clone()),
            }
        }
    }
    zeros
}

/// A step in an expression: nodes that change value together where `switch` crosses zero.
#[derive(Clone, Debug)]
pub struct Jump {
    pub switch: Expr,
    /// Each node with its value where the switch is negative, and where it is positive.
    steps: Vec<(Expr, f64, f64)>,
}

impl Jump {
    /// `expr` as it is just on the negative side of the switch, and just on the positive side.
    pub fn sides(&self, expr: &Expr) -> [Expr; 2] {
        [false, true].map(|positive| {
            let pairs = self.steps.iter().map(|(node, below, above)| {
                (node.clone(), Expr::from(if positive { *above } else { *below }))
            });
            super::Rewriter::replacing(pairs).substitute(expr)
        })
    }
}

/// The places where `exprs` may jump. They may also join up there, as the branches of an `if` can.
pub fn jumps(exprs: &[Expr]) -> Vec<Jump> {
    let mut found: Vec<Jump> = vec![];
    for node in visible(exprs) {
        let (switch, below) = match (node.op(), node.args()) {
            (Op::Unary(Unary::Sign), [x]) => (x.clone(), -1.0),
            (Op::Binary(Binary::Less | Binary::LessOrEqual), [a, b]) => (b - a, 0.0),
            _ => continue,
        };
        // `y < m` and `y >= m` step together, and must be crossed together.
        let terms = |switch: &Expr| {
            let mut digests: Vec<u64> = switch.terms().iter().map(Expr::digest).collect();
            digests.sort_unstable();
            digests
        };
        let (same, opposite) = (terms(&switch), terms(&-&switch));
        match found.iter_mut().find(|jump| [&same, &opposite].contains(&&terms(&jump.switch))) {
            Some(jump) if terms(&jump.switch) == same => jump.steps.push((node, below, 1.0)),
            Some(jump) => jump.steps.push((node, 1.0, below)),
            None => found.push(Jump { switch, steps: vec![(node, below, 1.0)] }),
        }
    }
    found
}
