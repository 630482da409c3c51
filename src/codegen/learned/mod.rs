//! A model with infinite-dimensional nuisance in; its orthogonal equations over predictions out.
//!
//! `recipes` gives what `fit` would cross-fit, and `columns` turns each call of an unknown function
//! into an observed variable. What is left has finitely many parameters, so the solver of any other
//! model can sum it. `meaning` says what the columns hold, and `doubleml` finds them in that package.

mod columns;
mod doubleml;
mod meaning;
mod recipes;

use super::CodegenOptions;
use super::plan::{Extras, Lowering, Plan, require_constant_mass};
use super::sizes::Lengths;
use super::system::{System, terms_of};
use super::tables::Value;
use super::vectors::Block;
use crate::derive::plan::recipe::{Goal, Recipe, Unknown};
use crate::diagnostic::Result;
use crate::expr::{Expr, Range, Role, Set};
use crate::model::{Instance, Kind, Model, Variable};
pub use columns::CALLBACK;
use columns::{Columns, Density, Lowered};

pub struct Learned {
    /// With the predictions as observed variables, and the constants as its last nuisances.
    model: Model,
    lengths: Lengths,
    recipe: Recipe,
    columns: Columns,
    plain: Lowered,
    /// What is solved instead if the data have the column of this name.
    keyed: Option<(String, Lowered)>,
    /// A loss whose minimum is a place to start.
    pilot: Option<Expr>,
    notes: Vec<String>,
}

impl Learned {
    pub fn new(model: &Model, options: &CodegenOptions) -> Result<Self> {
        let settings = model.settings("--set", &options.set)?;
        let lengths = Lengths::new(model, &settings)?;
        let (recipe, weighted) =
            recipes::find(model, &settings, &lengths, options.equation.as_deref())?;
        let instance = Instance::new(model, &[&settings], lengths.sizes.clone())?;
        require_constant_mass(&instance)?;
        let mut columns = Columns::new(&instance, &lengths);
        let plain = columns.lower(&recipe, Density::Callback)?;
        let score = recipe.unknowns.iter().find(|own| matches!(own.goal, Goal::Score { .. }));
        let keyed = match (&weighted, score) {
            (Some(own), _) => own.variance().map(|at| (own, &own.unknowns[at])),
            // The columns of a density are named after each parameter, so they need its size.
            (None, score) => score.filter(|_| columns.has_fixed_sizes()).map(|own| (&recipe, own)),
        };
        let mut lower = |(recipe, key): (_, &Unknown)| {
            columns.lower(recipe, Density::Column).map(|lowered| (key.label.clone(), lowered))
        };
        let keyed = keyed.map(&mut lower).transpose()?;
        let notes = meaning::notes(&recipe, &plain, weighted.as_ref(), keyed.as_ref());

        let loss = model.objective().filter(|loss| !loss.has(Role::Latent));
        let pilot = loss.and_then(|loss| plain.put_in(model, &loss));
        let mut extended = model.clone();
        for definition in &mut extended.definitions {
            definition.expr = plain.put_in(model, &definition.expr).unwrap_or(0.0.into());
        }
        let mut learned =
            Self { model: extended, lengths, recipe, columns, plain, keyed, pilot, notes };
        learned.declare();
        Ok(learned)
    }

    /// Adds the constants and the columns to the model. Those that may be absent come last.
    fn declare(&mut self) {
        let span = self.model.variables[0].span.clone();
        let variable = |expr: &Expr, role: Role, set: Option<Set>| Variable {
            name: expr.name(),
            role,
            expr: expr.clone(),
            kind: Kind::Value,
            value: None,
            set,
            when: None,
            span: span.clone(),
        };
        let mut added = vec![];
        for (constant, _) in &self.plain.means {
            let is_share = constant.range() != Range::REAL;
            let set = is_share.then(|| Set::interval(0.0, 1.0));
            // A constant may be a divisor.
            let value = Some((if is_share { 0.5 } else { 1.0 }.into(), span.clone()));
            added.push(Variable { value, ..variable(constant, Role::Nuisance, set) });
        }
        let mut leaves: Vec<_> = self.columns.leaves.iter().collect();
        leaves.sort_by_key(|(leaf, _)| !self.conditions(leaf).is_empty());
        added.extend(leaves.iter().map(|(leaf, set)| variable(leaf, Role::Observed, set.clone())));
        self.model.variables.extend(added);
    }

    /// The columns that must be there, or not be there, for this one to be read.
    fn conditions(&self, leaf: &Expr) -> Vec<(String, bool)> {
        let keyed = self.keyed.as_ref();
        let variants = [Some(&self.plain), keyed.map(|pair| &pair.1)];
        let [plain, other] = variants.map(|own| own.filter(|own| own.reads(leaf)));
        let only = keyed.filter(|_| plain.is_some() != other.is_some());
        let optional = plain.or(other).and_then(Lowered::optional);
        let anchor = optional.filter(|(_, leaves)| leaves.contains(leaf));
        let anchor = anchor.map(|(anchor, _)| (anchor.name(), true));
        only.map(|pair| (pair.0.clone(), other.is_some())).into_iter().chain(anchor).collect()
    }

