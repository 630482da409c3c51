//! Risk sets and a log relative risk in; minus the log partial likelihood and its derivatives out.
//!
//! One pass sums the risks at each event time, which gives the baseline's steps. With those held
//! still the rows are Poisson counts, whose sums a [`System`] takes; profiling then removes the
//! square of each risk set's mean slope from the Hessian.

use std::ops::Range;

use rayon::prelude::*;

use super::Ties;
use super::risk_sets::{RiskSets, Slot};
use super::spans::{Spans, add};
use crate::diagnostic::Result;
use crate::eval::{BLOCK, Inputs, Rows, Summand, System, Tape, gradient};
use crate::expr::{self, Expr};
use crate::linalg::{Matrix, Vector};
use crate::solve::Sums;

pub struct Partial {
    /// The risk, and then the slope of its log in each parameter.
    risks: Tape,
    /// Its last two columns are each row's cumulative baseline and its events.
    pub counts: System,
    /// One more than the number of parameters.
    width: usize,
    ties: Ties,
    /// The column of the time, if the risk depends on it.
    time: Option<usize>,
    /// The column of the sampling weights, if there are any.
    weight: Option<usize>,
}

/// The sums at one point.
#[derive(Clone)]
pub struct Pass {
    pub sums: Sums,
    /// The Hessian's diagonal before profiling, against which its rounding is measured.
    pub unprofiled: Vector,
}

impl Pass {
    fn empty(size: usize, sets: &RiskSets) -> Self {
        let (equations, derivative) = (Vector::zeros(size), Matrix::zeros(size, size));
        let count = sets.sources.len() as f64;
        let sums = Sums { count, value: 0.0, equations, derivative, products: None };
        Self { sums, unprofiled: Vector::zeros(size) }
    }
}

/// For each slot a vector of a number and its product with the slopes, apart for the rows that
/// have an event there and for the others at risk.
struct BySlot {
    events: Vec<f64>,
    others: Vec<f64>,
}

/// What the baseline's steps come to.
struct Steps {
    /// The step that a row meets, and the step times the mean slope.
    steps: BySlot,
    /// The mean slope that an event is compared with, after an unused first entry.
    centres: Vec<f64>,
    log_totals: f64,
    squared_means: Matrix,
}

impl Partial {
    pub fn new(
        log_risk: &Expr,
        inputs: &Inputs,
        size: usize,
        ties: Ties,
        time: &Expr,
        weight: &Expr,
    ) -> Result<Self> {
        let parameters = &inputs.uniforms[..size];
        let mut outputs = vec![Expr::from(0.0); 1 + size];
        outputs[0] = log_risk.exp() * weight;
        for block in gradient(log_risk, parameters) {
            for (feature, place) in block.features.iter().zip(block.places) {
                outputs[1 + place] = &outputs[1 + place] + &block.scalar * feature;
            }
        }
        let risks = Tape::new(&outputs, &inputs.uniforms, &inputs.columns)?;
        let time = inputs.columns.iter().position(|own| own == time);
        let [exposure, events] = [0, 1].map(|k| Expr::local("count", k, expr::Range::REAL));
        let poisson =
            Summand::objective(log_risk.exp() * &exposure - &events * log_risk, parameters);
        let poisson = Summand { weight: weight.clone(), ..poisson };
        let weight = inputs.columns.iter().position(|own| own == weight);
        let columns = [&inputs.columns[..], &[exposure, events]].concat();
        let counts = System::new(poisson, &Inputs { columns, ..inputs.clone() }, size)?;
        Ok(Self { risks, counts, width: 1 + size, ties, time, weight })
    }

    /// The products are those of the rows' score residuals.
    pub fn pass(&self, sets: &RiskSets, uniforms: &[f64], with_products: bool) -> Pass {
        let mut pass = Pass::empty(self.width - 1, sets);
        let square = |residuals: Matrix| &residuals * residuals.transpose();
        if self.time.is_none() {
            let steps = self.add_sums(sets, uniforms, &mut pass);
            pass.sums.products = with_products
                .then(|| self.residuals(sets, uniforms, &steps, square).into_iter().sum());
        } else {
            let by_row = self.by_row(sets, uniforms, &mut pass, with_products);
            pass.sums.products = with_products.then(|| square(by_row));
        }
        pass
    }

