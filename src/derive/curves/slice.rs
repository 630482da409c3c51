//! Some scores in; their values along the outcome, with its density, out.
//!
//! The outcome is the last variable that the law draws from others. Each of the others is held at a typical
//! value given those before it, so that the whole row is one that could occur.

use super::Candidate;
use crate::derive::{Efficient, System};
use crate::diagnostic::significant;
use crate::eval::Tape;
use crate::expr::{Expr, PieceKind, Rewriter, Role};
use crate::law::{Goal, Rule, Sample, Stage, World, glance};
use crate::model::{Form, Model};

const POINTS: usize = 160;
const MOST_STEMS: usize = 40;
const MOST_TARGETS: usize = 4;
/// The share of the outcome's law that is left out at each end.
const TAIL: f64 = 0.005;
/// The others are held off their centres, where many a score is zero throughout.
const HELD_AT: f64 = 0.75;
/// A score whose information has a larger relative error is too rough to draw.
const ROUGHEST: f64 = 2e-3;

#[derive(Clone, Debug)]
pub struct Slice {
    pub variable: String,
    pub held: Vec<(String, f64)>,
    pub places: Vec<f64>,
    /// Whether the outcome takes only values such as `places`, and none between them.
    pub is_discrete: bool,
    /// The density or the probability at each place, up to a factor.
    pub heights: Vec<f64>,
    /// The values with a probability of their own beside a density, with that probability.
    pub atoms: Vec<(f64, f64)>,
    /// Whether the outcome is the time of an event, whose density ignores the censoring.
    pub is_time: bool,
    pub names: Vec<String>,
    /// The first few targets, each with its values by name and by place and then atom.
    pub targets: Vec<(String, Vec<Vec<f64>>)>,
}

/// The weighted values of one variable, in order.
struct Nodes(Vec<(f64, f64)>);

impl Nodes {
    fn new(rule: &Rule, variable: &Expr, level: usize) -> Option<Self> {
        let sieve_arguments = vec![variable.clone()];
        let goal = Goal { sieve_levels: level..level + 1, sieve_arguments, ..Goal::to(1.0) };
        let look = |sample: &Sample| {
            let values = sample.values(std::slice::from_ref(variable))?.swap_remove(0);
            Ok(values.into_iter().zip(sample.weights().to_vec()).collect::<Vec<_>>())
        };
        let mut nodes = glance(rule, &goal, &look).ok().filter(|nodes| !nodes.is_empty())?;
        nodes.sort_by(|a, b| a.0.total_cmp(&b.0));
        Some(Self(nodes))
    }

    fn of_stage(world: &World, stage: &Stage) -> Option<Self> {
        Self::new(&Rule::of_stages(world, vec![stage.clone()], &[]).ok()?, &stage.variable, 5)
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut below = 0.0;
        let before = self.0.iter().take_while(|node| {
            below += node.1;
            below < share
        });
        self.0[before.count().min(self.0.len() - 1)].0
    }

    fn mass_at(&self, value: f64) -> f64 {
        self.0.iter().filter(|node| node.0 == value).map(|node| node.1).sum()
    }

    /// A value that is short to write. Of two it is the larger, which is the treated or the seen.
    fn typical(&self, stage: &Stage) -> f64 {
        let (exact, spread) = (self.quantile(HELD_AT), self.quantile(0.9) - self.quantile(0.1));
        if stage.is_finite() && self.0.len() == 2 {
            return self.0[1].0;
        }
        let rounded = (1..8).filter_map(|digits| significant(exact, digits).parse::<f64>().ok());
        let mut near =
            rounded.filter(|x| stage.set.has_intervals() && (x - exact).abs() < 0.06 * spread);
        let is_inside = |x: &f64| self.quantile(0.5) < *x && *x < self.quantile(0.9);
        near.find(is_inside).unwrap_or(exact)
    }
}

