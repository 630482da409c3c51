//! A model at one truth: a number for each parameter, a formula for each unknown function, and a
//! law for each variable that the model leaves open.

use super::Covariates;
use crate::diagnostic::{Error, Result, Span};
use crate::expr::{Expr, Op, Range, Rewriter, Role, Set, Sizes, Symbol, nodes};
use crate::model::{Definition, Factor, Form, Instance, Kind, Model, Truth, Variable};

#[derive(Clone)]
pub struct World<'m> {
    pub instance: Instance<'m>,
    pub truth: Option<String>,
    /// The value of each of the instance's parameters; NaN until it has one.
    pub point: Vec<f64>,
    /// The values that the law is built from. They differ from `point` only where restrictions
    /// have been solved under that law.
    pub law_point: Vec<f64>,
    /// In scalars.
    pub functions: Vec<Definition>,
    /// The laws that the truth supplies, each of one scalar.
    pub open_laws: Vec<Factor>,
    /// Terms added to the log-densities of some of those variables.
    pub tilts: Vec<(Expr, Expr)>,
    /// The rows whose law some of those variables have instead.
    pub covariates: Option<Covariates>,
    pub seed: u64,
}

impl<'m> World<'m> {
    pub fn new(
        model: &'m Model,
        truth: Option<&str>,
        settings: &str,
        covariates: Option<&Covariates>,
        seed: u64,
    ) -> Result<Self> {
        let (truth, settings) = (model.truth(truth)?, model.settings("--set", settings)?);
        let overruled = |layer: &Truth| covariates.map_or(layer.clone(), |own| own.overrule(layer));
        let layers: Vec<Truth> = truth.into_iter().chain([&settings]).map(overruled).collect();
        let layers: Vec<&Truth> = layers.iter().collect();
        let instance = Instance::new(model, &layers, Sizes::new())?;
        let point: Vec<f64> =
            instance.parameters.iter().map(|p| p.value.unwrap_or(f64::NAN)).collect();
        let (mut functions, mut open_laws): (Vec<Definition>, Vec<Factor>) = (vec![], vec![]);
        for definition in layers.iter().flat_map(|layer| &layer.functions) {
            functions.retain(|earlier| earlier.name != definition.name);
            functions.push(Definition {
                parameters: instance.symbolic(&Expr::concat(definition.parameters.clone())),
                body: instance.symbolic(&definition.body).swap_remove(0),
                ..definition.clone()
            });
        }
        // The law of one entry overrides that of its whole vector, and a value overrides both.
        let mut stated: Vec<&Factor> = layers.iter().flat_map(|layer| &layer.laws).collect();
        stated.sort_by_key(|factor| factor.variables[0].shape().is_none());
        let constants =
            instance.fixed.iter().map(|(leaf, value, span)| constant_law(leaf, value, span));
        for law in
            stated.into_iter().flat_map(|factor| instance.scalar_factors(factor)).chain(constants)
        {
            open_laws.retain(|earlier| earlier.variables != law.variables);
            open_laws.push(law);
        }
        let truth = truth.and_then(|truth| truth.name.clone());
        let mut world = Self {
            instance,
            truth,
            law_point: point.clone(),
            point,
            functions,
            open_laws,
            tilts: vec![],
            covariates: covariates.cloned(),
            seed,
        };
        world.open_laws.splice(..0, world.place_holders()?);
        Ok(world)
    }

