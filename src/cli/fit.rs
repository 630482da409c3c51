//! `orthoscore fit`.

use std::path::PathBuf;
use std::time::Instant;

use super::{Common, Output};
use crate::{FitOptions, Result, Vcov};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, or the name of a built-in model
    model: PathBuf,
    /// A data file, or `-` for standard input
    data: PathBuf,
    /// The sheet to read, if the data are an Excel workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Expressions over the columns for an observed name, as in `x=1,age,age^2,factor(region)`
    #[arg(long, value_name = "NAME=EXPRESSION,...", value_parser = binding)]
    bind: Vec<(String, String)>,
    /// Plug in these nuisance values instead of estimating them
    #[arg(long, value_name = "NAME=VALUE,...")]
    given: Vec<String>,
    /// Solve this equation of the model instead of the efficient score
    #[arg(long, value_name = "NAME")]
    equation: Option<String>,
    /// How to estimate the covariance
    #[arg(long, value_enum, default_value = "sandwich")]
    vcov: Vcov,
    /// How a partial likelihood treats tied events
    #[arg(long, value_enum, default_value = "efron")]
    ties: crate::Ties,
    /// The coverage of the intervals
    #[arg(long, default_value_t = FitOptions::default().level)]
    level: f64,
    /// Write each row's influence values, and any fold and predictions, to this CSV file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    inference: crate::InferenceOptions,
    #[command(flatten)]
    cross_fit: crate::CrossFitOptions,
}

pub fn binding(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, items) = text.split_once('=').ok_or("write it as in `y=grade` or `x=1,age`")?;
    Ok((name.trim().into(), items.into()))
}

pub fn run(arguments: Arguments, common: &Common) -> Result<Output> {
    let Arguments {
        model,
        data,
        sheet,
        bind,
        given,
        equation,
        vcov,
        ties,
        level,
        save,
        inference,
        cross_fit,
    } = arguments;
    let (set, given, seed) = (common.settings(), given.join(","), common.seed);
    let cross_fit = crate::CrossFitOptions { custom: common.learners(), ..cross_fit };
    let start = Instant::now();
    let model = common.model(model)?;
    let opening = Instant::now();
    let data = common.data(data, sheet.as_deref())?;
    let open_s = opening.elapsed().as_secs_f64();
    let mut fit = model.fit(
        &data,
        &FitOptions {
            bind,
            set,
            given,
            equation,
            vcov,
            ties,
            level,
            seed,
            inference,
            cross_fit,
            save,
            by_row: common.host.as_ref().is_some_and(|host| host.by_row),
        },
    )?;
    fit.timing = crate::Timing::since(start, open_s + fit.timing.read_s);
    common.save(|| fit.report(&model))?;
    common.show(fit)
}
