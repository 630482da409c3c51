//! A plan or an equation in; the equations to solve, and the unknowns that they need in order, out.

use super::calls::{density_ratio, is_scale_free, orders, replace_calls, score_of};
use super::{Plan, Structure, Weights, define, entries, plan};
use crate::derive::proof::prove;
use crate::derive::{Learned, calls_of, has_moving_jumps};
use crate::diagnostic::{Error, Result, name_list};
use crate::expr::{Expr, Range, Real, Rewriter, Role, Unary};
use crate::model::{Instance, Kind, Model, Named};

pub struct Recipe {
    pub equations: Vec<Expr>,
    /// Infinite where a distribution's argument is not allowed.
    pub barrier: Expr,
    /// Each uses only those before it.
    pub unknowns: Vec<Unknown>,
    /// Whether the equations are scores, whose roots must slope down.
    pub are_scores: bool,
    /// Whether each equation belongs to the parameter in its place.
    pub is_by_parameter: bool,
    /// Whether the search needs a start from a finite submodel.
    pub wants_pilot: bool,
    /// Whether they take their instruments as stated, for a score test.
    pub is_instrumented: bool,
    pub has_interval: bool,
    pub notes: Vec<String>,
    /// The equations before any given function was put in.
    pub stated: Vec<Expr>,
}

/// A function, or a constant, that must be learned.
#[derive(Clone)]
pub struct Unknown {
    /// As the model would write it.
    pub label: String,
    /// What it is, if the model does not declare it.
    pub meaning: Option<String>,
    /// Its call at the rows' own scalar arguments, or a variable.
    pub name: Expr,
    pub link: Link,
    pub goal: Goal,
    /// Whether it should follow the parameters, as a function that the model declares does.
    pub is_profiled: bool,
}

/// What an unknown minimises. Each expression may use its `name`.
#[derive(Clone)]
pub enum Goal {
    /// A loss with this slope in the function. Without a `value`, the sign of the slope is open.
    Slope { slope: Expr, value: Option<Expr> },
    /// The mean of a square.
    Variance { target: Expr },
    /// `weight*name^2/2 - functional`.
    Representer { weight: Expr, functional: Expr },
    /// `f'/f` for a density `f`, by score matching.
    Score { symmetric: bool },
}

/// Takes the line to a function's set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Identity,
    Between(f64, f64),
    Above(f64),
    Below(f64),
}

impl Link {
    pub fn onto(range: Range) -> Self {
        // An open end is stored as the next number inside.
        let round = |end: f64| f64::from(end as f32);
        match (round(range.low), round(range.high)) {
            (low, high) if low.is_finite() && high.is_finite() => Self::Between(low, high),
            (low, _) if low.is_finite() => Self::Above(low),
            (_, high) if high.is_finite() => Self::Below(high),
            _ => Self::Identity,
        }
    }

    pub fn of(self, index: &Expr) -> Expr {
        match self {
            Self::Identity => index.clone(),
            Self::Between(low, high) => index.apply(Unary::Expit) * (high - low) + low,
            Self::Above(low) => index.exp() + low,
            Self::Below(high) => -(-index).exp() + high,
        }
    }

    pub fn value(self, index: f64) -> f64 {
        match self {
            Self::Identity => index,
            Self::Between(low, high) => Unary::Expit.value(index) * (high - low) + low,
            Self::Above(low) => index.exp() + low,
            Self::Below(high) => high - (-index).exp(),
        }
    }

    /// The integral of [`Self::of`].
    pub fn integral(self, index: &Expr) -> Expr {
        match self {
            Self::Identity => index * index / 2.0,
            Self::Between(low, high) => index.apply(Unary::Softplus) * (high - low) + index * low,
            Self::Above(low) => index.exp() + index * low,
            Self::Below(high) => (-index).exp() + index * high,
        }
    }
}

impl Goal {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Slope { slope, value } => [slope].into_iter().chain(value).collect(),
            Self::Variance { target } => vec![target],
            Self::Representer { weight, functional } => vec![weight, functional],
            Self::Score { .. } => vec![],
        }
    }
}