    /// The weighted score residuals, with a column for each row.
    pub fn scores(&self, sets: &RiskSets, uniforms: &[f64]) -> Matrix {
        self.by_row(sets, uniforms, &mut Pass::empty(self.width - 1, sets), true)
    }

    /// Adds to the sums, and returns the residuals if they are `wanted`.
    fn by_row(&self, sets: &RiskSets, uniforms: &[f64], pass: &mut Pass, wanted: bool) -> Matrix {
        let size = self.width - 1;
        let mut by_row = Matrix::zeros(size, if wanted { sets.sources.len() } else { 0 });
        let mut add_batch = |batch: &RiskSets, place: &dyn Fn(usize) -> usize| {
            let steps = self.add_sums(batch, uniforms, pass);
            if wanted {
                let parts = self.residuals(batch, uniforms, &steps, |part| part);
                let residuals = parts.iter().flat_map(|part| part.as_slice().chunks(size));
                for (row, residual) in residuals.enumerate() {
                    add(&mut by_row.as_mut_slice()[place(row) * size..], residual, 1.0);
                }
            }
        };
        match self.time {
            None => add_batch(sets, &|row| row),
            Some(time) => {
                sets.copies(time).for_each(|own| add_batch(&own, &|row| own.sources[row] as usize))
            }
        }
        by_row
    }

    /// The total weight of a slot's events.
    fn weight_of(&self, sets: &RiskSets, slot: &Slot) -> f64 {
        let of =
            |column: usize| sets.columns[column][slot.rows.start..][..slot.events].iter().sum();
        self.weight.map_or(slot.events as f64, of)
    }

    fn add_sums(&self, sets: &RiskSets, uniforms: &[f64], pass: &mut Pass) -> Steps {
        let steps = self.steps(sets, self.totals(sets, uniforms));
        let (met, count) = (Met::new(sets, &steps.steps, self.width, 1), sets.sources.len());
        let (mut exposure, mut events) = (vec![0.0; count], vec![0.0; count]);
        for (k, slot) in sets.slots.iter().enumerate() {
            let split = slot.rows.start + slot.events;
            events[slot.rows.start..split].fill(1.0);
            for (rows, is_event) in [(slot.rows.start..split, true), (split..slot.rows.end, false)]
            {
                let alike = if sets.firsts.is_some() { 1 } else { rows.len().max(1) };
                for (run, row) in exposure[rows.clone()].chunks_mut(alike).zip(rows) {
                    met.sum(row, k, is_event, &mut run[..1]);
                    let shared = run[0];
                    run.fill(shared);
                }
            }
        }
        let columns: Vec<&Vec<f64>> = sets.columns.iter().chain([&exposure, &events]).collect();
        let sums = self.counts.sums(uniforms, &Rows::new(&columns, count), false);
        // The expected counts add up to the observed ones.
        let observed: f64 = sets.slots.iter().map(|slot| self.weight_of(sets, slot)).sum();
        pass.sums.value += sums.value - observed + steps.log_totals;
        pass.sums.equations += sums.equations;
        pass.unprofiled += sums.derivative.diagonal();
        pass.sums.derivative += sums.derivative - &steps.squared_means;
        steps
    }

