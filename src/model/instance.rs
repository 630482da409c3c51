//! A model with its sizes fixed and its values settled.

use std::cell::RefCell;

use super::{Factor, Form, Model, SizeRule, Truth, Variable};
use crate::diagnostic::{Error, Result, Span, name_list, number};
use crate::expr::{Expander, Expr, Map, PieceKind, Rewriter, Role, Size, Sizes, nodes, stabilise};
use crate::limits::{ENTRIES, OPERATIONS, PARAMETERS, SUMMED_OUTCOMES};

#[derive(Clone)]
pub(crate) struct Instance<'m> {
    pub model: &'m Model,
    pub sizes: Sizes,
    /// Each entry of the targets, and then of the finite nuisances.
    pub parameters: Vec<Parameter>,
    /// Each entry of the `known` names, with its value.
    pub knowns: Vec<(Expr, f64)>,
    /// The entries of random variables that were given values, which may use other variables.
    pub fixed: Vec<(Expr, Expr, Span)>,
}

/// One scalar parameter.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub expr: Expr,
    pub value: Option<f64>,
    /// The open interval that it ranges over.
    pub low: f64,
    pub high: f64,
    pub span: Span,
}

impl Parameter {
    pub fn is_target(&self) -> bool {
        self.expr.has(Role::Target)
    }
}

type Value = (Expr, Expr, Span);

impl<'m> Instance<'m> {
    /// Each of `layers` overrides the declarations and the layers before it. `sizes` are those
    /// already known, as from data.
    pub fn new(model: &'m Model, layers: &[&Truth], sizes: Sizes) -> Result<Self> {
        let declared =
            |v: &Variable| v.value.clone().map(|(value, span)| (v.expr.clone(), value, span));
        let mut values: Vec<Value> = model.variables.iter().filter_map(declared).collect();
        for value in layers.iter().flat_map(|layer| &layer.values) {
            values.retain(|earlier| earlier.0 != value.0);
            values.push(value.clone());
        }
        let sizes = resolve_sizes(model, layers, &values, sizes)?;
        let mut instance = Self { model, sizes, parameters: vec![], knowns: vec![], fixed: vec![] };
        instance.limit_size()?;
        instance.limit_sums()?;
        instance.settle(&values)?;
        Ok(instance)
    }

    /// The scalar entries of an expression as written, with the `known` names left in.
    pub fn symbolic(&self, expr: &Expr) -> Vec<Expr> {
        Expander::new(&self.sizes).entries(expr).to_vec()
    }

    /// The scalar entries of an expression, with the known values put in and in their stable form.
    pub fn entries(&self, expr: &Expr) -> Vec<Expr> {
        self.numeric(&self.symbolic(expr))
    }

    pub fn scalar(&self, expr: &Expr) -> Expr {
        self.entries(expr).swap_remove(0)
    }

    /// Scalars with the known values put in and in their stable form.
    pub fn numeric(&self, scalars: &[Expr]) -> Vec<Expr> {
        let mut knowns =
            Rewriter::replacing(self.knowns.iter().map(|(k, v)| (k.clone(), (*v).into())));
        stabilise(&scalars.iter().map(|scalar| knowns.substitute(scalar)).collect::<Vec<_>>())
    }

