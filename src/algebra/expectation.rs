//! A model and an expression in, its mean out, where general rules give it a closed form.

use super::Algebra;
use super::kernel::Kernel;
use super::law::{Existence, Law};
use super::present::shortest_of;
use super::ratio::Ratio;
use super::zero::blocks;
use crate::expr::{
    Differentiator, Expander, Expr, Op, Range, Role, Size, Sizes, Symbol, Uses, jumps, nodes,
};
use crate::model::{Factor, Form, Model};

/// A random vector of at most this fixed size is treated entry by entry.
const LONGEST_EXPANDED: usize = 6;

/// What a model says about means.
pub struct Means<'m> {
    pub model: &'m Model,
    /// Whether vectors are written out as lists of their entries.
    by_entry: bool,
    /// For each factor, its variables and those of their laws that are known, the last first.
    factors: Vec<(Vec<Expr>, Vec<Law>)>,
    pub log_likelihood: Option<Expr>,
}

/// A free direction in which a parameter can move: 1 for a scalar, and else a vector of symbols.
pub fn direction(parameter: &Expr, serial: u64) -> Expr {
    let (name, shape) = (format!("d{}", parameter.name()), parameter.shape().clone());
    match shape {
        None => 1.0.into(),
        _ => Expr::variable(Symbol { name, role: Role::Local, shape, range: Range::REAL, serial }),
    }
}

pub fn slope_along(expr: &Expr, parameter: &Expr, direction: &Expr) -> Expr {
    Differentiator::along([(parameter.clone(), direction.clone())]).of(expr)
}

/// Whether the derivative of the mean is the mean of the derivative.
pub fn is_smooth(expr: &Expr, parameter: &Expr) -> bool {
    jumps(std::slice::from_ref(expr)).iter().all(|jump| !jump.switch.contains(parameter))
}

impl<'m> Means<'m> {
    pub fn new(algebra: &mut Algebra, model: &'m Model) -> Self {
        let lengths = || model.variables.iter().map(|v| Size::of(v.expr.shape()).known());
        let has_entries = |factor: &Factor| {
            let is_list = |node: &Expr| matches!(node.op(), Op::Positions(_));
            factor.variables.iter().any(|variable| variable.shape().is_some())
                || nodes(std::slice::from_ref(&factor.log_density), |_| true).iter().any(is_list)
        };
        let by_entry = model.factors.iter().any(has_entries)
            && lengths().all(|length| length.is_some_and(|length| length <= LONGEST_EXPANDED));
        let mut means = Self { model, by_entry, factors: vec![], log_likelihood: None };
        means.factors = model.factors.iter().map(|factor| means.laws(algebra, factor)).collect();
        let stated = model.log_likelihood().map(|stated| means.written(&stated));
        means.log_likelihood = stated.map(|stated| algebra.without_integrals(&stated));
        means
    }

    /// An expression of the model in the notation that is used here.
    pub fn written(&self, expr: &Expr) -> Expr {
        if !self.by_entry {
            return expr.clone();
        }
        let entries = Expander::new(&Sizes::new()).entries(expr).to_vec();
        if expr.shape().is_some() { Expr::concat(entries) } else { entries[0].clone() }
    }

    /// The scalars and vectors that the variables with this role consist of.
    pub fn parameters(&self, role: Role) -> Vec<Expr> {
        self.model.with_role(role).flat_map(|p| self.written(&p.expr).parts().to_vec()).collect()
    }

