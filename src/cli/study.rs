//! `orthoscore simulate` and `orthoscore study`.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Common, Output};
use crate::{CrossFitOptions, FitOptions, LawOptions, Learner, Model, Result, StudyOptions, Vcov};

#[derive(clap::Args)]
struct Source {
    /// A model file, or the name of a built-in model
    model: PathBuf,
    /// The number of rows in a sample
    #[arg(short = 'n', long, default_value_t = StudyOptions::default().rows)]
    rows: usize,
    /// Draw from this `truth` block [default: the first]
    #[arg(long, value_name = "NAME")]
    truth: Option<String>,
}

impl Source {
    fn open(&self, common: &Common) -> Result<(Arc<Model>, LawOptions)> {
        let (truth, set, seed) = (self.truth.clone(), common.settings(), common.seed);
        Ok((common.model(&self.model)?, LawOptions { truth, set, seed }))
    }
}

#[derive(clap::Args)]
pub struct SimulateArguments {
    #[command(flatten)]
    source: Source,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct StudyArguments {
    #[command(flatten)]
    source: Source,
    /// The number of samples
    #[arg(long, default_value_t = StudyOptions::default().replicates)]
    replicates: usize,
    /// Study this equation alone
    #[arg(long, value_name = "NAME")]
    equation: Option<String>,
    /// Plug in nuisances that are wrong by each of these sizes, instead of estimating them
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', num_args = 0..=1)]
    #[arg(default_missing_value = "0.1,0.2,0.4", allow_negative_numbers = true)]
    nuisance_error: Vec<f64>,
    /// How each fit estimates its covariance
    #[arg(long, value_enum, default_value = "sandwich")]
    vcov: Vcov,
    /// The coverage that the intervals claim
    #[arg(long, default_value_t = FitOptions::default().level)]
    level: f64,
    /// How each fit learns unknown functions
    #[arg(long, value_enum, default_value = "auto")]
    learner: Learner,
    /// The folds of each cross-fit
    #[arg(long, default_value_t = CrossFitOptions::default().folds)]
    folds: usize,
}

pub fn simulate(arguments: SimulateArguments, common: &Common) -> Result<Output> {
    let (model, law) = arguments.source.open(common)?;
    arguments.output.iter().try_for_each(|path| crate::data::spare_inputs(path, &[&model.file]))?;
    let simulation = model.simulate(arguments.source.rows, &law)?;
    if let Some(path) = arguments.output {
        crate::data::write_atomically(&path, &common.text(&simulation)?)?;
        return Ok(common.keep(simulation));
    }
    common.show(simulation)
}

pub fn study(arguments: StudyArguments, common: &Common) -> Result<Output> {
    let StudyArguments {
        source,
        replicates,
        equation,
        nuisance_error,
        vcov,
        level,
        learner,
        folds,
    } = arguments;
    let ((model, law), rows) = (source.open(common)?, source.rows);
    let custom = common.learners();
    let cross_fit = CrossFitOptions { learner, custom, folds, ..CrossFitOptions::default() };
    let fit = FitOptions { equation, vcov, level, cross_fit, ..FitOptions::default() };
    let options = StudyOptions { law, rows, replicates, nuisance_error, fit };
    let study = model.study(&options)?;
    common.save(|| study.report(&model))?;
    common.show(study)
}
