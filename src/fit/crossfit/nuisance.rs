//! A recipe and preliminary values in; each unknown learned in turn out.

use std::rc::Rc;

use super::calls::{Function, Known, orders};
use super::custom;
use super::identify::{self, Suspect};
pub use super::lesson::Memory;
use super::lesson::{Lesson, require_finite};
use super::objective::{self, Objective, mean};
use super::recipe::{Goal, Link, Recipe, Unknown};
use super::sheet::Sheet;
use super::{NuisanceFit, Overlap};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::learn::{Learner, Predictor};
use crate::progress::Stage;

/// How far a learned variance may be from its geometric mean, as a logarithm.
const VARIANCE_REACH: f64 = 3.0;
/// By how many standard errors a learned variance must beat a constant one.
const VARIANCE_EVIDENCE: f64 = 1.5;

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

fn summary(
    name: String,
    meaning: Option<String>,
    predictor: &Rc<Predictor>,
) -> (NuisanceFit, Rc<Predictor>) {
    let (learners, loss, constant_loss) =
        (predictor.shares(), 2.0 * predictor.loss, 2.0 * predictor.constant_loss);
    (NuisanceFit { name, meaning, learners, loss, constant_loss, sketch: None }, predictor.clone())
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
        let stage = Stage::begin("nuisances learned", Some(unknowns.len()));
        for stated in stage.counting(unknowns) {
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
                &mut Lesson {
                    space: space.clone(),
                    learner,
                    custom,
                    calls,
                    smooth,
                    memory,
                    weights: sheet.task.frame.sampling_weights(),
                },
                &unknown,
                recipe,
            )?;
            if let Some(named) = custom::named(learners, stated)
                && !function.predictor.is_custom()
            {
                return Err(custom::cannot_learn(named, stated));
            }
            let mut fit = summary(unknown.label, unknown.meaning, &function.predictor);
            fit.0.sketch = super::sketch::Sketch::new(sheet, &function, space.columns());
            nuisance.fits.push(fit);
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
        for expr in filled.goal.exprs_mut().into_iter().chain([&mut filled.name]) {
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
            self.suspects.push(Suspect::of_chances(unknown, &predictor, &outcomes));
            if let Some((overlap, ends)) =
                identify::overlap(&unknown.label, &recipe.equations, &calls, &chances, &outcomes)?
            {
                self.overlap.push(overlap);
                bounds = ends.map(|chance| (chance / (1.0 - chance)).ln());
            }
        } else if objective.is_quadratic(link) {
            self.suspects.extend(Suspect::of_regression(unknown, &predictor, slope, curvature));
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
                self.suspects.extend(Suspect::of_regression(unknown, &profile, &slope, &weights));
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
