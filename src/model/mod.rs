//! A tree in, a checked [`Model`] out: names, shapes, supports and laws as graphs.
//!
//! A model keeps its vector sizes symbolic and its expressions as they were written. An
//! [`Instance`] fixes the sizes and the values.

mod assume;
mod builtin;
mod declare;
mod distribution;
mod guard;
#[cfg(test)]
mod highlight_tests;
mod instance;
mod likelihood;
mod lower;
mod scope;
mod truth;
mod validate;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Error, Result, Source, Span};
use crate::expr::{Expr, Role, Set, Size};
use crate::syntax;
pub use builtin::{BuiltinModel, builtin_model, builtin_models};
pub(crate) use distribution::Distribution;
pub(crate) use instance::{Instance, Parameter, solve_size};
pub(crate) use likelihood::integrate_out;
pub(crate) use lower::lower_column_expression;
use scope::Scope;
pub(crate) use truth::{Definition, Truth};
pub(crate) use validate::in_order;

/// A parsed and checked model file.
///
/// ```
/// let model = orthoscore::Model::parse("observe y\ntarget mean\ny ~ normal(mean, 1)")?;
/// assert_eq!(model.targets(), ["mean"]);
///
/// let error = orthoscore::Model::parse("observe y\ntarget mean\ny ~ normal(maen, 1)").unwrap_err();
/// assert!(error.render(false).contains("did you mean `mean`?"));
/// # Ok::<(), orthoscore::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    pub(crate) source: Arc<Source>,
    /// Where it was read, unless it is built in or was given as text.
    pub(crate) file: Option<PathBuf>,
    /// Every declared name, in order.
    pub(crate) variables: Vec<Variable>,
    /// The `let` names without parameters, in order.
    pub(crate) definitions: Vec<Named>,
    /// Densities and hazards, each after those of the variables that it is conditional on.
    pub(crate) factors: Vec<Factor>,
    pub(crate) restrictions: Vec<Restriction>,
    pub(crate) losses: Vec<Named>,
    pub(crate) equations: Vec<Named>,
    pub(crate) reports: Vec<Named>,
    pub(crate) truths: Vec<Truth>,
    scope: Scope,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub name: String,
    pub role: Role,
    /// For a function, its call at the declared arguments; for a density, its call at a local.
    pub expr: Expr,
    pub kind: Kind,
    pub value: Option<(Expr, Span)>,
    /// The set as declared, for each entry. A `~` statement may narrow it: see [`Factor::supports`].
    pub set: Option<Set>,
    pub when: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Value,
    Function,
    Density { symmetric: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub name: String,
    pub expr: Expr,
    pub span: Span,
}

/// The law of some variables given the other variables in it.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    /// Variables, or entries of one.
    pub variables: Vec<Expr>,
    /// The support of each.
    pub supports: Vec<Set>,
    /// The log-density as stated, by entry for a vector with a named distribution. For a hazard,
    /// the log of the hazard.
    pub log_density: Expr,
    /// The variables that it is conditional on, whether it uses them or only lists them.
    pub given: Vec<Expr>,
    pub form: Form,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    /// `whole` unless the declared set cuts off some of its mass.
    Named { distribution: &'static Distribution, arguments: Vec<Expr>, whole: bool },
    /// A `logdensity` whose mass has to be checked.
    Stated,
    /// A `logdensity` that starts with `const`.
    Unnormalised,
    /// The variables are the time and the event indicator.
    Hazard { entry: Option<Expr> },
}

/// `E[expr | given] = 0`.
#[derive(Clone, Debug)]
pub(crate) struct Restriction {
    pub expr: Expr,
    pub given: Vec<Expr>,
    pub span: Span,
}

/// Something about sizes that can be checked only once their names have values.
#[derive(Clone, Debug)]
pub(crate) struct SizeRule {
    pub size: Size,
    pub other: Size,
    /// Whether `size` must equal `other`, or only reach it.
    pub exact: bool,
    pub complaint: &'static str,
    pub span: Span,
}

