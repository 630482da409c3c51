//! A model, a table and the options in; everything that an estimator works with out.

use std::sync::Arc;

use super::basis::{Basis, Design};
use super::frame::Frame;
use super::{FitOptions, bind, blocks, fuse, partitioned};
use crate::diagnostic::{Error, Result};
use crate::eval::{Block, Inputs, Kept, Rows, Summand, System, channels};
use crate::expr::{Expander, Expr, Role, Size};
use crate::law::{check_mass, typical};
use crate::linalg::Vector;
use crate::model::{Instance, Truth, Variable};
use crate::solve::{Domain, Problem, Sums};
use crate::{Data, Model};

/// Points, graphs and sums are in the *working* parameters, which `basis` takes to the declared ones.
pub struct Task<'a> {
    pub options: &'a FitOptions,
    pub instance: Instance<'a>,
    pub frame: Frame<'a>,
    /// The uniform inputs are the parameters, and then the frame's constants.
    pub inputs: Inputs,
    /// Every parameter is free in it.
    pub domain: Domain,
    /// The places of the nuisances whose values are plugged in.
    pub given: Vec<usize>,
    /// The declared values, and plain ones where there are none.
    pub start: Vec<f64>,
    pub basis: Basis,
    pub graphs: Graphs,
}

pub struct Graphs {
    /// Minus the log-likelihood or, in a model that is only a loss, the loss.
    pub objective: Option<Expr>,
    /// Infinite where a distribution's argument is not allowed, and zero elsewhere.
    pub barrier: Expr,
    /// What the model says besides the objective.
    pub moments: Vec<Block>,
    /// The equation that was asked for.
    pub equation: Vec<Block>,
}

impl<'a> Task<'a> {
    pub fn new(model: &'a Model, data: &'a Data, options: &'a FitOptions) -> Result<Self> {
        let equation = options.equation.as_ref().map(|name| model.equation(name)).transpose()?;
        let equation: Vec<Expr> = equation.iter().map(|named| named.expr.clone()).collect();
        let settings = model.settings("--set", &options.set)?;
        let given = model.settings("--given", &options.given)?;
        refuse_misplaced(&settings, &given)?;
        let modelled = model.factors.iter().flat_map(|factor| {
            let ends = factor.supports.iter().flat_map(|set| set.ends());
            ends.chain(factor.variables.iter().cloned())
        });
        let conditions = model.restrictions.iter().flat_map(|own| own.given.iter().cloned());
        let used = modelled.chain(conditions).collect();
        let used = [model.assumptions(), equation.clone(), used].concat();
        let layers = [&settings, &given];
        let (instance, frame) = match data.parts() {
            Some(parts) => partitioned::bind(model, (data, parts), options, &layers, &used)?,
            None => bind::bind(model, data, options, &layers, &used)?,
        };

        let all = &instance.parameters;
        let given: Vec<Expr> = given.values.iter().flat_map(|v| instance.symbolic(&v.0)).collect();
        let given: Vec<usize> = (0..all.len()).filter(|&j| given.contains(&all[j].expr)).collect();
        let (count, wanted) = (frame.count, all.len() - given.len());
        if frame.observations() <= wanted as f64 {
            let s = |count: usize| if count == 1 { "" } else { "s" };
            return Err(Error::input(format!(
                "too few rows: {count} complete row{} cannot give {wanted} parameter{} a standard error",
                s(count),
                s(wanted)
            )));
        }
        let bounds = all.iter().map(|parameter| (parameter.low, parameter.high)).collect();
        let domain = Domain { bounds, free: (0..all.len()).collect() };
        let plain = |low, high| typical(crate::expr::Range::closed(low, high));
        let start: Vec<f64> = all.iter().map(|p| p.value.unwrap_or(plain(p.low, p.high))).collect();
        let parameters: Vec<Expr> = all.iter().map(|parameter| parameter.expr.clone()).collect();
        let (constants, values): (Vec<Expr>, Vec<f64>) = frame.constants.iter().cloned().unzip();
        let inputs = Inputs {
            uniforms: [&parameters[..], &constants].concat(),
            columns: frame.leaves.clone(),
        };

        let mut graphs = Graphs::new(&instance, &equation, &parameters);
        // Orthogonal features cost a little in each pass, which only a large table notices.
        let least_share = if count < 50_000 || !graphs.moments.is_empty() { 1e-3 } else { 1e-6 };
        let uniforms = [&start[..], &values].concat();
        let design =
            Design { inputs: &inputs, uniforms: &uniforms, rows: frame.rows(), least_share };
        let may_mix = |j: usize| !domain.is_bounded(j) && !given.contains(&j);
        let conditional = model.restrictions.iter().filter(|own| !own.given.is_empty());
        let conditional = conditional.flat_map(|own| blocks::lower(&instance, &own.expr));
        let all: Vec<Expr> = graphs.all().into_iter().chain(conditional).collect();
        let basis = Basis::new(&all, &parameters, may_mix, &design)?;
        graphs.change(&basis, &design)?;
        let start = basis.working(start);
        Ok(Self { options, instance, frame, inputs, domain, given, start, basis, graphs })
    }

