//! Held-out predictions and a root in; reports of poor overlap out, or a
//! refusal where a target is not identified.

use std::rc::Rc;

use super::super::explain;
use super::Overlap;
use super::calls::orders;
use super::exact::is_function;
use super::given::Given;
use super::nuisance::Nuisance;
use super::recipe::{Link, Recipe, Unknown};
use super::sheet::Sheet;
use crate::derive::calls_of;
use crate::diagnostic::{Error, Result, name_list};
use crate::eval::{channels, differentiators};
use crate::expr::{Binary, Expr, Rewriter, Role, nodes};
use crate::learn::Predictor;

/// A learner leaves less than this share of the variance of a simple function.
const DOUBTFUL_SHARE: f64 = 0.7;

/// A regression that may leave nothing of its target but the learner's error.
pub struct Suspect {
    label: String,
    arguments: Vec<Expr>,
    predictor: Rc<Predictor>,
    /// The target, where the predictions alone do not settle it.
    doubtful: Option<Vec<f64>>,
}

impl Suspect {
    fn new(unknown: &Unknown, predictor: &Rc<Predictor>, doubtful: Option<Vec<f64>>) -> Self {
        let (label, arguments) = (unknown.label.clone(), unknown.name.args().to_vec());
        Self { label, arguments, predictor: predictor.clone(), doubtful }
    }

    /// From the slope at zero and the curvature of its squares.
    pub fn of_regression(
        unknown: &Unknown,
        predictor: &Rc<Predictor>,
        slope: &[f64],
        curvature: &[f64],
    ) -> Option<Self> {
        let rows = || (0..slope.len()).filter(|&row| curvature[row] > 0.0);
        let target = |row: usize| -slope[row] / curvature[row];
        let (least, most) =
            rows().map(target).fold((f64::MAX, f64::MIN), |(a, b), x| (a.min(x), b.max(x)));
        let side = |row: usize| {
            [least, most].iter().position(|end| (target(row) - end).abs() <= 1e-9 * (most - least))
        };
        let share = predictor.loss / predictor.constant_loss;
        let is_exact = if most <= least {
            true
        } else if rows().all(|row| side(row).is_some()) {
            let guess = |row: usize| predictor.held_out[row] > least.midpoint(most);
            is_separated(rows().map(|row| (guess(row), side(row) == Some(1))))
        } else {
            // A learner's error gathers at the jumps and in the tails, where noise is everywhere.
            let share_below = |bound: f64| {
                let is_below =
                    |&row: &usize| (target(row) - predictor.held_out[row]).powi(2) < 2.0 * bound;
                rows().filter(is_below).count() as f64 / rows().count() as f64
            };
            share < 5e-4
                || share < 0.05 && share_below(1e-3 * predictor.constant_loss) > 0.8
                || share < 0.01 && share_below(0.2 * predictor.loss) > 0.5
        };
        let doubtful = || (!is_exact).then(|| (0..slope.len()).map(target).collect());
        (is_exact || share < DOUBTFUL_SHARE).then(|| Self::new(unknown, predictor, doubtful()))
    }

    pub fn of_chances(
        unknown: &Unknown,
        predictor: &Rc<Predictor>,
        outcomes: &[Option<bool>],
    ) -> Self {
        let pairs =
            predictor.held_out.iter().zip(outcomes).filter_map(|(&x, &y)| Some((x > 0.0, y?)));
        let target = || outcomes.iter().map(|own| own.map_or(f64::NAN, f64::from)).collect();
        Self::new(unknown, predictor, (!is_separated(pairs)).then(target))
    }
}

/// Refuses if the equations' slope rests on variation that the controls leave no room for.
pub fn refuse_exact_treatment(
    sheet: &Sheet,
    recipe: &Recipe,
    equations: &[Expr],
    nuisance: &Nuisance,
) -> Result<()> {
    let task = &*sheet.task;
    let Some(label) = determining(sheet, recipe, equations, nuisance)? else { return Ok(()) };
    let targets = &task.names()[..task.instance.target_count()];
    let verb = if targets.len() == 1 { "is" } else { "are" };
    Err(Error::refusal(format!(
        "{} {verb} not identified: a treatment or an instrument is, as far as the data show, an exact function of the {label}",
        name_list(targets)
    ))
    .help("it must vary among rows with the same controls; look for a control that copies or determines it"))
}

