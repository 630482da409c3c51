//! A model in, the source of a solver that stands alone out.
//!
//! `plan` lowers the model to systems of equations, free of any language; `learned` does so for
//! an orthogonal score, and `hazard` for a partial likelihood. `source` prints them
//! through a table of `language`, between the parts of that language's template.

mod hazard;
mod integrals;
mod language;
mod learned;
mod plan;
mod routine;
mod sizes;
mod smooth;
mod source;
mod system;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod tune;
mod vectors;

use crate::{Model, Result, Ties};
pub use language::Language;

/// What [`Model::codegen`] generates.
#[derive(Clone, Debug, Default)]
pub struct CodegenOptions {
    /// The language of the solver.
    pub language: Language,
    /// An equation of the model, to solve in place of the efficient score.
    pub equation: Option<String>,
    /// Whether the solver is also a program that reads a CSV file and prints JSON.
    pub main: bool,
    /// Known values, starting values and sizes, as in `rho=0.9,p=3`.
    pub set: String,
    /// How a partial likelihood treats tied events.
    pub ties: Ties,
}

impl Model {
    /// The source of a solver for this model, in one file that does not need this crate.
    ///
    /// ```
    /// use orthoscore::{CodegenOptions, Language, Model};
    ///
    /// let options = CodegenOptions { language: Language::Python, ..Default::default() };
    /// let source = Model::load("logit")?.codegen(&options)?;
    /// assert!(source.contains("def fit("));
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn codegen(&self, options: &CodegenOptions) -> Result<String> {
        let print = |plan: plan::Plan| {
            plan.require_continuous()?;
            source::print(&plan, options)
        };
        if self.is_finite() {
            print(plan::Plan::finite(self, options)?)
        } else if crate::derive::plan::proportional::has_unknown_hazard(self) {
            print(hazard::plan(self, options)?)
        } else {
            print(learned::Learned::new(self, options)?.plan(options)?)
        }
    }
}
