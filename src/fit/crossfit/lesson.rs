//! One function's loss in; its predictor out, by a built-in learner or the caller's, or from memory.

use std::rc::Rc;
use std::sync::Arc;

use super::custom;
use super::objective::{self, Objective, mean};
use super::recipe::{Goal, Link, Unknown};
use super::sheet::Sheet;
use crate::diagnostic::{Error, Result};
use crate::expr::Expr;
use crate::learn::{CustomLearner, Folds, Learner, Loss};
use crate::learn::{Mean, Predictor, Space, Trained};
use crate::limits::ARGUMENTS;

/// The work on one division into folds that later rounds can use again.
pub struct Memory {
    folds: Arc<Folds>,
    /// Each with its arguments.
    spaces: Vec<(Vec<Expr>, Rc<Space>)>,
    fits: Vec<(Signature, Rc<Predictor>)>,
    /// What the caller's own learners have learned.
    means: Vec<(Signature, Arc<Trained>, Option<Rc<Predictor>>)>,
}

/// Tells one learning problem from another. Different formulas often give the same problem.
struct Signature {
    space: Rc<Space>,
    manner: (Learner, bool, Link),
    /// Sums of the slopes and the curvatures under irregular signs, each with the sum of their sizes.
    sums: Vec<[f64; 2]>,
}

/// One function's learning.
pub struct Lesson<'l> {
    pub space: Rc<Space>,
    pub learner: Learner,
    /// It takes the place of `learner` where it can.
    pub custom: Option<&'l dyn CustomLearner>,
    /// The function's own call, and all that are made of it.
    pub calls: (&'l Expr, Vec<Expr>),
    pub smooth: bool,
    pub memory: &'l mut Memory,
    pub weights: Option<&'l [f64]>,
}

impl Signature {
    fn new(lesson: &Lesson, link: Link, expansion: [&[f64]; 2]) -> Self {
        let scale = mean(expansion[1]);
        let sum = |values: &[f64]| {
            let factor = |row: usize| (row as f64 * 0.618_033_988_749_895).fract() - 0.4;
            let add = |[sum, size]: [f64; 2], (row, x): (usize, &f64)| {
                [sum + factor(row) * x, size + x.abs()]
            };
            values.iter().enumerate().fold([0.0; 2], add).map(|x| x / scale)
        };
        let manner = (lesson.learner, lesson.smooth, link);
        Self { space: lesson.space.clone(), manner, sums: expansion.map(sum).to_vec() }
    }

    fn is_like(&self, other: &Self) -> bool {
        let is_near =
            |(a, b): (&[f64; 2], &[f64; 2])| (0..2).all(|k| (a[k] - b[k]).abs() <= 1e-13 * a[1]);
        Rc::ptr_eq(&self.space, &other.space)
            && self.manner == other.manner
            && self.sums.iter().zip(&other.sums).all(is_near)
    }
}

impl Memory {
    pub fn new(folds: &Arc<Folds>) -> Self {
        Self { folds: folds.clone(), spaces: vec![], fits: vec![], means: vec![] }
    }

    pub fn space(&mut self, sheet: &Sheet, unknown: &Unknown, stated: &Expr) -> Result<Rc<Space>> {
        if let Some(known) = self.spaces.iter().find(|own| own.0 == stated.args()) {
            return Ok(known.1.clone());
        } else if stated.args().len() > ARGUMENTS {
            let (label, count) = (&unknown.label, stated.args().len());
            return Err(Error::input(format!(
                "`{label}` has {count} arguments, and the limit is {ARGUMENTS}"
            )));
        }
        let columns = sheet.evaluate(unknown.name.args())?;
        require_finite(sheet, unknown, &columns)?;
        let space = Rc::new(Space::new(columns, &self.folds));
        if !stated.args().iter().any(Expr::has_parameters) {
            self.spaces.push((stated.args().to_vec(), space.clone()));
        }
        Ok(space)
    }
}

pub fn require_finite(sheet: &Sheet, unknown: &Unknown, columns: &[Vec<f64>]) -> Result<()> {
    match columns.iter().find_map(|column| column.iter().position(|x| !x.is_finite())) {
        Some(row) => {
            let (label, place) = (&unknown.label, sheet.task.frame.locate(row));
            Err(Error::refusal(format!("`{label}` cannot be learned: what defines it is not finite in {place}"))
                .help("look for a log, a root or a division outside its domain, or give a start with `--set`"))
        }
        None => Ok(()),
    }
}

