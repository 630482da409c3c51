//! Iterated expectations: rewrites an expression, by what the model says has mean zero, into a
//! simpler one with the same conditional mean at every law in the model.

use super::tangent::calls_of;
use crate::algebra::Algebra;
use crate::expr::{Expr, Op, Range, Rewriter, Role, jumps, nodes};
use crate::model::{Factor, Form, Kind, Model, Restriction};

/// How many earlier facts each one is reduced by. The work doubles with each.
const MOST_EARLIER: usize = 4;

pub struct Iterated<'m> {
    pub model: &'m Model,
    pub algebra: Algebra,
    /// Scalars with mean zero, those that are given the most coming first.
    pub facts: Vec<Restriction>,
}

/// Whether `expr` is random only through `given`.
pub fn is_function_of(expr: &Expr, given: &[Expr]) -> bool {
    let is_given = |node: &Expr| given.iter().flat_map(Expr::parts).any(|part| part == node);
    let seen = nodes(std::slice::from_ref(expr), |node| node.is_random() && !is_given(node));
    !seen.iter().any(|node| matches!(node.op(), Op::Var(_)) && node.is_random() && !is_given(node))
}

pub fn has_moving_jumps(expr: &Expr) -> bool {
    jumps(std::slice::from_ref(expr)).iter().any(|jump| jump.switch.has_parameters())
}

/// The only call of an unknown function in `expr`, if it has just one.
pub fn only_call(function: &str, expr: &Expr) -> Option<Expr> {
    <[Expr; 1]>::try_from(calls_of(function, std::slice::from_ref(expr))).ok().map(|[call]| call)
}

/// A factor `log(f(u)) + ...` in which `u` is linear in the one outcome.
pub struct Location {
    pub call: Expr,
    pub is_symmetric: bool,
    outcome: Expr,
    /// Stands for `u`.
    pub error: Expr,
}

impl Location {
    pub fn of(model: &Model, algebra: &mut Algebra) -> Option<Self> {
        let ([factor], [density]) =
            (&model.factors[..], &model.with_role(Role::Function).collect::<Vec<_>>()[..])
        else {
            return None;
        };
        let (Kind::Density { symmetric }, [outcome]) = (density.kind, &factor.variables[..]) else {
            return None;
        };
        let call = only_call(&density.name, &factor.log_density)?;
        let is_linear = outcome.shape().is_none() && call.args()[0].degree(outcome) == Some(1);
        let is_factor = algebra.is_zero(&(factor.log_density.derivative(&call) * &call - 1.0));
        let is_alone = !algebra.simplify(&factor.log_density.replace(&call, 1.0)).contains(outcome);
        let error = Expr::local("u", 7, Range::REAL);
        (is_linear && is_factor && is_alone).then(|| Self {
            call,
            is_symmetric: symmetric,
            outcome: outcome.clone(),
            error,
        })
    }

    /// `expr` with the outcome written in terms of the error.
    pub fn in_error(&self, expr: &Expr) -> Expr {
        let u = &self.call.args()[0];
        let outcome = (&self.error - u.replace(&self.outcome, 0.0)) / u.derivative(&self.outcome);
        expr.replace(u, &self.error).replace(&self.outcome, outcome)
    }

    pub fn in_outcome(&self, expr: &Expr) -> Expr {
        expr.replace(&self.error, &self.call.args()[0])
    }

    /// The even part of an expression in the error, in which every unknown function is even.
    pub fn even_part(&self, expr: &Expr) -> Expr {
        let reflected = Rewriter::default().rewrite(expr, &|_, node| match node.op() {
            Op::Call(_, orders) if node.args() == [self.error.clone()] => {
                Some(if orders[0] % 2 == 0 { node.clone() } else { -node })
            }
            _ => (*node == self.error).then(|| -node),
        });
        (expr + reflected) / 2.0
    }
}

/// The score of each function that enters a factor at one point, which has mean zero given the
/// factor's covariates; and the means that the factor states outright.
fn facts_of(model: &Model, factor: &Factor, algebra: &mut Algebra) -> Vec<Restriction> {
    if matches!(factor.form, Form::Hazard { .. }) || factor.log_density.has(Role::Latent) {
        return vec![];
    }
    let earlier = model
        .factors
        .iter()
        .take_while(|other| other.span != factor.span)
        .flat_map(|other| other.variables.clone());
    let is_outcome = |v: &Expr| {
        model
            .factors
            .iter()
            .flat_map(|f| &f.variables)
            .any(|own| own.contains(v) || v.contains(own))
    };
    let covariates = model
        .factors
        .iter()
        .flat_map(|f| f.given.clone())
        .filter(|v| !v.variables().iter().any(is_outcome));
    let mut given: Vec<Expr> = vec![];
    covariates.chain(earlier).for_each(|v| given.extend((!given.contains(&v)).then_some(v)));
    let term = model.log_factor(factor);
    let functions =
        model.with_role(Role::Function).filter(|function| function.kind == Kind::Function);
    let scores = functions
        .filter_map(|function| only_call(&function.name, &term))
        .filter(|call| is_function_of(call, &given));
    let mut facts: Vec<Expr> =
        scores.map(|call| algebra.simplify(&term.derivative(&call))).collect();
    if let [outcome] = &factor.variables[..] {
        facts.extend(
            model
                .mean_under(std::slice::from_ref(factor), outcome)
                .map(|mean| outcome - mean.stable()),
        );
    }
    facts.retain(|fact| !fact.has_integrals() && fact.shape().is_none());
    facts
        .into_iter()
        .map(|expr| Restriction { expr, given: given.clone(), span: factor.span.clone() })
        .collect()
}

