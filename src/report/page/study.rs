//! A study in; its page, with each sampling distribution against the bound, out.

use super::super::plot::{Chart, Pen, Room, Scale};
use super::super::study::{introduction, notes, rows, target_line};
use super::Report;
use crate::diagnostic::number;
use crate::expr::{Real, Unary};
use crate::{Measured, Model, Performance, Study, StudyLine};

const MOST_HISTOGRAMS: usize = 8;

impl Study {
    /// The study as a page.
    pub fn report(&self, model: &Model) -> Report {
        let mut report =
            Report::new(&format!("Simulation study of {}", model.name()), &introduction(self));
        report.notes(&notes(self));
        for j in 0..self.targets.len() {
            report.heading(&target_line(self, j));
            report.table(1, &rows(self, j));
            if self.estimators.iter().any(|line| !line.targets[j].estimates.is_empty()) {
                self.against_the_error(&mut report, j);
                self.distributions(&mut report, j);
            }
        }
        report.model(model);
        report
    }

    /// The lines of each estimator, with its pen.
    fn by_estimator(&self) -> impl Iterator<Item = (&[StudyLine], Pen)> {
        let has_derived = self.estimators[0].name == "efficient score";
        let pen = move |index: usize| match index.checked_sub(usize::from(has_derived)) {
            Some(other) => Pen::other(other),
            None => Pen::MAIN,
        };
        self.estimators.chunk_by(|a, b| a.name == b.name).zip((0..MOST_HISTOGRAMS).map(pen))
    }

    fn against_the_error(&self, report: &mut Report, j: usize) {
        let chart = |title: &str,
                     label: &str,
                     factor: f64,
                     ideal: f64,
                     pick: fn(&Performance) -> Option<Measured>| {
            let figures = |lines: &[StudyLine]| {
                let figure =
                    |line: &StudyLine| Some((line.nuisance_error?, pick(&line.targets[j])?));
                let mut all: Vec<_> = lines.iter().filter_map(figure).collect();
                all.sort_by(|a, b| a.0.total_cmp(&b.0));
                all
            };
            let ends = |own: &Measured| [-2.0, 2.0].map(|k| factor * (own.value + k * own.error));
            let all = Some(figures(&self.estimators)).filter(|all| !all.is_empty())?;
            let horizontal = Scale::over("nuisance error", all.iter().map(|own| own.0), 0.04);
            let vertical =
                Scale::over(label, all.iter().flat_map(|own| ends(&own.1)).chain([ideal]), 0.05);
            let room = Room::for_labels(self.estimators.iter().map(|line| &line.name));
            let mut chart = Chart::new(title, horizontal, vertical, room);
            chart.level(ideal);
            for (lines, pen) in self.by_estimator() {
                let figures = figures(lines);
                let points: Vec<_> =
                    figures.iter().map(|(x, own)| (*x, factor * own.value)).collect();
                for (x, own) in &figures {
                    chart.stroke((*x, ends(own)[0]), (*x, ends(own)[1]), pen.colour, 1.0);
                }
                chart.line(&points, pen, &lines[0].name);
                chart.dots(&points, pen.colour, 2.6, 1.0);
                chart.label(&points, pen, &lines[0].name);
            }
            Some(chart.finish())
        };
        let charts = [
            chart("Bias", &format!("bias of {}", self.targets[j]), 1.0, 0.0, |own| own.bias),
            chart("Coverage", "percent", 100.0, 100.0 * self.level, |own| own.coverage),
        ];
        report.figure(
            &charts.into_iter().flatten().collect::<Vec<_>>(),
            "What a wrong nuisance does in these samples, with bars of two Monte Carlo errors. The thin line is the ideal, which an orthogonal equation leaves only to second order.",
        );
    }

