//! Sums over rows in; a minimum or a root out, with the reason that the search stopped.
//!
//! Nothing here knows of models or of rows: a [`Problem`] may sum columns in memory, quadrature
//! nodes or the partitions of a cluster.

mod domain;
mod drift;
mod guided;
mod interior;
mod linearised;
mod minimise;
mod quadratic;
mod root;
mod secant;

use crate::linalg::{Matrix, Vector};
pub use domain::Domain;
pub use guided::guided;
pub use interior::{Piecewise, Steps};
pub use linearised::Linearised;
pub use minimise::minimise;
pub use quadratic::{invert_hessian, unscaled_directions};
pub use root::find_root;
pub use secant::approach;

/// Sums over the rows, at one value of the parameters.
#[derive(Clone, Debug)]
pub struct Sums {
    /// The total weight of the rows.
    pub count: f64,
    /// The objective. Equations have none, but mark a forbidden point by a value that is not finite.
    pub value: f64,
    /// The estimating functions: for an objective, its gradient.
    pub equations: Vector,
    /// Their derivatives, with a column for each parameter.
    pub derivative: Matrix,
    /// Their outer products, if these were asked for.
    pub products: Option<Matrix>,
}

impl Sums {
    pub fn is_finite(&self) -> bool {
        let matrices = self.derivative.iter().chain(self.products.iter().flatten());
        self.value.is_finite() && self.equations.iter().chain(matrices).all(|x| x.is_finite())
    }

    /// The outer products, or zeros if they were not asked for.
    pub fn products(&self) -> Matrix {
        let size = self.equations.len();
        self.products.clone().unwrap_or_else(|| Matrix::zeros(size, size))
    }
}

pub trait Problem {
    fn sums(&self, point: &[f64], with_products: bool) -> Sums;

    /// The estimating functions alone.
    fn gradient(&self, point: &[f64]) -> Vector {
        self.sums(point, false).equations
    }

    /// Whether they are linear, so that one step solves them.
    fn is_linear(&self) -> bool {
        false
    }

    /// The objective alone.
    fn value(&self, point: &[f64]) -> f64 {
        self.sums(point, false).value
    }
}

/// Why a search ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// The equations hold and, for an objective, no direction curves down.
    Solved,
    /// The best value of this parameter is this end of its interval, which may be infinite.
    Boundary {
        parameter: usize,
        end: f64,
    },
    /// The solution lies at infinity, in this direction.
    Runaway(Vec<f64>),
    /// The sums are not finite at the start.
    NotFinite,
    /// No step helps, though the equations do not hold.
    Stalled,
    OutOfSteps,
}

#[derive(Clone, Debug)]
pub struct Solution {
    pub stop: Stop,
    pub point: Vec<f64>,
    /// At the last point tried, which for a solution differs from `point` within the tolerance.
    pub sums: Sums,
    pub steps: usize,
}

/// How hard to try.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The Newton step that counts as none, in standard deviations of one row's influence.
    pub tolerance: f64,
    pub most_steps: usize,
    /// Whether the derivative is that of Gauss and Newton. The search is then Levenberg and
    /// Marquardt's, with a cautious first step and scales that never shrink.
    pub is_least_squares: bool,
    /// Whether the start is likely to be the solution already.
    pub is_there: bool,
}

impl Effort {
    /// The last step is still taken, so the point is far closer than the tolerance.
    pub const FULL: Self =
        Self { tolerance: 5e-10, most_steps: 400, is_least_squares: false, is_there: false };
    /// Enough to tell one solution from another.
    pub const ROUGH: Self = Self { tolerance: 1e-3, most_steps: 150, ..Self::FULL };
}
