//! Newton steps in, and whether they lead to infinity out.
//!
//! Near a solution the steps shrink quickly. Where the solution is at infinity, as under separation
//! or at the end of a log scale, they keep their length and direction while their gain dies away.

use super::{Domain, Stop};
use crate::linalg::Vector;

#[derive(Default)]
pub struct Drift {
    last: Option<Vector>,
    /// How many steps in a row have repeated the one before.
    pub steady: usize,
}

impl Drift {
    /// `scale` makes the entries of a step comparable.
    pub fn note(&mut self, step: &Vector, scale: &Vector) {
        let repeats = self.last.as_ref().is_some_and(|last| {
            let last = last.component_mul(scale);
            step.component_mul(scale).dot(&last) > 0.85 * last.norm_squared()
        });
        self.steady = if repeats { self.steady + 1 } else { 0 };
        self.last = Some(step.clone());
    }

    pub fn is_steady(&self) -> bool {
        self.steady >= 4
    }

    /// Where the last step leads.
    pub fn destination(&self, domain: &Domain) -> Stop {
        let Some(step) = &self.last else { return Stop::Stalled };
        let (length, position) = domain.longest_bounded(step);
        if length > 0.1 {
            let parameter = domain.free[position];
            let (low, high) = domain.bounds[parameter];
            return Stop::Boundary {
                parameter,
                end: if step[position] < 0.0 { low } else { high },
            };
        }
        let mut direction = vec![0.0; domain.bounds.len()];
        domain.free.iter().zip(step).for_each(|(&parameter, &step)| direction[parameter] = step);
        Stop::Runaway(direction)
    }
}