impl Lesson<'_> {
    pub fn learn(&self, loss: &Loss) -> Rc<Predictor> {
        let weighted = self.weights.map(|weights| loss.weighted(weights));
        Rc::new(self.space.learn(weighted.as_ref().unwrap_or(loss), self.learner, self.smooth))
    }

    /// The same, unless a loss with this slope and curvature at zero has been learned already.
    fn recall(&mut self, loss: &Loss, link: Link, expansion: [&[f64]; 2]) -> Rc<Predictor> {
        let signature = Signature::new(self, link, expansion);
        if let Some(known) = self.memory.fits.iter().find(|own| own.0.is_like(&signature)) {
            return known.1.clone();
        }
        let predictor = self.learn(loss);
        self.memory.fits.push((signature, predictor.clone()));
        predictor
    }

    pub fn regress(
        &mut self,
        label: &str,
        slope: &[f64],
        curvature: &[f64],
    ) -> Result<Rc<Predictor>> {
        let loss = objective::quadratic(label, slope, curvature, self.space.columns())?;
        let mean = self.custom.and_then(|_| custom::mean_of_quadratic(slope, curvature));
        match self.custom.zip(mean) {
            Some((learner, mean)) => self.average(learner, label, (&loss, Link::Identity), mean),
            None => Ok(self.recall(&loss, Link::Identity, [slope, curvature])),
        }
    }

    /// A loss that is not quadratic.
    pub fn minimise(
        &mut self,
        sheet: &Sheet,
        unknown: &Unknown,
        objective: &Objective,
        expansion: [&[f64]; 2],
    ) -> Result<Rc<Predictor>> {
        let (loss, label, link) = (objective.loss(sheet)?, &unknown.label, unknown.link);
        let Some(learner) = self.custom else { return Ok(self.recall(&loss, link, expansion)) };
        let mean = match &unknown.goal {
            Goal::Variance { target } => {
                Some(Mean { targets: sheet.column(target)?, weights: vec![1.0; sheet.rows()] })
            }
            _ => custom::mean_of(objective, sheet, link)?,
        };
        if let Some(mean) = mean {
            return self.average(learner, label, (&loss, link), mean);
        }
        let arms = custom::arms(self.calls.0, &self.calls.1, self.space.columns(), expansion[1]);
        let weighted = self.weights.map(|weights| loss.weighted(weights));
        let loss = weighted.as_ref().unwrap_or(&loss);
        let trained = self.space.train_by_step(learner, label, arms, loss)?;
        Ok(Rc::new(self.space.adopt(loss, Arc::new(trained), Box::new(|index| index))))
    }

    /// A mean by the caller's learner. One that was learned under another name is not learned again.
    fn average(
        &mut self,
        learner: &dyn CustomLearner,
        label: &str,
        (loss, link): (&Loss, Link),
        mut mean: Mean,
    ) -> Result<Rc<Predictor>> {
        let weighted = self.weights.map(|weights| loss.weighted(weights));
        let loss = weighted.as_ref().unwrap_or(loss);
        let sampling = self.weights.into_iter().flatten();
        mean.weights.iter_mut().zip(sampling).for_each(|(weight, factor)| *weight *= factor);
        let Mean { targets, weights } = &mean;
        let pull =
            |(target, &weight): (&f64, &f64)| if weight > 0.0 { target * weight } else { 0.0 };
        let pulls: Vec<f64> = targets.iter().zip(weights).map(pull).collect();
        let signature = Signature::new(self, Link::Identity, [&pulls, weights]);
        let known = self.memory.means.iter().find(|own| own.0.is_like(&signature));
        let trained = match known {
            Some((_, _, Some(plain))) if link == Link::Identity => return Ok(plain.clone()),
            Some((_, trained, _)) => trained.clone(),
            None => {
                let arms = custom::arms(self.calls.0, &self.calls.1, self.space.columns(), weights);
                Arc::new(self.space.train(learner, label, arms, &mean)?)
            }
        };
        let scale = Box::new(move |value| custom::index_of(link, value));
        let predictor = Rc::new(self.space.adopt(loss, trained.clone(), scale));
        let plain = (link == Link::Identity).then(|| predictor.clone());
        self.memory.means.push((signature, trained, plain));
        Ok(predictor)
    }
}
