//! What the graph shows of how an expression varies with one variable.

use super::{Binary, Expr, Map, Op, Unary, Uses, nodes};

/// Which of the two an expression is known to be; an affine one is both.
#[derive(Clone, Copy)]
struct Bend {
    concave: bool,
    convex: bool,
}

impl Bend {
    const AFFINE: Self = Self { concave: true, convex: true };

    fn flipped(self) -> Self {
        Self { concave: self.convex, convex: self.concave }
    }

    fn and(self, other: Self) -> Self {
        Self { concave: self.concave && other.concave, convex: self.convex && other.convex }
    }

    fn is_affine(self) -> bool {
        self.concave && self.convex
    }

    fn times(self, factor: &Expr) -> Self {
        match factor.range() {
            range if range.is_non_negative() => self,
            range if range.high <= 0.0 => self.flipped(),
            _ => self.and(self.flipped()),
        }
    }
}

impl Expr {
    /// Whether the rules of convex composition show this to be concave in `variable`.
    pub fn is_concave(&self, variable: &Self) -> bool {
        self.is_concave_in(std::slice::from_ref(variable))
    }

    /// Whether they show it to be jointly concave in `variables`, which may be any nodes.
    pub fn is_concave_in(&self, variables: &[Self]) -> bool {
        let mut bends: Map<Bend> = variables.iter().map(|v| (v.clone(), Bend::AFFINE)).collect();
        let (mut uses, mut moves) = (Uses::any_of(variables), Uses::any_of(variables));
        for node in
            nodes(std::slice::from_ref(self), |node| !variables.contains(node) && uses.test(node))
        {
            if bends.contains_key(&node) || !moves.test(&node) {
                continue;
            }
            let of = |index: usize| bends.get(&node.args()[index]).copied().unwrap_or(Bend::AFFINE);
            let convex_if = |convex: bool| Bend { concave: false, convex };
            let bend = match (node.op(), node.args()) {
                (Op::Unary(Unary::Neg), _) => of(0).flipped(),
                (Op::Unary(Unary::Exp | Unary::Softplus | Unary::Expm1), _) => {
                    convex_if(of(0).convex)
                }
                (Op::Unary(Unary::Abs | Unary::Cosh), _) => convex_if(of(0).is_affine()),
                (Op::Unary(Unary::Log | Unary::Log1p | Unary::LogNormalCdf), _) => {
                    convex_if(of(0).concave).flipped()
                }
                (Op::Binary(Binary::Add), _) => of(0).and(of(1)),
                (Op::Binary(Binary::Sub), _) => of(0).and(of(1).flipped()),
                (Op::Binary(Binary::Max), _) => convex_if(of(0).convex && of(1).convex),
                (Op::Binary(Binary::Mul | Binary::Div), [_, b]) if !moves.test(b) => of(0).times(b),
                (Op::Binary(Binary::Mul), [a, _]) if !moves.test(a) => of(1).times(a),
                (Op::Binary(Binary::Pow), [_, power]) if power.is(2.0) => {
                    convex_if(of(0).is_affine())
                }
                (Op::If, [test, ..]) if !moves.test(test) => of(1).and(of(2)),
                _ => convex_if(false),
            };
            bends.insert(node, bend);
        }
        bends.get(self).is_none_or(|bend| bend.concave)
    }

    /// An upper bound on the degree as a polynomial in `variable`, if the graph shows it to be one.
    pub fn degree(&self, variable: &Self) -> Option<u32> {
        let mut degrees: Map<u32> = Map::default();
        let mut uses = Uses::any_of([variable]);
        for node in nodes(std::slice::from_ref(self), |node| node != variable && uses.test(node)) {
            let of = |index: usize| degrees.get(&node.args()[index]).copied().unwrap_or(0);
            let highest = || (0..node.args().len()).map(of).max().unwrap_or(0);
            let degree = match node.op() {
                _ if node == *variable => 1,
                _ if !uses.test(&node) => 0,
                Op::Binary(Binary::Add | Binary::Sub)
                | Op::Unary(Unary::Neg)
                | Op::Index(_)
                | Op::Concat
                | Op::Fill(_)
                | Op::Sum => highest(),
                Op::Binary(Binary::Mul) | Op::Dot => of(0).saturating_add(of(1)),
                Op::Binary(Binary::Div) if of(1) == 0 => of(0),
                Op::Binary(Binary::Pow) => {
                    let power = node.args()[1].constant().filter(|p| *p >= 0.0 && p.fract() == 0.0);
                    of(0).saturating_mul(power? as u32)
                }
                Op::If if of(0) == 0 => highest(),
                _ => return None,
            };
            degrees.insert(node, degree);
        }
        degrees.get(self).copied()
    }
}
