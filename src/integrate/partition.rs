//! A support cut into counted points and Gauss panels.

use std::sync::LazyLock;

use super::arm::{Arm, survey};
use super::gauss::legendre_table;
use super::{DEEPEST, LogDensity, Mark, Nodes, Points, Trouble, largest, reach};
use crate::expr::{LandmarkKind, Piece, PieceKind};

/// The nodes of each panel at each level. Later levels split the panels.
const ORDERS: [usize; 7] = [8, 11, 16, 22, 32, 46, 64];
const PROBE_ORDER: usize = 16;
/// A panel is split while its last Legendre coefficients exceed this share of the mass. A Gauss
/// rule's own error is about the square of that.
const ROUGHNESS: f64 = 3e-7;
const MOST_PANELS: usize = 600;
/// More integers than this are summed as an integral, if the caller allows.
const MOST_COUNTED: f64 = 400.0;
const MOST_COUNTED_EXACTLY: f64 = 2e5;
/// Terms within this distance of an edge are counted, fading into the integral.
const FADE: f64 = 28.0;

#[derive(Clone, Copy, Debug)]
struct Panel {
    anchor: f64,
    direction: f64,
    /// The distance is `scale * sinh(t)` or, near a singular point, `exp(t)`.
    scale: Option<f64>,
    from: f64,
    to: f64,
    /// Roughly the log of its mass.
    height: f64,
}

impl Panel {
    fn push(&self, nodes: &mut Nodes, t: f64, log_weight: f64) {
        let grown = t.exp();
        let (distance, log_slope) = match self.scale {
            Some(scale) => (
                scale * (grown - grown.recip()) / 2.0,
                (scale * (grown + grown.recip()) / 2.0).ln(),
            ),
            None => (grown, t),
        };
        nodes.push(self.anchor, self.direction * distance, t, log_weight + log_slope);
    }

    fn fill(&self, nodes: &mut Nodes, order: usize) {
        let (middle, half) = (self.from.midpoint(self.to), (self.to - self.from) / 2.0);
        let log_half = half.ln();
        legendre_table(order).iter().for_each(|&(x, log_weight)| {
            self.push(nodes, middle + half * x, log_weight + log_half)
        });
    }

    fn split(self, parts: usize) -> impl Iterator<Item = Self> {
        let edge = move |k: usize| self.from + (self.to - self.from) * k as f64 / parts as f64;
        (0..parts).map(move |k| Self { from: edge(k), to: edge(k + 1), ..self })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// Each counted point, with the log of its mass.
    counted: Vec<(f64, f64)>,
    panels: Vec<Panel>,
    /// The points near which a sum is counted and not integrated.
    edges: Vec<f64>,
    top: f64,
    /// The share of the mass that may lie where floating point cannot follow.
    pub lost: f64,
}

impl Partition {
    /// `exact` forbids non-integer nodes in a range of integers. `depth` is the greatest [`reach`]
    /// that will be asked for in such a range.
    pub fn find(
        pieces: &[Piece<f64>],
        marks: &[Mark],
        exact: bool,
        depth: f64,
        density: &mut LogDensity,
    ) -> Result<Self, Trouble> {
        let (mut partition, mut counted) = (Self::default(), vec![]);
        for piece in pieces {
            let Piece { kind, low, high } = *piece;
            match kind {
                _ if low.is_nan() || high.is_nan() => return Err(Trouble::Undefined(f64::NAN)),
                PieceKind::Point => counted.push(low),
                PieceKind::Integers => counted.extend(partition.integers(
                    low.ceil(),
                    high.floor(),
                    marks,
                    exact,
                    depth,
                    density,
                )?),
                PieceKind::Interval if low < high => {
                    let marks: Vec<Mark> =
                        marks.iter().filter(|m| m.kind != LandmarkKind::Tie).copied().collect();
                    partition.interval(low, high, &marks, density)?;
                }
                PieceKind::Interval => {}
            }
        }
        let masses = if counted.is_empty() {
            vec![]
        } else {
            (density.at)(&Points::at(counted.iter().copied()))
        };
        partition.counted = counted.into_iter().zip(masses).collect();
        if let Some(&(at, mass)) =
            partition.counted.iter().find(|point| point.1.is_nan() || point.1 == f64::INFINITY)
        {
            return Err(if mass.is_nan() { Trouble::Undefined(at) } else { Trouble::Diverges(at) });
        }
        partition.top = largest(
            partition
                .panels
                .iter()
                .map(|p| &p.height)
                .chain(partition.counted.iter().map(|p| &p.1)),
        );
        if partition.top.is_finite() { Ok(partition) } else { Err(Trouble::Empty) }
    }

