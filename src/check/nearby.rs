//! Other laws inside the model, since a mean or a derivative can vanish at one law by accident.

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

use crate::derive::{System, law_of_density, solve_parameters, verify};
use crate::diagnostic::Result;
use crate::expr::{Expr, Real, Role, Set, Unary};
use crate::law::{Rule, Sample, Sieve, Stage, World};
use crate::linalg::{Spectrum, Vector};
use crate::model::Kind;

/// How many laws are tried with other parameters, and how many reweightings of the declared one.
const LAWS: usize = 2;
const RESHAPINGS: usize = 2;

/// Makes the laws near a declared one.
pub struct Neighbours<'a> {
    system: &'a System<'a>,
    /// The stages whose law the model leaves open.
    open: Vec<Stage>,
    /// Those of them that no stated law comes before.
    upstream: Vec<Expr>,
    axes: Sieve,
}

/// What is changed to get a nearby law.
#[derive(Clone, Copy)]
struct Recipe {
    parameters: bool,
    functions: bool,
    covariates: bool,
    outcomes: bool,
}

/// From the most that can be changed to the least. The first that stays inside the model is used.
const RECIPES: [Recipe; 5] = {
    let all = Recipe { parameters: true, functions: true, covariates: true, outcomes: true };
    let fixed_errors = Recipe { outcomes: false, ..all };
    let fixed_functions = Recipe { functions: false, ..fixed_errors };
    [
        all,
        fixed_errors,
        fixed_functions,
        Recipe { covariates: false, ..fixed_functions },
        Recipe { parameters: false, ..fixed_functions },
    ]
};

/// A step of either sign that is never small.
fn step(rng: &mut Rng) -> f64 {
    rng.random_range(0.2..0.5) * if rng.random() { 1.0 } else { -1.0 }
}

impl<'a> Neighbours<'a> {
    pub fn new(system: &'a System<'a>, rule: &Rule) -> Result<Self> {
        let varies = |stage: &&Stage| {
            stage.is_open && !(stage.is_finite() && stage.set.0.len() == 1)
                || system.world.column(&stage.variable).is_some()
        };
        let open: Vec<Stage> = rule.stages.iter().filter(varies).cloned().collect();
        let first = rule.stages.iter().take_while(|stage| stage.is_open).filter(varies);
        let arguments = system.unknowns.iter().flat_map(|unknown| unknown.arguments.clone());
        let groups = open
            .iter()
            .map(|stage| stage.variable.clone())
            .chain(arguments)
            .map(|argument| vec![argument]);
        Ok(Self {
            system,
            upstream: first.map(|stage| stage.variable.clone()).collect(),
            axes: Sieve::new(rule, groups.collect())?,
            open,
        })
    }

    fn rng(&self, stream: usize) -> Rng {
        Rng::seed_from_u64(self.system.world.seed.wrapping_mul(1009).wrapping_add(stream as u64))
    }

    /// `at` on the scale on which `argument` has a spread of about one.
    fn standard(&self, argument: &Expr, at: &Expr) -> Expr {
        self.axes.axis(argument).map_or(at.clone(), |axis| axis.standard(at))
    }

    /// A smooth, bounded function of the `at`s, which stand for `arguments`.
    fn wave(&self, rng: &mut Rng, arguments: &[Expr], at: &[Expr]) -> Expr {
        let width = 2.2 / (arguments.len() as f64).sqrt();
        let index: Expr = arguments
            .iter()
            .zip(at)
            .map(|(argument, at)| self.standard(argument, at) * (width * step(rng)))
            .sum();
        (index + (0.8 + step(rng))).apply(Unary::Sin)
    }

    /// Factors that skew the open laws and make their variances unequal, yet keep every restriction
    /// true at the same parameters. The first is 1, for the declared law.
    pub fn weightings(&self, sample: &Sample) -> Result<Vec<Expr>> {
        let mut weightings = vec![Expr::from(1.0)];
        if self.upstream.is_empty() {
            return Ok(weightings);
        }
        let mut kept = self.system.restricted(&self.system.instruments(sample)?);
        kept.push(1.0.into());
        let kept = World::unperturbed(&kept);
        let waves: Vec<Expr> = (0..RESHAPINGS)
            .map(|k| self.wave(&mut self.rng(100 + k), &self.upstream, &self.upstream))
            .collect();
        let (count, all) = (kept.len(), [&kept[..], &waves].concat());
        let gram = sample.sums(&all, &[(0..count, 0..all.len())])?.products.swap_remove(0);
        let inverse = Spectrum::new(&gram.columns(0, count).into_owned(), 1e-13).inverse();
        for (index, wave) in waves.iter().enumerate() {
            let coefficients: Vector = &inverse * gram.column(count + index);
            let explained: Expr =
                kept.iter().zip(&coefficients).map(|(moment, &c)| moment * c).sum();
            weightings.push((wave - explained) * 0.5 + 1.0);
        }
        Ok(weightings)
    }

