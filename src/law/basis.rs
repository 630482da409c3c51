//! Bases for finite submodels: products of polynomials that are orthonormal under the law, in
//! variables that have first been tamed.

use super::{Goal, Rule, SIEVE_LEVELS, Sample, World, glance};
use crate::diagnostic::Result;
use crate::expr::{Expr, LandmarkKind, PieceKind, Real, Rewriter, Unary};
use crate::integrate::{level_above, recurrence};
use crate::model::{Factor, Form};

const MOST_FUNCTIONS: usize = 720;
const MOST_CUTS: usize = 12;

/// One argument of a basis.
#[derive(Clone, Debug)]
pub struct Axis {
    pub argument: Expr,
    /// Applied first, to draw in a long right tail or to straighten a power.
    pub warp: Option<Unary>,
    pub centre: f64,
    pub scale: f64,
    /// A low, a middle and a high value.
    pub typical: [f64; 3],
    /// Whether the tails are too heavy for polynomials, so that the arctangent bounds them.
    is_bounded: bool,
    /// The number of values that it takes, if they are few.
    levels: Option<usize>,
    /// Points where the law has a kink or a jump. Polynomials start afresh between them.
    cuts: Vec<f64>,
    atoms: Vec<f64>,
}

/// The axes of every argument that some basis will need.
#[derive(Clone, Debug, Default)]
pub struct Sieve {
    axes: Vec<Axis>,
    /// The arguments of each basis.
    groups: Vec<Vec<Expr>>,
}

/// Functions of some stand-in variables; the first is constant.
#[derive(Clone, Debug)]
pub struct Basis {
    stand_ins: Vec<Expr>,
    functions: Vec<Expr>,
}

impl Axis {
    /// Chooses the scale of an argument from its `values` in weighted rows.
    pub fn new(argument: &Expr, values: &[f64], weights: &[f64], warp: Option<Unary>) -> Self {
        let mut rows: Vec<(f64, f64)> = values
            .iter()
            .map(|&x| warp.map_or(x, |warp| warp.value(x)))
            .zip(weights.iter().copied())
            .collect();
        rows.retain(|row| row.0.is_finite());
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let quantile = |share: f64| {
            let mut below = 0.0;
            rows.iter()
                .find(|row| {
                    below += row.1;
                    below >= share
                })
                .or(rows.last())
                .map_or(0.0, |row| row.0)
        };
        let moment = |centre: f64, power: i32| {
            rows.iter().map(|(x, w)| w * (x - centre).powi(power)).sum::<f64>()
        };
        let mean = moment(0.0, 1);
        let sd = moment(mean, 2).sqrt();
        let count = rows.chunk_by(|a, b| a.0 == b.0).count();
        let (low, high) = (quantile(0.0), quantile(2.0));
        let levels = (count <= 2 || count <= 8 && rows.iter().all(|row| row.0.fract() == 0.0))
            .then_some(count);
        let is_tame =
            levels.is_some() || moment(mean, 4) < 3.7 * sd.powi(4) || high - low < 9.0 * sd;
        if !is_tame && warp != Some(Unary::Log) && argument.range().is_positive() {
            return Self::new(argument, values, weights, Some(Unary::Log));
        }
        let spread = (quantile(0.85) - quantile(0.15)) / 2.0;
        let (centre, scale) = if is_tame {
            (mean, sd)
        } else {
            (quantile(0.5), if spread > 0.0 { spread } else { sd.min(1.0) })
        };
        let scale = if scale > 0.0 { scale } else { 1.0 };
        let unwarp =
            |x: f64| warp.map_or(x, |warp| if warp == Unary::Log { x.exp() } else { x * x });
        let typical = [0.15, 0.5, 0.85].map(|share| unwarp(quantile(share)));
        Self {
            argument: argument.clone(),
            typical,
            warp,
            centre,
            scale,
            is_bounded: !is_tame,
            levels,
            cuts: vec![],
            atoms: vec![],
        }
    }

    /// `x` on a scale where its spread is about one.
    pub fn standard(&self, x: &Expr) -> Expr {
        let z = (self.warp.map_or(x.clone(), |warp| x.apply(warp)) - self.centre) / self.scale;
        if self.is_bounded { (z / 2.5).apply(Unary::Atan) * 2.5 } else { z }
    }

    /// For each cell between cuts, an indicator in terms of `x`.
    fn cells(&self, x: &Expr) -> Vec<Expr> {
        let mut cells: Vec<Expr> = self.atoms.iter().map(|&atom| x.equals(atom)).collect();
        let mut rest = cells.iter().cloned().sum::<Expr>().complement();
        for &cut in &self.cuts {
            cells.push(&rest * x.less(cut));
            rest = rest * x.less(cut).complement();
        }
        cells.push(rest);
        cells
    }