    /// Calls `visit` with each row of some slots, its slot, whether it is an event, and the outputs.
    fn each_row(
        &self,
        sets: &RiskSets,
        slots: Range<usize>,
        uniforms: &[f64],
        mut visit: impl FnMut(usize, usize, bool, &[f64]),
    ) {
        let (rows, mut k) = (sets.rows_of(&slots), slots.start);
        let columns: Vec<&[f64]> = sets.columns.iter().map(Vec::as_slice).collect();
        let (mut machine, mut by_row) = (self.risks.machine(), vec![0.0; BLOCK * self.width]);
        self.risks.set(&mut machine, uniforms);
        for start in rows.clone().step_by(BLOCK) {
            let block = start..rows.end.min(start + BLOCK);
            self.risks.run(&mut machine, &columns, block.clone());
            for j in 0..self.width {
                let cells = by_row.chunks_exact_mut(self.width).zip(self.risks.output(&machine, j));
                cells.for_each(|(row, value)| row[j] = *value);
            }
            for (row, outputs) in block.zip(by_row.chunks_exact(self.width)) {
                k += usize::from(row == sets.slots[k].rows.end);
                visit(row, k, row < sets.slots[k].rows.start + sets.slots[k].events, outputs);
            }
        }
    }

    /// The sums of the risks.
    fn totals(&self, sets: &RiskSets, uniforms: &[f64]) -> BySlot {
        let (width, length) = (self.width, sets.slots.len());
        let add_row = |sum: &mut [f64], outputs: &[f64]| {
            sum[0] += outputs[0];
            add(&mut sum[1..], &outputs[1..], outputs[0]);
        };
        let mut events = vec![0.0; length * width];
        if let Some(firsts) = &sets.firsts {
            let (mut spans, mut term) = (Spans::zeros(length, width), vec![0.0; width]);
            self.each_row(sets, 0..length, uniforms, |row, k, is_event, outputs| {
                term.fill(0.0);
                add_row(&mut term, outputs);
                spans.spread(firsts[row] as usize..k + usize::from(!is_event), &term);
                if is_event {
                    add(&mut events[k * width..], &term, 1.0);
                }
            });
            return BySlot { events, others: spans.into_totals() };
        }
        let mut others = vec![0.0; length * width];
        let (mut rest, mut shares) = ([&mut others[..], &mut events[..]], vec![]);
        for slots in sets.shares() {
            let take = |rest| <[f64]>::split_off_mut(rest, ..slots.len() * width);
            shares.push((slots.clone(), rest.each_mut().map(take).map(Option::unwrap_or_default)));
        }
        shares.into_par_iter().for_each(|(slots, sums)| {
            self.each_row(sets, slots.clone(), uniforms, |_, k, is_event, outputs| {
                add_row(&mut sums[usize::from(is_event)][(k - slots.start) * width..], outputs);
            });
        });
        for k in (1..length).rev().filter(|&k| !sets.slots[k].opens_stratum) {
            for j in k * width..(k + 1) * width {
                others[j - width] += others[j] + events[j];
            }
        }
        BySlot { events, others }
    }

    /// Turns the totals into the steps, in place.
    fn steps(&self, sets: &RiskSets, mut totals: BySlot) -> Steps {
        let (width, size) = (self.width, self.width - 1);
        let (mut centres, mut log_totals) = (vec![0.0; totals.events.len()], 0.0);
        let mut squared_means = Matrix::zeros(size, size);
        let sums = totals.events.chunks_mut(width).zip(totals.others.chunks_mut(width));
        for ((slot, (events, others)), centre) in
            sets.slots.iter().zip(sums).zip(centres.chunks_mut(width))
        {
            let (total, count) = (events[0] + others[0], slot.events as f64);
            let scale = total.recip();
            events.iter_mut().chain(others.iter_mut()).for_each(|sum| *sum *= scale);
            // Sums over the events of `1/left` and `1/left^2`, times powers of the share that stays.
            let (mut first, mut second) = ([count; 2], [count; 3]);
            let mut logs = count * total.ln();
            if self.ties == Ties::Efron {
                (first, second) = ([1.0; 2], [1.0; 3]);
                for stays in (1..slot.events).map(|k| k as f64 / count) {
                    let left = others[0] + stays * events[0];
                    logs += left.ln();
                    add(&mut first, &[1.0, stays], left.recip());
                    add(&mut second, &[1.0, stays, stays * stays], left.recip().powi(2));
                }
            }
            // Each of the tied events counts with their mean weight.
            let weight = self.weight_of(sets, slot);
            first
                .iter_mut()
                .chain(&mut second)
                .chain([&mut logs])
                .for_each(|x| *x *= weight / count);
            log_totals += logs;
            for (j, column) in (1..width).zip(squared_means.as_mut_slice().chunks_mut(size)) {
                centre[j] = (first[0] * others[j] + first[1] * events[j]) / weight;
                let of_others = second[0] * others[j] + second[1] * events[j];
                let of_events = second[1] * others[j] + second[2] * events[j];
                add(&mut column[j - 1..], &others[j..], of_others);
                add(&mut column[j - 1..], &events[j..], of_events);
                (others[j], events[j]) = (of_others * scale, of_events * scale);
            }
            (others[0], events[0]) = (first[0] * scale, first[1] * scale);
        }
        squared_means.fill_upper_triangle_with_lower_triangle();
        Steps { steps: totals, centres, log_totals, squared_means }
    }

