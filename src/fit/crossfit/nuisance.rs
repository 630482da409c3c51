//! A recipe and preliminary values in; each unknown learned in turn out.

use std::rc::Rc;
use std::sync::Arc;

use super::calls::{Function, Known, orders};
use super::custom;
use super::identify::{self, Suspect};
use super::objective::{self, Objective, mean};
use super::recipe::{Goal, Link, Recipe, Unknown};
use super::sheet::Sheet;
use super::{NuisanceFit, Overlap};
use crate::diagnostic::{Error, Result};
use crate::expr::Expr;
use crate::learn::{
    CustomLearner, Folds, Learner, Loss, MOST_COLUMNS, Mean, Predictor, Space, Trained,
};

/// How far a learned variance may be from its geometric mean, as a logarithm.
const VARIANCE_REACH: f64 = 3.0;
/// By how many standard errors a learned variance must beat a constant one.
const VARIANCE_EVIDENCE: f64 = 1.5;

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

/// Everything that was learned at some preliminary values.
#[derive(Default)]
pub struct Nuisance {
    pub known: Known,
    pub overlap: Vec<Overlap>,
    pub suspects: Vec<Suspect>,
    /// Whether the recipe's variance is no better than a constant. Nothing after it is learned then.
    pub has_flat_variance: bool,
    fits: Vec<(NuisanceFit, Rc<Predictor>)>,
    profiles: Vec<(NuisanceFit, Rc<Predictor>)>,
}

