//! Symbolic derivatives, in forward mode.

use super::{Binary, Expr, Map, Op, Role, Unary, Uses, deep, nodes};

/// Differentiates many expressions along one direction, sharing the work.
pub struct Differentiator {
    tangents: Map<Expr>,
    moving: Uses,
}

impl Differentiator {
    /// The derivative in one scalar node, which need not be a variable: `dot(b, x)` will do.
    pub fn new(node: &Expr) -> Self {
        Self::along([(node.clone(), Expr::from(1.0))])
    }

    /// The derivative when each first expression moves at the rate of the second.
    pub fn along(seeds: impl IntoIterator<Item = (Expr, Expr)>) -> Self {
        let tangents: Map<Expr> = seeds.into_iter().collect();
        Self { moving: Uses::any_of(tangents.keys()), tangents }
    }

    /// The result has the shape of `expr`. Jumps count for nothing, and the ends of an integral
    /// must not move.
    pub fn of(&mut self, expr: &Expr) -> Expr {
        if let Some(tangent) = self.tangents.get(expr) {
            return tangent.clone();
        }
        let tangent = if self.moving.test(expr) { deep(|| self.rule(expr)) } else { 0.0.into() };
        let tangent = tangent.broadcast(expr.shape());
        self.tangents.insert(expr.clone(), tangent.clone());
        tangent
    }

    fn rule(&mut self, expr: &Expr) -> Expr {
        match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Frozen | Unary::Sign), _) => 0.0.into(),
            (Op::Unary(Unary::Log), [x]) => self.of(x) / x,
            (Op::Unary(op), [x]) => op.slope(x, expr) * self.of(x),
            (Op::Binary(op), [a, b]) => self.binary(*op, expr, a, b),
            (Op::If, [condition, a, b]) => condition.select(self.of(a), self.of(b)),
            (Op::Dot, [a, b]) => self.of(a).dot(b) + a.dot(&self.of(b)),
            (Op::Gradient, [x, variable]) => self.of(x).gradient(variable),
            (Op::Index(_) | Op::Concat | Op::Fill(_) | Op::Sum, args) => {
                let tangents: Vec<Expr> = args.iter().map(|arg| self.of(arg)).collect();
                if tangents.iter().all(|t| t.is(0.0)) {
                    0.0.into()
                } else {
                    expr.with_args(tangents)
                }
            }
            (Op::Call(function, orders), args) => (0..args.len())
                .map(|position| {
                    let mut orders = orders.clone();
                    orders[position] = orders[position].saturating_add(1);
                    let slope = Expr::make(Op::Call(function.clone(), orders), args.to_vec());
                    (slope * self.of(&args[position])).total()
                })
                .sum(),
            _ => expr.as_integral().map_or(0.0.into(), |integral| {
                let score = self.of(integral.log_weight);
                match integral.body {
                    None => integral.mean_of(&score),
                    Some(body) => {
                        integral.mean_of(&(self.of(body) + body * &score))
                            - expr * integral.mean_of(&score)
                    }
                }
            }),
        }
    }

    fn binary(&mut self, op: Binary, expr: &Expr, a: &Expr, b: &Expr) -> Expr {
        if op.is_comparison() {
            return 0.0.into();
        }
        let (da, db) = (self.of(a), self.of(b));
        match op {
            Binary::Mul => da * b + a * db,
            Binary::Div => (da - expr * db) / b,
            Binary::Pow => b * a.pow(b - 1.0) * da + expr * a.log() * db,
            Binary::Min => b.less(a).select(db, da),
            Binary::Max => a.less(b).select(db, da),
            _ => da.binary(op, db),
        }
    }
}

impl Expr {
    pub fn derivative(&self, node: &Self) -> Self {
        Differentiator::new(node).of(self)
    }

    /// The gradient of a scalar. It stays in vector notation if a vector `variable` enters only
    /// through dot products.
    pub fn gradient(&self, variable: &Self) -> Self {
        if variable.shape().is_none() {
            return self.derivative(variable);
        }
        let mut uses = Uses::any_of([variable]);
        let mut other_side = |node: &Self| match (node.op(), node.args()) {
            (Op::Dot, [a, b]) if a == variable && !uses.test(b) => Some(b.clone()),
            (Op::Dot, [a, b]) if b == variable && !uses.test(a) => Some(a.clone()),
            _ => None,
        };
        let products: Vec<(Self, Self)> = nodes(std::slice::from_ref(self), |_| true)
            .into_iter()
            .filter_map(|node| other_side(&node).map(|side| (node, side)))
            // A factor that varies inside an integral cannot be taken out of it.
            .filter(|(_, side)| !side.has(Role::Local))
            .collect();
        let is_product = |node: &Self| products.iter().any(|(product, _)| product == node);
        let stands_alone = nodes(std::slice::from_ref(self), |node| !is_product(node));
        if stands_alone.contains(variable) {
            return Self::make(Op::Gradient, vec![self.clone(), variable.clone()]);
        }
        let terms = products.iter().map(|(product, side)| self.derivative(product) * side);
        terms.sum::<Self>().broadcast(variable.shape())
    }
}
