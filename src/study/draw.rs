//! The law of one variable and the columns drawn before it in; a column of that variable out.

use super::named::{self, Generator};
use super::sampler::{Rng, evaluate};
use super::table::{Table, Tabulator};
use crate::diagnostic::{Error, Result, number};
use crate::eval::Tape;
use crate::expr::{Expr, PieceKind, Range, Set, nodes};
use crate::law::{Stage, World};
use crate::model::{Factor, Form};

pub struct Draw {
    stage: Stage,
    method: Method,
    /// The condition, the value where it fails, the ends of the set, the violations, and then the
    /// method's arguments.
    by_row: Tape,
}

enum Method {
    /// The arguments are the distribution's.
    Named(Generator),
    /// They are some points, and then the log of the mass of each.
    Points,
    /// They are the offset and the slope of a line in the variable, whose law is always the same.
    Pivot(Table),
    /// They are the variables that the law depends on.
    Varying(Box<Tabulator>),
}

impl Draw {
    /// `source` is the statement that the stage comes from.
    pub fn new(
        world: &World,
        source: Option<&Factor>,
        stage: &Stage,
        drawn: &[Expr],
    ) -> Result<Self> {
        let named = source.map(|factor| as_named(world, factor, stage)).transpose()?.flatten();
        let (method, arguments) = match named {
            Some(named) => named,
            None => by_density(stage)?,
        };
        let (condition, otherwise) = stage.unless.clone().unwrap_or((1.0.into(), 0.0.into()));
        let violations = stage.violations.iter().map(|pair| pair.0.clone()).collect();
        let outputs = [vec![condition, otherwise], stage.set.ends(), violations, arguments];
        Ok(Self { stage: stage.clone(), method, by_row: Tape::new(&outputs.concat(), &[], drawn)? })
    }

    pub fn column(&self, earlier: &[Vec<f64>], count: usize, rng: &mut Rng) -> Result<Vec<f64>> {
        let (stage, outputs) = (&self.stage, evaluate(&self.by_row, earlier, count));
        let (ends, rest) = outputs[2..].split_at(2 * stage.set.0.len());
        let (violations, arguments) = rest.split_at(stage.violations.len());
        let mut rows: Vec<usize> = (0..count).filter(|&row| outputs[0][row] != 0.0).collect();
        for (test, (_, wording)) in violations.iter().zip(&stage.violations) {
            if rows.iter().any(|&row| test[row] > 0.0) {
                let message = format!("{wording}, but is not in some of the rows drawn");
                return Err(Error::input(message).at(&stage.span));
            }
        }
        if let Method::Varying(_) = self.method {
            // Rows that are alike then share a table.
            rows.sort_by_cached_key(|&row| -> Vec<u64> {
                arguments.iter().map(|column| column[row].to_bits()).collect()
            });
        }
        let (mut column, mut own) = (outputs[1].clone(), vec![0.0; arguments.len()]);
        let mut last: Option<(Vec<f64>, Table)> = None;
        for row in rows {
            own.iter_mut().zip(arguments).for_each(|(own, column)| *own = column[row]);
            let value = match &self.method {
                _ if own.iter().any(|x| x.is_nan()) => None,
                Method::Named(generator) => generator(&own, rng),
                Method::Points => pick(&own, rng),
                Method::Pivot(table) => Some((table.draw(rng) - own[0]) / own[1]),
                Method::Varying(tabulator) => {
                    last.take_if(|last| last.0 != own);
                    let table = match &last {
                        Some(last) => &last.1,
                        None => &last.insert((own.clone(), tabulator.table(&own)?)).1,
                    };
                    Some(table.draw(rng))
                }
            };
            let is_atom = |x: &f64| x.is_finite() || matches!(self.method, Method::Points);
            let value = value.filter(is_atom).ok_or_else(|| self.failure(&own))?;
            column[row] = match (&stage.set.0[..], ends) {
                // Rounding must not put a value on an end, where `fit` would refuse it.
                ([piece], [low, high]) if piece.kind == PieceKind::Interval => {
                    value.max(low[row].next_up()).min(high[row].next_down())
                }
                _ => value,
            };
        }
        Ok(column)
    }