    fn laws(&self, algebra: &mut Algebra, factor: &Factor) -> (Vec<Expr>, Vec<Law>) {
        let mut each = vec![];
        for (variable, set) in factor.variables.iter().zip(&factor.supports) {
            for (position, part) in self.written(variable).parts().iter().enumerate() {
                let entry = |e: &Expr| {
                    if self.by_entry { self.written(e).index(position) } else { e.clone() }
                };
                let mut count = None;
                if let Form::Named { distribution, arguments, whole } = &factor.form {
                    let arguments: Vec<Expr> = arguments.iter().map(entry).collect();
                    for (parameter, argument) in distribution.parameters.iter().zip(&arguments) {
                        // An argument that only some rows use says nothing about the others.
                        if parameter.1.range().is_positive()
                            && self.model.condition(variable).is_none()
                        {
                            algebra.attempt(|own| own.assume(argument));
                        }
                    }
                    count = Kernel::of_count(part, |at| {
                        distribution.cumulant(&arguments, at).filter(|_| *whole)
                    });
                }
                each.push((part.clone(), set.map(entry), count));
            }
        }
        let variables: Vec<Expr> = each.iter().map(|found| found.0.clone()).collect();
        let mut log_weight = match factor.form {
            Form::Hazard { .. } => None,
            _ if self.by_entry => Some(self.written(&factor.log_density.total())),
            Form::Named { .. } => Some(factor.log_density.clone()),
            _ => variables.iter().all(|v| v.shape().is_none()).then(|| factor.log_density.clone()),
        };
        let mut laws = vec![];
        while let (Some((variable, set, count)), Some(joint)) = (each.pop(), log_weight.take()) {
            laws.push(Law::new(&variable, &set, &joint, count));
            let (own, others) = joint.split(&variable);
            let own = Expr::concat([vec![own], set.ends()].concat());
            log_weight = match each.iter().any(|earlier| own.contains(&earlier.0)) {
                true => algebra.attempt(|algebra| algebra.log_mass(&joint, &variable, &set)),
                false => Some(others),
            };
        }
        (variables, laws)
    }

    /// The mean given the covariates, under the likelihood.
    pub fn given_covariates(
        &self,
        algebra: &mut Algebra,
        expr: &Expr,
        existence: Existence,
    ) -> Option<Expr> {
        if let Some(parts) = blocks(expr) {
            let means = parts.iter().map(|part| self.given_covariates(algebra, part, existence));
            return Some(Expr::concat(means.collect::<Option<_>>()?));
        }
        let mean = algebra.attempt(|algebra| {
            let expr = algebra.reduce(expr)?;
            let mut modelled = Uses::any_of(self.factors.iter().flat_map(|factor| &factor.0));
            if !modelled.test(&expr) {
                return Some(expr);
            }
            // The likelihood says nothing of how its variables go with any other.
            let listed = self.model.factors.iter().flat_map(|f| f.variables.iter().chain(&f.given));
            let listed: Vec<Expr> = listed.flat_map(Expr::variables).collect();
            let is_listed = |v: &Expr| {
                listed.iter().any(|l| v.contains(l) || self.written(v).parts().contains(l))
            };
            expr.variables().iter().all(|v| !v.is_random() || is_listed(v)).then_some(())?;
            self.factor_by_factor(algebra, &expr, existence).or_else(|| {
                let is_one_factor = self.factors.len() == 1;
                let observed: Vec<Expr> = self.factors.iter().flat_map(|f| f.0.clone()).collect();
                let whole = self.log_likelihood.as_ref().filter(|_| !is_one_factor)?;
                self.by_identities(algebra, &expr, whole, &observed, &|_, e| Some(e.clone()))
            })
        });
        Some(mean?.broadcast(expr.shape()))
    }

    fn factor_by_factor(
        &self,
        algebra: &mut Algebra,
        expr: &Expr,
        existence: Existence,
    ) -> Option<Expr> {
        let mut mean = expr.clone();
        for (factor, (variables, laws)) in self.model.factors.iter().zip(&self.factors).rev() {
            mean = as_far_as_known(algebra, laws, variables, &mean, existence)?;
            if Uses::any_of(variables).test(&mean) {
                let log_density =
                    algebra.without_integrals(&self.written(&self.model.log_factor(factor)));
                let known = |algebra: &mut Algebra, identity: &Expr| {
                    as_far_as_known(algebra, laws, variables, identity, Existence::Given)
                };
                mean = self.by_identities(algebra, &mean, &log_density, variables, &known)?;
            }
        }
        Some(mean)
    }

