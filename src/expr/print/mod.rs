//! A graph in, text out: the model language, or LaTeX.

mod infix;
mod language;
mod latex;
mod names;
#[cfg(test)]
mod tests;

use super::{Binary, Expr, Op, Real, Rewriter, Size, Unary};
pub use infix::{Binding, Form, Phrase, Spelling, commas};
pub use names::{greek_name, latex_name, latex_text, latex_word, plain_text};

/// The most nodes that are printed. A graph that shares its parts can be exponentially long.
const MOST_NODES: usize = 20_000;
/// A typeset formula is only read, never pasted.
const MOST_TYPESET: usize = 4000;

/// The longest vector that is written out entry by entry.
const MOST_LISTED: usize = 64;

/// The same function in the primitives of the language, as far as they reach.
fn public(expr: &Expr) -> Expr {
    Rewriter::default().rewrite(expr, &public_rule)
}

fn public_rule(rewriter: &mut Rewriter, node: &Expr) -> Option<Expr> {
    let listed = |size: &Size| size.known().filter(|&length| length <= MOST_LISTED);
    let plain = match (node.op(), node.args()) {
        (Op::Unary(Unary::Frozen), [x]) => x.clone(),
        (Op::Unary(Unary::LogNormalCdf), [x]) => x.apply(Unary::NormalCdf).log(),
        (Op::Unary(Unary::Mills), [x]) => x.apply(Unary::NormalPdf) / x.apply(Unary::NormalCdf),
        (Op::Positions(size), _) => {
            Expr::concat((1..=listed(size)?).map(|i| Expr::from(i as f64)).collect())
        }
        (Op::Fill(size), [x]) => Expr::concat(vec![x.clone(); listed(size)?]),
        (Op::Sum, [x]) if matches!(x.op(), Op::Fill(_)) => {
            let size = Size::of(x.shape());
            let names = size.names.iter().map(|name| Expr::local(name, 0, super::Range::REAL));
            (names.sum::<Expr>() + size.fixed as f64) * x.unfilled()
        }
        (Op::Largest, [x]) => (0..listed(&Size::of(x.shape()))?)
            .map(|i| x.index(i))
            .reduce(|a, b| a.binary(Binary::Max, b))?,
        _ => return None,
    };
    Some(rewriter.rewrite(&plain, &public_rule))
}

/// The shortest digits that read back as `value`, and the power of ten if it is far from one.
fn digits(value: f64) -> (String, Option<String>) {
    if value == 0.0 || (1e-5..1e15).contains(&value.abs()) {
        return (value.to_string(), None);
    }
    let text = format!("{value:e}");
    match text.split_once('e') {
        Some((mantissa, power)) => (mantissa.into(), Some(power.into())),
        None => (text, None),
    }
}

/// `0 < y` reads better as `y > 0`.
fn reads_backwards(op: Binary, a: &Expr, b: &Expr) -> bool {
    matches!(op, Binary::Less | Binary::LessOrEqual) && !a.is_random() && b.is_random()
}

fn function_name(function: Unary) -> Option<&'static str> {
    Unary::NAMED.iter().find(|pair| pair.1 == function).map(|pair| pair.0)
}
