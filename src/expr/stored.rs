//! Graphs in; a flat list that can be serialised out, and back.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Expr, Map, Op, Symbol, nodes};

#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// Each with the places of its arguments, which come before it.
    nodes: Vec<(Op, Vec<usize>)>,
    roots: Vec<usize>,
}

impl Stored {
    pub fn new(roots: &[Expr]) -> Self {
        let all = nodes(roots, |_| true);
        let places: Map<usize> = all.iter().cloned().zip(0..).collect();
        let of = |exprs: &[Expr]| exprs.iter().map(|expr| places[expr]).collect();
        Self {
            nodes: all.iter().map(|own| (own.op().clone(), of(own.args()))).collect(),
            roots: of(roots),
        }
    }

    pub fn restore(&self) -> Vec<Expr> {
        let mut all: Vec<Expr> = vec![];
        for (op, args) in &self.nodes {
            all.push(Expr::raw(op.clone(), args.iter().map(|&k| all[k].clone()).collect()));
        }
        self.roots.iter().map(|&k| all[k].clone()).collect()
    }
}

/// A variable is stored as its symbol.
pub(super) fn serialize<S: Serializer>(variable: &Expr, to: S) -> Result<S::Ok, S::Error> {
    variable.symbol().ok_or_else(|| serde::ser::Error::custom("not a variable"))?.serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Expr, D::Error> {
    Symbol::deserialize(from).map(Expr::variable)
}
