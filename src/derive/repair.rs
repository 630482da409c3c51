//! Repair by numbers: an unbiased equation plus the smallest combination of the model's moments
//! that cancels its derivative in the nuisance.

use super::numeric::{Efficient, Point, values_at};
use super::projection::{RANK, Weighing};
use super::system::System;
use super::tangent::Directions;
use crate::diagnostic::{Error, Result, number};
use crate::expr::{Expr, Role, jumps};
use crate::law::{Quantity, Sample, settle};
use crate::linalg::{Matrix, Spectrum};
use crate::model::Named;

impl System<'_> {
    /// The same system, asking for orthogonality to second order.
    pub fn second_order(self) -> Result<Self> {
        if let Some(unknown) = self.unknowns.first() {
            let message = format!(
                "`derive --order 2` needs finite nuisances, and `{}` is not one",
                unknown.name
            );
            return Err(Error::input(message)
                .help("`check --order 2` shows which products of errors survive in an equation"));
        }
        let nuisances = self.world.parameters().split_off(self.world.instance.target_count());
        let scores = self
            .likelihood
            .iter()
            .flat_map(|likelihood| nuisances.iter().map(|p| likelihood.derivative(p)));
        let all: Vec<Expr> =
            scores.chain(self.residuals.iter().map(|residual| residual.expr.clone())).collect();
        if jumps(&all).iter().any(|jump| jump.switch.has(Role::Nuisance)) {
            return Err(Error::refusal(
                "there is no second-order score: the model is not twice differentiable in its nuisance",
            ));
        }
        Ok(self.with_curvatures())
    }

    /// The repaired components of `equation`, with perturbations standing.
    pub fn repair(
        &self,
        equation: &Named,
        efficient: &Efficient,
        points: &[Point],
    ) -> Result<Vec<Expr>> {
        let components = self.world.perturbed(&equation.expr)?;
        let evaluate = |sample: &Sample| {
            let (repaired, leftover) = self.repair_on(sample, &components)?;
            let sums = sample.sums(&[&components[..], &repaired].concat(), &[])?;
            let count = components.len();
            let mut quantities: Vec<Quantity> = (0..count)
                .map(|i| Quantity { value: sums.mean[i], scale: sums.scale(i) })
                .collect();
            quantities.extend((0..count).map(|i| Quantity {
                value: sums.square[count + i],
                scale: sums.square[i].max(sums.square[count + i]),
            }));
            for point in points {
                let values = values_at(self.world, &repaired, point)?.into_iter().enumerate();
                quantities.extend(values.map(|(i, value)| Quantity {
                    value,
                    scale: value.abs().max(sums.scale(i) / 4.0),
                }));
            }
            Ok(((repaired, leftover, quantities.clone()), quantities))
        };
        let settled = settle(&self.rule(&components)?, &self.goal(self.tolerance()), &evaluate)?;
        let (repaired, leftover, quantities) = settled.result;
        let refuse = |problem: String| {
            Err(Error::refusal(format!("`{}` cannot be repaired: {problem}", equation.name))
                .at(&equation.span))
        };
        for (index, mean) in quantities[..components.len()].iter().enumerate() {
            if mean.value.abs() > 1e-7 * mean.scale + 5.0 * settled.errors[index] {
                return refuse(format!("it is biased, with mean {}", number(mean.value)));
            }
        }
        if leftover > 1e-4_f64.max(efficient.relative_error.sqrt()) {
            return refuse(
                "it depends on a part of the nuisance that the model does not identify".into(),
            );
        }
        let directions = Directions {
            parameters: self.world.parameters()[..components.len()].to_vec(),
            bases: vec![],
        };
        let is_informative = |sample: &Sample| {
            let slopes = directions.mean_slopes(
                sample,
                &repaired,
                &vec![vec![1.0.into()]; repaired.len()],
            )?;
            let unit = |i: usize, j: usize| {
                quantities[i].scale * efficient.projection.information[(j, j)].sqrt()
            };
            let scaled = Matrix::from_fn(repaired.len(), repaired.len(), |i, j| {
                slopes[i].mean[j] / unit(i, j)
            });
            let smallest = if scaled.iter().all(|x| x.is_finite()) {
                scaled.singular_values().min()
            } else {
                0.0
            };
            Ok((smallest, vec![Quantity { value: smallest, scale: 1.0 }]))
        };
        let informative =
            settle(&self.rule(&components)?, &crate::law::Goal::to(1e-8), &is_informative)?;
        if informative.result <= 1e-7 + informative.errors[0] {
            return refuse("once it is made orthogonal, it says nothing about the targets".into());
        }
        Ok(repaired)
    }

    /// Also returns the share of the derivative that nothing could cancel.
    fn repair_on(&self, sample: &Sample, components: &[Expr]) -> Result<(Vec<Expr>, f64)> {
        let moments = self.moments(sample)?;
        let columns: Vec<usize> = (components.len()..moments.jacobian.ncols()).collect();
        // What a function needs comes from its own restrictions, not from the one that defines a target.
        let serves = |row: &usize| {
            let defines_target =
                |r: &super::system::Residual| r.given.is_empty() && r.expr.has(Role::Target);
            self.unknowns.is_empty() || !self.owner(&moments, *row).is_some_and(defines_target)
        };
        let Weighing { lead, precision, .. } = Weighing::new(
            &moments,
            &(0..moments.mean.len()).filter(serves).collect::<Vec<_>>(),
            &columns,
        );
        let plain = vec![vec![Expr::from(1.0)]; components.len()];
        let firsts = moments.directions.mean_slopes(sample, components, &plain)?;
        let mut slopes =
            Matrix::from_rows(&firsts.iter().map(|slopes| slopes.mean.row(0)).collect::<Vec<_>>());
        for (a, b) in &self.curvatures {
            let only = Directions { parameters: vec![b.clone()], bases: vec![] };
            let seconds = only.mean_slopes(
                sample,
                &components.iter().map(|c| c.derivative(a)).collect::<Vec<_>>(),
                &plain,
            )?;
            slopes.extend([crate::linalg::Vector::from_iterator(
                components.len(),
                seconds.iter().map(|second| second.mean[0]),
            )]);
        }
        let slopes = slopes.select_columns(&columns);
        let multiples = &slopes * Spectrum::new(&precision, RANK).inverse();
        let leftover = (&slopes - &multiples * precision).norm()
            / firsts.iter().map(|first| first.size.norm()).sum::<f64>().max(f64::MIN_POSITIVE);
        let corrections = self.combinations(&moments, &(multiples * lead));
        Ok((
            components
                .iter()
                .zip(corrections)
                .map(|(component, correction)| component + correction)
                .collect(),
            leftover,
        ))
    }
}