    /// Each nearby law, with what was changed to get it. `sensitivity` sets the size of the steps.
    pub fn laws(&self, sensitivity: &[f64]) -> Vec<(World<'a>, String)> {
        let mut recipes = &RECIPES[..];
        let mut laws = vec![];
        while let [recipe, rest @ ..] = recipes
            && laws.len() < LAWS
        {
            match self.law(*recipe, sensitivity, &mut self.rng(laws.len())) {
                Ok(Some(law)) => laws.push(law),
                _ => recipes = rest,
            }
        }
        laws
    }

    fn law(
        &self,
        recipe: Recipe,
        sensitivity: &[f64],
        rng: &mut Rng,
    ) -> Result<Option<(World<'a>, String)>> {
        let mut world = self.system.world.clone();
        let mut changes = vec![];
        if recipe.parameters {
            for (k, parameter) in world.instance.parameters.iter().enumerate() {
                let room = (world.point[k] - parameter.low).min(parameter.high - world.point[k]);
                let unit = if sensitivity[k] > 0.0 { sensitivity[k].recip() } else { 1.0 };
                world.point[k] +=
                    step(rng) * unit.min(room).min(4.0 * world.point[k].abs().max(1.0));
            }
            world.law_point = world.point.clone();
        }
        if recipe.functions && !world.functions.is_empty() {
            self.move_functions(&mut world, rng)?;
            changes.push("other functions".to_string());
        }
        let outcomes = Expr::concat(
            self.system
                .residuals
                .iter()
                .filter(|r| !r.given.is_empty())
                .flat_map(|r| {
                    r.expr
                        .variables()
                        .into_iter()
                        .filter(|v| !Expr::concat(r.given.clone()).contains(v))
                })
                .collect(),
        );
        let chosen = |stage: &Stage| {
            if outcomes.contains(&stage.variable) { recipe.outcomes } else { recipe.covariates }
        };
        for (index, stage) in self.open.iter().enumerate().filter(|pair| chosen(pair.1)) {
            // This keeps a normal law normal, and so quick to integrate.
            let own = self.standard(&stage.variable, &stage.variable);
            let before = index
                .checked_sub(1)
                .map(|i| &self.open[i].variable)
                .filter(|v| !v.has(Role::Latent));
            let link = before.map_or(0.0.into(), |before| {
                (self.standard(before, before) * 0.5).apply(Unary::Sin)
            });
            let tilt =
                &own * (link * step(rng) + step(rng)) - own.pow(2.0) * (0.3 * step(rng).abs());
            world.tilts.push((stage.variable.clone(), tilt));
        }
        if !world.tilts.is_empty() {
            let names: Vec<String> = world.tilts.iter().map(|tilt| tilt.0.name()).collect();
            changes.push(format!(
                "a tilted law of {}",
                if names.len() > 4 { "the covariates".into() } else { names.join(", ") }
            ));
        }
        let is_stated = |k: &usize| {
            self.system
                .likelihood
                .as_ref()
                .is_some_and(|l| l.contains(&world.instance.parameters[*k].expr))
        };
        let determined: Vec<usize> = (0..world.point.len()).filter(|k| !is_stated(k)).collect();
        if !self.system.residuals.is_empty() {
            solve_parameters(&mut world, &determined)?;
        }
        verify(&System::new(&world)?)?;
        Ok((recipe.parameters || !changes.is_empty()).then(|| (world, changes.join(" and "))))
    }

    fn move_functions(&self, world: &mut World, rng: &mut Rng) -> Result<()> {
        let declared = self.system.world;
        for (variable, unknown) in
            world.model().with_role(Role::Function).zip(&self.system.unknowns)
        {
            let Some(definition) =
                world.functions.iter_mut().find(|definition| definition.name == variable.name)
            else {
                continue;
            };
            let Kind::Density { symmetric } = variable.kind else {
                let wave = self.wave(rng, &unknown.arguments, &definition.parameters);
                definition.body = World::moved(variable, &definition.body, &(wave * step(rng)));
                continue;
            };
            let stage = law_of_density(declared, variable)?;
            let (u, log_density) = (stage.variable.clone(), stage.log_density.clone());
            let axes =
                Sieve::new(&Rule::of_stages(declared, vec![stage], &[])?, vec![vec![u.clone()]])?;
            let z = (&u / axes.axis(&u).map_or(1.0, |axis| axis.scale)).apply(Unary::Atan);
            let tilt = z.pow(2.0) * step(rng) + if symmetric { 0.0.into() } else { z * step(rng) };
            let mass = crate::eval::evaluate(
                &[(log_density + &tilt).log_mass(&u, &Set::line()).stable()],
                &[],
            )?[0];
            definition.body =
                &definition.body * (tilt.replace(&u, &definition.parameters[0]) - mass).exp();
        }
        Ok(())
    }
}