    /// Nodes for the base measure, whose weights leave out the density.
    pub fn nodes(&self, level: usize) -> Nodes {
        let (mut nodes, floor) = (Nodes::default(), self.top - reach(level));
        let order = ORDERS[level.min(ORDERS.len() - 1)];
        let parts = 1 << level.saturating_sub(ORDERS.len() - 1);
        let panels = self.panels.iter().filter(|panel| panel.height >= floor);
        panels.flat_map(|panel| panel.split(parts)).for_each(|panel| panel.fill(&mut nodes, order));
        for index in (0..nodes.log_weight.len()).filter(|_| !self.edges.is_empty()) {
            nodes.log_weight[index] +=
                integrated_share(&self.edges, nodes.points.value(index)).ln();
        }
        for &(at, _) in self.counted.iter().filter(|point| point.1 >= floor) {
            nodes.push(at, 0.0, f64::NEG_INFINITY, self.counted_share(at).ln());
        }
        nodes
    }

    /// The log mass by the tanh-sinh rule on the same panels: a second opinion that shares no
    /// nodes with the first.
    pub fn audit(&self, density: &mut LogDensity) -> f64 {
        let density = std::cell::RefCell::new(density);
        let mass_of = |panel: &Panel| {
            let integrand = |t: f64| {
                let mut node = Nodes::default();
                panel.push(&mut node, t, 0.0);
                let share = integrated_share(&self.edges, node.points.value(0));
                share
                    * ((density.borrow_mut().at)(&node.points)[0] + node.log_weight[0] - self.top)
                        .exp()
            };
            quadrature::double_exponential::integrate(integrand, panel.from, panel.to, 1e-11)
                .integral
        };
        let integrated: f64 =
            self.panels.iter().filter(|panel| panel.height > self.top - 32.0).map(mass_of).sum();
        let counted: f64 = self
            .counted
            .iter()
            .map(|point| self.counted_share(point.0) * (point.1 - self.top).exp())
            .sum();
        (integrated + counted).ln() + self.top
    }

    fn counted_share(&self, at: f64) -> f64 {
        let is_faded = self.edges.iter().any(|edge| (at - edge).abs() <= FADE);
        if is_faded { 1.0 - integrated_share(&self.edges, at) } else { 1.0 }
    }

    fn interval(
        &mut self,
        low: f64,
        high: f64,
        marks: &[Mark],
        density: &mut LogDensity,
    ) -> Result<(), Trouble> {
        let (arms, lost) = survey(low, high, marks, false, density)?;
        let top = largest(&arms.iter().map(Arm::peak).collect::<Vec<_>>());
        let panels = arms.iter().flat_map(|arm| first_panels(arm, top)).collect();
        self.panels.extend(refine(panels, top, density));
        self.lost += lost;
        Ok(())
    }

