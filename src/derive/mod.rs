//! A model in; its efficient score, and that score's information at one law, out.
//!
//! The numeric route projects scores over weighted rows, growing a finite submodel where the
//! nuisance is infinite-dimensional. The symbolic route applies structural rules to the graph. A
//! formula is shown only once the numeric route has confirmed it.

mod closed;
pub(crate) mod curves;
mod formulas;
mod iterated;
mod latent;
mod learned;
mod numeric;
mod paste;
pub(crate) mod plan;
mod profile;
mod projection;
pub(crate) mod proof;
mod regular;
mod repair;
mod result;
mod system;
mod tangent;
mod truth;

use std::time::Instant;

use crate::algebra::Algebra;
use crate::diagnostic::{Error, Result};
use crate::eval::{Program, gradient_columns, hessian};
use crate::expr::{Expr, Role};
use crate::law::{Covariates, Method, World};
use crate::linalg::{Matrix, Spectrum, rows};
use crate::model::{Kind, Model, Restriction, Variable};
use crate::timing::Timing;
pub(crate) use formulas::{Formulas, Request};
pub(crate) use iterated::{has_moving_jumps, is_function_of, only_call};
pub(crate) use learned::{Learned, Loss};
pub(crate) use numeric::Efficient;
use numeric::{Point, values_at};
pub(crate) use profile::Profile;
pub use result::Derivation;
pub(crate) use result::{Story, Tangent};
pub(crate) use system::System;
pub(crate) use tangent::{Directions, Slopes, UnknownKind, calls_of, law_of_density};
pub(crate) use truth::{solve_parameters, verify};

/// Which law of a model to evaluate at.
#[derive(Clone, Debug)]
pub struct LawOptions {
    /// The name of a `truth` block. The default is the first.
    pub truth: Option<String>,
    /// Values that override the model's, as in `rho=0.9, b=[1, 2]`.
    pub set: String,
    /// The seed of the nearby laws and of quasi-Monte Carlo.
    pub seed: u64,
}

impl Default for LawOptions {
    fn default() -> Self {
        Self { truth: None, set: String::new(), seed: crate::DEFAULT_SEED }
    }
}

impl LawOptions {
    pub(crate) fn world<'m>(&self, model: &'m Model) -> Result<World<'m>> {
        self.world_with(model, None)
    }

    fn world_with<'m>(&self, model: &'m Model, rows: Option<&Covariates>) -> Result<World<'m>> {
        let mut world = World::new(model, self.truth.as_deref(), &self.set, rows, self.seed)?;
        world.require_means_only()?;
        truth::complete(&mut world)?;
        Ok(world)
    }

    /// The same, less what cannot change a bound or a verdict.
    pub(crate) fn essential_world<'m>(
        &self,
        model: &'m Model,
        rows: Option<&Covariates>,
    ) -> Result<World<'m>> {
        let mut world = self.world_with(model, rows)?;
        truth::drop_idle_covariates(&mut world)?;
        Ok(world)
    }
}

/// What [`Model::derive`] is asked for.
#[derive(Clone, Debug, Default)]
pub struct DeriveOptions {
    /// The law to evaluate at.
    pub law: LawOptions,
    /// The covariates' law from data, in place of the truth's.
    pub covariates: Option<Covariates>,
    /// Points of the data at which to evaluate the scores, each as in `y=2, x[1]=0.4`.
    pub at: Vec<String>,
    /// Derive the orthogonal repair of this equation, in place of the efficient score.
    pub equation: Option<String>,
    /// Ask for orthogonality to second order.
    pub second_order: bool,
    /// Also compute the curves that [`Derivation::report`] draws.
    pub pictures: bool,
}

