//! The directions in which a law can move: one for each parameter, and a basis for each unknown
//! function, density or latent law.

use std::ops::Range as Indices;

use crate::diagnostic::{Error, Result, number};
use crate::expr::{Differentiator, Expr, Op, Range, Real, Role, Symbol, Unary, nodes};
use crate::law::{Basis, Goal, Rule, SIEVE_LEVELS, Sample, Sieve, Stage, World, glance};
use crate::linalg::Matrix;
use crate::model::{Kind, Variable};

/// An infinite-dimensional nuisance. Its perturbation is a call of `name`.
#[derive(Clone, Debug)]
pub struct Unknown {
    pub name: String,
    /// What its basis is a function of or, for a density, where the model calls it.
    pub arguments: Vec<Expr>,
    pub kind: UnknownKind,
}

#[derive(Clone, Debug)]
pub enum UnknownKind {
    /// A unit of perturbation changes the function by `unit`.
    Function {
        unit: Expr,
    },
    /// A basis for each level, orthonormal and centred under the density.
    Density {
        bases: Vec<Basis>,
    },
    LatentLaw,
}

impl Unknown {
    pub fn declared(world: &World, variable: &Variable, used_in: &[Expr]) -> Result<Self> {
        let name = variable.name.clone();
        if let Kind::Density { symmetric } = variable.kind {
            let calls = calls_of(&name, used_in)
                .into_iter()
                .flat_map(|call| World::unperturbed(call.args()));
            let arguments = calls
                .filter(|argument| !argument.has(Role::Local))
                .map(|u| u.apply(Unary::Abs))
                .collect();
            return Ok(Self {
                name,
                arguments,
                kind: UnknownKind::Density { bases: density_bases(world, variable, symmetric)? },
            });
        }
        let arguments =
            World::unperturbed(&world.perturbed(&Expr::concat(variable.expr.args().to_vec()))?);
        let value = World::unperturbed(&world.perturbed(&variable.expr)?).swap_remove(0);
        let step = Expr::local("step", 0, Range::REAL);
        let unit = World::moved(variable, &value, &step).derivative(&step);
        Ok(Self { name, arguments, kind: UnknownKind::Function { unit } })
    }

    pub fn basis(&self, sieve: &Sieve, sample: &Sample) -> Result<Basis> {
        match &self.kind {
            UnknownKind::Density { bases } => Ok(bases[sample.sieve_level].clone()),
            _ => sieve.basis(sample, &self.arguments, sample.sieve_level),
        }
    }
}

/// The calls of the function `name` in `exprs`.
pub fn calls_of(name: &str, exprs: &[Expr]) -> Vec<Expr> {
    let mut calls = nodes(exprs, |node| node.has(Role::Function));
    calls.retain(|node| node.callee().is_some_and(|function| function.name == name));
    calls
}

/// The law whose density is the true value of an unknown one.
pub fn law_of_density(world: &World, density: &Variable) -> Result<Stage> {
    let at = |range| {
        Expr::variable(Symbol {
            name: "u".into(),
            role: Role::Observed,
            shape: None,
            range,
            serial: 1,
        })
    };
    let log_density =
        world.frozen(&density.expr.with_args(vec![at(Range::REAL)]).log())?.swap_remove(0);
    let span = world
        .definition(&density.name)
        .map_or(&density.span, |definition| &definition.span)
        .clone();
    let set = crate::expr::Set::line();
    Ok(Stage {
        variable: at(Range::REAL),
        set,
        log_density,
        unless: None,
        violations: vec![],
        is_normalised: false,
        is_open: true,
        span,
    })
}

fn density_bases(world: &World, density: &Variable, symmetric: bool) -> Result<Vec<Basis>> {
    let stage = law_of_density(world, density)?;
    let (u, log_density, span) =
        (stage.variable.clone(), stage.log_density.clone(), stage.span.clone());
    let argument = [if symmetric { u.apply(Unary::Abs) } else { u.clone() }];
    let rule = Rule::of_stages(world, vec![stage], &argument)?;
    let sieve = Sieve::new(&rule, vec![argument.to_vec()])?;
    let goal = Goal {
        sieve_levels: SIEVE_LEVELS - 1..SIEVE_LEVELS,
        sieve_arguments: argument.to_vec(),
        ..Goal::to(1.0)
    };
    glance(&rule, &goal, &|sample| {
        let lopsided = (&log_density - log_density.replace(&u, -&u)).apply(Unary::Tanh);
        let sums = sample
            .sums(&[log_density.log_mass(&u, &crate::expr::Set::line()).stable(), lopsided], &[])?;
        let name = &density.name;
        if sums.mean[0].abs() > 1e-7 {
            let message = format!(
                "the truth's `{name}` integrates to {}, so it is not a density",
                number(sums.mean[0].exp())
            );
            return Err(Error::input(message).at(&span));
        } else if symmetric && sums.size[1] > 1e-9 {
            let error = Error::input(format!("the truth's `{name}` is not symmetric about 0"));
            return Err(error.at(&span).label(&density.span, "declared symmetric here"));
        }
        let centred = |level| {
            Ok(Basis::new(
                vec![u.clone()],
                sieve.basis(sample, &argument, level)?.at(&argument, &[0]).split_off(1),
            ))
        };
        (0..SIEVE_LEVELS).map(centred).collect()
    })
}

