//! The tree of a model file, as written.

use crate::diagnostic::Span;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A number that has to be a position or a length, which is checked later.
#[derive(Clone, Debug)]
pub struct Count {
    pub value: f64,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Term {
    pub kind: TermKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum TermKind {
    Number(f64),
    Name(String),
    Call(Name, Vec<Term>),
    Index(Box<Term>, Count),
    Vector(Vec<Term>),
    Negative(Box<Term>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Term>, Vec<(Operator, Term)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keyword {
    Observe,
    Latent,
    Target,
    Nuisance,
    Known,
}

#[derive(Clone, Debug)]
pub enum Form {
    Scalar,
    FixedSize(Count),
    NamedSize(Name),
    Function(Vec<Name>),
    Density { symmetric: bool },
}

#[derive(Clone, Debug)]
pub enum SetPiece {
    Points(Vec<Term>),
    Interval(Term, Term),
    Integers(Term, Term),
}

#[derive(Clone, Debug)]
pub struct Item {
    pub name: Name,
    pub form: Form,
    pub value: Option<Term>,
    pub set: Option<(Vec<SetPiece>, Span)>,
    pub when: Option<Term>,
}

/// `name[index] ~ distribution(arguments)`.
#[derive(Clone, Debug)]
pub struct Law {
    pub name: Name,
    pub index: Option<Count>,
    pub distribution: Name,
    pub arguments: Vec<Term>,
    pub span: Span,
}

/// `name[index] = value` or `name(parameters) = value`.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: Name,
    pub index: Option<Count>,
    pub parameters: Vec<Name>,
    pub value: Term,
}

/// A line of a `truth` block.
#[derive(Clone, Debug)]
pub enum Entry {
    Law(Law),
    Value(Assignment),
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Declare(Keyword, Vec<Item>),
    Let { name: Name, parameters: Vec<Name>, body: Term },
    Law(Law),
    LogDensity { variables: Vec<Name>, given: Vec<Name>, body: Term },
    Hazard { time: Name, event: Name, given: Vec<Name>, entry: Option<Name>, body: Term },
    Moment { body: Term, given: Vec<Name>, equals: Term },
    Minimize(Term),
    Equation(Name, Term),
    Report(Name, Term),
    Truth(Option<Name>, Vec<Entry>),
}
