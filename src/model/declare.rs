//! Declarations: each item becomes a [`Variable`].

use super::lower::count;
use super::scope::{Meaning, Scope};
use super::{Kind, Variable};
use crate::diagnostic::{Error, Result, Span};
use crate::expr::{Expr, Op, Piece, PieceKind, Range, Role, Set, Size, Symbol};
use crate::limits::SET_PIECES;
use crate::syntax::tree::{Form, Item, Keyword, Name};

pub(super) fn is_function(item: &Item) -> bool {
    matches!(item.form, Form::Function(_) | Form::Density { .. })
}

impl Scope {
    /// The declared variable of this name, without its value and condition, which may refer to it.
    pub fn variable(&mut self, name: &Name) -> Result<Variable> {
        if let Some(variable) = self.variables.get(&name.text) {
            return Ok(variable.clone());
        }
        let (keyword, item) = match self.names.get(&name.text) {
            Some((Meaning::Declared(keyword, item), _)) => (*keyword, item.clone()),
            Some((_, span)) => {
                let error = Error::input(format!("`{}` is not a declared variable", name.text));
                return Err(error.at(&name.span).label(span, "it is only named here"));
            }
            None => return Err(self.unknown(name)),
        };
        let variable = self.within(name, vec![], |scope| scope.declare(keyword, &item))?;
        self.variables.insert(name.text.clone(), variable.clone());
        Ok(variable)
    }

    fn declare(&mut self, keyword: Keyword, item: &Item) -> Result<Variable> {
        let Name { text: name, span } = item.name.clone();
        let role = match keyword {
            Keyword::Nuisance if is_function(item) => Role::Function,
            _ if is_function(item) => {
                let error =
                    Error::input("only a `nuisance` can be a function or a density").at(&span);
                return Err(error.help(format!("a vector is declared as `{name}[p]`")));
            }
            Keyword::Observe => Role::Observed,
            Keyword::Latent => Role::Latent,
            Keyword::Target => Role::Target,
            Keyword::Nuisance => Role::Nuisance,
            Keyword::Known => Role::Known,
        };
        let set = match &item.set {
            Some((pieces, span)) => Some(checked_set(self.lower_set(pieces)?, role, span)?),
            None => None,
        };
        let (law_range, by_entry) = self.laws.get(&name).copied().unwrap_or((Range::REAL, false));
        let range = match set.as_ref().map(Set::range) {
            Some(declared) if by_entry || !law_range.is_within(declared) => declared,
            _ if matches!(item.form, Form::Density { .. }) => Range::POSITIVE,
            _ => law_range,
        };
        let shape = match &item.form {
            Form::FixedSize(length) => Some(Size::fixed(count(length, "a size")?)),
            Form::NamedSize(size) => Some(Size::named(&size.text)),
            _ => None,
        };
        let symbol = Symbol { name: name.clone(), role, shape, range, serial: 0 };
        let call = |args: Vec<Expr>| {
            Expr::make(Op::Call(symbol.clone().into(), vec![0; args.len()]), args)
        };
        let (kind, expr) = match (&item.form, symbol.shape.as_ref().and_then(Size::known)) {
            (Form::Function(names), _) => {
                (Kind::Function, call(self.arguments_of_function(names)?))
            }
            (&Form::Density { symmetric }, _) => {
                (Kind::Density { symmetric }, call(vec![Expr::local("u", 0, Range::REAL)]))
            }
            // Entries with laws of their own must be visible wherever the vector is used.
            (_, Some(length)) if by_entry => {
                let whole = Expr::variable(symbol.clone());
                (Kind::Value, Expr::concat((0..length).map(|i| whole.index(i)).collect()))
            }
            _ => (Kind::Value, Expr::variable(symbol.clone())),
        };
        Ok(Variable { name, role, expr, kind, value: None, set, when: None, span })
    }

