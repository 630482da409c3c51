//! Vector notation in, scalars out. What is left of a vector is an entry of a variable, a product
//! `dot(parameter, observed)`, or an observed vector that multiplies an equation, so none of it
//! depends on a length.

use super::sizes::Lengths;
use crate::diagnostic::Result;
use crate::expr::{Binary, Expander, Expr, Op, Rewriter, Role, Shape, Unary, deep, nodes};

/// Consecutive equations: a sum of scalar weights, each times an observed vector or, for a single
/// equation, times nothing.
#[derive(Clone)]
pub struct Block {
    pub shape: Shape,
    pub terms: Vec<(Expr, Option<Expr>)>,
}

impl Block {
    pub fn scalar(weight: Expr) -> Self {
        Self { shape: None, terms: vec![(weight, None)] }
    }
}

/// The parameter and the observed vector of a product.
pub fn as_product(node: &Expr) -> Option<(&Expr, &Expr)> {
    let (Op::Dot, [a, b]) = (node.op(), node.args()) else { return None };
    (is_parameter_vector(a) && is_observed_vector(b)).then_some((a, b))
}

/// Whether a node is handed to the generated code, and not computed by it.
pub fn is_input(node: &Expr) -> bool {
    node.symbol().is_some() && node.shape().is_none() || as_product(node).is_some()
}

/// The inputs of `exprs`, in order of first use.
pub fn inputs(exprs: &[Expr]) -> Vec<Expr> {
    nodes(exprs, |node| !is_input(node)).into_iter().filter(is_input).collect()
}

fn is_parameter_vector(node: &Expr) -> bool {
    matches!(node.op(), Op::Var(_)) && node.has_parameters() && node.shape().is_some()
}

fn is_observed_vector(node: &Expr) -> bool {
    matches!(node.op(), Op::Var(_)) && node.has(Role::Observed) && node.shape().is_some()
}

/// The entries of `expr` in their stable form.
pub fn entries(expr: &Expr, lengths: &Lengths) -> Result<Vec<Expr>> {
    let expr = Rewriter::default().rewrite(expr, &distribute);
    let all = nodes(std::slice::from_ref(&expr), |node| !is_input(node));
    all.iter().try_for_each(|node| lengths.require_fixed(node.shape()))?;
    let mut expander = Expander::keeping_products(&lengths.sizes);
    let products = all.iter().filter(|node| as_product(node).is_some());
    let mut restore = Rewriter::replacing(products.map(|p| (expander.scalar(p), p.clone())));
    let write_out = |_: &mut Rewriter, node: &Expr| {
        (*node.op() == Op::Dot).then(|| Expander::new(&lengths.sizes).scalar(node))
    };
    let scalars = expander.entries(&expr);
    Ok(scalars.iter().map(|scalar| restore.rewrite(scalar, &write_out).stable()).collect())
}

/// `dot(b, a*x + z)` is `a*dot(b, x) + dot(b, z)`.
fn distribute(rewriter: &mut Rewriter, node: &Expr) -> Option<Expr> {
    let (Op::Dot, [a, b]) = (node.op(), node.args()) else { return None };
    let (parameter, other) = if is_parameter_vector(a) { (a, b) } else { (b, a) };
    is_parameter_vector(parameter).then_some(())?;
    let [block] = <[Block; 1]>::try_from(split(other, &mut 0)?).ok()?;
    let term = |(weight, design): &(Expr, Option<Expr>)| {
        Some(rewriter.rewrite(weight, &distribute) * parameter.dot(design.as_ref()?))
    };
    block.terms.iter().map(term).sum()
}

/// The equations of `expr`, in order.
pub fn blocks(expr: &Expr, lengths: &Lengths) -> Result<Vec<Block>> {
    let mut all = vec![];
    for part in expr.parts() {
        let Some(mut blocks) = split(part, &mut 0) else {
            all.extend(entries(part, lengths)?.into_iter().map(Block::scalar));
            continue;
        };
        for (weight, _) in blocks.iter_mut().flat_map(|block| &mut block.terms) {
            *weight = entries(weight, lengths)?.swap_remove(0);
        }
        all.extend(blocks);
    }
    Ok(all)
}

fn split(expr: &Expr, visits: &mut usize) -> Option<Vec<Block>> {
    // A graph that shares its parts can be exponentially large as a tree.
    const MOST_VISITS: usize = 10_000;
    *visits += 1;
    (*visits < MOST_VISITS).then_some(())?;
    let mut scaled = |vector: &Expr, change: &dyn Fn(&Expr) -> Expr| {
        let mut blocks = deep(|| split(vector, visits))?;
        blocks.iter_mut().flat_map(|b| &mut b.terms).for_each(|term| term.0 = change(&term.0));
        Some(blocks)
    };
    let is_scalar = |node: &Expr| node.shape().is_none();
    let shape = expr.shape().clone();
    match (expr.op(), expr.args()) {
        _ if is_scalar(expr) => Some(vec![Block::scalar(expr.clone())]),
        _ if is_observed_vector(expr) => {
            Some(vec![Block { shape, terms: vec![(1.0.into(), Some(expr.clone()))] }])
        }
        (Op::Concat, parts) => {
            let parts = parts.iter().map(|part| scaled(part, &Expr::clone));
            Some(parts.collect::<Option<Vec<_>>>()?.concat())
        }
        (Op::Unary(Unary::Neg), [a]) => scaled(a, &|weight| -weight),
        (Op::Binary(Binary::Mul), [a, b]) if is_scalar(a) => scaled(b, &|weight| a * weight),
        (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) if is_scalar(b) => {
            scaled(a, &|weight| weight.binary(*op, b))
        }
        (Op::Binary(op @ (Binary::Add | Binary::Sub)), [a, b]) => {
            let signed = |weight: &Expr| Expr::from(0.0).binary(*op, weight);
            add(scaled(a, &Expr::clone)?, scaled(b, &signed)?)
        }
        (Op::If, [test, a, b]) if is_scalar(test) => {
            let then = scaled(a, &|weight| test.select(weight, 0.0));
            let otherwise = scaled(b, &|weight| test.select(0.0, weight));
            match (a.is(0.0), b.is(0.0)) {
                (true, _) => otherwise,
                (_, true) => then,
                _ => add(then?, otherwise?),
            }
        }
        (Op::Mean(_), [.., body]) => {
            let integral = expr.as_integral()?;
            scaled(body, &|weight| integral.mean_of(weight))
        }
        _ => None,
    }
}

fn add(mut left: Vec<Block>, right: Vec<Block>) -> Option<Vec<Block>> {
    let is_vector = |block: &Block| block.shape.is_some();
    let same_shapes = match (&left[..], &right[..]) {
        ([a], [b]) => is_vector(a) == is_vector(b),
        _ => left.iter().map(|b| &b.shape).eq(right.iter().map(|b| &b.shape)),
    };
    same_shapes.then_some(())?;
    for (block, other) in left.iter_mut().zip(right) {
        for (weight, design) in other.terms {
            match block.terms.iter_mut().find(|term| term.1 == design) {
                Some(term) => term.0 = &term.0 + weight,
                None => block.terms.push((weight, design)),
            }
        }
    }
    Some(left)
}