    /// Functions of `stand_in` with their degrees, orthonormal over `sample`, the constant first.
    pub fn polynomials(
        &self,
        sample: &Sample,
        stand_in: &Expr,
        degree: usize,
    ) -> Result<Vec<(Expr, usize)>> {
        let mut exprs = self.cells(&self.argument);
        exprs.push(self.standard(&self.argument));
        let mut columns = sample.values(&exprs)?;
        let values = columns.pop().unwrap_or_default();
        let (z, mut functions) = (self.standard(stand_in), vec![(Expr::from(1.0), 0)]);
        let mut is_first = true;
        for (cell, inside) in self.cells(stand_in).into_iter().zip(columns) {
            let rows = values
                .iter()
                .zip(sample.weights())
                .zip(inside)
                .filter(|row| row.1 > 0.0 && row.0.0.is_finite());
            let (points, weights): (Vec<f64>, Vec<f64>) =
                rows.map(|((z, weight), _)| (z, weight)).unzip();
            let mass: f64 = weights.iter().sum();
            if mass < 1e-12 {
                continue;
            }
            let (mut previous, mut current, mut last_norm) =
                (Expr::from(0.0), Expr::from(mass.sqrt().recip()), 0.0);
            // The cells' indicators add up to the constant, so one is left out.
            functions.extend((!std::mem::take(&mut is_first)).then(|| (&cell * &current, 0)));
            let highest = self.levels.map_or(degree, |levels| levels - 1);
            for (order, (shift, norm)) in
                recurrence(&points, &weights, highest).into_iter().enumerate()
            {
                let next = ((&z - shift) * &current - previous * last_norm) * norm.recip();
                functions.push((cell.select(&next, 0.0), order + 1));
                (previous, current, last_norm) = (current, next, norm);
            }
        }
        Ok(functions)
    }
}

impl Sieve {
    /// Surveys the law for the bases whose arguments are `groups`.
    pub fn new(rule: &Rule, groups: Vec<Vec<Expr>>) -> Result<Self> {
        let mut arguments: Vec<Expr> = vec![];
        for argument in groups.iter().flatten() {
            arguments.extend((!arguments.contains(argument)).then(|| argument.clone()));
        }
        if arguments.is_empty() {
            return Ok(Self::default());
        }
        let level = if rule.continuous_dimensions() > 3 { 1 } else { 2 };
        let goal = Goal {
            sieve_levels: level..level + 1,
            sieve_arguments: arguments.clone(),
            ..Goal::to(1.0)
        };
        let axes = glance(rule, &goal, &|sample| {
            let axis = |(argument, values): (&Expr, Vec<f64>)| {
                // A cumulative hazard is often a fractional power of time.
                let is_time = |f: &Factor| {
                    matches!(f.form, Form::Hazard { .. }) && f.variables[0] == *argument
                };
                let warp = rule.world.model().factors.iter().any(is_time).then_some(Unary::Sqrt);
                with_cuts(Axis::new(argument, &values, sample.weights(), warp), rule)
            };
            Ok(arguments.iter().zip(sample.values(&arguments)?).map(axis).collect())
        })?;
        Ok(Self { axes, groups })
    }

    pub fn arguments(&self) -> Vec<Expr> {
        self.axes.iter().map(|axis| axis.argument.clone()).collect()
    }

    pub fn axis(&self, argument: &Expr) -> Option<&Axis> {
        self.axes.iter().find(|axis| axis.argument == *argument)
    }

    fn axes_of<'a>(&'a self, arguments: &'a [Expr]) -> impl Iterator<Item = &'a Axis> {
        arguments.iter().filter_map(|argument| self.axis(argument))
    }

    /// The first two discrete axes of a basis are crossed with everything, and cost no degree.
    fn is_free(&self, arguments: &[Expr], position: usize) -> bool {
        let discrete = |count: usize| {
            self.axes_of(&arguments[..count])
                .filter(|axis| axis.levels.is_some_and(|n| n > 1))
                .count()
        };
        self.axes_of(&arguments[position..=position])
            .all(|axis| axis.levels == Some(1) || axis.levels.is_some() && discrete(position) < 2)
    }

    fn dimensions(&self) -> usize {
        let of = |group: &Vec<Expr>| {
            (0..group.len()).filter(|&position| !self.is_free(group, position)).count()
        };
        self.groups.iter().map(of).max().unwrap_or(0)
    }

    pub fn degree(&self, level: usize) -> usize {
        match self.dimensions() {
            ..=2 => [3, 5, 8, 12, 18, 26, 40][level],
            3 => [2, 4, 6, 8, 11, 14, 18][level],
            _ => level + 1,
        }
    }

    /// An upper bound on the number of functions in all the bases together.
    pub fn size(&self, level: usize) -> usize {
        let of = |group: &Vec<Expr>| {
            let (mut size, mut dimensions) = (1.0, 0.0);
            for (position, axis) in self.axes_of(group).enumerate() {
                if self.is_free(group, position) {
                    size *= axis.levels.unwrap_or(1) as f64;
                } else {
                    dimensions += 1.0;
                    size *= (self.degree(level) as f64 + dimensions) / dimensions
                        * (axis.cuts.len() + 1) as f64;
                }
            }
            size.round() as usize
        };
        self.groups.iter().map(of).fold(0, usize::saturating_add)
    }

