//! A minimum on a sample of the rows in; a point very near that on all of them out, from gradients alone.
//!
//! With many parameters a Hessian costs as much as dozens of gradients. The sample's stands in for it,
//! and Broyden, Fletcher, Goldfarb and Shanno's updates correct it along the way.

use super::{Domain, Effort, Problem, Solution, invert_hessian};
use crate::linalg::Vector;

const MOST_PASSES: usize = 40;

/// The best point that was reached. It is for the caller to confirm.
pub fn approach(whole: &dyn Problem, count: f64, domain: &Domain, sample: &Solution) -> Vec<f64> {
    let (free, sums, mut point) = (&domain.free, &sample.sums, sample.point.clone());
    let (inverse, flat) = invert_hessian(sums, free);
    let first = inverse * (sums.count / count);
    let products = sums.products();
    let unit = free.iter().map(|&j| products[(j, j)] / sums.derivative[(j, j)]).sum::<f64>();
    let enough = (0.3 * Effort::FULL.tolerance).powi(2) * count * unit / free.len() as f64;
    if flat.ncols() > 0 || !enough.is_normal() {
        return point;
    }
    let size = |gradient: &Vector| gradient.dot(&(&first * gradient));
    let (mut inverse, mut gradient) = (first.clone(), whole.gradient(&point).select_rows(free));
    for _ in 0..MOST_PASSES {
        let (step, mut next) = (-(&inverse * &gradient), point.clone());
        free.iter().zip(&step).for_each(|(&j, step)| next[j] += step);
        let is_inside = |&j: &usize| domain.bounds[j].0 < next[j] && next[j] < domain.bounds[j].1;
        if !free.iter().all(is_inside) || !size(&gradient).is_finite() {
            break;
        } else if size(&gradient) < enough {
            return next;
        }
        let new = whole.gradient(&next).select_rows(free);
        let change = &new - &gradient;
        let (curvature, moved) = (change.dot(&step), &inverse * &change);
        if !(curvature > 0.0 && size(&new) < size(&gradient)) {
            break;
        }
        inverse.ger((1.0 + change.dot(&moved) / curvature) / curvature, &step, &step, 1.0);
        inverse.ger(-1.0 / curvature, &moved, &step, 1.0);
        inverse.ger(-1.0 / curvature, &step, &moved, 1.0);
        (point, gradient) = (next, new);
    }
    point
}