    pub fn plan(&self, options: &CodegenOptions) -> Result<Plan<'_>> {
        let (model, recipe) = (&self.model, &self.recipe);
        let lowering = Lowering { model, lengths: &self.lengths };
        let system = |name, purpose: &str, lowered: &Lowered| -> Result<System> {
            let equations = terms_of(lowering.blocks(&lowered.equations)?);
            Ok(System::solving((name, purpose), equations, &lowering.scalar(&lowered.barrier)?))
        };
        let purpose = match &options.equation {
            Some(name) => {
                format!("The equation `{name}`, any for its nuisances, and their derivatives.")
            }
            None if recipe.are_scores => {
                "Minus the orthogonal scores, and their derivatives.".into()
            }
            None => "The orthogonal moments, and their derivatives.".into(),
        };
        let joint = system("joint", &purpose, &self.plain)?;
        let keyed = self.keyed.as_ref().map(|(key, lowered)| {
            system("keyed", &format!("The same where there is a column `{key}`."), lowered)
        });
        let pilot = self.pilot.as_ref().and_then(|loss| lowering.scalar(loss).ok());
        let barrier = lowering.scalar(&self.plain.barrier)?;
        let names = ("pilot", "A loss whose minimum is near the root.");
        let systems = vec![
            ("keyed", keyed.transpose()?),
            ("pilot", pilot.as_ref().map(|loss| System::minimising(model, names, loss, &barrier))),
            ("means", self.means(&lowering)?),
        ];
        let is_convex = (pilot.as_ref().zip(systems[1].1.as_ref()))
            .is_some_and(|(loss, system)| (-loss).is_concave_in(&system.indices));

        let read = self.keyed.iter().map(|pair| &pair.1).chain([&self.plain]);
        let used: Vec<Expr> = read.flat_map(Lowered::exprs).chain(self.pilot.clone()).collect();
        let residuals = self
            .plain
            .residuals
            .iter()
            .filter_map(|own| lowering.blocks(std::slice::from_ref(own)).ok());
        let residuals: Vec<Expr> = residuals.flatten().flat_map(|b| b.terms).map(|t| t.0).collect();
        let has_nuisances = !recipes::is_plain(model, options.equation.as_deref())?;
        let is_solved = |own: &&Variable| {
            self.plain.means.iter().all(|mean| mean.0 != own.expr)
                && (own.role == Role::Target || has_nuisances)
        };
        let asked =
            Expr::concat(model.parameters().filter(is_solved).map(|p| p.expr.clone()).collect());

        let mut fields = self.table(options);
        fields.extend(systems.iter().map(|(name, system)| (*name, Value::reference(system))));
        let systems = systems.into_iter().filter_map(|pair| pair.1).collect();
        let mut extras = Extras { systems, notes: self.notes.clone(), ..Extras::default() };
        extras.parts.push("learned");
        extras.parts.extend(self.plain.has_callback.then_some("density"));
        extras.table = Some(("Learned", fields));
        if options.language == super::Language::Python {
            doubleml::add(model, recipe, &mut extras, &lowering);
        }
        let mut plan = Plan::around(&lowering, options, joint, used, asked, extras)?;
        plan.is_convex = is_convex;
        plan.start = lowering.start(&residuals);
        Ok(plan)
    }

    /// An equation for each constant, in the place of its parameter.
    fn means(&self, lowering: &Lowering) -> Result<Option<System>> {
        let mut blocks = vec![];
        for parameter in self.model.parameters() {
            blocks.push(match self.plain.means.iter().find(|mean| mean.0 == parameter.expr) {
                Some((_, equation)) => Block::scalar(lowering.scalar(equation)?),
                None => Block { shape: parameter.expr.shape().clone(), terms: vec![] },
            });
        }
        let names = ("means", "The equations of the constants.");
        Ok((!self.plain.means.is_empty())
            .then(|| System::solving(names, terms_of(blocks), &0.0.into())))
    }

    fn table(&self, options: &CodegenOptions) -> Vec<(&'static str, Value)> {
        let of_leaf = |(leaf, _): &(Expr, Option<Set>)| {
            let name = leaf.name();
            self.conditions(leaf).into_iter().map(move |(key, present)| {
                let (column, key) = (Value::Text(name.clone()), Value::Text(key));
                let fields =
                    vec![("column", column), ("key", key), ("present", Value::Truth(present))];
                Value::Record("Rule", fields)
            })
        };
        let key = self.keyed.as_ref().map(|pair| pair.0.clone()).unwrap_or_default();
        vec![
            ("rules", Value::List("Rule", self.columns.leaves.iter().flat_map(of_leaf).collect())),
            ("key", Value::Text(key)),
            ("scores", Value::Truth(self.recipe.are_scores)),
            ("by_parameter", Value::Truth(self.recipe.is_by_parameter)),
            ("targets_lead", Value::Truth(options.equation.is_some())),
            ("orthogonal", Value::Truth(self.recipe.has_interval)),
        ]
    }
}