impl Unknown {
    /// Everything that is evaluated to learn it.
    pub fn exprs(&self) -> Vec<Expr> {
        let mut goal = self.goal.clone();
        goal.exprs_mut()
            .into_iter()
            .map(|own| own.clone())
            .chain(self.name.args().to_vec())
            .collect()
    }

    pub fn calls_in(&self, exprs: &[Expr]) -> Vec<Expr> {
        self.name.callee().map(|function| calls_of(&function.name, exprs)).unwrap_or_default()
    }

    /// A call as the model would write it, from the text of its arguments.
    pub fn heading(&self, call: &Expr, arguments: &[String]) -> String {
        let function = call.callee().map_or("", |function| &function.name);
        let bracket = match self.label.strip_prefix(function) {
            Some(own) if call.args() == self.name.args() => own.into(),
            _ => format!("({})", arguments.join(", ")),
        };
        if let [order] = orders(call) {
            return format!("{function}{}{bracket}", "'".repeat(usize::from(*order)));
        }
        let along = |text: String, (argument, &order): (&Expr, &u8)| {
            (0..order).fold(text, |text, _| format!("diff({text}, {argument})"))
        };
        self.name.args().iter().zip(orders(call)).fold(format!("{function}{bracket}"), along)
    }

    /// Whether the value of a call changes with the finite parameters.
    pub fn follows(&self, call: &Expr) -> bool {
        let defining = if self.is_profiled { self.exprs() } else { vec![] };
        defining.iter().chain(call.args()).any(has_finite_parameters)
    }

    fn is_in(&self, exprs: &[Expr]) -> bool {
        !self.calls_in(exprs).is_empty() || exprs.iter().any(|expr| expr.contains(&self.name))
    }
}

pub fn has_finite_parameters(expr: &Expr) -> bool {
    expr.has(Role::Target) || expr.has(Role::Nuisance)
}

/// The name of the column with the value of a parameter at which the predictions hold.
pub fn anchor_heading(parameter: &Expr) -> String {
    format!("at:{}", parameter.name())
}

/// The name of the column with a prediction's derivative in a parameter.
pub fn slope_heading(heading: &str, parameter: &Expr) -> String {
    format!("d {heading}/d {}", parameter.name())
}

/// Brings expressions of the model to the form in which they will be evaluated.
pub trait Lowering {
    fn instance(&self) -> &Instance<'_>;

    fn plain(&self, expr: &Expr) -> Expr;

    /// A plain expression with the functions that are given put in.
    fn inline(&self, plain: &Expr) -> Result<Expr>;

    fn is_given(&self, function: &str) -> bool;

    /// The places of the finite nuisances that are given.
    fn held(&self) -> &[usize];

    /// Plain, and infinite where a distribution's argument is not allowed.
    fn barrier(&self) -> Expr;

    /// Plain, with what is given put in, and an unknown density written in terms of its score.
    fn scalar(&self, expr: &Expr) -> Result<Expr> {
        let scalar = self.inline(&self.plain(expr))?;
        let mut densities = self.instance().model.with_role(Role::Function);
        let Some(density) =
            densities.find(|f| f.kind != Kind::Function && scalar.contains_call(&f.name))
        else {
            return Ok(scalar);
        };
        if !is_scale_free(&scalar, &density.name) {
            let message = format!(
                "only the score of `{}` is learned, but more of it is needed",
                density.name
            );
            return Err(Error::input(message)
                .at(&density.span)
                .help("give the density with `--given`"));
        }
        let local = Expr::local("u", 0, Range::REAL);
        let ratio = |call: &Expr| density_ratio(call, &local, &score_of(&density.name, &local));
        replace_calls(&scalar, |call| {
            Ok((call.callee() == density.expr.callee()).then(|| ratio(call)))
        })
    }
}

impl Model {
    /// Whether an equation or a report uses a nuisance. If none does, the equation is just solved.
    pub(crate) fn asks_for_nuisance(&self, equation: &Named) -> bool {
        let mut asked = self.reports.iter().chain([equation]).map(|item| &item.expr);
        asked.any(|expr| expr.has(Role::Function) || expr.has(Role::Nuisance))
    }
}

