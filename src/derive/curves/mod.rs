//! A system and its derived score in; the numbers behind a report's pictures out.
//!
//! A curve that cannot be computed is left out, and is never a reason for a command to fail.

mod bias;
mod mistake;
mod root;
mod slice;

use super::{Efficient, System};
use crate::expr::Expr;
use crate::model::Named;
pub use bias::{Bias, Panel};
pub use mistake::Measure;
pub use slice::Slice;

/// An estimating function, in which perturbations stand.
#[derive(Clone)]
pub struct Candidate {
    pub name: String,
    pub components: Vec<Expr>,
    /// Whether it is the projected score, whose slope in the targets is minus the information.
    pub is_projected: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Curves {
    pub slice: Option<Slice>,
    pub bias: Option<Bias>,
}

impl System<'_> {
    /// The curves of `derive`, whose result is `derived`.
    pub fn derived_curves(
        &self,
        efficient: &Efficient,
        equation: Option<&Named>,
        derived: &[Expr],
    ) -> Curves {
        let name = match equation {
            Some(_) => "repaired",
            None if self.curvatures.is_empty() => "efficient score",
            None => "second order",
        };
        let (components, is_projected) = (derived.to_vec(), equation.is_none());
        let result = Candidate { name: name.into(), components, is_projected };
        let before = equation.map_or_else(|| self.raw(efficient), |named| self.stated(named));
        let pair: Vec<Candidate> = before.into_iter().chain([result.clone()]).collect();
        let rivals = match equation {
            Some(_) => pair.clone(),
            None => self.rivals(efficient, result),
        };
        Curves {
            slice: Slice::new(self, efficient, &pair),
            bias: Bias::new(self, efficient, &rivals),
        }
    }

    /// The curves of `check`, for one equation or for all.
    pub fn checked_bias(&self, efficient: &Efficient, only: Option<&Named>) -> Option<Bias> {
        let (name, components) = ("efficient score".into(), efficient.scores.clone());
        let rivals = match only {
            Some(named) => Vec::from_iter(self.stated(named)),
            None => self.rivals(efficient, Candidate { name, components, is_projected: true }),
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
        let components = self.world.perturbed(&named.expr).ok()?;
        Some(Candidate { name: named.name.clone(), components, is_projected: false })
    }

    /// The score that would be efficient if the declared nuisances were known.
    fn raw(&self, efficient: &Efficient) -> Option<Candidate> {
        let lead = efficient.projection.scores.as_ref()?;
        let lead = lead.rows(0, self.world.instance.target_count()).into_owned();
        let components = self.combinations(&efficient.moments, &lead);
        Some(Candidate { name: "raw score".into(), components, is_projected: false })
    }
}