/// The controls that determine a treatment or an instrument, in words.
fn determining(
    sheet: &Sheet,
    recipe: &Recipe,
    equations: &[Expr],
    nuisance: &Nuisance,
) -> Result<Option<String>> {
    let task = &*sheet.task;
    let follow_from = |own: &[Expr], others: &[Expr]| -> Result<bool> {
        let columns = sheet.evaluate(others)?;
        Ok(sheet.evaluate(own)?.iter().all(|own| is_function(own, &columns)))
    };
    let along = channels(equations, task.parameters());
    let all = Expr::concat(equations.to_vec());
    let slopes = differentiators(&along).into_iter().map(|mut own| own.of(&all));
    let slopes = Expr::concat(slopes.collect());
    let is_used = |predictor: &Predictor| {
        let mut columns = task.frame.leaves.iter().zip(&task.frame.columns);
        columns.any(|(leaf, column)| column[..] == predictor.held_out[..] && slopes.contains(leaf))
    };
    // The functions of some of these arguments. What they lack are the instruments of a first stage.
    let within = |arguments: &[Expr]| -> Vec<&Unknown> {
        let is_part = |own: &[Expr]| {
            (1..arguments.len()).contains(&own.len()) && own.iter().all(|x| arguments.contains(x))
        };
        recipe.unknowns.iter().filter(|own| is_part(own.name.args())).collect()
    };
    for Suspect { label, arguments, predictor, doubtful } in &nuisance.suspects {
        if is_used(predictor) && within(arguments).is_empty() {
            match doubtful {
                Some(target) if !is_function(target, &sheet.evaluate(arguments)?) => {}
                _ => return Ok(Some(format!("arguments of `{label}`"))),
            }
        }
    }
    for function in nuisance.known.functions.iter().filter(|own| is_used(&own.predictor)) {
        for smaller in within(function.name.args()) {
            let (controls, mut instruments) = (smaller.name.args(), function.name.args().to_vec());
            instruments.retain(|own| !controls.contains(own));
            if follow_from(&instruments, controls)? {
                return Ok(Some(format!("arguments of `{}`", smaller.label)));
            }
        }
    }
    // A derivative in one argument needs it to move while the others stay.
    for unknown in &recipe.unknowns {
        let is_of_data = |call: &&Expr| !call.args().iter().any(Expr::has_parameters);
        for call in unknown.calls_in(&recipe.equations).iter().filter(is_of_data) {
            for k in (0..call.args().len()).filter(|&k| orders(call)[k] > 0) {
                let mut others = call.args().to_vec();
                if follow_from(&[others.remove(k)], &others)? {
                    return Ok(Some(format!("other arguments of `{}`", unknown.label)));
                }
            }
        }
    }
    Ok(None)
}

/// Refuses a root so far out that a target no longer moves the model's residuals in any row.
pub fn refuse_plateau(sheet: &mut Sheet, nuisance: &mut Nuisance, point: &[f64]) -> Result<()> {
    let model = sheet.task.instance.model;
    let conditional = model.restrictions.iter().filter(|own| !own.given.is_empty());
    let residuals: Vec<Expr> =
        conditional.flat_map(|own| sheet.task.instance.entries(&own.expr)).collect();
    // Only a curved residual can level off.
    let is_curved =
        |r: &Expr| r.variables().iter().any(|v| v.has(Role::Target) && r.degree(v).is_none());
    let [residual] = &residuals.into_iter().filter(is_curved).collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    let residual = sheet.task.basis.rewriter().substitute(residual);
    let residual = nuisance.known.fill(sheet, &residual)?;
    if residual.has(Role::Function) {
        return Ok(());
    }
    let task = &*sheet.task;
    let here = task.frame.evaluate(&residual, &task.named(point))?;
    let size = here.iter().fold(0.0, |size: f64, x| size.max(x.abs()));
    for j in 0..task.instance.target_count() {
        let stays = |value: f64, share: f64| -> Result<bool> {
            let mut moved = point.to_vec();
            moved[j] = value;
            let there = task.frame.evaluate(&residual, &task.named(&moved))?;
            Ok(there.iter().zip(&here).all(|(a, b)| (a - b).abs() <= share * size))
        };
        if stays(2.0 * point[j] - task.start[j], 1e-9)? && !stays(task.start[j], 1e-3)? {
            return Err(explain::running_off(
                [task.names().swap_remove(j)].into(),
                "estimate",
                true,
            ));
        }
    }
    Ok(())
}

/// Whether held-out guesses of an indicator are nearly all right, the rarer outcome's too.
fn is_separated(pairs: impl Iterator<Item = (bool, bool)>) -> bool {
    let (mut wrong, mut counts) = (0, [0_usize; 2]);
    for (guess, outcome) in pairs {
        wrong += usize::from(guess != outcome);
        counts[usize::from(outcome)] += 1;
    }
    wrong as f64 <= 0.05 * counts[0].min(counts[1]) as f64
}

/// Whether the equations divide by something that vanishes when the calls take this value.
fn divides_at(equations: &[Expr], calls: &[Expr], value: f64) -> bool {
    let mut at = Rewriter::replacing(calls.iter().map(|call| (call.clone(), value.into())));
    let divisor = |node: &Expr| {
        let power =
            node.as_binary(Binary::Pow).filter(|pair| pair.1.constant().is_some_and(|k| k < 0.0));
        node.as_binary(Binary::Div).map(|pair| pair.1).or(power.map(|pair| pair.0)).cloned()
    };
    nodes(equations, |_| true)
        .iter()
        .filter_map(divisor)
        .any(|divisor| at.substitute(&divisor).is(0.0))
}

