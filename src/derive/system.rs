//! Everything that a model says has mean zero at a law, and the sums that describe it.
//!
//! The moments are, in order: the scores, what the likelihood implies beyond them if that can
//! matter, and each restriction times each of its instruments.

use super::tangent::{Directions, Unknown, UnknownKind};
use crate::diagnostic::{Result, Span};
use crate::expr::{Expr, Real, Role, Unary};
use crate::law::{Goal, Rule, Sample, Sieve, World};
use crate::linalg::{Matrix, Vector};
use crate::model::{Factor, Form};

/// A scalar with mean zero given some others.
#[derive(Clone, Debug)]
pub struct Residual {
    pub expr: Expr,
    /// The size of its terms as stated, before they cancel.
    pub magnitude: Expr,
    pub given: Vec<Expr>,
    pub span: Span,
}

pub struct System<'w> {
    pub world: &'w World<'w>,
    pub likelihood: Option<Expr>,
    /// Scalars whose gradients have Gram matrices that add up to the information. A hazard's is
    /// `event * log hazard`, by the martingale isometry, which spares an integral in each row.
    pub parts: Vec<Expr>,
    pub residuals: Vec<Residual>,
    /// The variables of the likelihood, if restrictions reach beyond its covariates.
    implied: Vec<Expr>,
    pub unknowns: Vec<Unknown>,
    pub sieve: Sieve,
    sieve_arguments: Vec<Expr>,
    /// Pairs of nuisance parameters whose second derivatives count as directions too.
    pub curvatures: Vec<(Expr, Expr)>,
}

/// The moments at one resolution.
#[derive(Clone)]
pub struct Moments {
    pub directions: Directions,
    /// How many of them are scores: one for each direction and curvature, or none.
    pub score_count: usize,
    pub implied: Vec<Expr>,
    pub instruments: Vec<Vec<Expr>>,
    pub mean: Vector,
    pub variance: Matrix,
    /// The derivative of each one's mean in each direction and curvature.
    pub jacobian: Matrix,
    /// The size of each one's terms before they cancel.
    pub magnitude: Vector,
}

impl<'w> System<'w> {
    pub fn new(world: &'w World<'w>) -> Result<Self> {
        let model = world.model();
        let mut residuals = vec![];
        for restriction in model.all_restrictions()? {
            let given =
                World::unperturbed(&world.perturbed(&Expr::concat(restriction.given.clone()))?);
            let (reduced, stated) = (
                world.perturbed(&model.reduced(&restriction))?,
                world.perturbed(&restriction.expr)?,
            );
            let residual = |(expr, stated): (Expr, Expr)| Residual {
                expr,
                magnitude: stated.terms().iter().map(|term| term.apply(Unary::Abs)).sum(),
                given: given.clone(),
                span: restriction.span.clone(),
            };
            residuals.extend(reduced.into_iter().zip(stated).map(residual));
        }
        let (likelihood, latent_law) = super::latent::likelihood(world)?;
        let all: Vec<Expr> =
            likelihood.iter().chain(residuals.iter().map(|r| &r.expr)).cloned().collect();
        let declared = model
            .with_role(Role::Function)
            .map(|variable| Unknown::declared(world, variable, &all));
        let unknowns = declared.chain(latent_law.map(Ok)).collect::<Result<Vec<_>>>()?;

        let factors = world.model_factors();
        let outcomes: Vec<Expr> = factors
            .iter()
            .flat_map(|f| f.variables.clone())
            .filter(|v| v.has(Role::Observed))
            .collect();
        let of_likelihood = likelihood
            .iter()
            .flat_map(Expr::variables)
            .filter(|v| v.has(Role::Observed))
            .collect::<Vec<_>>();
        let of_residuals = Expr::concat(
            residuals.iter().flat_map(|r| r.given.iter().chain([&r.expr])).cloned().collect(),
        );
        let reaches_beyond = of_residuals
            .variables()
            .iter()
            .any(|v| v.is_random() && (outcomes.contains(v) || !of_likelihood.contains(v)));
        let has_hazard = factors.iter().any(|factor| matches!(factor.form, Form::Hazard { .. }));
        let mut system = Self {
            parts: match &likelihood {
                Some(_)
                    if has_hazard
                        && residuals.is_empty()
                        && model.with_role(Role::Latent).count() == 0 =>
                {
                    martingale_parts(world, &factors)?
                }
                whole => whole.iter().cloned().collect(),
            },
            implied: if reaches_beyond && !has_hazard { of_likelihood } else { vec![] },
            world,
            likelihood,
            residuals,
            unknowns,
            sieve: Sieve::default(),
            sieve_arguments: vec![],
            curvatures: vec![],
        };
        system.sieve_arguments =
            system.unknowns.iter().flat_map(|unknown| unknown.arguments.clone()).collect();
        let groups = system.groups();
        system.sieve_arguments.extend(groups.iter().flatten().cloned());
        if !groups.is_empty() {
            system.sieve = Sieve::new(&system.rule(&[])?, groups)?;
        }
        Ok(system)
    }