    /// The integers to count. Where there are too many, the terms away from any edge vary slowly,
    /// so their sum equals their integral: a smooth fade between the two leaves no error.
    fn integers(
        &mut self,
        low: f64,
        high: f64,
        marks: &[Mark],
        exact: bool,
        depth: f64,
        density: &mut LogDensity,
    ) -> Result<Vec<f64>, Trouble> {
        let between = |a: f64, b: f64| (a.max(low) as i64..=b.min(high) as i64).map(|k| k as f64);
        if high - low < 64.0 {
            return Ok(between(low, high).collect());
        }
        let (arms, lost) = survey(low, high, marks, true, density)?;
        let floor = largest(&arms.iter().map(Arm::peak).collect::<Vec<_>>()) - depth;
        let mut spans = vec![];
        for arm in &arms {
            if let Some(last) = arm.scan.iter().rposition(|p| p.0 + p.1 > floor) {
                let extent = arm
                    .scan
                    .get(last + 1)
                    .unwrap_or(&arm.scan[last])
                    .0
                    .exp()
                    .min(arm.length)
                    .ceil();
                let end = arm.anchor.at + arm.direction * extent;
                spans.push((end.min(arm.anchor.at), end.max(arm.anchor.at)));
            }
        }
        let count: f64 = spans.iter().map(|span| span.1 - span.0).sum();
        if count > MOST_COUNTED && !exact {
            let is_sharp =
                |arm: &&Arm| arm.anchor.kind != LandmarkKind::Bump || arm.flat_distance() < 6.0;
            let mut edges: Vec<f64> =
                arms.iter().filter(is_sharp).map(|arm| arm.anchor.at).collect();
            edges.dedup();
            spans = edges.iter().map(|at| (at - FADE, at + FADE)).collect();
            let is_dear = density.is_dear;
            let mut faded = |points: &Points| {
                let mut values = (density.at)(points);
                for (index, value) in values.iter_mut().enumerate() {
                    let x = points.value(index);
                    let share = if x.abs() < 1e14 { integrated_share(&edges, x) } else { 0.0 };
                    *value = if share > 0.0 { *value + share.ln() } else { f64::NEG_INFINITY };
                }
                values
            };
            let marks: Vec<Mark> =
                arms.iter().map(|arm| Mark { kind: LandmarkKind::Edge, ..arm.anchor }).collect();
            self.interval(
                low - 1.0,
                high + 1.0,
                &marks,
                &mut LogDensity { at: &mut faded, is_dear },
            )?;
            self.edges.extend(edges);
            self.lost += lost;
        } else if count > MOST_COUNTED_EXACTLY {
            return Err(Trouble::TooWide);
        }
        let mut counted: Vec<f64> = spans.into_iter().flat_map(|(a, b)| between(a, b)).collect();
        counted.sort_by(f64::total_cmp);
        counted.dedup();
        Ok(counted)
    }
}

/// How much of the term at `x` is left to the integral: none near an edge, and all far from one.
fn integrated_share(edges: &[f64], x: f64) -> f64 {
    let fade = |edge: &f64| match (x - edge).abs() {
        ..2.0 => 0.0,
        FADE.. => 1.0,
        distance => xsf::ndtr((distance - 15.0) / 1.5),
    };
    edges.iter().map(fade).product()
}

/// Panels along the scan of an arm, wider where the mass is slighter.
fn first_panels(arm: &Arm, top: f64) -> Vec<Panel> {
    let scale = (!arm.is_singular()).then(|| arm.flat_distance());
    let mut stops: Vec<(f64, f64)> = arm.scan.iter().map(|p| (p.0, p.0 + p.1)).collect();
    if let Some(scale) = scale {
        let inner = stops.partition_point(|stop| stop.0 < scale.ln() - 0.01);
        let height = largest(stops[..inner].iter().map(|stop| &stop.1));
        stops = [(0.0, height)]
            .into_iter()
            .chain(stops[inner..].iter().map(|s| ((s.0.exp() / scale).asinh(), s.1)))
            .collect();
    }
    let mut panels: Vec<Panel> = vec![];
    let mut lowest = f64::INFINITY;
    for pair in stops.windows(2) {
        let (from, to, height) = (pair[0].0, pair[1].0, pair[0].1.max(pair[1].1));
        lowest = lowest.min(pair[0].1).min(pair[1].1);
        // Each level must reach some new panel, or two levels would agree on a truncated tail.
        let fits = |last: &Panel| {
            let depth = top - height.max(last.height);
            last.to == from
                && to - last.from <= 2.4_f64.max(0.6 * depth)
                && top - lowest <= 1.4 * depth + 12.0
        };
        match panels.last_mut() {
            Some(last) if fits(last) => (last.to, last.height) = (to, last.height.max(height)),
            _ if height >= top - DEEPEST => {
                panels.push(Panel {
                    anchor: arm.anchor.at,
                    direction: arm.direction,
                    scale,
                    from,
                    to,
                    height,
                });
                lowest = pair[0].1.min(pair[1].1);
            }
            _ => {}
        }
    }
    panels
}

/// Splits the panels that matter until the density is smooth on each.
fn refine(mut open: Vec<Panel>, mut top: f64, density: &mut LogDensity) -> Vec<Panel> {
    static LAST_POLYNOMIALS: LazyLock<Vec<[f64; 2]>> = LazyLock::new(|| {
        let at = |x: f64| {
            (1..PROBE_ORDER - 1).fold([1.0, x], |[a, b], n| {
                [b, ((2 * n + 1) as f64 * x * b - n as f64 * a) / (n + 1) as f64]
            })
        };
        legendre_table(PROBE_ORDER).iter().map(|node| at(node.0)).collect()
    });
    let mut done = vec![];
    while !open.is_empty() {
        let (slight, probed): (Vec<Panel>, Vec<Panel>) =
            open.drain(..).partition(|panel| panel.height < top - 30.0);
        done.extend(slight);
        let mut nodes = Nodes::default();
        probed.iter().for_each(|panel| panel.fill(&mut nodes, PROBE_ORDER));
        let mut logs = (density.at)(&nodes.points);
        logs.iter_mut().zip(&nodes.log_weight).for_each(|(log, weight)| *log += weight);
        top = top.max(largest(logs.iter().filter(|log| log.is_finite())));
        let has_room = done.len() + 2 * probed.len() < MOST_PANELS;
        for (mut panel, logs) in probed.into_iter().zip(logs.chunks(PROBE_ORDER)) {
            let mut last = [0.0; 2];
            for (log, polynomials) in
                logs.iter().zip(LAST_POLYNOMIALS.iter()).filter(|pair| pair.0.is_finite())
            {
                let mass = (log - top).exp();
                last = [last[0] + mass * polynomials[0], last[1] + mass * polynomials[1]];
            }
            let is_rough = (last[0].abs() + last[1].abs()) * PROBE_ORDER as f64 > ROUGHNESS;
            // Mass that the scan saw at an end must not be missed by every node.
            let seen = largest(logs.iter().filter(|log| log.is_finite())) + 2.0;
            let is_missed = seen < panel.height - 12.0 && panel.to - panel.from > 2.0;
            if (is_rough || is_missed) && has_room && panel.to - panel.from > 1e-9 {
                open.extend(panel.split(2));
            } else {
                panel.height = seen;
                done.push(panel);
            }
        }
    }
    done
}
