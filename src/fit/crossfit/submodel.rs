//! A model with infinite-dimensional nuisance in; the fit of a finite model inside it out.
//!
//! Each unknown function becomes a combination of basis functions, and each conditional restriction
//! is multiplied by a basis in what it is given. A first fit with straight lines and a logistic
//! density finds the scale of the arguments that depend on parameters, and serves as a start.

use super::super::task::Task;
use super::super::{Fit, FitOptions, explain};
use super::calls::{apply, replace_calls, spread};
use super::given::Given;
use super::objective::mean;
use super::recipe::Link;
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Range, Real, Role, Set, Size, Symbol, Unary, nodes};
use crate::model::{Form, Kind, Variable};
use crate::{Data, Model};

/// Starts the names of coefficients. No declared name can.
const MARK: char = '#';

/// A finite model, and how it was made.
struct Submodel<'t, 'a> {
    task: &'t Task<'a>,
    model: Model,
    /// The functions so far, each with its locals and its body.
    bodies: Vec<(String, Vec<Expr>, Expr)>,
    /// The model with straight lines and its estimates, unless this is that model.
    first: Option<(&'t Self, &'t [(Expr, f64)])>,
    given: Option<&'t Given>,
}

pub fn fit(task: &Task, data: &Data, given: &Given) -> Result<Fit> {
    if let Some(latent) = task.instance.model.free_latents().next() {
        return Err(Error::refusal(format!(
            "no rule removes the unknown law of `{}`",
            latent.name
        ))
        .at(&latent.span)
        .help("state its law with `~`"));
    } else if given.has_columns() {
        return Err(Error::input(
            "no rule covers this model, so a function can be given only as a formula",
        ));
    }
    let lines = Submodel::new(task, Some(given), None)?;
    let values = if lines.has_moving_arguments() { lines.estimates(data)? } else { vec![] };
    let whole = Submodel::new(task, Some(given), Some((&lines, &values)))?;
    let mut fit = whole.model.estimate(data, task.options)?;
    let coefficients = fit.parameters.iter().filter(|line| line.name.starts_with(MARK)).count();
    fit.hide(|name| name.starts_with(MARK));
    fit.method +=
        &format!(" in a finite submodel, with {coefficients} coefficients for unknown functions");
    fit.notes.push("no rule gives this model's efficient score; the interval holds as far as smooth functions of few terms describe the data".into());
    Ok(fit)
}

/// The working parameters of the fit with straight lines, if that succeeds. If those separate the
/// data, then so do the functions that are learned, and only their penalty would hide it.
pub fn pilot(task: &Task, data: &Data, is_learned: bool) -> Result<Option<Vec<f64>>> {
    let values = match Submodel::new(task, None, None).and_then(|lines| lines.estimates(data)) {
        Ok(values) => values,
        Err(error) => {
            return explain::separation(task, &error).filter(|_| is_learned).map_or(Ok(None), Err);
        }
    };
    let declared = task.declared(&task.start);
    let value = |(parameter, start): (&Expr, f64)| {
        values.iter().find(|own| own.0 == *parameter).map_or(start, |own| own.1)
    };
    Ok(Some(task.basis.working(task.parameters().iter().zip(declared).map(value).collect())))
}

impl<'t, 'a> Submodel<'t, 'a> {
    fn new(
        task: &'t Task<'a>,
        given: Option<&'t Given>,
        first: Option<(&'t Self, &'t [(Expr, f64)])>,
    ) -> Result<Self> {
        let stated = task.instance.model;
        let mut own = Self { task, model: stated.clone(), bodies: vec![], first, given };
        own.model.variables.retain(|variable| variable.role != Role::Function);
        own.start_at(first.map_or(&[], |first| first.1));
        let mut functions: Vec<&Variable> = stated.with_role(Role::Function).collect();
        functions.retain(|function| !given.is_some_and(|given| given.has(&function.name)));
        functions.into_iter().try_for_each(|function| own.expand(function))?;
        let mut model = own.model.clone();
        for factor in &mut model.factors {
            let arguments = if let Form::Named { arguments, .. } = &mut factor.form {
                &mut arguments[..]
            } else {
                &mut []
            };
            for expr in arguments.iter_mut().chain([&mut factor.log_density]) {
                *expr = own.finite(expr)?;
            }
        }
        for item in model.losses.iter_mut().chain(&mut model.equations).chain(&mut model.reports) {
            item.expr = own.finite(&item.expr)?;
        }
        model.restrictions.clear();
        for restriction in &stated.restrictions {
            let residuals = own.finite(&restriction.expr)?;
            let parts = match &restriction.given[..] {
                [] => vec![residuals],
                given => own.moments(&residuals, given)?,
            };
            let moment = |expr| crate::model::Restriction {
                expr,
                given: vec![],
                span: restriction.span.clone(),
            };
            model.restrictions.extend(parts.into_iter().map(moment));
        }
        Ok(Self { model, ..own })
    }

