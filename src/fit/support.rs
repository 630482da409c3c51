//! A model and its rows in; an error that gives the line out, if a value cannot occur in the model.

use super::frame::{Extent, Frame};
use crate::diagnostic::{Error, Result, Span, number};
use crate::eval::evaluate;
use crate::expr::{Binary, Expr, Piece, PieceKind, Role, Set};
use crate::model::Instance;

pub fn check(instance: &Instance, frame: &Frame) -> Result<()> {
    let model = instance.model;
    for factor in &model.factors {
        for (violation, wording) in factor.violations() {
            if !violation.has_parameters() && is_in(instance, frame, &violation) {
                let violation = instance.scalar(&model.only_where_present(factor, &violation));
                if let Some(row) = frame.evaluate(&violation, &[])?.iter().position(|&x| x != 0.0) {
                    let message = format!("{wording}, but is not in {}", frame.locate(row));
                    return Err(Error::input(message).at(&factor.span));
                }
            }
        }
    }
    let declared =
        model.with_role(Role::Observed).filter_map(|v| Some((&v.expr, v.set.as_ref()?, &v.span)));
    let of_laws = model.factors.iter().flat_map(|factor| {
        factor.variables.iter().zip(&factor.supports).map(|(own, set)| (own, set, &factor.span))
    });
    for (variable, set, span) in declared.chain(of_laws) {
        if !set.ends().iter().all(|end| is_in(instance, frame, end)) {
            continue;
        }
        for (position, leaf) in instance.symbolic(variable).iter().enumerate() {
            let set = set.map(|end| {
                let ends = instance.entries(end);
                ends[position.min(ends.len() - 1)].clone()
            });
            check_entry(instance, frame, leaf, &set, span)?;
        }
    }
    Ok(())
}

/// Whether the frame has every random variable of `expr`.
fn is_in(instance: &Instance, frame: &Frame, expr: &Expr) -> bool {
    let has = |v: &Expr| frame.leaves.contains(v) || frame.constants.iter().any(|own| own.0 == *v);
    Expr::concat(instance.symbolic(expr)).variables().iter().all(|v| !v.is_random() || has(v))
}

fn check_entry(
    instance: &Instance,
    frame: &Frame,
    leaf: &Expr,
    set: &Set,
    span: &Span,
) -> Result<()> {
    let column = frame.leaves.iter().position(|own| own == leaf);
    let constant = frame.constants.iter().find(|pair| pair.0 == *leaf).map(|pair| pair.1);
    let extent = column.map(|column| frame.extents[column]).or(constant.map(Extent::of_value));
    let fixed: Option<Vec<f64>> = set.ends().iter().map(Expr::value).collect();
    if extent.is_none_or(|extent| fixed.is_some_and(|ends| covers(&set.with_ends(&ends), extent))) {
        return Ok(());
    }
    let mut inside: Expr = set.0.iter().map(|piece| holds(piece, leaf)).sum();
    if let Some(condition) = instance.model.condition(leaf) {
        inside = instance.scalar(condition).select(inside, 1.0);
    }
    let Some(row) = frame.evaluate(&inside, &[])?.iter().position(|&x| x == 0.0 || x.is_nan())
    else {
        return Ok(());
    };
    let values = evaluate(&[set.ends(), vec![leaf.clone()]].concat(), &frame.row(row))?;
    let pieces: Vec<String> = set.with_ends(&values).iter().map(written).collect();
    let source = frame.labels.get(leaf).filter(|label| **label != leaf.name());
    let message = format!(
        "`{}`{} is {} in {}, outside its support {}",
        leaf.name(),
        source.map(|label| format!(" (`{label}`)")).unwrap_or_default(),
        values[values.len() - 1],
        frame.locate(row),
        pieces.join(" or ").replace("} or {", ", "),
    );
    Err(Error::input(message).at(span))
}

/// Whether the extent alone shows every value to be in the set.
fn covers(pieces: &[Piece<f64>], Extent { least, most, is_whole, .. }: Extent) -> bool {
    let spans = |piece: &Piece<f64>| {
        piece.contains(least)
            && piece.contains(most)
            && (is_whole || piece.kind == PieceKind::Interval)
    };
    let has = |offset: usize| pieces.iter().any(|piece| piece.contains(least + offset as f64));
    pieces.iter().any(spans)
        || is_whole && most - least < 64.0 && (0..=(most - least) as usize).all(has)
}

/// Not zero where `x` is in the piece.
fn holds(Piece { kind, low, high }: &Piece, x: &Expr) -> Expr {
    // Adding this rounds away a fraction; larger numbers have none.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    let at_most = |a: &Expr, b: &Expr| a.binary(Binary::LessOrEqual, b);
    match kind {
        PieceKind::Point => x.equals(low),
        PieceKind::Interval => low.less(x) * x.less(high),
        PieceKind::Integers => {
            at_most(low, x) * at_most(x, high) * (x + ROUNDER - ROUNDER).equals(x)
        }
    }
}

fn written(piece: &Piece<f64>) -> String {
    let (low, high) = (number(piece.low), number(piece.high));
    match piece.kind {
        PieceKind::Point => format!("{{{low}}}"),
        PieceKind::Integers => format!("{low}..{high}"),
        PieceKind::Interval => format!("({low}, {high})"),
    }
}
