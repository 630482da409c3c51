//! The arguments of a function and a loss in; the learners raced, and the survivors combined, out.

use std::sync::{Arc, OnceLock};

use super::boost::{Bins, Forest, Style, best_cuts};
use super::custom::{Arms, CustomLearner, Mean, Trained};
use super::design::Design;
use super::dictionary::Dictionary;
use super::regression::Regression;
use super::{Folds, Learner, Loss, mean};
use crate::diagnostic::Result;
use crate::linalg::{Matrix, Vector};

/// Beyond so many rows, trees must first earn their time on one fold.
const MANY_ROWS: usize = 12_000;

/// The arguments of a function in every row, with the work that all losses on them share.
pub struct Space {
    columns: Arc<Vec<Vec<f64>>>,
    folds: Arc<Folds>,
    lines: OnceLock<Arc<Design>>,
    splines: OnceLock<Arc<Design>>,
    bins: OnceLock<Option<Bins>>,
}

type Scale = Box<dyn Fn(f64) -> f64 + Send + Sync>;

pub struct Predictor {
    folds: Arc<Folds>,
    constant: f64,
    /// Each with its share of its difference from the constant.
    parts: Vec<(f64, Candidate)>,
    /// A caller's learner stands alone, with the map from its predictions to these.
    custom: Option<(Arc<Trained>, Scale)>,
    /// Each row's prediction by the function that has not seen it.
    pub held_out: Vec<f64>,
    /// The mean held-out loss, and that of the best constant.
    pub loss: f64,
    pub constant_loss: f64,
    /// By how many standard errors the first is below the second.
    pub evidence: f64,
}

/// A regression or the constant, plus trees.
struct Candidate {
    name: &'static str,
    regression: Option<Regression>,
    forest: Option<Forest>,
    held_out: Vec<f64>,
}

struct Race<'a> {
    space: &'a Space,
    loss: &'a Loss<'a>,
    constant: f64,
}

impl Space {
    pub fn new(columns: Vec<Vec<f64>>, folds: &Arc<Folds>) -> Self {
        let (lines, splines, bins) = Default::default();
        Self { columns: Arc::new(columns), folds: folds.clone(), lines, splines, bins }
    }

    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }

    /// Trees have no slopes and cannot take a functional, so the lasso stands in for them where a
    /// function must be `smooth` or the loss has one.
    pub fn learn(&self, loss: &Loss, learner: Learner, smooth: bool) -> Predictor {
        let race = Race { space: self, loss, constant: loss.constant(self.rows()) };
        let may_jump = !smooth && loss.functional.is_empty();
        let candidates = match learner {
            _ if self.columns.is_empty() => vec![race.linear()],
            Learner::Linear => vec![race.linear()],
            Learner::Boosting if may_jump => race.trees(None, self.folds.count(), &race.styles()),
            Learner::Auto if may_jump => race.all(),
            _ => vec![race.lasso()],
        };
        let is_combined = may_jump && matches!(learner, Learner::Auto | Learner::Boosting);
        let shares = match is_combined && !self.columns.is_empty() {
            true => race.shares(&candidates),
            false => vec![1.0],
        };
        race.finish(shares.into_iter().zip(candidates).filter(|part| part.0 > 0.0).collect(), None)
    }

    /// Trains a caller's learner on a mean.
    pub fn train(
        &self,
        learner: &dyn CustomLearner,
        label: &str,
        arms: Option<Arms>,
        mean: &Mean,
    ) -> Result<Trained> {
        Trained::new(learner, label, (&self.columns, &self.folds), arms, |_| mean.clone())
    }

    /// Trains it on any loss: on the working response of one Newton step from each fold's lasso.
    pub fn train_by_step(
        &self,
        learner: &dyn CustomLearner,
        label: &str,
        arms: Option<Arms>,
        loss: &Loss,
    ) -> Result<Trained> {
        let constant = loss.constant(self.rows());
        let pilot = Race { space: self, loss, constant }.lasso().regression;
        Trained::new(learner, label, (&self.columns, &self.folds), arms, |fold| {
            let at =
                pilot.as_ref().map_or_else(|| vec![constant; self.rows()], |p| p.of_fold(fold));
            let terms = loss.terms(&at);
            let typical = mean(terms.curvature.iter().copied());
            let step = |row: usize| at[row] - terms.slope[row] / terms.curvature[row];
            let weights = terms.curvature.iter().map(|weight| weight / typical).collect();
            Mean { targets: (0..at.len()).map(step).collect(), weights }
        })
    }

    /// What was trained, as a predictor of the loss's argument, to which `scale` takes its values.
    pub fn adopt(&self, loss: &Loss, trained: Arc<Trained>, scale: Scale) -> Predictor {
        let race = Race { space: self, loss, constant: loss.constant(self.rows()) };
        race.finish(vec![], Some((trained, scale)))
    }

    fn rows(&self) -> usize {
        self.folds.of_row.len()
    }

    fn design(&self, dictionary: Dictionary) -> Arc<Design> {
        Arc::new(Design::new(dictionary, &self.columns, &self.folds))
    }
}