    fn distributions(&self, report: &mut Report, j: usize) {
        let (truth, least) =
            (self.truth[j], self.least_spread.as_ref().map(|all| all[j]).filter(|sd| *sd > 0.0));
        let size = |line: &&StudyLine| line.nuisance_error.unwrap_or(0.0).abs().to_bits();
        let worst = self
            .by_estimator()
            .filter_map(|(lines, pen)| Some((lines.iter().max_by_key(size)?, pen)));
        let shown: Vec<_> = worst.filter(|own| own.0.targets[j].estimates.len() > 1).collect();
        let mut samples: Vec<Vec<f64>> =
            shown.iter().map(|own| own.0.targets[j].estimates.clone()).collect();
        samples.iter_mut().for_each(|own| own.sort_by(f64::total_cmp));
        let bound = least.into_iter().flat_map(|sd| [truth - 3.5 * sd, truth + 3.5 * sd]);
        let values = samples.iter().flat_map(|sorted| bulk(sorted)).chain(bound).chain([truth]);
        let horizontal = Scale::over(&format!("estimate of {}", self.targets[j]), values, 0.02);
        let histograms: Vec<_> =
            samples.iter().map(|sorted| histogram(sorted, &horizontal)).collect();
        let curve: Vec<(f64, f64)> = least.map_or(vec![], |sd| {
            let zs = (-70..=70).map(|step| f64::from(step) / 20.0);
            zs.map(|z| (truth + z * sd, z.apply(Unary::NormalPdf) / sd)).collect()
        });
        let heights =
            histograms.iter().flatten().map(|bar| bar[2]).chain(curve.iter().map(|own| own.1));
        let vertical =
            Scale::over("density", heights.flat_map(|height| [0.0, 1.05 * height]), 0.0).bare();
        let chart = |((line, pen), bars): (&(&StudyLine, Pen), &Vec<[f64; 3]>)| {
            let error =
                line.nuisance_error.map(|size| format!(", nuisance error {}", number(size)));
            let title = line.name.clone() + &error.unwrap_or_default();
            let mut chart =
                Chart::new(&title, horizontal.clone(), vertical.clone(), Room::default());
            chart.bars(bars.iter().copied(), 0.0, pen.colour, 0.45);
            chart.upright(truth);
            chart.line(&curve, Pen::PLAIN, "bound");
            curve
                .get(curve.len() * 11 / 20)
                .into_iter()
                .for_each(|&own| chart.annotate(own, "bound"));
            chart.finish()
        };
        let mut caption =
            "The estimates from each sample, with the truth as an upright line.".to_string();
        if least.is_some() {
            caption += " The curve is the normal law that the variance bound allows. An efficient estimator fills it, an inefficient one is wider, and a biased one sits to one side.";
            if shown.iter().any(|own| own.0.nuisance_error.is_some()) {
                caption += " A nuisance that is given brings no noise, so an estimator can be narrower than the bound.";
            }
        }
        let is_outside = |x: &&f64| !(horizontal.low..=horizontal.high).contains(*x);
        match samples.iter().flatten().filter(is_outside).count() {
            0 => {}
            1 => caption += " One estimate is off the axis.",
            count => caption += &format!(" {count} estimates are off the axis."),
        }
        report.figure(&shown.iter().zip(&histograms).map(chart).collect::<Vec<_>>(), &caption);
    }
}

fn quartiles(sorted: &[f64]) -> [f64; 2] {
    [sorted[sorted.len() / 4], sorted[sorted.len() - 1 - sorted.len() / 4]]
}

/// The range of the values, less any that are far from the rest.
fn bulk(sorted: &[f64]) -> [f64; 2] {
    let [low, high] = quartiles(sorted);
    let reach = 2.5 * (high - low);
    [sorted[0].max(low - reach), sorted[sorted.len() - 1].min(high + reach)]
}

/// The sides and the density of each bin, by Freedman and Diaconis's rule within limits.
fn histogram(sorted: &[f64], axis: &Scale) -> Vec<[f64; 3]> {
    let ([low, high], count, span) = (quartiles(sorted), sorted.len() as f64, axis.high - axis.low);
    let bins = (span * count.cbrt() / (2.0 * (high - low))).clamp(10.0, 80.0).round();
    let edge = |bin: usize| axis.low + span * bin as f64 / bins;
    let below = |bin: usize| sorted.partition_point(|&x| x < edge(bin)) as f64;
    let bar = |bin: usize| {
        [edge(bin), edge(bin + 1), (below(bin + 1) - below(bin)) / count * bins / span]
    };
    (0..bins as usize).map(bar).collect()
}
