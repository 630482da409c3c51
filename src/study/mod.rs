//! A model at one of its truths in; simulated data, or the behaviour of its estimators, out.
//!
//! The `sampler` draws each variable by a `draw`, `wait` or `table`. `replicate` fits many samples,
//! with the `wrong` nuisances if asked, and `summary` turns the estimates into a [`Study`].

mod draw;
mod named;
mod replicate;
mod sampler;
mod summary;
mod table;
mod wait;
mod wrong;

use std::time::Instant;

use serde::Serialize;

use crate::derive::{System, verify};
use crate::diagnostic::Result;
use crate::law::World;
use crate::{Data, LawOptions, Model, Timing};
pub use replicate::StudyOptions;
use sampler::Sampler;
pub use summary::{Measured, Performance, Study, StudyLine};

/// Simulated rows. They print as CSV, under the names that `fit` looks for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Simulation {
    /// The observed names, with `x1`, `x2` and so on for a vector.
    pub names: Vec<String>,
    /// NaN where a `when` condition fails.
    pub columns: Vec<Vec<f64>>,
    /// How long it took.
    pub timing: Timing,
}

impl Simulation {
    /// The rows as a table for [`Model::fit`].
    pub fn data(&self) -> Result<Data<'_>> {
        Data::from_columns(self.names.iter().zip(self.columns.iter().map(|own| own[..].into())))
    }
}

impl Model {
    /// Draws independent rows from a truth.
    ///
    /// ```
    /// use orthoscore::{FitOptions, LawOptions, Model};
    ///
    /// let model = Model::load("cox")?;
    /// let simulation = model.simulate(5000, &LawOptions::default())?;
    /// assert_eq!(simulation.names, ["time", "event", "x1"]);
    ///
    /// let fit = model.fit(&simulation.data()?, &FitOptions::default())?;
    /// assert!((fit.parameters[0].estimate - 0.7).abs() < 0.07);
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn simulate(&self, rows: usize, law: &LawOptions) -> Result<Simulation> {
        let start = Instant::now();
        let simulation = Sampler::new(&verified_world(self, law)?, rows)?.sample(0)?;
        Ok(Simulation { timing: Timing::since(start, 0.0), ..simulation })
    }
}

fn verified_world<'m>(model: &'m Model, law: &LawOptions) -> Result<World<'m>> {
    let world = law.world(model)?;
    if !model.all_restrictions()?.is_empty() {
        verify(&System::new(&world)?)?;
    }
    Ok(world)
}
