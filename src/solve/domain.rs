//! Parameters in open intervals, moved by steps that cannot leave them: on the log scale where there
//! is one end, and the logit scale where there are two.

use crate::linalg::Vector;

#[derive(Clone, Debug)]
pub struct Domain {
    /// The ends of each parameter's interval.
    pub bounds: Vec<(f64, f64)>,
    /// The parameters that may move. A step has one entry for each.
    pub free: Vec<usize>,
}

impl Domain {
    pub fn is_bounded(&self, parameter: usize) -> bool {
        let (low, high) = self.bounds[parameter];
        low.is_finite() || high.is_finite()
    }

    /// The same, with only the parameters that `keep` accepts left free.
    pub fn only(&self, keep: impl Fn(usize) -> bool) -> Self {
        let free = self.free.iter().copied().filter(|&parameter| keep(parameter)).collect();
        Self { bounds: self.bounds.clone(), free }
    }

    /// One parameter's value after a step.
    pub fn shifted(&self, parameter: usize, value: f64, step: f64) -> f64 {
        let (low, high) = self.bounds[parameter];
        match (low.is_finite(), high.is_finite()) {
            (false, false) => value + step,
            (true, false) => low + (value - low) * step.exp(),
            (false, true) => high - (high - value) * (-step).exp(),
            (true, true) => {
                low + (high - low) / (1.0 + (high - value) / (value - low) / step.exp())
            }
        }
    }

    pub fn moved(&self, point: &[f64], step: &Vector) -> Vec<f64> {
        let mut moved = point.to_vec();
        for (&parameter, &step) in self.free.iter().zip(step) {
            moved[parameter] = self.shifted(parameter, point[parameter], step);
        }
        moved
    }

    /// The first and second derivatives of each free parameter in its step.
    pub fn slopes(&self, point: &[f64]) -> (Vector, Vector) {
        let of = |&parameter: &usize| {
            let (low, high) = self.bounds[parameter];
            let (below, above) = (point[parameter] - low, high - point[parameter]);
            match (low.is_finite(), high.is_finite()) {
                (false, false) => (1.0, 0.0),
                (true, false) => (below, below),
                (false, true) => (above, -above),
                (true, true) => {
                    let slope = below * above / (high - low);
                    (slope, slope * (above - below) / (high - low))
                }
            }
        };
        let (first, second): (Vec<f64>, Vec<f64>) = self.free.iter().map(of).unzip();
        (first.into(), second.into())
    }

    /// The largest entry of a step among the bounded parameters, and its position.
    pub fn longest_bounded(&self, step: &Vector) -> (f64, usize) {
        let bounded = (0..step.len()).filter(|&k| self.is_bounded(self.free[k]));
        bounded.map(|k| (step[k].abs(), k)).fold((0.0, 0), |a, b| if b.0 > a.0 { b } else { a })
    }

    /// The size of the point, in the units of a step, against which rounding is measured.
    pub fn magnitudes(&self, point: &[f64]) -> Vector {
        let size = |&j: &usize| if self.is_bounded(j) { 1.0 } else { point[j].abs() };
        Vector::from_iterator(self.free.len(), self.free.iter().map(size))
    }
}