impl Model {
    /// Derives the efficient score, and evaluates its information at one law.
    ///
    /// ```
    /// let model = orthoscore::Model::load("bivariate_normal")?;
    /// let derivation = model.derive(&Default::default())?;
    /// assert!((derivation.information[0][0] - 1.0).abs() < 1e-12);
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn derive(&self, options: &DeriveOptions) -> Result<Derivation> {
        let start = Instant::now();
        let equation = options.equation.as_deref().map(|name| self.equation(name)).transpose()?;
        let world = options.law.essential_world(self, options.covariates.as_ref())?;
        let points = options
            .at
            .iter()
            .map(|text| world.instance.point("--at", text))
            .collect::<Result<Vec<Point>>>()?;
        let mut system = System::new(&world)?;
        verify(&system)?;
        if options.second_order {
            system = system.second_order()?;
        }
        let efficient =
            system.efficient(system.tolerance(), if equation.is_none() { &points } else { &[] })?;
        let mut derived = match equation {
            Some(equation) => system.repair(equation, &efficient, &points)?,
            None => efficient.scores.clone(),
        };
        let formulas = system.formulas(&Request {
            efficient: &efficient,
            derived: &derived,
            equation,
            points: &points,
        });
        if let Some(formulas) =
            formulas.as_ref().filter(|f| f.is_exact() || equation.is_some() && !self.is_finite())
        {
            derived.clone_from(&formulas.evaluated);
        }
        let values = points
            .iter()
            .zip(&options.at)
            .map(|(point, text)| finite(values_at(&world, &derived, point)?, text));
        let values = values.collect::<Result<_>>()?;
        let raw = points
            .iter()
            .map(|point| raw_scores(&system, &efficient, point))
            .collect::<Result<Vec<_>>>()?;
        let (scores, score_derivatives) =
            raw.into_iter().flatten().map(|(scores, slopes)| (scores, rows(&slopes))).unzip();

        let (targets, projection) = (world.instance.target_count(), &efficient.projection);
        let mut names: Vec<String> = world.parameters().iter().map(Expr::name).collect();
        names.extend(system.unknowns.iter().map(|unknown| unknown.name.clone()));
        let formula = formulas.as_ref().and_then(paste::formula);
        let is_finite = system.unknowns.is_empty() && !options.second_order;
        Ok(Derivation {
            nuisances: names.split_off(targets),
            targets: names,
            information: rows(&projection.information),
            variance_bound: rows(&projection.bound),
            information_known_nuisance: system.is_likelihood().then(|| rows(&projection.ceiling)),
            information_lost: system.is_likelihood().then(|| information_lost(&efficient)),
            projection: projection.coefficient.as_ref().filter(|_| is_finite).map(rows),
            error: efficient.error,
            digits: (-efficient.relative_error.log10()).clamp(0.0, 15.0) as usize,
            method: method(&system, &efficient),
            declarations: formula
                .as_ref()
                .and(formulas.as_ref())
                .map_or(vec![], |formulas| paste::declarations(self, formulas)),
            formula: formula
                .map_or(vec![None; targets], |texts| texts.into_iter().map(Some).collect()),
            values,
            scores,
            score_derivatives,
            curves: match options.pictures {
                true => system.derived_curves(&efficient, equation, &derived, formulas.as_ref()),
                false => Default::default(),
            },
            story: story(&system, &efficient, formulas, options)?,
            covariates: options.covariates.as_ref().map(|own| own.source().clone()),
            timing: Timing::since(start, 0.0),
        })
    }
}

fn information_lost(efficient: &Efficient) -> Vec<f64> {
    let known = Spectrum::new(&efficient.projection.ceiling, 0.0).inverse().diagonal();
    let lost = known
        .zip_map(&efficient.projection.bound.diagonal(), |known, unknown| 1.0 - known / unknown);
    lost.iter()
        .map(|&share| if share > 1e-12 + 2.0 * efficient.relative_error { share } else { 0.0 })
        .collect()
}

fn method(system: &System, efficient: &Efficient) -> String {
    let Method { rows, is_sampled, sieve_level } = efficient.method;
    let rule = if is_sampled { "quasi-Monte Carlo" } else { "quadrature" };
    match system.has_sieve() {
        true => format!(
            "{rule} on {rows} points, in a submodel of degree {}",
            system.sieve.degree(sieve_level)
        ),
        false => format!("{rule} on {rows} points"),
    }
}

