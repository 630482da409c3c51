//! Statements: what the model assumes, and what the user asks.

use std::sync::Arc;

use super::distribution::{Distribution, Domain};
use super::lower::{arity, require_scalar};
use super::scope::{Meaning, Scope};
use super::{Factor, Form, Model, Named, Restriction, SizeRule, Variable};
use crate::diagnostic::{Error, Result, Source, Span};
use crate::expr::{Expr, Range, Role, Set, Size, Symbol, nodes};
use crate::limits::{DECLARED_NAMES, OPERATIONS};
use crate::syntax::tree::{self, Law, Name, Operator, Statement, StatementKind, Term, TermKind};

pub(super) fn build(source: &Arc<Source>, statements: &[Statement]) -> Result<Model> {
    let mut model = Model {
        source: source.clone(),
        file: None,
        variables: vec![],
        definitions: vec![],
        factors: vec![],
        restrictions: vec![],
        losses: vec![],
        equations: vec![],
        reports: vec![],
        truths: vec![],
        scope: collect_names(statements)?,
    };
    // Each statement is checked on its own, so what several share counts for each.
    let mut operations = 0;
    for statement in statements {
        add(&mut model, statement)?;
        operations += nodes(&added(&model, &statement.kind), |_| true).len();
        if operations > OPERATIONS {
            let message = format!("the statements come to more than {OPERATIONS} operations");
            return Err(Error::input(message).at(&statement.span));
        }
    }
    Ok(model)
}

/// The graphs of the statement that was added last.
fn added(model: &Model, kind: &StatementKind) -> Vec<Expr> {
    let last = |list: &[Named]| list.last().map(|item| item.expr.clone());
    let expr = match kind {
        StatementKind::Declare(..) | StatementKind::Let { .. } | StatementKind::Truth(..) => None,
        StatementKind::Moment { .. } => model.restrictions.last().map(|own| own.expr.clone()),
        StatementKind::Minimize(_) => last(&model.losses),
        StatementKind::Equation(..) => last(&model.equations),
        StatementKind::Report(..) => last(&model.reports),
        _ => model.factors.last().map(|factor| factor.log_density.clone()),
    };
    expr.into_iter().collect()
}

fn collect_names(statements: &[Statement]) -> Result<Scope> {
    let (mut scope, mut declared) = (Scope::default(), 0);
    for statement in statements {
        match &statement.kind {
            StatementKind::Declare(keyword, items) => {
                for item in items {
                    declared += 1;
                    if declared > DECLARED_NAMES {
                        let message =
                            format!("the model declares more than {DECLARED_NAMES} names");
                        let error = Error::input(message).at(&item.name.span);
                        return Err(error.help("many alike can be one vector, as in `x[p]`"));
                    }
                    scope.add(&item.name, Meaning::Declared(*keyword, item.clone().into()))?;
                    if let tree::Form::NamedSize(size) = &item.form {
                        scope.add(size, Meaning::Size)?;
                    }
                }
            }
            StatementKind::Let { name, parameters, body } => {
                scope.add(name, Meaning::Let((parameters.clone(), body.clone()).into()))?;
            }
            StatementKind::Law(law) => {
                let range = Distribution::named(&law.distribution)?.range()?;
                let known = scope.laws.entry(law.name.text.clone()).or_insert((range, false));
                *known = if law.index.is_some() { (Range::REAL, true) } else { *known };
            }
            StatementKind::Hazard { time, event, .. } => {
                scope.laws.insert(time.text.clone(), (Range::POSITIVE, false));
                scope.laws.insert(event.text.clone(), (Range::INDICATOR, false));
            }
            _ => {}
        }
    }
    Ok(scope)
}

fn add(model: &mut Model, statement: &Statement) -> Result<()> {
    let (scope, span) = (&mut model.scope, statement.span.clone());
    let named = |name: &Name, expr| Named { name: name.text.clone(), expr, span: span.clone() };
    match &statement.kind {
        StatementKind::Declare(_, items) => {
            for item in items {
                model.variables.push(scope.complete(item)?);
            }
        }
        StatementKind::Let { name, parameters, .. } if parameters.is_empty() => {
            model.definitions.push(named(name, scope.apply_let(name, &[])?));
        }
        StatementKind::Let { name, parameters, .. } => {
            scope.check_function(name, parameters.len())?
        }
        StatementKind::Law(law) => {
            let variable = scope.random(&law.name)?;
            if law.index.is_some() && Size::of(variable.expr.shape()).known().is_none() {
                let error = Error::input("a law for one entry needs a vector of fixed size");
                return Err(error
                    .at(&law.name.span)
                    .help("outside a `truth`, give the whole vector a law"));
            }
            model.factors.push(scope.law(law, &variable.expr, variable.set.as_ref())?);
        }
        StatementKind::LogDensity { variables, given, body } => {
            model.factors.push(scope.log_density(variables, given, body, span)?);
        }
        StatementKind::Hazard { time, event, given, entry, body } => {
            model.factors.push(scope.hazard([time, event], given, entry.as_ref(), body, span)?);
        }
        StatementKind::Moment { body, given, equals } => {
            let (expr, mean) = (scope.lower(body)?, scope.lower(equals)?);
            scope.broadcast(&expr, &mean, &span)?;
            let given = scope.conditioning(given)?;
            require_given(&mean, &given, &equals.span)?;
            model.restrictions.push(Restriction { expr: expr - mean, given, span });
        }
        StatementKind::Minimize(loss) => {
            model.losses.push(Named {
                name: "loss".into(),
                expr: scope.scalar(loss, "a loss")?,
                span,
            });
        }
        StatementKind::Equation(name, body) => {
            model.equations.push(named(name, scope.lower(body)?))
        }
        StatementKind::Report(name, body) => model.reports.push(named(name, scope.lower(body)?)),
        StatementKind::Truth(name, entries) => {
            let name = name.as_ref().map(|name| name.text.clone());
            model.truths.push(scope.truth(name, entries, span)?);
        }
    }
    Ok(())
}

