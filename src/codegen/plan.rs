//! A model in, the systems that a solver sums over rows out.

use super::CodegenOptions;
use super::routine::Routine;
use super::sizes::Lengths;
use super::smooth::require_continuous;
use super::system::{Place, System, indices, terms_of};
use super::tables::Value;
use super::vectors::{Block, as_product, blocks, entries, inputs, is_input};
use crate::diagnostic::{ErrorKind, Result};
use crate::expr::{Binary, Expr, Map, Op, PieceKind, Range, Rewriter, Role, Set, nodes};
use crate::law::{check_mass, typical};
use crate::model::{Form, Instance, Model, Named, Variable};

pub struct Plan<'m> {
    pub model: &'m Model,
    pub lengths: Lengths,
    pub instance: Instance<'m>,
    pub knowns: Map<f64>,
    /// The variables that are read from the data.
    pub observed: Vec<&'m Variable>,
    /// What the solver must estimate beside the targets: the chosen equation and the reports use it.
    pub asked: Expr,
    /// Every parameter's equations.
    pub joint: System,
    pub is_convex: bool,
    pub equation: Option<System>,
    pub expected: Option<System>,
    pub screen: Option<System>,
    pub start: Option<System>,
    pub reports: Option<System>,
    pub extras: Extras,
}

/// What only one kind of model has.
#[derive(Default)]
pub struct Extras {
    /// The conditions of the template's sections that hold.
    pub parts: Vec<&'static str>,
    /// The type of a further table, and its fields.
    pub table: Option<(&'static str, Vec<(&'static str, Value)>)>,
    pub systems: Vec<System>,
    pub routines: Vec<Routine>,
    /// Lines for the opening comment.
    pub notes: Vec<String>,
}

impl<'m> Plan<'m> {
    /// That of a model whose nuisances are finite.
    pub fn finite(model: &'m Model, options: &CodegenOptions) -> Result<Self> {
        let settings = model.settings("--set", &options.set)?;
        let lengths = Lengths::new(model, &settings)?;
        let instance = Instance::new(model, &[&settings], lengths.sizes.clone())?;
        require_constant_mass(&instance)?;
        let lowering = Lowering { model, lengths: &lengths };

        let (joint, stated) = lowering.joint()?;
        let chosen = options.equation.as_ref().map(|name| model.equation(name)).transpose()?;
        let asked =
            Expr::concat(model.reports.iter().chain(chosen).map(|n| n.expr.clone()).collect());
        let equation =
            chosen.map(|chosen| lowering.equation(chosen, &joint, &asked)).transpose()?;
        let expected = if equation.is_none() {
            lowering.expected(&joint, &stated[0], &instance)
        } else {
            None
        };
        let is_convex = joint.minimises && (-&stated[0]).is_concave_in(&joint.indices);
        let modelled = model.factors.iter().flat_map(|factor| factor.variables.clone());
        let used = model.assumptions().into_iter().chain(modelled).chain([asked.clone()]);
        let extras = Extras { parts: vec!["finite"], ..Extras::default() };
        let plan = Self::around(&lowering, options, joint, used.collect(), asked, extras)?;
        Ok(Self { is_convex, equation, expected, start: lowering.start(&stated), ..plan })
    }

    /// What every plan has beside `joint`. It reads the observed variables of `used`.
    pub fn around(
        lowering: &Lowering<'_, 'm>,
        options: &CodegenOptions,
        joint: System,
        used: Vec<Expr>,
        asked: Expr,
        extras: Extras,
    ) -> Result<Self> {
        let (model, lengths) = (lowering.model, lowering.lengths.clone());
        let settings = model.settings("--set", &options.set)?;
        let instance = Instance::new(model, &[&settings], lengths.sizes.clone())?;
        let observed = lowering.observed(used);
        Ok(Self {
            model,
            lengths,
            knowns: instance.knowns.iter().cloned().collect(),
            instance,
            screen: lowering.screen(&observed)?,
            observed,
            asked,
            joint,
            is_convex: false,
            equation: None,
            expected: None,
            start: None,
            reports: lowering.reports()?,
            extras,
        })
    }

    /// The systems that only some models have, by their names in the templates.
    pub fn optional(&self) -> [(&'static str, &Option<System>); 5] {
        [
            ("equation", &self.equation),
            ("expected", &self.expected),
            ("screen", &self.screen),
            ("start", &self.start),
            ("reports", &self.reports),
        ]
    }

    pub fn require_continuous(&self) -> Result<()> {
        let solved = self.equation.as_ref().unwrap_or(&self.joint);
        require_continuous(&solved.outputs()[..=solved.terms.len()], &self.knowns)
    }
}

pub struct Lowering<'a, 'm> {
    pub model: &'m Model,
    pub lengths: &'a Lengths,
}

impl<'m> Lowering<'_, 'm> {
    pub fn scalar(&self, expr: &Expr) -> Result<Expr> {
        Ok(entries(expr, self.lengths)?.swap_remove(0))
    }