impl Recipe {
    /// That of an equation that needs nothing else.
    pub fn alone(equation: Expr) -> Self {
        Self {
            stated: vec![equation.clone()],
            equations: vec![equation],
            barrier: 0.0.into(),
            unknowns: vec![],
            are_scores: false,
            is_by_parameter: true,
            wants_pilot: false,
            is_instrumented: false,
            has_interval: true,
            notes: vec![],
        }
    }

    /// That of `equation`, or else of the plan with these weights, if there is one that serves.
    pub fn of(
        lowering: &impl Lowering,
        equation: Option<&str>,
        weights: Weights,
    ) -> Result<Option<Self>> {
        let plan = plan(lowering.instance(), weights);
        match (equation, plan.filter(|plan| plan.structure != Structure::Hazard)) {
            (Some(name), plan) => Self::of_equation(lowering, name, plan).map(Some),
            (None, Some(plan)) => Self::of_plan(lowering, &plan),
            (None, None) => Ok(None),
        }
    }

    /// That of the plan with learned weights, if it is another.
    pub fn with_weights(lowering: &impl Lowering) -> Option<Self> {
        let plan = plan(lowering.instance(), Weights::Learned)?;
        let recipe = Self::of_plan(lowering, &plan).ok()??;
        recipe.variance().is_some().then_some(recipe)
    }

    /// The place of the conditional variance among the unknowns.
    pub fn variance(&self) -> Option<usize> {
        let is_variance = |own: &Unknown| {
            matches!(own.goal, Goal::Variance { .. }) && own.name.callee().is_some()
        };
        self.unknowns.iter().position(is_variance)
    }

    fn of_plan(lowering: &impl Lowering, plan: &Plan) -> Result<Option<Self>> {
        let held = lowering.held();
        let are_scores = !matches!(plan.structure, Structure::Functional | Structure::Instrumented);
        let wanted = (0..plan.equations.len()).filter(|j| !are_scores || !held.contains(j));
        let equations: Vec<Expr> = wanted.map(|j| plan.equations[j].clone()).collect();
        let Ok(mut recipe) = Self::assemble(lowering, &equations, &plan.learned[..plan.needed])?
        else {
            return Ok(None);
        };
        let model = lowering.instance().model;
        let is_affine =
            |r: &Expr| model.parameters().all(|p| r.degree(&p.expr).is_some_and(|k| k < 2));
        (recipe.are_scores, recipe.is_by_parameter) = (are_scores, are_scores);
        recipe.wants_pilot = match plan.structure {
            Structure::Restricted => !model.restrictions.iter().all(|r| is_affine(&r.expr)),
            Structure::Instrumented => !model.restrictions.iter().all(|r| {
                let is_linear = |call: &Expr| r.expr.degree(call).is_some_and(|k| k < 2);
                is_affine(&r.expr)
                    && model
                        .with_role(Role::Function)
                        .flat_map(|f| calls_of(&f.name, std::slice::from_ref(&r.expr)))
                        .all(|call| is_linear(&call))
            }),
            structure => matches!(structure, Structure::Pointwise | Structure::Density),
        };
        if plan.structure == Structure::Instrumented {
            recipe.is_instrumented = true;
            recipe.notes.push("the instruments enter in straight lines, since weak ones that are learned would spoil the score test".into());
        }
        if !held.is_empty() {
            recipe
                .notes
                .push("the interval takes the given value of each finite nuisance as exact".into());
        }
        Ok(Some(recipe))
    }

