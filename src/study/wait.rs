//! A hazard and the columns drawn before it in; the event indicators and the times out.
//!
//! The event comes when the cumulative hazard reaches an exponential draw. Newton's method finds
//! that time on log scales, where a power of time is a straight line.

use super::named::exponential;
use super::sampler::{Rng, evaluate};
use crate::diagnostic::{Error, Result, Span};
use crate::eval::Tape;
use crate::expr::{Expr, Set};
use crate::law::{Stage, World};
use crate::model::Factor;

/// The logs of the shortest and the longest wait that is looked for.
const REACH: f64 = 690.0;
const MOST_STEPS: usize = 200;

pub struct Wait {
    /// Whether the row exists, when it enters, and when it is censored.
    window: Tape,
    /// The logs of the cumulative hazard and of the hazard, at the time in the last column.
    hazards: Tape,
    span: Span,
}

/// One row's search, in the log of the time since entry.
struct Search {
    row: usize,
    goal: f64,
    at: f64,
    low: f64,
    high: f64,
}

impl Wait {
    pub fn new(
        world: &World,
        factor: &Factor,
        [event, time]: [&Stage; 2],
        drawn: &[Expr],
    ) -> Result<Self> {
        let exists = event.unless.as_ref().map_or(1.0.into(), |unless| unless.0.clone());
        let (ends, time) = (time.set.ends(), &time.variable);
        let cumulative = factor.log_density.log_mass(time, &Set::interval(&ends[0], time));
        let hazards = world.frozen(&Expr::concat(vec![cumulative, factor.log_density.clone()]))?;
        Ok(Self {
            window: Tape::new(&[vec![exists], ends].concat(), &[], drawn)?,
            hazards: Tape::new(&hazards, &[], &[drawn, std::slice::from_ref(time)].concat())?,
            span: factor.span.clone(),
        })
    }

    pub fn columns(
        &self,
        earlier: &[Vec<f64>],
        count: usize,
        rng: &mut Rng,
    ) -> Result<[Vec<f64>; 2]> {
        let window = evaluate(&self.window, earlier, count);
        let (entry, censoring) = (&window[1], &window[2]);
        let (mut event, mut time) = (vec![0.0; count], censoring.clone());
        let start = |row: usize| {
            let high = (censoring[row] - entry[row]).ln();
            let at = if high.is_finite() { high } else { 0.0 };
            Search { row, goal: exponential(rng).ln(), at, low: -REACH, high: high.min(REACH) }
        };
        let exists = |row: &usize| window[0][*row] != 0.0;
        if (0..count).filter(exists).any(|row| censoring[row] <= entry[row]) {
            return Err(Error::input("some rows are censored before they enter").at(&self.span));
        }
        let mut open: Vec<Search> = (0..count).filter(exists).map(start).collect();
        for step in 0..MOST_STEPS {
            let gather = |all: &Vec<f64>| open.iter().map(|own| all[own.row]).collect();
            let mut columns: Vec<Vec<f64>> = earlier.iter().map(gather).collect();
            columns.push(open.iter().map(|own| entry[own.row] + own.at.exp()).collect());
            let hazards = evaluate(&self.hazards, &columns, open.len());
            let mut unsettled = vec![];
            for (k, mut own) in open.into_iter().enumerate() {
                let (row, cumulative, hazard) = (own.row, hazards[0][k], hazards[1][k]);
                if cumulative.is_nan() || hazard.is_nan() {
                    let message =
                        "this hazard is negative or not a number in some of the rows drawn";
                    return Err(Error::input(message).at(&self.span));
                } else if step == 0 && censoring[row].is_finite() && cumulative <= own.goal {
                    continue;
                } else if !own.advance(cumulative, hazard) {
                    unsettled.push(own);
                } else if own.at.abs() < REACH - 1.0 {
                    (event[row], time[row]) =
                        (1.0, (entry[row] + own.at.exp()).max(entry[row].next_up()));
                } else {
                    return Err(self.endless());
                }
            }
            open = unsettled;
            if open.is_empty() {
                return Ok([event, time]);
            }
        }
        Err(self.endless())
    }

    fn endless(&self) -> Error {
        Error::refusal("in some rows this hazard gives no time: its integral stays small, or is infinite at once")
            .at(&self.span)
            .help("if some never have the event, end their follow-up in the `truth`, as in `censoring = 5`")
    }
}

impl Search {
    /// Takes a step from the logs of the two hazards at the present time, and says if it was the last.
    fn advance(&mut self, cumulative: f64, hazard: f64) -> bool {
        let miss = cumulative - self.goal;
        *(if miss > 0.0 { &mut self.high } else { &mut self.low }) = self.at;
        let step = -miss / (self.at + hazard - cumulative).exp();
        if miss.abs() < 1e-9 && step.abs() < 1e-6 {
            self.at += step;
            return true;
        }
        // Far steps are taken gradually, as the hazard may not be computable much beyond the answer.
        let limit = 4.0 + self.at.abs();
        let (next, middle) = (self.at + step, self.low.midpoint(self.high));
        let margin = 0.01 * (self.high - self.low).min(step.abs());
        let next =
            if next > self.low + margin && next < self.high - margin { next } else { middle };
        self.at = next.clamp(self.at - limit, self.at + limit);
        self.high - self.low < 1e-11
    }
}