fn story(
    system: &System,
    efficient: &Efficient,
    formulas: Option<Formulas>,
    options: &DeriveOptions,
) -> Result<Story> {
    let (world, model) = (system.world, system.world.model());
    let tangent = |unknown: &tangent::Unknown| match model
        .variables
        .iter()
        .find(|variable| variable.name == unknown.name)
    {
        Some(Variable { kind: Kind::Density { symmetric }, .. }) => {
            Tangent::Density { name: unknown.name.clone(), symmetric: *symmetric }
        }
        Some(function) => Tangent::Function(function.expr.clone()),
        None => Tangent::LatentLaw(unknown.name.clone()),
    };
    let (mut algebra, stated) = (Algebra::default(), |r: &Restriction| {
        model.restrictions.iter().any(|own| own.expr == r.expr)
    });
    let shown =
        |r: Restriction| (if stated(&r) { r.expr } else { algebra.simplify(&r.expr) }, r.given);
    let statistics = formulas
        .iter()
        .flat_map(|formulas| paste::statistics(model, formulas))
        .filter(|statistic| statistic.2);
    Ok(Story {
        model: model.name(),
        truth: world.truth.clone(),
        equation: options.equation.clone(),
        second_order: options.second_order,
        point: world
            .values()
            .iter()
            .chain(&world.instance.knowns)
            .map(|(name, value)| (name.name(), *value))
            .collect(),
        at: options.at.clone(),
        restrictions: model.all_restrictions()?.into_iter().map(shown).collect(),
        finite_nuisances: model
            .with_role(Role::Nuisance)
            .map(|nuisance| nuisance.name.clone())
            .collect(),
        tangents: system.unknowns.iter().map(tangent).collect(),
        has_covariates: world.open_laws.iter().any(|law| law.variables[0].has(Role::Observed)),
        has_sieve: system.has_sieve(),
        is_constrained: efficient.projection.is_constrained,
        statistics: statistics.map(|(name, expr, _)| (name, expr)).collect(),
        formulas,
    })
}

fn finite(values: Vec<f64>, point: &str) -> Result<Vec<f64>> {
    if values.iter().all(|value| value.is_finite()) {
        return Ok(values);
    }
    Err(Error::input(format!("the score has no finite value at {point}"))
        .help("is the point inside the support?"))
}

/// Each parameter's score at a point, and its derivatives in the finite nuisances, by dual numbers
/// where there is a likelihood.
fn raw_scores(
    system: &System,
    efficient: &Efficient,
    point: &Point,
) -> Result<Option<(Vec<f64>, Matrix)>> {
    let world = system.world;
    let (parameters, targets) = (world.parameters(), world.instance.target_count());
    if let Some(likelihood) = system.likelihood.as_ref().filter(|_| system.is_likelihood()) {
        values_at(world, std::slice::from_ref(likelihood), point)?;
        let (names, row): (Vec<Expr>, Vec<f64>) = point.iter().cloned().unzip();
        let program = Program::new(
            &World::unperturbed(std::slice::from_ref(likelihood)),
            &parameters,
            &names,
        )?;
        let scores =
            gradient_columns(&program, &world.point, &row.chunks(1).collect::<Vec<_>>(), 1)
                .concat();
        return Ok(Some((
            scores,
            hessian(&program, &world.point, &row).remove_columns(0, targets),
        )));
    }
    let Some(lead) = &efficient.projection.scores else { return Ok(None) };
    let scores =
        system.combinations(&efficient.moments, &lead.rows(0, parameters.len()).into_owned());
    let slopes: Vec<Expr> = parameters[targets..]
        .iter()
        .flat_map(|p| scores.iter().map(|score| score.derivative(p)))
        .collect();
    let slopes = Matrix::from_vec(
        scores.len(),
        parameters.len() - targets,
        values_at(world, &slopes, point)?,
    );
    Ok(Some((values_at(world, &scores, point)?, slopes)))
}
