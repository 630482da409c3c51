//! A derivation in; its page, with the scores drawn over the density, out.

use std::fmt::Write;

use super::super::document::{Line, Math};
use super::super::escape::escaped;
use super::super::plot::{Chart, GREY, Room, Scale};
use super::bias::pen;
use super::mathml::mathml;
use super::{Report, points};
use crate::derive::curves::Slice;
use crate::diagnostic::{name_list, number, significant};
use crate::{Derivation, Model};

/// A matrix with more cells is left to the JSON.
const MOST_CELLS: usize = 600;
/// The share of a plot's height that the density takes.
const BACKDROP: f64 = 0.55;

impl Derivation {
    /// The derivation as a page. It has pictures if [`DeriveOptions::pictures`] was set.
    ///
    /// [`DeriveOptions::pictures`]: crate::DeriveOptions::pictures
    pub fn report(&self, model: &Model) -> Report {
        let document = self.document();
        let mut report = Report::new(&document.title, &document.subtitle);
        report.model(model);
        for (heading, lines) in document.sections.iter().filter(|section| !section.1.is_empty()) {
            report.heading(heading);
            lines.iter().for_each(|line| report.line(line));
        }
        if let Some(slice) = &self.curves.slice {
            report.heading("Along the outcome");
            let charts: Vec<String> =
                slice.targets.iter().map(|own| chart(slice, &own.0, &own.1)).collect();
            report.figure(&charts, &self.caption(slice));
        }
        self.curves.bias.iter().for_each(|bias| report.bias(bias));
        report
    }

    fn caption(&self, slice: &Slice) -> String {
        let Slice { variable, held, .. } = slice;
        let law = match slice {
            Slice { is_time: true, .. } => "the density of an uncensored time",
            Slice { is_discrete: true, .. } => "its probabilities",
            _ => "its density",
        };
        let mut caption =
            format!("A row's contribution as `{variable}` varies, over {law} in grey");
        if !held.is_empty() {
            let values = held.iter().map(|(name, value)| format!("{name} = {}", number(*value)));
            _ = write!(caption, ", given {}", name_list(values));
        }
        for (value, mass) in &slice.atoms {
            _ = write!(
                caption,
                ". The bar at {} has probability {}",
                number(*value),
                significant(*mass, 2)
            );
        }
        let coincide = slice.targets.iter().all(|(_, curves)| {
            let size = curves.concat().iter().fold(0.0, |size, x| x.abs().max(size));
            !curves[0]
                .iter()
                .zip(&curves[curves.len() - 1])
                .any(|(a, b)| (a - b).abs() > 2e-3 * size)
        });
        caption += match (slice.names.len(), coincide, self.story.equation.is_some()) {
            (1, ..) => ".",
            (_, true, _) => ". The two coincide here.",
            (_, _, true) => ". The gap between the two is the term that the repair adds.",
            _ => {
                ". The gap between the two is the part of the raw score that a change in the nuisance could imitate."
            }
        };
        if self.story.has_sieve && self.story.equation.is_none() {
            caption += " Functions in them may come from the finite submodel, which is least exact in the tails.";
        }
        if slice.targets.len() < self.targets.len() {
            _ = write!(
                caption,
                " These are the first {} of {} targets.",
                slice.targets.len(),
                self.targets.len()
            );
        }
        caption
    }
}

fn chart(slice: &Slice, target: &str, curves: &[Vec<f64>]) -> String {
    let Slice { places, is_discrete, names, .. } = slice;
    let atoms: Vec<f64> = slice.atoms.iter().map(|atom| atom.0).collect();
    let gap = places.windows(2).map(|pair| pair[1] - pair[0]).fold(f64::INFINITY, f64::min);
    let half = gap * if *is_discrete { 0.3 } else { 2.0 };
    let bars = if *is_discrete { places } else { &atoms };
    let edges = bars.iter().flat_map(|x| [x - 1.5 * half, x + 1.5 * half]);
    let mut horizontal = Scale::over(&slice.variable, edges.chain(places.clone()), 0.0);
    if *is_discrete && places.iter().all(|x| x.fract() == 0.0) {
        horizontal = horizontal.whole();
    }
    let vertical = Scale::over("value", curves.concat().into_iter().chain([0.0]), 0.06);
    let mut chart =
        Chart::new(&format!("For {target}"), horizontal, vertical, Room::for_labels(names));
    let heights: Vec<f64> =
        slice.heights.iter().map(|share| chart.height(BACKDROP * share)).collect();
    let mut stems: Vec<(f64, f64)> =
        slice.atoms.iter().map(|&(x, mass)| (x, chart.height(mass))).collect();
    match is_discrete {
        true => stems = points(places, &heights),
        false => chart.backdrop(&points(places, &heights)),
    }
    let colour = if *is_discrete { GREY } else { "#b6bdc6" };
    chart.bars(
        stems.iter().map(|&(x, top)| [x - half, x + half, top]),
        chart.height(0.0),
        colour,
        1.0,
    );
    chart.level(0.0);
    for (index, (name, curve)) in names.iter().zip(curves).enumerate().rev() {
        let (along, pen) = (points(places, curve), pen(index, names.len()));
        let radius = if index + 1 == names.len() { 4.2 } else { 2.8 };
        match is_discrete {
            true => chart.dots(&along, pen.colour, radius, 1.0),
            false => chart.line(&along, pen, name),
        }
        chart.dots(&points(&atoms, &curve[places.len()..]), pen.colour, radius, 1.0);
        chart.label(&along, pen, name);
    }
    chart.finish()
}

impl Report {
    fn formula(&mut self, math: &Math) {
        _ = writeln!(self.body, r#"<div class="formula">{}</div>"#, mathml(math));
    }

    fn line(&mut self, line: &Line) {
        match line {
            Line::Sentence(sentence) => self.paragraph(sentence),
            Line::Equation(sides) => self.formula(&Math::equal(sides)),
            Line::Statement(math) => self.formula(math),
            Line::Code(code) => self.code(&code.join("\n")),
            Line::Matrix(label, rows, columns, _) if rows.len() * columns.len() > MOST_CELLS => {
                let (name, rows, columns) = (&label.text, rows.len(), columns.len());
                self.paragraph(&format!("The JSON has {name}, which is {rows} by {columns}."));
            }
            Line::Matrix(label, rows, columns, cells) => {
                let head = |name: &String| format!("<th>{}</th>", escaped(name));
                let row = |(name, cells): (&String, &Vec<Math>)| {
                    let cells: String =
                        cells.iter().map(|cell| format!("<td>{}</td>", mathml(cell))).collect();
                    format!("<tr>{}{cells}</tr>\n", head(name))
                };
                _ = writeln!(
                    self.body,
                    "<div class=\"formula matrix\"><div>{}</div><table>\n<tr><th></th>{}</tr>\n{}</table></div>",
                    mathml(&Math::fill("@ =", "@ = {}", std::slice::from_ref(label))),
                    columns.iter().map(head).collect::<String>(),
                    rows.iter().zip(cells).map(row).collect::<String>()
                );
            }
        }
    }
}
