//! Traversals. Each visits a shared node once.

use rustc_hash::FxHashSet;

use super::{Binary, Expr, Map, Op, Unary};

/// Runs one level of a recursion over a graph, on a fresh stack if this one is nearly full.
pub fn deep<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, step)
}

/// The distinct nodes of `roots`, children first. The arguments of a node are skipped unless
/// `descend` accepts it.
pub fn nodes(roots: &[Expr], mut descend: impl FnMut(&Expr) -> bool) -> Vec<Expr> {
    let (mut seen, mut order) = (FxHashSet::default(), vec![]);
    let mut stack: Vec<(&Expr, bool)> = roots.iter().rev().map(|root| (root, false)).collect();
    while let Some((node, is_ready)) = stack.pop() {
        if is_ready {
            order.push(node.clone());
        } else if seen.insert(node) {
            stack.push((node, true));
            if descend(node) {
                stack.extend(node.args().iter().rev().map(|arg| (arg, false)));
            }
        }
    }
    order
}

/// A rewrite from the top down that remembers its results, across roots too.
#[derive(Default)]
pub struct Rewriter {
    done: Map<Expr>,
}

impl Rewriter {
    /// A rewrite that replaces each first expression by the second, all at once.
    pub fn replacing(pairs: impl IntoIterator<Item = (Expr, Expr)>) -> Self {
        Self { done: pairs.into_iter().collect() }
    }

    /// Adds one replacement.
    pub fn replace(&mut self, old: Expr, new: Expr) {
        self.done.insert(old, new);
    }

    /// Applies the replacements alone.
    pub fn substitute(&mut self, expr: &Expr) -> Expr {
        self.rewrite(expr, &|_, _| None)
    }

    /// Where `rule` gives nothing, the node is rebuilt from its rewritten arguments.
    pub fn rewrite(
        &mut self,
        expr: &Expr,
        rule: &dyn Fn(&mut Self, &Expr) -> Option<Expr>,
    ) -> Expr {
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let result = deep(|| rule(self, expr).unwrap_or_else(|| self.rebuild(expr, rule)));
        self.done.insert(expr.clone(), result.clone());
        result
    }

    /// The node with its arguments rewritten.
    pub fn rebuild(
        &mut self,
        expr: &Expr,
        rule: &dyn Fn(&mut Self, &Expr) -> Option<Expr>,
    ) -> Expr {
        expr.with_args(expr.args().iter().map(|arg| self.rewrite(arg, rule)).collect())
    }
}

/// Answers repeated questions of whether an expression contains any of some nodes.
pub struct Uses {
    known: Map<bool>,
    roles: u8,
}

impl Uses {
    pub fn any_of<'a>(wanted: impl IntoIterator<Item = &'a Expr>) -> Self {
        let known: Map<bool> = wanted.into_iter().map(|node| (node.clone(), true)).collect();
        Self { roles: known.keys().fold(u8::MAX, |roles, node| roles & node.0.roles), known }
    }

    pub fn test(&mut self, expr: &Expr) -> bool {
        if expr.0.roles & self.roles != self.roles {
            return false;
        }
        if let Some(&known) = self.known.get(expr) {
            return known;
        }
        let found = deep(|| expr.args().iter().any(|arg| self.test(arg)));
        self.known.insert(expr.clone(), found);
        found
    }
}

impl Expr {
    pub fn contains(&self, node: &Self) -> bool {
        Uses::any_of([node]).test(self)
    }

    /// Whether it calls the unknown function of this name.
    pub fn contains_call(&self, function: &str) -> bool {
        let all = nodes(std::slice::from_ref(self), |node| node.has(super::Role::Function));
        all.iter().filter_map(Self::callee).any(|callee| callee.name == function)
    }

    pub fn has_integrals(&self) -> bool {
        nodes(std::slice::from_ref(self), |_| true).iter().any(|node| node.as_integral().is_some())
    }

    /// Whether it has an integral that must be done afresh in each row of data.
    pub fn has_row_integrals(&self) -> bool {
        let all = nodes(std::slice::from_ref(self), Self::is_random);
        all.iter().any(|node| node.as_integral().is_some() && node.is_random())
    }

    pub fn replace(&self, old: &Self, new: impl Into<Self>) -> Self {
        Rewriter::replacing([(old.clone(), new.into())]).substitute(self)
    }

    /// The free variables in order of first use. An entry such as `x[1]` counts on its own.
    pub fn variables(&self) -> Vec<Self> {
        let mut all = nodes(std::slice::from_ref(self), |node| node.symbol().is_none());
        let bound: Vec<Self> =
            all.iter().filter_map(Self::as_integral).map(|it| it.variable.clone()).collect();
        all.retain(|node| node.symbol().is_some() && !bound.contains(node));
        all
    }

    /// The signed terms of a sum.
    pub fn terms(&self) -> Vec<Self> {
        const MOST_TERMS: usize = 4096;
        // A sum that shares its parts can be exponentially long when written out.
        const MOST_REOPENED: usize = 16;
        let (mut terms, mut stack) = (vec![], vec![(self, false)]);
        let (mut opened, mut reopened) = (FxHashSet::default(), 0);
        while let Some((node, negated)) = stack.pop() {
            let has_room = terms.len() + stack.len() < MOST_TERMS
                && (reopened < MOST_REOPENED || !opened.contains(node));
            match (node.op(), node.args()) {
                (Op::Binary(op @ (Binary::Add | Binary::Sub)), [a, b]) if has_room => {
                    reopened += usize::from(!opened.insert(node));
                    stack.extend([(b, negated != (*op == Binary::Sub)), (a, negated)]);
                }
                (Op::Unary(Unary::Neg), [a]) => stack.push((a, !negated)),
                _ => terms.push(if negated { -node } else { node.clone() }),
            }
        }
        terms
    }

    /// The sum of the terms that contain `variable`, and the sum of the others.
    pub fn split(&self, variable: &Self) -> (Self, Self) {
        let mut uses = Uses::any_of([variable]);
        let (with, without): (Vec<_>, Vec<_>) =
            self.terms().into_iter().partition(|term| uses.test(term));
        (with.into_iter().sum(), without.into_iter().sum())
    }

    /// The value of a scalar expression with no variables and no integrals.
    pub fn value(&self) -> Option<f64> {
        let mut values: Map<f64> = Map::default();
        for node in nodes(std::slice::from_ref(self), |_| true) {
            let args: Vec<f64> = node.args().iter().map(|arg| values[arg]).collect();
            let value = match (node.op(), args.as_slice()) {
                (Op::Const(value), _) => value.0,
                (Op::Unary(op), &[x]) => op.value(x),
                (Op::Binary(op), &[a, b]) => op.value(a, b),
                (Op::If, &[test, _, _]) if test.is_nan() => test,
                (Op::If, &[0.0, _, b]) => b,
                (Op::If, &[_, a, _]) => a,
                _ => return None,
            };
            values.insert(node, value);
        }
        values.get(self).copied()
    }
}
