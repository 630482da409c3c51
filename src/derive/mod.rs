//! A model in; its efficient score, and that score's information at one law, out.
//!
//! The numeric route projects scores over weighted rows, growing a finite submodel where the
//! nuisance is infinite-dimensional. The symbolic route applies structural rules to the graph. A
//! formula is shown only once the numeric route has confirmed it.

mod latent;
mod learned;
mod numeric;
mod profile;
mod projection;
mod regular;
mod repair;
mod system;
mod tangent;
mod truth;

use std::time::Instant;

use serde::Serialize;

use crate::diagnostic::{Error, Result};
use crate::eval::{Program, gradient_columns, hessian};
use crate::expr::Expr;
use crate::law::World;
use crate::linalg::{Matrix, rows};
use crate::model::Model;
use crate::timing::Timing;
pub(crate) use numeric::Efficient;
use numeric::{Point, values_at};
pub(crate) use profile::Profile;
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
        let mut world = World::new(model, self.truth.as_deref(), &self.set, self.seed)?;
        truth::complete(&mut world)?;
        Ok(world)
    }
}

/// What [`Model::derive`] is asked for.
#[derive(Clone, Debug, Default)]
pub struct DeriveOptions {
    /// The law to evaluate at.
    pub law: LawOptions,
    /// Points of the data at which to evaluate the scores, each as in `y=2, x[1]=0.4`.
    pub at: Vec<String>,
    /// Derive the orthogonal repair of this equation, in place of the efficient score.
    pub equation: Option<String>,
    /// Ask for orthogonality to second order.
    pub second_order: bool,
}

/// The efficient score of a model. It prints as a derivation, and serialises as the JSON of `derive`.
#[derive(Clone, Debug, Serialize)]
pub struct Derivation {
    /// The names of the targets, with vectors flattened.
    pub targets: Vec<String>,
    /// The names of the nuisances.
    pub nuisances: Vec<String>,
    /// The efficient information of one observation.
    pub information: Vec<Vec<f64>>,
    /// Its inverse: the least asymptotic variance of a regular estimator, times the number of rows.
    pub variance_bound: Vec<Vec<f64>>,
    /// For a likelihood, the information if the nuisance were known.
    pub information_known_nuisance: Option<Vec<Vec<f64>>>,
    /// With finite nuisances, `A` in `efficient = target score - A * nuisance score`.
    pub projection: Option<Vec<Vec<f64>>>,
    /// The estimated largest absolute error in `information`.
    pub error: f64,
    /// The derived score at each point, by target.
    pub values: Vec<Vec<f64>>,
    /// At each point, the raw score of each target and then of each finite nuisance.
    pub scores: Vec<Vec<f64>>,
    /// At each point, the derivative of each raw score in each finite nuisance.
    pub score_derivatives: Vec<Vec<Vec<f64>>>,
    /// How long it took.
    pub timing: Timing,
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
        let world = options.law.world(self)?;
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
        let derived = match equation {
            Some(equation) => system.repair(equation, &efficient, &points)?,
            None => efficient.scores.clone(),
        };
        let (targets, projection) = (world.instance.target_count(), &efficient.projection);
        let mut names: Vec<String> = world.parameters().iter().map(Expr::name).collect();
        names.extend(system.unknowns.iter().map(|unknown| unknown.name.clone()));
        let raw = points
            .iter()
            .map(|point| raw_scores(&system, &efficient, point))
            .collect::<Result<Vec<_>>>()?;
        let (scores, score_derivatives) =
            raw.into_iter().flatten().map(|(scores, slopes)| (scores, rows(&slopes))).unzip();
        let is_finite = system.unknowns.is_empty() && !options.second_order;
        Ok(Derivation {
            nuisances: names.split_off(targets),
            targets: names,
            information: rows(&projection.information),
            variance_bound: rows(&projection.bound),
            information_known_nuisance: system.is_likelihood().then(|| rows(&projection.ceiling)),
            projection: projection.coefficient.as_ref().filter(|_| is_finite).map(rows),
            error: efficient.error,
            values: points
                .iter()
                .zip(&options.at)
                .map(|(point, text)| finite(values_at(&world, &derived, point)?, text))
                .collect::<Result<_>>()?,
            scores,
            score_derivatives,
            timing: Timing::since(start, 0.0),
        })
    }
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
