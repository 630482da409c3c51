//! `orthoscore derive` and `orthoscore check`.

use std::path::PathBuf;

use super::{Common, Format, Output};
use crate::{CheckOptions, DeriveOptions, LawOptions, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, or the name of a built-in model
    model: PathBuf,
    /// Evaluate at this `truth` block [default: the first]
    #[arg(long, value_name = "NAME")]
    truth: Option<String>,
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
}

pub fn derive(DeriveArguments { shared, at }: DeriveArguments, common: &Common) -> Result<Output> {
    let options = DeriveOptions {
        law: shared.law(common),
        at,
        equation: shared.equation,
        second_order: shared.order == 2,
        pictures: common.report.is_some(),
    };
    let model = common.model(shared.model)?;
    let derivation = model.derive(&options)?;
    common.save(|| derivation.report(&model))?;
    match common.format {
        Format::Latex => Ok(Output { text: derivation.latex(), status: 0 }),
        _ => common.show(derivation),
    }
}

pub fn check(arguments: Arguments, common: &Common) -> Result<Output> {
    let options = CheckOptions {
        law: arguments.law(common),
        equation: arguments.equation,
        second_order: arguments.order == 2,
        pictures: common.report.is_some(),
    };
    let model = common.model(arguments.model)?;
    let check = model.check(&options)?;
    common.save(|| check.report(&model))?;
    Ok(Output { status: u8::from(!check.passed()), ..common.show(check)? })
}
