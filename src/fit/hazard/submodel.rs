//! A task with unknown functions in; the same model with a finite list of coefficients for each out.
//!
//! A function is constant between quantiles of the event times, and a natural cubic spline in each
//! other argument. Both grow with the number of events, fast enough for the bias to vanish first.

use super::form::Clock;
use crate::Model;
use crate::diagnostic::{Error, Result};
use crate::expr::{Binary, Expr, Op, Range, Rewriter, Role, Set, Size, Symbol, Unary, nodes};
use crate::fit::crossfit::Link;
use crate::fit::task::Task;
use crate::fit::{Fit, blocks, fuse};
use crate::integrate::legendre;
use crate::model::{Factor, Kind, Variable};

/// The fewest events for each coefficient of a function.
const EVENTS_EACH: usize = 8;
const MOST_PIECES: usize = 40;
/// An argument with no more values than this gets a coefficient for each.
const FEW_VALUES: usize = 6;

pub struct Submodel {
    pub model: Model,
    /// The statements with their calls still in them.
    factors: Vec<Factor>,
    series: Vec<Series>,
}

/// What stands for one function.
struct Series {
    name: String,
    range: Range,
    coefficients: Expr,
    /// Stand-ins for the scalar arguments.
    arguments: Vec<Expr>,
    /// Functions of the arguments other than time.
    features: Vec<Expr>,
    /// Which argument is a hazard's time, and where the function steps in it.
    steps: Option<(usize, Vec<f64>)>,
}

impl Submodel {
    pub fn new(task: &Task, functions: &[&Variable]) -> Result<Self> {
        let mut model = task.instance.model.clone();
        let factors = model.factors.iter().map(|factor| Factor {
            log_density: task.instance.symbolic(&factor.log_density.total()).swap_remove(0),
            ..factor.clone()
        });
        let factors: Vec<Factor> = factors.collect();
        let mut series = vec![];
        for function in functions {
            model.variables.retain(|variable| variable.name != function.name);
            if let Some(own) = Series::new(task, function, &factors)? {
                let (expr, role, kind) = (own.coefficients.clone(), Role::Nuisance, Kind::Value);
                model.variables.push(Variable {
                    expr,
                    role,
                    kind,
                    set: None,
                    ..(*function).clone()
                });
                series.push(own);
            }
        }
        let mut submodel = Self { model, factors, series };
        for k in 0..submodel.factors.len() {
            if submodel.model.factors[k].log_density.has(Role::Function) {
                submodel.model.factors[k].log_density =
                    submodel.expand(&submodel.factors[k].log_density, None);
            }
        }
        Ok(submodel)
    }

    /// `expr` with a series for each call. `within` is a time, with a value that picks its piece.
    fn expand(&self, expr: &Expr, within: Option<(&Expr, f64)>) -> Expr {
        Rewriter::default().rewrite(expr, &|_, node| {
            let series =
                self.series.iter().find(|s| node.callee().is_some_and(|f| f.name == s.name));
            Some(series?.at(node.args(), within))
        })
    }

    /// Minus the log-likelihood, with each hazard integrated piece by piece, and its barrier.
    pub fn graphs(&self, task: &Task) -> [Expr; 2] {
        let model = &self.model;
        let term = |(written, own): (&Factor, &Factor)| match Clock::of(written) {
            Some(clock) => model.only_where_present(own, &self.by_pieces(written, &clock)),
            None => model.log_factor(own),
        };
        let joint: Expr = self.factors.iter().zip(&model.factors).map(term).sum();
        let objective = -model.without_latents(joint, &model.factors);
        [objective, -model.barrier()].map(|expr| {
            fuse::fuse_sums(&blocks::lower(&task.instance, &expr)[0], task.parameters())
        })
    }

    fn by_pieces(&self, factor: &Factor, Clock { time, event, entry }: &Clock) -> Expr {
        let called = self.series.iter().filter(|own| factor.log_density.contains_call(&own.name));
        let mut cuts: Vec<f64> =
            called.flat_map(|own| &own.steps).flat_map(|s| s.1.clone()).collect();
        cuts.extend([f64::NEG_INFINITY, f64::INFINITY]);
        cuts.sort_by(f64::total_cmp);
        cuts.dedup();
        let of_piece = |ends: &[f64]| {
            let log_hazard = self.expand(&factor.log_density, Some((time, ends[1])));
            let from = entry.clone().unwrap_or(0.0.into()).binary(Binary::Max, ends[0]);
            let to = time.binary(Binary::Min, ends[1]);
            let cumulative = integral(&log_hazard, time, &from, &to);
            let fails = event * time.binary(Binary::LessOrEqual, ends[1]);
            from.less(&to).select(fails.select(&log_hazard, 0.0) - cumulative, 0.0)
        };
        cuts.windows(2).map(of_piece).sum()
    }