    pub fn model(&self) -> &'m Model {
        self.instance.model
    }

    pub fn parameters(&self) -> Vec<Expr> {
        self.instance.parameters.iter().map(|parameter| parameter.expr.clone()).collect()
    }

    /// Each parameter with its value.
    pub fn values(&self) -> Vec<(Expr, f64)> {
        self.parameters().into_iter().zip(self.point.iter().copied()).collect()
    }

    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.functions.iter().find(|definition| definition.name == name)
    }

    /// The stable scalars of `expr`, with each unknown function at its true value plus a
    /// perturbation. The perturbations are the calls that remain; see [`World::unperturbed`].
    pub fn perturbed(&self, expr: &Expr) -> Result<Vec<Expr>> {
        Ok(self.instance.numeric(&self.with_functions(&self.instance.symbolic(expr), true, 0)?))
    }

    /// `exprs` with every perturbation set to zero.
    pub fn unperturbed(exprs: &[Expr]) -> Vec<Expr> {
        let mut rewriter = Rewriter::default();
        let rule = |_: &mut Rewriter, node: &Expr| match node.callee() {
            Some(function) if function.serial == PERTURBATION => Some(0.0.into()),
            _ => (!node.has(Role::Function)).then(|| node.clone()),
        };
        exprs.iter().map(|expr| rewriter.rewrite(expr, &rule)).collect()
    }

    /// The perturbation of the function `name` at `arguments`.
    pub fn perturbation(name: &str, arguments: Vec<Expr>) -> Expr {
        let symbol = Symbol {
            name: name.into(),
            role: Role::Function,
            shape: None,
            range: Range::REAL,
            serial: PERTURBATION,
        };
        Expr::make(Op::Call(symbol.into(), vec![0; arguments.len()]), arguments)
    }

    /// The stable scalars of `expr` as the law sees them: with numbers for every parameter.
    pub fn frozen(&self, expr: &Expr) -> Result<Vec<Expr>> {
        let scalars = self.with_functions(&self.instance.symbolic(expr), false, 0)?;
        Ok(self.instance.numeric(&self.with_numbers(&scalars, &self.law_point)?))
    }

    /// Puts `point` in for the parameters.
    pub fn with_numbers(&self, scalars: &[Expr], point: &[f64]) -> Result<Vec<Expr>> {
        let all = Expr::concat(scalars.to_vec());
        let mut pairs = vec![];
        for (parameter, &value) in self.instance.parameters.iter().zip(point) {
            if value.is_nan() && all.contains(&parameter.expr) {
                let name = parameter.expr.name();
                return Err(Error::input(format!("`{name}` has no value to evaluate at"))
                    .at(&parameter.span)
                    .help(format!(
                        "give it one here, in a `truth` block, or with `--set {name}=...`"
                    )));
            }
            pairs.push((parameter.expr.clone(), Expr::from(value)));
        }
        let mut numbers = Rewriter::replacing(pairs);
        Ok(scalars.iter().map(|scalar| numbers.substitute(scalar)).collect())
    }

    fn with_functions(&self, scalars: &[Expr], perturb: bool, depth: usize) -> Result<Vec<Expr>> {
        let mut rewriter = Rewriter::default();
        for call in nodes(scalars, |node| node.has(Role::Function)) {
            let Op::Call(function, orders) = call.op() else { continue };
            let Some(declared) = self.model().declaration(&call).filter(|_| function.serial == 0)
            else {
                continue;
            };
            let definition = self.definition(&function.name).ok_or_else(|| undefined(declared))?;
            if depth > self.functions.len() {
                let error =
                    Error::input(format!("`{}` is defined in terms of itself", declared.name));
                return Err(error.at(&definition.span));
            }
            let locals: Vec<Expr> = (0..orders.len())
                .map(|i| Expr::local("argument", i as u64, call.args()[i].range()))
                .collect();
            let body =
                Rewriter::replacing(definition.parameters.iter().cloned().zip(locals.clone()))
                    .substitute(&definition.body);
            let body = self.with_functions(
                &[on_support(body, &locals[0], &definition.support)],
                false,
                depth + 1,
            )?;
            let mut value = self.with_numbers(&body, &self.law_point)?.swap_remove(0);
            if perturb {
                value = Self::moved(
                    declared,
                    &value,
                    &Self::perturbation(&declared.name, locals.clone()),
                );
            }
            for (local, &order) in locals.iter().zip(orders) {
                value = (0..order).fold(value, |value, _| value.derivative(local));
            }
            let arguments: Vec<Expr> =
                call.args().iter().map(|argument| rewriter.substitute(argument)).collect();
            rewriter.replace(
                call,
                Rewriter::replacing(locals.into_iter().zip(arguments)).substitute(&value),
            );
        }
        Ok(scalars.iter().map(|scalar| rewriter.substitute(scalar)).collect())
    }

    /// A function's `value` moved by `step`, on the scale that keeps it inside its set.
    pub fn moved(function: &Variable, value: &Expr, step: &Expr) -> Expr {
        let Range { low, high, .. } = function.expr.range();
        match (low.is_finite(), high.is_finite()) {
            (true, true) => {
                value + (value - low) * (Expr::from(high) - value) / (high - low) * step
            }
            (true, false) if low.abs() < 1e-300 => value * (Expr::from(1.0) + step),
            _ => value + step,
        }
    }
}

/// The serial of the symbols that stand for perturbations.
const PERTURBATION: u64 = 1;

/// `density` on its support, and 0 outside.
fn on_support(density: Expr, point: &Expr, support: &Set) -> Expr {
    let Some(piece) = support.0.first() else { return density };
    let tests = [(&piece.low, piece.low.less(point)), (&piece.high, point.less(&piece.high))];
    let is_finite = |end: &Expr| end.value().is_none_or(f64::is_finite);
    tests
        .into_iter()
        .filter(|test| is_finite(test.0))
        .fold(density, |inside, test| test.1.select(inside, 0.0))
}

fn undefined(function: &Variable) -> Error {
    let name = &function.name;
    let example = if function.kind == Kind::Function {
        format!("{name}(...) = ...")
    } else {
        format!("{name} = logistic(0, 1)")
    };
    Error::input(format!("`{name}` has no value to evaluate at"))
        .at(&function.span)
        .help(format!("define it in a `truth` block, as in `{example}`"))
}

pub fn constant_law(leaf: &Expr, value: &Expr, span: &Span) -> Factor {
    Factor {
        variables: vec![leaf.clone()],
        supports: vec![Set::points([value.clone()])],
        log_density: 0.0.into(),
        given: vec![],
        form: Form::Stated,
        span: span.clone(),
    }
}
