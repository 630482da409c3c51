//! The library of models in `models/`, built into the crate.

use crate::diagnostic::{Error, Result};

/// A model that ships with the crate.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct BuiltinModel {
    /// What [`Model::load`](crate::Model::load) knows it by.
    pub name: &'static str,
    /// The text of its file.
    pub source: &'static str,
}

impl BuiltinModel {
    /// The comment on its first line.
    pub fn summary(&self) -> &'static str {
        self.source.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}

/// Every built-in model, sorted by name.
pub fn builtin_models() -> &'static [BuiltinModel] {
    include!(concat!(env!("OUT_DIR"), "/models.rs"))
}

/// The built-in model of this name.
pub fn builtin_model(name: &str) -> Result<BuiltinModel> {
    builtin_models().iter().find(|model| model.name == name).copied().ok_or_else(|| {
        Error::input(format!("there is no file and no built-in model named `{name}`"))
            .suggest(name, builtin_models().iter().map(|model| model.name))
            .help("`orthoscore models` lists the built-in models")
    })
}
