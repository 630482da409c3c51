//! Expressions in, shorter equal expressions and closed forms out.
//!
//! An expression becomes a quotient of polynomials with exact coefficients, in atoms such as `y`,
//! `log(y)` and `g(x)`. A result equals its input wherever the input is defined.

mod atom;
mod closed_form;
mod collect;
mod expectation;
mod factor;
mod functions;
mod kernel;
mod law;
mod layout;
mod linear;
mod moment_model;
mod normal;
mod poly;
mod powers;
mod present;
mod projection;
mod proof;
mod ratio;
#[cfg(test)]
mod tests;
mod zero;

use rustc_hash::FxHashMap;

use crate::expr::{Expr, Map, Op, nodes};
use atom::Atom;
pub use closed_form::{ClosedForm, Coefficient, efficient_score, repair, second_order};
use layout::length;
use poly::{AtomId, Poly, Work};

pub use proof::prove;
use ratio::Ratio;

/// The work that one context may do.
const BUDGET: usize = 1_000_000;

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
        short.filter(|short| length(short) <= length(expr)).unwrap_or_else(|| expr.clone())
    }

    /// For a graph that nobody wrote, such as a derivative, whose form counts only if it is much shorter.
    fn tidy(&mut self, expr: &Expr) -> Expr {
        if *expr.op() == Op::Concat {
            return Expr::concat(expr.args().iter().map(|part| self.tidy(part)).collect());
        }
        let short = self.attempt(|own| own.shortest(expr));
        short.filter(|short| 2 * length(short) <= 3 * length(expr)).unwrap_or_else(|| expr.clone())
    }

    /// Pays for one pass over a graph, such as differentiation makes.
    fn charge(&mut self, expr: &Expr) -> Option<()> {
        self.work.spend(1)?;
        self.work.spend(8 * nodes(std::slice::from_ref(expr), |_| true).len())
    }

    /// An equal expression in which everything has cancelled that can. It is cheap, but not short.
    fn reduce(&mut self, expr: &Expr) -> Option<Expr> {
        let ratio = self.normal(expr)?;
        Some(self.written_out(&ratio)?.broadcast(expr.shape()))
    }

    /// The one form that this context gives to every expression with the same normal form.
    fn shortest(&mut self, expr: &Expr) -> Option<Expr> {
        let ratio = self.normal(expr)?;
        Some(self.present(&ratio)?.broadcast(expr.shape()))
    }
}