/// The stage with the earlier variables at their values, and the value that it is then forced to.
fn given(stage: &Stage, held: &[(Expr, f64)]) -> (Stage, Option<f64>) {
    let mut values = Rewriter::replacing(held.iter().map(|(v, x)| (v.clone(), Expr::from(*x))));
    let forced = (stage.unless.as_ref())
        .filter(|unless| values.substitute(&unless.0).value() == Some(0.0))
        .map(|unless| values.substitute(&unless.1).value().unwrap_or(f64::NAN));
    let stage = Stage {
        set: stage.set.map(|end| values.substitute(end)),
        log_density: values.substitute(&stage.log_density),
        unless: None,
        violations: vec![],
        is_normalised: false,
        ..stage.clone()
    };
    (stage, forced)
}

/// The stages with the outcome moved past those that depend on nothing.
fn outcome_last(stages: &[Stage]) -> Option<Vec<Stage>> {
    let varies = |stage: &Stage| !(stage.is_finite() && stage.set.0.len() == 1);
    let depends = |stage: &Stage| {
        let condition = stage.unless.iter().map(|unless| unless.0.clone());
        let parts =
            stage.set.ends().into_iter().chain(condition).chain([stage.log_density.clone()]);
        Expr::concat(parts.collect())
            .variables()
            .iter()
            .any(|v| v.is_random() && *v != stage.variable)
    };
    let outcome = stages.iter().rposition(depends).or(stages.iter().rposition(varies))?;
    let mut stages = stages.to_vec();
    stages[outcome..].rotate_left(1);
    Some(stages)
}

/// The outcome's law given the other observed variables, and whether it is the time of an event.
fn observed_law(system: &System, stages: &[Stage]) -> Option<(Stage, bool)> {
    let (world, last) = (system.world, stages.last()?);
    let factors = world.model_factors();
    let own = factors.iter().find(|factor| factor.variables.contains(&last.variable));
    let entry = own.and_then(|factor| match &factor.form {
        Form::Hazard { entry } => Some(entry.clone().unwrap_or(0.0.into())),
        _ => None,
    });
    let has_latent = |stage: &Stage| {
        stage.log_density.has(Role::Latent) || stage.set.ends().iter().any(|e| e.has(Role::Latent))
    };
    let mut law = last.clone();
    if let Some(entry) = &entry {
        law.set = crate::expr::Set::interval(entry, f64::INFINITY);
    }
    if has_latent(&law) {
        // The likelihood has the latent variables integrated out, given all that the model states.
        let tells_more = |s: &Stage| s.is_open && s.variable.has(Role::Observed) && has_latent(s);
        let likelihood = World::unperturbed(std::slice::from_ref(system.likelihood.as_ref()?));
        law.log_density = world.with_numbers(&likelihood, &world.point).ok()?.swap_remove(0);
        (!has_latent(&law) && !stages.iter().any(tells_more)).then_some(())?;
    }
    last.variable.has(Role::Observed).then_some((law, entry.is_some()))
}

