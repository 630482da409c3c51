//! Some equations in; the bias of each against the error in each nuisance, at one law, out.

use rayon::prelude::*;

use super::Candidate;
use super::mistake::{Measure, Mistake, Nuisance, nuisances};
use super::root::{Shift, Solver};
use crate::derive::{Efficient, System};
use crate::expr::Expr;
use crate::law::Basis;

/// With more targets than this, a root takes too long to find.
const MOST_SOLVED: usize = 24;
const MOST_EQUATIONS: usize = 7;
const MOST_NUISANCES: usize = 5;
const MOST_TARGETS: usize = 3;

#[derive(Clone, Debug)]
pub struct Bias {
    pub equations: Vec<String>,
    /// The targets that move most, in the order of their declaration.
    pub targets: Vec<Target>,
    /// The equations with no curve.
    pub left_out: Vec<String>,
    /// Whether one of them is the projected score, and has functions that are held at the truth.
    pub has_derived: bool,
    /// How many targets and nuisances have no picture.
    pub hidden: [usize; 2],
}

#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    /// An axis must reach this far, or it would magnify the error of the integration.
    pub least_range: f64,
    pub panels: Vec<Panel>,
}

#[derive(Clone, Debug)]
pub struct Panel {
    /// Without one, all are wrong at once, and an error is a share of each one's largest.
    pub nuisance: Option<(String, Measure)>,
    pub errors: Vec<f64>,
    /// By equation and error. It is NaN where no root was found.
    pub curves: Vec<Vec<f64>>,
}

/// By equation and error.
type Shifts = Vec<Vec<Option<Shift>>>;

struct Survey<'a> {
    system: &'a System<'a>,
    solvers: Vec<Solver<'a>>,
    /// From -1 to 1.
    shares: Vec<f64>,
}

impl Solver<'_> {
    fn steepness_in(&self, nuisance: &Nuisance) -> f64 {
        self.steepness.get(nuisance.place).map_or(0.0, |slope| slope * nuisance.reach)
    }
}

impl Survey<'_> {
    /// The shape that moves this equation most or, if none does, the first equation that any does.
    fn shape<'s>(&'s self, solver: &'s Solver, nuisance: &'s Nuisance) -> Option<&'s Basis> {
        let unknown = nuisance.place.checked_sub(self.system.world.point.len())?;
        let mut solvers = [solver].into_iter().chain(&self.solvers);
        let moved = solvers.find(|solver| solver.steepness_in(nuisance) > 0.0);
        moved.map(|solver| &solver.worst[unknown]).or(nuisance.shape.as_ref())
    }

    /// With all of `wrong` wrong at once, each with the sign that its equation's number is given.
    fn shifts(&self, wrong: &[Nuisance], sign: impl Fn(usize, usize) -> f64 + Sync) -> Shifts {
        let of_solver = |(index, solver): (usize, &Solver)| {
            let mistake = |share: &f64| {
                wrong.iter().enumerate().try_fold(Mistake::default(), |mistake, (k, nuisance)| {
                    let size = share * nuisance.reach * sign(index, k);
                    mistake.and(self.system, nuisance, self.shape(solver, nuisance), size).ok()
                })
            };
            match self.shares.iter().map(mistake).collect::<Option<Vec<_>>>() {
                Some(mistakes) => solver.shifts(&mistakes),
                None => self.shares.iter().map(|_| None).collect(),
            }
        };
        self.solvers.par_iter().enumerate().map(of_solver).collect()
    }
}

fn of_target(shifts: &[Option<Shift>], target: usize) -> Vec<f64> {
    shifts.iter().map(|shift| shift.as_ref().map_or(f64::NAN, |own| own.values[target])).collect()
}

/// The places of the `count` largest sizes, the largest first.
fn largest(sizes: Vec<f64>, count: usize) -> Vec<usize> {
    let mut places: Vec<usize> = (0..sizes.len()).collect();
    // Rounding must not decide between sizes that are equal, or next to nothing.
    places.sort_by_key(|&place| std::cmp::Reverse((sizes[place] * 1e3).round() as i64));
    places.truncate(count);
    places
}