    fn start_at(&mut self, values: &[(Expr, f64)]) {
        for variable in &mut self.model.variables {
            let value = |entry: &Expr| {
                values.iter().find(|own| own.0 == *entry).map(|own| Expr::from(own.1))
            };
            let entries = self.task.instance.symbolic(&variable.expr);
            if let Some(mut found) = entries.iter().map(value).collect::<Option<Vec<Expr>>>() {
                let value = if variable.expr.shape().is_some() {
                    Expr::concat(found)
                } else {
                    found.swap_remove(0)
                };
                variable.value = Some((value, variable.span.clone()));
            }
        }
    }

    fn has_moving_arguments(&self) -> bool {
        let calls = nodes(&self.task.instance.model.assumptions(), |_| true);
        calls
            .iter()
            .any(|call| call.callee().is_some() && call.args().iter().any(Expr::has_parameters))
    }

    /// Each entry of each parameter that was estimated, with its value.
    fn estimates(&self, data: &Data) -> Result<Vec<(Expr, f64)>> {
        let FitOptions { bind, set, seed, inference, .. } = self.task.options.clone();
        let options = FitOptions { bind, set, seed, inference, ..FitOptions::default() };
        let task = Task::new(&self.model, data, &options)?;
        let values = task.declared(&super::super::joint::estimate(&task)?.point);
        let all = task.parameters().iter().cloned().zip(values);
        let is_given =
            |expr: &Expr| self.task.given.iter().any(|&j| self.task.parameters()[j] == *expr);
        Ok(all.filter(|pair| !is_given(&pair.0)).collect())
    }

    /// An expression with the functions so far put in.
    fn finite(&self, expr: &Expr) -> Result<Expr> {
        replace_calls(expr, |call| {
            let call = &self.task.instance.symbolic(call)[0];
            let body =
                self.bodies.iter().find(|own| call.callee().is_some_and(|f| f.name == own.0));
            match (body, self.given) {
                (Some((_, locals, body)), _) => Ok(Some(apply(call, locals, body))),
                (None, given) => given.map(|given| given.inline(self.task, call)).transpose(),
            }
        })
    }

    /// A new vector of coefficients.
    fn coefficients(&mut self, function: &Variable, part: &str, count: usize) -> Expr {
        let (name, role) = (format!("{MARK}{}{part}", function.name), Role::Nuisance);
        let shape = Some(Size::fixed(count));
        let expr = Expr::variable(Symbol {
            name: name.clone(),
            role,
            shape,
            range: Range::REAL,
            serial: 0,
        });
        let (kind, span) = (Kind::Value, function.span.clone());
        self.model.variables.push(Variable {
            name,
            role,
            expr: expr.clone(),
            kind,
            value: None,
            set: None,
            when: None,
            span,
        });
        expr
    }

    /// The values of scalars in the rows, at the first fit. Those that move have none before it.
    fn values(&self, scalar: &Expr) -> Result<Option<Vec<f64>>> {
        let (scalar, values) = match self.first {
            Some((lines, values)) => (lines.finite(scalar)?, values),
            None if scalar.has_parameters() => return Ok(None),
            None => (scalar.clone(), &[][..]),
        };
        if scalar
            .variables()
            .iter()
            .any(|v| v.has_parameters() && values.iter().all(|own| own.0 != *v))
        {
            return Ok(None);
        }
        self.task.frame.evaluate(&self.task.instance.scalar(&scalar), values).map(Some)
    }

    fn expand(&mut self, function: &Variable) -> Result<()> {
        let (instance, name) = (&self.task.instance, &function.name);
        let calls = crate::derive::calls_of(name, &instance.model.assumptions());
        let call = calls.iter().find(|call| **call == function.expr).or(calls.first());
        let arguments = instance.symbolic(call.unwrap_or(&function.expr))[0].args().to_vec();
        let local = |(j, _)| Expr::local(name, j as u64, Range::REAL);
        let locals: Vec<Expr> = arguments.iter().enumerate().map(local).collect();
        let body = match function.kind {
            Kind::Density { symmetric } => {
                self.log_density(function, &locals[0], &arguments[0], symmetric)?.exp()
            }
            _ => {
                let features = self.basis(&locals, &arguments, self.terms(locals.len()))?;
                let coefficients = self.coefficients(function, "", features.len());
                Link::onto(function.expr.range()).of(&coefficients.dot(&Expr::concat(features)))
            }
        };
        self.bodies.push((name.clone(), locals, body));
        Ok(())
    }

