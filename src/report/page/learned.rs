//! What a cross-fit learned in; pictures of its functions and of the overlap out.

use super::super::plot::{Chart, Pen, Room, Scale, extent};
use super::{Report, points};
use crate::diagnostic::{number, significant};
use crate::{NuisanceFit, Overlap};

const MOST_FUNCTIONS: usize = 8;
const SLICES: usize = 8;

/// How much of the spread of `values` is explained by their means over slices of `argument`.
fn explained(argument: &[f64], values: &[f64]) -> f64 {
    let mut pairs = points(argument, values);
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    // Tied rows stay in one slice, or their order would pass for a pattern.
    let slice_of = |x: f64| pairs.partition_point(|pair| pair.0 < x) * SLICES / pairs.len();
    let slices = pairs.chunk_by(|a, b| slice_of(a.0) == slice_of(b.0));
    slices
        .map(|own| own.iter().map(|pair| pair.1 - mean).sum::<f64>().powi(2) / own.len() as f64)
        .sum()
}

fn function(fit: &NuisanceFit) -> Option<String> {
    let sketch = fit.sketch.as_ref().filter(|_| !fit.learners.is_empty())?;
    let mut ranked: Vec<_> =
        sketch.arguments.iter().map(|own| (explained(&own.1, &sketch.values), own)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let is_binary =
        |column: &[f64]| column.iter().all(|x| extent(column.iter().copied()).contains(x));
    let (label, column) = ranked.iter().find(|own| !is_binary(&own.1.1)).or(ranked.first())?.1;
    // An argument with two values splits the dots, if it matters about as much as the one drawn.
    let split =
        ranked.iter().take(2).find(|own| own.1.0 != *label && own.0 > 0.0 && is_binary(&own.1.1));
    let all = points(column, &sketch.values);
    let groups: Vec<(String, Vec<(f64, f64)>)> = match split {
        Some((_, (name, levels))) => Vec::from(extent(levels.iter().copied()).map(|level| {
            let own = all.iter().zip(levels).filter(|row| *row.1 == level).map(|row| *row.0);
            (format!("{name} = {}", number(level)), own.collect())
        })),
        None => vec![(String::new(), all)],
    };
    let mut chart = Chart::new(
        &fit.name,
        Scale::over(label, column.iter().copied(), 0.04),
        Scale::over("held-out prediction", sketch.values.iter().copied(), 0.06),
        Room::for_labels(groups.iter().map(|group| &group.0)),
    );
    for (index, (name, mut dots)) in groups.into_iter().enumerate() {
        let pen = if index == 0 { Pen::MAIN } else { Pen::other(0) };
        dots.sort_by(|a, b| a.0.total_cmp(&b.0));
        chart.dots(&dots, pen.colour, 2.0, 0.5);
        chart.label(&dots, pen, &name);
    }
    Some(chart.finish())
}

fn overlap(overlap: &Overlap) -> Option<String> {
    let ([low, high], counts) = (overlap.range, &overlap.counts);
    (high - low > 1e-9).then_some(())?;
    let signed = |side: usize| {
        counts[side].iter().map(move |&n| if side == 1 { n as f64 } else { -(n as f64) })
    };
    let tallest = signed(0).chain(signed(1)).fold(0.0, |size, n| n.abs().max(size));
    let mut vertical = Scale::over("rows", [-tallest, tallest], 0.05).whole();
    vertical.ticks.iter_mut().for_each(|tick| tick.1 = tick.1.replace('−', ""));
    // The ends that matter are shown, unless the bars would be too thin to read.
    let ends = [0.0, 1.0]
        .into_iter()
        .filter(|end: &f64| (end - low.midpoint(high)).abs() < 3.0 * (high - low));
    let horizontal = Scale::over(&overlap.name, ends.chain([low, high]), 0.0);
    let names = ["no", "yes"];
    let mut chart = Chart::new(
        &format!("Overlap of {}", overlap.name),
        horizontal,
        vertical,
        Room::for_labels(names),
    );
    let edge = |bin: usize| low + (high - low) * bin as f64 / counts[0].len() as f64;
    for (side, pen) in [Pen::other(0), Pen::MAIN].into_iter().enumerate() {
        chart.bars(
            signed(side).enumerate().map(|(bin, n)| [edge(bin), edge(bin + 1), n]),
            0.0,
            pen.colour,
            0.75,
        );
        chart.label(&[(high, tallest * (side as f64 - 0.5))], pen, names[side]);
    }
    chart.level(0.0);
    Some(chart.finish())
}

impl Report {
    pub(super) fn learned(&mut self, fits: &[NuisanceFit], rows: usize) {
        let charts: Vec<String> = fits.iter().filter_map(function).take(MOST_FUNCTIONS).collect();
        let shown =
            fits.iter().flat_map(|fit| &fit.sketch).map(|own| own.values.len()).max().unwrap_or(0);
        let which = if shown < rows { format!("{shown} of the rows") } else { "each row".into() };
        let caption = format!(
            "The prediction for {which}, learned without that row's fold, against the argument that explains most of it. The scatter about a curve comes from the other arguments and from differences between folds."
        );
        self.figure(&charts, &caption);
    }

    pub(super) fn overlap(&mut self, all: &[Overlap]) {
        for (own, chart) in
            all.iter().filter_map(|own| Some((own, overlap(own)?))).take(MOST_FUNCTIONS)
        {
            self.heading("Overlap");
            let [low, high] = own.range.map(|end| significant(end, 3));
            let caption = format!(
                "`{}` is the probability of a yes-or-no event, such as a treatment, and runs from {low} to {high}. Rows that had it are above the line, and the others below. Where one side is nearly empty, a few rows carry large weights: the effective sample size is {:.0}.",
                own.name, own.effective_rows
            );
            self.figure(&[chart], &caption);
        }
    }
}
