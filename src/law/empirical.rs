//! The law of the covariates in a table: its distinct rows, each with its share of them all.

use std::sync::Arc;

use serde::Serialize;

use super::rows::distinct;
use super::{World, constant_law};
use crate::diagnostic::{Error, Result, Span, name_list};
use crate::expr::{Expr, Op, Role, Sizes, nodes};
use crate::model::{Factor, Kind, Truth};

/// With fewer rows than this at a value, a mean given that value is mostly noise.
const FEWEST_IN_CELL: f64 = 5.0;

/// The empirical law of a model's covariates, from [`Model::covariates`](crate::Model::covariates).
/// It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Covariates(pub(super) Arc<Table>);

/// Which variables took their law from the data.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CovariateSource {
    /// As they are declared.
    pub names: Vec<String>,
    /// The complete rows.
    pub n: usize,
    /// The rows that miss a value.
    pub dropped: usize,
}

impl std::fmt::Display for CovariateSource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let s = if self.n == 1 { "" } else { "s" };
        write!(f, "The law of {} is that of {} row{s} of data", self.names.join(", "), self.n)?;
        match self.dropped {
            0 => f.write_str("."),
            dropped => write!(f, "; {dropped} more had missing values."),
        }
    }
}

#[derive(Debug)]
pub(super) struct Table {
    source: CovariateSource,
    sizes: Sizes,
    constants: Vec<(Expr, f64)>,
    pub leaves: Vec<Expr>,
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
}

impl Covariates {
    /// Each of `columns` has a value for each of the source's rows.
    pub(crate) fn new(
        source: CovariateSource,
        sizes: Sizes,
        constants: Vec<(Expr, f64)>,
        (leaves, columns): (Vec<Expr>, Vec<Vec<f64>>),
    ) -> Self {
        let (firsts, groups) = distinct(&columns.iter().collect::<Vec<_>>(), source.n);
        let mut weights = vec![0.0; firsts.len()];
        groups.into_iter().for_each(|group| weights[group] += 1.0);
        weights.iter_mut().for_each(|weight| *weight /= source.n as f64);
        let columns =
            columns.into_iter().map(|all| firsts.iter().map(|&i| all[i]).collect()).collect();
        Self(Arc::new(Table { source, sizes, constants, leaves, columns, weights }))
    }

    /// The names and the number of rows.
    pub fn source(&self) -> &CovariateSource {
        &self.0.source
    }

    /// `truth` less what it says of the variables `names` and of the sizes `sized`.
    pub(crate) fn clear(truth: &Truth, names: &[String], sized: &[String]) -> Truth {
        let (mut truth, mut gone): (Truth, Vec<Span>) = (truth.clone(), vec![]);
        let is_named = |leaf: &Expr| leaf.symbol().is_some_and(|own| names.contains(&own.name));
        gone.extend(
            truth.laws.extract_if(.., |law| is_named(&law.variables[0])).map(|law| law.span),
        );
        gone.extend(truth.values.extract_if(.., |value| is_named(&value.0)).map(|value| value.2));
        let is_within = |inner: &Span, outer: &Span| {
            outer.range.start <= inner.range.start && inner.range.end <= outer.range.end
        };
        truth.size_rules.retain(|rule| !gone.iter().any(|span| is_within(&rule.span, span)));
        truth.sizes.retain(|name, _| !sized.contains(name));
        truth
    }

    /// `truth` with the sizes and the constant entries of these covariates in place of its own.
    pub(super) fn overrule(&self, truth: &Truth) -> Truth {
        let mut truth = Self::clear(truth, &self.0.source.names, &[]);
        truth.sizes.extend(self.0.sizes.clone());
        let constant = |(leaf, x): &(Expr, f64)| (leaf.clone(), Expr::from(*x), truth.span.clone());
        let constants: Vec<_> = self.0.constants.iter().map(constant).collect();
        truth.values.extend(constants);
        truth
    }
}

