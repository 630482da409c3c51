//! A fit in; its estimates and their intervals, drawn in rows, out.

use super::super::plot::{Chart, Pen, Room, Scale, extent, shortened};
use super::Report;
use crate::diagnostic::number;
use crate::{Estimate, EstimateRole, Fit};

const BAND: &str = "#c4dff0";
const ROWS_IN_A_PANEL: usize = 25;
const MOST_ROWS: usize = 200;
/// Rows share an axis only if it is at most this many of their usual intervals long.
const LONGEST_AXIS: f64 = 80.0;

pub fn title(role: EstimateRole) -> &'static str {
    match role {
        EstimateRole::Target => "Targets",
        EstimateRole::Nuisance => "Nuisances",
        EstimateRole::Report => "Reports",
    }
}

fn pieces(line: &Estimate) -> &[[f64; 2]] {
    line.set.as_deref().unwrap_or(line.ci.as_slice())
}

/// The finite values that a row draws, and zero.
fn reach(line: &Estimate) -> impl Iterator<Item = f64> {
    pieces(line)
        .iter()
        .chain(&line.band)
        .flatten()
        .copied()
        .chain([line.estimate, 0.0])
        .filter(|x| x.is_finite())
}

fn shares_an_axis(lines: &[&Estimate]) -> bool {
    let mut widths: Vec<f64> = lines
        .iter()
        .filter_map(|line| line.ci)
        .map(|ci| ci[1] - ci[0])
        .filter(|width| width.is_finite())
        .collect();
    widths.sort_by(f64::total_cmp);
    let [low, high] = extent(lines.iter().flat_map(|line| reach(line)));
    let largest = |line: &&Estimate| reach(line).fold(0.0, |size, x| x.abs().max(size));
    let are_alike = lines.iter().map(largest).all(|size| size * 20.0 >= high - low);
    are_alike || widths.get(widths.len() / 4).is_none_or(|width| high - low <= LONGEST_AXIS * width)
}

/// Without a `shared` axis, each row is scaled to reach the edge.
fn chart(title: &str, lines: &[&Estimate], shared: Option<&Scale>) -> String {
    let name = |(row, line): (usize, &&Estimate)| (-(row as f64), shortened(&line.name, 22));
    let ticks = lines.iter().enumerate().map(name).collect();
    let vertical =
        Scale { low: 0.25 - lines.len() as f64, high: 0.75, label: String::new(), ticks };
    let label = "each row on its own scale".into();
    let own = Scale { low: -1.06, high: 1.06, label, ticks: vec![(0.0, "0".into())] };
    let room = Room { rows: Some(lines.len()), ..Room::default() };
    let mut chart = Chart::new(title, shared.cloned().unwrap_or(own), vertical, room);
    chart.upright(0.0);
    for (row, line) in lines.iter().enumerate() {
        let size = reach(line).fold(f64::MIN_POSITIVE, |size, x| x.abs().max(size));
        let at = |value: f64| (value / if shared.is_some() { 1.0 } else { size }, -(row as f64));
        if let Some([low, high]) = line.band {
            chart.stroke(at(low), at(high), BAND, 9.0);
        }
        for &[low, high] in pieces(line) {
            chart.stroke(at(low), at(high), Pen::MAIN.colour, 2.6);
            for end in [low, high].into_iter().filter(|end| end.is_infinite()) {
                chart.arrow(at(end), Pen::MAIN.colour);
            }
        }
        chart.dots(&[at(line.estimate)], Pen::PLAIN.colour, 3.0, 1.0);
    }
    chart.finish()
}

impl Report {
    pub(super) fn intervals(&mut self, fit: &Fit) {
        let has_interval = |line: &&Estimate| line.ci.is_some();
        let lines: Vec<&Estimate> =
            fit.parameters.iter().filter(has_interval).take(MOST_ROWS).collect();
        let (mut charts, mut has_own_scales) = (vec![], false);
        for group in lines.chunk_by(|a, b| a.role == b.role) {
            let title = title(group[0].role);
            let values = group.iter().flat_map(|line| reach(line));
            let shared = shares_an_axis(group).then(|| Scale::over("estimate", values, 0.05));
            has_own_scales |= shared.is_none();
            let rows = group.len().div_ceil(group.len().div_ceil(ROWS_IN_A_PANEL));
            charts.extend(group.chunks(rows).map(|part| chart(title, part, shared.as_ref())));
        }
        let mut caption = format!(
            "Each estimate with its {}% interval. The upright line is at zero.",
            number(100.0 * fit.level)
        );
        if lines.iter().any(|line| line.band.is_some()) {
            caption += " The pale bands hold all their parameters at once.";
        }
        if lines.iter().flat_map(|line| pieces(line)).flatten().any(|end| end.is_infinite()) {
            caption += " An arrow marks a side on which a set has no end.";
        }
        if has_own_scales {
            caption += " Rows of very different size have scales of their own, which show only sign and relative precision.";
        }
        if lines.len() < fit.parameters.iter().filter(has_interval).count() {
            caption += &format!(" These are the first {MOST_ROWS}.");
        }
        self.figure(&charts, &caption);
    }
}
