//! The text of `--null` and a table of estimates in; the test of those equalities out.

use super::super::items::split;
use super::super::task::Task;
use super::super::{Fit, Interval, NullTest};
use super::Estimator;
use super::restricted::Restricted;
use crate::diagnostic::{Error, Result, Source, name_list};
use crate::eval::value_and_gradient;
use crate::expr::{Expander, Expr, Range, Sizes};
use crate::linalg::{Matrix, Spectrum, Vector};
use crate::model::lower_column_expression;
use crate::syntax::{parse_column_expression, tree::Name};

/// The variable that stands for a line of the table.
fn stand_in(line: usize) -> Expr {
    Expr::local("estimate", line as u64, Range::REAL)
}

pub fn test(task: &Task, estimator: &Estimator, fit: &Fit, null: &str) -> Result<NullTest> {
    let names: Vec<&str> = fit.parameters.iter().map(|line| line.name.as_str()).collect();
    let mut sides = vec![];
    for equality in split(&quoted(null, &names)) {
        sides.extend(parse(equality, &names)?);
    }
    let interval = task.options.inference.interval;
    let declared = task.names();
    let held = |(left, right): &(Expr, Expr)| {
        let line = (0..names.len()).find(|&line| *left == stand_in(line))?;
        Some((declared.iter().position(|name| name == names[line])?, right.value()?))
    };
    let (test, (statistic, df, p_value)) = match sides.iter().map(held).collect::<Option<Vec<_>>>()
    {
        Some(held) if interval != Interval::Wald => (interval, hold(task, estimator, held, null)?),
        _ => (Interval::Wald, wald(fit, &sides, null)?),
    };
    Ok(NullTest { null: null.trim().into(), test, statistic, df, p_value })
}

