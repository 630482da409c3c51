//! `orthoscore models`.

use std::fmt;

use serde::Serialize;

use super::{Common, Output};
use crate::{BuiltinModel, Result, Timing, builtin_model, builtin_models};

#[derive(clap::Args)]
pub struct Arguments {
    /// The model to print
    name: Option<String>,
}

#[derive(Serialize)]
struct Listing {
    models: Vec<BuiltinModel>,
    timing: Timing,
    #[serde(skip)]
    in_full: bool,
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.models.iter().map(|model| model.name.len()).max().unwrap_or(0);
        self.models.iter().try_for_each(|model| match self.in_full {
            true => f.write_str(model.source),
            false => writeln!(f, "{:width$}  {}", model.name, model.summary()),
        })
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<Output> {
    let models = match &arguments.name {
        Some(name) => vec![builtin_model(name)?],
        None => builtin_models().to_vec(),
    };
    common.show(Listing { models, timing: Timing::default(), in_full: arguments.name.is_some() })
}
