//! Shapes: a scalar, or a vector whose length may be a sum of names.

use std::collections::BTreeMap;
use std::fmt;

use super::{Expr, Op};

/// `None` is a scalar.
pub type Shape = Option<Size>;

/// The value of each size name.
pub type Sizes = BTreeMap<String, usize>;

/// A length such as `3`, `p` or `p + 1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub fixed: usize,
    /// Sorted, with repeats.
    pub names: Vec<String>,
}

impl Size {
    pub fn fixed(length: usize) -> Self {
        Self { fixed: length, names: vec![] }
    }

    pub fn named(name: &str) -> Self {
        Self { fixed: 0, names: vec![name.into()] }
    }

    /// The number of entries of a shape; a scalar has one.
    pub fn of(shape: &Shape) -> Self {
        shape.clone().unwrap_or(Self::fixed(1))
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.fixed = self.fixed.saturating_add(other.fixed);
        self.names.extend(other.names);
        self.names.sort();
        self
    }

    /// The length, if `sizes` holds every name.
    pub fn resolve(&self, sizes: &Sizes) -> Option<usize> {
        self.names.iter().try_fold(self.fixed, |sum, name| Some(sum + sizes.get(name)?))
    }

    /// The length, if it has no names.
    pub fn known(&self) -> Option<usize> {
        self.names.is_empty().then_some(self.fixed)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut terms = self.names.clone();
        if self.fixed > 0 || terms.is_empty() {
            terms.push(self.fixed.to_string());
        }
        f.write_str(&terms.join(" + "))
    }
}

pub(super) fn of(op: &Op, args: &[Expr]) -> Shape {
    match op {
        Op::Var(symbol) => symbol.shape.clone(),
        Op::Unary(_) | Op::Binary(_) | Op::If => args.iter().find_map(|arg| arg.shape().clone()),
        Op::Concat => {
            Some(args.iter().fold(Size::default(), |sum, arg| sum.plus(Size::of(arg.shape()))))
        }
        Op::Fill(size) | Op::Positions(size) => Some(size.clone()),
        Op::Gradient => args[1].shape().clone(),
        Op::Mean(_) => args[args.len() - 1].shape().clone(),
        Op::Const(_)
        | Op::Index(_)
        | Op::Sum
        | Op::Dot
        | Op::Largest
        | Op::Call(..)
        | Op::LogMass(_) => None,
    }
}