impl Bias {
    pub(super) fn new(
        system: &System,
        efficient: &Efficient,
        candidates: &[Candidate],
    ) -> Option<Self> {
        let units = efficient.projection.bound.diagonal().map(f64::sqrt);
        (units.len() <= MOST_SOLVED && !efficient.projection.is_constrained).then_some(())?;
        let mut wrong = nuisances(system, efficient).ok().filter(|all| !all.is_empty())?;
        let (last, others) = candidates.split_last()?;
        let shown = others.iter().take(MOST_EQUATIONS - 1).chain([last]);
        let solvers: Vec<Solver> =
            shown.filter_map(|own| Solver::new(system, efficient, own)).collect();
        let is_dear = candidates.iter().flat_map(|own| &own.averaged).any(Expr::has_row_integrals);
        let steps = if is_dear || units.len() > 6 { 4 } else { 10 };
        let shares = (-steps..=steps).map(|step| f64::from(step) / f64::from(steps)).collect();

        let steepest =
            |own: &Nuisance| solvers.iter().map(|s| s.steepness_in(own)).fold(0.0, f64::max);
        let kept = largest(wrong.iter().map(steepest).collect(), MOST_NUISANCES);
        let places: Vec<usize> = kept.iter().map(|&k| wrong[k].place).collect();
        let hidden_nuisances = wrong.len() - kept.len();
        wrong.retain(|nuisance| places.contains(&nuisance.place));

        let survey = Survey { system, solvers, shares };
        let mut all: Vec<Shifts> =
            wrong.par_chunks(1).map(|one| survey.shifts(one, |_, _| 1.0)).collect();
        let moved = |j: usize| {
            let found = all.iter().flatten().flatten().flatten();
            found.map(|shift| shift.values[j].abs() / units[j]).fold(0.0, f64::max)
        };
        let mut targets = largest((0..units.len()).map(moved).collect(), MOST_TARGETS);
        if wrong.len() > 1 {
            // Slopes of opposite sign could cancel, and pass for orthogonality.
            let sign = |solver: usize, k: usize| {
                let (curve, middle) = (of_target(&all[k][solver], targets[0]), steps as usize);
                let is_sloped = survey.solvers[solver].steepness_in(&wrong[k]) > 0.0;
                if is_sloped && curve[middle + 1] < curve[middle - 1] { -1.0 } else { 1.0 }
            };
            all.push(survey.shifts(&wrong, sign));
        }
        targets.sort_unstable();

        let has_curve =
            |solver: &usize| all.iter().any(|own| own[*solver].iter().flatten().count() > 2);
        let drawn: Vec<usize> = (0..survey.solvers.len()).filter(has_curve).collect();
        let equations: Vec<String> =
            drawn.iter().map(|&k| survey.solvers[k].candidate.name.clone()).collect();
        let error =
            all.iter().flatten().flatten().flatten().map(|own| own.error).fold(0.0, f64::max);
        let target = |&j: &usize| {
            let panel = |(k, shifts): (usize, &Shifts)| {
                let reach = wrong.get(k).map_or(1.0, |own| own.reach);
                Panel {
                    nuisance: wrong.get(k).map(|own| (own.name.clone(), own.measure)),
                    errors: survey.shares.iter().map(|share| share * reach).collect(),
                    curves: drawn.iter().map(|&solver| of_target(&shifts[solver], j)).collect(),
                }
            };
            Target {
                name: system.world.instance.parameters[j].expr.name(),
                least_range: units[j] * (15.0 * error).max(0.02),
                panels: all.iter().enumerate().map(panel).collect(),
            }
        };
        let names = candidates.iter().map(|own| own.name.clone());
        (!equations.is_empty()).then(|| Self {
            targets: targets.iter().map(target).collect(),
            left_out: names.filter(|name| !equations.contains(name)).collect(),
            has_derived: last.is_projected && system.has_sieve() && equations.contains(&last.name),
            hidden: [units.len() - targets.len(), hidden_nuisances],
            equations,
        })
    }
}
