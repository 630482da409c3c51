//! Kinks in; a solution of the rounded problem, with ever narrower steps, out.

use super::super::explain;
use super::super::search::Search;
use super::steps::Kinks;
use crate::diagnostic::Result;
use crate::eval::System;
use crate::linalg::Matrix;
use crate::solve::{Effort, Linearised, Solution, Stop, Sums};

/// The widths shrink by this much at each stage.
const SHRINK: f64 = 4.0;
const MOST_STAGES: usize = 24;
/// So many stages may fail before the search gives up.
const MOST_FAILURES: usize = 4;
/// About how many rows the spread of a switch is judged by.
const SAMPLE: usize = 4096;

/// A solution within about a standard error of the exact one.
pub struct Near {
    pub point: Vec<f64>,
    pub widths: Vec<f64>,
    pub linear: Linearised,
    /// Of the free parameters.
    pub covariance: Matrix,
    pub steps: usize,
}

impl Kinks<'_> {
    pub fn search<'s>(&'s self, system: &'s System) -> Search<'s> {
        let (task, domain) = (self.task, self.domain);
        Search { task, system, least_squares: None, summary: None, is_unique: false, domain }
    }

    /// The inverse of the derivative, and the sandwich.
    pub fn sandwich(&self, sums: &Sums, point: &[f64]) -> (Linearised, Matrix) {
        let derivative = sums.derivative.select_columns(&self.domain.free);
        let linear = Linearised::new(&derivative, sums, &self.domain.magnitudes(point));
        let covariance = &linear.inverse * sums.products() * linear.inverse.transpose();
        (linear, covariance)
    }

    /// `first` is a consistent estimate, if there is one.
    pub fn approach(&self, first: Option<&[f64]>) -> Result<Near> {
        let rows = self.task.frame.rows();
        let share = 0.7 * (rows.count as f64).cbrt().recip();
        let mut widths = self.spreads(first.unwrap_or(&self.task.start))?;
        let (mut last, mut failures, mut steps): (Option<Near>, _, _) = (None, vec![], 0);
        for _ in 0..MOST_STAGES {
            let system = self.rounded(&widths)?;
            let search = self.search(&system);
            let effort = Effort { tolerance: 1e-4, ..Effort::ROUGH };
            let solution = (last.as_ref().map(|last| search.polish(&rows, &last.point, effort)))
                .filter(|solution| solution.stop == Stop::Solved)
                .unwrap_or_else(|| search.run(first));
            steps += solution.steps;
            let wanted: Vec<f64> =
                self.spreads(&solution.point)?.iter().map(|x| x * share).collect();
            let is_narrow = widths.iter().zip(&wanted).all(|(own, wanted)| *own <= 1.5 * wanted);
            let narrower = |(own, wanted): (&f64, f64)| wanted.clamp(own / SHRINK, *own);
            let next = widths.iter().zip(wanted).map(narrower).collect();
            if solution.stop == Stop::Solved {
                let Solution { point, sums, .. } = solution;
                let (linear, covariance) = self.sandwich(&sums, &point);
                last = Some(Near { point, widths, linear, covariance, steps });
            } else {
                failures.push(explain::failure(self.task, &system, &solution));
                // What a wide step allows says nothing if a narrow one runs off.
                last.take_if(|_| matches!(solution.stop, Stop::Boundary { .. } | Stop::Runaway(_)));
            }
            if is_narrow || failures.len() == MOST_FAILURES {
                break;
            }
            widths = next;
        }
        last.ok_or_else(|| failures.swap_remove(failures.len() - 1))
    }

    /// For each kink, the median distance of its switch from its median, or failing that from zero.
    fn spreads(&self, point: &[f64]) -> Result<Vec<f64>> {
        let median = |values: &mut [f64]| match values.len() {
            0 => f64::NAN,
            count => *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
        };
        let spread = |kink: &super::steps::Kink| {
            let columns = self.columns(&[kink.switch.clone(), kink.matters.clone()], point)?;
            let any = columns[1].iter().filter(|&&matters| matters > 0.0).count();
            let pairs = columns[0].iter().zip(&columns[1]);
            let own = pairs.filter(|(s, matters)| s.is_finite() && (any == 0 || **matters > 0.0));
            let mut values: Vec<f64> = own.map(|pair| *pair.0).step_by(any / SAMPLE | 1).collect();
            let centre = median(&mut values);
            // Rows that tie say nothing of the scale.
            let mut distances: Vec<f64> = values.iter().map(|s| (s - centre).abs()).collect();
            distances.retain(|&distance| distance > 1e-9 * centre.abs());
            let found = [median(&mut distances), centre.abs()].into_iter().find(|x| x.is_normal());
            Ok(found.unwrap_or(1.0))
        };
        self.each.iter().map(spread).collect()
    }

    /// Follows a minimum of the rounded loss until the widths are lost in rounding. There is no
    /// answer if the search loses it while they still matter.
    pub fn narrow(&self, start: &[f64], widths: &[f64]) -> Result<Option<Vec<f64>>> {
        const FACTOR: f64 = 8.0;
        let (rows, effort) = (self.task.frame.rows(), Effort { tolerance: 1e-6, ..Effort::ROUGH });
        let (mut point, mut solved) = (start.to_vec(), 0);
        for stage in 1..=10 {
            let widths: Vec<f64> = widths.iter().map(|width| width / FACTOR.powi(stage)).collect();
            let solution = self.search(&self.rounded(&widths)?).polish(&rows, &point, effort);
            match solution.stop {
                Stop::Solved => solved = stage,
                Stop::Stalled | Stop::OutOfSteps => {}
                _ => break,
            }
            point = solution.point;
        }
        Ok((solved >= 3).then_some(point))
    }
}
