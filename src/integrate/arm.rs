//! Finding the mass. An interval is cut at its anchors into arms, each running from an anchor to
//! the midpoint of the gap, and each arm is scanned on a logarithmic scale of distance.

use super::{LogDensity, Mark, Points, Trouble, largest};
use crate::expr::LandmarkKind;

/// Log distances beyond the even steps near an anchor's own width.
const FAR: [f64; 10] = [22.0, 27.0, 34.0, 44.0, 60.0, 85.0, 120.0, 170.0, 240.0, 340.0];
const NEAREST: [f64; 6] = [-1e5, -1e4, -3e3, -1.4e3, -690.0, -480.0];
const STEP: f64 = 1.5;
/// Beyond this, the terms of a mass function are lost in rounding.
const LARGEST_COUNT: f64 = 1e13;
/// Mass within this many nats of the peak, at the end of a scan, has not died out.
const ALIVE: f64 = 14.0;
/// A sparing scan stops this many nats below the peak.
const DEAD: f64 = 250.0;

#[derive(Clone, Debug)]
pub(super) struct Arm {
    pub anchor: Mark,
    pub direction: f64,
    pub length: f64,
    /// The log distances scanned, increasing, each with the log-density there.
    pub scan: Vec<(f64, f64)>,
}

impl Arm {
    pub fn is_singular(&self) -> bool {
        self.anchor.kind == LandmarkKind::Singular
    }

    fn push(&self, points: &mut Points, log_distance: f64, whole: bool) {
        let distance = if whole { log_distance.exp().round() } else { log_distance.exp() };
        points.push(self.anchor.at, self.direction * distance, log_distance);
    }

    fn position(&self, log_distance: f64) -> f64 {
        self.anchor.at + self.direction * log_distance.exp()
    }

    fn grid(&self, whole: bool) -> Vec<f64> {
        let end = self.length.ln();
        let centre = self.centre();
        let even = (-12..=12).map(|k| f64::from(k) * STEP);
        let relative = FAR.iter().rev().map(|t| -t).chain(even).chain(FAR).map(|t| centre + t);
        let nearest = NEAREST.into_iter().filter(|t| self.is_singular() && *t < centre - 341.0);
        let (first, last) = if whole { (0.0, LARGEST_COUNT.ln()) } else { (-1e6, 350.0) };
        let mut grid: Vec<f64> =
            nearest.chain(relative).filter(|t| (first..last.min(end - 0.1)).contains(t)).collect();
        if whole {
            grid.insert(0, -1.0);
        }
        if end.is_finite() {
            // The point past the end brackets a peak that lies near it.
            grid.extend([end, end + 0.5]);
        }
        grid
    }

    /// Fills in the scan outwards until the mass has died, and inwards until nothing changes.
    fn scan_sparingly(&mut self, whole: bool, density: &mut LogDensity) {
        let grid: Vec<f64> = self.scan.iter().map(|point| point.0).collect();
        let centre =
            grid.partition_point(|t| *t < self.centre() - 0.1).min(grid.len().saturating_sub(1));
        let mut at = |t: f64| {
            let mut points = Points::default();
            self.push(&mut points, t, whole);
            (t, (density.at)(&points)[0])
        };
        let mut scan: Vec<(f64, f64)> = vec![];
        let is_dead = |scan: &[(f64, f64)], point: (f64, f64)| {
            let top = largest(&scan.iter().map(|p| p.0 + p.1).collect::<Vec<_>>());
            top.is_finite() && finite(point.0 + point.1) < top - DEAD
        };
        for &t in grid[..centre].iter().rev() {
            let point = at(t);
            let is_flat = !self.is_singular()
                && scan.last().is_some_and(|last| (last.1 - point.1).abs() < 0.01);
            scan.push(point);
            if is_flat || is_dead(&scan, point) {
                break;
            }
        }
        scan.reverse();
        for &t in &grid[centre..] {
            scan.push(at(t));
            if is_dead(&scan, scan[scan.len() - 1]) {
                break;
            }
        }
        self.scan = scan;
    }

    /// The log distance around which the scan is densest.
    fn centre(&self) -> f64 {
        if self.anchor.width.is_finite() { self.anchor.width } else { 1.0 }.min(self.length).ln()
    }

    /// The scan, without the point past the end.
    pub fn own_scan(&self) -> &[(f64, f64)] {
        let end = self.length.ln();
        &self.scan[..self.scan.partition_point(|point| point.0 <= end)]
    }

