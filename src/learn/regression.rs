//! A design and a loss in; each fold's coefficients out, by Newton's method with or without a penalty.

use std::sync::Arc;

use super::design::Design;
use super::loss::{Loss, Terms};
use super::path::{self, Quadratic};
use crate::linalg::{Matrix, Spectrum, Vector};

#[derive(Clone)]
pub struct Regression {
    design: Arc<Design>,
    /// For each fold, as learned on the others.
    coefficients: Vec<Vector>,
}

/// Each fold's part of a loss near some predictions, in coefficients that are added to a constant.
struct Expansion {
    scale: f64,
    grams: Arc<Vec<Matrix>>,
    moments: Vec<Vector>,
}

impl Expansion {
    fn new(design: &Design, loss: &Loss, terms: &Terms, at: &[f64], constant: f64) -> Self {
        let pull = |row: usize| terms.curvature[row] * (at[row] - constant) - terms.slope[row];
        let mut moments = design.moments(&(0..at.len()).map(pull).collect::<Vec<_>>(), None);
        for term in &loss.functional {
            let more = design.moments(&term.coefficient, Some(&term.arguments));
            moments.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        let (scale, grams) = design.grams(&terms.curvature);
        Self { scale, grams, moments }
    }

    /// The unpenalised minimum on the other folds.
    fn minimum(&self, fold: usize) -> Vector {
        let others = || (0..self.grams.len()).filter(|&other| other != fold);
        let gram: Matrix = others().map(|other| &self.grams[other]).sum();
        let moments: Vector = others().map(|other| &self.moments[other]).sum();
        Spectrum::new(&(gram * self.scale), 1e-13).inverse() * moments
    }
}

impl Regression {
    fn constant(design: &Arc<Design>, value: f64) -> Self {
        let coefficients = Vector::from_fn(design.size(), |j, _| if j == 0 { value } else { 0.0 });
        Self { design: design.clone(), coefficients: vec![coefficients; design.folds().count()] }
    }

    /// The exact minimum of each training set's loss. `constant` is where the search starts.
    pub fn unpenalised(design: &Arc<Design>, loss: &Loss, constant: f64) -> Self {
        let mut fit = Self::constant(design, constant);
        let flat = vec![constant; design.folds().of_row.len()];
        let terms = loss.terms(&flat);
        let first = Expansion::new(design, loss, &terms, &flat, constant);
        for (fold, coefficients) in fit.coefficients.iter_mut().enumerate() {
            let start = coefficients.clone();
            let mut aim = &start + first.minimum(fold);
            if loss.is_quadratic {
                *coefficients = aim;
                continue;
            }
            let rows = design.folds().training(fold);
            let total = |values: &[f64]| rows.iter().map(|&row| values[row]).sum::<f64>();
            let (mut least, mut halvings) = (total(&terms.value), 0);
            for _ in 0..40 {
                let at = design.predict(|_| &aim, None);
                let terms = loss.terms(&at);
                let gain = least - total(&terms.value);
                if gain >= 0.0 {
                    (*coefficients, least) = (aim, least - gain);
                    aim =
                        &start + Expansion::new(design, loss, &terms, &at, constant).minimum(fold);
                } else {
                    (aim, halvings) = ((aim + &*coefficients) / 2.0, halvings + 1);
                }
                if halvings > 12 || (0.0..1e-11 * total(&terms.curvature)).contains(&gain) {
                    break;
                }
            }
        }
        fit
    }

    /// The lasso, with its held-out predictions. Each Newton step expands the loss at the held-out
    /// predictions, so that all folds share one pass over the rows.
    pub fn lasso(design: &Arc<Design>, loss: &Loss, constant: f64) -> (Self, Vec<f64>) {
        let shares: Vec<f64> = design.dictionary.features.iter().map(|f| f.penalty).collect();
        let mut fit = Self::constant(design, constant);
        let mut at = vec![constant; design.folds().of_row.len()];
        let mut terms = loss.terms(&at);
        for _ in 0..12 {
            let Expansion { scale, grams, moments } =
                Expansion::new(design, loss, &terms, &at, constant);
            let folds: Vec<Quadratic> = grams
                .iter()
                .zip(&moments)
                .map(|(gram, moments)| Quadratic { scale, gram, moments })
                .collect();
            let mut next =
                Self { design: design.clone(), coefficients: path::lasso(&folds, &shares) };
            next.coefficients.iter_mut().for_each(|own| own[0] += constant);
            let mut predictions = next.predict(None);
            if loss.is_quadratic {
                return (next, predictions);
            }
            let before: f64 = terms.value.iter().sum();
            let mut improved = None;
            for _ in 0..6 {
                improved =
                    Some(loss.terms(&predictions)).filter(|t| t.value.iter().sum::<f64>() < before);
                if improved.is_some() {
                    break;
                }
                predictions.iter_mut().zip(&at).for_each(|(new, old)| *new = new.midpoint(*old));
                let pairs = next.coefficients.iter_mut().zip(&fit.coefficients);
                pairs.for_each(|(new, old)| *new = (&*new + old) / 2.0);
            }
            let Some(improved) = improved else { break };
            let gain = before - improved.value.iter().sum::<f64>();
            (fit, at, terms) = (next, predictions, improved);
            // The next gain is far smaller, and is not worth a pass if it is that of a few features.
            if gain < 10.0 * terms.dispersion(0..at.len()) {
                break;
            }
        }
        (fit, at)
    }

    /// Each row's held-out prediction, at its own arguments or at others.
    pub fn predict(&self, arguments: Option<&[Vec<f64>]>) -> Vec<f64> {
        self.design.predict(|fold| &self.coefficients[fold], arguments)
    }

    /// Every row's prediction by the function of one fold.
    pub fn of_fold(&self, fold: usize) -> Vec<f64> {
        self.design.predict(|_| &self.coefficients[fold], None)
    }

    /// For each column, how much the features that hold it matter.
    pub fn strengths(&self, columns: usize) -> Vec<f64> {
        let (dictionary, mut strengths) = (&self.design.dictionary, vec![0.0; columns]);
        let owners = dictionary.owners();
        for (j, feature) in dictionary.features.iter().enumerate() {
            let strength: f64 = self.coefficients.iter().map(|own| own[j + 1].powi(2)).sum();
            feature.factors.iter().for_each(|&factor| strengths[owners[factor]] += strength);
        }
        strengths
    }
}
