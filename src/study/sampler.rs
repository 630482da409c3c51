//! A world in; independent rows from its law out.
//!
//! The rows are drawn in runs of a fixed length, each with its own random stream, so that the
//! number of threads changes nothing.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::Simulation;
use super::draw::Draw;
use super::wait::Wait;
use crate::diagnostic::{Error, Result};
use crate::eval::Tape;
use crate::expr::{Expr, Role};
use crate::law::World;
use crate::limits::SIMULATED_VALUES;
use crate::model::Form;

pub type Rng = Xoshiro256PlusPlus;

const RUN: usize = 2048;

pub struct Sampler {
    steps: Vec<Step>,
    names: Vec<String>,
    /// The observed entries from the drawn columns, with NaN where they do not exist.
    shown: Tape,
    rows: usize,
    seed: u64,
}

enum Step {
    /// Adds one column.
    Draw(Box<Draw>),
    /// Adds the event indicator and the time.
    Wait(Box<Wait>),
}

/// Every output of a tape that has no uniform inputs.
pub fn evaluate(tape: &Tape, columns: &[Vec<f64>], count: usize) -> Vec<Vec<f64>> {
    tape.columns(&[], &columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), count)
}

impl Sampler {
    pub fn new(world: &World, rows: usize) -> Result<Self> {
        let observed = world.instance.leaves(Role::Observed);
        let leaves: Vec<Expr> = observed.iter().map(|pair| pair.0.clone()).collect();
        if rows == 0 {
            return Err(Error::input("the number of rows must be at least 1"));
        } else if rows.saturating_mul(leaves.len()) > SIMULATED_VALUES {
            let message =
                format!("{rows} rows are too many: the limit is {SIMULATED_VALUES} cells");
            return Err(Error::input(message));
        }
        let (mut steps, mut drawn) = (vec![], vec![]);
        for factor in world.factors(&leaves)? {
            let (mut stages, mut wait, mut source) = (vec![], None, Some(&factor));
            if let Form::Hazard { entry } = &factor.form {
                stages.extend(world.hazard_stages(&factor, entry.as_ref())?);
                (wait, source) = (Some(stages.split_off(stages.len() - 2)), world.censoring());
            } else {
                stages.extend(world.factor_stages(&factor)?);
            }
            for stage in stages {
                steps.push(Step::Draw(Draw::new(world, source, &stage, &drawn)?.into()));
                drawn.push(stage.variable);
            }
            if let Some([event, time]) = wait.as_deref() {
                steps.push(Step::Wait(Wait::new(world, &factor, [event, time], &drawn)?.into()));
                drawn.extend([event.variable.clone(), time.variable.clone()]);
            }
        }
        let shown = observed.iter().map(|(leaf, variable)| match &variable.when {
            Some(condition) => world.instance.scalar(condition).select(leaf, f64::NAN),
            None => leaf.clone(),
        });
        let shown = Tape::new(&shown.collect::<Vec<_>>(), &[], &drawn)?;
        let names: Vec<String> = leaves.iter().map(|x| x.name().replace(['[', ']'], "")).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        if let Some(k) = names.iter().position(|name| !seen.insert(name)) {
            let error = Error::input(format!("two columns would be called `{}`", names[k]));
            return Err(error.at(&observed[k].1.span).help("rename one of the observed names"));
        }
        Ok(Self { steps, names, shown, rows, seed: world.seed })
    }

    /// The seed of everything in one replicate.
    pub fn seed_of(&self, replicate: usize) -> u64 {
        let next = |seed: u64| Rng::seed_from_u64(seed).random::<u64>();
        next(next(self.seed) ^ replicate as u64)
    }

    pub fn sample(&self, replicate: usize) -> Result<Simulation> {
        let seed = self.seed_of(replicate);
        let of_run = |first: usize| {
            self.run(RUN.min(self.rows - first), &mut Rng::seed_from_u64(seed ^ (first as u64 + 1)))
        };
        let firsts: Vec<usize> = (0..self.rows).step_by(RUN).collect();
        let mut columns: Vec<Vec<f64>> =
            self.names.iter().map(|_| Vec::with_capacity(self.rows)).collect();
        // A few runs at a time, so that the table is held only once and a fault ends the work early.
        for batch in firsts.chunks(256) {
            let runs: Vec<_> = batch.par_iter().copied().map(of_run).collect();
            for run in runs {
                columns.iter_mut().zip(run?).for_each(|(column, part)| column.extend(part));
            }
        }
        Ok(Simulation { names: self.names.clone(), columns, timing: Default::default() })
    }

    fn run(&self, count: usize, rng: &mut Rng) -> Result<Vec<Vec<f64>>> {
        let mut columns = vec![];
        for step in &self.steps {
            match step {
                Step::Draw(draw) => columns.push(draw.column(&columns, count, rng)?),
                Step::Wait(wait) => columns.extend(wait.columns(&columns, count, rng)?),
            }
        }
        Ok(evaluate(&self.shown, &columns, count))
    }
}