    /// The log of the greatest mass in a unit of log distance.
    pub fn peak(&self) -> f64 {
        self.own_scan()
            .iter()
            .filter(|p| p.1.is_finite())
            .fold(f64::NEG_INFINITY, |top, p| top.max(p.0 + p.1))
    }

    /// The distance within which the density is nearly flat.
    pub fn flat_distance(&self) -> f64 {
        let scan = self.own_scan();
        let base = scan.iter().map(|p| p.1).find(|value| value.is_finite()).unwrap_or(0.0);
        let flat = scan.iter().take_while(|p| p.1.is_nan() || (p.1 - base).abs() < 2.0).last();
        flat.or(scan.first()).map_or(1.0, |p| p.0.exp()).min(self.anchor.width).min(self.length)
    }

    /// Drops what overflowed at the ends of the scan, and returns the share of the mass that may
    /// lie beyond them.
    fn trim(&mut self, top: f64) -> Result<f64, Trouble> {
        let scan = self.own_scan().to_vec();
        let is_usable = |p: &(f64, f64)| p.1 < f64::INFINITY;
        let (Some(first), Some(last)) =
            (scan.iter().position(is_usable), scan.iter().rposition(is_usable))
        else {
            let at = self.position(self.length.ln().min(0.0));
            return Err(if scan.iter().any(|p| p.1.is_nan()) {
                Trouble::Undefined(at)
            } else {
                Trouble::Diverges(at)
            });
        };
        // Past a logarithm's zero there is nothing but NaN.
        if self.is_singular()
            && scan.iter().all(|p| !p.1.is_finite())
            && scan[scan.len() / 2..].iter().all(|p| p.1.is_nan())
        {
            return Err(Trouble::Undefined(self.position(self.centre())));
        }
        let depth = |index: usize| top - scan[index].0 - scan[index].1;
        let is_open = self.length.is_infinite() && last + 1 == scan.len();
        if let Some(index) =
            (first..scan.len() - 1).find(|&i| depth(i) < ALIVE && !is_usable(&scan[i + 1]))
        {
            let (log_distance, value) = scan[index + 1];
            let at = self.position(log_distance);
            return Err(if value.is_nan() && log_distance < 100.0 {
                Trouble::Undefined(at)
            } else {
                Trouble::Diverges(self.direction * f64::INFINITY)
            });
        } else if is_open && depth(last) < ALIVE {
            return Err(Trouble::Diverges(self.direction * f64::INFINITY));
        } else if depth(first) < ALIVE && first > 0 && scan[first - 1].1.is_nan() {
            return Err(Trouble::Undefined(self.position(scan[first - 1].0)));
        } else if depth(first) < ALIVE && self.is_singular() {
            return Err(Trouble::Diverges(self.anchor.at));
        }
        let lost = |index: usize, applies: bool| if applies { (-depth(index)).exp() } else { 0.0 };
        self.scan = scan[first..=last]
            .iter()
            .map(|p| if is_usable(p) { *p } else { (p.0, f64::NEG_INFINITY) })
            .collect();
        Ok(lost(first, self.is_singular()) + lost(last, is_open))
    }

    /// Narrows a bracket of log distances onto the peak inside. Returns it if it is too narrow for
    /// the arm's own panels to be sure of finding.
    fn zoom(&self, mut bracket: (f64, f64), whole: bool, density: &mut LogDensity) -> Option<Mark> {
        const CELLS: usize = 16;
        for _ in 0..24 {
            let at = |k: usize| bracket.0 + (bracket.1 - bracket.0) * k as f64 / CELLS as f64;
            let mut points = Points::default();
            (0..=CELLS).for_each(|k| self.push(&mut points, at(k), whole));
            let values = (density.at)(&points);
            let best =
                (1..CELLS).max_by(|&a, &b| finite(values[a]).total_cmp(&finite(values[b])))?;
            let drop = values[best] - finite(values[best - 1]).min(finite(values[best + 1]));
            let (distance, cell) = (at(best).exp(), (at(best + 1).exp() - at(best).exp()).abs());
            let is_resolved = whole && cell <= 1.0 || cell <= 4.0 * f64::EPSILON * distance;
            if drop < 1.0 || is_resolved {
                let width = (cell / (2.0 * drop).sqrt()).max(if whole { 1.0 } else { cell / 8.0 });
                let mark = Mark { at: points.value(best), width, kind: LandmarkKind::Bump };
                return (width < 0.2 * distance).then_some(mark);
            }
            bracket = (at(best - 1), at(best + 1));
        }
        None
    }
}

fn finite(value: f64) -> f64 {
    if value.is_nan() { f64::NEG_INFINITY } else { value }
}

