//! An integral over the line and its inputs in many rows in; its values out, for the rows in which
//! Hermite's rules about the mode agree.
//!
//! Each node is run over all the rows at once, which fills the vectors. The rules and the tests are
//! those of a single row, and a row that fails them is left to be done alone.

use super::bell::{Bell, Climb, is_smooth_about, mark};
use super::inner::{FIRST_WHOLE_LEVEL, agrees, cleaned};
use super::tape::{Machine, Tape};
use crate::diagnostic::Result;
use crate::expr::{Expr, Range};
use crate::integrate::{GAUSS_LEVELS, Mark, hermite};

pub struct Batch {
    bell: Bell,
    layout: Tape,
    concave: Option<Tape>,
    /// The log weight, the weight, and its product with each body.
    terms: Tape,
    count: usize,
}

/// The log mass and the means, each with the mean size of its terms, by row.
type Sums = Vec<[Vec<f64>; 2]>;

fn ready(tape: &Tape) -> Machine {
    let mut machine = tape.machine();
    tape.set(&mut machine, &[]);
    machine
}

impl Batch {
    /// `anchored` are the log weight and the bodies, in `inputs` and the three columns of `point`.
    pub fn new(bell: &Bell, inputs: &[Expr], point: &[Expr; 3], anchored: &[Expr]) -> Result<Self> {
        let shift = Expr::local("shift", bell.variable.digest(), Range::REAL);
        let weight = (&anchored[0] + &shift).exp();
        let products = anchored[1..].iter().map(|body| body * &weight);
        let terms: Vec<Expr> =
            [anchored[0].clone(), weight.clone()].into_iter().chain(products).collect();
        let over = |exprs: &[Expr], more: &[Expr]| Tape::new(exprs, &[], &[inputs, more].concat());
        let variable = std::slice::from_ref(&bell.variable);
        Ok(Self {
            bell: bell.clone(),
            layout: over(&bell.layout, &[])?,
            concave: bell.concave.as_ref().map(|own| over(own, variable)).transpose()?,
            terms: over(&terms, &[&point[..], &[shift]].concat())?,
            count: anchored.len(),
        })
    }

    /// For each of the rows, the log mass and then the means, if they settled.
    pub fn integrate(&self, inputs: &[&[f64]], rows: usize) -> Vec<Option<Vec<f64>>> {
        let (normals, mut found) = (self.normals(inputs, rows), vec![None; rows]);
        let (means, sds): (Vec<f64>, Vec<f64>) =
            normals.iter().map(|own| own.unwrap_or((0.0, 1.0))).unzip();
        let mut open: Vec<usize> = (0..rows).filter(|&row| normals[row].is_some()).collect();
        let (mut machine, mut before) = (ready(&self.terms), Sums::new());
        for level in FIRST_WHOLE_LEVEL..GAUSS_LEVELS {
            if open.is_empty() {
                break;
            }
            let sums = self.by_rule(&mut machine, inputs, &means, &sds, level);
            open.retain(|&row| {
                let is_close = |([new, size], [old, _]): (&[Vec<f64>; 2], &[Vec<f64>; 2])| {
                    agrees(new[row], old[row], size[row], sums[0][0][row])
                };
                let is_settled = !before.is_empty() && sums.iter().zip(&before).all(is_close);
                found[row] = is_settled.then(|| sums.iter().map(|own| own[0][row]).collect());
                !is_settled && sums.iter().all(|own| own[0][row].is_finite())
            });
            before = sums;
        }
        found
    }

    fn by_rule(
        &self,
        machine: &mut Machine,
        inputs: &[&[f64]],
        means: &[f64],
        sds: &[f64],
        level: usize,
    ) -> Sums {
        let (rows, rule) = (means.len(), hermite(level, 0.0, 1.0));
        let (zeros, mut offsets, mut shifts) = (vec![0.0; rows], vec![0.0; rows], vec![0.0; rows]);
        let run = |machine: &mut Machine, offsets: &[f64], shifts: &[f64]| {
            self.terms.run(machine, &[inputs, &[means, offsets, &zeros, shifts]].concat(), 0..rows)
        };
        run(machine, &offsets, &shifts);
        let tops = self.terms.output(machine, 0)[..rows].to_vec();
        let mut sums: Sums = vec![[zeros.clone(), zeros.clone()]; self.count];
        for (node, log_weight) in rule.log_weight.iter().enumerate() {
            let z = rule.points.value(node);
            offsets.iter_mut().zip(sds).for_each(|(offset, sd)| *offset = z * sd);
            shifts.iter_mut().zip(&tops).for_each(|(shift, top)| *shift = log_weight - top);
            run(machine, &offsets, &shifts);
            for (k, [sum, size]) in sums.iter_mut().enumerate() {
                for ((sum, size), term) in
                    sum.iter_mut().zip(size).zip(self.terms.output(machine, k + 1))
                {
                    (*sum, *size) = (*sum + term, *size + term.abs());
                }
            }
        }
        for row in 0..rows {
            let mass = sums[0][0][row];
            (sums[0][0][row], sums[0][1][row]) = (tops[row] + (mass * sds[row]).ln(), 1.0);
            for [sum, size] in &mut sums[1..] {
                (sum[row], size[row]) = (cleaned(sum[row], size[row]) / mass, size[row] / mass);
            }
        }
        sums
    }

    /// Each row's mode and scale, where nothing sharp is near enough to spoil a rule about them.
    fn normals(&self, inputs: &[&[f64]], rows: usize) -> Vec<Option<(f64, f64)>> {
        let mut machine = ready(&self.layout);
        self.layout.run(&mut machine, inputs, 0..rows);
        let at = |k: usize, row: usize| self.layout.output(&machine, k)[row];
        let first = if self.concave.is_some() { 0 } else { 2 };
        let marks = |row: usize| -> Vec<Mark> {
            let of = |(&kind, k)| mark(at(k, row), at(k + 1, row), kind);
            let all = self.bell.kinds.iter().zip((first..).step_by(2)).map(of);
            all.filter(|own| own.at.is_finite()).collect()
        };
        let marks: Vec<Vec<Mark>> = (0..rows).map(marks).collect();
        let normals: Vec<Option<(f64, f64)>> = match &self.concave {
            None => (0..rows).map(|row| Some((at(0, row), at(1, row).sqrt().recip()))).collect(),
            Some(tape) => {
                let (mut machine, mut climbs): (_, Vec<Climb>) =
                    (ready(tape), marks.iter().map(|own| Climb::from(own)).collect());
                while climbs.iter().any(|climb| climb.next().is_some()) {
                    let points: Vec<f64> =
                        climbs.iter().map(|own| own.next().unwrap_or(0.0)).collect();
                    tape.run(&mut machine, &[inputs, &[&points]].concat(), 0..rows);
                    for (row, climb) in climbs.iter_mut().enumerate() {
                        climb.see([0, 1, 2].map(|k| tape.output(&machine, k)[row]));
                    }
                }
                climbs.iter().map(Climb::mode).collect()
            }
        };
        let suits = |(normal, marks): (Option<(f64, f64)>, &Vec<Mark>)| {
            normal.filter(|&(mean, sd)| {
                (mean + sd).is_finite() && sd > 0.0 && is_smooth_about(marks, mean, sd)
            })
        };
        normals.into_iter().zip(&marks).map(suits).collect()
    }
}
