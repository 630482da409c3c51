//! A model and a table in; the empirical law of the model's covariates out, for `derive` and `check`.

use super::{FitOptions, bind};
use crate::diagnostic::{Error, Result};
use crate::expr::{Expr, Role, Size, nodes};
use crate::law::{CovariateSource, Covariates};
use crate::model::{Truth, Variable};
use crate::{Data, LawOptions, Model};

impl Model {
    /// Reads the observed variables that the model conditions on and gives no law. `bind` is as in
    /// [`FitOptions::bind`], and `law` is the one that they will be part of.
    ///
    /// ```
    /// use orthoscore::{Data, DeriveOptions, Model};
    ///
    /// let model = Model::parse("observe y, x\ntarget b = 1\ny ~ normal(b*x, 1)")?;
    /// let data = Data::from_columns([("x", vec![1.0, 2.0, 4.0].into())])?;
    /// let covariates = Some(model.covariates(&data, &[], &Default::default())?);
    /// let derivation = model.derive(&DeriveOptions { covariates, ..Default::default() })?;
    /// assert!((derivation.information[0][0] - 7.0).abs() < 1e-12);
    /// # Ok::<(), orthoscore::Error>(())
    /// ```
    pub fn covariates(
        &self,
        data: &Data,
        bind: &[(String, String)],
        law: &LawOptions,
    ) -> Result<Covariates> {
        let (truth, settings) =
            (self.truth(law.truth.as_deref())?, self.settings("--set", &law.set)?);
        let layers: Vec<&Truth> = truth.into_iter().chain([&settings]).collect();
        // A law on the command line is meant to be used.
        let mut kept = names_in(&statements(&settings).map(|own| own.0).collect::<Vec<_>>());
        kept.retain(|name| bind.iter().all(|pair| pair.0 != *name));
        let chosen = choose(self, &layers, &kept)?;
        let names: Vec<String> = chosen.iter().map(|own| own.name.clone()).collect();
        if let Some((leaf, _, span)) = statements(&settings).find(|own| is_among(&own.0, &names)) {
            let message = format!("`{}` takes its law from the data", leaf.name());
            return Err(Error::input(message)
                .at(span)
                .help("use `--bind` to say which columns it is"));
        }
        // Whatever is bound must be present, so that the rows are those that `fit` would use.
        let is_read =
            |own: &&Variable| names.contains(&own.name) || bind.iter().any(|b| b.0 == own.name);
        let read: Vec<Expr> =
            self.with_role(Role::Observed).filter(is_read).map(|v| v.expr.clone()).collect();
        let sized: Vec<String> = read.iter().flat_map(|own| Size::of(own.shape()).names).collect();
        let cleared = truth.map(|truth| Covariates::clear(truth, &names, &sized));
        let layers: Vec<&Truth> = cleared.iter().chain([&settings]).collect();
        let options = FitOptions { bind: bind.to_vec(), ..FitOptions::default() };
        let (instance, frame) = bind::bind(self, data, &options, &layers, &read)?;

        let source =
            CovariateSource { names: names.clone(), n: frame.count, dropped: frame.dropped() };
        let (mut constants, mut varying) = (frame.constants, (vec![], vec![]));
        for ((leaf, column), extent) in
            frame.leaves.into_iter().zip(frame.columns).zip(frame.extents)
        {
            if extent.least == extent.most {
                constants.push((leaf, extent.least));
            } else if is_among(&leaf, &names) {
                varying.extend([(leaf, column.into_owned())]);
            }
        }
        constants.retain(|pair| is_among(&pair.0, &names));
        Ok(Covariates::new(source, instance.sizes, constants, varying))
    }
}

fn is_among(leaf: &Expr, names: &[String]) -> bool {
    leaf.symbol().is_some_and(|own| names.contains(&own.name))
}

/// The random variables in some expressions.
fn names_in(exprs: &[Expr]) -> Vec<String> {
    let all = nodes(exprs, Expr::is_random);
    all.iter()
        .filter(|node| node.is_random())
        .filter_map(|n| Some(n.symbol()?.name.clone()))
        .collect()
}

/// Each random variable that a truth speaks of, with what its law is made from.
fn statements(truth: &Truth) -> impl Iterator<Item = (Expr, Vec<Expr>, &crate::diagnostic::Span)> {
    let laws = truth.laws.iter().map(|law| {
        let parts = [law.supports[0].ends(), vec![law.log_density.clone()]].concat();
        (law.variables[0].clone(), parts, &law.span)
    });
    let values = truth.values.iter().filter(|own| own.0.is_random());
    laws.chain(values.map(|(leaf, value, span)| (leaf.clone(), vec![value.clone()], span)))
}

/// The variables that the model conditions on and does not model. Of those that it neither conditions
/// on nor models, as in a loss, they are the ones that the truth starts from or has no law for.
/// The names in `kept` are left out.
fn choose<'m>(model: &'m Model, layers: &[&Truth], kept: &[String]) -> Result<Vec<&'m Variable>> {
    let (mut modelled, mut given) = (kept.to_vec(), vec![]);
    for factor in &model.factors {
        modelled.extend(names_in(&factor.variables));
        let ends = factor.supports.iter().flat_map(|set| set.ends());
        given.extend(ends.chain(factor.given.iter().chain([&factor.log_density]).cloned()));
    }
    for restriction in model.restrictions.iter().filter(|own| !own.given.is_empty()) {
        let (own, all) =
            (names_in(&restriction.given), names_in(std::slice::from_ref(&restriction.expr)));
        modelled.extend(all.into_iter().filter(|name| !own.contains(name)));
        given.extend(restriction.given.iter().cloned());
    }
    given.extend(model.with_role(Role::Function).flat_map(|own| own.expr.args().to_vec()));
    let stated: Vec<_> = layers.iter().flat_map(|layer| statements(layer)).collect();
    let equations = model.equations.iter().map(|own| own.expr.clone());
    let (given, used) = (
        names_in(&given),
        names_in(&model.assumptions().into_iter().chain(equations).collect::<Vec<_>>()),
    );
    let is_covariate = |variable: &&Variable| {
        let name = std::slice::from_ref(&variable.name);
        let (own, others): (Vec<_>, Vec<_>) = stated.iter().partition(|law| is_among(&law.0, name));
        let is_parent = others.iter().any(|law| names_in(&law.1).contains(&name[0]));
        let is_root = own.iter().flat_map(|law| &law.1).all(|part| {
            !part.has_parameters()
                && names_in(std::slice::from_ref(part)).iter().all(|n| *n == name[0])
        });
        let is_open = is_parent && is_root || own.is_empty() && used.contains(&name[0]);
        !modelled.contains(&name[0]) && (given.contains(&name[0]) || is_open)
    };
    let chosen: Vec<&Variable> = model.with_role(Role::Observed).filter(is_covariate).collect();
    if chosen.is_empty() {
        return Err(Error::input("this model has no covariates to take from the data").help(
            "`--data` serves the observed names that the model conditions on and gives no law",
        ));
    }
    for variable in &chosen {
        let is_chosen = |name: &String| chosen.iter().any(|own| own.name == *name);
        if let Some(other) = names_in(variable.when.as_slice()).iter().find(|name| !is_chosen(name))
        {
            return Err(Error::input(format!(
                "whether `{}` exists depends on `{other}`, which is no covariate, so the rows cannot give its law",
                variable.name
            ))
            .at(&variable.span));
        }
    }
    Ok(chosen)
}