/// Keeps one anchor of each cluster. Edges and singular points stay exactly where they are.
fn anchors(low: f64, high: f64, marks: &[Mark], whole: bool) -> Vec<Mark> {
    let kind = if whole { LandmarkKind::Edge } else { LandmarkKind::Singular };
    let ends = [low, high].into_iter().filter(|end| end.is_finite()).map(|at| Mark {
        at,
        width: f64::INFINITY,
        kind,
    });
    let mut inside: Vec<Mark> =
        marks.iter().filter(|mark| low < mark.at && mark.at < high).copied().collect();
    inside.sort_by(|a, b| b.kind.cmp(&a.kind).then(a.width.total_cmp(&b.width)));
    let mut kept: Vec<Mark> = ends.collect();
    for mut mark in inside {
        if whole {
            (mark.at, mark.kind) = (mark.at.round(), mark.kind.min(LandmarkKind::Edge));
        }
        let width = if mark.kind == LandmarkKind::Bump { mark.width } else { 0.0 };
        let close = |other: &&mut Mark| {
            let gap = (other.at - mark.at).abs();
            gap <= 4.0 * f64::EPSILON * mark.at.abs()
                || gap < width.min(other.width) && other.kind != LandmarkKind::Singular
        };
        match kept.iter_mut().find(close) {
            Some(other) => other.width = other.width.min(mark.width),
            None => kept.push(mark),
        }
    }
    if kept.is_empty() {
        kept.push(Mark { at: 0.0, width: f64::INFINITY, kind: LandmarkKind::Bump });
    }
    kept.sort_by(|a, b| a.at.total_cmp(&b.at));
    kept
}

fn scan(low: f64, high: f64, anchors: &[Mark], whole: bool, density: &mut LogDensity) -> Vec<Arm> {
    let mut arms = vec![];
    for (index, &anchor) in anchors.iter().enumerate() {
        let before = index.checked_sub(1).map_or(low, |i| anchors[i].at);
        let after = anchors.get(index + 1).map_or(high, |next| next.at);
        for (direction, gap) in [(-1.0, anchor.at - before), (1.0, after - anchor.at)] {
            if gap > 0.0 {
                let mut arm = Arm { anchor, direction, length: gap / 2.0, scan: vec![] };
                arm.scan = arm.grid(whole).into_iter().map(|t| (t, 0.0)).collect();
                arms.push(arm);
            }
        }
    }
    if density.is_dear {
        arms.iter_mut().for_each(|arm| arm.scan_sparingly(whole, density));
        return arms;
    }
    let mut points = Points::default();
    arms.iter().for_each(|arm| arm.scan.iter().for_each(|p| arm.push(&mut points, p.0, whole)));
    let scanned = arms.iter_mut().flat_map(|arm| &mut arm.scan);
    scanned.zip((density.at)(&points)).for_each(|(point, value)| point.1 = value);
    arms
}

/// The arms of an interval, with every narrow peak made an anchor, and the share of the mass that
/// the scans could not reach. `whole` scans at integers alone.
pub(super) fn survey(
    low: f64,
    high: f64,
    marks: &[Mark],
    whole: bool,
    density: &mut LogDensity,
) -> Result<(Vec<Arm>, f64), Trouble> {
    const ROUNDS: usize = 6;
    let (mut marks, mut arms) = (marks.to_vec(), vec![]);
    for _ in 0..ROUNDS {
        let current = anchors(low, high, &marks, whole);
        arms = scan(low, high, &current, whole, density);
        for arm in &arms {
            let is_peak = |w: &&[(f64, f64)]| {
                let (left, middle, right) = (finite(w[0].1), w[1].1, finite(w[2].1));
                middle.is_finite()
                    && middle > left + 1e-6 * (1.0 + 1e-6 * middle.abs())
                    && middle >= right
                    && middle - left.min(right) > 0.5
            };
            let peaks = arm.scan.windows(3).filter(is_peak).take(4);
            marks.extend(peaks.filter_map(|w| arm.zoom((w[0].0, w[2].0), whole, density)));
        }
        if anchors(low, high, &marks, whole)
            .iter()
            .map(|mark| mark.at)
            .eq(current.iter().map(|mark| mark.at))
        {
            break;
        }
    }
    let top = largest(&arms.iter().map(Arm::peak).collect::<Vec<_>>());
    let lost = arms.iter_mut().map(|arm| arm.trim(top)).sum::<Result<f64, Trouble>>()?;
    Ok((arms, if lost.is_nan() { 0.0 } else { lost }))
}