impl Slice {
    pub(super) fn new(
        system: &System,
        efficient: &Efficient,
        scores: &[Candidate],
    ) -> Option<Self> {
        (!system.has_sieve() || efficient.relative_error < ROUGHEST).then_some(())?;
        let (world, count) = (system.world, scores[0].components.len().min(MOST_TARGETS));
        let exprs: Vec<Expr> = (0..count)
            .flat_map(|j| scores.iter().map(move |own| own.components[j].clone()))
            .collect();
        let exprs = world.with_numbers(&World::unperturbed(&exprs), &world.point).ok()?;
        let rule = system.rule(&exprs).ok()?;
        let stages = outcome_last(&rule.stages)?;
        let (law, is_time) = observed_law(system, &stages)?;
        let mut held: Vec<(Expr, f64)> = vec![];
        for stage in &stages[..stages.len() - 1] {
            let (stage, forced) = given(stage, &held);
            let forced = forced.or(world.column(&stage.variable).and(stage.set.0[0].low.value()));
            let value = forced.or_else(|| Some(Nodes::of_stage(world, &stage)?.typical(&stage)))?;
            held.push((stage.variable, value));
        }
        let used = Expr::concat([&exprs[..], std::slice::from_ref(&law.log_density)].concat());
        let (variable, (law, None)) = (law.variable.clone(), given(&law, &held)) else {
            return None;
        };

        // Times are drawn as far as they are seen, which the censoring decides.
        let nodes = match is_time {
            true => Nodes::new(&rule, &variable, 3)?,
            false => Nodes::of_stage(world, &law)?,
        };
        let is_discrete = !law.set.has_intervals();
        let (places, atoms) = places(&law, &nodes)?;
        let all: Vec<f64> =
            places.iter().chain(atoms.iter().map(|atom| &atom.0)).copied().collect();
        let (names, values): (Vec<Expr>, Vec<f64>) = held.iter().cloned().unzip();
        let exprs = [exprs, vec![law.log_density]].concat();
        let tape = Tape::new(&exprs, &names, std::slice::from_ref(&variable)).ok()?;
        let mut columns = tape.columns(&values, &[&all], all.len());
        let logs = &columns.pop()?[..places.len()];
        let top = logs.iter().copied().filter(|x| x.is_finite()).reduce(f64::max)?;
        // A score means nothing where the outcome cannot fall.
        for column in &mut columns {
            let outside = column.iter_mut().zip(logs).filter(|pair| !pair.1.is_finite());
            outside.for_each(|pair| *pair.0 = f64::NAN);
        }
        let moves =
            |column: &Vec<f64>| column.windows(2).any(|w| (w[0] - w[1]).abs() > 1e-9 * w[0].abs());
        let is_shown = |(v, _): &&(Expr, f64)| {
            v.has(Role::Observed) && used.contains(v) && *v != Model::censoring_of(&variable)
        };
        let names = world.parameters().into_iter().map(|target| target.name());
        columns.iter().any(moves).then(|| Self {
            variable: variable.name(),
            held: held.iter().filter(is_shown).map(|(v, x)| (v.name(), *x)).collect(),
            heights: logs
                .iter()
                .map(|x| if x.is_finite() { (x - top).exp() } else { 0.0 })
                .collect(),
            names: scores.iter().map(|own| own.name.clone()).collect(),
            targets: names.zip(columns.chunks(scores.len()).map(<[_]>::to_vec)).collect(),
            places,
            is_discrete,
            atoms,
            is_time,
        })
    }
}

type Atoms = Vec<(f64, f64)>;

/// Where to evaluate: over the bulk of the law, and at the atoms of a mixed one.
fn places(law: &Stage, nodes: &Nodes) -> Option<(Vec<f64>, Atoms)> {
    let ends: Vec<f64> = law.set.ends().iter().map(Expr::value).collect::<Option<_>>()?;
    let pieces = law.set.with_ends(&ends);
    let (mut low, mut high) = (nodes.quantile(TAIL), nodes.quantile(1.0 - TAIL));
    let (middle, spread) = (nodes.quantile(0.5), nodes.quantile(0.9) - nodes.quantile(0.1));
    if law.set.has_intervals() && spread > 0.0 {
        (low, high) = (low.max(middle - 2.0 * spread), high.min(middle + 2.0 * spread));
    }
    let points =
        pieces.iter().filter(|piece| piece.kind == PieceKind::Point).map(|piece| piece.low);
    let mut atoms: Vec<f64> = points.collect();
    let mut places: Vec<f64> = if law.set.has_intervals() {
        // The ends are left out, since an atom or a pole may sit there.
        (0..POINTS).map(|k| low + (high - low) * (k as f64 + 0.5) / POINTS as f64).collect()
    } else {
        let stride = ((high - low) / MOST_STEMS as f64).ceil().max(1.0);
        let whole = (0..=MOST_STEMS).map(|k| low.floor() + stride * k as f64);
        whole.filter(|x| *x <= high.ceil()).chain(std::mem::take(&mut atoms)).collect()
    };
    places.retain(|&x| pieces.iter().any(|piece| piece.contains(x)));
    places.sort_by(f64::total_cmp);
    places.dedup();
    let atoms = atoms.into_iter().map(|x| (x, nodes.mass_at(x))).filter(|atom| atom.1 > TAIL);
    (places.len() > 1).then(|| (places, atoms.collect()))
}