impl Race<'_> {
    fn linear(&self) -> Candidate {
        let space = self.space;
        let design = space.lines.get_or_init(|| space.design(Dictionary::linear(&space.columns)));
        let fit = Regression::unpenalised(design, self.loss, self.constant);
        let held_out = fit.predict(None);
        Candidate { name: "linear", regression: Some(fit), forest: None, held_out }
    }

    fn lasso(&self) -> Candidate {
        let (space, count) = (self.space, self.space.columns.len());
        let in_order: Vec<usize> = (0..count).collect();
        let design = space
            .splines
            .get_or_init(|| space.design(Dictionary::splines(&space.columns, &in_order, &[])));
        let first = self.lasso_on(design, "lasso");
        if Dictionary::is_crowded(count) { self.lasso_after(&first, &[], "lasso") } else { first }
    }

    /// The lasso again, with steps at `cuts` and favouring the columns that mattered to the `first`.
    fn lasso_after(
        &self,
        first: &Candidate,
        cuts: &[(usize, f64)],
        name: &'static str,
    ) -> Candidate {
        let columns = &self.space.columns;
        let mut favoured: Vec<usize> = (0..columns.len()).collect();
        if let Some(strengths) = first.regression.as_ref().map(|fit| fit.strengths(columns.len())) {
            favoured.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
        }
        self.lasso_on(&self.space.design(Dictionary::splines(columns, &favoured, cuts)), name)
    }

    fn lasso_on(&self, design: &Arc<Design>, name: &'static str) -> Candidate {
        let (fit, held_out) = Regression::lasso(design, self.loss, self.constant);
        Candidate { name, regression: Some(fit), forest: None, held_out }
    }

    /// By how many standard errors some predictions beat others, on some rows.
    fn lead(&self, new: &[f64], old: &[f64], rows: impl Iterator<Item = usize>) -> f64 {
        let [new, old] = [new, old].map(|own| self.loss.terms(own).value);
        evidence(&rows.map(|row| old[row] - new[row]).collect::<Vec<_>>())
    }

    fn styles(&self) -> [Style; 2] {
        [Style::BOLD, Style::gentle(self.space.rows())]
    }

    /// Trees in each style for the first `count` folds, on top of a regression or of the constant.
    fn trees(&self, base: Option<&Candidate>, count: usize, styles: &[Style]) -> Vec<Candidate> {
        let Space { columns, folds, bins, .. } = self.space;
        let Some(bins) = bins.get_or_init(|| Bins::new(columns)) else { return vec![] };
        let regression = base.and_then(|base| base.regression.as_ref());
        let flat = vec![self.constant; self.space.rows()];
        let start = |fold| regression.map_or_else(|| flat.clone(), |own| own.of_fold(fold));
        let starts: Vec<Vec<f64>> = (0..count).map(start).collect();
        let grow = |&style: &Style| {
            let forest = Forest::grow((columns, bins, folds), self.loss, starts.clone(), style);
            (!forest.is_empty()).then_some(())?;
            let mut held_out = forest.predict(columns, folds);
            let below = base.map_or(&flat, |base| &base.held_out);
            held_out.iter_mut().zip(below).for_each(|(sum, below)| *sum += below);
            let (regression, forest) = (regression.cloned(), Some(forest));
            let name = if base.is_some() { "boosted lasso" } else { "boosting" };
            Some(Candidate { name, regression, forest, held_out })
        };
        styles.iter().filter_map(grow).collect()
    }

    fn all(&self) -> Vec<Candidate> {
        let (space, lasso) = (self.space, self.lasso());
        let (count, [bold, gentle]) = (space.folds.count(), self.styles());
        let mut others = vec![];
        if space.rows() <= MANY_ROWS {
            others.extend(self.trees(Some(&lasso), count, &[gentle]));
            others.extend(self.trees(None, count, &[bold, gentle]));
            let is_narrow = 10 * space.columns.len() < space.rows().min(1000);
            others.extend((self.loss.is_quadratic && is_narrow).then(|| self.linear()));
        } else {
            let first = &space.folds.rows[0];
            let beats = |trial: &Candidate, holder: &Candidate| {
                self.lead(&trial.held_out, &holder.held_out, first.iter().copied()) > 1.0
            };
            let trial = self.trees(Some(&lasso), 1, &[gentle]);
            // Where trees find nothing that the lasso missed, they would not beat it alone.
            if let Some(holder) = trial.first().filter(|trial| beats(trial, &lasso)) {
                others.extend(self.trees(Some(&lasso), count, &[gentle]));
                for style in [bold, gentle] {
                    if self.trees(None, 1, &[style]).iter().any(|trial| beats(trial, holder)) {
                        others.extend(self.trees(None, count, &[style]));
                    }
                }
            }
        }
        let mut all: Vec<Candidate> = std::iter::once(lasso).chain(others).collect();
        // Trees find where a function jumps, and the lasso measures the jumps without shrinking them.
        let cuts = best_cuts(all.iter().filter_map(|own| own.forest.as_ref()));
        if !cuts.is_empty() {
            let blend = self.blend(self.shares(&all).into_iter().zip(&all));
            if self.lead(&blend, &all[0].held_out, 0..space.rows()) > 1.0 {
                all.push(self.lasso_after(&all[0], &cuts, "lasso with steps"));
            }
        }
        all
    }

    fn blend<'c>(&self, parts: impl Iterator<Item = (f64, &'c Candidate)>) -> Vec<f64> {
        let mut sums = vec![self.constant; self.space.rows()];
        for (share, candidate) in parts {
            let pairs = sums.iter_mut().zip(&candidate.held_out);
            pairs.for_each(|(sum, x)| *sum += share * (x - self.constant));
        }
        sums
    }

    /// The shares, none negative, with the least held-out loss: a Newton step from the best
    /// candidate. They need not add up to one, which lets them undo a learner's shrinkage.
    fn shares(&self, candidates: &[Candidate]) -> Vec<f64> {
        let total = |predictions: &[f64]| self.loss.terms(predictions).value.iter().sum::<f64>();
        let losses = candidates.iter().map(|own| total(&own.held_out)).enumerate();
        let finite = losses.filter(|pair| pair.1.is_finite());
        let Some((best, least)) = finite.min_by(|a, b| a.1.total_cmp(&b.1)) else { return vec![] };
        let (count, terms) = (candidates.len(), self.loss.terms(&candidates[best].held_out));
        let moves = Matrix::from_fn(self.space.rows(), count, |row, k| {
            candidates[k].held_out[row] - self.constant
        });
        let gram = moves.map_with_location(|row, _, x| x * terms.curvature[row]).tr_mul(&moves);
        let mut slopes = moves.tr_mul(&Vector::from_vec(terms.slope));
        let alone: Vec<f64> = (0..count).map(|k| f64::from(k == best)).collect();
        let mut shares = alone.clone();
        for k in (0..count).cycle().take(2000 * count).filter(|&k| gram[(k, k)] > 0.0) {
            let change = (shares[k] - slopes[k] / gram[(k, k)]).clamp(0.0, 1.5) - shares[k];
            shares[k] += change;
            slopes.axpy(change, &gram.column(k), 1.0);
        }
        let is_better = total(&self.blend(shares.iter().copied().zip(candidates))) < least;
        if is_better { shares } else { alone }
    }

    fn finish(
        &self,
        parts: Vec<(f64, Candidate)>,
        custom: Option<(Arc<Trained>, Scale)>,
    ) -> Predictor {
        let held_out = self.blend(parts.iter().map(|(share, candidate)| (*share, candidate)));
        let (folds, constant) = (self.space.folds.clone(), self.constant);
        let [loss, constant_loss, evidence] = [0.0; 3];
        let mut predictor =
            Predictor { folds, constant, parts, custom, held_out, loss, constant_loss, evidence };
        if predictor.custom.is_some() {
            predictor.held_out = predictor.predict(&self.space.columns);
        }
        let mut values = self.loss.terms(&predictor.held_out).value;
        let mut plain = self.loss.terms(&vec![self.constant; values.len()]).value;
        for term in &self.loss.functional {
            for (row, x) in predictor.predict(&term.arguments).into_iter().enumerate() {
                values[row] -= term.coefficient[row] * x;
                plain[row] -= term.coefficient[row] * constant;
            }
        }
        let gains: Vec<f64> = plain.iter().zip(&values).map(|(a, b)| a - b).collect();
        let (loss, constant_loss) = (mean(values.into_iter()), mean(plain.into_iter()));
        Predictor { loss, constant_loss, evidence: self::evidence(&gains), ..predictor }
    }
}

