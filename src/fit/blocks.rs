//! Expressions in vector notation in; scalars with their dot products kept, and blocks, out.

use crate::eval::Block;
use crate::expr::{Binary, Expander, Expr, Op, Unary, deep};
use crate::model::Instance;

/// The entries of `expr` in stable form, with each `dot(parameters, data)` left as one node.
pub fn lower(instance: &Instance, expr: &Expr) -> Vec<Expr> {
    instance.numeric(&Expander::keeping_products(&instance.sizes).entries(expr))
}

/// Scalars and vectors one after another, each vector as a scalar times data where it is one.
pub fn stack(instance: &Instance, exprs: &[Expr]) -> Vec<Block> {
    let (mut blocks, mut size) = (vec![], 0);
    for part in exprs.iter().flat_map(Expr::parts) {
        let factors = part.shape().as_ref().and_then(|_| factorise(part));
        let pieces: Vec<(Expr, Vec<Expr>)> = match factors {
            Some((scalar, features)) => {
                vec![(lower(instance, &scalar).swap_remove(0), lower(instance, &features))]
            }
            None => lower(instance, part).into_iter().map(|e| (e, vec![1.0.into()])).collect(),
        };
        for (scalar, features) in pieces {
            let places = (size..size + features.len()).collect();
            size += features.len();
            blocks.push(Block { scalar, features, places });
        }
    }
    blocks
}

/// The entries of `blocks` at the places `wanted`, moved to the places from `first` on.
pub fn select(blocks: &[Block], wanted: &[usize], first: usize) -> Vec<Block> {
    let of_block = |block: &Block| {
        let moved = |(feature, place): (&Expr, &usize)| {
            Some((feature.clone(), first + wanted.iter().position(|own| own == place)?))
        };
        let (features, places) = block.features.iter().zip(&block.places).filter_map(moved).unzip();
        Block { scalar: block.scalar.clone(), features, places }
    };
    blocks.iter().map(of_block).filter(|block| !block.places.is_empty()).collect()
}

/// A vector as a scalar times a vector that has no parameters.
fn factorise(vector: &Expr) -> Option<(Expr, Expr)> {
    if vector.shape().is_none() {
        return Some((vector.clone(), 1.0.into()));
    } else if !vector.has_parameters() {
        return Some((1.0.into(), vector.clone()));
    }
    let of = |index: usize| deep(|| factorise(&vector.args()[index]));
    match (vector.op(), vector.args()) {
        (Op::Unary(Unary::Neg), _) => of(0).map(|(scalar, features)| (-scalar, features)),
        (Op::Binary(op @ (Binary::Mul | Binary::Div)), _) => {
            let (a, b) = (of(0)?, of(1)?);
            Some((a.0.binary(*op, b.0), a.1.binary(*op, b.1)))
        }
        (Op::Binary(op @ (Binary::Add | Binary::Sub)), _) => {
            let (a, b) = (of(0)?, of(1)?);
            (a.1 == b.1).then(|| (a.0.binary(*op, b.0), a.1))
        }
        (Op::If, [test, _, zero]) if test.shape().is_none() && zero.is(0.0) => {
            of(1).map(|(scalar, features)| (test.select(scalar, 0.0), features))
        }
        _ => None,
    }
}
