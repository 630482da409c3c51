//! An unknown whose earlier unknowns have been put in; its loss over the rows out.

use super::calls::{differences, orders};
use super::recipe::{Goal, Link, Unknown};
use super::sheet::Sheet;
use crate::diagnostic::{Error, Result};
use crate::eval::gradient;
use crate::expr::{Expr, Range};
use crate::learn::{Loss, Term, Terms};

/// The nodes of the rule that integrates a slope to a loss.
const NODES: usize = 8;

/// A loss in `index`, the function before its link.
pub struct Objective {
    index: Expr,
    value: Expr,
    slope: Expr,
    curvature: Expr,
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl Objective {
    /// There is none for a loss with a functional.
    pub fn new(sheet: &Sheet, unknown: &Unknown) -> Result<Option<Self>> {
        let (index, name, link) =
            (Expr::local("index", 0, Range::REAL), &unknown.name, unknown.link);
        let in_index = |expr: &Expr| expr.replace(name, link.of(&index)).stable();
        let (value, slope) = match &unknown.goal {
            // The gamma deviance, with its expected curvature.
            Goal::Variance { target } => {
                let ratio = target * (-&index).exp();
                let (value, slope) = ((&ratio + &index) / 2.0, (-ratio + 1.0) / 2.0);
                return Ok(Some(Self { index, value, slope, curvature: 0.5.into() }));
            }
            Goal::Slope { value: Some(value), .. } => {
                (in_index(value), in_index(value).derivative(&index))
            }
            Goal::Slope { slope, value: None } => {
                let rate = in_index(slope).derivative(&index).replace(&index, 0.0);
                let slope = if mean(&sheet.column(&rate)?) < 0.0 { -slope } else { slope.clone() };
                let value = match slope.derivative(name) {
                    rate if !rate.contains(name) => {
                        rate * link.integral(&index) + slope.replace(name, 0.0) * &index
                    }
                    _ => integral(&in_index(&slope), &index),
                };
                (value, in_index(&slope))
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { curvature: slope.derivative(&index), index, value, slope }))
    }

    /// The slope and the curvature in each row, where the index is `at`.
    pub fn expansion(&self, sheet: &Sheet, at: &[f64]) -> Result<Vec<Vec<f64>>> {
        Ok(sheet.with_input(&[self.slope.clone(), self.curvature.clone()], Some(&self.index))?(at))
    }

    pub fn is_quadratic(&self, link: Link) -> bool {
        link == Link::Identity && !self.curvature.contains(&self.index)
    }

    pub fn loss<'s>(&self, sheet: &'s Sheet) -> Result<Loss<'s>> {
        let exprs = [&self.value, &self.slope, &self.curvature].map(Expr::clone);
        let evaluate = sheet.with_input(&exprs, Some(&self.index))?;
        Ok(Loss::by_row(move |at| {
            let mut columns = evaluate(at).into_iter();
            let [value, slope, mut curvature] =
                [(); 3].map(|()| columns.next().unwrap_or_default());
            // Where the loss is not convex, one typical curvature serves every row.
            if curvature.iter().any(|&x| x < 0.0) {
                let typical = curvature.iter().map(|x| x.abs()).sum::<f64>() / at.len() as f64;
                curvature.fill(typical);
            }
            Terms { value, slope, curvature }
        }))
    }

    /// For each parameter that acts just as a multiple of some column added to the index does, its
    /// place and that column. Regressing it on the arguments profiles the function out.
    pub fn offsets(&self, sheet: &Sheet, at: &[f64]) -> Result<Vec<(usize, Vec<f64>)>> {
        let parameters = sheet.task.parameters();
        let mut rates = vec![Expr::from(0.0); parameters.len()];
        for block in gradient(&self.slope, parameters) {
            for (feature, &place) in block.features.iter().zip(&block.places) {
                rates[place] = &rates[place] + &block.scalar * feature;
            }
        }
        let is_open = |&j: &usize| !rates[j].is(0.0) && !sheet.task.given.contains(&j);
        let places: Vec<usize> = (0..rates.len()).filter(is_open).collect();
        if places.is_empty() {
            return Ok(vec![]);
        }
        let ratio = |&j: &usize| self.curvature.select(&rates[j] / &self.curvature, 0.0);
        let ratios =
            sheet.with_input(&places.iter().map(ratio).collect::<Vec<_>>(), Some(&self.index))?;
        let moved: Vec<f64> = at.iter().map(|x| x + 0.1 * (1.0 + x.abs()).min(10.0)).collect();
        let agrees = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-6 * (a.abs() + b.abs());
        let pairs = places.into_iter().zip(ratios(at).into_iter().zip(ratios(&moved)));
        Ok(pairs
            .filter(|(_, (a, b))| a.iter().zip(b).all(agrees))
            .map(|(j, (a, _))| (j, a))
            .collect())
    }
}

/// The integral of `slope` from zero to `index`.
fn integral(slope: &Expr, index: &Expr) -> Expr {
    let (nodes, weights) = xsf::roots_legendre(NODES);
    let term =
        |(x, weight): (f64, f64)| slope.replace(index, index * ((x + 1.0) / 2.0)) * (weight / 2.0);
    nodes.into_iter().zip(weights).map(term).sum::<Expr>() * index
}

/// The quadratic loss that has this slope at zero, and this curvature.
pub fn quadratic(
    label: &str,
    slope: &[f64],
    curvature: &[f64],
    arguments: &[Vec<f64>],
) -> Result<Loss<'static>> {
    let typical = mean(curvature);
    if typical <= 0.0 || curvature.iter().any(|&weight| weight < 0.0) {
        return Err(Error::refusal(format!("the data do not determine `{label}`"))
            .help("what multiplies it in its restriction is zero in every row, or changes sign"));
    }
    let weight = curvature.iter().map(|x| x / typical).collect();
    Ok(if slope.iter().zip(curvature).all(|(&slope, &curvature)| curvature > 0.0 || slope == 0.0) {
        Loss::squares(
            slope.iter().zip(curvature).map(|(slope, curvature)| -slope / curvature).collect(),
            weight,
        )
    } else {
        let coefficient = slope.iter().map(|slope| -slope / typical).collect();
        Loss::representer(weight, vec![Term { coefficient, arguments: arguments.to_vec() }])
    })
}

/// The loss of a Riesz representer, or of a density's score `s`, for which `E[s h] = -E[h']`.
pub fn with_functional(sheet: &Sheet, unknown: &Unknown) -> Result<Loss<'static>> {
    let (weight, functional) = match &unknown.goal {
        Goal::Representer { weight, functional } => (weight.clone(), functional.clone()),
        _ => (1.0.into(), -unknown.name.derivative(&unknown.name.args()[0])),
    };
    let mut weight = sheet.column(&weight)?;
    let (typical, mut terms) = (mean(&weight), vec![]);
    weight.iter_mut().for_each(|weight| *weight /= typical);
    for call in unknown.calls_in(std::slice::from_ref(&functional)) {
        let coefficient = sheet.column(&(functional.derivative(&call) / typical))?;
        terms.extend(differences(sheet.evaluate(call.args())?, orders(&call), coefficient));
    }
    Ok(Loss::representer(weight, terms))
}