/// Refuses random variables in `expr` other than `allowed`.
fn require_given(expr: &Expr, allowed: &[Expr], span: &Span) -> Result<()> {
    let listed: Vec<Expr> = allowed.iter().flat_map(Expr::variables).collect();
    let is_listed = |v: &Expr| listed.iter().any(|other| other.symbol() == v.symbol());
    match expr.variables().iter().filter(|v| v.is_random() && !is_listed(v)).find_map(Expr::symbol)
    {
        Some(symbol) => {
            let name = &symbol.name;
            let error = Error::input(format!(
                "this uses `{name}`, which the statement is not conditional on"
            ));
            Err(error.at(span).help(format!("list it after the bar, as in `... | {name}`")))
        }
        None => Ok(()),
    }
}

impl Scope {
    /// Finds the faults in a function's body even if it is never called.
    fn check_function(&mut self, name: &Name, arity: usize) -> Result<()> {
        let trial = |scope: &mut Self, shape: Option<Size>| {
            let (range, role) = (Range::REAL, Role::Local);
            let any =
                Expr::variable(Symbol { name: name.text.clone(), role, shape, range, serial: 0 });
            let (rules, bodies) = (scope.size_rules.len(), scope.bodies.clone());
            let result = scope.apply_let(name, &vec![any; arity]);
            // The trial shapes are made up, so what follows from them must not stay.
            scope.size_rules.truncate(rules);
            scope.bodies = bodies;
            result.map(drop)
        };
        trial(self, None).or_else(|error| trial(self, Some(Size::named("?"))).map_err(|_| error))
    }

    pub fn random(&mut self, name: &Name) -> Result<Variable> {
        let variable = self.variable(name)?;
        if matches!(variable.role, Role::Observed | Role::Latent) {
            return Ok(variable);
        }
        Err(Error::input(format!("`{}` is not a random variable", name.text))
            .at(&name.span)
            .label(&variable.span, "declared here")
            .help("only what is declared with `observe` or `latent` has a law"))
    }

    fn conditioning(&mut self, names: &[Name]) -> Result<Vec<Expr>> {
        let one =
            |name: &Name| match self.value_of(name)? {
                value if value.is_random() && !value.has_parameters() => Ok(value),
                _ => Err(Error::input("only data and latent variables can stand after `|`")
                    .at(&name.span)),
            };
        names.iter().map(one).collect()
    }

    /// The factor of a `~` statement for `whole`, which was declared in `declared`.
    pub fn law(&mut self, law: &Law, whole: &Expr, declared: Option<&Set>) -> Result<Factor> {
        let distribution = Distribution::named(&law.distribution)?;
        let variable = match &law.index {
            Some(position) => self.entry(whole, position, &law.name.span)?,
            None => whole.clone(),
        };
        let arguments = self.distribution_arguments(
            distribution,
            &law.distribution,
            &law.arguments,
            &variable,
        )?;
        let given: Vec<Expr> = Expr::concat(arguments.clone())
            .variables()
            .into_iter()
            .filter(Expr::is_random)
            .collect();
        if given.contains(&variable) {
            return Err(Error::input(format!("the law of `{}` depends on itself", law.name.text))
                .at(&law.span));
        }
        let mut support = distribution.support(&arguments)?;
        let mut whole = true;
        let is_constant = support.ends().iter().all(|end| end.value().is_some());
        if let Some(declared) =
            declared.filter(|set| is_constant && !support.range().is_within(set.range()))
        {
            if declared.has_intervals() != support.has_intervals()
                || declared.0.len() > 1 && declared.has_intervals()
            {
                let error = Error::input(format!(
                    "the set of `{}` does not fit this distribution",
                    law.name.text
                ));
                return Err(error
                    .at(&law.span)
                    .help("points and integers are counted, and intervals are integrated"));
            }
            (support, whole) = (declared.clone(), false);
        } else if declared.is_some_and(|set| support.has_intervals() && !set.has_intervals()) {
            let error = Error::input(format!(
                "`{}` is discrete, but this distribution is continuous",
                law.name.text
            ));
            return Err(error.at(&law.span));
        }
        Ok(Factor {
            log_density: distribution
                .log_density(&arguments, &variable)?
                .broadcast(variable.shape()),
            variables: vec![variable],
            supports: vec![support],
            given,
            form: Form::Named { distribution, arguments, whole },
            span: law.span.clone(),
        })
    }

