//! A system and its derived score in; the numbers behind a report's pictures out.
//!
//! A curve that cannot be computed is left out, and is never a reason for a command to fail.

mod bias;
mod mistake;
mod root;
mod slice;

use super::{Efficient, Formulas, Request, System};
use crate::expr::{Expr, Real, Unary};
use crate::law::World;
use crate::linalg::{Matrix, rows};
use crate::model::{Factor, Form, Named};
pub use bias::{Bias, Panel, Target};
pub use mistake::Measure;
pub use slice::Slice;

/// An estimating function, in which perturbations stand.
#[derive(Clone)]
pub struct Candidate {
    pub name: String,
    pub components: Vec<Expr>,
    /// What has the same mean whatever is plugged in, and may be quicker to integrate.
    pub averaged: Vec<Expr>,
    /// Whether it is the projected score, whose slope in the targets is minus the information.
    pub is_projected: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Curves {
    pub slice: Option<Slice>,
    pub bias: Option<Bias>,
}

impl Candidate {
    fn new(name: &str, components: Vec<Expr>) -> Self {
        Self { name: name.into(), averaged: components.clone(), components, is_projected: false }
    }
}

impl System<'_> {
    /// The curves of `derive`, whose result is `derived`.
    pub fn derived_curves(
        &self,
        efficient: &Efficient,
        equation: Option<&Named>,
        derived: &[Expr],
        formulas: Option<&Formulas>,
    ) -> Curves {
        let (before, result) = match equation {
            Some(named) => (self.stated(named), Candidate::new("repaired", derived.to_vec())),
            None => (self.raw(efficient), self.projected(efficient, formulas)),
        };
        let pair: Vec<Candidate> = before.into_iter().chain([result.clone()]).collect();
        let rivals = if equation.is_some() { pair.clone() } else { self.rivals(efficient, result) };
        Curves {
            slice: Slice::new(self, efficient, &pair),
            bias: Bias::new(self, efficient, &rivals),
        }
    }

    /// The curves of `check`, for one equation or for all.
    pub fn checked_bias(&self, efficient: &Efficient, only: Option<&Named>) -> Option<Bias> {
        let request =
            Request { efficient, derived: &efficient.scores, equation: None, points: &[] };
        let rivals = match only {
            Some(named) => Vec::from_iter(self.stated(named)),
            None => {
                self.rivals(efficient, self.projected(efficient, self.formulas(&request).as_ref()))
            }
        };
        Bias::new(self, efficient, &rivals)
    }

    /// The model's equations or, failing those, the raw score, and then `derived`.
    fn rivals(&self, efficient: &Efficient, derived: Candidate) -> Vec<Candidate> {
        let equations = &self.world.model().equations;
        let raw = equations.is_empty().then(|| self.raw(efficient)).flatten();
        equations
            .iter()
            .filter_map(|named| self.stated(named))
            .chain(raw)
            .chain([derived])
            .collect()
    }

    fn stated(&self, named: &Named) -> Option<Candidate> {
        Some(Candidate::new(&named.name, self.world.perturbed(&named.expr).ok()?))
    }

    /// The score that would be efficient if the declared nuisances were known.
    fn raw(&self, efficient: &Efficient) -> Option<Candidate> {
        let lead = efficient.projection.scores.as_ref()?;
        let lead = lead.rows(0, self.world.instance.target_count()).into_owned();
        Some(self.combined("raw score", efficient, &lead))
    }

    /// By its formula if it has one, since that says where each nuisance is plugged in.
    fn projected(&self, efficient: &Efficient, formulas: Option<&Formulas>) -> Candidate {
        let name = if self.curvatures.is_empty() { "efficient score" } else { "second order" };
        let candidate =
            match formulas.filter(|own| self.has_plain_scores() && own.integrands.is_empty()) {
                Some(formulas) => Candidate::new(name, formulas.evaluated.clone()),
                None => self.combined(name, efficient, &efficient.projection.efficient()),
            };
        Candidate { is_projected: true, ..candidate }
    }

    fn combined(&self, name: &str, efficient: &Efficient, coefficients: &Matrix) -> Candidate {
        let candidate = Candidate::new(name, self.combinations(&efficient.moments, coefficients));
        let Some(truths) = (!self.has_plain_scores())
            .then(|| {
                self.world.with_numbers(&World::unperturbed(&self.parts), &self.world.point).ok()
            })
            .flatten()
        else {
            return candidate;
        };
        // An integral over the time at risk has the mean of its integrand at the events, over the
        // true hazard. The hazards are the first parts.
        let is_hazard = |factor: &&Factor| matches!(factor.form, Form::Hazard { .. });
        let hazards = self.world.model_factors().iter().filter(is_hazard).count();
        let at_events = |row: &Vec<f64>| {
            let term = |(index, (part, truth)): (usize, (&Expr, &Expr))| {
                let score = efficient.moments.directions.along(part, row);
                if index < hazards { -score * (part - truth).apply(Unary::Expm1) } else { score }
            };
            self.parts.iter().zip(&truths).enumerate().map(term).sum()
        };
        Candidate { averaged: rows(coefficients).iter().map(at_events).collect(), ..candidate }
    }
}