    /// The mean of a constant plus a combination of the scores, and failing that of the second
    /// derivatives of the density over the density too. All of these have mean zero.
    fn by_identities(
        &self,
        algebra: &mut Algebra,
        expr: &Expr,
        log_density: &Expr,
        variables: &[Expr],
        known: &dyn Fn(&mut Algebra, &Expr) -> Option<Expr>,
    ) -> Option<Expr> {
        self.has_fixed_support().then_some(())?;
        let roles = [Role::Target, Role::Nuisance].into_iter();
        let mut parameters: Vec<Expr> = roles.flat_map(|role| self.parameters(role)).collect();
        parameters.retain(|p| log_density.contains(p) && is_smooth(log_density, p));
        parameters.iter().try_for_each(|_| algebra.charge(log_density))?;
        let slope =
            |expr: &Expr, parameter: &Expr| slope_along(expr, parameter, &direction(parameter, 9));
        let scores: Vec<Expr> = parameters.iter().map(|p| slope(log_density, p)).collect();
        let pairs = (0..scores.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let second = pairs.filter(|&(i, j)| is_smooth(&scores[i], &parameters[j]));
        let second =
            second.map(|(i, j)| slope(&scores[i], &parameters[j]) + &scores[i] * &scores[j]);
        let varies = |atom: &Expr| Uses::any_of(variables).test(atom);
        let mut basis = vec![Expr::from(1.0)];
        let mut attempt = |identities: &mut dyn Iterator<Item = Expr>| {
            for identity in identities {
                basis.push(known(algebra, &identity)?);
            }
            let mean = algebra.combination(expr, &basis, &varies)?.swap_remove(0);
            let is_direction = |v: &Expr| v.has(Role::Local) && !expr.contains(v);
            (!mean.variables().iter().any(is_direction)).then_some(mean)
        };
        attempt(&mut scores.iter().cloned()).or_else(|| attempt(&mut second.into_iter()))
    }

    /// Scores have mean zero only if no parameter moves the ends of a support.
    pub fn has_fixed_support(&self) -> bool {
        let sets = self.model.factors.iter().flat_map(|factor| &factor.supports);
        sets.flat_map(|set| set.ends()).all(|end| !end.has_parameters())
    }

    /// The restrictions and the gradients of the losses.
    pub fn restrictions(&self) -> Vec<Expr> {
        let stated = self.model.restrictions.iter().map(|restriction| restriction.expr.clone());
        let gradients = self.model.losses.iter().flat_map(|loss| {
            let moving = self.model.parameters().filter(|p| loss.expr.contains(&p.expr));
            moving.filter(|p| is_smooth(&loss.expr, &p.expr)).map(|p| loss.expr.gradient(&p.expr))
        });
        let all = stated.chain(gradients).map(|moment| self.written(&moment));
        all.flat_map(|moment| blocks(&moment).unwrap_or(vec![moment])).collect()
    }

    /// The mean over all the data, under the likelihood and the restrictions.
    pub fn overall(&self, algebra: &mut Algebra, expr: &Expr) -> Option<Expr> {
        if let Some(parts) = blocks(expr) {
            let means = parts.iter().map(|part| self.overall(algebra, part));
            return Some(Expr::concat(means.collect::<Option<_>>()?));
        }
        let given = |algebra: &mut Algebra, e: &Expr| {
            self.given_covariates(algebra, e, Existence::Unknown).unwrap_or_else(|| e.clone())
        };
        let rest = given(algebra, expr);
        if algebra.is_zero(&rest) {
            return Some(Expr::from(0.0).broadcast(expr.shape()));
        }
        let (mut basis, mut relations) = (vec![Expr::from(1.0)], vec![]);
        for moment in self.restrictions() {
            let moment = given(algebra, &moment);
            relations.extend((!moment.is_random()).then(|| moment.clone()));
            basis.extend(scalars_of(&moment, &rest));
            basis.extend(
                (moment.shape().is_none() || moment.shape() == expr.shape()).then_some(moment),
            );
        }
        let mean = algebra.attempt(|own| {
            let coefficients = own.combination(&rest, &basis, &Expr::is_random)?;
            // The restrictions may force a new denominator to be zero.
            let allowed = own.poles(&rest)?;
            for coefficient in &coefficients {
                own.poles(coefficient)?.iter().all(|pole| allowed.contains(pole)).then_some(())?;
            }
            let mean = &coefficients[0];
            let settled =
                relations.iter().fold(mean.clone(), |e, r| eliminate(own, &e, r).unwrap_or(e));
            shortest_of([own.reduce(&settled)?, mean.clone()])
        })?;
        Some(mean.broadcast(expr.shape()))
    }
}

/// `expr` without one parameter, for which `relation = 0` is solved.
fn eliminate(algebra: &mut Algebra, expr: &Expr, relation: &Expr) -> Option<Expr> {
    let mut parameters = relation.variables();
    parameters.retain(|p| p.has_parameters() && p.shape() == relation.shape() && expr.contains(p));
    parameters.iter().find_map(|p| {
        let slope =
            algebra.reduce(&relation.derivative(p)).filter(|slope| !slope.range().may_be_zero())?;
        (relation.degree(p)? == 1).then(|| expr.replace(p, -relation.replace(p, 0.0) / slope))
    })
}

/// The entries of a vector `moment`, and its products with constant vectors, that `expr` may use.
fn scalars_of(moment: &Expr, expr: &Expr) -> Vec<Expr> {
    let is_like = |vector: &Expr| vector.shape().is_some() && vector.shape() == moment.shape();
    let scalar = |node: &Expr| match node.op() {
        Op::Index(position) if is_like(&node.args()[0]) => Some(moment.index(*position)),
        Op::Var(_) if is_like(node) && !node.is_random() => Some(node.dot(moment)),
        Op::Sum if is_like(&node.args()[0]) => Some(moment.total()),
        _ => None,
    };
    nodes(std::slice::from_ref(expr), |_| true).iter().filter_map(scalar).collect()
}

/// An expression with the same mean, in which each term that the laws can average is averaged.
fn as_far_as_known(
    algebra: &mut Algebra,
    laws: &[Law],
    variables: &[Expr],
    expr: &Expr,
    existence: Existence,
) -> Option<Expr> {
    let varies = |atom: &Expr| Uses::any_of(variables).test(atom);
    let mean = |algebra: &mut Algebra, expr: &Expr, existence| {
        algebra.attempt(|own| {
            laws.iter().try_fold(expr.clone(), |e, law| law.mean(own, &e, existence))
        })
    };
    let expr = algebra.reduce(expr)?;
    if let Some(whole) = mean(algebra, &expr, existence) {
        return algebra.reduce(&whole);
    }
    let mut sum = Ratio::default();
    for (coefficient, monomial) in algebra.terms(&expr, &varies)? {
        let term = algebra.written_out(&monomial)?;
        let averaged = mean(algebra, &term, existence).unwrap_or(term);
        let averaged = algebra.normal(&averaged)?;
        sum = algebra.add_product(&sum, &coefficient, &averaged)?;
    }
    Some(algebra.written_out(&sum)?.broadcast(expr.shape()))
}

impl Algebra {
    /// The factors of the denominator that might be zero.
    fn poles(&mut self, expr: &Expr) -> Option<Vec<Ratio>> {
        let ratio = self.normal(expr)?;
        let factors = if ratio.is_zero() { vec![] } else { self.factors(&ratio)?.1 };
        let below = factors.into_iter().filter(|factor| factor.1 < 0).map(|factor| factor.0);
        Some(below.filter(|factor| self.range(factor).may_be_zero()).collect())
    }

    /// The mean given the covariates under the model's likelihood, where it is known to exist. Names
    /// that the model does not have, such as a plugged-in nuisance, are constants.
    pub fn expectation(&mut self, model: &Model, expr: &Expr) -> Option<Expr> {
        let means = Means::new(self, model);
        let mean = means.given_covariates(self, &means.written(expr), Existence::Unknown)?;
        Some(self.tidy(&mean))
    }
}