/// One function's learning.
struct Lesson<'l> {
    space: Rc<Space>,
    learner: Learner,
    /// It takes the place of `learner` where it can.
    custom: Option<&'l dyn CustomLearner>,
    /// The function's own call, and all that are made of it.
    calls: (&'l Expr, Vec<Expr>),
    smooth: bool,
    memory: &'l mut Memory,
    weights: Option<&'l [f64]>,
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

    fn space(&mut self, sheet: &Sheet, unknown: &Unknown, stated: &Expr) -> Result<Rc<Space>> {
        if let Some(known) = self.spaces.iter().find(|own| own.0 == stated.args()) {
            return Ok(known.1.clone());
        } else if stated.args().len() > MOST_COLUMNS {
            let (label, count) = (&unknown.label, stated.args().len());
            return Err(Error::input(format!(
                "`{label}` has {count} arguments, and the limit is {MOST_COLUMNS}"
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

fn require_finite(sheet: &Sheet, unknown: &Unknown, columns: &[Vec<f64>]) -> Result<()> {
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
    fn learn(&self, loss: &Loss) -> Rc<Predictor> {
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

    fn regress(&mut self, label: &str, slope: &[f64], curvature: &[f64]) -> Result<Rc<Predictor>> {
        let loss = objective::quadratic(label, slope, curvature, self.space.columns())?;
        let mean = self.custom.and_then(|_| custom::mean_of_quadratic(slope, curvature));
        match self.custom.zip(mean) {
            Some((learner, mean)) => self.average(learner, label, (&loss, Link::Identity), &mean),
            None => Ok(self.recall(&loss, Link::Identity, [slope, curvature])),
        }
    }

    /// A loss that is not quadratic.
    fn minimise(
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
            return self.average(learner, label, (&loss, link), &mean);
        }
        let arms = custom::arms(self.calls.0, &self.calls.1, self.space.columns(), expansion[1]);
        let trained = self.space.train_by_step(learner, label, arms, &loss)?;
        Ok(Rc::new(self.space.adopt(&loss, Arc::new(trained), Box::new(|index| index))))
    }

    /// A mean by the caller's learner. One that was learned under another name is not learned again.
    fn average(
        &mut self,
        learner: &dyn CustomLearner,
        label: &str,
        (loss, link): (&Loss, Link),
        mean: &Mean,
    ) -> Result<Rc<Predictor>> {
        let Mean { targets, weights } = mean;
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
                Arc::new(self.space.train(learner, label, arms, mean)?)
            }
        };
        let scale = Box::new(move |value| custom::index_of(link, value));
        let predictor = Rc::new(self.space.adopt(loss, trained.clone(), scale));
        let plain = (link == Link::Identity).then(|| predictor.clone());
        self.memory.means.push((signature, trained, plain));
        Ok(predictor)
    }
}

fn summary(
    name: String,
    meaning: Option<String>,
    predictor: &Rc<Predictor>,
) -> (NuisanceFit, Rc<Predictor>) {
    let (learners, loss, constant_loss) =
        (predictor.shares(), 2.0 * predictor.loss, 2.0 * predictor.constant_loss);
    (NuisanceFit { name, meaning, learners, loss, constant_loss }, predictor.clone())
}

impl Nuisance {
    /// Learns at the sheet's preliminary values.
    pub fn learn(
        sheet: &mut Sheet,
        memory: &mut Memory,
        recipe: &Recipe,
        learner: Learner,
    ) -> Result<Self> {
        sheet.clear();
        let mut nuisance = Self::default();
        let all: Vec<Expr> = recipe
            .unknowns
            .iter()
            .flat_map(Unknown::exprs)
            .chain(recipe.equations.clone())
            .collect();
        let options = &sheet.task.options.cross_fit;
        let learners = if learner == options.learner { &options.custom[..] } else { &[] };
        let mut unknowns: Vec<&Unknown> = recipe.unknowns.iter().collect();
        if !learners.is_empty() {
            // A profile that is also a function with a learner of its own must find it learned.
            unknowns.sort_by_key(|own| !custom::stands_alone(own));
        }
        for stated in unknowns {
            let unknown = nuisance.filled(sheet, stated)?;
            if unknown.name.callee().is_none() {
                nuisance
                    .known
                    .values
                    .insert(stated.name.clone(), constant(sheet, &unknown)?.into());
                continue;
            }
            let moves = |call: &Expr| {
                let has_finite = |e: &Expr| e.variables().iter().any(Expr::has_parameters);
                orders(call).iter().any(|&order| order > 0) || call.args().iter().any(has_finite)
            };
            let calls = (&stated.name, stated.calls_in(&all));
            let smooth = calls.1.iter().any(moves);
            // The caller's learners come with equal weights, unless one of them names the variance.
            let is_variance = matches!(stated.goal, Goal::Variance { .. });
            if is_variance && !learners.is_empty() && custom::named(learners, stated).is_none() {
                nuisance.has_flat_variance = true;
                break;
            }
            let custom = custom::chosen(learners, stated, smooth);
            let space = memory.space(sheet, &unknown, &stated.name)?;
            let function = nuisance.function(
                sheet,
&mut Lesson { space, learner, custom, calls, smooth, memory, weights: sheet.task.frame.sampling_weights() },
                &unknown,
                recipe,
            )?;
            if let Some(named) = custom::named(learners, stated)
                && !function.predictor.is_custom()
            {
                return Err(custom::cannot_learn(named, stated));
            }
            nuisance.fits.push(summary(unknown.label, unknown.meaning, &function.predictor));
            nuisance.known.functions.push(function);
            if nuisance.has_flat_variance {
                break;
            }
        }
        Ok(nuisance)
    }

    /// An unknown with the earlier ones put in.
    fn filled(&mut self, sheet: &mut Sheet, unknown: &Unknown) -> Result<Unknown> {
        let mut filled = unknown.clone();
        let exprs = match &mut filled.goal {
            Goal::Slope { slope, value } => [slope].into_iter().chain(value).collect(),
            Goal::Variance { target } => vec![target],
            Goal::Representer { weight, functional } => vec![weight, functional],
            Goal::Score { .. } => vec![],
        };
        for expr in exprs.into_iter().chain([&mut filled.name]) {
            *expr = self.known.fill(sheet, expr)?;
        }
        Ok(filled)
    }

    fn function(
        &mut self,
        sheet: &Sheet,
        lesson: &mut Lesson,
        unknown: &Unknown,
        recipe: &Recipe,
    ) -> Result<Function> {
        let (name, link) = (unknown.name.clone(), unknown.link);
        let (mut bounds, mut slopes) = ([f64::NEG_INFINITY, f64::INFINITY], vec![]);
        let Some(objective) = Objective::new(sheet, unknown)? else {
            let predictor = lesson.learn(&objective::with_functional(sheet, unknown)?);
            let is_odd = matches!(unknown.goal, Goal::Score { symmetric: true });
            return Ok(Function { name, link, predictor, bounds, is_odd, slopes });
        };
        let at_zero = objective.expansion(sheet, &vec![0.0; sheet.rows()])?;
        require_finite(sheet, unknown, &at_zero)?;
        let (slope, curvature) = (&at_zero[0][..], &at_zero[1][..]);
        let predictor = match objective.is_quadratic(link) {
            true => lesson.regress(&unknown.label, slope, curvature)?,
            false => lesson.minimise(sheet, unknown, &objective, [slope, curvature])?,
        };
        require_finite(sheet, unknown, std::slice::from_ref(&predictor.held_out))?;
        if matches!(unknown.goal, Goal::Variance { .. }) {
            bounds =
                [-VARIANCE_REACH, VARIANCE_REACH].map(|reach| mean(&predictor.held_out) + reach);
            self.has_flat_variance =
                predictor.evidence.is_nan() || predictor.evidence < VARIANCE_EVIDENCE;
        } else if link == Link::Between(0.0, 1.0) {
            let chances: Vec<f64> = predictor.held_out.iter().map(|&x| link.value(x)).collect();
            let outcomes: Vec<Option<bool>> =
                slope.iter().map(|&x| (x != 0.0).then_some(x < 0.0)).collect();
            let calls = unknown.calls_in(&recipe.equations);
            self.suspects.extend(Suspect::of_chances(&unknown.label, &predictor, &outcomes));
            if let Some((overlap, ends)) =
                identify::overlap(&unknown.label, &recipe.equations, &calls, &chances, &outcomes)?
            {
                self.overlap.push(overlap);
                bounds = ends.map(|chance| (chance / (1.0 - chance)).ln());
            }
        } else if objective.is_quadratic(link) {
            self.suspects.extend(Suspect::of_regression(
                &unknown.label,
                &predictor,
                slope,
                curvature,
            ));
        }
        let offsets = if unknown.is_profiled {
            objective.offsets(sheet, &predictor.held_out)?
        } else {
            vec![]
        };
        if !offsets.is_empty() {
            let mut weights = objective.expansion(sheet, &predictor.held_out)?.swap_remove(1);
            if weights.iter().any(|&weight| weight < 0.0) {
                weights.fill(1.0);
            }
            for (place, offset) in offsets {
                let label = format!("{} along {}", unknown.label, sheet.task.names()[place]);
                let slope: Vec<f64> =
                    offset.iter().zip(&weights).map(|(x, weight)| -x * weight).collect();
                let profile = lesson.regress(&label, &slope, &weights)?;
                self.suspects.extend(Suspect::of_regression(
                    &unknown.label,
                    &profile,
                    &slope,
                    &weights,
                ));
                self.profiles.push(summary(
                    label,
                    Some("the regression that profiles it out".into()),
                    &profile,
                ));
                slopes.push((place, profile));
            }
        }
        Ok(Function { name, link, predictor, bounds, is_odd: false, slopes })
    }

    /// The held-out fits, without the profiles that are functions in their own right too.
    pub fn fits(&self) -> Vec<NuisanceFit> {
        let is_new =
            |own: &&(_, Rc<Predictor>)| self.fits.iter().all(|other| !Rc::ptr_eq(&own.1, &other.1));
        self.fits
            .iter()
            .chain(self.profiles.iter().filter(is_new))
            .map(|own| own.0.clone())
            .collect()
    }
}

/// A constant needs no folds.
fn constant(sheet: &Sheet, unknown: &Unknown) -> Result<f64> {
    let mean_of =
        |expr: &Expr| sheet.column(&(expr * sheet.task.frame.weight())).map(|column| mean(&column));
    Ok(match &unknown.goal {
        Goal::Slope { slope, .. } => {
            -mean_of(&slope.replace(&unknown.name, 0.0))?
                / mean_of(&slope.derivative(&unknown.name))?
        }
        // It only scales the equations, so any number serves where the fit is perfect.
        Goal::Variance { target } => {
            Some(mean_of(target)?).filter(|x| x.is_normal()).unwrap_or(1.0)
        }
        _ => unreachable!("only functions have functionals"),
    })
}
