//! `orthoscore codegen`.

use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;

use super::{Common, Output};
use crate::{CodegenOptions, Language, Result, Ties, Timing};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, or the name of a built-in model
    model: PathBuf,
    /// The language of the solver
    #[arg(long, value_enum, ignore_case = true)]
    lang: Language,
    /// Solve this equation of the model in place of the efficient score
    #[arg(long, value_name = "NAME")]
    equation: Option<String>,
    /// How a partial likelihood treats events at the same time
    #[arg(long, value_enum, default_value = "efron")]
    ties: Ties,
    /// Make the solver a program too, which reads a CSV file and prints JSON
    #[arg(long)]
    main: bool,
    /// Write the source to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Serialize)]
struct Generated {
    language: Language,
    source: String,
    timing: Timing,
    #[serde(skip)]
    is_saved: bool,
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.is_saved { "" } else { &self.source })
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<Output> {
    let Arguments { model, lang: language, equation, ties, main, output } = arguments;
    let start = Instant::now();
    let options = CodegenOptions { language, equation, ties, main, set: common.settings() };
    let model = common.model(model)?;
    output.iter().try_for_each(|path| crate::data::spare_inputs(path, &[&model.file]))?;
    let source = model.codegen(&options)?;
    let timing = Timing::since(start, 0.0);
    let is_saved = output.is_some();
    let shown = common.show(Generated { language, source: source.clone(), timing, is_saved })?;
    if let Some(path) = output {
        crate::data::write_atomically(&path, &source)?;
    }
    Ok(shown)
}