    fn arguments_of_function(&mut self, names: &[Name]) -> Result<Vec<Expr>> {
        let argument = |name: &Name| {
            let value = self.value_of(name)?;
            if value.is_random() {
                return Ok(value);
            }
            let error =
                Error::input("the arguments of an unknown function must vary with the data");
            Err(error.label(&name.span, "this is the same in every row"))
        };
        names.iter().map(argument).collect()
    }

    /// The variable with its value and its condition.
    pub fn complete(&mut self, item: &Item) -> Result<Variable> {
        let mut variable = self.variable(&item.name)?;
        if let Some(term) = &item.value {
            if !matches!(variable.role, Role::Target | Role::Nuisance | Role::Known) {
                let error =
                    Error::input(format!("`{}` cannot be given a value here", variable.name));
                return Err(error.at(&term.span).help("set it in a `truth` block"));
            }
            variable.value = Some((self.lower(term)?, term.span.clone()));
        }
        if let Some(term) = &item.when {
            let condition = self.scalar(term, "a condition")?;
            if variable.role != Role::Observed {
                return Err(
                    Error::input("only an observed name can have a condition").at(&term.span)
                );
            } else if condition.has_parameters()
                || condition.has(Role::Latent)
                || condition.contains(&variable.expr)
            {
                let error =
                    Error::input("a condition can use only constants and other observed names");
                return Err(error.at(&term.span));
            }
            variable.when = Some(condition);
        }
        Ok(variable)
    }
}

fn checked_set(set: Set, role: Role, span: &Span) -> Result<Set> {
    let is_random = matches!(role, Role::Observed | Role::Latent);
    let refuse = |message: &str| Err(Error::input(message).at(span));
    if set.0.len() > SET_PIECES {
        return refuse(&format!("this set has more than {SET_PIECES} points and ranges"));
    }
    for end in set.ends() {
        if end.has_parameters() && is_random {
            return Err(moving_support(&end, span));
        } else if end.shape().is_some() {
            return refuse("the ends of a set must be scalars");
        } else if end.has_parameters() || end.has(Role::Latent) || end.is_random() && !is_random {
            return refuse("the ends of this set must be constants");
        }
    }
    let is_one_interval = matches!(set.0.as_slice(), [Piece { kind: PieceKind::Interval, .. }]);
    if !is_random && role != Role::Known && !is_one_interval {
        return refuse("a parameter must range over one interval, such as `(0, inf)`");
    }
    let ends: Vec<f64> = set.ends().iter().map(|end| end.value().unwrap_or(f64::NAN)).collect();
    let pieces = set.with_ends(&ends);
    for (position, piece) in pieces.iter().enumerate() {
        let overlaps = |other: &Piece<f64>| match (piece.kind, other.kind) {
            (PieceKind::Interval, PieceKind::Interval) => {
                piece.low < other.high && other.low < piece.high
            }
            (PieceKind::Interval, _) | (_, PieceKind::Interval) => false,
            _ => piece.contains(other.low) || other.contains(piece.low),
        };
        let is_fraction = |end: f64| end.is_finite() && end.fract() != 0.0;
        if piece.low > piece.high || piece.kind == PieceKind::Interval && piece.low == piece.high {
            return refuse("this set is empty: its low end must come first");
        } else if piece.kind == PieceKind::Integers
            && (is_fraction(piece.low) || is_fraction(piece.high))
        {
            return refuse("a range of integers must have whole ends");
        } else if pieces[..position].iter().any(overlaps) {
            return refuse("the pieces of this set overlap");
        }
    }
    Ok(set)
}

pub(super) fn moving_support(end: &Expr, span: &Span) -> Error {
    let names = end.variables().into_iter().filter(Expr::has_parameters).map(|v| v.name());
    let names = crate::diagnostic::name_list(names);
    Error::refusal(format!("the model is not regular: its support depends on {names}"))
        .at(span)
        .help("scores, information bounds and Wald intervals all need a support that does not move")
}