/// Puts each name of an entry between backquotes, since its label can hold any text.
fn quoted(text: &str, names: &[&str]) -> String {
    let (mut rest, mut result) = (text, String::new());
    while let Some(first) = rest.chars().next() {
        let is_within = result.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '`');
        let found = names.iter().filter(|name| name.ends_with(']') && rest.starts_with(**name));
        match found.max_by_key(|name| name.len()).filter(|_| !is_within) {
            Some(name) => {
                result += &format!("`{}`", name.replace('`', "'"));
                rest = &rest[name.len()..];
            }
            None => {
                result.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
    }
    result
}

/// The two sides of each entry of an equality.
fn parse(equality: &str, names: &[&str]) -> Result<Vec<(Expr, Expr)>> {
    let listed = || format!("the table has {}", name_list(names));
    let is_outside = |&at: &usize| equality[..at].matches('`').count().is_multiple_of(2);
    let signs: Vec<usize> = equality.match_indices('=').map(|m| m.0).filter(is_outside).collect();
    let (left, right) = match signs[..] {
        [at] => (&equality[..at], &equality[at + 1..]),
        [at, next] if next == at + 1 => (&equality[..at], &equality[next + 1..]),
        _ => {
            let written = equality.trim().replace('`', "");
            return Err(Error::input(format!("`{written}` in `--null` is not one equality"))
                .help("write it as in `theta=1` or `b[age]=0,b[north]=b[south]`")
                .help(listed()));
        }
    };
    let mut resolve = |name: &Name| {
        if let Some(line) = names.iter().position(|own| own.replace('`', "'") == name.text) {
            return Ok(stand_in(line));
        }
        let is_entry = |&line: &usize| names[line].starts_with(&format!("{}[", name.text));
        let entries: Vec<Expr> = (0..names.len()).filter(is_entry).map(stand_in).collect();
        let error = || Error::input(format!("`{}` is not in the table of estimates", name.text));
        (!entries.is_empty()).then(|| Expr::concat(entries)).ok_or_else(|| error().at(&name.span))
    };
    let mut side = |text: &str| -> Result<Vec<Expr>> {
        let term = parse_column_expression(&Source::new("--null", text))?;
        let expr = lower_column_expression(&term, &mut resolve).map_err(|e| e.help(listed()))?;
        Ok(Expander::new(&Sizes::new()).entries(&expr).to_vec())
    };
    let (left, right) = (side(left)?, side(right)?);
    let count = left.len().max(right.len());
    if left.len() != right.len() && left.len().min(right.len()) != 1 {
        let (left, right) = (left.len(), right.len());
        return Err(Error::input(format!("`--null` sets {left} values equal to {right}")));
    }
    Ok(left.into_iter().cycle().zip(right.into_iter().cycle()).take(count).collect())
}

fn hold(
    task: &Task,
    estimator: &Estimator,
    held: Vec<(usize, f64)>,
    null: &str,
) -> Result<(f64, usize, f64)> {
    for (k, &(j, value)) in held.iter().enumerate() {
        let ((low, high), name) = (task.domain.bounds[j], &task.names()[j]);
        if held[..k].iter().any(|earlier| earlier.0 == j) {
            return Err(Error::input(format!("`--null` sets `{name}` twice")));
        } else if !(low < value && value < high) {
            let message = format!("`--null` must put `{name}` inside its set, but {value} is not");
            return Err(
                Error::input(message).help("on the boundary, the statistic has another law")
            );
        }
    }
    let (places, values): (Vec<usize>, Vec<f64>) = held.into_iter().unzip();
    let trial = Restricted::new(task, estimator, &places)?.reach(&values)?;
    let failed = || Error::refusal(format!("the model cannot be fitted under the null `{null}`"));
    trial.map(|own| (own.statistic.value, own.statistic.df, own.p_value)).ok_or_else(failed)
}

/// By the delta method. With clusters, the statistic over its degrees of freedom has Fisher's law.
fn wald(fit: &Fit, sides: &[(Expr, Expr)], null: &str) -> Result<(f64, usize, f64)> {
    let gaps: Vec<Expr> = sides.iter().map(|(left, right)| left - right).collect();
    let is_used = |&line: &usize| gaps.iter().any(|gap| gap.contains(&stand_in(line)));
    let lines: Vec<usize> = (0..fit.parameters.len()).filter(is_used).collect();
    let mut used = lines.iter().map(|&line| &fit.parameters[line]);
    if let Some(line) = used.find(|line| line.std_error.is_none()) {
        return Err(Error::refusal(format!("`{}` has no standard error to test it by", line.name)));
    }
    let at: Vec<_> = lines.iter().map(|&k| (stand_in(k), fit.parameters[k].estimate)).collect();
    let found = gaps.iter().map(|gap| value_and_gradient(gap, &at)).collect::<Result<Vec<_>>>()?;
    let values = Vector::from_fn(gaps.len(), |k, _| found[k].0);
    let slopes = Matrix::from_fn(gaps.len(), lines.len(), |k, j| found[k].1[j]);
    let covariance =
        Matrix::from_fn(lines.len(), lines.len(), |i, j| fit.covariance[lines[i]][lines[j]]);
    let deviations = slopes.abs() * covariance.diagonal().map(f64::sqrt);
    let variance = &slopes * covariance * slopes.transpose();
    let spectrum = Spectrum::with_scale(&variance, &deviations.map(|x| x * x), 1e-13);
    let (statistic, df) = (spectrum.whitener().tr_mul(&values).norm_squared(), spectrum.rank());
    // An equality that follows from the others does no harm, but one with no variance cannot be tested.
    let untested = spectrum.null_space().tr_mul(&values).norm();
    if df == 0 || !statistic.is_finite() || untested > 1e-5 * (1.0 + statistic.sqrt()) {
        return Err(Error::refusal(format!("the null `{null}` cannot be tested")).help(
            "each equality must be finite and vary with the estimates, none may contradict another, and there must be more clusters than equalities",
        ));
    }
    let p_value = match fit.df {
        Some(freedom) => xsf::fdtrc(df as f64, freedom as f64, statistic / df as f64),
        None => xsf::chdtrc(df as f64, statistic),
    };
    Ok((statistic, df, p_value))
}
