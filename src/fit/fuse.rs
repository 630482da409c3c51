//! An objective in; the same with `a + b*x + c*z` written as one dot product out, so that it gets the
//! speed and the conditioning of `dot(b, x)`.

use crate::eval::channels;
use crate::expr::{Binary, Expr, Op, Range, Rewriter, Role, Unary};

pub fn fuse_sums(objective: &Expr, parameters: &[Expr]) -> Expr {
    let fused = |barred: &[Expr]| {
        Rewriter::default().rewrite(objective, &|rewriter, node| match node.has_parameters() {
            true => fuse(rewriter, node, barred),
            false => Some(node.clone()),
        })
    };
    let first = fused(&[]);
    // A parameter that also stands elsewhere is better left alone.
    let channels = channels(std::slice::from_ref(&first), parameters);
    let is_shared = |j: &usize| {
        let mut own = channels.iter().filter(|channel| channel.places.contains(j));
        own.next().is_some_and(|first| own.any(|other| other.places != first.places))
    };
    let shared: Vec<Expr> =
        (0..parameters.len()).filter(is_shared).map(|j| parameters[j].clone()).collect();
    if shared.is_empty() { first } else { fused(&shared) }
}

fn fuse(rewriter: &mut Rewriter, node: &Expr, barred: &[Expr]) -> Option<Expr> {
    matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub)).then_some(())?;
    let (mut pairs, mut rest, mut count) = (vec![], vec![], 0);
    for term in node.terms() {
        match linear(&term).filter(|own| own.iter().all(|pair| !barred.contains(&pair.0))) {
            Some(own) => (pairs, count) = ([pairs, own].concat(), count + 1),
            None => rest.push(term),
        }
    }
    (count > 1 && pairs.iter().any(|pair| pair.1.is_random())).then_some(())?;
    // `y - a - b*x` and `a + b*x` share one product.
    let is_negated = pairs[0].1.as_unary(Unary::Neg).is_some() || pairs[0].1.is(-1.0);
    let signed = |expr: Expr| if is_negated { -expr } else { expr };
    let (coefficients, features) = pairs.into_iter().map(|(b, x)| (b, signed(x))).unzip();
    let inner = |rewriter: &mut Rewriter, node: &Expr| fuse(rewriter, node, barred);
    let rest: Expr = rest.iter().map(|term| rewriter.rewrite(term, &inner)).sum();
    Some(rest + signed(Expr::concat(coefficients).dot(&Expr::concat(features))))
}

/// The unbounded parameters of a term that is linear in them, each with the data that it multiplies.
fn linear(term: &Expr) -> Option<Vec<(Expr, Expr)>> {
    let is_data = |x: &Expr| !x.has_parameters() && !x.has(Role::Local) && !x.has(Role::Latent);
    let scaled = |inner: &Expr, scale: &dyn Fn(Expr) -> Expr| {
        Some(linear(inner)?.into_iter().map(|(b, x)| (b, scale(x))).collect())
    };
    match (term.op(), term.args()) {
        _ if !term.has_parameters() || term.depth() > 50 => None,
        _ if term.symbol().is_some() => {
            (term.range() == Range::REAL).then(|| vec![(term.clone(), 1.0.into())])
        }
        (Op::Dot, [b, x]) => {
            Some(b.parts().iter().cloned().zip(x.parts().iter().cloned()).collect())
        }
        (Op::Unary(Unary::Neg), [inner]) => scaled(inner, &|x| -x),
        // A whole product times data, as in `y*dot(b, x)`, stays as it is.
        (Op::Binary(_), args) if args.iter().any(|arg| *arg.op() == Op::Dot) => None,
        (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) if is_data(b) => {
            scaled(a, &|x| x.binary(*op, b))
        }
        (Op::Binary(Binary::Mul), [a, b]) if is_data(a) => scaled(b, &|x| a * x),
        _ => None,
    }
}
