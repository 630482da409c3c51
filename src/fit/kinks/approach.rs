//! Kinks in; a solution of the rounded problem, with ever narrower steps, out.

use std::ops::Range;

use super::super::explain;
use super::super::search::Search;
use super::steps::{Kink, Kinks};
use crate::diagnostic::Result;
use crate::eval::System;
use crate::linalg::Matrix;
use crate::solve::{Effort, Linearised, Solution, Stop, Sums};

/// The widths shrink by this much at each stage.
const SHRINK: f64 = 4.0;
/// So many stages may fail before the search gives up.
const MOST_FAILURES: usize = 4;
/// By how much the spread of a switch may grow in a search.
const FARTHEST: f64 = 100.0;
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
        let straight = if first.is_none() { self.straight_root()? } else { None };
        let first = first.or(straight.as_deref());
        let mut widths = self.spreads(first.unwrap_or(&self.task.start))?;
        let first_spreads = widths.clone();
        // Where most rows tie, the spread shrinks with the width for ever.
        let floors: Vec<f64> = widths.iter().map(|width| 1e-7 * width).collect();
        let (mut last, mut failures, mut steps): (Option<Near>, _, _) = (None, vec![], 0);
        loop {
            let system = self.rounded(&widths)?;
            let search = self.search(&system);
            let effort = Effort { tolerance: 1e-4, ..Effort::ROUGH };
            let polished = last.as_ref().map(|last| search.polish(&rows, &last.point, effort));
            let solution = match polished.map(|own| self.judged(own, &first_spreads)).transpose()? {
                Some(solution) if solution.stop == Stop::Solved => solution,
                _ => self.judged(search.run(first), &first_spreads)?,
            };
            steps += solution.steps;
            let reached = match &last {
                Some(last) if solution.stop != Stop::Solved => &last.point,
                _ => &solution.point,
            };
            let wanted: Vec<f64> = self
                .spreads(reached)?
                .iter()
                .zip(&floors)
                .map(|(x, floor)| floor.max(x * share))
                .collect();
            let is_narrow = widths.iter().zip(&wanted).all(|(own, wanted)| *own <= 1.5 * wanted);
            let narrower = |(own, wanted): (&f64, f64)| wanted.max(own / SHRINK).min(*own);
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

    /// Far enough out, bounded equations stop changing, and a search takes that for a solution. Its
    /// rows then lie vastly further from their switches than they did at first.
    pub fn judged(&self, solution: Solution, first_spreads: &[f64]) -> Result<Solution> {
        if self.summand.is_gradient || solution.stop != Stop::Solved {
            return Ok(solution);
        }
        let spreads = self.spreads(&solution.point)?;
        let is_lost = spreads.iter().zip(first_spreads).any(|(now, first)| *now > FARTHEST * first);
        Ok(if is_lost { Solution { stop: Stop::Stalled, ..solution } } else { solution })
    }

    /// The root with a straight line for each step, if that makes the equations linear. It is found
    /// from anywhere, whereas bounded equations are nearly flat far from their root.
    fn straight_root(&self) -> Result<Option<Vec<f64>>> {
        let mut found: Option<Vec<f64>> = None;
        for _ in (0..3).filter(|_| !self.summand.is_gradient) {
            let start = found.as_ref().unwrap_or(&self.task.start);
            let widths = self.spreads(start)?;
            let system = self.compile(self.equations(|k, s| s / (4.0 * widths[k]) + 0.5))?;
            let rows = self.task.frame.rows();
            match system
                .is_linear()
                .then(|| self.search(&system).polish(&rows, start, Effort::ROUGH))
            {
                Some(Solution { stop: Stop::Solved, point, .. }) => found = Some(point),
                _ => break,
            }
        }
        Ok(found)
    }

    /// For each kink, the median distance of its switch from its median, or failing that from zero.
    pub fn spreads(&self, point: &[f64]) -> Result<Vec<f64>> {
        let median = |values: &mut [f64]| match values.len() {
            0 => f64::NAN,
            count => *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
        };
        let spread = |kink: &Kink| {
            let columns = self.columns(&[kink.switch.clone(), kink.matters.clone()], point)?;
            let any = columns[1].iter().filter(|&&matters| matters > 0.0).count();
            let pairs = columns[0].iter().zip(&columns[1]);
            let own = pairs.filter(|(s, matters)| s.is_finite() && (any == 0 || **matters > 0.0));
            let mut values: Vec<f64> =
                own.map(|pair| *pair.0).step_by((any / SAMPLE) | 1).collect();
            let centre = median(&mut values);
            // Rows that tie say nothing of the scale.
            let mut distances: Vec<f64> = values.iter().map(|s| (s - centre).abs()).collect();
            distances.retain(|&distance| distance > 1e-9 * centre.abs());
            let found = [median(&mut distances), centre.abs()].into_iter().find(|x| x.is_normal());
            Ok(found.unwrap_or(1.0))
        };
        self.each.iter().map(spread).collect()
    }

    /// Follows a minimum of the rounded loss through some of the stages that divide `widths` by 8.
    /// Also says whether any of them converged, since the last are lost in rounding.
    pub fn narrow(
        &self,
        start: &[f64],
        widths: &[f64],
        stages: Range<i32>,
    ) -> Result<(Vec<f64>, bool)> {
        let effort = Effort { tolerance: 1e-6, most_steps: 80, ..Effort::FULL };
        let (mut point, mut is_solved) = (start.to_vec(), false);
        for stage in stages {
            let widths: Vec<f64> = widths.iter().map(|width| width / 8_f64.powi(stage)).collect();
            let rows = self.task.frame.rows();
            let solution = self.search(&self.rounded(&widths)?).polish(&rows, &point, effort);
            match solution.stop {
                Stop::Solved => is_solved = true,
                Stop::Stalled | Stop::OutOfSteps => {}
                _ => break,
            }
            point = solution.point;
        }
        Ok((point, is_solved))
    }
}