    /// Each entry of the variables with this role, with its declaration.
    pub fn leaves(&self, role: Role) -> Vec<(Expr, &'m Variable)> {
        let entries = |variable: &'m Variable| {
            self.symbolic(&variable.expr).into_iter().map(move |e| (e, variable))
        };
        self.model.with_role(role).flat_map(entries).collect()
    }

    /// A factor in scalars. A named law of a vector becomes one factor for each entry.
    pub fn scalar_factors(&self, factor: &Factor) -> Vec<Factor> {
        let expander = RefCell::new(Expander::new(&self.sizes));
        let at = |expr: &Expr, position: usize| {
            let entries = expander.borrow_mut().entries(expr);
            entries[position.min(entries.len() - 1)].clone()
        };
        let (mut variables, mut supports) = (vec![], vec![]);
        for (variable, set) in factor.variables.iter().zip(&factor.supports) {
            for (position, entry) in self.symbolic(variable).into_iter().enumerate() {
                variables.push(entry);
                supports.push(set.map(|end| at(end, position)));
            }
        }
        let given = factor.given.iter().flat_map(|given| self.symbolic(given)).collect();
        let whole = Factor {
            variables,
            supports,
            given,
            log_density: at(&factor.log_density, 0),
            ..factor.clone()
        };
        let (Form::Named { distribution, arguments, whole: is_whole }, Some(_)) =
            (&factor.form, factor.variables[0].shape())
        else {
            return vec![whole];
        };
        let entry = |position: usize| {
            let arguments = arguments.iter().map(|argument| at(argument, position)).collect();
            Factor {
                variables: vec![whole.variables[position].clone()],
                supports: vec![whole.supports[position].clone()],
                log_density: at(&factor.log_density, position),
                form: Form::Named { distribution, arguments, whole: *is_whole },
                given: whole.given.clone(),
                span: whole.span.clone(),
            }
        };
        (0..whole.variables.len()).map(entry).collect()
    }

    /// Reads a point of the data, such as `y=2, x[1]=0.4`. Constants of the truth fill the gaps.
    pub fn point(&self, option: &str, text: &str) -> Result<Vec<(Expr, f64)>> {
        let settings = self.model.settings(option, text)?;
        if !(settings.sizes.is_empty() && settings.functions.is_empty() && settings.laws.is_empty())
        {
            return Err(Error::input(format!("`{option}` takes values of observed variables"))
                .at(&settings.span));
        }
        resolve_sizes(self.model, &[&settings], &settings.values, self.sizes.clone())?;
        let mut point = vec![];
        for (leaf, value, span) in self.by_entry(&settings.values) {
            match value.value().filter(|value| value.is_finite() && leaf.has(Role::Observed)) {
                Some(value) => point.push((leaf, value)),
                None => {
                    return Err(Error::input(format!(
                        "`{option}` takes numbers for observed variables"
                    ))
                    .at(&span));
                }
            }
        }
        let constants =
            self.fixed.iter().filter(|fixed| point.iter().all(|given| given.0 != fixed.0));
        let constants: Vec<_> =
            constants.filter_map(|fixed| Some((fixed.0.clone(), fixed.1.value()?))).collect();
        Ok([point, constants].concat())
    }

    pub fn target_count(&self) -> usize {
        self.parameters.iter().filter(|parameter| parameter.is_target()).count()
    }

    fn limit_size(&self) -> Result<()> {
        let mut all = self.model.assumptions();
        all.extend(
            self.model.equations.iter().chain(&self.model.reports).map(|item| item.expr.clone()),
        );
        all.extend(self.model.variables.iter().map(|variable| variable.expr.clone()));
        let length = |node: &Expr| Size::of(node.shape()).resolve(&self.sizes).unwrap_or(1);
        if nodes(&all, |_| true).iter().map(length).sum::<usize>() > OPERATIONS {
            return Err(Error::input(format!(
                "with these sizes the model has more than {OPERATIONS} operations"
            )));
        }
        let model = self.model;
        for (what, count) in [
            ("parameters", model.parameters().map(|own| length(&own.expr)).sum::<usize>()),
            ("moments", model.restrictions.iter().map(|own| length(&own.expr)).sum()),
            ("reports", model.reports.iter().map(|own| length(&own.expr)).sum()),
        ] {
            if count > PARAMETERS {
                let message =
                    format!("the model has {count} {what}, and the limit is {PARAMETERS}");
                return Err(Error::input(message));
            }
        }
        Ok(())
    }

    /// Sums over points are written out, so each nested one multiplies the size of the graph.
    fn limit_sums(&self) -> Result<()> {
        let mut latent = 1.0;
        for factor in &self.model.factors {
            let mut own = 1.0;
            for (variable, set) in factor.variables.iter().zip(&factor.supports) {
                if set.0.iter().all(|piece| piece.kind == PieceKind::Point) {
                    let length = Size::of(variable.shape()).resolve(&self.sizes).unwrap_or(1);
                    let outcomes = (set.0.len() as f64).powf(length as f64);
                    latent *= if variable.has(Role::Latent) { outcomes } else { 1.0 };
                    own *= if matches!(factor.form, Form::Unnormalised) { outcomes } else { 1.0 };
                }
            }
            if f64::max(latent, own) > SUMMED_OUTCOMES as f64 {
                let message = format!("the model sums over more than {SUMMED_OUTCOMES} outcomes");
                return Err(Error::refusal(message).at(&factor.span));
            }
        }
        Ok(())
    }

    /// Each value split into its entries, with later ones overriding earlier ones.
    fn by_entry(&self, values: &[Value]) -> Vec<Value> {
        let mut by_entry: Vec<Value> = vec![];
        for (place, value, span) in values {
            let entries = self.symbolic(&value.clone().broadcast(place.shape()));
            let pairs = self.symbolic(place).into_iter().zip(entries);
            by_entry.extend(pairs.map(|(leaf, entry)| (leaf, entry, span.clone())));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        by_entry.reverse();
        by_entry.retain(|value| seen.insert(value.0.clone()));
        by_entry.reverse();
        by_entry
    }

    /// Works out the numbers, where values may refer to each other.
    fn settle(&mut self, values: &[Value]) -> Result<()> {
        let (fixed, mut waiting): (Vec<Value>, Vec<Value>) =
            self.by_entry(values).into_iter().partition(|v| v.0.is_random());
        let mut numbers: Map<(f64, Span)> = Map::default();
        while let Some((leaf, _, span)) = waiting.first().cloned() {
            let mut known =
                Rewriter::replacing(numbers.iter().map(|(k, v)| (k.clone(), v.0.into())));
            let before = waiting.len();
            waiting.retain(|(leaf, value, span)| {
                known
                    .substitute(value)
                    .value()
                    .map(|x| numbers.insert(leaf.clone(), (x, span.clone())))
                    .is_none()
            });
            if waiting.len() == before {
                let error = Error::input(format!(
                    "the value of `{}` does not come to a number",
                    leaf.name()
                ));
                return Err(error
                    .at(&span)
                    .help("a value can use numbers, and other names that have values"));
            }
        }
        self.fixed = fixed;
        for (leaf, variable) in self.leaves(Role::Known) {
            let Some((value, _)) = numbers.get(&leaf) else {
                let error = Error::input(format!("`{}` is known but has no value", leaf.name()))
                    .at(&variable.span);
                return Err(
                    error.help(format!("give one here, or with `--set {}=...`", leaf.name()))
                );
            };
            self.knowns.push((leaf, *value));
        }
        for (leaf, variable) in
            [Role::Target, Role::Nuisance, Role::Known].map(|role| self.leaves(role)).concat()
        {
            let set = variable.set.clone().unwrap_or_else(crate::expr::Set::line);
            let ends: Vec<f64> =
                set.ends().iter().map(|end| self.scalar(end).value().unwrap_or(f64::NAN)).collect();
            let value = numbers.get(&leaf);
            if let Some((x, span)) =
                value.filter(|v| !set.with_ends(&ends).iter().any(|piece| piece.contains(v.0)))
            {
                let error =
                    Error::input(format!("`{}` = {} is outside its set", leaf.name(), number(*x)));
                return Err(error.at(span).label(&variable.span, "declared here"));
            } else if variable.role != Role::Known {
                let (value, span) = (value.map(|v| v.0), variable.span.clone());
                self.parameters.push(Parameter {
                    expr: leaf,
                    value,
                    low: ends[0],
                    high: ends[1],
                    span,
                });
            }
        }
        Ok(())
    }
}

