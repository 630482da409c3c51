//! Expressions in, shorter equal expressions and closed forms out.
//!
//! An expression becomes a quotient of polynomials with exact coefficients, in atoms such as `y`,
//! `log(y)` and `g(x)`. A result equals its input wherever the input is defined.

mod atom;
mod collect;
mod factor;
mod functions;
mod layout;
mod normal;
mod poly;
mod powers;
mod present;
mod ratio;
#[cfg(test)]
mod tests;
mod zero;

use rustc_hash::FxHashMap;

use crate::expr::{Expr, Map, Op};
use atom::Atom;
use poly::{AtomId, Poly, Work};
use present::shortest_of;
use ratio::Ratio;

/// The work that one context may do.
const BUDGET: usize = 2_000_000;

/// A context that remembers its results and has a fixed budget of work. No call takes more than
/// half of what is left, so one hard expression does not starve the next.
pub struct Algebra {
    work: Work,
    atoms: Vec<Atom>,
    normal_forms: Map<Ratio>,
    assumed_positive: Vec<Ratio>,
    /// The sums that have been met, in order, and how each was written.
    sums: Vec<Poly>,
    written: FxHashMap<Ratio, Expr>,
    /// The atoms that stand for such sums while a result is laid out.
    whole_sums: Map<AtomId>,
    searched: FxHashMap<Ratio, Expr>,
    presented: FxHashMap<Ratio, Expr>,
    /// Whether the result is only compared with zero, and never evaluated or read.
    is_proving: bool,
}

impl Default for Algebra {
    fn default() -> Self {
        Self::with_work(BUDGET)
    }
}

impl Algebra {
    fn with_work(work: usize) -> Self {
        Self {
            work: Work(work),
            atoms: vec![],
            normal_forms: Map::default(),
            assumed_positive: vec![],
            sums: vec![],
            written: FxHashMap::default(),
            whole_sums: Map::default(),
            searched: FxHashMap::default(),
            presented: FxHashMap::default(),
            is_proving: false,
        }
    }

    /// Runs `task` on half of the work that is left.
    fn attempt<T>(&mut self, task: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let held = self.work.0 / 2;
        self.work.0 -= held;
        let result = task(self);
        self.work.0 += held;
        result
    }

    /// The shortest equal form that was found, which is `expr` itself if the work ran out.
    pub fn simplify(&mut self, expr: &Expr) -> Expr {
        if *expr.op() == Op::Concat {
            return Expr::concat(expr.args().iter().map(|part| self.simplify(part)).collect());
        }
        let short = self.attempt(|own| own.shortest(expr));
        shortest_of(short.into_iter().chain([expr.clone()])).unwrap_or_else(|| expr.clone())
    }

    /// The one form that this context gives to every expression with the same normal form.
    fn shortest(&mut self, expr: &Expr) -> Option<Expr> {
        let ratio = self.normal(expr)?;
        Some(self.present(&ratio)?.broadcast(expr.shape()))
    }
}
