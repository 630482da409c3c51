//! From the tree of an expression to its graph.

use super::distribution::Distribution;
use super::scope::{Meaning, Scope};
use super::{Kind, SizeRule};
use crate::diagnostic::{Error, Result, Span};
use crate::expr::{
    Binary, Expr, Op, Piece, PieceKind, Range, Real, Rewriter, Role, Set, Shape, Size, Symbol,
    Unary, deep, nodes,
};
use crate::limits::{BUILT_NODES, DEPTH, ENTRIES};
use crate::syntax::tree::{Count, Name, Operator, SetPiece, Term, TermKind};

pub(super) const OTHER_FUNCTIONS: [&str; 7] =
    ["min", "max", "if", "dot", "sum", "logsumexp", "diff"];

/// Lowers an expression over data columns. `column` gives the scalar that a name stands for.
pub(crate) fn lower_column_expression(
    term: &Term,
    column: &mut dyn FnMut(&Name) -> Result<Expr>,
) -> Result<Expr> {
    let (mut scope, mut stack) = (Scope::default(), vec![term]);
    while let Some(term) = stack.pop() {
        match &term.kind {
            TermKind::Name(text) => {
                match column(&Name { text: text.clone(), span: term.span.clone() }) {
                    Ok(value) => scope.locals.push((text.clone(), value)),
                    Err(error) if text != "pi" && text != "inf" => return Err(error),
                    Err(_) => {}
                }
            }
            TermKind::Number(_) => {}
            TermKind::Call(_, terms) | TermKind::Vector(terms) => stack.extend(terms.iter().rev()),
            TermKind::Index(inner, _) | TermKind::Negative(inner) => stack.push(inner),
            TermKind::Chain(first, links) => {
                stack.extend(links.iter().rev().map(|link| &link.1).chain([&**first]))
            }
        }
    }
    scope.lower(term)
}

/// A whole number from 1 to [`ENTRIES`].
pub(super) fn count(count: &Count, what: &str) -> Result<usize> {
    if count.value.fract() == 0.0 && (1.0..=ENTRIES as f64).contains(&count.value) {
        return Ok(count.value as usize);
    }
    let error =
        Error::input(format!("{what} must be a whole number from 1 to {ENTRIES}")).at(&count.span);
    Err(if count.value == 0.0 { error.help("entries are counted from 1") } else { error })
}

/// Variables for the parameters of the function `owner`.
pub(super) fn stand_ins(
    owner: &Name,
    names: &[Name],
    shapes: &[Shape],
) -> Result<Vec<(String, Expr)>> {
    let mut locals: Vec<(String, Expr)> = vec![];
    for (name, shape) in names.iter().zip(shapes) {
        if locals.iter().any(|local| local.0 == name.text) {
            return Err(
                Error::input(format!("`{}` names two parameters", name.text)).at(&name.span)
            );
        }
        let (serial, shape) = (owner.span.range.start as u64, shape.clone());
        let symbol = Symbol {
            name: name.text.clone(),
            role: Role::Local,
            shape,
            range: Range::REAL,
            serial,
        };
        locals.push((name.text.clone(), Expr::variable(symbol)));
    }
    Ok(locals)
}

pub(super) fn arity(name: &Name, wanted: usize, given: usize) -> Result<()> {
    if wanted == given {
        return Ok(());
    }
    let plural = if wanted == 1 { "" } else { "s" };
    Err(Error::input(format!("`{}` takes {wanted} argument{plural}, not {given}", name.text))
        .at(&name.span))
}

impl Scope {
    pub fn lower(&mut self, term: &Term) -> Result<Expr> {
        self.spend(1, &term.span)?;
        deep(|| match &term.kind {
            TermKind::Number(value) => Ok((*value).into()),
            TermKind::Name(text) => {
                self.value_of(&Name { text: text.clone(), span: term.span.clone() })
            }
            TermKind::Negative(inner) => Ok(-self.lower(inner)?),
            TermKind::Vector(parts) => {
                let (parts, mut length) = (self.lower_all(parts)?, 0);
                for part in &parts {
                    length += least_length(part);
                    require_entries(length, &term.span)?;
                }
                Ok(Expr::concat(parts))
            }
            TermKind::Index(vector, position) => {
                let lowered = self.lower(vector)?;
                self.entry(&lowered, position, &vector.span)
            }
            TermKind::Call(name, arguments) => self.call(name, arguments, &term.span),
            TermKind::Chain(first, links) => {
                let start = self.lower(first)?;
                self.chain(start, &first.span, links)
            }
        })
    }

