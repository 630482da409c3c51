//! What each name means. Names may be used before the line that gives them, so each is lowered
//! when it is first needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{SizeRule, Variable};
use crate::diagnostic::{Error, Result, Span, name_list};
use crate::expr::{Expr, Range, Shape, Size, deep};
use crate::limits::DEPTH;
use crate::syntax::tree::{Item, Keyword, Name, Term};

#[derive(Clone)]
pub(super) enum Meaning {
    Declared(Keyword, Arc<Item>),
    Let(Arc<(Vec<Name>, Term)>),
    Size,
}

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub names: BTreeMap<String, (Meaning, Span)>,
    /// The parameters of the function being lowered.
    pub locals: Vec<(String, Expr)>,
    /// The range that a `~` statement gives a variable, and whether it goes entry by entry.
    pub laws: BTreeMap<String, (Range, bool)>,
    pub size_rules: Vec<SizeRule>,
    pub variables: FxHashMap<String, Variable>,
    /// The stand-ins and body of each `let`, for each list of argument shapes.
    pub bodies: FxHashMap<(String, Vec<Shape>), (Vec<Expr>, Expr)>,
    in_progress: Vec<String>,
    /// A running count of the nodes that were lowered or copied.
    pub built_nodes: usize,
}

impl Scope {
    pub fn of_locals<'a>(locals: impl IntoIterator<Item = (&'a str, Expr)>) -> Self {
        let locals = locals.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { locals, ..Self::default() }
    }

    pub fn add(&mut self, name: &Name, meaning: Meaning) -> Result<()> {
        match (self.names.get(&name.text), &meaning) {
            (Some((Meaning::Size, _)), Meaning::Size) => Ok(()),
            (Some((_, first)), _) => {
                Err(twice(format!("`{}` is declared twice", name.text), &name.span, first))
            }
            (None, _)
                if ["pi", "inf", "const", "if"].contains(&name.text.as_str())
                    && !matches!(meaning, Meaning::Declared(..) | Meaning::Let(_) if name.text == "pi") =>
            {
                Err(Error::input(format!("`{}` is part of the language", name.text))
                    .at(&name.span)
                    .help("choose another name"))
            }
            (None, _) => {
                self.names.insert(name.text.clone(), (meaning, name.span.clone()));
                Ok(())
            }
        }
    }

    /// Runs `lower` for the global `name` with only `locals` in sight, refusing a circle.
    pub fn within<T>(
        &mut self,
        name: &Name,
        locals: Vec<(String, Expr)>,
        lower: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(first) = self.in_progress.iter().position(|other| *other == name.text) {
            let circle = self.in_progress[first..].join(" -> ");
            let error = Error::input(format!("`{}` is defined in terms of itself", name.text));
            return Err(error.label(&name.span, format!("{circle} -> {}", name.text)));
        } else if self.in_progress.len() > DEPTH {
            let error = Error::input(format!("definitions are chained more than {DEPTH} deep"));
            return Err(error.at(&name.span));
        }
        self.in_progress.push(name.text.clone());
        let outer = std::mem::replace(&mut self.locals, locals);
        let result = deep(|| lower(self));
        self.locals = outer;
        self.in_progress.pop();
        result
    }

    pub fn unknown(&self, name: &Name) -> Error {
        let locals = self.locals.iter().map(|local| local.0.as_str());
        Error::input(format!("unknown name `{}`", name.text))
            .label(&name.span, "not declared")
            .suggest(
                &name.text,
                locals.chain(self.names.keys().map(String::as_str)).chain(["pi", "inf"]),
            )
    }

    /// Checks a rule on sizes now if their names cannot matter, and otherwise keeps it for later.
    pub fn require(&mut self, rule: SizeRule) -> Result<()> {
        if rule.size.names != rule.other.names {
            self.size_rules.push(rule);
            return Ok(());
        }
        rule.check(rule.size.fixed, rule.other.fixed, false)
    }

    /// Requires `a` and `b` to be of one length, unless one is a scalar.
    pub fn broadcast(&mut self, a: &Expr, b: &Expr, span: &Span) -> Result<()> {
        match (a.shape().clone(), b.shape().clone()) {
            (Some(size), Some(other)) => {
                self.require(SizeRule::equal(size, other, "these vectors differ in length", span))
            }
            _ => Ok(()),
        }
    }
}

impl SizeRule {
    pub fn equal(size: Size, other: Size, complaint: &'static str, span: &Span) -> Self {
        Self { size, other, exact: true, complaint, span: span.clone() }
    }

    /// `explain` adds the lengths to the sizes' names.
    pub(super) fn check(&self, length: usize, other: usize, explain: bool) -> Result<()> {
        if length == other || length > other && !self.exact {
            return Ok(());
        }
        let describe = |size: &Size, length| match size.known() {
            None if explain => format!("{size} = {length}"),
            _ => size.to_string(),
        };
        let (length, other) = (describe(&self.size, length), describe(&self.other, other));
        let label = if self.exact {
            format!("{length} against {other}")
        } else {
            format!("the length is {length}")
        };
        Err(Error::input(self.complaint).label(&self.span, label))
    }
}

pub(super) fn twice(message: String, second: &Span, first: &Span) -> Error {
    Error::input(message).label(second, "again here").label(first, "first here")
}

/// The error for a name that should have been one of `names`.
pub(super) fn no_such(what: &str, name: &str, names: Vec<&str>) -> Error {
    let error = Error::input(format!("the model has no {what} named `{name}`"));
    if names.is_empty() {
        return error;
    }
    error.suggest(name, names.iter().copied()).help(format!("it has {}", name_list(names)))
}