    /// A goal that grows these bases for as long as they are of a size that can be handled.
    pub fn goal(&self, tolerance: f64) -> Goal {
        let cost = |level: usize| {
            let size = self.size(level).max(self.degree(level)) as f64;
            1.0 + size / 15.0 + size * size / 4000.0
        };
        Goal {
            tolerance,
            costs: std::array::from_fn(cost),
            sieve_levels: 0..1
                + (1..SIEVE_LEVELS).take_while(|&level| self.size(level) <= MOST_FUNCTIONS).count(),
            sieve_arguments: self.arguments(),
            is_creeping: self.dimensions() > 3,
            effort: 1.0,
            node_levels: std::array::from_fn(|level| level_above(self.degree(level))),
        }
    }

    /// The basis in `arguments` at a level, lowest degrees first.
    pub fn basis(&self, sample: &Sample, arguments: &[Expr], level: usize) -> Result<Basis> {
        let degree = self.degree(level);
        let stand_ins: Vec<Expr> = (0..)
            .zip(arguments)
            .map(|(serial, a)| Expr::local("basis", serial, a.range()))
            .collect();
        let mut functions = vec![(Expr::from(1.0), 0)];
        for (position, axis) in self.axes_of(arguments).enumerate() {
            let cost = usize::from(!self.is_free(arguments, position));
            let own = axis.polynomials(sample, &stand_ins[position], degree)?;
            let times = |(f, used): &(Expr, usize)| {
                let fits = own.iter().filter(|(_, order)| used + order * cost <= degree);
                fits.map(|(g, order)| (f * g, used + order * cost)).collect::<Vec<_>>()
            };
            functions = functions.iter().flat_map(times).take(4 * MOST_FUNCTIONS).collect();
        }
        functions.sort_by_key(|function| function.1);
        Ok(Basis::new(stand_ins, functions.into_iter().map(|function| function.0).collect()))
    }
}

fn with_cuts(mut axis: Axis, rule: &Rule) -> Axis {
    let Some(index) = rule
        .stages
        .iter()
        .position(|stage| stage.variable == axis.argument && stage.set.has_intervals())
    else {
        return axis;
    };
    let stage = &rule.stages[index];
    let points = stage.set.0.iter().filter(|piece| piece.kind == PieceKind::Point);
    axis.atoms = points.filter_map(|piece| piece.low.value()).collect();
    let own = crate::expr::landmarks(std::slice::from_ref(&stage.log_density));
    for mark in
        rule.landmarks[index].iter().chain(&own).filter(|mark| mark.kind == LandmarkKind::Edge)
    {
        let (switch, x) = (&mark.switch, &stage.variable);
        let root = (switch.degree(x) == Some(1))
            .then(|| (-switch.replace(x, 0.0) / switch.derivative(x)).value())
            .flatten();
        let is_inside =
            |root: &f64| stage.set.range().low < *root && *root < stage.set.range().high;
        axis.cuts.extend(root.filter(is_inside));
    }
    axis.cuts.sort_by(f64::total_cmp);
    axis.cuts.dedup();
    axis.cuts.truncate(MOST_CUTS);
    axis
}

impl Basis {
    pub fn new(stand_ins: Vec<Expr>, functions: Vec<Expr>) -> Self {
        Self { stand_ins, functions }
    }

    pub fn len(&self) -> usize {
        self.functions.len()
    }

    /// Each function, differentiated `orders` times, at `arguments`.
    pub fn at(&self, arguments: &[Expr], orders: &[u8]) -> Vec<Expr> {
        let mut functions = self.functions.clone();
        for (stand_in, &order) in self.stand_ins.iter().zip(orders) {
            for _ in 0..order {
                let mut differentiator = crate::expr::Differentiator::new(stand_in);
                functions = functions.iter().map(|function| differentiator.of(function)).collect();
            }
        }
        let mut bind =
            Rewriter::replacing(self.stand_ins.iter().cloned().zip(World::unperturbed(arguments)));
        functions.iter().map(|function| bind.substitute(function)).collect()
    }

    /// The basis of the one function that has these coefficients.
    pub fn combined(&self, coefficients: impl IntoIterator<Item = f64>) -> Self {
        let sum = self.functions.iter().zip(coefficients).map(|(function, c)| function * c).sum();
        Self::new(self.stand_ins.clone(), vec![sum])
    }

    pub fn map(&self, change: impl Fn(&Expr) -> Expr) -> Self {
        Self::new(self.stand_ins.clone(), self.functions.iter().map(change).collect())
    }

    pub fn first(&self, count: usize) -> Self {
        Self::new(self.stand_ins.clone(), self.functions.iter().take(count).cloned().collect())
    }
}