    /// The arguments of each basis that is built from the law.
    pub fn groups(&self) -> Vec<Vec<Expr>> {
        let functions = self
            .unknowns
            .iter()
            .filter(|u| !matches!(u.kind, UnknownKind::Density { .. }))
            .map(|u| &u.arguments);
        let all = functions
            .chain(self.residuals.iter().map(|residual| &residual.given))
            .chain([&self.implied]);
        all.filter(|group| !group.is_empty()).cloned().collect()
    }

    /// Also asks for orthogonality to second order.
    pub fn with_curvatures(mut self) -> Self {
        let nuisances = self.world.parameters().split_off(self.world.instance.target_count());
        let pairs = (0..nuisances.len()).flat_map(|a| (0..=a).map(move |b| (a, b)));
        self.curvatures =
            pairs.map(|(a, b)| (nuisances[a].clone(), nuisances[b].clone())).collect();
        self.parts = self.likelihood.iter().cloned().collect();
        self
    }

    pub fn is_likelihood(&self) -> bool {
        self.residuals.is_empty()
    }

    /// Whether the columns of the information are the scores themselves.
    pub fn has_plain_scores(&self) -> bool {
        self.parts == Vec::from_iter(self.likelihood.clone())
    }

    pub fn has_sieve(&self) -> bool {
        !self.sieve_arguments.is_empty() || !self.unknowns.is_empty()
    }