    pub fn lower_all(&mut self, terms: &[Term]) -> Result<Vec<Expr>> {
        terms.iter().map(|term| self.lower(term)).collect()
    }

    pub fn scalar(&mut self, term: &Term, what: &str) -> Result<Expr> {
        let expr = self.lower(term)?;
        require_scalar(expr, &term.span, what)
    }

    pub fn lower_set(&mut self, pieces: &[SetPiece]) -> Result<Set> {
        let mut set = Set(vec![]);
        for piece in pieces {
            let (kind, low, high) = match piece {
                SetPiece::Points(points) => {
                    set.0.extend(Set::points(self.lower_all(points)?).0);
                    continue;
                }
                SetPiece::Interval(low, high) => (PieceKind::Interval, low, high),
                SetPiece::Integers(low, high) => (PieceKind::Integers, low, high),
            };
            set.0.push(Piece { kind, low: self.lower(low)?, high: self.lower(high)? });
        }
        Ok(set)
    }

    pub fn entry(&mut self, vector: &Expr, position: &Count, span: &Span) -> Result<Expr> {
        let Some(size) = vector.shape().clone() else {
            return Err(
                Error::input(format!("`{}` is a scalar and has no entries", span.text())).at(span)
            );
        };
        let number = count(position, "an index")?;
        let (other, complaint) = (Size::fixed(number), "this index is past the end of the vector");
        self.require(SizeRule {
            size,
            other,
            exact: false,
            complaint,
            span: position.span.clone(),
        })?;
        Ok(vector.index(number - 1))
    }

    pub fn chain(
        &mut self,
        mut left: Expr,
        start: &Span,
        links: &[(Operator, Term)],
    ) -> Result<Expr> {
        for (operator, term) in links {
            let right = self.lower(term)?;
            self.broadcast(&left, &right, &start.to(&term.span))?;
            left = match operator {
                Operator::Add => left + right,
                Operator::Subtract => left - right,
                Operator::Multiply => left * right,
                Operator::Divide => left / right,
                Operator::Power => left.pow(right),
                Operator::Less => left.less(right),
                Operator::Greater => right.less(left),
                Operator::LessOrEqual => left.binary(Binary::LessOrEqual, right),
                Operator::GreaterOrEqual => right.binary(Binary::LessOrEqual, left),
                Operator::Equal => left.equals(right),
                Operator::NotEqual => left.binary(Binary::NotEqual, right),
            };
            self.limit(&left, 0, &term.span)?;
        }
        Ok(left)
    }

    fn spend(&mut self, nodes: usize, span: &Span) -> Result<()> {
        self.built_nodes += nodes;
        if self.built_nodes <= BUILT_NODES {
            return Ok(());
        }
        Err(Error::input(format!("the model expands to more than {BUILT_NODES} operations"))
            .at(span))
    }

    fn limit(&mut self, expr: &Expr, copied: usize, span: &Span) -> Result<()> {
        self.spend(copied, span)?;
        if expr.depth() as usize > DEPTH {
            let message = format!("this expression is more than {DEPTH} operations deep");
            return Err(Error::input(message).at(span));
        }
        require_entries(least_length(expr), span)
    }

