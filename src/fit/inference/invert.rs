//! A test of each value of one parameter in; the values that it does not reject out.
//!
//! The search walks out from the estimate in steps that grow, to a hundred million standard errors.
//! It follows each peak and dip of the p-value that could hide a piece or a gap, and then finds
//! where the p-value crosses the level.

use super::restricted::{Restricted, Trial};
use crate::diagnostic::Result;
use crate::expr::Unary;

/// The walk's `k`th value is `sinh(k * STEP)` standard errors from the estimate.
const STEP: f64 = 0.5;
const STEPS: i32 = 38;
/// Where the test cannot be made, the step is halved so many times.
const RETREATS: usize = 6;

pub struct Inversion<'a> {
    pub restricted: Restricted<'a>,
    pub place: usize,
    pub bounds: (f64, f64),
    pub error: f64,
    pub level: f64,
}

impl Inversion<'_> {
    fn value(&self, trial: &Trial) -> f64 {
        trial.point[self.place]
    }

    /// Positive where the value is rejected, and nearly linear in it.
    fn excess(&self, trial: &Trial) -> f64 {
        let z = |p: f64| -Unary::NormalQuantile.value(p.clamp(1e-300, 1.0) / 2.0);
        z(trial.p_value) - z(1.0 - self.level)
    }

    fn rejects(&self, trial: &Trial) -> bool {
        trial.p_value < 1.0 - self.level
    }

    fn test(&self, value: f64, near: &Trial) -> Result<Option<Trial>> {
        self.restricted.test(&[value], &near.point)
    }

    /// The pieces in order, and whether an end is there only because the test failed beyond it.
    pub fn pieces(&self, estimate: f64) -> Result<Option<(Vec<[f64; 2]>, bool)>> {
        let (low, high) = self.bounds;
        let inside = estimate.clamp(low + 1e-9 * self.error, high - 1e-9 * self.error);
        let Some(centre) = self.restricted.test(&[inside], &self.restricted.estimate)? else {
            return Ok(None);
        };
        let ((mut trials, cut_below), (above, cut_above)) =
            (self.walk(&centre, -1.0, low)?, self.walk(&centre, 1.0, high)?);
        trials.reverse();
        trials.extend(above.into_iter().skip(1));
        let mut turns = vec![];
        for three in trials.windows(3).filter(|_| self.restricted.has_other_roots()) {
            turns.extend(self.turn([&three[0], &three[1], &three[2]].map(Trial::clone))?);
        }
        trials.extend(turns);
        trials.sort_by(|a, b| self.value(a).total_cmp(&self.value(b)));

        let mut ends = vec![];
        ends.extend((!self.rejects(&trials[0])).then_some(low));
        for pair in trials.windows(2).filter(|two| self.rejects(&two[0]) != self.rejects(&two[1])) {
            ends.push(self.crossing(pair[0].clone(), pair[1].clone())?);
        }
        ends.extend((ends.len() % 2 == 1).then_some(high));
        Ok(Some((ends.as_chunks().0.to_vec(), cut_below || cut_above)))
    }

    /// The trials from the centre towards one end, and whether they stop short while not rejecting.
    fn walk(&self, centre: &Trial, sign: f64, end: f64) -> Result<(Vec<Trial>, bool)> {
        let (mut trials, mut has_rejected) = (vec![centre.clone()], false);
        for k in 1..=STEPS {
            let last = &trials[trials.len() - 1];
            let (from, room) = (self.value(last), (end - self.value(last)).abs());
            if room < 1e-8 * self.error {
                break;
            }
            let wanted = self.value(centre) + sign * self.error * (f64::from(k) * STEP).sinh();
            let step = sign * (wanted - from).abs().min(0.8 * room);
            let mut found = None;
            for halvings in 0..if has_rejected { 1 } else { RETREATS } {
                found = self.test(from + step / f64::from(1 << halvings), last)?;
                if found.is_some() {
                    break;
                }
            }
            let is_cut = !self.rejects(last);
            let Some(trial) = found else { return Ok((trials, is_cut)) };
            if !is_cut
                && has_rejected
                && !self.rejects(&trial)
                && self.restricted.is_swamped(&trial)?
            {
                break;
            }
            has_rejected |= self.rejects(&trial);
            trials.push(trial);
            if has_rejected && !self.restricted.has_other_roots() {
                break;
            }
        }
        Ok((trials, false))
    }

    /// A trial on the other side of the level from three that peak or dip towards it, by golden section.
    fn turn(&self, mut three: [Trial; 3]) -> Result<Option<Trial>> {
        let is_rejected = self.rejects(&three[1]);
        let gap = |trial: &Trial| if is_rejected { 1.0 } else { -1.0 } * trial.statistic.value;
        let depth = gap(&three[0]).min(gap(&three[2])) - gap(&three[1]);
        let is_turn = depth > 1e-6 * three[1].statistic.value;
        for _ in (0..20).filter(|_| is_turn) {
            let [a, b, c] = three.each_ref().map(|trial| self.value(trial));
            let side = if b - a > c - b { 0 } else { 2 };
            let Some(trial) = self.test(b + 0.382 * ([a, b, c][side] - b), &three[1])? else {
                break;
            };
            if self.rejects(&trial) != is_rejected {
                let is_swamped = is_rejected && self.restricted.is_swamped(&trial)?;
                return Ok((!is_swamped).then_some(trial));
            } else if gap(&trial) < gap(&three[1]) {
                three[2 - side] = std::mem::replace(&mut three[1], trial);
            } else {
                three[side] = trial;
            }
        }
        Ok(None)
    }

    /// By false position, in the Illinois form. Where the test fails, the wider end stands.
    fn crossing(&self, mut older: Trial, mut newer: Trial) -> Result<f64> {
        let (mut at_older, mut at_newer) = (self.excess(&older), self.excess(&newer));
        for _ in 0..60 {
            let (a, b) = (self.value(&older), self.value(&newer));
            let value = b + (a - b) * at_newer / (at_newer - at_older);
            if (value - b).abs() <= 1e-9 * self.error + 1e-14 * b.abs() {
                return Ok(value);
            }
            let Some(trial) = self.test(value, &newer)? else { break };
            if self.rejects(&trial) == self.rejects(&newer) {
                (at_older, newer) = (at_older / 2.0, trial);
            } else {
                (at_older, older) = (at_newer, std::mem::replace(&mut newer, trial));
            }
            at_newer = self.excess(&newer);
        }
        Ok(self.value(if self.rejects(&newer) { &newer } else { &older }))
    }
}
