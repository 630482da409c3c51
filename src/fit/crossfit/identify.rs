//! Held-out predictions and a root in; reports of poor overlap out, or a
//! refusal where a target is not identified.

use std::rc::Rc;

use super::Overlap;
use super::given::Given;
use super::recipe::{Link, Recipe};
use super::sheet::Sheet;
use crate::derive::calls_of;
use crate::diagnostic::{Error, Result, name_list};
use crate::expr::{Binary, Expr, Rewriter, Role, nodes};
use crate::learn::Predictor;

/// A regression that leaves next to nothing of its target. What it leaves is the learner's error.
pub struct Suspect {
    pub label: String,
    pub predictor: Rc<Predictor>,
}

impl Suspect {
    /// From the slope at zero and the curvature of its squares.
    pub fn of_regression(
        label: &str,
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
        is_exact.then(|| Self { label: label.into(), predictor: predictor.clone() })
    }

    pub fn of_chances(
        label: &str,
        predictor: &Rc<Predictor>,
        outcomes: &[Option<bool>],
    ) -> Option<Self> {
        let pairs =
            predictor.held_out.iter().zip(outcomes).filter_map(|(&x, &y)| Some((x > 0.0, y?)));
        is_separated(pairs).then(|| Self { label: label.into(), predictor: predictor.clone() })
    }

    pub fn refusal(&self, targets: &[String]) -> Error {
        let verb = if targets.len() == 1 { "is" } else { "are" };
        Error::refusal(format!(
            "{} {verb} not identified: a treatment or an instrument is, as far as the data show, an exact function of the arguments of `{}`",
            name_list(targets),
            self.label
        ))
        .help("it must vary among rows with the same controls; look for a control that copies or determines it")
    }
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
