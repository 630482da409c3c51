//! The expression graph: immutable nodes that are identified by their content.
//!
//! Two expressions are equal when their 128-bit digests are, so every map keyed by [`Expr`] shares
//! common subexpressions without a global table. Vector sizes stay symbolic until [`Expander`]
//! turns a graph into scalars.

mod build;
mod derivative;
mod expand;
mod form;
mod integral;
mod landmark;
mod primitive;
mod print;
mod range;
mod shape;
mod stable;
mod stored;
mod walk;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub use derivative::Differentiator;
pub use expand::Expander;
pub use integral::{Binder, Integral, Piece, PieceKind, Set};
pub use landmark::{Jump, Landmark, LandmarkKind, integrand_landmarks, jumps, landmarks};
pub use primitive::{Binary, Real, Unary};
pub use print::{
    Binding, Form, Phrase, Spelling, commas, greek_name, latex_name, latex_text, latex_word,
    plain_text,
};
pub use range::Range;
pub use shape::{Shape, Size, Sizes};
pub use stable::stabilise;
pub use stored::Stored;
pub use walk::{Rewriter, Uses, deep, nodes};

pub type Map<T> = rustc_hash::FxHashMap<Expr, T>;

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Role {
    Observed,
    Latent,
    Target,
    Nuisance,
    Known,
    /// An unknown function or density.
    Function,
    /// The variable of an integral, the argument of a function, or a helper of the engine.
    Local,
}

#[derive(Clone, Debug, PartialEq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Symbol {
    pub name: String,
    pub role: Role,
    pub shape: Shape,
    pub range: Range,
    /// Keeps apart locals that share a name.
    pub serial: u64,
}

/// An `f64` that can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Number(pub f64);

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// Unary, binary and `If` work entry by entry, and scalars broadcast.
#[derive(Clone, Debug, PartialEq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Op {
    Const(Number),
    Var(Arc<Symbol>),
    Unary(Unary),
    Binary(Binary),
    If,
    /// An entry of a vector, counted from 0.
    Index(usize),
    Concat,
    /// A scalar repeated.
    Fill(Size),
    /// The vector 1, 2, ...
    Positions(Size),
    Sum,
    Dot,
    /// The largest entry of a vector.
    Largest,
    /// The gradient of a scalar in a vector variable, where vector notation cannot state it.
    Gradient,
    /// An unknown function, differentiated so many times in each argument.
    Call(Arc<Symbol>, Vec<u8>),
    /// The log of the integral of `exp(log_weight)`. See [`Integral`] for the arguments.
    LogMass(Binder),
    /// The mean of a body under the weights `exp(log_weight)`, normalised.
    Mean(Binder),
}

struct Node {
    op: Op,
    args: Vec<Expr>,
    digest: u128,
    shape: Shape,
    range: Range,
    roles: u8,
    depth: u32,
    tree_size: u32,
}

/// A handle to a node; cheap to clone.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.0.digest == other.0.digest
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest());
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.op() {
            Op::Const(value) => write!(f, "{}", value.0),
            Op::Var(symbol) => write!(f, "{}", symbol.name),
            Op::Unary(op) => write!(f, "{op:?}{:?}", self.args()),
            Op::Binary(op) => write!(f, "{op:?}{:?}", self.args()),
            op => write!(f, "{op:?}{:?}", self.args()),
        }
    }
}

impl Expr {
    /// The node exactly as given. [`Expr::make`] also folds it.
    fn raw(op: Op, args: Vec<Self>) -> Self {
        let mut hasher = DefaultHasher::new();
        op.hash(&mut hasher);
        args.iter().for_each(|arg| hasher.write_u128(arg.0.digest));
        let low = hasher.finish();
        hasher.write_u8(1);
        let digest = u128::from(hasher.finish()) << 64 | u128::from(low);
        let own_role = match &op {
            Op::Var(symbol) | Op::Call(symbol, _) => 1 << symbol.role as u8,
            _ => 0,
        };
        Self(Arc::new(Node {
            digest,
            shape: shape::of(&op, &args),
            range: range::of(&op, &args),
            roles: args.iter().fold(own_role, |roles, arg| roles | arg.0.roles),
            depth: 1 + args.iter().map(Self::depth).max().unwrap_or(0),
            tree_size: args.iter().fold(1, |size: u32, arg| size.saturating_add(arg.0.tree_size)),
            op,
            args,
        }))
    }

    pub fn variable(symbol: Symbol) -> Self {
        Self::raw(Op::Var(Arc::new(symbol)), vec![])
    }

    /// A scalar helper variable. Equal names and serials give the same variable.
    pub fn local(name: &str, serial: u64, range: Range) -> Self {
        Self::variable(Symbol { name: name.into(), role: Role::Local, shape: None, range, serial })
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn args(&self) -> &[Self] {
        &self.0.args
    }

    /// `None` for a scalar.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// Bounds on every entry, given the declared sets.
    pub fn range(&self) -> Range {
        self.0.range
    }

    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// The number of nodes if nothing were shared, as when printed.
    pub fn tree_size(&self) -> usize {
        self.0.tree_size as usize
    }

    /// A number that depends on the content alone.
    pub fn digest(&self) -> u64 {
        self.0.digest as u64
    }

    pub fn has(&self, role: Role) -> bool {
        self.0.roles & 1 << role as u8 != 0
    }

    /// Whether anything that is estimated occurs.
    pub fn has_parameters(&self) -> bool {
        self.has(Role::Target) || self.has(Role::Nuisance) || self.has(Role::Function)
    }

    pub fn is_random(&self) -> bool {
        self.has(Role::Observed) || self.has(Role::Latent)
    }

    pub fn constant(&self) -> Option<f64> {
        match self.op() {
            Op::Const(value) => Some(value.0),
            _ => None,
        }
    }

    /// Whether this is the constant `value`, or a vector filled with it.
    pub fn is(&self, value: f64) -> bool {
        self.unfilled().constant() == Some(value)
    }

    fn unfilled(&self) -> &Self {
        if matches!(self.op(), Op::Fill(_)) { &self.args()[0] } else { self }
    }

    /// The symbol of a variable, or of an entry of one.
    pub fn symbol(&self) -> Option<&Arc<Symbol>> {
        match self.op() {
            Op::Var(symbol) => Some(symbol),
            Op::Index(_) => self.args()[0].symbol(),
            _ => None,
        }
    }

    /// The unknown function of a call.
    pub fn callee(&self) -> Option<&Arc<Symbol>> {
        match self.op() {
            Op::Call(function, _) => Some(function),
            _ => None,
        }
    }

    /// `x` or `x[2]` for a variable or an entry of one, and otherwise nothing.
    pub fn name(&self) -> String {
        match (self.op(), self.symbol()) {
            (Op::Index(index), Some(symbol)) => format!("{}[{}]", symbol.name, index + 1),
            (_, symbol) => symbol.map(|symbol| symbol.name.clone()).unwrap_or_default(),
        }
    }

    pub fn as_unary(&self, op: Unary) -> Option<&Self> {
        (*self.op() == Op::Unary(op)).then(|| &self.args()[0])
    }

    pub fn as_binary(&self, op: Binary) -> Option<(&Self, &Self)> {
        (*self.op() == Op::Binary(op)).then(|| (&self.args()[0], &self.args()[1]))
    }
}