    /// `finish` takes the score residuals of one share of the rows, with a column for each row.
    fn residuals<T: Send>(
        &self,
        sets: &RiskSets,
        uniforms: &[f64],
        steps: &Steps,
        finish: impl Fn(Matrix) -> T + Sync,
    ) -> Vec<T> {
        let width = self.width;
        let met = Met::new(sets, &steps.steps, width, width);
        let weights = self.weight.map(|column| &sets.columns[column]);
        let of_share = |slots: Range<usize>| {
            let count = sets.rows_of(&slots).len();
            let (mut all, mut sum) = (Vec::with_capacity(count * (width - 1)), vec![0.0; width]);
            self.each_row(sets, slots, uniforms, |row, k, is_event, outputs| {
                met.sum(row, k, is_event, &mut sum);
                let (risk, event) =
                    (outputs[0], f64::from(is_event) * weights.map_or(1.0, |own| own[row]));
                let centre = &steps.centres[k * width..];
                all.extend((1..width).map(|j| {
                    event * (outputs[j] - centre[j]) - risk * (sum[0] * outputs[j] - sum[j])
                }));
            });
            finish(Matrix::from_vec(width - 1, count, all))
        };
        sets.shares().into_par_iter().map(of_share).collect()
    }
}

/// The sum of the first few entries of the steps that a row meets while it is at risk.
struct Met<'a> {
    steps: &'a BySlot,
    width: usize,
    earlier: Earlier<'a>,
}

enum Earlier<'a> {
    /// For each slot, the sum over those before it in its stratum.
    FromStart(Vec<f64>),
    FromEntry(Spans, &'a [u32]),
}

impl<'a> Met<'a> {
    fn new(sets: &'a RiskSets, steps: &'a BySlot, width: usize, wanted: usize) -> Self {
        let each = steps.others.chunks(width).map(|step| &step[..wanted]);
        let earlier = match &sets.firsts {
            Some(firsts) => {
                let steps: Vec<f64> = each.flatten().copied().collect();
                Earlier::FromEntry(Spans::over(&steps, wanted), firsts)
            }
            None => {
                let (mut all, mut running) = (vec![], vec![0.0; wanted]);
                for (slot, step) in sets.slots.iter().zip(each) {
                    if slot.opens_stratum {
                        running.fill(0.0);
                    }
                    all.extend_from_slice(&running);
                    add(&mut running, step, 1.0);
                }
                Earlier::FromStart(all)
            }
        };
        Self { steps, width, earlier }
    }

    fn sum(&self, row: usize, slot: usize, is_event: bool, sum: &mut [f64]) {
        let last = if is_event { &self.steps.events } else { &self.steps.others };
        sum.copy_from_slice(&last[slot * self.width..][..sum.len()]);
        match &self.earlier {
            Earlier::FromStart(all) => add(sum, &all[slot * sum.len()..], 1.0),
            Earlier::FromEntry(spans, firsts) => spans.collect(firsts[row] as usize..slot, sum),
        }
    }
}