    pub fn parameters(&self) -> &[Expr] {
        &self.inputs.uniforms[..self.start.len()]
    }

    pub fn is_likelihood(&self) -> bool {
        !self.instance.model.factors.is_empty()
    }

    /// Gives the rows their weights too.
    pub fn compile(&self, summand: Summand) -> Result<Arc<System>> {
        let (weight, is_sampled) = (self.frame.weight(), self.frame.sampling_weights().is_some());
        let summand = Summand { weight, is_sampled, ..summand };
        System::new(summand, &self.inputs, self.start.len()).map(Arc::new)
    }

    pub fn uniforms(&self, point: &[f64]) -> Vec<f64> {
        point.iter().copied().chain(self.frame.constants.iter().map(|pair| pair.1)).collect()
    }

    /// Each parameter with its value.
    pub fn named(&self, point: &[f64]) -> Vec<(Expr, f64)> {
        self.parameters().iter().cloned().zip(point.iter().copied()).collect()
    }

    /// The values of the declared parameters.
    pub fn declared(&self, point: &[f64]) -> Vec<f64> {
        (self.basis.matrix(point.len()) * Vector::from_column_slice(point)).data.into()
    }

    /// Refuses a stated density whose mass moves with a parameter.
    pub fn check_mass(&self, point: &[f64]) -> Result<()> {
        check_mass(&self.instance, &self.declared(point), &self.frame.some_rows(3))
    }

    /// For each entry of a vector, the entry of an observed vector of the same size: by preference
    /// one that it multiplies.
    fn partners_of(&self, expr: &Expr) -> Vec<Option<Expr>> {
        let model = self.instance.model;
        let length = Size::of(expr.shape()).resolve(&self.instance.sizes).unwrap_or(1);
        let alike = |v: &&Variable| expr.shape().is_some() && v.expr.shape() == expr.shape();
        let is_beside = |other: &&Variable| {
            let written = Expr::concat(model.assumptions());
            let is_factor = |own: &Expr| {
                written.contains(&own.dot(&other.expr)) || written.contains(&other.expr.dot(own))
            };
            expr.variables().iter().any(is_factor)
        };
        let candidates = || model.with_role(Role::Observed).filter(alike);
        match candidates().find(is_beside).or(candidates().next()) {
            Some(partner) => self.instance.symbolic(&partner.expr).into_iter().map(Some).collect(),
            None => vec![None; length],
        }
    }

    /// The observed entry that each parameter is named after, if any.
    pub fn partners(&self) -> Vec<Option<Expr>> {
        self.instance.model.parameters().flat_map(|own| self.partners_of(&own.expr)).collect()
    }