    pub fn blocks(&self, exprs: &[Expr]) -> Result<Vec<Block>> {
        let each = exprs.iter().map(|expr| blocks(expr, self.lengths));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// With the loss or the weights that it comes from.
    fn joint(&self) -> Result<(System, Vec<Expr>)> {
        let (model, barrier) = (self.model, self.scalar(&self.model.barrier())?);
        if let Some(objective) = model.objective() {
            let purpose = match model.losses.is_empty() {
                true => {
                    "Minus the log-likelihood up to a constant, minus the scores, and their derivatives."
                }
                false => "The loss, its gradient and its Hessian.",
            };
            let loss = self.scalar(&objective)?;
            return Ok((
                System::minimising(model, ("joint", purpose), &loss, &barrier),
                vec![loss],
            ));
        }
        let scores = model.log_likelihood().map(|l| model.gradients(&l)).unwrap_or_default();
        let mut scores = self.blocks(&scores)?;
        scores.retain(|block| block.terms.iter().any(|term| !term.0.is(0.0)));
        let equations = terms_of([scores, self.blocks(&model.moments())?].concat());
        let names = ("joint", "The estimating equations and their derivatives.");
        let system = System::solving(names, equations, &barrier);
        let weights = system.weights();
        Ok((system, weights))
    }

    /// The chosen equation and, if it may need them, the equations that estimate the nuisances.
    fn equation(&self, chosen: &Named, joint: &System, asked: &Expr) -> Result<System> {
        let (mut blocks, mut terms) = terms_of(self.blocks(std::slice::from_ref(&chosen.expr))?);
        let mut barrier = Expr::from(0.0);
        if asked.has(Role::Nuisance) {
            let skipped = if joint.minimises { self.model.targets().len() } else { 0 };
            for (place, weight) in joint.terms.iter().filter(|term| term.0.group >= skipped) {
                let group = blocks.len() + place.group - skipped;
                terms.push((Place { group, ..place.clone() }, weight.clone()));
            }
            blocks.extend_from_slice(&joint.blocks[skipped..]);
            barrier = self.scalar(&self.model.barrier())?;
        }
        let purpose = format!(
            "The equation `{}`, stacked on any that it needs for its nuisances.",
            chosen.name
        );
        Ok(System::solving(("equation", &purpose), (blocks, terms), &barrier))
    }

    /// The information given the covariates, if a likelihood with nuisances says what that is.
    fn expected(&self, joint: &System, loss: &Expr, instance: &Instance) -> Option<System> {
        let model = self.model;
        let is_likelihood = joint.minimises && model.losses.is_empty();
        (is_likelihood && model.with_role(Role::Nuisance).next().is_some()).then_some(())?;
        let is_design = |leaf: &Expr| {
            joint.indices.iter().filter_map(as_product).any(|pair| pair.1.symbol() == leaf.symbol())
        };
        let (mut laws, mut log_weight) = (vec![], -loss);
        for factor in model.factors.iter().rev() {
            for (variable, set) in factor.variables.iter().zip(&factor.supports).rev() {
                let is_plain = model.condition(variable).is_none()
                    && !matches!(factor.form, Form::Hazard { .. })
                    && set.ends().iter().all(|end| end.shape().is_none());
                is_plain.then_some(())?;
                let set = set.map(|end| instance.scalar(end));
                for leaf in instance.symbolic(variable).into_iter().rev() {
                    if leaf.has(Role::Observed) && !is_design(&leaf) {
                        let rest = log_weight.log_mass(&leaf, &set).stable();
                        laws.push((leaf, set.clone(), std::mem::replace(&mut log_weight, rest)));
                    }
                }
            }
        }
        let purpose =
            "The information, which projects the nuisances' scores out of the efficient score.";
        let system = joint.with_slopes(("expected", purpose), |slope| {
            let mean = |mean: Expr, (leaf, set, weight): &(_, _, _)| {
                mean.mean_over(leaf, set, weight).stable()
            };
            laws.iter().fold(slope.clone(), mean)
        });
        // Where that cannot be computed, the observed information serves.
        system.routines(&mut vec![], &mut []).is_ok().then_some(system)
    }

    /// Least squares on every residual that is linear in parameters without bounds.
    pub fn start(&self, stated: &[Expr]) -> Option<System> {
        let is_residual = |node: &Expr| {
            if *node.op() != Op::Binary(Binary::Sub) || node.has(Role::Local) {
                return false;
            }
            let own = indices(std::slice::from_ref(node));
            let is_linear = |index: &Expr| {
                let range = as_product(index).map_or(index, |product| product.0).range();
                range.low.is_infinite()
                    && range.high.is_infinite()
                    && node.degree(index) == Some(1)
                    && !node.derivative(index).has_parameters()
            };
            let zeros = own.iter().map(|index| (index.clone(), 0.0.into()));
            !own.is_empty()
                && own.iter().all(is_linear)
                && Rewriter::replacing(zeros).substitute(node).is_random()
        };
        let found = nodes(stated, |node| !is_input(node) && !is_residual(node));
        let loss: Expr = found.iter().filter(|n| is_residual(n)).map(|r| r.pow(2.0) / 2.0).sum();
        let names = ("start", "A sum of squares whose minimum is a place to start.");
        (!loss.is(0.0)).then(|| System::minimising(self.model, names, &loss, &0.0.into()))
    }

    fn reports(&self) -> Result<Option<System>> {
        let mut all = vec![];
        for report in &self.model.reports {
            all.extend(entries(&report.expr, self.lengths)?.into_iter().map(Block::scalar));
        }
        let names = ("reports", "The reports and their derivatives.");
        Ok((!all.is_empty()).then(|| System::solving(names, terms_of(all), &0.0.into())))
    }

    /// Each variable or entry with a set that it must lie in.
    fn sets(&self, variable: &'m Variable) -> Vec<(&'m Expr, &'m Set)> {
        let supports = self.model.factors.iter().flat_map(|f| f.variables.iter().zip(&f.supports));
        let own = supports.filter(|pair| pair.0.symbol() == variable.expr.symbol());
        let mut sets: Vec<_> =
            variable.set.iter().map(|set| (&variable.expr, set)).chain(own).collect();
        sets.dedup();
        sets.retain(|pair| *pair.1 != Set::line());
        sets
    }

    /// The observed variables of `used`, with those in their sets, conditions and lengths.
    fn observed(&self, used: Vec<Expr>) -> Vec<&'m Variable> {
        let mut all = Expr::concat(used);
        loop {
            let declared = self.model.with_role(Role::Observed);
            let found: Vec<&Variable> = declared.filter(|v| all.contains(&v.expr)).collect();
            let ends = found.iter().flat_map(|v| self.sets(v)).flat_map(|pair| pair.1.ends());
            let sized = found.iter().copied().chain(self.model.parameters());
            let leaders = sized.filter_map(|v| self.lengths.leader(v.expr.shape()).cloned());
            let mut more: Vec<Expr> =
                found.iter().flat_map(|v| v.when.clone()).chain(ends).chain(leaders).collect();
            more.retain(|expr| expr.is_random() && !all.contains(expr));
            if more.is_empty() {
                return found;
            }
            all = Expr::concat([vec![all], more].concat());
        }
    }