fn resolve_sizes(
    model: &Model,
    layers: &[&Truth],
    values: &[Value],
    given: Sizes,
) -> Result<Sizes> {
    let mut sizes: Sizes =
        layers.iter().flat_map(|layer| layer.sizes.clone()).chain(given).collect();
    let mut rules = model.scope.size_rules.clone();
    rules.extend(layers.iter().flat_map(|layer| layer.size_rules.iter().cloned()));
    for (place, value, span) in values {
        let complaint = "this value has the wrong length";
        rules.extend(
            value
                .shape()
                .clone()
                .map(|size| SizeRule::equal(size, Size::of(place.shape()), complaint, span)),
        );
    }
    // Equalities come first. Failing those, the largest index that a truth mentions is the size.
    let by_index = layers.iter().flat_map(|layer| &layer.size_rules).filter(|rule| !rule.exact);
    let next = |sizes: &Sizes| {
        let exact = rules.iter().filter(|rule| rule.exact).find_map(|rule| solve_size(rule, sizes));
        exact.or_else(|| {
            by_index.clone().filter_map(|rule| solve_size(rule, sizes)).max_by_key(|found| found.1)
        })
    };
    while let Some((name, length)) = next(&sizes) {
        sizes.insert(name, length);
    }
    for variable in &model.variables {
        let size = Size::of(variable.expr.shape());
        match size.resolve(&sizes) {
            Some(..=ENTRIES) => {}
            Some(length) => {
                let message =
                    format!("`{}` has {length} entries, and the limit is {ENTRIES}", variable.name);
                return Err(Error::input(message).at(&variable.span));
            }
            None => {
                let error =
                    Error::input(format!("the size {} has no value", name_list(&size.names)));
                return Err(error
                    .at(&variable.span)
                    .help(format!("write `{size} = 2` in a `truth`, or pass `--set {size}=2`")));
            }
        }
    }
    for rule in &rules {
        if let (Some(length), Some(other)) = (rule.size.resolve(&sizes), rule.other.resolve(&sizes))
        {
            rule.check(length, other, true)?;
        }
    }
    Ok(sizes)
}

/// The value of the only name in `rule` that has none yet.
pub(crate) fn solve_size(rule: &SizeRule, sizes: &Sizes) -> Option<(String, usize)> {
    [(&rule.size, &rule.other), (&rule.other, &rule.size)].into_iter().find_map(|(open, closed)| {
        let (unknown, known): (Vec<String>, Vec<String>) =
            open.names.iter().cloned().partition(|n| !sizes.contains_key(n));
        let [name] = <[String; 1]>::try_from(unknown).ok()?;
        let rest = Size { fixed: open.fixed, names: known }.resolve(sizes)?;
        Some((name, closed.resolve(sizes)?.checked_sub(rest).filter(|&length| length > 0)?))
    })
}