    pub fn distribution_arguments(
        &mut self,
        distribution: &Distribution,
        name: &Name,
        terms: &[Term],
        variable: &Expr,
    ) -> Result<Vec<Expr>> {
        arity(name, distribution.parameters.len(), terms.len())
            .map_err(|error| error.help(format!("write `{}`", distribution.signature())))?;
        let arguments = self.lower_all(terms)?;
        for ((argument, term), &(parameter, domain)) in
            arguments.iter().zip(terms).zip(distribution.parameters)
        {
            let subject = format!("the `{parameter}` of `{}`", distribution.name);
            if domain == Domain::Probabilities {
                require_scalar(variable.clone(), &name.span, "a categorical variable")?;
                if argument.shape().is_none() {
                    return Err(Error::input(format!("{subject} must be a vector")).at(&term.span));
                }
            } else if variable.shape().is_none() {
                require_scalar(argument.clone(), &term.span, &subject)?;
            }
            self.broadcast(variable, argument, &term.span)?;
            if domain.violation(argument).value().is_some_and(|count| count != 0.0) {
                return Err(
                    Error::input(format!("{subject} must be {}", domain.wording())).at(&term.span)
                );
            }
        }
        Ok(arguments)
    }

    fn log_density(
        &mut self,
        names: &[Name],
        given: &[Name],
        body: &Term,
        span: Span,
    ) -> Result<Factor> {
        let declared = names.iter().map(|name| self.random(name)).collect::<Result<Vec<_>>>()?;
        let variables: Vec<Expr> = declared.iter().map(|variable| variable.expr.clone()).collect();
        let supports = declared.into_iter().map(|v| v.set.unwrap_or_else(Set::line)).collect();
        let is_const = |term: &Term| matches!(&term.kind, TermKind::Name(name) if name == "const");
        let (log_density, form) = match &body.kind {
            _ if is_const(body) => (0.0.into(), Form::Unnormalised),
            TermKind::Chain(first, links)
                if is_const(first) && matches!(links[0].0, Operator::Add | Operator::Subtract) =>
            {
                (self.chain(0.0.into(), &first.span, links)?, Form::Unnormalised)
            }
            _ => (self.lower(body)?, Form::Stated),
        };
        let log_density = require_scalar(log_density, &body.span, "a log-density")?;
        let given = self.conditioning(given)?;
        require_given(&log_density, &[&variables[..], &given].concat(), &body.span)?;
        Ok(Factor { variables, supports, log_density, given, form, span })
    }

    fn hazard(
        &mut self,
        outcome: [&Name; 2],
        given: &[Name],
        entry: Option<&Name>,
        body: &Term,
        span: Span,
    ) -> Result<Factor> {
        let mut observed = |name: &Name| match self.random(name)? {
            variable if variable.role == Role::Observed => {
                require_scalar(variable.expr, &name.span, "this")
            }
            _ => Err(Error::input(format!("`{}` must be observed", name.text)).at(&name.span)),
        };
        let variables = vec![observed(outcome[0])?, observed(outcome[1])?];
        let entry = entry.map(observed).transpose()?;
        let start = entry.clone().unwrap_or(0.0.into());
        let supports =
            vec![Set::interval(start, f64::INFINITY), Set::points([0.0.into(), 1.0.into()])];
        let hazard = self.scalar(body, "a hazard")?;
        let mut given = self.conditioning(given)?;
        given.extend(entry.clone());
        if hazard.contains(&variables[1]) {
            return Err(
                Error::input("a hazard cannot depend on its own event indicator").at(&body.span)
            );
        }
        require_given(&hazard, &[&variables[..1], &given].concat(), &body.span)?;
        Ok(Factor {
            variables,
            supports,
            log_density: hazard.log(),
            given,
            form: Form::Hazard { entry },
            span,
        })
    }
}

/// The rule that an equation has one component for each target.
pub(super) fn one_for_each_target(model: &Model, equation: &Named) -> SizeRule {
    let targets = model.with_role(Role::Target).map(|target| Size::of(target.expr.shape()));
    let complaint = "an equation needs one component for each target";
    let wanted = targets.fold(Size::default(), Size::plus);
    SizeRule::equal(Size::of(equation.expr.shape()), wanted, complaint, &equation.span)
}