    /// How many basis functions the rows can afford, for so many arguments.
    fn terms(&self, arguments: usize) -> usize {
        let rows = self.task.frame.count as f64;
        let wanted = 1.3 * rows.powf(0.22) * (arguments as f64).powf(0.9);
        let afforded = if self.first.is_some() { wanted.min(rows / 15.0).min(120.0) } else { 0.0 };
        (afforded as usize).max(arguments + 1)
    }

    /// A logistic density, tilted by bounded functions once its scale is known.
    fn log_density(
        &mut self,
        function: &Variable,
        u: &Expr,
        argument: &Expr,
        symmetric: bool,
    ) -> Result<Expr> {
        let values = self.values(argument)?;
        let centre = values.as_ref().filter(|_| !symmetric).map_or(0.0, |values| mean(values));
        let scale = values.as_ref().map_or(1.0, |values| spread(values));
        let shift =
            if symmetric { 0.0.into() } else { self.coefficients(function, ":centre", 1).index(0) };
        let (z, log_rate) =
            ((u - centre) / scale, self.coefficients(function, ":rate", 1).index(0));
        let standard = (&z - shift) * log_rate.exp();
        let logistic = -standard.apply(Unary::Softplus) - (-&standard).apply(Unary::Softplus);
        if values.is_none() {
            return Ok(logistic + log_rate - scale.ln());
        }
        let degrees =
            (2..=2 * self.terms(1).min(7) - 2).filter(|degree| !symmetric || degree % 2 == 0);
        let shapes: Vec<Expr> = degrees.take(5).map(|degree| chebyshev(&z, degree)).collect();
        let tilt = self.coefficients(function, "", shapes.len());
        let log_density = logistic
            + shapes.iter().enumerate().map(|(k, shape)| tilt.index(k) * shape).sum::<Expr>();
        let dummy = Expr::local("u", 1 << 20, Range::REAL);
        Ok(&log_density - log_density.replace(u, &dummy).log_mass(&dummy, &Set::line()))
    }

    /// Each residual times instruments, half as many again as it has parameters.
    fn moments(&self, residuals: &Expr, given: &[Expr]) -> Result<Vec<Expr>> {
        let instance = &self.task.instance;
        let given = instance.symbolic(&Expr::concat(given.to_vec()));
        let unknowns = Expr::concat(instance.symbolic(residuals))
            .variables()
            .iter()
            .filter(|v| v.has_parameters())
            .count();
        let count = self.terms(given.len()).max(if self.first.is_some() {
            unknowns * 3 / 2
        } else {
            unknowns + 1
        });
        let points = given.iter().map(|own| self.finite(own)).collect::<Result<Vec<_>>>()?;
        let instruments = Expr::concat(self.basis(&points, &given, count)?);
        Ok(crate::derive::plan::entries(instance, residuals)
            .iter()
            .map(|residual| residual * &instruments)
            .collect())
    }

    /// The `count` simplest products of polynomials at `points`, scaled to the values of `arguments`.
    fn basis(&self, points: &[Expr], arguments: &[Expr], count: usize) -> Result<Vec<Expr>> {
        let mut products: Vec<(f64, Expr)> = vec![(0.0, 1.0.into())];
        for (point, argument) in points.iter().zip(arguments) {
            let (z, degrees) = match self.values(argument)? {
                Some(mut values) => {
                    let z = (point - mean(&values)) / spread(&values);
                    values.sort_unstable_by(f64::total_cmp);
                    values.dedup();
                    (z, values.len() - 1)
                }
                None => (point.clone(), 1),
            };
            let earlier = products.clone();
            for degree in 1..=degrees.min(count) {
                let factor = if degree == 1 { z.clone() } else { chebyshev(&z, degree) };
                // A product counts for a little more than a polynomial of its degree in one argument.
                let cost = |other: f64| {
                    if other > 0.0 { other + degree as f64 + 1.5 } else { degree as f64 }
                };
                products.extend(
                    earlier.iter().map(|(other, product)| (cost(*other), product * &factor)),
                );
            }
            products.sort_by(|a, b| a.0.total_cmp(&b.0));
            products.truncate(count);
        }
        Ok(products.into_iter().map(|product| product.1).collect())
    }
}

/// Chebyshev's polynomial in a bounded variable that is nearly linear in a standardised `z`.
fn chebyshev(z: &Expr, degree: usize) -> Expr {
    let t = z / (z * z + 6.0).pow(0.5);
    (1..degree)
        .fold((Expr::from(1.0), t.clone()), |(before, last), _| {
            (last.clone(), &t * last * 2.0 - before)
        })
        .1
}
