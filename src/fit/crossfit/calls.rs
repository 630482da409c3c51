//! Scalars that call unknown functions in; the same with each call replaced out.
//!
//! A learned function becomes columns of predictions. It follows the parameters to first order:
//! through its arguments, and through the regressions that profile it out.

use std::rc::Rc;

use super::recipe::Link;
use super::sheet::Sheet;
pub use crate::derive::plan::calls::{apply, density_ratio, is_scale_free, orders, replace_calls};
use crate::diagnostic::Result;
use crate::expr::{Binary, Expr, Map, Rewriter};
use crate::learn::{Predictor, Term};

/// A function as it was learned.
pub struct Function {
    /// Its call at the rows' own arguments.
    pub name: Expr,
    pub link: Link,
    pub predictor: Rc<Predictor>,
    /// The predictions, before the link, are kept between these.
    pub bounds: [f64; 2],
    /// For the score of a symmetric density.
    pub is_odd: bool,
    /// Places of parameters, each with how fast the function falls as it grows.
    pub slopes: Vec<(usize, Rc<Predictor>)>,
}

/// The terms whose sum is a derivative at some arguments, by central differences.
pub fn differences(arguments: Vec<Vec<f64>>, orders: &[u8], coefficient: Vec<f64>) -> Vec<Term> {
    let steps: Vec<f64> = arguments
        .iter()
        .zip(orders)
        .map(|(x, &order)| if order > 0 { 1e-3 * spread(x) } else { 0.0 })
        .collect();
    let mut terms = vec![Term { coefficient, arguments }];
    for (j, &order) in orders.iter().enumerate() {
        let shifted = |term: &Term, step: f64| {
            let mut arguments = term.arguments.clone();
            arguments[j].iter_mut().for_each(|x| *x += step);
            Term {
                coefficient: term.coefficient.iter().map(|c| c / (2.0 * step)).collect(),
                arguments,
            }
        };
        for _ in 0..order {
            terms = terms
                .iter()
                .flat_map(|term| [steps[j], -steps[j]].map(|step| shifted(term, step)))
                .collect();
        }
    }
    terms
}

/// A typical distance between values, which outliers do not move.
pub fn spread(values: &[f64]) -> f64 {
    let mut sample: Vec<f64> =
        values.iter().step_by(values.len().div_ceil(1024)).copied().collect();
    sample.sort_unstable_by(f64::total_cmp);
    let between = |tail: usize| sample[sample.len() - 1 - tail] - sample[tail];
    [between(sample.len() / 4) / 1.35, between(0) / 2.0]
        .into_iter()
        .find(|&x| x > 0.0)
        .unwrap_or(1.0)
}

impl Function {
    /// A call whose arguments hold no further calls, in terms of new columns.
    pub fn in_columns(&self, sheet: &mut Sheet, call: &Expr, own: &[Expr]) -> Result<Expr> {
        let is_plain = orders(call).iter().all(|&order| order == 0);
        let is_moving = call.args().iter().any(Expr::has_parameters);
        let is_own = is_plain && !is_moving && call.args() == own;
        let arguments = if is_own { vec![] } else { sheet.evaluate(call.args())? };
        let at = |predictor: &Predictor| match is_own {
            true => predictor.held_out.clone(),
            false => predictor.predict(&arguments),
        };
        let mut value = if is_plain && !self.is_odd {
            let mut index = sheet.add(self.bounded(at(&self.predictor)));
            for (place, slope) in &self.slopes {
                let step = &sheet.task.parameters()[*place] - sheet.point[*place];
                index = index - step * sheet.add(at(slope));
            }
            self.link.of(&index)
        } else {
            sheet.add(self.derivative(&arguments, orders(call)))
        };
        for (j, argument) in call.args().iter().enumerate().filter(|pair| pair.1.has_parameters()) {
            let mut orders = orders(call).to_vec();
            orders[j] += 1;
            let slope = sheet.add(self.derivative(&arguments, &orders));
            value = value + slope * argument.binary(Binary::Sub, sheet.add(arguments[j].clone()));
        }
        Ok(value)
    }

    fn bounded(&self, mut predictions: Vec<f64>) -> Vec<f64> {
        predictions.iter_mut().for_each(|x| *x = x.clamp(self.bounds[0], self.bounds[1]));
        predictions
    }

    fn derivative(&self, arguments: &[Vec<f64>], orders: &[u8]) -> Vec<f64> {
        let mut sums = vec![0.0; self.predictor.held_out.len()];
        for mut term in differences(arguments.to_vec(), orders, vec![1.0; sums.len()]) {
            let mut values = self.bounded(self.predictor.predict(&term.arguments));
            if self.is_odd {
                term.arguments[0].iter_mut().for_each(|x| *x = -*x);
                let mirrored = self.predictor.predict(&term.arguments);
                values
                    .iter_mut()
                    .zip(mirrored)
                    .for_each(|(x, mirrored)| *x = (*x - mirrored) / 2.0);
            }
            for ((sum, value), coefficient) in sums.iter_mut().zip(values).zip(term.coefficient) {
                *sum += coefficient * self.link.value(value);
            }
        }
        sums
    }
}

/// The functions and constants that have been learned so far.
#[derive(Default)]
pub struct Known {
    pub functions: Vec<Function>,
    /// What each constant, and each call that has been met, comes to.
    pub values: Map<Expr>,
}

impl Known {
    pub fn fill(&mut self, sheet: &mut Sheet, expr: &Expr) -> Result<Expr> {
        let constants = self.values.iter().filter(|pair| pair.0.callee().is_none());
        let expr =
            Rewriter::replacing(constants.map(|(a, b)| (a.clone(), b.clone()))).substitute(expr);
        replace_calls(&expr, |call| {
            let Some(function) =
                self.functions.iter().find(|own| own.name.callee() == call.callee())
            else {
                return Ok(None);
            };
            if !self.values.contains_key(call) {
                self.values
                    .insert(call.clone(), function.in_columns(sheet, call, function.name.args())?);
            }
            Ok(self.values.get(call).cloned())
        })
    }

    pub fn fill_all(&mut self, sheet: &mut Sheet, exprs: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.fill(sheet, expr)).collect()
    }
}