    fn of_equation(lowering: &impl Lowering, name: &str, plan: Option<Plan>) -> Result<Self> {
        let (instance, held) = (lowering.instance(), lowering.held());
        let model = instance.model;
        let equation = model.equation(name)?;
        let own = entries(instance, &equation.expr);
        let (mut equations, mut learned) = (own.clone(), &[][..]);
        let open = (own.len()..instance.parameters.len()).filter(|j| !held.contains(j));
        if open.clone().next().is_some() {
            let Some(plan) = &plan else {
                let message =
                    "no rule estimates the finite nuisances that this equation leaves open";
                return Err(Error::refusal(message)
                    .at(&equation.span)
                    .help("give their values with `--given`"));
            };
            equations.extend(match plan.structure {
                Structure::Functional => {
                    plan.equations.iter().filter(|e| !e.has(Role::Target)).cloned().collect()
                }
                _ => open.map(|j| plan.equations[j].clone()).collect::<Vec<_>>(),
            });
            learned = &plan.learned[..plan.needed];
        }
        let mut recipe = Self::assemble(lowering, &equations, learned)?.map_err(|function| {
            Error::refusal(format!(
                "no statement of the model defines `{function}` on its own, so it cannot be learned"
            ))
            .at(&equation.span)
            .help("give it with `--given`, or fit the model without `--equation`")
        })?;
        recipe.is_by_parameter =
            plan.as_ref().is_none_or(|plan| plan.structure != Structure::Functional);
        let mut moving: Vec<&str> = vec![];
        for component in &own {
            let (proof, has_jumps) = (prove(model, component, &[], 1), has_moving_jumps(component));
            let moves =
                |name: &str| has_jumps || proof.derivatives.iter().any(|pair| pair.0 == name);
            let functions = model.with_role(Role::Function).map(|function| function.name.as_str());
            moving.extend(
                functions
                    .filter(|f| !proof.is_orthogonal && component.contains_call(f) && moves(f)),
            );
        }
        moving.sort_unstable();
        moving.dedup();
        let (exact, estimated): (Vec<&str>, Vec<&str>) =
            moving.iter().partition(|name| lowering.is_given(name));
        recipe.has_interval = estimated.is_empty();
        if !estimated.is_empty() {
            recipe.notes.push(format!(
                "there is no interval: `{name}` is not proved orthogonal to {}, so errors of learning can bias it; `derive --equation {name}` gives its repair",
                name_list(estimated)
            ));
        } else if !exact.is_empty() || !held.is_empty() {
            recipe.notes.push("the equation may not be orthogonal to what is given, and the interval takes that as exact".into());
        }
        Ok(recipe)
    }

    /// The inner error is the name of a function that nothing defines.
    fn assemble(
        lowering: &impl Lowering,
        stated: &[Expr],
        learned: &[Learned],
    ) -> Result<std::result::Result<Self, String>> {
        let model = lowering.instance().model;
        let working =
            |item: &Learned| Some((item.name.clone(), define::working_value(model, item)?));
        let mut working = Rewriter::replacing(learned.iter().filter_map(working));
        let equations = stated.iter().map(|expr| lowering.scalar(&working.substitute(expr)));
        let equations = equations.collect::<Result<Vec<_>>>()?;
        let mut all = define::declared(lowering)?;
        for (position, item) in learned.iter().enumerate() {
            all.push(define::named(lowering, item, &learned[..position])?);
        }
        let (mut needs, mut unknowns) = (equations.clone(), vec![]);
        for unknown in all.into_iter().rev() {
            if unknown.is_in(&needs) {
                needs.extend(unknown.exprs());
                unknowns.insert(0, unknown);
            }
        }
        let is_open = |name: &&String| {
            unknowns.iter().all(|own| own.name.callee().is_none_or(|f| f.name != **name))
        };
        let functions =
            || model.with_role(Role::Function).map(|function| &function.name).filter(is_open);
        if let Some(name) = functions().find(|name| !calls_of(name, &needs).is_empty()) {
            return Ok(Err(name.clone()));
        }
        let barrier = lowering.inline(&lowering.barrier());
        let barrier = barrier.ok().filter(|own| functions().all(|name| !own.contains_call(name)));
        Ok(Ok(Self {
            stated: stated.iter().map(|expr| lowering.plain(expr)).collect(),
            barrier: barrier.unwrap_or(0.0.into()),
            equations,
            unknowns,
            are_scores: false,
            is_by_parameter: false,
            wants_pilot: false,
            is_instrumented: false,
            has_interval: true,
            notes: vec![],
        }))
    }
}
