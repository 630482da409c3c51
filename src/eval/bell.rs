//! A law with one peak in; where that is and how wide, and whether one Gauss rule can cover it, out.

use crate::expr::{Expr, LandmarkKind};
use crate::integrate::Mark;

const MOST_STEPS: usize = 40;

/// The graphs that locate a normal or a log-concave law on the line.
#[derive(Clone)]
pub struct Bell {
    pub variable: Expr,
    /// The mean and the precision unless there is `concave`; then each landmark's root and slope.
    pub layout: Vec<Expr>,
    pub kinds: Vec<LandmarkKind>,
    /// The log-density with its slope and its curvature.
    pub concave: Option<Vec<Expr>>,
}

/// Damped Newton steps up a concave log-density, which the caller evaluates.
pub struct Climb {
    start: f64,
    /// The point, the value, the slope and the curvature.
    best: Option<[f64; 4]>,
    damping: f64,
    steps: usize,
}

impl Climb {
    pub fn from(marks: &[Mark]) -> Self {
        Self {
            start: marks.first().map_or(0.0, |mark| mark.at),
            best: None,
            damping: 1.0,
            steps: 0,
        }
    }

    /// The mode and the scale there, once it is found.
    pub fn mode(&self) -> Option<(f64, f64)> {
        let [x, _, slope, curvature] = self.best?;
        let is_there = curvature < 0.0 && slope * slope < -1e-3 * curvature;
        is_there.then(|| (x - slope / curvature, (-curvature).sqrt().recip()))
    }

    /// The point to evaluate, until the climb ends.
    pub fn next(&self) -> Option<f64> {
        let step = |[x, _, slope, curvature]: [f64; 4]| x - self.damping * slope / curvature;
        (self.steps < MOST_STEPS && self.mode().is_none())
            .then(|| self.best.map_or(self.start, step))
    }

    /// Takes the value, the slope and the curvature at that point.
    pub fn see(&mut self, [value, slope, curvature]: [f64; 3]) {
        let Some(x) = self.next() else { return };
        self.steps += 1;
        match self.best.is_none_or(|best| value > best[1]) {
            true => (self.best, self.damping) = (Some([x, value, slope, curvature]), 1.0),
            false => self.damping /= 4.0,
        }
    }
}

pub fn mark(at: f64, slope: f64, kind: LandmarkKind) -> Mark {
    let width = if kind == LandmarkKind::Bump { slope.abs().recip() } else { f64::INFINITY };
    Mark { at, width, kind }
}

/// Whether nothing between two ends is sharper than `scale`.
pub fn is_smooth(marks: &[Mark], low: f64, high: f64, scale: f64) -> bool {
    let is_gentle = |mark: &Mark| mark.kind == LandmarkKind::Bump && mark.width >= scale;
    let is_outside = |mark: &Mark| match mark.kind {
        LandmarkKind::Edge => mark.at <= low || mark.at >= high,
        _ => mark.at < low - scale || mark.at > high + scale,
    };
    marks.iter().all(|mark| is_gentle(mark) || is_outside(mark))
}

/// The same over the reach of Hermite's rules for this normal law.
pub fn is_smooth_about(marks: &[Mark], mean: f64, sd: f64) -> bool {
    is_smooth(marks, mean - 15.0 * sd, mean + 15.0 * sd, 0.3 * sd)
}
