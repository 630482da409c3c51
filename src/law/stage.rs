//! A world's joint law as a chain of laws of one scalar each.

use super::World;
use super::mass::typical;
use crate::diagnostic::{Error, Result, Span, name_list};
use crate::expr::{Binary, Expr, Real, Role, Set, Unary};
use crate::model::{Factor, Form, Model, in_order, integrate_out};

/// The law of one variable given the earlier ones. Its expressions hold no parameters.
#[derive(Clone, Debug)]
pub struct Stage {
    pub variable: Expr,
    pub set: Set,
    /// Up to a term that is free of `variable`.
    pub log_density: Expr,
    /// Where this condition fails, the variable is not drawn but takes this value.
    pub unless: Option<(Expr, Expr)>,
    /// Each is not zero where an argument of the distribution is not allowed, with what to say.
    pub violations: Vec<(Expr, String)>,
    /// Whether the mass must come to one.
    pub is_normalised: bool,
    /// Whether the truth supplies it, and not the model.
    pub is_open: bool,
    pub span: Span,
}

impl World<'_> {
    /// The model's factors in scalars.
    pub fn model_factors(&self) -> Vec<Factor> {
        self.model()
            .factors
            .iter()
            .flat_map(|factor| self.instance.scalar_factors(factor))
            .collect()
    }

    /// The stages of every variable that `wanted` depends on, and of those that the model states.
    pub fn stages(&self, wanted: &[Expr]) -> Result<Vec<Stage>> {
        let factors = self.factors(wanted)?;
        let marginal = self.marginal_stages(&factors)?;
        let mut stages = vec![];
        for (index, factor) in factors.iter().enumerate() {
            match (&factor.form, marginal.as_ref().map(|densities| densities[index].clone())) {
                (Form::Hazard { entry }, _) => {
                    stages.extend(self.hazard_stages(factor, entry.as_ref())?)
                }
                (_, Some(_)) if factor.variables[0].has(Role::Latent) => {}
                (_, Some(Some(log_density))) => {
                    let marginal = Factor { log_density, form: Form::Stated, ..factor.clone() };
                    stages.extend(self.factor_stages(&marginal)?);
                }
                _ => stages.extend(self.factor_stages(factor)?),
            }
        }
        Ok(stages)
    }

    pub fn factors(&self, wanted: &[Expr]) -> Result<Vec<Factor>> {
        let stated = self.model_factors();
        let mut open = vec![];
        for law in self.open_laws.iter().filter(|law| law.variables[0] != Model::censoring()) {
            match stated.iter().find(|factor| factor.variables.contains(&law.variables[0])) {
                Some(factor) if factor.log_density == law.log_density => {}
                Some(factor) => {
                    let message = format!(
                        "the truth gives `{}` another law than the model does",
                        law.variables[0].name()
                    );
                    return Err(Error::input(message)
                        .at(&law.span)
                        .label(&factor.span, "the model's law"));
                }
                None => open.push(law.clone()),
            }
        }
        let mut factors = [open, stated].concat();
        for factor in &mut factors {
            let censoring = self.censoring().filter(|_| matches!(factor.form, Form::Hazard { .. }));
            let parts = [&*factor]
                .into_iter()
                .chain(censoring)
                .flat_map(|f| [f.log_density.clone()].into_iter().chain(f.supports[0].ends()));
            let used = Expr::concat(self.frozen(&Expr::concat(parts.collect()))?).variables();
            factor.given = used
                .into_iter()
                .filter(|v| !factor.variables.contains(v) && *v != Model::censoring())
                .collect();
        }
        let conditions =
            factors.iter().flat_map(|f| &f.variables).filter_map(|v| self.condition(v));
        let needed = conditions
            .chain(factors.iter().flat_map(|f| f.given.clone()))
            .chain(wanted.iter().cloned());
        let mut missing = Expr::concat(needed.collect()).variables();
        missing.retain(|v| {
            v.is_random() && !factors.iter().any(|factor| factor.variables.contains(v))
        });
        if let Some(first) = missing.first() {
            let error = Error::input(format!(
                "there is no law for {} to evaluate at",
                name_list(missing.iter().map(Expr::name))
            ));
            let error = self
                .model()
                .declaration(first)
                .into_iter()
                .fold(error, |error, variable| error.at(&variable.span));
            return Err(error.help(format!("the model leaves it open, so give one in a `truth` block, as in `{} ~ normal(0, 1)`", first.name())));
        }
        in_order(factors, |variable| self.condition(variable))
    }

    fn condition(&self, variable: &Expr) -> Option<Expr> {
        self.model().condition(variable).map(|condition| self.instance.scalar(condition))
    }

    pub fn censoring(&self) -> Option<&Factor> {
        self.open_laws.iter().find(|law| law.variables[0] == Model::censoring())
    }

    /// For each factor that depends on latent variables, its log-density without them, if that is
    /// cheaper than giving them stages: when it has a closed form, or the outcomes are discrete, or
    /// there is one of them and it has no separate modes.
    fn marginal_stages(&self, factors: &[Factor]) -> Result<Option<Vec<Option<Expr>>>> {
        let model = self.model();
        let is_plain = |f: &Factor| {
            !matches!(f.form, Form::Hazard { .. })
                && f.variables.iter().all(|v| {
                    model.condition(v).is_none()
                        && v.has(Role::Latent) == f.variables[0].has(Role::Latent)
                })
        };
        if model.free_latents().next().is_some() || !factors.iter().all(is_plain) {
            return Ok(None);
        }
        let (latent, observed): (Vec<&Factor>, Vec<&Factor>) =
            factors.iter().partition(|f| f.variables[0].has(Role::Latent));
        let outcomes = observed
            .iter()
            .filter(|f| f.given.iter().any(|v| v.has(Role::Latent)))
            .map(|f| f.variables.len());
        let is_single = outcomes.sum::<usize>() == 1
            && latent.iter().all(|f| f.supports.iter().all(Set::has_intervals));
        let mut densities = vec![];
        for (index, factor) in factors.iter().enumerate() {
            let is_mixed = !factor.variables[0].has(Role::Latent)
                && factor.given.iter().any(|v| v.has(Role::Latent));
            if !is_mixed {
                densities.push(None);
                continue;
            }
            let joint = factors[..=index]
                .iter()
                .map(|f| model.log_factor(f))
                .filter(|term| term.has(Role::Latent))
                .sum();
            let marginal = model.without_latents(joint, &factors[..=index]);
            let is_continuous = factor.supports.iter().any(Set::has_intervals) && !is_single;
            if factor.supports.iter().flat_map(Set::ends).any(|end| end.has(Role::Latent))
                || is_continuous && self.frozen(&marginal)?[0].has_integrals()
            {
                return Ok(None);
            }
            densities.push(Some(marginal));
        }
        Ok(Some(densities))
    }

    fn stage(
        &self,
        factor: &Factor,
        variable: &Expr,
        set: &Set,
        log_density: &Expr,
    ) -> Result<Stage> {
        let mut ends = self.frozen(&Expr::concat(set.ends()))?.into_iter();
        let set = set.map(|end| ends.next().unwrap_or_else(|| end.clone()));
        let violations = factor
            .violations()
            .into_iter()
            .map(|(test, wording)| Ok((self.frozen(&test)?.swap_remove(0), wording)));
        let tilt: Expr =
            self.tilts.iter().filter(|tilt| tilt.0 == *variable).map(|tilt| tilt.1.clone()).sum();
        Ok(Stage {
            variable: variable.clone(),
            log_density: self.frozen(log_density)?.swap_remove(0) + &tilt,
            unless: self
                .condition(variable)
                .map(|condition| (condition, typical(set.range()).into())),
            violations: violations.collect::<Result<_>>()?,
            is_normalised: matches!(factor.form, Form::Named { .. })
                && !factor.needs_mass_check()
                && tilt.is(0.0),
            is_open: self.open_laws.iter().any(|law| law.span == factor.span),
            span: factor.span.clone(),
            set,
        })
    }

    /// Each variable of a joint density gets its marginal law given the earlier ones.
    pub fn factor_stages(&self, factor: &Factor) -> Result<Vec<Stage>> {
        let (mut log_density, mut stages) = (factor.log_density.clone(), vec![]);
        let mut variables: Vec<(&Expr, &Set)> =
            factor.variables.iter().zip(&factor.supports).collect();
        // One that exists only under a condition, or whose set has others in it, comes after them.
        variables.sort_by_key(|(v, set)| {
            self.model().condition(v).is_some() || set.ends().iter().any(Expr::is_random)
        });
        for (variable, set) in variables.into_iter().rev() {
            stages.insert(0, self.stage(factor, variable, set, &log_density)?);
            log_density = integrate_out(self.model(), &log_density, variable, set);
        }
        Ok(stages)
    }

    /// The censoring time, whether the event comes before it, and if so when.
    pub fn hazard_stages(&self, factor: &Factor, entry: Option<&Expr>) -> Result<Vec<Stage>> {
        let (time, event) = (&factor.variables[0], &factor.variables[1]);
        let start = entry.cloned().unwrap_or(0.0.into());
        let cumulative =
            |end: &Expr| factor.log_density.log_mass(time, &Set::interval(&start, end)).exp();
        let mut stages = vec![];
        let mut end = Expr::from(f64::INFINITY);
        let mut event_law = (Set::points([1.0.into()]), Expr::from(0.0));
        if let Some(law) = self.censoring() {
            end = Model::censoring_of(time);
            // A row is seen only if it enters before it is censored.
            let mut set = law.supports[0].clone();
            set.0
                .iter_mut()
                .filter(|p| p.low != p.high)
                .for_each(|piece| piece.low = piece.low.binary(Binary::Max, &start));
            let stage =
                self.stage(law, &end, &set, &law.log_density.replace(&law.variables[0], &end))?;
            stages.push(Stage { is_normalised: false, ..stage });
            let survives = -cumulative(&end);
            let log_density =
                event.equals(1.0).select((-survives.apply(Unary::Expm1)).log(), survives);
            event_law = (factor.supports[1].clone(), log_density);
        }
        stages.push(self.stage(factor, event, &event_law.0, &event_law.1)?);
        let stage = self.stage(
            factor,
            time,
            &Set::interval(&start, &end),
            &(&factor.log_density - cumulative(time)),
        )?;
        stages.push(Stage { unless: Some((event.clone(), end)), ..stage });
        Ok(stages)
    }
}
