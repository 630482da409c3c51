//! Second order: which products of nuisance errors move an equation's mean, and whether any one
//! nuisance may be wrong altogether.

use super::examine::Request;
use crate::derive::{Directions, System, UnknownKind, calls_of};
use crate::diagnostic::Result;
use crate::expr::{Expr, Op, Real, Rewriter, Unary, jumps};
use crate::law::{Basis, Quantity, Sample};

/// The directions of each function that are paired up. Higher ones are not tried.
const DIRECTIONS: usize = 5;

#[derive(Clone, Debug)]
pub enum Curvature {
    /// The second derivative in two nuisances.
    Product(String, String),
    /// The mean when one nuisance alone is far off.
    Wrong,
}

pub fn curvatures(
    system: &System,
    sample: &Sample,
    request: Request,
    sensitivity: &[f64],
) -> Result<Vec<(Curvature, Vec<Quantity>)>> {
    let (components, targets) = (request.components, system.world.instance.target_count());
    let all = system.directions(sample)?;
    let declared = system
        .unknowns
        .iter()
        .zip(all.bases)
        .filter(|pair| !matches!(pair.0.kind, UnknownKind::LatentLaw));
    let bases = declared.map(|(_, (name, basis))| (name, basis.first(DIRECTIONS))).collect();
    let directions = Directions { parameters: all.parameters[targets..].to_vec(), bases };
    let finite = directions.parameters.len();
    let mut groups: Vec<_> =
        directions.parameters.iter().enumerate().map(|(k, p)| (p.name(), k..k + 1)).collect();
    groups.extend(
        directions
            .bases
            .iter()
            .enumerate()
            .map(|(index, (name, _))| (name.clone(), directions.range(index))),
    );

    let has_jumps = jumps(components).iter().any(|jump| {
        jump.switch.has(crate::expr::Role::Nuisance) || jump.switch.has(crate::expr::Role::Function)
    });
    let likelihood = system
        .likelihood
        .as_ref()
        .filter(|_| system.is_likelihood() && (request.is_derived || has_jumps));
    let entry = match likelihood {
        Some(likelihood) => through_the_density(sample, &directions, components, likelihood)?,
        None => directly(sample, &directions, components)?,
    };
    let sizes = sample.sums(components, &[])?;
    let unit = |k: usize| if k < finite { sensitivity[targets + k] } else { 0.0 };
    let mut found = vec![];
    for (index, (first, own)) in groups.iter().enumerate() {
        for (second, other) in &groups[index..] {
            let of_component = |i: usize| {
                let cells: Vec<Quantity> = own
                    .clone()
                    .flat_map(|a| other.clone().map(move |b| (a, b)))
                    .map(|(a, b)| entry[a][b][i])
                    .collect();
                let scale = cells
                    .iter()
                    .fold(sizes.scale(i) * unit(own.start) * unit(other.start), |scale, cell| {
                        scale.max(cell.scale)
                    });
                let value = if let [only] = cells[..] {
                    only.value
                } else {
                    cells.iter().map(|cell| cell.value.powi(2)).sum::<f64>().sqrt()
                };
                Quantity {
                    value: if has_jumps && likelihood.is_none() { f64::NAN } else { value },
                    scale,
                }
            };
            found.push((
                Curvature::Product(first.clone(), second.clone()),
                (0..components.len()).map(of_component).collect(),
            ));
        }
    }
    if !request.is_derived && !has_jumps {
        found.extend(far_off(system, sample, &directions, components, &sensitivity[targets..])?);
    }
    Ok(found)
}

/// By first direction, second direction and component.
type Seconds = Vec<Vec<Vec<Quantity>>>;

fn directly(sample: &Sample, directions: &Directions, components: &[Expr]) -> Result<Seconds> {
    let of_first = |firsts: Vec<Expr>| {
        let slopes =
            directions.mean_slopes(sample, &firsts, &vec![vec![1.0.into()]; firsts.len()])?;
        let cell = |b: usize| {
            slopes.iter().map(|own| Quantity { value: own.mean[b], scale: own.size[b] }).collect()
        };
        Ok((0..directions.count()).map(cell).collect())
    };
    directions.slopes(components).into_iter().map(of_first).collect()
}

/// For an equation that is unbiased and orthogonal at every law, the second derivative equals
/// `E[f p''/p]`, which needs no derivative of the equation.
fn through_the_density(
    sample: &Sample,
    directions: &Directions,
    components: &[Expr],
    likelihood: &Expr,
) -> Result<Seconds> {
    let scores = directions.slopes(std::slice::from_ref(likelihood)).concat();
    let curved =
        directions.mean_slopes(sample, &scores, &vec![components.to_vec(); scores.len()])?;
    let of_first = |(first, curved): (&Expr, _)| {
        let products: Vec<Expr> = scores
            .iter()
            .flat_map(|second| components.iter().map(move |f| f * first * second))
            .collect();
        let (sums, count) = (sample.sums(&products, &[])?, components.len());
        let crate::derive::Slopes { mean, size } = curved;
        let cell = |b: usize, i: usize| Quantity {
            value: mean[(i, b)] + sums.mean[b * count + i],
            scale: size[(i, b)] + sums.size[b * count + i],
        };
        Ok((0..scores.len()).map(|b| (0..count).map(|i| cell(b, i)).collect()).collect())
    };
    scores.iter().zip(curved).map(of_first).collect()
}

/// The mean with each declared nuisance that the equation uses wrong in turn, by no small amount.
fn far_off(
    system: &System,
    sample: &Sample,
    directions: &Directions,
    components: &[Expr],
    sensitivity: &[f64],
) -> Result<Vec<(Curvature, Vec<Quantity>)>> {
    let (world, whole) = (system.world, Expr::concat(components.to_vec()));
    let mut errors: Vec<(String, Vec<(Expr, Expr)>)> = vec![];
    let targets = world.instance.target_count();
    for (k, (parameter, value)) in world
        .instance
        .parameters
        .iter()
        .zip(&world.point)
        .skip(targets)
        .enumerate()
        .filter(|p| whole.contains(&p.1.0.expr))
    {
        let step =
            0.3 * sensitivity[k].recip().min(parameter.high - value).min(value.abs().max(1.0));
        let name = parameter.expr.symbol().map(|symbol| symbol.name.clone()).unwrap_or_default();
        let pair = (parameter.expr.clone(), Expr::from(value + step));
        match errors.last_mut().filter(|last| last.0 == name) {
            Some(last) => last.1.push(pair),
            None => errors.push((name, vec![pair])),
        }
    }
    for (name, basis) in &directions.bases {
        let bounded: Basis =
            basis.combined([0.5, 0.4, 0.2]).map(|function| function.apply(Unary::Sin) * 0.5);
        let wrong = |call: Expr| match call.op() {
            Op::Call(_, orders) => (call.clone(), bounded.at(call.args(), orders).swap_remove(0)),
            _ => (call.clone(), call),
        };
        let pairs: Vec<(Expr, Expr)> = calls_of(name, components).into_iter().map(wrong).collect();
        errors.extend((!pairs.is_empty()).then(|| (name.clone(), pairs)));
    }
    let mean = |(_, pairs): (String, Vec<(Expr, Expr)>)| {
        let sums = sample.sums(Rewriter::replacing(pairs).substitute(&whole).parts(), &[])?;
        Ok((
            Curvature::Wrong,
            (0..components.len())
                .map(|i| Quantity { value: sums.mean[i], scale: sums.scale(i) })
                .collect(),
        ))
    };
    errors.into_iter().map(mean).collect()
}