    fn screen(&self, observed: &[&'m Variable]) -> Result<Option<System>> {
        let status = |variable: &&'m Variable| {
            let outside = |(value, set): (&Expr, &Set)| membership(value, set).equals(0.0).total();
            let faults: Expr = self.sets(variable).into_iter().map(outside).sum();
            let status =
                variable.when.iter().fold(faults, |faults, when| when.select(faults, -1.0));
            self.scalar(&status).map(Block::scalar)
        };
        let all = observed.iter().map(status).collect::<Result<Vec<_>>>()?;
        let purpose =
            "For each observed variable: -1 where it does not exist, above 0 outside its set.";
        let system = System::solving(("screen", purpose), terms_of(all), &0.0.into());
        Ok((!inputs(&system.weights()).is_empty()).then_some(system))
    }
}

/// Not zero where `value` is in `set`.
fn membership(value: &Expr, set: &Set) -> Expr {
    // Adding this and taking it away again rounds to a whole number.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let between = |op, low: &Expr, high: &Expr| {
        let side = |end: &Expr, test: Expr| match end.constant() {
            Some(end) if end.is_infinite() => 1.0.into(),
            _ => test,
        };
        side(low, low.binary(op, value)) * side(high, value.binary(op, high))
    };
    let test = |piece: &crate::expr::Piece| match piece.kind {
        PieceKind::Point => value.equals(&piece.low),
        PieceKind::Interval => between(Binary::Less, &piece.low, &piece.high),
        PieceKind::Integers => {
            between(Binary::LessOrEqual, &piece.low, &piece.high)
                * (value + ROUNDER - ROUNDER).equals(value)
        }
    };
    set.0.iter().map(test).sum()
}

/// A density that is improper at the starting values may be proper at the estimate.
pub fn require_constant_mass(instance: &Instance) -> Result<()> {
    let start =
        |p: &crate::model::Parameter| p.value.unwrap_or(typical(Range::closed(p.low, p.high)));
    let starts: Vec<f64> = instance.parameters.iter().map(start).collect();
    match check_mass(instance, &starts, &[]) {
        Err(error) if error.kind() == ErrorKind::Input => Err(error),
        _ => Ok(()),
    }
}