    /// `b[age]` for a vector of the size of one that the user bound, and otherwise `b[2]` or `b`.
    pub fn entry_names(&self, name: &str, expr: &Expr) -> Vec<String> {
        let of_entry = |(k, partner): (usize, Option<Expr>)| match partner
            .and_then(|x| self.frame.labels.get(&x))
        {
            Some(label) => format!("{name}[{label}]"),
            None if expr.shape().is_some() => format!("{name}[{}]", k + 1),
            None => name.into(),
        };
        self.partners_of(expr).into_iter().enumerate().map(of_entry).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.instance
            .model
            .parameters()
            .flat_map(|own| self.entry_names(&own.name, &own.expr))
            .collect()
    }

    /// The channels of a system's estimating functions.
    pub fn channels(&self, system: &System) -> Vec<Block> {
        let exprs = [system.summand.scalars(), vec![system.summand.value.clone()]].concat();
        channels(&exprs, self.parameters())
    }

    pub fn over<'s>(&'s self, system: &'s System, rows: Rows<'s>) -> OverRows<'s> {
        OverRows { task: self, system, rows, kept: Kept::default() }
    }
}

/// `--set` cannot say anything of the data's law, and `--given` speaks only of nuisances.
fn refuse_misplaced(settings: &Truth, given: &Truth) -> Result<()> {
    let laws = settings.laws.iter().chain(&given.laws).map(|law| &law.span);
    let random = settings.values.iter().filter(|value| value.0.is_random()).map(|value| &value.2);
    if let Some(span) = laws.chain(random).next() {
        let error = Error::input("`fit` takes the observed names from the data").at(span);
        return Err(error.help("use `--bind` to say which columns they are"));
    }
    let other = given.values.iter().find(|value| !value.0.has(Role::Nuisance)).map(|v| &v.2);
    match other.or((!given.sizes.is_empty()).then_some(&given.span)) {
        Some(span) => Err(Error::input("only a nuisance can be given")
            .at(span)
            .help("use `--set` for a known value, a size or a starting value")),
        None => Ok(()),
    }
}

impl Graphs {
    fn new(instance: &Instance, equation: &[Expr], parameters: &[Expr]) -> Self {
        let model = instance.model;

        let fused = |expr: Expr| {
            let written = Expander::keeping_products(&instance.sizes).scalar(&expr);
            let centred = super::kinks::centre_integrals(&written);
            instance.numeric(&[fuse::fuse_sums(&centred, parameters)]).swap_remove(0)
        };
        let whole = model.objective();
        let moments = if whole.is_some() { vec![] } else { model.moments() };
        Self {
            objective: whole.or_else(|| Some(-model.log_likelihood()?)).map(fused),
            barrier: -fused(model.barrier()),
            moments: blocks::stack(instance, &moments),
            equation: blocks::stack(instance, equation),
        }
    }

    fn all(&self) -> Vec<Expr> {
        let scalars = self.moments.iter().chain(&self.equation).map(|block| &block.scalar);
        self.objective.iter().chain(scalars).chain([&self.barrier]).cloned().collect()
    }

    fn change(&mut self, basis: &Basis, design: &Design) -> Result<()> {
        let mut rewriter = basis.rewriter();
        for block in self.moments.iter_mut().chain(&mut self.equation) {
            block.scalar = rewriter.substitute(&block.scalar);
            block.features = design.instruments(&block.features)?;
        }
        for expr in self.objective.iter_mut().chain([&mut self.barrier]) {
            *expr = rewriter.substitute(expr);
        }
        Ok(())
    }
}

/// A system on some rows, as the solver sees it.
pub struct OverRows<'a> {
    task: &'a Task<'a>,
    pub system: &'a System,
    pub rows: Rows<'a>,
    kept: Kept,
}

impl Problem for OverRows<'_> {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums {
        self.system.sums_keeping(
            &self.task.uniforms(point),
            &self.rows,
            with_products,
            Some(&self.kept),
        )
    }

    fn gradient(&self, point: &[f64]) -> Vector {
        self.system.equations(&self.task.uniforms(point), &self.rows)
    }

    fn is_linear(&self) -> bool {
        self.system.is_linear()
    }

    fn value(&self, point: &[f64]) -> f64 {
        self.system.value(&self.task.uniforms(point), &self.rows)
    }
}