/// The parameters, and then the basis functions of each unknown in turn.
#[derive(Clone, Debug, Default)]
pub struct Directions {
    pub parameters: Vec<Expr>,
    pub bases: Vec<(String, Basis)>,
}

/// The derivatives of the means of one expression times each of its instruments.
pub struct Slopes {
    /// Instruments by directions.
    pub mean: Matrix,
    /// How large each could have been, had nothing cancelled.
    pub size: Matrix,
}

impl Directions {
    pub fn count(&self) -> usize {
        self.parameters.len() + self.bases.iter().map(|(_, basis)| basis.len()).sum::<usize>()
    }

    /// The directions of one unknown.
    pub fn range(&self, unknown: usize) -> Indices<usize> {
        let start = self.parameters.len()
            + self.bases[..unknown].iter().map(|(_, basis)| basis.len()).sum::<usize>();
        start..start + self.bases[unknown].1.len()
    }

    /// For each direction, the derivative of each of `exprs`, in which perturbations still stand.
    pub fn slopes(&self, exprs: &[Expr]) -> Vec<Vec<Expr>> {
        let along = |mut differentiator: Differentiator| {
            exprs.iter().map(|expr| differentiator.of(expr)).collect()
        };
        let mut slopes: Vec<Vec<Expr>> =
            self.parameters.iter().map(Differentiator::new).map(along).collect();
        for (name, basis) in &self.bases {
            let at = |call: &Expr| match call.op() {
                Op::Call(_, orders) => basis.at(call.args(), orders),
                _ => vec![],
            };
            let calls = calls_of(name, exprs);
            let values: Vec<Vec<Expr>> = calls.iter().map(at).collect();
            let seeds = |k: usize| {
                calls
                    .iter()
                    .zip(&values)
                    .map(move |(call, values)| (call.clone(), values[k].clone()))
            };
            slopes.extend((0..basis.len()).map(|k| along(Differentiator::along(seeds(k)))));
        }
        slopes
    }

    /// The derivative of `expr` along one combination of the directions.
    pub fn along(&self, expr: &Expr, coefficients: &[f64]) -> Expr {
        let combined = |(unknown, (name, basis)): (usize, &(String, Basis))| {
            (name.clone(), basis.combined(coefficients[self.range(unknown)].iter().copied()))
        };
        let few = Self {
            parameters: self.parameters.clone(),
            bases: self.bases.iter().enumerate().map(combined).collect(),
        };
        let weights =
            coefficients[..self.parameters.len()].iter().copied().chain(std::iter::repeat(1.0));
        few.slopes(std::slice::from_ref(expr))
            .into_iter()
            .zip(weights)
            .map(|(slope, weight)| &slope[0] * weight)
            .sum()
    }

    /// How the mean of each expression times each of its instruments moves, the law held fixed.
    /// A jump contributes its height times the density on it.
    pub fn mean_slopes(
        &self,
        sample: &Sample,
        exprs: &[Expr],
        instruments: &[Vec<Expr>],
    ) -> Result<Vec<Slopes>> {
        let slopes = self.slopes(exprs);
        let mut total = products(sample, instruments, |index| {
            slopes.iter().map(|row| row[index].clone()).collect()
        })?;
        for (jump, factor, surface) in sample.surfaces(exprs)? {
            let speeds = self.slopes(std::slice::from_ref(&jump.switch));
            let flux = |index: usize| {
                let [below, above] = jump.sides(&exprs[index]);
                let height = (above - below) * &factor;
                speeds.iter().map(|speed| &height * &speed[0]).collect()
            };
            let mass: f64 = surface.weights().iter().sum();
            for (sum, part) in
                total.iter_mut().zip(products(&surface, instruments, flux)?).filter(|_| mass > 0.0)
            {
                sum.mean += part.mean;
                sum.size += part.size;
            }
        }
        Ok(total)
    }
}

/// `E[instruments[i] * columns(i)']` for each `i`.
fn products(
    sample: &Sample,
    instruments: &[Vec<Expr>],
    columns: impl Fn(usize) -> Vec<Expr>,
) -> Result<Vec<Slopes>> {
    let (mut exprs, mut pairs, mut places) = (vec![], vec![], vec![]);
    for (index, left) in instruments.iter().enumerate() {
        let right = World::unperturbed(&columns(index));
        let moving: Vec<usize> = (0..right.len()).filter(|&k| !right[k].is(0.0)).collect();
        let (start, middle) = (exprs.len(), exprs.len() + left.len());
        exprs.extend(left.iter().chain(moving.iter().map(|&k| &right[k])).cloned());
        pairs.push((start..middle, middle..exprs.len()));
        places.push((moving, right.len()));
    }
    let sums = sample.sums(&exprs, &pairs)?;
    let scatter = |(index, (moving, count)): (usize, (Vec<usize>, usize))| {
        let (product, (left, right)) = (&sums.products[index], &pairs[index]);
        let mut slopes = Slopes {
            mean: Matrix::zeros(left.len(), count),
            size: Matrix::zeros(left.len(), count),
        };
        for (row, column) in
            (0..left.len()).flat_map(|row| (0..moving.len()).map(move |column| (row, column)))
        {
            let size = sums.scale(left.start + row) * sums.scale(right.start + column);
            slopes.mean[(row, moving[column])] =
                if size.is_infinite() { f64::NAN } else { product[(row, column)] };
            slopes.size[(row, moving[column])] = size;
        }
        slopes
    };
    Ok(places.into_iter().enumerate().map(scatter).collect())
}
