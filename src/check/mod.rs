//! A model and its equations in; a verdict on each, with its evidence, out.

mod examine;
mod nearby;
mod second;
mod verdict;

use std::cell::OnceCell;
use std::time::Instant;

use serde::Serialize;

use crate::derive::proof::{Proof, prove};
use crate::derive::{self, Efficient, LawOptions, System, verify};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::law::{CovariateSource, Covariates, World};
use crate::model::{Model, Named};
use crate::timing::Timing;
use examine::{Request, examine};
use nearby::Neighbours;
pub use verdict::{EquationCheck, Evidence, Verdict, Witness};
use verdict::{Trial, judge};

/// How closely nearby laws are integrated. A verdict needs fewer digits than a bound.
const NEARBY_TOLERANCE: f64 = 1e-6;

/// What [`Model::check`] is asked for.
#[derive(Clone, Debug, Default)]
pub struct CheckOptions {
    /// The law to evaluate at.
    pub law: LawOptions,
    /// The covariates' law from data, in place of the truth's.
    pub covariates: Option<Covariates>,
    /// Check this equation alone.
    pub equation: Option<String>,
    /// Require second derivatives in the nuisance to vanish too.
    pub second_order: bool,
    /// Also compute the curves that [`Check::report`] draws.
    pub pictures: bool,
}

/// The verdicts on a model's equations. It prints as text, and serialises as the JSON of `check`.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// The names of the targets, which the components of each equation follow.
    pub targets: Vec<String>,
    /// The file's equations in order, and then the derived score.
    pub equations: Vec<EquationCheck>,
    /// 1, or 2 if second derivatives were required to vanish.
    pub order: u8,
    /// The model, as a command would name it.
    #[serde(skip)]
    pub(crate) model: String,
    #[serde(skip)]
    pub(crate) bias: Option<derive::curves::Bias>,
    /// Which variables had their law from data, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covariates: Option<CovariateSource>,
    /// How long it took.
    pub timing: Timing,
}

impl Check {
    /// Whether every equation is orthogonal.
    pub fn passed(&self) -> bool {
        self.equations.iter().all(|equation| equation.verdict == Verdict::Orthogonal)
    }
}

impl Model {
    /// Checks that each equation, and the derived efficient score, is unbiased and Neyman orthogonal.
    ///
    /// ```
    /// use orthoscore::{Model, Verdict};
    ///
    /// let check = Model::load("bivariate_normal")?.check(&Default::default())?;
    /// let verdicts: Vec<Verdict> = check.equations.iter().map(|equation| equation.verdict).collect();
    /// assert_eq!(verdicts, [Verdict::NotOrthogonal, Verdict::Orthogonal, Verdict::Orthogonal]);
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn check(&self, options: &CheckOptions) -> Result<Check> {
        let start = Instant::now();
        let asked: Vec<Option<&Named>> = match &options.equation {
            Some(name) => vec![Some(self.equation(name)?)],
            None => self.equations.iter().map(Some).chain([None]).collect(),
        };
        let world = options.law.essential_world(self, options.covariates.as_ref())?;
        let system = System::new(&world)?;
        verify(&system)?;
        let efficient = system.efficient(system.tolerance(), &[])?;
        let used = asked
            .iter()
            .flatten()
            .map(|equation| world.perturbed(&equation.expr))
            .collect::<Result<Vec<_>>>()?;
        let neighbours = Neighbours::new(&system, &system.rule(&used.concat())?)?;
        let checker = Checker {
            system: &system,
            efficient: &efficient,
            neighbours: &neighbours,
            laws: OnceCell::new(),
            second_order: options.second_order,
        };
        let only = asked[0].filter(|_| options.equation.is_some());
        Ok(Check {
            targets: world.parameters()[..world.instance.target_count()]
                .iter()
                .map(Expr::name)
                .collect(),
            equations: asked
                .into_iter()
                .map(|equation| checker.check(equation))
                .collect::<Result<_>>()?,
            order: 1 + u8::from(options.second_order),
            model: self.argument(),
            bias: options.pictures.then(|| system.checked_bias(&efficient, only)).flatten(),
            covariates: options.covariates.as_ref().map(|own| own.source().clone()),
            timing: Timing::since(start, 0.0),
        })
    }
}

struct Checker<'a> {
    system: &'a System<'a>,
    efficient: &'a Efficient,
    neighbours: &'a Neighbours<'a>,
    /// The nearby laws, made when an equation first needs them.
    laws: OnceCell<Vec<(World<'a>, String)>>,
    second_order: bool,
}

impl Checker<'_> {
    /// `None` stands for the derived score.
    fn check(&self, equation: Option<&Named>) -> Result<EquationCheck> {
        let proof = self.proof(equation);
        let is_proved = proof.is_unbiased && proof.is_orthogonal;
        let reshape = equation.filter(|_| !is_proved).map(|_| self.neighbours);
        let mut trials = vec![self.trial(self.system, self.efficient, equation, reshape, "")?];
        let is_settled = is_proved || proof.is_unbiased && trials[0].has_slope(self.system);
        // A submodel's score is orthogonal by construction, and dear to derive again.
        let is_worth_it =
            equation.is_some() || !self.system.has_sieve() && !self.efficient.method.is_sampled;
        if is_worth_it && !is_settled && !trials[0].is_biased() {
            for (world, changes) in self.laws.get_or_init(|| {
                self.neighbours.laws(self.efficient.projection.sensitivity.as_slice())
            }) {
                let trial = System::new(world).and_then(|system| match equation {
                    Some(_) => self.trial(&system, self.efficient, equation, None, changes),
                    None => self.trial(
                        &system,
                        &system.efficient(NEARBY_TOLERANCE, &[])?,
                        None,
                        None,
                        changes,
                    ),
                });
                // A law at which the model itself breaks down says nothing about the equation.
                trials.extend(trial.ok());
            }
        }
        Ok(judge(self.system, equation, &trials, &proof))
    }

    fn proof(&self, equation: Option<&Named>) -> Proof {
        let (model, order) = (self.system.world.model(), 1 + usize::from(self.second_order));
        if let Some(equation) = equation {
            return prove(model, &equation.expr, &[], order);
        }
        let request = derive::Request {
            efficient: self.efficient,
            derived: &self.efficient.scores,
            equation: None,
            points: &[],
        };
        let of_formula = |formulas: derive::Formulas| {
            let learned: Vec<_> = formulas.learned.into_iter().map(|item| item.0).collect();
            let proof = prove(model, &Expr::concat(formulas.entries), &learned, order);
            formulas.coefficients.is_empty().then_some(Proof { derivatives: vec![], ..proof })
        };
        self.system.formulas(&request).and_then(of_formula).unwrap_or_default()
    }

    fn trial(
        &self,
        system: &System,
        efficient: &Efficient,
        equation: Option<&Named>,
        reshape: Option<&Neighbours>,
        changes: &str,
    ) -> Result<Trial> {
        let components = equation
            .map_or(Ok(efficient.scores.clone()), |named| system.world.perturbed(&named.expr))?;
        let is_declared = std::ptr::eq(system.world, self.system.world);
        let tolerance = if is_declared { system.tolerance() } else { NEARBY_TOLERANCE };
        let request = Request {
            components: &components,
            is_derived: equation.is_none(),
            second_order: self.second_order,
            reshape,
            tolerance,
        };
        let examination = examine(system, efficient, request)?;
        Ok(Trial { examination, point: system.world.values(), changes: changes.into() })
    }
}