    fn failure(&self, arguments: &[f64]) -> Error {
        let (name, shown) = (self.stage.variable.name(), arguments.iter().take(6));
        let shown: Vec<String> = shown.map(|&x| number(x)).collect();
        Error::input(format!("the law of `{name}` gives no finite number in some rows"))
            .at(&self.stage.span)
            .help(format!("in one of them it is built from {}", shown.join(", ")))
    }
}

/// A named distribution, unless a set cuts some of it off.
fn as_named(world: &World, factor: &Factor, stage: &Stage) -> Result<Option<(Method, Vec<Expr>)>> {
    let Form::Named { distribution, arguments, whole: true } = &factor.form else {
        return Ok(None);
    };
    let ends = world.frozen(&Expr::concat(factor.supports[0].ends()))?;
    match named::generator(distribution.name).filter(|_| ends == stage.set.ends()) {
        Some(generator) => {
            Ok(Some((Method::Named(generator), world.frozen(&Expr::concat(arguments.clone()))?)))
        }
        None => Ok(None),
    }
}

fn by_density(stage: &Stage) -> Result<(Method, Vec<Expr>)> {
    let Stage { variable, set, .. } = stage;
    let log_density = stage.log_density.split(variable).0;
    if let Some(points) = few_points(set) {
        let masses = points.iter().map(|point| log_density.replace(variable, point).stable());
        return Ok((Method::Points, points.iter().cloned().chain(masses).collect()));
    }
    let mut parents = Expr::concat([set.ends(), vec![log_density.clone()]].concat()).variables();
    parents.retain(|other| other != variable);
    if *set == Set::line()
        && let Some((mean, precision)) = log_density.as_gaussian(variable)
    {
        let normal: Generator = |a, rng| Some(a[0] + named::normal(rng) / a[1].sqrt());
        return Ok((Method::Named(normal), vec![mean, precision]));
    } else if parents.is_empty() {
        let table = Tabulator::new(stage, variable, &log_density, &[])?.table(&[])?;
        return Ok((Method::Pivot(table), vec![0.0.into(), 1.0.into()]));
    }
    let pivot = Expr::local("pivot", 0, Range::REAL);
    let lines =
        nodes(std::slice::from_ref(&stage.log_density), |node| node.as_integral().is_none());
    for line in lines.iter().filter(|node| *set == Set::line() && node.degree(variable) == Some(1))
    {
        let (in_pivot, rest) = stage.log_density.replace(line, &pivot).split(&pivot);
        if !in_pivot.is_random() && !rest.contains(variable) {
            let table = Tabulator::new(stage, &pivot, &in_pivot, &[])?.table(&[])?;
            let at_zero = |expr: &Expr| expr.replace(variable, 0.0);
            let arguments = vec![at_zero(line), at_zero(&line.derivative(variable))];
            return Ok((Method::Pivot(table), arguments));
        }
    }
    Ok((Method::Varying(Tabulator::new(stage, variable, &log_density, &parents)?.into()), parents))
}

/// The points of a set that has only a few.
fn few_points(set: &Set) -> Option<Vec<Expr>> {
    let mut points = vec![];
    for piece in &set.0 {
        match piece.kind {
            PieceKind::Point => points.push(piece.low.clone()),
            PieceKind::Integers => {
                let (low, high) = (piece.low.value()?.ceil(), piece.high.value()?.floor());
                (high - low < 64.0).then_some(())?;
                points.extend((low as i64..=high as i64).map(|k| Expr::from(k as f64)));
            }
            PieceKind::Interval => return None,
        }
    }
    Some(points)
}

/// The point whose exponential clock rings first.
fn pick(arguments: &[f64], rng: &mut Rng) -> Option<f64> {
    let (points, log_masses) = arguments.split_at(arguments.len() / 2);
    let lead = |log_mass: &f64| log_mass - named::exponential(rng).ln();
    let first = points.iter().zip(log_masses.iter().map(lead)).max_by(|a, b| a.1.total_cmp(&b.1));
    first.filter(|pair| pair.1.is_finite()).map(|pair| *pair.0)
}