impl World<'_> {
    /// Laws that hold the places of the table's columns, each at one of its values.
    pub(super) fn place_holders(&self) -> Result<Vec<Factor>> {
        let Some(Covariates(table)) = &self.covariates else { return Ok(vec![]) };
        let observed = self.instance.leaves(Role::Observed);
        let law = |(leaf, column): (&Expr, &Vec<f64>)| {
            let Some((_, variable)) = observed.iter().find(|own| own.0 == *leaf) else {
                return Err(Error::input("these covariates were read for another model"));
            };
            let mut values = column.clone();
            let middle = *values.select_nth_unstable_by(column.len() / 2, f64::total_cmp).1;
            Ok(constant_law(leaf, &middle.into(), &variable.span))
        };
        table.leaves.iter().zip(&table.columns).map(law).collect()
    }

    /// A variable's value in each of the table's rows, if its law is the table's.
    pub fn column(&self, variable: &Expr) -> Option<&[f64]> {
        let Covariates(table) = self.covariates.as_ref()?;
        Some(&table.columns[table.leaves.iter().position(|own| own == variable)?])
    }

    /// The number of distinct rows, or 1 without a table.
    pub(super) fn table_rows(&self) -> usize {
        self.covariates.as_ref().map_or(1, |own| own.0.weights.len())
    }

    /// Refuses a model that needs more of the covariates' law than means over its rows. Where values
    /// are not repeated, each row's covariates are exact functions of any one of them, so a mean given
    /// some of them, a propensity or a density would be meaningless.
    pub fn require_means_only(&self) -> Result<()> {
        let (Some(Covariates(table)), model) = (&self.covariates, self.model()) else {
            return Ok(());
        };
        let scalars = |exprs: &[Expr]| self.instance.symbolic(&Expr::concat(exprs.to_vec()));
        let equations = model.equations.iter().map(|own| own.expr.clone());
        let stated: Vec<Expr> = model.assumptions().into_iter().chain(equations).collect();
        let calls = nodes(&scalars(&stated), |node| node.has(Role::Function));
        let is_listed = |leaf: &Expr| table.leaves.contains(leaf);
        let mut groups = vec![];
        for function in model.with_role(Role::Function).filter(|own| own.kind == Kind::Function) {
            let (arguments, mut is_moved) = (scalars(function.expr.args()), false);
            for call in
                calls.iter().filter(|own| own.callee().is_some_and(|f| f.name == function.name))
            {
                let Op::Call(_, orders) = call.op() else { continue };
                let own = arguments.iter().zip(call.args()).zip(orders);
                for ((declared, given), &order) in own.filter(|own| is_listed(own.0.0)) {
                    if order > 0 {
                        return Err(Error::refusal(format!(
                            "a derivative of `{}` needs a density of `{}`, and rows of data have none",
                            function.name,
                            declared.name()
                        ))
                        .help("leave out `--data`, and give the covariates a law in a `truth`"));
                    }
                    is_moved |= declared != given;
                }
            }
            groups.push((arguments, is_moved, &function.span));
        }
        let conditional = model.restrictions.iter().filter(|own| !own.given.is_empty());
        groups.extend(conditional.map(|own| (scalars(&own.given), false, &own.span)));
        for (arguments, is_moved, span) in groups {
            let mut used = Expr::concat(arguments.clone()).variables();
            used.retain(is_listed);
            let is_whole = !is_moved && table.leaves.iter().all(|leaf| arguments.contains(leaf));
            if !is_whole && !table.repeats(&used) {
                return Err(Error::refusal(format!(
                    "this needs the law of the covariates given {}, and the rows do not show it: too few of them share each value",
                    name_list(used.iter().map(Expr::name))
                ))
                .at(span)
                .help("keep a law for the other covariates, as in `--set 'd ~ bernoulli(expit(x[1]))'`")
                .help("or bind a grouped version with few values"));
            }
        }
        Ok(())
    }
}

impl Table {
    /// Whether nearly every row shares its values of `leaves` with several others.
    fn repeats(&self, leaves: &[Expr]) -> bool {
        let own = self.leaves.iter().zip(&self.columns).filter(|pair| leaves.contains(pair.0));
        let (firsts, cells) =
            distinct(&own.map(|pair| pair.1).collect::<Vec<_>>(), self.weights.len());
        let mut shares = vec![0.0; firsts.len()];
        cells.iter().zip(&self.weights).for_each(|(&cell, weight)| shares[cell] += weight);
        let least = (FEWEST_IN_CELL - 0.5) / self.source.n as f64;
        shares.iter().filter(|&&share| share < least).sum::<f64>() < 0.02
    }
}
