//! A solution in; equations whose derivative counts the steps by a kernel out.
//!
//! This is Powell's estimate with a normal kernel, whose width shrinks as the cube root of the rows,
//! as Hall and Sheather's does. The width is set row by row from the standard error of the switch,
//! so that it suits a rare category and a noisy one as well as the rest.

use super::approach::Near;
use super::steps::{Kink, Kinks};
use crate::diagnostic::Result;
use crate::eval::{Product, Reducer, Summand, System};
use crate::expr::{Binary, Expr, Real, Rewriter, Unary};
use crate::linalg::{Matrix, Spectrum, Vector};
use crate::solve::{Problem, Sums, invert_hessian};

/// The width is this many standard errors of the switch, times the sixth root of the rows that
/// determine it.
const WIDTH: f64 = 0.8;
/// How often the widths are renewed from the standard errors that they give.
const ROUNDS: usize = 3;

/// How the rows lie about one switch. Counts are of observations.
pub struct Census {
    pub count: f64,
    pub tied: f64,
    /// On the side that has fewer.
    pub fewer: f64,
    is_fewer_above: bool,
    /// Within this distance a row is on the switch.
    tolerance: f64,
    first_width: f64,
    least_width: f64,
}

pub struct Slope {
    /// The stated equations, with the kernel in their derivative alone.
    pub system: System,
    pub sums: Sums,
    /// For each kink, in the data alone.
    widths: Vec<Expr>,
    pub censuses: Vec<Census>,
}