impl Model {
    /// Checks the text of a model.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_source(&Source::new("model", text))
    }

    /// Reads a model file or, where there is no such file, takes the built-in model of that name.
    pub fn load(path_or_name: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path_or_name.as_ref(), path_or_name.as_ref().to_string_lossy());
        if (!path.exists() || path.is_dir()) && !name.contains(['/', '\\', '.']) {
            let builtin = builtin_model(&name)?;
            return Self::from_source(&Source::new(format!("{name}.score"), builtin.source));
        }
        let unreadable = |cause| Error::input(format!("cannot read the model {name}: {cause}"));
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let mut bytes = vec![];
        let mut limited = std::io::Read::take(file, 2 * crate::limits::MODEL_BYTES as u64 + 4);
        std::io::Read::read_to_end(&mut limited, &mut bytes).map_err(unreadable)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self { file: Some(path.into()), ..Self::from_source(&Source::new(name, text))? })
    }

    pub(crate) fn from_source(source: &Arc<Source>) -> Result<Self> {
        let model = assume::build(source, &syntax::parse_model(source)?)?;
        validate::validate(model)
    }

    /// The names of the targets, as declared.
    pub fn targets(&self) -> Vec<&str> {
        self.with_role(Role::Target).map(|variable| variable.name.as_str()).collect()
    }

    /// The file's name without its folder and ending.
    pub(crate) fn name(&self) -> String {
        Path::new(&self.source.name).file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// What a command would call it: its path, or its name if it is built in.
    pub(crate) fn argument(&self) -> String {
        let is_builtin =
            builtin_model(&self.name()).is_ok_and(|builtin| builtin.source == self.source.text);
        if is_builtin { self.name() } else { self.source.name.clone() }
    }

    /// Whether the model declares or defines this name.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.scope.names.contains_key(name)
    }

    /// Whether every nuisance is a finite list of numbers, other than the laws that are left open.
    pub(crate) fn is_finite(&self) -> bool {
        self.require_finite().is_ok()
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(move |variable| variable.role == role)
    }

    /// The targets and then the finite nuisances.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &Variable> {
        self.with_role(Role::Target).chain(self.with_role(Role::Nuisance))
    }

    /// The declaration of a variable, of an entry of one, or of the function in a call.
    pub(crate) fn declaration(&self, expr: &Expr) -> Option<&Variable> {
        let symbol = expr.symbol().or(expr.callee())?;
        self.variables.iter().find(|v| v.name == symbol.name && v.role == symbol.role)
    }

    /// The condition under which a variable exists, if it has one.
    pub(crate) fn condition(&self, variable: &Expr) -> Option<&Expr> {
        self.declaration(variable)?.when.as_ref()
    }

    pub(crate) fn equation(&self, name: &str) -> Result<&Named> {
        let names = || self.equations.iter().map(|equation| equation.name.as_str());
        let found = self.equations.iter().find(|equation| equation.name == name);
        found.ok_or_else(|| scope::no_such("equation", name, names().collect()))
    }

    /// Refuses a model with a nuisance that is not a finite list of numbers, other than the laws
    /// that it leaves open.
    pub(crate) fn require_finite(&self) -> Result<()> {
        let function = self.with_role(Role::Function).next().map(|function| match function.kind {
            Kind::Function => ("an unknown function", &function.span),
            _ => ("an unknown density", &function.span),
        });
        let conditional = self.restrictions.iter().find(|r| !r.given.is_empty());
        let first = function
            .or(conditional.map(|restriction| ("a conditional restriction", &restriction.span)))
            .or(self.free_latents().next().map(|z| ("a latent variable with no law", &z.span)));
        match first {
            Some((what, span)) => {
                Err(Error::input(format!("{what} is not supported yet")).at(span))
            }
            None => Ok(()),
        }
    }

    /// What the sizes must satisfy, whatever the truth.
    pub(crate) fn size_rules(&self) -> &[SizeRule] {
        &self.scope.size_rules
    }

    /// The latent variables whose law is not stated.
    pub(crate) fn free_latents(&self) -> impl Iterator<Item = &Variable> {
        let has_law = |part: &Expr| self.factors.iter().any(|f| f.variables.contains(part));
        self.with_role(Role::Latent).filter(move |z| !z.expr.parts().iter().all(has_law))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Model").field(&self.source.name).finish()
    }
}