    pub fn value_of(&mut self, name: &Name) -> Result<Expr> {
        if let Some((_, value)) = self.locals.iter().find(|local| local.0 == name.text) {
            return Ok(value.clone());
        }
        let not_a_value =
            |what: &str| Error::input(format!("`{}` is {what}", name.text)).at(&name.span);
        let needs_call =
            || not_a_value("a function").help(format!("call it, as in `{}(...)`", name.text));
        match (self.names.get(&name.text).map(|entry| &entry.0), name.text.as_str()) {
            (Some(Meaning::Declared(..)), _) => {
                let variable = self.variable(name)?;
                if variable.kind == Kind::Value { Ok(variable.expr) } else { Err(needs_call()) }
            }
            (Some(Meaning::Let(definition)), _) if definition.0.is_empty() => {
                self.apply_let(name, &[])
            }
            (Some(Meaning::Let(_)), _) => Err(needs_call()),
            (Some(Meaning::Size), size) => {
                Ok(Expr::from(1.0).broadcast(&Some(Size::named(size))).total())
            }
            (None, "pi") => Ok(std::f64::consts::PI.into()),
            (None, "inf") => Ok(f64::INFINITY.into()),
            (None, "const") => Err(not_a_value("allowed only as the first term of a `logdensity`")),
            (None, _) => Err(self.unknown(name)),
        }
    }

    pub fn apply_let(&mut self, name: &Name, arguments: &[Expr]) -> Result<Expr> {
        let Some((Meaning::Let(definition), span)) = self.names.get(&name.text).cloned() else {
            return Err(self.unknown(name));
        };
        arity(name, definition.0.len(), arguments.len())?;
        let key =
            (name.text.clone(), arguments.iter().map(|a| a.shape().clone()).collect::<Vec<_>>());
        if !self.bodies.contains_key(&key) {
            let locals = stand_ins(&Name { text: name.text.clone(), span }, &definition.0, &key.1)?;
            let parameters = locals.iter().map(|local| local.1.clone()).collect();
            let body = self.within(name, locals, |scope| scope.lower(&definition.1))?;
            self.bodies.insert(key.clone(), (parameters, body));
        }
        let (parameters, body) = self.bodies[&key].clone();
        let copies = if arguments.is_empty() {
            vec![]
        } else {
            nodes(std::slice::from_ref(&body), |node| node.has(Role::Local))
        };
        if copies.iter().any(|node| *node.op() == Op::Gradient && node.args()[1].has(Role::Local)) {
            let error =
                Error::input("`diff` in a vector parameter of a `let` function is not supported");
            return Err(error.at(&name.span));
        }
        self.limit(&body, copies.len(), &name.span)?;
        let mut bind = Rewriter::replacing(parameters.into_iter().zip(arguments.iter().cloned()));
        Ok(bind.rewrite(&body, &|_, node| {
            (!node.has(Role::Local) || arguments.is_empty()).then(|| node.clone())
        }))
    }

    fn call(&mut self, name: &Name, terms: &[Term], span: &Span) -> Result<Expr> {
        let arguments = self.lower_all(terms)?;
        match self.names.get(&name.text).map(|entry| entry.0.clone()) {
            Some(Meaning::Let(definition)) if !definition.0.is_empty() => {
                self.apply_let(name, &arguments)
            }
            Some(Meaning::Declared(_, item)) if super::declare::is_function(&item) => {
                let declared = self.variable(name)?.expr;
                arity(name, declared.args().len(), arguments.len())?;
                for ((wanted, given), term) in declared.args().iter().zip(&arguments).zip(terms) {
                    let (size, other) = (Size::of(given.shape()), Size::of(wanted.shape()));
                    self.require(SizeRule::equal(
                        size,
                        other,
                        "this argument differs in length from the declared one",
                        &term.span,
                    ))?;
                }
                Ok(declared.with_args(arguments))
            }
            _ => self.primitive(name, terms, &arguments, span),
        }
    }

