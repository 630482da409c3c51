//! `truth` blocks and `--set`: values, functions and laws laid over a model.

use super::distribution::Distribution;
use super::lower::{arity, count, stand_ins};
use super::scope::{Meaning, Scope, no_such, twice};
use super::{Factor, Kind, Model, SizeRule, Variable};
use crate::diagnostic::{Error, Result, Source, Span};
use crate::expr::{Expr, Range, Role, Set, Shape, Size, Sizes, Symbol};
use crate::syntax::{
    self,
    tree::{Assignment, Count, Entry, Name, TermKind},
};

#[derive(Clone, Debug)]
pub(crate) struct Truth {
    pub name: Option<String>,
    pub sizes: Sizes,
    /// A variable or one entry, with its value.
    pub values: Vec<(Expr, Expr, Span)>,
    pub functions: Vec<Definition>,
    pub laws: Vec<Factor>,
    pub size_rules: Vec<SizeRule>,
    pub span: Span,
}

/// What an unknown function or density is taken to be.
#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub name: String,
    pub parameters: Vec<Expr>,
    pub body: Expr,
    /// Where a density is positive.
    pub support: Set,
    pub span: Span,
}

impl Model {
    /// The truth of this name, or else the first, if there is one.
    pub(crate) fn truth(&self, name: Option<&str>) -> Result<Option<&Truth>> {
        let Some(name) = name else { return Ok(self.truths.first()) };
        let names = self.truths.iter().filter_map(|truth| truth.name.as_deref());
        let found = self.truths.iter().find(|truth| truth.name.as_deref() == Some(name));
        found.map(Some).ok_or_else(|| no_such("truth", name, names.collect()))
    }

    /// Reads the value of an option such as `--set`, which takes what a `truth` takes.
    pub(crate) fn settings(&self, option: &str, text: &str) -> Result<Truth> {
        let source = Source::new(option, text);
        let entries =
            if text.trim().is_empty() { vec![] } else { syntax::parse_assignments(&source)? };
        self.scope.clone().truth(None, &entries, Span { source, range: 0..text.len() })
    }

    /// The variable that `censoring ~ ...` gives a law to.
    pub(crate) fn censoring() -> Expr {
        Self::censoring_of(&0.0.into())
    }

    /// The censoring time of one hazard's `time`.
    pub(crate) fn censoring_of(time: &Expr) -> Expr {
        let (name, range, serial) = ("censoring".into(), Range::POSITIVE, time.digest());
        Expr::variable(Symbol { name, role: Role::Latent, shape: None, range, serial })
    }
}

impl Scope {
    pub fn truth(&mut self, name: Option<String>, entries: &[Entry], span: Span) -> Result<Truth> {
        let (values, functions, laws, size_rules) = Default::default();
        let mut truth =
            Truth { name, sizes: Sizes::new(), values, functions, laws, size_rules, span };
        // What a truth implies about sizes holds only when that truth is chosen.
        let (outer_rules, outer_bodies) =
            (std::mem::take(&mut self.size_rules), self.bodies.clone());
        let mut seen: Vec<(&Name, Option<f64>)> = vec![];
        for entry in entries {
            let (name, index) = match entry {
                Entry::Law(law) => (&law.name, &law.index),
                Entry::Value(assignment) => (&assignment.name, &assignment.index),
            };
            let index = index.as_ref().map(|index| index.value);
            if let Some((first, _)) =
                seen.iter().find(|other| other.0.text == name.text && other.1 == index)
            {
                return Err(twice(
                    format!("`{}` is set twice", name.text),
                    &name.span,
                    &first.span,
                ));
            }
            seen.push((name, index));
            match entry {
                Entry::Law(law)
                    if name.text == "censoring" && !self.names.contains_key("censoring") =>
                {
                    truth.laws.push(self.law(law, &Model::censoring(), None)?);
                }
                Entry::Law(law) => {
                    let variable = self.random(name)?;
                    let factor = self.law(law, &variable.expr, variable.set.as_ref())?;
                    if matches!(factor.form, super::Form::Named { whole: false, .. }) {
                        let error =
                            Error::input(format!("the truth puts `{}` outside its set", name.text));
                        return Err(error.at(&law.span).label(&variable.span, "declared here"));
                    }
                    truth.laws.push(factor);
                }
                Entry::Value(assignment) => self.assign(assignment, &mut truth)?,
            }
        }
        truth.size_rules = std::mem::replace(&mut self.size_rules, outer_rules);
        self.bodies = outer_bodies;
        Ok(truth)
    }

    fn assign(&mut self, assignment: &Assignment, truth: &mut Truth) -> Result<()> {
        let Assignment { name, index, parameters, value } = assignment;
        let span = name.span.to(&value.span);
        if let Some((Meaning::Size, _)) = self.names.get(&name.text) {
            let length = Count { value: self.lower(value)?.value().unwrap_or(f64::NAN), span };
            truth.sizes.insert(name.text.clone(), count(&length, "a size")?);
            return Ok(());
        }
        if name.text == "censoring" && !self.names.contains_key("censoring") {
            truth.values.push((Model::censoring(), self.scalar(value, "a censoring time")?, span));
            return Ok(());
        }
        let variable = self.variable(name)?;
        if variable.kind != Kind::Value {
            truth.functions.push(self.definition(assignment, &variable, span)?);
            return Ok(());
        } else if !parameters.is_empty() {
            return Err(Error::input(format!("`{}` is not a function", name.text)).at(&name.span));
        }
        let place = match index {
            Some(position) => self.entry(&variable.expr, position, &name.span)?,
            None => variable.expr,
        };
        let value = self.lower(value)?;
        truth.values.push((place, value, span));
        Ok(())
    }

    fn definition(
        &mut self,
        assignment: &Assignment,
        function: &Variable,
        span: Span,
    ) -> Result<Definition> {
        let Assignment { name, parameters, value, .. } = assignment;
        let declared = function.expr.args();
        let definition = |parameters, body, support| Definition {
            name: name.text.clone(),
            parameters,
            body,
            support,
            span,
        };
        if let (Kind::Density { .. }, [], TermKind::Call(family, terms)) =
            (function.kind, &parameters[..], &value.kind)
        {
            let (distribution, point) = (Distribution::named(family)?, &declared[0]);
            let arguments = self.distribution_arguments(distribution, family, terms, point)?;
            let density = distribution.log_density(&arguments, point)?.exp();
            return Ok(definition(declared.to_vec(), density, distribution.support(&arguments)?));
        }
        // Without a list of parameters, the body speaks of the declared arguments.
        if parameters.is_empty() && function.kind == Kind::Function {
            let body = self.scalar(value, "the value of a function")?;
            return Ok(definition(declared.to_vec(), body, Set::line()));
        }
        arity(name, declared.len(), parameters.len())?;
        let shapes: Vec<Shape> = declared.iter().map(|argument| argument.shape().clone()).collect();
        let locals = stand_ins(name, parameters, &shapes)?;
        let parameters = locals.iter().map(|local| local.1.clone()).collect();
        let mut body = self.within(name, locals, |scope| scope.lower(value))?;
        // `g(x) = sin(x)` reads naturally when `x` has one entry.
        if let Some(size) = body.shape().clone() {
            self.require(SizeRule::equal(
                size,
                Size::fixed(1),
                "the value of a function must be a scalar",
                &value.span,
            ))?;
            body = body.index(0);
        }
        Ok(definition(parameters, body, Set::line()))
    }
}