/// The mean of the gains over its standard error.
fn evidence(gains: &[f64]) -> f64 {
    let centre = mean(gains.iter().copied());
    let variance = mean(gains.iter().map(|gain| (gain - centre).powi(2)));
    if variance > 0.0 { centre / (variance / gains.len() as f64).sqrt() } else { 0.0 }
}

impl Predictor {
    /// In each row, the function that has not seen that row, at other arguments.
    pub fn predict(&self, arguments: &[Vec<f64>]) -> Vec<f64> {
        if let Some((trained, scale)) = &self.custom {
            return trained.predict(arguments, &self.folds).into_iter().map(scale).collect();
        }
        let mut sums = vec![self.constant; self.held_out.len()];
        for (share, Candidate { regression, forest, .. }) in &self.parts {
            let mut add = |values: Vec<f64>, less: f64| {
                sums.iter_mut().zip(values).for_each(|(sum, x)| *sum += share * (x - less));
            };
            regression.iter().for_each(|own| add(own.predict(Some(arguments)), self.constant));
            forest.iter().for_each(|own| add(own.predict(arguments, &self.folds), 0.0));
        }
        sums
    }

    pub fn is_custom(&self) -> bool {
        self.custom.is_some()
    }

    /// The learners that take part, each with its share of the whole, the largest first.
    pub fn shares(&self) -> Vec<(String, f64)> {
        if let Some((trained, _)) = &self.custom {
            return vec![(trained.name.clone(), 1.0)];
        }
        let whole: f64 = self.parts.iter().map(|part| part.0).sum();
        let share = |name: &'static str| {
            let own = self.parts.iter().filter(|part| part.1.name == name);
            (name.to_owned(), own.map(|part| part.0 / whole).sum::<f64>())
        };
        let mut shares = ["linear", "lasso", "boosting", "boosted lasso", "lasso with steps"]
            .map(share)
            .to_vec();
        shares.retain(|share| share.1 > 0.0);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}