    /// A rule for the moments and for `others`.
    pub fn rule(&self, others: &[Expr]) -> Result<Rule<'w>> {
        let residuals = self.residuals.iter().map(|residual| &residual.expr);
        Rule::new(
            self.world,
            &residuals.chain(&self.sieve_arguments).chain(others).cloned().collect::<Vec<_>>(),
        )
    }

    /// A goal for work on this system's bases, or on none if it has none.
    pub fn goal(&self, tolerance: f64) -> Goal {
        let integrals = if self
            .parts
            .iter()
            .chain(self.residuals.iter().map(|r| &r.expr))
            .any(Expr::has_row_integrals)
        {
            25.0
        } else {
            0.0
        };
        let fixed = 1.0 + self.world.point.len() as f64 / 4.0 + integrals;
        let goal = if self.has_sieve() { self.sieve.goal(tolerance) } else { Goal::to(tolerance) };
        Goal {
            costs: goal.costs.map(|cost| cost + fixed),
            sieve_arguments: self.sieve_arguments.clone(),
            ..goal
        }
    }

    pub fn directions(&self, sample: &Sample) -> Result<Directions> {
        let basis =
            |unknown: &Unknown| Ok((unknown.name.clone(), unknown.basis(&self.sieve, sample)?));
        Ok(Directions {
            parameters: self.world.parameters(),
            bases: self.unknowns.iter().map(basis).collect::<Result<_>>()?,
        })
    }

    /// The basis in `given` at the sample's level; the constant alone if nothing is given.
    fn functions_of(&self, sample: &Sample, given: &[Expr]) -> Result<Vec<Expr>> {
        Ok(self.sieve.basis(sample, given, sample.sieve_level)?.at(given, &[]))
    }

    pub fn instruments(&self, sample: &Sample) -> Result<Vec<Vec<Expr>>> {
        self.residuals.iter().map(|residual| self.functions_of(sample, &residual.given)).collect()
    }

    /// Each restriction times each of its instruments.
    pub fn restricted(&self, instruments: &[Vec<Expr>]) -> Vec<Expr> {
        self.residuals
            .iter()
            .zip(instruments)
            .flat_map(|(r, own)| own.iter().map(|z| &r.expr * z))
            .collect()
    }

    /// The second derivatives of the density, over the density.
    fn curved_scores(&self, likelihood: &Expr) -> Vec<Expr> {
        let curved = |(a, b): &(Expr, Expr)| {
            let first = likelihood.derivative(a);
            first.derivative(b) + first * likelihood.derivative(b)
        };
        self.curvatures.iter().map(curved).collect()
    }

    fn implied_moments(&self, sample: &Sample) -> Result<Vec<Expr>> {
        let functions = self.functions_of(sample, &self.implied)?;
        let centred = functions.iter().filter_map(|function| {
            Some(function - super::latent::modelled_mean(self.world, function)?)
        });
        let mut centred = self.world.perturbed(&Expr::concat(centred.collect()))?;
        centred.retain(|moment| !moment.is(0.0));
        Ok(centred)
    }

    pub fn moments(&self, sample: &Sample) -> Result<Moments> {
        let directions = self.directions(sample)?;
        let (finite, width) =
            (directions.parameters.len(), directions.count() + self.curvatures.len());
        let infinite = Directions { parameters: vec![], ..directions.clone() };
        let mut exprs: Vec<Expr> = vec![];
        for part in &self.parts {
            exprs.extend(infinite.slopes(std::slice::from_ref(part)).concat());
            exprs.extend(self.curved_scores(part));
        }
        let (implied, instruments) = (self.implied_moments(sample)?, self.instruments(sample)?);
        exprs.extend(implied.iter().cloned().chain(self.restricted(&instruments)));
        let (parts, total) = (self.parts.len(), self.parts.len() * finite + exprs.len());
        exprs.extend(self.residuals.iter().map(|residual| residual.magnitude.clone()));
        let sums = sample.sums_with_gradients(&self.parts, &exprs, &[(0..total, 0..total)])?;

        let score_count = if parts > 0 { width } else { 0 };
        let columns_of = |part: usize| -> Vec<usize> {
            let rest = parts * finite + part * (width - finite);
            let scores = (part * finite..(part + 1) * finite)
                .chain(rest..rest + width - finite)
                .take(score_count);
            scores.chain(parts * width..total).collect()
        };
        let columns = columns_of(0);
        let gram = |columns: Vec<usize>| {
            let mut gram = sums.products[0].select_rows(&columns).select_columns(&columns);
            (0..columns.len())
                .filter(|&i| !sums.square[columns[i]].is_finite())
                .for_each(|i| gram[(i, i)] = sums.square[columns[i]]);
            gram
        };
        let variance = (1..parts)
            .map(columns_of)
            .map(gram)
            .fold(gram(columns.clone()), |sum, part| sum + part);
        let mean =
            Vector::from_iterator(columns.len(), columns.iter().map(|&column| sums.mean[column]));
        let mut magnitude = variance.diagonal().map(f64::sqrt);
        let (mut jacobian, mut row) =
            (Matrix::zeros(columns.len(), width), score_count + implied.len());
        // What has mean zero at every law moves with minus its covariance with the scores.
        jacobian
            .view_mut((0, 0), (row, score_count))
            .copy_from(&-variance.view((0, 0), (row, score_count)));
        for (index, block) in
            self.residual_slopes(sample, &directions, &instruments)?.into_iter().enumerate()
        {
            jacobian.rows_mut(row, block.nrows()).copy_from(&block);
            magnitude.rows_mut(row, block.nrows()).fill(sums.scale(total + index));
            row += block.nrows();
        }
        Ok(Moments {
            directions,
            score_count,
            implied,
            instruments,
            mean,
            variance,
            jacobian,
            magnitude,
        })
    }

    fn residual_slopes(
        &self,
        sample: &Sample,
        directions: &Directions,
        instruments: &[Vec<Expr>],
    ) -> Result<Vec<Matrix>> {
        let exprs: Vec<Expr> =
            self.residuals.iter().map(|residual| residual.expr.clone()).collect();
        // What is left of a cancellation must not pass for information.
        let cleaned = |slopes: super::tangent::Slopes| {
            slopes
                .mean
                .zip_map(&slopes.size, |x, size| if x.abs() < 1e-13 * size { 0.0 } else { x })
        };
        let mut blocks: Vec<Matrix> =
            directions.mean_slopes(sample, &exprs, instruments)?.into_iter().map(cleaned).collect();
        for (a, b) in &self.curvatures {
            let firsts: Vec<Expr> = exprs.iter().map(|expr| expr.derivative(a)).collect();
            let only = Directions { parameters: vec![b.clone()], bases: vec![] };
            for (block, second) in
                blocks.iter_mut().zip(only.mean_slopes(sample, &firsts, instruments)?)
            {
                block.extend(cleaned(second).column_iter());
            }
        }
        Ok(blocks)
    }

    /// A combination of the moments as one expression, in which perturbations still stand.
    pub fn combine(&self, moments: &Moments, coefficients: &[f64]) -> Expr {
        let (of_scores, mut rest) = coefficients.split_at(moments.score_count);
        let mut weighted = |exprs: &[Expr]| {
            let own = rest.split_off(..exprs.len()).unwrap_or_default();
            exprs.iter().zip(own).map(|(expr, &coefficient)| expr * coefficient).sum::<Expr>()
        };
        let mut terms = vec![weighted(&moments.implied)];
        terms.extend(
            self.residuals.iter().zip(&moments.instruments).map(|(r, own)| &r.expr * weighted(own)),
        );
        if let Some(likelihood) = &self.likelihood {
            let (first, second) = of_scores.split_at(moments.directions.count());
            terms.push(moments.directions.along(likelihood, first));
            terms.extend(
                self.curved_scores(likelihood).into_iter().zip(second).map(|(score, &c)| score * c),
            );
        }
        terms.into_iter().sum()
    }

    /// The restriction that moment number `index` belongs to, if it is not the likelihood's.
    pub fn owner(&self, moments: &Moments, index: usize) -> Option<&Residual> {
        let owners = self
            .residuals
            .iter()
            .zip(&moments.instruments)
            .flat_map(|(r, own)| own.iter().map(move |_| r));
        owners.into_iter().nth(index.checked_sub(moments.score_count + moments.implied.len())?)
    }
}

fn martingale_parts(world: &World, factors: &[Factor]) -> Result<Vec<Expr>> {
    let model = world.model();
    let (hazards, others): (Vec<&Factor>, Vec<&Factor>) =
        factors.iter().partition(|f| matches!(f.form, Form::Hazard { .. }));
    let at_events = hazards
        .iter()
        .map(|f| model.only_where_present(f, &f.variables[1].select(&f.log_density, 0.0)));
    let rest =
        (!others.is_empty()).then(|| others.iter().map(|factor| model.log_factor(factor)).sum());
    world.perturbed(&Expr::concat(at_events.chain(rest).collect()))
}