/// For a probability that the equations divide by, the report and the ends that it is clipped to.
pub fn overlap(
    label: &str,
    equations: &[Expr],
    calls: &[Expr],
    chances: &[f64],
    outcomes: &[Option<bool>],
) -> Result<Option<(Overlap, [f64; 2])>> {
    let mut pairs: Vec<(f64, bool)> =
        chances.iter().zip(outcomes).filter_map(|(&p, &y)| Some((p, y?))).collect();
    pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let count = pairs.len() as f64;
    let (mut ends, mut margin, mut rows, mut weights) = ([0.0, 1.0], 0.0_f64, 0, vec![]);
    // Dividing by a chance near 0 needs rows with the outcome, and near 1 rows without it.
    for (end, wanted) in [(0, true), (1, false)] {
        if divides_at(equations, calls, end as f64) {
            let chance = |pair: &(f64, bool)| if wanted { pair.0 } else { 1.0 - pair.0 };
            let found = pairs.iter().filter(|pair| pair.1 == wanted).count();
            require_support(label, &pairs, wanted, found)?;
            let near =
                (5.0 / (count.sqrt() * count.ln())).min(0.01).min(0.05 * found as f64 / count);
            (ends[end], margin) = (if wanted { near } else { 1.0 - near }, margin.max(near));
            rows += pairs.iter().filter(|pair| chance(pair) < near).count();
            weights.extend(
                pairs
                    .iter()
                    .filter(|pair| pair.1 == wanted)
                    .map(|pair| chance(pair).max(near).recip()),
            );
        }
    }
    let (Some(first), Some(last), false) = (pairs.first(), pairs.last(), weights.is_empty()) else {
        return Ok(None);
    };
    let effective_rows =
        weights.iter().sum::<f64>().powi(2) / weights.iter().map(|w| w * w).sum::<f64>();
    let (name, range) = (label.into(), [first.0, last.0]);
    let counts = super::sketch::tally(&pairs, range);
    Ok(Some((
        Overlap { name, range, margin, rows, is_clipped: true, effective_rows, counts },
        ends,
    )))
}

/// Refuses if a sizeable run of the rows least likely to have the `wanted` outcome never has it.
fn require_support(label: &str, sorted: &[(f64, bool)], wanted: bool, found: usize) -> Result<()> {
    let (count, others) = (sorted.len(), sorted.len() - found);
    let outcome = |k: usize| sorted[if wanted { k } else { count - 1 - k }].1;
    // A few held-out rows at the edge of an empty region are ranked within it.
    let (mut strays, mut run) = (0, 0);
    for k in 0..count {
        strays += usize::from(outcome(k) == wanted);
        run = if strays * 1000 * count <= (k + 1) * found { k + 1 } else { run };
    }
    // A chance that only dwindles leaves a run too, but one that does not end abruptly.
    let next = (run..count.min(2 * run)).filter(|&k| outcome(k) == wanted).count();
    let is_abrupt = next >= 20 && 10 * next * count >= run * found;
    let is_sizeable =
        run * found >= 40 * count && (4 * run >= count || is_abrupt && 100 * run >= 2 * count);
    if found < 2 || is_sizeable || others >= 10 && 10 * run >= 9 * others {
        let (value, run) = (u8::from(!wanted), if found < 2 { others } else { run });
        return Err(Error::refusal(format!(
            "there is no overlap, so the target is not identified: `{label}` is {value} in {run} of {count} rows, as far as the data show"
        ))
        .help("the target needs both outcomes at every value of the covariates; leave out a covariate that decides the outcome, or ask about the rows where both occur"));
    }
    Ok(())
}

/// The same checks for probabilities that the user gave, which are never clipped.
pub fn given_overlap(sheet: &Sheet, recipe: &Recipe, given: &Given) -> Result<Vec<Overlap>> {
    let (task, mut reports) = (&*sheet.task, vec![]);
    let (model, lower) = (task.instance.model, |expr: &Expr| task.instance.scalar(expr));
    for function in model.with_role(Role::Function).filter(|function| given.has(&function.name)) {
        let call = &function.expr;
        let is_definer = |expr: &&Expr| {
            expr.contains(call)
                && expr.shape().is_none()
                && !expr.replace(call, 0.5).has_parameters()
        };
        let residual = model
            .restrictions
            .iter()
            .filter(|r| !r.given.is_empty())
            .map(|r| &r.expr)
            .find(is_definer);
        if let (Link::Between(0.0, 1.0), Some(residual)) = (Link::onto(call.range()), residual) {
            let side = (-residual * residual.derivative(call)).replace(call, 0.5);
            let columns = sheet.evaluate(&[given.inline(task, &lower(call))?, lower(&side)])?;
            let outcomes: Vec<Option<bool>> =
                columns[1].iter().map(|&x| (x != 0.0).then_some(x > 0.0)).collect();
            let calls = calls_of(&function.name, &recipe.stated);
            let found = overlap(&call.to_string(), &recipe.stated, &calls, &columns[0], &outcomes)?;
            reports.extend(found.map(|(report, _)| Overlap { is_clipped: false, ..report }));
        }
    }
    Ok(reports)
}