impl<'m> Iterated<'m> {
    pub fn new(model: &'m Model) -> Self {
        let mut algebra = Algebra::default();
        let stated = model.all_restrictions().unwrap_or_default();
        let split = stated.into_iter().flat_map(|r| {
            r.expr.parts().to_vec().into_iter().map(move |expr| Restriction { expr, ..r.clone() })
        });
        let mut facts: Vec<Restriction> = model
            .factors
            .iter()
            .flat_map(|factor| facts_of(model, factor, &mut algebra))
            .chain(split)
            .collect();
        facts.sort_by_key(|fact| std::cmp::Reverse(fact.given.len()));
        Self { model, algebra, facts }
    }

    /// An expression whose mean given `given` is that of `expr`. If it is a function of `given`
    /// alone, it is that mean.
    pub fn reduce(&mut self, expr: &Expr, given: &[Expr]) -> Expr {
        let plain = self.reduce_by(expr, given, self.facts.len(), false);
        if is_function_of(&plain, given) {
            return plain;
        }
        let by_cases = self.reduce_by(expr, given, self.facts.len(), true);
        if is_function_of(&by_cases, given) { by_cases } else { plain }
    }

    /// Whether the mean of `expr` is proved to be zero.
    pub fn has_mean_zero(&mut self, expr: &Expr) -> bool {
        let by_symmetry =
            Location::of(self.model, &mut self.algebra).filter(|location| location.is_symmetric);
        by_symmetry.is_some_and(|location| {
            self.algebra.is_zero(&location.even_part(&location.in_error(expr)))
        }) || [false, true].into_iter().any(|by_cases| {
            let reduced = self.reduce_by(expr, &[], self.facts.len(), by_cases);
            self.algebra.is_zero(&reduced)
        })
    }

    /// Eliminates with the first `count` facts. `by_cases` writes out the two cases of an indicator.
    fn reduce_by(&mut self, expr: &Expr, given: &[Expr], count: usize, by_cases: bool) -> Expr {
        let mut expr = self.algebra.simplify(expr);
        for index in 0..count {
            let Restriction { expr: fact, given: wider, .. } = self.facts[index].clone();
            if is_function_of(&expr, given)
                || !given.iter().all(|part| is_function_of(part, &wider))
                || is_function_of(&expr, &wider)
            {
                continue;
            }
            // The fact must speak of what is left once the earlier ones have been used.
            let fact = self.reduce_by(&fact, &wider, index.min(MOST_EARLIER), by_cases);
            let mut switches = fact.variables();
            switches.retain(|v| {
                by_cases
                    && v.is_random()
                    && v.shape().is_none()
                    && v.range().is_indicator()
                    && !is_function_of(v, &wider)
            });
            let cases = |expr: &Expr| {
                let split =
                    |e: Expr, d: &Expr| d * e.replace(d, 1.0) + d.complement() * e.replace(d, 0.0);
                switches.iter().take(3).fold(expr.clone(), split)
            };
            expr = self.eliminate(&cases(&expr), &cases(&fact), &wider).unwrap_or(expr);
        }
        expr
    }

    /// Subtracts the multiple of `fact` that removes its leading monomial, where the multiple is a
    /// function of `given`.
    fn eliminate(&mut self, expr: &Expr, fact: &Expr, given: &[Expr]) -> Option<Expr> {
        let varies = |atom: &Expr| !is_function_of(atom, given);
        let mut of_fact = self.algebra.collect(fact, &varies)?;
        of_fact.retain(|(_, monomial)| varies(monomial));
        let first_observed =
            self.model.with_role(Role::Observed).map(|variable| &variable.expr).collect::<Vec<_>>();
        let rank = |(coefficient, monomial): &(Expr, Expr)| {
            let position = first_observed.iter().position(|variable| monomial.contains(variable));
            (!coefficient.range().may_be_zero(), monomial.tree_size(), std::cmp::Reverse(position))
        };
        let (leading, pivot) = of_fact.into_iter().max_by_key(rank)?;
        let terms = self.algebra.collect(expr, &varies)?;
        let (coefficient, _) =
            terms.into_iter().find(|(_, monomial)| self.algebra.is_zero(&(monomial - &pivot)))?;
        let mut multiple = &coefficient / &leading;
        // Where a switch turns the fact off, it says nothing, so it must not be needed there.
        for switch in leading.variables().iter().filter(|v| v.range().is_indicator()) {
            for value in
                [0.0, 1.0].into_iter().filter(|&value| leading.replace(switch, value).is(0.0))
            {
                self.algebra.is_zero(&coefficient.replace(switch, value)).then_some(())?;
                multiple =
                    coefficient.replace(switch, 1.0 - value) / leading.replace(switch, 1.0 - value);
            }
        }
        let vanishes_on_a_set = leading.is_random()
            && leading.range().may_be_zero()
            && !leading.variables().iter().any(|v| v.range().is_indicator());
        (!vanishes_on_a_set).then(|| self.algebra.simplify(&(expr - multiple * fact)))
    }
}