    /// The coefficients mean nothing on their own, so a note takes their place.
    pub fn without_coefficients(&self, mut fit: Fit) -> Fit {
        let is_own =
            |name: &str| self.series.iter().any(|own| name.split('[').next() == Some(&own.name));
        fit.hide(is_own);
        fit.notes.extend(self.series.iter().map(Series::description));
        fit
    }
}

impl Series {
    /// There is none for a function that no statement calls.
    fn new(task: &Task, function: &Variable, factors: &[Factor]) -> Result<Option<Self>> {
        let densities: Vec<Expr> = factors.iter().map(|own| own.log_density.clone()).collect();
        let mut calls = nodes(&densities, |_| true);
        calls.retain(|node| node.callee().is_some_and(|callee| callee.name == function.name));
        let Some(call) = calls.first() else { return Ok(None) };
        let is_plain = |call: &Expr| {
            matches!(call.op(), Op::Call(_, orders) if orders.iter().all(|&order| order == 0))
                && call.args().iter().all(|arg| !arg.has_parameters() && !arg.has(Role::Latent))
        };
        if function.kind != Kind::Function || !calls.iter().all(is_plain) {
            return Err(Error::input(format!(
                "`fit` cannot estimate `{}` in a hazard",
                function.name
            ))
            .at(&function.span)
            .help("it must be a function of observed values alone, and not be differentiated"));
        }
        let clocks = factors.iter().filter(|own| own.log_density.contains(call));
        let clock = clocks.chain(factors).find_map(Clock::of);
        let event = task.column(&clock.as_ref().map_or(1.0.into(), |own| own.event.clone()))?;
        // Only events inform a hazard, so they place the knots.
        let at_events = |expr: &Expr| -> Result<Vec<f64>> {
            let all = task.column(&task.instance.scalar(expr))?;
            let mut values: Vec<f64> =
                all.iter().zip(&*event).filter(|pair| *pair.1 == 1.0).map(|pair| *pair.0).collect();
            values.sort_unstable_by(f64::total_cmp);
            Ok(values)
        };
        let events = event.iter().filter(|&&event| event == 1.0).count();
        let time =
            call.args().iter().position(|arg| clock.as_ref().is_some_and(|c| c.time == *arg));
        let arguments: Vec<Expr> = (0..call.args().len())
            .map(|k| Expr::local("argument", k as u64, Range::REAL))
            .collect();
        let knots = 2 + (events as f64).powf(0.25) as usize;
        let mut margins = vec![];
        for k in (0..arguments.len()).filter(|&k| Some(k) != time) {
            margins.push(margin(&arguments[k], &at_events(&call.args()[k])?, knots));
        }
        let room = (events / EVENTS_EACH).max(1);
        let features = products(&margins, if time.is_some() { room / 4 } else { room });
        let wanted = ((events as f64).cbrt() as usize).min(room / features.len()).min(MOST_PIECES);
        let steps = match time {
            Some(k) => Some((k, cuts(&at_events(&call.args()[k])?, wanted))),
            None => None,
        };
        let fixed = features.len() * steps.as_ref().map_or(1, |steps| steps.1.len() + 1);
        let (name, shape) = (function.name.clone(), Some(Size { fixed, names: vec![] }));
        let symbol = Symbol { name, role: Role::Nuisance, shape, range: Range::REAL, serial: 0 };
        let (name, coefficients) = (function.name.clone(), Expr::variable(symbol));
        // A factor of the hazard is positive, whether or not it was declared so.
        let vanishes =
            |own: &Expr| own.as_unary(Unary::Log).is_some_and(|h| h.replace(call, 0.0).is(0.0));
        let is_factor = call.range() == Range::REAL && densities.iter().any(vanishes);
        let range = if is_factor { Range::POSITIVE } else { call.range() };
        Ok(Some(Self { name, range, coefficients, arguments, features, steps }))
    }

