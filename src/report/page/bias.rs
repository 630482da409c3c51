//! Each equation's bias against the nuisance error in; figures and their caption out.

use super::super::plot::{Chart, Pen, Room, Scale};
use super::{Report, points};
use crate::derive::curves::{Bias, Measure, Panel, Target};
use crate::diagnostic::name_list;

/// The last of `count` lines is the one that the others are compared with.
pub fn pen(index: usize, count: usize) -> Pen {
    if index + 1 == count { Pen::MAIN } else { Pen::other(index) }
}

fn chart(panel: &Panel, names: &[String], vertical: &Scale) -> String {
    let (title, label) = match &panel.nuisance {
        None => ("All wrong at once".into(), "share of each largest error".into()),
        Some((name, measure)) => (
            format!("{name} is wrong"),
            match measure {
                Measure::Difference => format!("error in {name}"),
                Measure::Function | Measure::Confined => format!("size of the error in {name}"),
                Measure::Density => format!("relative error in {name}"),
            },
        ),
    };
    let horizontal = Scale::over(&label, panel.errors.iter().copied(), 0.0).with_ticks(5.0);
    let mut chart = Chart::new(&title, horizontal, vertical.clone(), Room::for_labels(names));
    chart.level(0.0);
    chart.upright(0.0);
    // The solid line goes underneath, so that dashed ones show where they coincide with it.
    for (index, (name, curve)) in names.iter().zip(&panel.curves).enumerate().rev() {
        let (points, pen) = (points(&panel.errors, curve), pen(index, names.len()));
        chart.line(&points, pen, name);
        chart.label(&points, pen, name);
    }
    chart.finish()
}

/// How to read the figure, as far as it applies to these panels.
fn guide(bias: &Bias) -> String {
    let panels = &bias.targets[0].panels;
    let has = |wanted: &[Measure]| {
        panels.iter().flat_map(|panel| &panel.nuisance).any(|own| wanted.contains(&own.1))
    };
    let curves = || bias.targets.iter().flat_map(|own| &own.panels).flat_map(|own| &own.curves);
    let sentences = [
        (
            true,
            "An orthogonal equation is flat at the centre, so a small error costs it nothing to first order. A line that slopes there passes the error on to the estimate.",
        ),
        (
            has(&[Measure::Function, Measure::Confined, Measure::Density]),
            "An error in a function is measured by its root mean square. For a sloped line it has the worst smooth shape, which the flat lines then share.",
        ),
        (
            has(&[Measure::Confined, Measure::Density]),
            "Large errors are squeezed, to keep a function inside its set and a density a density.",
        ),
        (
            panels.len() > 1,
            "In the last panel the errors of the others come together, so that their products show.",
        ),
        (
            bias.has_derived,
            "Whatever the derived score uses beyond the declared nuisances stays at its true value.",
        ),
        (curves().flatten().any(|x| x.is_nan()), "A line stops where no root was found."),
    ];
    sentences.iter().filter(|own| own.0).map(|own| own.1).collect::<Vec<_>>().join(" ")
}

impl Report {
    pub(super) fn bias(&mut self, bias: &Bias) {
        self.heading("Bias when a nuisance is wrong");
        let charts = |target: &Target| -> Vec<String> {
            let values = target.panels.iter().flat_map(|panel| panel.curves.concat());
            let values = values.chain([-target.least_range, target.least_range]);
            let vertical = Scale::over(&format!("bias of {}", target.name), values, 0.06);
            target.panels.iter().map(|panel| chart(panel, &bias.equations, &vertical)).collect()
        };
        let together = if bias.targets[0].panels.len() == 1 { bias.targets.len() } else { 1 };
        for (index, targets) in bias.targets.chunks(together).enumerate() {
            let names = name_list(targets.iter().map(|target| &target.name));
            let caption = match index {
                0 => format!(
                    "The bias of {names} that no amount of data removes when a wrong nuisance is plugged in, computed from the law. {}",
                    guide(bias)
                ),
                _ => format!("The same for {names}."),
            };
            self.figure(&targets.iter().flat_map(charts).collect::<Vec<_>>(), &caption);
        }
        for (count, what) in
            bias.hidden.into_iter().zip(["targets", "nuisances"]).filter(|own| own.0 > 0)
        {
            self.paragraph(&format!(
                "The {what} that matter most are shown, and {count} more are not."
            ));
        }
        if !bias.left_out.is_empty() {
            self.paragraph(&format!("There is no curve for {}.", name_list(&bias.left_out)));
        }
    }
}
