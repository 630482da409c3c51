//! A model and the options in; every estimator fitted to many simulated samples, as a [`Study`], out.

use std::time::Instant;

use rayon::prelude::*;

use super::sampler::Sampler;
use super::summary::{Outcome, Study, StudyLine};
use super::{verified_world, wrong};
use crate::diagnostic::{Error, Result};
use crate::law::World;
use crate::limits::REPLICATES;
use crate::progress::Stage;
use crate::{DeriveOptions, FitOptions, LawOptions, Model, Timing};

/// What [`Model::study`] is asked to do.
#[derive(Clone, Debug)]
pub struct StudyOptions {
    /// The law to draw from.
    pub law: LawOptions,
    /// The rows in each sample.
    pub rows: usize,
    /// The number of samples.
    pub replicates: usize,
    /// If there are any, the nuisances are not estimated but given, wrong by each of these sizes
    /// and by none.
    pub nuisance_error: Vec<f64>,
    /// How each sample is fitted. An `equation` here is the only one studied. The study supplies
    /// `bind`, `set`, `given` and `seed`.
    pub fit: FitOptions,
}

impl Default for StudyOptions {
    fn default() -> Self {
        let (law, nuisance_error, fit) = Default::default();
        Self { law, rows: 1000, replicates: 500, nuisance_error, fit }
    }
}

impl Model {
    /// Measures the efficient score and each equation on samples from a truth.
    ///
    /// ```
    /// use orthoscore::{Model, StudyOptions};
    ///
    /// let options = StudyOptions { rows: 200, replicates: 100, ..StudyOptions::default() };
    /// let study = Model::load("cox")?.study(&options)?;
    /// let coverage = study.estimators[0].targets[0].coverage.unwrap();
    /// assert!(coverage.value > 0.87);
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn study(&self, options: &StudyOptions) -> Result<Study> {
        let start = Instant::now();
        options.validate()?;
        let world = verified_world(self, &options.law)?;
        let (sampler, size) = (Sampler::new(&world, options.rows)?, world.instance.target_count());
        let plans = plans(&world, options)?;
        let derivation =
            self.derive(&DeriveOptions { law: options.law.clone(), ..Default::default() });

        let stage = Stage::begin("replicates", Some(options.replicates));
        let replicate = |index: usize| -> Result<Vec<Outcome>> {
            let (sample, seed) = (sampler.sample(index)?, sampler.seed_of(index));
            let data = sample.data()?;
            let attempt = |(_, fit): &(_, FitOptions)| -> Outcome {
                let mut lines = self.fit(&data, &FitOptions { seed, ..fit.clone() })?.parameters;
                lines.truncate(size);
                Ok(lines)
            };
            let outcomes = plans.iter().map(attempt).collect();
            stage.advance(1);
            Ok(outcomes)
        };
        let all: Vec<_> =
            (0..options.replicates).into_par_iter().panic_fuse().map(replicate).collect();
        let all: Vec<Vec<Outcome>> = all.into_iter().collect::<Result<_>>()?;
        if all.iter().flatten().all(Result::is_err) {
            let first =
                all[0][0].clone().map_err(|error| error.help("every fit of the study failed"));
            first?;
        }

        let truth = world.point[..size].to_vec();
        let bounds = derivation.as_ref().ok().map(|own| -> Vec<f64> {
            (0..size).map(|j| own.variance_bound[j][j] / options.rows as f64).collect()
        });
        let outcomes = |k: usize| all.iter().map(|own| &own[k]).collect::<Vec<_>>();
        let line = |(k, (error, fit)): (usize, &(Option<f64>, FitOptions))| {
            let name = fit.equation.as_deref().unwrap_or("efficient score");
            let exact =
                plans.iter().position(|own| own.0 == Some(0.0) && own.1.equation == fit.equation);
            let exact = exact.filter(|&exact| exact != k).map(outcomes);
            StudyLine::new(name, *error, &outcomes(k), exact.as_deref(), &truth, bounds.as_deref())
        };
        Ok(Study {
            n: options.rows,
            replicates: options.replicates,
            level: options.fit.level,
            targets: world.parameters()[..size].iter().map(crate::expr::Expr::name).collect(),
            estimators: plans.iter().enumerate().map(line).collect(),
            least_spread: bounds.as_ref().map(|own| own.iter().map(|v| v.sqrt()).collect()),
            notes: derivation
                .err()
                .map(|error| format!("there is no bound: {error}"))
                .into_iter()
                .collect(),
            truth,
            timing: Timing::since(start, 0.0),
        })
    }
}

impl StudyOptions {
    fn validate(&self) -> Result<()> {
        if !(2..=REPLICATES).contains(&self.replicates) {
            Err(Error::input(format!("a study takes from 2 to {REPLICATES} replicates")))
        } else if self.nuisance_error.iter().any(|size| !size.is_finite()) {
            Err(Error::input("each size of `--nuisance-error` must be a finite number"))
        } else if self.fit.save.is_some() || self.fit.cross_fit.fold_column.is_some() {
            Err(Error::input("a study has no use for `--save` or `--fold-column`"))
        } else {
            Ok(())
        }
    }
}

/// Each fit of a sample, with the size of its nuisance error.
fn plans(world: &World, options: &StudyOptions) -> Result<Vec<(Option<f64>, FitOptions)>> {
    let (model, instance) = (world.model(), &world.instance);
    // A fit never reads the truth, so it is told the sizes and the known values, and nothing else.
    let sizes = instance.sizes.iter().map(|(name, size)| format!("{name}={size}"));
    let knowns = instance.knowns.iter().map(|(leaf, value)| format!("{}={value:?}", leaf.name()));
    let set = sizes.chain(knowns).collect::<Vec<_>>().join(",");
    let equations: Vec<Option<String>> = match &options.fit.equation {
        Some(name) => vec![Some(model.equation(name)?.name.clone())],
        None => [None]
            .into_iter()
            .chain(model.equations.iter().map(|own| Some(own.name.clone())))
            .collect(),
    };
    let mut errors = vec![(None, String::new())];
    if !options.nuisance_error.is_empty() {
        let sizes =
            [&0.0].into_iter().chain(options.nuisance_error.iter().filter(|size| **size != 0.0));
        errors = sizes
            .map(|&size| Ok((Some(size), wrong::nuisances(world, size)?)))
            .collect::<Result<_>>()?;
    }
    let mut plans = vec![];
    for equation in equations {
        for (size, given) in errors.iter().cloned() {
            let (set, equation) = (set.clone(), equation.clone());
            plans.push((
                size,
                FitOptions { bind: vec![], set, given, equation, ..options.fit.clone() },
            ));
        }
    }
    Ok(plans)
}