    fn at(&self, arguments: &[Expr], within: Option<(&Expr, f64)>) -> Expr {
        let mut given = Rewriter::replacing(self.arguments.iter().cloned().zip(arguments.to_vec()));
        let features = Expr::concat(self.features.iter().map(|x| given.substitute(x)).collect());
        let size = self.features.len();
        let piece = |k: usize| {
            let own = (k * size..(k + 1) * size).map(|j| self.coefficients.index(j));
            Expr::concat(own.collect()).dot(&features)
        };
        let index = match (&self.steps, within) {
            (None, _) => piece(0),
            (Some((k, cuts)), Some((time, value))) if arguments[*k] == *time => {
                piece(cuts.partition_point(|&cut| cut < value))
            }
            (Some((k, cuts)), _) => (0..cuts.len()).fold(piece(0), |so_far, j| {
                Expr::from(cuts[j]).less(&arguments[*k]).select(piece(j + 1), so_far)
            }),
        };
        Link::onto(self.range).of(&index)
    }

    fn description(&self) -> String {
        let (name, terms) = (&self.name, self.features.len());
        match self.steps.as_ref().map(|steps| steps.1.len() + 1) {
            None => format!("`{name}` is fitted as a spline of {terms} terms"),
            Some(pieces) if terms == 1 => {
                format!("`{name}` is fitted as a constant in each of {pieces} periods")
            }
            Some(pieces) => {
                format!(
                    "`{name}` is fitted as a spline of {terms} terms in each of {pieces} periods"
                )
            }
        }
    }
}

/// The cumulative hazard over one piece.
fn integral(log_hazard: &Expr, time: &Expr, from: &Expr, to: &Expr) -> Expr {
    let hazard = log_hazard.as_unary(Unary::Log).cloned().unwrap_or_else(|| log_hazard.exp());
    let gauss = legendre(0, 0.0, 1.0);
    match hazard.degree(time) {
        Some(0) => (to - from) * hazard,
        // The rule is exact for it, and far quicker than an adaptive one in each row.
        Some(degree) if (degree as usize) < 2 * gauss.points.len() => {
            let at = |k: usize| hazard.replace(time, from + (to - from) * gauss.points.value(k));
            let terms = gauss.log_weight.iter().enumerate().map(|(k, log)| at(k) * log.exp());
            (to - from) * terms.sum::<Expr>()
        }
        _ => log_hazard.log_mass(time, &Set::interval(from, to)).exp(),
    }
}

/// Distinct quantiles of sorted values, which leave some of them in each of up to `pieces` pieces.
fn cuts(values: &[f64], pieces: usize) -> Vec<f64> {
    let mut cuts: Vec<f64> = (1..pieces).map(|k| values[k * values.len() / pieces]).collect();
    cuts.dedup();
    cuts.retain(|cut| Some(cut) < values.last());
    cuts
}

/// Functions of one argument from its sorted values, from smooth to rough and without the constant.
fn margin(x: &Expr, values: &[f64], count: usize) -> Vec<Expr> {
    let mut knots = values.to_vec();
    knots.dedup();
    if knots.len() > FEW_VALUES {
        let share = |k: usize| 0.025 + 0.95 * k as f64 / (count - 1) as f64;
        knots = (0..count).map(|k| values[(share(k) * values.len() as f64) as usize]).collect();
        knots.dedup();
    }
    let (first, last) = (knots[0], knots[knots.len() - 1]);
    let width = if last > first { last - first } else { 1.0 };
    let cube = |knot: f64| ((x - knot) / width).binary(Binary::Max, 0.0).pow(3.0);
    let ramp = |knot: f64| (cube(knot) - cube(last)) * (width / (last - knot));
    let bends = (2..knots.len()).map(|k| ramp(knots[k - 2]) - ramp(knots[knots.len() - 2]));
    [(x - knots[knots.len() / 2]) / width].into_iter().chain(bends).collect()
}

/// The constant, and then the margins' functions and products of two, by roughness while there is
/// `room`. The straight lines are always there.
fn products(margins: &[Vec<Expr>], room: usize) -> Vec<Expr> {
    let mut ranked: Vec<(usize, Expr)> = vec![(0, 1.0.into())];
    let longest = margins.iter().map(Vec::len).max().unwrap_or(0);
    for (k, margin) in margins.iter().enumerate() {
        for (i, own) in margin.iter().enumerate() {
            ranked.push((i + 1, own.clone()));
            for (j, other) in margins[..k].iter().flat_map(|other| other.iter().enumerate()) {
                let rank = (i + 1) * (j + 1) + i + j + 1;
                ranked.extend((rank <= longest.max(2)).then(|| (rank, own * other)));
            }
        }
    }
    ranked.sort_by_key(|pair| pair.0);
    ranked.into_iter().take(room.max(1 + margins.len())).map(|pair| pair.1).collect()
}
