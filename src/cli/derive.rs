//! `orthoscore derive` and `orthoscore check`.

use std::path::PathBuf;
use std::time::Instant;

use super::{Common, Format, Output};
use crate::{CheckOptions, Covariates, DeriveOptions, LawOptions, Model, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, or the name of a built-in model
    model: PathBuf,
    /// Evaluate at this `truth` block [default: the first]
    #[arg(long, value_name = "NAME")]
    truth: Option<String>,
    /// Take the law of the covariates from the rows of this data file
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The sheet of that file, if it is a workbook
    #[arg(long, value_name = "NAME", requires = "data")]
    sheet: Option<String>,
    /// Expressions over its columns for an observed name, as in `x=1,age,age^2,factor(region)`
    #[arg(long, value_name = "NAME=EXPRESSION,...", value_parser = super::fit::binding, requires = "data")]
    bind: Vec<(String, String)>,
    /// The equation to repair, for `derive`, or the only one to check
    #[arg(long, value_name = "NAME")]
    equation: Option<String>,
    /// The order of orthogonality
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    order: u8,
}

#[derive(clap::Args)]
pub struct DeriveArguments {
    #[command(flatten)]
    shared: Arguments,
    /// Evaluate the scores at a point of the data, as in `y=2,x[1]=0.4`; may be repeated
    #[arg(long, value_name = "NAME=VALUE,...")]
    at: Vec<String>,
}

impl Arguments {
    fn law(&self, common: &Common) -> LawOptions {
        LawOptions { truth: self.truth.clone(), set: common.settings(), seed: common.seed }
    }

    /// With the time that reading them took.
    fn covariates(&self, model: &Model, common: &Common) -> Result<(Option<Covariates>, f64)> {
        let Some(path) = self.data.clone() else { return Ok((None, 0.0)) };
        let (start, data) = (Instant::now(), common.data(path, self.sheet.as_deref())?);
        let covariates = model.covariates(&data, &self.bind, &self.law(common))?;
        Ok((Some(covariates), start.elapsed().as_secs_f64()))
    }
}

pub fn derive(DeriveArguments { shared, at }: DeriveArguments, common: &Common) -> Result<Output> {
    let model = common.model(shared.model.clone())?;
    let (covariates, read_s) = shared.covariates(&model, common)?;
    let options = DeriveOptions {
        covariates,
        law: shared.law(common),
        at,
        equation: shared.equation,
        second_order: shared.order == 2,
        pictures: common.report.is_some(),
    };
    let mut derivation = model.derive(&options)?;
    derivation.timing.read_s = read_s;
    common.save(|| derivation.report(&model))?;
    match common.format {
        Format::Latex => Ok(Output { text: derivation.latex(), status: 0 }),
        _ => common.show(derivation),
    }
}

pub fn check(arguments: Arguments, common: &Common) -> Result<Output> {
    let model = common.model(arguments.model.clone())?;
    let (covariates, read_s) = arguments.covariates(&model, common)?;
    let options = CheckOptions {
        covariates,
        law: arguments.law(common),
        equation: arguments.equation,
        second_order: arguments.order == 2,
        pictures: common.report.is_some(),
    };
    let mut check = model.check(&options)?;
    check.timing.read_s = read_s;
    common.save(|| check.report(&model))?;
    Ok(Output { status: u8::from(!check.passed()), ..common.show(check)? })
}