impl Kinks<'_> {
    pub fn slope(&self, point: &[f64], near: &Near) -> Result<Slope> {
        let mut numbers =
            Rewriter::replacing(self.task.named(point).into_iter().map(|(p, x)| (p, x.into())));
        let census = |(kink, width): (&Kink, &f64)| self.census(kink, point, *width);
        let censuses: Vec<_> =
            self.each.iter().zip(&near.widths).map(census).collect::<Result<_>>()?;
        let leverages: Vec<_> =
            self.each.iter().map(|kink| self.leverage(kink, point)).collect::<Result<_>>()?;
        let mut widths: Vec<Expr> = censuses.iter().map(|own| own.first_width.into()).collect();
        for round in 0.. {
            let system = self.with_kernel(point, &widths, &censuses)?;
            let sums = self.task.over(&system, self.task.frame.rows()).sums(point, true);
            // Noise can bend the estimate of a curvature the wrong way, and a wider kernel has less.
            let is_bent = || {
                let flat = invert_hessian(&sums, &self.domain.free).1;
                self.summand.is_gradient && flat.ncols() > near.linear.flat.ncols()
            };
            if !sums.is_finite() || round >= ROUNDS && (round == 2 * ROUNDS || !is_bent()) {
                let is_entangled = (0..self.each.len()).any(|k| self.scales_another(k));
                let sums = if is_entangled { self.by_differences(point, sums)? } else { sums };
                return Ok(Slope { system, sums, widths, censuses });
            } else if is_bent() {
                widths.iter_mut().for_each(|width| *width = &*width * 2.0);
                continue;
            }
            let covariance = self.sandwich(&sums, point).1;
            for (k, kink) in self.each.iter().enumerate() {
                let rows = ((&leverages[k] + 1e-100).log() / -3.0).exp();
                let width = (kink.variance(&covariance) * rows).apply(Unary::Sqrt) * WIDTH;
                widths[k] = numbers.substitute(&width).binary(Binary::Max, censuses[k].least_width);
            }
        }
        unreachable!("the last round returns")
    }

    fn scales_another(&self, index: usize) -> bool {
        self.each.iter().any(|kink| kink.is_scaled_by(&self.each[index]))
    }

    /// Where two steps fall together in many rows, as at a censoring point, their kernels miscount
    /// them. Differences of the stated equations, over about the same width, do not.
    fn by_differences(&self, point: &[f64], mut sums: Sums) -> Result<Sums> {
        let exact = self.compile(self.equations(|_, switch| Expr::from(0.0).less(switch)))?;
        let (problem, free) = (self.task.over(&exact, self.task.frame.rows()), &self.domain.free);
        let size = free.len() as f64;
        let reach = WIDTH * (3.0 * size).sqrt() * (sums.count / size).powf(1.0 / 6.0) * 0.75;
        let rates = self.domain.slopes(point).0;
        for _ in 0..ROUNDS {
            let (linear, covariance) = self.sandwich(&sums, point);
            let Some(root) = covariance.cholesky().filter(|_| linear.flat.ncols() == 0) else {
                break;
            };
            let (mut moves, mut changes) = (vec![], vec![]);
            for direction in root.l().column_iter() {
                let at = |sign: f64| {
                    self.domain.moved(point, &(direction.component_div(&rates) * (sign * reach)))
                };
                let (high, low) = (at(1.0), at(-1.0));
                moves.push(Vector::from_fn(free.len(), |k, _| high[free[k]] - low[free[k]]));
                changes.push(problem.gradient(&high) - problem.gradient(&low));
            }
            let Some(inverse) = Matrix::from_columns(&moves).try_inverse() else { break };
            let (slopes, mut next) = (Matrix::from_columns(&changes) * inverse, sums.clone());
            free.iter()
                .zip(slopes.column_iter())
                .for_each(|(&j, own)| next.derivative.set_column(j, &own));
            if self.summand.is_gradient {
                next.derivative = (&next.derivative + next.derivative.transpose()) / 2.0;
            }
            if !next.is_finite()
                || self.summand.is_gradient && invert_hessian(&next, free).1.ncols() > 0
            {
                break;
            }
            sums = next;
        }
        Ok(sums)
    }

    /// Equations that are smooth enough to solve, and too narrowly so to be biased by it.
    pub fn smoothed(&self, slope: &Slope, share: f64) -> Result<System> {
        // A logistic law has a standard deviation of 1.81.
        self.compile(
            self.equations(|k, s| (s * (1.81 / share) / &slope.widths[k]).apply(Unary::Expit)),
        )
    }

    fn sums(&self, products: &[Product], point: &[f64]) -> Result<Vec<Matrix>> {
        let (task, reducer) = (self.task, Reducer::new(products, &self.task.inputs)?);
        Ok(reducer.sum(&task.uniforms(point), &task.frame.rows(), products.len()))
    }

    /// A row's share in determining its own switch, by the design alone.
    fn leverage(&self, kink: &Kink, point: &[f64]) -> Result<Expr> {
        let (weight, slopes) = (&self.summand.weight * &kink.matters, kink.slopes.clone());
        let gram = self.sums(&[Product { weight, left: slopes.clone(), right: slopes }], point)?;
        Ok(kink.square(&Spectrum::new(&gram[0], 1e-13).whitener()))
    }

    fn census(&self, kink: &Kink, point: &[f64], width: f64) -> Result<Census> {
        let (switch, weight) = (&kink.switch, &self.summand.weight * &kink.matters);
        // Rounding in a switch grows with the size of its terms.
        let term =
            |(slope, &k): (&Expr, &usize)| (slope * point[self.domain.free[k]]).apply(Unary::Abs);
        let terms = kink.slopes.iter().zip(&kink.unknowns).map(term).sum();
        let sizes = self.sums(
            &[Product::vector(self.summand.weight.clone(), vec![terms, 1.0.into()])],
            point,
        )?;
        let tolerance = 1e-7 * width + 1e-13 * sizes[0][0] / sizes[0][1];
        let (above, below) = (Expr::from(tolerance).less(switch), switch.less(-tolerance));
        let size = (&above + &below).select(switch.apply(Unary::Abs).log(), 0.0);
        let parts = Product::vector(weight.clone(), vec![1.0.into(), above, below, size]);
        let sums = self.sums(&[parts], point)?.swap_remove(0);
        let (count, above, below) = (sums[0], sums[1], sums[2]);
        let (tied, mut least_width) = (count - above - below, tolerance);
        if tied > kink.unknowns.len() as f64 + 0.5 {
            // On a grid of values, a kernel must reach the next ones.
            let columns = self.columns(&[switch.apply(Unary::Abs), weight], point)?;
            let pairs = columns[0].iter().copied().zip(columns[1].iter().copied());
            let mut rows: Vec<(f64, f64)> = pairs.filter(|row| row.0 > tolerance).collect();
            rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let mut left = tied.min(above + below) / 2.0;
            let next = rows.iter().find(|row| {
                left -= row.1;
                left < 0.0
            });
            least_width = next.map_or(tolerance, |row| 0.6 * row.0);
        }
        let typical = (sums[3] / (above + below)).exp();
        let first_width = (2.0 * typical / count.cbrt()).max(least_width);
        let (fewer, is_fewer_above) = (above.min(below), above < below);
        Ok(Census { count, tied, fewer, is_fewer_above, tolerance, first_width, least_width })
    }

    fn with_kernel(&self, point: &[f64], widths: &[Expr], censuses: &[Census]) -> Result<System> {
        let kernel = |k: usize| (&self.each[k].switch / &widths[k]).apply(Unary::NormalPdf);
        let halves = |(k, kink): (usize, &Kink)| {
            let tolerance = censuses[k].tolerance;
            let tilt = Expr::from(tolerance).less(&kink.switch) - kink.switch.less(-tolerance);
            Product::vector(
                &self.summand.weight * &kink.matters * kernel(k),
                vec![1.0.into(), tilt],
            )
        };
        let halves =
            self.sums(&self.each.iter().enumerate().map(halves).collect::<Vec<_>>(), point)?;
        let frozen = |expr: Expr| expr.apply(Unary::Frozen);
        let step = |k: usize, is_soft: bool| {
            // In a tail the mean of the densities on the two sides is too high, and their harmonic
            // mean is not.
            let harmonic = (1.0 - (halves[k][1] / halves[k][0]).powi(2)).max(0.25);
            let (switch, Census { tolerance, is_fewer_above, .. }) =
                (&self.each[k].switch, &censuses[k]);
            // The rows that the fit passes through count on the side where they add more variance.
            let side =
                Expr::from(if *is_fewer_above { -tolerance } else { *tolerance }).less(switch);
            let side = if is_soft { (switch / &widths[k]).apply(Unary::NormalCdf) } else { side };
            let density = frozen(kernel(k) * harmonic / &widths[k]);
            frozen(side) + density * (switch - frozen(switch.clone()))
        };
        let mut summand = self.equations(|k, _| step(k, false));
        // Two steps that multiply may fall together, so each one's slope must see the other smoothed.
        let soft = self.equations(|k, _| step(k, self.scales_another(k)));
        for (block, soft) in summand.blocks.iter_mut().zip(soft.scalars()) {
            block.scalar = frozen(&block.scalar - &soft) + soft;
        }
        self.compile(Summand { is_gradient: self.summand.is_gradient, ..summand })
    }
}