    fn primitive(
        &mut self,
        name: &Name,
        terms: &[Term],
        arguments: &[Expr],
        span: &Span,
    ) -> Result<Expr> {
        let text = name.text.as_str();
        let unary = Unary::NAMED.iter().find(|pair| pair.0 == text);
        let wanted = match text {
            "sum" | "logsumexp" => 1,
            "min" | "max" | "dot" | "diff" => 2,
            "if" => 3,
            _ if unary.is_some() => 1,
            _ => return Err(self.not_a_function(name)),
        };
        arity(name, wanted, arguments.len())?;
        if text == "diff" {
            return self.diff(&arguments[0], &arguments[1], terms);
        }
        for (a, b) in [(0, 1), (0, 2), (1, 2)].into_iter().filter(|pair| pair.1 < wanted) {
            self.broadcast(&arguments[a], &arguments[b], span)?;
        }
        let first = &arguments[0];
        Ok(match (unary, text) {
            (Some((_, function)), _) => first.apply(*function),
            (_, "sum") => first.total(),
            (_, "logsumexp") => first.exp().total().log(),
            (_, "min") => first.binary(Binary::Min, &arguments[1]),
            (_, "max") => first.binary(Binary::Max, &arguments[1]),
            (_, "dot") => first.dot(&arguments[1]),
            _ => first.select(&arguments[1], &arguments[2]),
        })
    }

    fn diff(&mut self, expr: &Expr, variable: &Expr, terms: &[Term]) -> Result<Expr> {
        let is_whole_vector = matches!(variable.op(), Op::Var(_)) || *variable.op() == Op::Concat;
        let is_name = matches!(terms[1].kind, TermKind::Name(_)) && variable.constant().is_none();
        if !is_name || variable.shape().is_some() && !is_whole_vector {
            let error =
                Error::input("`diff` differentiates in a declared name, or in a scalar `let`");
            return Err(error.at(&terms[1].span));
        }
        let result = match variable.shape() {
            None => expr.derivative(variable),
            Some(_) => {
                let expr = require_scalar(
                    expr.clone(),
                    &terms[0].span,
                    "what is differentiated in a vector",
                )?;
                Expr::concat(variable.parts().iter().map(|part| expr.gradient(part)).collect())
            }
        };
        self.limit(&result, nodes(std::slice::from_ref(&result), |_| true).len(), &terms[0].span)?;
        Ok(result)
    }

    fn not_a_function(&self, name: &Name) -> Error {
        let text = &name.text;
        if self.names.contains_key(text) || self.locals.iter().any(|local| local.0 == *text) {
            let error = Error::input(format!("`{text}` is not a function")).at(&name.span);
            return error
                .help(format!("to multiply, write `{text}*(...)`; for an entry, `{text}[1]`"));
        }
        let error = Error::input(format!("unknown function `{text}`")).at(&name.span);
        let elsewhere = [
            ("ln", "log"),
            ("pnorm", "normal_cdf"),
            ("Phi", "normal_cdf"),
            ("dnorm", "normal_pdf"),
            ("qnorm", "normal_quantile"),
            ("plogis", "expit"),
            ("sigmoid", "expit"),
            ("inv_logit", "expit"),
            ("ifelse", "if"),
        ];
        if let Some((_, ours)) = elsewhere.iter().find(|pair| pair.0 == text) {
            return error.help(format!("did you mean `{ours}`?"));
        } else if Distribution::find(text).is_some() {
            return error.help(format!("`{text}` is a distribution, and can stand only after `~`"));
        }
        let builtin = Unary::NAMED.iter().map(|pair| pair.0).chain(OTHER_FUNCTIONS);
        error.suggest(text, builtin.chain(self.names.keys().map(String::as_str)))
    }
}

/// The number of entries if each named size is 1.
fn least_length(expr: &Expr) -> usize {
    expr.shape().as_ref().map_or(1, |size| size.fixed + size.names.len())
}

fn require_entries(length: usize, span: &Span) -> Result<()> {
    if length <= ENTRIES {
        return Ok(());
    }
    Err(Error::input(format!("this vector has more than {ENTRIES} entries")).at(span))
}

pub(super) fn require_scalar(expr: Expr, span: &Span, what: &str) -> Result<Expr> {
    match expr.shape() {
        None => Ok(expr),
        Some(size) => Err(Error::input(format!("{what} must be a scalar"))
            .label(span, format!("this is a vector of length {size}"))
            .help("`sum(...)` adds the entries, and `dot(a, b)` multiplies two vectors")),
    }
}
